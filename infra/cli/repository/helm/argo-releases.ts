import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { isArgoSource, isWithin } from '../../files/find.ts';
import { at } from '../../files/parsed.ts';
import { isChart, pathNamedIn, topsOf } from '../charts.ts';
import { realOf } from '../overlays.ts';
import { filled, variablesIn, type Variables } from '../places/application-sets.ts';
import { applicationsOf } from '../places/argo-cd.ts';
import { textAt, typeOf, walk } from '../places/place.ts';
import { fileLayer, type Gap, type Layer, type Release } from './release.ts';
import { inside, itemsIn, type Declaration, type Shelf } from './shelf.ts';

/** Argo CD merges these files over the Application's source, so that a later list replaces an earlier. */
async function overridesIn(chart: string, name: string, shelf: Shelf): Promise<Declaration[]> {
  const files = ['.argocd-source.yaml', `.argocd-source-${name}.yaml`]
    .map((one) => join(chart, one))
    .filter(existsSync);
  return (await Promise.all(files.map((file) => shelf.declarations(realOf(file))))).flat();
}

function valueFileAt(name: string, from: string, chart: string | undefined): string | undefined {
  const [, fromTop] = /^(?:\$[\w-]+)?\/(.*)/.exec(name) ?? [];
  if (fromTop !== undefined) return pathNamedIn(from, fromTop);
  const file = chart && resolve(chart, name);
  return file && existsSync(file) && topsOf(from).some((top) => isWithin(file, top))
    ? file
    : undefined;
}

function valuesOf(
  sources: [Declaration, ...Declaration[]],
  chart: string | undefined,
  variables: Variables | undefined,
): Pick<Release, 'layers' | 'gaps'> {
  const field = (key: string): Declaration =>
    inside(sources.findLast(({ value }) => at(value, ['helm', key])) ?? sources[0], 'helm', key);
  const [layers, gaps]: [Layer[], Gap[]] = [[], []];
  const own = ({ file }: Declaration): Variables | undefined =>
    isArgoSource(file) ? undefined : variables;

  for (const item of itemsIn(field('valueFiles'))) {
    const name = String(filled(item.value, variables));
    const file = valueFileAt(name, item.file, chart);
    const mayLack = field('ignoreMissingValueFiles').value === true && !/^\$|:\/\/|[*?]/.test(name);
    if (file) layers.push(fileLayer(file));
    else if (!mayLack && !name.includes('{{') && (chart ?? name.startsWith('$')))
      gaps.push({ ...item, why: 'names values that are not in this repository' });
  }
  // Argo CD does not merge the two.
  const inline = [field('valuesObject'), field('values')].find(({ value }) => value);
  if (inline) layers.push({ ...inline, form: 'inline', variables: own(inline) });
  const parameters = field('parameters');
  if (parameters.value)
    layers.push({ ...parameters, form: 'parameters', variables: own(parameters) });
  for (const item of itemsIn(field('fileParameters')))
    gaps.push({ ...item, why: 'sets a value from a file, which is not followed' });
  return { layers, gaps };
}

/** What keeps the Applications of a set from being known. */
function gapsOfSet(set: Declaration, source: Declaration, variables: Variables): Gap[] {
  const [open] = variablesIn(filled(at(source.value, ['helm']), variables));
  const why = `depends on {{${open ?? ''}}}, which comes from neither a list nor this repository's folders`;
  const gaps: Gap[] = open ? [{ ...inside(source, 'helm'), why }] : [];
  walk(set.value, (inner, path) => {
    const isOwnTemplate = path[1] === 'generators' && path.at(-1) === 'template';
    if (
      (isOwnTemplate || path.at(-1) === 'templatePatch') &&
      JSON.stringify(inner).includes('source')
    )
      gaps.push({ ...inside(set, ...path), why: 'changes the source, which is not followed' });
    return true;
  });
  return gaps;
}

/** The charts that an Application or an ApplicationSet deploys. */
export async function argoReleases(holder: Declaration, shelf: Shelf): Promise<Release[]> {
  const { value, file } = holder;
  const releases: Release[] = [];
  for (const { sources, variables } of applicationsOf({ value, file, type: typeOf(value) })) {
    const head = variables ? at(value, ['spec', 'template']) : value;
    const name = String(filled(textAt(head, 'metadata', 'name') ?? shelf.nameOf(file), variables));
    for (const { path, folder } of sources) {
      const source = inside(holder, ...path);
      const chart = folder && isChart(folder) ? realOf(folder) : undefined;
      const isElsewhere =
        !folder && (textAt(source.value, 'chart') ?? textAt(source.value, 'path'));
      if (!chart && !isElsewhere) continue;
      const overrides = chart ? await overridesIn(chart, name, shelf) : [];
      const { layers, gaps } = valuesOf(
        isArgoSource(file) ? [overrides[0] ?? source, source] : [source, ...overrides],
        chart,
        variables,
      );
      if (variables && chart) gaps.push(...gapsOfSet(holder, source, variables));
      releases.push({ name: `Application ${name}`, chart, declaredIn: file, layers, gaps });
    }
  }
  return releases;
}
