import pMap from 'p-map';
import type { Cluster } from '../kubernetes/cluster.ts';
import { ApiError, ignoreCompacted, isCompacted } from '../kubernetes/errors.ts';
import { isTerminating, type KubeObject } from '../kubernetes/objects.ts';
import { lastPassing } from '../kubernetes/past.ts';
import { entryOf, isCopied, stampOf, type Entry } from './entry.ts';
import { earliestRevision, isAlive, ladderOf, momentOf, type Lifetime } from './history.ts';
import { kindIdOf, listKind, type Served, type ServedKind } from '../kubernetes/served.ts';
import { openRoom } from './room.ts';

// The one reader of a namespace's objects: as they are now, or as they were at a revision.

export interface Contents extends Lifetime {
  /** Those that fitted. One that is being deleted, or was a moment before, has `deletedAt`. */
  entries: Entry[];
  /** The UIDs of all that are there, also those that did not fit or are not copied. */
  present: Set<string>;
  /** By UID: the revision of each entry that the history gave as it was some time before its delete. */
  lastFound: Map<string, number>;
  fingerprint: string;
  /** The kinds that could not be listed, and those of which not all fitted. */
  unread: string[];
  omitted: string[];
}

export type Listed = Pick<Contents, 'present' | 'unread'>;

export interface ReadOptions {
  served: Served;
  /** The time to give what is found deleted. */
  at: string;
  room?: number;
  /** Also look for what was deleted after this revision, as far as the API server still knows. */
  deletedSince?: number;
  /** Asked once the living are listed, for that search costs many requests. */
  isWorthSearching?: (listed: Listed) => Promise<boolean>;
  /** The revision of a stored copy. The search looks there too, so that it misses nothing that the copy has. */
  copiedAt?: number;
}

const kindsAtOnce = 6;

/** Finds an object that has lived for at least three times as many revisions as it has been gone. */
const ladderRatio = 4;

type ListAt = <Item>(
  revision: number,
  pick: (object: KubeObject) => Item | undefined,
  metadataOnly?: boolean,
) => Promise<Item[]>;

/** Each search costs about ten lists. What one rung has lost beyond these is taken as it was at the last. */
const searchesPerRung = 4;

/** Gives `take` each object of one kind that a rung has and `known` lacks, with the revision if it outlived that. */
async function findDeleted(
  listAt: ListAt,
  rungs: number[],
  until: number,
  known: Set<string>,
  take: (object: KubeObject, outlived?: number) => void,
): Promise<void> {
  const isNew = (object: KubeObject): boolean =>
    isCopied(object) && !isTerminating(object) && !known.has(object.metadata.uid);
  const newAt = (revision: number): Promise<string[]> =>
    listAt(revision, (object) => (isNew(object) ? object.metadata.uid : undefined), true);
  for (const [index, rung] of rungs.entries()) {
    const end = rungs[index - 1] ?? until;
    let [from, gone] = [rung, await newAt(rung)];
    for (let search = 1; gone.length > 0; search++) {
      const wanted = gone;
      const last = await lastPassing(from, end, async (revision) => {
        const there = new Set(await newAt(revision));
        return wanted.every((uid) => there.has(uid));
      });
      // Those that outlived this delete may have been changed before their own.
      from = last + 1;
      const later = new Set(from < end ? await newAt(from) : []);
      gone = search < searchesPerRung ? [...later] : [];
      await listAt(last, (object) => {
        const { uid } = object.metadata;
        if (later.has(uid) && gone.length > 0) return;
        if (isNew(object)) take(object, later.has(uid) ? last : undefined);
        known.add(uid);
      });
    }
  }
}

/**
 * The ladder misses what lived only briefly. But a release's objects were there when its claims were
 * bound, and claims outlast it, so the first and last of `claimRevisions` since are rungs too.
 */
async function rungsFor(
  cluster: Cluster,
  moment: Lifetime,
  { deletedSince: since, copiedAt = 0 }: ReadOptions,
  claimRevisions: number[],
): Promise<number[]> {
  const { name, uid } = moment.namespace.metadata;
  const until = moment.revision;
  if (since === undefined || until === 0) return [];
  const from = await earliestRevision(cluster, name, { since, until, uid });
  const latestFirst = (one: number, other: number): number => other - one;
  const isWithin = (one: number): boolean => one > from && one < until;
  const recent = claimRevisions.filter(isWithin).sort(latestFirst);
  const known = [...recent.slice(0, 1), ...recent.slice(-1), ...[copiedAt].filter(isWithin)];
  const rungs = [...ladderOf(from, until, ladderRatio), ...known];
  return [...new Set(rungs)].sort(latestFirst);
}

async function readContents(
  cluster: Cluster,
  moment: Lifetime,
  exactly: number | undefined,
  options: ReadOptions,
): Promise<Contents> {
  const { served, at, room: limit = Infinity } = options;
  const namespace = moment.namespace.metadata.name;
  const room = openRoom(limit);
  const [present, known] = [new Set<string>(), new Set<string>()];
  const unread = new Set(served.unread);
  const claimRevisions: number[] = [];
  let fingerprint = stampOf(moment.namespace);

  const lastFound = new Map<string, number>();
  function takeDeleted(object: KubeObject, outlived?: number): void {
    if (outlived) lastFound.set(object.metadata.uid, outlived);
    room.add({ ...entryOf(object), deletedAt: at, ...(!outlived && { isExact: true }) });
  }
  function take(object: KubeObject): void {
    const { uid } = object.metadata;
    // A list whose token expires starts over.
    if (known.has(uid)) return;
    known.add(uid);
    if (!isCopied(object) || !isTerminating(object)) present.add(uid);
    if (!isCopied(object)) return;
    if (object.kind === 'PersistentVolumeClaim')
      claimRevisions.push(Number(object.metadata.resourceVersion));
    fingerprint ^= stampOf(object);
    const going = { deletedAt: at, isExact: true, isTerminating: true } as const;
    room.add({ ...entryOf(object), ...(isTerminating(object) && going) });
  }

  async function readKind(kind: ServedKind): Promise<void> {
    try {
      await listKind(cluster, kind, { namespace, revision: exactly, pick: take });
    } catch (error) {
      if (!(error instanceof ApiError) || (kind.apiVersion === 'v1' && isCompacted(error)))
        throw error;
      unread.add(kindIdOf(kind));
    }
  }
  await pMap(served.copied, readKind, { concurrency: kindsAtOnce });

  const searches = (await options.isWorthSearching?.({ present, unread: [...unread] })) ?? true;
  const rungs = searches ? await rungsFor(cluster, moment, options, claimRevisions) : [];
  async function readPast(kind: ServedKind): Promise<void> {
    const listAt: ListAt = (revision, pick, metadataOnly) =>
      listKind(cluster, kind, { namespace, revision, pick, metadataOnly });
    // History ends at a compaction, and an aggregated API may have none.
    await findDeleted(listAt, rungs, moment.revision, known, takeDeleted).catch(
      (error: unknown) => {
        if (!(error instanceof ApiError)) throw error;
      },
    );
  }
  const readable = served.copied.filter((kind) => !unread.has(kindIdOf(kind)));
  await pMap(readable, readPast, { concurrency: kindsAtOnce });

  return {
    ...moment,
    entries: room.entries(),
    present,
    lastFound,
    fingerprint: fingerprint.toString(16),
    unread: [...unread].sort(),
    omitted: [...room.omitted].sort(),
  };
}

/** Undefined if the namespace began to be emptied meanwhile. */
export async function readPresent(
  cluster: Cluster,
  moment: Lifetime,
  options: ReadOptions,
): Promise<Contents | undefined> {
  const { name, uid } = moment.namespace.metadata;
  const contents = await readContents(cluster, moment, undefined, options);
  return isAlive(await momentOf(cluster, name), uid) ? contents : undefined;
}

/** Undefined if the revision was compacted meanwhile. */
export function readPast(
  cluster: Cluster,
  moment: Lifetime,
  options: ReadOptions,
): Promise<Contents | undefined> {
  return readContents(cluster, moment, moment.revision, options).catch(ignoreCompacted);
}
