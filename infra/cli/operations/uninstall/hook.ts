import { installNamespace } from '../../../../events/names.ts';
import type { Cluster } from '../../../../functions/shared/kubernetes/cluster.ts';
import { isObserved } from '../../../../functions/shared/kubernetes/objects.ts';
import { tendsHold } from '../../../../functions/shared/runtime/end-holds.ts';
import type { Target } from '../../../../functions/shared/runtime/platform.ts';
import { holdName } from '../../../../functions/shared/storage/hold/policy.ts';
import { isClusterPaused } from '../../../../functions/shared/storage/pause.ts';
import { hookName, successName } from '../../../cluster/in-cluster.ts';

// The chart's Job also runs when nobody has asked to leave.

/** `helm template` renders hooks too, and any tool then makes the Job like any other object, perhaps with a prefix. */
async function isJobApplied(cluster: Cluster): Promise<boolean> {
  const jobs = await cluster.listMetadata('Job', { namespace: installNamespace });
  return jobs.some(
    ({ metadata: { name, managedFields = [] } }) =>
      name.includes(hookName) &&
      !managedFields.some(({ manager = '' }) => /helm|argocd/.test(manager)),
  );
}

/** Helm undoes a failed first install by an uninstall, and so do people. So it takes proof that this release has succeeded, and its pod has run. */
async function hasServed(cluster: Cluster): Promise<boolean> {
  const deployment = await cluster.get('Deployment', installNamespace, 'kubetender');
  if (!deployment || !isObserved(deployment) || !deployment.status?.updatedReplicas) return false;
  const { conditions = [] } = deployment.status;
  // An earlier release leaves its own behind.
  const success = await cluster.get('ConfigMap', installNamespace, successName);
  return (
    (success?.metadata.creationTimestamp ?? '') >= (deployment.metadata.creationTimestamp ?? '') &&
    conditions.some(({ reason }) => reason === 'NewReplicaSetAvailable')
  );
}

/** Why the Job must leave the hold, if it must. */
export async function whyHoldStays({ cluster, config }: Target): Promise<string | undefined> {
  if (await isJobApplied(cluster))
    return 'this Job was applied, and not made by helm uninstall. Render the chart with --no-hooks';
  if (!tendsHold(config)) return 'this release never looked after it';
  const policy = await cluster.get('ValidatingAdmissionPolicy', '', holdName);
  if (!policy) return undefined;
  if (await isClusterPaused(cluster)) return 'the cluster is paused';
  return (await hasServed(cluster))
    ? undefined
    : 'nothing shows that this release has looked after it';
}
