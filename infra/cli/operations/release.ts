import type { ObjectRef } from '../../../events/bus.ts';
import { settingPrefix } from '../../../events/names.ts';
import {
  actionsFor,
  combine,
  type Action,
  type Context,
  type Decision,
  type Task,
} from '../../../functions/shared/chores/chore.ts';
import { beingRelabelled } from '../../../functions/shared/chores/journals.ts';
import {
  describe,
  isTerminating,
  namespaceRef,
  refOf,
} from '../../../functions/shared/kubernetes/objects.ts';
import { effective, isPaused, sourcesOf } from '../../../functions/shared/settings/effective.ts';
import { blockerOf, rows } from '../../../functions/shared/storage/blockers.ts';
import { doubtOnFate, isDoomed } from '../../../functions/shared/storage/claim/doomed.ts';
import {
  copiedGuardsOf,
  guardHolders,
  isNamespaceReference,
  isOurGuard,
} from '../../../functions/shared/storage/claim/guard.ts';
import { isScaledAway, setNamesFor } from '../../../functions/shared/storage/claim/membership.ts';
import { restsOn } from '../../../functions/shared/storage/claim/origin.ts';
import { ownersOf } from '../../../functions/shared/storage/claim/owners.ts';
import { claimRecords } from '../../../functions/shared/storage/claim/records.ts';
import { settleClaim } from '../../../functions/shared/storage/claim/settle.ts';
import { protectiveIn } from '../../../functions/shared/storage/danger.ts';
import { ownVolumeOf, type ClaimFacts } from '../../../functions/shared/storage/facts.ts';
import { coverageOf } from '../../../functions/shared/storage/hold/list.ts';
import { withNamespaces } from '../../../functions/shared/storage/hold/plan.ts';
import { listOf } from '../../../functions/shared/storage/hold/read.ts';
import { holdStep } from '../../../functions/shared/storage/hold/steps.ts';
import { claimKey } from '../../../functions/shared/storage/locate.ts';
import {
  readProtection,
  type ProtectionView,
} from '../../../functions/shared/storage/protection.ts';
import type { Needs } from '../../../functions/shared/storage/read.ts';
import { askedBy } from '../../../functions/shared/storage/terms.ts';
import { protectionStep, unprotecting } from '../../../functions/shared/storage/volume/protect.ts';
import { quarantineStep } from '../../../functions/shared/storage/volume/quarantine.ts';
import { recordOf, volumeRecord } from '../../../functions/shared/storage/volume/record.ts';

type View = ProtectionView & { relabelled?: ObjectRef };

/** Whether a record has something that its set has said. For a set that is gone, that may be the ledger or another claim's. */
function remembersSet(facts: ClaimFacts): boolean {
  const { membership, origin } = facts;
  if (membership) return !!origin?.operator || Object.keys(origin?.settings ?? {}).length > 0;
  const volume = ownVolumeOf(facts);
  return (
    setNamesFor(facts.claim.metadata.name).length > 0 || !!(volume && recordOf(volume)?.keptBy)
  );
}

/** Whether those records may be all that keeps it from collection, now or once its set is gone. */
function isSparedByRecords(facts: ClaimFacts, context: Context): boolean {
  const { claim, namespace, mode } = facts;
  const { value, source } = effective(
    'collect-claims',
    sourcesOf(claim, namespace, context.config),
  );
  if (source?.level === 'object' && value.length === 0) return false;
  if (restsOn(claimRecords, claim, facts.membership)) return true;
  if (mode !== 'disabled' && rows.restored?.claim?.(facts, context, 'collect')) return true;
  return value.includes('when-unused') && remembersSet(facts);
}

function withoutRecords(facts: ClaimFacts, context: Context): Action[] {
  const { claim } = facts;
  const optOut = `${settingPrefix}collect-claims`;
  const isSpared = isSparedByRecords(facts, context);
  const write = settleClaim(facts, {
    guard: Object.fromEntries(guardHolders(claim).map((holder) => [holder, false])),
    origin: null,
    mark: null,
    hold: null,
    restored: null,
    disown: copiedGuardsOf(claim),
    metadata: isSpared ? { annotations: { [optOut]: 'disabled' } } : undefined,
  });
  const remark = isSpared
    ? ` In their place it has ${optOut}=disabled, or it could be collected.`
    : '';
  const isNamespaceLeft = ownersOf(claim).some(
    (owner) => isNamespaceReference(claim, owner) && !isOurGuard(claim, owner),
  );
  const ownerRemark = isNamespaceLeft
    ? ' Its Namespace stays an owner until you remove that reference.'
    : '';
  return actionsFor(write, {
    reason: 'ClaimReleased',
    message: `${describe(claim)} has no guard and no record of kubetender's.${remark}${ownerRemark}`,
    focus: claimKey(refOf(claim).namespace, claim.metadata.name),
  });
}

/** The volume follows only once the claim has lost its mark, which fails a delete that is under way. */
function releasing(facts: ClaimFacts, isListed: boolean, context: Context): Action[] {
  if (isTerminating(facts.claim)) return [];
  const actions = withoutRecords(facts, context);
  if (actions.length > 0) return actions;
  const volume = ownVolumeOf(facts);
  if (!volume || volumeRecord.read(volume).state === 'unreadable' || recordOf(volume)?.restore)
    return [];
  return unprotecting(facts, volume, isListed, 'is released');
}

const mayBeDoomed = (facts: ClaimFacts): boolean => isDoomed(facts) || !!doubtOnFate(facts);

const whyInRelabel = (workload?: ObjectRef): string | undefined =>
  workload && `${describe(workload)} is being relabelled or resized`;

function release(
  facts: ClaimFacts,
  { relabelled }: View,
  isListed: boolean,
  context: Context,
): Partial<Decision> {
  const { claim, unreadable } = facts;
  if (unreadable) return { findings: [unreadable] };
  const blocker = blockerOf('release', facts, context);
  const actions = releasing(facts, isListed, context);
  const why = blocker?.why ?? doubtOnFate(facts) ?? whyInRelabel(relabelled);
  if (!why) return { actions };
  const message = `${describe(claim)} is not released: ${why}. Release it again afterwards.`;
  const matters = actions.length > 0 || blocker?.kind === 'unknown';
  return {
    // What only the namespace's entry holds needs a label before that goes.
    actions: mayBeDoomed(facts) ? protectiveIn(protectionStep(facts, undefined, context)) : [],
    findings: matters ? [{ reason: 'ClaimAtRisk', object: refOf(claim), message }] : [],
  };
}

/** Takes guards, records and protection off the claims of its key. A namespace that no longer asks for protection loses it at once. */
export function releaseClaims(isWholeNamespace: boolean): Task<View> {
  return {
    name: 'protect-claims',
    async read(key, reader, context) {
      const needs: Needs = {
        users: (disk) => !!disk.claim && isScaledAway(disk.membership),
        owners: 'any',
        neighbours: undefined,
      };
      const view = await readProtection(key, reader, context, needs);
      const [relabelled] = await beingRelabelled(reader, view.scope.namespace);
      return { ...view, relabelled };
    },
    decide(view, context) {
      const { scope, namespace, cluster } = view;
      const list = listOf(cluster.hold);
      const isAsked =
        askedBy(sourcesOf(undefined, namespace, context.config)).terms.protectedBy !== undefined;
      const isReleased = isWholeNamespace && !isAsked;
      const isListed = !isReleased && coverageOf(list, scope.namespace) !== undefined;
      const disks = combine([
        ...[...view.volumes.values()].map((facts) => ({
          actions: protectiveIn(quarantineStep(facts, context)),
        })),
        ...[...view.claims.values()].map((facts) => release(facts, view, isListed, context)),
      ]);
      const isHalted =
        cluster.isPaused === true || isPaused(sourcesOf(undefined, namespace, context.config));
      if (!isReleased || !view.isWhole || isHalted || disks.actions.length > 0) return disks;
      const next = withNamespaces(
        list,
        [[scope.namespace, namespace]],
        { isPaused: false, mayDrop: true, isReleased },
        context,
      );
      return combine([disks, holdStep(cluster.hold, next, 'none', namespaceRef(scope.namespace))]);
    },
  };
}
