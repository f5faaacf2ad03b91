import { settingPrefix } from '../../events/names.ts';
import type { ClaimFacts } from '../shared/storage/facts.ts';
import { is, isTerminating, type KubeObject } from '../shared/kubernetes/objects.ts';
import { shortHash } from '../shared/kubernetes/records.ts';
import {
  copyOfClaim,
  policyOf,
  protectedLabel,
  recordOf,
  type VolumeRecord,
} from '../shared/storage/volume/record.ts';
import type { Terms } from '../shared/storage/volume/transition.ts';
import { termsOf } from './protection.ts';

// Every volume of a cluster may be protected, and a sweep must see that each still is. Of one that
// is at rest it keeps only a digest, which it compares with what the claim asks for.

function digestOf(
  claim: VolumeRecord['claim'],
  { set, undoWindow, keptBy, protectedBy }: Terms,
): string {
  return shortHash(JSON.stringify([claim, set, undoWindow, keptBy, protectedBy]));
}

export function reduceIfResting(volume: KubeObject): KubeObject & { digest?: string } {
  if (!is('PersistentVolume', volume)) return volume;
  const { apiVersion, kind, metadata, spec, status } = volume;
  const record = recordOf(volume);
  const isResting =
    record !== undefined &&
    spec?.claimRef?.uid === record.claim.uid &&
    status?.phase === 'Bound' &&
    policyOf(volume) === 'Retain' &&
    !isTerminating(volume) &&
    !Object.keys(metadata.annotations ?? {}).some((key) => key.startsWith(settingPrefix));
  if (!isResting) return volume;
  const labels = { [protectedLabel]: record.claim.namespace };
  const { name } = metadata;
  const digest = digestOf(record.claim, record);
  return { apiVersion, kind, metadata: { name, labels, uid: '', resourceVersion: '' }, digest };
}

export function restingDigestOf(volume: KubeObject): unknown {
  return 'digest' in volume ? volume.digest : undefined;
}

export function wantedDigestOf(facts: ClaimFacts): string | undefined {
  return isTerminating(facts.claim)
    ? undefined
    : digestOf(copyOfClaim(facts.claim), termsOf(facts));
}
