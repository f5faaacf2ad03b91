import { mkdirSync, writeFileSync } from 'node:fs';
import { day, hour } from '../../events/duration.ts';
import { protectedLabel } from '../../events/names.ts';
import { ApiError } from '../../functions/shared/kubernetes/errors.ts';
import { recordOf } from '../../functions/shared/storage/volume/record.ts';
import { restoreAll } from '../../infra/cli/operations/restore/restore.ts';
import { findTools } from '../../infra/sandbox/tools/find-tools.ts';
import { claimTools, later, PV, PVC } from '../support/claims.ts';
import { run } from '../support/command.ts';
import { eventually } from '../support/eventually.ts';
import { killedAfter, wasKilled } from '../support/killed.ts';
import { claim, pod, statefulSet, workload } from '../support/manifests.ts';
import { reasonsOf } from '../support/runs.ts';
import { useWorld } from '../support/world.ts';

const world = useWorld({ config: { claims: { quarantinesPerHour: 1000 } } });
const tools = claimTools(world);
const { bound, collect, createClaim, createSet, expectDisk } = tools;

const protect = { 'protect-claims': 'enabled' };
const muted = (values = protect) => world.namespace(values, { mute: true });
const write = (namespace, name) =>
  world.sandbox.disks.write({ namespace, name }, 'data.txt', `${namespace}/${name}`);
const read = (namespace, name) => world.sandbox.disks.read({ namespace, name }, 'data.txt');
const raised = (reason, isIt) =>
  eventually(() => {
    const found = world.events
      .map(({ detail }) => detail)
      .find((one) => one.reason === reason && isIt(one));
    expect(found).toBeDefined();
    return found;
  });
const inside =
  (namespace) =>
  ({ object }) =>
    object.namespace === namespace;

async function deleteNamespace(namespace) {
  await world.remove('Namespace', '', namespace);
  await eventually(async () => expect(await world.get('Namespace', '', namespace)).toBeUndefined());
}

async function succeed(...args) {
  const result = await world.cli(args);
  expect(result).toMatchObject({ code: 0 });
  return result;
}

/** A muted namespace whose protected claim `data` someone has deleted. */
async function deleted(values = {}, options = {}) {
  const namespace = await muted({ ...protect, ...values });
  const volume = await createClaim(namespace, 'data', options);
  await write(namespace, 'data');
  await collect(namespace);
  await world.remove(PVC, namespace, 'data');
  await expectDisk(volume, 'Released/Retain');
  await collect(namespace);
  return { namespace, volume };
}

test.concurrent('a deleted namespace comes back with its data, on events alone', async () => {
  const namespace = await world.namespace(protect);
  const volumes = [
    ...(await createSet(namespace, { replicas: 2 })),
    await createClaim(namespace, 'plain'),
  ];
  const names = ['data-db-0', 'data-db-1', 'plain'];
  for (const volume of volumes) await expectDisk(volume, 'Bound/Protected');
  for (const name of names) await write(namespace, name);
  const handle = await world.sandbox.disks.handleOf({ namespace, name: 'plain' });

  await deleteNamespace(namespace);
  const finding = await raised(
    'ClaimDeleted',
    (one) => inside(namespace)(one) && one.object.name === 'plain',
  );
  expect(finding.message).toContain(handle);
  expect(Date.parse(finding.details.until) - Date.now()).toBeGreaterThan(7 * day - hour);
  const rehearsal = await succeed(...finding.fix.slice(1), '--dry-run');
  expect(rehearsal.stderr).toContain('3 claims in');
  expect(await world.get('Namespace', '', namespace)).toBeUndefined();

  expect((await succeed(...finding.fix.slice(1))).stderr).toContain('apply the workloads');
  await eventually(() => createSet(namespace, { replicas: 2 }));
  for (const name of names) expect(await read(namespace, name)).toBe(`${namespace}/${name}`);
  expect((await succeed('restore', '--all', '-n', namespace)).stderr).toContain('already');
  expect(await Promise.all(volumes.map(tools.disk))).toEqual(Array(3).fill('Bound/Protected'));
});

test.concurrent('a workload that goes with its namespace stops no window at once', async () => {
  const { namespace } = await deleted();
  const app = workload('Deployment', namespace, 'app', { replicas: 0, pod: { claims: ['data'] } });
  await world.create({ ...app, metadata: { ...app.metadata, finalizers: ['example.com/slow'] } });
  await world.remove('Namespace', '', namespace);
  expect(reasonsOf((await collect(namespace)).findings)).toEqual([
    'NamespaceDeleted',
    'ClaimDeleted',
  ]);
  expect(reasonsOf((await collect(namespace, { now: later(8 * day) })).actions)).toEqual([
    'PurgeRescheduled',
  ]);
});

test.concurrent('helm uninstall, restore and helm install keep the data', async () => {
  const namespace = await world.namespace(protect);
  const { helm: program } = await findTools(['helm']);
  const chart = `${world.sandbox.directory}/chart`;
  mkdirSync(`${chart}/templates`, { recursive: true });
  writeFileSync(`${chart}/Chart.yaml`, 'apiVersion: v2\nname: app\nversion: 1.0.0\n');
  const objects = [
    claim(namespace, 'files'),
    workload('Deployment', namespace, 'app', { pod: { claims: ['files'] } }),
  ];
  writeFileSync(
    `${chart}/templates/all.yaml`,
    objects.map((one) => JSON.stringify(one)).join('\n---\n'),
  );
  async function helm(...args) {
    const result = await run(program, [
      ...args,
      '-n',
      namespace,
      '--kubeconfig',
      world.sandbox.kubeconfig,
    ]);
    expect(result).toMatchObject({ code: 0 });
  }

  await helm('install', 'app', chart);
  const volume = await bound(namespace, 'files');
  await expectDisk(volume, 'Bound/Protected');
  await write(namespace, 'files');
  await helm('uninstall', 'app');
  await expectDisk(volume, 'Released/Retain');
  await succeed('restore', 'files', '-n', namespace);
  await helm('install', 'app', chart);
  await world.ready('Deployment', namespace, 'app');
  expect(await read(namespace, 'files')).toBe(`${namespace}/files`);
});

test.concurrent(
  'a set that protects its claims, and came back on empty disks, gets its data',
  async () => {
    const namespace = await world.namespace();
    const options = {
      replicas: 2,
      whenDeleted: 'Delete',
      settings: { ...protect, 'undo-window': '30d' },
    };
    const volumes = await createSet(namespace, options);
    for (const volume of volumes) await expectDisk(volume, 'Bound/Protected');
    await write(namespace, 'data-db-1');
    await tools.deleteSet(namespace);
    const { details } = await raised('ClaimDeleted', inside(namespace));
    expect(Date.parse(details.until) - Date.now()).toBeGreaterThan(29 * day);
    for (const volume of volumes) await expectDisk(volume, 'Released/Retain');

    const empty = await createSet(namespace, options);
    await raised('PurgeSuspended', inside(namespace));
    expect(await world.cli(['restore', 'sts/db', '-n', namespace])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('Pass --replace'),
    });
    await succeed('restore', 'sts/db', '-n', namespace, '--replace');
    await world.ready('StatefulSet', namespace, 'db');
    expect(await read(namespace, 'data-db-1')).toBe(`${namespace}/data-db-1`);
    for (const volume of empty) await expectDisk(volume, 'Released/Retain');
    await succeed('restore', 'sts/db', '-n', namespace, '--replace');
    expect(await bound(namespace, 'data-db-0')).toBe(volumes[0]);
  },
);

test.concurrent("a set's protection outlives the set", async () => {
  const namespace = await muted({});
  const [volume] = await createSet(namespace, { settings: { ...protect, 'undo-window': '30d' } });
  await collect(namespace);
  await tools.deleteSet(namespace);
  expect((await collect(namespace)).actions).toEqual([]);
  await world.annotate(PVC, namespace, 'data-db-0', { 'protect-claims': 'disabled' });
  await collect(namespace);
  expect(await tools.disk(volume)).toBe('Bound/Delete');
});

test.concurrent(
  'keep on a guarded claim saves its disk from kubectl delete, for good',
  async () => {
    const namespace = await muted({ 'reconcile-claims': 'guarded' });
    const volume = await createClaim(namespace, 'data', { settings: { keep: 'enabled' } });
    await collect(namespace);
    await deleteNamespace(namespace);
    await expectDisk(volume, 'Released/Retain');
    await collect(namespace);
    expect((await collect(namespace, { now: later(100 * day) })).actions).toEqual([]);
  },
);

test.concurrent(
  'at rest nothing is written, the copy stays fresh, and opting out leaves no trace',
  async () => {
    const namespace = await muted();
    const [deleting, retaining] = await Promise.all(
      ['a', 'b'].map((name) => createClaim(namespace, name)),
    );
    await world.patch(PV, '', retaining, { spec: { persistentVolumeReclaimPolicy: 'Retain' } });
    const { spec } = claim(namespace, 'unnamed');
    const volumes = [{ name: 'scratch', ephemeral: { volumeClaimTemplate: { spec } } }];
    await world.create(pod(namespace, 'job', { volumes }));
    const ephemeral = await bound(namespace, 'job-scratch');
    const policies = () => Promise.all([deleting, retaining, ephemeral].map(tools.disk));

    for (const optOut of [
      () => succeed('claims', '--release', '-n', namespace),
      () =>
        world
          .annotate('Namespace', '', namespace, { 'protect-claims': 'disabled' })
          .then(() => collect(namespace)),
    ]) {
      await collect(namespace);
      expect(await policies()).toEqual(['Bound/Protected', 'Bound/Retain', 'Bound/Delete']);
      expect((await collect(namespace)).actions).toEqual([]);
      await world.kubectl([
        'label',
        'pvc/a',
        `round=r${Date.now()}`,
        '--overwrite',
        '-n',
        namespace,
      ]);
      expect(reasonsOf((await collect(namespace)).actions)).toEqual(['VolumeProtected']);

      await optOut();
      expect(await policies()).toEqual(['Bound/Delete', 'Bound/Retain', 'Bound/Delete']);
    }
    await collect(namespace);
    expect(JSON.stringify((await world.get(PV, '', deleting)).metadata)).not.toContain(
      'state.kubetender.io',
    );
  },
);

test.concurrent(
  'a ledger that cannot be read or written does not stop the protection',
  async () => {
    const namespace = await muted();
    const volume = await createClaim(namespace, 'data');
    const collector = world.admin;
    const get = (kind, ...rest) =>
      kind === 'ConfigMap'
        ? Promise.reject(new ApiError(500, '', 'no ledger'))
        : collector.get(kind, ...rest);
    await expect(collect(namespace, { cluster: { ...collector, get } })).rejects.toThrow(
      'no ledger',
    );
    expect((await world.get(PV, '', volume)).metadata.labels).toHaveProperty([protectedLabel]);
    await expectDisk(volume, 'Bound/Protected');
  },
);

test.concurrent(
  'a Terminating claim is reported without an opt-in, and the advice saves it',
  async () => {
    const namespace = await world.namespace();
    await createSet(namespace);
    await write(namespace, 'data-db-0');
    await world.remove(PVC, namespace, 'data-db-0');
    const finding = await raised('ClaimTerminating', inside(namespace));
    expect(finding).toMatchObject({
      severity: 'critical',
      message: expect.stringContaining('new, empty disk'),
    });
    for (const command of [['scan'], ['claims'], ['explain', 'pvc/data-db-0']])
      expect((await world.cli([...command, '-n', namespace])).stdout).toContain('ClaimTerminating');

    await world.kubectl(finding.fix.slice(1));
    await succeed('restore', 'data-db-0', '-n', namespace, '--replace');
    await world.ready('StatefulSet', namespace, 'db');
    expect(await read(namespace, 'data-db-0')).toBe(`${namespace}/data-db-0`);
  },
);

test.concurrent('a purge is announced a day before, watched, and confirmed', async () => {
  const { namespace, volume } = await deleted();
  const handle = (await world.get(PV, '', volume)).spec.csi.volumeHandle;
  const fail = (message) =>
    world.patch(PV, '', volume, {
      metadata: { annotations: { 'sandbox.kubetender.io/fail-delete': message } },
    });
  async function at(time) {
    const { actions, findings } = await collect(namespace, { now: later(time) });
    return reasonsOf([...actions, ...findings]);
  }
  expect(await at(5 * day)).toEqual(['ClaimDeleted']);
  expect(await at(6.5 * day)).toEqual(['ClaimDeleted', 'PurgeImminent']);
  await fail('the driver is gone');
  expect(await at(8 * day)).toEqual(['VolumePurged']);
  expect(await at(8 * day + 2 * hour)).toEqual(['PurgeStuck']);
  expect((await succeed('claims', '-n', namespace)).stdout).toMatch(/data +purging/);

  await fail(null);
  await expectDisk(volume, 'gone');
  expect(world.sandbox.disks.exists(handle)).toBe(false);
  expect([await at(9 * day), await at(9 * day)]).toEqual([['PurgeConfirmed'], []]);
});

test.concurrent("a set's keep reaches its quarantined volume with no sweep", async () => {
  const namespace = await world.namespace(protect);
  const [, volume] = await createSet(namespace, { replicas: 2, whenScaled: 'Delete' });
  await expectDisk(volume, 'Bound/Protected');
  await tools.scale(namespace, 1);
  await raised('ClaimDeleted', inside(namespace));
  await world.annotate('StatefulSet', namespace, 'db', { keep: 'enabled' });
  await eventually(async () =>
    expect(recordOf(await world.get(PV, '', volume)).keptBy).toBe('set'),
  );
});

/** The policy refuses the delete of a quarantined volume, unless its own policy is Retain. */
const retained = { spec: { storageClassName: 'kept' } };
beforeAll(() =>
  world.create({
    apiVersion: 'storage.k8s.io/v1',
    kind: 'StorageClass',
    metadata: { name: 'kept' },
    provisioner: 'sandbox.kubetender.io',
    reclaimPolicy: 'Retain',
  }),
);

test.concurrent('a quarantined volume that someone deletes is reported with its disk', async () => {
  const { namespace, volume } = await deleted({}, retained);
  world.muted.delete(namespace);
  await world.remove(PV, '', volume);
  const { details } = await raised('VolumeVanished', ({ object }) => object.name === volume);
  expect(await world.sandbox.disks.read(details.handle, 'data.txt')).toBe(`${namespace}/data`);
});

test.concurrent(
  'so is one that goes only later, when its last finalizer is taken off',
  async () => {
    const { namespace, volume } = await deleted({}, retained);
    const { finalizers } = (await world.get(PV, '', volume)).metadata;
    await world.patch(PV, '', volume, {
      metadata: { finalizers: [...finalizers, 'example.com/backup'] },
    });
    await world.remove(PV, '', volume);
    await eventually(async () => {
      expect((await world.get(PV, '', volume)).metadata.finalizers).toEqual(['example.com/backup']);
      const isDelete = ({ detail }) => detail.object?.name === volume && detail.claims;
      expect(world.events.some(isDelete)).toBe(true);
    });
    await collect(namespace);
    world.muted.delete(namespace);
    await world.patch(PV, '', volume, { metadata: { finalizers: null } });
    await raised('VolumeVanished', ({ object }) => object.name === volume);
  },
);

test.concurrent('a Velero restore that waits for a quarantined volume is told so', async () => {
  const { namespace, volume } = await deleted();
  const labels = { 'velero.io/restore-name': 'monday' };
  await world.create(claim(namespace, 'data', { labels, spec: { volumeName: volume } }));
  const finding = (await collect(namespace)).findings.find(
    ({ reason }) => reason === 'PurgeSuspended',
  );
  expect(finding.message).toContain('Velero restore monday');
  await succeed(...finding.fix.slice(1));
  expect(await read(namespace, 'data')).toBe(`${namespace}/data`);
});

test.concurrent("a restored claim takes its manifest, and under --as is no pruner's", async () => {
  const options = {
    labels: { 'app.kubernetes.io/instance': 'shop' },
    annotations: { 'argocd.argoproj.io/tracking-id': 'shop', note: 'mine' },
    spec: { dataSource: { kind: PVC, name: 'template' } },
  };
  const [same, other] = await Promise.all([deleted({}, options), deleted({}, options)]);
  await succeed('restore', 'data', '-n', same.namespace);
  await world.kubectl(['apply', '-f', '-'], JSON.stringify(claim(same.namespace, 'data', options)));

  await world.annotate('Namespace', '', other.namespace, { 'protect-claims': null });
  await succeed('restore', 'data', '--as', 'old', '-n', other.namespace);
  const { metadata } = await world.get(PVC, other.namespace, 'old');
  expect([metadata.labels, metadata.annotations.note]).toEqual([undefined, 'mine']);
  expect(metadata.annotations['argocd.argoproj.io/tracking-id']).toBeUndefined();
  await collect(other.namespace);
  await world.remove(PVC, other.namespace, 'old');
  await expectDisk(other.volume, 'Released/Retain');
});

test.concurrent('restore --all resumes after each kill', async () => {
  const namespace = await muted();
  const volumes = await Promise.all(['data', 'logs'].map((name) => createClaim(namespace, name)));
  await collect(namespace);
  await deleteNamespace(namespace);

  const options = { name: world.name, config: world.config };
  const attempt = () =>
    restoreAll(
      { ...options, cluster: killedAfter(world.admin, 1) },
      { namespace, timeout: 60_000 },
    );
  await eventually(async () => expect(await wasKilled(attempt())).toBe(false));
  expect(await Promise.all(['data', 'logs'].map((name) => bound(namespace, name)))).toEqual(
    volumes,
  );
});

test.concurrent('restore brings back a Released volume that kubetender never saw', async () => {
  const namespace = await muted({});
  const volume = await createClaim(namespace, 'data');
  await write(namespace, 'data');
  await world.patch(PV, '', volume, { spec: { persistentVolumeReclaimPolicy: 'Retain' } });
  await world.remove(PVC, namespace, 'data');
  await expectDisk(volume, 'Released/Retain');
  await succeed('restore', 'data', '-n', namespace);
  expect([await read(namespace, 'data'), await tools.disk(volume)]).toEqual([
    `${namespace}/data`,
    'Bound/Retain',
  ]);
});

test.concurrent(
  'a claim of a class that waits for its first pod is protected and restored',
  async () => {
    const namespace = await world.namespace(protect);
    const set = statefulSet(namespace, 'db', { whenDeleted: 'Delete' });
    set.spec.volumeClaimTemplates[0].spec = {
      ...set.spec.volumeClaimTemplates[0].spec,
      storageClassName: 'zonal',
    };
    await world.create(set);
    const volume = await bound(namespace, 'data-db-0');
    await expectDisk(volume, 'Bound/Protected');
    await tools.deleteSet(namespace);
    await succeed('restore', 'sts/db', '-n', namespace);
    expect(await bound(namespace, 'data-db-0')).toBe(volume);
  },
);

test('no function has logged an error', () => expect(world.errors).toEqual([]));
