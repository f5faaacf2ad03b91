import { existsSync } from 'node:fs';
import { dirname, relative, resolve, sep } from 'node:path';
import { at, type Path } from '../../files/parsed.ts';
import { folderNamedIn, isChart, pathNamedIn } from '../charts.ts';
import { realOf, type Overlay } from '../overlays.ts';
import { childrenAt, textAt } from '../places/place.ts';
import type { Variant } from './flux-variants.ts';
import { fileLayer, isSet, keysIn, type Gap, type Layer, type Release } from './release.ts';
import { inside, itemsIn, type Declaration } from './shelf.ts';

/** Where a `valuesFrom` may lead. */
export interface Stores {
  /** ConfigMaps, Secrets and kustomizations. */
  declarations: Declaration[];
  overlays: Overlay[];
}

const pointerOf = (operation: unknown): Path =>
  (textAt(operation, 'path') ?? '')
    .split('/')
    .slice(1)
    .map((step) => step.replaceAll('~1', '/').replaceAll('~0', '~'));

const startsWith = (path: Path, start: Path): boolean =>
  start.every((step, index) => path[index] === step);

/** What the base and each patch say at a path. `under` is the rest of an operation that goes deeper. */
function statements({ base, patches }: Variant, ...path: Path): (Declaration & { under: Path })[] {
  return [base, ...patches].flatMap((one) => {
    const isOperation = textAt(one.value, 'op') !== undefined;
    const pointer = isOperation ? pointerOf(one.value) : [];
    if (!startsWith(pointer, path) && !startsWith(path, pointer)) return [];
    const said = inside(one, ...(isOperation ? ['value'] : []), ...path.slice(pointer.length));
    return said.value === undefined ? [] : { ...said, under: pointer.slice(path.length) };
  });
}

/** kustomize replaces a custom resource's list whole, unless an operation adds to it. */
const listAt = (variant: Variant, ...path: Path): Declaration[] =>
  statements(variant, ...path).reduce<Declaration[]>(
    (items, said) =>
      said.under.length === 0 ? itemsIn(said) : said.under.length === 1 ? [...items, said] : items,
    [],
  );

export const valuesFromOf = (variant: Variant): Declaration[] =>
  listAt(variant, 'spec', 'valuesFrom');

function generatedIn(
  holder: Declaration,
  kind: string,
  name: string,
  key: string,
): (Layer & { holder: string })[] {
  return itemsIn(holder, kind === 'Secret' ? 'secretGenerator' : 'configMapGenerator')
    .filter(({ value }) => textAt(value, 'name') === name)
    .flatMap(({ value }) => childrenAt(value, 'files').map(([entry]) => String(entry).split('=')))
    .filter(([given = '', path]) => (path ? given : given.split('/').at(-1)) === key)
    .map((entry) => resolve(dirname(holder.file), entry.at(-1) ?? ''))
    .filter(existsSync)
    .map((file) => ({ ...fileLayer(file), holder: holder.file }));
}

function storedIn(
  holder: Declaration,
  kind: string,
  name: string,
  key: string,
): (Layer & { holder: string })[] {
  if (textAt(holder.value, 'kind') !== kind || textAt(holder.value, 'metadata', 'name') !== name)
    return [];
  const entry = inside(holder, kind === 'Secret' ? 'stringData' : 'data', key);
  const isReadable = typeof entry.value === 'string' && !entry.value.startsWith('ENC[');
  return isReadable ? [{ ...entry, form: 'inline', holder: holder.file }] : [];
}

/** The files that an overlay is built from, those that win last. */
function filesOf(root: Overlay | undefined, overlays: Overlay[]): string[] {
  const parts = new Set(root ? [root] : []);
  for (const { resources, components } of parts)
    for (const one of overlays)
      if (one.folder && [...resources, ...components].includes(one.folder)) parts.add(one);
  return [...parts].reverse().flatMap(({ inputs, file }) => [...inputs, file].map(realOf));
}

/** Of several with one name, it is the one in the same overlay or else the nearest. */
function sourceOf(reference: unknown, { base, root }: Variant, stores: Stores): Layer | undefined {
  const [kind = '', name = '', key = 'values.yaml'] = ['kind', 'name', 'valuesKey'].map((one) =>
    textAt(reference, one),
  );
  const namespaceOf = ({ value }: Declaration): string | undefined =>
    textAt(value, 'metadata', 'namespace');
  const candidates = stores.declarations
    .filter((one) => [namespaceOf(one), undefined].includes(namespaceOf(base)) || !namespaceOf(one))
    .flatMap((one) => [...storedIn(one, kind, name, key), ...generatedIn(one, kind, name, key)]);
  if (candidates.length < 2) return candidates[0];
  const files = filesOf(root, stores.overlays);
  const score = ({ holder }: { holder: string }): number =>
    files.includes(holder)
      ? files.lastIndexOf(holder) + 1
      : -relative(base.file, holder)
          .split(sep)
          .filter((step) => step === '..').length;
  const best = Math.max(...candidates.map(score));
  const [only, other] = candidates.filter((one) => score(one) === best);
  return other ? undefined : only;
}

function layersOf(
  variant: Variant,
  stores: Stores,
  isHere: boolean,
): Pick<Release, 'layers' | 'gaps' | 'replacesDefaults'> {
  const [layers, gaps]: [Layer[], Gap[]] = [[], []];
  const files = isHere ? listAt(variant, 'spec', 'chart', 'spec', 'valuesFiles') : [];
  const mayLack =
    statements(variant, 'spec', 'chart', 'spec', 'ignoreMissingValuesFiles').at(-1)?.value === true;
  for (const item of files) {
    const file = pathNamedIn(item.file, String(item.value));
    if (file) layers.push(fileLayer(file));
    else if (!mayLack) gaps.push({ ...item, why: 'names values that are not in this repository' });
  }
  for (const item of valuesFromOf(variant)) {
    const [source, target] = [
      sourceOf(item.value, variant, stores),
      textAt(item.value, 'targetPath'),
    ];
    if (source) layers.push(target ? { ...source, form: 'set', under: keysIn(target) } : source);
    else gaps.push({ ...item, why: 'names values that cannot be read in this repository' });
  }
  for (const said of statements(variant, 'spec', 'values')) {
    if (said.under.some((step) => /^(?:\d+|-)$/.test(String(step))))
      gaps.push({ ...said, why: 'patches a list in the values, which is not followed' });
    else layers.push({ ...said, form: 'inline' });
  }
  // A `targetPath` wins even over the inline values.
  return {
    layers: layers.toSorted((one, other) => Number(isSet(one)) - Number(isSet(other))),
    gaps,
    replacesDefaults: files.length > 0,
  };
}

export function fluxRelease(variant: Variant, stores: Stores): Release {
  const { base, root, patches } = variant;
  const last = (...path: Path): unknown => statements(variant, 'spec', ...path).at(-1)?.value;
  const name = last('chart', 'spec', 'chart') ?? last('chartRef', 'name');
  const isInGit = last('chart', 'spec', 'sourceRef', 'kind') === 'GitRepository';
  const folder = isInGit ? folderNamedIn(base.file, String(name)) : undefined;
  const chart = folder && isChart(folder) ? realOf(folder) : undefined;
  const where =
    root?.folder && patches.length > 0 ? ` in ${relative('.', root.folder) || '.'}` : '';
  return {
    name: `HelmRelease ${String(at(base.value, ['metadata', 'name']))}${where}`,
    chart,
    declaredIn: base.file,
    takesDigestInTag: name === 'app-template',
    imageEntries: listAt(variant, 'spec', 'postRenderers').flatMap((one) =>
      itemsIn(one, 'kustomize', 'images').map(({ value }) => value),
    ),
    ...layersOf(variant, stores, chart !== undefined),
  };
}
