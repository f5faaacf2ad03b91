import pMap from 'p-map';
import { lookUpPinnable } from '../../../functions/shared/pins/answers.ts';
import { referencesIn } from '../../../functions/shared/pins/targets.ts';
import type { Finding } from '../../../functions/shared/chores/chore.ts';
import type { Lookup, Resolver } from '../../../functions/shared/images/resolver.ts';
import type { Edit } from './edits.ts';
import { findingAbout, lookupFailedAt, staleDigest } from './findings.ts';
import { prove } from './prove.ts';
import type { Repository } from './repository.ts';
import type { Site } from './site.ts';

export interface PinOptions {
  images: Resolver;
  /** Only report. Without `update`, no registry is called. */
  check?: boolean;
  /** Also resolve the tags that have a digest. */
  update?: boolean;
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

/** Works out every edit. It writes none. */
export async function pinFiles(
  repository: Repository,
  { images, check, update }: PinOptions,
): Promise<Outcome> {
  const { sites } = repository;
  const isAsked = ({ state }: Site): boolean =>
    state === 'pinned' ? update === true : state === 'unpinned' && !check;
  const lookups = await lookUpAll(sites.filter(isAsked), images, update);
  const digests = new Map<Site, string>();
  for (const site of sites) {
    const lookup = lookups.get(site);
    if (lookup?.found && !site.image.endsWith(lookup.digest)) digests.set(site, lookup.digest);
  }
  const verdicts = check ? undefined : await prove(repository, digests);
  const edits = verdicts?.edits ?? new Map<Site, Edit>();

  const findings = new Map<Site, Finding>();
  for (const site of sites.filter((one) => !edits.has(one))) {
    const [lookup, digest, why] = [
      lookups.get(site),
      digests.get(site),
      verdicts?.withheld.get(site),
    ];
    if (lookup?.found === false) findings.set(site, lookupFailedAt(site, lookup));
    else if (site.state === 'pinned' && digest) findings.set(site, staleDigest(site, digest, why));
    else if (site.state === 'unpinned' || site.state === 'invalid')
      findings.set(site, findingAbout(site, why));
  }
  return { edits, findings, notes: verdicts?.notes ?? [] };
}
