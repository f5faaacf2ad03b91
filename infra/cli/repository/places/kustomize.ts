import { basename } from 'node:path';
import { at, type Path } from '../../files/parsed.ts';
import { inlinePatches } from './patches.ts';
import { childrenAt, textAt, unknownAt } from './place.ts';
import type { Found, Override, Place, Subject } from './place.ts';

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

export function imageEntries({ value }: Subject, ...list: Path): Found[] {
  return childrenAt(value, ...list).flatMap(([entry, path]): Found[] => {
    const [name, newName, newTag, digest] = ['name', 'newName', 'newTag', 'digest'].map((key) =>
      textAt(entry, key),
    );
    if (typeof at(entry, ['newTag']) === 'number')
      return [
        unknownAt([...path, 'newTag'], 'is a number, which kustomize refuses. Put it in quotes'),
      ];
    if (textAt(entry, 'tagSuffix')) return [unknownAt(path, 'builds its tag with tagSuffix')];
    if (!name || !(newName ?? newTag ?? digest)) return [];
    const parts = ['name', 'newName', 'newTag', 'digest'].map((key) => [...path, key]);
    const shown = [...path, newTag ? 'newTag' : digest ? 'digest' : 'newName'];
    const isInTag = !digest && newTag?.includes('@');
    const spot = isInTag
      ? { path: [...path, 'newTag'], form: 'suffix' as const }
      : { path: [...path, 'digest'], form: 'digest' as const };
    const found = fromOverride({ name, newName, newTag, digest }, shown);
    return [{ ...found, parts, spots: [{ ...spot, isSafe: true }] }];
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
