import { isDeepStrictEqual } from 'node:util';
import { minute } from '../../../../events/duration.ts';
import { protectedLabel, quarantineLabel } from '../../../../events/names.ts';
import { type Action, actionsFor, type Context, type Decision } from '../../chores/chore.ts';
import { unreadableRecord } from '../../chores/findings.ts';
import { isUnreadable } from '../../kubernetes/known.ts';
import { describe, isTerminating, refOf, type Volume } from '../../kubernetes/objects.ts';
import { blockerOf } from '../blockers.ts';
import { doubtOnFate } from '../claim/doomed.ts';
import { hasOwnOwner } from '../claim/guard.ts';
import { setNamesFor } from '../claim/membership.ts';
import { isTemporary } from '../claim/owners.ts';
import { markOf } from '../claim/records.ts';
import { restoredRecord } from '../claim/restored.ts';
import { askedOf, termsOf } from '../claim/terms.ts';
import { gibOf } from '../cost.ts';
import { type ClaimFacts, hasOwnPause, ownVolumeOf } from '../facts.ts';
import { isOfExemptClass } from '../hold/list.ts';
import { holdName } from '../hold/policy.ts';
import { isInForce, listOf } from '../hold/read.ts';
import { protectionEnding } from '../hold/steps.ts';
import { volumeKey } from '../locate.ts';
import { strongerOf, type Terms, termsIn } from '../terms.ts';
import { remarkOnPurge, unfinishedRestore } from './findings.ts';
import {
  exemptLabel,
  hasLabel,
  isBoundPair,
  lastingPolicyOf,
  policyLabel,
  policyOf,
  recordOf,
  volumeRecord,
  type VolumeRecord,
} from './record.ts';
import { claimInPlaceOf } from './safeguards.ts';
import { amend, recordFor, transition } from './transition.ts';

// What the volume of a claim that exists is to be: protected, exempt, or left to itself.

function about(volume: Volume): Pick<Action, 'details' | 'workload'> {
  return { details: { gib: gibOf(volume) }, workload: 'none' };
}

/** Saves the claim and its terms on the volume. The policy that the volume shows stays as it is. */
export function protecting(facts: ClaimFacts, volume: Volume, terms: Terms, now: Date): Action[] {
  const record = recordFor(volume, facts, { ...terms, takenWith: facts.takenWith }, now);
  const isSafe = isInForce(facts.cluster.hold) || policyOf(volume) === 'Retain';
  const when = isSafe ? '' : ` once the policy ${holdName} is in force`;
  return actionsFor(transition(volume, { state: 'protected', record }), {
    reason: 'VolumeProtected',
    message: `${describe(volume)} is protected${when}: its disk outlives any deletion of ${describe(facts.claim)}.`,
    protects: true,
    quiet: hasLabel(volume, protectedLabel),
    ...about(volume),
  });
}

/** A restore ends with this, also in a pause. */
function mayGiveBack(facts: ClaimFacts): boolean {
  const { hold, hasOldRelease, isPaused } = facts.cluster;
  const isRestored = restoredRecord.read(facts.claim).state === 'present';
  const waits = !isRestored && (isPaused !== false || hasOwnPause(facts));
  return isInForce(hold) && hasOldRelease === false && !waits;
}

/** The gate proves the hold before a borrowed Retain comes off. */
function givingBack(facts: ClaimFacts, volume: Volume): Action[] {
  const record = mayGiveBack(facts) ? recordOf(volume) : undefined;
  if (!record) return [];
  const target = {
    state: 'protected',
    record: { ...record, finalizers: undefined },
    isHoldInForce: true,
  } as const;
  return actionsFor(transition(volume, target), {
    reason: 'VolumeProtected',
    message: `${describe(volume)} shows its own reclaim policy ${record.reclaimPolicy} again, and is held if ${describe(facts.claim)} is deleted.`,
    focus: volumeKey(record.claim.namespace, volume.metadata.name),
    quiet: true,
    ...about(volume),
  });
}

/** Takes protection off. Where the namespace `isListed`, that takes a label. */
export function unprotecting(
  facts: ClaimFacts,
  volume: Volume,
  isListed: boolean,
  why: string,
): Action[] {
  const { claim, cluster } = facts;
  const record = recordOf(volume);
  if (!isListed && !record && !hasLabel(volume, protectedLabel, exemptLabel)) return [];
  const state = isListed && !isOfExemptClass(volume, listOf(cluster.hold)) ? 'exempt' : 'unmanaged';
  const reclaimPolicy = lastingPolicyOf(volume);
  const wasMarked = record?.markedAt !== undefined;
  return actionsFor(transition(volume, { state, reclaimPolicy }), {
    reason: wasMarked ? 'QuarantineCancelled' : 'VolumeUnprotected',
    message: `${describe(volume)} is ${reclaimPolicy}, and not protected: ${describe(claim)} ${wasMarked ? 'stays' : why}.`,
    focus: volumeKey(refOf(claim).namespace, volume.metadata.name),
    quiet: !record,
    ...about(volume),
  });
}

/** Writes the record of a volume that is in quarantine. `words` complete "The volume …". */
export function notingTerms(volume: Volume, record: VolumeRecord, words: string): Action[] {
  return actionsFor(transition(volume, { state: 'quarantined', record }), {
    reason: 'PurgeRescheduled',
    message: `${describe(volume)} ${words}. ${remarkOnPurge(volume, record)}`,
    protects: true,
    quiet: true,
  });
}

/** Whoever bound it by hand may only be looking at the data, and deleting their claim must not end it. */
export function endingQuarantine(volume: Volume, record: VolumeRecord): Action[] {
  return actionsFor(transition(volume, { state: 'unmanaged', reclaimPolicy: policyOf(volume) }), {
    reason: 'VolumeRebound',
    message: `${describe(volume)} was bound again, so its quarantine is over. It was ${record.reclaimPolicy} before.`,
  });
}

/**
 * The last step of a restore, once claim and volume are both Bound. The volume keeps its terms, and is
 * protected at least until something owns or uses the claim. An annotation from before is no word against that.
 */
export function finishingRestore(
  facts: ClaimFacts,
  volume: Volume,
  record: VolumeRecord,
  context: Context,
): Action[] {
  const recorded: Terms = {
    ...termsIn(record),
    protectedBy: 'restore',
    ending: undefined,
    overruled: askedOf(facts, context.config).allWords,
  };
  const terms = termsOf(facts, context, recorded);
  // Under its own Retain it needs no protection that nobody has asked for.
  const isOver = record.reclaimPolicy === 'Retain' && terms.protectedBy === 'restore';
  const next = recordFor(volume, facts, terms.protectedBy ? terms : recorded, context.now);
  const write = transition(
    volume,
    isOver ? { state: 'unmanaged', reclaimPolicy: 'Retain' } : { state: 'protected', record: next },
  );
  const message = `${describe(facts.claim)} is bound to ${describe(volume)} again.`;
  return actionsFor(write, {
    reason: 'ClaimRestored',
    message,
    protects: true,
    ...about(volume),
  });
}

/** A restore may never be finished, so stronger terms do not wait for that. */
export function awaitingRestore(
  volume: Volume,
  record: VolumeRecord,
  now: Date,
): Partial<Decision> {
  const actions = actionsFor(isTerminating(volume) ? undefined : amend(volume, record), {
    reason: 'PurgeRescheduled',
    message: `${describe(volume)} notes the terms on which it is kept.`,
    protects: true,
    quiet: true,
  });
  return { ...unfinishedRestore(volume, record, now), actions };
}

/** Whether a restored claim is left to a set, from which another owner had kept it. */
export function lacksGuard({ claim }: ClaimFacts, { hadOwner }: VolumeRecord): boolean {
  return !!hadOwner && setNamesFor(claim.metadata.name).length > 0 && !hasOwnOwner(claim);
}

function whileRestoring(
  facts: ClaimFacts,
  volume: Volume,
  record: VolumeRecord,
  context: Context,
): Partial<Decision> {
  const { claim } = facts;
  const isOurs =
    claim.metadata.name === record.restore?.name &&
    claim.metadata.namespace === record.claim.namespace;
  if (!isOurs) return { actions: endingQuarantine(volume, record) };
  // A StatefulSet may have made the claim, and only the command gives it what the old one had.
  const isDone = isBoundPair(volume, claim) && restoredRecord.read(claim).state !== 'absent';
  if (isDone && !lacksGuard(facts, record))
    return { actions: finishingRestore(facts, volume, record, context) };
  const terms = strongerOf(termsIn(record), termsOf(facts, context));
  const saved = claimInPlaceOf(claim, record, context.config);
  return awaitingRestore(volume, { ...record, ...terms, claim: saved }, context.now);
}

/** While the claim has the mark that the record answers, another worker may be about to delete it. */
export function isBeingQuarantined(
  { claim, unreadable }: ClaimFacts,
  { markedAt }: VolumeRecord,
): boolean {
  return !!markedAt && (!!unreadable || isTerminating(claim) || markOf(claim)?.since === markedAt);
}

/** Only stronger terms reach a volume that is being quarantined. */
function tightening(
  facts: ClaimFacts,
  volume: Volume,
  record: VolumeRecord,
  context: Context,
): Action[] {
  const terms = strongerOf(termsIn(record), termsOf(facts, context));
  if (isDeepStrictEqual(terms, termsIn(record))) return [];
  return notingTerms(volume, { ...record, ...terms }, 'has stronger terms');
}

/** A first record replaces the terms of the hold's list, which are those of a namespace. So it waits until that is known. */
function needsList({ cluster }: ClaimFacts, volume: Volume, { protectedBy }: Terms): boolean {
  const isByList = protectedBy === 'namespace' || protectedBy === 'defaults';
  return isByList && isUnreadable(cluster.hold) && !recordOf(volume);
}

function duringNotice(
  facts: ClaimFacts,
  terms: Terms,
  listed: Terms | undefined,
  now: Date,
): Partial<Decision> {
  if (!terms.ending) return {};
  // The namespace's own finding speaks for what ends with its terms. The two notices are written moments apart.
  const end = new Date(terms.ending.at);
  const isSaid =
    terms.ending.what.every((what) => listed?.ending?.what.includes(what)) &&
    Math.abs(end.getTime() - Date.parse(listed?.ending?.at ?? '')) < 15 * minute;
  return {
    findings: isSaid ? [] : protectionEnding(refOf(facts.claim), terms, now, doubtOnFate(facts)),
    againAt: end > now ? end : undefined,
  };
}

function byTerms(
  facts: ClaimFacts,
  volume: Volume,
  listed: Terms | undefined,
  context: Context,
): Partial<Decision> {
  const terms = termsOf(facts, context);
  if (!terms.protectedBy) {
    const why = isTemporary(facts.claim) ? 'is temporary' : 'is not opted in';
    const actions = unprotecting(facts, volume, !!listed, why);
    return actions.length > 0 && blockerOf('release', facts, context) ? {} : { actions };
  }
  if (needsList(facts, volume, terms)) return {};
  const noting = protecting(facts, volume, terms, context.now);
  const actions = noting.length > 0 ? noting : givingBack(facts, volume);
  return { actions, ...duringNotice(facts, terms, listed, context.now) };
}

/** Whether someone has bound it to another claim while it showed kubetender's Retain. */
function isRebound({ claim }: ClaimFacts, volume: Volume, record: VolumeRecord): boolean {
  return (
    record.claim.uid !== claim.metadata.uid &&
    hasLabel(volume, quarantineLabel, policyLabel) &&
    policyOf(volume) === 'Retain'
  );
}

/** The next write to the volume of a claim. `listed` are the terms of its namespace, if that is protected. */
export function protectionStep(
  facts: ClaimFacts,
  listed: Terms | undefined,
  context: Context,
): Partial<Decision> {
  const volume = ownVolumeOf(facts);
  if (!volume) return {};
  const reading = volumeRecord.read(volume);
  if (reading.state === 'unreadable')
    return { findings: [unreadableRecord(volume, volumeRecord.annotation, reading.problem)] };
  const record = recordOf(volume);
  if (!record) return byTerms(facts, volume, listed, context);
  if (record.restore) return whileRestoring(facts, volume, record, context);
  if (isRebound(facts, volume, record)) return { actions: endingQuarantine(volume, record) };
  return isBeingQuarantined(facts, record)
    ? { actions: tightening(facts, volume, record, context) }
    : byTerms(facts, volume, listed, context);
}
