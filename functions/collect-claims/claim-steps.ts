import { minute, second } from '../../events/duration.ts';
import { actionsFor, earliest, type Context, type Decision } from '../shared/chores/chore.ts';
import { isPausedClaim, type ClaimFacts } from '../shared/storage/facts.ts';
import { markOf } from '../shared/storage/claim/records.ts';
import { settleClaim } from '../shared/storage/claim/settle.ts';
import {
  graceEndOf,
  isAskedToGo,
  markFor,
  type ClaimState,
} from '../shared/storage/claim/state.ts';
import { describe, refOf } from '../shared/kubernetes/objects.ts';
import { protectionStep } from './protection.ts';
import { marking, obstacleTo, quarantining } from './quarantine.ts';

/** A command that has marked a claim deletes it within this time, or was interrupted. */
export const commandTime = 2 * minute;

function quarantineWhenDue(facts: ClaimFacts, context: Context): Partial<Decision> {
  const { claim, settings, volume } = facts;
  const end = graceEndOf(facts);
  if (!end || end > context.now) return { againAt: end };
  // More are due than the cap lets through, so its volume was not read.
  if (volume === undefined) return {};
  const obstacle = settings['undo-window'].invalid
    ? 'its undo-window cannot be read'
    : obstacleTo(facts);
  if (!obstacle) return { actions: quarantining(facts, context) };
  const message = `${describe(claim)} is due for quarantine but stays: ${obstacle}.`;
  // The phases of a claim that has just been bound follow without an event.
  const againAt =
    claim.status?.phase === 'Pending' ? new Date(context.now.getTime() + second) : undefined;
  return { findings: [{ reason: 'QuarantineBlocked', object: refOf(claim), message }], againAt };
}

function collectionStep(
  facts: ClaimFacts,
  state: ClaimState,
  isMarkStale: boolean,
  context: Context,
): Partial<Decision> {
  const { claim, volume, fate } = facts;
  const { now } = context;
  if (state.state === 'terminating' || facts.unreadable) return {};
  const mark = markOf(claim);
  if (mark?.cause === 'replaced' || mark?.cause === 'collected') {
    const overdueAt = new Date(Date.parse(mark.since) + commandTime);
    if (overdueAt > now) return { againAt: overdueAt };
  }
  if (!('evidence' in state && state.isCollected)) {
    const message = `${describe(claim)} is no longer to be collected: ${state.reason?.why ?? 'its settings keep it'}.`;
    // The garbage collector's work on the revisions is no event.
    const isSoon = fate === 'being-deleted' && isAskedToGo(facts);
    return {
      actions:
        mark &&
        actionsFor(settleClaim(facts, { mark: null }), { reason: 'ClaimUnmarked', message }),
      againAt: isSoon ? new Date(now.getTime() + second) : undefined,
    };
  }
  if (markFor(facts) && !isMarkStale) return quarantineWhenDue(facts, context);
  if (volume === undefined && !mark) return {};
  return { actions: marking(facts, state.evidence, `as orphaned: ${state.evidence.why}`, now) };
}

/** The next writes to a claim that exists, and to its volume. */
export function claimStep(
  facts: ClaimFacts,
  state: ClaimState,
  isMarkStale: boolean,
  context: Context,
): Partial<Decision> {
  if (isPausedClaim(facts)) return {};
  const collection = collectionStep(facts, state, isMarkStale, context);
  const isLeaving = collection.actions?.some(({ slot }) => slot);
  const protection = protectionStep(facts, context);
  // A quarantine may have to wait for the cap, and the volume's protection must not wait with it.
  const isProtecting = protection.actions?.some(({ protects }) => protects);
  const [own = [], ofVolume = []] = [collection.actions, protection.actions];
  return {
    actions: isLeaving ? (isProtecting ? ofVolume : own) : [...ofVolume, ...own],
    findings: [...(collection.findings ?? []), ...(protection.findings ?? [])],
    againAt: earliest([collection.againAt, protection.againAt]),
  };
}
