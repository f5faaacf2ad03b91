import type { Context, Finding } from '../shared/chores/chore.ts';
import { annotateCommand, invalidSettings } from '../shared/chores/findings.ts';
import { isPausedClaim, type ClaimFacts } from '../shared/storage/facts.ts';
import { isInRange } from '../shared/storage/claim/membership.ts';
import { isFromSet, isTemporary, ownersOf } from '../shared/storage/claim/owners.ts';
import { wordsFor } from '../shared/storage/blockers.ts';
import { graceEndOf, isAskedToGo, type ClaimState } from '../shared/storage/claim/state.ts';
import { describe, isTerminating, refOf } from '../shared/kubernetes/objects.ts';
import { costOf } from '../shared/storage/cost.ts';
import { policyOf, recordOf } from '../shared/storage/volume/record.ts';
import type { View } from './read.ts';

/** A deleted claim that a pod still holds looks healthy until that pod's next restart. */
export function terminating(facts: ClaimFacts, isSurvey = false): Finding[] {
  const { claim, namespace, membership, volume, users } = facts;
  const { name, namespace: home = '' } = claim.metadata;
  const pod = users?.holders.get(name)?.find((one) => !isTerminating(one));
  const record = volume ? recordOf(volume) : undefined;
  const isMeant =
    (namespace !== undefined && isTerminating(namespace)) ||
    isTemporary(claim) ||
    record?.cause === 'replaced' ||
    (!membership && ownersOf(claim).some((owner) => isFromSet(claim, owner)));
  const object = refOf(claim);
  const finalizer = claim.metadata.finalizers?.find(
    (one) => one !== 'kubernetes.io/pvc-protection',
  );
  if (isSurvey && !pod && finalizer) {
    const fate = volume && policyOf(volume) === 'Retain' ? 'stays' : 'goes with it';
    const message = `${describe(claim)} has been deleted, and only the finalizer ${finalizer} still holds it. Its disk ${fate}.`;
    return [{ reason: 'ClaimTerminating', object, message }];
  }
  if (!pod || isMeant) return [];

  const restore = ['kubetender', 'restore', name, '-n', home, '--replace'];
  if (volume && record?.markedAt) {
    const message = `${describe(claim)} was quarantined just as Pod ${pod.metadata.name} took it, and goes when that pod does. ${describe(volume)} is safe. Restore the claim now, which restarts the pod.`;
    const fix = [...restore, '--volume', volume.metadata.name];
    return [{ reason: 'QuarantinedClaimInUse', object, message, fix }];
  }
  const next = membership && isInRange(membership) ? 'starts on a new, empty disk' : 'cannot start';
  const opening = `${describe(claim)} has been deleted, and only Pod ${pod.metadata.name} still holds it. At its next restart the claim goes, and the pod ${next}.`;
  const command = `"${restore.join(' ')}" gives the claim back, and restarts the pod`;
  if (volume && policyOf(volume) === 'Retain') {
    const message = `${opening} The disk is safe: ${command}.`;
    return [{ reason: 'ClaimTerminating', object, message, fix: restore }];
  }
  const volumeName = claim.spec?.volumeName ?? '';
  const retain = '{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}';
  const message = `${opening} The disk goes with the claim, unless PersistentVolume ${volumeName} is set to Retain first. After that, ${command}.`;
  const fix = ['kubectl', 'patch', `pv/${volumeName}`, '-p', retain];
  return [{ reason: 'ClaimTerminating', object, message, fix }];
}

function orphaned(
  facts: ClaimFacts,
  { state, evidence, isCollected, reason }: ClaimState & { state: 'orphaned' | 'idle' },
  view: View,
): Finding {
  const { claim, operator } = facts;
  const object = refOf(claim);
  const details = { ...costOf(facts.volume ?? claim, view.pricing) };
  const finding = (outlook: string, fix: string[]): Finding => {
    const message = `${describe(claim)} is ${state}: ${evidence.why}. ${outlook}`;
    return { reason: 'OrphanedClaim', object, message, fix, details };
  };
  const optIn = annotateCommand(object, 'collect-claims', evidence.trigger);
  const collect = ['kubetender', 'collect', `pvc/${object.name}`, '-n', object.namespace];
  if (reason) {
    return finding(`It is not collected: ${wordsFor(reason)}.`, operator ? optIn : collect);
  }
  if (!isCollected)
    return finding('If its data is not needed, collect it, which has an undo.', collect);
  const end = graceEndOf(facts);
  const outlook = `It will be quarantined ${end ? `from ${end.toISOString()}` : 'after its grace'}, unless it is used or marked keep.`;
  return finding(
    isPausedClaim(facts) ? 'It is paused.' : outlook,
    annotateCommand(object, 'keep', 'enabled'),
  );
}

export function claimFindings(
  facts: ClaimFacts,
  state: ClaimState,
  view: View,
  context: Context,
): Finding[] {
  const { claim, settings, volume } = facts;
  if (state.state === 'terminating') return terminating(facts, context.survey);
  const findings = invalidSettings([settings['protect-claims']]);
  if (volume && isTerminating(volume) && recordOf(volume)) {
    const message = `${describe(volume)} has been deleted, and lasts only as long as ${describe(claim)}. Its disk stays after that, but "kubetender restore" cannot bring it back.`;
    findings.push({ reason: 'ClaimAtRisk', object: refOf(claim), message });
  }
  if ('evidence' in state) {
    const isReported = context.survey || state.isCollected || isAskedToGo(facts);
    if (isReported && claim.spec?.volumeName && !facts.unreadable)
      findings.push(orphaned(facts, state, view));
    return findings;
  }
  // Whoever opts one claim in expects it to go, and is told why it does not.
  const isOwnOptIn = settings['collect-claims'].source?.level === 'object' && isAskedToGo(facts);
  if (isOwnOptIn && state.reason.release) {
    const message = `${describe(claim)} has opted in to collection, but stays: ${wordsFor(state.reason)}.`;
    findings.push({ reason: 'QuarantineBlocked', object: refOf(claim), message });
  }
  return findings;
}
