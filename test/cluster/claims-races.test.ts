import { namespaceRef } from '../../functions/shared/kubernetes/objects.ts';
import { protectClaims } from '../../functions/protect-claims/chore.ts';
import { collectClaims } from '../../functions/collect-claims/chore.ts';
import { day, hour } from '../../events/duration.ts';
import { edit } from '../../functions/shared/kubernetes/writes.ts';
import { openSession } from '../../functions/shared/runtime/session.ts';
import { addGuard } from '../../functions/shared/storage/claim/guard.ts';
import { restore } from '../../infra/cli/operations/restore/restore.ts';
import { claimTools, later, PV, PVC } from '../support/claims.ts';
import { eventually } from '../support/eventually.ts';
import { beforeWrite, Killed, killedAfter, wasKilled } from '../support/killed.ts';
import { claim, workload } from '../support/manifests.ts';
import { relabelScene } from '../support/relabel.ts';
import { reasonsOf } from '../support/runs.ts';
import { secondVolume } from '../support/storage.ts';
import { useWorld } from '../support/world.ts';

const world = useWorld({ config: { claims: { quarantinesPerHour: 1000 } } });
const tools = claimTools(world);
const { bound, collect, createClaim, createSet, deleteSet, expectDisk, quarantined, reconcile } =
  tools;

const muted = (values) => world.namespace(values, { mute: true });
const unused = { 'collect-claims': 'when-unused', grace: '0s' };
const whenDeleted = { 'collect-claims': 'when-deleted', grace: '0s' };
const afterWindow = { now: later(8 * day) };

function restoreHere(request, cluster = world.admin) {
  const session = openSession({ name: world.name, config: world.config, cluster });
  return restore(session, { name: 'data', timeout: 120_000, ...request });
}

const isClaimDelete = ({ verb, object }) => verb === 'delete' && object.kind === PVC;
const killedAtClaimDelete = (cluster) =>
  beforeWrite(cluster, isClaimDelete, () => Promise.reject(new Killed()));

async function runBoth(namespace) {
  await reconcile(namespace);
  await collect(namespace);
}

/** Collects, and returns what was done that leads to the loss of a volume. */
async function harmDone(namespace, options = {}) {
  const { actions } = await collect(namespace, options);
  return reasonsOf(actions).filter((reason) => /ClaimQuarantined|VolumePurged/.test(reason));
}

async function deleteNamespace(namespace) {
  await world.remove('Namespace', '', namespace);
  await eventually(async () => expect(await world.get('Namespace', '', namespace)).toBeUndefined());
}

describe('what a set said outlives it', () => {
  test.concurrent.each([
    [{ 'collect-claims': 'disabled' }],
    [{ 'collect-claims': 'never', keep: 'enabled' }],
    [{ paused: 'enabled' }],
  ])('%j holds against when-unused on the namespace', async (settings) => {
    const namespace = await muted(unused);
    await createSet(namespace, { settings });
    await runBoth(namespace);
    await deleteSet(namespace);
    expect(await harmDone(namespace)).toEqual([]);
    expect((await reconcile(namespace)).actions).toEqual([]);
  });

  test.concurrent('a claim that a second set took up is not judged by the first', async () => {
    const namespace = await muted(whenDeleted);
    await createSet(namespace, {}, 'a-b');
    await reconcile(namespace);
    await createSet(namespace, { templates: ['data-a'], settings: { keep: 'enabled' } }, 'b');
    await runBoth(namespace);
    await Promise.all(['a-b', 'b'].map((name) => deleteSet(namespace, 'Background', name)));
    expect(await harmDone(namespace)).toEqual([]);
  });

  test.concurrent('one paused claim does not stop the collection of its siblings', async () => {
    const namespace = await muted(whenDeleted);
    await createSet(namespace, { replicas: 2 });
    await reconcile(namespace);
    await world.annotate(PVC, namespace, 'data-db-0', { paused: 'enabled' });
    await world.annotate('StatefulSet', namespace, 'db', { 'undo-window': '9d' });
    await runBoth(namespace);
    await deleteSet(namespace);
    expect(await harmDone(namespace)).toEqual(['ClaimQuarantined']);
  });

  test.concurrent('a misspelt opt-out on the namespace calls the collection off', async () => {
    const namespace = await muted({});
    await createSet(namespace, { settings: whenDeleted });
    await reconcile(namespace);
    await deleteSet(namespace);
    await world.annotate('Namespace', '', namespace, { 'collect-claims': 'off' });
    expect(await harmDone(namespace)).toEqual([]);
    expect(reasonsOf((await reconcile(namespace)).findings)).toEqual(['InvalidSetting']);
  });

  test.concurrent('an orphan delete is noted while another workload is relabelled', async () => {
    const scene = await relabelScene(world, 'Deployment', { settings: whenDeleted });
    const { namespace } = scene;
    await createSet(namespace);
    await reconcile(namespace);
    await scene.begin();
    await deleteSet(namespace, 'Orphan');
    await runBoth(namespace);
    await world.kubectl(['delete', 'pods,controllerrevisions', '-l', 'app=db', '-n', namespace]);
    await scene.work();
    expect(await harmDone(namespace)).toEqual([]);
  });

  test.concurrent('an orphan delete stays noted while a finalizer holds the set', async () => {
    const namespace = await muted(whenDeleted);
    await createSet(namespace);
    const setFinalizers = (finalizers) =>
      world.patch('StatefulSet', namespace, 'db', { metadata: { finalizers } });
    await reconcile(namespace);
    await setFinalizers(['example.com/wait']);
    await world.remove('StatefulSet', namespace, 'db', 'Orphan');
    await eventually(async () => {
      const { metadata } = await world.get('StatefulSet', namespace, 'db');
      expect(metadata.finalizers).toEqual(['example.com/wait']);
    });
    await reconcile(namespace);
    await world.kubectl(['delete', 'pods,controllerrevisions', '--all', '-n', namespace]);
    await reconcile(namespace);
    await setFinalizers(null);
    expect(await harmDone(namespace)).toEqual([]);
  });
});

test.concurrent('guarded mode joins a guard that a teardown put on first', async () => {
  const namespace = await muted({ 'reconcile-claims': 'guarded' });
  await createSet(namespace, { whenDeleted: 'Delete' });
  const home = await world.get('Namespace', '', namespace);
  await eventually(async () => {
    const held = await world.get(PVC, namespace, 'data-db-0');
    await world.admin.write(edit(held, (draft) => addGuard(draft, home, 'teardown')));
  });
  await reconcile(namespace);
  const { holders } = await tools.state(namespace, 'data-db-0', 'guard');
  expect(holders).toEqual(['teardown', 'reconcile-claims']);
});

test.concurrent('a use during a pause starts the grace afresh', async () => {
  const namespace = await muted({ 'collect-claims': 'when-unused' });
  await createClaim(namespace, 'data');
  await collect(namespace);
  await world.annotate('Namespace', '', namespace, { paused: 'enabled' });
  await world.create(
    workload('Deployment', namespace, 'web', { replicas: 0, pod: { claims: ['data'] } }),
  );
  expect((await collect(namespace)).actions).toEqual([]);
  await world.kubectl(['delete', 'deploy/web', '--cascade=foreground', '-n', namespace]);
  await world.annotate('Namespace', '', namespace, { paused: null });
  expect(await harmDone(namespace, { now: later(2 * day) })).toEqual([]);
  expect(await harmDone(namespace, { now: later(4 * day) })).toEqual(['ClaimQuarantined']);
});

describe('a purge', () => {
  test.concurrent.each([[{ keep: 'enabled' }], [{ 'undo-window': '30d' }]])(
    'still obeys %j on a namespace that is deleted and made again',
    async (values) => {
      const { namespace, volume } = await quarantined();
      await world.annotate('Namespace', '', namespace, values);
      await collect(namespace);
      await deleteNamespace(namespace);
      expect(await harmDone(namespace, afterWindow)).toEqual([]);
      await world.namespace({}, { name: namespace });
      expect(await harmDone(namespace, afterWindow)).toEqual([]);

      await world.annotate(PV, '', volume, { keep: 'disabled', 'undo-window': '1d' });
      expect(await harmDone(namespace, afterWindow)).toEqual(['VolumePurged']);
    },
  );

  test.concurrent.each([[{ keep: 'enabled' }], [{ 'undo-window': '30d' }]])(
    'obeys %j on a namespace that was paused until it was deleted',
    async (values) => {
      const { namespace } = await quarantined();
      await world.annotate('Namespace', '', namespace, { ...values, paused: 'enabled' });
      await collect(namespace);
      await deleteNamespace(namespace);
      expect(await harmDone(namespace, afterWindow)).toEqual([]);
      expect(await harmDone(namespace, afterWindow)).toEqual([]);
    },
  );

  test.concurrent('obeys an undo-window that was raised before the claim was deleted', async () => {
    const namespace = await muted(unused);
    const volume = await createClaim(namespace, 'data');
    const cluster = killedAtClaimDelete(world.admin);
    expect(await wasKilled(collect(namespace, { cluster }))).toBe(true);
    await world.annotate(PVC, namespace, 'data', { 'undo-window': '30d' });
    await collect(namespace);
    await expectDisk(volume, 'Released/Retain');
    expect(await harmDone(namespace, afterWindow)).toEqual([]);
  });

  test.concurrent(
    "obeys a namespace's keep that has vanished, until the volume itself says otherwise",
    async () => {
      const { namespace, volume } = await quarantined();
      await world.annotate('Namespace', '', namespace, { keep: 'enabled' });
      await collect(namespace);
      await world.annotate('Namespace', '', namespace, { keep: null });
      expect(await harmDone(namespace, afterWindow)).toEqual([]);
      await world.annotate(PV, '', volume, { keep: 'disabled' });
      expect(await harmDone(namespace, afterWindow)).toEqual(['VolumePurged']);
    },
  );

  test.concurrent('waits for a claim of another name that asks for the volume', async () => {
    const { namespace, volume } = await quarantined();
    await world.create(
      claim(namespace, 'rescue', { settings: { keep: 'enabled' }, spec: { volumeName: volume } }),
    );
    expect(await harmDone(namespace, afterWindow)).toEqual([]);
    await restoreHere({ namespace, as: 'rescue' });
    expect(await bound(namespace, 'rescue')).toBe(volume);
  });

  test.concurrent('waits for a set that came back paused at 0 replicas', async () => {
    const namespace = await muted(whenDeleted);
    const [volume] = await createSet(namespace);
    await reconcile(namespace);
    await deleteSet(namespace);
    await collect(namespace);
    await expectDisk(volume, 'Released/Retain');
    await createSet(namespace, { replicas: 0 });
    expect(reasonsOf((await collect(namespace, afterWindow)).findings)).toEqual([
      'ClaimDeleted',
      'PurgeSuspended',
    ]);
  });

  test.concurrent('leaves a disk that a second volume has imported', async () => {
    const { namespace, volume } = await quarantined();
    await world.create(secondVolume(await world.get(PV, '', volume), `imported-${namespace}`));
    expect(reasonsOf((await collect(namespace, afterWindow)).actions)).toEqual(['VolumeRebound']);
    expect(await tools.disk(volume)).toBe('Released/Retain');
  });

  test.concurrent('reports a volume from a backup, whose record is not its own', async () => {
    const { namespace, volume } = await quarantined();
    const { spec, metadata } = await world.get(PV, '', volume);
    const { labels, annotations } = metadata;
    const name = `backup-${namespace}`;
    await world.create({
      apiVersion: 'v1',
      kind: PV,
      metadata: { name, labels, annotations },
      spec,
    });
    expect((await collect(namespace)).findings).toContainEqual(
      expect.objectContaining({
        reason: 'VolumeRetained',
        object: expect.objectContaining({ name }),
      }),
    );
  });
});

describe('a restore', () => {
  test.concurrent('with --replace does not lead to the purge of a keep claim', async () => {
    const { namespace } = await quarantined();
    const newer = await createClaim(namespace, 'data', { settings: { keep: 'enabled' } });
    await restoreHere({ namespace, replace: true });
    await expectDisk(newer, 'Released/Retain');
    await world.annotate('Namespace', '', namespace, { 'collect-claims': null });
    expect(await harmDone(namespace, afterWindow)).toEqual([]);
  });

  test.concurrent.each([[{ keep: 'enabled' }], [{ 'undo-window': '90 days' }]])(
    'with --replace that is run again obeys %j on the newer claim',
    async (values) => {
      const { namespace } = await quarantined();
      const newer = await createClaim(namespace, 'data');
      await wasKilled(restoreHere({ namespace, replace: true }, killedAtClaimDelete(world.admin)));
      await world.annotate(PVC, namespace, 'data', values);
      await restoreHere({ namespace, replace: true });
      await expectDisk(newer, 'Released/Retain');
      await world.annotate('Namespace', '', namespace, { 'collect-claims': null });
      expect(await harmDone(namespace, afterWindow)).toEqual([]);
    },
  );

  test.concurrent('gives its settings back to a claim that the set made first', async () => {
    const namespace = await muted(whenDeleted);
    const [volume] = await createSet(namespace);
    await world.annotate(PVC, namespace, 'data-db-0', { 'reconcile-claims': 'guarded' });
    await reconcile(namespace);
    await deleteSet(namespace);
    await collect(namespace);
    await expectDisk(volume, 'Released/Retain');
    const overtaken = beforeWrite(
      world.admin,
      ({ verb }) => verb === 'create',
      () => createSet(namespace, { whenDeleted: 'Delete' }),
    );
    await restoreHere({ namespace, name: 'data-db-0' }, overtaken);
    await reconcile(namespace);
    await deleteSet(namespace);
    expect(await tools.owners(namespace)).toEqual({ 'data-db-0': ['Namespace'] });
  });

  test.concurrent('with --replace refuses a workload that would not take the volume', async () => {
    const { namespace } = await quarantined();
    await createClaim(namespace, 'data', { spec: { accessModes: ['ReadWriteOncePod'] } });
    await world.create(workload('Deployment', namespace, 'web', { pod: { claims: ['data'] } }));
    await world.ready('Deployment', namespace, 'web');
    await expect(restoreHere({ namespace, replace: true })).rejects.toThrow('access modes');
  });

  test.concurrent('that is given up for --as leaves the newer volume as it was', async () => {
    const { namespace } = await quarantined();
    const newer = await createClaim(namespace, 'data');
    await world.annotate('Namespace', '', namespace, { 'collect-claims': null });
    const dying = killedAtClaimDelete(world.admin);
    expect(await wasKilled(restoreHere({ namespace, replace: true }, dying))).toBe(true);
    await collect(namespace);
    expect(await tools.disk(newer)).toBe('Bound/Retain');

    await restoreHere({ namespace, as: 'old' });
    expect((await collect(namespace, { now: later(hour) })).findings).toEqual([]);
    expect(await tools.disk(newer)).toBe('Bound/Delete');
  });

  test.concurrent('does not delete a claim whose volume was given back meanwhile', async () => {
    const { namespace } = await quarantined();
    const newer = await createClaim(namespace, 'data');
    await world.annotate('Namespace', '', namespace, { 'collect-claims': null });
    const overtaken = beforeWrite(world.admin, isClaimDelete, async () => {
      await restoreHere({ namespace, as: 'old' });
      await collect(namespace, { now: later(hour) });
    });
    await expect(restoreHere({ namespace, replace: true }, overtaken)).rejects.toThrow(
      'is still bound to',
    );
    expect(await tools.disk(newer)).toBe('Bound/Delete');
  });

  test.concurrent('that is finished by hand under another name ends the quarantine', async () => {
    const { namespace, volume } = await quarantined();
    await wasKilled(restoreHere({ namespace }, killedAfter(world.admin, 1)));
    await world.patch(PV, '', volume, { spec: { claimRef: { name: 'mine' } } });
    await createClaim(namespace, 'mine', {
      settings: { keep: 'enabled' },
      spec: { volumeName: volume },
    });
    const { actions, findings } = await collect(namespace, { now: later(hour) });
    expect([reasonsOf(actions), findings]).toEqual([['VolumeRebound', 'VolumeProtected'], []]);
  });
});

test.concurrent('kubetender claims --all says why each wanted claim stays', async () => {
  const namespace = await muted(unused);
  await createClaim(namespace, 'chart', { annotations: { 'helm.sh/resource-policy': 'keep' } });
  const { stdout } = await world.cli(['claims', '--all', '-n', namespace]);
  expect(stdout).toMatch(/chart +wanted +- +1Gi +unknown .* helm.sh\/resource-policy says to keep/);
});

test('no function has logged an error', () => expect(world.errors).toEqual([]));

test.concurrent(
  'a look that saw a PVC before its mark does not call its quarantine off',
  async () => {
    // With the hold in force, the look has no other write to make first.
    await quarantined();
    const namespace = await world.namespace(
      { 'collect-claims': 'when-unused', grace: '0s' },
      { mute: true },
    );
    const volume = await tools.createClaim(namespace, 'data');
    const { admin } = world;
    const write = (one, options) =>
      one.verb === 'delete' ? Promise.reject(new Error('yet to come')) : admin.write(one, options);
    let overtaking;
    async function get(kind, ...rest) {
      if (kind === PV)
        await (overtaking ??= world
          .run(collectClaims, namespaceRef(namespace), { cluster: { ...admin, write } })
          .catch(String));
      return admin.get(kind, ...rest);
    }
    await world.run(
      protectClaims,
      { kind: PVC, namespace, name: 'data' },
      { cluster: { ...admin, get } },
    );
    expect([await overtaking, await tools.volume(volume)]).toEqual([
      'Error: yet to come',
      'Bound/Retain',
    ]);
  },
);
