import { isTerminating, type Claim, type Volume } from '../../kubernetes/objects.ts';
import { managerOf } from '../../workloads/managers.ts';
import { policyOf, recordOf, volumeRecord } from './record.ts';

/** After Retain has been taken off so often, it is not set again. */
export const revertsAllowed = 3;

/** Completes "The volume …". Whatever rests on its Retain must wait while this has an answer. */
export function whyRetainWouldNotLast(volume: Volume): string | undefined {
  const record = recordOf(volume);
  const manager = managerOf(volume);
  if (manager?.type === 'gitops' && (record?.reclaimPolicy ?? policyOf(volume)) !== 'Retain')
    return `is managed by ${manager.name}, which would take Retain off again. Make it Retain there`;
  return (record?.reverts ?? 0) >= revertsAllowed
    ? 'keeps having Retain taken off again. Find out by what'
    : undefined;
}

/** Completes "The volume …": why it could not bring its claim back if that were deleted. */
export function flawOf(volume: Volume, claim: Claim): string | undefined {
  const record = recordOf(volume);
  // Such a volume goes once it is released, whatever its reclaim policy.
  if (isTerminating(volume)) return 'is being deleted';
  if (volumeRecord.read(volume).state === 'unreadable') return 'has a record that cannot be read';
  if (record && (record.restore ?? record.claim.uid !== claim.metadata.uid))
    return 'is part of a restore. Finish that first';
  return whyRetainWouldNotLast(volume);
}
