import type { Config } from '../../events/config/config.ts';
import { actionsFor, type Action, type Finding } from '../shared/chores/chore.ts';
import { isPausedClaim, type ClaimFacts } from '../shared/storage/facts.ts';
import { membershipsAmong, retentionOf } from '../shared/storage/claim/membership.ts';
import { makerOf, originFrom } from '../shared/storage/claim/origin.ts';
import { isFromSet, isItsPod, ownersOf } from '../shared/storage/claim/owners.ts';
import { holdOf, type Hold } from '../shared/storage/claim/records.ts';
import { needsOfMember, settleClaim, type ClaimNeeds } from '../shared/storage/claim/settle.ts';
import {
  describe,
  isOwnedBy,
  isTerminating,
  refOf,
  type StatefulSet,
} from '../shared/kubernetes/objects.ts';
import { annotationsOf, effective, isPaused } from '../shared/settings/effective.ts';
import { policyOf } from '../shared/storage/volume/record.ts';
import { refusal } from './request.ts';
import type { View } from './view.ts';

/** The set's claims of every ordinal, also those that its controller no longer visits. */
export function claimsOf(set: StatefulSet, { claims }: View): ClaimFacts[] {
  const membershipsOf = membershipsAmong([set]);
  return claims.filter(
    ({ claim }) => !isTerminating(claim) && membershipsOf(claim.metadata.name).length > 0,
  );
}

export type Held = ClaimFacts & { hold: Hold };

/** The claims that a teardown of a set of this name guards. */
export function heldClaims({ claims, key }: View): Held[] {
  return claims.flatMap((facts) => {
    const hold = holdOf(facts.claim);
    return hold?.set === key.name && !facts.unreadable ? { ...facts, hold } : [];
  });
}

/** Why some claim cannot be guarded, in which case the set must not be scaled down. */
export function obstaclesToHolding(set: StatefulSet, view: View): Finding[] {
  return claimsOf(set, view).flatMap((facts) => {
    const { claim, unreadable } = facts;
    if (unreadable) return unreadable;
    if (isPausedClaim(facts))
      return refusal(set, `${describe(claim)} is paused, so it cannot be guarded.`);
    const holder = holdOf(claim)?.set ?? set.metadata.name;
    if (holder === set.metadata.name) return [];
    return refusal(set, `${describe(claim)} is held by the teardown of ${holder}. End that first.`);
  });
}

/**
 * Guards claims under every policy: whoever applies a manifest meanwhile may change it. It also does
 * what reconcile-claims must have done before the set goes, for that chore's event may come later.
 */
export function holdClaims(
  set: StatefulSet,
  claims: ClaimFacts[],
  since: string,
  config: Config,
): Action[] {
  return claims.flatMap((facts) => {
    const { claim } = facts;
    const { origin, guard, guardDefaults } = needsOfMember(facts, config);
    const write = settleClaim(facts, {
      origin,
      guard: { ...(guard?.['reconcile-claims'] && guard), teardown: true },
      guardDefaults,
      hold: {
        version: 1,
        uid: claim.metadata.uid,
        set: set.metadata.name,
        setUid: set.metadata.uid,
        since,
      },
    });
    const message = `Guarded ${describe(claim)} while ${describe(set)} is torn down.`;
    return actionsFor(write, { reason: 'ClaimHeld', message });
  });
}

/** What a person has said against the removal of this claim, as a sentence. It counts for a temporary one too. */
export function wishFor(facts: ClaimFacts): string | undefined {
  const { claim, volume, settings } = facts;
  const own = volume ? [annotationsOf(volume, 'object')] : [];
  if (isPausedClaim(facts)) return `${describe(claim)} is paused.`;
  if ([settings.keep, effective('keep', own)].some(({ value }) => value === 'enabled'))
    return `${describe(claim)} is marked keep.`;
  return volume && isPaused(own) ? `${describe(volume)} is paused.` : undefined;
}

/** Whether it has asked for an undo, and its volume is not known to be ready for one. */
export function awaitsProtection({ claim, volume, settings }: ClaimFacts): boolean {
  const isAsked = settings['protect-claims'].value === 'enabled' && !!claim.spec?.volumeName;
  return isAsked && !(volume && policyOf(volume) === 'Retain');
}

/**
 * What the deletion of its set means for a claim. Only one that Kubernetes alone would delete is
 * `deleted`. A `leftover` is for collect-claims, which asks `reasonToKeep` and has an undo.
 */
export function outlookOf(facts: ClaimFacts): 'deleted' | 'leftover' | 'kept' {
  const { claim, membership, mode } = facts;
  if (!membership || retentionOf(membership.set).whenDeleted === 'Retain') return 'kept';
  // Another controller turns the set's policy off for a claim.
  const isAnothers = ownersOf(claim).some((one) => one.controller && !isFromSet(claim, one));
  if (isAnothers || wishFor(facts)) return 'kept';
  if (isOwnedBy(claim, membership.set))
    return mode !== 'guarded' && awaitsProtection(facts) ? 'leftover' : 'deleted';
  return makerOf(claim, membership) === 'set' ? 'leftover' : 'kept';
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
export function leaveToPolicy(held: Held, config: Config): Action[] {
  const { claim, membership, revisions } = held;
  const outlook = outlookOf(held);
  if (outlook === 'deleted')
    return endHold(held, 'is left to whenDeleted: Delete', { mayGoWithSet: true });
  if (outlook === 'kept' || !membership) return [];

  const origin = { ...originFrom(claim, membership, revisions), leftover: 'teardown' as const };
  const fate = 'is left over: it is quarantined after its grace, unless something wants it';
  if (config.chores.includes('collect-claims')) return endHold(held, fate, { origin });
  const message = `${describe(claim)} is left over from ${describe(membership.set)} and stays: only collect-claims can remove it with an undo, and that is not installed. Add it to "chores" in the configuration, or delete the claim yourself.`;
  const findings: Finding[] = [{ reason: 'QuarantineBlocked', object: refOf(claim), message }];
  return endHold(held, 'is kept').map((action) => ({ ...action, findings }));
}
