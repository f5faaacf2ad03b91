import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import type { Path } from '../../files/parsed.ts';
import { isFolder } from '../charts.ts';
import { partsOf } from '../places/kustomize.ts';
import { dotted, textAt, type Found } from '../places/place.ts';
import { ignoredLines, lineAt } from '../site-maker.ts';
import type { Site } from '../site.ts';
import { placeOf, siteAt, type Context } from './context.ts';
import { bare, groupsOf, isImage, lastOf, nameOf, versionerOf, type Group } from './owners.ts';
import { commandSetting, overriderOf } from './overrides.ts';
import { isSet, keyOf, type Setting } from './release.ts';
import { spotsFor } from './spots.ts';
import { writtenAt, type Sighting } from './trace.ts';

const afterRendering = 'pin it after rendering, as the post-renderer does';
const derived = `The chart derives this tag, as from appVersion, and a pin in its values would freeze it. Set the tag yourself, or ${afterRendering}`;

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
  rival: string | undefined,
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
  if (rival)
    return `One tag serves ${rival} too, and can hold only one digest. Give each its own, or ${afterRendering}`;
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
  { sightings: [sighting], owner, rival }: Group,
  context: Context,
): Promise<Site> {
  const { slot, image, tag, digest, names, release } = sighting;
  const [variable] = /\$[A-Z_]+/.exec(image) ?? [];
  const doubt = isImage(sighting) ? undefined : slot.unknown;
  const unknown = variable ? `depends on the variable ${variable}` : doubt;
  const anchor = owner ?? lastOf(names);
  const found: Found = {
    path: [],
    label: anchor && !unknown ? labelOf(anchor) : slot.label,
    image,
    unknown,
    spots: owner ? spotsFor(sighting, owner) : [],
    refusal: await refusalFor(sighting, rival, context),
    advice: `Give it a tag of its own here, or ${afterRendering}`,
    isSeparate: digest !== undefined && owner === digest && tag !== undefined,
  };
  if (!anchor) {
    const refusal = `No value sets it. Add the digest in the chart's template, or ${afterRendering}`;
    return inTemplates({ ...found, refusal }, release.chart ?? '', context);
  }
  const site = await siteAt(anchor, { ...found, parts: partsAround(anchor, sighting) }, context);
  if (owner) await judgeDigest(site, sighting, owner, context);
  if (rival && site.state === 'pinned')
    site.defeat = `${rival} runs with the same digest, which can be right for only one`;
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

/** One site for each image that a value answers for, however many releases run it. */
export async function renderedSites(seen: Sighting[], context: Context): Promise<Site[]> {
  const sites: Site[] = [];
  for (const group of groupsOf(seen)) {
    const { sightings, owner } = group;
    const site = await siteFor(group, context);
    const [{ slot }] = sightings;
    // The scaffold of every new chart has one, and what a template spells out is reported there.
    if (slot.isTest && !site.value) continue;
    if (sightings.every((one) => one.slot.isOff)) site.state = 'ignored';
    else if (site.state !== 'pinned' && isPlaceholder(sightings, seen, owner))
      site.state = 'placeholder';
    site.value?.sightings.push(
      ...sightings.map((one) => ({ release: one.release, slot: one.slot })),
    );
    sites.push(site);
  }
  return sites;
}
