// No audit webhook and no attached host: only what `manifests --in-cluster` prints, and the built command.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { freePort } from '../../infra/sandbox/ports.ts';
import { startSandbox } from '../../infra/sandbox/sandbox.ts';
import { claimTools, PV, PVC } from '../support/claims.ts';
import { commandPath, kubetender, start } from '../support/command.ts';
import { eventually } from '../support/eventually.ts';
import { frugal } from '../support/frugal.ts';
import { claim, workload } from '../support/manifests.ts';
import { worldOf } from '../support/world.ts';

let sandbox, served, metricsAt;
const world = worldOf(() => ({ sandbox }));
const tools = claimTools(world);
const protect = { 'protect-claims': 'enabled' };
const cli = (...args) => kubetender(args, { env: { KUBECONFIG: sandbox.kubeconfig } });

beforeAll(async () => {
  sandbox = await startSandbox(frugal());
});
afterAll(async () => {
  served?.child.kill();
  await served?.done;
  await sandbox?.stop();
});

/** Applies the manifests, and starts the pod's own arguments with its service account's token. */
async function install(...flags) {
  const more = ['--image', '127.0.0.1:1/kubetender:1', '--insecure-registry', sandbox.registry];
  const { stdout } = await cli('manifests', '--in-cluster', ...more, ...flags, '-o', 'json');
  await world.kubectl(['apply', '-f', '-'], stdout);
  const kubeconfig = JSON.parse(readFileSync(sandbox.kubeconfig, 'utf8'));
  const token = await world.kubectl(['create', 'token', 'kubetender', '-n', 'kubetender']);
  kubeconfig.users[0].user.token = token.trim();
  const KUBECONFIG = join(sandbox.directory, 'service-account');
  writeFileSync(KUBECONFIG, JSON.stringify(kubeconfig));
  const { spec } = JSON.parse(stdout).items.at(-1);
  const [{ args }] = (spec.jobTemplate?.spec ?? spec).template.spec.containers;
  const onLoopback = args.map((word) => (word.startsWith('0.0.0.0:') ? metricsAt : word));
  // As on the pod's read-only root, it has nowhere to keep files.
  const env = { KUBECONFIG, HOME: '/dev/null', XDG_STATE_HOME: '' };
  return start(process.execPath, [commandPath, ...onLoopback], { env });
}

const metrics = async () => (await fetch(`http://${metricsAt}/metrics`)).text();
const templateOf = async (namespace) =>
  (await world.get('Deployment', namespace, 'web')).spec.template.spec;

describe('as a Deployment', () => {
  let volume;

  test('the pod is admitted under the restricted standard, and protects what was there', async () => {
    const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
    await world.namespace({}, { name: 'kubetender', labels });
    await world.namespace(protect, { name: 'shop' });
    volume = await tools.createClaim('shop', 'data');
    metricsAt = `127.0.0.1:${await freePort()}`;
    served = await install();
    await eventually(() => expect(served.output.stderr).toContain('from watches'));
    await tools.expectDisk(volume, 'Bound/Protected');
    await world.ready('Deployment', 'kubetender', 'kubetender');
    expect((await fetch(`http://${metricsAt}/healthz`)).status).toBe(200);
  });

  test("its service account can write nothing, and act as nobody but the functions' users", async () => {
    const as = '--as=system:serviceaccount:kubetender:kubetender';
    const may = (...words) =>
      world.kubectl(['auth', 'can-i', as, ...words]).then(
        () => true,
        () => false,
      );
    const answers = await Promise.all([
      may('impersonate', 'users/kubetender:collect-claims'),
      may('impersonate', 'users/admin'),
      may('patch', 'pv'),
      may('list', 'secrets', '-A'),
      may('list', 'configmaps', '-n', 'shop'),
    ]);
    expect(answers).toEqual([true, false, false, false, false]);
  });

  test('a status wakes nothing, a new claim is protected and a deleted one quarantined', async () => {
    const changes = async () =>
      /changes_total\{kind="Deployment"\} (\d+)/.exec(await metrics())?.[1] ?? 0;
    const before = Number(await changes());
    await world.create(workload('Deployment', 'shop', 'quiet', { spec: { paused: true } }));
    const patch = ['patch', 'deploy/quiet', '-n', 'shop', '--subresource=status', '--type=merge'];
    await world.kubectl([...patch, '-p', '{"status":{"collisionCount":7}}']);
    // The watch is in order, so this change is counted after all those before it.
    await world.annotate('Deployment', 'shop', 'quiet', { 'pin-images': 'sometimes' });
    await eventually(() => expect(served.output.stdout).toContain('InvalidSetting'));
    expect(Number(await changes())).toBe(before + 2);

    await tools.expectDisk(await tools.createClaim('shop', 'new'), 'Bound/Protected');
    await sandbox.disks.write({ namespace: 'shop', name: 'data' }, 'orders.txt', '42');
    await world.remove(PVC, 'shop', 'data');
    await eventually(() => expect(served.output.stdout).toContain('ClaimDeleted'));
    expect(await tools.volume(volume)).toBe('Released/Retain');
    expect(await metrics()).toContain(
      'kubetender_actions_total{chore="protect-claims",reason="VolumeProtected"} 2',
    );
    expect(readFileSync(sandbox.auditLog, 'utf8')).toContain(
      '"impersonatedUser":{"username":"kubetender:protect-claims"',
    );
  });

  test('what changes while its watches drop and expire is not missed', async () => {
    served.child.kill('SIGSTOP');
    await sandbox.restartApiServer();
    const missed = await tools.createClaim('shop', 'missed');
    await world.annotate('Namespace', '', 'shop', { grace: '1h' });
    // A restarted API server no longer has the changes from before its start.
    await sandbox.restartApiServer();
    served.child.kill('SIGCONT');
    await tools.expectDisk(missed, 'Bound/Protected');
    await tools.expectDisk(await tools.createClaim('shop', 'later'), 'Bound/Protected');
  });

  describe('uninstall', () => {
    const partsIn = ({ stdout }) => [...new Set(JSON.parse(stdout).left.map(({ part }) => part))];
    let image, kept, retained;

    beforeAll(async () => {
      await sandbox.pushImage('web:1');
      image = `${sandbox.registry}/web:1`;
      const settings = { 'pin-images': 'hold', colocate: 'app@topology.kubernetes.io/zone' };
      await world.namespace({ ...protect, 'reconcile-claims': 'guarded' }, { name: 'apps' });
      await world.create(workload('Deployment', 'apps', 'web', { settings, pod: { image } }));
      await tools.createSet('apps');
      kept = await tools.createClaim('apps', 'kept', { settings: { keep: 'enabled' } });
      await world.create({
        apiVersion: 'storage.k8s.io/v1',
        kind: 'StorageClass',
        metadata: { name: 'retain' },
        provisioner: 'example.com/disks',
        reclaimPolicy: 'Retain',
      });
      retained = await tools.createClaim('apps', 'retained', {
        spec: { storageClassName: 'retain' },
      });
      const labelled = (name, state) =>
        eventually(async () =>
          expect((await world.get(PV, '', name)).metadata.labels).toHaveProperty([
            `state.kubetender.io/${state}`,
          ]),
        );
      for (const [name, its] of Object.entries({ kept, retained })) {
        await labelled(its, 'protected');
        await world.remove(PVC, 'apps', name);
        await labelled(its, 'quarantined');
      }
      await tools.expectOwners('apps', { 'data-db-0': ['Namespace'] });
      await eventually(async () =>
        expect(await templateOf('apps')).toMatchObject({
          affinity: {},
          containers: [{ image: expect.stringContaining('@') }],
        }),
      );
      await world.ready('Deployment', 'apps', 'web');
    });

    test('only lists without --yes, and refuses while a teardown or a stack is at work', async () => {
      const listed = await cli('uninstall', '--purge', '-o', 'json');
      expect(partsIn(listed)).toEqual([
        'installation',
        'hold',
        'workload',
        'claim',
        'protected',
        'quarantined',
        'home',
        'setting',
      ]);

      const finalize = (finalizers) =>
        world.patch('Deployment', 'kubetender', 'kubetender', { metadata: { finalizers } });
      served.child.kill('SIGSTOP');
      await finalize(['kubetender.io/teardown']);
      expect(await cli('uninstall', '--yes')).toMatchObject({
        code: 1,
        stderr: expect.stringContaining('a teardown is under way'),
      });
      await finalize(null);
      served.child.kill('SIGCONT');

      await world.kubectl([
        'annotate',
        'clusterrole/kubetender:sweep',
        'a=b',
        '--field-manager=kubetender-install',
      ]);
      expect(await cli('uninstall', '--yes')).toMatchObject({
        code: 1,
        stderr: expect.stringContaining('--stack-is-gone'),
      });
      expect(await world.get('ClusterRoleBinding', '', 'kubetender:serve')).toBeDefined();
      expect(await tools.volume(volume)).toBe('Released/Retain');
    });

    test('takes all off under a running host, but ends no undo window, not even one that is over', async () => {
      await world.annotate('Namespace', '', 'kubetender', { paused: 'enabled' });
      await world.annotate(PV, '', volume, { 'undo-window': '0s' });
      expect(await cli('uninstall', '--yes', '--stack-is-gone')).toMatchObject({
        code: 1,
        stderr: expect.stringContaining('The cluster is paused'),
      });
      await world.annotate('Namespace', '', 'kubetender', { paused: null });

      // As a manifest that was exported during a teardown brings it along.
      const stop = { phase: 'stopping', by: 'command', since: new Date().toISOString() };
      const copied = JSON.stringify({ version: 1, uid: 'another', stop });
      const metadata = { annotations: { 'state.kubetender.io/teardown': copied } };
      await world.patch('Namespace', '', 'apps', { metadata });
      await world.patch('StatefulSet', 'apps', 'db', { metadata });

      const gentle = await cli('uninstall', '--yes', '--no-restarts', '-o', 'json');
      expect([gentle.code, gentle.stderr]).toEqual([0, expect.stringContaining('3 volumes')]);
      expect(partsIn(gentle)).toEqual(['workload', 'quarantined', 'home', 'setting']);
      expect((await templateOf('apps')).containers[0].image).toContain('@');

      const done = await cli('uninstall', '--yes', '-o', 'json');
      expect([done.code, done.stderr]).toEqual([0, expect.any(String)]);
      expect(partsIn(done)).toEqual(['quarantined', 'home', 'setting']);
      const { containers, affinity } = await templateOf('apps');
      expect([containers[0].image, affinity]).toEqual([image, undefined]);
      expect(await tools.owners('apps')).toEqual({ 'data-db-0': [] });
      expect(await tools.volume(await tools.bound('apps', 'data-db-0'))).toBe('Bound/Delete');
      expect(await tools.volume(volume)).toBe('Released/Retain');
      const handle = (await world.get(PV, '', volume)).spec.csi.volumeHandle;
      expect(await sandbox.disks.read(handle, 'orders.txt')).toBe('42');
      await world.annotate(PV, '', volume, { 'undo-window': null });
    });

    test('--purge ends the windows, and spares what is kept, asked for or was Retain', async () => {
      await tools.createClaim('shop', 'data');
      const first = await cli('uninstall', '--yes', '--purge');
      expect([first.code, first.stdout]).toEqual([1, expect.stringContaining('PurgeSuspended')]);
      for (const name of [volume, kept, retained])
        expect(await tools.volume(name)).toBe('Released/Retain');
      expect((await world.get(PV, '', retained)).metadata.labels ?? {}).toEqual({});

      await world.remove(PVC, 'shop', 'data');
      await eventually(async () => expect(await world.get(PVC, 'shop', 'data')).toBeUndefined());
      await world.annotate(PV, '', kept, { keep: 'disabled' });
      await world.create(claim('kubetender', 'theirs'));
      const second = await cli('uninstall', '--yes', '--purge');
      expect([second.code, second.stderr]).toEqual([
        0,
        expect.stringContaining('kubetender/theirs'),
      ]);
      for (const name of [volume, kept]) await tools.expectVolume(name, 'gone');
      expect(await world.list('ConfigMap', 'kubetender')).toEqual([]);
      served.child.kill();
      await served.done;
    });
  });
});

test('as a CronJob it sweeps and exits, and uninstall then takes the namespace too', async () => {
  await world.remove(PVC, 'kubetender', 'theirs');
  const volume = await tools.bound('shop', 'new');
  await tools.expectDisk(volume, 'Bound/Delete');
  expect(await (await install('--schedule', '0 0 29 2 *')).done).toMatchObject({ code: 0 });
  await tools.expectDisk(volume, 'Bound/Protected');

  await world.ready('Deployment', 'apps', 'web');
  expect(await cli('uninstall', '--yes')).toMatchObject({ code: 0 });
  expect((await world.get('Namespace', '', 'kubetender'))?.status.phase).not.toBe('Active');
  await tools.expectDisk(volume, 'Bound/Delete');
});
