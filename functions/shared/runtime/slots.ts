import type { Slot } from '../chores/chore.ts';
import { shortHash } from '../kubernetes/records.ts';
import type { Ledger } from './ledger.ts';

// Places in the cluster's limited pools. Each function here edits a draft of the cluster's ledger.

type Waiting = NonNullable<Ledger['waiting']>[string];

/** A ConfigMap holds a megabyte. */
const waitingAtMost = 10_000;

function takenIn({ slots }: Ledger, pool: string, now: Date): Ledger['slots'] {
  return slots.filter((place) => place.pool === pool && new Date(place.until) > now);
}

function waitingIn({ waiting }: Ledger, pool: string, now: Date): Waiting {
  return Object.fromEntries(
    Object.entries(waiting?.[pool] ?? {}).filter(([, [, until]]) => until > now.getTime()),
  );
}

function setWaiting(ledger: Ledger, pool: string, waiting: Waiting): void {
  const kept = Object.entries(waiting)
    .sort(([, [one]], [, [other]]) => one - other)
    .slice(0, waitingAtMost);
  const pools = Object.entries({ ...ledger.waiting, [pool]: Object.fromEntries(kept) }).filter(
    ([, some]) => Object.keys(some).length > 0,
  );
  ledger.waiting = pools.length > 0 ? Object.fromEntries(pools) : undefined;
}

/** Of these and of all that wait, the oldest for which there is room. */
function nextInTurn(ledger: Ledger, slots: Slot[], now: Date): Set<string> {
  const [first] = slots;
  if (!first) return new Set();
  const taken = takenIn(ledger, first.pool, now);
  const due = new Map(
    Object.entries(waitingIn(ledger, first.pool, now)).map(([holder, [since]]) => [holder, since]),
  );
  for (const { holder, dueSince = now } of slots) due.set(shortHash(holder), dueSince.getTime());
  for (const { holder } of taken) due.delete(shortHash(holder));
  const oldest = [...due]
    .sort(([, one], [, other]) => one - other)
    .slice(0, Math.max(0, first.limit - taken.length));
  return new Set(oldest.map(([holder]) => holder));
}

/** Takes a place for each that can have one. Returns the others, each with the time to try again. */
export function reserve(
  ledger: Ledger,
  slots: Slot[],
  namespace: string,
  now: Date,
): Map<Slot, Date> {
  const inTurn = nextInTurn(
    ledger,
    slots.filter(({ dueSince }) => dueSince),
    now,
  );
  const denied = new Map<Slot, Date>();
  for (const slot of slots) {
    const taken = takenIn(ledger, slot.pool, now);
    if (taken.some(({ holder }) => holder === slot.holder)) continue;
    const here = taken.filter((place) => place.namespace === namespace);
    const isFull = taken.length >= slot.limit || here.length >= (slot.namespaceLimit ?? Infinity);
    if (isFull || (slot.dueSince && !inTurn.has(shortHash(slot.holder)))) {
      const ends = [
        now.getTime() + Math.min(slot.lifetime, slot.retryAfter ?? Infinity),
        ...taken.map(({ until }) => Date.parse(until)),
      ];
      denied.set(slot, new Date(Math.min(...ends)));
      continue;
    }
    const place = {
      pool: slot.pool,
      holder: slot.holder,
      namespace,
      until: new Date(now.getTime() + slot.lifetime).toISOString(),
    };
    ledger.slots = [...ledger.slots.filter(({ until }) => new Date(until) > now), place];
  }
  return denied;
}

/** Notes that these wait for a pool, for `patience` milliseconds unless they ask again. Returns how many do in all. */
export function noteWaiting(
  ledger: Ledger,
  pool: string,
  slots: Slot[],
  now: Date,
  patience: number,
): number {
  const waiting = waitingIn(ledger, pool, now);
  for (const { holder, dueSince = now } of slots) {
    const [since = dueSince.getTime(), until = 0] = waiting[shortHash(holder)] ?? [];
    // Renewing each at every look would make every look a write.
    if (until < now.getTime() + patience / 2)
      waiting[shortHash(holder)] = [since, now.getTime() + patience];
  }
  for (const { holder } of takenIn(ledger, pool, now))
    Reflect.deleteProperty(waiting, shortHash(holder));
  setWaiting(ledger, pool, waiting);
  return Object.keys(waiting).length;
}

/** Makes these the only ones that wait for a purge. If there is room for all, none needs to. */
export function queuePurges(ledger: Ledger, slots: Slot[], now: Date, patience: number): void {
  const holders = new Set(slots.map(({ holder }) => shortHash(holder)));
  const isTight =
    slots.length + takenIn(ledger, 'purge', now).length > (slots[0]?.limit ?? Infinity);
  const known = Object.entries(waitingIn(ledger, 'purge', now)).filter(
    ([holder]) => isTight && holders.has(holder),
  );
  setWaiting(ledger, 'purge', Object.fromEntries(known));
  if (isTight) noteWaiting(ledger, 'purge', slots, now, patience);
}

export function release(ledger: Ledger, holders: string[]): void {
  ledger.slots = ledger.slots.filter(({ holder }) => !holders.includes(holder));
}
