import type { Saved } from '../../../../../functions/shared/copies/entry.ts';
import { groupBy } from '../../../../../functions/shared/kubernetes/group-by.ts';
import { isRecord } from '../../../../../functions/shared/kubernetes/json.ts';
import {
  is,
  isTerminating,
  type Claim,
  type StatefulSet,
} from '../../../../../functions/shared/kubernetes/objects.ts';
import {
  isInRange,
  membershipsAmong,
} from '../../../../../functions/shared/storage/claim/membership.ts';
import { isRestored } from '../../../../../functions/shared/storage/claim/restored.ts';
import { uidsOf } from '../../../../../functions/shared/storage/ownership.ts';
import { birthOf } from '../../../../../functions/shared/storage/volume/record.ts';
import { chooseAll, hintFor, rivalOf, useOf, type Candidate, type Restorable } from '../choose.ts';
import { claimNamed, deploysManifests, mayStartPods, stageOf } from './kinds.ts';
import { sizeOf } from './manifest.ts';
import { formerIn, type Choices, type Gone } from './gone.ts';
import type { Chosen } from './objects.ts';
import { isNamed, isSelected } from './only.ts';
import type { Source } from './source.ts';

// Which disks come back, and what must not start without them. It is pure.

export interface DiskPlan {
  volumes: [name: string, Candidate][];
  /** By the claim's name: why its data will not be there. */
  missing: Map<string, string>;
  /** The claims that stay on another disk than they had, in spite of `--replace`. `swap` is the command that changes that. */
  staying: { name: string; swap?: string }[];
  problems: string[];
  notes: string[];
}

function namesIn(value: unknown): string[] {
  if (Array.isArray(value)) return value.flatMap(namesIn);
  if (!isRecord(value)) return [];
  const { claimName } = value;
  return [
    ...(typeof claimName === 'string' ? [claimName] : []),
    ...Object.values(value).flatMap(namesIn),
  ];
}

function isClaimOf(set: StatefulSet, claim: string): boolean {
  return membershipsAmong([set])(claim).some((one) => isInRange(one, sizeOf(set)));
}

/** Tells whether an object's pods would mount a claim: by its own spec, or by what it owned. */
function usageAmong(all: Gone[]): (object: Saved, claim: string) => boolean {
  const byOwner = groupBy(
    all.flatMap(({ object }) =>
      (object.metadata.ownerReferences ?? []).map(({ uid }) => ({ uid, object })),
    ),
    ({ uid }) => uid,
  );
  const mounts = new WeakMap<Saved, string[]>();
  function uses(object: Saved, claim: string, depth = 0): boolean {
    if (is('PersistentVolumeClaim', object)) return object.metadata.name === claim;
    if (!mounts.has(object)) mounts.set(object, namesIn(object.spec));
    if (mounts.get(object)?.includes(claim)) return true;
    if (is('StatefulSet', object) && isClaimOf(object, claim)) return true;
    const owned = depth < 5 ? (byOwner.get(object.metadata.uid) ?? []) : [];
    return owned.some((one) => uses(one.object, claim, depth + 1));
  }
  return (object, claim) => uses(object, claim);
}

/** By object: a claim whose data is missing, and on whose empty successor it would or might start a pod. */
export function heldBack(
  objects: Saved[],
  missing: string[],
  all: Gone[],
  isAskedFor: boolean,
): Map<Saved, string> {
  const uses = usageAmong(all);
  const starters = all.flatMap(({ object }) => (mayStartPods(object) ? object : []));
  // An operator need not own its claims. One that nothing is known to use may be any operator's.
  const unexplained = missing.find((claim) => !starters.some((one) => uses(one, claim)));
  function mightUse(object: Saved): string | undefined {
    if (isAskedFor || stageOf(object) !== 'custom') return undefined;
    return deploysManifests(object) ? missing[0] : unexplained;
  }
  return new Map(
    objects.filter(mayStartPods).flatMap((object) => {
      const claim = missing.find((one) => uses(object, one)) ?? mightUse(object);
      return claim ? [[object, claim] as const] : [];
    }),
  );
}

const claimsIn = (entries: Gone[]): Claim[] =>
  entries.flatMap(({ object }) => (is('PersistentVolumeClaim', object) ? [object] : []));

const claimUidsIn = (entries: Gone[]): Set<string> => uidsOf(claimsIn(entries));

type DiskOfClaim = [claim: string, volume: string];

const volumesOf = (entries: Gone[]): DiskOfClaim[] =>
  claimsIn(entries).flatMap(({ metadata, spec }): DiskOfClaim[] =>
    spec?.volumeName ? [[metadata.name, spec.volumeName]] : [],
  );

const waitingIn = (candidates: Candidate[]): DiskOfClaim[] =>
  candidates.map(({ record, volume }) => [record.claim.name, volume.metadata.name]);

function candidatesFor(
  restorable: Restorable,
  source: Source,
  choices: Choices,
  chosen: Chosen,
): Candidate[] {
  const known = claimUidsIn(chosen.all);
  const wanted = new Map(
    chosen.wanted.flatMap((entry) =>
      is('PersistentVolumeClaim', entry.object) ? [[entry.object.metadata.name, entry]] : [],
    ),
  );
  const uses = usageAmong(chosen.all);
  const starters = chosen.wanted.filter(({ object }) => mayStartPods(object));

  function isWanted({ record }: Candidate): boolean {
    const { name, uid } = record.claim;
    const entry = wanted.get(name);
    // A deleted namespace's last moment tells which of several disks the claim had.
    if (
      entry &&
      (choices.uids.includes(entry.object.metadata.uid) ||
        (entry.isFormer && source.former?.summary.isExact))
    )
      return entry.object.metadata.uid === uid;
    if (starters.some(({ object }) => uses(object, name))) return true;
    const wasCollected = !['deleted', 'set-deleted'].includes(record.cause);
    // The copy may be older than the claim.
    const isKnownOrNew = entry !== undefined || !known.has(uid);
    return !wasCollected && isSelected(choices.only, claimNamed(name)) && isKnownOrNew;
  }
  return restorable.candidates.filter(isWanted);
}

/** A disk of an earlier namespace of the name may be another tenant's. */
function tellsOurs(source: Source, choices: Choices, { all }: Chosen): (one: Candidate) => boolean {
  const known = claimUidsIn(all);
  const since = (formerIn(source, choices) ?? source.own)?.summary.createdAt ?? '';
  return (one) => known.has(one.record.claim.uid) || birthOf(one) >= since;
}

function strangerWords({ volume, record: { claim } }: Candidate): string {
  return `PersistentVolume ${volume.metadata.name} is left out, for it is not known to be this namespace's. If it is: kubetender restore ${claim.name} -n ${claim.namespace} --volume ${volume.metadata.name}`;
}

/** The claims that had a disk, and are asked for or needed. Each has the name of its volume. */
function claimsWithData({ wanted, all }: Chosen, { candidates }: Restorable): Map<string, string> {
  const uses = usageAmong(all);
  const starters = wanted.filter(({ object }) => mayStartPods(object));
  const needed = [...waitingIn(candidates), ...volumesOf(all)].filter(([name]) =>
    starters.some(({ object }) => uses(object, name)),
  );
  return new Map([...needed, ...volumesOf(wanted)]);
}

function lostWords({ namespace, candidates }: Restorable, name: string, volume: string): string {
  const isWaiting = candidates.some((one) => one.volume.metadata.name === volume);
  const state = isWaiting
    ? `may be PersistentVolume ${volume}, which is not known to be this namespace's. If it is, restore it with "kubetender restore ${name} -n ${namespace}"`
    : `is gone: PersistentVolume ${volume} cannot be restored`;
  return `The disk of ${namespace}/${name} ${state}. To go on without its data, create a PVC of that name and run this again.`;
}

/** Why the volume that was chosen for a name cannot have it. */
function conflictOf(restorable: Restorable, candidate: Candidate): string | undefined {
  return rivalOf(restorable, candidate)
    ? `PersistentVolumeClaim ${restorable.namespace}/${candidate.record.claim.name} exists, on another disk than it had. --replace swaps the old one in, and restarts its pods.`
    : undefined;
}

/** The newest volume of a name may be an empty one, which a workload made after an earlier delete. */
function otherVolumeWords(
  { namespace, candidates }: Restorable,
  [name, chosen]: [string, Candidate],
): string[] {
  const others = candidates.filter(
    (one) => one !== chosen && one.record.claim.name === name && !one.record.purgedAt,
  );
  if (others.length === 0) return [];
  return [
    `${name} gets the volume ${useOf(chosen)}.`,
    ...others.map(
      (one) =>
        `It has also had ${useOf(one)}. To swap that in: kubetender restore ${name} -n ${namespace} --replace --volume ${one.volume.metadata.name}`,
    ),
  ];
}

/** Tells the claims that a person has asked for: by name, or with the deleted namespace that they were in. */
function askedFor({ only, uids }: Choices, { wanted }: Chosen): (name: string) => boolean {
  const meant = wanted.filter(
    ({ object, isFormer }) => isFormer || uids.includes(object.metadata.uid),
  );
  const names = new Set(claimsIn(meant).map(({ metadata }) => metadata.name));
  return (name) => names.has(name) || isNamed(only, claimNamed(name));
}

/** The living claims that are on none of their earlier disks, or not on that of the namespace that `--uid` names. */
function onOtherDisks(
  { namespace, claims, candidates }: Restorable,
  { all, wanted }: Chosen,
  isFormerNamed: boolean,
): DiskPlan['staying'] {
  const earlier = groupBy([...waitingIn(candidates), ...volumesOf(all)], ([name]) => name);
  const named = new Map(volumesOf(wanted.filter(({ isFormer }) => isFormer && isFormerNamed)));
  const waiting = new Set(candidates.map(({ record }) => record.claim.name));
  return [...claims].flatMap(([name, claim]) => {
    const [own, meant, disks] = [claim.spec?.volumeName, named.get(name), earlier.get(name)];
    const isBack = meant
      ? meant === own
      : isRestored(claim) || disks?.some(([, one]) => one === own);
    if (!disks || isBack) return [];
    const swap = `kubetender restore ${name} -n ${namespace} --replace${meant ? ` --volume ${meant}` : ''}`;
    return waiting.has(name) ? { name, swap } : { name };
  });
}

/** `refused` says by name why a swap would fail. */
export function planDisks(
  restorable: Restorable,
  source: Source,
  choices: Choices,
  chosen: Chosen,
  refused: Map<string, string>,
): DiskPlan {
  const isOurs = tellsOurs(source, choices, chosen);
  const possible = candidatesFor(restorable, source, choices, chosen);
  const candidates = possible.filter(isOurs);
  const choice = chooseAll({ ...restorable, candidates }, { isNamed: askedFor(choices, chosen) });
  const plan: Omit<DiskPlan, 'staying'> = {
    volumes: [],
    missing: choice.ambiguous,
    problems: [
      ...(restorable.unreadable.length > 0 ? [hintFor(restorable)] : []),
      ...choice.inUse.values(),
    ],
    notes: [
      ...choice.chosen.flatMap((one) => otherVolumeWords(restorable, one)),
      ...possible.filter((one) => !isOurs(one)).map(strangerWords),
    ],
  };
  for (const [name, candidate] of choice.chosen) {
    const conflict = choices.replace ? refused.get(name) : conflictOf(restorable, candidate);
    if (conflict) plan.missing.set(name, conflict);
    else plan.volumes.push([name, candidate]);
  }
  const returning = new Set(plan.volumes.map(([name]) => name));
  const accounted = new Set([...returning, ...plan.missing.keys()]);
  for (const [name, volume] of claimsWithData(chosen, restorable)) {
    const live = restorable.claims.get(name);
    if (!accounted.has(name) && (!live || isTerminating(live)))
      plan.missing.set(name, lostWords(restorable, name, volume));
  }
  const isFormerNamed = choices.uids.some((uid) => uid === source.former?.summary.uid);
  const staying = onOtherDisks(restorable, chosen, isFormerNamed).filter(
    ({ name }) => !returning.has(name),
  );
  return { ...plan, staying };
}
