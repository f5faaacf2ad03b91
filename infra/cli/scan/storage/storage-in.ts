import pMap from 'p-map';
import type { ChoreName } from '../../../../events/routing.ts';
import { collectClaims } from '../../../../functions/collect-claims/index.ts';
import { protectClaims } from '../../../../functions/protect-claims/index.ts';
import type { Context, Decision } from '../../../../functions/shared/chores/chore.ts';
import { is, namespaceRef, type Volume } from '../../../../functions/shared/kubernetes/objects.ts';
import { readPricing } from '../../../../functions/shared/storage/cost.ts';
import { readDisks } from '../../../../functions/shared/storage/read.ts';
import { snapshots } from '../../../../functions/shared/storage/users.ts';
import { keysIn } from '../keys.ts';
import { lookAt, type Surveyor } from '../surveyor.ts';
import { describeClaims } from './claims.ts';
import type { ClaimLine, StorageEntry } from './entry.ts';
import { snapshotEntries } from './snapshots.ts';
import { exposureOf, type Exposure } from './unprotected.ts';
import { readStorage, type StorageView } from './view.ts';
import { isLoose, looseVolumeEntry } from './volumes.ts';

export interface StorageSurvey {
  view?: StorageView;
  /** What the chores that read all of that make of it, by their names. */
  decisions: Partial<Record<ChoreName, Decision>>;
  storage: StorageEntry[];
  claims: ClaimLine[];
  exposures: Exposure[];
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
  const taken = namespace ? await reader.listCustom(snapshots, namespace) : [];
  const keys = namespace ? await keysIn(namespace, collectClaims, inventory, config) : [];
  const [own] = await inventory.subjects({ kind: 'Namespace' }, namespace);
  const nothing = { decisions: {}, storage: [], claims: [], exposures: [] };
  if (
    keys.length + volumes.length + taken.length === 0 &&
    !(own && protectClaims.sweepKey(own, undefined, config))
  )
    return nothing;

  const seen = await lookAt(
    collectClaims,
    namespaceRef(namespace || 'default'),
    surveyor,
    now,
    async (context) => {
      if (!namespace)
        return { ...nothing, storage: await unclaimedEntries(volumes, surveyor, context) };
      const view = await readStorage(namespace, reader, context);
      const described = await describeClaims(view, surveyor, context, listed);
      const loose = [...view.volumes.values()].filter(({ volume }) => isLoose(volume));
      return {
        view,
        decisions: {
          'protect-claims': protectClaims.decide({ about: 'disks', ...view }, context),
          'collect-claims': collectClaims.decide(view, context),
        },
        storage: [
          ...described.flatMap(({ entry }) => entry ?? []),
          ...loose.map((facts) =>
            looseVolumeEntry(facts.volume, name, view.pricing, { facts, context }),
          ),
          ...snapshotEntries(taken, view, surveyor),
        ],
        claims: listed ? described.flatMap(({ line }) => line ?? []) : [],
        exposures: exposureOf(view, context),
      };
    },
  );
  if (seen) return seen;
  const pricing = await readPricing(reader, config, volumes);
  return {
    ...nothing,
    storage: volumes.filter(isLoose).map((one) => looseVolumeEntry(one, name, pricing)),
  };
}

/** `collect` looks after a volume that never had a claim from the namespace that it is given. */
async function unclaimedEntries(
  volumes: Volume[],
  { name, config, inventory: { reader } }: Surveyor,
  context: Context,
): Promise<StorageEntry[]> {
  const pricing = await readPricing(reader, config, volumes);
  return pMap(volumes.filter(isLoose), async (volume) => {
    const scope = { namespace: 'default', claims: [], volumes: [volume.metadata.name] };
    const [facts] = (
      await readDisks(reader, scope, context, { users: () => true })
    ).volumes.values();
    return looseVolumeEntry(volume, name, pricing, facts && { facts, context });
  });
}
