import { minute } from '../../../../../events/duration.ts';
import { protectObjects } from '../../../../../functions/protect-objects/index.ts';
import type { Chore } from '../../../../../functions/shared/chores/chore.ts';
import { onlyDeleted, type Copy } from '../../../../../functions/shared/copies/copy.ts';
import type { Saved } from '../../../../../functions/shared/copies/entry.ts';
import {
  listParts,
  load,
  partsToWrite,
  shelfOf,
} from '../../../../../functions/shared/copies/store.ts';
import {
  describe,
  namespaceRef,
  type Manifest,
} from '../../../../../functions/shared/kubernetes/objects.ts';
import {
  mergePatchOf,
  type MergePatch,
} from '../../../../../functions/shared/kubernetes/writes.ts';
import type { SessionOptions } from '../../../../../functions/shared/runtime/session.ts';
import { sourcesOf } from '../../../../../functions/shared/settings/effective.ts';
import { askedBy } from '../../../../../functions/shared/storage/terms.ts';
import { isTrueWithin, runUntilDone } from '../../until-done.ts';
import { RestoreError } from '../choose.ts';
import { keyOfObject } from './kinds.ts';
import { manifestOf } from './manifest.ts';
import { haveSameValue, type Chosen } from './objects.ts';
import type { Plan } from './plan.ts';
import { finishingPatch, type Writes } from './write.ts';

// `--replace` for Secrets. Both values are in the stored copy before either is touched.

type Swap = Chosen['changed'][number];

const cannotBePatched = (live: Saved, old: Saved): boolean =>
  live.immutable === true || live.type !== old.type;

/** The Secret may keep its UID, so the value that it loses is stored under one of its own. */
export function asNewer({ live }: Swap, at: string): Saved {
  const uid = `${live.metadata.uid}-${Date.parse(at)}`;
  return { ...live, metadata: { ...live.metadata, uid } };
}

function withBothValues(
  copy: Copy,
  { changed, all, source }: Plan,
  deletedAt: string,
  standing: Swap[],
): Copy {
  const stored = new Set(copy.entries.map(({ object }) => object.metadata.uid));
  const added = changed
    .flatMap((swap) => [
      { object: asNewer(swap, deletedAt), deletedAt },
      { object: swap.old.object, deletedAt: source.own?.summary.readAt ?? deletedAt },
    ])
    .filter(({ object }) => !stored.has(object.metadata.uid));
  // Or a second run would swap the newer value back in.
  const outdone = changed.flatMap((swap) =>
    [
      asNewer(swap, deletedAt),
      ...(cannotBePatched(swap.live, swap.old.object) ? [swap.live] : []),
      ...all.map(({ object }) => object),
    ].filter(
      (one) => keyOfObject(one) === keyOfObject(swap.live) && !haveSameValue(one, swap.old.object),
    ),
  );
  const inUse = [...changed.map(({ old }) => old.object), ...standing.map(({ live }) => live)];
  const taken = new Set(inUse.map(({ metadata }) => metadata.uid));
  const setAside = new Set([...copy.setAside, ...outdone.map(({ metadata }) => metadata.uid)]);
  return {
    ...copy,
    summary: { ...copy.summary, swaps: [...new Set([...(copy.summary.swaps ?? []), deletedAt])] },
    entries: [...copy.entries, ...added],
    setAside: [...setAside].filter((uid) => !taken.has(uid)),
  };
}

/** A namespace without a copy gets one that holds only these Secrets, for its undo window. The Secrets of `standing` have not been deleted. */
export async function keepBothValues(
  options: SessionOptions,
  plan: Plan,
  own: Copy,
  at: string,
  standing: Swap[] = [],
): Promise<void> {
  const { cluster, config } = options;
  const { namespace: name, uid } = own.summary;
  const { undoWindow } = askedBy(sourcesOf(undefined, own.namespace, config)).terms;
  const blank = onlyDeleted({ ...own, summary: { ...own.summary, undoWindow }, entries: [] });
  let isKept = false;
  const keeping: Chore<Manifest[] | undefined> = {
    ...protectObjects,
    resolve: undefined,
    async read() {
      const stored = shelfOf(await listParts(cluster, name)).byUid.get(uid);
      const copy = stored?.current ? await load(cluster, stored.current) : blank;
      return copy && partsToWrite(withBothValues(copy, plan, at, standing), stored);
    },
    decide(parts, { now, memory }) {
      isKept = parts?.length === 0;
      const message = `Kept the newer values of ${name}'s Secrets in its copy.`;
      const protects = memory !== undefined;
      const actions = (parts ?? []).map((object) => {
        const write = { verb: 'create', object } as const;
        return { reason: 'ObjectsCopied', message, write, quiet: true, protects } as const;
      });
      return { actions, findings: [], memory: { version: 1 }, againAt: parts ? undefined : now };
    },
  };
  const waiting = { timeout: minute, stopsAtFinding: true };
  const { findings } = await runUntilDone(keeping, namespaceRef(name), options, waiting);
  const why =
    'The newer values of the Secrets could not be kept in a copy, so the restore stops here.';
  if (!(isKept as boolean))
    throw new RestoreError([why, ...findings.map(({ message }) => message)].join('\n'));
}

/** What it owns stays, for that may be a claim. The garbage collector takes a moment over this. */
async function deleteAlone(
  { cluster }: SessionOptions,
  writes: Writes,
  secret: Saved,
  timeout: number,
): Promise<void> {
  await cluster.write({ verb: 'delete', object: secret, propagation: 'Orphan' });
  const isGone = async (): Promise<boolean> =>
    (await writes.get(secret))?.metadata.uid !== secret.metadata.uid;
  if (!(await isTrueWithin(Math.min(minute, timeout), isGone, 100)))
    throw new RestoreError(
      `${describe(secret)} is still being deleted. Run this again once it is gone.`,
    );
}

/** In place if it can be, so that no operator sees it missing and makes a third value. */
export async function swapValue(
  options: SessionOptions,
  writes: Writes,
  { old, live: planned }: Swap,
  timeout: number,
): Promise<void> {
  const changed = new RestoreError(
    `${describe(planned)} has changed since the plan. Run this again.`,
  );
  const live = await writes.get(planned);
  if (!live || !haveSameValue(live, planned)) throw changed;
  const { data = {}, type } = old.object;
  let swapped: Saved | undefined;
  if (cannotBePatched(live, old.object)) {
    await deleteAlone(options, writes, live, timeout);
    const manifest = manifestOf(live, live.metadata.namespace, options.cluster.now());
    swapped = await writes.create({ ...manifest, data, type });
  } else {
    const patchFor = (current: Saved): MergePatch | undefined =>
      haveSameValue(current, live)
        ? mergePatchOf({ data: current.data ?? {} }, { data })
        : undefined;
    swapped = await writes.patch(live, patchFor, true);
  }
  if (!swapped || !haveSameValue(swapped, old.object)) throw changed;
  const unmanaged = (current: Saved): Saved => ({
    ...current,
    metadata: { ...current.metadata, managedFields: [] },
  });
  await writes.patch(swapped, (current) =>
    finishingPatch(unmanaged(current), live, live.metadata.ownerReferences ?? []),
  );
}
