import { existsSync, readdirSync } from 'node:fs';
import { basename, join, relative } from 'node:path';
import { isWithin } from '../files/find.ts';
import { at } from '../files/parsed.ts';
import { parseYaml } from '../files/yaml.ts';
import { chartOf, isFolder, isValuesName } from './charts.ts';
import type { Rendering } from './compare.ts';
import { edited, type Edit } from './edits.ts';
import { rootsAmong } from './follow-overlays.ts';
import { realOf, type Overlay } from './overlays.ts';
import type { Release } from './places/place.ts';
import { helmTemplate, kustomizeBuild, type Scratch } from './render.ts';
import type { Repository } from './repository.ts';
import type { Site } from './site.ts';

/** Something that can be rendered: a kustomization, or a chart with one set of values. */
export interface Build {
  name: string;
  /** Those of the images being pinned that go into it. */
  sites: Site[];
  /** A chart's defaults need not render alone. */
  isOptional?: boolean;
  /** Whether even a container's image may end up where no digest fits. */
  copiesImages?: boolean;
  render(edits: Map<Site, Edit>, scratch: Scratch): Promise<Rendering>;
}

type Read = Repository['read'];

function editsIn(real: string, sites: Site[], edits: Map<Site, Edit>): Edit[] {
  return sites.flatMap((site) =>
    edits.has(site) && realOf(site.file) === real ? (edits.get(site) ?? []) : [],
  );
}

function kustomizeBuilds({ overlays, read }: Repository, sites: Site[]): Build[] {
  const kustomizations = overlays.filter(({ folder }) => folder);
  const byFolder = new Map(kustomizations.map((overlay) => [overlay.folder, overlay]));
  const byFile = new Map<string, Site[]>();
  for (const site of sites.filter(({ release, isIndirect }) => !release && !isIndirect))
    byFile.set(realOf(site.file), [...(byFile.get(realOf(site.file)) ?? []), site]);
  const deployed = overlays.flatMap(({ folder, resources }) => (folder ? [] : resources));
  const roots = [
    ...rootsAmong(kustomizations),
    ...deployed.flatMap((folder) => byFolder.get(folder) ?? []),
  ];

  return [...new Set(roots)].map((root) => {
    const parts = new Set<Overlay>([root]);
    for (const { resources, components } of parts) {
      for (const overlay of [...resources, ...components].flatMap((one) => byFolder.get(one) ?? []))
        parts.add(overlay);
    }
    const files = [...parts]
      .flatMap(({ folder = '', file, inputs }) => [join(folder, basename(file)), ...inputs])
      .filter((path) => existsSync(path) && !isFolder(path));
    return {
      name: relative('.', root.folder ?? '') || '.',
      sites: [...new Set(files.map(realOf))].flatMap((real) => byFile.get(real) ?? []),
      copiesImages: [...parts].some(({ copiesImages }) => copiesImages),
      async render(edits, scratch) {
        const obstacle = [...parts].find((part) => part.obstacle)?.obstacle;
        if (obstacle) throw new Error(obstacle);
        for (const file of files) {
          const own = editsIn(realOf(file), byFile.get(realOf(file)) ?? [], edits);
          if (own.length > 0) scratch.write(file, edited((await read(file)).text, own));
          else scratch.copy(file);
        }
        return kustomizeBuild(root.folder ?? '', scratch);
      },
    };
  });
}

const isDefaults = ({ file, release }: Site): boolean =>
  release !== undefined && realOf(file) === realOf(join(release.chart, 'values.yaml'));

/** Sets of values that others are laid over come last: a digest there reaches all of them. */
export const isFoundation = (site: Site): boolean =>
  site.release ? isDefaults(site) : !site.override;

function helmBuild(release: Release, file: string | undefined, all: Site[], read: Read): Build {
  const { chart, path, offset } = release;
  const isOwn = (site: Site): boolean =>
    file !== undefined &&
    realOf(site.file) === realOf(file) &&
    JSON.stringify(site.release) === JSON.stringify(release);
  const defaults = all.filter(
    (site) => isDefaults(site) && isWithin(realOf(site.file), realOf(chart)),
  );
  const own = all.filter((site) =>
    path ? isOwn(site) : file !== undefined && site.release && realOf(site.file) === realOf(file),
  );
  return {
    name: `${relative('.', chart) || '.'}${file ? ` with ${relative('.', file)}` : ''}`,
    sites: [...defaults, ...own],
    isOptional: file === undefined,
    async render(edits, scratch) {
      scratch.copy(chart);
      for (const one of new Set(defaults.map((site) => site.file))) {
        const copy = join(chart, relative(realOf(chart), realOf(one)));
        scratch.write(copy, edited((await read(one)).text, editsIn(realOf(one), defaults, edits)));
      }
      if (!file) return helmTemplate(chart, undefined, scratch);
      let text = edited((await read(file)).text, editsIn(realOf(file), own, edits));
      if (path) {
        // Only this document has been edited, so it still begins where it did.
        const holder = [...parseYaml(text, file)].find(
          ({ document }) => (document.range?.[2] ?? 0) > (offset ?? 0),
        );
        const values = at(holder?.value, path);
        text = typeof values === 'string' ? values : JSON.stringify(values);
      }
      scratch.write('/.values.yaml', text);
      return helmTemplate(chart, '/.values.yaml', scratch);
    },
  };
}

function helmBuilds(repository: Repository, sites: Site[]): Build[] {
  if (!sites.some(({ release }) => release)) return [];
  const uses = new Map<string, [Release, string | undefined]>();
  function use(release: Release, file?: string): void {
    const isDefault =
      file !== undefined && realOf(file) === realOf(join(release.chart, 'values.yaml'));
    const values = isDefault ? undefined : file && realOf(file);
    uses.set(JSON.stringify([release.chart, values, release.path && release]), [release, values]);
  }
  for (const { release, file } of repository.sites) if (release) use(release, file);
  // Values that name no image may still turn on what a digest would break.
  const charts = new Set([...uses.values()].map(([{ chart }]) => chart));
  const inCharts = [...charts].flatMap((chart) =>
    readdirSync(chart).map((name) => join(chart, name)),
  );
  for (const file of [...repository.files, ...inCharts].filter(isValuesName)) {
    const chart = chartOf(file)?.folder;
    if (chart) use({ chart }, file);
  }
  return [...uses.values()].map(([release, file]) =>
    helmBuild(release, file, sites, repository.read),
  );
}

/** All that the repository builds from any of these images. */
export function buildsOf(repository: Repository, sites: Site[]): Build[] {
  const builds = [...kustomizeBuilds(repository, sites), ...helmBuilds(repository, sites)];
  return builds.filter((build) => build.sites.length > 0);
}
