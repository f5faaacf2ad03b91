import { fieldManager } from '../shared/kubernetes/cluster.ts';
import { isRecord, valueAt } from '../shared/kubernetes/json.ts';
import { selectorKeys } from '../shared/kubernetes/selectors.ts';
import { asManagedFields, type Writer } from '../shared/kubernetes/writers.ts';
import { copyOf } from '../shared/kubernetes/writes.ts';
import { editsBetween, type Edits } from './labels.ts';
import { selectorIn, templateIn, type Subject } from './objects.ts';

/** `claimed` are the keys that the manager gets if they are added, whether or not it loses one. */
function renameLabels(owned: unknown, edits: Edits, claimed: string[]): void {
  if (!isRecord(owned)) return;
  const changes = Object.entries(edits);
  const lost = changes.filter(([key, edit]) => edit.after === undefined && `f:${key}` in owned);
  for (const [key] of lost) Reflect.deleteProperty(owned, `f:${key}`);
  for (const [key, { before }] of changes)
    if (before === undefined && (lost.length > 0 || claimed.includes(key))) owned[`f:${key}`] = {};
}

/**
 * The managers of `before`, for the labels of `after`. An added label goes to whoever owned one that
 * was removed beside it or, if it joins the selector, to the selector's owner. Any other gets no
 * owner, because the next apply would remove a label that it owns and does not mention.
 */
export function renamedOwnership(before: Subject, after: Subject): Writer[] {
  const own = editsBetween(before.metadata.labels, after.metadata.labels);
  const pods = editsBetween(
    templateIn(before).metadata?.labels,
    templateIn(after).metadata?.labels,
  );
  const entries = copyOf(before.metadata.managedFields ?? []);
  for (const { fieldsV1 } of entries) {
    const spec = valueAt(fieldsV1, 'f:spec');
    const claimed = valueAt(spec, 'f:selector') ? selectorKeys(selectorIn(after)) : [];
    renameLabels(valueAt(fieldsV1, 'f:metadata', 'f:labels'), own, claimed);
    renameLabels(valueAt(spec, 'f:template', 'f:metadata', 'f:labels'), pods, claimed);
  }
  return entries;
}

function union(one: unknown, other: unknown): object {
  const merged = isRecord(one) ? { ...one } : {};
  for (const [key, value] of Object.entries(isRecord(other) ? other : {})) {
    const known = merged[key];
    merged[key] = isRecord(known) && isRecord(value) ? union(known, value) : value;
  }
  return merged;
}

/**
 * Gives the recorded managers back what the relabel's own writes took from them, and keeps what
 * others have written since. Without this, their next server-side apply would conflict.
 */
export function restoredOwnership(recorded: Writer[] = [], live: Writer[] = []): Writer[] {
  const identityOf = ({ manager, operation, subresource }: Writer): string =>
    [manager, operation, subresource].join(' ');
  const entries = new Map(recorded.map((entry) => [identityOf(entry), entry]));
  for (const entry of live) {
    if (entry.manager === fieldManager) continue;
    const known = entries.get(identityOf(entry));
    entries.set(identityOf(entry), { ...entry, fieldsV1: union(known?.fieldsV1, entry.fieldsV1) });
  }
  return asManagedFields([...entries.values()]);
}
