import * as z from 'zod';
import type { KubeObject } from '../../kubernetes/objects.ts';
import { defineRecord, valueOf } from '../../kubernetes/records.ts';
import { levelSchema } from '../terms.ts';
import { causeSchema } from '../volume/record.ts';
import { guardRecord } from './guard.ts';
import { originRecord } from './origin.ts';
import { restoredRecord } from './restored.ts';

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

export const claimRecords = [
  originRecord,
  guardRecord,
  markRecord,
  teardownHoldRecord,
  restoredRecord,
];
