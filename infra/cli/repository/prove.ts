import { buildsOf, type Build } from './builds.ts';
import type { Edit, Way } from './edits.ts';
import { placeOf } from './findings.ts';
import { openScratch } from './render.ts';
import type { Repository } from './repository.ts';
import type { Site } from './site.ts';
import { startTrials, type Trials } from './trials.ts';

export interface Verdicts {
  edits: Map<Site, Edit>;
  /** Why each of the others is not written, and what to do. */
  withheld: Map<Site, string>;
  builds: Build[];
  failures: Map<Build, string>;
}

interface Proof extends Pick<Verdicts, 'edits' | 'withheld'> {
  trials: Trials;
  digestField: boolean;
}

export const pinned = (site: Site, digest: string): string =>
  `${site.image.replace(/@.*/, '')}@${digest}`;

const postRenderer = 'Pin it after rendering instead, as the post-renderer does';

/** A digest would travel on to another image, unless that one gets its own. */
function refusalOf(site: Site, ...edits: Map<Site, Edit>[]): string | undefined {
  const entry = site.carriedInto?.find((one) => !edits.some((some) => some.has(one)));
  return (
    site.refusal ??
    (entry &&
      `${placeOf(entry)} changes its repository or its tag, and would keep its digest. Give that one a tag and a digest of its own first`)
  );
}

/** A digest that stays as it is has only one reason to be written: to move to its tag. */
function waysFor(site: Site, digest: string, { trials }: Proof): Way[] {
  return (site.ways ?? []).filter(
    (way) => trials.mayTry(site, way) && (way.moves || !site.image.endsWith(digest)),
  );
}

function whyNoField(
  { overriddenAt, value, advice }: Site,
  { digestField }: Proof,
): string | undefined {
  const only = 'The chart takes a digest only in a field of its own, which would outlive its tag';
  if (!digestField && !value)
    return `${advice ?? postRenderer}. Its digest field would outlive its tag, and takes --digest-field`;
  if (!digestField) return `${only}. ${postRenderer}, or allow that field with --digest-field`;
  return overriddenAt && `${only}, and ${overriddenAt} may replace that tag. ${postRenderer}`;
}

function whyNoWay(site: Site, { trials }: Proof): string {
  const blocker = trials.blockerOf(site);
  if (blocker && site.ways?.length)
    return `Only a render can show that a digest works there, and ${blocker.name} cannot be rendered`;
  return (
    site.advice ?? 'It is written in a way that cannot be edited safely. Add the digest by hand'
  );
}

/** Accepts the first way that holds. Otherwise says why there is none. */
async function tryEachWay(site: Site, digest: string, proof: Proof): Promise<string | undefined> {
  const { edits, trials } = proof;
  const refusal = refusalOf(site, edits);
  if (refusal) return refusal;
  const harms: string[] = [];
  for (const way of waysFor(site, digest, proof)) {
    const harm = await trials.harmOf(new Map([[site, { way, digest }]]), edits);
    if (harm) {
      harms.push(harm);
      continue;
    }
    const objection = way.isNewField ? whyNoField(site, proof) : undefined;
    if (objection) return [...harms.slice(0, 1), objection].join('. ');
    edits.set(site, { way, digest });
    return undefined;
  }
  return harms[0] ? `${harms[0]}. ${postRenderer}` : whyNoWay(site, proof);
}

/** Nearly always the first ways hold together, which takes one render of each build. */
async function settle(wanted: [Site, string][], proof: Proof): Promise<void> {
  const { edits, withheld, trials } = proof;
  const batch = new Map<Site, Edit>();
  for (const [site, digest] of wanted) {
    const [way] = waysFor(site, digest, proof);
    if (way && !way.isNewField && !refusalOf(site, edits, batch)) batch.set(site, { way, digest });
  }
  if (batch.size > 1 && (await trials.harmOf(batch, edits))) {
    const half = Math.ceil(wanted.length / 2);
    await settle(wanted.slice(0, half), proof);
    return settle(wanted.slice(half), proof);
  }
  if (batch.size > 1) for (const [site, edit] of batch) edits.set(site, edit);
  for (const [site, digest] of wanted) {
    const why = edits.has(site) ? undefined : await tryEachWay(site, digest, proof);
    if (why) withheld.set(site, why);
  }
}

/** Digests leave their own fields first. Then what is laid over comes before what it would get a digest from. */
function orderOf({ isSeparate, value, override }: Site): number {
  return (isSeparate ? -2000 : 0) - (value?.rank ?? (override ? 1 : 0));
}

/** Decides which digests may be written, and how, by rendering copies of the files. */
export async function prove(
  repository: Repository,
  digests: Map<Site, string>,
  digestField = false,
): Promise<Verdicts> {
  const scratch = openScratch();
  try {
    const writable = [...digests.keys()].filter(({ refusal }) => !refusal);
    const builds = buildsOf(repository, writable, scratch);
    const pins = [...new Set([...digests].map((one) => pinned(...one)))];
    const trials = await startTrials(builds, { pins, wrong: repository.charts.wrong });
    const proof: Proof = { edits: new Map(), withheld: new Map(), trials, digestField };
    await settle(
      [...digests].sort(([one], [other]) => orderOf(one) - orderOf(other)),
      proof,
    );
    return { edits: proof.edits, withheld: proof.withheld, builds, failures: trials.failures };
  } finally {
    scratch.remove();
  }
}
