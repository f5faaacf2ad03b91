import {
  actionsFor,
  type Action,
  type Context,
} from '../../../../functions/shared/chores/chore.ts';
import { ifKnown } from '../../../../functions/shared/kubernetes/known.ts';
import {
  controllerOf,
  describe,
  isTerminating,
  type Pod,
  type Volume,
} from '../../../../functions/shared/kubernetes/objects.ts';
import { blockerOf, wordsFor } from '../../../../functions/shared/storage/blockers.ts';
import { marking, quarantining } from '../../../../functions/shared/storage/claim/quarantine.ts';
import { markOf, restoredRecord } from '../../../../functions/shared/storage/claim/records.ts';
import { settleClaim } from '../../../../functions/shared/storage/claim/settle.ts';
import { isPausedDisk, type ClaimFacts } from '../../../../functions/shared/storage/facts.ts';
import { claimKey } from '../../../../functions/shared/storage/locate.ts';
import { termsIn } from '../../../../functions/shared/storage/terms.ts';
import {
  finishingRestore,
  protecting,
} from '../../../../functions/shared/storage/volume/protect.ts';
import {
  isBoundPair,
  isReleased,
  policyOf,
  recordOf,
  type VolumeRecord,
} from '../../../../functions/shared/storage/volume/record.ts';
import { transition } from '../../../../functions/shared/storage/volume/transition.ts';
import type { Candidate } from './choose.ts';
import { claimManifest, lackedMetadata, misfitOf } from './claim.ts';

/** One volume on its way back to a claim. */
export interface RestoreView extends Candidate {
  /** The name to restore under. */
  name: string;
  /** The claim that has that name now, and the pods that hold it. */
  facts?: ClaimFacts;
  pods: Pod[];
  /** The other claims of those pods that have been deleted, and would go with them. */
  alongside: ClaimFacts[];
  /** With a second volume on its disk, it is Retain from now on. */
  onSameDisk?: Volume;
  /** Allows the restore to quarantine that claim. */
  replace?: boolean;
}

export type RestoreStep =
  | { actions: Action[] }
  /** These can wait for the binder to be done with the others: a `touch` hurries it, and `finish` ends the restore. */
  | { touch: Action[] }
  | { finish: Action[] }
  | { refusal: string };

/** A controller has to act first. */
const wait = { actions: [] };

function markRestored(facts: ClaimFacts, record: VolumeRecord, now: Date): Action[] {
  const { claim } = facts;
  const metadata = lackedMetadata(record, claim.metadata.name);
  return actionsFor(settleClaim(facts, { metadata, restoredAt: now.toISOString() }), {
    reason: 'ClaimRecreated',
    message: `${describe(claim)} is being restored.`,
    quiet: true,
  });
}

/** Comes before the claim is made: a purge between the two would otherwise delete the disk. */
function reserve({ volume, record, name, onSameDisk, facts }: RestoreView, now: Date): Action[] {
  const { claimRef } = volume.spec ?? {};
  // The binder gives a Lost claim only a volume that names its UID.
  const isLost =
    facts?.claim.status?.phase === 'Lost' && facts.claim.spec?.volumeName === volume.metadata.name;
  const claim = isLost ? facts.claim : undefined;
  if (
    record.restore?.name === name &&
    claimRef?.name === name &&
    claimRef.uid === claim?.metadata.uid
  )
    return [];
  const reclaimPolicy = onSameDisk ? 'Retain' : record.reclaimPolicy;
  const shared = onSameDisk ? ` It stays Retain: ${describe(onSameDisk)} is on the same disk.` : '';
  const next = { ...record, reclaimPolicy, restore: { name, at: now.toISOString() } };
  return actionsFor(transition(volume, { state: 'restoring', record: next, claim }), {
    reason: 'VolumeReserved',
    message: `${describe(volume)} is reserved for ${record.claim.namespace}/${name}.${shared}`,
  });
}

function recreate({ volume, record, name }: RestoreView, now: Date): Action[] {
  const message = `PersistentVolumeClaim ${record.claim.namespace}/${name} is made again.`;
  const object = claimManifest(volume, record, name, now);
  return [{ reason: 'ClaimRecreated', message, write: { verb: 'create', object } }];
}

function refusalToRestart(
  { pods, alongside }: RestoreView,
  facts: ClaimFacts,
  context: Context,
): string | undefined {
  const bare = pods.find((pod) => !controllerOf(pod) && !isTerminating(pod));
  if (bare)
    return `${describe(bare)} holds ${describe(facts.claim)}, and nothing would start it again. Delete it yourself first.`;
  const unsaved = alongside.filter((other) => blockerOf('replace', other, context));
  if (unsaved.length === 0) return undefined;
  const names = unsaved.map(
    ({ claim }) => `${describe(claim)} (PersistentVolume ${claim.spec?.volumeName ?? ''})`,
  );
  return `Restarting the pods of ${describe(facts.claim)} would delete the disks of deleted claims that they still hold: ${names.join(', ')}. Set those volumes to Retain first.`;
}

function refusalToReplace(
  view: RestoreView,
  facts: ClaimFacts,
  context: Context,
): string | undefined {
  const { claim } = facts;
  const { volume, pods } = view;
  const isOwnVolume = claim.spec?.volumeName === volume.metadata.name;
  const isBinding =
    claim.status?.phase === 'Pending' && !isPausedDisk(facts) && facts.cluster.isPaused !== true;
  const blocker = isBinding
    ? undefined
    : blockerOf('replace', facts, context, isOwnVolume ? [] : ['unprotected']);
  if (blocker)
    return `${describe(claim)} is not replaced: ${wordsFor(blocker)}. To get at the old data all the same, restore with --as.`;
  const misfit = !isOwnVolume && pods.length > 0 && misfitOf(claim, volume);
  if (misfit)
    return `${describe(claim)} ${misfit} ${describe(volume)}, so its workload would not take the old volume. Restore with --as and copy the data.`;
  return refusalToRestart(view, facts, context);
}

/** Quarantines the newer claim as the chore would, whatever wants it: that is what was asked for. */
function setAside(facts: ClaimFacts, context: Context): Action[] {
  const { claim } = facts;
  const { namespace = '', name } = claim.metadata;
  if (!claim.spec?.volumeName) {
    const message = `${describe(claim)}, which has no volume, is deleted to make room for the old one.`;
    const write = isTerminating(claim) ? undefined : ({ verb: 'delete', object: claim } as const);
    return actionsFor(write, {
      reason: 'ClaimQuarantined',
      message,
      focus: claimKey(namespace, name),
      stake: { operation: 'replace', claims: [name] },
    });
  }
  if (markOf(claim)?.cause !== 'replaced')
    return marking(facts, { cause: 'replaced' }, 'to be replaced', context.now);
  return quarantining(facts, context).filter(
    ({ write }) => write.verb !== 'delete' || !isTerminating(claim),
  );
}

function restartPods({ pods, alongside }: RestoreView, { claim }: ClaimFacts): Action[] {
  const { namespace = '', name } = claim.metadata;
  const claims = [name, ...alongside.map((other) => other.claim.metadata.name)];
  return pods
    .filter((pod) => !isTerminating(pod))
    .map((pod) => ({
      reason: 'ClaimPodDeleted',
      message: `${describe(pod)} is deleted, so that it lets go of ${describe(claim)}.`,
      write: { verb: 'delete', object: pod },
      focus: claimKey(namespace, name),
      stake: { operation: 'replace', claims },
    }));
}

/** Reserves the old volume, keeps the newer one, then deletes the newer claim and its pods. */
function replace(view: RestoreView, facts: ClaimFacts, context: Context): RestoreStep {
  const { claim } = facts;
  const refusal = refusalToReplace(view, facts, context);
  if (refusal) return { refusal };
  if (claim.spec?.volumeName === view.volume.metadata.name) {
    // The claim's own volume needs its copy before the claim goes.
    const saving = recordOf(view.volume)
      ? []
      : protecting(facts, view.volume, termsIn(view.record), context.now);
    return { actions: saving.length > 0 ? saving : restartPods(view, facts) };
  }
  const reserving = reserve(view, context.now);
  if (reserving.length > 0) return { actions: reserving };
  if (claim.spec?.volumeName && claim.status?.phase === 'Pending') return wait;
  const actions = setAside(facts, context);
  return { actions: actions.length > 0 ? actions : restartPods(view, facts) };
}

/** A living claim asks for the volume, or has it. */
function bind(view: RestoreView, facts: ClaimFacts, context: Context): RestoreStep {
  const { volume, record } = view;
  const { claim, unreadable } = facts;
  const reserving =
    volume.spec?.claimRef?.uid === claim.metadata.uid ? [] : reserve(view, context.now);
  if (reserving.length > 0) return { actions: reserving };
  const marking = markRestored(facts, record, context.now);
  // A StatefulSet may have made the claim first.
  if (restoredRecord.read(claim).state === 'absent' && !unreadable) return { actions: marking };
  return isBoundPair(volume, claim)
    ? { finish: finishingRestore(facts, volume, record, context) }
    : { touch: marking };
}

/** A StatefulSet has made the claim since the volume was reserved for its name. */
function isAboutToBind({ volume, record, name }: RestoreView, { claim }: ClaimFacts): boolean {
  const isReserved = record.restore?.name === name && !volume.spec?.claimRef?.uid;
  return isReserved && !claim.spec?.volumeName && !misfitOf(claim, volume);
}

function whileNameIsTaken(view: RestoreView, facts: ClaimFacts, context: Context): RestoreStep {
  const { volume, record, pods } = view;
  const { claim } = facts;
  const asksForVolume =
    volume.spec?.claimRef?.uid === claim.metadata.uid ||
    claim.spec?.volumeName === volume.metadata.name;
  if (!isTerminating(claim)) {
    if (claim.metadata.uid === record.claim.uid)
      return { refusal: `${describe(claim)} still exists, so there is nothing to restore.` };
    if (asksForVolume) return bind(view, facts, context);
  } else if (
    asksForVolume
      ? pods.every(isTerminating) && recordOf(volume)
      : ifKnown(facts.volume)?.status?.phase === 'Released'
  ) {
    // It is about to go, or went while it was being read.
    return wait;
  }
  if (view.replace) return replace(view, facts, context);
  if (isAboutToBind(view, facts)) return wait;
  return {
    refusal: `${describe(claim)} exists. Pass --replace to swap the old volume in, which restarts its pods, or --as to restore under another name.`,
  };
}

/** The next step of a restore. */
export function restoreStep(view: RestoreView, context: Context): RestoreStep {
  const { volume, facts } = view;
  if (isTerminating(volume)) return { refusal: `${describe(volume)} is being deleted.` };
  if (policyOf(volume) !== 'Retain' && isReleased(volume))
    return {
      refusal: `${describe(volume)} is being purged. If its disk is still there, set it to Retain and try again.`,
    };
  if (facts) return whileNameIsTaken(view, facts, context);
  const reserving = reserve(view, context.now);
  return { actions: reserving.length > 0 ? reserving : recreate(view, context.now) };
}
