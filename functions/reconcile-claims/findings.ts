import type { Context, Finding } from '../shared/chores/chore.ts';
import { annotateCommand } from '../shared/chores/findings.ts';
import {
  describe,
  isOwnedBy,
  isTerminating,
  namespaceRef,
  refOf,
} from '../shared/kubernetes/objects.ts';
import { retentionOf } from '../shared/storage/claim/membership.ts';
import { contradictsPolicy, isFromSet, ownersOf } from '../shared/storage/claim/owners.ts';
import { hasInvalidOptIn, invalidClaimSettings } from '../shared/storage/claim/settings.ts';
import type { ClaimNeeds } from '../shared/storage/claim/settle.ts';
import { isAskedToGo } from '../shared/storage/claim/state.ts';
import type { ClaimFacts } from '../shared/storage/facts.ts';
import { askedBy } from '../shared/storage/terms.ts';

function ambiguity({ claim, setsMatchingName }: ClaimFacts): Finding[] {
  if (!setsMatchingName) return [];
  const message = `${describe(claim)} could belong to the StatefulSets ${setsMatchingName.join(' and ')}, so it is left alone. Rename a set or its volume claim template.`;
  return [{ reason: 'AmbiguousClaim', object: refOf(claim), message }];
}

function risk({ claim, membership, mode, settings }: ClaimFacts): Finding[] {
  const owners = ownersOf(claim);
  // The Namespace, which is the guard, outlives every other owner.
  if (!membership || isTerminating(claim) || owners.some(({ kind }) => kind === 'Namespace'))
    return [];
  const { set } = membership;
  const foreign = owners.find((owner) => !isFromSet(claim, owner));
  const at = { reason: 'ClaimAtRisk' as const, object: refOf(claim) };
  if (foreign) {
    if (retentionOf(set).whenDeleted === 'Delete' || askedBy(settings.sources).terms.protectedBy)
      return [];
    const message = isOwnedBy(claim, set)
      ? `${describe(claim)} will be deleted once its owner ${foreign.kind} ${foreign.name} and ${describe(set)} are gone, although that says Retain. Protect it, or remove all its owner references at once.`
      : `${describe(claim)} will be deleted with its owner ${foreign.kind} ${foreign.name}, although ${describe(set)} says Retain. Protect it, or have that owner keep its claims.`;
    return [{ ...at, message, fix: annotateCommand(refOf(set), 'protect-claims', 'enabled') }];
  }
  const wrong = owners.find((owner) => contradictsPolicy(claim, owner, membership));
  if (!wrong) return [];
  const message = `${describe(claim)} will be deleted with ${wrong.kind} ${wrong.name}, although the policy of ${describe(set)} keeps it. Remove that owner reference first.`;
  const optIn = annotateCommand(refOf(set), 'reconcile-claims', 'enabled');
  return [{ ...at, message, fix: mode === 'disabled' ? optIn : undefined }];
}

function lackOfQuarantine(facts: ClaimFacts, { config }: Context): Finding[] {
  if (config.chores.includes('collect-claims') || facts.fate !== 'deleted' || !isAskedToGo(facts))
    return [];
  const message = `${describe(facts.claim)} has outlived its set and stays: only collect-claims can remove it with an undo, and that is not installed. Add it to "chores" in the configuration, or delete the claim yourself.`;
  return [{ reason: 'QuarantineBlocked', object: refOf(facts.claim), message }];
}

export function pausedWithCopiedGuard({ claim }: ClaimFacts, from: string): Finding {
  const message = `${describe(claim)} will be deleted with the namespace ${from}, whose guard was copied onto it. It is paused, so that stays. End the pause, or remove all its owner references at once.`;
  return { reason: 'ClaimAtRisk', object: refOf(claim), message };
}

export function endOfGuard({ claim }: ClaimFacts, { guardBasis }: ClaimNeeds): Finding[] {
  if (!guardBasis?.endsAt) return [];
  const object = namespaceRef(claim.metadata.namespace ?? '');
  const message = `The default that guarded the claims of ${describe(object)} has vanished. Their guards come off seven days after that was first seen, unless it is set again.`;
  return [{ reason: 'ProtectionEnding', object, message }];
}

/** Unless `scan` asks, the chore speaks only of claims that have opted in, or tried to. */
export function findingsAbout(facts: ClaimFacts, context: Context): Finding[] {
  const { mode, settings, unreadable, origin } = facts;
  if (!context.survey && mode === 'disabled' && !hasInvalidOptIn(settings) && !origin?.leftover)
    return [];
  return [
    ...invalidClaimSettings(settings),
    ...(unreadable ? [unreadable] : []),
    ...ambiguity(facts),
    ...risk(facts),
    ...lackOfQuarantine(facts, context),
  ];
}
