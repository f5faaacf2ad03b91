import * as z from 'zod';
import { objectChangedSchema } from './bus.ts';

const user = z.object({ username: z.string().optional() });

/** A completed write in the API server's audit log, reduced to the fields that kubetender reads. */
export const auditedWriteSchema = z.object({
  verb: objectChangedSchema.shape.verb,
  requestURI: z.string(),
  requestReceivedTimestamp: z.unknown().optional(),
  user,
  impersonatedUser: user.optional(),
  objectRef: z.object({
    apiGroup: z.string().optional(),
    resource: z.string(),
    subresource: z.string().optional(),
    namespace: z.string().max(63).optional(),
    name: z.string().max(253).optional(),
  }),
  // Bodies are missing at lower audit levels and from cut entries, and a patch may be an array.
  requestObject: z.unknown().optional(),
  responseObject: z.unknown().optional(),
});

export type AuditedWrite = z.infer<typeof auditedWriteSchema>;

/** What the audit webhook posts. Items are checked one by one, so that a bad one costs no other. */
export const eventListSchema = z.object({
  kind: z.literal('EventList'),
  items: z.array(z.unknown()).nullable(),
});

/** What a CloudWatch Logs subscription invokes a function with: base64 of a gzipped batch. */
export const subscriptionEventSchema = z.object({ awslogs: z.object({ data: z.string() }) });

export const logBatchSchema = z.object({
  messageType: z.string(),
  logGroup: z.string(),
  logStream: z.string(),
  logEvents: z.array(z.object({ message: z.string() })),
});
