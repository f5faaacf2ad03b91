import { execFileSync } from 'node:child_process';
import { existsSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createCluster } from '../../functions/shared/kubernetes/cluster.ts';
import { diskKnobs, driverName } from '../../infra/sandbox/driver.ts';
import { follow } from '../../infra/sandbox/follow.ts';
import { podKnobs } from '../../infra/sandbox/kubelet.ts';
import { provisionerFinalizer } from '../../infra/sandbox/provisioner.ts';
import { startSandbox, type Sandbox } from '../../infra/sandbox/sandbox.ts';
import { start } from '../support/command.ts';
import { eventually } from '../support/eventually.ts';
import { claim, pod } from '../support/manifests.ts';
import { staticVolume } from '../support/storage.ts';

let sandbox: Sandbox;
beforeAll(async () => {
  sandbox = await startSandbox({ users: ['nobody'] });
});
afterAll(() => sandbox?.stop());

const create = (object) => sandbox.admin.write({ verb: 'create', object });
const get = (kind, name) => sandbox.admin.get(kind, 'default', name);
const change = (object, write) =>
  eventually(async () =>
    sandbox.admin.write({ ...write, object: await get(object.kind, object.metadata.name) }),
  );

function containerOf(name: string, expected: object) {
  return eventually(async () => {
    const [container] = (await get('Pod', name)).status.containerStatuses;
    expect(container).toMatchObject(expected);
    return container;
  });
}

const processesIn = (folder: string) =>
  execFileSync('ps', ['-A', '-ww', '-o', 'args'], { encoding: 'utf8' })
    .split('\n')
    .filter((line) => line.includes(folder));

/** Starts a sandbox in a process of its own, with its temporary files in a folder of their own. */
function startElsewhere(prepare: (folder: string) => object = () => ({})) {
  const folder = mkdtempSync(join(tmpdir(), 'kubetender-test-'));
  const module = new URL('../../infra/sandbox/sandbox.ts', import.meta.url);
  const script = `await (await import('${module}')).startSandbox()`;
  const env = { TMPDIR: folder, TSX_DISABLE_CACHE: '1', ...prepare(folder) };
  const running = start(
    process.execPath,
    ['--import', 'tsx', '--input-type=module', '-e', script],
    { env },
  );
  async function expectNothingLeft() {
    await eventually(() => {
      expect(processesIn(folder)).toEqual([]);
      expect(readdirSync(folder).filter((name) => name.startsWith('kubetender-sandbox'))).toEqual(
        [],
      );
    });
    rmSync(folder, { recursive: true });
  }
  return { ...running, folder, expectNothingLeft };
}

test('a pod reports the digest that its tag had when it started', async () => {
  const image = `${sandbox.registry}/team/app:1`;
  const first = await sandbox.pushImage('team/app:1');
  const early = await create(pod('default', 'early', { image }));
  await containerOf('early', { ready: true, imageID: `${sandbox.registry}/team/app@${first}` });

  const second = await sandbox.pushImage('team/app:1');
  await create(pod('default', 'late', { image }));
  await change(early, {
    verb: 'patch',
    patch: { metadata: { labels: { [podKnobs.crashLoop]: 'true' } } },
  });

  expect(second).not.toBe(first);
  await containerOf('late', { imageID: `${sandbox.registry}/team/app@${second}` });
  const crashing = await containerOf('early', {
    state: { waiting: { reason: 'CrashLoopBackOff' } },
  });
  expect(crashing).toMatchObject({ ready: false, imageID: expect.stringContaining(first) });
});

test('a pod can be kept from becoming ready and from stopping', async () => {
  const stuck = pod('default', 'stuck');
  stuck.metadata.annotations = { [podKnobs.neverReady]: 'true', [podKnobs.neverStop]: 'true' };
  await create(stuck);
  await containerOf('stuck', { started: true, ready: false, imageID: '' });
  await change(stuck, { verb: 'delete' });
  await create(pod('default', 'after-stuck'));
  await containerOf('after-stuck', { ready: true });
  expect((await get('Pod', 'stuck')).metadata.deletionTimestamp).toBeDefined();

  await change(stuck, { verb: 'patch', patch: { metadata: { annotations: null } } });
  await eventually(async () => expect(await get('Pod', 'stuck')).toBeUndefined());
});

test('a claim gets a volume unless it names one, and the volume goes with the claim', async () => {
  await create(claim('default', 'named', { spec: { volumeName: 'absent' } }));
  const data = await create(claim('default', 'data'));
  await eventually(async () =>
    expect((await get('PersistentVolumeClaim', 'data')).status.phase).toBe('Bound'),
  );
  expect(await sandbox.admin.list('PersistentVolume')).toMatchObject([
    { spec: { claimRef: { name: 'data' } } },
  ]);

  await change(data, { verb: 'delete' });
  await eventually(async () => expect(await sandbox.admin.list('PersistentVolume')).toEqual([]));
});

describe('a disk', () => {
  const merge = (object, patch) => change(object, { verb: 'patch', patch });
  const annotate = (object, key, value) =>
    merge(object, { metadata: { annotations: { [key]: value } } });
  const mount = (claimName) =>
    create(
      pod('default', claimName, {
        volumes: [{ name: 'data', persistentVolumeClaim: { claimName } }],
      }),
    );
  const shows = ({ kind, metadata }, expected) =>
    eventually(async () => expect(await get(kind, metadata.name)).toMatchObject(expected));
  const goes = ({ kind, metadata }) =>
    eventually(async () => expect(await get(kind, metadata.name)).toBeUndefined());
  const warns = (reason, message) =>
    eventually(async () =>
      expect(await sandbox.admin.list('Event')).toContainEqual(
        expect.objectContaining({ reason, message }),
      ),
    );

  async function bound(name, storageClassName = 'standard') {
    const data = await create(claim('default', name, { spec: { storageClassName } }));
    const handle = await eventually(() => sandbox.disks.handleOf({ namespace: 'default', name }));
    return { data, handle, volume: await get('PersistentVolume', `pvc-${data.metadata.uid}`) };
  }

  test('keeps its files while its delete fails, and goes before its volume', async () => {
    const { data, handle, volume } = await bound('files');
    expect(volume.metadata.finalizers).toContain(provisionerFinalizer);
    await sandbox.disks.write({ namespace: 'default', name: 'files' }, 'a', 'bytes');
    await annotate(volume, diskKnobs.failDelete, 'still attached');
    await change(data, { verb: 'delete' });
    await warns('VolumeFailedDelete', 'still attached');
    expect(await sandbox.disks.read(handle, 'a')).toBe('bytes');
    expect(await sandbox.disks.read(handle, 'b')).toBeUndefined();

    await annotate(volume, diskKnobs.failDelete, null);
    await goes(volume);
    await expect(sandbox.disks.read(handle, 'a')).rejects.toThrow('does not exist');
  });

  test('is left behind when its retained volume is deleted', async () => {
    const { data, handle, volume } = await bound('leak');
    await merge(volume, { spec: { persistentVolumeReclaimPolicy: 'Retain' } });
    await change(data, { verb: 'delete' });
    await change(volume, { verb: 'delete' });
    await goes(volume);
    expect(sandbox.disks.exists(handle)).toBe(true);
  });

  test('goes with a hand-written volume, unless no class names its driver', async () => {
    const released = (name, driver) => {
      sandbox.disks.create(name);
      return create(
        staticVolume(name, '1Gi', {
          csi: { driver, volumeHandle: name },
          persistentVolumeReclaimPolicy: 'Delete',
          claimRef: { namespace: 'default', name, uid: 'gone' },
        }),
      );
    };
    await shows(await released('foreign', 'absent.example.com'), { status: { phase: 'Released' } });
    await goes(await released('by-hand', driverName));
    expect(['foreign', 'by-hand'].map(sandbox.disks.exists)).toEqual([true, false]);
  });

  test.each([
    ['leaks', 'without', []],
    ['goes', 'with', [provisionerFinalizer]],
  ])('%s if its volume is deleted in a purge %s the finalizer', async (name, _, finalizers) => {
    const { data, handle, volume } = await bound(name);
    await merge(volume, { spec: { persistentVolumeReclaimPolicy: 'Retain' } });
    await change(data, { verb: 'delete' });
    await shows(volume, {
      metadata: { finalizers: ['kubernetes.io/pv-protection'] },
      status: { phase: 'Released' },
    });
    await merge(volume, {
      metadata: { finalizers, annotations: { [diskKnobs.failDelete]: name } },
      spec: { persistentVolumeReclaimPolicy: 'Delete' },
    });
    await warns('VolumeFailedDelete', name);
    await change(volume, { verb: 'delete' });
    if (finalizers.length > 0) await annotate(volume, diskKnobs.failDelete, null);
    await goes(volume);
    expect(sandbox.disks.exists(handle)).toBe(name === 'leaks');
  });

  test('of the class zonal is made for the first pod, in its zone', async () => {
    const data = await create(claim('default', 'zonal', { spec: { storageClassName: 'zonal' } }));
    await warns('WaitForFirstConsumer', expect.any(String));
    expect(sandbox.disks.exists(`disk-${data.metadata.uid}`)).toBe(false);
    await mount('zonal');
    await containerOf('zonal', { ready: true });
    const node = await get('Node', (await get('Pod', 'zonal')).spec.nodeName);
    const { spec } = await get('PersistentVolume', `pvc-${data.metadata.uid}`);
    expect(spec.nodeAffinity.required.nodeSelectorTerms[0].matchExpressions[0].values).toEqual([
      node.metadata.labels['topology.kubernetes.io/zone'],
    ]);
  });

  test('grows once the driver stops failing and a pod mounts it', async () => {
    const { data, volume } = await bound('grows', 'expandable');
    const ask = (storage) => merge(data, { spec: { resources: { requests: { storage } } } });
    await annotate(data, diskKnobs.failResize, 'too many modifications');
    await ask('200Gi');
    await warns('VolumeResizeFailed', 'too many modifications');
    await shows(data, { status: { conditions: [{}, { type: 'ControllerResizeError' }] } });

    await annotate(data, diskKnobs.failResize, null);
    await shows(data, { status: { conditions: [{ type: 'FileSystemResizePending' }] } });
    await shows(volume, { spec: { capacity: { storage: '200Gi' } } });
    await mount('grows');
    await shows(data, { status: { capacity: { storage: '200Gi' } } });
    await ask('1Ti');
    await shows(data, { status: { capacity: { storage: '1Ti' } } });
  });
});

test('a user has no rights of its own, and an unknown one is an error', async () => {
  await expect(createCluster(sandbox.connectionFor('nobody')).list('Pod')).rejects.toThrow(
    'User "nobody" cannot list',
  );
  expect(() => sandbox.kubeconfigFor('stranger')).toThrow('no user stranger');
});

test('the stand-in finds what was made before its watch, though that kind is now quiet', async () => {
  await create(claim('default', 'early', { spec: { storageClassName: 'none' } }));
  await create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'later' } });
  const controller = new AbortController();
  const found = new Promise((resolve, onError) => {
    const following = { cluster: sandbox.admin, signal: controller.signal, onError };
    void follow('PersistentVolumeClaim', following, async ({ metadata }) => {
      if (metadata.name === 'early') resolve(metadata.name);
    });
  });
  await expect(found.finally(() => controller.abort())).resolves.toBe('early');
});

test('the stand-in goes on after the API server has restarted', async () => {
  await sandbox.restartApiServer();
  await create(pod('default', 'restarted', { nodeName: 'node-1' }));
  await containerOf('restarted', { ready: true });
});

test('stopping leaves no process and no file', async () => {
  expect(processesIn(sandbox.directory).join()).toContain('kube-scheduler');
  await sandbox.stop();
  expect(processesIn(sandbox.directory)).toEqual([]);
  expect(existsSync(sandbox.directory)).toBe(false);
  await expect(fetch(`http://${sandbox.registry}/v2/`)).rejects.toThrow();
});

test('nothing is left when the process that started it is killed', async () => {
  const { child, folder, expectNothingLeft } = startElsewhere();
  await eventually(() => expect(processesIn(folder).join()).toContain('kube-apiserver'));
  child.kill('SIGKILL');
  await expectNothingLeft();
});

test('a program that fails at the start is named with its output, and the others are stopped', async () => {
  const { done, expectNothingLeft } = startElsewhere((folder) => {
    writeFileSync(join(folder, 'kube-apiserver'), '#!/bin/sh\necho no such flag >&2\nexit 3\n', {
      mode: 0o755,
    });
    return { KUBETENDER_TOOLS: [folder, process.env.KUBETENDER_TOOLS].join(':') };
  });
  expect((await done).stderr).toContain('kube-apiserver ended with status 3:\nno such flag');
  await expectNothingLeft();
});

test('a start that is aborted rejects with the reason', async () => {
  const controller = new AbortController();
  const onProgress = () => void setImmediate(() => controller.abort(new Error('interrupted')));
  await expect(startSandbox({ signal: controller.signal, onProgress })).rejects.toThrow(
    'interrupted',
  );
});
