import * as z from 'zod';
import { day } from '../../../../events/duration.ts';
import type { Claim, KubeObject } from '../../kubernetes/objects.ts';
import { defineRecord, valueOf } from '../../kubernetes/records.ts';

const restoredSchema = z.object({
  version: z.literal(1),
  at: z.iso.datetime(),
  awaitsUse: z.literal(true).optional(),
  /** The name of its volume, which tells this claim from a copy of its manifest. */
  volume: z.string().optional(),
});

export type Restored = z.infer<typeof restoredSchema>;

/** On a claim that was brought back. It is written with the claim, so it cannot name its UID. */
export const restoredRecord = defineRecord('restored', restoredSchema);

/** Whether a restore has given a claim the volume that it has. */
export function isRestored(claim: Claim | undefined): claim is Claim {
  const volume = claim && valueOf(restoredRecord.read(claim))?.volume;
  return volume !== undefined && volume === claim?.spec?.volumeName;
}

/**
 * A claim that has taken a deleted one's name passes for empty only for a day, and only on a new disk.
 * A provisioner names a volume after the UID of the claim that it is for.
 */
export function hasOwnData({ metadata, spec = {}, status }: Claim, now: Date): boolean {
  const age = now.getTime() - Date.parse(metadata.creationTimestamp ?? '');
  const isNew = spec.volumeName?.includes(metadata.uid.slice(0, 8)) && !spec.dataSourceRef;
  return status?.phase === 'Bound' && (age >= day || !isNew);
}

/** Whatever kept a claim from collection may have gone with its delete: an opt-out, an owner, its origin. */
export function awaitsUse(claim: KubeObject): boolean {
  return valueOf(restoredRecord.read(claim))?.awaitsUse === true;
}

/** Until when a restored claim is safe from collection, whatever its grace. */
export function restoredUntil(claim: KubeObject): Date | undefined {
  const record = valueOf(restoredRecord.read(claim));
  return record && new Date(Date.parse(record.at) + 7 * day);
}
