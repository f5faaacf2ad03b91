import { messageOf } from '../../../functions/shared/kubernetes/errors.ts';
import { labelOf } from '../files/input-error.ts';
import { buildsOf, isFoundation, type Build } from './builds.ts';
import { differences, harmIn, type Rendering } from './compare.ts';
import type { Edit, Way } from './edits.ts';
import { openScratch, type Scratch } from './render.ts';
import type { Repository } from './repository.ts';
import type { Site } from './site.ts';

export interface Verdicts {
  edits: Map<Site, Edit>;
  /** Why each of the others is not written, and what to do. */
  withheld: Map<Site, string>;
  /** What was rendered, and what could not be. */
  notes: string[];
}

/** A build that renders. `now` has the edits that are accepted so far. */
interface Trial {
  build: Build;
  before: Rendering;
  now: Rendering;
  unsteady: string[];
}

export const pinned = (site: Site, digest: string): string =>
  `${site.image.replace(/@.*/, '')}@${digest}`;

const timesIn = (rendering: Rendering, digest: string): number =>
  JSON.stringify(rendering).split(digest).length;

/** A digest would travel on to another image, unless that one gets its own. */
function carrierOf(site: Site, edits: Map<Site, Edit>): string | undefined {
  const entry = site.carriedInto?.find((one) => !edits.has(one));
  return (
    entry &&
    `${labelOf(entry.file)}:${entry.line} changes its repository or its tag, and would keep its digest. Give that one a tag and a digest of its own first`
  );
}

async function decide(
  builds: Build[],
  digests: Map<Site, string>,
  scratch: () => Scratch,
): Promise<Verdicts> {
  const verdicts: Verdicts = { edits: new Map(), withheld: new Map(), notes: [] };
  const { edits, withheld, notes } = verdicts;
  const pins = [...new Set([...digests].map((one) => pinned(...one)))];
  const trials = new Map<Site, Trial[]>();
  const unproven = new Map<Site, string>();
  const exposed = new Set<Site>();
  // In a chart that is here, one value can reach into every other set of values.
  const isTrusted = (site: Site, way: Way): boolean =>
    way.isSafe && !site.release && !exposed.has(site);
  let rendered = 0;

  for (const build of builds) {
    try {
      const before = await build.render(new Map(), scratch());
      const again = build.sites.some(({ release }) => release)
        ? await build.render(new Map(), scratch())
        : before;
      const trial = { build, before, now: before, unsteady: differences(before, again) };
      for (const site of build.sites) trials.set(site, [...(trials.get(site) ?? []), trial]);
      rendered++;
    } catch (error) {
      const note = `${build.name} was not rendered: ${messageOf(error)}`;
      notes.push(`${note}.`);
      if (build.copiesImages) for (const site of build.sites) exposed.add(site);
      const hasOthers = (site: Site): boolean =>
        builds.some((one) => one !== build && one.sites.includes(site));
      for (const site of build.sites)
        if (!build.isOptional || !hasOthers(site)) unproven.set(site, note);
    }
  }
  if (rendered > 0)
    notes.unshift(`Rendered ${rendered} of ${builds.length} builds before and after.`);

  /** Accepts some edits if every build shows only them. Otherwise says what is wrong. */
  async function attempt(more: Map<Site, Edit>): Promise<string | undefined> {
    const touched = new Set([...more.keys()].flatMap((site) => trials.get(site) ?? []));
    const after = new Map<Trial, Rendering>();
    for (const trial of touched) {
      const { build, before, unsteady } = trial;
      const own = build.sites.flatMap((site): [Site, Edit][] => {
        const edit = more.get(site) ?? edits.get(site);
        return edit ? [[site, edit]] : [];
      });
      try {
        const rendering = await build.render(new Map(own), scratch());
        const harm = harmIn(before, rendering, pins, unsteady);
        if (harm) return `In ${build.name}, ${harm}`;
        after.set(trial, rendering);
      } catch (error) {
        return `${build.name} would no longer render (${messageOf(error)})`;
      }
    }
    for (const [site, { way, digest }] of more) {
      if (isTrusted(site, way)) continue;
      const isShown = [...after].some(
        ([{ now }, next]) => timesIn(next, digest) > timesIn(now, digest),
      );
      if (!isShown)
        return 'No render shows the digest: the chart does not use this value as it stands';
    }
    for (const [trial, rendering] of after) trial.now = rendering;
    for (const [site, edit] of more) edits.set(site, edit);
    return undefined;
  }

  async function tryEachWay(site: Site, digest: string): Promise<string | undefined> {
    const carrier = carrierOf(site, edits);
    if (carrier) return carrier;
    const twin = [...edits].find(
      ([other, { way }]) =>
        other.file === site.file && site.ways?.some(({ start }) => start === way.start),
    );
    // An alias of what is written already.
    if (twin)
      return twin[1].digest === digest
        ? void edits.set(site, twin[1])
        : 'It shares an anchor with another image. Write it out in full';
    const canProve = trials.has(site) && !unproven.has(site);
    const ways = site.ways?.filter((way) => canProve || isTrusted(site, way)) ?? [];
    const harms: string[] = [];
    for (const way of ways) {
      const harm = await attempt(new Map([[site, { way, digest }]]));
      if (!harm) return undefined;
      harms.push(harm);
    }
    if (harms[0]) return `${harms[0]}. Pin it after rendering instead, as the post-renderer does`;
    const why = unproven.get(site);
    if (why && site.ways?.length)
      return `Only a render can show that a digest works there, and ${why}`;
    return (
      site.advice ?? 'It is written in a way that cannot be edited safely. Add the digest by hand'
    );
  }

  // Nearly always all the plain edits hold together, which takes one render of each build.
  const plain = new Map<Site, Edit>();
  const ordered = [...digests].sort(
    ([one], [other]) => Number(isFoundation(one)) - Number(isFoundation(other)),
  );
  for (const [site, digest] of ordered) {
    const [way] = site.ways ?? [];
    if (way && isTrusted(site, way) && !carrierOf(site, plain)) plain.set(site, { way, digest });
  }
  if (await attempt(plain)) {
    for (const [site, edit] of plain)
      if (!trials.has(site) && !site.carriedInto) edits.set(site, edit);
  }
  for (const [site, digest] of ordered) {
    const why = edits.has(site) ? undefined : await tryEachWay(site, digest);
    if (why) withheld.set(site, why);
  }
  return verdicts;
}

/** Decides which digests may be written, and how, by rendering copies of the files. */
export async function prove(repository: Repository, digests: Map<Site, string>): Promise<Verdicts> {
  let scratch: Scratch | undefined;
  try {
    const builds = buildsOf(repository, [...digests.keys()]);
    return await decide(builds, digests, () => (scratch ??= openScratch()));
  } finally {
    scratch?.remove();
  }
}
