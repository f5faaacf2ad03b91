import type { Context, Finding } from '../../chores/chore.ts';
import { invalidSettings } from '../../chores/findings.ts';
import { ifKnown, isKnown, notRead } from '../../kubernetes/known.ts';
import { describe, isTerminating, refOf, type Pod } from '../../kubernetes/objects.ts';
import type { ClaimFacts } from '../facts.ts';
import { outlastsClaim } from '../hold/read.ts';
import { protectionMissing } from '../hold/steps.ts';
import { policyOf, recordOf, type VolumeRecord } from '../volume/record.ts';
import { isInRange } from './membership.ts';
import { isFromSet, isTemporary, ownersOf } from './owners.ts';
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

function heldByFinalizer({ claim }: ClaimFacts, isSafe: boolean): Finding[] {
  const finalizer = claim.metadata.finalizers?.find(
    (one) => one !== 'kubernetes.io/pvc-protection',
  );
  if (!finalizer) return [];
  const message = `${describe(claim)} has been deleted, and only the finalizer ${finalizer} still holds it. Its disk ${isSafe ? 'stays' : 'goes with it'}.`;
  return [{ reason: 'ClaimTerminating', object: refOf(claim), message }];
}

function heldByPod(
  { claim, membership }: ClaimFacts,
  pod: Pod,
  isSafe: boolean,
  restore: string[],
): Finding {
  const at = { reason: 'ClaimTerminating' as const, object: refOf(claim) };
  const next = membership && isInRange(membership) ? 'starts on a new, empty disk' : 'cannot start';
  const opening = `${describe(claim)} has been deleted, and only Pod ${pod.metadata.name} still holds it. At its next restart the claim goes, and the pod ${next}.`;
  const command = `"${restore.join(' ')}" gives the claim back, and restarts the pod`;
  if (isSafe) return { ...at, message: `${opening} The disk is safe: ${command}.`, fix: restore };
  const volumeName = claim.spec?.volumeName ?? '';
  const retain = '{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}';
  const message = `${opening} The disk goes with the claim, unless PersistentVolume ${volumeName} is set to Retain first. After that, ${command}.`;
  return { ...at, message, fix: ['kubectl', 'patch', `pv/${volumeName}`, '-p', retain] };
}

/** A deleted claim that a pod still holds looks healthy until that pod's next restart. */
export function terminatingFindings(facts: ClaimFacts, isSurvey = false): Finding[] {
  const { claim, users, cluster } = facts;
  const { name, namespace = '' } = claim.metadata;
  const volume = ifKnown(facts.volume);
  const record = volume && recordOf(volume);
  const isSafe = volume !== undefined && outlastsClaim(volume, cluster.hold);
  const pod = ifKnown(users)
    ?.holders.get(name)
    ?.find((one) => !isTerminating(one));
  if (!pod) return isSurvey ? heldByFinalizer(facts, isSafe) : [];
  if (isMeantToGo(facts, record)) return [];
  const restore = ['kubetender', 'restore', name, '-n', namespace, '--replace'];
  if (!record?.markedAt || !volume) return [heldByPod(facts, pod, isSafe, restore)];
  const message = `${describe(claim)} was quarantined just as Pod ${pod.metadata.name} took it, and goes when that pod does. ${describe(volume)} is safe. Restore the claim now, which restarts the pod.`;
  return [
    {
      reason: 'QuarantinedClaimInUse',
      object: refOf(claim),
      message,
      fix: [...restore, '--volume', volume.metadata.name],
    },
  ];
}

/** What stands between a claim and the protection that it has asked for. */
export function protectionFindings(facts: ClaimFacts, context: Context): Finding[] {
  const { claim, volume, cluster } = facts;
  const { terms, unreadable } = askedOf(facts, context.config);
  const findings = invalidSettings(unreadable);
  if (isTerminating(claim)) return [...findings, ...terminatingFindings(facts, context.survey)];
  if (!terms.protectedBy || !claim.metadata.uid || volume === notRead || !volume) return findings;
  if (!isKnown(volume)) return [...findings, protectionMissing(refOf(claim), volume.why)];
  if (isTerminating(volume)) {
    const fate =
      policyOf(volume) === 'Retain'
        ? 'Its disk stays after that, but "kubetender restore" cannot bring it back'
        : 'After that it is held until the claim is restored, and never purged';
    const message = `${describe(volume)} has been deleted, and lasts only as long as ${describe(claim)}. ${fate}.`;
    findings.push({ reason: 'ClaimAtRisk', object: refOf(claim), message });
  }
  // The chore mends this at once, or says why it cannot.
  if (context.survey && isKnown(cluster.hold) && !outlastsClaim(volume, cluster.hold))
    findings.push(
      protectionMissing(refOf(claim), 'it has opted in, but no admission policy holds its volume'),
    );
  return findings;
}
