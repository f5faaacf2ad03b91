import pMap from 'p-map';
import { evaluate, type Action } from '../chores/chore.ts';
import { namespaceOf } from '../kubernetes/objects.ts';
import { isPaused, sourcesOf } from '../settings/effective.ts';
import { dangerOf, type Danger } from '../storage/danger.ts';
import { passGate, type Passage } from '../storage/gate.ts';
import { keyOfParts } from '../storage/locate.ts';
import { isClusterPaused } from '../storage/pause.ts';
import { contextOf, mustHandBack, type Run } from './run.ts';
import { attempt, signatureOf, turnBack } from './step.ts';

// Makes the writes of one decision, for as long as it can be trusted.

/** A decision ages while its writes are made, so after this many the pause is read again. */
const writesPerCheck = 50;
const writesAtOnce = 8;

/**
 * So many dangerous writes share one pass through the gate, and are then made side by side. The first
 * of a run goes alone, so that a mistake shows before many are made.
 */
const passagesAtOnce = 25;

type Dangerous = Passage & { action: Action };

function dangerIn({ task }: Run, action: Action): Danger | undefined {
  const danger = dangerOf(action);
  return danger && 'unguards' in danger && task.followsJournal ? undefined : danger;
}

async function isPausedNow({ key, session: { cluster, config } }: Run): Promise<boolean> {
  const namespace = await cluster.get('Namespace', '', namespaceOf(key));
  return isPaused(sourcesOf(undefined, namespace, config)) || isClusterPaused(cluster);
}

/** Every write has ended, one way or the other, before the first failure is thrown. */
async function writeAll(run: Run, actions: Action[], concurrency: number): Promise<void> {
  const failures: unknown[] = [];
  async function write(action: Action): Promise<void> {
    if (failures.length === 0 && !run.session.mustStop())
      await attempt(run, action).catch((error: unknown) => failures.push(error));
  }
  await pMap(actions, write, { concurrency });
  if (failures.length > 0) throw failures[0];
}

/** Makes protective writes side by side. Nothing stops them but the end of the turn. */
export function protect(run: Run, actions: Action[]): Promise<void> {
  return writeAll(run, actions.slice(0, run.turn), writesAtOnce);
}

/** Those that a fresh decision on their own claims and volumes still asks for. */
async function stillDue(run: Run, group: Dangerous[]): Promise<Dangerous[]> {
  const { task, key, session } = run;
  const parts = group.flatMap(({ action }) => action.focus ?? []);
  const context = {
    ...contextOf(run, (await run.memory.read()).memory),
    overview: undefined,
    isNamespaceEdit: false,
    confirming: true,
  };
  const { actions } = await evaluate(
    task,
    keyOfParts(namespaceOf(key), parts),
    session.cluster,
    context,
  );
  const signatures = new Set(actions.map(signatureOf));
  return group.filter(({ action }) => signatures.has(signatureOf(action)));
}

/** Returns whether all got through. Unless the decision `isFresh`, it is made again first. */
async function throughGate(run: Run, group: Dangerous[], isFresh: boolean): Promise<boolean> {
  const due = isFresh ? group : await stillDue(run, group);
  const refusals = due.length > 0 ? await passGate(due, namespaceOf(run.key), run.session) : [];
  const passed = due.filter((_, index) => !refusals[index]);
  run.hasPassedGate = true;
  for (const one of group.filter((passage) => !passed.includes(passage)))
    turnBack(run, one.action, refusals[due.indexOf(one)]);
  await writeAll(
    run,
    passed.map(({ action }) => action),
    passagesAtOnce,
  );
  return passed.length === group.length;
}

/** The next actions that can be made together: safe ones, dangerous ones that have a focus, or one without. */
function nextGroup(run: Run, rest: Action[]): Action[] | Dangerous[] {
  const dangers = rest
    .slice(0, writesPerCheck)
    .map((action) => ({ ...action, action, danger: dangerIn(run, action) }));
  const isSafe = !dangers[0]?.danger;
  const end = dangers.findIndex(({ danger, focus }) => (isSafe ? danger : !danger || !focus));
  const group = dangers.slice(0, end < 0 ? undefined : Math.max(1, end));
  if (isSafe) return group.map(({ action }) => action);
  return group
    .slice(0, run.hasPassedGate ? passagesAtOnce : 1)
    .flatMap(({ danger, ...one }) => (danger ? { ...one, danger } : []));
}

const areDangerous = (group: Action[] | Dangerous[]): group is Dangerous[] =>
  group.some((one) => 'danger' in one);

// Both of these return whether the decision can still be trusted for the writes that follow.

async function performSafe(run: Run, group: Action[]): Promise<boolean> {
  await writeAll(run, group, run.task.followsJournal ? 1 : writesAtOnce);
  // To read a whole namespace again after every few writes would make its cost quadratic.
  const goesOn =
    group.length < writesPerCheck || (run.key.kind === 'Namespace' && !(await isPausedNow(run)));
  return goesOn && !group.some(({ write }) => write.verb === 'delete');
}

/** A dangerous write rests on a read made just before it: the decision's own, or one of its focus. */
async function performDangerous(run: Run, group: Dangerous[], isFirst: boolean): Promise<boolean> {
  const { key } = run;
  const hasFocus = group.every(({ action }) => action.focus);
  if (!hasFocus && !isFirst) return false;
  const isWhole = key.kind === 'Namespace' && !key.parts;
  return (await throughGate(run, group, isFirst && !(hasFocus && isWhole))) && hasFocus;
}

export async function perform(run: Run, actions: Action[]): Promise<void> {
  for (let done = 0; done < actions.length && !mustHandBack(run);) {
    const group = nextGroup(run, actions.slice(done, done + writesPerCheck));
    const goesOn = areDangerous(group)
      ? await performDangerous(run, group, done === 0)
      : await performSafe(run, group);
    if (!goesOn) return;
    done += group.length;
  }
}
