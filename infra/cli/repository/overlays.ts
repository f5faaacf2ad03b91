import { existsSync, realpathSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { at } from '../files/parsed.ts';
import { folderNamedIn } from './charts.ts';
import { applicationsOf } from './places/argo-cd.ts';
import { fluxKustomization } from './places/flux.ts';
import { isKustomization, isRemote, kustomizationNames } from './places/kustomize.ts';
import { childrenAt, textAt, type Subject } from './places/place.ts';
import type { Site } from './site.ts';

/** A kustomization, or what Flux or Argo CD lays over a folder. Its paths are real paths. */
export interface Overlay {
  file: string;
  /** Set for a kustomization. */
  folder?: string;
  /** Set for the others. */
  name?: string;
  isComponent?: boolean;
  resources: string[];
  components: string[];
  patchFiles: { path: string; target: unknown }[];
  /** Its own inline patches and `images` entries. */
  sites: Site[];
  /** Every file and folder that kustomize reads for it, as it spells them. */
  inputs: string[];
  /** Whether it may copy an image into another field. */
  copiesImages?: boolean;
  /** Why it may not be rendered. */
  obstacle?: string;
}

/** One name for a file, whichever links lead to it. */
export const realOf = (path: string): string =>
  path !== '-' && existsSync(path) ? realpathSync.native(path) : resolve(path);

export function kustomizationIn(folder: string): string | undefined {
  return kustomizationNames.map((name) => join(folder, name)).find((file) => existsSync(file));
}

function ofKustomization({ value, file }: Subject, sites: Site[]): Overlay {
  const folder = realOf(dirname(file));
  const items = (...lists: string[]): unknown[] =>
    lists.flatMap((list) => childrenAt(value, list).map(([item]) => item));
  const names = (some: unknown[]): string[] =>
    some.filter((one) => typeof one === 'string').filter((one) => !one.includes('\n'));
  const real = (some: unknown[]): string[] =>
    names(some).flatMap((name) => (isRemote(name) ? [] : realOf(resolve(folder, name))));

  const patches = [
    ...items('patchesStrategicMerge').map((path) => ({ path })),
    ...items('patches', 'patchesJson6902'),
  ];
  const generated = items('configMapGenerator', 'secretGenerator').flatMap((generator) => [
    textAt(generator, 'env'),
    ...['files', 'envs'].flatMap((list) =>
      childrenAt(generator, list).map(([entry]) => String(entry).replace(/^[^=/]*=/, '')),
    ),
  ]);
  const inputs = names([
    ...items('resources', 'bases', 'components', 'crds', 'configurations'),
    ...[...patches, ...items('replacements'), at(value, ['openapi'])].map((one) =>
      textAt(one, 'path'),
    ),
    ...generated,
  ]);
  // Even kustomize's own transformers can name a URL, in a file of their own.
  const plugin = [
    'generators',
    'transformers',
    'validators',
    'helmCharts',
    'helmChartInflationGenerator',
  ].find((list) => items(list).length > 0);
  return {
    file,
    folder,
    sites,
    copiesImages: items('replacements', 'vars').some(
      (one) => textAt(one, 'path') ?? /image/i.test(JSON.stringify(at(one, ['source']) ?? one)),
    ),
    isComponent: textAt(value, 'kind') === 'Component',
    resources: real(items('resources', 'bases')),
    components: real(items('components')),
    patchFiles: patches.flatMap((patch) =>
      real([textAt(patch, 'path')]).map((path) => ({ path, target: at(patch, ['target']) })),
    ),
    inputs: inputs.filter((name) => !isRemote(name)).map((name) => resolve(folder, name)),
    obstacle: inputs.some(isRemote)
      ? `${file} names something remote`
      : plugin && `${file} has ${plugin}, which may run or fetch something`,
  };
}

export function overlaysOf(subject: Subject, sites: Site[]): Overlay[] {
  const { value, file, type } = subject;
  if (isKustomization(file)) return [ofKustomization(subject, sites)];
  const path = type === fluxKustomization ? textAt(value, 'spec', 'path') : undefined;
  const deployed = path
    ? [[folderNamedIn(file, path)]]
    : applicationsOf(subject).map(({ sources }) => sources.map(({ folder }) => folder));
  return deployed.flatMap((folders, index) => {
    const resources = folders.flatMap((folder) => (folder ? realOf(folder) : []));
    if (resources.length === 0) return [];
    const own = sites.filter(({ isValue, instance = index }) => !isValue && instance === index);
    const name = textAt(value, 'metadata', 'name');
    return { file, name, resources, components: [], patchFiles: [], sites: own, inputs: [] };
  });
}

/** What is deployed as it is: nothing else builds on it. */
export function rootsAmong(overlays: Overlay[]): Overlay[] {
  const used = new Set(
    overlays.flatMap(({ resources, components }) => [...resources, ...components]),
  );
  return overlays.filter(
    ({ folder, isComponent }) => !folder || (!(isComponent ?? false) && !used.has(folder)),
  );
}
