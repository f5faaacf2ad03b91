import type { ObjectRef } from '../../../events/bus.ts';
import {
  actionsFor,
  combine,
  type Action,
  type Chore,
  type Context,
  type Decision,
} from '../../shared/chores/chore.ts';
import { isPausedClaim, type ClaimFacts } from '../../shared/storage/facts.ts';
import { readClaims, readUsersOf, readVolumes } from '../../shared/storage/read.ts';
import { wordsFor } from '../../shared/storage/blockers.ts';
import { markOf } from '../../shared/storage/claim/records.ts';
import { settleClaim } from '../../shared/storage/claim/settle.ts';
import { stateOf } from '../../shared/storage/claim/state.ts';
import { describe, isTerminating, refOf } from '../../shared/kubernetes/objects.ts';
import { recordOf } from '../../shared/storage/volume/record.ts';
import { collectClaims } from '../chore.ts';
import { terminating } from '../claim-findings.ts';
import { commandTime } from '../claim-steps.ts';
import { protectionStep } from '../protection.ts';
import { marking, obstacleTo, quarantining } from '../quarantine.ts';
import type { View } from '../read.ts';

/** A person's word is the proof that an `unproven` claim lacks. It overrules nothing else. */
function whyItStays(facts: ClaimFacts, context: Context): string | undefined {
  const state = stateOf(facts, context);
  if (state.state === 'wanted' || state.state === 'stopped') return wordsFor(state.reason);
  if (isPausedClaim(facts)) return 'it is paused (to let it go, remove kubetender.io/paused)';
  if (!facts.claim.spec?.volumeName)
    return 'it has no volume, and costs nothing (to let it go, delete it)';
  return obstacleTo(facts);
}

function nextStep(facts: ClaimFacts, context: Context): Partial<Decision> {
  const { claim } = facts;
  const { now } = context;
  if (isTerminating(claim))
    return { findings: terminating(facts), againAt: now, waitsFor: `${describe(claim)} to go` };
  const why = whyItStays(facts, context);
  if (why) {
    const message = `${describe(claim)} stays: ${why}.`;
    return { findings: [{ reason: 'QuarantineBlocked', object: refOf(claim), message }] };
  }
  // The chore clears a command's mark after `commandTime`.
  const mark = markOf(claim);
  const isMarked =
    mark?.cause === 'collected' && now.getTime() < Date.parse(mark.since) + commandTime / 2;
  return {
    actions: isMarked
      ? quarantining(facts, context)
      : marking(facts, { cause: 'collected' }, 'to be collected on request', now),
  };
}

/** The quarantine of one claim, as a chore on its key. A later claim of the same name is left alone. */
export function collectClaim({ namespace, name, uid }: ObjectRef): Chore<ClaimFacts | undefined> {
  return {
    ...collectClaims,
    isAttended: true,
    resolve: undefined,
    async read(_, reader, context) {
      const view = await readClaims(reader, { namespace, names: [name] }, context);
      const facts = view.claims.get(name);
      if (!facts || facts.claim.metadata.uid !== uid) return undefined;
      await readVolumes(reader, [facts]);
      await readUsersOf(reader, view, [name], context);
      return facts;
    },
    decide: (facts, context) => ({
      actions: [],
      findings: [],
      ...(facts && nextStep(facts, context)),
    }),
  };
}

/** The volume follows only once the claim has lost its mark, which fails a delete that is under way. */
function withdrawal(facts: ClaimFacts, context: Context): Action[] | undefined {
  const { claim, volume } = facts;
  if (isTerminating(claim)) return [];
  if (markOf(claim)?.cause === 'collected') {
    const message = `${describe(claim)} is no longer to be collected.`;
    return actionsFor(settleClaim(facts, { mark: null }), { reason: 'ClaimUnmarked', message });
  }
  const isKept = volume && recordOf(volume)?.cause === 'collected';
  return isKept ? protectionStep(facts, context).actions : [];
}

/** Takes back what a `collectClaim` wrote that did not get as far as the delete. */
export const withdrawCollection: Chore<View> = {
  ...collectClaims,
  isAttended: true,
  decide: ({ claims }, context) =>
    combine([...claims.values()].map((facts) => ({ actions: withdrawal(facts, context) }))),
};
