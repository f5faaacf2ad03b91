import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import type { Path } from '../../files/parsed.ts';
import { isFolder } from '../charts.ts';
import { partsOf } from '../places/kustomize.ts';
import { dotted, textAt, type Found } from '../places/place.ts';
import { ignoredLines, lineAt } from '../site-maker.ts';
import type { Site } from '../site.ts';
import { placeOf, siteAt, type Context } from './context.ts';
import { commandSetting, overriderOf } from './overrides.ts';
import { isSet, keyOf, type Setting } from './release.ts';
import { spotsFor } from './spots.ts';
import { writtenAt, type Sighting } from './trace.ts';

const afterRendering = 'pin it after rendering, as the post-renderer does';
const derived = `The chart derives this tag, as from appVersion, and a pin in its values would freeze it. Set the tag yourself, or ${afterRendering}`;

const nameOf = ({ image }: Sighting): string => partsOf(image).name;
const bare = (image: string): string => image.replace(/@.*/, '');
const lastOf = (settings: Setting[]): Setting | undefined =>
  settings.toSorted((one, other) => one.rank - other.rank).at(-1);

/** The last word on the image's version. */
const versionerOf = ({ tag, digest }: Sighting): Setting | undefined =>
  digest && digest.rank >= (tag?.rank ?? 0) ? digest : tag;

/** An environment that changes only the repository cannot share the digest that goes with its tag. */
function ownerOf(sighting: Sighting, sharing: Sighting[]): Setting | undefined {
  const isRenamed = (one: Sighting): boolean =>
    (lastOf(one.names)?.rank ?? 0) > (versionerOf(one)?.rank ?? Infinity);
  const isAlone = sharing.every((one) => nameOf(one) === nameOf(sighting));
  const isOriginal = sharing.some((one) => !isRenamed(one) && nameOf(one) === nameOf(sighting));
  return isRenamed(sighting) && !isAlone && !isOriginal
    ? lastOf(sighting.names)
    : versionerOf(sighting);
}

function labelOf({ layer, path, valuesPath }: Setting): string {
  if (isSet(layer) && valuesPath) return `the parameter ${dotted(valuesPath)}`;
  return dotted(path);
}

/** A comment beside any key of the same mapping is about the image, unless it is written in one piece. */
function partsAround(owner: Setting, { settings, names, tag, digest }: Sighting): Path[] {
  const parent = keyOf({ ...owner, path: owner.path.slice(0, -1) });
  const isEmptyPart = (one: Setting): boolean =>
    one.text === '' &&
    /tag|digest|sha/i.test(String(one.path.at(-1))) &&
    keyOf({ ...one, path: one.path.slice(0, -1) }) === parent;
  return [...names, tag ?? [], digest ?? [], ...settings.filter(isEmptyPart)]
    .flat()
    .filter(({ file, index }) => file === owner.file && index === owner.index)
    .map(({ path }) => path);
}

/** For an image that no value has a part in. */
async function inTemplates(found: Found, chart: string, context: Context): Promise<Site> {
  const site = await siteAt(
    { file: join(chart, 'Chart.yaml'), index: 0, path: ['name'] },
    found,
    context,
  );
  const folder = join(chart, 'templates');
  const names =
    found.image && isFolder(folder)
      ? readdirSync(folder, { recursive: true, encoding: 'utf8' })
      : [];
  for (const file of names
    .map((name) => join(folder, name))
    .filter((one) => statSync(one).isFile())) {
    const text = await context.shelf.text(file).catch(() => '');
    const offset = [found.image, partsOf(found.image).name]
      .map((one) => text.indexOf(one))
      .find((one) => one >= 0);
    if (offset === undefined) continue;
    const line = lineAt(text, offset);
    const state = ignoredLines(text).has(line) ? 'ignored' : site.state;
    return { ...site, file: context.shelf.nameOf(file), line, state };
  }
  return site;
}

async function refusalFor(
  { tag, slot, image }: Sighting,
  sharing: Sighting[],
  context: Context,
): Promise<string | undefined> {
  if (!tag)
    return image.includes('@')
      ? undefined
      : partsOf(image).tag
        ? derived
        : `Give it a tag, or ${afterRendering}`;
  if (tag.isShared)
    return 'The set uses this variable elsewhere too, where a digest may not fit. Give the tag a variable of its own';
  const [start = 0, end = 0] = (await writtenAt(tag, context.shelf)) ?? [];
  if (tag.isNumber && (await context.shelf.text(tag.file)).slice(start, end) !== tag.text)
    return `Its tag is read as the number ${tag.text}. Put it in quotes`;
  const [one, other] = new Set(sharing.map(({ image }) => bare(image)));
  if (other)
    return `One tag serves ${one ?? ''} and ${other}, and can hold only one digest. Give each its own, or ${afterRendering}`;
  return slot.refusal;
}

/** What would replace the tag, and leave a digest in a field of its own behind. */
async function overrideOf(
  { tag, release: { chart = '' } }: Sighting,
  context: Context,
): Promise<string | undefined> {
  const later = tag && overriderOf(tag, context.settings);
  if (later) return placeOf(later.by, context);
  const open = [...context.settings.keys()].filter(
    (one) => one.chart === chart && one.layers.some((layer) => layer.file === tag?.file),
  );
  const [gap] = open.flatMap(({ gaps }) => gaps);
  return gap && placeOf(gap, context);
}

/** Notes what a digest in a field of its own, or one that belongs to another layer, does to the site. */
async function judgeDigest(
  site: Site,
  sighting: Sighting,
  owner: Setting,
  context: Context,
): Promise<void> {
  const { tag, digest, image, release } = sighting;
  if (site.state === 'pinned' && owner !== versionerOf(sighting)) {
    Object.assign(site, { state: 'unpinned', image: bare(image) });
    site.why =
      'keeps the digest of the image that it renames, which its own repository may not have';
  } else if (site.state === 'pinned' && digest && owner !== digest) {
    Object.assign(site, {
      state: 'unpinned',
      image: bare(image),
      wrong: { image, field: keyOf(digest) },
    });
    site.defeat = `The digest at ${await placeOf(digest, context)} outlives the tag that this one replaces, and the runtime goes by the digest`;
  }
  if (!tag || !(site.isSeparate || context.digestField)) return;
  const command = await commandSetting(tag, release.chart ?? '', context.shelf);
  site.overriddenAt = command ?? (await overrideOf(sighting, context));
  if (command && site.isSeparate)
    site.defeat = `${command} replaces the tag and leaves the digest, which the runtime goes by`;
}

async function siteFor(
  sighting: Sighting,
  owner: Setting | undefined,
  sharing: Sighting[],
  context: Context,
): Promise<Site> {
  const { slot, image, tag, digest, names, release } = sighting;
  const isImage =
    !slot.isWord || [tag, ...names].some((one) => /image/i.test(dotted(one?.valuesPath ?? [])));
  const [variable] = /\$[A-Z_]+/.exec(image) ?? [];
  const unknown = variable
    ? `depends on the variable ${variable}`
    : isImage && image
      ? undefined
      : slot.unknown;
  const anchor = owner ?? lastOf(names);
  const found: Found = {
    path: [],
    label: anchor && !unknown ? labelOf(anchor) : slot.label,
    image,
    unknown: image.includes('@') && !variable ? undefined : unknown,
    spots: owner ? spotsFor(sighting, owner) : [],
    refusal: await refusalFor(sighting, sharing, context),
    advice: `Give it a tag of its own here, or ${afterRendering}`,
    isSeparate: digest !== undefined && owner === digest && tag !== undefined,
  };
  if (!anchor) {
    const refusal = `No value sets it. Add the digest in the chart's template, or ${afterRendering}`;
    return inTemplates({ ...found, refusal }, release.chart ?? '', context);
  }
  const site = await siteAt(anchor, { ...found, parts: partsAround(anchor, sighting) }, context);
  if (owner) await judgeDigest(site, sighting, owner, context);
  // The tag is copied from there, and would no longer follow it.
  const origin =
    tag && tag !== owner ? await siteAt(tag, { ...found, spots: [] }, context) : undefined;
  if (origin?.isAutomated) site.refusal = origin.refusal;
  if (origin?.state === 'ignored') site.state = 'ignored';
  return {
    ...site,
    value: { key: keyOf(anchor), layer: keyOf(anchor.layer), rank: anchor.rank, sightings: [] },
  };
}

/** Flux's post-renderer replaces it, or it is in the defaults of a chart that is deployed with other values. */
function isPlaceholder(group: Sighting[], all: Sighting[], owner: Setting | undefined): boolean {
  return group.every((sighting) => {
    const { release } = sighting;
    if (release.imageEntries?.some((entry) => textAt(entry, 'name') === nameOf(sighting)))
      return true;
    const isDefaults = !release.declaredIn && release.layers.every(({ inChart }) => inChart);
    return (
      isDefaults &&
      !owner &&
      all.some((one) => one.release.chart === release.chart && one.release.declaredIn)
    );
  });
}

function groupedBy<Item>(
  items: Item[],
  key: (item: Item) => string,
): Map<string, [Item, ...Item[]]> {
  const groups = new Map<string, [Item, ...Item[]]>();
  for (const item of items)
    groups.set(key(item), [...(groups.get(key(item)) ?? []), item] as [Item, ...Item[]]);
  return groups;
}

/** One site for each image that a value answers for, however many releases run it. */
export async function renderedSites(seen: Sighting[], context: Context): Promise<Site[]> {
  const keyFor = (setting: Setting | undefined): string => (setting ? keyOf(setting) : '');
  // A word is of interest if it looks like an image, or if a value that is named as one makes it.
  const all = seen
    .filter(({ slot, tag }) => !slot.isWord || slot.unknown !== undefined || tag !== undefined)
    .sort((one, other) => Number(one.slot.isWord ?? false) - Number(other.slot.isWord ?? false));
  const byVersion = groupedBy(all, (one) => keyFor(versionerOf(one)));
  const owners = new Map(
    all.map((one) => [one, ownerOf(one, byVersion.get(keyFor(versionerOf(one))) ?? [])]),
  );
  const byOwner = groupedBy(all, (one) => `${keyFor(owners.get(one))} ${keyFor(one.tag)}`);
  const groups = groupedBy(all, (one) =>
    [
      keyFor(owners.get(one) ?? lastOf(one.names)) || one.release.chart,
      one.image || one.slot.label,
    ].join(' '),
  );
  const sites: Site[] = [];
  for (const group of groups.values()) {
    const [first] = group;
    const owner = owners.get(first);
    const sharing = byOwner.get(`${keyFor(owner)} ${keyFor(first.tag)}`) ?? [];
    const site = await siteFor(first, owner, sharing, context);
    if (group.every(({ slot }) => slot.isOff)) site.state = 'ignored';
    else if (site.state !== 'pinned' && isPlaceholder(group, all, owner))
      site.state = 'placeholder';
    site.value?.sightings.push(...group.map(({ release, slot }) => ({ release, slot })));
    sites.push(site);
  }
  return sites;
}
