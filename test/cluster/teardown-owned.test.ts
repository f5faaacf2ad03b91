import { day } from '../../events/duration.ts';
import { dependsOn, readOwners } from '../../functions/shared/storage/ownership.ts';
import { teardownRecord } from '../../functions/teardown/record.ts';
import { podKnobs } from '../../infra/sandbox/kubelet.ts';
import { claimTools, PVC } from '../support/claims.ts';
import { eventually } from '../support/eventually.ts';
import {
  after,
  keep,
  leavingReserved,
  leavingSetAway,
  optOut,
  protect,
  reasonsIn,
  stoppingAt,
  useBareCluster,
} from '../support/hold.ts';
import { claim, podSpec, workload } from '../support/manifests.ts';
import { addOwners, configMap, onDay, ownedBy, referenceTo } from '../support/namespaces.ts';

// A teardown takes along whatever its subject owns, through anything and in any namespace.

const cluster = useBareCluster();
const { world, cli, succeed, sweep, gone, createClaim, createSet } = cluster;
const { expectVolume, isHeld, termsOf } = cluster;
const tools = claimTools(world);

test.concurrent(
  "teardown finds what a set owns through others, although it has the set's name",
  async () => {
    const namespace = await world.namespace(optOut);
    const [own] = await createSet(namespace, { settings: optOut });
    const owned = ownedBy(await world.get('StatefulSet', namespace, 'db'));
    const [replica] = await createSet(namespace, { whenDeleted: 'Delete' }, 'replica-db');
    await world.patch('StatefulSet', namespace, 'replica-db', { metadata: owned });
    const metadata = { namespace, name: 'app', finalizers: ['example.com/slow'], ...owned };
    const between = await world.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata });
    await world.patch(PVC, namespace, 'data-db-0', { metadata: ownedBy(between) });
    await succeed(['teardown', 'sts/db', '-n', namespace]);
    await gone(PVC, namespace, 'data-replica-db-0');
    await sweep(namespace);
    await expectVolume(replica, 'Released/Retain');
    expect(await termsOf(own)).toMatchObject({ protectedBy: 'set' });
  },
);

test.concurrent('teardown refuses a namespace that owns another', async () => {
  const [parent, child] = await Promise.all([world.namespace(), world.namespace()]);
  await world.patch('Namespace', '', child, {
    metadata: ownedBy(await world.get('Namespace', '', parent)),
  });
  const { code, output } = await cli(['teardown', `ns/${parent}`]);
  expect([code, output]).toEqual([1, expect.stringContaining(`it owns Namespace ${child}`)]);
  expect(output).not.toContain('is to be deleted');
});

test.concurrent('or a set elsewhere', async () => {
  const [parent, other] = await Promise.all([world.namespace(), world.namespace()]);
  await createSet(other, { whenDeleted: 'Delete' });
  const metadata = ownedBy(await world.get('Namespace', '', parent));
  await world.patch('StatefulSet', other, 'db', { metadata });
  const { code, output } = await cli(['teardown', `ns/${parent}`]);
  expect([code, output]).toEqual([1, expect.stringContaining(`it owns StatefulSet ${other}/db`)]);
});

test.concurrent('or a claim elsewhere, through any kind', async () => {
  const [parent, other] = await Promise.all([world.namespace(), world.namespace()]);
  const app = configMap(other, 'app');
  Object.assign(app.metadata, ownedBy(await world.get('Namespace', '', parent)));
  await createClaim(other, 'data', ownedBy(await world.create(app)));
  const { code, output } = await cli(['teardown', `ns/${parent}`]);
  expect([code, output]).toEqual([1, expect.stringContaining(`it owns ${PVC} ${other}/data`)]);
});

describe('a guard that is copied into another namespace', () => {
  async function copyClaimOf(old) {
    const { annotations, ownerReferences } = (await world.get(PVC, old, 'data-db-0')).metadata;
    const records = Object.entries(annotations).filter(([key]) => key.includes('kubetender'));
    const namespace = await world.namespace();
    const options = { ownerReferences, annotations: Object.fromEntries(records) };
    await createClaim(namespace, 'data-db-0', options);
    return namespace;
  }

  async function guardedNamespace() {
    const old = await world.namespace({ 'reconcile-claims': 'guarded' });
    await createSet(old);
    await sweep(old);
    return old;
  }

  async function expectRefusal(old, namespace) {
    const { code, output } = await cli(['teardown', `ns/${old}`]);
    expect([code, output]).toEqual([1, expect.stringContaining(`it owns ${PVC} ${namespace}/`)]);
  }

  test.concurrent("stops the old one's teardown, until a sweep has taken it off", async () => {
    const old = await guardedNamespace();
    const namespace = await copyClaimOf(old);
    await expectRefusal(old, namespace);
    await sweep(namespace);
    await succeed(['teardown', `ns/${old}`]);
    await tools.expectOwners(namespace, { 'data-db-0': [] });
  });

  test.concurrent('also if that teardown has begun, and made the guard', async () => {
    const old = await world.namespace();
    await createSet(old);
    await world.patch('Pod', old, 'db-0', { metadata: { finalizers: ['example.com/slow'] } });
    await eventually(async () => {
      await cli(['teardown', `ns/${old}`, '--timeout', '3s']);
      expect((await world.get('StatefulSet', old, 'db')).spec.replicas).toBe(0);
    });
    const namespace = await copyClaimOf(old);
    await world.patch('Pod', old, 'db-0', { metadata: { finalizers: null } });
    await expectRefusal(old, namespace);
  });

  test.concurrent.each([
    ['relabel', 'sts/db', 'app=pg'],
    ['teardown', 'sts/db', '--timeout=2m'],
  ])('does not outlast a %s there, which replaces its record', async (...command) => {
    const namespace = await copyClaimOf(await guardedNamespace());
    await createSet(namespace);
    await succeed([...command, '-n', namespace]);
    await tools.expectOwners(namespace, { 'data-db-0': [] });
  });
});

test.concurrent('teardown refuses a namespace whose set a relabel has away', async () => {
  const namespace = await world.namespace();
  await createSet(namespace, { settings: keep });
  await cli(['relabel', 'sts/db', 'app=pg', '-n', namespace], leavingSetAway);
  const { code, output } = await cli(['teardown', `ns/${namespace}`]);
  expect([code, output]).toEqual([1, expect.stringContaining('is being relabelled')]);
});

test.concurrent('an owner whose API does not answer is unknown, and not absent', async () => {
  const namespace = await world.namespace();
  const stale = {
    metadata: { name: 'example.com' },
    versions: [{ version: 'v1', freshness: 'Stale' }],
  };
  const request = async (asked) =>
    asked.path === '/apis' ? { items: [stale] } : world.admin.request(asked);
  const app = { apiVersion: 'example.com/v1', kind: 'App', metadata: { name: 'app', uid: 'app' } };
  const owned = claim(namespace, 'data', ownedBy(app));
  const owners = await readOwners({ ...world.admin, request }, namespace, [owned], 'any');
  expect(dependsOn(owned, new Set(['other']), owners).why).toContain('does not answer');
});

test.concurrent('teardown finds a PVC that its workload owns through any kind', async () => {
  const namespace = await world.namespace();
  const web = await world.create(workload('Deployment', namespace, 'web'));
  const metadata = { namespace, name: 'app', ...ownedBy(web) };
  const between = await world.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata });
  const volume = await createClaim(namespace, 'data', ownedBy(between));
  await succeed(['teardown', 'deploy/web', '-n', namespace]);
  await gone(PVC, namespace, 'data');
  await sweep(namespace);
  await expectVolume(volume, 'Released/Retain');
});

test.concurrent("teardown protects a PVC that one of its set's PVCs owns", async () => {
  const namespace = await world.namespace();
  await createSet(namespace, { whenDeleted: 'Delete' });
  const owner = ownedBy(await world.get(PVC, namespace, 'data-db-0'));
  const volume = await createClaim(namespace, 'index', owner);
  await succeed(['teardown', 'sts/db', '-n', namespace]);
  await gone(PVC, namespace, 'index');
  await sweep(namespace);
  await expectVolume(volume, 'Released/Retain');
});

test.concurrent('teardown protects the PVCs whose owners it may not read, for a time', async () => {
  const namespace = await world.namespace();
  const web = await world.create(workload('Deployment', namespace, 'web'));
  async function ownedThrough(name, owner, values = {}) {
    const metadata = { namespace, name, ...owner };
    const between = await world.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata });
    return createClaim(namespace, name, { ...ownedBy(between), settings: values });
  }
  const [own, foreign] = [
    await ownedThrough('own', ownedBy(web)),
    await ownedThrough('foreign', {}),
  ];
  await ownedThrough('kept', {}, keep);
  await sweep(namespace);
  const faultFor = ({ url }) =>
    url.includes(`/${namespace}/configmaps`) ? { status: 403, reason: 'Forbidden' } : undefined;
  const { output } = await succeed(['teardown', 'deploy/web', '-n', namespace], { faultFor });
  expect(output).toMatch(/in case it owns them.*: foreign, own$/m);
  await gone(PVC, namespace, 'own');
  expect(reasonsIn(await sweep(namespace))).toContain('ProtectionEnding');
  await expectVolume(own, 'Released/Retain');
  await sweep(namespace, after(8 * day));
  expect(await termsOf(foreign)).toBeUndefined();
});

test.concurrent('a cancelled teardown leaves its undo to a PVC whose pod is stopping', async () => {
  const namespace = await world.namespace(optOut);
  await world.create(workload('Deployment', namespace, 'web'));
  await world.ready('Deployment', namespace, 'web');
  const [{ metadata }] = await world.list('Pod', namespace);
  const { name, uid } = metadata;
  const ownerReferences = [{ apiVersion: 'v1', kind: 'Pod', name, uid }];
  const volume = await createClaim(namespace, 'cache', { ownerReferences });
  await world.patch('Pod', namespace, name, { metadata: { finalizers: ['example.com/slow'] } });
  await eventually(async () => {
    await cli(['teardown', 'deploy/web', '-n', namespace, '--timeout', '3s']);
    expect((await world.get('Pod', namespace, name)).metadata.deletionTimestamp).toBeDefined();
  });
  await succeed(['teardown', 'deploy/web', '-n', namespace, '--cancel']);
  await sweep(namespace);
  expect(await isHeld(volume)).toBe(true);
});

test.concurrent(
  "teardown refuses a namespace that owns another's PVC through a workload",
  async () => {
    const [parent, other] = await Promise.all([world.namespace(), world.namespace()]);
    const web = await world.create(workload('Deployment', other, 'web'));
    await createClaim(other, 'data', ownedBy(web));
    const metadata = ownedBy(await world.get('Namespace', '', parent));
    await world.patch('Deployment', other, 'web', { metadata });
    const { code, output } = await cli(['teardown', `ns/${parent}`]);
    expect([code, output]).toEqual([1, expect.stringContaining(`${other}/data`)]);
    expect((await world.get('Namespace', '', parent)).status.phase).toBe('Active');
  },
);

test.concurrent.each([
  ['the set', keep],
  ['the set', { 'undo-window': '30d' }],
  ['its namespace', { 'undo-window': '30d' }],
])("a teardown of %s hands the set's %j to a volume in quarantine", async (subject, terms) => {
  const namespace = await world.namespace();
  const [, volume] = await createSet(namespace, { replicas: 2, settings: protect });
  await tools.scale(namespace, 1);
  await cluster.quarantine(namespace, volume, 'data-db-1');
  await world.annotate('StatefulSet', namespace, 'db', terms);
  const target = subject === 'the set' ? ['sts/db', '-n', namespace] : [`ns/${namespace}`];
  await succeed(['teardown', ...target]);
  await cluster.expectNoPurge(namespace, volume);
});

test.concurrent(
  'also those of a set that the workload owns, and to a Terminating claim',
  async () => {
    const namespace = await world.namespace();
    const [, first, second] = await createSet(namespace, { replicas: 3, settings: protect });
    const metadata = ownedBy(await world.create(workload('Deployment', namespace, 'operator')));
    await world.patch('StatefulSet', namespace, 'db', { metadata });
    await tools.scale(namespace, 1);
    await cluster.quarantine(namespace, first, 'data-db-1');
    const holdBack = (finalizers) =>
      world.patch(PVC, namespace, 'data-db-2', { metadata: { finalizers } });
    await holdBack(['example.com/slow']);
    await world.remove(PVC, namespace, 'data-db-2');
    await world.annotate('StatefulSet', namespace, 'db', keep);
    await succeed(['teardown', 'deploy/operator', '-n', namespace]);
    await gone('StatefulSet', namespace, 'db');
    await holdBack(null);
    await sweep(namespace);
    await expectVolume(second, 'Released/Retain');
    for (const volume of [first, second]) await cluster.expectNoPurge(namespace, volume);
  },
);

test.concurrent('restore gives a claim all of its owners back, or none', async () => {
  const namespace = await world.namespace();
  const web = await world.create(workload('Deployment', namespace, 'web'));
  const spec = { suspend: true, template: { spec: podSpec({ restartPolicy: 'Never' }) } };
  const others = {
    both: workload('Deployment', namespace, 'worker'),
    'with-set': workload('StatefulSet', namespace, 'db'),
    'with-job': {
      apiVersion: 'batch/v1',
      kind: 'Job',
      metadata: { namespace, name: 'load' },
      spec,
    },
  };
  for (const [name, manifest] of Object.entries(others)) {
    const ownerReferences = [web, await world.create(manifest)].map(referenceTo);
    await createClaim(namespace, name, { ownerReferences });
  }
  await succeed(['teardown', `ns/${namespace}`]);
  await succeed(['restore', `ns/${namespace}`, '--yes']);
  expect(await tools.owners(namespace)).toMatchObject({
    both: ['Deployment', 'Deployment'],
    'with-set': ['Deployment', 'StatefulSet'],
    'with-job': [],
  });
});

test.concurrent("a Delete set's claim gets back what kept it, but not the guard", async () => {
  const namespace = await world.namespace({ 'reconcile-claims': 'guarded' });
  await createSet(namespace, { replicas: 3, whenDeleted: 'Delete' });
  const keepers = [
    await world.create(configMap(namespace, 'a')),
    await world.get('Namespace', '', namespace),
  ];
  for (const [ordinal, keeper] of keepers.entries())
    await addOwners(world, namespace, `data-db-${ordinal}`, keeper);
  await sweep(namespace);
  await succeed(['teardown', `ns/${namespace}`]);
  await succeed(['restore', `ns/${namespace}`, '--yes']);
  await world.annotate('Namespace', '', namespace, { 'reconcile-claims': null });
  await sweep(namespace);
  await tools.expectOwners(namespace, {
    'data-db-0': ['ConfigMap', 'StatefulSet'],
    'data-db-1': ['Namespace', 'StatefulSet'],
    'data-db-2': ['StatefulSet'],
  });
});

test.concurrent("a namespace's cancelled teardown leaves a stale request stale", async () => {
  const namespace = await world.namespace();
  const copy = workload('Deployment', namespace, 'web', { settings: { teardown: 'now' } });
  const request = { text: 'now', seenAt: new Date().toISOString() };
  teardownRecord.write(copy, { version: 1, uid: 'of-its-original', request });
  await world.create(copy);
  await cli(['teardown', `ns/${namespace}`], stoppingAt(/^DELETE .*namespaces\/[^/]*$/));
  await succeed(['teardown', `ns/${namespace}`, '--cancel']);
  await world.ready('Deployment', namespace, 'web');
  const config = { chores: ['teardown'], teardown: { namespaces: [namespace] } };
  expect(reasonsIn(await sweep(namespace, { config }))).toContain('StaleTeardown');
});

test.concurrent('a paused set stops the teardown of its owner', async () => {
  const namespace = await world.namespace();
  const metadata = ownedBy(await world.create(workload('Deployment', namespace, 'operator')));
  await createSet(namespace, { settings: { paused: 'enabled' } });
  await world.patch('StatefulSet', namespace, 'db', { metadata });
  const { code, output } = await cli(['teardown', 'deploy/operator', '-n', namespace]);
  expect([code, output]).toEqual([1, expect.stringContaining('db along, which is paused')]);
  expect((await world.get('Deployment', namespace, 'operator')).spec.replicas).not.toBe(0);
});

test.concurrent('the opt-out of a set that the workload owns outlives it', async () => {
  const namespace = await world.namespace({ 'collect-claims': 'when-unused' });
  const metadata = ownedBy(await world.create(workload('Deployment', namespace, 'operator')));
  const [volume] = await createSet(namespace, { settings: { 'collect-claims': 'disabled' } });
  await world.patch('StatefulSet', namespace, 'db', { metadata });
  await succeed(['teardown', 'deploy/operator', '-n', namespace]);
  await gone('Pod', namespace, 'db-0');
  for (const days of [0, 2]) await sweep(namespace, onDay(days));
  expect(await cluster.stateOf(volume)).toBe('Bound/Delete');
});

test.concurrent(
  'a cancel leaves no claim to its other owner while its pod is yet to come',
  async () => {
    const namespace = await world.namespace();
    const spec = { podManagementPolicy: 'OrderedReady' };
    await createSet(namespace, { replicas: 2, whenDeleted: 'Delete', whenScaled: 'Delete', spec });
    await addOwners(world, namespace, 'data-db-1', await world.create(configMap(namespace, 'app')));
    const teardown = ['teardown', 'sts/db', '-n', namespace];
    await cli(teardown, stoppingAt(/^DELETE .*statefulsets/));
    const template = { metadata: { annotations: { [podKnobs.neverReady]: 'true' } } };
    await world.patch('StatefulSet', namespace, 'db', { spec: { template } });
    await succeed([...teardown, '--cancel']);
    expect((await tools.owners(namespace))['data-db-1']).toEqual(['ConfigMap', 'StatefulSet']);
  },
);

describe('a restore that was cut short keeps no later keep from its volume:', () => {
  async function reserved(...flags) {
    const namespace = await world.namespace(protect);
    const [, volume] = await createSet(namespace, { replicas: 2 });
    await tools.scale(namespace, 1);
    await cluster.quarantine(namespace, volume, 'data-db-1');
    if (flags.length > 0) await tools.scale(namespace, 2);
    await cli(['restore', 'data-db-1', '-n', namespace, ...flags], leavingReserved);
    expect((await termsOf(volume)).restore).toBeDefined();
    return { namespace, volume };
  }

  test.concurrent('that of a set which is torn down', async () => {
    const { namespace, volume } = await reserved('--replace');
    await world.annotate('StatefulSet', namespace, 'db', keep);
    await succeed(['teardown', 'sts/db', '-n', namespace]);
    await sweep(namespace, after(2 * day));
    await cluster.deleteClaim(namespace, 'data-db-1');
    await sweep(namespace, after(3 * day));
    await sweep(namespace, after(11 * day));
    expect(await cluster.stateOf(volume)).toBe('Released/Retain');
  });

  test.concurrent('that of the claim which the set has made on it', async () => {
    const { namespace, volume } = await reserved();
    await tools.scale(namespace, 2);
    expect(await tools.bound(namespace, 'data-db-1')).toBe(volume);
    await world.annotate(PVC, namespace, 'data-db-1', keep);
    await sweep(namespace);
    await tools.scale(namespace, 1);
    await cluster.deleteClaim(namespace, 'data-db-1');
    await succeed(['restore', 'data-db-1', '-n', namespace]);
    const { annotations } = (await world.get(PVC, namespace, 'data-db-1')).metadata;
    expect(annotations['kubetender.io/keep']).toBe('enabled');
  });
});
