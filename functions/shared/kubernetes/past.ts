import { second } from '../../../events/duration.ts';
import { kinds, type Kind } from '../../../events/kinds.ts';
import type { Cluster } from './cluster.ts';
import { ApiError } from './errors.ts';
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

const historyTimeout = 30 * second;

/**
 * Every state that objects of one name have had since a revision, the last one before a delete included.
 * A watch gives these at once, from a cache that may reach less far back than a list, or further.
 */
export async function statesSince<K extends Kind>(
  cluster: Cluster,
  { kind, namespace, name }: { kind: K; namespace?: string; name: string },
  revision: string,
): Promise<Objects[K][]> {
  const query = new URLSearchParams({
    fieldSelector: `metadata.name=${name}`,
    ...{ watch: 'true', resourceVersion: revision, timeoutSeconds: '1' },
  });
  const path = `${pathOf(kinds[kind], namespace)}?${query.toString()}`;
  const states: Objects[K][] = [];
  for await (const event of cluster.stream(path, AbortSignal.timeout(historyTimeout))) {
    if (valueAt(event, 'type') === 'ERROR')
      throw new ApiError(410, 'Expired', 'The history is gone');
    states.push(valueAt(event, 'object') as Objects[K]);
  }
  return states;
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
