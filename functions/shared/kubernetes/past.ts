import { kinds, type Kind } from '../../../events/kinds.ts';
import type { Cluster } from './cluster.ts';
import { valueAt } from './json.ts';
import type { Objects } from './objects.ts';
import { pathOf } from './paths.ts';

// The API server lists what existed at an earlier revision, until it compacts that revision: after
// five to ten minutes. Revisions are opaque by contract. With etcd they count the cluster's writes,
// and every answer of a search is checked by a read, so another store can only make it fail.

/** One object, or its absence: now, unless a revision is given. */
export async function objectAt<K extends Kind>(
  cluster: Cluster,
  { kind, namespace, name }: { kind: K; namespace?: string; name: string },
  revision?: number,
): Promise<{ revision: number; object?: Objects[K] }> {
  const query = new URLSearchParams({ fieldSelector: `metadata.name=${name}` });
  if (revision) query.set('resourceVersion', String(revision));
  if (revision) query.set('resourceVersionMatch', 'Exact');
  const path = `${pathOf(kinds[kind], namespace)}?${query.toString()}`;
  const list = await cluster.request({ method: 'GET', path });
  const [found] = (valueAt(list, 'items') ?? []) as Objects[K][];
  return {
    revision: revision ?? (Number(valueAt(list, 'metadata', 'resourceVersion')) || 0),
    object: found && { ...found, apiVersion: kinds[kind].apiVersion, kind },
  };
}

/** The last revision that passes, given that `from` does and `until` does not. */
export async function lastPassing(
  from: number,
  until: number,
  passes: (revision: number) => Promise<boolean>,
): Promise<number> {
  let [low, high] = [from, until];
  while (high - low > 1) {
    const middle = Math.floor((low + high) / 2);
    if (await passes(middle)) low = middle;
    else high = middle;
  }
  return low;
}
