import type { Context } from '../shared/chores/chore.ts';
import { copyLabel } from '../shared/copies/entry.ts';
import { isAlive, momentOf, type Moment } from '../shared/copies/history.ts';
import { listParts, shelfOf, type Header, type Shelf } from '../shared/copies/store.ts';
import type { Cluster } from '../shared/kubernetes/cluster.ts';
import { groupBy } from '../shared/kubernetes/group-by.ts';
import type { KubeObject } from '../shared/kubernetes/objects.ts';
import type { Snapshot } from '../shared/kubernetes/snapshot.ts';
import {
  areWindowsStopped,
  hasExpired,
  isPastWindow,
  readDiskTimes,
  type DiskTimes,
} from './expiry.ts';
import { isUpToDate, surveyCluster } from './survey.ts';
import { asksForCopy, termsOf } from './terms.ts';

// What there is to do about the copies of one name, judged without reading any of them.

export interface Facts {
  name: string;
  now: Moment;
  shelf: Shelf;
  /** No undo window runs now. */
  isStopped: boolean;
  /** Read only if something is past its undo window. */
  disks: DiskTimes[];
}

export function headersOf({ byUid }: Shelf): Header[] {
  return [...byUid.values()].flatMap(({ current }) => current?.header ?? []);
}

/** A namespace goes as one, with what was deleted in it before. */
const deletionsIn = ({ deletedAt, deletions }: Header): string[] =>
  deletedAt ? [deletedAt] : deletions;

/** The times of the deletions that are to leave the copy. */
export function expiredIn(header: Header, { disks, isStopped }: Facts, { now }: Context): string[] {
  return isStopped
    ? []
    : deletionsIn(header).filter((time) => hasExpired(time, header, disks, now));
}

/** Whether its windows have stopped or resumed since it was written. */
export function isClockStale(header: Header, { isStopped }: Facts): boolean {
  return isStopped !== (header.isStopped ?? false);
}

function needsDisks(shelf: Shelf, { now }: Context): boolean {
  return headersOf(shelf).some((header) =>
    deletionsIn(header).some((time) => isPastWindow(time, header, now)),
  );
}

const disksOf = (name: string, all: DiskTimes[]): DiskTimes[] =>
  all.filter(({ namespace }) => namespace === name);

export async function readFacts(cluster: Cluster, name: string, context: Context): Promise<Facts> {
  // The copies come first, or one of a namespace that was made in between would look deleted.
  const shelf = shelfOf(await listParts(cluster, name));
  const now = await momentOf(cluster, name);
  const disks = needsDisks(shelf, context) ? await readDiskTimes(cluster) : [];
  const isStopped = await areWindowsStopped(cluster, now.namespace, context);
  return { name, now, shelf, isStopped, disks: disksOf(name, disks) };
}

/** The same from the lists of a sweep. */
export async function recallFacts(sweep: Snapshot, name: string, context: Context): Promise<Facts> {
  const parts = await sweep.shared('copies', async (cluster) =>
    groupBy(await listParts(cluster), ({ metadata }) => metadata.labels?.[copyLabel]),
  );
  const shelf = shelfOf(parts.get(name) ?? []);
  const now = { revision: 0, namespace: await sweep.get('Namespace', '', name) };
  const disks = needsDisks(shelf, context) ? await sweep.shared('disks', readDiskTimes) : [];
  const isStopped = await areWindowsStopped(sweep, now.namespace, context);
  return { name, now, shelf, isStopped, disks: disksOf(name, disks) };
}

async function isCurrent(
  sweep: Snapshot,
  header: Header,
  namespace: KubeObject,
  context: Context,
): Promise<boolean> {
  const { copies, undoWindow, endsAt } = termsOf(namespace, header, !!header.isStopped, context);
  if (undoWindow !== header.undoWindow) return false;
  if (!copies) return header.fingerprint === undefined;
  return (
    endsAt === header.endsAt &&
    isUpToDate(header, namespace, await sweep.shared('objects', surveyCluster))
  );
}

/** Whether a sweep's lists show that nothing is to be written. */
export async function isAtRest(sweep: Snapshot, facts: Facts, context: Context): Promise<boolean> {
  const { now, shelf } = facts;
  const { namespace } = now;
  if (namespace && asksForCopy(namespace, context) && !shelf.byUid.has(namespace.metadata.uid))
    return false;
  for (const [uid, { current, unfinished, superseded }] of shelf.byUid) {
    if (!current || unfinished.length + superseded.length > 0) return false;
    const { header } = current;
    if (isClockStale(header, facts) || expiredIn(header, facts, context).length > 0) return false;
    const isSettled = isAlive(now, uid)
      ? await isCurrent(sweep, header, now.namespace, context)
      : header.deletedAt !== undefined;
    if (!isSettled) return false;
  }
  return true;
}
