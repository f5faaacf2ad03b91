import type { Cluster } from '../shared/kubernetes/cluster.ts';
import { groupBy } from '../shared/kubernetes/group-by.ts';
import { is, type Claim, type Volume } from '../shared/kubernetes/objects.ts';
import type { Reader } from '../shared/kubernetes/reader.ts';
import { handleOf } from '../shared/storage/volume/record.ts';

// What may need a volume from outside its claim's namespace. Only a live cluster is searched: other
// readers would hold it all in memory, and are never the basis of a write.

type Searchable = Reader & Partial<Pick<Cluster, 'select'>>;

/** EFS spells one access point as `fs-x::fsap-y`, `efs:fs-x::fsap-y` or `fs-x:/sub:fsap-y`. */
function diskOf(volume: Volume): string | undefined {
  const handle = handleOf(volume);
  return /:(fsap-\w+)$/.exec(handle ?? '')?.[1] ?? handle;
}

/**
 * For each of these volumes, by name, another one on the same disk. People bring a disk back by
 * writing a new volume for it, and a purge of the old one would delete it under them.
 */
export async function readVolumesOnSameDisk(
  reader: Searchable,
  volumes: Volume[],
): Promise<Map<string, Volume>> {
  const disks = new Set(volumes.flatMap((volume) => diskOf(volume) ?? []));
  if (disks.size === 0 || !reader.select) return new Map();
  const sharing = await reader.select('PersistentVolume', { lean: true }, (object) =>
    is('PersistentVolume', object) && disks.has(diskOf(object) ?? '') ? object : undefined,
  );
  const byDisk = groupBy(sharing, diskOf);
  return new Map(
    volumes.flatMap((volume) => {
      const { name } = volume.metadata;
      const other = byDisk.get(diskOf(volume))?.find(({ metadata }) => metadata.name !== name);
      return other ? [[name, other] as const] : [];
    }),
  );
}

/** For each of these volumes, by name, a claim of any namespace that asks for it and is not bound. */
export async function readWaitingClaims(
  reader: Searchable,
  volumes: string[],
): Promise<Map<string, Claim>> {
  const names = new Set(volumes);
  if (names.size === 0 || !reader.select) return new Map();
  const waiting = await reader.select('PersistentVolumeClaim', { lean: true }, (claim) => {
    if (!is('PersistentVolumeClaim', claim) || claim.status?.phase === 'Bound') return undefined;
    const name = claim.spec?.volumeName ?? '';
    return names.has(name) ? ([name, claim] as const) : undefined;
  });
  return new Map(waiting);
}
