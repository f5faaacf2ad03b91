import type { Operation } from '../../chores/chore.ts';
import { isKnown } from '../../kubernetes/known.ts';
import { describe, isOwnedBy, isTerminating, type Volume } from '../../kubernetes/objects.ts';
import { managerOf } from '../../workloads/managers.ts';
import { isScratch } from '../claim/terms.ts';
import { ownVolumeOf, type ClaimFacts, type VolumeFacts } from '../facts.ts';
import { outlastsClaim } from '../hold/read.ts';
import {
  isBoundPair,
  isReleased,
  isVolumeOf,
  ownPolicyOf,
  policyOf,
  recordOf,
  volumeRecord,
  type VolumeRecord,
} from './record.ts';

// Whether a volume could bring its claim back. The table of blockers asks this.

/** Outside the hold's policy, nothing keeps a sync from taking Retain off again. */
function whyRetainWouldNotLast(volume: Volume): string | undefined {
  const manager = managerOf(volume);
  if (manager?.type !== 'gitops' || ownPolicyOf(volume) === 'Retain') return undefined;
  return `is managed by ${manager.name}, which would take Retain off again. Make it Retain there`;
}

/** Completes "The volume …". */
function flawOfBound(
  volume: Volume,
  { claim, namespace }: ClaimFacts,
  operation: Operation,
): string | undefined {
  const record = recordOf(volume);
  // Such a volume goes once it is released, whatever its reclaim policy.
  if (isTerminating(volume)) return 'is being deleted';
  if (volumeRecord.read(volume).state === 'unreadable') return 'has a record that cannot be read';
  if (record && (record.restore ?? record.claim.uid !== claim.metadata.uid))
    return 'is part of a restore. Finish that first';
  if (operation !== 'teardown') return whyRetainWouldNotLast(volume);
  return namespace && isOwnedBy(volume, namespace) ? 'is owned by the namespace' : undefined;
}

function needsNoUndo(facts: ClaimFacts, operation: Operation): boolean {
  return operation === 'teardown' && isScratch(facts);
}

/** A deleted claim stays Bound, but its volume may be reserved for its successor already. A deleted volume stays only if it is held. */
function isGivingWay({ claim, cluster }: ClaimFacts, volume: Volume): boolean {
  const isHeld = policyOf(volume) !== 'Retain' && outlastsClaim(volume, cluster.hold);
  return isTerminating(claim) && (!isTerminating(volume) || isHeld);
}

export function flawOfClaim(facts: ClaimFacts, operation: Operation): string | undefined {
  const { claim, volume } = facts;
  if (!isKnown(volume) || needsNoUndo(facts, operation)) return undefined;
  if (!volume) return operation === 'collect' ? 'it has no volume to keep' : undefined;
  if (operation === 'replace' && isGivingWay(facts, volume)) return undefined;
  if (!(operation === 'teardown' ? isVolumeOf(volume, claim) : isBoundPair(volume, claim)))
    return 'it and its volume are not bound to each other';
  const flaw = flawOfBound(volume, facts, operation);
  return flaw && `${describe(volume)} ${flaw}`;
}

function flawOfUnmanaged(volume: Volume, record: VolumeRecord): string | undefined {
  const { claimRef } = volume.spec ?? {};
  if (volumeRecord.read(volume).state !== 'absent') return "its record is another volume's";
  if (claimRef && !claimRef.uid)
    return `it is reserved for PersistentVolumeClaim ${record.claim.namespace}/${record.claim.name}`;
  if (claimRef && policyOf(volume) !== 'Retain')
    return `its reclaim policy is ${policyOf(volume)}, so its provisioner is removing it`;
  const flaw = whyRetainWouldNotLast(volume);
  return flaw && `it ${flaw}`;
}

export function flawOfVolume(
  { volume, state, record }: VolumeFacts,
  operation: Operation,
): string | undefined {
  if (isTerminating(volume)) return 'it is being deleted';
  if (operation === 'purge')
    return state === 'quarantined' && isReleased(volume)
      ? undefined
      : 'it is not yet released and quarantined';
  if (state === 'unreadable') return 'its record cannot be read';
  if (state === 'purging')
    return `its reclaim policy is ${policyOf(volume)}, so its provisioner is removing it`;
  if (state === 'unmanaged') return flawOfUnmanaged(volume, record);
  return ['held', 'releasing', 'quarantined'].includes(state)
    ? undefined
    : 'it is being restored, or bound by hand';
}

/** kubetender deletes a claim only while its volume is Retain. What only takes one along may rest on the hold. */
export function hasUndo(facts: ClaimFacts, operation: Operation): boolean {
  const { claim, cluster } = facts;
  const volume = ownVolumeOf(facts);
  if (!volume || needsNoUndo(facts, operation)) return true;
  const hasCopy = recordOf(volume)?.claim.uid === claim.metadata.uid;
  if (operation === 'teardown') return hasCopy && outlastsClaim(volume, cluster.hold);
  return isTerminating(claim)
    ? outlastsClaim(volume, cluster.hold)
    : hasCopy && policyOf(volume) === 'Retain';
}
