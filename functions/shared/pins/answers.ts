import type { Manifest } from '../images/manifests.ts';
import type { Reference } from '../images/reference.ts';
import type { Failure, Lookup, LookupOptions, Resolver } from '../images/resolver.ts';
import { isOpen, type Group } from './targets.ts';

/** What the registry said about one group. Only what the choice needs is asked. */
export interface Answers {
  /** About each digest that the group holds. */
  digests: Map<string, Lookup>;
  /** What the tag points to. */
  current?: Lookup;
  /** Each digest that pods run and the registry confirms, as the index it belongs to if known. */
  builds?: Manifest[] | Failure;
}

export interface Question {
  group: Group;
  follows: boolean;
  running: string[];
  /** Values that were pinned before. */
  earlier?: string[];
  /** Earlier digests that pods are failing to pull. */
  unpulled?: string[];
}

/** One tag of a workload. `answers` is missing offline. */
export type Image = Question & { answers?: Answers };

type Ask = (reference: Reference, options?: LookupOptions) => Promise<Lookup>;

export function isMissing(lookup: Lookup | undefined): boolean {
  return lookup?.found === false && lookup.cause === 'missing';
}

/** Two digests prove no skew if they can be the same image on a node. */
export function areDifferentBuilds(builds: Manifest[]): boolean {
  const images = builds.map(({ digest, members }) => [digest, ...members]);
  return images.some((one) => images.some((other) => !one.some((image) => other.includes(image))));
}

/** Whether the registry has said that it no longer has a digest that kubetender wrote. */
export function hasLostPin({ group, answers }: Image): boolean {
  const isOurs = !group.isAnchored && group.targets.some(({ standing }) => standing === 'ours');
  return isOurs && isMissing(answers?.digests.get(group.held ?? ''));
}

/** Some proxies answer for a tag but cannot serve its digest, and a pin would break every pull. */
export async function lookUpPinnable(tag: Reference, ask: Ask): Promise<Lookup> {
  const current = await ask(tag);
  if (!current.found) return current;
  const confirmed = await ask({ ...tag, digest: current.digest });
  if (!isMissing(confirmed)) return confirmed;
  const message = `${tag.registry} names a digest for the tag, but does not serve that digest`;
  return { found: false, cause: 'untrustworthy', message };
}

async function confirm(
  { group: { tag }, running }: Question,
  current: Lookup,
  ask: Ask,
): Promise<Manifest[] | Failure> {
  const builds = new Map<string, Manifest>();
  // Telling builds apart takes their members, which cost a GET each.
  const depth = running.length > 1 ? 'read' : 'describe';
  for (const digest of running) {
    let build = await ask({ ...tag, digest }, { depth });
    if (isMissing(build)) continue;
    if (build.found && !build.isIndex && current.found && current.isIndex) {
      const index = await ask({ ...tag, digest: current.digest }, { depth: 'read' });
      if (!index.found || index.members.includes(digest)) build = index;
    }
    if (!build.found) return build;
    builds.set(build.digest, build);
  }
  return [...builds.values()];
}

export async function askAbout(
  question: Question,
  images: Resolver,
  options: LookupOptions,
): Promise<Answers> {
  const { group, follows, earlier = [], unpulled = [] } = question;
  const { tag, targets, held, isAnchored } = group;
  const ask: Ask = (reference, more) => images.lookUp(reference, { ...options, ...more });

  const inPlace = targets.map((target) => (isOpen(target) ? undefined : target.reference.digest));
  const digests = new Map<string, Lookup>();
  for (const digest of new Set([held, ...inPlace, ...unpulled])) {
    if (digest) digests.set(digest, await ask({ ...tag, digest }));
  }
  const lacksDigest = held ? isMissing(digests.get(held)) : targets.some(isOpen);
  if (isAnchored || !(follows || lacksDigest)) return { digests };

  let current = await lookUpPinnable(tag, ask);
  if (current.found && follows && earlier.includes(`${tag.bare}@${current.digest}`)) {
    // Another worker may have seen the tag move after this answer was cached.
    current = await lookUpPinnable(tag, (reference) => ask(reference, { since: new Date() }));
  }
  return { digests, current, builds: await confirm(question, current, ask) };
}
