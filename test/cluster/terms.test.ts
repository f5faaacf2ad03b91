import { day } from '../../events/duration.ts';
import { readHold } from '../../functions/shared/storage/hold/read.ts';
import { PV, PVC } from '../support/claims.ts';
import { keep, protect, after, reasonsIn, reclaimBy, useBareCluster } from '../support/hold.ts';
import { claim, pod, settings, workload } from '../support/manifests.ts';
import { secondVolume } from '../support/storage.ts';

// A wish for safety counts wherever a disk is in its life, and outlives what gave it.

const cluster = useBareCluster();
const { world, cli, succeed, sweep, gone, createClaim, createSet } = cluster;
const { stateOf, expectHeld, termsOf, quarantine, expectNoPurge } = cluster;

const ephemeral = (values) => ({
  name: 'scratch',
  ephemeral: {
    volumeClaimTemplate: { metadata: { annotations: settings(values) }, spec: claim('', '').spec },
  },
});

test.concurrent("a setting's return calls its notice off in a pause too", async () => {
  const namespace = await world.namespace({ ...protect, 'undo-window': '14d' });
  const volume = await createClaim(namespace, 'data');
  const annotate = (values) => world.annotate('Namespace', '', namespace, values);
  await sweep(namespace);
  await annotate({ 'protect-claims': null, 'undo-window': null });
  await sweep(namespace);
  await annotate({ ...protect, paused: 'enabled' });
  await sweep(namespace, after(15 * day));
  await annotate({ 'protect-claims': null, paused: null });
  expect(reasonsIn(await sweep(namespace, after(16 * day)))).toContain('ProtectionEnding');
  expect(await termsOf(volume)).toMatchObject({ protectedBy: 'namespace' });
});

test.concurrent(
  'a volume that moves to another namespace leaves its short window behind',
  async () => {
    const from = await world.namespace({ ...protect, 'undo-window': '1h' });
    const to = await world.namespace();
    const volume = await createClaim(from, 'data');
    await succeed(['protect', from, to, '--claims-only']);
    await world.patch(PV, '', volume, reclaimBy('Retain'));
    await quarantine(from, volume);
    const claimRef = { namespace: to, name: 'moved', uid: null, resourceVersion: null };
    await world.patch(PV, '', volume, { spec: { claimRef } });
    await world.create(claim(to, 'moved', { spec: { volumeName: volume } }));
    await cluster.bound(to, 'moved');
    await world.kubectl(['patch', 'pv', volume, '-p', JSON.stringify(reclaimBy('Delete'))]);
    expect(reasonsIn(await sweep(from))).toEqual([]);
    await cluster.deleteClaim(to, 'moved');
    await sweep(to);
    expect(await termsOf(volume)).toMatchObject({ undoWindow: 7 * day });
  },
);

describe('keep', () => {
  test.concurrent('holds an ephemeral volume in a protected namespace', async () => {
    const namespace = await world.namespace(protect);
    await world.create(pod(namespace, 'job', { volumes: [ephemeral(keep)] }));
    const volume = await cluster.bound(namespace, 'job-scratch');
    await sweep(namespace);
    await expectHeld(volume);
    expect(await termsOf(volume)).toMatchObject({ keptBy: 'claim' });
  });

  test.concurrent('on an ephemeral volume stops a teardown', async () => {
    const namespace = await world.namespace();
    await world.create(
      workload('Deployment', namespace, 'web', { pod: { volumes: [ephemeral(keep)] } }),
    );
    await world.ready('Deployment', namespace, 'web');
    await cluster.bound(namespace, (await world.list(PVC, namespace))[0].metadata.name);
    const { code, output } = await cli(['teardown', 'deploy/web', '-n', namespace]);
    expect([code, output]).toEqual([1, expect.stringContaining('it is marked keep')]);
    expect((await world.get('Deployment', namespace, 'web')).spec.replicas).toBe(1);
  });

  test.concurrent('reaches the volume of a PVC whose collection was cut short', async () => {
    const namespace = await world.namespace(protect);
    const volume = await createClaim(namespace, 'data');
    const faultFor = ({ method }) =>
      method === 'DELETE' ? { status: 401, reason: 'Unauthorized' } : undefined;
    await cli(['collect', 'pvc/data', '-n', namespace], { faultFor });
    expect(await stateOf(volume)).toBe('Bound/Retain');
    await world.annotate(PVC, namespace, 'data', { ...keep, paused: 'enabled' });
    await sweep(namespace);
    expect(await termsOf(volume)).toMatchObject({ keptBy: 'claim', paused: true });
    await quarantine(namespace, volume);
    await expectNoPurge(namespace, volume);
  });

  test.concurrent('on a volume that is restored makes its Retain its own', async () => {
    const namespace = await world.namespace(protect);
    const volume = await createClaim(namespace, 'data');
    await quarantine(namespace, volume);
    await world.annotate(PV, '', volume, keep);
    await succeed(['restore', 'data', '-n', namespace]);
    await world.annotate(PV, '', volume, { keep: 'disabled' });
    await sweep(namespace);
    expect(await stateOf(volume)).toBe('Bound/Retain');
  });

  test.concurrent('on a namespace overrules an earlier keep=disabled on a volume', async () => {
    const namespace = await world.namespace();
    const volume = await createClaim(namespace, 'data', { settings: keep });
    await quarantine(namespace, volume);
    await world.annotate(PV, '', volume, { keep: 'disabled' });
    await sweep(namespace);
    await world.annotate('Namespace', '', namespace, keep);
    await expectNoPurge(namespace, volume);
    expect(await termsOf(volume)).toMatchObject({ keptBy: 'claim' });

    await world.annotate('Namespace', '', namespace, { keep: 'disabled' });
    await world.annotate(PV, '', volume, { keep: 'disabled' });
    await sweep(namespace);
    await world.annotate('Namespace', '', namespace, keep);
    await expectNoPurge(namespace, volume);
  });

  test.concurrent('calls off a purge that is stuck, but not a later Delete by hand', async () => {
    const namespace = await world.namespace(protect);
    const volume = await createClaim(namespace, 'data');
    await world.kubectl(['annotate', 'pv', volume, 'sandbox.kubetender.io/fail-delete=busy']);
    await quarantine(namespace, volume);
    await sweep(namespace, after(8 * day));
    expect(await stateOf(volume)).toMatch(/Delete/);
    await world.annotate(PV, '', volume, keep);
    await expectNoPurge(namespace, volume);

    await world.kubectl(['patch', 'pv', volume, '-p', JSON.stringify(reclaimBy('Delete'))]);
    await sweep(namespace, after(9 * day));
    expect(await stateOf(volume)).toMatch(/Delete/);
  });
});

test.concurrent.each(['--server-side=false', '--server-side=true'])(
  'a Retain that is applied in quarantine with %s stays',
  async (flag) => {
    const namespace = await world.namespace(protect);
    const volume = await createClaim(namespace, 'data');
    await quarantine(namespace, volume);
    const manifest = {
      apiVersion: 'v1',
      kind: PV,
      metadata: { name: volume },
      ...reclaimBy('Retain'),
    };
    await world.kubectl(['apply', flag, '-f', '-'], JSON.stringify(manifest));
    await expectNoPurge(namespace, volume);
  },
);

test.concurrent('a Retain that changes nothing is refused from any client', async () => {
  const namespace = await world.namespace(protect);
  const volume = await createClaim(namespace, 'data');
  await quarantine(namespace, volume);
  await expect(world.patch(PV, '', volume, reclaimBy('Retain'))).rejects.toThrow(/keep=enabled/);
  const annotate = () => world.kubectl(['annotate', '--overwrite', 'pv', volume, 'a=b']);
  await annotate().then(annotate);
});

test.concurrent('a longer window never brings a purge nearer, and a shorter one does', async () => {
  const namespace = await world.namespace({ ...protect, paused: 'enabled' });
  const volume = await createClaim(namespace, 'data');
  await quarantine(namespace, volume);
  await world.annotate('Namespace', '', namespace, { paused: null });
  await sweep(namespace, after(20 * day));
  await world.annotate(PV, '', volume, { 'undo-window': '14d' });
  await sweep(namespace, after(26 * day));
  await world.annotate('Namespace', '', namespace, { 'undo-window': '90d' });
  await sweep(namespace, after(32 * day));
  expect(await stateOf(volume)).toBe('Released/Retain');
  await world.annotate(PV, '', volume, { 'undo-window': '0s' });
  await sweep(namespace, after(32 * day));
  await cluster.expectDestroyed(volume);
});

test.concurrent('a window that is mended late gives notice of the purge', async () => {
  const namespace = await world.namespace({ ...protect, 'undo-window': '2w' });
  const volume = await createClaim(namespace, 'data');
  await quarantine(namespace, volume);
  await world.annotate('Namespace', '', namespace, { 'undo-window': '14d' });
  await sweep(namespace, after(20 * day));
  expect(await stateOf(volume)).toBe('Released/Retain');
  await sweep(namespace, after(28 * day));
  await cluster.expectDestroyed(volume);
});

test.concurrent('a notice names the protection that ends with a keep', async () => {
  const namespace = await world.namespace({ 'protect-claims': 'disabled' });
  const volume = await createClaim(namespace, 'data', { settings: keep });
  await sweep(namespace);
  await world.annotate(PVC, namespace, 'data', { keep: null });
  await sweep(namespace);
  expect((await termsOf(volume)).ending.what).toEqual(['protect-claims', 'keep']);
});

test.concurrent("a volume of Helm's is purged only by a window of its own", async () => {
  const namespace = await world.namespace(protect);
  const volume = await createClaim(namespace, 'data');
  await world.kubectl(['annotate', 'pv', volume, 'meta.helm.sh/release-name=disk']);
  await quarantine(namespace, volume);
  expect(reasonsIn(await sweep(namespace))).toContain('VolumeRetained');
  await world.kubectl(['annotate', 'pv', volume, 'meta.helm.sh/release-name-']);
  await expectNoPurge(namespace, volume);
  await world.annotate(PV, '', volume, { 'undo-window': '0s' });
  await sweep(namespace);
  await cluster.expectDestroyed(volume);
});

test.concurrent(
  'a window that cannot be read keeps a disk, also once its set is gone',
  async () => {
    const namespace = await world.namespace(protect);
    const [volume] = await createSet(namespace, { settings: { 'undo-window': '90days' } });
    await sweep(namespace);
    await world.remove('StatefulSet', namespace, 'db');
    await gone('Pod', namespace, 'db-0');
    await sweep(namespace);
    await sweep(namespace, after(8 * day));
    expect(await termsOf(volume)).toMatchObject({ keptBy: 'set' });
  },
);

test.concurrent("a sweep that may not read the hold's list takes no window from it", async () => {
  const namespace = await world.namespace(protect);
  await sweep(namespace, { config: { defaults: { 'undo-window': '30d' } } });
  const volume = await createClaim(namespace, 'data');
  const faultFor = ({ url }) =>
    url.includes('validatingadmissionpolic') ? { status: 403, reason: 'Forbidden' } : undefined;
  expect((await cli(['sweep', '-n', namespace], { faultFor })).output).toContain(
    'ProtectionMissing',
  );
  await quarantine(namespace, volume);
  await expectNoPurge(namespace, volume);
});

test.concurrent(
  'protect --check does not pass over a PVC that has opted in and is not bound',
  async () => {
    const namespace = await world.namespace();
    await world.create(
      claim(namespace, 'data', { settings: keep, spec: { storageClassName: 'zonal' } }),
    );
    const { code, output } = await cli(['protect', namespace, '--check']);
    expect([code, output]).toEqual([1, expect.stringContaining('has no volume yet')]);
  },
);

test.concurrent.each([
  ['protect', (namespace) => [namespace, '--claims-only']],
  ['teardown', (namespace) => ['sts/db', '-n', namespace]],
  ['collect', (namespace) => ['pvc/other', '-n', namespace]],
])('%s starts no notice, for it would not announce it', async (verb, wordsFor) => {
  const namespace = await world.namespace();
  const volume = await createClaim(namespace, 'data', { settings: keep });
  await Promise.all([
    createSet(namespace, { whenDeleted: 'Delete' }),
    createClaim(namespace, 'other'),
  ]);
  await sweep(namespace);
  await world.annotate(PVC, namespace, 'data', { keep: null });
  await succeed([verb, ...wordsFor(namespace)]);
  expect(reasonsIn(await sweep(namespace, after(8 * day)))).toContain('ProtectionEnding');
  expect(await termsOf(volume)).toMatchObject({ keptBy: 'claim' });
});

test.concurrent(
  'a short window that is taken off a namespace ends in its quarantines too',
  async () => {
    const namespace = await world.namespace({ ...protect, 'undo-window': '1h' });
    const volume = await createClaim(namespace, 'data');
    await quarantine(namespace, volume);
    await world.annotate('Namespace', '', namespace, { 'undo-window': null });
    await sweep(namespace, after(day));
    expect(await termsOf(volume)).toMatchObject({ undoWindow: 7 * day });
  },
);

test.concurrent("collect goes by the hold's list, whatever its own configuration", async () => {
  const namespace = await world.namespace(protect);
  await sweep(namespace, { config: { defaults: { 'undo-window': '30d' } } });
  const volume = await createClaim(namespace, 'data');
  await succeed(['collect', 'pvc/data', '-n', namespace]);
  expect(await termsOf(volume)).toMatchObject({ undoWindow: 30 * day });
});

// These act on the whole cluster, and so come after the others.

test.each(['one namespace', 'the cluster'])(
  'a second volume that a sweep of %s has seen keeps the disk, also once it is gone',
  async (scope) => {
    const namespace = await world.namespace(protect);
    const volume = await createClaim(namespace, 'data');
    await quarantine(namespace, volume);
    const name = `rescue-${namespace}`;
    await world.create(secondVolume(await world.get(PV, '', volume), name));
    await sweep(scope === 'the cluster' ? '-A' : namespace);
    await world.remove(PV, '', name);
    await gone(PV, '', name);
    await expectNoPurge(namespace, volume);
  },
);

test('the end of a glob and a new exempt class are announced where nothing matches yet', async () => {
  await sweep('-A', { config: { namespaceDefaults: { 'new-*': protect } } });
  const { findings } = await sweep('-A', {
    config: { claims: { unprotectedClasses: ['scratch'] } },
  });
  const notices = findings.filter(({ reason }) => reason === 'ProtectionEnding');
  expect(notices.map(({ message }) => message)).toEqual(
    expect.arrayContaining([
      expect.stringContaining('new-*'),
      expect.stringContaining('class scratch'),
    ]),
  );
  await world.annotate('Namespace', '', 'kubetender', { paused: 'enabled' });
  await cli(['sweep'], { config: { claims: { unprotectedClasses: ['scratch'] } } });
  expect((await readHold(world.admin)).list.exemptClasses).toEqual({});
  await world.annotate('Namespace', '', 'kubetender', { paused: null });
});
