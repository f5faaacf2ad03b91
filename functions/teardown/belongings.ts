import type { Action, Context, Decision, Finding } from '../shared/chores/chore.ts';
import { isKnown, type Known, type Unknown } from '../shared/kubernetes/known.ts';
import {
  describe,
  isOwnedBy,
  isTerminating,
  refOf,
  type KubeObject,
} from '../shared/kubernetes/objects.ts';
import type { Reader } from '../shared/kubernetes/reader.ts';
import { blockerOf, wordsFor, type Blocker } from '../shared/storage/blockers.ts';
import { membershipsAmong } from '../shared/storage/claim/membership.ts';
import { isFromSet, ownersOf } from '../shared/storage/claim/owners.ts';
import { isScratch } from '../shared/storage/claim/terms.ts';
import { protectiveIn } from '../shared/storage/danger.ts';
import type { ClaimFacts } from '../shared/storage/facts.ts';
import { listOf } from '../shared/storage/hold/read.ts';
import { holdStep } from '../shared/storage/hold/steps.ts';
import { dependsOn, readOwnersAndHolders, uidsOf } from '../shared/storage/ownership.ts';
import { readDisks } from '../shared/storage/read.ts';
import { hasUndo } from '../shared/storage/volume/flaws.ts';
import { protectionStep } from '../shared/storage/volume/protect.ts';
import type { Workload } from '../shared/workloads/workload.ts';
import type { Stop } from './record.ts';
import { refusal } from './request.ts';
import { stopFor, take, waitFor, type Step } from './step.ts';
import type { Found } from './view.ts';

// The disks that a teardown takes along. Each is protected first, whatever the settings say.

/** With `doubt`, an owner of it could not be read, which the workload may own. */
export type Belonging = ClaimFacts & { doubt?: Unknown };

/**
 * By name, whether each claim goes with a workload: it does if the
 * workload owns it at any depth, or owns a pod that holds it although it has been deleted.
 */
async function readDependence(
  reader: Reader,
  { workload, key: { namespace }, replicaSets, jobs, pods }: Found,
  everyClaim: KubeObject[],
): Promise<Map<string, Known<boolean>>> {
  const parts = [workload, ...replicaSets, ...jobs];
  const own = uidsOf([...parts, ...pods.filter((pod) => parts.some((one) => isOwnedBy(pod, one)))]);
  const membershipsOf = membershipsAmong(workload.kind === 'StatefulSet' ? [workload] : []);
  // What a set's policy does to its own claims is the business of `claims.ts`.
  function withoutPolicy(claim: KubeObject): KubeObject {
    if (isTerminating(claim) || membershipsOf(claim.metadata.name).length === 0) return claim;
    const ownerReferences = ownersOf(claim).filter((owner) => !isFromSet(claim, owner));
    return { ...claim, metadata: { ...claim.metadata, ownerReferences } };
  }
  const everyPod = everyClaim.some(isTerminating)
    ? await reader.list('Pod', { namespace, lean: true })
    : [];
  const { claims, owners } = await readOwnersAndHolders(
    reader,
    namespace,
    everyClaim,
    everyPod,
    ({ uid }) => !own.has(uid),
  );
  return new Map(
    claims.map((one) => [one.metadata.name, dependsOn(withoutPolicy(one), own, owners)]),
  );
}

/** `everyClaim` is the namespace's metadata. */
export async function readBelongings(
  reader: Reader,
  view: Found,
  everyClaim: KubeObject[],
  context: Context,
): Promise<Belonging[]> {
  const goes = await readDependence(reader, view, everyClaim);
  const claims = [...goes.keys()].filter((name) => goes.get(name) !== false);
  if (claims.length === 0) return [];
  const needs = { hold: true, volume: () => true };
  const disks = await readDisks(reader, { namespace: view.key.namespace, claims }, context, needs);
  return [...disks.claims].flatMap(([name, facts]): Belonging[] => {
    const answer = goes.get(name);
    if (isScratch(facts)) return [];
    if (isKnown(answer)) return [facts];
    // One that may well be another's stops nothing once its disk is safe.
    const isInTheWay = hasUndo(facts, 'teardown') && blockerOf('teardown', facts, context);
    return isInTheWay ? [] : [{ ...facts, doubt: answer }];
  });
}

/** Why a teardown cannot take these claims along, although it is yet to protect them. */
export function objectionsTo(
  subject: KubeObject,
  claims: Belonging[],
  context: Context,
  except: Blocker['kind'][] = [],
): Finding[] {
  return claims.flatMap((facts) => {
    const blocker = blockerOf('teardown', facts, context, ['unprotected', ...except]);
    if (!blocker) return [];
    const { claim, doubt } = facts;
    const why = doubt
      ? `it may take ${describe(claim)} along, but ${wordsFor(blocker)}. Its owner is not known: ${doubt.why}`
      : `it would take ${describe(claim)} along, but ${wordsFor(blocker)}.`;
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
