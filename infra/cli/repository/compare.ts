import { jsonPatch } from '../../../functions/shared/kubernetes/json-patch.ts';
import { referencesIn } from '../../../functions/shared/pins/targets.ts';
import { repositoryKey, tagKey } from '../../../functions/shared/images/reference.ts';
import { at } from '../files/parsed.ts';

/** Rendered objects, by kind and name. */
export type Rendering = Record<string, unknown>;

export interface Expected {
  /** The references that are being pinned, each with its tag and its new digest. */
  pins: string[];
  /** References with the digest of another tag, which they may lose. */
  wrong: string[];
}

export const wordsOf = (text: string): string[] => text.split(/([^\w./:@-]+)/);

/** A name may hold a random part or the tag. Both renders list the same objects in one order. */
export function alignedTo(before: Rendering, after: Rendering): Rendering {
  const [names, objects] = [Object.keys(before), Object.values(after)];
  if (names.length !== objects.length || names.every((name) => name in after)) return after;
  return Object.fromEntries(names.map((name, index) => [name, objects[index]]));
}

function isPinOf(old: string, next: string, { pins, wrong }: Expected): boolean {
  const [before, after] = referencesIn([old, next]);
  if (!before || !after || repositoryKey(before) !== repositoryKey(after)) return false;
  // Some charts write the digest in place of the tag.
  const tags = [before, after].filter(({ tag, digest }) => tag ?? !digest).map(tagKey);
  const { digest } = after.digest ? after : before;
  return referencesIn(
    (after.digest ? pins : wrong).filter((one) => digest && one.endsWith(digest)),
  ).some(
    (one) =>
      repositoryKey(one) === repositoryKey(before) && tags.every((tag) => tag === tagKey(one)),
  );
}

/** An image may stand within a flag or a configuration, so texts are compared word by word. */
function onlyGainsDigests(before: unknown, after: unknown, expected: Expected): boolean {
  if (typeof before !== 'string' || typeof after !== 'string') return false;
  const [old, next] = [wordsOf(before), wordsOf(after)];
  return (
    old.length === next.length &&
    old.every((word, index) => word === next[index] || isPinOf(word, next[index] ?? '', expected))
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
  expected: Expected,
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
    if (onlyGainsDigests(at(before, path), at(after, path), expected)) continue;
    const what = path.at(-1) === 'image' ? 'get a digest that is not its own' : 'change too';
    return `${fields.join('.')} of ${object ?? ''} would ${what}`;
  }
  return undefined;
}
