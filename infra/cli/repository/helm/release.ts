import { existsSync } from 'node:fs';
import { basename, join } from 'node:path';
import { at, type Path } from '../../files/parsed.ts';
import { dependencyIn, foldersIn, isChart } from '../charts.ts';
import { realOf } from '../overlays.ts';
import { filled, isUsedOnce, variablesIn, type Variables } from '../places/application-sets.ts';
import { childrenAt, textAt, walk } from '../places/place.ts';
import { deepAt, unfolded, type Position, type Shelf } from './shelf.ts';

/** One source of a chart's values. */
export interface Layer extends Position {
  /** A whole file, a mapping or a string of YAML in a document, one value as `--set` takes it, or Argo CD's list of those. */
  form: 'file' | 'inline' | 'set' | 'parameters';
  /** Where in the values it goes. */
  under?: Path;
  /** For a chart's own `values.yaml`: the way to it from the top chart. */
  inChart?: string;
  variables?: Variables;
}

/** Something that cannot be followed. `why` goes on from its field's name. */
export type Gap = Position & { why: string };

/** A chart with one set of values: an environment. */
export interface Release {
  name: string;
  /** Its real folder, if it is in the repository. */
  chart?: string;
  /** What deploys it. A chart's defaults and a values file beside it need nothing to. */
  declaredIn?: string;
  /** Later ones win. */
  layers: Layer[];
  /** Flux's `valuesFiles` stand in for the chart's own values. */
  replacesDefaults?: boolean;
  /** Flux's `postRenderers[].kustomize.images`. */
  imageEntries?: unknown[];
  takesDigestInTag?: boolean;
  gaps: Gap[];
}

/** One scalar in a layer. */
export interface Setting extends Position {
  layer: Layer;
  /** Of two at one `valuesPath`, the higher wins. */
  rank: number;
  /** Missing for a variable of an ApplicationSet. */
  valuesPath?: Path;
  text: string;
  isNumber: boolean;
  /** A variable that also goes elsewhere. */
  isShared?: boolean;
}

export const keyOf = ({ file, index, path }: Position): string => [file, index, ...path].join('\n');

export const fileLayer = (file: string): Layer => ({
  file: realOf(file),
  index: 0,
  path: [],
  form: 'file',
});

/** As `--set` splits a name, in which a dot may be escaped. */
export const keysIn = (name: string): Path => name.split(/(?<!\\)\./);

export const isSet = ({ form }: Layer): boolean => form === 'set' || form === 'parameters';

export interface Subchart {
  /** The key of its values. */
  key: string;
  name: string;
  /** A folder or an archive. Missing if it has not been fetched. */
  path?: string;
}

export async function subchartsOf(chart: string, shelf: Shelf): Promise<Subchart[]> {
  const [head] = await shelf.documents(join(chart, 'Chart.yaml'));
  const listed = childrenAt(head?.value, 'dependencies').map(([one]) => {
    const name = textAt(one, 'name') ?? '';
    return { name, key: textAt(one, 'alias') ?? name, path: dependencyIn(chart, one) };
  });
  const unlisted = foldersIn(join(chart, 'charts'))
    .filter((path) => isChart(path) && !listed.some((one) => one.path === path))
    .map((path) => ({ name: basename(path), key: basename(path), path }));
  return [...listed, ...unlisted];
}

/** The `values.yaml` of a chart and of those that it holds, innermost first. */
export async function defaultsOf(
  chart: string,
  shelf: Shelf,
  above: string[] = [],
): Promise<Layer[]> {
  const layers: Layer[] = [];
  for (const { key, name, path } of await subchartsOf(chart, shelf)) {
    if (!path || !isChart(path) || above.includes(realOf(path))) continue;
    for (const { under = [], inChart = '', ...layer } of await defaultsOf(path, shelf, [
      ...above,
      realOf(chart),
    ]))
      layers.push({ ...layer, under: [key, ...under], inChart: join('charts', name, inChart) });
  }
  const own = join(chart, 'values.yaml');
  return existsSync(own) ? [...layers, { ...fileLayer(own), inChart: 'values.yaml' }] : layers;
}

/** What a layer holds, with a set's variables as they stand in this version of its document. */
export function contentOf({ path, variables }: Layer, document: unknown): unknown {
  const current = [...(variables ?? [])].map(([name, one]) => {
    const value = one.path ? String(at(document, one.path)) : one.value;
    return [name, { value }] as const;
  });
  return filled(deepAt(document, path), variables && new Map(current));
}

/** Each scalar of a layer's content: the way to it, and where in the values it goes. */
function scalarsIn({ form, under = [] }: Layer, content: unknown): [unknown, Path, Path][] {
  if (form === 'parameters')
    return childrenAt(content).map(([one, path]) => [
      at(one, ['value']),
      [...path, 'value'],
      keysIn(textAt(one, 'name') ?? ''),
    ]);
  const scalars: [unknown, Path, Path][] = [];
  walk(form === 'inline' && under.length === 0 ? unfolded(content) : content, (inner, path) => {
    if (typeof inner !== 'object' || inner === null)
      scalars.push([inner, [...path], [...under, ...path]]);
    return true;
  });
  return scalars;
}

function settingsIn(layer: Layer, rank: number, document: unknown): Setting[] {
  const { file, index, variables } = layer;
  const base = { file, index, layer, rank };
  const settings = scalarsIn(layer, contentOf(layer, document)).map(
    ([value, inside, valuesPath]): Setting => {
      const path = [...layer.path, ...inside];
      const isNumber = typeof value === 'number';
      // What a variable fills in is written elsewhere.
      const isWritten = !variables || (deepAt(document, path) ?? value) === value;
      const text = isWritten && (isNumber || typeof value === 'string') ? String(value) : '';
      return { ...base, path, valuesPath, text, isNumber };
    },
  );
  for (const name of new Set(variables && variablesIn(deepAt(document, layer.path)))) {
    const { path, value = '' } = variables?.get(name) ?? {};
    if (!path) continue;
    const isNumber = typeof at(document, path) === 'number';
    settings.push({ ...base, path, text: value, isNumber, isShared: !isUsedOnce(document, name) });
  }
  return settings;
}

export async function settingsOf({ layers }: Release, shelf: Shelf): Promise<Setting[]> {
  const settings: Setting[][] = [];
  for (const [index, layer] of layers.entries()) {
    const document = (await shelf.documents(layer.file))[layer.index]?.value;
    settings.push(settingsIn(layer, index, document));
  }
  return settings.flat();
}
