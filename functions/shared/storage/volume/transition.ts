import type { Claim, Volume } from '../../kubernetes/objects.ts';
import { edit, setMetadata, type Write } from '../../kubernetes/writes.ts';
import { annotationsOf, effective } from '../../settings/effective.ts';
import {
  claimLabel,
  claimLabelValue,
  copyOfClaim,
  policyLabel,
  policyOf,
  protectedLabel,
  purgePolicyOf,
  quarantineLabel,
  recordOf,
  volumeRecord,
  type VolumeRecord,
} from './record.ts';

/** What a volume is to be next. */
export type VolumeTarget =
  | { state: 'protected' | 'quarantined' | 'restoring' | 'purging'; record: VolumeRecord }
  /** It is none of kubetender's business any more. */
  | { state: 'left'; reclaimPolicy: string };

function policyFor(target: VolumeTarget): string {
  if (target.state === 'left') return target.reclaimPolicy;
  return target.state === 'purging' ? purgePolicyOf(target.record) : 'Retain';
}

/** The only writer of a volume's policy, labels and record, which always change in one write. */
export function settleVolume(volume: Volume, target: VolumeTarget): Write | undefined {
  const record = target.state === 'left' ? undefined : target.record;
  const claim = record?.claim;
  return edit(volume, (draft) => {
    draft.spec = { ...draft.spec, persistentVolumeReclaimPolicy: policyFor(target) };
    if (target.state === 'restoring') {
      // A claimRef without a UID waits for that name. Without any, whichever claim fits could take the disk.
      const [namespace, name] = [claim?.namespace, record?.restore?.name];
      draft.spec.claimRef = { apiVersion: 'v1', kind: 'PersistentVolumeClaim', namespace, name };
    }
    if (target.state === 'quarantined' && claim && !draft.spec.claimRef) {
      // With the UID of a claim that does not exist, an Available volume becomes Released.
      const { namespace, name, uid } = claim;
      draft.spec.claimRef = {
        apiVersion: 'v1',
        kind: 'PersistentVolumeClaim',
        namespace,
        name,
        uid,
      };
    }
    const labels = {
      [protectedLabel]: target.state === 'protected' ? claim?.namespace : undefined,
      [quarantineLabel]: target.state === 'protected' ? undefined : claim?.namespace,
      [claimLabel]: claim && claimLabelValue(claim.namespace, claim.name),
      [policyLabel]: record?.reclaimPolicy,
    };
    for (const [key, value] of Object.entries(labels)) setMetadata(draft, 'labels', key, value);
    volumeRecord.write(draft, record);
  });
}

/** The policy that a volume would have without kubetender. */
function ownPolicyOf(volume: Volume): string {
  if (policyOf(volume) !== 'Retain') return policyOf(volume);
  // With another volume's record it is a copy from a backup, and may share the disk of its original.
  const isNewDisk = volumeRecord.read(volume).state === 'absent';
  const inherited = isNewDisk && volume.metadata.labels?.[policyLabel] === 'Delete';
  return recordOf(volume)?.reclaimPolicy ?? (inherited ? 'Delete' : 'Retain');
}

/** Gives a volume whose claim stays its own policy back, unless the volume itself says `keep`. */
export function unprotected(volume: Volume): VolumeTarget & { state: 'left' } {
  const isKept = effective('keep', [annotationsOf(volume, 'object')]).value === 'enabled';
  return { state: 'left', reclaimPolicy: isKept ? 'Retain' : ownPolicyOf(volume) };
}

export type Terms = Pick<
  VolumeRecord,
  'set' | 'cause' | 'markedAt' | 'undoWindow' | 'keptBy' | 'protectedBy' | 'reverts'
>;

/** The record that saves a claim on its volume. It is the one already there while nothing has changed. */
export function recordFor(volume: Volume, claim: Claim, terms: Terms, now: Date): VolumeRecord {
  const earlier = recordOf(volume);
  const goesOn = earlier?.claim.uid === claim.metadata.uid && earlier.markedAt === terms.markedAt;
  return {
    version: 1,
    uid: volume.metadata.uid,
    claim: copyOfClaim(claim),
    reclaimPolicy: ownPolicyOf(volume),
    at: goesOn ? earlier.at : now.toISOString(),
    ...terms,
  };
}
