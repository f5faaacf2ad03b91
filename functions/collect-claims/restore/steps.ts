import { actionsFor, type Action, type Context } from '../../shared/chores/chore.ts';
import { isPausedClaim, type ClaimFacts } from '../../shared/storage/facts.ts';
import { markOf, restoredRecord } from '../../shared/storage/claim/records.ts';
import { settleClaim } from '../../shared/storage/claim/settle.ts';
import {
  controllerOf,
  describe,
  isTerminating,
  type Pod,
  type Volume,
} from '../../shared/kubernetes/objects.ts';
import { valueOf } from '../../shared/kubernetes/records.ts';
import { capSlot } from '../../shared/runtime/gate.ts';
import { annotationsOf, isPaused } from '../../shared/settings/effective.ts';
import { gibOf } from '../../shared/storage/cost.ts';
import {
  isBoundPair,
  policyOf,
  recordOf,
  type VolumeRecord,
} from '../../shared/storage/volume/record.ts';
import { recordFor, settleVolume } from '../../shared/storage/volume/transition.ts';
import { termsOf } from '../protection.ts';
import { marking, obstacleTo, quarantining } from '../quarantine.ts';
import { claimManifest, lackedMetadata, misfitOf } from './claim.ts';

export interface RestoreView {
  volume: Volume;
  record: VolumeRecord;
  /** The name to restore under. */
  name: string;
  /** The claim that has that name now, and the pods that hold it. */
  facts?: ClaimFacts;
  pods: Pod[];
  /** The other claims of those pods that have been deleted, and would go with them. */
  alongside?: ClaimFacts[];
  /** With a second volume on its disk, it is Retain from now on. */
  onSameDisk?: Volume;
  /** Allows the restore to quarantine that claim. `holder` takes the place under the cap. */
  replacing?: { holder: string; isClusterPaused: boolean };
}

/** No actions means that a controller has to act first. */
export type RestoreStep = { actions: Action[] } | { refusal: string };

/** The binder looks at a pending claim every 15 s, or when it changes. This often, it binds in a second. */
const touchInterval = 300;

function markRestored(facts: ClaimFacts, record: VolumeRecord, now: Date): Action[] {
  const { claim } = facts;
  const metadata = lackedMetadata(record, claim.metadata.name);
  return actionsFor(settleClaim(facts, { metadata, restoredAt: now.toISOString() }), {
    reason: 'ClaimRecreated',
    message: `${describe(claim)} is being restored.`,
    quiet: true,
  });
}

/**
 * The last steps, once claim and volume are both Bound. The volume is left protected: it gets Delete
 * back only once something owns or uses the claim, and its settings do not protect it.
 */
export function finishRestore(
  volume: Volume,
  record: VolumeRecord,
  facts: ClaimFacts,
  now: Date,
): Action[] {
  const { claim, unreadable } = facts;
  // A StatefulSet may have made the claim first.
  if (restoredRecord.read(claim).state === 'absent' && !unreadable)
    return markRestored(facts, record, now);
  // The old record is about another claim, so it counts only for what a default may have given.
  const { undoWindow } = record;
  const byDefault = record.protectedBy === 'defaults' ? record.protectedBy : undefined;
  const terms = termsOf(facts, {
    undoWindow,
    protectedBy: facts.areDefaultsUnknown ? byDefault : undefined,
  });
  const protectedBy = terms.protectedBy ?? 'restore';
  const next = {
    ...recordFor(volume, claim, { ...terms, protectedBy }, now),
    reclaimPolicy: record.reclaimPolicy,
  };
  const isOver = protectedBy === 'restore' && record.reclaimPolicy === 'Retain';
  const write = settleVolume(
    volume,
    isOver ? { state: 'left', reclaimPolicy: 'Retain' } : { state: 'protected', record: next },
  );
  const message = `${describe(claim)} is bound to ${describe(volume)} again.`;
  return actionsFor(write, { reason: 'ClaimRestored', message, details: { gib: gibOf(volume) } });
}

/** Comes before the claim is made: a purge between the two would otherwise delete the disk. */
function reserve({ volume, record, name, onSameDisk }: RestoreView, now: Date): Action[] {
  const { claimRef } = volume.spec ?? {};
  if (record.restore?.name === name && claimRef?.name === name && !claimRef.uid) return [];
  const restore = { name, at: now.toISOString() };
  const reclaimPolicy = onSameDisk ? 'Retain' : record.reclaimPolicy;
  const shared = onSameDisk ? ` It stays Retain: ${describe(onSameDisk)} is on the same disk.` : '';
  return actionsFor(
    settleVolume(volume, { state: 'restoring', record: { ...record, reclaimPolicy, restore } }),
    {
      reason: 'VolumeReserved',
      message: `${describe(volume)} is reserved for ${record.claim.namespace}/${name}.${shared}`,
    },
  );
}

function recreate({ volume, record, name }: RestoreView, now: Date): Action[] {
  const message = `PersistentVolumeClaim ${record.claim.namespace}/${name} is made again.`;
  const object = claimManifest(volume, record, name, now);
  return [{ reason: 'ClaimRecreated', message, write: { verb: 'create', object } }];
}

function refusalToReplace(
  { volume, pods, alongside = [], replacing }: RestoreView,
  facts: ClaimFacts,
): string | undefined {
  const { claim, volume: newer } = facts;
  const own = newer ? [annotationsOf(newer, 'object')] : [];
  if (replacing?.isClusterPaused || isPausedClaim(facts) || isPaused(own))
    return `${describe(claim)} is not replaced while it, its volume, its namespace or the cluster is paused. Remove kubetender.io/paused, or restore with --as.`;
  const bare = pods.find((pod) => !controllerOf(pod) && !isTerminating(pod));
  if (bare)
    return `${describe(bare)} holds ${describe(claim)}, and nothing would start it again. Delete it yourself first.`;
  const unsaved = alongside.flatMap((other) =>
    other.volume && policyOf(other.volume) !== 'Retain'
      ? `${describe(other.claim)} (${describe(other.volume)})`
      : [],
  );
  if (unsaved.length > 0)
    return `Restarting the pods of ${describe(claim)} would delete the disks of deleted claims that they still hold: ${unsaved.join(', ')}. Set those volumes to Retain first.`;
  if (claim.spec?.volumeName === volume.metadata.name) return undefined;
  const misfit = pods.length > 0 && misfitOf(claim, volume);
  if (misfit)
    return `${describe(claim)} ${misfit} ${describe(volume)}, so its workload would not take the old volume. Restore with --as and copy the data.`;
  const obstacle = claim.status?.phase === 'Pending' ? undefined : obstacleTo(facts);
  if (obstacle)
    return `The volume of ${describe(claim)} cannot be kept, for ${obstacle}. The claim stays: restore with --as.`;
  return undefined;
}

/** Quarantines the newer claim as the chore would, whatever wants it: that is what was asked for. */
function setAside(facts: ClaimFacts, holder: string, context: Context): Action[] {
  const { claim } = facts;
  if (!claim.spec?.volumeName) {
    const message = `${describe(claim)}, which has no volume, is deleted to make room for the old one.`;
    const slot = capSlot('quarantine', holder, claim.metadata.namespace ?? '', context.config);
    const write = isTerminating(claim) ? undefined : ({ verb: 'delete', object: claim } as const);
    return actionsFor(write, { reason: 'ClaimQuarantined', message, slot });
  }
  if (markOf(claim)?.cause !== 'replaced')
    return marking(facts, { cause: 'replaced' }, 'to be replaced', context.now);
  const actions = quarantining(facts, context, holder);
  return actions.filter(({ write }) => write.verb !== 'delete' || !isTerminating(claim));
}

/** Reserves the old volume, keeps the newer one, then deletes the newer claim and its pods. */
function replace(
  view: RestoreView,
  facts: ClaimFacts,
  holder: string,
  context: Context,
): RestoreStep {
  const { claim } = facts;
  const refusal = refusalToReplace(view, facts);
  if (refusal) return { refusal };
  const isOwnVolume = claim.spec?.volumeName === view.volume.metadata.name;
  if (!isOwnVolume) {
    const reserving = reserve(view, context.now);
    if (reserving.length > 0) return { actions: reserving };
    if (claim.spec?.volumeName && claim.status?.phase === 'Pending') return { actions: [] };
    const actions = setAside(facts, holder, context);
    if (actions.length > 0) return { actions };
  }
  // The claim's own volume is Retain, and needs its copy before the claim goes.
  if (isOwnVolume && !recordOf(view.volume)) {
    const write = settleVolume(view.volume, { state: 'protected', record: view.record });
    const message = `${describe(view.volume)} is protected: it outlives ${describe(claim)}.`;
    return { actions: actionsFor(write, { reason: 'VolumeProtected', message }) };
  }
  return {
    actions: view.pods
      .filter((pod) => !isTerminating(pod))
      .map((pod) => ({
        reason: 'ClaimPodDeleted',
        message: `${describe(pod)} is deleted, so that it lets go of ${describe(claim)}.`,
        write: { verb: 'delete', object: pod },
      })),
  };
}

/** The next step of a restore. */
export function restoreStep(view: RestoreView, context: Context): RestoreStep {
  const { volume, record, facts, replacing } = view;
  const { now, askedAt = now } = context;
  if (isTerminating(volume)) return { refusal: `${describe(volume)} is being deleted.` };
  if (recordOf(volume) && policyOf(volume) !== 'Retain')
    return {
      refusal: `${describe(volume)} is being purged. If its disk is still there, set it to Retain and try again.`,
    };
  if (!facts) {
    const reserving = reserve(view, now);
    return { actions: reserving.length > 0 ? reserving : recreate(view, now) };
  }

  const { claim } = facts;
  const isBoundToIt = volume.spec?.claimRef?.uid === claim.metadata.uid;
  const asksForVolume = isBoundToIt || claim.spec?.volumeName === volume.metadata.name;
  if (claim.metadata.uid === record.claim.uid && !isTerminating(claim))
    return { refusal: `${describe(claim)} still exists, so there is nothing to restore.` };
  if (asksForVolume && !isTerminating(claim)) {
    if (isBoundPair(volume, claim)) return { actions: finishRestore(volume, record, facts, now) };
    const reserving = isBoundToIt ? [] : reserve(view, now);
    if (reserving.length > 0) return { actions: reserving };
    const touchedAt = Date.parse(valueOf(restoredRecord.read(claim))?.at ?? '');
    const isRecent = touchedAt > askedAt.getTime() - touchInterval && touchedAt <= now.getTime();
    return { actions: isRecent ? [] : markRestored(facts, record, now) };
  }
  const isNearlyGone = isTerminating(claim) && view.pods.every(isTerminating);
  if (isNearlyGone && asksForVolume && recordOf(volume)) return { actions: [] };
  // Its volume is read after it, and is Released only if the claim has gone in between.
  if (isTerminating(claim) && facts.volume?.status?.phase === 'Released' && !asksForVolume)
    return { actions: [] };
  if (replacing) return replace(view, facts, replacing.holder, context);
  return {
    refusal: `${describe(claim)} exists. Pass --replace to swap the old volume in, which restarts its pods, or --as to restore under another name.`,
  };
}
