import { messageOf } from '../../../functions/shared/kubernetes/errors.ts';
import { shows, type Build } from './builds.ts';
import { alignedTo, differences, harmIn, type Expected, type Rendering } from './compare.ts';
import type { Edit, Way } from './edits.ts';
import type { Site } from './site.ts';

/** A build that renders. */
interface Trial {
  build: Build;
  before: Rendering;
  unsteady: string[];
}

export interface Trials {
  /** Why each of these builds cannot be rendered. */
  failures: Map<Build, string>;
  /** Whether a way is known to work, or a render can show that it does. */
  mayTry(site: Site, way: Way): boolean;
  /** A build that a site goes into, and that cannot be rendered. */
  blockerOf(site: Site): Build | undefined;
  /** What is wrong with some more edits on top of those that are accepted. */
  harmOf(more: Map<Site, Edit>, accepted: Map<Site, Edit>): Promise<string | undefined>;
}

async function trialOf(build: Build): Promise<Trial> {
  const before = await build.render(new Map());
  const again = build.release ? alignedTo(before, await build.render(new Map())) : before;
  return { build, before, unsteady: differences(before, again) };
}

/** Renders each build as it stands. */
export async function startTrials(builds: Build[], expected: Expected): Promise<Trials> {
  const failures = new Map<Build, string>();
  const trials = new Map<Site, Trial[]>();
  const blockers = new Map<Site, Build[]>();
  for (const build of builds) {
    const trial = await trialOf(build).catch(
      (error: unknown) => void failures.set(build, messageOf(error)),
    );
    for (const site of build.sites) {
      if (trial) trials.set(site, [...(trials.get(site) ?? []), trial]);
      else blockers.set(site, [...(blockers.get(site) ?? []), build]);
    }
  }
  const isTrusted = (site: Site, way: Way): boolean =>
    way.isSafe && !blockers.get(site)?.some(({ copiesImages }) => copiesImages);

  async function harmTo(
    { build, before, unsteady }: Trial,
    more: Map<Site, Edit>,
    accepted: Map<Site, Edit>,
  ): Promise<string | undefined> {
    const own = build.sites.flatMap((site): [Site, Edit][] => {
      const edit = more.get(site) ?? accepted.get(site);
      return edit ? [[site, edit]] : [];
    });
    let after: Rendering;
    try {
      after = alignedTo(before, await build.render(new Map(own)));
    } catch (error) {
      return `${build.name} would no longer render (${messageOf(error)})`;
    }
    const harm = harmIn(before, after, expected, unsteady);
    if (harm) return `In ${build.name}, ${harm}`;
    // An overlay may replace what its base has, so only a chart must show every digest.
    const isLost =
      build.release && own.some(([site, { digest }]) => !shows(build, after, site, digest));
    return isLost ? `${build.name} would not render the digest` : undefined;
  }

  return {
    failures,
    mayTry: (site, way) => isTrusted(site, way) || (trials.has(site) && !blockers.has(site)),
    blockerOf: (site) => blockers.get(site)?.[0],
    async harmOf(more, accepted) {
      for (const trial of new Set([...more.keys()].flatMap((site) => trials.get(site) ?? []))) {
        const harm = await harmTo(trial, more, accepted);
        if (harm) return harm;
      }
      return undefined;
    },
  };
}
