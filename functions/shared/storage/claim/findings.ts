import type { Config } from '../../../../events/config/config.ts';
import type { Context, Finding } from '../../chores/chore.ts';
import { annotateCommand, invalidSettings } from '../../chores/findings.ts';
import { ifKnown, isKnown, notRead } from '../../kubernetes/known.ts';
import {
  describe,
  isTerminating,
  refOf,
  type Claim,
  type Pod,
  type Volume,
} from '../../kubernetes/objects.ts';
import { effective } from '../../settings/effective.ts';
import { ownVolumeOf, type ClaimFacts } from '../facts.ts';
import { outlastsClaim } from '../hold/read.ts';
import { protectionMissing } from '../hold/steps.ts';
import { askedBy } from '../terms.ts';
import { policyOf, recordOf, type VolumeRecord } from '../volume/record.ts';
import { waiversOn } from '../volume/terms.ts';
import { isInRange } from './membership.ts';
import { isFromSet, isTemporary, ownersOf } from './owners.ts';
import { isRestored } from './restored.ts';
import { rescueOf, rescueWords, restoreCommand } from './rescue.ts';
import { askedOf } from './terms.ts';

/** Whether its delete is part of something that is meant, and no slip. */
function isMeantToGo(
  { claim, namespace, membership }: ClaimFacts,
  record: VolumeRecord | undefined,
): boolean {
  if ((namespace && isTerminating(namespace)) || isTemporary(claim) || record?.cause === 'replaced')
    return true;
  return !membership && ownersOf(claim).some((owner) => isFromSet(claim, owner));
}

function outlasts({ volume, cluster }: ClaimFacts): boolean {
  return isKnown(volume) && volume !== undefined && outlastsClaim(volume, cluster.hold);
}

function heldByFinalizer(facts: ClaimFacts): Finding[] {
  const { claim } = facts;
  const finalizer = claim.metadata.finalizers?.find(
    (one) => one !== 'kubernetes.io/pvc-protection',
  );
  if (!finalizer) return [];
  const message = `${describe(claim)} has been deleted, and only the finalizer ${finalizer} still holds it. Its disk ${outlasts(facts) ? 'stays' : 'goes with it'}.`;
  return [{ reason: 'ClaimTerminating', object: refOf(claim), message }];
}

function heldByPod(facts: ClaimFacts, pod: Pod, config: Config): Finding {
  const { claim, membership } = facts;
  const next = membership && isInRange(membership) ? 'starts on a new, empty disk' : 'cannot start';
  const opening = `${describe(claim)} has been deleted, and only Pod ${pod.metadata.name} still holds it. At its next restart the claim goes, and the pod ${next}.`;
  const rescue = rescueOf(facts, config);
  return {
    reason: 'ClaimTerminating',
    object: refOf(claim),
    message: `${opening} ${rescueWords(facts, rescue)}`,
    fix: rescue.fix ?? (rescue.next === 'replace' ? restoreCommand(claim) : undefined),
  };
}

function quarantinedInUse(claim: Claim, volume: Volume, pod: Pod): Finding {
  return {
    reason: 'QuarantinedClaimInUse',
    object: refOf(claim),
    message: `${describe(claim)} was quarantined just as Pod ${pod.metadata.name} took it, and goes when that pod does. ${describe(volume)} is safe. Restore the claim now, which restarts the pod.`,
    fix: [...restoreCommand(claim), '--volume', volume.metadata.name],
  };
}

function podHolding({ claim, users }: ClaimFacts): Pod | undefined {
  const pods = ifKnown(users)?.holders.get(claim.metadata.name);
  return pods?.find((one) => !isTerminating(one));
}

/** A deleted claim that a pod still holds looks healthy until that pod's next restart. */
export function terminatingFindings(facts: ClaimFacts, { config, survey }: Context): Finding[] {
  const pod = podHolding(facts);
  if (!pod) return survey ? heldByFinalizer(facts) : [];
  const volume = ifKnown(facts.volume);
  const record = volume && recordOf(volume);
  if (isMeantToGo(facts, record)) return [];
  return [
    volume && record?.markedAt
      ? quarantinedInUse(facts.claim, volume, pod)
      : heldByPod(facts, pod, config),
  ];
}

function volumeDeleted(claim: Claim, volume: Volume): Finding {
  const fate =
    policyOf(volume) === 'Retain'
      ? 'Its disk stays after that, but "kubetender restore" cannot bring it back'
      : 'After that it is held until the claim is restored, and never purged';
  const message = `${describe(volume)} has been deleted, and lasts only as long as ${describe(claim)}. ${fate}.`;
  return { reason: 'ClaimAtRisk', object: refOf(claim), message };
}

function gapsInProtection(facts: ClaimFacts, { survey }: Context): Finding[] {
  const { claim, volume, cluster } = facts;
  if (volume === notRead || !volume) return [];
  if (!isKnown(volume)) return [protectionMissing(refOf(claim), volume.why)];
  const findings = isTerminating(volume) ? [volumeDeleted(claim, volume)] : [];
  // The chore mends this at once, or says why it cannot.
  const why = 'it has opted in, but no admission policy holds its volume';
  const isMissing = survey && isKnown(cluster.hold) && !outlasts(facts);
  return isMissing ? [...findings, protectionMissing(refOf(claim), why)] : findings;
}

/** A window that bought a quarantine some time stays on the volume, and outranks any that is given later. */
export function outrankedWindow(facts: ClaimFacts): Finding[] {
  const { claim, settings } = facts;
  const volume = ownVolumeOf(facts);
  const { terms } = askedBy(settings.sources);
  // Otherwise, the volume's may be meant as an exception.
  const matters =
    terms.windowBy === 'claim' ||
    (isRestored(claim) && effective('undo-window', settings.sources).source);
  if (!volume || !matters || !waiversOn(volume, terms).includes('undo-window')) return [];
  const message = `The undo-window of ${describe(facts.claim)} has no effect, for ${describe(volume)} has a shorter one.`;
  const fix = annotateCommand(refOf(volume), 'undo-window');
  return [{ reason: 'SettingWithoutEffect', object: refOf(facts.claim), message, fix }];
}

/** What stands between a claim and the protection that it has asked for. */
export function protectionFindings(facts: ClaimFacts, context: Context): Finding[] {
  const { claim } = facts;
  const { terms, unreadable } = askedOf(facts, context.config);
  const invalid = [...invalidSettings(unreadable), ...outrankedWindow(facts)];
  if (isTerminating(claim)) return [...invalid, ...terminatingFindings(facts, context)];
  const isAsked = terms.protectedBy && claim.metadata.uid;
  return isAsked ? [...invalid, ...gapsInProtection(facts, context)] : invalid;
}
