import type { ObjectRef } from '../../../../events/bus.ts';
import {
  actionsFor,
  nothingDue,
  type Action,
  type Context,
  type Decision,
  type Task,
} from '../../../../functions/shared/chores/chore.ts';
import { describe, isTerminating, refOf } from '../../../../functions/shared/kubernetes/objects.ts';
import { blockerOf, wordsFor } from '../../../../functions/shared/storage/blockers.ts';
import { terminatingFindings } from '../../../../functions/shared/storage/claim/findings.ts';
import {
  commandTime,
  marking,
  quarantining,
} from '../../../../functions/shared/storage/claim/quarantine.ts';
import { markOf } from '../../../../functions/shared/storage/claim/records.ts';
import { settleClaim } from '../../../../functions/shared/storage/claim/settle.ts';
import { ownVolumeOf, type ClaimFacts } from '../../../../functions/shared/storage/facts.ts';
import { coverageOf } from '../../../../functions/shared/storage/hold/list.ts';
import { listOf } from '../../../../functions/shared/storage/hold/read.ts';
import { recordingLastSettings } from '../../../../functions/shared/storage/last-policy.ts';
import {
  readProtection,
  type ProtectionView,
} from '../../../../functions/shared/storage/protection.ts';
import { readDisks, type Needs } from '../../../../functions/shared/storage/read.ts';
import { protectionStep } from '../../../../functions/shared/storage/volume/protect.ts';
import { isRetainBorrowed } from '../../../../functions/shared/storage/volume/record.ts';

function nextStep(facts: ClaimFacts, context: Context): Partial<Decision> {
  const { claim } = facts;
  const { now } = context;
  const waitsFor = `${describe(claim)} to go`;
  if (isTerminating(claim))
    return { findings: terminatingFindings(facts, context), againAt: now, waitsFor };
  // The command stands in for the evidence that an `unproven` claim lacks. It overrules nothing else.
  const except = claim.spec?.volumeName ? (['unproven', 'unprotected'] as const) : [];
  const blocker = blockerOf('collect', facts, context, except);
  if (blocker) {
    const message = `${describe(claim)} stays: ${wordsFor(blocker)}.`;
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

/** A dry run shows only one step, which must be the verdict. */
function stepFor(facts: ClaimFacts, context: Context): Partial<Decision> {
  const actions =
    facts.isOriginFromHistory && !context.config.dryRun ? recordingLastSettings(facts) : [];
  return actions.length > 0 ? { actions } : nextStep(facts, context);
}

/** The quarantine of one claim. A later claim of the same name is left alone. */
export function collectClaim({ namespace, name, uid }: ObjectRef): Task<ClaimFacts | undefined> {
  const needs: Needs = {
    hold: true,
    revisions: () => false,
    lastPolicies: ({ claim }) => markOf(claim)?.cause !== 'collected',
    volume: () => true,
    users: () => true,
  };
  return {
    name: 'collect-claims',
    read: async (_, reader, context) =>
      (await readDisks(reader, { namespace, claims: [name] }, context, needs)).claims.get(name),
    decide: (facts, context) => ({
      ...nothingDue,
      ...(facts && facts.claim.metadata.uid === uid && stepFor(facts, context)),
    }),
  };
}

/** The volume follows only once the claim has lost its mark, which fails a delete that is under way. */
function withdrawal(facts: ClaimFacts, view: ProtectionView, context: Context): Action[] {
  const { claim } = facts;
  if (isTerminating(claim)) return [];
  if (markOf(claim)?.cause === 'collected') {
    const message = `${describe(claim)} is no longer to be collected.`;
    return actionsFor(settleClaim(facts, { mark: null }), { reason: 'ClaimUnmarked', message });
  }
  const volume = ownVolumeOf(facts);
  const listed = coverageOf(listOf(view.cluster.hold), view.scope.namespace);
  if (!volume || !isRetainBorrowed(volume)) return [];
  return protectionStep(facts, listed, context).actions ?? [];
}

/** Takes back what a `collectClaim` wrote that did not get as far as the delete. */
export const withdrawCollection: Task<ProtectionView> = {
  name: 'collect-claims',
  read: readProtection,
  decide: (view, context) => ({
    actions: [...view.claims.values()].flatMap((facts) => withdrawal(facts, view, context)),
    findings: [],
  }),
};
