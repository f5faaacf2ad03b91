import { installNamespace } from '../../../../events/names.ts';
import type { Cluster } from '../../../../functions/shared/kubernetes/cluster.ts';
import { isObserved, type KubeObject } from '../../../../functions/shared/kubernetes/objects.ts';
import { tendsHold } from '../../../../functions/shared/runtime/end-holds.ts';
import type { Target } from '../../../../functions/shared/runtime/platform.ts';
import { holdName } from '../../../../functions/shared/storage/hold/policy.ts';
import { isClusterPaused } from '../../../../functions/shared/storage/pause.ts';
import { hookName, successName } from '../../../cluster/in-cluster.ts';

// The chart's Job also runs when nobody has asked to leave.

/** `helm template` renders hooks too, and any tool then makes them like other objects. */
function isHook({ metadata: { managedFields = [] } }: KubeObject): boolean {
  return managedFields.some(({ manager = '' }) => /helm|argocd/.test(manager));
}

/** It may have got a prefix on the way. */
async function readJobs(cluster: Cluster): Promise<KubeObject[]> {
  const jobs = await cluster.listMetadata('Job', { namespace: installNamespace });
  return jobs.filter((job) => job.metadata.name.includes(hookName));
}

const bornAt = ({ metadata }: KubeObject): string => metadata.creationTimestamp ?? '';

/** Helm undoes a failed first install by an uninstall, and so do people. So it takes proof that this release has succeeded, and its pod has run. */
async function hasServed(cluster: Cluster, mark: KubeObject): Promise<boolean> {
  const deployment = await cluster.get('Deployment', installNamespace, 'kubetender');
  if (!deployment || !isObserved(deployment) || !deployment.status?.updatedReplicas) return false;
  const { conditions = [] } = deployment.status;
  return (
    conditions.some(({ reason }) => reason === 'NewReplicaSetAvailable') &&
    // An earlier release leaves its mark behind.
    bornAt(mark) >= bornAt(deployment)
  );
}

/** Why the Job must leave the hold, if it must. */
export async function whyHoldStays({ cluster, config }: Target): Promise<string | undefined> {
  const jobs = await readJobs(cluster);
  if (!jobs.every(isHook))
    return 'this Job was applied, and not made by helm uninstall. Render the chart with --no-hooks';
  if (!tendsHold(config)) return 'this release never looked after it';
  if (await isClusterPaused(cluster)) return 'the cluster is paused';
  const policy = await cluster.get('ValidatingAdmissionPolicy', '', holdName);
  if (!policy) return undefined;
  const mark = await cluster.get('ConfigMap', installNamespace, successName);
  // The Job of an interrupted uninstall may start long afterwards. Each upgrade and rollback makes the mark anew.
  if (mark && jobs.some((job) => bornAt(job) < bornAt(mark)))
    return 'the release was upgraded or rolled back after this Job was made';
  return mark && isHook(mark) && (await hasServed(cluster, mark))
    ? undefined
    : 'nothing shows that this release has looked after it';
}
