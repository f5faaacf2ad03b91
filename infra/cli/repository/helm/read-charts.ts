import { join } from 'node:path';
import { isWithin } from '../../files/find.ts';
import { realOf } from '../overlays.ts';
import type { Site } from '../site.ts';
import type { Context } from './context.ts';
import { judgeReleases, type Judged } from './judge.ts';
import type { Release } from './release.ts';
import { findReleases, type Surroundings } from './releases.ts';
import type { SitesByFile } from './spelt-out.ts';

export interface Charts {
  judged: Judged[];
  sites: Site[];
  /** The sites that a given file deploys from one that was not given. */
  outside: Site[];
  /** Images that run with the digest of another tag, wherever that tag is written. */
  wrong: string[];
}

export const noCharts: Charts = { judged: [], sites: [], outside: [], wrong: [] };

/** Judges the releases that any given file has a part in, and all others of the same charts. */
export async function readCharts(
  around: Omit<Surroundings, 'holdsValues' | 'shelf'>,
  byFile: SitesByFile,
  isGiven: (file: string) => boolean,
  context: Omit<Context, 'settings'>,
): Promise<Charts> {
  const holdsValues = (file: string): boolean =>
    (byFile.get(file) ?? []).some(({ isValue, object }) => isValue && object.kind === 'File');
  const all = await findReleases({ ...around, holdsValues, shelf: context.shelf });
  const isAsked = ({ declaredIn, layers }: Release): boolean =>
    isGiven(declaredIn ?? '') || layers.some(({ file, inChart }) => !inChart && isGiven(file));
  const isTouched = (release: Release): boolean =>
    isAsked(release) ||
    isGiven(join(release.chart ?? '', 'Chart.yaml')) ||
    release.layers.some(({ file }) => isGiven(file));
  const charts = new Set(all.filter(isTouched).flatMap(({ chart }) => chart ?? []));
  const releases = all.filter((one) => (one.chart ? charts.has(one.chart) : isTouched(one)));
  const { sites, judged } = await judgeReleases(releases, byFile, isGiven, context);

  const isOwn = ({ file }: Site): boolean =>
    isGiven(realOf(file)) ||
    [...charts].some(
      (chart) =>
        isWithin(realOf(file), join(chart, 'templates')) && isGiven(join(chart, 'Chart.yaml')),
    );
  return {
    judged,
    sites: sites.filter(isOwn),
    outside: sites.filter(
      (site) => !isOwn(site) && site.value?.sightings.some(({ release }) => isAsked(release)),
    ),
    wrong: sites.flatMap(({ wrong }) => wrong?.image ?? []),
  };
}
