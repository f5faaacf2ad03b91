import { isKnown } from '../../kubernetes/known.ts';
import { isTerminating, type KubeObject, type OwnerReference } from '../../kubernetes/objects.ts';
import { isTornDown } from '../../settings/effective.ts';
import type { ClaimFacts } from '../facts.ts';
import { isOurGuard } from './guard.ts';
import { isInRange, isScaledAway, podNameOf, retentionOf, type Membership } from './membership.ts';
import { isFromSet, ownersOf } from './owners.ts';
import { teardownHoldOf } from './records.ts';

/**
 * Whether its delete has been set off. The claim shows that only once the pods of its namespace, or
 * the pod or set that owns it, have gone, and until then weaker terms would end the undo.
 */
export function isDoomed(facts: ClaimFacts): boolean {
  const { claim, namespace, membership, takenWith } = facts;
  if (isTerminating(claim) || takenWith) return true;
  if (namespace && isGoing(namespace, facts)) return true;
  return (membership !== undefined && goesByPolicy(facts, membership)) || losesItsOwners(facts);
}

/** Why its delete may have been set off unseen, if only owners that could not be read keep it. */
export function doubtOnFate(facts: ClaimFacts): string | undefined {
  const { uids: goingOwners, why } = facts.doubtedOwners ?? {};
  return why && !isDoomed(facts) && isDoomed({ ...facts, goingOwners }) ? why : undefined;
}

function isGoing(namespace: KubeObject, { goingOwners = [] }: ClaimFacts): boolean {
  return (
    isTerminating(namespace) ||
    isTornDown(namespace) ||
    goingOwners.includes(namespace.metadata.uid)
  );
}

function goesByPolicy({ claim, users }: ClaimFacts, membership: Membership): boolean {
  if (teardownHoldOf(claim) && retentionOf(membership.set).whenDeleted === 'Delete') return true;
  // The pod becomes its owner only when a scale-down gets to it, which can be hours away.
  return isScaledAway(membership) && (!isKnown(users) || users.pods.has(podNameOf(membership)));
}

function losesItsOwners({
  claim,
  membership,
  setsMatchingName,
  goingOwners = [],
}: ClaimFacts): boolean {
  // Behind the guard the claim would go as soon as a release took that off.
  const owners = ownersOf(claim).filter(
    (one) => goingOwners.length === 0 || !isOurGuard(claim, one),
  );
  const isLetGo = (owner: OwnerReference): boolean =>
    isFromSet(claim, owner) &&
    (!membership ||
      isTerminating(membership.set) ||
      (owner.kind === 'Pod' ? !isInRange(membership) : owner.uid !== membership.set.metadata.uid));
  return (
    !setsMatchingName &&
    owners.length > 0 &&
    owners.every((owner) => goingOwners.includes(owner.uid) || isLetGo(owner))
  );
}
