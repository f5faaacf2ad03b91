import { existsSync } from 'node:fs';
import { basename, join, relative } from 'node:path';
import { isRecord } from '../../../functions/shared/kubernetes/json.ts';
import { isFolder } from './charts.ts';
import type { Rendering } from './compare.ts';
import { changesOf, edited, type Edit } from './edits.ts';
import { keyOf, type Release } from './helm/release.ts';
import { imageAt } from './helm/rendered-images.ts';
import { templateIn, type Changes, type Template } from './helm/template.ts';
import { realOf, rootsAmong, type Overlay } from './overlays.ts';
import { overridden, overrideIn, partsOf } from './places/kustomize.ts';
import { walk } from './places/place.ts';
import { kustomizeBuild, type Scratch } from './render.ts';
import type { Repository } from './repository.ts';
import type { Site } from './site.ts';

/** Something that can be rendered: a kustomization, or a chart with one set of values. */
export interface Build {
  name: string;
  /** Those of the images being pinned that go into it. */
  sites: Site[];
  release?: Release;
  /** Whether even a container's image may end up where no digest fits. */
  copiesImages?: boolean;
  render(edits: Map<Site, Edit>): Promise<Rendering>;
}

/** kustomize builds a base once for each way that leads to it. */
const mostBases = 2000;

function basesUnder(
  root: Overlay,
  byFolder: Map<string | undefined, Overlay>,
): Map<Overlay, number> {
  const counts = new Map<Overlay, number>();
  function count(overlay: Overlay): number {
    const known = counts.get(overlay);
    if (known !== undefined) return known;
    counts.set(overlay, 0);
    const bases = [...overlay.resources, ...overlay.components].flatMap(
      (one) => byFolder.get(one) ?? [],
    );
    const total = bases.reduce((sum, base) => sum + count(base), 1);
    counts.set(overlay, total);
    return total;
  }
  count(root);
  return counts;
}

function kustomizeBuilds({ overlays, read }: Repository, sites: Site[], scratch: Scratch): Build[] {
  const kustomizations = overlays.filter(({ folder }) => folder);
  const byFolder = new Map(kustomizations.map((overlay) => [overlay.folder, overlay]));
  const byFile = new Map<string, Site[]>();
  for (const site of sites.filter(
    ({ value, isValue, isIndirect }) => !value && !isValue && !isIndirect,
  ))
    byFile.set(realOf(site.file), [...(byFile.get(realOf(site.file)) ?? []), site]);
  const deployed = overlays.flatMap(({ folder, resources }) => (folder ? [] : resources));
  const roots = [
    ...rootsAmong(kustomizations),
    ...deployed.flatMap((folder) => byFolder.get(folder) ?? []),
  ];

  return [...new Set(roots)].map((root) => {
    const counts = basesUnder(root, byFolder);
    const parts = [...counts.keys()];
    const files = parts
      .flatMap(({ folder = '', file, inputs }) => [join(folder, basename(file)), ...inputs])
      .filter((path) => existsSync(path) && !isFolder(path));
    return {
      name: relative('.', root.folder ?? '') || '.',
      sites: [...new Set(files.map(realOf))].flatMap((real) => byFile.get(real) ?? []),
      copiesImages: parts.some(({ copiesImages }) => copiesImages),
      async render(edits) {
        const obstacle = parts.find((part) => part.obstacle)?.obstacle;
        if (obstacle) throw new Error(obstacle);
        if ((counts.get(root) ?? 0) > mostBases)
          throw new Error(`it builds its bases more than ${mostBases} times`);
        for (const file of files) {
          const own = (byFile.get(realOf(file)) ?? []).flatMap((site) => edits.get(site) ?? []);
          const [{ file: name } = { file }] = byFile.get(realOf(file)) ?? [];
          if (own.length > 0) scratch.write(file, edited((await read(name)).text, own));
          else scratch.copy(file);
        }
        return kustomizeBuild(root.folder ?? '', scratch);
      },
    };
  });
}

/** What Flux's post-renderer makes of a rendering. */
function postRendered(rendering: Rendering, { imageEntries = [] }: Release): Rendering {
  for (const override of imageEntries.flatMap((entry) => overrideIn(entry) ?? [])) {
    walk(rendering, (inner) => {
      if (
        isRecord(inner) &&
        typeof inner.image === 'string' &&
        partsOf(inner.image).name === override.name
      )
        inner.image = overridden(inner.image, override);
      return true;
    });
  }
  return rendering;
}

function helmBuild(release: Release, sites: Site[], template: Template): Build {
  const layers = new Set(release.layers.map(keyOf));
  return {
    name: release.name,
    release,
    sites: sites.filter(({ value }) => value && layers.has(value.layer)),
    async render(edits) {
      const changes: Changes = new Map();
      for (const [{ file }, edit] of edits)
        changes.set(realOf(file), [...(changes.get(realOf(file)) ?? []), ...changesOf(edit)]);
      return postRendered(await template(release, changes), release);
    },
  };
}

/** Whether a digest has arrived wherever the site's image runs in a build. */
export function shows(
  { release }: Build,
  rendering: Rendering,
  site: Site,
  digest: string,
): boolean {
  const isReplaced = release?.imageEntries?.some(
    (entry) => overrideIn(entry)?.name === partsOf(site.image).name,
  );
  return (site.value?.sightings ?? [])
    .filter((one) => one.release === release && !isReplaced)
    .every(({ slot }) => imageAt(rendering, slot)?.endsWith(digest));
}

/** All that the repository builds from any of these images. */
export function buildsOf(repository: Repository, sites: Site[], scratch: Scratch): Build[] {
  const template = templateIn(scratch, repository.shelf, true);
  const builds = [
    ...kustomizeBuilds(repository, sites, scratch),
    ...repository.charts.judged.flatMap(({ release }) =>
      release.chart ? helmBuild(release, sites, template) : [],
    ),
  ];
  return builds.filter((build) => build.sites.length > 0);
}
