import { installNamespace } from '../../../../events/names.ts';
import {
  isObserved,
  type KubeObject,
  type Objects,
} from '../../../../functions/shared/kubernetes/objects.ts';
import type { Writer } from '../../../../functions/shared/kubernetes/writers.ts';
import { tendsHold } from '../../../../functions/shared/runtime/end-holds.ts';
import type { Target } from '../../../../functions/shared/runtime/platform.ts';
import { holdName } from '../../../../functions/shared/storage/hold/policy.ts';
import { isClusterPaused } from '../../../../functions/shared/storage/pause.ts';
import { hookName, successName } from '../../../cluster/in-cluster.ts';

// The chart's Job also runs when nobody has asked to leave.

function deployersOf(object?: KubeObject): Writer[] {
  return (
    object?.metadata.managedFields?.filter(({ manager = '' }) => /helm|argocd/.test(manager)) ?? []
  );
}

/** `helm template` renders hooks too, and any tool then makes them like other objects. */
const isHook = (object?: KubeObject): boolean => deployersOf(object).length > 0;

const bornAt = (object?: KubeObject): string => object?.metadata.creationTimestamp ?? '';

/** Helm undoes a failed first install by an uninstall, and so do people. So it takes proof that this release has succeeded, and its pod has run. */
function hasServed(deployment?: Objects['Deployment'], mark?: KubeObject): boolean {
  if (!deployment || !isObserved(deployment) || !deployment.status?.updatedReplicas) return false;
  const { conditions = [] } = deployment.status;
  // An earlier release leaves its mark behind.
  const hasSucceeded = isHook(mark) && bornAt(mark) >= bornAt(deployment);
  return hasSucceeded && conditions.some(({ reason }) => reason === 'NewReplicaSetAvailable');
}

/** The Job of an interrupted uninstall may start long afterwards. */
function isOutdated(job: KubeObject, release: (KubeObject | undefined)[]): boolean {
  return release.flatMap((one) => deployersOf(one)).some(({ time = '' }) => time > bornAt(job));
}

/** Why the Job must leave the hold, if it must. */
export async function whyHoldStays({ cluster, config }: Target): Promise<string | undefined> {
  const all = await cluster.listMetadata('Job', { namespace: installNamespace });
  // It may have got a prefix on the way.
  const jobs = all.filter((job) => job.metadata.name.includes(hookName));
  if (!jobs.every((job) => isHook(job)))
    return 'this Job was applied, and not made by helm uninstall. Render the chart with --no-hooks';
  if (!tendsHold(config)) return 'this release never looked after it';
  if (await isClusterPaused(cluster)) return 'the cluster is paused';
  if (!(await cluster.get('ValidatingAdmissionPolicy', '', holdName))) return undefined;
  const deployment = await cluster.get('Deployment', installNamespace, 'kubetender');
  const mark = await cluster.get('ConfigMap', installNamespace, successName);
  if (jobs.some((job) => isOutdated(job, [deployment, mark])))
    return 'the release was upgraded or rolled back after this Job was made';
  return hasServed(deployment, mark)
    ? undefined
    : 'nothing shows that this release has looked after it';
}
