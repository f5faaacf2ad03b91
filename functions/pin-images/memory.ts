// What the ledger keeps about a workload whose pods the chore pins. Whoever rolls the workload back
// or replaces it also rewinds or erases its record, but not this.
import * as z from 'zod';
import { tagKey } from '../shared/images/reference.ts';
import type { KubeObject } from '../shared/kubernetes/objects.ts';
import { readStored, shortHash, type Reading } from '../shared/kubernetes/records.ts';
import { copyOf } from '../shared/kubernetes/writes.ts';
import type { Pins } from '../shared/pins/record.ts';
import type { Target } from '../shared/pins/targets.ts';

const memorySchema = z.object({
  version: z.literal(1),
  uid: z.string(),
  /** A fingerprint of the workload's tags. A deploy of another tag starts everything afresh. */
  tags: z.string(),
  /** Our pins, as last seen in place. */
  pins: z.array(z.string()),
  /** The highest generation seen in the record. */
  generation: z.number(),
  reverts: z.number(),
  /** While pins are off: the record's generation, so that one revert is counted once. */
  counted: z.number().optional(),
  /** Digests that a rollback left behind. */
  rejected: z.array(z.string()),
});

export type Memory = z.infer<typeof memorySchema>;

export function readMemory(stored: unknown, object: KubeObject): Reading<Memory> {
  const reading = readStored(stored, memorySchema);
  const isAnothers = reading.state === 'present' && reading.value.uid !== object.metadata.uid;
  return isAnothers ? { state: 'absent' } : reading;
}

function fingerprintOf(targets: Target[]): string {
  const tags = [...new Set(targets.map(({ reference }) => tagKey(reference)))].sort();
  return shortHash(tags.join());
}

/** It holds only what has been seen, never what is about to be written. */
export function nextMemory(
  before: Memory | undefined,
  object: KubeObject,
  record: Pins | undefined,
  targets: Target[],
  rolledBack: string[],
): Memory | undefined {
  const tags = fingerprintOf(targets);
  const same = before?.tags === tags ? before : undefined;
  const generation = record?.generation ?? 0;
  const isOff = targets.some(({ recorded }) => recorded !== undefined);
  // What only admission has ever pinned needs no entry.
  if (!before && generation === 0 && !isOff && rolledBack.length === 0) return undefined;

  const isRevert = isOff && (same ? same.counted !== generation : !before);
  const inPlace = targets
    .filter(({ standing }) => standing === 'ours')
    .map(({ field }) => field.value);
  return copyOf<Memory>({
    version: 1,
    uid: object.metadata.uid,
    tags,
    pins: isOff && before ? before.pins : [...new Set(inPlace)],
    generation: Math.max(same?.generation ?? 0, generation),
    reverts: (same?.reverts ?? 0) + (isRevert ? 1 : 0),
    counted: isOff ? generation : undefined,
    rejected: [...new Set([...rolledBack, ...(same?.rejected ?? [])])].sort(),
  });
}
