import pMap from 'p-map';
import type { Config } from '../../../events/config/config.ts';
import { kinds } from '../../../events/kinds.ts';
import { installNamespace } from '../../../events/names.ts';
import { worksIn, type Chore, type Key } from '../chores/chore.ts';
import type { Cluster } from '../kubernetes/cluster.ts';
import { is, namespaceOf, type KubeObject, type Labels } from '../kubernetes/objects.ts';
import { isFull, ledgerLabel, ledgerOf, pageLabel, parseLedger, type Ledger } from './ledger.ts';

/** A bounded share of one chore's work, all in one namespace. */
export interface Piece {
  chore: Chore;
  keys: Key[];
}

const keysPerPiece = 200;

async function readNamespaces(cluster: Cluster, only?: string): Promise<Map<string, KubeObject>> {
  const found = only
    ? [await cluster.get('Namespace', '', only)]
    : await cluster.listMetadata('Namespace', { lean: true });
  return new Map(
    found.flatMap((namespace) =>
      namespace ? [[namespace.metadata.name, namespace] as const] : [],
    ),
  );
}

type Noted = Pick<Ledger['entries'][string], 'chore' | 'key'>;

function pageOf(stored: KubeObject | undefined): Ledger | undefined {
  try {
    return stored && is('ConfigMap', stored) ? parseLedger(stored) : undefined;
  } catch {
    // The chores report it when they open it. Here it must not cost other namespaces their sweep.
    return undefined;
  }
}

function notedIn(page: Ledger | undefined): Noted[] {
  return Object.values(page?.entries ?? {}).map(({ chore, key }) => ({ chore, key }));
}

/** The keys that the ledgers have entries for. */
async function readLedgers(cluster: Cluster, only?: string): Promise<Noted[]> {
  const first = only
    ? pageOf(await cluster.get('ConfigMap', installNamespace, ledgerOf(only)))
    : undefined;
  if (only && !(first && isFull(first))) return notedIn(first);
  const matchLabels: Labels = only ? { [pageLabel]: only } : { [ledgerLabel]: 'true' };
  const query = { namespace: installNamespace, labels: { matchLabels } };
  const others = await cluster.select('ConfigMap', query, (stored) => notedIn(pageOf(stored)));
  return [notedIn(first), ...others].flat();
}

/**
 * Finds what has opted in or has unfinished work, in one namespace or in all, from lists of
 * metadata. A key in a ledger counts too, so that entries of objects that are gone get cleared.
 */
export async function discover(
  chores: Chore[],
  cluster: Cluster,
  config: Config,
  only?: string,
): Promise<Piece[]> {
  const groups = new Map<string, { chore: Chore; keys: Map<string, Key> }>();

  function add(chore: Chore, key: Key | undefined): void {
    if (!key || !worksIn(namespaceOf(key), chore) || (only && namespaceOf(key) !== only)) return;
    const id = `${namespaceOf(key)} ${chore.name}`;
    const group = groups.get(id) ?? { chore, keys: new Map<string, Key>() };
    groups.set(id, group);
    group.keys.set(`${key.kind}/${key.name}`, {
      kind: key.kind,
      namespace: key.namespace,
      name: key.name,
    });
  }

  const [namespaces, noted] = await Promise.all([
    readNamespaces(cluster, only),
    readLedgers(cluster, only),
  ]);
  for (const chore of chores) {
    for (const key of (await chore.discover?.keys(cluster, only)) ?? []) add(chore, key);
  }
  const subjects = new Map(
    chores.flatMap((chore) =>
      chore.subjects.map((subject) => [JSON.stringify(subject), subject] as const),
    ),
  );
  await pMap(
    subjects,
    async ([id, { kind, namespace: within = only, labels }]) => {
      const interested = chores.filter((chore) =>
        chore.subjects.some((subject) => JSON.stringify(subject) === id),
      );
      const query = {
        namespace: kinds[kind].namespaced ? within : undefined,
        labels,
        metadataOnly: true,
      };
      const take = (object: KubeObject): undefined => {
        const namespace = namespaces.get(object.metadata.namespace ?? '');
        for (const chore of interested) add(chore, chore.sweepKey(object, namespace, config));
      };
      if (kind === 'Namespace') namespaces.forEach(take);
      else await cluster.select(kind, query, take);
    },
    { concurrency: 3 },
  );
  for (const entry of noted) {
    const chore = chores.find(({ name }) => name === entry.chore);
    if (chore) add(chore, entry.key);
  }

  return [...groups.values()]
    .sort((one, other) => chores.indexOf(one.chore) - chores.indexOf(other.chore))
    .flatMap(({ chore, keys }) =>
      chunksOf([...keys.values()], keysPerPiece).map((some) => ({ chore, keys: some })),
    );
}

export function chunksOf<Item>(items: Item[], size: number): Item[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, index) =>
    items.slice(index * size, (index + 1) * size),
  );
}
