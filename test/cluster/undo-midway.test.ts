import { day } from '../../events/duration.ts';
import { pinImages } from '../../functions/pin-images/chore.ts';
import { placePods } from '../../functions/place-pods/chore.ts';
import { protectClaims } from '../../functions/protect-claims/chore.ts';
import { namespaceRef } from '../../functions/shared/kubernetes/objects.ts';
import { giveUpLease } from '../../infra/cli/operations/relabel/run.ts';
import { podKnobs } from '../../infra/sandbox/kubelet.ts';
import { commands } from '../sim/product.ts';
import { claimTools, later, PV, PVC } from '../support/claims.ts';
import { eventually } from '../support/eventually.ts';
import { relabelScene } from '../support/relabel.ts';
import { useWorld } from '../support/world.ts';

// kubetender acts while something else is half done: a delete, a scale-down, a resize.

const world = useWorld({
  config: {
    chores: ['pin-images', 'reconcile-claims', 'collect-claims', 'place-pods'],
    rollouts: { perCluster: 100 },
  },
});
const tools = claimTools(world);
const { collect, reconcile, createSet, expectDisk, disk: phaseOf } = tools;
const muted = (values = {}) => world.namespace(values, { mute: true });
const gone = (kind, namespace, name) =>
  eventually(async () => expect(await world.get(kind, namespace, name)).toBeUndefined());
const setOf = (namespace) => ({ kind: 'StatefulSet', namespace, name: 'db' });
const generationOf = async (namespace) =>
  (await world.get('StatefulSet', namespace, 'db')).metadata.generation;
const colocate = 'app@topology.kubernetes.io/zone';

async function expectRefusal(args, words) {
  const { code, stdout, stderr } = await world.cli(args);
  expect([code, `${stdout}${stderr}`.replace(/\s+/g, ' ')]).toEqual([
    1,
    expect.stringContaining(words),
  ]);
}

describe('a pod that holds a deleted claim is not restarted', () => {
  const why = 'data-db-0 has been deleted';
  const retain = (volume) =>
    world.patch(PV, '', volume, { spec: { persistentVolumeReclaimPolicy: 'Retain' } });

  async function running(settings) {
    const namespace = await muted(settings);
    const image = `${world.sandbox.registry}/${namespace}/app:1`;
    await world.sandbox.pushImage(image);
    await createSet(namespace, { pod: { image } });
    await world.ready('StatefulSet', namespace, 'db');
    return namespace;
  }

  test.concurrent.each([
    ['pin-images', pinImages, { 'pin-images': 'hold' }],
    ['place-pods', placePods, { colocate }],
  ])('by %s', async (_, chore, settings) => {
    const namespace = await running(settings);
    await world.remove(PVC, namespace, 'data-db-0');
    expect(await world.run(chore, setOf(namespace))).toMatchObject({
      actions: [],
      findings: [{ message: expect.stringContaining(why) }],
    });
    expect(await generationOf(namespace)).toBe(1);
  });

  test.concurrent('by unpin', async () => {
    const namespace = await running({ 'pin-images': 'hold' });
    await world.run(pinImages, setOf(namespace));
    await world.ready('StatefulSet', namespace, 'db');
    await world.remove(PVC, namespace, 'data-db-0');
    await expectRefusal(['unpin', 'sts/db', '-n', namespace], why);
    expect(await generationOf(namespace)).toBe(2);
  });

  test.concurrent.each(['data-db-0', '--all'])(
    'by restore %s --replace, until the disks of its other claims are safe',
    async (what) => {
      const namespace = await muted();
      const [data] = await createSet(namespace, { templates: ['data', 'wal'] });
      const wal = await tools.bound(namespace, 'wal-db-0');
      await world.kubectl(['delete', 'pvc', '-l', 'app=db', '-n', namespace, '--wait=false']);
      await retain(data);
      const restore = ['restore', what, '-n', namespace, '--replace'];
      await expectRefusal(restore, wal);
      expect(await phaseOf(wal)).toBe('Bound/Delete');

      await retain(wal);
      for (const args of [restore, ['restore', '--all', '-n', namespace, '--replace']])
        expect(await world.cli(args)).toMatchObject({ code: 0 });
      for (const [name, volume] of Object.entries({ 'data-db-0': data, 'wal-db-0': wal }))
        expect(await tools.bound(namespace, name)).toBe(volume);
    },
  );
});

describe('the claims that a scale-down has yet to reach keep their undo', () => {
  const ordered = { whenScaled: 'Delete', spec: { podManagementPolicy: 'OrderedReady' } };
  const hold = (namespace, finalizers) =>
    world.patch('Pod', namespace, 'db-2', { metadata: { finalizers } });
  const release = (namespace) => expectRefusal(['claims', '--release', '-n', namespace], 'no undo');

  async function optOut(namespace) {
    const values = { 'protect-claims': 'disabled', 'reconcile-claims': 'disabled' };
    await world.annotate('Namespace', '', namespace, values);
    await collect(namespace);
    await reconcile(namespace);
  }

  async function scalingDown() {
    const namespace = await muted({ 'protect-claims': 'enabled', 'reconcile-claims': 'guarded' });
    const volumes = await createSet(namespace, { ...ordered, replicas: 3 });
    await reconcile(namespace);
    await collect(namespace);
    await hold(namespace, ['example.com/hold']);
    await world.patch('StatefulSet', namespace, 'db', { spec: { replicas: 1 } });
    await eventually(async () =>
      expect((await tools.owners(namespace))['data-db-1']).toContain('Pod'),
    );
    return { namespace, volumes };
  }

  test.concurrent('when they opt out behind the guard', async () => {
    const { namespace, volumes } = await scalingDown();
    await optOut(namespace);
    await expectDisk(volumes[0], 'Bound/Delete');
    expect(await Promise.all(volumes.map(phaseOf))).toEqual([
      'Bound/Delete',
      'Bound/Protected',
      'Bound/Protected',
    ]);
  });

  test.concurrent('against --release, until it is over', async () => {
    const { namespace, volumes } = await scalingDown();
    await release(namespace);
    expect(await phaseOf(volumes[1])).toBe('Bound/Protected');
    await hold(namespace, []);
    await gone('Pod', namespace, 'db-1');
    await eventually(async () => {
      await world.cli(['claims', '--release', '-n', namespace]);
      expect(await Promise.all(volumes.map(phaseOf))).toEqual(Array(3).fill('Bound/Delete'));
    });
  });

  test.concurrent('and an opt-out takes effect once it is over', async () => {
    const { namespace, volumes } = await scalingDown();
    await hold(namespace, []);
    await gone('Pod', namespace, 'db-1');
    await optOut(namespace);
    await eventually(async () => {
      await collect(namespace);
      expect(await Promise.all(volumes.map(phaseOf))).toEqual(Array(3).fill('Bound/Delete'));
    });
  });

  test.concurrent('while it waits for an unready pod', async () => {
    const namespace = await muted({ 'protect-claims': 'enabled' });
    const volumes = await createSet(namespace, { ...ordered, replicas: 2 });
    await collect(namespace);
    await world.patch('Pod', namespace, 'db-0', {
      metadata: { annotations: { [podKnobs.crashLoop]: 'true' } },
    });
    await eventually(async () =>
      expect((await world.get('StatefulSet', namespace, 'db')).status.readyReplicas).toBe(1),
    );
    await world.patch('StatefulSet', namespace, 'db', { spec: { replicas: 1 } });
    await release(namespace);
    await world.remove('Pod', namespace, 'db-0');
    await expectDisk(volumes[1], 'Released/Retain');
  });
});

describe('while a resize has the set deleted', () => {
  /** `data-web-1` is left by a scale-down. Returns its volume. */
  async function interrupted(ofSet, ofNamespace = {}) {
    const options = { storageClassName: 'expandable', whenScaled: 'Retain' };
    const scene = await relabelScene(world, 'StatefulSet', options);
    const { namespace } = scene;
    await world.annotate('Namespace', '', namespace, ofNamespace);
    await world.annotate('StatefulSet', namespace, 'web', ofSet);
    await tools.scale(namespace, 1, 'web');
    await gone('Pod', namespace, 'web-1');
    await collect(namespace);
    const connect = () => ({ cluster: world.admin });
    await commands.resize(
      { set: await scene.ready(), size: '2Gi' },
      {
        config: world.config,
        now: () => new Date(),
        connect,
      },
    );
    await scene.workUpTo('create');
    await giveUpLease(world.admin, scene.key, 'test');
    await gone('StatefulSet', namespace, 'web');
    return { namespace, volume: await tools.bound(namespace, 'data-web-1') };
  }

  test.concurrent("its protection outweighs the namespace's opt-out", async () => {
    const { namespace, volume } = await interrupted(
      { 'protect-claims': 'enabled' },
      { 'protect-claims': 'disabled' },
    );
    await collect(namespace);
    await world.remove(PVC, namespace, 'data-web-1');
    await expectDisk(volume, 'Released/Retain');
  });

  test.concurrent(
    'collect and --release refuse, and the resumed command keeps its policy',
    async () => {
      const { namespace, volume } = await interrupted({ grace: '30d' });
      await expectRefusal(['collect', 'pvc/data-web-1', '-n', namespace], 'resized');
      await expectRefusal(['claims', '--release', '-n', namespace], 'resized');
      expect((await tools.owners(namespace))['data-web-1']).toContain('Namespace');

      expect(await world.cli(['resize', 'sts/web', '-n', namespace])).toMatchObject({ code: 0 });
      const { spec } = await world.get('StatefulSet', namespace, 'web');
      expect(spec.persistentVolumeClaimRetentionPolicy.whenDeleted).toBe('Delete');
      expect(await phaseOf(volume)).toBe('Bound/Delete');
    },
  );
});

test.concurrent.each([{ keep: 'enabled' }, { 'undo-window': '30d' }, { 'undo-window': 'long' }])(
  'an edit of a namespace hands %j to a volume whose claim went unseen',
  async (settings) => {
    const namespace = await muted({ 'protect-claims': 'enabled' });
    const volume = await tools.createClaim(namespace, 'data');
    await collect(namespace);
    await world.remove(PVC, namespace, 'data');
    await gone(PVC, namespace, 'data');
    await world.annotate('Namespace', '', namespace, settings);
    await world.run(protectClaims, namespaceRef(namespace), {}, { isNamespaceEdit: true });

    await world.remove('Namespace', '', namespace);
    await gone('Namespace', '', namespace);
    await collect(namespace);
    await collect(namespace, { now: later(8 * day) });
    expect(await phaseOf(volume)).toBe('Released/Retain');
  },
);

test.concurrent('a resize does not renew a reference that release 0.1.0 added', async () => {
  const { namespace, ready } = await relabelScene(world, 'StatefulSet', {
    storageClassName: 'expandable',
    whenScaled: 'Retain',
    whenDeleted: 'Retain',
    settings: { 'reconcile-claims': 'enabled' },
  });
  await tools.scale(namespace, 1, 'web');
  await gone('Pod', namespace, 'web-1');
  await world.patch('StatefulSet', namespace, 'web', {
    spec: { persistentVolumeClaimRetentionPolicy: { whenDeleted: 'Delete' } },
  });
  const { uid } = (await ready()).metadata;
  await reconcile(namespace);
  const origin = { ...(await tools.state(namespace, 'data-web-1', 'origin')), ownedAt: new Date() };
  await world.patch(PVC, namespace, 'data-web-1', {
    metadata: {
      annotations: { 'state.kubetender.io/origin': JSON.stringify(origin) },
      ownerReferences: [{ apiVersion: 'apps/v1', kind: 'StatefulSet', name: 'web', uid }],
    },
  });
  expect(await world.cli(['resize', 'sts/web', 'data=2Gi', '-n', namespace])).toMatchObject({
    code: 0,
  });
  expect(await tools.owners(namespace)).toEqual({
    'data-web-0': ['StatefulSet'],
    'data-web-1': [],
  });
});

// Last, for it takes the chores' rights away.
test('uninstall restarts no pod that holds a deleted claim', async () => {
  for (const { metadata } of await world.list('ConfigMap', 'kubetender'))
    if (metadata.name.startsWith('relabel-'))
      await world.remove('ConfigMap', 'kubetender', metadata.name);
  const namespace = await muted({ colocate });
  await createSet(namespace);
  await world.ready('StatefulSet', namespace, 'db');
  await world.run(placePods, setOf(namespace));
  await world.ready('StatefulSet', namespace, 'db');
  await world.remove(PVC, namespace, 'data-db-0');
  await expectRefusal(
    ['uninstall', '--yes', '--stack-is-gone'],
    `${namespace}/data-db-0 has been deleted`,
  );
  expect(await generationOf(namespace)).toBe(2);
});
