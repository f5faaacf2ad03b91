// What the values of a release spell out. It counts where no render can say better.
import { digestKeys, inValues, unrenderedAdvice } from '../places/helm-values.ts';
import { under } from '../places/place.ts';
import type { Site } from '../site.ts';
import { linesOf, placeOf, siteAt, type Context } from './context.ts';
import { isAt, overriderOf } from './overrides.ts';
import { isSet, type Layer, type Release } from './release.ts';
import { deepAt, unfolded, type Position } from './shelf.ts';

export type SitesByFile = Map<string, Site[]>;

/** What reading the file by itself found at a position. */
export async function sitesWithin(
  position: Position,
  byFile: SitesByFile,
  { shelf }: Context,
): Promise<Site[]> {
  const sites = byFile.get(position.file) ?? [];
  if (sites.length === 0) return [];
  const [first, last] = await linesOf(position, shelf);
  return sites.filter(({ line, override }) => !override && line >= first && line <= last);
}

/** A file with any name, or a ConfigMap, holds values once a release says so. */
async function readAsValues(
  layer: Layer,
  release: Release,
  byFile: SitesByFile,
  context: Context,
): Promise<void> {
  const known = await sitesWithin(layer, byFile, context);
  if (isSet(layer) || layer.under?.length || known.some(({ isValue }) => isValue)) return;
  const document = (await context.shelf.documents(layer.file))[layer.index]?.value;
  const found = under(
    layer.path,
    inValues(unfolded(deepAt(document, layer.path)), release.takesDigestInTag),
  );
  if (found.length === 0) return;
  const sites = (byFile.get(layer.file) ?? []).filter((site) => !known.includes(site));
  for (const one of found)
    sites.push(
      await siteAt({ ...layer, path: one.path }, { ...one, advice: unrenderedAdvice }, context),
    );
  byFile.set(layer.file, sites);
}

/** Notes each tag that a later layer replaces, and each digest that is then left behind. */
export async function judgeSpeltOut(
  release: Release,
  byFile: SitesByFile,
  context: Context,
): Promise<void> {
  for (const layer of release.layers) await readAsValues(layer, release, byFile, context);
  const settings = context.settings.get(release) ?? [];
  for (const tag of settings.filter(({ valuesPath }) => valuesPath?.at(-1) === 'tag')) {
    const later = overriderOf(tag, new Map([[release, settings]]));
    if (!later) continue;
    const place = await placeOf(later.by, context);
    const hasOwnDigest = digestKeys
      .flatMap((key) => settings.filter(isAt([...(tag.valuesPath ?? []).slice(0, -1), key])))
      .some(({ rank }) => rank >= later.by.rank);
    for (const site of await sitesWithin(tag, byFile, context)) {
      site.overriddenAt = place;
      if (site.isSeparate && !hasOwnDigest)
        site.defeat = `${place} replaces the tag and leaves the digest, which the runtime goes by`;
    }
  }
}
