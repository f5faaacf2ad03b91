import { day } from '../../events/duration.ts';
import { originOf } from '../../functions/shared/storage/claim/origin.ts';
import { claimTools, PVC } from '../support/claims.ts';
import {
  keep,
  optOut,
  protect,
  after,
  reasonsIn,
  useBareCluster,
  withoutHistory,
} from '../support/hold.ts';
import { eventually } from '../support/eventually.ts';
import { pod, workload } from '../support/manifests.ts';

// What a set said of its PVCs outlives it, and what it may have said last is never guessed.

const cluster = useBareCluster();
const { world, cli, succeed, sweep, gone, createClaim, createSet } = cluster;
const { stateOf, expectVolume, isHeld, expectHeld, termsOf, quarantine, expectNoPurge } = cluster;

describe("a deleted set's claims", () => {
  const tools = claimTools(world);
  const atOnce = { grace: '0s' };

  test.concurrent.each([
    ['Retain', 'Bound/Delete'],
    ['Delete', 'Released/Retain'],
  ])('are guarded, and follow a last policy of %s that no sweep saw', async (policy, state) => {
    const namespace = await world.namespace({ ...atOnce, 'reconcile-claims': 'guarded' });
    const [volume] = await createSet(namespace, { whenDeleted: 'Delete' });
    await sweep(namespace);
    await tools.setPolicy(namespace, policy);
    if (policy === 'Retain') await tools.expectOwners(namespace, { 'data-db-0': ['Namespace'] });
    await tools.deleteSet(namespace);
    await world.kubectl(['label', 'pvc/data-db-0', '-n', namespace, 'team=shop']);
    await sweep(namespace);
    await expectVolume(volume, state);
  });

  test.concurrent.each([
    [optOut, protect],
    [{ 'undo-window': '1h' }, protect],
    [{ keep: 'disabled' }, keep],
  ])('do not get back a %j that the set had dropped', async (word, terms) => {
    const namespace = await world.namespace({ ...terms, 'reconcile-claims': 'enabled' });
    const [volume] = await createSet(namespace, { settings: word });
    await sweep(namespace);
    await world.annotate('StatefulSet', namespace, 'db', { [Object.keys(word)[0]]: null });
    await succeed(['protect', namespace, '--claims-only']);
    await tools.deleteSet(namespace);
    await sweep(namespace);
    const { undoWindow, keptBy, ending } = await termsOf(volume);
    expect([undoWindow / day, !!keptBy, ending]).toEqual([7, terms === keep, undefined]);
  });

  test.concurrent.each([optOut, { 'undo-window': '1h' }])(
    'get a later protection in spite of its %j',
    async (word) => {
      const namespace = await world.namespace({ 'reconcile-claims': 'enabled' });
      const [volume] = await createSet(namespace, { settings: word });
      await sweep(namespace);
      await tools.deleteSet(namespace);
      await succeed(['protect', namespace, '--claims-only']);
      await sweep(namespace);
      expect(await termsOf(volume)).toMatchObject({
        undoWindow: 7 * day,
        protectedBy: 'namespace',
      });
    },
  );

  /** The set's second replica is made after the last sweep before its delete. */
  async function unseenReplica(values, settings, propagation?) {
    const namespace = await world.namespace(values);
    await createSet(namespace, { settings });
    await sweep(namespace);
    await tools.scale(namespace, 2);
    const unseen = await cluster.bound(namespace, 'data-db-1');
    await world.remove('StatefulSet', namespace, 'db', propagation);
    await gone('StatefulSet', namespace, 'db');
    await world.kubectl(['delete', 'pods', '--all', '-n', namespace]);
    return { namespace, unseen };
  }

  const unused = { ...atOnce, 'collect-claims': 'when-unused' };
  const deleteFirst = (namespace) => cluster.deleteClaim(namespace, 'data-db-0');
  const release = (namespace) => succeed(['claims', '--release', '-n', namespace]);

  test.concurrent.each([
    ['keep, and a sweep', keep, 'Background', sweep],
    ['keep, and the delete of the others', keep, 'Background', deleteFirst],
    ['keep, and a release', keep, 'Background', release],
    ['an orphan delete', {}, 'Orphan', sweep],
  ])('stay if no sweep saw them, after %s', async (_, settings, propagation, step) => {
    const { namespace, unseen } = await unseenReplica(unused, settings, propagation);
    await step(namespace);
    const other = await createClaim(namespace, 'data-other-1');
    await sweep(namespace);
    await expectVolume(other, 'Released/Retain');
    expect(await stateOf(unseen)).toBe('Bound/Delete');
  });

  test.concurrent('get its window although they were first seen without it', async () => {
    const { namespace, unseen } = await unseenReplica(protect, { 'undo-window': '30d' });
    await sweep(namespace);
    await quarantine(namespace, unseen, 'data-db-1');
    expect(await termsOf(unseen)).toMatchObject({ undoWindow: 30 * day });
  });

  test.concurrent('that its keep had saved from their own setting outlast a release', async () => {
    const namespace = await world.namespace(atOnce);
    const [volume] = await createSet(namespace, { settings: keep });
    await world.annotate(PVC, namespace, 'data-db-0', { 'collect-claims': 'when-unused' });
    await sweep(namespace);
    await tools.deleteSet(namespace);
    await succeed(['claims', '--release', '-n', namespace]);
    await sweep(namespace);
    expect(await stateOf(volume)).toBe('Bound/Delete');
  });

  test.concurrent.each([
    {},
    { 'kubetender.io/paused': 'enabled' },
    { 'helm.sh/resource-policy': 'keep' },
  ])('are no leftovers once something else has mounted them, under %j', async (meanwhile) => {
    const annotate = (annotations) =>
      world.patch(PVC, namespace, 'data-db-1', { metadata: { annotations } });
    const namespace = await world.namespace();
    const [, reused, unused] = await createSet(namespace, { replicas: 3 });
    await tools.scale(namespace, 1);
    await tools.setPolicy(namespace, 'Delete');
    await succeed(['teardown', 'sts/db', '-n', namespace]);
    await world.create(
      workload('Deployment', namespace, 'web', { pod: { claims: ['data-db-1'] } }),
    );
    await annotate(meanwhile);
    await sweep(namespace);
    await succeed(['teardown', 'deploy/web', '-n', namespace]);
    await annotate(Object.fromEntries(Object.keys(meanwhile).map((key) => [key, null])));
    for (const days of [2, 4]) await sweep(namespace, after(days * day));
    await expectVolume(unused, 'Released/Retain');
    expect(await stateOf(reused)).toBe('Bound/Delete');
  });

  test.concurrent(
    'are not collected by a Delete that a setting had made needless to prove',
    async () => {
      const namespace = await world.namespace({
        'reconcile-claims': 'guarded',
        'collect-claims': 'when-deleted',
      });
      const [volume] = await createSet(namespace, { whenDeleted: 'Delete' });
      await sweep(namespace);
      await tools.setPolicy(namespace, 'Retain');
      await tools.deleteSet(namespace);
      expect(reasonsIn(await sweep(namespace))).toContain('OrphanedClaim');
      await world.annotate('Namespace', '', namespace, { 'collect-claims': null });
      await sweep(namespace, after(2 * day));
      expect(await stateOf(volume)).toBe('Bound/Delete');
    },
  );

  test.concurrent(
    'stay after an unseen switch to Retain, although the one that showed it is gone',
    async () => {
      const namespace = await world.namespace({ ...atOnce, 'reconcile-claims': 'enabled' });
      const [, leftover] = await createSet(namespace, { replicas: 2 });
      await tools.scale(namespace, 1);
      await tools.setPolicy(namespace, 'Delete');
      await sweep(namespace);
      await tools.setPolicy(namespace, 'Retain');
      await tools.deleteSet(namespace);
      await world.kubectl(['delete', 'pvc', 'data-db-0', '-n', namespace, '--ignore-not-found']);
      await sweep(namespace);
      expect(await stateOf(leftover)).toBe('Bound/Delete');
    },
  );

  test.concurrent('are not collected by a mark that proved nothing, as one of 0.2', async () => {
    const namespace = await world.namespace({ 'reconcile-claims': 'guarded' });
    const [volume] = await createSet(namespace, { whenDeleted: 'Delete' });
    await sweep(namespace);
    const set = (await world.get('StatefulSet', namespace, 'db')).metadata.uid;
    await tools.setPolicy(namespace, 'Retain');
    await tools.deleteSet(namespace);
    const { uid } = (await world.get(PVC, namespace, 'data-db-0')).metadata;
    const mark = { version: 1, uid, since: new Date().toISOString(), cause: 'set-deleted', set };
    const annotations = { 'state.kubetender.io/orphaned': JSON.stringify(mark) };
    await world.patch(PVC, namespace, 'data-db-0', { metadata: { annotations } });
    await sweep(namespace, after(2 * day));
    expect(await stateOf(volume)).toBe('Bound/Delete');
  });

  test.concurrent('stay if they are guarded, and the history is gone', async () => {
    const namespace = await world.namespace({ ...atOnce, 'reconcile-claims': 'guarded' });
    const [volume] = await createSet(namespace, { whenDeleted: 'Delete' });
    await sweep(namespace);
    await tools.deleteSet(namespace);
    expect(reasonsIn(await sweep(namespace, withoutHistory))).toContain('OrphanedClaim');
    expect(await stateOf(volume)).toBe('Bound/Delete');
  });

  test.concurrent('keep its opt-out, although no chore records it', async () => {
    const config = { chores: ['collect-claims'] };
    const namespace = await world.namespace({ ...atOnce, 'collect-claims': 'when-unused' });
    const [volume] = await createSet(namespace, { settings: { 'collect-claims': 'disabled' } });
    await sweep(namespace, { config });
    await tools.deleteSet(namespace);
    await sweep(namespace, { config });
    expect(await stateOf(volume)).toBe('Bound/Delete');
  });

  test.concurrent('keep its opt-out through a release', async () => {
    const namespace = await world.namespace({ ...atOnce, 'collect-claims': 'when-unused' });
    const optsOut = { 'collect-claims': 'disabled' };
    const [volume] = await createSet(namespace, { settings: optsOut });
    await sweep(namespace);
    await tools.deleteSet(namespace);
    await succeed(['claims', '--release', '-n', namespace]);
    expect(await tools.state(namespace, 'data-db-0', 'origin')).toBeUndefined();
    await sweep(namespace);
    expect(await stateOf(volume)).toBe('Bound/Delete');
  });

  test.concurrent('keep through a release the keep that only their volumes remember', async () => {
    const namespace = await world.namespace(atOnce);
    const [volume] = await createSet(namespace, { settings: keep });
    await sweep(namespace);
    await tools.deleteSet(namespace);
    await world.annotate('Namespace', '', namespace, { 'collect-claims': 'when-unused' });
    await succeed(['claims', '--release', '-n', namespace]);
    await sweep(namespace);
    expect(await stateOf(volume)).toBe('Bound/Delete');
  });

  test.concurrent('keep its keep if they were released just before it went', async () => {
    const namespace = await world.namespace({ ...atOnce, 'collect-claims': 'when-unused' });
    const [volume] = await createSet(namespace, { settings: keep });
    await sweep(namespace);
    await succeed(['claims', '--release', '-n', namespace]);
    await tools.deleteSet(namespace);
    await sweep(namespace);
    expect(await stateOf(volume)).toBe('Bound/Delete');
  });

  test.concurrent('have its keep, also one that was made and deleted unseen', async () => {
    const namespace = await world.namespace(protect);
    await createSet(namespace, { whenDeleted: 'Delete', settings: keep });
    await sweep(namespace);
    await tools.scale(namespace, 2);
    const unseen = await cluster.bound(namespace, 'data-db-1');
    await tools.deleteSet(namespace);
    await Promise.all([0, 1].map((ordinal) => gone(PVC, namespace, `data-db-${ordinal}`)));
    await sweep(namespace);
    expect(await termsOf(unseen)).toMatchObject({ unseen: true, keptBy: 'set' });
  });

  test.concurrent('keep its protection, which only its teardown saw', async () => {
    const namespace = await world.namespace();
    const [volume] = await createSet(namespace, { settings: protect });
    await succeed(['teardown', 'sts/db', '-n', namespace]);
    await expectHeld(volume);
  });

  test.concurrent.each(['Delete', 'Retain'])(
    'have an undo if a %s set went with its owner',
    async (whenDeleted) => {
      const namespace = await world.namespace();
      await world.create(workload('Deployment', namespace, 'operator'));
      const { metadata } = await world.get('Deployment', namespace, 'operator');
      const [volume] = await createSet(namespace, { whenDeleted });
      const owner = {
        apiVersion: 'apps/v1',
        kind: 'Deployment',
        name: 'operator',
        uid: metadata.uid,
      };
      await world.patch('StatefulSet', namespace, 'db', { metadata: { ownerReferences: [owner] } });
      if (whenDeleted === 'Retain') await world.remove(PVC, namespace, 'data-db-0');
      else await tools.expectOwners(namespace, { 'data-db-0': ['StatefulSet'] });
      await succeed(['teardown', 'deploy/operator', '-n', namespace]);
      await gone(PVC, namespace, 'data-db-0');
      await sweep(namespace);
      await expectVolume(volume, 'Released/Retain');
    },
  );
});

test.concurrent("a PVC's own opt-out of collection leaves its owners mended", async () => {
  const tools = claimTools(world);
  const namespace = await world.namespace({ 'collect-claims': 'when-deleted' });
  await createSet(namespace, { replicas: 2, whenDeleted: 'Delete' });
  await world.annotate(PVC, namespace, 'data-db-1', { 'collect-claims': 'disabled' });
  await tools.scale(namespace, 1);
  await tools.setPolicy(namespace, 'Retain');
  await sweep(namespace);
  await tools.expectOwners(namespace, { 'data-db-0': [], 'data-db-1': [] });
});

test.concurrent("a bare pod with a replica's name also ends its deleted set's say", async () => {
  const tools = claimTools(world);
  const namespace = await world.namespace();
  const [, volume] = await createSet(namespace, { replicas: 2 });
  await tools.scale(namespace, 1);
  await tools.setPolicy(namespace, 'Delete');
  await succeed(['teardown', 'sts/db', '-n', namespace]);
  await world.create(pod(namespace, 'db-1', { claims: ['data-db-1'] }));
  await eventually(async () =>
    expect((await world.get('Pod', namespace, 'db-1')).spec.nodeName).toBeDefined(),
  );
  await sweep(namespace);
  await world.kubectl(['delete', 'pod', 'db-1', '-n', namespace]);
  for (const days of [2, 4]) await sweep(namespace, after(days * day));
  expect(await stateOf(volume)).toBe('Bound/Delete');
});

test.concurrent('a mark keeps a longer window that only a pause saw', async () => {
  const namespace = await world.namespace({ 'collect-claims': 'when-unused' });
  const volume = await createClaim(namespace, 'data');
  for (const values of [{}, { paused: 'enabled', 'undo-window': '60d' }]) {
    await world.annotate('Namespace', '', namespace, values);
    await sweep(namespace);
  }
  await world.annotate('Namespace', '', namespace, { paused: null, 'undo-window': null });
  for (const days of [2, 4]) await sweep(namespace, after(days * day));
  expect(await termsOf(volume)).toMatchObject({ undoWindow: 60 * day });
});

test.concurrent("and that window holds for a namespace's teardown too", async () => {
  const namespace = await world.namespace({
    'collect-claims': 'when-unused',
    'undo-window': '60d',
  });
  const volume = await createClaim(namespace, 'data');
  await sweep(namespace);
  await world.annotate('Namespace', '', namespace, { 'undo-window': null });
  await succeed(['teardown', `ns/${namespace}`]);
  await expectVolume(volume, 'Released/Retain');
  expect(await termsOf(volume)).toMatchObject({ undoWindow: 60 * day });
});

test.concurrent("--replace leaves a set's claim as guarded and opted out as it was", async () => {
  const tools = claimTools(world);
  const namespace = await world.namespace({ 'reconcile-claims': 'guarded' });
  const old = await createClaim(namespace, 'data-db-0', { settings: protect });
  await quarantine(namespace, old, 'data-db-0');
  const settings = { 'collect-claims': 'disabled' };
  await createSet(namespace, { whenDeleted: 'Delete', settings });
  await sweep(namespace);
  await succeed(['restore', 'data-db-0', '--replace', '-n', namespace]);
  await tools.deleteSet(namespace);
  await tools.expectOwners(namespace, { 'data-db-0': ['Namespace'] });
  expect(originOf(await world.get(PVC, namespace, 'data-db-0'))).toMatchObject({ settings });
});

test.concurrent(
  'a window that cannot be read and then vanishes from a marked claim takes notice',
  async () => {
    const namespace = await world.namespace({ ...protect, 'collect-claims': 'when-unused' });
    const volume = await createClaim(namespace, 'data');
    for (const window of ['10d', '90 days', null]) {
      await world.annotate(PVC, namespace, 'data', { 'undo-window': window });
      await sweep(namespace);
    }
    expect(await termsOf(volume)).toMatchObject({ keptBy: expect.any(String), ending: {} });
  },
);

describe('a restore', () => {
  async function restoredWithoutSet(ofNamespace, ofSet) {
    const namespace = await world.namespace(ofNamespace);
    const [volume] = await createSet(namespace, { whenDeleted: 'Delete', settings: ofSet });
    await sweep(namespace);
    await expectHeld(volume);
    await world.remove('StatefulSet', namespace, 'db');
    await gone(PVC, namespace, 'data-db-0');
    await succeed(['restore', 'data-db-0', '-n', namespace]);
    await sweep(namespace);
    await sweep(namespace, after(8 * day));
    return volume;
  }

  test.concurrent('outweighs an opt-out that stood before it', async () => {
    expect(await isHeld(await restoredWithoutSet(optOut, protect))).toBe(true);
  });

  test.concurrent('of a set takes no empty PVC for restored', async () => {
    const namespace = await world.namespace(protect);
    const old = await createClaim(namespace, 'data-db-0');
    await quarantine(namespace, old, 'data-db-0');
    await createSet(namespace, { settings: protect });
    await claimTools(world).scale(namespace, 0);
    await claimTools(world).deleteSet(namespace);
    await cli(['restore', `ns/${namespace}`, '--yes']);
    await expectNoPurge(namespace, old);
  });

  test.concurrent("keeps the deleted set's window, which a longer one had hidden", async () => {
    const namespace = await world.namespace(protect);
    const settings = { 'undo-window': '30d' };
    const [volume] = await createSet(namespace, { whenDeleted: 'Delete', settings });
    await sweep(namespace);
    await claimTools(world).deleteSet(namespace);
    await gone(PVC, namespace, 'data-db-0');
    await world.annotate('Namespace', '', namespace, { 'undo-window': '90d' });
    await succeed(['restore', 'data-db-0', '-n', namespace]);
    await world.annotate('Namespace', '', namespace, { 'undo-window': '7d' });
    await sweep(namespace);
    await sweep(namespace, after(100 * day));
    expect(await termsOf(volume)).toMatchObject({ undoWindow: 30 * day, windowBy: 'set' });
  });

  test.concurrent('of a leftover outlasts its release', async () => {
    const namespace = await world.namespace({
      ...protect,
      grace: '0s',
      'reconcile-claims': 'enabled',
    });
    const [, leftover] = await createSet(namespace, { replicas: 2, whenScaled: 'Delete' });
    await sweep(namespace);
    await claimTools(world).scale(namespace, 1);
    await gone(PVC, namespace, 'data-db-1');
    await succeed(['restore', 'data-db-1', '-n', namespace]);
    await succeed(['claims', '--release', 'data-db-1', '-n', namespace]);
    await sweep(namespace);
    expect(await stateOf(leftover)).toMatch(/^Bound/);
    expect(
      (await world.get(PVC, namespace, 'data-db-1')).metadata.deletionTimestamp,
    ).toBeUndefined();
  });

  test.concurrent('keeps the terms of the deleted set', async () => {
    const terms = await termsOf(await restoredWithoutSet({}, { ...keep, 'undo-window': '2d' }));
    expect(terms).toMatchObject({ keptBy: 'set', undoWindow: 2 * day });
    expect(terms.ending).toBeUndefined();
  });
});

// This acts on the whole cluster, and so comes after the others.

test("a pause of the cluster forgets neither a set's opt-out nor a use", async () => {
  const tools = claimTools(world);
  const pause = (paused) => world.annotate('Namespace', '', 'kubetender', { paused });
  const namespace = await world.namespace({ 'collect-claims': 'when-deleted,when-scaled' });
  const [optedOut] = await createSet(namespace, {}, 'gone');
  const [, used] = await createSet(namespace, { replicas: 2 });
  await tools.scale(namespace, 1);
  await sweep(namespace);
  await pause('enabled');
  await world.annotate('StatefulSet', namespace, 'gone', { 'collect-claims': 'disabled' });
  await tools.scale(namespace, 2);
  await sweep(namespace);
  await tools.deleteSet(namespace, 'Background', 'gone');
  await tools.scale(namespace, 1);
  await pause(null);
  await sweep(namespace, after(2 * day));
  expect(await stateOf(used)).toBe('Bound/Delete');
  await sweep(namespace, after(4 * day));
  expect(await stateOf(optedOut)).toBe('Bound/Delete');
});
