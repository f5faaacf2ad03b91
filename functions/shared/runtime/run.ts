import type { ActionTaken, FindingRaised } from '../../../events/bus.ts';
import { isChore, type Context, type Finding, type Key, type Task } from '../chores/chore.ts';
import { namespaceOf, namespaceRef } from '../kubernetes/objects.ts';
import type { Reader } from '../kubernetes/reader.ts';
import { entryStore, noEntry, type EntryStore } from './entries.ts';
import { announce, findingEntry } from './outcomes.ts';
import type { Session } from './session.ts';

export interface Outcome {
  /** What was written or, in a dry run, would be written first. */
  actions: ActionTaken[];
  /** All that hold now, announced before or not. */
  findings: FindingRaised[];
  /** Those of them that were news. */
  announced?: FindingRaised[];
  againAt?: Date;
  waitsFor?: string;
  /** More is due now, but the session had to stop. */
  unfinished?: boolean;
}

/** Why trying a write again now would give the same answer. */
export interface Block {
  finding?: Finding;
  againAt?: Date;
}

export interface RunOptions extends Pick<Context, 'askedAt' | 'isNamespaceEdit' | 'deletes'> {
  /** A cheap first look. If it shows anything to write, the key is read again live. */
  snapshot?: Reader;
}

/** One task at work on one key, from its first read until nothing more is due. */
export interface Run {
  task: Task;
  key: Key;
  /** The key of its ledger entry: the key itself, or the Namespace that the key is a part of. */
  whole: Key;
  session: Session;
  options: Pick<Context, 'askedAt' | 'isNamespaceEdit' | 'deletes' | 'overview'>;
  announced: EntryStore;
  memory: EntryStore;
  outcome: Outcome;
  /** How many writes and findings it may still make before it hands the rest back. */
  turn: number;
  hasPassedGate?: boolean;
  /** How often each write has succeeded, or been turned back at the gate, by signature. */
  tries: Map<string, number>;
  /** Writes that are not tried again in this run, by signature. */
  blocked: Map<string, Block>;
}

/** Whether a key is a claim or a volume that its chore looks at as a part of its namespace. */
export function isPartKey(task: Task, { kind }: Key): boolean {
  return (
    isChore(task) &&
    task.scope === 'namespace' &&
    ['PersistentVolumeClaim', 'PersistentVolume'].includes(kind)
  );
}

/** Only a chore has entries in the ledger. */
function storesOf(task: Task, whole: Key, { ledgers }: Session): Pick<Run, 'announced' | 'memory'> {
  if (!isChore(task)) return { announced: noEntry, memory: noEntry };
  const { name, sharesMemoryWith = name } = task;
  return {
    announced: entryStore(ledgers, name, whole),
    memory: entryStore(ledgers, whole.kind === 'Namespace' ? sharesMemoryWith : name, whole),
  };
}

export function beginRun(
  task: Task,
  key: Key,
  session: Session,
  { snapshot, askedAt = session.now(), isNamespaceEdit, deletes }: RunOptions,
): Run {
  const whole = key.parts || isPartKey(task, key) ? namespaceRef(namespaceOf(key)) : key;
  const isWide = isChore(task) && task.scope === 'namespace';
  return {
    task,
    key,
    whole,
    session,
    options: { askedAt, isNamespaceEdit, deletes, overview: isWide ? snapshot : undefined },
    ...storesOf(task, whole, session),
    outcome: { actions: [], findings: [] },
    // Each turn reads the whole namespace again, so a sweep, which no change waits behind, takes only one.
    turn: isWide && !snapshot ? session.turn : Infinity,
    tries: new Map(),
    blocked: new Map(),
  };
}

export function mustHandBack({ session, turn }: Run): boolean {
  return turn <= 0 || session.mustStop();
}

export function contextOf({ session, options }: Run, memory: unknown): Context {
  return { ...options, config: session.config, now: session.now(), memory };
}

export function entriesOf({ task, session }: Run, findings: Finding[]): FindingRaised[] {
  return findings.map((finding) => findingEntry(session, task.name, finding));
}

/** Announces findings, with the action that they came with, if any. */
export async function raise(
  { session, outcome }: Run,
  findings: FindingRaised[],
  actions: ActionTaken[] = [],
): Promise<void> {
  await announce(session, actions, findings);
  if (findings.length > 0) outcome.announced = [...(outcome.announced ?? []), ...findings];
}
