import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { startSandbox } from '../../infra/sandbox/sandbox.ts';
import { claimTools, PVC } from '../support/claims.ts';
import { eventually } from '../support/eventually.ts';
import { frugal } from '../support/frugal.ts';
import { claim, podSpec, workload } from '../support/manifests.ts';
import { startProxy } from '../support/proxy.ts';
import {
  sized,
  snapshot,
  snapshotDefinition,
  staticVolume,
  storageClass,
} from '../support/storage.ts';
import { useWorld } from '../support/world.ts';

const world = useWorld();
const { createClaim, createSet, scale, expectVolume } = claimTools(world);
const folder = mkdtempSync(join(tmpdir(), 'kubetender-bill-'));
afterAll(() => rmSync(folder, { recursive: true, force: true }));

async function succeed(...args) {
  const result = await world.cli(args);
  expect(result).toMatchObject({ code: 0 });
  return result;
}
const json = async (...args) => JSON.parse((await succeed(...args, '-o', 'json')).stdout);
const runFix = ([program, ...args]) =>
  program === 'kubectl' ? world.kubectl(args) : succeed(...args);
const kubeconfigOf = ({ kubeconfig }) => JSON.parse(readFileSync(kubeconfig, 'utf8'));

function saved(name, content) {
  writeFileSync(join(folder, name), JSON.stringify(content));
  return join(folder, name);
}

async function addScaledDownSet() {
  const volumeClaimTemplates = [{ metadata: { name: 'data' }, spec: sized('fast', '100Gi') }];
  const labels = { app: 'db', 'app.kubernetes.io/instance': 'orders' };
  await createSet('shop', { replicas: 3, labels, spec: { volumeClaimTemplates } });
  await scale('shop', 1);
  await eventually(async () => expect(await world.list('Pod', 'shop')).toHaveLength(1));
}

async function addStoppedDeployment() {
  await createClaim('shop', 'uploads', { spec: sized('gp3', '50Gi') });
  const web = workload('Deployment', 'shop', 'web', { replicas: 0, pod: { claims: ['uploads'] } });
  web.metadata.annotations = { 'meta.helm.sh/release-name': 'front' };
  await world.create(web);
}

async function addReleased() {
  const volume = await createClaim('shop', 'archive', { spec: sized('kept', '200Gi') });
  await world.remove(PVC, 'shop', 'archive');
  await expectVolume(volume, 'Released/Retain');
  await eventually(() => world.create(snapshot('shop', 'nightly', 'archive', '200Gi')));
  await world.create(snapshot('shop', 'live', 'uploads', '50Gi'));
}

beforeAll(async () => {
  const ebs = 'ebs.csi.aws.com';
  await Promise.all([
    world.namespace({}, { name: 'shop', labels: { team: 'payments' }, mute: true }),
    ...[
      storageClass('gp3', ebs),
      storageClass('fast', ebs, { type: 'io2', iops: '1000' }),
      storageClass('kept', ebs, { type: 'gp2' }, 'Retain'),
      storageClass('efs', 'efs.csi.aws.com'),
      staticVolume('spare', '10Gi', { zone: 'eu-central-1b' }),
      snapshotDefinition,
    ].map(world.create),
  ]);
  await Promise.all([
    addScaledDownSet(),
    addStoppedDeployment(),
    addReleased(),
    createClaim('shop', 'shared', { spec: sized('efs', '5000Gi'), labels: { owner: 'ana' } }),
    createClaim('shop', 'tried', { spec: sized('gp3', '25Gi') }),
    world.create(claim('shop', 'unbound', { spec: sized('zonal', '900Gi') })),
  ]);
  await succeed('collect', 'pvc/tried', '-n', 'shop');
});

const rowsOf = (storage) =>
  storage.map(({ state, object, claim: of, gib, usdPerMonth, owner }) => [
    state,
    of ?? object.name,
    gib,
    usdPerMonth,
    owner,
  ]);

test('scan and claims find the same idle storage, at its true price, with its owner', async () => {
  const [scan, claims] = await Promise.all([json('scan', '-A'), json('claims', '-A')]);
  expect(rowsOf(scan.storage)).toEqual([
    ['orphaned', 'data-db-1', 100, 77.5, 'payments, release orders'],
    ['orphaned', 'data-db-2', 100, 77.5, 'payments, release orders'],
    ['released', 'archive', 200, 20, 'payments'],
    ['stopped', 'uploads', 50, 4, 'payments, Helm release front'],
    ['quarantined', 'tried', 25, 2, 'payments'],
    ['available', 'spare', 10, 0.95, null],
    ['idle', 'shared', 5000, null, 'ana'],
    ['snapshot', 'archive', 200, null, 'payments'],
  ]);
  expect(scan.storageTotal).toEqual({
    count: 8,
    usdPerMonth: 181.95,
    pricedGib: 485,
    unpricedGib: 5200,
  });
  expect(scan.storage[2]).toMatchObject({
    cluster: 'sandbox',
    since: expect.stringMatching(/^20/),
  });
  expect(claims.storage).toEqual(scan.storage);
});

test('the terminal shows totals first, and one fix for the claims of one set', async () => {
  const [scan, all, claims] = await Promise.all([
    succeed('scan'),
    succeed('scan', '--all'),
    succeed('claims'),
  ]);
  const bill =
    'Idle storage costs $181.95 a month, for 485 GiB. Another 5.1 TiB has no known price.';
  for (const { stdout } of [scan, claims]) expect(stdout).toContain(bill);
  expect(scan.stdout).toContain('$ kubetender collect pvc/data-db-1 pvc/data-db-2 -n shop\n');
  expect(scan.stdout.split('\n').length).toBeLessThan(60);
  expect(all.stdout).toContain('orphaned  pvc/data-db-2 in shop');
  expect(claims.stdout).toMatch(/unbound +idle +- +- +- .*costs nothing/);
  expect(claims.stdout).toMatch(/archive +released +- +200Gi +\$20\.00/);
});

test('prices and owner labels can be configured', async () => {
  const config = saved('config.json', { claims: { prices: { efs: 0.3 }, ownerLabels: ['app'] } });
  const { storage } = await json('claims', '-n', 'shop', '--config', config);
  expect(rowsOf(storage).slice(0, 2)).toEqual([
    ['idle', 'shared', 5000, 1500, null],
    ['orphaned', 'data-db-1', 100, 77.5, 'db, release orders'],
  ]);
});

test.each([[[]], [['--release']]])(
  'claims %j names a namespace that does not exist',
  async (flags) => {
    const { code, stderr } = await world.cli(['claims', ...flags, '-n', 'nosuch']);
    expect([code, stderr]).toEqual([1, expect.stringContaining('There is no namespace nosuch')]);
  },
);

test('a fleet is one report: a silent cluster is unseen, and none is counted twice', async () => {
  const other = await startSandbox(frugal());
  try {
    await other.admin.write({ verb: 'create', object: staticVolume('elsewhere', '1Gi') });
    const [here, there] = [world.sandbox, other].map(kubeconfigOf);
    const silent = {
      clusters: [{ cluster: { server: 'https://127.0.0.1:1' } }],
      users: here.users,
    };
    const members = Object.entries({ here, again: here, there, silent });
    const fleet = saved('fleet', {
      clusters: members.map(([name, { clusters }]) => ({ ...clusters[0], name })),
      users: members.map(([name, { users }]) => ({ ...users[0], name })),
      contexts: members.map(([name]) => ({ name, context: { cluster: name, user: name } })),
    });
    const [report, page, gate] = await Promise.all([
      json('scan', '--kubeconfig', fleet, '--all-contexts'),
      succeed('scan', '--kubeconfig', fleet, '--all-contexts', '-o', 'html'),
      world.cli([
        'scan',
        '--kubeconfig',
        fleet,
        '--context',
        'there',
        '--context',
        'silent',
        '--fail-on',
        'critical',
      ]),
    ]);
    expect(report.clusters).toHaveLength(2);
    expect(report.storageTotal).toMatchObject({ count: 9, usdPerMonth: 181.95 });
    expect(report.storage.at(-1)).toMatchObject({
      cluster: 'there',
      fix: expect.arrayContaining(['--context=there']),
    });
    expect(report.unseen).toMatchObject([{ cluster: 'silent', resource: 'cluster' }]);
    expect(page.stdout).toContain('By cluster');
    expect(page.stdout).not.toContain(folder);
    expect([gate.code, gate.stderr]).toEqual([
      1,
      expect.stringContaining('1 cluster could not be seen'),
    ]);
  } finally {
    await other.stop();
  }
});

test('claims asks no more than scan, and neither asks more of forty namespaces', async () => {
  const proxy = await startProxy(world.sandbox);
  const { headers } = await world.sandbox.connectionFor('admin').credentials(false);
  const kubeconfig = kubeconfigOf(world.sandbox);
  kubeconfig.clusters[0].cluster = {
    server: proxy.url,
    'certificate-authority-data': btoa(proxy.ca),
  };
  kubeconfig.users[0].user = { token: headers.authorization.replace('Bearer ', '') };
  async function requestsOf(command) {
    proxy.seen.requests.length = 0;
    await succeed(command, '--kubeconfig', saved('proxied', kubeconfig));
    return proxy.seen.requests.length;
  }
  try {
    const few = await requestsOf('claims');
    await Promise.all(
      Array.from({ length: 40 }, async (_, index) => {
        const name = `small-${index}`;
        world.muted.add(name);
        await world.create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } });
        await world.create(claim(name, 'data'));
      }),
    );
    const many = await requestsOf('claims');
    expect(many).toBe(few);
    expect(many).toBeLessThanOrEqual(Math.min(25, await requestsOf('scan')));
  } finally {
    proxy.stop();
  }
  const { stdout } = await succeed('scan');
  expect(stdout).toMatch(/Idle storage \(\d of \d\d groups; --all lists everything\)/);
  expect(stdout.split('\n').length).toBeLessThan(60);
});

test('the fixes, run as they are, leave no disk billed for good and none unprotected', async () => {
  const before = await json('scan');
  const mine = before.storage.filter(({ namespace, fix }) => fix && !namespace.startsWith('small'));
  expect(mine.map(({ state }) => state)).toEqual([
    'orphaned',
    'orphaned',
    'released',
    'available',
    'idle',
  ]);
  expect(before.unprotected[0].fix).toContain('--all');
  const { unprotected } = await json('scan', '-n', 'shop');
  expect(unprotected).toMatchObject([{ claims: 5, gib: 5350 }]);
  await Promise.all([...mine, ...unprotected].map(({ fix }) => runFix(fix)));

  const after = await json('scan', '-n', 'shop');
  expect(after.unprotected).toEqual([]);
  expect(after.findings.map(({ reason }) => reason)).not.toContain('OrphanedClaim');
  expect(after.storage.filter(({ fix }) => fix)).toEqual([]);
  expect(after.storage.filter(({ why }) => why.includes('purged from'))).toHaveLength(5);
});

test("a Job gets no fix, and hold warns of the restart of a workload's only pod", async () => {
  const namespace = await world.namespace({}, { mute: true });
  await world.sandbox.pushImage('app:1');
  const image = `${world.sandbox.registry}/app:1`;
  const spec = { template: { spec: podSpec({ image, restartPolicy: 'Never' }) } };
  await world.create({
    apiVersion: 'batch/v1',
    kind: 'Job',
    metadata: { namespace, name: 'once' },
    spec,
  });
  await createSet(namespace, { pod: { image } });
  const [job, set] = (await json('scan', '-n', namespace)).findings;
  expect([job.object.kind, job.fix]).toEqual(['Job', undefined]);
  expect(set.message).toContain('restarts its only pod');
  await runFix(set.fix);
  await succeed('sweep', '-n', namespace);
  expect((await json('scan', '-n', namespace)).findings).toEqual([job]);
});

test('scan shows a set whose claim has outgrown its template, and a claim that a finalizer holds', async () => {
  const namespace = await world.namespace({}, { mute: true });
  await createClaim(namespace, 'data-db-0', { spec: sized('expandable', '3Gi') });
  await createClaim(namespace, 'stuck', { finalizers: ['example.com/hold'] });
  const volumeClaimTemplates = [{ metadata: { name: 'data' }, spec: sized('expandable', '1Gi') }];
  await createSet(namespace, { spec: { volumeClaimTemplates } });
  await world.remove(PVC, namespace, 'stuck');
  const { findings } = await json('scan', '-n', namespace);
  expect(findings.slice(0, 2)).toMatchObject([
    { reason: 'ClaimTerminating', message: expect.stringContaining('example.com/hold') },
    {
      reason: 'ClaimSizeMismatch',
      fix: ['kubetender', 'resize', 'sts/db', 'data=3Gi', '-n', namespace],
    },
  ]);
  await runFix(findings[1].fix);
  const after = await json('scan', '-n', namespace);
  expect(after.findings.map(({ reason }) => reason)).not.toContain('ClaimSizeMismatch');
});
