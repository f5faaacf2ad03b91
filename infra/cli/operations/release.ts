import type { ObjectRef } from '../../../events/bus.ts';
import { settingPrefix } from '../../../events/names.ts';
import {
  combine,
  type Action,
  type Context,
  type Decision,
  type Finding,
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
import { blockerOf } from '../../../functions/shared/storage/blockers.ts';
import { isDoomed } from '../../../functions/shared/storage/claim/doomed.ts';
import { copiedGuardsOf, guardHolders } from '../../../functions/shared/storage/claim/guard.ts';
import { isScaledAway } from '../../../functions/shared/storage/claim/membership.ts';
import { restoredRecord } from '../../../functions/shared/storage/claim/records.ts';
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

/** What is released: some claims, a whole namespace, or all that `uninstall` finds. */
export type Extent = 'claims' | 'namespace' | 'cluster';

type View = ProtectionView & { relabelled?: ObjectRef; extent: Extent };

/** Whether only its records may keep it from collection: they have a deleted set's opt-out, or a restore. */
function needsRecords(
  { claim, namespace, membership, origin }: ClaimFacts,
  { config }: Context,
): boolean {
  const hasRecords = !!origin || restoredRecord.read(claim).state === 'present';
  const triggers = effective('collect-claims', sourcesOf(claim, namespace, config)).value;
  return hasRecords && !membership && !isTerminating(claim) && triggers.includes('when-unused');
}

function recordsStay({ claim }: ClaimFacts): Finding {
  const message = `${describe(claim)} keeps its records, for without them it could be collected as unused. Annotate it with ${settingPrefix}collect-claims=disabled, and release it again.`;
  return { reason: 'ClaimAtRisk', object: refOf(claim), message };
}

/** The volume follows only once the claim has lost its mark, which fails a delete that is under way. */
function releasing(facts: ClaimFacts, isListed: boolean, keepsRecords: boolean): Action[] {
  const { claim } = facts;
  if (isTerminating(claim)) return [];
  const { name, namespace = '' } = claim.metadata;
  const guard = Object.fromEntries(guardHolders(claim).map((holder) => [holder, false]));
  const write = settleClaim(facts, {
    guard,
    mark: null,
    hold: null,
    ...(!keepsRecords && { origin: null, restored: null }),
    disown: copiedGuardsOf(claim),
  });
  const message = `${describe(claim)} has no guard and no ${keepsRecords ? 'mark' : 'record'} of kubetender's.`;
  if (write) return [{ reason: 'ClaimReleased', message, write, focus: claimKey(namespace, name) }];
  const volume = ownVolumeOf(facts);
  if (!volume || volumeRecord.read(volume).state === 'unreadable' || recordOf(volume)?.restore)
    return [];
  return unprotecting(facts, volume, isListed, 'is released');
}

function release(
  facts: ClaimFacts,
  { relabelled, extent }: View,
  isListed: boolean,
  context: Context,
): Partial<Decision> {
  if (facts.unreadable) return { findings: [facts.unreadable] };
  const blocker = blockerOf('release', facts, context);
  const keepsRecords = extent !== 'cluster' && needsRecords(facts, context);
  const actions = releasing(facts, isListed, keepsRecords);
  const why =
    blocker?.why ?? (relabelled && `${describe(relabelled)} is being relabelled or resized`);
  if (!why) return { actions, findings: keepsRecords ? [recordsStay(facts)] : [] };
  return withheld(facts, why, actions.length > 0 || blocker?.kind === 'unknown', context);
}

/** It `matters` if the release would have changed anything. */
function withheld(
  facts: ClaimFacts,
  why: string,
  matters: boolean,
  context: Context,
): Partial<Decision> {
  const { claim } = facts;
  const message = `${describe(claim)} keeps its guard, its records and its protection: ${why}. Release it again afterwards.`;
  return {
    // What only the namespace's entry holds needs a label before that goes.
    actions: isDoomed(facts) ? protectiveIn(protectionStep(facts, undefined, context)) : [],
    findings: matters ? [{ reason: 'ClaimAtRisk', object: refOf(claim), message }] : [],
  };
}

/** Takes guards, records and protection off the claims of its key. A namespace that no longer asks for protection loses it at once. */
export function releaseClaims(extent: Extent): Task<View> {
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
      return { ...view, relabelled, extent };
    },
    decide(view, context) {
      const { scope, namespace, cluster } = view;
      const list = listOf(cluster.hold);
      const isAsked =
        askedBy(sourcesOf(undefined, namespace, context.config)).terms.protectedBy !== undefined;
      const isReleased = extent !== 'claims' && !isAsked;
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
