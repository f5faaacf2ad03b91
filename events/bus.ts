import * as z from 'zod';
import { severities } from './reasons/reason.ts';
import { choreNames } from './routing.ts';

export const eventSource = 'kubetender';

/** Names an object. The namespace of a cluster-scoped one is the empty string. */
export const objectRefSchema = z.object({
  kind: z.string().min(1).max(63),
  namespace: z.string().max(63),
  name: z.string().min(1).max(253),
  uid: z.string().optional(),
});

export type ObjectRef = z.infer<typeof objectRefSchema>;

const common = { version: z.literal(1), cluster: z.string().min(1) };

export const objectChangedSchema = z.object({
  ...common,
  object: objectRefSchema
    .omit({ uid: true })
    .partial({ name: true })
    .describe('Has no name when the write named none, as in deletecollection'),
  verb: z.enum(['create', 'update', 'patch', 'delete', 'deletecollection']),
  writer: z.string().describe('The chore that made the write, or "external"'),
  deletedBy: z
    .object({ user: z.string().max(300), at: z.iso.datetime() })
    .optional()
    .describe(
      'Of a Namespace, a StatefulSet or a claim: who asked for its delete, unless a controller did',
    ),
  claims: z
    .array(objectRefSchema.pick({ namespace: true, name: true }))
    .max(100)
    .optional()
    .describe(
      'Of a volume, or of a pod or a claim that was deleted: the PersistentVolumeClaims concerned',
    ),
});

export const sweepRequestedSchema = z.object({
  ...common,
  chore: z.enum(choreNames),
  objects: z.array(objectRefSchema).max(1000),
  since: z.iso.datetime().optional().describe('When a chore that looks again first began to wait'),
});

const outcome = {
  ...common,
  chore: z.string(),
  reason: z.string(),
  message: z.string(),
  object: objectRefSchema,
  dryRun: z.boolean(),
  fix: z
    .array(z.string())
    .optional()
    .describe('A command that mends it, undoes it or opts in, word by word'),
  details: z.record(z.string(), z.union([z.string(), z.number()])).optional(),
};

export const actionTakenSchema = z.object(outcome);

export const findingRaisedSchema = z.object({
  ...outcome,
  severity: z.enum(severities),
});

function envelope<Type extends string, Detail extends z.ZodType>(
  type: Type,
  detail: Detail,
): z.ZodObject<{ 'detail-type': z.ZodLiteral<Type>; detail: Detail }> {
  return z.object({ 'detail-type': z.literal(type), detail });
}

/** What a chore's queue carries: EventBridge's envelope, of which only these fields matter. */
export const workEventSchema = z.discriminatedUnion('detail-type', [
  envelope('Object Changed', objectChangedSchema),
  envelope('Sweep Requested', sweepRequestedSchema),
]);

export const busEventSchema = z.discriminatedUnion('detail-type', [
  ...workEventSchema.options,
  envelope('Action Taken', actionTakenSchema),
  envelope('Finding Raised', findingRaisedSchema),
]);

export type ObjectChanged = z.infer<typeof objectChangedSchema>;
export type SweepRequested = z.infer<typeof sweepRequestedSchema>;
export type ActionTaken = z.infer<typeof actionTakenSchema>;
export type FindingRaised = z.infer<typeof findingRaisedSchema>;
export type WorkEvent = z.infer<typeof workEventSchema>;
export type BusEvent = z.infer<typeof busEventSchema>;
