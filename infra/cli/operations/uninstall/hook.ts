import { installNamespace } from '../../../../events/names.ts';
import type { Cluster } from '../../../../functions/shared/kubernetes/cluster.ts';
import { tendsHold } from '../../../../functions/shared/runtime/end-holds.ts';
import type { Target } from '../../../../functions/shared/runtime/platform.ts';
import { holdName } from '../../../../functions/shared/storage/hold/policy.ts';
import { hookName } from '../../../cluster/in-cluster.ts';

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

/** Helm undoes a failed first install by an uninstall, and so do people. */
async function isFailing(cluster: Cluster): Promise<boolean> {
  const deployment = await cluster.get('Deployment', installNamespace, 'kubetender');
  const conditions = deployment?.status?.conditions ?? [];
  return (
    !!deployment &&
    !deployment.status?.availableReplicas &&
    !conditions.some(({ reason }) => reason === 'NewReplicaSetAvailable')
  );
}

/** Why the Job must leave the hold, if it must. */
export async function whyHoldStays({ cluster, config }: Target): Promise<string | undefined> {
  if (await isJobApplied(cluster))
    return 'this Job was applied, and not made by helm uninstall. Render the chart with --no-hooks';
  if (!tendsHold(config)) return 'this release never looked after it';
  const policy = await cluster.get('ValidatingAdmissionPolicy', '', holdName);
  return policy && (await isFailing(cluster))
    ? 'this release did not get ready, and may never have looked after it'
    : undefined;
}
