import type { ObjectRef } from '../../events/bus.ts';
import {
  actionsFor,
  combine,
  type Action,
  type Chore,
  type Decision,
} from '../shared/chores/chore.ts';
import { beingRelabelled } from '../shared/chores/journals.ts';
import type { ClaimFacts } from '../shared/storage/facts.ts';
import { guardHolders } from '../shared/storage/claim/guard.ts';
import { claimKey } from '../shared/storage/locate.ts';
import { isScaledAway } from '../shared/storage/claim/membership.ts';
import { readUsersOf, readVolumes } from '../shared/storage/read.ts';
import { markOf } from '../shared/storage/claim/records.ts';
import { settleClaim } from '../shared/storage/claim/settle.ts';
import { describe, isTerminating, refOf } from '../shared/kubernetes/objects.ts';
import { gibOf } from '../shared/storage/cost.ts';
import { isPair, recordOf } from '../shared/storage/volume/record.ts';
import { settleVolume, unprotected } from '../shared/storage/volume/transition.ts';
import { collectClaims } from './chore.ts';
import { volumeKey } from './locate.ts';
import { isDoomed } from './protection.ts';
import type { View } from './read.ts';

/** Only once the claim has lost its mark, which fails a delete that is under way. */
function releaseVolume({ claim, volume }: ClaimFacts): Action[] {
  const record = volume && isPair(volume, claim) ? recordOf(volume) : undefined;
  if (!volume || !record || record.restore || markOf(claim)) return [];
  const target = unprotected(volume);
  return actionsFor(settleVolume(volume, target), {
    reason: 'VolumeUnprotected',
    message: `${describe(volume)} is ${target.reclaimPolicy} again, and has no record of ${describe(claim)}.`,
    details: { gib: gibOf(volume) },
    focus: volumeKey(record.claim.namespace, volume.metadata.name),
  });
}

function whyNotNow(facts: ClaimFacts, relabelled?: ObjectRef): string | undefined {
  const { claim, membership, settings } = facts;
  if (membership && guardHolders(claim).includes('teardown')) return 'its set is being torn down';
  if (isDoomed(facts)) return 'it is about to be deleted, and would have no undo';
  if (settings['protect-claims'].source?.isTornDown) return 'its namespace is being torn down';
  if (relabelled) return `${describe(relabelled)} is being relabelled or resized`;
  return settings.paused.value === 'enabled' ? 'it is paused' : undefined;
}

function release(facts: ClaimFacts, relabelled?: ObjectRef): Partial<Decision> {
  const { claim, unreadable } = facts;
  const { name, namespace = '' } = claim.metadata;
  if (unreadable) return { findings: [unreadable] };
  if (isTerminating(claim)) return {};
  const guard = Object.fromEntries(guardHolders(claim).map((holder) => [holder, false]));
  const write = settleClaim(facts, {
    guard,
    origin: null,
    mark: null,
    hold: null,
    restoredAt: null,
  });
  const message = `${describe(claim)} has no guard and no record of kubetender's.`;
  const actions = write
    ? [{ reason: 'ClaimReleased' as const, message, write, focus: claimKey(namespace, name) }]
    : releaseVolume(facts);

  const why = whyNotNow(facts, relabelled);
  if (actions.length === 0 || !why) return { actions };
  const refusal = `${describe(claim)} keeps its guard and its records: ${why}. Release it again afterwards.`;
  return { findings: [{ reason: 'ClaimAtRisk', object: refOf(claim), message: refusal }] };
}

/** Takes guards, records and protection off every claim of a namespace, or off those named. */
export function releaseClaims(names: string[]): Chore<View & { relabelled?: ObjectRef }> {
  const chosenIn = ({ claims }: View): ClaimFacts[] =>
    [...claims].flatMap(([name, facts]) =>
      names.length === 0 || names.includes(name) ? facts : [],
    );
  return {
    ...collectClaims,
    name: 'reconcile-claims',
    async read(key, reader, context) {
      const view = await collectClaims.read(key, reader, { ...context, memory: undefined });
      await readVolumes(reader, chosenIn(view));
      const leaving = chosenIn(view).flatMap(({ claim, membership }) =>
        isScaledAway(membership) ? claim.metadata.name : [],
      );
      await readUsersOf(reader, view, leaving, context);
      const [relabelled] = await beingRelabelled(reader, view.namespace);
      return { ...view, relabelled };
    },
    decide: (view) => combine(chosenIn(view).map((facts) => release(facts, view.relabelled))),
  };
}
