import { installNamespace } from '../../../events/names.ts';
import type { Cluster } from '../../../functions/shared/kubernetes/cluster.ts';
import { valueAt } from '../../../functions/shared/kubernetes/json.ts';
import type { KubeObject } from '../../../functions/shared/kubernetes/objects.ts';
import { podName, type PodKind } from '../../cluster/in-cluster.ts';
import { failed, ok, skipped, type Check, type Verdict } from './check.ts';

export interface InstalledPod {
  kind: PodKind;
  object: KubeObject;
}

/** What runs the chores inside the cluster, if anything does. */
export async function installedPod(cluster: Cluster): Promise<InstalledPod | undefined> {
  for (const kind of ['Deployment', 'CronJob'] as const) {
    const object = await cluster.get(kind, installNamespace, podName);
    if (object) return { kind, object };
  }
  return undefined;
}

export const readPodLog = `kubectl logs -n ${installNamespace} -l app.kubernetes.io/name=${podName} --tail=50`;

function verdictOnCronJob(cronJob: KubeObject): Verdict {
  if (valueAt(cronJob, 'spec', 'suspend'))
    return failed('The CronJob is suspended.', 'Set its spec.suspend to false.');
  const [scheduled, succeeded] = ['lastScheduleTime', 'lastSuccessfulTime'].map((field) =>
    Date.parse(String(valueAt(cronJob, 'status', field))),
  );
  if (succeeded && !(scheduled && scheduled > succeeded))
    return ok(`Its last sweep succeeded at ${new Date(succeeded).toISOString()}.`);
  return scheduled && !valueAt(cronJob, 'status', 'active')
    ? failed("The CronJob's last sweep failed.", readPodLog)
    : skipped('The CronJob has yet to finish its sweep.');
}

/** A Deployment's pod is ready only while its `/readyz` finds nothing wrong. */
function verdictOnDeployment(deployment: KubeObject): Verdict {
  if (
    valueAt(deployment, 'status', 'unavailableReplicas') ||
    !valueAt(deployment, 'status', 'readyReplicas')
  )
    return failed("The Deployment's pod is not ready.", readPodLog);
  return ok('Its pod is ready.');
}

export function podCheck({ kind, object }: InstalledPod): Check {
  return {
    name: kind,
    needs: `Use a context that may read the namespace ${installNamespace}.`,
    run: () =>
      Promise.resolve((kind === 'CronJob' ? verdictOnCronJob : verdictOnDeployment)(object)),
  };
}
