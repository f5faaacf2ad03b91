import { kinds, workloadKinds } from '../../../../events/kinds.ts';
import { isLive } from '../../kubernetes/cluster.ts';
import { isKnown, unlessForbidden } from '../../kubernetes/known.ts';
import { isTerminating, type OwnerReference } from '../../kubernetes/objects.ts';
import type { Reader } from '../../kubernetes/reader.ts';
import { isTornDown } from '../../settings/effective.ts';
import type { ClaimFacts } from '../facts.ts';
import { isInRange, isScaledAway, podNameOf, retentionOf, type Membership } from './membership.ts';
import { isFromSet, isTemporary, ownersOf } from './owners.ts';
import { teardownHoldOf } from './records.ts';

/**
 * Whether its delete has been set off. The claim shows that only once the pods of its namespace, or
 * the pod or set that owns it, have gone, and until then weaker terms would end the undo.
 */
export function isDoomed(facts: ClaimFacts): boolean {
  const { claim, namespace, membership, takenWith } = facts;
  if (isTerminating(claim) || takenWith) return true;
  if (namespace && (isTerminating(namespace) || isTornDown(namespace))) return true;
  return (membership !== undefined && goesByPolicy(facts, membership)) || losesItsOwners(facts);
}

function goesByPolicy({ claim, users }: ClaimFacts, membership: Membership): boolean {
  if (teardownHoldOf(claim) && retentionOf(membership.set).whenDeleted === 'Delete') return true;
  // The pod becomes its owner only when a scale-down gets to it, which can be hours away.
  return isScaledAway(membership) && (!isKnown(users) || users.pods.has(podNameOf(membership)));
}

const ownerKinds = [...workloadKinds, 'Pod'] as const;

/** Looks up the owners that a claim's own set does not account for. They are read after the claims. */
export async function readGoingOwners(
  reader: Reader,
  namespace: string,
  claims: ClaimFacts[],
): Promise<void> {
  const references = claims
    .filter(({ claim }) => !isTemporary(claim))
    .flatMap((facts) => ownersOf(facts.claim).map((owner) => ({ facts, owner })))
    .filter(({ facts, owner }) => !isFromSet(facts.claim, owner));
  for (const kind of isLive(reader) ? ownerKinds : []) {
    const some = references.filter(
      ({ owner }) => owner.kind === kind && owner.apiVersion === kinds[kind].apiVersion,
    );
    const objects =
      some.length > 0 &&
      (await unlessForbidden(reader.listMetadata(kind, { namespace, lean: true })));
    if (!objects || !isKnown(objects)) continue;
    const living = new Set(
      objects.filter((one) => !isTerminating(one)).map(({ metadata }) => metadata.uid),
    );
    for (const { facts, owner } of some.filter((one) => !living.has(one.owner.uid)))
      (facts.goingOwners ??= []).push(owner.uid);
  }
}

function losesItsOwners({
  claim,
  membership,
  setsMatchingName,
  goingOwners = [],
}: ClaimFacts): boolean {
  const owners = ownersOf(claim);
  const isGoing = (owner: OwnerReference): boolean =>
    isFromSet(claim, owner) &&
    (!membership ||
      isTerminating(membership.set) ||
      (owner.kind === 'Pod' ? !isInRange(membership) : owner.uid !== membership.set.metadata.uid));
  return (
    !setsMatchingName &&
    owners.length > 0 &&
    owners.every((owner) => goingOwners.includes(owner.uid) || isGoing(owner))
  );
}
