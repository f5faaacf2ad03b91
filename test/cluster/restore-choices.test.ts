import { day, hour } from '../../events/duration.ts';
import { claimTools, PV, PVC } from '../support/claims.ts';
import { eventually } from '../support/eventually.ts';
import {
  after,
  protect,
  reasonsIn,
  reclaimBy,
  useBareCluster,
  withoutHistory,
} from '../support/hold.ts';
import { settings } from '../support/manifests.ts';
import { secondVolume, staticVolume } from '../support/storage.ts';

// A restore of many things at once brings back what was lost, and costs nothing that was not.

const cluster = useBareCluster();
const { world, cli, succeed, sweep, gone, createClaim, createSet, deleteClaim } = cluster;
const { dataOf, expectNoPurge, quarantine } = cluster;
const tools = claimTools(world);

async function deleteNamespace(namespace) {
  await world.remove('Namespace', '', namespace);
  await gone('Namespace', '', namespace);
}

/** Deletes the first replica's claim, and returns the empty volume on which it comes back. */
async function loseFirstDisk(namespace, volume) {
  await world.remove(PVC, namespace, 'data-db-0');
  await world.remove('Pod', namespace, 'db-0');
  await eventually(async () => expect(await tools.bound(namespace, 'data-db-0')).not.toBe(volume));
  await world.ready('StatefulSet', namespace, 'db');
  return cluster.fill(await tools.bound(namespace, 'data-db-0'));
}

test.concurrent.each([
  ['sts/db', (namespace) => ['sts/db', '-n', namespace]],
  ['ns/NAME', (namespace) => [`ns/${namespace}`, '--yes']],
])('restore %s --replace swaps a PVC with data of its own only by name', async (_, wordsFor) => {
  const namespace = await world.namespace();
  const [, stale] = await createSet(namespace, { replicas: 2, whenScaled: 'Delete' });
  await succeed(['protect', namespace]);
  await tools.scale(namespace, 1);
  await gone(PVC, namespace, 'data-db-1');
  await sweep(namespace);
  await tools.scale(namespace, 2);
  const live = await cluster.fill(await tools.bound(namespace, 'data-db-1'));

  const { code, output } = await cli(
    ['restore', ...wordsFor(namespace), '--replace'],
    after(2 * day),
  );
  expect([code, output]).toEqual([1, expect.stringContaining('data-db-1 is left as it is')]);
  expect(await dataOf(namespace, 'data-db-1')).toBe(live);
  await succeed(['restore', 'data-db-1', '-n', namespace, '--replace'], after(2 * day));
  expect(await dataOf(namespace, 'data-db-1')).toBe(stale);
  await sweep(namespace, after(20 * day));
  expect(await cluster.stateOf(live)).toBe('Released/Retain');
});

test.concurrent(
  'a namespace that comes back on an empty disk starts no purge of the real one',
  async () => {
    const namespace = await world.namespace();
    const [real] = await createSet(namespace);
    await succeed(['protect', namespace]);
    await loseFirstDisk(namespace, real);
    await sweep(namespace);
    await deleteNamespace(namespace);
    expect((await succeed(['restore', `ns/${namespace}`, '--yes'])).output).toContain(
      `${real}: in use`,
    );
    expect(reasonsIn(await sweep(namespace))).toContain('PurgeSuspended');
    await expectNoPurge(namespace, real);
  },
);

test.concurrent(
  'a volume that was provisioned for a PVC too late is nothing to restore',
  async () => {
    const namespace = await world.namespace(protect);
    await quarantine(namespace, await createClaim(namespace, 'data'));
    const all = ['restore', '--all', '-n', namespace, '--replace'];
    await succeed(all);
    const { uid } = (await world.get(PVC, namespace, 'data')).metadata;
    const claimRef = { namespace, name: 'data', uid };
    await world.create(
      staticVolume(`late-${namespace}`, '1Gi', {
        persistentVolumeReclaimPolicy: 'Delete',
        claimRef,
      }),
    );
    expect((await succeed(all)).output).toContain('restored already');
  },
);

test.concurrent('nothing swaps a restored disk out unasked, or advises that', async () => {
  const namespace = await world.namespace(protect);
  const stale = await createClaim(namespace, 'data');
  await quarantine(namespace, stale);
  const real = await createClaim(namespace, 'data');
  await quarantine(namespace, real);
  await createClaim(namespace, 'data');
  await deleteClaim(namespace);
  await succeed(['restore', 'data', '-n', namespace, '--volume', real]);
  const { findings } = await sweep(namespace);
  expect(reasonsIn({ findings })).toContain('PurgeSuspended');
  expect(JSON.stringify(findings.map(({ fix }) => fix))).not.toContain('--replace');
  await succeed(['restore', '--all', '-n', namespace, '--replace']);
  expect(await dataOf(namespace, 'data')).toBe(real);

  await succeed(['restore', 'data', '-n', namespace, '--volume', stale, '--replace']);
  await expectNoPurge(namespace, real);
});

test.concurrent(
  "the copy of an earlier namespace starts no purge of a later one's disk",
  async () => {
    const namespace = await world.namespace();
    const old = await createClaim(namespace, 'data');
    await succeed(['protect', namespace]);
    await deleteNamespace(namespace);
    await sweep(namespace);
    await world.namespace(protect, { name: namespace });
    const later = await createClaim(namespace, 'data');
    await sweep(namespace);
    await deleteNamespace(namespace);
    await sweep(namespace);
    await succeed(['restore', `ns/${namespace}`, '--yes'], withoutHistory);
    expect(await dataOf(namespace, 'data')).toBe(old);
    await expectNoPurge(namespace, later);
  },
);

test.concurrent.each([
  [{ teardown: '90d' }, { teardown: 'disabled' }],
  [{ teardown: '6mo' }, { teardown: 'disabled' }],
  [{ 'undo-window': '1y' }, {}],
  [
    { 'collect-claims': 'when-deleted', grace: '1m' },
    { 'collect-claims': 'disabled', 'reconcile-claims': 'guarded' },
  ],
  [{ 'reconcile-claims': 'enabled' }, { 'reconcile-claims': 'guarded' }],
  [{ 'reconcile-claims': 'guarded' }, { 'reconcile-claims': 'guarded' }],
  [
    { grace: '30d', paused: 'enabled' },
    { grace: '30d', paused: 'enabled' },
  ],
])('restore --all makes of a namespace with %j one with %j', async (own, expected) => {
  const namespace = await world.namespace({ ...protect, ...own });
  const config = { chores: ['protect-claims'] };
  await createClaim(namespace, 'data');
  await sweep(namespace, { config });
  await createClaim(namespace, 'unseen');
  await deleteNamespace(namespace);
  await succeed(['restore', '--all', '-n', namespace], { config });
  const { annotations } = (await world.get('Namespace', '', namespace)).metadata;
  expect(annotations).toEqual(settings({ ...protect, ...expected }));
});

test.concurrent('restore --all brings back an opt-out from after the last quarantine', async () => {
  const namespace = await world.namespace(protect);
  await quarantine(namespace, await createClaim(namespace, 'data'));
  const later = { teardown: 'disabled', 'reconcile-claims': 'guarded' };
  await world.annotate('Namespace', '', namespace, later);
  await sweep(namespace);
  await deleteNamespace(namespace);
  expect((await succeed(['restore', '--all', '-n', namespace])).output).toContain(
    'teardown=disabled',
  );
  const { annotations } = (await world.get('Namespace', '', namespace)).metadata;
  expect(annotations).toMatchObject(settings(later));
});

test.concurrent('a namespace that was made again by hand is told what it lacks', async () => {
  const namespace = await world.namespace({ ...protect, teardown: 'disabled' });
  await Promise.all(['a', 'b'].map((name) => createClaim(namespace, name)));
  await sweep(namespace);
  await deleteNamespace(namespace);
  await world.namespace(protect, { name: namespace });

  const advice = `kubectl annotate namespace ${namespace} kubetender.io/teardown=disabled\n`;
  expect((await succeed(['restore', 'a', '-n', namespace])).output).toContain(advice);
  const all = ['restore', '--all', '-n', namespace];
  expect((await succeed([...all, '--dry-run'])).output).toContain(advice);
  await world.kubectl(advice.trim().split(' ').slice(1));
  expect((await succeed(all)).output).not.toContain('kubectl annotate');
});

test.concurrent('a PVC that was bound by hand does not pass for empty', async () => {
  const namespace = await world.namespace(protect);
  await quarantine(namespace, await createClaim(namespace, 'data'));
  const volumeName = `moved-${namespace}`;
  await world.create(
    staticVolume(volumeName, '1Gi', {
      storageClassName: '',
      claimRef: { namespace, name: 'data' },
    }),
  );
  await tools.createClaim(namespace, 'data', { spec: { volumeName, storageClassName: '' } });
  const { code, output } = await cli(['restore', '--all', '-n', namespace, '--replace']);
  expect([code, output]).toEqual([1, expect.stringContaining('data is left as it is')]);
});

test.concurrent(
  'a --replace that was given up ends after a day, and decides no later restore',
  async () => {
    const namespace = await world.namespace(protect);
    const stale = await createClaim(namespace, 'data');
    await quarantine(namespace, stale);
    await createClaim(namespace, 'data');
    const faultFor = ({ method }) =>
      method === 'DELETE' ? { status: 401, reason: 'Unauthorized' } : undefined;
    await cli(['restore', 'data', '-n', namespace, '--replace'], { faultFor });
    await tools.expectVolume(stale, 'Available/Retain');
    await sweep(namespace, after(2 * day));
    await tools.expectVolume(stale, 'Released/Retain');
    await deleteClaim(namespace);
    expect((await cli(['restore', 'data', '-n', namespace])).output).toContain('Choose a volume');
  },
);

test.concurrent(
  'a disk that stayed in use for days after its --replace does not pass for empty',
  async () => {
    const namespace = await world.namespace(protect);
    await quarantine(namespace, await createClaim(namespace, 'data-db-0'), 'data-db-0');
    const [used] = await createSet(namespace);
    const faultFor = ({ method, url }) =>
      method === 'DELETE' && url.includes('/pods/')
        ? { status: 401, reason: 'Unauthorized' }
        : { ahead: -3 * day };
    await cli(['restore', 'data-db-0', '-n', namespace, '--replace'], { faultFor });
    await world.remove('Pod', namespace, 'db-0');
    await tools.expectVolume(used, 'Released/Retain');
    await expectNoPurge(namespace, used);
  },
);

test.concurrent('a volume that a restore has passed over goes only by a word on it', async () => {
  const namespace = await world.namespace(protect);
  const real = await createClaim(namespace, 'data');
  await quarantine(namespace, real);
  const empty = await createClaim(namespace, 'data');
  await quarantine(namespace, empty);
  await succeed(['restore', 'data', '-n', namespace, '--volume', real]);
  await expectNoPurge(namespace, empty);
  await world.annotate(PV, '', empty, { 'undo-window': '0s' });
  await sweep(namespace, after(9 * day));
  await cluster.expectDestroyed(empty);
});

test.concurrent('the advice on a suspended volume spares a disk that is in use again', async () => {
  const namespace = await world.namespace(protect);
  const old = await createClaim(namespace, 'data');
  await quarantine(namespace, old);
  const volumeName = `rescue-${namespace}`;
  await world.create(secondVolume(await world.get(PV, '', old), volumeName, namespace));
  await tools.createClaim(namespace, 'data', { spec: { volumeName } });
  const { message } = (await sweep(namespace)).findings.find(
    ({ reason }) => reason === 'PurgeSuspended',
  );
  await world.kubectl(['annotate', 'pv', old, /kubetender\.io\/\S+/.exec(message)[0]]);
  await expectNoPurge(namespace, old);
  expect(await dataOf(namespace, 'data')).toBe(old);
});

test.concurrent.each([
  ['is left alone', async () => {}],
  [
    'is restored under another name',
    (namespace, volume) =>
      succeed(
        ['restore', 'data', '-n', namespace, '--volume', volume, '--as', 'look'],
        after(8 * day),
      ),
  ],
])(
  'a new PVC that came and went between two sweeps starts the window afresh, if its volume %s',
  async (fate, handle) => {
    const namespace = await world.namespace(protect);
    const real = await createClaim(namespace, 'data');
    await quarantine(namespace, real);
    const newer = await createClaim(namespace, 'data');
    await deleteClaim(namespace);
    await handle(namespace, newer);
    await expectNoPurge(namespace, real);
    await sweep(namespace, after(16 * day + hour));
    await cluster.expectDestroyed(real);
  },
);

test.concurrent('a restore of the wrong volume stops the window of the right one', async () => {
  const namespace = await world.namespace(protect);
  const real = await createClaim(namespace, 'data');
  await sweep(namespace);
  await cluster.expectHeld(real);
  await deleteClaim(namespace);
  const empty = await createClaim(namespace, 'data');
  await deleteClaim(namespace);
  await sweep(namespace);
  await succeed(['restore', 'data', '-n', namespace, '--volume', empty], after(6 * day));
  await deleteClaim(namespace);
  await expectNoPurge(namespace, real);
});

test.concurrent.each([
  ['data', (namespace) => ['data', '-n', namespace]],
  ['--all', (namespace) => ['--all', '-n', namespace]],
  ['ns/NAME', (namespace) => [`ns/${namespace}`, '--yes']],
])('so does a restore %s that leaves a new PVC of that name', async (_, argumentsFor) => {
  const namespace = await world.namespace();
  const real = await createClaim(namespace, 'data', { settings: protect });
  await quarantine(namespace, real);
  await createClaim(namespace, 'data');
  await cli(['restore', ...argumentsFor(namespace)], after(8 * day));
  await deleteClaim(namespace);
  await expectNoPurge(namespace, real);
});

test.concurrent('a new PVC whose volume is set to Retain starts it from that release', async () => {
  const namespace = await world.namespace(protect);
  const real = await createClaim(namespace, 'data');
  await quarantine(namespace, real);
  const { at } = await cluster.termsOf(real);
  const newer = await createClaim(namespace, 'data');
  await deleteClaim(namespace);
  // Kubernetes notes the release in whole seconds.
  await eventually(() => expect(Date.now()).toBeGreaterThan(Date.parse(at) + 2000));
  await world.patch(PV, '', newer, reclaimBy('Retain'));
  await cluster.expectVolume(newer, 'Released/Retain');
  await sweep(namespace);
  const { lastPhaseTransitionTime } = (await world.get(PV, '', newer)).status;
  expect((await cluster.termsOf(real)).resumedAt).toBe(
    new Date(lastPhaseTransitionTime).toISOString(),
  );
});

test.concurrent(
  "restore --all brings back a namespace's safeguards that its set's had outranked",
  async () => {
    const safeguards = { ...protect, 'collect-claims': 'disabled', teardown: 'disabled' };
    const namespace = await world.namespace({ ...safeguards, 'pin-images': 'on-admission' });
    await createSet(namespace, { settings: protect });
    await sweep(namespace, { config: { chores: ['protect-claims'] } });
    await deleteNamespace(namespace);
    await succeed(['restore', '--all', '-n', namespace]);
    const { annotations } = (await world.get('Namespace', '', namespace)).metadata;
    expect(annotations).toEqual(settings(safeguards));
  },
);

test.concurrent(
  "a namespace's teardown=disabled outlives a cancel, a teardown and its undo",
  async () => {
    const namespace = await world.namespace({ teardown: 'disabled' });
    await createClaim(namespace, 'data');
    await cli(['teardown', `ns/${namespace}`, '--cancel']);
    await succeed(['teardown', `ns/${namespace}`]);
    await succeed(['restore', `ns/${namespace}`, '--yes']);
    const { annotations } = (await world.get('Namespace', '', namespace)).metadata;
    expect(annotations).toMatchObject(settings({ teardown: 'disabled' }));
  },
);
