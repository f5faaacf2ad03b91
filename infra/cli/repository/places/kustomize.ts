import { basename } from 'node:path';
import { at, type Path } from '../../files/parsed.ts';
import { pendingTag } from '../edits.ts';
import { inlinePatches } from './patches.ts';
import { childrenAt, textAt, unknownAt } from './place.ts';
import type { Found, Override, Place, Spot, Subject } from './place.ts';

export const kustomizationNames = ['kustomization.yaml', 'kustomization.yml', 'Kustomization'];

export const isKustomization = (file: string): boolean =>
  kustomizationNames.includes(basename(file));

/** What kustomize would download or clone. */
export const isRemote = (entry: string): boolean =>
  /^[\w+]+:(?:\/\/|:)|^[\w.-]+@[\w.-]+[:/]|^github\.com[:/]/i.test(entry);

/** As kustomize splits a reference, which need not be a valid one. */
export function partsOf(image: string): { name: string; tag?: string; digest?: string } {
  const [, name = '', tag, digest] = /^(.*?)(?::([^:/@]*))?(?:@(.*))?$/s.exec(image) ?? [];
  return { name, tag, digest };
}

/** What an entry of `images` makes of a reference that it matches. */
export function overridden(image: string, { newName, newTag, digest }: Override): string {
  const old = partsOf(image);
  const version = (newTag ?? digest) ? { tag: newTag, digest } : old;
  return [
    newName ?? old.name,
    version.tag && `:${version.tag}`,
    version.digest && `@${version.digest}`,
  ].join('');
}

/** An override as it stands alone. The images that it meets may tell more. */
export function fromOverride(override: Override, path: Path): Omit<Found, 'spots'> {
  const hasVersion = (override.newTag ?? override.digest) !== undefined;
  return {
    path,
    label: `the images entry for ${override.name}`,
    image: overridden(override.name, override),
    override,
    unknown: hasVersion ? undefined : 'names no tag, and the image that it renames was not found',
  };
}

/** A tag inside `newName` is read as if it stood in `newTag`. */
export function overrideIn(entry: unknown): Override | undefined {
  const [name, newName, newTag, digest] = ['name', 'newName', 'newTag', 'digest'].map((key) =>
    textAt(entry, key),
  );
  if (!name || !(newName ?? newTag ?? digest)) return undefined;
  const inName = newName && !newTag ? partsOf(newName) : undefined;
  return {
    name,
    newName: inName?.name ?? newName,
    newTag: newTag ?? inName?.tag,
    digest: digest ?? inName?.digest,
  };
}

/** The digest goes into the scalar that has the tag. One that stands beside it moves there, if a render agrees. */
function spotsOfEntry(
  entry: unknown,
  { newTag }: Override,
  path: Path,
  isRendered: boolean,
): Spot[] {
  const inTag = [...path, textAt(entry, 'newTag') ? 'newTag' : 'newName'];
  const field: Spot = { path: [...path, 'digest'], form: 'digest', isSafe: true };
  if (textAt(entry, 'digest')) {
    const clears: Spot = { ...field, form: 'remove' };
    return newTag ? [{ path: inTag, form: 'suffix', clears, isSafe: !isRendered }, field] : [field];
  }
  if (newTag) return [{ path: inTag, form: 'suffix', isSafe: true }];
  return [{ path: [...path, 'newTag'], form: 'tag', tag: pendingTag, isSafe: true }];
}

export function imageEntries({ value, file }: Subject, ...list: Path): Found[] {
  return childrenAt(value, ...list).flatMap(([entry, path]): Found[] => {
    if (typeof at(entry, ['newTag']) === 'number')
      return [
        unknownAt([...path, 'newTag'], 'is a number, which kustomize refuses. Put it in quotes'),
      ];
    if (textAt(entry, 'tagSuffix')) return [unknownAt(path, 'builds its tag with tagSuffix')];
    const override = overrideIn(entry);
    if (!override) return [];
    const keys = ['newTag', 'digest', 'newName', 'name'].filter(
      (key) => at(entry, [key]) !== undefined,
    );
    return [
      {
        ...fromOverride(override, [...path, keys.find((key) => textAt(entry, key)) ?? '']),
        parts: keys.map((key) => [...path, key]),
        spots: spotsOfEntry(entry, override, path, isKustomization(file)),
        isSeparate: override.newTag !== undefined && textAt(entry, 'digest') !== undefined,
      },
    ];
  });
}

/** A kustomization's `images` and inline patches, and what it brings from elsewhere. */
export const kustomize: Place = (subject) => {
  const { file, value } = subject;
  if (!isKustomization(file)) return [];
  const remote = ['resources', 'bases', 'components']
    .flatMap((list) => childrenAt(value, list))
    .filter(([entry]) => typeof entry === 'string' && isRemote(entry));
  return [
    ...imageEntries(subject, 'images'),
    ...['patches', 'patchesStrategicMerge', 'patchesJson6902'].flatMap((list) =>
      inlinePatches(subject, list),
    ),
    ...remote.map(([, path]) => unknownAt(path, 'is remote, and may bring images of its own')),
    ...childrenAt(value, 'helmCharts').map(([, path]) =>
      unknownAt(path, 'is a chart, which may bring images of its own'),
    ),
    ...childrenAt(value, 'generators').map(([, path]) =>
      unknownAt(path, 'is a plugin, which may bring images of its own'),
    ),
  ];
};
