import { second } from '../../events/duration.ts';
import {
  actionsFor,
  combine,
  type Action,
  type Context,
  type Decision,
} from '../shared/chores/chore.ts';
import { distinct } from '../shared/chores/findings.ts';
import {
  describe,
  isObserved,
  isTerminating,
  refOf,
  type OwnerReference,
} from '../shared/kubernetes/objects.ts';
import { annotationsOf, isPaused } from '../shared/settings/effective.ts';
import { copiedGuardsOf, guardHolders, isGuarded } from '../shared/storage/claim/guard.ts';
import type { Membership } from '../shared/storage/claim/membership.ts';
import { isFromSet, ownersOf } from '../shared/storage/claim/owners.ts';
import { needsOfMember, settleClaim, type ClaimNeeds } from '../shared/storage/claim/settle.ts';
import { isPausedClaim, type ClaimFacts } from '../shared/storage/facts.ts';
import { claimKey } from '../shared/storage/locate.ts';
import type { Disks } from '../shared/storage/read.ts';
import { endOfGuard, findingsAbout, pausedWithCopiedGuard } from './findings.ts';

type Words = Pick<Action, 'reason' | 'message' | 'quiet'>;

function wordsForOwners(
  { claim, origin }: ClaimFacts,
  { set }: Membership,
  { disown = [] }: ClaimNeeds,
): Words | undefined {
  const owners = disown.map(({ kind, name }) => `${kind} ${name}`).join(' and ');
  if (!owners && !origin?.ownedAt) return undefined;
  const whom = owners
    ? `${owners}: the set's policy keeps it`
    : `${describe(set)}, which would delete it without an undo`;
  return { reason: 'OwnerRemoved', message: `${describe(claim)} is no longer owned by ${whom}.` };
}

function wordsForGuard({ claim }: ClaimFacts, { guard }: ClaimNeeds): Words | undefined {
  const needsGuard = guard?.['reconcile-claims'];
  const hasGuard = isGuarded(claim) && guardHolders(claim).includes('reconcile-claims');
  if (needsGuard === undefined || needsGuard === hasGuard) return undefined;
  if (hasGuard)
    return { reason: 'GuardRemoved', message: `${describe(claim)} is no longer guarded.` };
  const message = `${describe(claim)} is guarded: Kubernetes will not delete it with its set or its pod.`;
  return { reason: 'GuardAdded', message };
}

function wordsForOrigin(
  { claim, origin }: ClaimFacts,
  { set }: Membership,
  needs: ClaimNeeds,
): Words {
  const subject = describe(claim);
  if (!needs.origin) {
    const message = `${subject} has opted out, so its origin is not kept for collection.`;
    return { reason: 'ClaimReleased', message, quiet: true };
  }
  if (needs.origin.leftover && !origin?.leftover && needs.origin.madeBy === 'set') {
    const message = `${subject} is left over from ${describe(set)}, whose policy is whenDeleted: Delete. Once the set is deleted it is quarantined, with an undo, unless something wants it.`;
    return { reason: 'OriginRecorded', message };
  }
  return {
    reason: 'OriginRecorded',
    message: `${subject} belongs to ${describe(set)}.`,
    quiet: true,
  };
}

/** One write may change several things. It is named after the weightiest. */
function wordsFor(facts: ClaimFacts, membership: Membership, needs: ClaimNeeds): Words {
  return (
    wordsForOwners(facts, membership, needs) ??
    wordsForGuard(facts, needs) ??
    wordsForOrigin(facts, membership, needs)
  );
}

function whileSetExists(
  facts: ClaimFacts,
  membership: Membership,
  context: Context,
): Partial<Decision> {
  const { namespace = '', name } = facts.claim.metadata;
  const needs = needsOfMember(facts, context);
  const isIdle = !needs.origin && !facts.origin && guardHolders(facts.claim).length === 0;
  const write = isIdle ? undefined : settleClaim(facts, needs);
  const places = { workload: refOf(membership.set), focus: claimKey(namespace, name) };
  // A controller's status update wakes no chore, so its new revision is waited for.
  const awaitsRevision =
    needs.origin && (!needs.origin.revisions[0] || !isObserved(membership.set));
  return {
    actions: write && [{ ...wordsFor(facts, membership, needs), write, ...places }],
    findings: endOfGuard(facts, needs),
    againAt: awaitsRevision ? new Date(context.now.getTime() + 2 * second) : undefined,
  };
}

/** A restore or a relabel may have paused the set or the namespace, unnoticed. So what keeps Kubernetes from deleting a claim goes on. */
function whilePaused(facts: ClaimFacts, context: Context): Partial<Decision> {
  const { claim, membership, settings } = facts;
  const isFromAbove = ['set', 'namespace'].includes(settings.paused.source?.level ?? '');
  if (!membership || !isFromAbove || isPaused([annotationsOf(claim, 'object')])) return {};
  const { guard, guardBasis, disown } = needsOfMember(facts, context);
  const needs = { guard: guardBasis && guard, guardBasis, disown };
  const words = wordsForOwners(facts, membership, needs) ?? wordsForGuard(facts, needs);
  const workload = refOf(membership.set);
  return { actions: words && actionsFor(settleClaim(facts, needs), { ...words, workload }) };
}

/** A guard stays once the set is gone: it harms nothing, and shows that it stopped a Delete. */
function onceSetIsGone(facts: ClaimFacts): Partial<Decision> {
  const { claim, origin, fate } = facts;
  if (!origin || origin.orphanDeleted || fate !== 'orphan-deleted') return {};
  const write = settleClaim(facts, { origin: { ...origin, orphanDeleted: true } });
  const message = `${describe(claim)} will not be collected: its StatefulSet ${origin.set.name} was deleted with --cascade=orphan.`;
  // The revisions that show it may not outlast the relabel of some other workload.
  const workload = { ...refOf(claim), kind: 'StatefulSet', name: origin.set.name };
  return { actions: write && [{ reason: 'OriginRecorded', message, write, workload }] };
}

/** The garbage collector takes this long, at the most, to remove the references to owners that are dead. */
const collectorTime = 30 * second;

/** Such a copy would delete the claim with the old namespace. Coming off, it must leave no dead owner alone. */
function dropCopiedGuard(
  facts: ClaimFacts,
  copies: OwnerReference[],
  now: Date,
): Partial<Decision> {
  const { claim } = facts;
  const from = copies[0]?.name ?? '';
  if (isPausedClaim(facts)) return { findings: [pausedWithCopiedGuard(facts, from)] };
  const { namespace = '', name, creationTimestamp = '' } = claim.metadata;
  const settledAt = new Date(Date.parse(creationTimestamp) + collectorTime);
  const hasOthers = ownersOf(claim).some(
    (owner) => !copies.includes(owner) && !isFromSet(claim, owner),
  );
  if (hasOthers && !isGuarded(claim) && settledAt > now) return { againAt: settledAt };
  return {
    actions: actionsFor(settleClaim(facts, { disown: copies }), {
      reason: 'GuardRemoved',
      message: `${describe(claim)} no longer has the guard that was copied from the namespace ${from}, and would have deleted it with that.`,
      workload: 'none',
      focus: claimKey(namespace, name),
    }),
  };
}

function stepFor(facts: ClaimFacts, context: Context): Partial<Decision> {
  const { claim, membership, namespace } = facts;
  if (!namespace || isTerminating(namespace) || isTerminating(claim)) return {};
  const copies = copiedGuardsOf(claim);
  if (copies.length > 0) return dropCopiedGuard(facts, copies, context.now);
  if (facts.setsMatchingName) return {};
  if (isPausedClaim(facts)) return whilePaused(facts, context);
  return membership ? whileSetExists(facts, membership, context) : onceSetIsGone(facts);
}

export function decide({ claims }: Disks, context: Context): Decision {
  const decision = combine(
    [...claims.values()].map((facts) => {
      const { actions, findings = [], againAt } = stepFor(facts, context);
      return { actions, findings: [...findings, ...findingsAbout(facts, context)], againAt };
    }),
  );
  // What saves a claim goes before what only records one.
  const isUrgent = ({ reason }: Action): number =>
    Number(reason === 'OwnerRemoved' || reason === 'GuardAdded');
  return {
    ...decision,
    actions: decision.actions.toSorted((one, other) => isUrgent(other) - isUrgent(one)),
    findings: distinct(decision.findings),
  };
}
