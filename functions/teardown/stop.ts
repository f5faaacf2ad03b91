import { minute } from '../../events/duration.ts';
import type { Action, Context, Decision, Finding } from '../shared/chores/chore.ts';
import {
  describe,
  isObserved,
  isTerminating,
  kubectlTarget,
  refOf,
  type KubeObject,
} from '../shared/kubernetes/objects.ts';
import { writersOf } from '../shared/kubernetes/writers.ts';
import { capSlot } from '../shared/storage/cap.ts';
import { retentionOf } from '../shared/storage/claim/membership.ts';
import { replicasOf, type Workload } from '../shared/workloads/workload.ts';
import { protectAll, secure, stakeOf } from './belongings.ts';
import { brake, brakeWords, isBraked, isIdle, suspendJobs } from './brakes.ts';
import { claimsOf, goesWithSet, holdClaims } from './claims.ts';
import { handDownSettings } from './heirs.ts';
import { overduePods, podsToStop, stopUnreadyPod } from './pods.ts';
import { setFinalizer, teardownRecord, type Stop, type Stopping } from './record.ts';
import { editing, report, take, waitFor, type Step } from './step.ts';
import { deletesClaims, isOfSet, livePods, type Found } from './view.ts';

/** After ten minutes without a pod that is stopping, a teardown is reported as stalled. */
function isLate({ since }: Stop, now: Date): boolean {
  return Date.parse(since) + 10 * minute < now.getTime();
}

export function leaveToCommand(subject: KubeObject, stop: Stop, now: Date): Decision {
  if (!isLate(stop, now)) return report();
  return report({
    reason: 'TeardownStalled',
    object: refOf(subject),
    message: `The teardown of ${describe(subject)} has begun, and only the command kubetender teardown can finish it. Run that, or add --cancel to put it back.`,
    fix: ['kubetender', 'teardown', ...kubectlTarget(refOf(subject))],
  });
}

/** The pods' stop takes the belongings along, and the delete a set's claims. Together they count once against the cap. */
function stakesOf(view: Found, { config }: Context, takesClaims = false): Partial<Action> {
  const isCapped = takesClaims || view.belongings.length > 0;
  const slot = isCapped ? capSlot('quarantine', view.workload.metadata.uid, config) : undefined;
  return { slot, stake: stakeOf(view.belongings) };
}

/** The set's retention policy stays as it is: the guards are what keeps its claims. */
function applyBrake(view: Found, { stop, ...record }: Stopping, context: Context): Step {
  const { workload } = view;
  // A claim that it has yet to make would have no guard.
  if (workload.kind === 'StatefulSet' && !isObserved(workload))
    return waitFor('its controller to see its latest spec', context.now);
  const next = `It is deleted ${stop.by === 'namespace' ? 'with its namespace' : 'once its pods are gone'}.`;
  const name = describe(workload);
  const isScaled = hasReplicas(workload);
  const reason = isScaled ? 'ScaledToZero' : 'WorkloadStopped';
  const message =
    isScaled && replicasOf(workload) > 0
      ? `Scaled ${name} from ${replicasOf(workload)} to 0. ${next}`
      : `${name} is ${brakeWords(workload)}. ${next}`;
  return editing(workload, { reason, message, ...stakesOf(view, context) }, (draft) =>
    teardownRecord.write(draft, {
      ...record,
      stop: { ...stop, ...brake(draft), phase: 'stopping' },
    }),
  );
}

function hasReplicas({ kind }: Workload): boolean {
  return !['DaemonSet', 'Job', 'CronJob'].includes(kind);
}

/** A scale-down by hand asks no gate, and a new claim may have no guard yet. */
function isSafeToScale({ workload, belongings }: Found): boolean {
  const losesClaims =
    workload.kind === 'StatefulSet' && retentionOf(workload).whenScaled === 'Delete';
  return !losesClaims && belongings.length === 0;
}

function scaledUpAgain(view: Found): Finding {
  const { workload } = view;
  const object = refOf(workload);
  const waits = `The teardown of ${describe(object)} waits, because`;
  const managers = writersOf(workload, 'spec', 'replicas').flatMap(({ manager }) => manager ?? []);
  const who = managers.length > 0 ? `the field manager ${managers.join(' and ')}` : 'something';
  const cause = `${who} ${hasReplicas(workload) ? 'scaled it up' : 'has started it'} again`;
  if (!hasReplicas(workload) || !isSafeToScale(view)) {
    const message = `${waits} ${cause}. Stop that, then cancel the teardown and ask for it again.`;
    return { reason: 'ScaledUpAgain', object, message };
  }
  return {
    reason: 'ScaledUpAgain',
    object,
    message: `${waits} ${cause}. Stop that and scale it to 0, or cancel the teardown.`,
    fix: ['kubectl', 'scale', ...kubectlTarget(object), '--replicas=0'],
  };
}

function awaitPods(view: Found, stop: Stop, now: Date): Step {
  const { workload } = view;
  const pods = livePods(view);
  const jobs = workload.kind === 'CronJob' ? view.jobs : [];
  if (pods.length === 0 && [workload, ...view.replicaSets, ...jobs].every(isIdle)) return undefined;
  const actions = [...stopUnreadyPod(workload, pods), ...suspendJobs(jobs)];
  if (actions.length > 0)
    return take(actions.map((action) => ({ ...action, stake: stakeOf(view.belongings) })));

  const findings = overduePods(workload, pods, now);
  if (isLate(stop, now) && !pods.some(isTerminating)) {
    findings.push({
      reason: 'TeardownStalled',
      object: refOf(workload),
      message: `${describe(workload)} is ${brakeWords(workload)}, but its controller does not bring it down. Look at its events and at the controller manager.`,
    });
  }
  const what = pods.length > 0 ? podsToStop(pods) : 'its controller to report no replicas';
  return waitFor(what, now, findings);
}

function begin({ workload, belongings }: Found, record: Stopping): Step {
  const isNew = record.stop.phase === 'preparing';
  // Without claims to see to first, the scale-down itself records the beginning.
  if (isNew && workload.kind !== 'StatefulSet' && belongings.length === 0) return undefined;
  const message = `${isNew ? 'Began' : 'Went on with'} the teardown of ${describe(workload)}.`;
  return editing(workload, { reason: 'TeardownStarted', message, quiet: !isNew }, (draft) => {
    teardownRecord.write(draft, record);
    if (deletesClaims(workload) && record.stop.by !== 'namespace') setFinalizer(draft, true);
  });
}

/** Guards a set's claims, and protects the disks that go with the workload or its pods. */
function prepareClaims(view: Found, { by, since }: Stop, context: Context): Step {
  // Only a set from a file has no namespace, and no claims either.
  if (isOfSet(view) && !view.namespace) return report();
  const claims = claimsOf(view);
  const guarding = holdClaims(view, claims, since, context);
  // A namespace's teardown has protected all of its disks.
  if (guarding ?? by === 'namespace') return guarding;
  const going = [...view.belongings, ...claims.filter((facts) => goesWithSet(facts, context))];
  return (
    secure(view.workload, going, by, context) ??
    protectAll(claims, context) ??
    handDownSettings(view.heirs ?? [], context)
  );
}

/** The next step towards a workload without pods, if it has any. `record` is what it should carry. */
export function bringDown(view: Found, record: Stopping, context: Context): Step {
  const { stop } = record;
  const preparing = begin(view, record) ?? prepareClaims(view, stop, context);
  if (preparing) return preparing;
  if (stop.phase === 'preparing') return applyBrake(view, record, context) ?? report();
  if (!isBraked(view.workload)) return report(scaledUpAgain(view));
  return awaitPods(view, stop, context.now);
}

export function remove(view: Found, context: Context): Decision {
  const { workload: object } = view;
  const message = `Deleted ${describe(object)}, which had no pods left.`;
  const stakes = stakesOf(view, context, deletesClaims(object));
  const write = { verb: 'delete', object } as const;
  return { actions: [{ reason: 'WorkloadDeleted', message, write, ...stakes }], findings: [] };
}
