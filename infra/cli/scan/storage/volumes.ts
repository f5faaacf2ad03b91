import { whyVolumeStays } from '../../../../functions/collect-claims/collect/volume.ts';
import type { View } from '../../../../functions/collect-claims/read.ts';
import type { Context } from '../../../../functions/shared/chores/chore.ts';
import { refOf, type Volume } from '../../../../functions/shared/kubernetes/objects.ts';
import { costOf, type Pricing } from '../../../../functions/shared/storage/cost.ts';
import { policyOf, recordOf } from '../../../../functions/shared/storage/volume/record.ts';
import { amountsOf, type StorageEntry } from './entry.ts';
import { ownershipOf } from './owner.ts';

/** Whether a volume has no claim, and is not in quarantine either. */
export function isLoose(volume: Volume): boolean {
  return (
    ['Released', 'Failed', 'Available'].includes(volume.status?.phase ?? '') && !recordOf(volume)
  );
}

/** The command that ends a volume's cost, unless it would refuse. */
export function collectCommandFor(
  volume: Volume,
  view: View,
  context: Context,
): string[] | undefined {
  if (whyVolumeStays(volume, view, context)) return undefined;
  const home = volume.spec?.claimRef ? [] : ['-n', view.namespace];
  const flag = policyOf(volume) === 'Retain' ? ['--purge-retained'] : [];
  return ['kubetender', 'collect', `pv/${volume.metadata.name}`, ...home, ...flag];
}

/** Without `look`, the claims may not be read, and it is not known what may still want the volume. */
export function looseVolumeEntry(
  volume: Volume,
  cluster: string,
  pricing: Pricing,
  look?: { view: View; context: Context },
): StorageEntry {
  const { metadata, spec, status } = volume;
  const { namespace = '', name: claim } = spec?.claimRef ?? {};
  const isAvailable = status?.phase === 'Available';
  const cause = isAvailable
    ? 'no claim has taken it'
    : `its claim is gone, and its reclaim policy is ${policyOf(volume)}`;
  const hold = look && whyVolumeStays(volume, look.view, look.context);
  return {
    cluster,
    since: status?.lastPhaseTransitionTime ?? null,
    ...ownershipOf([metadata], claim ? look?.view.home?.metadata : undefined, pricing.config),
    object: refOf(volume),
    state: isAvailable ? 'available' : 'released',
    ...amountsOf(costOf(volume, pricing)),
    why: hold ? `${cause}; ${hold}` : cause,
    namespace,
    claim,
    fix: look && collectCommandFor(volume, look.view, look.context),
  };
}
