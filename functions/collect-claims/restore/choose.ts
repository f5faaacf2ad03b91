import { setNamesFor } from '../../shared/storage/claim/membership.ts';
import { restoredRecord } from '../../shared/storage/claim/records.ts';
import type { Cluster } from '../../shared/kubernetes/cluster.ts';
import { groupBy } from '../../shared/kubernetes/group-by.ts';
import {
  describe,
  is,
  isTerminating,
  type Claim,
  type Volume,
} from '../../shared/kubernetes/objects.ts';
import { valueOf } from '../../shared/kubernetes/records.ts';
import {
  copyOfClaim,
  heedingRetain,
  homeOf,
  isPair,
  policyOf,
  recordOf,
  volumeRecord,
  type VolumeRecord,
} from '../../shared/storage/volume/record.ts';

// Which volumes a restore is about.

export class RestoreError extends Error {
  override name = 'RestoreError';
}

export interface Candidate {
  volume: Volume;
  record: VolumeRecord;
}

export interface Restorable {
  namespace: string;
  candidates: Candidate[];
  /** The claims that exist, by name. */
  claims: Map<string, Claim>;
  /** The names of volumes whose records cannot be read. */
  unreadable: string[];
}

/**
 * A volume's record. One that kubetender never saw gets a stand-in, made of its `claimRef` and of
 * the claim if that is still there. Its own policy is Retain, and stays so.
 */
export function recordOrStandIn(volume: Volume, claim?: Claim): VolumeRecord | undefined {
  const { claimRef, accessModes, capacity } = volume.spec ?? {};
  const { namespace, name, uid } = claimRef ?? {};
  const record = recordOf(volume);
  if (volumeRecord.read(volume).state !== 'absent') return record && heedingRetain(volume, record);
  if (!namespace || !name || !uid || policyOf(volume) !== 'Retain') return undefined;
  const spec = { accessModes, resources: { requests: capacity } };
  return {
    version: 1,
    uid: volume.metadata.uid,
    claim:
      claim?.metadata.uid === uid
        ? copyOfClaim(claim)
        : { namespace, name, uid, labels: {}, annotations: {}, spec },
    reclaimPolicy: 'Retain',
    cause: 'deleted',
    at: new Date(volume.status?.lastPhaseTransitionTime ?? 0).toISOString(),
    undoWindow: 0,
  };
}

/** The volumes of a namespace whose claims are gone or going. */
export async function readRestorable(cluster: Cluster, namespace: string): Promise<Restorable> {
  const volumes = await cluster.select('PersistentVolume', { lean: true }, (one) =>
    is('PersistentVolume', one) && (homeOf(one) ?? one.spec?.claimRef?.namespace) === namespace
      ? one
      : undefined,
  );
  const list = await cluster.list('PersistentVolumeClaim', { namespace, lean: true });
  const claims = new Map(list.map((claim) => [claim.metadata.name, claim]));
  const candidates = volumes.flatMap((volume) => {
    const claim = claims.get(volume.spec?.claimRef?.name ?? '');
    const record = recordOrStandIn(volume, claim);
    const isInPlace = claim && isPair(volume, claim) && !isTerminating(claim) && !record?.restore;
    return record?.claim.namespace === namespace && !isInPlace ? [{ volume, record }] : [];
  });
  const unreadable = volumes.filter((one) => volumeRecord.read(one).state === 'unreadable');
  return {
    namespace,
    candidates,
    claims,
    unreadable: unreadable.map(({ metadata }) => metadata.name),
  };
}

/** When it lost its claim, and then when it was made: both only to the second. A claim that is going is the latest. */
function ageOf({ volume: { metadata, status }, record }: Candidate): string {
  const releasedAt =
    status?.phase === 'Bound' ? '9' : (status?.lastPhaseTransitionTime ?? record.at);
  return `${releasedAt} ${metadata.creationTimestamp ?? ''}`;
}

/**
 * Of the volumes of one name, those that a restore may take unasked. One that was cut short goes on
 * with its volume. One that a restore set aside, or passed over, is taken only by name: running the
 * command twice would otherwise swap it back in.
 */
function usualAmong(named: Candidate[], claim: Claim | undefined): Candidate[] {
  const begun = named.filter(({ record }) => record.restore);
  if (begun.length > 0) return begun;
  const restoredAt =
    claim && !isTerminating(claim) ? valueOf(restoredRecord.read(claim))?.at : undefined;
  return named.filter(
    ({ record }) =>
      record.cause !== 'replaced' && !record.purgedAt && !(restoredAt && restoredAt >= record.at),
  );
}

function ambiguity(namespace: string, name: string, named: Candidate[]): RestoreError {
  const lines = named.map(
    ({ volume, record }) => `\n  ${volume.metadata.name}, quarantined ${record.at}`,
  );
  return new RestoreError(
    `Choose a volume of ${namespace}/${name} with --volume:${lines.join('')}`,
  );
}

export function hintFor({ unreadable }: Restorable): string {
  return unreadable.length > 0
    ? `The records on ${unreadable.join(', ')} cannot be read by this version.`
    : '"kubetender claims" lists those that are.';
}

/** The volume for one claim; undefined if the restore has been done already. */
export function chooseOne(
  restorable: Restorable,
  { name, as = name, volume }: { name: string; as?: string; volume?: string },
): Candidate | undefined {
  const { namespace, candidates, claims } = restorable;
  const named = candidates.filter(({ record }) => record.claim.name === name);
  const claim = claims.get(as);
  const [chosen, ...others] = volume
    ? named.filter((one) => one.volume.metadata.name === volume)
    : usualAmong(named, claim);
  if (chosen && others.length === 0) {
    // With two volumes reserved for one name, the binder would choose.
    const other = candidates.find((one) => one !== chosen && one.record.restore?.name === as);
    if (!other) return chosen;
    throw new RestoreError(
      `A restore of ${describe(other.volume)} under this name is unfinished. Finish it first, if need be with --as.`,
    );
  }
  const isDone =
    claim?.status?.phase === 'Bound' &&
    !isTerminating(claim) &&
    restoredRecord.read(claim).state === 'present' &&
    (!volume || claim.spec?.volumeName === volume);
  if (!chosen && isDone) return undefined;
  if (named.length > 0) throw ambiguity(namespace, name, named);
  const why =
    claim && isTerminating(claim)
      ? `It is being deleted: set PersistentVolume ${claim.spec?.volumeName ?? ''} to Retain, then run this again with --replace.`
      : hintFor(restorable);
  throw new RestoreError(`No claim ${name} is quarantined in the namespace ${namespace}. ${why}`);
}

/** For each name, or each of one set's, the latest volume; an error where that cannot be told. */
export function chooseLatest(
  restorable: Restorable,
  set?: string,
): Map<string, Candidate | RestoreError> {
  const { namespace, candidates, claims } = restorable;
  const isWanted = ({ record }: Candidate): boolean =>
    !set || (record.set ? record.set === set : setNamesFor(record.claim.name).includes(set));
  const chosen = new Map<string, Candidate | RestoreError>();
  for (const [name, named] of groupBy(
    candidates.filter(isWanted),
    ({ record }) => record.claim.name,
  )) {
    const [latest, next] = usualAmong(named, claims.get(name)).toSorted((one, other) =>
      ageOf(other).localeCompare(ageOf(one)),
    );
    if (latest)
      chosen.set(
        name,
        next && ageOf(next) === ageOf(latest) ? ambiguity(namespace, name, named) : latest,
      );
  }
  return chosen;
}

/** Whether an earlier restore has brought back any claim, or any of one set's. */
export function hasRestored({ claims }: Restorable, set?: string): boolean {
  return [...claims].some(
    ([name, claim]) =>
      restoredRecord.read(claim).state === 'present' && (!set || setNamesFor(name).includes(set)),
  );
}
