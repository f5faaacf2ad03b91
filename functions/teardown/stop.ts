import { minute } from '../../events/duration.ts';
import { actionsFor, type Action, type Context, type Finding } from '../shared/chores/chore.ts';
import {
  describe,
  isObserved,
  isTerminating,
  kubectlTarget,
  refOf,
} from '../shared/kubernetes/objects.ts';
import { writersOf } from '../shared/kubernetes/writers.ts';
import { edit } from '../shared/kubernetes/writes.ts';
import { capSlot } from '../shared/storage/cap.ts';
import type { ClaimFacts } from '../shared/storage/facts.ts';
import { replicasOf, type Workload } from '../shared/workloads/workload.ts';
import { recordKeep, secure, stakeOf } from './belongings.ts';
import { brake, brakeWords, isBraked, isIdle, suspendJobs } from './brakes.ts';
import { claimsOf, goesWithSet, holdClaims, obstaclesToHolding } from './claims.ts';
import { overduePods, podsToStop, stopUnreadyPod } from './pods.ts';
import { setFinalizer, teardownRecord, type Stop, type TeardownRecord } from './record.ts';
import { report, take, waitFor, type Step } from './step.ts';
import { deletesClaims, livePods, type View } from './view.ts';

/** After this long without a pod that is stopping, a teardown is reported as stalled. */
export const patience = 10 * minute;

/** The set's retention policy stays as it is: the guards are what keeps its claims. */
function applyBrake(workload: Workload, record: TeardownRecord, stop: Stop): Action[] {
  const write = edit(workload, (draft) => {
    teardownRecord.write(draft, {
      ...record,
      stop: { ...stop, ...brake(draft), phase: 'stopping' },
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
  const unstick = take(
    (isSeen ? stopUnreadyPod(workload, pods) : suspendJobs(jobs)).map((action) => ({
      ...action,
      stake: stakeOf(view.belongings),
    })),
  );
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

function guardClaims(
  workload: Workload,
  view: View,
  stop: Stop,
  context: Context,
): Step | undefined {
  if (workload.kind !== 'StatefulSet') return undefined;
  // Only a set from a file has no namespace, and no claims either.
  if (!view.namespace) return report();
  const obstacles = obstaclesToHolding(workload, view);
  if (obstacles.length > 0) return report(...obstacles);
  return take(holdClaims(workload, claimsOf(workload, view), stop.since, context));
}

/** The claims that go with the workload or its pods. */
function takenAlong(workload: Workload, view: View, context: Context): ClaimFacts[] {
  return [
    ...view.belongings,
    ...claimsOf(workload, view).filter((facts) => goesWithSet(facts, context)),
  ];
}

/** The pods' stop takes the belongings along, and the delete a set's claims. Together they count once against the cap. */
function atStake(
  actions: Action[],
  workload: Workload,
  view: View,
  takesClaims: boolean,
  { config }: Context,
): Step {
  const slot = takesClaims ? capSlot('quarantine', workload.metadata.uid, config) : undefined;
  return {
    actions: actions.map((action) => ({ ...action, slot, stake: stakeOf(view.belongings) })),
    findings: [],
  };
}

function begin(
  workload: Workload,
  view: View,
  record: TeardownRecord & { stop: Stop },
): Step | undefined {
  const isNew = record.stop.phase === 'preparing';
  // Without claims to see to first, the scale-down itself records the beginning.
  if (isNew && workload.kind !== 'StatefulSet' && view.belongings.length === 0) return undefined;
  const write = edit(workload, (draft) => {
    teardownRecord.write(draft, record);
    if (deletesClaims(workload) && record.stop.by !== 'namespace') setFinalizer(draft, true);
  });
  const message = `${isNew ? 'Began' : 'Went on with'} the teardown of ${describe(workload)}.`;
  return take(actionsFor(write, { reason: 'TeardownStarted', message, quiet: !isNew }));
}

/** The next step towards a workload without pods, if it has any. `record` is what it should carry. */
export function bringDown(
  workload: Workload,
  view: View,
  record: TeardownRecord & { stop: Stop },
  context: Context,
): Step | undefined {
  const { stop } = record;
  // A namespace's teardown has protected all of its disks.
  const claims = stop.by === 'namespace' ? [] : takenAlong(workload, view, context);
  const preparing =
    begin(workload, view, record) ??
    guardClaims(workload, view, stop, context) ??
    secure(workload, claims, stop.by, context) ??
    take(recordKeep(stop.by === 'namespace' ? [] : claimsOf(workload, view), context));
  if (preparing) return preparing;
  if (stop.phase !== 'preparing')
    return isBraked(workload)
      ? awaitPods(workload, view, stop, context.now)
      : report(scaledUpAgain(workload));
  // A claim that it has yet to make would have no guard.
  if (workload.kind === 'StatefulSet' && !isObserved(workload))
    return waitFor('its controller to see its latest spec', context.now);
  return atStake(
    applyBrake(workload, record, stop),
    workload,
    view,
    view.belongings.length > 0,
    context,
  );
}

export function remove(workload: Workload, view: View, context: Context): Step {
  const message = `Deleted ${describe(workload)}, which had no pods left.`;
  const write = { verb: 'delete' as const, object: workload };
  const takesClaims = view.belongings.length > 0 || deletesClaims(workload);
  return atStake(
    [{ reason: 'WorkloadDeleted', message, write }],
    workload,
    view,
    takesClaims,
    context,
  );
}
