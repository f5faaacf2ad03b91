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
async function isJobApplied(cluster: Cluster): Promise<boolean> {
  const jobs = await cluster.listMetadata('Job', { namespace: installNamespace });
  return jobs.some((job) => job.metadata.name.includes(hookName) && !isHook(job));
}

/** An earlier release leaves its mark behind. */
async function hasSucceeded(cluster: Cluster, { metadata }: KubeObject): Promise<boolean> {
  const mark = await cluster.get('ConfigMap', installNamespace, successName);
  return (
    !!mark &&
    isHook(mark) &&
    (mark.metadata.creationTimestamp ?? '') >= (metadata.creationTimestamp ?? '')
  );
}

/** Helm undoes a failed first install by an uninstall, and so do people. So it takes proof that this release has succeeded, and its pod has run. */
async function hasServed(cluster: Cluster): Promise<boolean> {
  const deployment = await cluster.get('Deployment', installNamespace, 'kubetender');
  if (!deployment || !isObserved(deployment) || !deployment.status?.updatedReplicas) return false;
  const { conditions = [] } = deployment.status;
  return (
    conditions.some(({ reason }) => reason === 'NewReplicaSetAvailable') &&
    hasSucceeded(cluster, deployment)
  );
}

/** Why the Job must leave the hold, if it must. */
export async function whyHoldStays({ cluster, config }: Target): Promise<string | undefined> {
  if (await isJobApplied(cluster))
    return 'this Job was applied, and not made by helm uninstall. Render the chart with --no-hooks';
  if (!tendsHold(config)) return 'this release never looked after it';
  if (await isClusterPaused(cluster)) return 'the cluster is paused';
  const policy = await cluster.get('ValidatingAdmissionPolicy', '', holdName);
  if (!policy) return undefined;
  return (await hasServed(cluster))
    ? undefined
    : 'nothing shows that this release has looked after it';
}
