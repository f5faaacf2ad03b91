import type { Config } from '../../events/config/config.ts';
import type { Context } from '../shared/chores/chore.ts';
import type { ClaimFacts } from '../shared/storage/facts.ts';
import {
  isInRange,
  membershipsAmong,
  type Membership,
} from '../shared/storage/claim/membership.ts';
import { restoredRecord } from '../shared/storage/claim/records.ts';
import { describe, isTerminating, type Claim, type Volume } from '../shared/kubernetes/objects.ts';
import { valueOf } from '../shared/kubernetes/records.ts';
import { isPaused, sourcesOf } from '../shared/settings/effective.ts';
import {
  isBoundPair,
  policyOf,
  purgePolicyOf,
  quarantineLabel,
  recordOf,
  type VolumeRecord,
} from '../shared/storage/volume/record.ts';
import { isKept, purgeTimeOf } from '../shared/storage/terms.ts';
import { replicasOf } from '../shared/workloads/workload.ts';
import type { View } from './read.ts';

/** The one state of a volume that has a record: `protected`, `quarantined`, `purging`, and the ways between. */
export type VolumeState =
  /** Its claim exists, and the claim's own step decides. */
  | { state: 'protected'; facts: ClaimFacts }
  /** Its claim is gone, and Kubernetes has not yet released it. */
  | { state: 'releasing' }
  /** Without `purgeAt` it is kept for good. `demand` suspends the purge, and says who may miss the data. */
  | { state: 'quarantined'; purgeAt?: Date; demand?: string }
  | { state: 'purging' }
  | { state: 'restoring'; name: string; since: string }
  | { state: 'restored'; facts: ClaimFacts }
  /** Someone is binding it by hand, or has. */
  | { state: 'rebinding' | 'rebound' };

/** Built once for a view, which may have thousands of both claims and volumes. */
const indexes = new WeakMap<
  View['claims'],
  { asking: Map<string | undefined, Claim>; membershipsOf: (name: string) => Membership[] }
>();

function indexOf({ claims, sets }: View): NonNullable<ReturnType<typeof indexes.get>> {
  const index = indexes.get(claims) ?? {
    asking: new Map([...claims.values()].map(({ claim }) => [claim.spec?.volumeName, claim])),
    membershipsOf: membershipsAmong(sets),
  };
  indexes.set(claims, index);
  return index;
}

/** Why the old data may be missed right now. */
function demandFor(volume: Volume, record: VolumeRecord, view: View): string | undefined {
  const { name } = record.claim;
  const { asking, membershipsOf } = indexOf(view);
  const claim = asking.get(volume.metadata.name) ?? view.users?.waiting.get(volume.metadata.name);
  const veleroRestore = claim?.metadata.labels?.['velero.io/restore-name'];
  if (veleroRestore)
    return `the claim ${claim.metadata.name}, from the Velero restore ${veleroRestore}, waits for it and stays Pending`;
  if (claim) return `the claim ${claim.metadata.name} asks for it`;
  const elsewhere = view.waitingClaims.get(volume.metadata.name);
  if (elsewhere) return `${describe(elsewhere)} asks for it`;
  if (record.cause === 'replaced') return undefined;
  const successor = view.claims.get(name)?.claim;
  if (successor) {
    // Whoever restored a claim of this name since then has chosen another volume.
    const restored = valueOf(restoredRecord.read(successor));
    return restored && restored.at >= record.at ? undefined : 'a new claim has taken its name';
  }
  // A set that came back at 0 replicas is paused. One that had shrunk before has given the claim up.
  const set = membershipsOf(name).find(
    (one) => isInRange(one) || (replicasOf(one.set) === 0 && record.cause !== 'scaled-down'),
  )?.set;
  const user = set ? `StatefulSet ${set.metadata.name}` : view.users?.byClaim.get(name)?.name;
  return user && `${user} asks for it`;
}

export function volumeStateOf(
  volume: Volume,
  record: VolumeRecord,
  view: View,
  config: Config,
): VolumeState {
  const { uid, name, namespace } = volume.spec?.claimRef ?? {};
  if (record.restore) {
    if (uid && (name !== record.restore.name || namespace !== record.claim.namespace))
      return { state: 'rebound' };
    const facts = view.claims.get(record.restore.name);
    return facts && isBoundPair(volume, facts.claim)
      ? { state: 'restored', facts }
      : { state: 'restoring', name: record.restore.name, since: record.restore.at };
  }
  // A recycled volume loses its claimRef.
  if (uid !== record.claim.uid)
    return { state: (uid ?? record.purgedAt) ? 'rebound' : 'rebinding' };
  const facts = view.claims.get(record.claim.name);
  if (facts?.claim.metadata.uid === uid) return { state: 'protected', facts };
  if (volume.status?.phase === 'Bound') return { state: 'releasing' };
  if (policyOf(volume) !== 'Retain' && volume.metadata.labels?.[quarantineLabel])
    return { state: 'purging' };

  const isForGood = isKept(volume, record, view.home, config) || isTerminating(volume);
  const purgeAt = isForGood ? undefined : purgeTimeOf(volume, record, view.home, config);
  return { state: 'quarantined', purgeAt, demand: demandFor(volume, record, view) };
}

export function isPurgeDue(volume: Volume, view: View, { config, now }: Context): boolean {
  const record = recordOf(volume);
  if (!record || purgePolicyOf(record) === 'Retain') return false;
  if (isPaused(sourcesOf(volume, view.home, config))) return false;
  const state = volumeStateOf(volume, record, view, config);
  return state.state === 'quarantined' && !state.demand && (state.purgeAt ?? Infinity) <= now;
}

/** Whether its purge was suspended for a demand that the view no longer shows. */
export function isResuming(volume: Volume, view: View, { config }: Context): boolean {
  const record = recordOf(volume);
  const state = record?.suspended && volumeStateOf(volume, record, view, config);
  return state?.state === 'quarantined' && !state.demand;
}
