import { basename } from 'node:path';
import { isRecord } from '../../../../functions/shared/kubernetes/json.ts';
import { at, type Path } from '../../files/parsed.ts';
import { isValuesName, type Chart } from '../charts.ts';
import { childrenAt, dotted, textAt, unknownAt, walk, whole } from './place.ts';
import type { Found, Place, Spot } from './place.ts';

const isImageKey = (key: unknown): boolean => typeof key === 'string' && /image$/i.test(key);
const digestKeys = ['digest', 'sha', 'sha256'];

export interface ValuesContext {
  chart?: Chart;
  /** Whether the chart is known to take a digest in `tag`. */
  takesDigestInTag?: boolean;
}

/** An image in parts. What the values leave out comes from the chart's defaults. */
function inParts(values: unknown, path: Path, { chart, takesDigestInTag }: ValuesContext): Found[] {
  const own = Object(at(values, path)) as Record<string, unknown>;
  const defaults = at(chart?.defaults, path);
  const parts = { ...(isRecord(defaults) && defaults), ...own };
  const nameKey = ['repository', 'repo', 'image', 'name'].find((key) => textAt(parts, key));
  const keys = ['registry', nameKey ?? 'repository', 'tag', ...digestKeys].filter(
    (key) => key in own,
  );
  if (keys.length === 0) return [];
  const shown = [...path, 'tag' in own ? 'tag' : (keys[0] ?? '')];
  const found = { label: dotted(path), parts: keys.map((key) => [...path, key]) };
  const unknown = (why: string): Found[] => [{ ...unknownAt(shown, why), ...found }];
  if (!nameKey) return own.tag ? unknown('has a tag, but only the chart knows its repository') : [];
  // YAML reads 1.10 as 1.1, and so does Helm.
  if (typeof parts.tag === 'number' && !Number.isInteger(parts.tag))
    return unknown('has a tag that is read as a number. Put it in quotes');

  const written = typeof parts.tag === 'number' ? String(parts.tag) : textAt(parts, 'tag');
  const name = textAt(parts, nameKey) ?? '';
  if (!written && /:[^/]*$/.test(name))
    return nameKey in own ? [whole([...path, nameKey], name, false)] : [];
  const digestKey =
    digestKeys.find((key) => textAt(parts, key)) ?? digestKeys.find((key) => key in parts);
  // A default digest outlives a changed tag, but is not that tag's.
  const digest = digestKey && textAt(own, digestKey)?.replace(/^(?!sha\d+:)/, 'sha256:');
  const tag = written ?? chart?.appVersion;
  if (!tag && !digest) return unknown('leaves its tag to the chart');

  const registry =
    textAt(values, 'global', 'imageRegistry') ??
    textAt(chart?.defaults, 'global', 'imageRegistry') ??
    textAt(parts, 'registry');
  const inTag: Spot = {
    path: [...path, 'tag'],
    form: 'suffix',
    tag: own.tag ? undefined : tag,
    isSafe: takesDigestInTag === true || tag?.includes('@') === true,
  };
  const inField = (form: Spot['form'], isSafe: boolean): Spot[] =>
    digestKey ? [{ path: [...path, digestKey], form, isSafe }] : [];
  const heldForm = textAt(own, digestKey ?? '')?.includes(':') ? 'digest' : 'hex';
  // One chart's `sha` starts with "sha256:", and another's is bare hex.
  const open = [
    ...inField('digest', digestKey === 'digest' && !chart),
    ...inField('hex', false),
    inTag,
  ];
  const spots = tag?.includes('@') ? [inTag] : digest ? inField(heldForm, true) : open;
  const ending = digest && !tag?.includes('@') ? `@${digest}` : '';
  const image = `${registry ? `${registry}/` : ''}${name}${tag ? `:${tag}` : ''}${ending}`;
  return [{ ...found, path: shown, image, spots }];
}

/** The images in a chart's values, wherever those are written. */
export function inValues(values: unknown, context: ValuesContext): Found[] {
  const found: Found[] = [];
  walk(values, (inner, path) => {
    const isImage = isImageKey(path.at(-1)) || path.at(-2) === 'images';
    if (typeof inner === 'string' && isImage && inner !== '') {
      if (/:[^/]+$/.test(inner)) found.push(whole(path, inner, false));
      else if (inner.includes('/')) found.push(unknownAt(path, 'leaves its tag to the chart'));
    }
    if (!isRecord(inner)) return true;
    const hasBoth = 'tag' in inner && textAt(inner, 'repository' in inner ? 'repository' : 'image');
    if (!isImage && !hasBoth) return true;
    const parts = inParts(values, [...path], context);
    found.push(...parts);
    return parts.length === 0;
  });
  return found;
}

/** Values files, in a chart or beside one, and the charts that a chart depends on. */
export const helmValues: Place = ({ value, file, type, chart }) => {
  if (basename(file) === 'Chart.yaml') {
    return childrenAt(value, 'dependencies')
      .filter(([one]) => !chart?.subcharts.includes(textAt(one, 'name') ?? ''))
      .map(([, path]) => unknownAt(path, 'is a chart, which may bring images of its own'));
  }
  if (type || !(chart ?? isValuesName(file))) return [];
  const advice = chart
    ? undefined
    : 'Its chart is not here to be rendered. Add the digest as that chart asks, or use the post-renderer';
  const release = chart && { chart: chart.folder };
  return inValues(value, { chart }).map((found) => ({ ...found, advice, release }));
};
