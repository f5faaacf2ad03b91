import { protectedLabel, quarantineLabel, settingPrefix } from '../../../../events/names.ts';
import type { Claim, Volume } from '../../kubernetes/objects.ts';
import { edit, setMetadata, type Write } from '../../kubernetes/writes.ts';
import { hasSettings } from '../../settings/effective.ts';
import { isDoomed } from '../claim/doomed.ts';
import { hasOwnerBesideSet } from '../claim/guard.ts';
import { setNameOf, type ClaimFacts } from '../facts.ts';
import { type Terms } from '../terms.ts';
import { isNewlyKept, waiversOn } from './terms.ts';
import {
  claimLabel,
  claimLabelValue,
  copyOfClaim,
  exemptLabel,
  hasLabel,
  isRetainBorrowed,
  lastingPolicyOf,
  policyLabel,
  policyOf,
  purgePolicyOf,
  recordOf,
  volumeRecord,
  type VolumeRecord,
} from './record.ts';
import { safeguardsOf } from './safeguards.ts';

/** What a volume is to be next. */
export type VolumeTarget =
  /** It shows its own policy. A borrowed Retain stays until `isHoldInForce`. */
  | { state: 'protected'; record: VolumeRecord; isHoldInForce?: boolean }
  /** With `claim`, the volume waits for that claim, and otherwise for one of the restore's name. */
  | { state: 'restoring'; record: VolumeRecord; claim?: Claim }
  | { state: 'quarantined' | 'purging'; record: VolumeRecord }
  /** It has no record. An `exempt` one is not held, although its namespace's volumes are. */
  | { state: 'exempt' | 'unmanaged'; reclaimPolicy: string };

/** With one of these, a volume's object lasts until its disk is gone. */
const provisionerFinalizers = [
  'external-provisioner.volume.kubernetes.io/finalizer',
  'kubernetes.io/pv-controller',
];

function policyFor(volume: Volume, target: VolumeTarget): string {
  if (!('record' in target)) return target.reclaimPolicy;
  if (target.state === 'purging') return purgePolicyOf(target.record);
  if (target.state !== 'protected') return 'Retain';
  return target.isHoldInForce ? target.record.reclaimPolicy : policyOf(volume);
}

function claimRefFor(
  volume: Volume,
  target: VolumeTarget,
): NonNullable<Volume['spec']>['claimRef'] {
  const { claimRef } = volume.spec ?? {};
  if (!('record' in target)) return claimRef;
  const { claim, restore } = target.record;
  const to = { apiVersion: 'v1', kind: 'PersistentVolumeClaim', namespace: claim.namespace };
  // Without a UID it waits for that name. Without any claimRef, whichever claim fits could take the disk.
  if (target.state === 'restoring')
    return { ...to, name: restore?.name, uid: target.claim?.metadata.uid };
  // With the UID of a claim that does not exist, an Available volume becomes Released.
  const isFree = !claimRef || (!claimRef.uid && !restore);
  return isFree && target.state === 'quarantined'
    ? { ...to, name: claim.name, uid: claim.uid }
    : claimRef;
}

const noLabels = Object.fromEntries(
  [protectedLabel, quarantineLabel, exemptLabel, claimLabel, policyLabel].map((key) => [
    key,
    undefined,
  ]),
);

function labelsFor(volume: Volume, target: VolumeTarget): Record<string, string | undefined> {
  if (!('record' in target))
    return target.state === 'exempt' ? { [exemptLabel]: volume.spec?.claimRef?.uid } : {};
  const { claim, reclaimPolicy } = target.record;
  const isProtected = target.state === 'protected';
  const showsOwn = isProtected && policyFor(volume, target) === reclaimPolicy;
  return {
    [isProtected ? protectedLabel : quarantineLabel]: claim.namespace,
    [claimLabel]: claimLabelValue(claim.namespace, claim.name),
    [policyLabel]: showsOwn ? undefined : reclaimPolicy,
  };
}

function withFinalizers(volume: Volume, record: VolumeRecord): VolumeRecord {
  const own = volume.metadata.finalizers?.filter((one) => provisionerFinalizers.includes(one));
  return own?.length && policyOf(volume) !== 'Retain' ? { ...record, finalizers: own } : record;
}

function isRebound(volume: Volume, { claim }: VolumeRecord): boolean {
  return hasLabel(volume, quarantineLabel) && claim.uid !== volume.spec?.claimRef?.uid;
}

/**
 * A word that gave up one claim's data is spent once the volume goes to another, whose delete it would
 * make final. So is a `keep=disabled` once a `keep` follows it.
 */
function spentWaivers(volume: Volume, target: VolumeTarget): string[] {
  if (!hasSettings(volume)) return [];
  if (target.state === 'restoring') return waiversOn(volume, target.record);
  const earlier = recordOf(volume);
  if (earlier && isRebound(volume, earlier)) return waiversOn(volume, earlier);
  const record = 'record' in target ? target.record : undefined;
  return record && isNewlyKept(record, earlier)
    ? waiversOn(volume, record).filter((key) => key === 'keep')
    : [];
}

/** The only writer of a volume's policy, labels and record, which always change in one write. */
export function transition(volume: Volume, target: VolumeTarget): Write | undefined {
  const record = 'record' in target ? target.record : undefined;
  const policy = policyFor(volume, target);
  return edit(volume, (draft) => {
    draft.spec = {
      ...draft.spec,
      persistentVolumeReclaimPolicy: policy,
      claimRef: claimRefFor(volume, target),
    };
    for (const [key, value] of Object.entries({ ...noLabels, ...labelsFor(volume, target) }))
      setMetadata(draft, 'labels', key, value);
    for (const key of spentWaivers(volume, target)) {
      setMetadata(draft, 'annotations', settingPrefix + key, undefined);
      setMetadata(draft, 'labels', settingPrefix + key, undefined);
    }
    volumeRecord.write(
      draft,
      record && policy === 'Retain' ? withFinalizers(volume, record) : record,
    );
    // The provisioner adds its finalizer only to a Bound volume. Without it, deleting this one would leak its disk.
    if (target.state === 'purging' && policyOf(volume) === 'Retain' && record?.finalizers)
      draft.metadata.finalizers = [
        ...new Set([...(draft.metadata.finalizers ?? []), ...record.finalizers]),
      ];
  });
}

/** Changes what a record says, where that changes no state. */
export function amend(volume: Volume, record: VolumeRecord): Write | undefined {
  return edit(volume, (draft) => volumeRecord.write(draft, record));
}

/** A set that is gone can no longer say whose the claim is. */
function ownerFor(
  { membership, owner }: ClaimFacts,
  earlier?: VolumeRecord,
): VolumeRecord['owner'] {
  return !membership && earlier?.set ? (earlier.owner ?? owner) : owner;
}

/** A delete that is under way may have taken the other owner off already. */
function hadOwnerFor(facts: ClaimFacts, stored?: VolumeRecord): true | undefined {
  if (hasOwnerBesideSet(facts.claim, setNameOf(facts) ?? stored?.set)) return true;
  return stored?.hadOwner && (!facts.membership || isDoomed(facts) || undefined);
}

/** Another claim, or another mark, starts the record afresh. */
function startOf(claim: Claim, markedAt?: string, earlier?: VolumeRecord): string | undefined {
  const goesOn = earlier?.claim.uid === claim.metadata.uid && earlier.markedAt === markedAt;
  return goesOn ? earlier.at : undefined;
}

/** The record that saves a claim on its volume. It is the one already there while nothing has changed. */
export function recordFor(
  volume: Volume,
  facts: ClaimFacts,
  more: Terms & Partial<Pick<VolumeRecord, 'cause' | 'markedAt' | 'takenWith'>>,
  now: Date,
): VolumeRecord {
  const stored = recordOf(volume);
  // A restored claim has the name, and so the set, of the one before it.
  const earlier = stored?.claim.name === facts.claim.metadata.name ? stored : undefined;
  return {
    version: 1,
    uid: volume.metadata.uid,
    claim: copyOfClaim(facts.claim),
    set: setNameOf(facts) ?? earlier?.set,
    hadOwner: hadOwnerFor(facts, stored),
    owner: ownerFor(facts, earlier),
    safeguards: safeguardsOf(facts, earlier?.safeguards),
    reclaimPolicy: lastingPolicyOf(volume, stored),
    cause: 'deleted',
    at: startOf(facts.claim, more.markedAt, earlier) ?? now.toISOString(),
    finalizers: isRetainBorrowed(volume, stored) ? stored?.finalizers : undefined,
    bornAt: stored?.bornAt,
    ...more,
  };
}
