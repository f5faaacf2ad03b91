import type { Cluster } from '../kubernetes/cluster.ts';
import { isCompacted } from '../kubernetes/errors.ts';
import { valueAt } from '../kubernetes/json.ts';
import { isTerminating, type KubeObject } from '../kubernetes/objects.ts';

// The API server lists what existed at an earlier revision, until it compacts that revision: after
// five to ten minutes. Revisions are opaque by contract. With etcd they count the cluster's writes,
// and every answer here is checked by a read, so another store can only make a search fail.

/** A Namespace, or its absence, at one revision. */
export interface Moment {
  revision: number;
  namespace?: KubeObject;
}

export type Lifetime = Required<Moment>;

export function isAlive(moment: Moment | undefined, uid?: string): moment is Lifetime {
  const namespace = moment?.namespace;
  return !!namespace && !isTerminating(namespace) && (!uid || namespace.metadata.uid === uid);
}

/** Now, unless a revision is given. */
export async function momentOf(cluster: Cluster, name: string, revision?: number): Promise<Moment> {
  const query = new URLSearchParams({ fieldSelector: `metadata.name=${name}` });
  if (revision) query.set('resourceVersion', String(revision));
  if (revision) query.set('resourceVersionMatch', 'Exact');
  const path = `/api/v1/namespaces?${query.toString()}`;
  const list = await cluster.request({ method: 'GET', path });
  const [found] = (valueAt(list, 'items') ?? []) as KubeObject[];
  return {
    revision: revision ?? (Number(valueAt(list, 'metadata', 'resourceVersion')) || 0),
    namespace: found && { ...found, apiVersion: 'v1', kind: 'Namespace' },
  };
}

/** Undefined if that revision has been compacted. */
function pastOf(cluster: Cluster, name: string, revision: number): Promise<Moment | undefined> {
  return momentOf(cluster, name, revision).catch((error: unknown) => {
    if (!isCompacted(error)) throw error;
    return undefined;
  });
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

/** The first revision from `since` on that can be read, and at which the namespace has this UID, if one is given. */
export async function earliestRevision(
  cluster: Cluster,
  name: string,
  { since = 1, until, uid }: { since?: number; until: number; uid?: string },
): Promise<number> {
  async function isTooEarly(revision: number): Promise<boolean> {
    const moment = await pastOf(cluster, name, revision);
    return !moment || (uid !== undefined && moment.namespace?.metadata.uid !== uid);
  }
  // An etcd that was restored from a backup counts from an earlier revision.
  const first = Math.max(1, since > until ? 1 : since);
  return (await isTooEarly(first)) ? (await lastPassing(first, until, isTooEarly)) + 1 : first;
}

/** Revisions before `until` at growing distances, newest first. The last is `from`. */
export function ladderOf(from: number, until: number, ratio: number): number[] {
  const rungs: number[] = [];
  for (let step = 1; until - step > from; step *= ratio) rungs.push(until - step);
  return from < until ? [...rungs, from] : [];
}

/** The ladder, and then ever finer steps, for a namespace that lived between two of its rungs. */
function probesOf(from: number, until: number, finest: number): Set<number> {
  const probes = new Set(ladderOf(from, until, 2));
  for (let parts = 2; parts <= finest; parts *= 2) {
    for (let part = parts - 1; part > 0; part -= 2)
      probes.add(from + Math.floor(((until - from) * part) / parts));
  }
  return probes;
}

export interface Search {
  isWanted: (uid: string) => boolean;
  /** A revision at which it is known to have lived. */
  since?: number;
  /** Worth hundreds of requests, for nothing else could tell of the namespace. */
  isThorough?: boolean;
}

/** The last revision before a namespace was deleted. Undefined if the API server no longer has one. */
export async function momentBeforeDelete(
  cluster: Cluster,
  name: string,
  now: Moment,
  { isWanted, since, isThorough }: Search,
): Promise<Lifetime | undefined> {
  if (now.revision === 0) return undefined;
  const from = await earliestRevision(cluster, name, { since, until: now.revision });
  for (const probe of probesOf(from, now.revision, isThorough ? 512 : 0)) {
    const seen = await pastOf(cluster, name, probe);
    const uid = seen?.namespace?.metadata.uid;
    if (!uid || !isWanted(uid)) continue;
    const alive = isAlive(seen)
      ? probe
      : await earliestRevision(cluster, name, { since: from, until: probe, uid });
    const last = await lastPassing(alive, now.revision, async (revision) =>
      isAlive(await pastOf(cluster, name, revision), uid),
    );
    const moment = await pastOf(cluster, name, last);
    return isAlive(moment, uid) ? moment : undefined;
  }
  return undefined;
}
