import type { Config } from '../../../events/config/config.ts';
import { workloadKinds } from '../../../events/kinds.ts';
import { valueAt } from '../kubernetes/json.ts';
import {
  controllerOf,
  is,
  type Claim,
  type CustomObject,
  type KubeObject,
  type Pod,
  type PolicyRule,
} from '../kubernetes/objects.ts';
import type { Reader } from '../kubernetes/reader.ts';
import { allow } from '../kubernetes/rules.ts';
import { replicasOf, templateOf, type Workload } from '../workloads/workload.ts';
import { claimNamesIn, claimNamesOf } from './claim/mounts.ts';
import { ownersOf } from './claim/owners.ts';

/** Custom resources that start pods later, from a spec that has a `claimName` somewhere. */
const templates = [
  'virtualmachines.kubevirt.io',
  'virtualmachineinstances.kubevirt.io',
  'workflows.argoproj.io',
  'workflowtemplates.argoproj.io',
  'cronworkflows.argoproj.io',
  'rollouts.argoproj.io',
  'tasks.tekton.dev',
  'taskruns.tekton.dev',
  'pipelines.tekton.dev',
  'pipelineruns.tekton.dev',
  'scaledjobs.keda.sh',
];
export const snapshots = 'volumesnapshots.snapshot.storage.k8s.io';
const scaledObjects = 'scaledobjects.keda.sh';
const kedaDefaultMaximum = 100;

function templateResources(config: Config): string[] {
  return [...new Set([...templates, ...config.claims.customUsers])];
}

/** Every custom resource that is looked through, as `<plural>.<group>`. */
function customResources(config: Config): string[] {
  return [...templateResources(config), snapshots, scaledObjects];
}

export interface User {
  /** `Kind name`. */
  name: string;
  /** It is a workload at 0 replicas. */
  isStopped: boolean;
  /** It is a ReplicaSet that a Deployment keeps for a rollback. */
  isRevision?: boolean;
}

/** What refers to the claims of one namespace. */
export interface Users {
  /** By claim name: one object that refers to it, and one that is not stopped if there is any. */
  byClaim: Map<string, User>;
  /** By claim name: the pods that keep it from being deleted, which are those that have a node. */
  holders: Map<string, Pod[]>;
  /** The names of all pods. */
  pods: Set<string>;
  /** By volume name: a claim that asks for it and is not bound. */
  waiting: Map<string, Claim>;
  /** By set name: the most replicas that an autoscaler may give it. */
  autoscalers: Map<string, { maximum: number; name: string }>;
}

function claimNamesAnywhereIn(spec: unknown): string[] {
  const names: string[] = [];
  const pending = [spec];
  for (const value of pending) {
    if (typeof value !== 'object' || value === null) continue;
    for (const [key, inner] of Object.entries(value)) {
      if (key === 'claimName' && typeof inner === 'string') names.push(inner);
      else pending.push(inner);
    }
  }
  return names;
}

function cloneSourcesOf(spec: Claim['spec']): string[] {
  const sources = [spec?.dataSource, spec?.dataSourceRef];
  return sources.flatMap((source) => (source?.kind === 'PersistentVolumeClaim' ? source.name : []));
}

/** The claims that its pods would mount, or that its claim templates would clone. */
function claimNamesInTemplatesOf(workload: Workload): string[] {
  const pod = templateOf(workload)?.spec;
  const templates = [
    ...(pod?.volumes ?? []).map(({ ephemeral }) => ephemeral?.volumeClaimTemplate),
    ...(workload.kind === 'StatefulSet' ? (workload.spec?.volumeClaimTemplates ?? []) : []),
  ];
  return [...claimNamesIn(pod), ...templates.flatMap((one) => cloneSourcesOf(one?.spec))];
}

function snapshotSourcesOf({ spec, status }: CustomObject): string[] {
  const source = valueAt(spec, 'source', 'persistentVolumeClaimName');
  return typeof source === 'string' && valueAt(status, 'readyToUse') !== true ? [source] : [];
}

const nameOf = ({ kind, metadata }: KubeObject): string => `${kind} ${metadata.name}`;

function autoscalersAmong(scalers: CustomObject[]): Users['autoscalers'] {
  const autoscalers: Users['autoscalers'] = new Map();
  for (const scaler of scalers) {
    const set = valueAt(scaler.spec, 'scaleTargetRef', 'name');
    if (typeof set !== 'string' || valueAt(scaler.spec, 'scaleTargetRef', 'kind') !== 'StatefulSet')
      continue;
    const limit = valueAt(scaler.spec, 'maxReplicas') ?? valueAt(scaler.spec, 'maxReplicaCount');
    const maximum = typeof limit === 'number' ? limit : kedaDefaultMaximum;
    if (maximum > (autoscalers.get(set)?.maximum ?? 0))
      autoscalers.set(set, { maximum, name: nameOf(scaler) });
  }
  return autoscalers;
}

export interface UserSearch {
  namespace: string;
  /** The claims to account for. If pods do that, nothing else needs reading. */
  names: string[];
  /** The claims of the namespace, any of which may be a clone. They are listed if left out. */
  claims?: Claim[];
  /** Whether one of those claims has a living set. Only then can an autoscaler matter. */
  hasSet: boolean;
  config: Config;
}

/** Of the stopped ones the last is kept, so that a Deployment is named and not its ReplicaSet. */
function note({ byClaim }: Users, user: KubeObject, claimNames: string[], isStopped = false): void {
  const isRevision = isStopped && user.kind === 'ReplicaSet' && !!controllerOf(user);
  for (const name of claimNames) {
    if (byClaim.get(name)?.isStopped ?? true)
      byClaim.set(name, { name: nameOf(user), isStopped, isRevision });
  }
}

function usersAmong(pods: Pod[]): Users {
  const users: Users = {
    byClaim: new Map(),
    holders: new Map(),
    pods: new Set(pods.map(({ metadata }) => metadata.name)),
    waiting: new Map(),
    autoscalers: new Map(),
  };
  for (const pod of pods) {
    note(users, pod, claimNamesOf(pod));
    for (const name of pod.spec?.nodeName ? claimNamesOf(pod) : [])
      users.holders.set(name, [...(users.holders.get(name) ?? []), pod]);
  }
  return users;
}

function noteClaim(users: Users, claim: Claim): void {
  // Without the claim that owns it, it would go with its other owners, and have no undo.
  const owners = ownersOf(claim).filter(({ kind }) => kind === 'PersistentVolumeClaim');
  note(users, claim, [...cloneSourcesOf(claim.spec), ...owners.map(({ name }) => name)]);
  if (claim.spec?.volumeName && claim.status?.phase !== 'Bound')
    users.waiting.set(claim.spec.volumeName, claim);
}

export async function readUsers(cluster: Reader, search: UserSearch): Promise<Users> {
  const { namespace, names, hasSet, config } = search;
  const query = { namespace, lean: true };
  const users = usersAmong(await cluster.list('Pod', { ...query, reduce: withVolumesOnly }));
  if (names.every((name) => users.byClaim.has(name))) return users;

  const [workloads, custom, snapshotList, autoscalers, keda, claims] = await Promise.all([
    Promise.all(workloadKinds.toReversed().map((kind) => cluster.list(kind, query))),
    Promise.all(
      templateResources(config).map((resource) => cluster.listCustom(resource, namespace)),
    ),
    cluster.listCustom(snapshots, namespace),
    hasSet ? cluster.list('HorizontalPodAutoscaler', query) : [],
    hasSet ? cluster.listCustom(scaledObjects, namespace) : [],
    search.claims ?? cluster.list('PersistentVolumeClaim', { ...query, largePages: true }),
  ]);
  for (const workload of workloads.flat())
    note(users, workload, claimNamesInTemplatesOf(workload), replicasOf(workload) === 0);
  for (const one of custom.flat()) note(users, one, claimNamesAnywhereIn(one.spec));
  for (const snapshot of snapshotList) note(users, snapshot, snapshotSourcesOf(snapshot));
  for (const claim of claims) noteClaim(users, claim);
  return { ...users, autoscalers: autoscalersAmong([...autoscalers, ...keda]) };
}

function withVolumesOnly(pod: KubeObject): KubeObject {
  if (!is('Pod', pod)) return pod;
  const { volumes, nodeName } = pod.spec ?? {};
  return Object.assign(pod, { spec: { volumes, nodeName }, status: undefined });
}

/** What `readUsers` needs, and with it the claims and their sets. */
export function userRules(config: Config): PolicyRule[] {
  const custom = customResources(config).map((qualified) => {
    const [resource = '', ...group] = qualified.split('.');
    return { apiGroups: [group.join('.')], resources: [resource], verbs: ['list'] };
  });
  return [
    ...allow(['get', 'list'], [...workloadKinds, 'Pod', 'PersistentVolumeClaim']),
    ...allow(['list'], ['HorizontalPodAutoscaler']),
    ...custom,
  ];
}
