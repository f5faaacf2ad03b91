import pMap from 'p-map';
import { lookUpPinnable } from '../../../functions/shared/pins/answers.ts';
import { referencesIn } from '../../../functions/shared/pins/targets.ts';
import type { Finding } from '../../../functions/shared/chores/chore.ts';
import type { Lookup, Resolver } from '../../../functions/shared/images/resolver.ts';
import type { Build } from './builds.ts';
import type { Edit } from './edits.ts';
import { findingAbout, foreignDigest, lookupFailedAt, staleDigest } from './findings.ts';
import { prove, type Verdicts } from './prove.ts';
import type { Repository } from './repository.ts';
import type { Site } from './site.ts';

export interface PinOptions {
  images: Resolver;
  /** Only report. Without `update`, no registry is called. */
  check?: boolean;
  /** Also resolve the tags that have a digest. */
  update?: boolean;
  /** Allow a digest in a field apart from its tag. */
  digestField?: boolean;
}

export interface Outcome {
  edits: Map<Site, Edit>;
  /** What is wrong with each image that is left without its digest. */
  findings: Map<Site, Finding>;
  notes: string[];
}

const lookUpsAtOnce = 16;

/** Asks once about each image's tag. One that is named by its digest alone has none. */
export async function lookUpAll(
  sites: Site[],
  images: Resolver,
  update = false,
): Promise<Map<Site, Lookup>> {
  const since = new Date();
  const lookups = new Map<Site, Lookup>();
  async function ask(site: Site): Promise<void> {
    const [reference] = referencesIn([site.image]);
    if (!reference || (reference.digest && !reference.tag)) return;
    const digest = update ? undefined : site.held;
    const lookup = digest
      ? await images.lookUp({ ...reference, digest }, { since })
      : await lookUpPinnable({ ...reference, digest }, (one) => images.lookUp(one, { since }));
    lookups.set(site, lookup);
  }
  await pMap(sites, ask, { concurrency: lookUpsAtOnce });
  return lookups;
}

/** How much was rendered, of all that could have been. A chart that cannot be is among the sites. */
function notesOf({ charts }: Repository, verdicts: Verdicts | undefined): string[] {
  const { builds = [], failures = new Map<Build, string>() } = verdicts ?? {};
  const overlays = builds.filter(({ release }) => !release);
  const failed = new Set([...failures.keys()].map(({ release }) => release));
  const known = new Set(charts.judged.flatMap(({ release, failure }) => (failure ? release : [])));
  const rendered =
    overlays.filter((build) => !failures.has(build)).length +
    charts.judged.filter(({ isWhole, release }) => isWhole && !failed.has(release)).length;
  const total = overlays.length + charts.judged.length;
  return [
    ...(rendered + charts.judged.length > 0
      ? [`Rendered ${rendered} of ${total} builds${verdicts ? ' before and after' : ''}.`]
      : []),
    ...[...failures].flatMap(([{ name, release }, why]) =>
      release && known.has(release) ? [] : `${name} was not rendered: ${why}.`,
    ),
  ];
}

/** The digest to write: the registry's if it is new, or the same if it is to move to its tag. */
function digestFor(site: Site, lookup: Lookup | undefined): string | undefined {
  if (lookup?.found && !site.image.endsWith(lookup.digest)) return lookup.digest;
  const mayMove = site.state === 'pinned' && site.isSeparate && lookup?.found !== false;
  return mayMove ? site.image.split('@')[1] : undefined;
}

function findingFor(
  site: Site,
  lookup: Lookup | undefined,
  why: string | undefined,
  isMended: boolean,
): Finding | undefined {
  const { state, image, defeat, formerly } = site;
  if (lookup?.found === false) return lookupFailedAt(site, lookup);
  if (!['pinned', 'unpinned', 'invalid'].includes(state)) return undefined;
  if (defeat && !isMended) return foreignDigest(site, why);
  if (state !== 'pinned') return findingAbout(site, why);
  if (lookup)
    return image.endsWith(lookup.digest) ? undefined : staleDigest(site, lookup.digest, why);
  return formerly ? foreignDigest(site) : undefined;
}

/** Works out every edit. It writes none. */
export async function pinFiles(
  repository: Repository,
  { images, check, update, digestField }: PinOptions,
): Promise<Outcome> {
  const { sites } = repository;
  const isAsked = ({ state, formerly }: Site): boolean =>
    state === 'pinned'
      ? update === true || (!check && formerly !== undefined)
      : state === 'unpinned' && !check;
  const lookups = await lookUpAll(sites.filter(isAsked), images, update);
  const digests = new Map<Site, string>();
  for (const site of sites) {
    const digest = digestFor(site, lookups.get(site));
    if (digest) digests.set(site, digest);
  }
  const verdicts = check ? undefined : await prove(repository, digests, digestField);
  const edits = verdicts?.edits ?? new Map<Site, Edit>();
  const cleared = new Set(
    [...edits].flatMap(([{ value }, { way }]) => (way.moves && value ? value.key : [])),
  );

  const findings = new Map<Site, Finding>();
  for (const site of sites) {
    const isMended = cleared.has(site.wrong?.field ?? '');
    // A new digest in the same field is defeated as the old one was.
    const isSettled =
      edits.has(site) && !(site.isSeparate && site.defeat && !edits.get(site)?.way.moves);
    const finding = isSettled
      ? undefined
      : findingFor(site, lookups.get(site), verdicts?.withheld.get(site), isMended);
    if (finding) findings.set(site, finding);
  }
  return { edits, findings, notes: notesOf(repository, verdicts) };
}
