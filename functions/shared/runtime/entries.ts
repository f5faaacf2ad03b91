import { apartKind, type Finding, type Key } from '../chores/chore.ts';
import { identityOf } from '../chores/findings.ts';
import { namespaceOf } from '../kubernetes/objects.ts';
import { shortHash } from '../kubernetes/records.ts';
import { isFull, ledgerOf, pagesFor, type Ledger, type Ledgers } from './ledger.ts';

type Entry = Ledger['entries'][string];

/** What the ledger of a namespace holds about one chore and key. */
export interface EntryStore {
  read(): Promise<Pick<Entry, 'announced' | 'memory'>>;
  /** `change` is called again if another worker has written meanwhile. */
  update(change: (current: Entry) => Partial<Pick<Entry, 'announced' | 'memory'>>): Promise<void>;
}

export const noEntry: EntryStore = {
  read: () => Promise.resolve({ announced: [] }),
  update: () => Promise.resolve(),
};

export function entryStore(ledgers: Ledgers, chore: string, key: Key): EntryStore {
  const { kind, namespace, name } = key;
  const id = `${chore}/${kind}/${name}`;
  const empty: Entry = { chore, key: { kind, namespace, name }, announced: [] };
  const pages = (): Iterable<string> =>
    kind === apartKind ? [`${ledgerOf(namespace)}.${name}`] : pagesFor(namespaceOf(key), id);
  const isElsewhere = (page: Ledger): boolean => !page.entries[id] && isFull(page);
  return {
    async read() {
      for (const pageName of pages()) {
        const page = await ledgers.read(pageName);
        if (!isElsewhere(page)) return page.entries[id] ?? empty;
      }
      return empty;
    },
    async update(change) {
      function edit(page: Ledger): boolean {
        if (isElsewhere(page)) return false;
        const current = page.entries[id] ?? empty;
        const entry = { ...current, ...change(current) };
        entry.memory ??= undefined;
        if (entry.announced.length > 0 || entry.memory !== undefined) page.entries[id] = entry;
        else {
          if (isFull(page)) page.overflowed = true;
          Reflect.deleteProperty(page.entries, id);
        }
        return true;
      }
      for (const pageName of pages()) {
        if (isElsewhere(await ledgers.read(pageName))) continue;
        if (await ledgers.update(pageName, edit)) return;
      }
    },
  };
}

export function fingerprintOf(finding: Finding): string {
  return shortHash(identityOf(finding));
}
