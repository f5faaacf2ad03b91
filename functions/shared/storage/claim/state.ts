import type { Trigger } from '../../../../events/settings.ts';
import type { Context } from '../../chores/chore.ts';
import { isKnown } from '../../kubernetes/known.ts';
import { isTerminating, type Claim } from '../../kubernetes/objects.ts';
import { reasonToKeep, type Blocker } from '../blockers.ts';
import type { ClaimFacts } from '../facts.ts';
import { guardHolders } from './guard.ts';
import { retentionOf } from './membership.ts';
import { isInherited, originOf, type Origin } from './origin.ts';
import { ownersOf } from './owners.ts';
import { markOf, type Mark } from './records.ts';
import { timesOf } from './times.ts';

/** What has become of a claim that nothing wants. */
export interface Evidence extends Pick<Mark, 'cause' | 'set'> {
  /** Completes "The claim is orphaned: …". */
  why: string;
  /** The value of `collect-claims` that covers it. */
  trigger: Trigger;
  /** Whether the set's own policy wanted the claim deleted. */
  isPolicyDelete: boolean;
}

/** The one state of a claim. Code, docs and output use these words. */
export type ClaimState =
  /** Someone has deleted it, and something still holds it. */
  | { state: 'terminating' }
  /** Something wants it. With `stopped`, that is a workload at 0 replicas. */
  | { state: 'wanted' | 'stopped'; reason: Blocker }
  /**
   * Nothing wants it. `orphaned`: its set has given it up, or its settings say that this is enough.
   * `idle`: there is no such proof. Unless it `isCollected`, it stays: for `reason`, or as it has not opted in.
   */
  | { state: 'orphaned' | 'idle'; evidence: Evidence; isCollected: boolean; reason?: Blocker };

/** A claim that the set owned has outlived it, so the set's last policy was not the recorded Delete. */
function showsPolicyChanged(witness: Claim | undefined, { set }: Origin): boolean {
  if (!witness || isTerminating(witness) || ownersOf(witness).length > 0) return false;
  const origin = originOf(witness);
  return origin?.set.uid === set.uid && !origin.leftover;
}

function evidenceOf({ claim, membership, origin, witness }: ClaimFacts): Evidence {
  if (membership) {
    const { set, ordinal } = membership;
    return {
      cause: 'scaled-down',
      set: set.metadata.uid,
      why: `ordinal ${ordinal} is outside the range of StatefulSet ${set.metadata.name}`,
      trigger: 'when-scaled',
      isPolicyDelete: retentionOf(set).whenScaled === 'Delete',
    };
  }
  if (!origin) {
    const why = 'nothing refers to it';
    return { cause: 'unused', why, trigger: 'when-unused', isPolicyDelete: false };
  }
  // Kubernetes deletes any other claim under Delete. If one is still here, the policy became Retain
  // after it was recorded. A teardown's or a relabel's guard is about to come off.
  const wasOutOfReach =
    origin.leftover !== undefined || guardHolders(claim).includes('reconcile-claims');
  return {
    cause: 'set-deleted',
    set: origin.set.uid,
    why: `its StatefulSet ${origin.set.name} is gone`,
    trigger: 'when-deleted',
    isPolicyDelete:
      origin.whenDeleted === 'Delete' && wasOutOfReach && !showsPolicyChanged(witness, origin),
  };
}

/** Whether a claim's settings, or its set's policy, ask for its removal once nothing wants it. */
export function isAskedToGo(facts: ClaimFacts): boolean {
  const { settings, mode, membership, origin } = facts;
  const isTornDown = !membership && origin?.leftover === 'teardown';
  if (mode === 'disabled' && !isTornDown) return false;
  const { trigger, isPolicyDelete } = evidenceOf(facts);
  const { value: triggers, source } = settings['collect-claims'];
  if (triggers.includes(trigger) || triggers.includes('when-unused')) return true;
  // A setting that says `disabled`, or cannot be read, stops even what the set's policy asks for.
  return isPolicyDelete && !(triggers.length === 0 && source !== undefined);
}

/** Whether only the policy that was recorded of its deleted set asks for its removal. A teardown has seen the last one. */
export function restsOnRecordedPolicy(facts: ClaimFacts): boolean {
  const { membership, origin, settings } = facts;
  if (membership ?? (!origin || origin.leftover === 'teardown')) return false;
  const triggers = settings['collect-claims'].value;
  return triggers.every((trigger) => trigger === 'when-scaled') && isAskedToGo(facts);
}

function stateOfUnwanted(facts: ClaimFacts, reason: Blocker | undefined): ClaimState {
  const evidence = evidenceOf(facts);
  const isCollected = !reason && isAskedToGo(facts);
  const { claim, membership, operator } = facts;
  const isLeftBySet = operator !== undefined || isInherited(claim, membership);
  const isProven = evidence.cause !== 'unused' && (!reason || isLeftBySet);
  return { state: isCollected || isProven ? 'orphaned' : 'idle', evidence, isCollected, reason };
}

export function stateOf(facts: ClaimFacts, context: Pick<Context, 'config' | 'now'>): ClaimState {
  if (isTerminating(facts.claim)) return { state: 'terminating' };
  const reason = reasonToKeep(facts, context);
  if (reason?.kind === 'wanted' || reason?.kind === 'stopped')
    return { state: reason.kind, reason };
  // Unknown is not empty.
  if (isKnown(facts.users)) return stateOfUnwanted(facts, reason);
  const why = reason?.why ?? 'it has not opted in to collection';
  return { state: 'wanted', reason: { kind: 'wanted', why } };
}

/** The claim's mark, if it is for the same cause as now. */
export function markFor(facts: ClaimFacts): Mark | undefined {
  const mark = markOf(facts.claim);
  const evidence = mark && evidenceOf(facts);
  return mark?.cause === evidence?.cause && mark?.set === evidence?.set ? mark : undefined;
}

/**
 * When the grace of a marked claim ends; never, if the setting cannot be read. From Kubernetes 1.37
 * the condition `Unused` shows a pod that came and went between two looks, which starts it afresh.
 */
export function graceEndOf(facts: ClaimFacts): Date | undefined {
  const { claim, settings } = facts;
  const mark = markFor(facts);
  if (!mark || settings.grace.invalid) return undefined;
  const used = claim.status?.conditions?.find(({ type }) => type === 'Unused')?.lastTransitionTime;
  return new Date(
    Math.max(Date.parse(mark.since), Date.parse(used ?? mark.since)) + timesOf(facts).grace.length,
  );
}
