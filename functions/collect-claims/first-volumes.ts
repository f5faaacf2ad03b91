import type { Context, Key } from '../shared/chores/chore.ts';
import { readEach } from '../shared/storage/read.ts';
import type { Volume } from '../shared/kubernetes/objects.ts';
import type { Reader } from '../shared/kubernetes/reader.ts';
import { annotationsOf, effective } from '../shared/settings/effective.ts';
import { volumesOfNamespace } from '../shared/storage/volume/find.ts';
import { homeOf } from '../shared/storage/volume/record.ts';
import { reduceIfResting } from './resting.ts';

/** Above this many claims in a namespace, a list is cheaper than a request for each one's volume. */
const readByNameAtMost = 500;

/** These must reach every volume before the namespace can go, also one whose claim went unseen. */
const handedDown = ['keep', 'undo-window'] as const;

/** Without those whose claims are gone. The memory leads to them. */
async function volumesOfClaims(reader: Reader, namespace: string): Promise<Volume[] | undefined> {
  const home = await reader.get('Namespace', '', namespace);
  const own = home ? [annotationsOf(home, 'namespace')] : [];
  if (!home || handedDown.some((key) => effective(key, own).source)) return undefined;
  const claims = await reader.list('PersistentVolumeClaim', { namespace, lean: true });
  const names = claims.flatMap(({ spec }) => spec?.volumeName ?? []).filter(Boolean);
  if (names.length > readByNameAtMost) return undefined;
  const volumes = await readEach(reader, 'PersistentVolume', '', names);
  return volumes.filter((volume) => homeOf(volume) === namespace);
}

/** The volumes that are read before a key's claims: see `read`. */
export async function firstVolumes(
  reader: Reader,
  { kind, name }: Key,
  { isNamespaceEdit }: Context,
): Promise<Volume[]> {
  if (kind !== 'Namespace')
    return readEach(reader, 'PersistentVolume', '', kind === 'PersistentVolume' ? [name] : []);
  const named = isNamespaceEdit ? await volumesOfClaims(reader, name) : undefined;
  return named ?? volumesOfNamespace(reader, name, reduceIfResting);
}
