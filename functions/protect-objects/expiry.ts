import { quarantineLabel } from '../../events/names.ts';
import type { Context } from '../shared/chores/chore.ts';
import type { Summary } from '../shared/copies/copy.ts';
import type { Header } from '../shared/copies/store.ts';
import type { Cluster } from '../shared/kubernetes/cluster.ts';
import { is, isTerminating, type KubeObject, type Volume } from '../shared/kubernetes/objects.ts';
import type { Reader } from '../shared/kubernetes/reader.ts';
import { sourcesOf } from '../shared/settings/effective.ts';
import { restoredUntil } from '../shared/storage/claim/restored.ts';
import { shortestNotice } from '../shared/storage/loosening.ts';
import { isClusterPaused } from '../shared/storage/pause.ts';
import { askedBy, isForUnreadableWindow } from '../shared/storage/terms.ts';
import { birthOf, hasLabel, isReleased, recordOf } from '../shared/storage/volume/record.ts';

// When what was deleted leaves a copy: once its window is over, and no disk may need its passwords.

/** What stops a disk's window stops a copy's too. Nothing can be restored into a namespace that is Terminating. */
export async function areWindowsStopped(
  reader: Reader,
  namespace: KubeObject | undefined,
  { config }: Context,
): Promise<boolean> {
  if (namespace) {
    const { terms } = askedBy(sourcesOf(undefined, namespace, config));
    if (isTerminating(namespace) || terms.paused || isForUnreadableWindow(terms)) return true;
  }
  return isClusterPaused(reader);
}

export function isPastWindow(deletedAt: string, summary: Summary, now: Date): boolean {
  const { isStopped, resumedAt = deletedAt, undoWindow } = summary;
  const start = Math.max(Date.parse(deletedAt), Date.parse(resumedAt));
  return !isStopped && start + undoWindow <= now.getTime();
}

export interface DiskTimes {
  namespace: string;
  createdAt: number;
  /** If it could still be restored, or has just been, perhaps without the rest. One that is still held has gone just now. */
  waits?: { goneAt: number; until: number };
}

interface LivingClaim {
  createdAt: number;
  restoredUntil?: number;
}

/** A claim that is younger than its volume may have been restored by hand. */
function backUntil(claim: LivingClaim, createdAt: number): number | undefined {
  const byHand = createdAt < claim.createdAt ? claim.createdAt + shortestNotice : undefined;
  return claim.restoredUntil ?? byHand;
}

function timesOf(volume: Volume, claims: Map<string, LivingClaim>): DiskTimes | undefined {
  const { namespace, uid = '' } = volume.spec?.claimRef ?? {};
  if (!namespace) return undefined;
  const record = recordOf(volume);
  const disk = { namespace, createdAt: Date.parse(birthOf({ volume, record })) };
  if (record && hasLabel(volume, quarantineLabel))
    return { ...disk, waits: { goneAt: Date.parse(record.at), until: Infinity } };
  // A Retain volume is released at once, and quarantined later.
  if (!uid || (isReleased(volume) && (!record || record.purgedAt))) return undefined;
  const claim = claims.get(uid);
  const until = claim ? backUntil(claim, disk.createdAt) : Infinity;
  return until ? { ...disk, waits: { goneAt: claim?.createdAt ?? Infinity, until } } : disk;
}

/** A claim that is being deleted counts as gone. */
export async function readDiskTimes(cluster: Cluster): Promise<DiskTimes[]> {
  const claims = new Map(
    await cluster.select('PersistentVolumeClaim', { metadataOnly: true }, (claim) => {
      const { uid, creationTimestamp = '' } = claim.metadata;
      const living = {
        createdAt: Date.parse(creationTimestamp),
        restoredUntil: restoredUntil(claim)?.getTime(),
      };
      return isTerminating(claim) ? undefined : ([uid, living] as const);
    }),
  );
  return cluster.select('PersistentVolume', {}, (volume) =>
    is('PersistentVolume', volume) ? timesOf(volume, claims) : undefined,
  );
}

/** When the oldest object of a deletion was made. A namespace goes as one, with all that was ever deleted in it. */
function earliestOf(deletedAt: string, header: Header): number {
  const { deletions, births, createdAt } = header;
  const birth = header.deletedAt ? undefined : births?.[deletions.indexOf(deletedAt)];
  return Date.parse(birth ?? createdAt) || 0;
}

/** A waiting disk may need the password of any object that it has lived with. Any disk may need one that a restore has swapped out. */
export function hasExpired(
  deletedAt: string,
  header: Header,
  disks: DiskTimes[],
  now: Date,
): boolean {
  const [earliest, latest] = [earliestOf(deletedAt, header), Date.parse(deletedAt)];
  const wasSwapped = header.swaps?.includes(deletedAt) ?? false;
  const waitsSince = ({ waits }: DiskTimes): boolean =>
    !!waits && waits.goneAt >= earliest && waits.until > now.getTime();
  const mayNeedIt = (disk: DiskTimes): boolean =>
    disk.createdAt <= latest && (wasSwapped || waitsSince(disk));
  return isPastWindow(deletedAt, header, now) && !disks.some(mayNeedIt);
}
