import * as z from 'zod';
import type { Claim, StatefulSet } from '../../kubernetes/objects.ts';
import { defineRecord, valueOf } from '../../kubernetes/records.ts';
import { replicasOf } from '../../workloads/workload.ts';
import { hasTermSettings } from '../terms.ts';
import { isInRange, membershipsAmong, type Membership } from './membership.ts';
import { claimSettingsOn } from './origin.ts';

// A set that `restore` makes from a copy may have settings and a size that were changed after the copy.
// They are nobody's fresh word, so they weaken no terms at once, and orphan no claim.

const oldCopySchema = z.object({
  version: z.literal(1),
  settings: z.record(z.string(), z.string()),
  replicas: z.number(),
});

/** It is written with the set, so it cannot name its UID. */
export const oldCopyRecord = defineRecord('old-copy', oldCopySchema);

/** Notes on a draft what the copy says, if that can matter to one of the `claims` that are there or come back. */
export function noteOldCopy(draft: StatefulSet, claims: string[]): void {
  const hasLeftover = claims.flatMap(membershipsAmong([draft])).some((one) => !isInRange(one));
  if (!hasLeftover && !hasTermSettings(draft)) return;
  oldCopyRecord.write(draft, {
    version: 1,
    settings: claimSettingsOn(draft),
    replicas: replicasOf(draft),
  });
}

export function settingsOfOldCopy(membership: Membership | undefined): Record<string, string> {
  return (membership && valueOf(oldCopyRecord.read(membership.set))?.settings) ?? {};
}

/** Whether the claim was there before its set came back from a copy that has no place for it. */
export function isBeyondOldCopy({ metadata }: Claim, membership: Membership): boolean {
  const { set } = membership;
  const record = valueOf(oldCopyRecord.read(set));
  const isOlder = (metadata.creationTimestamp ?? '') <= (set.metadata.creationTimestamp ?? '');
  return record !== undefined && isOlder && !isInRange(membership, record.replicas);
}
