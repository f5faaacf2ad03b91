import { installNamespace } from '../../../../events/names.ts';
import type { Cluster } from '../../../../functions/shared/kubernetes/cluster.ts';
import { valueAt } from '../../../../functions/shared/kubernetes/json.ts';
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

/** Helm undoes a failed first install by an uninstall. */
async function hasNeverServed(cluster: Cluster): Promise<boolean> {
  const deployment = await cluster.get('Deployment', installNamespace, 'kubetender');
  const conditions = valueAt(deployment, 'status', 'conditions');
  return (
    deployment?.metadata.generation === 1 &&
    !(
      Array.isArray(conditions) &&
      conditions.some((one) => valueAt(one, 'reason') === 'NewReplicaSetAvailable')
    )
  );
}

/** Why the Job must leave the hold, if it must. The commands' own binding shows that the hold is older than the release. */
export async function whyHoldStays({ cluster, config }: Target): Promise<string | undefined> {
  if (await isJobApplied(cluster))
    return 'this Job was applied, and not made by helm uninstall. Render the chart with --no-hooks';
  if (!tendsHold(config)) return 'this release never looked after it';
  const isOlder = await cluster.get('ValidatingAdmissionPolicyBinding', '', holdName);
  return isOlder && (await hasNeverServed(cluster))
    ? 'it was there before this release, which never got ready'
    : undefined;
}
