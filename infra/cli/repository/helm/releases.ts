import { basename, dirname, join, relative } from 'node:path';
import { isArgoSource } from '../../files/find.ts';
import { at } from '../../files/parsed.ts';
import { chartOf, isChart, isValuesName } from '../charts.ts';
import { realOf, type Overlay } from '../overlays.ts';
import { helmRelease } from '../places/flux.ts';
import { textAt, typeOf } from '../places/place.ts';
import { argoReleases } from './argo-releases.ts';
import { fluxRelease, valuesFromOf } from './flux-releases.ts';
import { variantsOf } from './flux-variants.ts';
import { defaultsOf, fileLayer, keyOf, type Release } from './release.ts';
import type { Declaration, Shelf } from './shelf.ts';

export interface Surroundings {
  /** The real paths of all files in the repository, given or not. */
  files: string[];
  overlays: Overlay[];
  /** Whether a file looks like values although it is not named so. */
  holdsValues: (file: string) => boolean;
  shelf: Shelf;
}

export const mayDeploy = (text: string): boolean =>
  /\bkind"?: *["']?(?:Application|ApplicationSet|HelmRelease)\b/.test(text);

async function declarationsWhere(
  test: (text: string) => boolean,
  { files, shelf }: Surroundings,
): Promise<Declaration[]> {
  const found: Declaration[][] = [];
  for (const file of files)
    if (test(await shelf.text(file).catch(() => ''))) found.push(await shelf.declarations(file));
  return found.flat();
}

async function declaredReleases(around: Surroundings): Promise<Release[]> {
  const { overlays, shelf, files } = around;
  const patchFiles = new Set(overlays.flatMap((one) => one.patchFiles.map(({ path }) => path)));
  const declarations = (await declarationsWhere(mayDeploy, around)).filter(
    ({ file }) => !patchFiles.has(file),
  );
  const releases: Release[] = [];
  for (const one of declarations) releases.push(...(await argoReleases(one, shelf)));
  // Its Application may be in another repository.
  const laidOver = new Set(releases.flatMap(({ layers }) => layers.map(({ file }) => file)));
  for (const file of files.filter((one) => isArgoSource(one) && !laidOver.has(one)))
    for (const one of await shelf.declarations(file))
      releases.push(...(await argoReleases(one, shelf)));

  const bases = declarations.filter(
    ({ value }) =>
      typeOf(value) === helmRelease &&
      (at(value, ['spec', 'chart']) ?? at(value, ['spec', 'chartRef'])),
  );
  const variants = await variantsOf(bases, overlays, shelf);
  const names = [
    ...new Set(variants.flatMap(valuesFromOf).flatMap(({ value }) => textAt(value, 'name') ?? [])),
  ];
  const mayStore = (text: string): boolean =>
    /ConfigMap|Secret|Generator/.test(text) && names.some((name) => text.includes(name));
  const stores = {
    overlays,
    declarations: names.length > 0 ? await declarationsWhere(mayStore, around) : [],
  };
  return [...releases, ...variants.map((variant) => fluxRelease(variant, stores))];
}

async function isInstallable(chart: string, shelf: Shelf): Promise<boolean> {
  const [head] = await shelf.documents(join(chart, 'Chart.yaml'));
  const isSubchart = basename(dirname(chart)) === 'charts' && isChart(dirname(dirname(chart)));
  return !isSubchart && textAt(head?.value, 'type') !== 'library';
}

/** Each chart by itself, and with each values file beside it that nothing else accounts for. */
async function impliedReleases(declared: Release[], around: Surroundings): Promise<Release[]> {
  const { files, holdsValues, shelf } = around;
  const used = new Set(declared.flatMap(({ layers }) => layers.map(({ file }) => file)));
  const releases: Release[] = [];
  for (const file of files) {
    const isHead = basename(file) === 'Chart.yaml';
    const isValues =
      !used.has(file) && !isArgoSource(file) && (isValuesName(file) || holdsValues(file));
    const folder = isHead || isValues ? chartOf(file) : undefined;
    if (folder === undefined) continue;
    const chart = realOf(folder);
    const name = relative('.', chart) || '.';
    if (file === join(chart, 'values.yaml') || !(await isInstallable(chart, shelf))) continue;
    if (isHead) releases.push({ name, chart, layers: [], gaps: [] });
    else
      releases.push({
        name: `${name} with ${relative('.', file)}`,
        chart,
        layers: [fileLayer(file)],
        gaps: [],
      });
  }
  return releases;
}

/** Every way in which the repository deploys a chart, each once. */
export async function findReleases(around: Surroundings): Promise<Release[]> {
  const declared = await declaredReleases(around);
  const releases = new Map<string, Release>();
  for (const release of [...(await impliedReleases(declared, around)), ...declared]) {
    const { chart, name, declaredIn, layers, replacesDefaults } = release;
    const defaults = chart ? await defaultsOf(chart, around.shelf) : [];
    const kept = defaults.filter(({ under }) => under ?? !replacesDefaults);
    const variables = layers.map((layer) => [...(layer.variables ?? [])]);
    const key = JSON.stringify([chart, name, declaredIn, layers.map(keyOf), variables]);
    releases.set(key, { ...release, layers: [...kept, ...layers] });
  }
  return [...releases.values()];
}
