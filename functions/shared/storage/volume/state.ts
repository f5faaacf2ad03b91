import { day, hour } from '../../../../events/duration.ts';
import { quarantineLabel } from '../../../../events/names.ts';
import { ifKnown } from '../../kubernetes/known.ts';
import { describe, type Volume } from '../../kubernetes/objects.ts';
import { replicasOf } from '../../workloads/workload.ts';
import { isInRange } from '../claim/membership.ts';
import { deployerOf } from '../declarations.ts';
import { withPauseIfLeft } from '../earlier-releases.ts';
import type { VolumeFacts } from '../facts.ts';
import { coverageOf, isCovered, isHoldable, type HoldList } from '../hold/list.ts';
import { listOf } from '../hold/read.ts';
import { askedBy, strongerOf, termsIn, type Terms } from '../terms.ts';
import { isGivenUp, termsOnceGone } from './terms.ts';
import {
  claimFor,
  hasLabel,
  isReleased,
  isRetainedAgain,
  ownPolicyOf,
  policyOf,
  recordOf,
  volumeRecord,
  type VolumeRecord,
} from './record.ts';

/** The one state of a volume that has no claim. Code, docs and output use these words. */
export type VolumeState =
  /** Its claim is gone, and it is yet to be quarantined. */
  | 'held'
  /** Its marked claim is gone, and Kubernetes has not yet released it. */
  | 'releasing'
  | 'quarantined'
  | 'purging'
  | 'restoring'
  /** Someone is binding it by hand, or has. */
  | 'rebinding'
  | 'rebound'
  /** It has no record of its own, and is not held. */
  | 'unmanaged'
  /** Its record cannot be read. */
  | 'unreadable';

/** Its `claimRef` no longer names the claim of its record. */
function afterRebinding(volume: Volume, record: VolumeRecord): VolumeState {
  if (volume.spec?.claimRef?.uid)
    return policyOf(volume) === 'Retain' || isReleased(volume) ? 'rebound' : 'held';
  // A recycled volume loses its claimRef.
  return record.purgedAt ? 'rebound' : 'rebinding';
}

function duringRestore(volume: Volume, { restore, claim }: VolumeRecord): VolumeState {
  const { uid, name, namespace } = volume.spec?.claimRef ?? {};
  const isAnothers = uid && (name !== restore?.name || namespace !== claim.namespace);
  return isAnothers ? 'rebound' : 'restoring';
}

function stateByRecord(volume: Volume, record: VolumeRecord): VolumeState {
  if (record.restore) return duringRestore(volume, record);
  if (volume.spec?.claimRef?.uid !== record.claim.uid) return afterRebinding(volume, record);
  if (!hasLabel(volume, quarantineLabel)) return 'held';
  if (policyOf(volume) !== 'Retain') return isReleased(volume) ? 'purging' : 'held';
  return record.markedAt && !isReleased(volume) ? 'releasing' : 'quarantined';
}

export function volumeStateOf(volume: Volume, list: HoldList): VolumeState {
  if (volumeRecord.read(volume).state === 'unreadable') return 'unreadable';
  const record = recordOf(volume);
  if (record) return stateByRecord(volume, record);
  return isHoldable(volume) && isCovered(volume, list) ? 'held' : 'unmanaged';
}

/** The record of a volume whose claim kubetender never saw. */
function standIn(volume: Volume, namespace: string, terms: Terms, now: Date): VolumeRecord {
  return {
    version: 1,
    uid: volume.metadata.uid,
    claim: claimFor(volume, namespace),
    reclaimPolicy: policyOf(volume),
    cause: 'deleted',
    at: new Date(
      (isReleased(volume) ? volume.status?.lastPhaseTransitionTime : undefined) ?? now,
    ).toISOString(),
    ...terms,
    unseen: true,
  };
}

/** What a held volume takes into quarantine. The hold's list has the terms of a namespace that is gone. */
function recordOfHeld(
  volume: Volume,
  base: VolumeRecord,
  { covering, unseen }: { covering?: Terms; unseen: Terms },
  now: Date,
): VolumeRecord {
  const isSameClaim = base.claim.uid === volume.spec?.claimRef?.uid;
  // What was said of an earlier claim does not shorten the undo of this one.
  const record = isSameClaim
    ? base
    : standIn(volume, base.claim.namespace, strongerOf(termsIn(base), unseen), now);
  const terms = covering?.windowBy === 'defaults' ? { ...covering, undoWindow: 0 } : covering;
  return {
    ...record,
    ...(terms && strongerOf(termsIn(record), terms)),
    at: now.toISOString(),
    takenWith: undefined,
  };
}

/** A claim that outlived its `--replace` by a day has been in use since, and has gone like any other. */
function causeOf(
  volume: Volume,
  { cause, markedAt = '' }: VolumeRecord,
  now: Date,
): VolumeRecord['cause'] {
  const releasedAt = new Date(
    (isReleased(volume) && volume.status?.lastPhaseTransitionTime) || now,
  );
  return cause === 'replaced' && releasedAt.getTime() > Date.parse(markedAt) + day
    ? 'deleted'
    : cause;
}

/** The record that a volume without a claim has by right, whatever it shows or lacks so far. */
export function dueRecordOf(
  {
    volume,
    state,
    sources,
    cluster,
  }: Pick<VolumeFacts, 'volume' | 'state' | 'sources' | 'cluster'>,
  namespace: string,
  now: Date,
): VolumeRecord {
  const stored = recordOf(volume);
  const covering = coverageOf(listOf(cluster.hold), namespace);
  const asked = askedBy(sources).terms;
  const unseen = covering ? strongerOf(asked, covering) : asked;
  const base = stored ?? standIn(volume, namespace, unseen, now);
  const record = state === 'held' ? recordOfHeld(volume, base, { covering, unseen }, now) : base;
  const isClusterPaused = cluster.isPaused === true;
  // A Retain that someone sets calls a purge off, and is the volume's own from then on.
  const isCalledOff = record.purgedAt
    ? policyOf(volume) === 'Retain'
    : isRetainedAgain(volume, record);
  return {
    ...record,
    ...termsOnceGone(
      withPauseIfLeft(volume, record, now),
      { volume, sources, isClusterPaused },
      now,
    ),
    reclaimPolicy:
      state === 'purging' && record.purgedAt ? record.reclaimPolicy : ownPolicyOf(volume, stored),
    cause: causeOf(volume, record, now),
    deployer: record.deployer ?? deployerOf(volume),
    ...(isCalledOff && { purgedAt: undefined, purgeRetained: undefined }),
  };
}

function askingFor({ volume, asking, users, neighbours }: VolumeFacts): string | undefined {
  const claim = asking ?? ifKnown(users)?.waiting.get(volume.metadata.name);
  const veleroRestore = claim?.metadata.labels?.['velero.io/restore-name'];
  if (veleroRestore)
    return `the claim ${claim.metadata.name}, from the Velero restore ${veleroRestore}, waits for it and stays Pending`;
  const elsewhere = ifKnown(neighbours)?.waitingClaim;
  return claim
    ? `the claim ${claim.metadata.name} asks for it`
    : elsewhere && `${describe(elsewhere)} asks for it`;
}

/** Whatever asks for it in a namespace that is being deleted is about to go. But no restore works there, so the window must not run out. */
function demandWhileDeleted(since: string, { undoWindow }: Terms, now: Date): string | undefined {
  const isStuck = Date.parse(since) + Math.min(hour, undoWindow) < now.getTime();
  return isStuck ? 'its namespace is still being deleted, which stops any restore' : undefined;
}

/** Why the old data may be missed right now, as far as its facts have been read. */
export function demandFor(facts: VolumeFacts, now: Date): string | undefined {
  if (isGivenUp(facts.volume)) return undefined;
  const deletedAt = facts.namespace?.metadata.deletionTimestamp;
  return deletedAt ? demandWhileDeleted(deletedAt, facts.record, now) : demandByUsers(facts);
}

function demandByUsers(facts: VolumeFacts): string | undefined {
  const { record, successor, memberships, users } = facts;
  const asking = askingFor(facts);
  if (asking ?? record.cause === 'replaced') return asking;
  if (successor) return 'a new claim has taken its name';
  // A set that came back at 0 replicas is paused. One that had shrunk before has given the claim up.
  const set = memberships.find(
    (one) => isInRange(one) || (replicasOf(one.set) === 0 && record.cause !== 'scaled-down'),
  )?.set;
  const user = set
    ? `StatefulSet ${set.metadata.name}`
    : ifKnown(users)?.byClaim.get(record.claim.name)?.name;
  return user && `${user} asks for it`;
}
