import type { ObjectChanged } from '../../events/bus.ts';
import type { Key } from '../shared/chores/chore.ts';
import { claimKey, locateClaims } from '../shared/storage/locate.ts';
import { claimNamesIn, claimNamesOf } from '../shared/storage/claim/mounts.ts';
import { readEach } from '../shared/storage/read.ts';
import { markOf, restoredRecord } from '../shared/storage/claim/records.ts';
import { isTerminating, type Claim } from '../shared/kubernetes/objects.ts';
import type { Reader } from '../shared/kubernetes/reader.ts';
import { volumesOfName } from '../shared/storage/volume/find.ts';
import { homeOf } from '../shared/storage/volume/record.ts';
import { readWorkload, templateOf } from '../shared/workloads/workload.ts';

/** A volume is looked after from the namespace of its claim, which its key therefore names. */
export function volumeKey(namespace: string, name: string): Key {
  return { kind: 'PersistentVolume', namespace, name };
}

/** To most claims, one more user changes nothing. */
function awaitsUser(claim: Claim): boolean {
  const isRestored = restoredRecord.read(claim).state !== 'absent';
  return markOf(claim) !== undefined || isTerminating(claim) || isRestored;
}

/** What a workload mounted is not known once it is gone. The sweep finds the claims that it frees. */
async function claimsOfUser(
  { object, claims = [] }: ObjectChanged,
  reader: Reader,
): Promise<Claim[]> {
  const { kind, namespace, name = '' } = object;
  const pod = kind === 'Pod' ? await reader.get('Pod', namespace, name) : undefined;
  const workload = await readWorkload(reader, { kind, namespace, name });
  const mounted = pod ? claimNamesOf(pod) : claimNamesIn(workload && templateOf(workload)?.spec);
  const freed = pod && !isTerminating(pod) ? [] : claims.map((claim) => claim.name);
  const found = await readEach(reader, 'PersistentVolumeClaim', namespace, [...mounted, ...freed]);
  return found.filter((claim) => !mounted.includes(claim.metadata.name) || awaitsUser(claim));
}

async function locateVolume(
  { object, claims = [] }: ObjectChanged,
  reader: Reader,
): Promise<Key[]> {
  const volume = object.name ? await reader.get('PersistentVolume', '', object.name) : undefined;
  const home = volume && homeOf(volume);
  if (home) return [volumeKey(home, volume.metadata.name)];
  const { namespace, name } = (volume ? volume.spec?.claimRef : claims[0]) ?? {};
  if (!namespace || !name || !object.name) return [];
  if (!volume) return [volumeKey(namespace, object.name)];
  return volume.status?.phase === 'Bound' ? [claimKey(namespace, name)] : [];
}

export async function locate(change: ObjectChanged, reader: Reader): Promise<Key[]> {
  const { kind, namespace, name } = change.object;
  if (kind === 'PersistentVolume') return locateVolume(change, reader);
  if (kind === 'Namespace' || !name) return locateClaims(change, reader);
  if (kind === 'PersistentVolumeClaim') {
    // A new claim may have its name already, and would not lead to the old volume.
    const wasDeleted = change.verb === 'delete' || change.claims !== undefined;
    const volumes = wasDeleted ? await volumesOfName(reader, namespace, name) : [];
    const keys = volumes.map(({ metadata }) => volumeKey(namespace, metadata.name));
    return keys.length > 0 ? keys : [claimKey(namespace, name)];
  }
  const own = kind === 'StatefulSet' ? await locateClaims(change, reader) : [];
  const used = await claimsOfUser(change, reader);
  return [...own, ...used.map(({ metadata }) => claimKey(namespace, metadata.name))];
}
