import { day, second } from '../../../../events/duration.ts';
import { protectedLabel } from '../../../../events/names.ts';
import { actionsFor, type Action, type Context, type Decision } from '../../chores/chore.ts';
import { unreadableAmong } from '../../chores/findings.ts';
import { ifKnown, isKnown } from '../../kubernetes/known.ts';
import { describe, isTerminating, namespaceRef, type Volume } from '../../kubernetes/objects.ts';
import { blockerOf, type Situation } from '../blockers.ts';
import { slotToPurge } from '../cap.ts';
import { gibOf } from '../cost.ts';
import type { VolumeFacts } from '../facts.ts';
import { volumeKey } from '../locate.ts';
import { isKept } from './terms.ts';
import {
  copiedRecord,
  heldWhileDeleted,
  remarkOnPurge,
  whilePurging,
  whileQuarantined,
} from './findings.ts';
import { awaitingRestore, endingQuarantine, notingTerms } from './protect.ts';
import {
  asLeft,
  hasLabel,
  isPolicySetByUser,
  isReleased,
  isRetainBorrowed,
  policyOf,
  purgePolicyOf,
  purgeTimeOf,
  recordOf,
  volumeRecord,
  type VolumeRecord,
} from './record.ts';
import { demandFor } from './state.ts';
import { amend, transition } from './transition.ts';

// What a volume whose claim is gone is to be: quarantined, and in the end purged.

/** Setting Retain releases a held volume, which ends the binder's retries. */
function endingHold({ volume, record }: VolumeFacts): Partial<Decision> {
  const message = `${describe(volume)} is quarantined, for its claim has been deleted. ${remarkOnPurge(volume, record)}`;
  const action = {
    reason: 'VolumeQuarantined',
    message,
    protects: true,
    quiet: true,
    details: { gib: gibOf(volume) },
  } as const;
  if (!isTerminating(volume))
    return { actions: actionsFor(transition(volume, { state: 'quarantined', record }), action) };
  if (policyOf(volume) === 'Retain') return {};
  // A deleted volume vanishes once it is released, so it stays held, by a label that no list can drop.
  const write = hasLabel(volume, protectedLabel)
    ? undefined
    : transition(volume, { state: 'protected', record });
  return { actions: actionsFor(write, action), findings: [heldWhileDeleted(volume, record)] };
}

/** Whoever has written a second volume for a disk trusts that one's policy, also once they have deleted it again. */
export function retainingShared(volume: Volume, record: VolumeRecord, other: Volume): Action[] {
  const retained = { ...record, reclaimPolicy: 'Retain', purgeRetained: undefined };
  return actionsFor(transition(volume, { state: 'quarantined', record: retained }), {
    reason: 'VolumeRebound',
    message: `${describe(volume)} stays Retain: ${describe(other)} is on the same disk.`,
    protects: true,
  });
}

/** What the record of a quarantined volume has yet to say. No purge comes before it does. */
function bookkeeping(facts: VolumeFacts, demand: string | undefined, now: Date): Action[] {
  const { volume, record, neighbours } = facts;
  if (isTerminating(volume)) return [];
  const other = ifKnown(neighbours)?.onSameDisk;
  if (other && purgePolicyOf(record) !== 'Retain') return retainingShared(volume, record, other);
  if (demand && !record.suspended)
    return notingTerms(volume, { ...record, suspended: true }, 'has its undo window stopped');
  const noting = notingTerms(volume, record, 'notes the terms on which it is kept');
  return noting.length > 0 || demand ? noting : resuming(facts, now);
}

/**
 * Deleting the empty claim is the first step of a restore by hand, and must not set off the purge.
 * This protects nothing, so it waits for a relabel, whose workload may be what asks for the volume.
 */
function resuming({ volume, record, users, neighbours }: VolumeFacts, now: Date): Action[] {
  if (!record.suspended || ![users, neighbours].every(isKnown)) return [];
  const resumed = { ...record, suspended: undefined, resumedAt: now.toISOString() };
  const workload = namespaceRef(record.claim.namespace);
  return notingTerms(volume, resumed, 'starts its undo window afresh').map((action) => ({
    ...action,
    protects: false,
    workload,
  }));
}

/** For a volume that is in use, or reserved by a restore. */
export function leavingBorrowed(volume: Volume): Action[] {
  const record = isRetainBorrowed(volume) ? recordOf(volume) : undefined;
  return actionsFor(record && amend(volume, asLeft(volume, record)), {
    reason: 'VolumeKept',
    message: `${describe(volume)} stays Retain.`,
    protects: true,
    quiet: true,
  });
}

/** Leaving also counts as a pause, so that a window which the volume had before ends only after notice. */
export function leaving({ volume, record, state }: VolumeFacts): Action[] {
  if (state === 'restoring') return leavingBorrowed(volume);
  if (!['quarantined', 'releasing'].includes(state) || isTerminating(volume)) return [];
  return notingTerms(
    volume,
    { ...asLeft(volume, record), paused: true, notBefore: undefined },
    'is left in quarantine',
  );
}

/** Whether nothing that is known stops its purge. The gate reads the rest. */
export function isPurgeDue(facts: VolumeFacts, context: Situation, onRequest = false): boolean {
  return !blockerOf('purge', facts, context, onRequest ? ['unknown', 'unproven'] : ['unknown']);
}

export function purging(facts: VolumeFacts, context: Context, onRequest = false): Action[] {
  const { volume, record } = facts;
  const { namespace, name } = record.claim;
  if (!isPurgeDue(facts, context, onRequest)) return [];
  const purged = { ...record, purgedAt: context.now.toISOString() };
  return actionsFor(transition(volume, { state: 'purging', record: purged }), {
    reason: 'VolumePurged',
    message: `${describe(volume)} is ${purgePolicyOf(record)} ${record.purgeRetained ? 'now' : 'again'}: the undo window of ${namespace}/${name} is over.`,
    focus: volumeKey(namespace, volume.metadata.name),
    details: { gib: gibOf(volume) },
    slot: slotToPurge(volume, record, context.config),
    onRequest,
  });
}

function inQuarantine(facts: VolumeFacts, context: Context): Partial<Decision> {
  const { volume, record } = facts;
  const { now } = context;
  const demand = demandFor(facts, now);
  const notes = bookkeeping(facts, demand, now);
  const waiting = whileQuarantined(facts, demand, now);
  // The volume's change of phase is a status update, which wakes no chore.
  const awaitsRelease = !isReleased(volume) && (purgeTimeOf(volume, record) ?? Infinity) <= now;
  return {
    ...waiting,
    actions: notes.length > 0 || record.suspended ? notes : purging(facts, context),
    ...(awaitsRelease && { againAt: new Date(now.getTime() + second) }),
  };
}

/** Whether `keep` has come since its purge began. Whoever let a kept volume go by hand has overruled that. */
function isKeptSincePurge({ volume, record }: VolumeFacts): boolean {
  const wasOverruled = recordOf(volume)?.keptBy !== undefined && isPolicySetByUser(volume);
  return !!record.purgedAt && !isTerminating(volume) && isKept(volume, record) && !wasOverruled;
}

function afterPurge(facts: VolumeFacts, now: Date): Partial<Decision> {
  const { volume, record } = facts;
  if (isKeptSincePurge(facts)) {
    // The disk may be gone already. The policy lets its provisioner delete a volume whose Retain is its own.
    const kept = {
      ...record,
      reclaimPolicy: 'Retain',
      purgedAt: undefined,
      purgeRetained: undefined,
    };
    return { actions: notingTerms(volume, kept, 'is marked keep, so its purge is called off') };
  }
  if (record.purgedAt) return whilePurging(volume, record.purgedAt, now);
  return {
    actions: actionsFor(
      transition(volume, { state: 'purging', record: { ...record, purgedAt: now.toISOString() } }),
      {
        reason: 'PurgeRescheduled',
        message: `${describe(volume)} has been let go by hand.`,
        quiet: true,
      },
    ),
  };
}

/** A `--replace` that has left the newer claim alone for a day was given up. */
function isAbandoned({ volume, record: { restore }, successor }: VolumeFacts, now: Date): boolean {
  if (!successor || successor.metadata.name !== restore?.name) return false;
  const isInUse = successor.status?.phase === 'Bound' && !isTerminating(successor);
  return isInUse && !volume.spec?.claimRef?.uid && Date.parse(restore.at) + day < now.getTime();
}

/** The next claim of that name must not get the disk of a restore that was given up. */
function whileReserved(facts: VolumeFacts, now: Date): Partial<Decision> {
  const { volume, record } = facts;
  if (!isAbandoned(facts, now)) return awaitingRestore(volume, record, now);
  // Someone has asked for its data, so it no longer counts as swapped out.
  const cause = record.cause === 'replaced' ? 'deleted' : record.cause;
  const back = { ...record, cause, restore: undefined, suspended: true } as const;
  return {
    actions: notingTerms(volume, back, 'is no longer reserved, for its restore was given up'),
  };
}

/** The next write to a volume whose claim is gone, and what there is to say about it. */
export function quarantineStep(facts: VolumeFacts, context: Context): Partial<Decision> {
  const { volume, record, state } = facts;
  const { now } = context;
  switch (state) {
    case 'held':
      return endingHold(facts);
    case 'releasing':
      return {
        actions: bookkeeping(facts, undefined, now),
        againAt: new Date(now.getTime() + second),
      };
    case 'quarantined':
      return inQuarantine(facts, context);
    case 'purging':
      return afterPurge(facts, now);
    case 'restoring':
      return whileReserved(facts, now);
    case 'rebound':
      return { actions: endingQuarantine(volume, record) };
    case 'rebinding':
      return {};
    case 'unmanaged':
      return {
        findings: volumeRecord.read(volume).state === 'present' ? [copiedRecord(volume)] : [],
      };
    case 'unreadable':
      return {
        findings: unreadableAmong(volume, { [volumeRecord.annotation]: volumeRecord.read(volume) }),
      };
  }
}
