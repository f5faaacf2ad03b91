import { jsonPatch } from '../../../functions/shared/kubernetes/json-patch.ts';
import { referencesIn } from '../../../functions/shared/pins/targets.ts';
import { repositoryKey, tagKey } from '../../../functions/shared/images/reference.ts';
import { at } from '../files/parsed.ts';

/** Rendered objects, by kind and name. */
export type Rendering = Record<string, unknown>;

/** The references that are being pinned, each with its tag and its new digest. */
export type Pins = string[];

const wordsOf = (text: string): string[] => text.split(/([^\w./:@-]+)/);

function isPinOf(old: string, next: string, pins: Pins): boolean {
  const [before, after] = referencesIn([old, next]);
  if (!before || !after?.digest || repositoryKey(before) !== repositoryKey(after)) return false;
  // Some charts write the digest in place of the tag.
  if (after.tag !== undefined && tagKey(after) !== tagKey(before)) return false;
  const hasNoTag = before.tag === undefined && before.digest !== undefined;
  return referencesIn(pins.filter((pin) => pin.endsWith(after.digest ?? ''))).some((pin) =>
    hasNoTag ? repositoryKey(pin) === repositoryKey(before) : tagKey(pin) === tagKey(before),
  );
}

/** An image may stand within a flag or a configuration, so texts are compared word by word. */
function onlyGainsDigests(before: unknown, after: unknown, pins: Pins): boolean {
  if (typeof before !== 'string' || typeof after !== 'string') return false;
  const [old, next] = [wordsOf(before), wordsOf(after)];
  return (
    old.length === next.length &&
    old.every((word, index) => word === next[index] || isPinOf(word, next[index] ?? '', pins))
  );
}

/** Where two renderings differ, as JSON pointers. */
export function differences(one: Rendering, other: Rendering): string[] {
  return jsonPatch(one, other).map(({ path }) => path);
}

/**
 * The first difference that is not an image gaining the digest of its own repository and tag.
 * `unsteady` is what differs between any two renders, such as a password that a chart makes up.
 */
export function harmIn(
  before: Rendering,
  after: Rendering,
  pins: Pins,
  unsteady: string[],
): string | undefined {
  for (const pointer of differences(before, after)) {
    if (unsteady.includes(pointer)) continue;
    const path = pointer
      .split('/')
      .slice(1)
      .map((step) => step.replaceAll('~1', '/').replaceAll('~0', '~'));
    const [object, ...fields] = path;
    const isLabel = /^(?:labels|matchLabels|selector|nodeSelector)$/.test(path.at(-2) ?? '');
    if (isLabel)
      return `the label ${path.at(-1) ?? ''} of ${object ?? ''} would get the digest too, which a label cannot hold`;
    if (fields.length === 0) return `${object ?? ''} would appear or vanish`;
    if (onlyGainsDigests(at(before, path), at(after, path), pins)) continue;
    const what = path.at(-1) === 'image' ? 'get a digest that is not its own' : 'change too';
    return `${fields.join('.')} of ${object ?? ''} would ${what}`;
  }
  return undefined;
}
