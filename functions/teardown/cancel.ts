import type { Action } from '../shared/chores/chore.ts';
import { describe, isObserved, type StatefulSet } from '../shared/kubernetes/objects.ts';
import { isInRange } from '../shared/storage/claim/membership.ts';
import { hasForeignOwner } from '../shared/storage/claim/owners.ts';
import { replicasOf, type Workload } from '../shared/workloads/workload.ts';
import { resumeJobs, unbrake } from './brakes.ts';
import { endHold, formerOwnerOf, heldClaims, type Held } from './claims.ts';
import { ordinalOf } from './pods.ts';
import { setFinalizer, teardownRecord, type Stop, type TeardownRecord } from './record.ts';
import { editing, take, waitFor, type Step } from './step.ts';
import { isOfSet, livePods, type Found } from './view.ts';
import { disown } from './writers.ts';

/** What someone else has set since then stays. */
export function putBack(workload: Workload, record: TeardownRecord, stop: Stop): Step {
  const { by, since, replicas } = stop;
  const count =
    replicas === undefined ? '' : ` Its replicas are ${replicasOf(workload) || replicas}.`;
  const policy = stop.whenScaled ? ' Its whenScaled stays Retain, and was Delete before.' : '';
  const message = `Cancelled the teardown of ${describe(workload)}.${count}${policy}`;
  return editing(workload, { reason: 'TeardownCancelled', message }, (draft) => {
    unbrake(draft, stop);
    teardownRecord.write(draft, { ...record, stop: { phase: 'cancelled', by, since } });
  });
}

/** Until the controller has done with a shrinking set, it may still hand a claim to a dying pod. */
function isSettled(view: Found<StatefulSet>, { claim }: Held): boolean {
  const set = view.workload;
  if (!isObserved(set)) return false;
  const ordinal = ordinalOf(claim);
  if (isInRange({ set, template: '', ordinal })) return true;
  const pods = livePods(view);
  return (
    (set.status?.replicas ?? 0) <= pods.length && pods.every((pod) => ordinalOf(pod) !== ordinal)
  );
}

/** The controller takes a claim back only with its pod. Until then another owner would be the only one. */
function giveBack(held: Held): Action[] {
  const formerOwner = hasForeignOwner(held.claim) ? formerOwnerOf(held) : undefined;
  return endHold(held, 'is intact', { formerOwner });
}

function removeGuards(view: Found, now: Date): Step {
  const held = heldClaims(view);
  if (!isOfSet(view) || held.length === 0) return undefined;
  const actions = held.filter((one) => isSettled(view, one)).flatMap(giveBack);
  return take(actions) ?? waitFor('its controller to settle, before the guards come off', now);
}

/** Removes every trace of a stop, if there was one, and leaves `record` if that has a request. */
export function tidyUp(view: Found, record: TeardownRecord, hadStop: boolean, now: Date): Step {
  const message = `${record.request ? 'Recorded' : 'Forgot'} the request to tear down ${describe(view.workload)}.`;
  return (
    removeGuards(view, now) ??
    take(view.workload.kind === 'CronJob' ? resumeJobs(view.jobs) : []) ??
    editing(view.workload, { reason: 'TeardownRecorded', message, quiet: true }, (draft) => {
      teardownRecord.write(draft, record.request && record);
      setFinalizer(draft, false);
      if (hadStop) disown(draft);
    })
  );
}
