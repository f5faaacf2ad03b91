import { collectClaims } from '../../../../functions/collect-claims/chore.ts';
import type { View } from '../../../../functions/collect-claims/read.ts';
import {
  nothingDue,
  type Context,
  type Decision,
} from '../../../../functions/shared/chores/chore.ts';
import { readUsersOf } from '../../../../functions/shared/storage/read.ts';
import { snapshots } from '../../../../functions/shared/storage/users.ts';
import { is, namespaceRef, type Volume } from '../../../../functions/shared/kubernetes/objects.ts';
import { readPricing } from '../../../../functions/shared/storage/cost.ts';
import { keysIn } from '../keys.ts';
import { lookAt, type Surveyor } from '../surveyor.ts';
import { describeClaims } from './claims.ts';
import type { ClaimLine, StorageEntry } from './entry.ts';
import { snapshotEntries } from './snapshots.ts';
import { exposureOf, type Exposure } from './unprotected.ts';
import { isLoose, looseVolumeEntry } from './volumes.ts';

export interface StorageSurvey {
  /** What `collect-claims` sees, and makes of it. */
  view?: View;
  decision: Decision;
  storage: StorageEntry[];
  claims: ClaimLine[];
  exposures: Exposure[];
}

/** Adds what the chore has no need to read: every claim's volume, and who asks for a loose one. */
async function widen(
  view: View,
  volumes: Volume[],
  { inventory: { reader } }: Surveyor,
  context: Context,
): Promise<void> {
  const byName = new Map(volumes.map((volume) => [volume.metadata.name, volume]));
  for (const facts of view.claims.values())
    facts.volume ??= byName.get(facts.claim.spec?.volumeName ?? '');
  const names = volumes.filter(isLoose).flatMap(({ spec }) => spec?.claimRef?.name ?? []);
  if (names.length > 0)
    view.users = await readUsersOf(reader, view, [...view.searched, ...names], context);
}

/** All the storage of one namespace, or with '' the volumes that never had a claim. */
export async function storageIn(
  namespace: string,
  surveyor: Surveyor,
  now: Date,
  listed?: 'unwanted' | 'all',
): Promise<StorageSurvey> {
  const { name, config, inventory } = surveyor;
  const { reader } = inventory;
  const found = await inventory.subjects({ kind: 'PersistentVolume' }, namespace);
  const volumes = found.filter((object) => is('PersistentVolume', object));
  const loose = volumes.filter(isLoose);
  const taken = namespace ? await reader.listCustom(snapshots, namespace) : [];
  const keys = namespace ? await keysIn(namespace, collectClaims, inventory, config) : [];
  const nothing = { decision: nothingDue, storage: [], claims: [], exposures: [] };
  if (keys.length + loose.length + taken.length === 0) return nothing;

  const pricing = await readPricing(reader, config, volumes);
  // `collect` looks after a volume without a claim from the namespace that it is given.
  const key = namespaceRef(namespace || 'default');
  const seen = await lookAt(collectClaims, key, surveyor, now, async (context) => {
    const view = { ...(await collectClaims.read(key, reader, context)), pricing };
    const decision = collectClaims.decide(view, context);
    await widen(view, volumes, surveyor, context);
    const storage = loose.map((one) => looseVolumeEntry(one, name, pricing, { view, context }));
    if (!namespace) return { ...nothing, storage };

    const described = await describeClaims(view, surveyor, context, listed);
    return {
      view,
      decision,
      storage: [
        ...described.flatMap(({ entry }) => entry ?? []),
        ...storage,
        ...snapshotEntries(taken, view, surveyor),
      ],
      claims: listed ? described.map(({ line }) => line) : [],
      exposures: exposureOf(view),
    };
  });
  return seen ?? { ...nothing, storage: loose.map((one) => looseVolumeEntry(one, name, pricing)) };
}
