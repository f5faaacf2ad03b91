import type { Action, Context, Decision, Finding } from '../shared/chores/chore.ts';
import {
  describe,
  isTerminating,
  refOf,
  type KubeObject,
  type Pod,
} from '../shared/kubernetes/objects.ts';
import { blockerOf, wordsFor, type Blocker } from '../shared/storage/blockers.ts';
import { membershipsAmong } from '../shared/storage/claim/membership.ts';
import { claimNamesOf } from '../shared/storage/claim/mounts.ts';
import { protectiveIn } from '../shared/storage/danger.ts';
import type { ClaimFacts } from '../shared/storage/facts.ts';
import { listOf } from '../shared/storage/hold/read.ts';
import { holdStep } from '../shared/storage/hold/steps.ts';
import { protectionStep } from '../shared/storage/volume/protect.ts';
import type { Workload } from '../shared/workloads/workload.ts';
import type { Stop } from './record.ts';
import { refusal } from './request.ts';
import { stopFor, take, waitFor, type Step } from './step.ts';

// The disks that a teardown takes along. Each is protected first, whatever the settings say.

/**
 * The claims that would go with a workload, apart from those of a set's templates: the ones that it or
 * its `parts` own, and deleted ones that only its pods still hold. `claims` is the namespace's metadata.
 */
export function belongingNames(
  workload: Workload,
  parts: KubeObject[],
  pods: Pod[],
  claims: KubeObject[],
): string[] {
  const uids = new Set([workload, ...parts, ...pods].map(({ metadata }) => metadata.uid));
  const mounted = new Set(pods.flatMap(claimNamesOf));
  const membershipsOf = membershipsAmong(workload.kind === 'StatefulSet' ? [workload] : []);
  const goesAlong = (claim: KubeObject): boolean => {
    const { name, ownerReferences = [] } = claim.metadata;
    if (isTerminating(claim)) return mounted.has(name);
    return membershipsOf(name).length === 0 && ownerReferences.some(({ uid }) => uids.has(uid));
  };
  return claims.filter(goesAlong).map(({ metadata }) => metadata.name);
}

/** Why a teardown cannot take these claims along, although it is yet to protect them. */
export function objectionsTo(
  subject: KubeObject,
  claims: ClaimFacts[],
  context: Context,
  except: Blocker['kind'][] = [],
): Finding[] {
  return claims.flatMap((facts) => {
    const blocker = blockerOf('teardown', facts, context, ['unprotected', ...except]);
    if (!blocker) return [];
    const why = `it would take ${describe(facts.claim)} along, but ${wordsFor(blocker)}.`;
    return refusal(subject, why);
  });
}

/** A set's own claims are guarded, and stay if anything speaks for them. Only what is unknown of one stops the teardown. */
export function unknownsAmong(set: KubeObject, claims: ClaimFacts[], context: Context): Finding[] {
  return objectionsTo(set, claims, context, ['wanted', 'obstacle']);
}

export function protectAll(claims: ClaimFacts[], context: Context, taker?: Workload): Step {
  const taken = taker ? claims.map((facts) => ({ ...facts, takenWith: refOf(taker) })) : claims;
  return take(taken.flatMap((facts) => protectiveIn(protectionStep(facts, undefined, context))));
}

/** The command puts the hold in force itself. The chore may not, and waits for `protect-claims`. */
export function awaitHold(
  subject: KubeObject,
  { actions = [], findings = [] }: Partial<Decision>,
  by: Stop['by'],
  now: Date,
): Step {
  return (
    stopFor(findings) ??
    (by === 'command' ? take(actions) : undefined) ??
    waitFor(`protect-claims to hold the volumes of ${describe(subject)}`, now)
  );
}

/** The next step towards an undo for each of these claims, if one lacks it. */
export function secure(
  workload: Workload,
  claims: ClaimFacts[],
  by: Stop['by'],
  context: Context,
): Step {
  const protecting = protectAll(claims, context, workload);
  const unsafe = claims.find((facts) => blockerOf('teardown', facts, context));
  if (protecting ?? !unsafe) return protecting;
  const { hold } = unsafe.cluster;
  const step = holdStep(hold, listOf(hold), 'required', refOf(unsafe.claim));
  return awaitHold(workload, step, by, context.now);
}

export function stakeOf(claims: ClaimFacts[]): Action['stake'] {
  return { operation: 'teardown', claims: claims.map(({ claim }) => claim.metadata.name) };
}
