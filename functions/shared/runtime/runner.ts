import { isDeepStrictEqual } from 'node:util';
import { installNamespace } from '../../../events/names.ts';
import {
  evaluate,
  isChore,
  worksIn,
  type Action,
  type Decision,
  type Key,
  type Slot,
  type Task,
} from '../chores/chore.ts';
import { namespaceOf } from '../kubernetes/objects.ts';
import type { Reader } from '../kubernetes/reader.ts';
import { copyOf } from '../kubernetes/writes.ts';
import { protectiveIn } from '../storage/danger.ts';
import { isClusterPaused } from '../storage/pause.ts';
import { conclude, paused, rehearse, speaksInPause } from './conclude.ts';
import { noEntry } from './entries.ts';
import { clusterLedger, ledgerLabel, ledgerOf, type Ledger } from './ledger.ts';
import { perform, protect } from './perform.ts';
import { clearOfRelabels } from './relabels.ts';
import { hasRoomFor, patienceOf, reserveSlots } from './reserve.ts';
import {
  beginRun,
  contextOf,
  entriesOf,
  mustHandBack,
  raise,
  type Outcome,
  type Run,
  type RunOptions,
} from './run.ts';
import type { Session } from './session.ts';
import { queuePurges, release } from './slots.ts';
import { signatureOf } from './step.ts';

export type { Outcome };

const stepsAllowed = 200;

/** A decision, with the memory that it was made from. A ledger that cannot be read is a `failure`. */
interface Look {
  decision: Decision;
  memory: unknown;
  failure?: { error: unknown };
  /** Its actions that have not been blocked in this run. */
  open: Action[];
}

async function look(run: Run, reader: Reader, store = run.memory): Promise<Look> {
  const [stored] = await Promise.allSettled([store.read()]);
  const memory = stored.status === 'fulfilled' ? stored.value.memory : undefined;
  const context = {
    ...contextOf(run, memory),
    hasRoomFor: (slots: Slot[]) => hasRoomFor(run, slots),
  };
  const decision = await evaluate(run.task, run.key, reader, context, run.session.images);
  const open = decision.actions.filter((action) => !run.blocked.has(signatureOf(action)));
  return {
    decision,
    memory,
    open,
    failure: stored.status === 'rejected' ? { error: stored.reason } : undefined,
  };
}

function memoryAfter({ remember, memory }: Decision, current: unknown): unknown {
  if (remember) return remember(current) ?? undefined;
  return memory === undefined ? current : (memory ?? undefined);
}

function changesMemory({ decision, memory }: Look): boolean {
  return !isDeepStrictEqual(memoryAfter(decision, memory), memory);
}

/** Edits a draft of the cluster's ledger as the decision asks. */
function editSlots(
  ledger: Ledger,
  { session }: Run,
  { release: holders = [], queue }: Decision,
): void {
  release(ledger, holders);
  if (queue) queuePurges(ledger, queue, session.now(), patienceOf(session.config));
}

async function changesSlots(run: Run, decision: Decision): Promise<boolean> {
  if (!decision.release?.length && !decision.queue) return false;
  const ledger = await run.session.ledgers.read(clusterLedger);
  const draft = copyOf(ledger);
  editSlots(draft, run, decision);
  return JSON.stringify(draft) !== JSON.stringify(ledger);
}

async function saveMemory(run: Run, seen: Look): Promise<void> {
  if (!changesMemory(seen)) return;
  const { decision } = seen;
  const notices = entriesOf(run, decision.notices ?? []);
  await raise(run, notices);
  run.outcome.findings.push(...notices);
  await run.memory.update(({ memory }) => ({ memory: memoryAfter(decision, memory) }));
}

async function standStill(run: Run, seen: Look): Promise<Outcome> {
  if (seen.decision.remembersInPause && !run.session.config.dryRun) await saveMemory(run, seen);
  return paused(run);
}

/** The ledgers are written before the actions are tried. */
async function saveLedgers(run: Run, seen: Look): Promise<void> {
  const { decision } = seen;
  await saveMemory(run, seen);
  if (await changesSlots(run, decision))
    await run.session.ledgers.update(clusterLedger, (ledger) => editSlots(ledger, run, decision));
}

async function changesLedgers(run: Run, seen: Look): Promise<boolean> {
  return changesMemory(seen) || changesSlots(run, seen.decision);
}

/** The actions that neither a pause of the cluster nor a relabel stands against. Only chores wait for those. */
async function clearToGo(run: Run, seen: Look): Promise<{ isPaused: boolean; clear: Action[] }> {
  const { task, whole, session } = run;
  const { open } = seen;
  const isIdle = open.length === 0 && !(await changesLedgers(run, seen));
  if (isIdle || !isChore(task)) return { isPaused: false, clear: open };
  const [isPaused, clear] = await Promise.all([
    isClusterPaused(session.cluster),
    clearOfRelabels(session.cluster, task, whole, open),
  ]);
  return { isPaused, clear: isPaused ? [] : clear };
}

/** Makes the writes that are clear to go and get their slots. With none, the run ends. */
async function performOrConclude(run: Run, seen: Look): Promise<Outcome | undefined> {
  const { decision, open } = seen;
  const { isPaused, clear } = await clearToGo(run, seen);
  if (isPaused && !speaksInPause(run)) return standStill(run, seen);
  if (run.session.config.dryRun) return rehearse(run, decision, clear);
  await saveLedgers(run, seen);
  const granted = await reserveSlots(run, clear);
  if (granted.length > 0) {
    await perform(run, granted);
    return undefined;
  }
  if (isPaused && open.length > 0) paused(run);
  return conclude(run, decision, !isPaused && open.length > clear.length);
}

/** Acts on one look. Returns the outcome once nothing more is due. */
async function actOn(run: Run, seen: Look): Promise<Outcome | undefined> {
  // What protects a disk comes first, so that neither a pause nor trouble with the ledger stands in its way.
  const urgent = run.session.config.dryRun ? [] : protectiveIn({ actions: seen.open });
  if (urgent.length > 0) {
    await protect(run, urgent);
    return undefined;
  }
  if (seen.failure) throw seen.failure.error;
  return performOrConclude(run, seen);
}

/** A sweep asks once which ledgers exist. Most namespaces have none, and nothing to put in one. */
async function hasLedger(snapshot: Reader, namespace: string): Promise<boolean> {
  const labels = { matchLabels: { [ledgerLabel]: 'true' } };
  const ledgers = await snapshot.listMetadata('ConfigMap', { namespace: installNamespace, labels });
  return ledgers.some(({ metadata }) => metadata.name === ledgerOf(namespace));
}

/** Whether there is no write to make now: none is due, or only purges that the cap holds back. */
async function hasNoWrite(run: Run, { open }: Look): Promise<boolean> {
  const slots = open.flatMap(({ slot }) => (slot?.pool === 'purge' ? slot : []));
  return slots.length === open.length && (slots.length === 0 || !(await hasRoomFor(run, slots)));
}

function outcomeIfSilent(run: Run, { open, decision }: Look): Outcome | undefined {
  const isSilent = open.length + decision.findings.length === 0;
  return isSilent ? { ...run.outcome, againAt: decision.againAt } : undefined;
}

/** Settles a key from a snapshot, unless that shows a write to make. No write ever rests on one. */
async function firstLook(run: Run, snapshot: Reader): Promise<Outcome | undefined> {
  const { key, session } = run;
  const isBlank = key.kind === 'Namespace' && !(await hasLedger(snapshot, key.name));
  const seen = await look(run, snapshot, isBlank ? noEntry : run.memory);
  if (seen.failure ?? seen.decision.needsLiveLook) return undefined;
  if (session.config.dryRun) return actOn(run, seen);
  if (await changesLedgers(run, seen)) return undefined;
  if (isBlank) return outcomeIfSilent(run, seen);
  return (await hasNoWrite(run, seen)) ? actOn(run, seen) : undefined;
}

/** Reads, decides and writes until nothing more is due for one key. Chores and commands alike run by this. */
export async function runChore(
  task: Task,
  key: Key,
  session: Session,
  options: RunOptions = {},
): Promise<Outcome> {
  if (!worksIn(namespaceOf(key), task)) return { actions: [], findings: [] };
  await session.cluster.syncClock();
  const run = beginRun(task, key, session, options);
  let outcome =
    options.snapshot && !session.mustStop() ? await firstLook(run, options.snapshot) : undefined;
  for (let step = 0; !outcome && step < stepsAllowed && !mustHandBack(run); step++)
    outcome = await actOn(run, await look(run, session.cluster));
  return outcome ?? { ...run.outcome, unfinished: true };
}
