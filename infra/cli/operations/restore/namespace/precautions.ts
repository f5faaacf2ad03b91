import type { Config } from '../../../../../events/config/config.ts';
import type { Saved } from '../../../../../functions/shared/copies/entry.ts';
import {
  describe,
  is,
  type Manifest,
  type OwnerReference,
} from '../../../../../functions/shared/kubernetes/objects.ts';
import { copiedGuardsOf, isOurGuard } from '../../../../../functions/shared/storage/claim/guard.ts';
import { membershipsAmong } from '../../../../../functions/shared/storage/claim/membership.ts';
import { originOf } from '../../../../../functions/shared/storage/claim/origin.ts';
import { isFromSet, isItsPod } from '../../../../../functions/shared/storage/claim/owners.ts';
import {
  deletingFieldsOf,
  pauseRemark,
  removalsOf,
  type Disarming,
} from '../../../../../functions/shared/storage/disarm.ts';
import { wordsAgainst } from '../../../../../functions/shared/storage/loosening.ts';
import type { Terms } from '../../../../../functions/shared/storage/terms.ts';
import type { Restorable } from '../choose.ts';
import { isFresh, type Gone } from './gone.ts';
import { keyOf } from './kinds.ts';
import type { Source } from './source.ts';

// Which objects of a copy are doubted, and what `disarm.ts` then does to them. It is pure.

export interface Precaution extends Disarming {
  object: Saved;
  isLastWord: boolean;
  /** The owner that a set does not get back. It kept the set's claims from collection. */
  lostOwner?: OwnerReference;
  /** The owners that a claim does not get back, for it would go with them. */
  disowned: OwnerReference[];
}

interface Evidence {
  source: Source;
  /** Every object that has had its kind and name, itself included. */
  namesakes: Gone[];
  /** The keys of the objects that live, or are to come back. */
  present: Set<string>;
  restorable: Restorable;
  config: Config;
}

/** Whether it is as it was when it went, and nothing is known to have had its name since. */
function isLastWord(object: Saved, { source, namesakes }: Evidence): boolean {
  const { own, former, others } = source;
  const isFormerLast =
    !own && others.every((one) => one.createdAt < (former?.summary.createdAt ?? ''));
  if (is('Namespace', object)) return isFormerLast && !!former?.summary.isExact;
  const { uid, creationTimestamp = '' } = object.metadata;
  return namesakes.every(({ object: { metadata }, isExact, isFormer }) =>
    metadata.uid === uid
      ? isExact && (isFormerLast || !isFormer)
      : (metadata.creationTimestamp ?? '') < creationTimestamp,
  );
}

/** Whether a claim has belonged to a later set of its name, which the copy has missed. */
function hasHadSuccessor(object: Saved, { claims }: Restorable): boolean {
  const { name, uid, creationTimestamp = '' } = object.metadata;
  const recorded = is('StatefulSet', object) ? [...claims.values()].map(originOf) : [];
  return recorded.some(
    (one) =>
      one?.set.name === name && one.set.uid !== uid && one.set.createdAt >= creationTimestamp,
  );
}

/** Tells the names of the claims that an object's settings reach. */
function claimsOf(object: Saved): (name: string) => boolean {
  if (!is('StatefulSet', object)) return () => is('Namespace', object);
  const membershipsOf = membershipsAmong([object]);
  return (name) => membershipsOf(name).length > 0;
}

/**
 * Kubernetes and kubetender give a claim its set, its pod and the guard themselves. Any other pod has gone
 * for good, and without it the remaining owners could take the claim along.
 */
export function ownersInCopy(saved: Saved): OwnerReference[] {
  const all = saved.metadata.ownerReferences ?? [];
  if (!is('PersistentVolumeClaim', saved)) return all;
  const copied = copiedGuardsOf(saved);
  const owners = all.filter(
    (one) => !isOurGuard(saved, one) && !copied.includes(one) && !isItsPod(saved, one),
  );
  const isByPolicy = owners.every((one) => isFromSet(saved, one));
  return isByPolicy || owners.some(({ kind }) => kind === 'Pod') ? [] : owners;
}

/** The terms of the disks that an object speaks for. A copy that may be old is also held against the hold's list. */
function promisedFor(object: Saved, isLast: boolean, { records, listed }: Restorable): Terms[] {
  if (!is('StatefulSet', object) && !is('Namespace', object)) return [];
  const isOwn = claimsOf(object);
  return [
    ...records.filter(({ claim }) => isOwn(claim.name)),
    ...(listed && !isLast ? [listed] : []),
  ];
}

/** A claim that lives may have been restored apart from its owner, and have had a life of its own. */
function disownedOf(object: Saved, isLast: boolean, evidence: Evidence): OwnerReference[] {
  const lives = evidence.restorable.claims.has(object.metadata.name) && !isFresh(evidence.source);
  return is('PersistentVolumeClaim', object) && (lives || !isLast) ? ownersInCopy(object) : [];
}

function lostOwnerOf(object: Saved, { present }: Evidence): OwnerReference | undefined {
  const owners = is('StatefulSet', object) ? ownersInCopy(object) : [];
  return owners.find((one) => one.kind !== 'Namespace' && !present.has(keyOf(one, one.name)));
}

/** `manifest` is what would be made of `object`. */
export function precautionFor(object: Saved, manifest: Manifest, evidence: Evidence): Precaution {
  const { source, restorable, config } = evidence;
  const living = [...restorable.claims.keys()];
  const toMake = { ...object, ...manifest, metadata: { ...object.metadata, ...manifest.metadata } };
  const isLast = isLastWord(object, evidence) && !hasHadSuccessor(object, restorable);
  // A claim that lives has had a life of which no copy knows.
  const isPolicyLast = isLast && !living.some(claimsOf(object));
  const promised = promisedFor(object, isLast, restorable);
  const lostOwner = lostOwnerOf(object, evidence);
  const { namespace } = source.own ?? source.former ?? {};
  const removals = isLast && !lostOwner ? [] : removalsOf(toMake, namespace, config);
  return {
    object,
    isLastWord: isLast,
    lostOwner,
    retained: isPolicyLast ? [] : deletingFieldsOf(object),
    doubted: [...removals, ...wordsAgainst(toMake, promised)],
    disowned: disownedOf(object, isLast, evidence),
  };
}

/** A set that comes back with Retain owns no claim, so the other owners alone would decide when that goes. */
export function withClaimsDisowned(all: Precaution[]): Precaution[] {
  const tests = all
    .filter(({ retained }) => retained.length > 0)
    .map(({ object }) => claimsOf(object));
  const isOfSets = (name: string): boolean => tests.some((isOfSet) => isOfSet(name));
  return all.map((one) =>
    is('PersistentVolumeClaim', one.object) && isOfSets(one.object.metadata.name)
      ? { ...one, disowned: ownersInCopy(one.object) }
      : one,
  );
}

export function precautionWords({
  object,
  retained,
  doubted,
  disowned,
  lostOwner,
}: Precaution): string[] {
  const policy = retained.map((field) => `${field}: Retain`).join(' and ');
  const owners = disowned.map(({ kind, name }) => `${kind} ${name}`).join(' and ');
  const changes =
    (policy && ` It gets ${policy} in place of Delete.`) +
    (owners && ` ${owners} will not own it.`) +
    pauseRemark(object, doubted);
  const why = lostOwner
    ? `comes back without ${lostOwner.kind} ${lostOwner.name}, which kept its PVCs from collection`
    : 'may have been changed after its copy';
  return changes ? [`${describe(object)} ${why}.${changes}`] : [];
}
