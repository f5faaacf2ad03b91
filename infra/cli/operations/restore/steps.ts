import { isDeepStrictEqual } from 'node:util';
import {
  actionsFor,
  type Action,
  type Context,
} from '../../../../functions/shared/chores/chore.ts';
import { ifKnown } from '../../../../functions/shared/kubernetes/known.ts';
import {
  describe,
  isTerminating,
  type Claim,
  type Pod,
  type Volume,
} from '../../../../functions/shared/kubernetes/objects.ts';
import {
  deletionOf,
  marking,
  quarantining,
} from '../../../../functions/shared/storage/claim/quarantine.ts';
import { markOf } from '../../../../functions/shared/storage/claim/records.ts';
import { restoredRecord } from '../../../../functions/shared/storage/claim/restored.ts';
import { rescueOf, rescueWords } from '../../../../functions/shared/storage/claim/rescue.ts';
import { needsOfMember, settleClaim } from '../../../../functions/shared/storage/claim/settle.ts';
import { protectiveIn } from '../../../../functions/shared/storage/danger.ts';
import { ownVolumeOf, type ClaimFacts } from '../../../../functions/shared/storage/facts.ts';
import { isHoldable } from '../../../../functions/shared/storage/hold/list.ts';
import { claimKey } from '../../../../functions/shared/storage/locate.ts';
import { termsIn } from '../../../../functions/shared/storage/terms.ts';
import {
  finishingRestore,
  lacksGuard,
  protecting,
  protectionStep,
} from '../../../../functions/shared/storage/volume/protect.ts';
import {
  doubtOnPolicy,
  isBoundPair,
  isReleased,
  policyOf,
  recordOf,
  type VolumeRecord,
} from '../../../../functions/shared/storage/volume/record.ts';
import { transition } from '../../../../functions/shared/storage/volume/transition.ts';
import type { Candidate } from './choose.ts';
import { claimManifest, lackedMetadata, misfitOf, restoredFor, type ClaimCopy } from './claim.ts';
import { recordToSave, remarkOnSettings } from './in-place.ts';
import { refusalToReplace } from './replace-refusals.ts';

/** One volume on its way back to a claim. */
export interface RestoreView extends Candidate {
  /** The name to restore under. */
  name: string;
  copy?: ClaimCopy;
  /** The claim that has that name now, and the pods that hold it. */
  facts?: ClaimFacts;
  pods: Pod[];
  /** The other claims that would go with those pods. */
  alongside: ClaimFacts[];
  /** With a second volume on its disk, it is Retain from now on. */
  onSameDisk?: Volume;
  /** Allows the restore to quarantine that claim. */
  replace?: boolean;
}

export type RestoreStep =
  /** Those for `later` can wait until the binder is done: a `touch` hurries it, and `finish` ends the restore. */
  { actions: Action[]; later?: 'touch' | 'finish' } | { refusal: string };

/** A controller has to act first. */
const wait = { actions: [] };

function markRestored(
  facts: ClaimFacts,
  { volume, record }: Candidate,
  { now, config }: Context,
): Action[] {
  const { claim } = facts;
  const metadata = lackedMetadata(record, claim, config);
  // An origin from before the restore does not show that the set has used this disk.
  const earlier = restoredRecord.read(claim).state === 'absent' ? facts.origin : undefined;
  const origin = earlier && { ...earlier, inherited: true as const };
  return actionsFor(settleClaim(facts, { metadata, origin, restored: restoredFor(volume, now) }), {
    reason: 'ClaimRecreated',
    message: `${describe(claim)} is being restored.`,
    quiet: true,
  });
}

/** The owner itself may be gone, or be about to go, and would then take the claim along. */
function guardAgain(facts: ClaimFacts, record: VolumeRecord): Action[] {
  const write = lacksGuard(facts, record)
    ? settleClaim(facts, { guard: { user: true } })
    : undefined;
  return actionsFor(write, {
    reason: 'GuardAdded',
    message: `${describe(facts.claim)} had an owner beside its set. Unless that is restored too, the Namespace takes its place: remove that reference to let it go.`,
  });
}

/** The set may go before a sweep comes, so the claim gets now the guard and the origin that its settings ask for. */
function joinSet(facts: ClaimFacts, context: Context): Action[] {
  if (!context.config.chores.includes('reconcile-claims')) return [];
  const { origin, guardBasis } = needsOfMember(facts, context);
  const guard = guardBasis && { 'reconcile-claims': true };
  return actionsFor(settleClaim(facts, { origin: origin ?? undefined, guard, guardBasis }), {
    reason: 'OriginRecorded',
    message: `${describe(facts.claim)} belongs to its set again.`,
    quiet: true,
  });
}

/** The first of these that has anything to do. */
function firstOf(...steps: Action[][]): RestoreStep {
  return { actions: steps.find((actions) => actions.length > 0) ?? [] };
}

/** The binder gives a Lost claim only a volume that names its UID. */
function lostClaimOf({ volume, facts }: RestoreView): Claim | undefined {
  const { status, spec } = facts?.claim ?? {};
  const isLost = status?.phase === 'Lost' && spec?.volumeName === volume.metadata.name;
  return isLost ? facts?.claim : undefined;
}

function isReserved({ volume, record, name }: RestoreView, claim?: Claim): boolean {
  const { name: named, uid } = volume.spec?.claimRef ?? {};
  return record.restore?.name === name && named === name && uid === claim?.metadata.uid;
}

/** Comes before the claim is made: a purge between the two would otherwise delete the disk. */
function reserve(view: RestoreView, context: Context): Action[] {
  const { volume, record, name, onSameDisk } = view;
  const claim = lostClaimOf(view);
  const isDone = isReserved(view, claim);
  const rival = view.facts && !asksForVolume(view, view.facts) ? view.facts : undefined;
  const saved = recordToSave(
    { ...view, rival, copy: isDone ? undefined : view.copy },
    context.config,
  );
  if (isDone && isDeepStrictEqual(saved, record)) return [];
  const doubt = onSameDisk
    ? `${describe(onSameDisk)} is on the same disk`
    : doubtOnPolicy(volume, record);
  const next = {
    ...saved,
    reclaimPolicy: doubt ? 'Retain' : record.reclaimPolicy,
    wasLeft: undefined,
    restore: { name, at: context.now.toISOString() },
  };
  const remarks =
    remarkOnSettings(record.claim, saved.claim) + (doubt ? ` It stays Retain: ${doubt}.` : '');
  return actionsFor(transition(volume, { state: 'restoring', record: next, claim }), {
    reason: 'VolumeReserved',
    message: `${describe(volume)} is reserved for ${record.claim.namespace}/${name}.${remarks}`,
  });
}

function recreate({ volume, record, name }: RestoreView, now: Date): Action[] {
  const message = `PersistentVolumeClaim ${record.claim.namespace}/${name} is made again.`;
  const object = claimManifest(volume, record, name, now);
  return [{ reason: 'ClaimRecreated', message, write: { verb: 'create', object } }];
}

/** Quarantines the newer claim as the chore would, although it is in use. */
function setAside(facts: ClaimFacts, context: Context): Action[] {
  const { claim } = facts;
  const { namespace = '', name } = claim.metadata;
  if (!claim.spec?.volumeName) {
    const message = `${describe(claim)}, which has no volume, is deleted to make room for the old one.`;
    const write = isTerminating(claim) ? undefined : deletionOf(claim);
    return actionsFor(write, {
      reason: 'ClaimQuarantined',
      message,
      focus: claimKey(namespace, name),
      stake: { operation: 'replace', claims: [name] },
    });
  }
  // It is held, and would vanish under Retain.
  const volume = ownVolumeOf(facts);
  if (volume && isTerminating(volume)) return [];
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

/** A deleted claim's own volume needs its latest copy before the claim goes. */
function saving({ volume, record }: RestoreView, facts: ClaimFacts, context: Context): Action[] {
  if (!recordOf(volume)) return protecting(facts, volume, termsIn(record), context.now);
  return record.restore ? [] : protectiveIn(protectionStep(facts, undefined, context));
}

/** Reserves the old volume, keeps the newer one, then deletes the newer claim and its pods. */
function replace(view: RestoreView, facts: ClaimFacts, context: Context): RestoreStep {
  const { claim } = facts;
  const refusal = refusalToReplace(view, facts, context);
  if (refusal) return { refusal };
  if (claim.spec?.volumeName === view.volume.metadata.name)
    return firstOf(saving(view, facts, context), restartPods(view, facts));
  const reserving = reserve(view, context);
  if (claim.spec?.volumeName && claim.status?.phase === 'Pending') return firstOf(reserving);
  return firstOf(reserving, setAside(facts, context), restartPods(view, facts));
}

/** A living claim asks for the volume, or has it. */
function bind(view: RestoreView, facts: ClaimFacts, context: Context): RestoreStep {
  const { volume, record } = view;
  const { claim, unreadable } = facts;
  const reserving = volume.spec?.claimRef?.uid === claim.metadata.uid ? [] : reserve(view, context);
  if (reserving.length > 0) return { actions: reserving };
  const marking = markRestored(facts, view, context);
  // A StatefulSet may have made the claim first.
  if (restoredRecord.read(claim).state === 'absent' && !unreadable) return { actions: marking };
  const [settling] = [...guardAgain(facts, record), ...joinSet(facts, context)];
  if (settling) return { actions: [settling] };
  return isBoundPair(volume, claim)
    ? { actions: finishingRestore(facts, volume, record, context), later: 'finish' }
    : { actions: marking, later: 'touch' };
}

/** A StatefulSet has made the claim since the volume was reserved for its name. */
function isAboutToBind({ volume, record, name }: RestoreView, { claim }: ClaimFacts): boolean {
  const isWaiting = record.restore?.name === name && !volume.spec?.claimRef?.uid;
  return isWaiting && !claim.spec?.volumeName && !misfitOf(claim, volume);
}

function asksForVolume({ volume }: RestoreView, { claim }: ClaimFacts): boolean {
  const isNamed = volume.spec?.claimRef?.uid === claim.metadata.uid;
  return isNamed || claim.spec?.volumeName === volume.metadata.name;
}

/** Whether a deleted claim is about to go, or went while it was being read. */
function isAboutToGo(view: RestoreView, facts: ClaimFacts): boolean {
  return asksForVolume(view, facts)
    ? view.pods.every(isTerminating) && recordOf(view.volume) !== undefined
    : ifKnown(facts.volume)?.status?.phase === 'Released';
}

function whileNameIsTaken(view: RestoreView, facts: ClaimFacts, context: Context): RestoreStep {
  const { claim } = facts;
  const isLiving = !isTerminating(claim);
  if (isLiving && claim.metadata.uid === view.record.claim.uid)
    return { refusal: `${describe(claim)} still exists, so there is nothing to restore.` };
  if (isLiving && asksForVolume(view, facts)) return bind(view, facts, context);
  if (!isLiving && isAboutToGo(view, facts)) return wait;
  if (view.replace) return replace(view, facts, context);
  if (isAboutToBind(view, facts)) return wait;
  return {
    refusal: `${describe(claim)} exists. Pass --replace to swap the old volume in, which restarts its pods, or --as to restore under another name.`,
  };
}

/** A real run has replaced a held volume by now, if its claim is gone. */
function refusalOfDeleted(
  { volume, record, facts }: RestoreView,
  { config }: Context,
): string | undefined {
  if (facts?.claim.metadata.uid === record.claim.uid)
    return rescueWords(facts, rescueOf(facts, config));
  return config.dryRun && isHoldable(volume) ? undefined : `${describe(volume)} is being deleted.`;
}

/** The next step of a restore. */
export function restoreStep(view: RestoreView, context: Context): RestoreStep {
  const { volume, facts } = view;
  const deleted = isTerminating(volume) && refusalOfDeleted(view, context);
  if (deleted) return { refusal: deleted };
  if (policyOf(volume) !== 'Retain' && isReleased(volume))
    return {
      refusal: `${describe(volume)} is being purged. If its disk is still there, set it to Retain and try again.`,
    };
  if (facts) return whileNameIsTaken(view, facts, context);
  return firstOf(reserve(view, context), recreate(view, context.now));
}
