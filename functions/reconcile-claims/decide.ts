import { second } from '../../events/duration.ts';
import { combine, type Action, type Context, type Decision } from '../shared/chores/chore.ts';
import { distinct } from '../shared/chores/findings.ts';
import { isPausedClaim, type ClaimFacts } from '../shared/storage/facts.ts';
import { guardHolders, isGuarded } from '../shared/storage/claim/guard.ts';
import { claimKey } from '../shared/storage/locate.ts';
import type { Membership } from '../shared/storage/claim/membership.ts';
import type { ClaimsView } from '../shared/storage/read.ts';
import { needsOfMember, settleClaim, type ClaimNeeds } from '../shared/storage/claim/settle.ts';
import { describe, isObserved, isTerminating, refOf } from '../shared/kubernetes/objects.ts';
import { findingsAbout } from './findings.ts';

type Words = Pick<Action, 'reason' | 'message' | 'quiet'>;

function wordsFor({ claim, origin }: ClaimFacts, { set }: Membership, needs: ClaimNeeds): Words {
  const subject = describe(claim);
  const owners = (needs.disown ?? []).map(({ kind, name }) => `${kind} ${name}`).join(' and ');
  if (owners) {
    const message = `${subject} is no longer owned by ${owners}: the set's policy keeps it.`;
    return { reason: 'OwnerRemoved', message };
  }
  if (origin?.ownedAt) {
    const message = `${subject} is no longer owned by ${describe(set)}, which would delete it without an undo.`;
    return { reason: 'OwnerRemoved', message };
  }
  const needsGuard = needs.guard?.['reconcile-claims'];
  const hasGuard = isGuarded(claim) && guardHolders(claim).includes('reconcile-claims');
  if (needsGuard && !hasGuard) {
    const message = `${subject} is guarded: Kubernetes will not delete it with its set or its pod.`;
    return { reason: 'GuardAdded', message };
  }
  if (needsGuard === false && hasGuard)
    return { reason: 'GuardRemoved', message: `${subject} is no longer guarded.` };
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

function whileSetExists(
  facts: ClaimFacts,
  membership: Membership,
  { config, now }: Context,
): Partial<Decision> {
  const { namespace = '', name } = facts.claim.metadata;
  const needs = needsOfMember(facts, config);
  const isIdle = !needs.origin && !facts.origin && guardHolders(facts.claim).length === 0;
  const write = isIdle ? undefined : settleClaim(facts, needs);
  const places = { workload: refOf(membership.set), focus: claimKey(namespace, name) };
  // A controller's status update wakes no chore, so its new revision is waited for.
  const awaitsRevision =
    needs.origin && (!needs.origin.revisions[0] || !isObserved(membership.set));
  return {
    actions: write && [{ ...wordsFor(facts, membership, needs), write, ...places }],
    againAt: awaitsRevision ? new Date(now.getTime() + 2 * second) : undefined,
  };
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

function stepFor(facts: ClaimFacts, context: Context): Partial<Decision> {
  const { claim, membership, namespace } = facts;
  if (facts.setsMatchingName || isPausedClaim(facts)) return {};
  if (!namespace || isTerminating(namespace) || isTerminating(claim)) return {};
  return membership ? whileSetExists(facts, membership, context) : onceSetIsGone(facts);
}

export function decide({ claims }: ClaimsView, context: Context): Decision {
  const decision = combine(
    [...claims.values()].map((facts) => {
      const { actions, againAt } = stepFor(facts, context);
      return { actions, findings: findingsAbout(facts, context), againAt };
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
