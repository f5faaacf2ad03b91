import { minute } from '../../../events/duration.ts';
import { actionsFor, type Action } from '../../shared/chores/chore.ts';
import { isPausedClaim, type ClaimFacts } from '../../shared/storage/facts.ts';
import { isTemporary } from '../../shared/storage/claim/owners.ts';
import {
  describe,
  isOwnedBy,
  type Namespace,
  type Volume,
} from '../../shared/kubernetes/objects.ts';
import { annotationsOf, isPaused } from '../../shared/settings/effective.ts';
import { gibOf } from '../../shared/storage/cost.ts';
import { flawOf } from '../../shared/storage/volume/flaws.ts';
import { isPair, policyOf, quarantineLabel, recordOf } from '../../shared/storage/volume/record.ts';
import { recordFor, settleVolume } from '../../shared/storage/volume/transition.ts';
import { withTermsOf } from '../../shared/storage/terms.ts';
import type { Contents } from './view.ts';

// A namespace is deleted only while each of its disks would outlive that.

/** A new claim is Pending for a moment, which is not worth a finding. */
const bindingTime = minute;

/** Whether it has no disk and none is on its way, or only a pod's scratch disk. */
function hasNothingToLose({ claim, volume }: ClaimFacts, { storageClasses }: Contents): boolean {
  const { metadata, spec, status } = claim;
  if (isTemporary(claim) || (status?.phase === 'Lost' && !volume)) return true;
  const itsClass = storageClasses.find((one) => one.metadata.name === spec?.storageClassName);
  const awaitsPod =
    itsClass?.volumeBindingMode === 'WaitForFirstConsumer' &&
    !metadata.annotations?.['volume.kubernetes.io/selected-node'];
  return !spec?.volumeName && awaitsPod;
}

export function claimsAtStake(contents: Contents): ClaimFacts[] {
  return contents.claims.filter((facts) => !hasNothingToLose(facts, contents));
}

export function isBinding({ claim, volume }: ClaimFacts, now: Date): boolean {
  const age = now.getTime() - Date.parse(claim.metadata.creationTimestamp ?? '');
  return !(volume && isPair(volume, claim)) && age < bindingTime;
}

/** Why nothing may be written to the volume, or why Retain would not save it. */
function whyUnprotectable(volume: Volume, { claim, namespace }: ClaimFacts): string | undefined {
  if (isPaused([annotationsOf(volume, 'object')])) return 'is paused';
  if (namespace && isOwnedBy(volume, namespace)) return 'is owned by the namespace';
  return flawOf(volume, claim);
}

/** Why the disk of this claim would not outlive the namespace, as a sentence. */
export function obstacleIn(facts: ClaimFacts): string | undefined {
  const { claim, volume, settings, unreadable } = facts;
  const name = describe(claim);
  if (unreadable) return `${name} has a record that cannot be read.`;
  if (settings['undo-window'].invalid) return `the undo-window of ${name} cannot be read.`;
  if (!volume || !isPair(volume, claim))
    return `${name} cannot be protected, for it is not bound to a volume. Mend it or delete it.`;
  const flaw = whyUnprotectable(volume, facts);
  return flaw && `${name} cannot be protected, for ${describe(volume)} ${flaw}.`;
}

/**
 * The protection that collect-claims gives, written here so that the delete never waits for, or
 * rests on, another function. What that chore has recorded already is kept, so the two agree.
 */
export function protect(facts: ClaimFacts, now: Date): Action[] {
  const { claim, volume, membership, origin, settings } = facts;
  if (!volume || !isPair(volume, claim) || isPausedClaim(facts) || whyUnprotectable(volume, facts))
    return [];
  const earlier = recordOf(volume);
  const isReverted = earlier !== undefined && policyOf(volume) !== 'Retain';
  // Its quarantine has begun, which keeps it just as well.
  if (earlier?.markedAt && !isReverted) return [];
  const { keep, 'undo-window': window } = settings;
  const terms = {
    set: membership?.set.metadata.name ?? origin?.set.name ?? earlier?.set,
    cause: 'deleted' as const,
    undoWindow: Math.max(window.invalid ? 0 : window.value, earlier?.undoWindow ?? 0),
    keptBy:
      earlier?.keptBy ??
      (keep.value === 'enabled' || window.invalid ? claim.metadata.uid : undefined),
    protectedBy: earlier?.protectedBy ?? 'namespace',
    reverts: isReverted ? (earlier.reverts ?? 0) + 1 : earlier?.reverts,
  };
  const record = recordFor(volume, claim, terms, now);
  return actionsFor(settleVolume(volume, { state: 'protected', record }), {
    reason: 'VolumeProtected',
    message: `${describe(volume)} is protected: it outlives any deletion of ${describe(claim)}.`,
    details: { gib: gibOf(volume) },
    protects: true,
    quiet: earlier !== undefined && !isReverted,
  });
}

/** Copies the namespace's undo window to the volumes whose claims went earlier, for it ends with the namespace. */
export function handDownTerms(namespace: Namespace, volumes: Volume[]): Action[] {
  return volumes.flatMap((volume) => {
    const record = recordOf(volume);
    if (!record || record.restore || record.purgedAt || policyOf(volume) !== 'Retain') return [];
    const state = volume.metadata.labels?.[quarantineLabel] ? 'quarantined' : 'protected';
    return actionsFor(settleVolume(volume, { state, record: withTermsOf(namespace, record) }), {
      reason: 'PurgeRescheduled',
      message: `${describe(volume)} notes how long its namespace keeps it.`,
      quiet: true,
    });
  });
}
