import fc from 'fast-check';
import { day, hour } from '../../events/duration.ts';
import { isOwnedBy } from '../../functions/shared/kubernetes/objects.ts';
import { isGuarded } from '../../functions/shared/storage/claim/guard.ts';
import { markOf } from '../../functions/shared/storage/claim/records.ts';
import { recordOf } from '../../functions/shared/storage/volume/record.ts';
import {
  ago,
  claimWith,
  collecting,
  holdWith,
  namespaceWith,
  ownerOf,
  patched,
  podWith,
  protecting,
  reconciling,
  revisionWith,
  setWith,
  volumeWith,
} from '../support/claim-scenes.ts';

// What must hold for every decision of the claim chores, over random states of one claim, its set
// and its volume.

const rarely = (...values) =>
  fc.oneof(
    { weight: 7, arbitrary: fc.constant(undefined) },
    { weight: 1, arbitrary: fc.constantFrom(...values) },
  );
const mostly = (arbitrary) => fc.option(arbitrary, { nil: undefined, freq: 4 });
const policy = fc.constantFrom('Retain', 'Delete');
const time = fc.constantFrom(ago(9 * day), ago(9 * day), ago(9 * day), ago(hour));
const cause = fc.constantFrom('unused', 'set-deleted', 'scaled-down', 'replaced');
const flag = rarely('enabled', 'disabled', 'junk');
const ownSettings = fc.record({
  keep: flag,
  paused: flag,
  'collect-claims': rarely('disabled', 'junk'),
});

const pod = podWith('db-1', ['data-db-1']);
const stranger = { apiVersion: 'v1', kind: 'ConfigMap', name: 'other', uid: 'other' };
const claimRef = { namespace: 'shop', name: 'data-db-1', uid: 'claim' };

const scenes = fc
  .record({
    namespace: fc.record({
      'reconcile-claims': fc.constantFrom(undefined, 'enabled', 'guarded', 'junk'),
      'collect-claims': fc.constantFrom(
        undefined,
        'when-deleted,when-scaled',
        'when-unused',
        'when-unused',
      ),
      keep: flag,
      paused: flag,
    }),
    set: fc.option(
      fc.record({
        whenDeleted: policy,
        whenScaled: policy,
        replicas: fc.constantFrom(0, 1, 1, 2),
        settings: ownSettings,
        metadata: fc.record({ deletionTimestamp: rarely(ago(0)) }),
      }),
      { nil: undefined, freq: 2 },
    ),
    claim: mostly(
      fc.record({
        settings: ownSettings,
        ownerReferences: fc.oneof(
          fc.constant([]),
          fc.constantFrom([], [ownerOf(setWith())], [ownerOf(pod)], [stranger]),
        ),
        guard: fc.constantFrom(
          undefined,
          undefined,
          'reconcile-claims',
          'reconcile-claims',
          'teardown',
        ),
        origin: mostly(fc.record({ whenDeleted: policy })),
        deletionTimestamp: rarely(ago(0)),
      }),
    ),
    markedAt: mostly(time),
    wrongCause: fc.oneof(fc.constant(undefined), fc.constant(undefined), cause),
    volume: fc.record({
      policy: fc.constantFrom('Retain', 'Retain', 'Delete'),
      settings: fc.record({ keep: flag }),
      record: mostly(
        fc.record({
          uid: rarely('copied').map((uid) => uid ?? 'volume'),
          reclaimPolicy: policy,
          markedAt: time,
          at: time,
          undoWindow: fc.constant(7 * day),
          windowBy: fc.constant('defaults'),
          restore: rarely({ name: 'data-db-1', at: ago(0) }),
        }),
      ),
    }),
    others: rarely([pod], [revisionWith('revision')]),
  })
  .map(({ markedAt, wrongCause, others = [], ...parts }) => {
    const set = parts.set && setWith(parts.set);
    const evidence = set ? 'scaled-down' : parts.claim?.origin && 'set-deleted';
    const mark = markedAt && {
      since: markedAt,
      cause: wrongCause ?? evidence ?? 'unused',
      set: evidence && 'set-db',
    };
    const claim = parts.claim && claimWith('data-db-1', { ...parts.claim, mark });
    const saved = { ...claimRef, labels: {}, annotations: {}, spec: {} };
    const record = parts.volume.record && { ...parts.volume.record, claim: saved };
    const volume = volumeWith({
      ...parts.volume,
      record,
      claimRef,
      phase: claim ? 'Bound' : 'Released',
    });
    const objects = [namespaceWith(parts.namespace), set, claim, volume, ...others].filter(Boolean);
    // The strongest word on a setting, worked out here without the code under test.
    const says = (key) => {
      const text = parts.claim?.settings[key] ?? parts.set?.settings[key] ?? parts.namespace[key];
      return text !== undefined && text !== 'disabled';
    };
    return { parts, set, claim, volume, objects, says };
  });

/** Checks the actions that `applies` picks, and fails if too few scenes had one to mean anything. */
async function always(deciding, applies, check, among = scenes) {
  let checked = 0;
  const property = fc.asyncProperty(among, async (scene) => {
    for (const action of (await deciding(scene.objects)).actions) {
      if (!applies(action, scene)) continue;
      checked++;
      await check(action, scene);
    }
  });
  await fc.assert(property, { seed: 4, numRuns: 1000 });
  expect(checked).toBeGreaterThan(4);
}

/** The step after the one that keeps the volume, if there is such a step. */
async function collectingOnceKept(objects) {
  const decision = await collecting(objects);
  const { write } = decision.actions.find(({ reason }) => reason === 'VolumeKept') ?? {};
  if (!write) return decision;
  Object.assign(write.object, patched(write));
  return collecting(objects);
}

test('no decision deletes anything but a claim whose volume is Retain with a record for it', () =>
  always(
    collectingOnceKept,
    ({ write }) => write.verb === 'delete',
    ({ write, slot }, { claim, volume, set, objects, says }) => {
      expect(write.object).toBe(claim);
      expect(volume.spec.persistentVolumeReclaimPolicy).toBe('Retain');
      expect(recordOf(volume)).toMatchObject({
        claim: { uid: 'claim' },
        markedAt: markOf(claim).since,
      });
      expect(markOf(claim).since <= ago(day)).toBe(true);
      expect([says('keep'), says('paused'), objects.includes(pod)]).toEqual([false, false, false]);
      expect(set?.spec.replicas ?? 1).toBe(1);
      expect(slot.pool).toBe('quarantine');
    },
  ));

/** The step after those that only note the volume's terms. */
async function protectingOnceNoted(objects) {
  const decision = await protecting([...objects, ...holdWith(null)]);
  const { write } =
    decision.actions.find((one) => one.protects && one.write.object.kind === 'PersistentVolume') ??
    {};
  if (!write) return decision;
  Object.assign(write.object, patched(write));
  return protectingOnceNoted(objects);
}

const isGivingDelete = ({ write }) => write.patch?.spec?.persistentVolumeReclaimPolicy === 'Delete';

test('no decision gives a released volume Delete early, or against keep, Retain or a restore', () =>
  always(
    protectingOnceNoted,
    (action, { claim }) => isGivingDelete(action) && !claim,
    (_, { volume, parts, objects }) => {
      const { reclaimPolicy, at, restore } = recordOf(volume);
      expect([reclaimPolicy, at, restore]).toEqual(['Delete', ago(9 * day), undefined]);
      expect(parts.volume.settings.keep ?? parts.namespace.keep ?? 'disabled').toBe('disabled');
      expect(parts.namespace.paused ?? 'disabled').toBe('disabled');
      expect(objects).not.toContain(pod);
    },
    scenes.filter(({ claim }) => !claim),
  ));

test('no decision gives a volume Delete while another worker could be deleting its claim', () =>
  always(
    protecting,
    (action, { claim }) => isGivingDelete(action) && claim,
    (_, { claim, volume }) => {
      expect(claim.metadata.deletionTimestamp).toBeUndefined();
      if (recordOf(volume).markedAt)
        expect(markOf(claim)?.since).not.toBe(recordOf(volume).markedAt);
    },
  ));

test('no decision adds any owner but the guard', () =>
  always(
    reconciling,
    ({ write }) => write.patch.metadata.ownerReferences,
    ({ write }, { claim }) => {
      const before = claim.metadata.ownerReferences ?? [];
      const added = patched(write).metadata.ownerReferences.filter(
        ({ uid }) => !before.some((owner) => owner.uid === uid),
      );
      expect(added.filter(({ kind }) => kind !== 'Namespace')).toEqual([]);
    },
  ));

test('no decision takes the guard off in guarded mode, or where that would cost the claim', () =>
  always(
    reconciling,
    ({ write }, { claim }) => isGuarded(claim) && !isGuarded(patched(write)),
    ({ write }, { parts, set }) => {
      expect(parts.namespace['reconcile-claims']).not.toBe('guarded');
      const after = patched(write);
      expect(isOwnedBy(after, pod)).toBe(false);
      const isSound = parts.set.whenDeleted === 'Delete' && !parts.set.metadata.deletionTimestamp;
      expect(isSound || !isOwnedBy(after, set)).toBe(true);
    },
    scenes.filter(({ parts, set }) => set && parts.claim?.guard === 'reconcile-claims'),
  ));

test("no decision adds a pod as owner, or removes a stranger's reference", () =>
  always(
    reconciling,
    ({ write }) => write.patch.metadata.ownerReferences !== undefined,
    ({ write }, { claim }) => {
      const after = patched(write);
      expect(isOwnedBy(claim, pod) || !isOwnedBy(after, pod)).toBe(true);
      const other = { metadata: stranger };
      expect(isOwnedBy(after, other)).toBe(isOwnedBy(claim, other));
    },
  ));

test('the three chores together come to rest from any state', async () => {
  const property = fc.asyncProperty(scenes, async (scene) => {
    let objects = [...scene.objects, ...holdWith(null)];
    let actions;
    for (let step = 0; step < 16; step++) {
      actions = (
        await Promise.all([reconciling(objects), collecting(objects), protecting(objects)])
      ).flatMap((decision) => decision.actions);
      if (actions.length === 0) break;
      const { write } = actions[step % actions.length];
      const result = write.verb === 'delete' ? [] : patched(write);
      objects = objects.flatMap((object) => (object === write.object ? result : object));
    }
    expect(actions).toEqual([]);
  });
  await fc.assert(property, { seed: 4, numRuns: 400 });
});
