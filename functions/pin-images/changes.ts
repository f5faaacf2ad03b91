import type { Pod } from '../shared/kubernetes/objects.ts';
import { podSpecOf } from '../shared/workloads/admission.ts';
import type { Workload } from '../shared/workloads/workload.ts';
import { anyName, imageFields, setField } from '../shared/pins/fields.ts';
import { pinsRecord, withPins, type Pins } from '../shared/pins/record.ts';
import type { Group, Target } from '../shared/pins/targets.ts';

export interface Change {
  target: Target;
  value: string;
}

/** What must be written for a whole group to have one digest. The user's spelling stays. */
export function changesFor({ targets }: Group, digest: string): Change[] {
  return targets
    .filter(({ standing }) => standing === 'open' || standing === 'ours')
    .map((target) => ({ target, value: `${target.reference.bare}@${digest}` }))
    .filter(({ target, value }) => target.standing === 'open' || value !== target.field.value);
}

/** Makes the changes in a draft, and brings its record into line with what is then in place. */
export function applyChanges(
  draft: Workload | Pod,
  record: Pins | undefined,
  targets: Target[],
  changes: Change[],
): void {
  const spec = podSpecOf(draft);
  const known = new Map(targets.map((target) => [target.field.id, target]));
  const changed = new Map(changes.map(({ target, value }) => [target.field.id, value]));
  for (const { target, value } of changes) setField(spec, target.field, value);

  const pins: Record<string, string> = {};
  for (const { id, value } of imageFields(spec, anyName)) {
    const standing = known.get(id)?.standing;
    const before = record?.pins[id];
    if (changed.has(id) || standing === 'ours' || before === value) pins[id] = value;
    // While a field waits for its digest, its entry says which one it had.
    else if (before && (standing === 'open' || standing === 'undone')) pins[id] = before;
  }
  pinsRecord.write(draft, withPins(record, pins));
}
