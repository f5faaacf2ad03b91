import { parseReference, repositoryKey, tagKey, type Reference } from '../images/reference.ts';
import { valueAt } from '../kubernetes/json.ts';
import type { KubeObject } from '../kubernetes/objects.ts';
import { podSpecFieldPath } from '../rollouts/ownership.ts';
import type { Field } from './fields.ts';
import type { Pins } from './record.ts';

/**
 * - `open`: it needs a digest. It has none, or the user changed the tag in front of ours.
 * - `undone`: it would be open, but a rollback made it so.
 * - `ours`, `theirs`: who wrote its digest.
 */
export type Standing = 'open' | 'undone' | 'ours' | 'theirs';

export interface Target {
  field: Field;
  reference: Reference;
  standing: Standing;
  /** For an open target: the digest that we gave this same tag before it was applied again. */
  recorded?: string;
}

/** What is known of an object's past. */
export interface Past {
  record?: Pins;
  /** The values that we last wrote, from where replacing the object cannot erase them. */
  remembered?: string[];
  /** The image references in its other revisions. */
  history?: Reference[];
}

/** The valid references among some values. */
export function referencesIn(values: string[]): Reference[] {
  return values.map(parseReference).filter((parsed) => parsed.valid);
}

/** `kubectl rollout undo` is the one subcommand that changes a template as plain `kubectl`. */
export function wasSetByUndo(object: KubeObject, field: Field): boolean {
  const { managedFields = [] } = object.metadata;
  const undo = managedFields.filter(
    ({ manager = '', operation }) =>
      operation === 'Update' && /^(?:kubectl|oc)(?:\.exe)?$/.test(manager),
  );
  if (undo.length === 0) return false;
  const path = [...podSpecFieldPath(object.kind), ...field.fieldPath];
  const [owner, ...others] = managedFields.filter(({ fieldsV1 }) => valueAt(fieldsV1, ...path));
  return owner !== undefined && undo.includes(owner) && others.length === 0;
}

function leavesOurDigestBehind(reference: Reference, pin: string | undefined): boolean {
  const [ours] = referencesIn(pin === undefined ? [] : [pin]);
  if (!ours || ours.digest !== reference.digest || reference.tag === undefined) return false;
  return repositoryKey(ours) === repositoryKey(reference) && tagKey(ours) !== tagKey(reference);
}

function targetOf(object: KubeObject, field: Field, reference: Reference, past: Past): Target {
  const { record, remembered = [], history = [] } = past;
  const pin = record?.pins[field.id];
  const as = (standing: Standing): Target => ({ field, reference, standing });
  if (reference.digest !== undefined) {
    if (pin === field.value) return as('ours');
    // Unlike a Deployment's, the annotations of a StatefulSet or DaemonSet are not rolled back.
    if (record?.earlier?.includes(field.value) && wasSetByUndo(object, field)) return as('ours');
    if (!leavesOurDigestBehind(reference, pin)) return as('theirs');
  }
  const isSameTag = (other: Reference): boolean =>
    tagKey(other) === tagKey(reference) && ![undefined, reference.digest].includes(other.digest);
  if (history.some(isSameTag) && wasSetByUndo(object, field)) return as('undone');
  const before = referencesIn([...Object.values(record?.pins ?? {}), ...remembered]);
  return { ...as('open'), recorded: before.find(isSameTag)?.digest };
}

export interface Invalid {
  field: Field;
  problem: string;
}

export function targetsOf(
  object: KubeObject,
  fields: Field[],
  past: Past,
): { targets: Target[]; invalid: Invalid[] } {
  const targets: Target[] = [];
  const invalid: Invalid[] = [];
  for (const field of fields) {
    const parsed = parseReference(field.value);
    if (parsed.valid) targets.push(targetOf(object, field, parsed, past));
    else invalid.push({ field, problem: parsed.problem });
  }
  return { targets, invalid };
}

/** The targets that name one tag, in whatever spelling. They get one digest. */
export interface Group {
  /** The tag, without a digest. */
  tag: Reference;
  targets: Target[];
  /** The digest that the tag already has in this workload, or had before it was applied again. */
  held?: string;
  /** Whether the user wrote `held`, so that it never moves. */
  isAnchored: boolean;
}

export function groupsOf(targets: Target[]): Group[] {
  const byTag = new Map<string, [Target, ...Target[]]>();
  for (const target of targets) {
    const { reference, standing, field } = target;
    // `api@sha256:…` says nothing about `api:latest`.
    const key = standing === 'theirs' && !reference.tag ? field.value : tagKey(reference);
    const members = byTag.get(key);
    if (members) members.push(target);
    else byTag.set(key, [target]);
  }
  return [...byTag.values()].map((members) => {
    const digestOf = (wanted: Standing): string | undefined =>
      members.find(({ standing }) => standing === wanted)?.reference.digest;
    const anchor = digestOf('theirs');
    return {
      tag: { ...members[0].reference, digest: undefined },
      targets: members,
      held: anchor ?? digestOf('ours') ?? members.find(({ recorded }) => recorded)?.recorded,
      isAnchored: anchor !== undefined,
    };
  });
}

export function isOpen({ standing }: Target): boolean {
  return standing === 'open';
}
