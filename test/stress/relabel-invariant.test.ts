import { manifestOf, markLabel } from '../../functions/relabel/marks.ts';
import { relabelKinds } from '../../functions/relabel/objects.ts';
import { edit } from '../../functions/shared/kubernetes/writes.ts';
import { teardown } from '../../functions/teardown/chore.ts';
import { teardownRecord } from '../../functions/teardown/record.ts';
import { eventually } from '../support/eventually.ts';
import { beforeWrite } from '../support/killed.ts';
import { pod } from '../support/manifests.ts';
import {
  changes,
  endpointsOf,
  networkPolicy,
  newLabels,
  oldLabels,
  ownerOf,
  relabelScene,
  service,
  watchInvariant,
} from '../support/relabel.ts';
import { useWorld } from '../support/world.ts';

// The function stays out: these tests are the workers.
const world = useWorld({ nodes: 2, intercept: () => undefined });

const rolling = ['Deployment', 'StatefulSet', 'DaemonSet'];

/** A workload with two revisions, a Service, a policy and a ConfigMap that it owns. */
async function busyScene(kind) {
  const scene = await relabelScene(world, kind);
  const { namespace } = scene;
  if (rolling.includes(kind)) {
    await world.patch(kind, namespace, 'web', {
      spec: { template: { metadata: { annotations: { second: 'yes' } } } },
    });
    await scene.ready();
    await eventually(async () => expect(await world.list('Pod', namespace)).toHaveLength(2));
  }
  await world.create(service(namespace, 'web', oldLabels));
  await world.create(
    networkPolicy(namespace, 'web', { podSelector: { matchLabels: { app: 'web' } } }),
  );
  const ownerReferences = [ownerOf(await scene.get())];
  await world.create({
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { name: 'owned', namespace, ownerReferences },
  });
  await endpointsOf(world, namespace, 'web', 2);
  await eventually(async () => {
    const claims = await world.list('PersistentVolumeClaim', namespace);
    expect(claims.filter(({ metadata }) => !metadata.ownerReferences)).toEqual([]);
  });
  return scene;
}

/** The state as it should be afterwards: the same, but for the labels wherever they appear. */
function renamed(state) {
  return JSON.parse(
    JSON.stringify(state)
      .replaceAll('"app":"web"', '"name":"web"')
      .replaceAll('"track":"blue"', '"track":"green"'),
  );
}

async function expectState(scene, state) {
  await scene.ready();
  expect(await scene.journal()).toBeUndefined();
  await eventually(async () => expect(await scene.state()).toEqual(state), 30_000);
}

test.concurrent.each(relabelKinds)(
  'a %s keeps its pods, claims, endpoints and history when the worker is killed after each write',
  async (kind) => {
    const scene = await busyScene(kind);
    const before = await scene.state();
    const violations = await watchInvariant(world, scene.namespace);

    await scene.begin();
    let kills = 0;
    while (await scene.workFor(1)) kills++;

    expect(kills).toBeGreaterThan(20);
    await expectState(scene, renamed(before));
    expect(await violations()).toEqual([]);
    if (!rolling.includes(kind)) return;

    await world.kubectl(['rollout', 'undo', `${kind}/web`, '-n', scene.namespace]);
    const { template } = (await scene.ready()).spec;
    expect(template.metadata.labels).toEqual(newLabels);
    expect(template.metadata.annotations.second).toBeUndefined();
  },
);

// Every write of every kind takes minutes. By default the kinds take turns.
const stride = process.env.KUBETENDER_EXHAUSTIVE ? 1 : 2 * relabelKinds.length;

test.concurrent.each(relabelKinds)(
  'a %s is as it was when the relabel is killed after a write and aborted',
  async (kind) => {
    const scene = await busyScene(kind);
    const before = await scene.state();
    const violations = await watchInvariant(world, scene.namespace);

    for (let writes = 1 + ((2 * relabelKinds.indexOf(kind)) % stride); ; writes += stride) {
      await scene.begin();
      await scene.workFor(writes);
      if (!(await scene.journal())) break;
      expect(await scene.work({ order: 'abort' })).toMatchObject({
        ending: 'closed',
        findings: [],
      });
      await expectState(scene, before);
    }
    await expectState(scene, renamed(before));
    expect(await violations()).toEqual([]);
  },
  1_800_000,
);

test.concurrent.each(['Deployment', 'StatefulSet'])(
  'the rollback of a %s can itself be killed after each write',
  async (kind) => {
    const scene = await busyScene(kind);
    const before = await scene.state();
    const violations = await watchInvariant(world, scene.namespace);

    await scene.begin();
    // All is done but deleting the journal, which leaves the most to undo.
    await scene.workUpTo(undefined);
    while (await scene.workFor(1, { order: 'abort' }));

    await expectState(scene, before);
    expect(await violations()).toEqual([]);
  },
);

test.concurrent.each(relabelKinds)(
  'a %s is safe even from two workers that both believe they hold the lease',
  async (kind) => {
    const scene = await busyScene(kind);
    const before = await scene.state();
    const violations = await watchInvariant(world, scene.namespace);

    await scene.begin(changes);
    const runs = await Promise.all([scene.work(), scene.work()]);

    expect(runs.map(({ ending }) => ending)).toEqual(['closed', 'closed']);
    await expectState(scene, renamed(before));
    expect(await violations()).toEqual([]);
  },
);

test.concurrent(
  'a second worker writes nothing until the lease of the first has expired',
  async () => {
    const scene = await relabelScene(world, 'ReplicaSet');
    await scene.begin(changes, { holder: 'first' });

    let looks = 0;
    const early = await scene.work({ holder: 'second', mustStop: () => ++looks > 6 });
    expect(early).toMatchObject({ ending: 'left', actions: [] });

    const late = await scene.work({ holder: 'second', now: () => new Date(Date.now() + 21_000) });
    expect(late.ending).toBe('closed');
    expect((await scene.get()).spec.selector.matchLabels).toEqual(newLabels);
  },
);

test.concurrent.each([
  ['Retain', 'Retain'],
  ['Delete', 'Retain'],
  ['Retain', 'Delete'],
])(
  'claims without a pod keep their volume and owner under whenDeleted %s, whenScaled %s',
  async (whenDeleted, whenScaled) => {
    const scene = await relabelScene(world, 'StatefulSet', { whenDeleted, whenScaled: 'Retain' });
    const claim = () => world.get('PersistentVolumeClaim', scene.namespace, 'data-web-1');
    await eventually(async () =>
      expect('ownerReferences' in (await claim()).metadata).toBe(whenDeleted === 'Delete'),
    );
    await world.patch('StatefulSet', scene.namespace, 'web', { spec: { replicas: 1 } });
    await scene.ready();
    await world.patch('StatefulSet', scene.namespace, 'web', {
      spec: { persistentVolumeClaimRetentionPolicy: { whenScaled } },
    });
    await scene.ready();
    const before = await scene.state();

    await scene.begin();
    await scene.work();

    expect(before).toHaveProperty(['PersistentVolumeClaim/data-web-1']);
    await expectState(scene, renamed(before));
  },
);

test.concurrent(
  'the invariant holds when a revision differs from the current one only in a removed label',
  async () => {
    const scene = await relabelScene(world, 'Deployment');
    await world.patch('Deployment', scene.namespace, 'web', {
      spec: { template: { metadata: { labels: { tier: 'front' } } } },
    });
    await scene.ready();
    await eventually(async () => expect(await world.list('Pod', scene.namespace)).toHaveLength(2));
    const violations = await watchInvariant(world, scene.namespace);

    const { findings } = await scene.begin(['tier-']);
    await scene.work();
    await scene.ready();

    expect(findings).toMatchObject([{ reason: 'RevisionMerged' }]);
    expect(await world.list('ReplicaSet', scene.namespace)).toHaveLength(1);
    expect(await violations()).toEqual([]);
  },
);

test.concurrent(
  'a revision that a stalled worker creates during a rollback is taken away again',
  async () => {
    const scene = await relabelScene(world, 'StatefulSet');
    const before = await scene.state();
    const violations = await watchInvariant(world, scene.namespace);
    const { plan } = await scene.begin();
    await scene.workUpTo('create');
    await scene.workFor(1, { order: 'abort' });
    await scene.workUpTo('create');

    await world.create(manifestOf(plan.revisions[0].after, plan, 'after'));
    await scene.work();

    await expectState(scene, before);
    expect(await violations()).toEqual([]);
  },
);

test.concurrent(
  'an evicted pod, a pod with labels of its own and a paused rollout come through',
  async () => {
    const scene = await relabelScene(world, 'Deployment');
    const { namespace } = scene;
    const [evicted, odd] = await world.list('Pod', namespace);
    await world.kubectl([
      'patch',
      'pod',
      evicted.metadata.name,
      '-n',
      namespace,
      '--subresource=status',
      '-p',
      '{"status":{"phase":"Failed"}}',
    ]);
    await world.patch('Pod', namespace, odd.metadata.name, {
      metadata: { labels: { name: 'odd' } },
    });
    await eventually(async () => expect(await world.list('Pod', namespace)).toHaveLength(3));
    await world.patch('Deployment', namespace, 'web', { spec: { paused: true } });
    await scene.ready();
    const violations = await watchInvariant(world, namespace);
    const metadataOf = async ({ metadata }) =>
      (await world.get('Pod', namespace, metadata.name)).metadata;

    await eventually(() => scene.begin());
    await scene.workUpTo('release');
    expect((await metadataOf(odd)).labels).toMatchObject(newLabels);
    await scene.work({ order: 'abort' });

    const [revision] = await world.list('ReplicaSet', namespace);
    expect((await metadataOf(odd)).labels).toMatchObject({ ...oldLabels, name: 'odd' });
    expect((await metadataOf(evicted)).ownerReferences).toMatchObject([
      { uid: revision.metadata.uid },
    ]);
    expect(await violations()).toEqual([]);
  },
);

test.concurrent('the watch notices what relabelling by hand does', async () => {
  const scene = await busyScene('ReplicaSet');
  const violations = await watchInvariant(world, scene.namespace);
  await world.kubectl(['label', 'pods', '--all', 'app-', '-n', scene.namespace]);
  await eventually(async () => expect(await world.list('Pod', scene.namespace)).toHaveLength(4));
  expect((await violations()).join('\n')).toMatch(/left its policy.*ADDED/s);
});

test.concurrent("a bare pod that has a StatefulSet's labels is none of its pods", async () => {
  const scene = await relabelScene(world, 'StatefulSet');
  const client = pod(scene.namespace, 'client');
  await world.create({ ...client, metadata: { ...client.metadata, labels: oldLabels } });
  await scene.begin();
  await scene.workUpTo('create');
  const { metadata } = await world.get('Pod', scene.namespace, 'client');
  expect([metadata.labels, metadata.ownerReferences]).toEqual([oldLabels, undefined]);
  expect((await scene.work()).ending).toBe('closed');
});

test.concurrent('a worker that stalls before its delete does not outdo an abort', async () => {
  const scene = await relabelScene(world, 'Deployment');
  const before = await scene.state();
  const { metadata } = await scene.get();
  await scene.begin();
  const abort = () =>
    scene.work({ holder: 'second', order: 'abort', now: () => new Date(Date.now() + 21_000) });
  await scene.work({ cluster: beforeWrite(world.admin, ({ verb }) => verb === 'delete', abort) });

  const after = (await scene.get())?.metadata;
  expect([after?.uid, after?.deletionTimestamp]).toEqual([metadata.uid, undefined]);
  await expectState(scene, before);
});

test.concurrent('a pod that an earlier relabel left marked is kept, and freed', async () => {
  const scene = await relabelScene(world, 'ReplicaSet');
  const before = await scene.state();
  const [{ metadata }] = await world.list('Pod', scene.namespace);
  const labels = { [markLabel]: 'earlier' };
  await world.patch('Pod', scene.namespace, metadata.name, { metadata: { labels } });
  await scene.begin();
  await scene.work();
  await scene.ready();
  expect(await scene.state()).toEqual(renamed(before));
});

test.concurrent('an abort does not bring back a workload that its user deleted', async () => {
  const scene = await relabelScene(world, 'ReplicaSet');
  await scene.begin();
  await world.remove('ReplicaSet', scene.namespace, 'web');
  await scene.work({ order: 'abort' });
  expect(await scene.get()).toBeUndefined();
});

test.concurrent('a teardown that is under way can still be cancelled afterwards', async () => {
  const scene = await relabelScene(world, 'Deployment', { replicas: 0 });
  const key = { kind: 'Deployment', namespace: scene.namespace, name: 'web' };
  const stop = { phase: 'stopping', by: 'setting', since: new Date().toISOString(), replicas: 2 };
  const { uid } = (await scene.get()).metadata;
  await world.admin.write(
    edit(await scene.get(), (draft) => teardownRecord.write(draft, { version: 1, uid, stop })),
  );
  await scene.ready();
  await scene.begin();
  await scene.work();
  await world.run(teardown, key);
  expect((await scene.get()).spec.replicas).toBe(2);
});

test.concurrent.each(['resumed', 'aborted'])(
  'a Retain that is patched in once the set is made again stays when the work is %s',
  async (how) => {
    const scene = await relabelScene(world, 'StatefulSet');
    await scene.begin();
    await scene.workUpTo('release');
    const spec = { persistentVolumeClaimRetentionPolicy: { whenDeleted: 'Retain' } };
    await world.patch('StatefulSet', scene.namespace, 'web', { spec });
    await scene.work({ order: how === 'aborted' ? 'abort' : undefined });
    expect((await scene.get()).spec.persistentVolumeClaimRetentionPolicy).toEqual({
      whenDeleted: 'Retain',
      whenScaled: 'Delete',
    });
  },
);
