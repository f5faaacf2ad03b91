import type { Cluster } from '../kubernetes/cluster.ts';
import { ignoreCompacted } from '../kubernetes/errors.ts';
import { isTerminating, type KubeObject } from '../kubernetes/objects.ts';
import { lastPassing, objectAt } from '../kubernetes/past.ts';

// The search for a namespace in the API server's history.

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
  const found = await objectAt(cluster, { kind: 'Namespace', name }, revision);
  return { revision: found.revision, namespace: found.object };
}

/** Undefined if that revision has been compacted. */
function pastOf(cluster: Cluster, name: string, revision: number): Promise<Moment | undefined> {
  return momentOf(cluster, name, revision).catch(ignoreCompacted);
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
