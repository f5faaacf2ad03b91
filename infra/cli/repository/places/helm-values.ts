// For a chart that cannot be rendered, all that can be judged is what its values spell out in full.
import { basename, dirname } from 'node:path';
import { isRecord } from '../../../../functions/shared/kubernetes/json.ts';
import type { Path } from '../../files/parsed.ts';
import { dependencyIn, isValuesName } from '../charts.ts';
import { childrenAt, dotted, textAt, unknownAt, walk, whole } from './place.ts';
import type { Found, Place, Spot } from './place.ts';

const isImageKey = (key: unknown): boolean => typeof key === 'string' && /image$/i.test(key);
export const digestKeys = ['digest', 'sha', 'sha256'];

type Parts = Record<string, unknown>;

function spotsIn(parts: Parts, path: Path, takesDigestInTag: boolean): Spot[] {
  const isPinned = textAt(parts, 'tag')?.includes('@') === true;
  const inTag: Spot = {
    path: [...path, 'tag'],
    form: 'suffix',
    isSafe: takesDigestInTag || isPinned,
  };
  const held = digestKeys.find((key) => textAt(parts, key));
  if (held && !isPinned) {
    // One chart's `sha` starts with "sha256:", and another's is bare hex.
    const form = textAt(parts, held)?.includes(':') ? 'digest' : 'hex';
    return [{ path: [...path, held], form, isSafe: true }];
  }
  const field: Spot = { path: [...path, 'digest'], form: 'digest', isSafe: true, isNewField: true };
  return 'digest' in parts ? [inTag, field] : [inTag];
}

function imageOf(name: string, tag: string | undefined, parts: Parts, values: unknown): string {
  const registry = textAt(values, 'global', 'imageRegistry') ?? textAt(parts, 'registry');
  const digest = digestKeys.map((key) => textAt(parts, key)).find(Boolean);
  const ending = digest && !tag?.includes('@') && `@${digest.replace(/^(?!sha\d+:)/, 'sha256:')}`;
  return [registry && `${registry}/`, name, tag && `:${tag}`, ending].filter(Boolean).join('');
}

function inParts(parts: Parts, path: Path, values: unknown, takesDigestInTag: boolean): Found[] {
  const nameKey = ['repository', 'repo', 'image', 'name'].find((key) => textAt(parts, key));
  const keys = ['tag', nameKey ?? 'repository', 'registry', ...digestKeys].filter(
    (key) => key in parts,
  );
  const shown = [...path, keys[0] ?? ''];
  const found = { label: dotted(path) || dotted(shown), parts: keys.map((key) => [...path, key]) };
  const unknown = (why: string): Found[] => [{ ...unknownAt(shown, why), ...found }];
  if (!nameKey)
    return parts.tag ? unknown('has a tag, but only the chart knows its repository') : [];
  // YAML reads 1.10 as 1.1, and so does Helm.
  if (typeof parts.tag === 'number' && !Number.isInteger(parts.tag))
    return unknown('has a tag that is read as a number. Put it in quotes');

  const tag = typeof parts.tag === 'number' ? String(parts.tag) : textAt(parts, 'tag');
  const name = textAt(parts, nameKey) ?? '';
  if (!tag && /:[^/]*$/.test(name)) return [whole([...path, nameKey], name, false)];
  const image = imageOf(name, tag, parts, values);
  if (!tag && !image.includes('@')) return unknown('leaves its tag to the chart');
  const isSeparate = image.includes('@') && tag?.includes('@') === false;
  return [
    { ...found, path: shown, image, isSeparate, spots: spotsIn(parts, path, takesDigestInTag) },
  ];
}

/** The images in a chart's values, wherever those are written. */
export function inValues(values: unknown, takesDigestInTag = false): Found[] {
  const found: Found[] = [];
  walk(values, (inner, path) => {
    const isImage = isImageKey(path.at(-1)) || path.at(-2) === 'images';
    if (typeof inner === 'string' && isImage) {
      if (/:[^/]+$/.test(inner)) found.push(whole(path, inner, false));
      else if (inner.includes('/')) found.push(unknownAt(path, 'leaves its tag to the chart'));
    }
    if (!isRecord(inner)) return true;
    const hasBoth = 'tag' in inner && textAt(inner, 'repository' in inner ? 'repository' : 'image');
    const parts = isImage || hasBoth ? inParts(inner, [...path], values, takesDigestInTag) : [];
    found.push(...parts);
    return parts.length === 0;
  });
  return found.map((one) => ({ ...one, isValue: true }));
}

export const unrenderedAdvice =
  'Its chart is not here to be rendered. Add the digest as that chart asks, or use the post-renderer';

/** Values files, and the charts that a chart depends on. */
export const helmValues: Place = ({ value, file, type, chart }) => {
  if (basename(file) === 'Chart.yaml') {
    return childrenAt(value, 'dependencies')
      .filter(([one]) => !dependencyIn(dirname(file), one))
      .map(([, path]) =>
        unknownAt(
          path,
          'is a chart, which may bring images of its own. Run "helm dependency build"',
        ),
      );
  }
  if (type || !(chart ?? isValuesName(file))) return [];
  return inValues(value).map((found) => ({ ...found, advice: unrenderedAdvice }));
};
