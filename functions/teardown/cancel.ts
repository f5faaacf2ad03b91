import { actionsFor, type Action } from '../shared/chores/chore.ts';
import { describe, isObserved, type StatefulSet } from '../shared/kubernetes/objects.ts';
import { edit } from '../shared/kubernetes/writes.ts';
import { isInRange } from '../shared/storage/claim/membership.ts';
import { replicasOf, type Workload } from '../shared/workloads/workload.ts';
import { resumeJobs, unbrake } from './brakes.ts';
import { endHold, heldClaims, type Held } from './claims.ts';
import { ordinalOf } from './pods.ts';
import { setFinalizer, teardownRecord, type Stop, type TeardownRecord } from './record.ts';
import { take, waitFor, type Step } from './step.ts';
import { livePods, type View } from './view.ts';
import { disown } from './writers.ts';

/** What someone else has set since then stays. */
export function putBack(workload: Workload, record: TeardownRecord, stop: Stop): Action[] {
  const write = edit(workload, (draft) => {
    unbrake(draft, stop);

    const { by, since } = stop;
    teardownRecord.write(draft, { ...record, stop: { phase: 'cancelled', by, since } });
  });
  const replicas =
    stop.replicas === undefined
      ? ''
      : ` Its replicas are ${replicasOf(workload) || stop.replicas}.`;
  const policy = stop.whenScaled ? ' Its whenScaled stays Retain, and was Delete before.' : '';
  const message = `Cancelled the teardown of ${describe(workload)}.${replicas}${policy}`;
  return actionsFor(write, { reason: 'TeardownCancelled', message });
}

/** Until the controller has done with a shrinking set, it may still hand a claim to a dying pod. */
function isSettled(set: StatefulSet, view: View, { claim }: Held): boolean {
  if (!isObserved(set)) return false;
  const ordinal = ordinalOf(claim);
  if (isInRange({ set, template: '', ordinal })) return true;
  const pods = livePods(set, view);
  return (
    (set.status?.replicas ?? 0) <= pods.length && pods.every((pod) => ordinalOf(pod) !== ordinal)
  );
}

function letClaimsGo(set: StatefulSet, view: View, now: Date): Step | undefined {
  const held = heldClaims(view);
  if (held.length === 0) return undefined;
  const actions = held
    .filter((one) => isSettled(set, view, one))
    .flatMap((one) => endHold(one, 'is intact'));
  return take(actions) ?? waitFor('its controller to settle, before the guards come off', now);
}

/** Removes every trace of a stop, if there is one, and leaves `record` or none. */
export function tidyUp(
  workload: Workload,
  view: View,
  record: TeardownRecord | undefined,
  { now, wasCancelled }: { now: Date; wasCancelled: boolean },
): Step | undefined {
  const claims = workload.kind === 'StatefulSet' ? letClaimsGo(workload, view, now) : undefined;
  const jobs = workload.kind === 'CronJob' ? take(resumeJobs(view.jobs)) : undefined;
  const write = edit(workload, (draft) => {
    teardownRecord.write(draft, record);
    setFinalizer(draft, false);
    if (wasCancelled) disown(draft);
  });
  const message = `${record ? 'Recorded' : 'Forgot'} the request to tear down ${describe(workload)}.`;
  return (
    claims ?? jobs ?? take(actionsFor(write, { reason: 'TeardownRecorded', message, quiet: true }))
  );
}
