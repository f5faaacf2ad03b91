import type { Context, Finding } from '../shared/chores/chore.ts';
import { annotateCommand } from '../shared/chores/findings.ts';
import { ifKnown } from '../shared/kubernetes/known.ts';
import { describe, refOf } from '../shared/kubernetes/objects.ts';
import { wordsFor } from '../shared/storage/blockers.ts';
import { graceEndOf, isAskedToGo, type ClaimState } from '../shared/storage/claim/state.ts';
import { costOf, type Pricing } from '../shared/storage/cost.ts';
import { isPausedDisk, type ClaimFacts } from '../shared/storage/facts.ts';

function nextStepOf(
  facts: ClaimFacts,
  { isCollected, reason }: ClaimState & { state: 'orphaned' | 'idle' },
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

export function findingsAbout(
  facts: ClaimFacts,
  state: ClaimState,
  pricing: Pricing,
  context: Context,
): Finding[] {
  const { claim, settings, volume } = facts;
  const object = refOf(claim);
  if (state.state === 'terminating') return [];
  if ('evidence' in state) {
    const isReported = context.survey || state.isCollected || isAskedToGo(facts);
    if (!isReported || !claim.spec?.volumeName || facts.unreadable) return [];
    const [nextStep, fix] = nextStepOf(facts, state);
    const message = `${describe(claim)} is ${state.state}: ${state.evidence.why}. ${nextStep}`;
    return [
      {
        reason: 'OrphanedClaim',
        object,
        message,
        fix,
        details: { ...costOf(ifKnown(volume) ?? claim, pricing) },
      },
    ];
  }
  // Whoever opts one claim in expects it to go, and is told why it does not.
  const isOwnOptIn = settings['collect-claims'].source?.level === 'object' && isAskedToGo(facts);
  if (!isOwnOptIn || !state.reason.release) return [];
  const message = `${describe(claim)} has opted in to collection, but stays: ${wordsFor(state.reason)}.`;
  return [{ reason: 'QuarantineBlocked', object, message }];
}
