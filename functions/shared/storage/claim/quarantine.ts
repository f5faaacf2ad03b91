import { formatDuration, minute } from '../../../../events/duration.ts';
import { actionsFor, type Action, type Context } from '../../chores/chore.ts';
import { describe, type Claim } from '../../kubernetes/objects.ts';
import type { Write } from '../../kubernetes/writes.ts';
import { capSlot } from '../cap.ts';
import { gibOf } from '../cost.ts';
import { ownVolumeOf, type ClaimFacts } from '../facts.ts';
import { claimKey } from '../locate.ts';
import { saysKeep, type Terms } from '../terms.ts';
import { recordOf } from '../volume/record.ts';
import { recordFor, transition } from '../volume/transition.ts';
import { markOf, type Mark } from './records.ts';
import { hasOwnData } from './restored.ts';
import { settleClaim } from './settle.ts';
import { restsOnRecordedPolicy } from './state.ts';
import { termsOf } from './terms.ts';
import { timesOf } from './times.ts';

// The one way in which kubetender removes a claim, for the chore and for the commands alike: mark
// it, keep its volume, delete it. Each step rests on a fresh read.

/** A command that has marked a claim, or begun a restore, is done within this time, or was interrupted. */
export const commandTime = 2 * minute;

export function marking(
  facts: ClaimFacts,
  mark: Pick<Mark, 'cause' | 'set'>,
  words: string,
  now: Date,
): Action[] {
  const { claim } = facts;
  const { cause, set } = mark;
  const isPolicyProved = (cause === 'set-deleted' && restsOnRecordedPolicy(facts)) || undefined;
  const since = now.toISOString();
  const write = settleClaim(facts, {
    mark: {
      version: 1,
      uid: claim.metadata.uid,
      since,
      cause,
      set,
      isPolicyProved,
      times: timesOf(facts),
    },
  });
  return actionsFor(write, {
    reason: 'ClaimMarked',
    message: `${describe(claim)} is marked ${words}.`,
  });
}

/** Brings the times that a mark has announced up to date. */
export function notingTimes(facts: ClaimFacts, mark: Mark): Action[] {
  return actionsFor(settleClaim(facts, { mark: { ...mark, times: timesOf(facts) } }), {
    reason: 'ClaimMarked',
    message: `The mark of ${describe(facts.claim)} notes its grace and its undo window.`,
    quiet: true,
  });
}

/** The same for a pause, in which a time may only grow. */
export function notingLongerTimes(facts: ClaimFacts): Action[] | undefined {
  const mark = markOf(facts.claim);
  if (!mark?.times) return undefined;
  const [noted, due] = [mark.times, timesOf(facts)];
  const gains = (['grace', 'undo-window'] as const).map(
    (key) => due[key].length - noted[key].length,
  );
  if (Math.min(...gains) < 0 || Math.max(...gains) === 0) return undefined;
  return notingTimes(facts, mark).map((action) => ({ ...action, protects: true }));
}

/** What a claim owns has no undo, and so stays. */
export function deletionOf(claim: Claim): Write {
  return { verb: 'delete', object: claim, propagation: 'Orphan' };
}

function termsOfMarked(facts: ClaimFacts, { cause }: Mark, context: Context): Terms {
  const terms = termsOf(facts, context);
  // Of two disks with data, only a person can tell which is not needed.
  const isRival = cause === 'replaced' && hasOwnData(facts.claim, context.now);
  return isRival && !saysKeep(terms) ? { ...terms, keptBy: 'replace' } : terms;
}

/**
 * The next step for a marked claim that has no obstacle. The volume's record names the mark, so a
 * new mark means a new write to the volume. That makes a worker fail which, having seen the claim
 * unmarked, is still about to give the volume Delete back. A restore destroys nothing, and is not capped.
 */
export function quarantining(facts: ClaimFacts, context: Context): Action[] {
  const { claim } = facts;
  const volume = ownVolumeOf(facts);
  const mark = markOf(claim);
  if (!volume || !mark) return [];
  const { name, namespace = '', uid } = claim.metadata;
  const isReplaced = mark.cause === 'replaced';
  const slot = isReplaced ? undefined : capSlot('quarantine', uid, context.config);
  const terms = { ...termsOfMarked(facts, mark, context), cause: mark.cause, markedAt: mark.since };
  const record = recordFor(volume, facts, terms, context.now);
  const keeping = transition(volume, { state: 'quarantined', record });
  if (keeping) {
    const message = `${describe(volume)} is set to Retain, so that it outlives ${describe(claim)}.`;
    // Of a protected volume, that is no news.
    const quiet = recordOf(volume) !== undefined;
    return [{ reason: 'VolumeKept', message, write: keeping, slot, quiet }];
  }
  const time = record.keptBy ? 'until you let it go' : `for ${formatDuration(record.undoWindow)}`;
  const message = isReplaced
    ? `${describe(claim)} is quarantined, to make room for the old volume. ${describe(volume)} is kept ${time}.`
    : `${describe(claim)} is quarantined. ${describe(volume)} is kept ${time}; "kubetender restore ${name} -n ${namespace}" brings the claim back.`;
  return [
    {
      reason: 'ClaimQuarantined',
      message,
      write: deletionOf(claim),
      details: { gib: gibOf(volume) },
      slot,
      focus: claimKey(namespace, name),
      stake: isReplaced ? { operation: 'replace', claims: [name] } : undefined,
      onRequest: mark.cause === 'collected',
    },
  ];
}
