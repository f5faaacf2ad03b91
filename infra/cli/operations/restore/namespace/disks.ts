import type { Saved } from '../../../../../functions/shared/copies/entry.ts';
import { groupBy } from '../../../../../functions/shared/kubernetes/group-by.ts';
import { isRecord } from '../../../../../functions/shared/kubernetes/json.ts';
import {
  is,
  isTerminating,
  type Claim,
} from '../../../../../functions/shared/kubernetes/objects.ts';
import {
  isInRange,
  membershipsAmong,
} from '../../../../../functions/shared/storage/claim/membership.ts';
import { chooseAll, hintFor, RestoreError, type Candidate, type Restorable } from '../choose.ts';
import { deploysManifests, mayStartPods, stageOf } from './kinds.ts';
import { usesFormer, type Choices, type Chosen, type Gone } from './objects.ts';
import type { Source } from './source.ts';

// Which disks come back, and what must not start without them. It is pure.

export interface DiskPlan {
  volumes: [name: string, Candidate][];
  /** By the claim's name: why its data will not be there. */
  missing: Map<string, string>;
  problems: string[];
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

/** Tells whether an object's pods would mount a claim: by its own spec, or by what it owned. */
export function usageAmong(all: Gone[]): (object: Saved, claim: string) => boolean {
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
    if (
      is('StatefulSet', object) &&
      membershipsAmong([object])(claim).some((one) => isInRange(one))
    )
      return true;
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
  isNamed: boolean,
): Map<Saved, string> {
  const uses = usageAmong(all);
  const starters = all.flatMap(({ object }) => (mayStartPods(object) ? object : []));
  // An operator need not own its claims. One that nothing is known to use may be any operator's.
  const unexplained = missing.find((claim) => !starters.some((one) => uses(one, claim)));
  const suspicion = (object: Saved): string | undefined =>
    isNamed || stageOf(object) !== 'custom'
      ? undefined
      : deploysManifests(object)
        ? missing[0]
        : unexplained;
  return new Map(
    objects.filter(mayStartPods).flatMap((object) => {
      const claim = missing.find((one) => uses(object, one)) ?? suspicion(object);
      return claim ? [[object, claim] as const] : [];
    }),
  );
}

const claimsIn = (entries: Gone[]): Claim[] =>
  entries.flatMap(({ object }) => (is('PersistentVolumeClaim', object) ? [object] : []));

/** A disk of an earlier namespace of the name may be another tenant's. */
function isOurs(
  { volume, record }: Candidate,
  source: Source,
  choices: Choices,
  known: Set<string>,
): boolean {
  const oldest = (usesFormer(source, choices) ? source.former : undefined) ?? source.own;
  const createdAt = volume.metadata.creationTimestamp ?? '';
  return known.has(record.claim.uid) || createdAt >= (oldest?.summary.createdAt ?? '');
}

function candidatesFor(
  restorable: Restorable,
  source: Source,
  choices: Choices,
  chosen: Chosen,
): Candidate[] {
  const known = new Set(claimsIn(chosen.all).map(({ metadata }) => metadata.uid));
  const wanted = new Map(
    chosen.wanted.flatMap((entry) =>
      is('PersistentVolumeClaim', entry.object) ? [[entry.object.metadata.name, entry]] : [],
    ),
  );
  const uses = usageAmong(chosen.all);
  const starters = chosen.wanted.filter(({ object }) => mayStartPods(object));
  const isSelected = (name: string): boolean =>
    choices.only.length === 0 ||
    choices.only.some(({ matches }) =>
      matches({
        apiVersion: 'v1',
        kind: 'PersistentVolumeClaim',
        metadata: { name, uid: '', resourceVersion: '' },
      }),
    );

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
    return !wasCollected && isSelected(name) && (entry !== undefined || !known.has(uid));
  }
  return restorable.candidates.filter(
    (one) => isOurs(one, source, choices, known) && isWanted(one),
  );
}

/** The claims that had a disk, and are asked for or needed. */
function claimsWithData({ wanted, all }: Chosen): Claim[] {
  const uses = usageAmong(all);
  const starters = wanted.filter(({ object }) => mayStartPods(object));
  const needed = claimsIn(all).filter(({ metadata }) =>
    starters.some(({ object }) => uses(object, metadata.name)),
  );
  return [...claimsIn(wanted), ...needed].filter(({ spec }) => spec?.volumeName);
}

export function planDisks(
  restorable: Restorable,
  source: Source,
  choices: Choices & { replace?: boolean },
  chosen: Chosen,
): DiskPlan {
  const { namespace, claims, unreadable } = restorable;
  const candidates = candidatesFor(restorable, source, choices, chosen);
  const plan: DiskPlan = {
    volumes: [],
    missing: new Map(),
    problems: unreadable.length > 0 ? [hintFor(restorable)] : [],
  };
  for (const [name, named] of groupBy(candidates, ({ record }) => record.claim.name)) {
    const [choice] = chooseAll({ ...restorable, candidates: named });
    const live = claims.get(name);
    const isTaken =
      live &&
      !isTerminating(live) &&
      !choices.replace &&
      !named.some(({ record }) => record.restore);
    if (choice instanceof RestoreError) plan.missing.set(name, choice.message);
    else if (choice && isTaken && live.spec?.volumeName !== choice.volume.metadata.name)
      plan.missing.set(
        name,
        `PersistentVolumeClaim ${namespace}/${name} exists, on another disk than it had. --replace swaps the old one in, and restarts its pods.`,
      );
    else if (choice) plan.volumes.push([choice.record.restore?.name ?? name, choice]);
  }
  const accounted = new Set([...plan.volumes.map(([name]) => name), ...plan.missing.keys()]);
  for (const { metadata, spec } of claimsWithData(chosen)) {
    const live = claims.get(metadata.name);
    if (accounted.has(metadata.name) || (live && !isTerminating(live))) continue;
    plan.missing.set(
      metadata.name,
      `The disk of ${namespace}/${metadata.name} is gone: PersistentVolume ${spec?.volumeName ?? ''} cannot be restored. To go on without its data, create a PVC of that name and run this again.`,
    );
  }
  return plan;
}
