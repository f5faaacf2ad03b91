import * as z from 'zod';
import type { Claim, KubeObject, OwnerReference } from '../../kubernetes/objects.ts';
import { defineRecord, valueOf } from '../../kubernetes/records.ts';
import { setOwners } from '../../kubernetes/writes.ts';
import { isFromSet, ownersOf } from './owners.ts';

// The guard is a plain owner reference from a claim to its own Namespace. The garbage collector
// deletes an object only when all its owners are gone, and the StatefulSet controller leaves other
// owners alone, so a guarded claim outlives every scale-down and deletion of its set.

/** Holds a guard that is the user's to take off. */
const user = 'user';

export const everyHolder = ['reconcile-claims', 'teardown', 'relabel', user] as const;

export type GuardHolder = (typeof everyHolder)[number];

const guardSchema = z.object({
  version: z.literal(1),
  uid: z.string(),
  /** The chores that need the guard. It comes off with the last. */
  holders: z.array(z.string()),
  /** The reference was there before, so it is someone else's and stays. */
  foreign: z.boolean().optional(),
  /** The settings behind the hold of reconcile-claims that came from the configuration's defaults. */
  defaults: z.array(z.string()).optional(),
  /** Those defaults have vanished, and that hold lasts until then. */
  endsAt: z.iso.datetime().optional(),
});

export const guardRecord = defineRecord('guard', guardSchema);

function recordOf(claim: Claim): z.infer<typeof guardSchema> | undefined {
  const record = valueOf(guardRecord.read(claim));
  return record?.uid === claim.metadata.uid ? record : undefined;
}

export function isNamespaceReference(claim: Claim, owner: OwnerReference): boolean {
  return (
    owner.apiVersion === 'v1' &&
    owner.kind === 'Namespace' &&
    owner.name === claim.metadata.namespace
  );
}

export function isGuarded(claim: Claim): boolean {
  return (
    claim.metadata.ownerReferences?.some((owner) => isNamespaceReference(claim, owner)) ?? false
  );
}

/** Whether this reference is the guard, and not a reference to the Namespace that someone else made. */
export function isOurGuard(claim: Claim, owner: OwnerReference): boolean {
  const record = isNamespaceReference(claim, owner) ? recordOf(claim) : undefined;
  return record !== undefined && !record.foreign;
}

export function guardHolders(claim: Claim): string[] {
  return recordOf(claim)?.holders ?? [];
}

/** What the hold of reconcile-claims rests on. */
export type GuardBasis = Pick<z.infer<typeof guardSchema>, 'defaults' | 'endsAt'>;

export function guardBasisOf(claim: Claim): GuardBasis {
  const record = recordOf(claim);
  return record?.holders.includes('reconcile-claims')
    ? { defaults: record.defaults, endsAt: record.endsAt }
    : {};
}

/** The references to other namespaces that came along when a guarded claim's manifest was copied. */
export function copiedGuardsOf(claim: Claim): OwnerReference[] {
  if (!valueOf(guardRecord.read(claim)) || recordOf(claim)) return [];
  return ownersOf(claim).filter(
    ({ apiVersion, kind, name }) =>
      apiVersion === 'v1' && kind === 'Namespace' && name !== claim.metadata.namespace,
  );
}

/** Whether it has an owner that neither its set's controller nor kubetender would give it again. */
export function hasOwnOwner(claim: Claim): boolean {
  const copies = copiedGuardsOf(claim);
  return ownersOf(claim).some(
    (owner) => !isFromSet(claim, owner) && !isOurGuard(claim, owner) && !copies.includes(owner),
  );
}

/** Whether it is a set's, and such an owner keeps it from that set's policy and from collection. */
export function hasOwnerBesideSet(claim: Claim, set: string | undefined): boolean {
  const isOfSet = set !== undefined || ownersOf(claim).some((owner) => isFromSet(claim, owner));
  return isOfSet && hasOwnOwner(claim);
}

/**
 * Puts the guard on a draft. `namespace` must have been read live: a claim whose only owner has a
 * stale UID is deleted at once. The caller leaves a claim alone whose `guardRecord` is unreadable.
 */
export function addGuard(
  draft: Claim,
  namespace: KubeObject,
  holder: GuardHolder,
  basis: GuardBasis = guardBasisOf(draft),
): void {
  const record = recordOf(draft);
  const foreign = holder === user || (isGuarded(draft) && (!record || record.foreign));
  // Only the record that is replaced here shows them to be copies.
  const copies = copiedGuardsOf(draft);
  const { name, uid } = namespace.metadata;
  const guard = isGuarded(draft) ? [] : [{ apiVersion: 'v1', kind: 'Namespace', name, uid }];
  setOwners(draft, [...ownersOf(draft).filter((owner) => !copies.includes(owner)), ...guard]);
  const earlier = record?.holders.filter((one) => one !== user || foreign) ?? [];
  const holders = [...new Set([...earlier, holder])];
  guardRecord.write(draft, {
    version: 1,
    uid: draft.metadata.uid,
    holders,
    foreign: foreign || undefined,
    ...basis,
  });
}

/**
 * Gives up one chore's hold on a draft's guard. If the claim's other owners are dead and the
 * garbage collector has not yet taken their references off, removing the guard deletes the claim.
 */
export function removeGuard(draft: Claim, holder: string): void {
  const record = recordOf(draft);
  if (!record?.holders.includes(holder)) return;
  const holders = record.holders.filter((other) => other !== holder);
  if (holders.length === 0) {
    setOwners(
      draft,
      (draft.metadata.ownerReferences ?? []).filter((owner) => !isOurGuard(draft, owner)),
    );
  }
  guardRecord.write(
    draft,
    holders.length > 0 ? { ...record, version: 1, uid: draft.metadata.uid, holders } : undefined,
  );
}

/** Turns one chore's hold on a draft's guard into the user's, so that no chore or release takes the guard off. */
export function handGuardOver(draft: Claim, holder: GuardHolder): void {
  const record = recordOf(draft);
  if (!record?.holders.includes(holder)) return;
  const holders = [...new Set(record.holders.map((one) => (one === holder ? user : one)))];
  guardRecord.write(draft, { ...record, holders, foreign: true });
}

/** For a restore that gives a draft the owners back for which it had put the guard on. */
export function takeGuardBack(draft: Claim): void {
  const record = recordOf(draft);
  if (!record?.holders.includes(user)) return;
  guardRecord.write(draft, { ...record, foreign: undefined });
  removeGuard(draft, user);
}

/** Whether a relabel or a resize has the claim in hand. Its set, with its settings, may then be away. */
export function isBeingRecreated(claim: Claim): boolean {
  return guardHolders(claim).includes('relabel');
}

/** A holder that a later release has added counts as a teardown. */
export function isGuardedForTeardown(claim: Claim): boolean {
  return guardHolders(claim).some(
    (holder) => !['reconcile-claims', 'relabel', user].includes(holder),
  );
}

/** Whether a teardown or a relabel has the claim in hand. */
export function isInHand(claim: Claim): boolean {
  return isGuardedForTeardown(claim) || isBeingRecreated(claim);
}
