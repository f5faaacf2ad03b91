import { minute, second } from '../../events/duration.ts';
import type { Context, Decision, Finding } from '../shared/chores/chore.ts';
import { describe, isTerminating, kubectlTarget, refOf } from '../shared/kubernetes/objects.ts';
import type { Write } from '../shared/kubernetes/writes.ts';
import { isPaused, sourcesOf } from '../shared/settings/effective.ts';
import { record, workOf, type Progress, type StepName } from './journal.ts';
import { leaseFor, leaseTime, wayBack } from './route.ts';
import { create } from './steps/create.ts';
import { forget } from './steps/forget.ts';
import { labelPods, moveDependents } from './steps/labels.ts';
import { guardRemark, release } from './steps/release.ts';
import { begin, remove } from './steps/remove.ts';
import { stopping, turning, waiting, type Next, type Step } from './steps/step.ts';
import { controllersIn, isOriginal, sideOf, type View } from './view.ts';

export interface Worker {
  holder: string;
  /** The command keeps its lease while it waits. The function may wake up as another copy. */
  stays: boolean;
  /** What the user asks of a journal that exists, besides finishing it. */
  order?: 'abort' | 'forget';
}

const steps: Record<StepName, Step> = {
  protect: begin,
  remove,
  'add-labels': (view, now) => labelPods('both', view, now),
  'bridge-dependents': (view, now) => moveDependents('during', view, now),
  'set-labels': (view, now) => labelPods(view.progress.side, view, now),
  'move-dependents': (view, now) => moveDependents(view.progress.side, view, now),
  create,
  // Release 0.2 made the set with Retain, and put its policy back here. Someone may have chosen Retain since.
  'restore-policy': () => undefined,
  release,
};

/** Few enough to be written well within a lease. */
const writesAtOnce = 40;
const stallTime = 5 * minute;

function checkNamespace({ plan, progress, namespace, workload }: View, { config }: Context): Next {
  if (namespace?.metadata.uid !== plan.namespaceUid || isTerminating(namespace))
    return turning({ steps: [], givenUp: 'its namespace was deleted' });
  const isOwnPause = !!progress.disarming?.doubted.length;
  return isPaused(
    sourcesOf(workload && !isOwnPause ? workload : plan.workload.before, namespace, config),
  )
    ? stopping('it or its namespace is paused. Remove kubetender.io/paused')
    : undefined;
}

/** Someone else may have created a workload or a revision under the name of one of ours. */
function checkNames(view: View, { order }: Worker): Next {
  const theirs = controllersIn(view).find((object) => !sideOf(object, view));
  if (!theirs || view.progress.steps[0] === 'release') return undefined;
  if (isTerminating(theirs)) return waiting(`${describe(theirs)} to go`);
  if (!view.workload)
    return stopping(
      `${describe(theirs)} is left of a workload that someone else created meanwhile. Delete it with --cascade=orphan`,
    );
  if (order === 'forget') return forget(view.workload, view);
  return stopping(
    `someone else created ${describe(theirs)} meanwhile. To keep theirs, run the command with --forget. Otherwise delete theirs, with the pods and revisions that it started, using --cascade=orphan for the workload`,
  );
}

function nextFor(view: View, context: Context, worker: Worker): Next {
  const { plan, progress } = view;
  const [step, ...rest] = progress.steps;
  const turnsBack = worker.order === 'abort' && progress.side === 'after' && !progress.givenUp;
  const back = turnsBack ? turning(wayBack(plan, progress)) : undefined;
  if (step === undefined) return back;
  return (
    checkNamespace(view, context) ??
    checkNames(view, worker) ??
    back ??
    steps[step](view, context.now) ??
    turning({ steps: rest })
  );
}

function stopped({ plan }: View, because: string): Finding {
  const object = { ...refOf(plan.workload.before), uid: undefined };
  return {
    reason: 'RelabelStopped',
    object,
    message: `The ${workOf(plan)} of ${describe(object)} has stopped: ${because}. Then run the command again.`,
    fix: ['kubetender', workOf(plan), ...kubectlTarget(object)],
  };
}

function close(view: View): Decision {
  const { stored, plan, progress } = view;
  const object = refOf(plan.workload.before);
  const message = `The work on ${describe(object)} was called off, because ${progress.givenUp ?? ''}. ${workOf(plan) === 'resize' ? 'It has restarted no pod, and the claims keep their new size' : 'It has restarted no pod, and removed no claim'}.`;
  const findings: Finding[] = progress.givenUp
    ? [{ reason: 'RelabelGivenUp', object, message: message + guardRemark(view) }]
    : [];
  return journalStep('Delete the journal', { verb: 'delete', object: stored }, findings);
}

function journalStep(message: string, write: Write, findings?: Finding[]): Decision {
  return {
    actions: [{ reason: 'RelabelStep', message, write, quiet: true, findings }],
    findings: [],
  };
}

/** Every write to the journal also records what the relabel has created. */
function note(view: View, message: string, change: Partial<Progress>, now: Date): Decision {
  const made = { ...view.progress.made };
  for (const object of controllersIn(view)) {
    const side = sideOf(object, view);
    if (side && !isOriginal(object, view.plan)) made[object.metadata.uid] = side;
  }
  return journalStep(message, record(view, { made, ...change }, now));
}

function leaseLeft({ lease }: Progress, now: Date): number {
  return lease ? Date.parse(lease.until) - now.getTime() : 0;
}

/** Takes, renews or gives up the lease, as the next step needs it. */
function adjustLease(view: View, next: Next, worker: Worker, now: Date): Decision | undefined {
  const isOurs = view.progress.lease?.holder === worker.holder;
  const isNeeded = next?.type === 'write' || (next?.type === 'wait' && worker.stays);
  if (!isNeeded)
    return isOurs ? note(view, 'Give up the lease', { lease: undefined }, now) : undefined;
  if (isOurs && leaseLeft(view.progress, now) >= leaseTime * 0.6) return undefined;
  return note(view, 'Take the lease', { lease: leaseFor(worker.holder, now) }, now);
}

function carryOut(
  view: View,
  next: Exclude<Next, { type: 'turn' } | undefined>,
  now: Date,
): Decision {
  if (next.type === 'write') return { actions: next.actions.slice(0, writesAtOnce), findings: [] };
  if (next.type === 'stop') return { actions: [], findings: [stopped(view, next.because)] };
  // Counted from the last work done, for a step may have been begun by a worker that died long ago.
  const waited = now.getTime() - Date.parse(view.progress.writtenAt);
  const because = `it is still waiting for ${next.for}. Check the controller manager and the object's finalizers`;
  return {
    actions: [],
    findings: waited > stallTime ? [stopped(view, because)] : [],
    againAt: new Date(now.getTime() + Math.min(minute, Math.max(second, waited / 4))),
    waitsFor: next.for,
  };
}

/** The next writes for a journal. Only the holder of its lease changes anything else. */
export function decide(view: View, context: Context, worker: Worker): Decision {
  const { now } = context;
  const { lease } = view.progress;
  if (lease && lease.holder !== worker.holder && leaseLeft(view.progress, now) > 0) {
    const waitsFor = `${lease.holder}, which holds the journal`;
    return { actions: [], findings: [], againAt: new Date(lease.until), waitsFor };
  }
  // The journal's next write hides what happened before it, so this comes first.
  const next = view.doubt ? turning({ disarming: view.doubt }) : nextFor(view, context, worker);
  if (!next) return close(view);
  if (next.type !== 'turn')
    return adjustLease(view, next, worker, now) ?? carryOut(view, next, now);
  const change = { lease: leaseFor(worker.holder, now), ...next.change };
  return note(view, `Go on to ${change.steps?.[0] ?? 'the end'}`, change, now);
}
