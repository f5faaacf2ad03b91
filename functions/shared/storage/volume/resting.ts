import type { Config } from '../../../../events/config/config.ts';
import { protectedLabel, quarantineLabel } from '../../../../events/names.ts';
import { is, isTerminating, type KubeObject, type Volume } from '../../kubernetes/objects.ts';
import { shortHash } from '../../kubernetes/records.ts';
import { hasSettings } from '../../settings/effective.ts';
import { hasOwnerBesideSet } from '../claim/guard.ts';
import { askedOf, isOfUnprotectedClass } from '../claim/terms.ts';
import { setNameOf, type ClaimFacts } from '../facts.ts';
import { coverageOf } from '../hold/list.ts';
import { listOf } from '../hold/read.ts';
import { termsIn, type Terms } from '../terms.ts';
import {
  copyOfClaim,
  exemptLabel,
  hasLabel,
  policyLabel,
  policyOf,
  recordOf,
  volumeRecord,
  type VolumeRecord,
} from './record.ts';
import { safeguardsOf } from './safeguards.ts';

// Every volume of a cluster may be protected, and a sweep must see that each still is. Of one that
// is at rest it keeps only a digest, which it compares with what the claim asks for.

/** Stands for a volume that is at rest. No write can be made from it. */
export type Resting = KubeObject & {
  spec: Pick<NonNullable<Volume['spec']>, 'claimRef'>;
  digest: string;
};

type Saved = Pick<VolumeRecord, 'claim' | 'set' | 'hadOwner' | 'owner' | 'safeguards'>;

function digestOf({ claim, set, hadOwner, owner, safeguards }: Saved, terms: Terms): string {
  return shortHash(JSON.stringify([claim, set, hadOwner, owner, safeguards, termsIn(terms)]));
}

function digestOfUnprotected(volume: Volume): string | undefined {
  const exempt = volume.metadata.labels?.[exemptLabel] ?? '';
  return volumeRecord.read(volume).state === 'absent' ? `unprotected ${exempt}` : undefined;
}

function digestOfProtected(volume: Volume): string | undefined {
  const record = recordOf(volume);
  if (!record || record.takenWith || record.reclaimPolicy !== policyOf(volume)) return undefined;
  return record.claim.uid === volume.spec?.claimRef?.uid ? digestOf(record, record) : undefined;
}

function restingDigestOf(volume: Volume): string | undefined {
  if (volume.status?.phase !== 'Bound' || isTerminating(volume) || hasSettings(volume))
    return undefined;
  if (hasLabel(volume, policyLabel, quarantineLabel)) return undefined;
  return hasLabel(volume, protectedLabel) ? digestOfProtected(volume) : digestOfUnprotected(volume);
}

export function reduceIfResting(volume: KubeObject): KubeObject | Resting {
  const digest = is('PersistentVolume', volume) && restingDigestOf(volume);
  if (!digest) return volume;
  const { namespace, uid } = volume.spec?.claimRef ?? {};
  const metadata = { name: volume.metadata.name, uid: '', resourceVersion: '' };
  return {
    apiVersion: 'v1',
    kind: volume.kind,
    metadata,
    spec: { claimRef: { namespace, uid } },
    digest,
  };
}

export function isResting(volume: KubeObject): volume is Resting {
  return 'digest' in volume;
}

/** Whether a claim asks for nothing but what its volume has already. */
export function asksForNoChange(facts: ClaimFacts, { digest }: Resting, config: Config): boolean {
  const { claim, owner, cluster } = facts;
  if (isTerminating(claim)) return false;
  const { terms } = askedOf(facts, config);
  if (terms.protectedBy)
    return (
      digest ===
      digestOf(
        {
          claim: copyOfClaim(claim),
          set: setNameOf(facts),
          hadOwner: hasOwnerBesideSet(claim, setNameOf(facts)) || undefined,
          owner,
          safeguards: safeguardsOf(facts),
        },
        terms,
      )
    );
  const isListed = coverageOf(listOf(cluster.hold), claim.metadata.namespace ?? '') !== undefined;
  const needsLabel = isListed && !isOfUnprotectedClass(claim, config);
  return digest === `unprotected ${needsLabel ? claim.metadata.uid : ''}`;
}
