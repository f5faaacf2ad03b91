// Works out what kustomize would make of each image, without kustomize: `--check` needs no tool.
import { dirname } from 'node:path';
import { isWithin } from '../files/find.ts';
import { foldersUpFrom } from '../files/git.ts';
import { withTag } from './edits.ts';
import { rootsAmong, type Overlay } from './overlays.ts';
import { overridden, partsOf } from './places/kustomize.ts';
import type { Override } from './places/place.ts';
import { stateOf, type Site } from './site.ts';

/** One image on its way up through the overlays. */
interface Flow {
  image: string;
  /** The last to change it. */
  owner: Site;
  /** The last to set its tag and digest. */
  versioner: Site;
  slots: string[];
  isContainer: boolean;
}

const flowOf = (site: Site): Flow => ({
  image: site.image,
  owner: site,
  versioner: site,
  slots: site.slots ?? [],
  isContainer: site.isContainer === true || site.override !== undefined,
});

/** A base that many ways lead to brings the same flows each time. Two are enough to know that it has namesakes. */
function thinned(flows: Flow[], idOf: (flow: Flow) => string): Flow[] {
  const counts = new Map<string, number>();
  return flows.filter((flow) => {
    const count = (counts.get(idOf(flow)) ?? 0) + 1;
    counts.set(idOf(flow), count);
    return count <= 2;
  });
}

function withPatch(flows: Flow[], patch: Site): Flow[] {
  const [slot] = patch.slots ?? [];
  const [first, second] = flows.filter(({ slots }) => slot !== undefined && slots.includes(slot));
  // Of two namesakes, either may be the one that stays.
  const replaced = second ? undefined : first;
  // What the patch leaves of the object is still found under the same names.
  const slots = replaced?.slots ?? [];
  return [...flows.filter((flow) => flow !== replaced), { ...flowOf(patch), slots }];
}

/** A patch may change the tag in a release's values, and leave the digest beside it. */
function notePatchOfValues(flows: Flow[], patch: Site): void {
  for (const { owner } of flows) {
    const { kind, name } = owner.object;
    const isAimed = patch.object.kind !== kind || patch.object.name === name;
    if (owner.isIndirect && owner.label === patch.label && isAimed && patch.state !== 'pinned')
      (owner.carriedInto ??= []).push(patch);
  }
}

function withOverride(flows: Flow[], site: Site, override: Override): Flow[] {
  const hasVersion = (override.newTag ?? override.digest) !== undefined;
  const matches = ({ image, isContainer }: Flow): boolean =>
    isContainer &&
    (partsOf(image).name === override.name ||
      [image, image.replace(/@.*/, '')].includes(override.name));
  // It may be meant for something remote.
  if (!flows.some(matches)) return hasVersion ? [...flows, flowOf(site)] : flows;
  return flows.map((flow) => {
    const image = matches(flow) ? overridden(flow.image, override) : undefined;
    if (image === undefined || (!hasVersion && image === flow.image)) return flow;
    return { ...flow, image, owner: site, versioner: hasVersion ? site : flow.versioner };
  });
}

/** An entry that only renames takes its tag from what it meets, and a digest that is not its own. */
function settleRename(site: Site, flows: Flow[]): void {
  for (const { versioner } of flows) (versioner.carriedInto ??= []).push(site);
  if (site.state === 'ignored') return;
  const versions = flows.map(({ image }) => partsOf(image));
  const [{ name, tag, digest } = { name: '' }] = versions;
  site.image = tag ? `${name}:${tag}` : name;
  Object.assign(site, stateOf(site.image));
  if (digest && site.state === 'unpinned') {
    site.why =
      'keeps the digest of the image that it renames, which its own repository may not have';
    if (!tag) site.state = 'unknown';
  }
  const tags = [...new Set(versions.map((one) => one.tag ?? 'latest'))];
  // The tag that is copied here would no longer follow the automation.
  site.refusal ??= flows.find(({ versioner }) => versioner.isAutomated)?.versioner.refusal;
  if (tags.length > 1) {
    const entries = tags.map(
      (one) => `{name: "${site.override?.name ?? ''}:${one}", newName: ${name}, newTag: "${one}"}`,
    );
    site.refusal = `It renames images with different tags, and can hold only one digest. Replace it with an entry for each tag: ${entries.join(', ')}`;
  }
  site.ways = site.ways?.map((way) => withTag(way, tag ?? 'latest'));
}

/**
 * Makes a placeholder of each image that every overlay replaces, and completes the entries that
 * only rename one. Returns the images that one of the `wanted` overlays deploys.
 */
export function followOverlays(
  overlays: Overlay[],
  sitesByFile: Map<string, Site[]>,
  isWanted: (overlay: Overlay) => boolean,
): Set<Site> {
  const byFolder = new Map(overlays.map((overlay) => [overlay.folder, overlay]));
  const built = new Map<string, Flow[]>();
  const reached = new Set<Site>();
  const open = new Set<Overlay>();

  const numbers = new Map<Site, number>();
  const numberOf = (site: Site): number =>
    numbers.get(site) ?? numbers.set(site, numbers.size).size - 1;
  const idOf = ({ image, owner, versioner, slots }: Flow): string =>
    [image, numberOf(owner), numberOf(versioner), slots].join();
  const composed = new Map<string, Flow[]>();

  function applyComponent(folder: string, given: Flow[]): Flow[] {
    const key = [folder, ...given.map(idOf).sort()].join('\n');
    const flows = composed.get(key) ?? apply(byFolder.get(folder), given);
    composed.set(key, flows);
    return flows;
  }

  function apply(overlay: Overlay | undefined, given: Flow[]): Flow[] {
    if (!overlay || open.has(overlay)) return given;
    open.add(overlay);
    let flows = thinned([...given, ...overlay.resources.flatMap(flowsAt)], idOf);
    for (const folder of overlay.components) flows = applyComponent(folder, flows);
    const patches = overlay.patchFiles.flatMap(({ path }) => sitesByFile.get(path) ?? []);
    for (const site of [...patches, ...overlay.sites].filter(({ override }) => !override)) {
      if (site.slots) flows = withPatch(flows, site);
      else notePatchOfValues(flows, site);
    }
    for (const site of overlay.sites) {
      if (site.override) flows = withOverride(flows, site, site.override);
    }
    open.delete(overlay);
    for (const { owner } of flows) reached.add(owner);
    for (const site of patches) if (site.slots) reached.add(site);
    return flows;
  }

  /** Flux makes a kustomization of a folder that has none. */
  function partsOfFolder(folder: string): Set<string> {
    const files = [...sitesByFile.keys()].filter((file) => isWithin(file, folder));
    const outermost = (file: string): string | undefined =>
      foldersUpFrom(dirname(file)).findLast((one) => isWithin(one, folder) && byFolder.has(one));
    return new Set(files.map((file) => outermost(file) ?? file));
  }

  function flowsAt(path: string): Flow[] {
    const sites = sitesByFile.get(path);
    if (sites) {
      // What Flux or Argo CD lays over another folder is no part of this one.
      const direct = sites.filter(
        ({ isIndirect, slots, override }) => !override && !(isIndirect && slots),
      );
      for (const site of direct) reached.add(site);
      return direct.map(flowOf);
    }
    const overlay = byFolder.get(path);
    const flows =
      built.get(path) ?? (overlay ? apply(overlay, []) : [...partsOfFolder(path)].flatMap(flowsAt));
    built.set(path, flows);
    return flows;
  }

  const deployed = new Map<Site, Flow[]>();
  const wanted = new Set<Site>();
  for (const root of rootsAmong(overlays)) {
    for (const flow of apply(root, [])) {
      deployed.set(flow.owner, [
        ...(deployed.get(flow.owner) ?? []),
        ...(flow.owner === flow.versioner ? [] : [flow]),
      ]);
      if (isWanted(root)) wanted.add(flow.owner);
    }
  }
  for (const site of reached) {
    const renamed = deployed.get(site);
    if (!renamed && site.state !== 'ignored') site.state = 'placeholder';
    if (renamed?.length) settleRename(site, renamed);
  }
  return wanted;
}
