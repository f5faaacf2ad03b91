import { groupOf } from '../../../../../events/kinds.ts';
import { isCopied, type Entry, type Saved } from '../../../../../functions/shared/copies/entry.ts';
import { kindIdOf } from '../../../../../functions/shared/kubernetes/served.ts';
import { valueAt } from '../../../../../functions/shared/kubernetes/json.ts';
import {
  controllerOf,
  is,
  type KubeObject,
} from '../../../../../functions/shared/kubernetes/objects.ts';
import { isWorkload } from '../../../../../functions/shared/workloads/workload.ts';

// What an object's kind means for a restore: when it is made, and whether at all.

/** Quotas come late: one that is used up would refuse what it once let in. */
export const stages = [
  'accounts',
  'bindings',
  'configuration',
  'claims',
  'quotas',
  'custom',
  'workloads',
] as const;

export type Stage = (typeof stages)[number];

const rbac = 'rbac.authorization.k8s.io';

const stageByKind: Partial<Record<string, Stage>> = {
  ServiceAccount: 'accounts',
  [`Role.${rbac}`]: 'accounts',
  [`RoleBinding.${rbac}`]: 'bindings',
  PersistentVolumeClaim: 'claims',
  ResourceQuota: 'quotas',
  LimitRange: 'quotas',
  Pod: 'workloads',
};

const builtInGroups = /^(?:[^.]*|(?:rbac\.authorization|networking|discovery|resource)\.k8s\.io)$/;

export function stageOf(object: KubeObject): Stage {
  if (!builtInGroups.test(groupOf(object.apiVersion))) return 'custom';
  return isWorkload(object) ? 'workloads' : (stageByKind[kindIdOf(object)] ?? 'configuration');
}

/** Any custom resource may, through its operator. */
export function mayStartPods(object: KubeObject): boolean {
  return ['custom', 'workloads'].includes(stageOf(object));
}

/** An object's name among those of its namespace. */
export function keyOf(object: Pick<KubeObject, 'apiVersion' | 'kind'>, name: string): string {
  return `${kindIdOf(object)}/${name}`;
}

export const keyOfObject = (object: KubeObject): string => keyOf(object, object.metadata.name);

/** Stands for a claim that comes back with its disk, and may be in no copy. */
export function claimNamed(name: string): KubeObject {
  const metadata = { name, uid: '', resourceVersion: '' };
  return { apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata };
}

export const isRbac = ({ apiVersion }: KubeObject): boolean => groupOf(apiVersion) === rbac;

export function isToken(object: Saved): boolean {
  return is('Secret', object) && object.type === 'kubernetes.io/service-account-token';
}

/** Its owner makes it again. What else an operator has generated may be data, and comes back. */
export function isMadeAgain(object: KubeObject): boolean {
  return mayStartPods(object) && (controllerOf(object) !== undefined || !isCopied(object));
}

/** Custom resources do not declare that they are orders, but by convention their kinds say so. */
const order =
  /(?:Run|Job|Workflow|Backup|Restore|Snapshot|Migration|Request|Operation|Upload|Download|SparkApplication)$/;
const schedule = /Cron|Schedule|Recurring|Scaled/;

export function runsOnce({ object, hasEnded }: Entry): boolean {
  if (is('Pod', object)) return object.spec?.restartPolicy !== 'Always';
  if (stageOf(object) !== 'custom') return is('Job', object);
  const isScheduled = schedule.test(object.kind) || !!valueAt(object, 'spec', 'schedule');
  return !isScheduled && (order.test(object.kind) || hasEnded === true);
}

/** It installs manifests from elsewhere, so it could start a pod on any claim. */
export function deploysManifests({ kind }: KubeObject): boolean {
  return ['HelmRelease', 'HelmChart', 'Kustomization', 'Application'].includes(kind);
}
