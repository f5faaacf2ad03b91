import type { ObjectRef } from '../../../events/bus.ts';
import type { Finding } from '../chores/chore.ts';
import type { Cause } from '../images/registry-error.ts';
import type { Failure } from '../images/resolver.ts';
import { describe, refOf, type KubeObject } from '../kubernetes/objects.ts';
import { areDifferentBuilds, type Image } from './answers.ts';
import type { Target } from './targets.ts';

/** Enough of a digest to tell it from another. */
export function shortened(text: string): string {
  return text.replace(/(sha\d{3}:[a-f\d]{12})[a-f\d]+/g, '$1');
}

export function tagsIn(targets: Target[]): string {
  return [...new Set(targets.map(({ reference }) => reference.bare))].join(', ');
}

export function unpinned(
  object: KubeObject,
  targets: Target[],
  rest: string,
  fix?: string[],
): Finding[] {
  if (targets.length === 0) return [];
  const message = `${describe(object)} runs ${tagsIn(targets)} by tag alone${rest}`;
  const details = { images: tagsIn(targets) };
  return [{ reason: 'UnpinnedImage', object: refOf(object), message, details, fix }];
}

const remedies: Record<Cause, string> = {
  missing: 'Push the image, or correct its name.',
  denied: 'Give kubetender a credential for it.',
  blocked: 'Until then it is left as it is.',
  slow: 'kubetender will try again.',
  down: 'kubetender will try again.',
  'rate-limited': 'kubetender will try again; a credential may raise the limit.',
  untrustworthy: 'Check the registry and any proxy in front of it.',
};

export function lookupFailed(
  object: KubeObject | ObjectRef,
  image: string,
  { cause, message }: Failure,
): Finding {
  return {
    reason: 'ImageLookupFailed',
    object: 'metadata' in object ? refOf(object) : object,
    message: `Cannot look up ${image} for ${describe(object)}: ${message}. ${remedies[cause]}`,
    details: { image, cause },
  };
}

export function skew(object: KubeObject, { group, running, answers }: Image): Finding[] {
  if (running.length < 2) return [];
  const builds = Array.isArray(answers?.builds) ? answers.builds : [];
  // A digest that the registry no longer has cannot be compared, and so is not ruled out.
  const known = new Set(builds.flatMap(({ digest, members }) => [digest, ...members]));
  const isProven = areDifferentBuilds(builds);
  if (!isProven && running.every((digest) => known.has(digest))) return [];
  const verdict = isProven ? 'run different builds' : 'report different digests';
  const finding: Finding = {
    reason: 'DigestSkew',
    object: refOf(object),
    message: `The pods of ${describe(object)} ${verdict} of ${group.tag.bare}: ${shortened(running.join(', '))}. Pinning the tag brings them to one.`,
    details: { image: group.tag.bare, digests: running.join(',') },
  };
  return [finding];
}
