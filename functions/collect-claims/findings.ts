import type { Context, Finding } from '../shared/chores/chore.ts';
import { annotateCommand } from '../shared/chores/findings.ts';
import { ifKnown } from '../shared/kubernetes/known.ts';
import { describe, refOf } from '../shared/kubernetes/objects.ts';
import { wordsFor, type Blocker } from '../shared/storage/blockers.ts';
import { graceEndOf, isAskedToGo, type ClaimState } from '../shared/storage/claim/state.ts';
import { costOf, type Pricing } from '../shared/storage/cost.ts';
import { isPausedDisk, type ClaimFacts } from '../shared/storage/facts.ts';

type Unwanted = ClaimState & { state: 'orphaned' | 'idle' };

function nextStepOf(
  facts: ClaimFacts,
  { isCollected, reason }: Unwanted,
): [words: string, fix?: string[]] {
  const object = refOf(facts.claim);
  const collect = ['kubetender', 'collect', `pvc/${object.name}`, '-n', object.namespace];
  // A command to paste must not overrule what speaks for the claim, such as its restore yesterday.
  if (reason) return [`It is not collected: ${wordsFor(reason)}.`];
  if (!isCollected) return ['If its data is not needed, collect it, which has an undo.', collect];
  const end = graceEndOf(facts);
  const plan = `It will be quarantined ${end ? `from ${end.toISOString()}` : 'after its grace'}, unless it is used or marked keep.`;
  return [isPausedDisk(facts) ? 'It is paused.' : plan, annotateCommand(object, 'keep', 'enabled')];
}

function aboutUnwanted(
  facts: ClaimFacts,
  state: Unwanted,
  pricing: Pricing,
  { survey }: Context,
): Finding[] {
  const { claim, volume } = facts;
  const isReported = survey || state.isCollected || isAskedToGo(facts);
  if (!isReported || !claim.spec?.volumeName || facts.unreadable) return [];
  const [nextStep, fix] = nextStepOf(facts, state);
  const message = `${describe(claim)} is ${state.state}: ${state.evidence.why}. ${nextStep}`;
  const details = { ...costOf(ifKnown(volume) ?? claim, pricing) };
  return [{ reason: 'OrphanedClaim', object: refOf(claim), message, fix, details }];
}

/** Whoever opts one claim in expects it to go, and is told why it does not. */
function aboutWanted(facts: ClaimFacts, reason: Blocker): Finding[] {
  const { claim, settings } = facts;
  const isOwnOptIn = settings['collect-claims'].source?.level === 'object' && isAskedToGo(facts);
  if (!isOwnOptIn || !reason.release) return [];
  const message = `${describe(claim)} has opted in to collection, but stays: ${wordsFor(reason)}.`;
  return [{ reason: 'QuarantineBlocked', object: refOf(claim), message }];
}

export function findingsAbout(
  facts: ClaimFacts,
  state: ClaimState,
  pricing: Pricing,
  context: Context,
): Finding[] {
  if (state.state === 'terminating') return [];
  return 'evidence' in state
    ? aboutUnwanted(facts, state, pricing, context)
    : aboutWanted(facts, state.reason);
}
