import { minute, second } from '../../events/duration.ts';
import type { Context, Decision, Finding } from '../shared/chores/chore.ts';
import {
  describe,
  isTerminating,
  kubectlTarget,
  refOf,
  type KubeObject,
} from '../shared/kubernetes/objects.ts';
import { isPaused, sourcesOf } from '../shared/settings/effective.ts';
import { record, workOf, type Progress, type StepName } from './journal.ts';
import { leaseFor, leaseTime, wayBack } from './route.ts';
import { create } from './steps/create.ts';
import { labelPods, moveDependents } from './steps/labels.ts';
import { release } from './steps/release.ts';
import { begin, remove } from './steps/remove.ts';
import type { Next, Step } from './steps/step.ts';
import { sideOf, type View } from './view.ts';

export interface Worker {
  holder: string;
  /** The command keeps its lease while it waits. The function may wake up as another copy. */
  stays: boolean;
  /** What the user asks of a journal that exists, besides finishing it. */
  order?: 'abort' | 'forget';
}

export interface Turn extends Decision {
  waitsFor?: string;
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
const patience = 5 * minute;

function controllersIn({ workload, revisions }: View): KubeObject[] {
  return workload ? [workload, ...revisions] : revisions;
}

/** A workload or revision that has the name of one of ours, and that someone else created. */
function intruderIn(view: View): KubeObject | undefined {
  return controllersIn(view).find((object) => !sideOf(object, view));
}

function nextFor(view: View, { config, now }: Context, { order }: Worker): Next {
  const { plan, progress, namespace } = view;
  const [step] = progress.steps;
  const turnsBack = order === 'abort' && progress.side === 'after' && !progress.givenUp;
  if (step === undefined)
    return turnsBack ? { type: 'turn', change: wayBack(plan, progress) } : undefined;
  if (!namespace || namespace.metadata.uid !== plan.namespaceUid || isTerminating(namespace)) {
    return { type: 'turn', change: { steps: [], givenUp: 'its namespace was deleted' } };
  }
  if (isPaused(sourcesOf(view.workload ?? plan.workload.before, namespace, config))) {
    return { type: 'stop', because: 'it or its namespace is paused. Remove kubetender.io/paused' };
  }
  const intruder = intruderIn(view);
  if (intruder && step !== 'release') {
    if (isTerminating(intruder)) return { type: 'wait', for: `${describe(intruder)} to go` };
    if (order === 'forget')
      return { type: 'turn', change: { steps: ['release'], givenUp: 'someone else created it' } };
    const because = `someone else created ${describe(intruder)} meanwhile. The old pods still run. To keep theirs, run the command with --forget. Otherwise delete theirs, with the pods that it started, using --cascade=orphan for the workload`;
    return { type: 'stop', because };
  }
  if (turnsBack) return { type: 'turn', change: wayBack(plan, progress) };
  return steps[step](view, now) ?? { type: 'turn', change: { steps: progress.steps.slice(1) } };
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

function close({ stored, plan, progress }: View): Turn {
  const object = refOf(plan.workload.before);
  const message = `The work on ${describe(object)} was called off, because ${progress.givenUp ?? ''}. ${workOf(plan) === 'resize' ? 'Its pods are as they were, and its claims keep their new size' : 'Its pods and claims are as they were'}.`;
  const findings: Finding[] = progress.givenUp
    ? [{ reason: 'RelabelGivenUp', object, message }]
    : [];
  const write = { verb: 'delete' as const, object: stored };
  return {
    actions: [
      { reason: 'RelabelStep', message: 'Delete the journal', write, quiet: true, findings },
    ],
    findings: [],
  };
}

/** The next writes for a journal. Only the holder of its lease changes anything else. */
export function decide(view: View, context: Context, worker: Worker): Turn {
  const { now } = context;
  const { lease, writtenAt } = view.progress;
  const left = lease ? Date.parse(lease.until) - now.getTime() : 0;
  const isOurs = lease?.holder === worker.holder;
  if (lease && left > 0 && !isOurs) {
    return {
      actions: [],
      findings: [],
      againAt: new Date(lease.until),
      waitsFor: `${lease.holder}, which holds the journal`,
    };
  }

  const note = (message: string, change: Partial<Progress>): Turn => {
    const sides = controllersIn(view).flatMap((object) => {
      const side = sideOf(object, view);
      const isOriginal = [view.plan.workload, ...view.plan.revisions].some(
        ({ before }) => before.metadata.uid === object.metadata.uid,
      );
      return side && !isOriginal ? [[object.metadata.uid, side] as const] : [];
    });
    const made = { ...view.progress.made, ...Object.fromEntries(sides) };
    const write = record(view, { lease: leaseFor(worker.holder, now), made, ...change }, now);
    return { actions: [{ reason: 'RelabelStep', message, write, quiet: true }], findings: [] };
  };

  const next = nextFor(view, context, worker);
  if (!next) return close(view);
  if (next.type === 'turn')
    return note(`Go on to ${next.change.steps?.[0] ?? 'the end'}`, next.change);
  const needsLease = next.type === 'write' || (next.type === 'wait' && worker.stays);
  if (needsLease && (!isOurs || left < leaseTime * 0.6)) return note('Take the lease', {});
  if (!needsLease && isOurs) return note('Give up the lease', { lease: undefined });
  if (next.type === 'write') return { actions: next.actions.slice(0, writesAtOnce), findings: [] };
  if (next.type === 'stop') return { actions: [], findings: [stopped(view, next.because)] };

  // Counted from the last work done, for a step may have been begun by a worker that died long ago.
  const waited = now.getTime() - Date.parse(writtenAt);
  const because = `it is still waiting for ${next.for}. Check the controller manager and the object's finalizers`;
  return {
    actions: [],
    findings: waited > patience ? [stopped(view, because)] : [],
    againAt: new Date(now.getTime() + Math.min(minute, Math.max(second, waited / 4))),
    waitsFor: next.for,
  };
}
