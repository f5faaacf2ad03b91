import type { Config } from '../../../events/config/config.ts';
import { hour, parseDuration } from '../../../events/duration.ts';
import { isChore, type Action, type Finding, type Slot } from '../chores/chore.ts';
import { groupBy } from '../kubernetes/group-by.ts';
import { namespaceOf } from '../kubernetes/objects.ts';
import { copyOf } from '../kubernetes/writes.ts';
import { capReached } from '../storage/cap.ts';
import { clusterLedger, type Ledger } from './ledger.ts';
import { entriesOf, raise, type Run } from './run.ts';
import { noteWaiting, reserve } from './slots.ts';
import { signatureOf } from './step.ts';

/** One that waits is forgotten once two sweeps have passed without it. */
export function patienceOf({ sweepInterval }: Config): number {
  return 2 * (parseDuration(sweepInterval) ?? hour) + hour;
}

/** Whether any of these would be granted now. It writes nothing. */
export async function hasRoomFor({ session, key }: Run, slots: Slot[]): Promise<boolean> {
  const ledger = copyOf(await session.ledgers.read(clusterLedger));
  return reserve(ledger, slots, namespaceOf(key), session.now()).size < slots.length;
}

/** Notes who waits for the cap. Whoever finds it reached first announces that, for the whole cluster. */
function noteCap(
  ledger: Ledger,
  { task, session }: Run,
  slots: Slot[],
  denied: Map<Slot, Date>,
): { finding: Finding; isNews: boolean }[] {
  const now = session.now();
  return [...groupBy(slots, ({ pool }) => pool)].flatMap(([pool, all]) => {
    if (pool === 'rollout') return [];
    const held = all.filter((slot) => denied.has(slot));
    // What a command could not do does not wait: nothing comes back to it.
    const waiting = isChore(task)
      ? noteWaiting(ledger, pool, held, now, patienceOf(session.config))
      : held.length;
    const [slot] = held;
    const liftsAt = slot && denied.get(slot);
    if (!slot || !liftsAt) return [];
    const isNews = isChore(task) && !(new Date(ledger.capAnnounced?.[pool] ?? 0) > now);
    if (isNews) ledger.capAnnounced = { ...ledger.capAnnounced, [pool]: liftsAt.toISOString() };
    return { finding: capReached(slot, waiting, liftsAt), isNews };
  });
}

/** Takes the slots of all these actions in one write. Returns the actions that may go on. */
export async function reserveSlots(run: Run, actions: Action[]): Promise<Action[]> {
  const { key, session, outcome } = run;
  const slots = actions.flatMap(({ slot }) => slot ?? []);
  if (slots.length === 0) return actions;
  const { denied, caps } = await session.ledgers.update(clusterLedger, (ledger) => {
    const refused = reserve(ledger, slots, namespaceOf(key), session.now());
    return { denied: refused, caps: noteCap(ledger, run, slots, refused) };
  });
  for (const { finding, isNews } of caps) {
    const entries = entriesOf(run, [finding]);
    outcome.findings.push(...entries);
    if (isNews) await raise(run, entries);
  }
  return actions.filter((action) => {
    const againAt = action.slot && denied.get(action.slot);
    if (againAt) run.blocked.set(signatureOf(action), { finding: action.slot?.whenFull, againAt });
    return !againAt;
  });
}
