import { existsSync } from 'node:fs';
import { basename, dirname, relative } from 'node:path';
import { is } from '../../../functions/shared/kubernetes/objects.ts';
import { UsageError } from '../errors.ts';
import { findFiles, isWithin, type Listing, type Skipped } from '../files/find.ts';
import { repositoryOf } from '../files/git.ts';
import { unreadable } from '../files/input-error.ts';
import { noObjectIn, type Located } from '../files/manifests.ts';
import { steadyReader, type TextFile } from '../files/text.ts';
import { templateHint } from '../files/yaml.ts';
import { chartOf, isChart, isFolder } from './charts.ts';
import { followOverlays } from './follow-overlays.ts';
import { noCharts, readCharts, type Charts } from './helm/read-charts.ts';
import { mayDeploy } from './helm/releases.ts';
import { openShelf, type Shelf } from './helm/shelf.ts';
import { markPlaceholders } from './placeholders.ts';
import { inspect, type Rules } from './inspect.ts';
import { kustomizationIn, realOf, type Overlay } from './overlays.ts';
import { isKustomization } from './places/kustomize.ts';
import type { Site } from './site.ts';
import { unknownFile, unknownIn } from './unread.ts';

export interface Repository extends Listing {
  sites: Site[];
  overlays: Overlay[];
  charts: Charts;
  shelf: Shelf;
  /** Where there are documents that are no Kubernetes objects. */
  otherDocuments: string[];
  /** Reads one of the files again. */
  read: (file: string) => Promise<TextFile>;
}

export interface ReadOptions extends Omit<Rules, 'namespaces'> {
  exclude?: string[];
  digestField?: boolean;
  /** Whether finding nothing at all is no error. */
  mayBeEmpty?: boolean;
  /** Is shown every object once. Nothing else of a file outlives its reading. */
  onObject?: (located: Located) => void;
}

/** Without Git, the overlays of a base are looked for beside it. */
function surroundingsOf(path: string): string {
  const folder = isFolder(path) ? path : dirname(path);
  if (!isFolder(path) && isChart(folder)) return folder;
  return kustomizationIn(folder) && isWithin(dirname(folder), realOf('.')) ? dirname(folder) : path;
}

/** The files around the given ones: an overlay or an Application that is not asked about may still build on them. */
async function filesAround(paths: string[], exclude: string[]): Promise<string[]> {
  const given = paths.filter((path) => path !== '-' && existsSync(path)).map(realOf);
  const tops = given.map((path) => repositoryOf(path) ?? surroundingsOf(path)).filter(isFolder);
  const wider = [...new Set(tops)].filter((top) => exclude.length > 0 || !given.includes(top));
  return (await findFiles(wider)).files;
}

/** Finds every image behind some `-f` flags, one file at a time. */
export async function readRepository(paths: string[], options: ReadOptions): Promise<Repository> {
  const { exclude = [], onObject } = options;
  const listing = await findFiles(paths, exclude);
  const rules: Rules = { ...options, namespaces: new Map() };
  const given = new Map(listing.files.map((file) => [realOf(file), file]));
  const sitesByFile = new Map<string, Site[]>();
  const overlaysByFile = new Map<string, Overlay[]>();
  const patches = new Map<string, { target: unknown }>();
  const otherDocuments: string[] = [];
  const seen = { manifest: false, release: false, lateNamespaces: new Set<string>() };

  const read = steadyReader();

  async function take(real: string, isFirst = true): Promise<void> {
    const file = given.get(real) ?? real;
    sitesByFile.set(real, []);
    let text = '';
    try {
      ({ text } = await read(file));
      const { objects, skipped, hasList, ...found } = inspect(text, file, rules, patches.get(real));
      // A slice of a text keeps all of it in memory, and a copy does not.
      const { sites, overlays } = structuredClone(found);
      sitesByFile.set(real, sites);
      if (overlays.length > 0) overlaysByFile.set(real, overlays);
      for (const { path, target } of overlays.flatMap(({ patchFiles }) => patchFiles))
        patches.set(path, { target });
      if (!given.has(real) || !isFirst) return;
      seen.release ||=
        file !== '-' &&
        (mayDeploy(text) ||
          chartOf(file) !== undefined ||
          sites.some(({ isValue, state }) => isValue ?? state === 'unknown'));
      otherDocuments.push(...skipped);
      seen.manifest ||=
        objects.length + overlays.length > 0 || hasList === true || /^apiVersion: /m.test(text);
      for (const located of objects) {
        const { object } = located;
        onObject?.(located);
        if (!is('Namespace', object) || !/kubetender\.io/.test(JSON.stringify(object.metadata)))
          continue;
        rules.namespaces.set(object.metadata.name, structuredClone(object));
        seen.lateNamespaces.add(object.metadata.name);
      }
    } catch (cause) {
      const { message } = unreadable(file, cause);
      if (!(cause instanceof UsageError) && !Object.hasOwn(Object(cause) as object, 'errno'))
        throw cause;
      // Whoever names a template, or pipes one in, has forgotten to render it.
      const isTemplate = message.endsWith(templateHint) && !paths.includes(file);
      if (!given.has(real) || (isTemplate && /image|chart/i.test(text)))
        sitesByFile.set(real, [
          unknownFile(file, isTemplate ? 'is a template that may bring images' : 'cannot be read'),
        ]);
      else if (isTemplate) listing.skipped.push({ path: file, why: 'a template without an image' });
      else listing.unreadable.push(message);
    }
  }

  // Kustomizations come first, for they say which files are patches.
  const around = await filesAround(paths, exclude);
  const kustomizations = [...listing.files, ...around].filter(isKustomization);
  for (const real of new Set(kustomizations.map(realOf))) await take(real);
  for (const real of given.keys()) if (!sitesByFile.has(real)) await take(real);

  // What the given overlays build on is read too, wherever it is. The loop sees what is added to the set.
  const isGiven = ({ file }: Overlay): boolean => given.has(realOf(file));
  const needed = new Set([...overlaysByFile.values()].flat().filter(isGiven));
  for (const { resources, components, patchFiles } of needed) {
    for (const path of [...resources, ...components, ...patchFiles.map((one) => one.path)]) {
      const file = isFolder(path) ? kustomizationIn(path) : path;
      if (file === undefined || !existsSync(file)) continue;
      if (!sitesByFile.has(realOf(file))) await take(realOf(file));
      for (const overlay of overlaysByFile.get(realOf(file)) ?? []) needed.add(overlay);
    }
  }
  // A Namespace's settings apply to the objects that came before it too.
  for (const [real, sites] of [...sitesByFile]) {
    if (sites.some(({ object }) => seen.lateNamespaces.has(object.namespace)))
      await take(real, false);
  }

  const overlays = [...overlaysByFile.values()].flat();
  const deployed = followOverlays(overlays, sitesByFile, isGiven);
  const shelf = openShelf(read, (real) => given.get(real) ?? relative('.', real));
  const files = [...new Set([...given.keys(), ...around.map(realOf)])].filter(
    (one) => one !== realOf('-'),
  );
  const context = { shelf, rules, digestField: options.digestField === true };
  const charts = seen.release
    ? await readCharts({ files, overlays }, sitesByFile, (real) => given.has(real), context)
    : noCharts;
  const sites = [
    ...[...given.keys()].flatMap((real) => sitesByFile.get(real) ?? []),
    ...charts.sites,
    ...outside(sitesByFile, given, deployed, listing.skipped, charts.outside),
    ...(await unknownIn(listing.skipped, charts)),
  ];
  await markPlaceholders(sites, listing.files, shelf);
  const hasChart = listing.files.some((file) => basename(file) === 'Chart.yaml');
  const isAllExcluded =
    listing.files.length === 0 && listing.skipped.some(({ why }) => why === 'excluded');
  // A `helm template` that fails sends nothing down the pipe, which must not pass for a clean check.
  if (
    !seen.manifest &&
    !hasChart &&
    !options.mayBeEmpty &&
    !isAllExcluded &&
    sites.length + listing.unreadable.length === 0
  )
    throw noObjectIn(paths);
  return { ...listing, sites, overlays, charts, shelf, otherDocuments, read };
}

/** What the given overlays deploy without a digest from files that were neither given nor excluded. */
function outside(
  sitesByFile: Map<string, Site[]>,
  given: Map<string, string>,
  deployed: Set<Site>,
  skipped: Skipped[],
  rendered: Site[],
): Site[] {
  const excluded = skipped.filter(({ why }) => why === 'excluded').map(({ path }) => realOf(path));
  const isExcluded = (real: string): boolean =>
    excluded.includes(real) || (dirname(real) !== real && isExcluded(dirname(real)));
  const why =
    'is deployed by a given file without a digest, but its own file was not given. Add it with -f';
  return [...sitesByFile, ...rendered.map((site): [string, Site[]] => [realOf(site.file), [site]])]
    .filter(([real]) => !given.has(real) && !isExcluded(real))
    .flatMap(([, sites]) => sites)
    .flatMap((site): Site[] => {
      if (site.object.kind === 'File' && site.label === '') return [site];
      if (
        !(site.value ?? deployed.has(site)) ||
        !['unpinned', 'invalid', 'unknown'].includes(site.state)
      )
        return [];
      return [{ ...site, state: 'unknown', why }];
    });
}
