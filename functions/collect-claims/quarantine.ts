import { formatDuration } from '../../events/duration.ts';
import { actionsFor, type Action, type Context } from '../shared/chores/chore.ts';
import type { ClaimFacts } from '../shared/storage/facts.ts';
import { claimKey } from '../shared/storage/locate.ts';
import { markOf, type Mark } from '../shared/storage/claim/records.ts';
import { settleClaim } from '../shared/storage/claim/settle.ts';
import { describe } from '../shared/kubernetes/objects.ts';
import { capSlot } from '../shared/runtime/gate.ts';
import { gibOf } from '../shared/storage/cost.ts';
import { flawOf } from '../shared/storage/volume/flaws.ts';
import { isBoundPair, recordOf } from '../shared/storage/volume/record.ts';
import { recordFor, settleVolume } from '../shared/storage/volume/transition.ts';
import { termsOf } from './protection.ts';

// The one way in which kubetender removes a claim, for the chore and for the commands alike: mark
// it, keep its volume, delete it. Each step rests on a fresh read.

/** Why a claim could not be brought back if it were deleted now. */
export function obstacleTo({ claim, volume, unreadable }: ClaimFacts): string | undefined {
  if (unreadable) return 'one of its records cannot be read';
  if (!volume) return 'it has no volume to keep';
  if (!isBoundPair(volume, claim)) return 'it and its volume are not bound to each other';
  const flaw = flawOf(volume, claim);
  return flaw && `${describe(volume)} ${flaw}`;
}

export function marking(
  facts: ClaimFacts,
  mark: Pick<Mark, 'cause' | 'set'>,
  words: string,
  now: Date,
): Action[] {
  const { claim } = facts;
  const { cause, set } = mark;
  const write = settleClaim(facts, {
    mark: { version: 1, uid: claim.metadata.uid, since: now.toISOString(), cause, set },
  });
  return actionsFor(write, {
    reason: 'ClaimMarked',
    message: `${describe(claim)} is marked ${words}.`,
  });
}

/**
 * The next step for a marked claim that has no obstacle. The volume's record names the mark, so a
 * new mark means a new write to the volume. That makes a worker fail which, having seen the claim
 * unmarked, is still about to give the volume Delete back. `holder` takes the place under the cap.
 */
export function quarantining(
  facts: ClaimFacts,
  { config, now }: Context,
  holder = facts.claim.metadata.uid,
): Action[] {
  const { claim, volume } = facts;
  const mark = markOf(claim);
  if (!volume || !mark) return [];
  const { name, namespace = '' } = claim.metadata;
  const slot = capSlot('quarantine', holder, namespace, config);
  const terms = { ...termsOf(facts, recordOf(volume)), cause: mark.cause, markedAt: mark.since };
  const record = recordFor(volume, claim, terms, now);
  const keeping = settleVolume(volume, { state: 'quarantined', record });
  if (keeping) {
    const message = `${describe(volume)} is set to Retain, so that it outlives ${describe(claim)}.`;
    // Of a protected volume, that is no news.
    const quiet = recordOf(volume) !== undefined;
    return [{ reason: 'VolumeKept', message, write: keeping, slot, quiet }];
  }
  const time = record.keptBy ? 'until you let it go' : `for ${formatDuration(record.undoWindow)}`;
  const message =
    mark.cause === 'replaced'
      ? `${describe(claim)} is quarantined, to make room for the old volume. ${describe(volume)} is kept ${time}.`
      : `${describe(claim)} is quarantined. ${describe(volume)} is kept ${time}; "kubetender restore ${name} -n ${namespace}" brings the claim back.`;
  return [
    {
      reason: 'ClaimQuarantined',
      message,
      write: { verb: 'delete', object: claim },
      details: { gib: gibOf(volume) },
      slot,
      focus: claimKey(namespace, name),
    },
  ];
}
