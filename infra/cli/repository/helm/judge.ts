import { hash } from 'node:crypto';
import { availableParallelism } from 'node:os';
import { join, relative } from 'node:path';
import pMap from 'p-map';
import { counted } from '../../../../functions/shared/chores/words.ts';
import { messageOf } from '../../../../functions/shared/kubernetes/errors.ts';
import { dotted, unknownAt } from '../places/place.ts';
import { openScratch } from '../render.ts';
import type { Site } from '../site.ts';
import { siteAt, type Context } from './context.ts';
import { keyOf, settingsOf, subchartsOf, type Release } from './release.ts';
import { slotsOf } from './rendered-images.ts';
import { renderedSites } from './rendered-sites.ts';
import { judgeSpeltOut, sitesWithin, type SitesByFile } from './spelt-out.ts';
import { templateIn } from './template.ts';
import { trace, type Sighting } from './trace.ts';

/** What became of a release. */
export interface Judged {
  release: Release;
  /** Why it was not rendered. */
  failure?: string;
  /** Whether all that goes into it was rendered. */
  isWhole: boolean;
}

const isDefaults = ({ declaredIn, layers }: Release): boolean =>
  !declaredIn && layers.every(({ inChart }) => inChart);

async function renderAll(
  charts: Release[][],
  context: Context,
): Promise<{ seen: Sighting[]; failures: Map<Release, string> }> {
  const failures = new Map<Release, string>();
  if (charts.length === 0) return { seen: [], failures };
  const { shelf, rules } = context;
  const scratch = openScratch();
  const template = templateIn(scratch, shelf, false);
  async function look(release: Release): Promise<Sighting[]> {
    const rendering = await template(release).catch(
      (error: unknown) => void failures.set(release, messageOf(error)),
    );
    const settings = context.settings.get(release) ?? [];
    return rendering
      ? trace(slotsOf(rendering, rules), rendering, { template, shelf, release, settings })
      : [];
  }
  try {
    const seen = await pMap(charts, (own) => pMap(own, look, { concurrency: 1 }), {
      concurrency: availableParallelism(),
    });
    return { seen: seen.flat(2), failures };
  } finally {
    scratch.remove();
  }
}

/** Takes away what was read from a release's values by itself, except for subcharts that are not here. */
async function takeSpeltOut(
  release: Release,
  absent: string[],
  byFile: SitesByFile,
  context: Context,
): Promise<Site[]> {
  const variables = (context.settings.get(release) ?? []).filter(({ valuesPath }) => !valuesPath);
  const isOfAbsent = ({ label }: Site): boolean =>
    absent.some((key) => `.${label}.`.includes(`.${key}.`));
  const sites: Site[] = [];
  for (const position of [...release.layers, ...variables])
    sites.push(
      ...(await sitesWithin(position, byFile, context)).filter((site) => !isOfAbsent(site)),
    );
  return sites;
}

/** One site for all of a chart's releases that cannot be rendered. A bare tag in their values still fails the gate. */
async function unrendered(
  failed: Judged[],
  speltOut: Site[],
  isGiven: (file: string) => boolean,
  context: Context,
): Promise<Site[]> {
  const [first] = failed;
  if (!first) return [];
  const { chart = '', name, declaredIn, layers } = first.release;
  const file = [join(chart, 'Chart.yaml'), declaredIn ?? '', ...layers.map((one) => one.file)].find(
    isGiven,
  );
  if (!file) return [];
  const more = failed.length > 1 ? ` and ${failed.length - 1} more` : '';
  const which = isDefaults(first.release) ? '' : ` for ${name}${more}`;
  const why = `was not rendered${which}: ${first.failure ?? ''}`;
  const label = `The chart ${relative('.', chart) || '.'}`;
  const site = await siteAt(
    { file, index: 0, path: [] },
    { ...unknownAt([], why), label },
    context,
  );
  const settings = failed.flatMap(({ release }) => context.settings.get(release) ?? []);
  site.fingerprint = hash('sha1', JSON.stringify(settings.map(({ text }) => text)));
  const open = new Set(speltOut.filter(({ state, defeat }) => state === 'unpinned' || defeat)).size;
  if (open > 0 && site.state === 'unknown')
    Object.assign(site, {
      state: 'unpinned',
      why: `${why}. Its values hold ${counted(open, 'tag')} without a digest that goes with it`,
    });
  return [site];
}

async function gapSites(releases: Release[], context: Context): Promise<Site[]> {
  const gaps = new Map(releases.flatMap((one) => one.gaps).map((gap) => [keyOf(gap), gap]));
  return pMap(gaps.values(), (gap) =>
    siteAt(gap, { ...unknownAt([], gap.why), label: dotted(gap.path) }, context),
  );
}

/**
 * Renders the releases, and returns the sites that this shows. What it makes needless is taken out
 * of `byFile`.
 */
export async function judgeReleases(
  releases: Release[],
  byFile: SitesByFile,
  isGiven: (file: string) => boolean,
  given: Omit<Context, 'settings'>,
): Promise<{ sites: Site[]; judged: Judged[] }> {
  const context: Context = { ...given, settings: new Map() };
  for (const release of releases)
    context.settings.set(release, await settingsOf(release, context.shelf));
  const charts = [...new Set(releases.flatMap(({ chart }) => chart ?? []))];
  const releasesOf = (chart: string | undefined): Release[] =>
    releases.filter((one) => one.chart === chart);
  const { seen, failures } = await renderAll(charts.map(releasesOf), context);
  for (const release of [...releasesOf(undefined), ...failures.keys()])
    await judgeSpeltOut(release, byFile, context);

  const sites = [...(await renderedSites(seen, context)), ...(await gapSites(releases, context))];
  const judged: Judged[] = releasesOf(undefined).map((release) => ({ release, isWhole: false }));
  const needless = new Set<Site>();
  for (const chart of charts) {
    const absent = (await subchartsOf(chart, context.shelf)).flatMap(({ key, path }) =>
      path ? [] : key,
    );
    const all = releasesOf(chart);
    // A chart's defaults need not render alone.
    const own = all
      .filter(
        (one) =>
          !(isDefaults(one) && failures.has(one) && all.some((other) => !failures.has(other))),
      )
      .map((release) => ({
        release,
        failure: failures.get(release),
        isWhole: !failures.has(release) && release.gaps.length + absent.length === 0,
      }));
    const speltOut: Site[] = [];
    for (const release of all) {
      const taken = await takeSpeltOut(release, absent, byFile, context);
      for (const site of taken) needless.add(site);
      if (own.some((one) => one.release === release && one.failure)) speltOut.push(...taken);
    }
    sites.push(
      ...(await unrendered(
        own.filter(({ failure }) => failure),
        speltOut,
        isGiven,
        context,
      )),
    );
    judged.push(...own);
  }
  for (const file of new Set(releases.flatMap(({ layers }) => layers.map((layer) => layer.file))))
    byFile.set(
      file,
      (byFile.get(file) ?? []).filter((site) => !needless.has(site)),
    );
  return { sites, judged };
}
