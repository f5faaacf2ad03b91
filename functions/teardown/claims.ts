import { actionsFor, type Action, type Context, type Finding } from '../shared/chores/chore.ts';
import {
  describe,
  isOwnedBy,
  isTerminating,
  refOf,
  type OwnerReference,
} from '../shared/kubernetes/objects.ts';
import { blockerOf } from '../shared/storage/blockers.ts';
import { guardHolders } from '../shared/storage/claim/guard.ts';
import { membershipsAmong, retentionOf } from '../shared/storage/claim/membership.ts';
import { isSetsOwn, originFrom } from '../shared/storage/claim/origin.ts';
import { isFromSet, isItsPod, ownersOf } from '../shared/storage/claim/owners.ts';
import { teardownHoldOf, type TeardownHold } from '../shared/storage/claim/records.ts';
import { needsOfMember, settleClaim, type ClaimNeeds } from '../shared/storage/claim/settle.ts';
import { isPausedClaim, type ClaimFacts } from '../shared/storage/facts.ts';
import { stakeOf } from './belongings.ts';
import { refusal } from './request.ts';
import { stopFor, take, type Step } from './step.ts';
import type { Found, View } from './view.ts';

/** A set's claims of every ordinal, also those that its controller no longer visits. */
export function claimsOf({ workload, claims }: Found): ClaimFacts[] {
  const membershipsOf = membershipsAmong(workload.kind === 'StatefulSet' ? [workload] : []);
  return claims.filter(
    ({ claim }) => !isTerminating(claim) && membershipsOf(claim.metadata.name).length > 0,
  );
}

export type Held = ClaimFacts & { hold: TeardownHold };

/** The claims that a teardown of a set of this name guards. */
export function heldClaims({ claims, key }: View): Held[] {
  return claims.flatMap((facts) => {
    const hold = teardownHoldOf(facts.claim);
    return hold?.set === key.name && !facts.unreadable ? { ...facts, hold } : [];
  });
}

/** Why some claim cannot be guarded, in which case the set must not be scaled down. */
function obstaclesToHolding({ workload: set }: Found, claims: ClaimFacts[]): Finding[] {
  return claims.flatMap((facts) => {
    const { claim, unreadable } = facts;
    if (unreadable) return unreadable;
    if (isPausedClaim(facts))
      return refusal(set, `${describe(claim)} is paused, so it cannot be guarded.`);
    const holder = teardownHoldOf(claim)?.set ?? set.metadata.name;
    if (holder === set.metadata.name) return [];
    return refusal(set, `${describe(claim)} is held by the teardown of ${holder}. End that first.`);
  });
}

/**
 * Guards claims under every policy: whoever applies a manifest meanwhile may change it. It also does
 * what reconcile-claims must have done before the set goes, for that chore's event may come later.
 */
export function holdClaims(
  view: Found,
  claims: ClaimFacts[],
  since: string,
  context: Context,
): Step {
  const set = view.workload;
  const deletesOnScale = set.kind === 'StatefulSet' && retentionOf(set).whenScaled === 'Delete';
  const actions = claims.flatMap((facts) => {
    const { claim } = facts;
    const { origin, guard, guardBasis } = needsOfMember(facts, context);
    const earlier = teardownHoldOf(claim);
    const wasOwned =
      isOwnedBy(claim, set) || (earlier?.setUid === set.metadata.uid && earlier.wasOwned);
    const write = settleClaim(facts, {
      origin,
      guard: { ...(guard?.['reconcile-claims'] && guard), teardown: true },
      guardBasis,
      hold: {
        version: 1,
        uid: claim.metadata.uid,
        set: set.metadata.name,
        setUid: set.metadata.uid,
        since,
        wasOwned: wasOwned && deletesOnScale ? true : undefined,
      },
    });
    const message = `Guarded ${describe(claim)} while ${describe(set)} is torn down.`;
    return actionsFor(write, { reason: 'ClaimHeld', message });
  });
  return stopFor(obstaclesToHolding(view, claims)) ?? take(actions);
}

/**
 * What the deletion of its set means for a claim. Only one that Kubernetes alone would delete is
 * `deleted`. A `leftover` is for collect-claims, which has a grace.
 */
export function fateWithSet(facts: ClaimFacts, context: Context): 'deleted' | 'leftover' | 'kept' {
  const { claim, membership } = facts;
  if (!membership || retentionOf(membership.set).whenDeleted === 'Retain') return 'kept';
  // Another controller turns the set's policy off for a claim.
  const isAnothers = ownersOf(claim).some((one) => one.controller && !isFromSet(claim, one));
  if (isAnothers || blockerOf('teardown', facts, context, ['unprotected'])) return 'kept';
  if (isOwnedBy(claim, membership.set) || teardownHoldOf(claim)?.wasOwned) return 'deleted';
  return isSetsOwn(claim, membership) ? 'leftover' : 'kept';
}

/** Whether the garbage collector deletes it with its set. The guard of reconcile-claims leaves that to collect-claims. */
export function goesWithSet(facts: ClaimFacts, context: Context): boolean {
  const isGuarded =
    facts.mode === 'guarded' || guardHolders(facts.claim).includes('reconcile-claims');
  return !isGuarded && fateWithSet(facts, context) === 'deleted';
}

/** The set's reference, if the teardown's scale-down has taken it off the claim. */
export function formerOwnerOf({ claim, membership, hold }: Held): OwnerReference | undefined {
  if (!membership || !hold.wasOwned || isOwnedBy(claim, membership.set)) return undefined;
  const { apiVersion, kind, metadata } = membership.set;
  return { apiVersion, kind, name: metadata.name, uid: metadata.uid };
}

/** Takes the guard off and, in the same write, the references to the set's pods. */
export function endHold(held: Held, fate: string, needs: ClaimNeeds = {}): Action[] {
  const { claim } = held;
  const disown = ownersOf(claim).filter((owner) => isItsPod(claim, owner));
  const write = settleClaim(held, {
    ...needs,
    disown: [...disown, ...(needs.disown ?? [])],
    guard: { teardown: false },
    hold: null,
  });
  const message = `Ended the hold on ${describe(claim)}, which ${fate}.`;
  return actionsFor(write, { reason: 'ClaimHoldEnded', message });
}

/** Ends the hold on a claim whose set is being deleted, unless the claim is to be kept. */
export function leaveToPolicy(held: Held, context: Context): Action[] {
  const { claim, membership, revisions } = held;
  const { config } = context;
  const withSet = fateWithSet(held, context);
  if (withSet === 'kept' || !membership) return [];
  const goes = goesWithSet(held, context);
  // If someone else has deleted the set, there may have been no time to protect its disks.
  if (withSet === 'deleted' && !(goes && blockerOf('teardown', held, context))) {
    const formerOwner = goes ? formerOwnerOf(held) : undefined;
    const ending = endHold(held, 'is left to whenDeleted: Delete', {
      mayGoWithSet: true,
      formerOwner,
    });
    return ending.map((action) => ({ ...action, stake: goes ? stakeOf([held]) : undefined }));
  }

  const origin = { ...originFrom(claim, membership, revisions), leftover: 'teardown' as const };
  const fate = 'is left over: it is quarantined after its grace, unless something wants it';
  if (config.chores.includes('collect-claims')) return endHold(held, fate, { origin });
  const message = `${describe(claim)} is left over from ${describe(membership.set)} and stays: only collect-claims can remove it with an undo, and that is not installed. Add it to "chores" in the configuration, or delete the claim yourself.`;
  const findings: Finding[] = [{ reason: 'QuarantineBlocked', object: refOf(claim), message }];
  return endHold(held, 'is kept').map((action) => ({ ...action, findings }));
}
