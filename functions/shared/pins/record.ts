import * as z from 'zod';
import { defineRecord } from '../kubernetes/records.ts';

const pinsSchema = z.object({
  version: z.literal(1),
  /** By field: the value that kubetender wrote. A pin is ours while the field still equals it. */
  pins: z.record(z.string(), z.string()),
  /** Values that we wrote before, newest first. A rollback can bring one back without its record. */
  earlier: z.array(z.string()).optional(),
  /** The generation that the chore last pinned. It tells one write from the next. */
  generation: z.number().optional(),
});

export type Pins = z.infer<typeof pinsSchema>;

/** It is on the workload, not in the pod template, so that changing it restarts nothing. */
export const pinsRecord = defineRecord('pins', pinsSchema);

/** As many revisions as Kubernetes keeps by default. */
const mostEarlier = 10;

/** The record once `pins` are the ones in place. */
export function withPins(record: Pins | undefined, pins: Record<string, string>): Pins | undefined {
  const values = Object.values(pins);
  if (values.length === 0) return undefined;
  const earlier = [...new Set([...Object.values(record?.pins ?? {}), ...(record?.earlier ?? [])])]
    .filter((value) => !values.includes(value))
    .slice(0, mostEarlier);
  return { ...record, version: 1, pins, earlier: earlier.length > 0 ? earlier : undefined };
}
