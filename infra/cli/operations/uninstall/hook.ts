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

/** It throws, and so keeps the release, if the hold could not be ended afterwards. */
export async function beforeDelete(target: Target): Promise<HookResult> {
  await handOver(target);
  const mark = await target.cluster.get('ConfigMap', installNamespace, successName);
  const why = (await whyNoJobMay(target)) ?? (await whyReleaseMayNot(target, mark));
  if (why) return { actions: (await leaveHolds(target)).actions, why };
  const actions = await prepareToEndHolds(target);
  await handOver(target, installationData(target.name, target.config));
  return { actions };
}

/** A `protect` or a `sweep` that comes after the uninstall is the later word. */
export async function callOffUninstall(target: Connected): Promise<void> {
  if (target.configSource !== 'installed' && !target.config.dryRun)
    await handOver(target).catch(ignoreForbidden);
}

/** The first Job's word, unless a rollback, another installation or a command has overtaken it. */
async function readHandover({ cluster }: Target): Promise<ConfigMap | undefined> {
  const mark = await cluster.get('ConfigMap', installNamespace, successName);
  const installed = await cluster.get('ConfigMap', installNamespace, installationName);
  return mark?.data && (!installed || isTerminating(installed)) ? mark : undefined;
}

const calledOff = 'no uninstall that may end it is under way';

export async function afterDelete(target: Target): Promise<HookResult> {
  const handover = await readHandover(target);
  const why = await whyNoJobMay(target);
  if (why !== undefined || !handover) return { actions: [], why: why ?? calledOff };
  const { cluster: name, config } = installationIn(handover);
  const isCalledOff = async (): Promise<boolean> => !(await readHandover(target));
  const actions = await endHolds({ ...target, name, config, isCalledOff });
  if (await isCalledOff()) return { actions, why: calledOff };
  await handOver(target);
  return { actions };
}
