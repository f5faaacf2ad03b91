import type { ActionTaken } from '../../../../events/bus.ts';
import { installNamespace } from '../../../../events/names.ts';
import {
  isObserved,
  isTerminating,
  type ConfigMap,
  type KubeObject,
  type Objects,
} from '../../../../functions/shared/kubernetes/objects.ts';
import { ignoreForbidden } from '../../../../functions/shared/kubernetes/errors.ts';
import { edit } from '../../../../functions/shared/kubernetes/writes.ts';
import {
  endHolds,
  leaveHolds,
  prepareToEndHolds,
  tendsHold,
} from '../../../../functions/shared/runtime/end-holds.ts';
import type { Target } from '../../../../functions/shared/runtime/platform.ts';
import { holdName } from '../../../../functions/shared/storage/hold/policy.ts';
import { isClusterPaused } from '../../../../functions/shared/storage/pause.ts';
import { hookName, successName } from '../../../cluster/in-cluster.ts';
import {
  installationData,
  installationIn,
  installationName,
} from '../../../cluster/installation.ts';
import type { Connected } from '../../connect.ts';

// The chart's Jobs also run when nobody has asked to leave, and may start long after an uninstall that
// was called off. So the first only judges the release, and the second ends the hold once that is gone.

export interface HookResult {
  actions: ActionTaken[];
  /** Why the hold stays, if it does. */
  why?: string;
}

/** `helm template` renders hooks too, and any tool then makes them like other objects. */
function isHook(object?: KubeObject): boolean {
  const writers = object?.metadata.managedFields ?? [];
  return writers.some(({ manager = '' }) => /helm|argocd/.test(manager));
}

const bornAt = (object?: KubeObject): string => object?.metadata.creationTimestamp ?? '';

/** Helm undoes a failed first install by an uninstall, and so do people. So it takes proof that this release has succeeded, and its pod has run. */
function hasServed(deployment?: Objects['Deployment'], mark?: KubeObject): boolean {
  if (!deployment || !isObserved(deployment) || !deployment.status?.updatedReplicas) return false;
  const { conditions = [] } = deployment.status;
  // An earlier release leaves its mark behind.
  const hasSucceeded = isHook(mark) && bornAt(mark) >= bornAt(deployment);
  return hasSucceeded && conditions.some(({ reason }) => reason === 'NewReplicaSetAvailable');
}

async function whyNoJobMay({ cluster }: Target): Promise<string | undefined> {
  const all = await cluster.listMetadata('Job', { namespace: installNamespace });
  // It may have got a prefix on the way.
  const jobs = all.filter((job) => job.metadata.name.includes(hookName));
  if (!jobs.every((job) => isHook(job)))
    return 'this Job was applied, and not made by helm uninstall. Render the chart with --no-hooks';
  return (await isClusterPaused(cluster)) ? 'the cluster is paused' : undefined;
}

async function whyReleaseMayNot(target: Target, mark?: ConfigMap): Promise<string | undefined> {
  if (!tendsHold(target.config)) return 'this release never looked after it';
  const deployment = await target.cluster.get('Deployment', installNamespace, 'kubetender');
  return hasServed(deployment, mark)
    ? undefined
    : 'nothing shows that this release has looked after it';
}

/** The configuration goes with the release. On its mark, it tells the second Job that the hold may end. */
async function handOver({ cluster }: Target, data?: ConfigMap['data']): Promise<void> {
  const mark = await cluster.get('ConfigMap', installNamespace, successName);
  const write =
    mark &&
    edit(mark, (draft) => {
      draft.data = data;
    });
  if (write) await cluster.write(write);
}

async function hasPolicy({ cluster }: Target): Promise<boolean> {
  return (await cluster.get('ValidatingAdmissionPolicy', '', holdName)) !== undefined;
}

/** It throws, and so keeps the release, if the hold could not be ended afterwards. */
export async function beforeDelete(target: Target): Promise<HookResult> {
  await handOver(target);
  const mark = await target.cluster.get('ConfigMap', installNamespace, successName);
  const why = (await whyNoJobMay(target)) ?? (await whyReleaseMayNot(target, mark));
  if (why) {
    const { actions } = await leaveHolds(target);
    return { actions, why: (await hasPolicy(target)) ? why : undefined };
  }
  const actions = await prepareToEndHolds(target);
  await handOver(target, installationData(target.name, target.config));
  return { actions };
}

/** A `protect` or a `sweep` that comes after the uninstall is the later word. */
export async function callOffUninstall(target: Connected): Promise<void> {
  if (target.configSource !== 'installed' && !target.config.dryRun)
    await handOver(target).catch(ignoreForbidden);
}

/**
 * The installation whose hold may end: on the first Job's word, or because only a binding is left of it.
 * None once a rollback, another installation or a command has overtaken the uninstall.
 */
async function readLeaving(target: Target): Promise<Target | undefined> {
  const mark = await target.cluster.get('ConfigMap', installNamespace, successName);
  const installed = await target.cluster.get('ConfigMap', installNamespace, installationName);
  if (installed && !isTerminating(installed)) return undefined;
  if (!mark?.data) return (await hasPolicy(target)) ? undefined : target;
  const { cluster: name, config } = installationIn(mark);
  return { ...target, name, config };
}

const calledOff = 'no uninstall that may end it is under way';

export async function afterDelete(target: Target): Promise<HookResult> {
  const leaving = await readLeaving(target);
  const why = await whyNoJobMay(target);
  if (why !== undefined || !leaving) return { actions: [], why: why ?? calledOff };
  const isCalledOff = async (): Promise<boolean> => !(await readLeaving(target));
  const actions = await endHolds({ ...leaving, isCalledOff });
  if (await isCalledOff()) return { actions, why: calledOff };
  await handOver(target);
  return { actions };
}
