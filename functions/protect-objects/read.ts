import type { Context } from '../shared/chores/chore.ts';
import { copyLabel } from '../shared/copies/entry.ts';
import { isAlive, momentOf, type Moment } from '../shared/copies/history.ts';
import { listParts, shelfOf, type Header, type Shelf } from '../shared/copies/store.ts';
import type { Cluster } from '../shared/kubernetes/cluster.ts';
import { groupBy } from '../shared/kubernetes/group-by.ts';
import { is, type KubeObject } from '../shared/kubernetes/objects.ts';
import type { Snapshot } from '../shared/kubernetes/snapshot.ts';
import { isUpToDate, surveyCluster } from './survey.ts';
import {
  asksForCopy,
  hasExpired,
  isPastWindow,
  termsOf,
  waitingDiskOf,
  type WaitingDisk,
} from './terms.ts';

// What there is to do about the copies of one name, judged without reading any of them.

export interface Facts {
  name: string;
  now: Moment;
  shelf: Shelf;
  /** Read only if something is past its undo window. */
  disks: WaitingDisk[];
}

export function headersOf({ byUid }: Shelf): Header[] {
  return [...byUid.values()].flatMap(({ current }) => current?.header ?? []);
}

/** A namespace goes as one, with what was deleted in it before. */
const deletionsIn = ({ deletedAt, deletions }: Header): string[] =>
  deletedAt ? [deletedAt] : deletions;

export function hasAnyExpired(header: Header, { disks }: Facts, { now }: Context): boolean {
  return deletionsIn(header).some((time) => hasExpired(time, header, disks, now));
}

function needsDisks(shelf: Shelf, { now }: Context): boolean {
  return headersOf(shelf).some((header) =>
    deletionsIn(header).some((time) => isPastWindow(time, header.undoWindow, now)),
  );
}

/** A claim that is being deleted counts as gone. */
async function readWaitingDisks(cluster: Cluster): Promise<WaitingDisk[]> {
  const claims = new Set(
    await cluster.select('PersistentVolumeClaim', { metadataOnly: true }, ({ metadata }) =>
      metadata.deletionTimestamp ? undefined : metadata.uid,
    ),
  );
  return cluster.select('PersistentVolume', {}, (volume) =>
    is('PersistentVolume', volume) ? waitingDiskOf(volume, claims) : undefined,
  );
}

const disksOf = (name: string, all: WaitingDisk[]): WaitingDisk[] =>
  all.filter(({ namespace }) => namespace === name);

export async function readFacts(cluster: Cluster, name: string, context: Context): Promise<Facts> {
  // The copies come first, or one of a namespace that was made in between would look deleted.
  const shelf = shelfOf(await listParts(cluster, name));
  const now = await momentOf(cluster, name);
  const disks = needsDisks(shelf, context) ? await readWaitingDisks(cluster) : [];
  return { name, now, shelf, disks: disksOf(name, disks) };
}

/** The same from the lists of a sweep. */
export async function recallFacts(sweep: Snapshot, name: string, context: Context): Promise<Facts> {
  const parts = await sweep.shared('copies', async (cluster) =>
    groupBy(await listParts(cluster), ({ metadata }) => metadata.labels?.[copyLabel]),
  );
  const shelf = shelfOf(parts.get(name) ?? []);
  const now = { revision: 0, namespace: await sweep.get('Namespace', '', name) };
  const disks = needsDisks(shelf, context) ? await sweep.shared('disks', readWaitingDisks) : [];
  return { name, now, shelf, disks: disksOf(name, disks) };
}

async function isCurrent(
  sweep: Snapshot,
  header: Header,
  namespace: KubeObject,
  context: Context,
): Promise<boolean> {
  const { copies, undoWindow, endsAt } = termsOf(namespace, header, context);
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
    if (hasAnyExpired(header, facts, context)) return false;
    const isSettled = isAlive(now, uid)
      ? await isCurrent(sweep, header, now.namespace, context)
      : header.deletedAt !== undefined;
    if (!isSettled) return false;
  }
  return true;
}
