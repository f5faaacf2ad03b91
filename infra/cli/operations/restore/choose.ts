import { formatDuration } from '../../../../events/duration.ts';
import { groupBy } from '../../../../functions/shared/kubernetes/group-by.ts';
import {
  describe,
  isTerminating,
  type Claim,
  type KubeObject,
  type Volume,
} from '../../../../functions/shared/kubernetes/objects.ts';
import { valueOf } from '../../../../functions/shared/kubernetes/records.ts';
import type { Target } from '../../../../functions/shared/runtime/platform.ts';
import type { Situation } from '../../../../functions/shared/storage/blockers.ts';
import { setNamesFor } from '../../../../functions/shared/storage/claim/membership.ts';
import {
  hasOwnData,
  restoredRecord,
  isRestored,
} from '../../../../functions/shared/storage/claim/restored.ts';
import { rescueOf, rescueWords } from '../../../../functions/shared/storage/claim/rescue.ts';
import { termsOf } from '../../../../functions/shared/storage/claim/terms.ts';
import {
  ownVolumeOf,
  type ClaimFacts,
  type VolumeFacts,
} from '../../../../functions/shared/storage/facts.ts';
import { coverageOf } from '../../../../functions/shared/storage/hold/list.ts';
import { listOf, outlastsClaim } from '../../../../functions/shared/storage/hold/read.ts';
import { readDisks } from '../../../../functions/shared/storage/read.ts';
import type { Terms } from '../../../../functions/shared/storage/terms.ts';
import {
  birthOf,
  isReleased,
  policyOf,
  recordOf,
  volumeRecord,
  type VolumeRecord,
} from '../../../../functions/shared/storage/volume/record.ts';
import { recordFor } from '../../../../functions/shared/storage/volume/transition.ts';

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
  /** The Namespace, if it exists. */
  live?: KubeObject;
  /** When it was read. */
  now: Date;
  candidates: Candidate[];
  /** The claims that exist, by name. */
  claims: Map<string, Claim>;
  /** By the name of each that is being deleted: how to save its disk. */
  rescues: Map<string, string>;
  /** Of the candidates, and of the volumes of the claims that exist. */
  records: VolumeRecord[];
  /** The terms on which the hold's list covers the namespace's volumes, seen or not. */
  listed?: Terms;
  /** The names of volumes whose records cannot be read. */
  unreadable: string[];
}

/** The volume of a claim that is being deleted, or of one that is being restored. */
export function candidateOfClaim(facts: ClaimFacts, context: Situation): Candidate | undefined {
  const volume = ownVolumeOf(facts);
  const record = volume && recordOf(volume);
  if (!volume || volumeRecord.read(volume).state === 'unreadable') return undefined;
  if (record?.restore) return { volume, record };
  if (!isTerminating(facts.claim) || !(record ?? outlastsClaim(volume, facts.cluster.hold)))
    return undefined;
  const terms = termsOf(facts, context);
  return { volume, record: record ?? recordFor(volume, facts, terms, context.now) };
}

/** One that kubetender never saw counts too, if its disk is still there for sure. */
export function isRestorable({ volume, state }: VolumeFacts): boolean {
  if (state !== 'unmanaged') return state !== 'unreadable';
  const isIntact = policyOf(volume) === 'Retain' || !isReleased(volume);
  return volumeRecord.read(volume).state === 'absent' && !!volume.spec?.claimRef?.uid && isIntact;
}

/** The volumes of a namespace whose claims are gone or going. */
export async function readRestorable(
  { cluster, config }: Target,
  namespace: string,
): Promise<Restorable> {
  await cluster.syncClock();
  const context = { config, now: cluster.now() };
  const scope = { namespace, claims: 'all', volumes: 'all' } as const;
  const view = await readDisks(cluster, scope, context, { hold: true });
  const [claims, volumes] = [[...view.claims.values()], [...view.volumes.values()]];
  const candidates = [
    ...volumes.filter(isRestorable),
    ...claims.flatMap((facts) => candidateOfClaim(facts, context) ?? []),
  ];
  const inUse = claims.flatMap((facts) => ownVolumeOf(facts) ?? []);
  return {
    namespace,
    live: view.namespace,
    now: context.now,
    candidates,
    records: [
      ...candidates.map(({ record }) => record),
      ...inUse.flatMap((volume) => recordOf(volume) ?? []),
    ],
    listed: coverageOf(listOf(view.cluster.hold), namespace),
    claims: new Map(claims.map(({ claim }) => [claim.metadata.name, claim])),
    rescues: new Map(
      claims
        .filter(({ claim }) => isTerminating(claim))
        .map((one) => [one.claim.metadata.name, rescueWords(one, rescueOf(one, config))]),
    ),
    unreadable: volumes.flatMap(({ state, volume }) =>
      state === 'unreadable' ? volume.metadata.name : [],
    ),
  };
}

/**
 * Of the volumes of one name, those that a restore may take unasked. One that was cut short goes on
 * with its volume. One that a restore set aside, or passed over, is taken only by name: running the
 * command twice would otherwise swap it back in. So is one that was provisioned for the living claim
 * just as that was bound to another.
 */
function usualAmong(named: Candidate[], claim: Claim | undefined): Candidate[] {
  const begun = named.filter(({ record }) => record.restore);
  if (begun.length > 0) return begun;
  const living = claim && !isTerminating(claim) ? claim : undefined;
  const restoredAt = living && valueOf(restoredRecord.read(living))?.at;
  // Whatever had a restored claim's name went before the restore, however late its quarantine began.
  const restoredName = isRestored(living) && living.metadata.name;
  return named
    .filter(({ record }) => record.cause !== 'replaced' && !record.purgedAt)
    .filter(
      ({ record }) =>
        record.claim.uid !== living?.metadata.uid && record.claim.name !== restoredName,
    )
    .filter(({ record }) => !(restoredAt && restoredAt >= record.at));
}

export function useOf({ volume, record }: Candidate): string {
  const { metadata, status } = volume;
  const from = birthOf({ volume, record });
  const until = status?.phase === 'Released' ? status.lastPhaseTransitionTime : undefined;
  const length = formatDuration(Date.parse(until ?? record.at) - Date.parse(from));
  const remark = record.cause === 'replaced' ? ', when a restore replaced it' : '';
  return `${metadata.name}: in use from ${from}${until ? ` for ${length}, until ${until}` : ' until just now'}${remark}`;
}

/** The newest is usually the empty one that a workload made after the delete, so none is guessed. */
function ambiguity(namespace: string, name: string, named: Candidate[]): string {
  const oldestFirst = named.toSorted((one, other) => birthOf(one).localeCompare(birthOf(other)));
  const lines = oldestFirst.map((one) => `\n  ${useOf(one)}`).join('');
  return `Choose a volume of ${namespace}/${name}, with "kubetender restore ${name} -n ${namespace} --volume NAME":${lines}`;
}

export function hintFor({ unreadable }: Restorable): string {
  return unreadable.length > 0
    ? `The records on ${unreadable.join(', ')} cannot be read by this version.`
    : '"kubetender claims" lists those that are.';
}

function isRestoredOn(claim: Claim | undefined, volume: string | undefined): boolean {
  if (claim?.status?.phase !== 'Bound' || isTerminating(claim)) return false;
  return (
    restoredRecord.read(claim).state === 'present' && (!volume || claim.spec?.volumeName === volume)
  );
}

function nothingToRestore(restorable: Restorable, name: string): string {
  const rescue = restorable.rescues.get(name);
  const why = rescue ? `It is being deleted. ${rescue}` : hintFor(restorable);
  return `No claim ${name} is quarantined in the namespace ${restorable.namespace}. ${why}`;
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
  if (!chosen && isRestoredOn(claim, volume)) return undefined;
  if (!chosen || others.length > 0)
    throw new RestoreError(
      named.length > 0 ? ambiguity(namespace, name, named) : nothingToRestore(restorable, name),
    );
  // With two volumes reserved for one name, the binder would choose.
  const other = candidates.find((one) => one !== chosen && one.record.restore?.name === as);
  if (!other) return chosen;
  throw new RestoreError(
    `A restore of ${describe(other.volume)} under this name is unfinished. Finish it first, if need be with --as.`,
  );
}

export interface Choice {
  /** Each with the name to restore it under. */
  chosen: [name: string, Candidate][];
  /** By the name of a claim that several volumes had: how to choose. */
  ambiguous: Map<string, string>;
  /** By the name of a claim that is left on its newer volume: how to swap it all the same. */
  inUse: Map<string, string>;
}

/** The living claim that has a candidate's name on another volume, unless its restore has begun. */
export function rivalOf({ claims }: Restorable, { volume, record }: Candidate): Claim | undefined {
  const live = claims.get(record.claim.name);
  const isTaken = live && !isTerminating(live) && live.spec?.volumeName !== volume.metadata.name;
  return isTaken && !record.restore ? live : undefined;
}

/** A scale-down, or a replica that was rebuilt on purpose, leaves an old volume that nobody wants back. */
function whyInUse(restorable: Restorable, candidate: Candidate): string | undefined {
  const live = rivalOf(restorable, candidate);
  if (!live || !hasOwnData(live, restorable.now)) return undefined;
  const [{ namespace }, { name }] = [restorable, live.metadata];
  return `${namespace}/${name} is left as it is, for it is on another disk since ${live.metadata.creationTimestamp ?? ''}, which may have data of its own. To swap ${describe(candidate.volume)} in all the same: "kubetender restore ${name} -n ${namespace} --replace"`;
}

/** The volume for each name, or for each of one set's. A claim with data of its own gives way only if it `isNamed`. */
export function chooseAll(
  restorable: Restorable,
  { set, isNamed }: { set?: string; isNamed?: (name: string) => boolean },
): Choice {
  const { namespace, candidates, claims } = restorable;
  const isWanted = ({ record }: Candidate): boolean =>
    !set || (record.set ? record.set === set : setNamesFor(record.claim.name).includes(set));
  const choice: Choice = { chosen: [], ambiguous: new Map(), inUse: new Map() };
  for (const [name, named] of groupBy(
    candidates.filter(isWanted),
    (one) => one.record.claim.name,
  )) {
    const usual = usualAmong(named, claims.get(name));
    const [first, ...others] = usual;
    if (!first) continue;
    const inUse = isNamed?.(name) ? undefined : whyInUse(restorable, first);
    if (others.length > 0) choice.ambiguous.set(name, ambiguity(namespace, name, usual));
    else if (inUse) choice.inUse.set(name, inUse);
    else choice.chosen.push([first.record.restore?.name ?? name, first]);
  }
  return choice;
}

/** Whether an earlier restore has brought back any claim, or any of one set's. */
export function hasRestored({ claims }: Restorable, set?: string): boolean {
  return [...claims].some(
    ([name, claim]) =>
      restoredRecord.read(claim).state === 'present' && (!set || setNamesFor(name).includes(set)),
  );
}
