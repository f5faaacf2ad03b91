import * as z from 'zod';
import { day } from '../../../../events/duration.ts';
import type { Claim, KubeObject } from '../../kubernetes/objects.ts';
import { defineRecord, valueOf } from '../../kubernetes/records.ts';
import { levelSchema } from '../terms.ts';
import { causeSchema } from '../volume/record.ts';
import { guardRecord } from './guard.ts';
import { originRecord } from './origin.ts';

/** In milliseconds, with the place that gave it. */
const timeSchema = z.object({ length: z.number().min(0), by: levelSchema });

const timesSchema = z.object({ grace: timeSchema, 'undo-window': timeSchema });

export type Times = z.infer<typeof timesSchema>;

const markSchema = z.object({
  version: z.literal(1),
  uid: z.string(),
  since: z.iso.datetime(),
  cause: causeSchema,
  /** The UID of the set that the cause is about. Another set or cause starts the grace afresh. */
  set: z.string().optional(),
  /** Of a deleted set's claim: the API server's history showed that Delete was the set's last policy. */
  isPolicyProved: z.literal(true).optional(),
  times: timesSchema.optional(),
});

/** Says that a claim is to be quarantined, why, and since when. */
export type Mark = z.infer<typeof markSchema>;

export const markRecord = defineRecord('orphaned', markSchema);

export function markOf(claim: KubeObject): Mark | undefined {
  const mark = valueOf(markRecord.read(claim));
  return mark?.uid === claim.metadata.uid ? mark : undefined;
}

const holdSchema = z.object({
  version: z.literal(1),
  uid: z.string(),
  set: z.string(),
  setUid: z.string(),
  /** The stop's own, so that a write decided for an earlier stop meets a conflict. */
  since: z.iso.datetime(),
  /** Release 0.1.0 made the set an owner of the claim. That reference is taken off again. */
  given: z.literal(true).optional(),
  /** The set owned the claim when the teardown began, so its policy would have deleted it. */
  wasOwned: z.literal(true).optional(),
});

/** Says that a teardown guards a claim. It leads a sweep to the guard when the set is gone. */
export type TeardownHold = z.infer<typeof holdSchema>;

export const teardownHoldRecord = defineRecord('teardown-hold', holdSchema);

export function teardownHoldOf(claim: KubeObject): TeardownHold | undefined {
  const hold = valueOf(teardownHoldRecord.read(claim));
  return hold?.uid === claim.metadata.uid ? hold : undefined;
}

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

export const claimRecords = [
  originRecord,
  guardRecord,
  markRecord,
  teardownHoldRecord,
  restoredRecord,
];
