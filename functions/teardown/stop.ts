import type { Config } from '../../events/config/config.ts';
import { minute } from '../../events/duration.ts';
import { actionsFor, type Action, type Context, type Finding } from '../shared/chores/chore.ts';
import { retentionOf } from '../shared/storage/claim/membership.ts';
import {
  describe,
  isObserved,
  isTerminating,
  kubectlTarget,
  refOf,
} from '../shared/kubernetes/objects.ts';
import { writersOf } from '../shared/kubernetes/writers.ts';
import { edit } from '../shared/kubernetes/writes.ts';
import { slotToRemove } from '../shared/runtime/gate.ts';
import { replicasOf, type Workload } from '../shared/workloads/workload.ts';
import { brake, brakeWords, isBraked, isIdle, suspendJobs } from './brakes.ts';
import { claimsOf, holdClaims, obstaclesToHolding } from './claims.ts';
import { overduePods, podsToStop, stopUnreadyPod } from './pods.ts';
import { setFinalizer, teardownRecord, type Stop, type TeardownRecord } from './record.ts';
import { report, take, waitFor, type Step } from './step.ts';
import { deletesClaims, livePods, type View } from './view.ts';

/** After this long without a pod that is stopping, a teardown is reported as stalled. */
export const patience = 10 * minute;

export function setWhenScaled(draft: Workload, whenScaled: 'Retain' | 'Delete'): void {
  if (draft.kind !== 'StatefulSet' || !draft.spec) return;
  draft.spec.persistentVolumeClaimRetentionPolicy = { ...retentionOf(draft), whenScaled };
}

/** `whenScaled: Retain` covers the claims that a growing set has made since they were guarded. */
function applyBrake(workload: Workload, record: TeardownRecord, stop: Stop): Action[] {
  const wasDelete =
    workload.kind === 'StatefulSet' && retentionOf(workload).whenScaled === 'Delete';
  const write = edit(workload, (draft) => {
    if (wasDelete) setWhenScaled(draft, 'Retain');
    const whenScaled = wasDelete ? 'Delete' : undefined;
    teardownRecord.write(draft, {
      ...record,
      stop: { ...stop, ...brake(draft), phase: 'stopping', whenScaled },
    });
  });
  const next = `It is deleted ${stop.by === 'namespace' ? 'with its namespace' : 'once its pods are gone'}.`;
  const name = describe(workload);
  return actionsFor(
    write,
    hasReplicas(workload)
      ? {
          reason: 'ScaledToZero',
          message: `Scaled ${name} from ${replicasOf(workload)} to 0. ${next}`,
        }
      : { reason: 'WorkloadStopped', message: `${name} is ${brakeWords(workload)}. ${next}` },
  );
}

function hasReplicas({ kind }: Workload): boolean {
  return !['DaemonSet', 'Job', 'CronJob'].includes(kind);
}

function scaledUpAgain(workload: Workload): Finding {
  const object = refOf(workload);
  const waits = `The teardown of ${describe(object)} waits, because`;
  if (!hasReplicas(workload)) {
    const message = `${waits} something has started it again. Stop that, then cancel the teardown and ask for it again.`;
    return { reason: 'ScaledUpAgain', object, message };
  }
  const managers = writersOf(workload, 'spec', 'replicas').flatMap(({ manager }) => manager ?? []);
  const who = managers.length > 0 ? `the field manager ${managers.join(' and ')}` : 'something';
  return {
    reason: 'ScaledUpAgain',
    object,
    message: `${waits} ${who} scaled it up again. Stop that and scale it to 0, or cancel the teardown.`,
    fix: ['kubectl', 'scale', ...kubectlTarget(object), '--replicas=0'],
  };
}

function awaitPods(workload: Workload, view: View, stop: Stop, now: Date): Step | undefined {
  const pods = livePods(workload, view);
  const jobs = workload.kind === 'CronJob' ? view.jobs : [];
  if (pods.length === 0 && [workload, ...view.replicaSets, ...jobs].every(isIdle)) return undefined;
  const isSeen = workload.kind === 'StatefulSet' && isObserved(workload);
  const unstick = take(isSeen ? stopUnreadyPod(workload, pods) : suspendJobs(jobs));
  if (unstick) return unstick;

  const findings = overduePods(workload, pods, now);
  const isLate = Date.parse(stop.since) + patience < now.getTime();
  if (isLate && !pods.some(isTerminating)) {
    findings.push({
      reason: 'TeardownStalled',
      object: refOf(workload),
      message: `${describe(workload)} is ${brakeWords(workload)}, but its controller does not bring it down. Look at its events and at the controller manager.`,
    });
  }
  const what = pods.length > 0 ? podsToStop(pods) : 'its controller to report no replicas';
  return waitFor(what, now, findings);
}

function guardClaims(workload: Workload, view: View, stop: Stop, config: Config): Step | undefined {
  if (workload.kind !== 'StatefulSet') return undefined;
  // Only a set from a file has no namespace, and no claims either.
  if (!view.namespace) return report();
  const obstacles = obstaclesToHolding(workload, view);
  if (obstacles.length > 0) return report(...obstacles);
  return take(holdClaims(workload, claimsOf(workload, view), stop.since, config));
}

/** No write shows that it takes the workload's belongings along. They count once against the cap. */
function counted(actions: Action[], { belongings = [], key }: View, config: Config): Step {
  const withSlot = (action: Action): Action => ({
    ...action,
    slot: slotToRemove(action.write, key.namespace, config),
  });
  return { actions: belongings.length > 0 ? actions.map(withSlot) : actions, findings: [] };
}

/** The next step towards a workload without pods, if it has any. `record` is what it should carry. */
export function bringDown(
  workload: Workload,
  view: View,
  record: TeardownRecord & { stop: Stop },
  { config, now }: Context,
): Step | undefined {
  const { stop } = record;
  const name = describe(workload);
  const isNew = stop.phase === 'preparing';
  const begin = edit(workload, (draft) => {
    teardownRecord.write(draft, record);
    if (deletesClaims(workload) && stop.by !== 'namespace') setFinalizer(draft, true);
  });
  // Without claims to guard first, the scale-down itself records the beginning.
  if (begin && (workload.kind === 'StatefulSet' || !isNew)) {
    const message = `${isNew ? 'Began' : 'Went on with'} the teardown of ${name}.`;
    const action: Action = { reason: 'TeardownStarted', message, write: begin, quiet: !isNew };
    return { actions: [action], findings: [] };
  }
  const guarding = guardClaims(workload, view, stop, config);
  if (guarding) return guarding;
  if (isNew) return counted(applyBrake(workload, record, stop), view, config);
  return isBraked(workload)
    ? awaitPods(workload, view, stop, now)
    : report(scaledUpAgain(workload));
}

export function remove(workload: Workload, view: View, { config }: Context): Step {
  const message = `Deleted ${describe(workload)}, which had no pods left.`;
  const write = { verb: 'delete' as const, object: workload };
  return counted([{ reason: 'WorkloadDeleted', message, write }], view, config);
}
