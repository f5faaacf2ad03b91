import { minute } from '../../events/duration.ts';
import type { Action, Finding } from '../shared/chores/chore.ts';
import { counted } from '../shared/chores/words.ts';
import {
  describe,
  isObserved,
  isTerminating,
  kubectlTarget,
  refOf,
  type Pod,
} from '../shared/kubernetes/objects.ts';
import type { Workload } from '../shared/workloads/workload.ts';

/** A pod's `deletionTimestamp` is the end of its grace period. This is what a kubelet gets on top. */
const leeway = minute;

/** More than this many findings about one workload would tell nothing new. */
const podsNamed = 5;

export function ordinalOf({ metadata: { name } }: Pick<Pod, 'metadata'>): number {
  return Number(name.slice(name.lastIndexOf('-') + 1));
}

function isReady({ status }: Pod): boolean {
  const ready = status?.conditions?.find(({ type }) => type === 'Ready');
  return status?.phase === 'Running' && ready?.status === 'True';
}

/**
 * With `OrderedReady`, the controller stops an unready pod only if no lower one is unready too, so
 * a crash-looping set never shrinks. This is the same graceful delete, in the same order.
 */
export function stopUnreadyPod(workload: Workload, pods: Pod[]): Action[] {
  if (workload.kind !== 'StatefulSet' || !isObserved(workload)) return [];
  if (workload.spec?.podManagementPolicy === 'Parallel') return [];
  const [highest, ...lower] = pods.toSorted((one, other) => ordinalOf(other) - ordinalOf(one));
  if (!highest || isTerminating(highest) || isReady(highest)) return [];
  if (lower.every((pod) => isReady(pod) && !isTerminating(pod))) return [];
  const message = `Deleted ${describe(highest)}: ${describe(workload)} does not shrink by itself while several pods are unready.`;
  return [{ reason: 'UnreadyPodStopped', message, write: { verb: 'delete', object: highest } }];
}

export function overduePods(workload: Workload, pods: Pod[], now: Date): Finding[] {
  const overdue = pods.filter(
    ({ metadata }) => Date.parse(metadata.deletionTimestamp ?? '') + leeway < now.getTime(),
  );
  return overdue.slice(0, podsNamed).map((pod) => {
    const { finalizers = [] } = pod.metadata;
    const cause =
      finalizers.length > 0
        ? `It has the finalizers ${finalizers.join(', ')}; look at what should remove them.`
        : `Look at its node, ${pod.spec?.nodeName ?? 'which is unknown'}.`;
    return {
      reason: 'PodWillNotStop',
      object: refOf(workload),
      message: `The teardown of ${describe(workload)} waits for ${describe(pod)}, which has outlived its grace period. ${cause}`,
      fix: ['kubectl', 'describe', ...kubectlTarget(refOf(pod))],
    };
  });
}

/** `2 pods to stop (web-0, web-1)`. */
export function podsToStop(pods: Pod[]): string {
  const names = pods.slice(0, podsNamed).map(({ metadata }) => metadata.name);
  return `${counted(pods.length, 'pod')} to stop (${names.join(', ')}${pods.length > podsNamed ? ', …' : ''})`;
}
