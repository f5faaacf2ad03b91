import * as z from 'zod';
import { settingPrefix } from '../../../../events/names.ts';
import type { Claim, Manifest, StatefulSet } from '../../kubernetes/objects.ts';
import { defineRecord, valueOf } from '../../kubernetes/records.ts';
import { setMetadata } from '../../kubernetes/writes.ts';
import { replicasOf } from '../../workloads/workload.ts';
import { hasTermSettings } from '../terms.ts';
import { isInRange, membershipsAmong, type Membership } from './membership.ts';
import { claimSettingsOn } from './origin.ts';

// A set that `restore` makes from a copy may have settings, a policy and a size that were changed after
// the copy. They are nobody's fresh word, so they weaken no terms at once, and remove no claim.

const oldCopySchema = z.object({
  version: z.literal(1),
  settings: z.record(z.string(), z.string()),
  replicas: z.number(),
});

/** It is written with the set, so it cannot name its UID. */
export const oldCopyRecord = defineRecord('old-copy', oldCopySchema);

/** Turns collection and teardown off on the draft of a set or a Namespace. Returns what it has changed, in words. */
export function stopRemovals(draft: Pick<Manifest, 'metadata'>): string[] {
  const keys = ['collect-claims', 'teardown']
    .map((key) => settingPrefix + key)
    .filter((key) => (draft.metadata.annotations?.[key] ?? 'disabled') !== 'disabled');
  for (const key of keys) setMetadata(draft, 'annotations', key, 'disabled');
  return keys.map((key) => `${key}=disabled`);
}

function retainClaims(draft: StatefulSet): string[] {
  const policy = draft.spec?.persistentVolumeClaimRetentionPolicy ?? {};
  const fields = (['whenDeleted', 'whenScaled'] as const).filter(
    (field) => policy[field] === 'Delete',
  );
  for (const field of fields) policy[field] = 'Retain';
  return fields.map((field) => `${field}: Retain`);
}

/**
 * Makes the draft of a set harmless to the claims that are `living` or `restored`, and returns what it has
 * changed, in words. A Delete stands only if the set went alone, and all its claims went with it.
 */
export function disarmOldCopy(
  draft: StatefulSet,
  { living, restored, wentAlone }: { living: string[]; restored: string[]; wentAlone: boolean },
): string[] {
  const membershipsOf = membershipsAmong([draft]);
  const hasLeftover = [...living, ...restored]
    .flatMap(membershipsOf)
    .some((one) => !isInRange(one));
  const isBorneOut = wentAlone && !hasLeftover && living.flatMap(membershipsOf).length === 0;
  const changes = [...(isBorneOut ? [] : retainClaims(draft)), ...stopRemovals(draft)];
  noteOldCopy(draft, hasLeftover);
  return changes;
}

function noteOldCopy(draft: StatefulSet, hasLeftover: boolean): void {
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
