import { isDeepStrictEqual } from 'node:util';
import { isRecord } from './json.ts';
import type { KubeObject, Manifest, OwnerReference } from './objects.ts';

export type MergePatch = Record<string, unknown>;

/** One change to one object. `object` is the object as it was read: it guards the write. */
export type Write =
  /** RBAC can limit a create to one name only if it is made `byApply`. */
  | { verb: 'create'; object: Manifest; byApply?: boolean }
  | { verb: 'patch'; object: KubeObject; patch: MergePatch }
  | { verb: 'delete'; object: KubeObject; propagation?: 'Background' | 'Foreground' | 'Orphan' };

/** The JSON merge patch from one value to another. Arrays are replaced whole. */
export function mergePatchOf(before: object, after: object): MergePatch {
  const patch: MergePatch = {};
  const old: Record<string, unknown> = { ...before };
  const next: Record<string, unknown> = { ...after };
  for (const field of new Set([...Object.keys(old), ...Object.keys(next)])) {
    const from = old[field];
    const to = next[field];
    if (isRecord(from) && isRecord(to)) {
      const inner = mergePatchOf(from, to);
      if (Object.keys(inner).length > 0) patch[field] = inner;
    } else if (!isDeepStrictEqual(from, to)) {
      patch[field] = to ?? null;
    }
  }
  return patch;
}

function isPlain(value: unknown): value is Record<string, unknown> {
  return isRecord(value) && !('toJSON' in value);
}

/** What going through JSON text would give, several times faster where it is JSON already. */
function copyJson(value: unknown): unknown {
  if (typeof value === 'string' || typeof value === 'boolean' || value === undefined) return value;
  if (Array.isArray(value)) return value.map((item) => copyJson(item) ?? null);
  // Assigning to `__proto__` would not make a field.
  if (!isPlain(value) || Object.hasOwn(value, '__proto__'))
    return Number.isInteger(value) ? value : JSON.parse(JSON.stringify(value));
  const copy: Record<string, unknown> = {};
  for (const field in value) {
    if (value[field] !== undefined) copy[field] = copyJson(value[field]);
  }
  return copy;
}

/** A deep copy that leaves out undefined fields, as the wire does. */
export function copyOf<Value extends object>(value: Value): Value {
  return copyJson(value) as Value;
}

/** If true, the two are the same on the wire. */
function isUnchanged(before: unknown, after: unknown): boolean {
  if (before === after) return true;
  if (Array.isArray(before) && Array.isArray(after))
    return before.length === after.length && before.every((one, at) => isUnchanged(one, after[at]));
  return isPlain(before) && isPlain(after) && haveSameFields(before, after);
}

function haveSameFields(before: Record<string, unknown>, after: Record<string, unknown>): boolean {
  for (const field in before) if (!isUnchanged(before[field], after[field])) return false;
  for (const field in after) if (!Object.hasOwn(before, field)) return false;
  return true;
}

/** The patch that makes the same changes as `change` makes to a copy; undefined if it makes none. */
export function edit<Object extends KubeObject>(
  object: Object,
  change: (draft: Object) => void,
): (Write & { verb: 'patch' }) | undefined {
  const draft = copyOf(object);
  change(draft);
  // At rest, every object of a sweep ends here.
  if (isUnchanged(object, draft)) return undefined;
  const patch = mergePatchOf(copyOf(object), copyOf(draft));
  return Object.keys(patch).length > 0 ? { verb: 'patch', object, patch } : undefined;
}

/** Sets an annotation or a label on a draft, or removes it if `value` is undefined. */
export function setMetadata(
  draft: Pick<Manifest, 'metadata'>,
  field: 'annotations' | 'labels',
  key: string,
  value: string | undefined,
): void {
  const current = draft.metadata[field];
  if (value !== undefined) draft.metadata[field] = { ...current, [key]: value };
  else if (current) Reflect.deleteProperty(current, key);
}

export function setOwners(draft: Pick<Manifest, 'metadata'>, owners: OwnerReference[]): void {
  draft.metadata.ownerReferences = owners.length > 0 ? owners : undefined;
}
