import type { Context } from '../../../../functions/shared/chores/chore.ts';
import { refOf, type Volume } from '../../../../functions/shared/kubernetes/objects.ts';
import { blockerOf, wordsFor } from '../../../../functions/shared/storage/blockers.ts';
import { costOf, type Pricing } from '../../../../functions/shared/storage/cost.ts';
import type { VolumeFacts } from '../../../../functions/shared/storage/facts.ts';
import { policyOf, recordOf } from '../../../../functions/shared/storage/volume/record.ts';
import { amountsOf, type StorageEntry } from './entry.ts';
import { keepOf } from './kept.ts';
import { ownershipOf } from '../../../../functions/shared/storage/owner.ts';

/** Whether a volume has no claim, and is not in quarantine either. */
export function isLoose(volume: Volume): boolean {
  return (
    ['Released', 'Failed', 'Available'].includes(volume.status?.phase ?? '') && !recordOf(volume)
  );
}

/** The command that ends a volume's cost, unless it would refuse. */
export function collectCommandFor(facts: VolumeFacts, context: Context): string[] | undefined {
  const { volume, record } = facts;
  if (blockerOf('collect', facts, context, ['unknown'])) return undefined;
  const namespace = volume.spec?.claimRef ? [] : ['-n', record.claim.namespace];
  const flag = policyOf(volume) === 'Retain' ? ['--purge-retained'] : [];
  return ['kubetender', 'collect', `pv/${volume.metadata.name}`, ...namespace, ...flag];
}

/** Without `look`, the claims may not be read, and it is not known what may still want the volume. */
export function looseVolumeEntry(
  volume: Volume,
  cluster: string,
  pricing: Pricing,
  look?: { facts: VolumeFacts; context: Context },
): StorageEntry {
  const { metadata, spec, status } = volume;
  const { namespace = '', name: claim } = spec?.claimRef ?? {};
  const isAvailable = status?.phase === 'Available';
  const cause = isAvailable
    ? 'no claim has taken it'
    : `its claim is gone, and its reclaim policy is ${policyOf(volume)}`;
  const blocker = look && blockerOf('collect', look.facts, look.context, ['unknown']);
  return {
    cluster,
    since: status?.lastPhaseTransitionTime ?? null,
    ...ownershipOf([metadata], claim ? look?.facts.namespace?.metadata : undefined, pricing.config),
    labels: metadata.labels,
    object: refOf(volume),
    state: isAvailable ? 'available' : 'released',
    ...amountsOf(costOf(volume, pricing)),
    why: blocker ? `${cause}; ${wordsFor(blocker)}` : cause,
    namespace,
    claim,
    isKept: look && keepOf(look.facts, look.context) && true,
    fix: look && collectCommandFor(look.facts, look.context),
  };
}
