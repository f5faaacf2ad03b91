import { createHash } from 'node:crypto';
import type * as z from 'zod';
import { statePrefix } from '../../../events/names.ts';
import { tryJson, valueAt } from './json.ts';
import type { Manifest } from './objects.ts';
import { setMetadata } from './writes.ts';

/** An unreadable record is not an absent one: it must never lead to a write. */
export type Reading<Value> =
  | { state: 'absent' }
  | { state: 'present'; value: Value }
  | { state: 'unreadable'; problem: string };

/** Reads versioned JSON that kubetender stored in a cluster. */
export function parseRecord<Value>(
  text: string | undefined,
  schema: z.ZodType<Value>,
): Reading<Value> {
  return readStored(text === undefined ? undefined : (tryJson(text) ?? null), schema);
}

/** The same for JSON that is parsed already, such as a chore's memory. */
export function readStored<Value>(json: unknown, schema: z.ZodType<Value>): Reading<Value> {
  if (json === undefined) return { state: 'absent' };
  const result = schema.safeParse(json);
  if (result.success) return { state: 'present', value: result.data };
  const version = valueAt(json, 'version');
  const isNewer =
    typeof version === 'number' && result.error.issues.some(({ path }) => path[0] === 'version');
  const problem = isNewer
    ? `has version ${version}, which this kubetender does not know`
    : 'is damaged';
  return { state: 'unreadable', problem };
}

type Annotated = Pick<Manifest, 'metadata'>;

/** A record in one annotation under `state.kubetender.io/`. */
export interface RecordType<Value> {
  annotation: string;
  /** The value is shared with other readers of the same text, and must not be changed. */
  read(object: Annotated): Reading<Value>;
  /** Stores the record on a draft, or removes it if `value` is undefined. */
  write(draft: Annotated, value: Value | undefined): void;
}

const readingsKept = 256;

export function defineRecord<Value extends { version: number }>(
  name: string,
  schema: z.ZodType<Value>,
): RecordType<Value> {
  const annotation = statePrefix + name;
  // A decision reads the record of one object many times over.
  const recent = new Map<string | undefined, Reading<Value>>();
  return {
    annotation,
    read({ metadata }) {
      const text = metadata.annotations?.[annotation];
      const reading = recent.get(text) ?? parseRecord(text, schema);
      if (recent.size >= readingsKept) recent.clear();
      recent.set(text, reading);
      return reading;
    },
    // Parsing puts the fields in the schema's order, so equal records are equal text.
    write: (draft, value) =>
      setMetadata(draft, 'annotations', annotation, value && JSON.stringify(schema.parse(value))),
  };
}

export function valueOf<Value>(reading: Reading<Value>): Value | undefined {
  return reading.state === 'present' ? reading.value : undefined;
}

/** Stands for a text in a record. Short, so that a ledger holds tens of thousands within its megabyte. */
export function shortHash(text: string): string {
  return createHash('sha256').update(text).digest('base64url').slice(0, 12);
}
