import { isDeepStrictEqual } from 'node:util';
import pMap from 'p-map';
import type { ActionTaken } from '../../../../../events/bus.ts';
import type { Reason } from '../../../../../events/reasons/reasons.ts';
import type { Saved } from '../../../../../functions/shared/copies/entry.ts';
import { kindIdOf } from '../../../../../functions/shared/kubernetes/served.ts';
import { ApiError } from '../../../../../functions/shared/kubernetes/errors.ts';
import {
  describe,
  is,
  isTerminating,
  type Manifest,
  type OwnerReference,
} from '../../../../../functions/shared/kubernetes/objects.ts';
import {
  edit,
  setOwners,
  type MergePatch,
} from '../../../../../functions/shared/kubernetes/writes.ts';
import { actionEntry } from '../../../../../functions/shared/runtime/outcomes.ts';
import type { SessionOptions } from '../../../../../functions/shared/runtime/session.ts';
import {
  retentionOf,
  setNamesFor,
} from '../../../../../functions/shared/storage/claim/membership.ts';
import { disarm } from '../../../../../functions/shared/storage/disarm.ts';
import { RestoreError } from '../choose.ts';
import { keyOf, keyOfObject } from './kinds.ts';
import { manifestOf } from './manifest.ts';
import { haveSameValue } from './objects.ts';
import { isDefaultAccount, type Plan } from './plan.ts';
import { ownersInCopy } from './precautions.ts';
import { finishingPatch, isUnfinished, withoutValues, type Writes } from './write.ts';

// One object on its way back: it is created, and later finished.

export interface Result {
  actions: ActionTaken[];
  /** How many objects and disks have come back. */
  objects: number;
  disks: number;
  /** What the plan did not foresee. */
  failures: string[];
}

export interface Work {
  options: SessionOptions;
  plan: Plan;
  writes: Writes;
  /** Milliseconds. */
  timeout: number;
  result: Result;
  /** The names of the claims whose disks could not be restored. */
  missing: string[];
  /** Those that could not be made. */
  failed: Set<Saved>;
  /** By key: those that were made in this run. */
  made: Map<string, Saved>;
}

const writesAtOnce = 8;

export async function announce(
  { options, result }: Work,
  reason: Reason,
  object: Saved,
  message: string,
): Promise<void> {
  const write = { verb: 'create', object } as const;
  const detail = actionEntry(options, 'protect-objects', { reason, message, write });
  result.actions.push(detail);
  await options.publish?.([{ 'detail-type': 'Action Taken', detail }]);
}

/** One that is refused costs no other. */
export async function forEach(
  work: Work,
  objects: Saved[],
  step: (object: Saved) => Promise<unknown>,
): Promise<void> {
  async function take(object: Saved): Promise<void> {
    try {
      if (!work.options.mustStop?.()) await step(object);
    } catch (error) {
      if (!(error instanceof RestoreError) && !(error instanceof ApiError && error.status !== 401))
        throw error;
      const live = work.plan.live.get(keyOfObject(object)) ?? object;
      work.failed.add(object);
      work.result.failures.push(
        `${describe(object)} is not restored: ${withoutValues(error, object, live)}`,
      );
    }
  }
  await pMap(objects, take, { concurrency: writesAtOnce });
}

/** A controller may have added a pull secret of its own. */
function merged(old: unknown, present: unknown): unknown {
  if (!Array.isArray(old) || !Array.isArray(present)) return present ?? old;
  const isNew = (one: unknown): boolean => !old.some((other) => isDeepStrictEqual(other, one));
  return old.concat(present.filter(isNew));
}

function completeAccount(draft: Saved, { metadata, ...fields }: Manifest): void {
  for (const [field, old] of Object.entries(fields)) draft[field] = merged(old, draft[field]);
  for (const field of ['labels', 'annotations'] as const) {
    if (metadata[field]) draft.metadata[field] = { ...metadata[field], ...draft.metadata[field] };
  }
}

export function manifestFor({ plan, options }: Work, saved: Saved): Manifest {
  const namespace = is('Namespace', saved) ? undefined : plan.source.name;
  const manifest = manifestOf(saved, namespace, options.cluster.now());
  const precaution = plan.precautions.get(saved.metadata.uid);
  if (precaution) disarm(manifest, precaution);
  return manifest;
}

/** They keep its claims from collection, so it has them from the start. Where the plan knew that one is missing, it has taken precautions. */
async function ownersOfSet(work: Work, saved: Saved): Promise<OwnerReference[]> {
  const owners = await ownersNow(work, saved);
  if (owners !== 'later') return owners;
  if (work.plan.precautions.get(saved.metadata.uid)?.lostOwner) return [];
  throw new RestoreError('its owner is not back yet. Run this again once it is.');
}

/**
 * Undefined if another object has taken its name. Kubernetes makes a bare `default` account in every
 * namespace, sooner or later than this does, so that one is taken over and ends the same either way.
 */
async function make(work: Work, saved: Saved): Promise<Saved | undefined> {
  const { writes } = work;
  const manifest = manifestFor(work, saved);
  if (is('StatefulSet', saved)) setOwners(manifest, await ownersOfSet(work, saved));
  const made = await writes.create(manifest);
  if (made ?? !isDefaultAccount(saved)) return made;
  const bare = await writes.get(saved);
  if (!bare || isTerminating(bare)) return undefined;
  const patchFor = (live: Saved): MergePatch | undefined =>
    edit(live, (draft) => completeAccount(draft, manifest))?.patch;
  return writes.patch(bare, patchFor, true);
}

export async function create(work: Work, saved: Saved): Promise<void> {
  const { writes, result } = work;
  const made = await make(work, saved);
  if (!made) {
    const live = await writes.get(saved);
    if (!live || isTerminating(live))
      throw new RestoreError('the old one is still being deleted. Run this again once it is gone.');
    if (is('Secret', saved) && !haveSameValue(saved, live))
      throw new RestoreError(
        'something has just made one with another value. Run this again with --replace.',
      );
    work.made.set(keyOfObject(saved), live);
    return;
  }
  work.made.set(keyOfObject(saved), made);
  result.objects++;
  await announce(work, 'ObjectRestored', made, `${describe(made)} is made again.`);
  if (!saved.metadata.ownerReferences?.length) await finish(work, saved);
}

/** A set under Retain takes its reference off its claims again. */
function letsGo(owner: Saved, saved: Saved): boolean {
  const isItsSet =
    is('PersistentVolumeClaim', saved) &&
    setNamesFor(saved.metadata.name).includes(owner.metadata.name);
  return isItsSet && is('StatefulSet', owner) && retentionOf(owner).whenDeleted === 'Retain';
}

/** `later` if it is still to come back. */
async function ownerNow(
  work: Work,
  saved: Saved,
  owner: OwnerReference,
): Promise<OwnerReference | 'later' | undefined> {
  const { plan, made, writes } = work;
  const key = keyOf(owner, owner.name);
  const isServed = plan.source.served.byId.has(kindIdOf(owner));
  const live =
    made.get(key) ?? (isServed ? await writes.get({ ...owner, metadata: owner }) : undefined);
  if (live && !isTerminating(live))
    return letsGo(live, saved) ? undefined : { ...owner, uid: live.metadata.uid };
  return plan.wanted.some(({ object }) => keyOfObject(object) === key) ? 'later' : undefined;
}

/** All of its owners or none, for with only some it could go sooner than it would have. */
async function ownersNow(work: Work, saved: Saved): Promise<OwnerReference[] | 'later'> {
  const { disowned = [] } = work.plan.precautions.get(saved.metadata.uid) ?? {};
  const due = ownersInCopy(saved).filter((owner) => !disowned.includes(owner));
  const found = await Promise.all(due.map((owner) => ownerNow(work, saved, owner)));
  if (found.includes('later')) return 'later';
  return found.every((owner) => typeof owner === 'object') ? found : [];
}

export async function finish(work: Work, saved: Saved): Promise<void> {
  const key = keyOfObject(saved);
  const known = work.made.get(key) ?? work.plan.live.get(key);
  if (known && !isUnfinished(known)) return;
  const owners = await ownersNow(work, saved);
  if (owners === 'later') return;
  const live = work.made.get(key) ?? (await work.writes.get(saved));
  const done =
    live &&
    (await work.writes.patch(live, (current) =>
      isUnfinished(current) ? finishingPatch(current, saved, owners) : undefined,
    ));
  if (done) work.made.set(key, done);
}
