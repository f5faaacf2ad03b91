import pMap from 'p-map';
import type { Decision } from '../shared/chores/chore.ts';
import { ifKnown } from '../shared/kubernetes/known.ts';
import type { Reader } from '../shared/kubernetes/reader.ts';
import { noMemory, remembering, type Memory, type Watched } from '../shared/storage/memory.ts';
import type { ProtectionView } from '../shared/storage/protection.ts';
import { gone } from '../shared/storage/volume/findings.ts';
import { handleOf, recordOf } from '../shared/storage/volume/record.ts';

// A volume that is deleted takes its record along, so the ledger remembers those without a claim.

function pick<Value>(
  all: Record<string, Value> = {},
  isChosen: (key: string) => boolean,
): Record<string, Value> {
  return Object.fromEntries(Object.entries(all).filter(([key]) => isChosen(key)));
}

/** A watched volume that a namespace's list lacks may have been bound in another. */
export async function withMoved(reader: Reader, view: ProtectionView): Promise<ProtectionView> {
  const { scope, memory, found } = view;
  const missing = pick(memory.volumes, (name) => scope.volumes === 'all' && !found.has(name));
  const names = Object.keys(missing).filter((name) => !missing[name]?.isPurgeDue);
  const volumes = await pMap(names, (name) => reader.get('PersistentVolume', '', name), {
    concurrency: 8,
  });
  const moved = volumes.flatMap((volume) => volume?.metadata.name ?? []);
  return { ...view, found: new Set([...found, ...moved]) };
}

/** What has become of the volumes that were watched, and which are to be from now on. */
export function watchVolumes(
  view: ProtectionView,
  { actions }: Decision,
  deletes: Memory['deletes'],
): Required<Pick<Decision, 'notices' | 'remember'>> {
  const { scope, memory, found } = view;
  const purged = new Set(
    actions.flatMap(({ reason, write }) =>
      reason === 'VolumePurged' ? write.object.metadata.name : [],
    ),
  );
  const watched = [...view.volumes].flatMap(
    ([name, { volume, state, record }]): [string, Watched][] => {
      const isPurgeDue = state === 'purging' || purged.has(name) || undefined;
      return recordOf(volume)
        ? [[name, { claim: record.claim.name, handle: handleOf(volume), isPurgeDue }]]
        : [];
    },
  );
  const looked = new Set(
    scope.volumes === 'all' ? Object.keys(memory.volumes ?? {}) : scope.volumes,
  );
  const uids = new Set([...view.volumes.values()].map(({ volume }) => volume.metadata.uid));
  const before = {
    ...noMemory,
    deletes: memory.deletes,
    volumes: pick(memory.volumes, (name) => looked.has(name)),
    // The protective writes come before the memory is saved, so these are on their volumes by then.
    terms: pick(memory.terms, (uid) => scope.volumes === 'all' || uids.has(uid)),
  };
  // A deleted volume's disk may have moved to a second one.
  const disks = [...view.volumes.values(), ...view.claims.values()];
  const handles = new Set(disks.flatMap((disk) => ifKnown(disk.volume) ?? []).map(handleOf));
  const hasMoved = ({ handle, isPurgeDue }: Watched): boolean =>
    !!handle && !isPurgeDue && handles.has(handle);
  return {
    notices: Object.entries(before.volumes).flatMap(([name, one]) =>
      found.has(name) || hasMoved(one) ? [] : gone(name, one, scope.namespace),
    ),
    remember: remembering(
      before,
      { ...noMemory, deletes, volumes: Object.fromEntries(watched) },
      scope.namespace,
    ),
  };
}
