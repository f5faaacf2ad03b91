import pRetry from 'p-retry';
import { createHash } from 'node:crypto';
import * as z from 'zod';
import { objectRefSchema } from '../../../events/bus.ts';
import { installNamespace, statePrefix } from '../../../events/names.ts';
import type { Cluster } from '../kubernetes/cluster.ts';
import { isConflict, isNotFound } from '../kubernetes/errors.ts';
import { createInInstallNamespace } from '../kubernetes/install-namespace.ts';
import type { ConfigMap } from '../kubernetes/objects.ts';
import { parseRecord } from '../kubernetes/records.ts';
import { copyOf } from '../kubernetes/writes.ts';

const ledgerSchema = z.object({
  version: z.literal(1),
  /** By chore and key: fingerprints of the findings that were announced, and the chore's memory. */
  entries: z.record(
    z.string(),
    z.object({
      chore: z.string(),
      key: objectRefSchema,
      announced: z.array(z.string()),
      memory: z.unknown().optional(),
    }),
  ),
  /** It has been full, so new entries go to the pages below it, where others may be already. */
  overflowed: z.literal(true).optional(),
  slots: z.array(
    z.object({
      pool: z.string(),
      holder: z.string(),
      namespace: z.string(),
      until: z.iso.datetime(),
    }),
  ),
  /** By pool, and by a hash of the holder: since when each has been due, and when it is forgotten. */
  waiting: z.record(z.string(), z.record(z.string(), z.tuple([z.number(), z.number()]))).optional(),
  /** By pool: the end of the wait that has been announced. */
  capAnnounced: z.record(z.string(), z.iso.datetime()).optional(),
});

export type Ledger = z.infer<typeof ledgerSchema>;

export const ledgerLabel = `${statePrefix}ledger`;

/** The name of every ledger begins with this. */
const ledgerPrefix = 'ledger';

/** Holds the slots. No namespace's ledger has this name, for theirs go on with a dash. */
export const clusterLedger = ledgerPrefix;

export function ledgerOf(namespace: string): string {
  return `${ledgerPrefix}-${namespace}`;
}

export function namespaceOfLedger(name: string): string | undefined {
  return /^[^-]+-([^.]+)/.exec(name)?.[1];
}

/** On the further pages of a namespace's ledger: that namespace. */
export const pageLabel = `${statePrefix}ledger-of`;

/** An entry costs a write of its whole page, so pages are small. */
const entriesPerPage = 64;

export function isFull({ overflowed, entries }: Ledger): boolean {
  return overflowed ?? Object.keys(entries).length >= entriesPerPage;
}

/**
 * The pages that may hold an entry: `ledger-shop`, `ledger-shop.a`, `ledger-shop.a7` and so on, by its
 * hash. It is on the first that had room when it was made, and never moves.
 */
export function* pagesFor(namespace: string, id: string): Generator<string> {
  yield ledgerOf(namespace);
  const hash = createHash('sha256').update(id).digest('hex');
  for (let depth = 1; depth <= hash.length; depth++)
    yield `${ledgerOf(namespace)}.${hash.slice(0, depth)}`;
}

const field = 'ledger.json';
const attempts = 20;

/** Throws if the ledger cannot be read: starting afresh would forget the caps and revert counts. */
export function parseLedger(stored: ConfigMap | undefined): Ledger {
  if (!stored) return { version: 1, entries: {}, slots: [] };
  const reading = parseRecord(stored.data?.[field], ledgerSchema);
  if (reading.state === 'present') return reading.value;
  const problem = reading.state === 'absent' ? `has no ${field}` : reading.problem;
  throw new Error(
    `The ledger ConfigMap ${installNamespace}/${stored.metadata.name} ${problem}. Upgrade kubetender, or delete it to start afresh.`,
  );
}

export interface Ledgers {
  /** As this batch first read or last wrote it. */
  read(name: string): Promise<Ledger>;
  /** Compare-and-swap. `change` edits a draft, and is called again after a conflict. */
  update<Result>(name: string, change: (draft: Ledger) => Result): Promise<Result>;
}

/** Changes that go into one write of a ledger. */
interface Turn {
  changes: ((draft: Ledger) => void)[];
  done: Promise<void>;
  hasBegun: boolean;
}

/** The ledgers of a cluster, for the length of one batch. */
export function openLedgers(cluster: Cluster): Ledgers {
  const copies = new Map<string, Promise<{ stored?: ConfigMap; ledger: Ledger }>>();
  const turns = new Map<string, Turn>();

  function load(name: string): Promise<{ stored?: ConfigMap; ledger: Ledger }> {
    const copy =
      copies.get(name) ??
      cluster
        .get('ConfigMap', installNamespace, name)
        .then((stored) => ({ stored, ledger: parseLedger(stored) }));
    copies.set(name, copy);
    return copy;
  }

  async function store(
    name: string,
    stored: ConfigMap | undefined,
    ledger: Ledger,
  ): Promise<ConfigMap | undefined> {
    const data = { [field]: JSON.stringify(ledger) };
    if (!stored) {
      const owner = name.includes('.') && namespaceOfLedger(name);
      const labels = { [ledgerLabel]: 'true', ...(owner && { [pageLabel]: owner }) };
      const metadata = { name, namespace: installNamespace, labels };
      return (await createInInstallNamespace(cluster, {
        apiVersion: 'v1',
        kind: 'ConfigMap',
        metadata,
        data,
      })) as ConfigMap;
    }
    if (name !== clusterLedger && !ledger.overflowed && Object.keys(ledger.entries).length === 0) {
      await cluster.write({ verb: 'delete', object: stored });
      return undefined;
    }
    return (await cluster.write({ verb: 'patch', object: stored, patch: { data } })) as ConfigMap;
  }

  function swap(name: string, changes: Turn['changes']): Promise<void> {
    async function attempt(number: number): Promise<void> {
      if (number > 1) copies.delete(name);
      const { stored, ledger } = await load(name);
      const draft = copyOf(ledger);
      for (const change of changes) change(draft);
      if (JSON.stringify(draft) === JSON.stringify(ledger)) return;
      const written = await store(name, stored, draft);
      copies.set(name, Promise.resolve({ stored: written, ledger: draft }));
    }
    return pRetry(attempt, {
      retries: attempts - 1,
      minTimeout: 0,
      shouldRetry: ({ error }) => isConflict(error) || isNotFound(error),
    });
  }

  /** Keys of one batch do not conflict with each other: those that wait for a write share the next. */
  function nextTurn(name: string): Turn {
    const last = turns.get(name);
    if (last && !last.hasBegun) return last;
    function begin(): Promise<void> {
      turn.hasBegun = true;
      return swap(name, turn.changes);
    }
    const done = (last?.done ?? Promise.resolve()).then(begin, begin);
    const turn: Turn = { changes: [], done, hasBegun: false };
    turns.set(name, turn);
    return turn;
  }

  return {
    read: async (name) => (await load(name)).ledger,
    async update<Result>(name: string, change: (draft: Ledger) => Result) {
      const results: Result[] = [];
      const { changes, done } = nextTurn(name);
      changes.push((draft) => results.push(change(draft)));
      await done;
      return results.at(-1) as Result;
    },
  };
}
