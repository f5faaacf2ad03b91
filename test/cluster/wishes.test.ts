import { writeFileSync } from 'node:fs';
import { day, hour } from '../../events/duration.ts';
import { claimTools, PV, PVC } from '../support/claims.ts';
import { eventually } from '../support/eventually.ts';
import {
  after,
  keep,
  leavingSetAway,
  protect,
  reasonsIn,
  reclaimBy,
  useBareCluster,
  withoutHistory,
} from '../support/hold.ts';
import { claim, settings, statefulSet, workload } from '../support/manifests.ts';

// A wish for safety is obeyed or loudly refused, wherever it stands and whenever it comes.

const cluster = useBareCluster();
const { world, cli, succeed, sweep, createClaim, createSet, stateOf, expectVolume } = cluster;
const tools = claimTools(world);

/** Whether its claim is quarantined by two sweeps, the second after the grace. */
async function isCollected(namespace, volume, config?) {
  for (const ahead of [0, 2 * day]) await sweep(namespace, { config, ...after(ahead) });
  return (await stateOf(volume)) !== 'Bound/Delete';
}

async function createLeftover(namespace, options = {}) {
  const [, volume] = await createSet(namespace, { replicas: 2, ...options });
  await tools.scale(namespace, 1);
  return volume;
}

describe('collection spares a PVC', () => {
  test.concurrent("by the configuration's opt-out, also against its set's policy", async () => {
    const namespace = await world.namespace({ 'reconcile-claims': 'enabled' });
    const volume = await createLeftover(namespace);
    await tools.setPolicy(namespace, 'Retain', 'Delete');
    const config = { namespaceDefaults: { [namespace]: { 'collect-claims': 'disabled' } } };
    expect(await isCollected(namespace, volume, config)).toBe(false);
    expect(await isCollected(namespace, volume)).toBe(true);
  });

  test.concurrent.each([
    [{ 'reconcile-claims': 'guarded' }, keep],
    [{ 'collect-claims': 'when-deleted' }, { 'collect-claims': 'disabled' }],
    [{ 'collect-claims': 'when-deleted' }, { ...keep, paused: 'enabled' }],
  ])('under %j, if its set said %j just before its delete', async (optIn, lastWord) => {
    const namespace = await world.namespace(optIn);
    const volume = await createLeftover(namespace);
    await tools.setPolicy(namespace, 'Delete');
    await sweep(namespace);
    await world.annotate('StatefulSet', namespace, 'db', lastWord);
    await tools.deleteSet(namespace);
    expect(await isCollected(namespace, volume)).toBe(false);
    expect((await tools.state(namespace, 'data-db-1', 'origin')).settings).toEqual(lastWord);
  });

  test.concurrent('by such a keep, also from the command, which records it', async () => {
    const namespace = await world.namespace({ 'collect-claims': 'when-scaled' });
    const volume = await createLeftover(namespace);
    await sweep(namespace);
    await world.annotate('StatefulSet', namespace, 'db', keep);
    await tools.deleteSet(namespace);
    for (const call of [{}, withoutHistory]) {
      const { code, output } = await cli(['collect', 'pvc/data-db-1', '-n', namespace], call);
      expect([code, output]).toEqual([1, expect.stringContaining('it is marked keep')]);
    }
    await cluster.expectHeld(volume);
  });

  test.concurrent('by the labels that keep it, which a relabel takes off its set', async () => {
    const namespace = await world.namespace();
    const labels = { app: 'db', 'kubetender.io/keep': 'enabled' };
    await createSet(namespace, { labels });
    const manifest = `${cluster.sandbox().directory}/${namespace}.json`;
    writeFileSync(
      manifest,
      JSON.stringify(statefulSet(namespace, 'db', { labels: { name: 'db' } })),
    );
    const config = { claims: { protectedLabels: ['app=db'] } };
    await succeed(['relabel', '-f', manifest, '-n', namespace], { config });
    const { metadata } = await world.get(PVC, namespace, 'data-db-0');
    expect(metadata.labels).toEqual({ ...labels, name: 'db' });
  });

  test.concurrent.each(['StatefulSet', 'Deployment'])('that a %s would clone', async (kind) => {
    const namespace = await world.namespace({ 'collect-claims': 'when-unused' });
    const volume = await createClaim(namespace, 'golden');
    const spec = { ...claim('', '').spec, dataSource: { kind: PVC, name: 'golden' } };
    const volumeClaimTemplates = [{ metadata: { name: 'data' }, spec }];
    const volumes = [{ name: 'data', ephemeral: { volumeClaimTemplate: { spec } } }];
    await world.create(
      kind === 'StatefulSet'
        ? statefulSet(namespace, 'db', { replicas: 0, spec: { volumeClaimTemplates } })
        : workload(kind, namespace, 'web', { replicas: 0, pod: { volumes } }),
    );
    expect(await isCollected(namespace, volume)).toBe(false);
  });

  async function ownerOf(kind, namespace, name) {
    const { uid } = (await world.get(kind, namespace, name)).metadata;
    return { ownerReferences: [{ apiVersion: 'v1', kind, name, uid }] };
  }

  test.concurrent('that owns another, as does --replace', async () => {
    const namespace = await world.namespace({ 'collect-claims': 'when-unused' });
    await createClaim(namespace, 'data');
    await succeed(['collect', 'pvc/data', '-n', namespace]);
    const volume = await createClaim(namespace, 'data');
    await createClaim(namespace, 'owned');
    await world.patch(PVC, namespace, 'owned', { metadata: await ownerOf(PVC, namespace, 'data') });
    expect(await isCollected(namespace, volume)).toBe(false);
    const { code, output } = await cli(['restore', 'data', '-n', namespace, '--replace']);
    expect([code, output]).toEqual([1, expect.stringContaining('/owned, which it')]);
  });

  test.concurrent('or any other object that the collected one owns', async () => {
    const namespace = await world.namespace();
    await createClaim(namespace, 'data');
    const metadata = { namespace, name: 'owned', ...(await ownerOf(PVC, namespace, 'data')) };
    await world.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata });
    await succeed(['collect', 'pvc/data', '-n', namespace]);
    const owned = await world.get('ConfigMap', namespace, 'owned');
    expect(owned.metadata).not.toHaveProperty('ownerReferences');
  });

  test.concurrent('from the command, while a relabel has a workload away', async () => {
    const namespace = await world.namespace();
    await createClaim(namespace, 'shared');
    await world.create(statefulSet(namespace, 'db', { replicas: 0, pod: { claims: ['shared'] } }));
    await world.ready('StatefulSet', namespace, 'db');
    await cli(['relabel', 'sts/db', 'name=db', 'app-', '-n', namespace], leavingSetAway);
    const { code, output } = await cli(['collect', 'pvc/shared', '-n', namespace]);
    expect([code, output]).toEqual([1, expect.stringContaining('is being relabelled')]);

    const blind = await cli(['collect', 'pvc/shared', '-n', namespace], {
      faultFor: ({ url }) =>
        url.includes('relabel-namespace') ? { status: 403, reason: 'Forbidden' } : undefined,
    });
    expect([blind.code, blind.output]).toEqual([1, expect.stringContaining('is not known')]);
    expect((await world.get(PVC, namespace, 'shared')).metadata.deletionTimestamp).toBeUndefined();
  });

  test.concurrent('whose volume Helm is told to keep', async () => {
    const namespace = await world.namespace({ 'collect-claims': 'when-unused' });
    const volume = await createClaim(namespace, 'data');
    await world.kubectl(['annotate', 'pv', volume, 'helm.sh/resource-policy=keep']);
    expect(await isCollected(namespace, volume)).toBe(false);
  });

  test.concurrent('that was restored and released, once its set is gone', async () => {
    const namespace = await world.namespace(protect);
    const volume = await createLeftover(namespace, {
      settings: { 'collect-claims': 'when-deleted' },
    });
    await cluster.quarantine(namespace, volume, 'data-db-1');
    await succeed(['restore', 'data-db-1', '-n', namespace]);
    await succeed(['claims', '--release', 'data-db-1', '-n', namespace]);
    await sweep(namespace);
    await tools.deleteSet(namespace);
    expect(await isCollected(namespace, volume)).toBe(false);
  });
});

describe("a mark's grace and window", () => {
  async function markedWithLongTimes() {
    const namespace = await world.namespace({ 'collect-claims': 'when-scaled', grace: '1h' });
    const volume = await createLeftover(namespace, { settings: { grace: '30d' } });
    await sweep(namespace);
    await world.annotate('StatefulSet', namespace, 'db', { 'undo-window': '90d' });
    await sweep(namespace);
    await world.annotate('StatefulSet', namespace, 'db', { grace: null, 'undo-window': null });
    return { namespace, volume };
  }

  test.concurrent('outlast the settings that gave them', async () => {
    const { namespace, volume } = await markedWithLongTimes();
    await world.annotate('Namespace', '', namespace, { 'undo-window': '14d' });
    expect(await isCollected(namespace, volume)).toBe(false);
    await sweep(namespace, after(31 * day));
    expect(await cluster.termsOf(volume)).toMatchObject({ undoWindow: 90 * day });
  });

  test.concurrent('yield to a new annotation', async () => {
    const { namespace, volume } = await markedWithLongTimes();
    await world.annotate(PVC, namespace, 'data-db-1', { grace: '0s', 'undo-window': '1d' });
    await sweep(namespace);
    expect(await cluster.termsOf(volume)).toMatchObject({ undoWindow: day });
  });
});

describe('it is said', () => {
  test.concurrent('that an opt-out is a label, which is not read', async () => {
    const namespace = await world.namespace();
    await createClaim(namespace, 'data');
    const label = (...words) => world.kubectl(['label', '-n', namespace, ...words]);
    await label('pvc/data', 'kubetender.io/collect-claims=disabled');
    await label(`ns/${namespace}`, 'kubetender.io/teardown=disabled');
    expect(reasonsIn(await sweep(namespace))).toEqual(['InvalidSetting', 'InvalidSetting']);
  });

  test.concurrent("that a workload's opt-out stops its namespace's teardown", async () => {
    const namespace = await world.namespace({ teardown: 'now' });
    await createSet(namespace, { settings: { teardown: 'disabled' } });
    const teardown = { namespaces: [namespace], deleteNamespaces: true };
    const config = { chores: ['protect-claims', 'teardown'], teardown };
    expect(reasonsIn(await sweep(namespace, { config }))).toContain('TeardownRefused');
    expect((await world.get('StatefulSet', namespace, 'db')).spec.replicas).toBe(1);
  });

  test.concurrent("that a volume's window outranks its PVC's longer one", async () => {
    const namespace = await world.namespace(protect);
    const volume = await createClaim(namespace, 'data', { settings: { 'undo-window': '90d' } });
    await world.annotate(PV, '', volume, { 'undo-window': '10d' });
    const [{ reason, fix }] = (await sweep(namespace)).findings;
    expect(reason).toBe('SettingWithoutEffect');
    await world.kubectl(fix.slice(1));
    expect(reasonsIn(await sweep(namespace))).toEqual([]);
    expect(await cluster.termsOf(volume)).toMatchObject({ undoWindow: 90 * day });
  });

  test.concurrent("or, after a restore, its namespace's", async () => {
    const namespace = await world.namespace(protect);
    const volume = await createClaim(namespace, 'data');
    await cluster.quarantine(namespace, volume);
    await world.annotate(PV, '', volume, { 'undo-window': '10d' });
    await succeed(['restore', 'data', '-n', namespace]);
    await world.annotate('Namespace', '', namespace, { 'undo-window': '90d' });
    expect(reasonsIn(await sweep(namespace))).toEqual(['SettingWithoutEffect']);
    expect(await cli(['protect', '--check', namespace])).toMatchObject({ code: 1 });
  });

  test.concurrent.each([
    ['Namespace', { 'undo-window': '30d' }],
    [PVC, keep],
  ])('by protect --check, that a %s has %j unseen', async (kind, stronger) => {
    const namespace = await world.namespace();
    await createClaim(namespace, 'data');
    const [check, optIn] = ['--check', '--claims-only'].map((flag) => ['protect', namespace, flag]);
    await succeed(optIn);
    const [place, name] = kind === PVC ? [namespace, 'data'] : ['', namespace];
    await world.annotate(kind, place, name, stronger);
    const { code, output } = await cli(check);
    expect([code, output.match(/not yet recorded/g)]).toEqual([1, ['not yet recorded']]);
    await succeed(optIn);
    await succeed(check);
  });

  test.concurrent('by the command that starts a window or a notice, when that ends', async () => {
    const namespace = await world.namespace();
    await createClaim(namespace, 'data');
    const optIn = async () => (await succeed(['protect', namespace, '--claims-only'])).output;
    const until = `${namespace}/data, and can be restored until`;
    await optIn();
    await cluster.deleteClaim(namespace);
    expect(await optIn()).toContain(until);
    await world.annotate('Namespace', '', namespace, { paused: 'enabled' });
    await sweep(namespace);
    await world.annotate('Namespace', '', namespace, { paused: null });
    expect(await optIn()).toContain(until);
  });
});

test.concurrent(
  "raising a namespace's window is no word on a PVC's that has vanished",
  async () => {
    const namespace = await world.namespace(protect);
    const volume = await createClaim(namespace, 'data', { settings: { 'undo-window': '90d' } });
    await sweep(namespace);
    await world.annotate(PVC, namespace, 'data', { 'undo-window': null });
    await world.annotate('Namespace', '', namespace, { 'undo-window': '14d' });
    expect(reasonsIn(await sweep(namespace))).toEqual(['ProtectionEnding']);
    expect(await cluster.termsOf(volume)).toMatchObject({ undoWindow: 90 * day });
  },
);

test.concurrent('an opt-out that was taken off a set just before its delete is gone', async () => {
  const namespace = await world.namespace({ ...protect, 'collect-claims': 'when-deleted' });
  const [volume] = await createSet(namespace, { settings: { 'protect-claims': 'disabled' } });
  await sweep(namespace);
  await world.annotate('StatefulSet', namespace, 'db', { 'protect-claims': null });
  await tools.deleteSet(namespace);
  await sweep(namespace);
  await cluster.expectHeld(volume);
});

test.concurrent.each([
  [undefined, '1h'],
  ['forever', '30d'],
])(
  '--replace hands on what kept the newer PVC safe, and keeps a window of %s against %s',
  async (old, newer) => {
    const namespace = await world.namespace(protect);
    const own = old ? { 'undo-window': old } : {};
    await cluster.quarantine(namespace, await createClaim(namespace, 'data', { settings: own }));
    await createClaim(namespace, 'data');
    const safe = { 'collect-claims': 'false', keep: 'True', grace: '30d' };
    await world.annotate(PVC, namespace, 'data', { ...safe, 'undo-window': newer });
    await world.kubectl(['annotate', '-n', namespace, 'pvc/data', 'helm.sh/resource-policy=keep']);
    await succeed(['restore', 'data', '-n', namespace, '--replace']);
    const { annotations } = (await world.get(PVC, namespace, 'data')).metadata;
    expect(annotations).toMatchObject({ ...settings(safe), 'helm.sh/resource-policy': 'keep' });
    expect(annotations['kubetender.io/undo-window']).toBe(old);
  },
);

test.concurrent("--replace hands on times that are longer than the old PVC's own", async () => {
  const namespace = await world.namespace({ ...protect, 'undo-window': '30d' });
  const [old, newer] = [
    { 'undo-window': '1h', grace: '1m' },
    { 'undo-window': '14d', grace: '12h' },
  ];
  await cluster.quarantine(namespace, await createClaim(namespace, 'data', { settings: old }));
  await createClaim(namespace, 'data', { settings: newer });
  await succeed(['restore', 'data', '-n', namespace, '--replace']);
  const { annotations } = (await world.get(PVC, namespace, 'data')).metadata;
  expect(annotations).toMatchObject(settings(newer));
});

test.concurrent("--replace keeps a deleted PVC's last word over its template's", async () => {
  const namespace = await world.namespace(protect);
  const metadata = { name: 'data', annotations: settings({ 'collect-claims': 'when-deleted' }) };
  await createSet(namespace, {
    spec: { volumeClaimTemplates: [{ metadata, spec: claim('', '').spec }] },
  });
  await sweep(namespace);
  await world.remove(PVC, namespace, 'data-db-0');
  await world.annotate(PVC, namespace, 'data-db-0', { 'collect-claims': 'disabled' });
  await succeed(['restore', 'data-db-0', '-n', namespace, '--replace']);
  const { annotations } = (await world.get(PVC, namespace, 'data-db-0')).metadata;
  expect(annotations).toMatchObject(settings({ 'collect-claims': 'disabled' }));
});

test.concurrent("a workload's cancel says that its namespace's teardown goes on", async () => {
  const namespace = await world.namespace({ teardown: '7d' });
  await createSet(namespace, {
    podAnnotations: { 'sandbox.kubetender.io/never-stop': 'true' },
  });
  const cancel = ['teardown', 'sts/db', '-n', namespace, '--cancel'];
  expect((await succeed(cancel)).output).toContain('stays until its namespace is torn down');
  await eventually(async () => {
    await cli(['teardown', `ns/${namespace}`, '--timeout', '2s']);
    expect((await world.get('StatefulSet', namespace, 'db')).spec.replicas).toBe(0);
  });
  await world.annotate('StatefulSet', namespace, 'db', { teardown: '30d' });
  const { code, output } = await cli(cancel);
  const { annotations = {} } = (await world.get('StatefulSet', namespace, 'db')).metadata;
  expect(annotations).not.toHaveProperty(['kubetender.io/teardown']);
  expect([code, output]).toEqual([1, expect.stringContaining(`ns/${namespace} --cancel`)]);
});

test.concurrent('a cancel leaves a workload and its namespace opted out of teardown', async () => {
  const namespace = await world.namespace();
  await createSet(namespace, { settings: { teardown: 'disabled' } });
  await succeed(['teardown', 'sts/db', '-n', namespace, '--cancel']);
  await succeed(['teardown', `ns/${namespace}`, '--cancel']);
  const both = [
    await world.get('StatefulSet', namespace, 'db'),
    await world.get('Namespace', '', namespace),
  ];
  for (const { metadata } of both)
    expect(metadata.annotations).toMatchObject(settings({ teardown: 'disabled' }));
});

test.concurrent('a Retain that is applied after --purge-retained stays', async () => {
  const namespace = await world.namespace();
  const volume = await createClaim(namespace, 'data');
  await world.patch(PV, '', volume, reclaimBy('Retain'));
  await succeed(['collect', 'pvc/data', '-n', namespace, '--purge-retained']);
  const manifest = {
    apiVersion: 'v1',
    kind: PV,
    metadata: { name: volume },
    ...reclaimBy('Retain'),
  };
  await world.kubectl(['apply', '--server-side', '-f', '-'], JSON.stringify(manifest));
  await cluster.expectNoPurge(namespace, volume);
});

test.concurrent('no window runs while a namespace is stuck in Terminating', async () => {
  const namespace = await world.namespace(protect);
  const volume = await createClaim(namespace, 'data');
  const metadata = { name: 'stuck', namespace, finalizers: ['example.com/operator'] };
  await world.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata });
  await sweep(namespace);
  await world.remove('Namespace', '', namespace);
  await cluster.gone(PVC, namespace, 'data');
  const early = await cli(['restore', 'data', '-n', namespace, '-o', 'json']);
  expect(early.stderr).toContain('can be restored until');
  expect(reasonsIn(await sweep(namespace))).not.toContain('PurgeSuspended');
  const { output } = await cli(['restore', 'data', '-n', namespace], after(3 * day));
  expect(output).toContain('still being deleted');

  await world.patch('ConfigMap', namespace, 'stuck', { metadata: { finalizers: null } });
  await cluster.gone('Namespace', '', namespace);
  await sweep(namespace, after(9 * day));
  await sweep(namespace, after(16 * day - hour));
  await expectVolume(volume, 'Released/Retain');
  await sweep(namespace, after(16 * day + hour));
  await cluster.expectDestroyed(volume);
});
