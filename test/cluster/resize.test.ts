import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { giveUpLease } from '../../infra/cli/operations/relabel/run.ts';
import { diskKnobs } from '../../infra/sandbox/driver.ts';
import { podKnobs } from '../../infra/sandbox/kubelet.ts';
import { findTools } from '../../infra/sandbox/tools/find-tools.ts';
import { commands } from '../sim/product.ts';
import { claimTools } from '../support/claims.ts';
import { run } from '../support/command.ts';
import { eventually } from '../support/eventually.ts';
import { killedAfter, wasKilled } from '../support/killed.ts';
import { claim, statefulSet } from '../support/manifests.ts';
import { relabelScene, watchInvariant } from '../support/relabel.ts';
import { useWorld } from '../support/world.ts';

const PVC = 'PersistentVolumeClaim';
const world = useWorld({
  config: {
    chores: ['reconcile-claims', 'collect-claims'],
    claims: { prices: { expandable: 0.1 } },
  },
});

/** The set `web` with one replica, and a second claim that a scale-down has left. */
async function resizeScene(options = {}) {
  const given = { storageClassName: 'expandable', whenScaled: 'Retain', ...options };
  const scene = await relabelScene(world, 'StatefulSet', given);
  const { namespace } = scene;
  await world.patch('StatefulSet', namespace, 'web', { spec: { replicas: 1 } });
  await scene.ready();
  await eventually(async () => expect(await world.list('Pod', namespace)).toHaveLength(1));
  return {
    ...scene,
    resize: (...words) => world.cli(['resize', 'sts/web', '-n', namespace, ...words]),
    requests: async () =>
      (await world.list(PVC, namespace)).map(({ spec }) => spec.resources.requests.storage),
    size: async () =>
      (await scene.get()).spec.volumeClaimTemplates[0].spec.resources.requests.storage,
  };
}

test.concurrent('a resize grows all claims, and keeps pods, data, history and policy', async () => {
  const scene = await resizeScene({ templates: ['data', 'wal'] });
  const { namespace } = scene;
  await world.kubectl(['rollout', 'restart', 'sts/web', '-n', namespace]);
  await scene.ready();
  await world.create(claim(namespace, 'data-web-20300131'));
  const disk = { namespace, name: 'data-web-0' };
  await world.sandbox.disks.write(disk, 'rows', 'precious');
  await eventually(async () =>
    expect((await world.get(PVC, namespace, 'data-web-20300131')).status.phase).toBe('Bound'),
  );
  const before = await scene.state();
  const violations = await watchInvariant(world, namespace);

  const rehearsal = await scene.resize('data=11Gi', '--dry-run');
  expect(rehearsal.stdout).toMatch(
    /data-web-0 +1Gi +11Gi +\+\$1\.00\ndata-web-1 +1Gi +11Gi +\+\$1\.00\n.*changes by \+\$2\.00/,
  );
  expect(await scene.state()).toEqual(before);

  const { code, stdout, stderr } = await scene.resize('data=11264Mi');
  expect([code, stderr]).toEqual([0, expect.stringMatching(/data-web-0 has 11Gi/)]);
  expect(stderr).toMatch(/data-web-1 has a disk of 11Gi.*when a pod next mounts it/);
  expect(stdout).toMatch(/ClaimNotResized.*data-web-20300131/);
  expect(stdout).toContain(
    'volumeClaimTemplates[0].spec.resources.requests.storage from 1Gi to 11Gi',
  );
  for (const spec of [
    before['StatefulSet/web'].spec.volumeClaimTemplates[0].spec,
    before[`${PVC}/data-web-0`].spec,
    before[`${PVC}/data-web-1`].spec,
  ])
    spec.resources.requests.storage = '11Gi';
  expect(await scene.state()).toEqual(before);
  expect(await violations()).toEqual([]);
  expect(await world.sandbox.disks.read(disk, 'rows')).toBe('precious');
});

test.concurrent('every refusal comes before the first write', async () => {
  const [scene, fixed] = await Promise.all([
    resizeScene(),
    resizeScene({ storageClassName: 'standard' }),
  ]);
  const { namespace } = scene;
  const refuses = async (word, why, one = scene) => {
    expect(await one.resize(word)).toMatchObject({ code: 1, stdout: expect.stringMatching(why) });
    expect([await one.size(), ...(await one.requests())]).toEqual(['1Gi', '1Gi', '1Gi']);
  };
  await world.create({
    apiVersion: 'v1',
    kind: 'ResourceQuota',
    metadata: { name: 'disks', namespace },
    spec: { hard: { 'expandable.storageclass.storage.k8s.io/requests.storage': '5Gi' } },
  });
  await eventually(async () =>
    expect((await world.get('ResourceQuota', namespace, 'disks')).status.used).toBeDefined(),
  );

  await refuses('data=2Gi', /StorageClass standard does not allow expansion/, fixed);
  await refuses('data=3Gi', /need 4 GiB more, and ResourceQuota .* has 3 GiB/);
  await refuses('data=500Mi', /data-web-0 asks for 1Gi, and a volume cannot shrink/);
  await refuses('log=2Gi', /no claim template log. It has: data/);
  const owner = { apiVersion: 'example.com/v1', kind: 'Db', name: 'a', uid: 'a', controller: true };
  await world.patch('StatefulSet', namespace, 'web', { metadata: { ownerReferences: [owner] } });
  await refuses('data=2Gi', /it belongs to Db a/);
  expect(await scene.resize('data=200')).toMatchObject({ code: 2 });
});

test.concurrent(
  "a driver's failure is told in its words, and the command waits again",
  async () => {
    const scene = await resizeScene();
    const fail = (value) =>
      world.patch(PVC, scene.namespace, 'data-web-0', {
        metadata: { annotations: { [diskKnobs.failResize]: value } },
      });
    await fail('VolumeModificationRateExceeded: wait 6 hours');
    expect(await scene.resize('data=2Gi')).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/ResizeFailed .*data-web-0 .*RateExceeded: wait 6 hours/),
    });
    await fail(null);
    await eventually(async () =>
      expect((await world.get(PVC, scene.namespace, 'data-web-0')).status.capacity.storage).toBe(
        '2Gi',
      ),
    );
    const { uid } = (await scene.get()).metadata;
    expect(await scene.resize('data=2Gi')).toMatchObject({ code: 0 });
    expect((await scene.get()).metadata.uid).toBe(uid);
  },
);

test.concurrent('a set whose pod is not ready, as with a full disk, can be resized', async () => {
  const scene = await resizeScene();
  const annotations = { [podKnobs.crashLoop]: 'true' };
  await world.patch('Pod', scene.namespace, 'web-0', { metadata: { annotations } });
  await eventually(async () => expect((await scene.get()).status.readyReplicas).toBeUndefined());
  const violations = await watchInvariant(world, scene.namespace);

  expect(await scene.resize('data=2Gi')).toMatchObject({ code: 0 });
  expect([await scene.size(), await violations()]).toEqual(['2Gi', []]);
});

test.concurrent(
  'a resize survives a kill after every write, beside both claim chores',
  async () => {
    const settings = { 'collect-claims': 'when-deleted', 'protect-claims': 'enabled', grace: '0s' };
    const scene = await resizeScene({ settings, mute: false });
    const { namespace } = scene;
    const volumes = async () =>
      Promise.all(
        (await world.list('PersistentVolumeClaim', namespace)).map(({ spec }) =>
          claimTools(world).disk(spec.volumeName),
        ),
      );
    const bothProtected = ['Bound/Protected', 'Bound/Protected'];
    await eventually(async () => expect(await volumes()).toEqual(bothProtected));
    const violations = await watchInvariant(world, namespace);

    const { config } = world;
    async function attempt(cluster) {
      const surroundings = { config, now: () => new Date(), connect: () => ({ cluster }) };
      if (!(await scene.journal()))
        expect(
          await commands.resize({ set: await scene.get(), size: '2Gi' }, surroundings),
        ).toBeUndefined();
      expect(await scene.work({ cluster })).toEqual(
        expect.objectContaining({ ending: 'closed', findings: [] }),
      );
    }
    let kills = 0;
    while (await wasKilled(attempt(killedAfter(world.admin, 1)))) {
      if (++kills % 5 === 0) await world.host.sweep();
    }
    await world.sweep();

    expect(kills).toBeGreaterThan(20);
    expect([await scene.size(), ...(await scene.requests())]).toEqual(['2Gi', '2Gi', '2Gi']);
    expect((await scene.ready()).spec.persistentVolumeClaimRetentionPolicy.whenDeleted).toBe(
      'Delete',
    );
    expect(await volumes()).toEqual(bothProtected);
    expect(await violations()).toEqual([]);
  },
);

test.concurrent('the command finishes or rolls back a resize whose set is gone', async () => {
  const scene = await resizeScene();
  const surroundings = {
    config: world.config,
    now: () => new Date(),
    connect: () => ({ cluster: world.admin }),
  };
  for (const [words, size] of [
    [['--abort'], '1Gi'],
    [[], '2Gi'],
  ]) {
    await commands.resize({ set: await scene.ready(), size: '2Gi' }, surroundings);
    await scene.workUpTo('create');
    await giveUpLease(world.admin, scene.key, 'test');
    expect(await scene.resize(...words)).toEqual(
      expect.objectContaining({ code: 0, stderr: expect.stringContaining('Creating') }),
    );
    expect([await scene.size(), ...(await scene.requests())]).toEqual([size, '2Gi', '2Gi']);
  }
});

test.concurrent(
  'a Helm upgrade to a new size fails before the resize and passes after',
  async () => {
    const { helm } = await findTools(['helm']);
    const namespace = await world.namespace({}, { mute: true });
    const chart = join(world.sandbox.directory, 'chart');
    const env = { KUBECONFIG: world.sandbox.kubeconfig, HOME: world.sandbox.directory };
    const set = statefulSet(namespace, 'db', { replicas: 2, storageClassName: 'expandable' });
    mkdirSync(join(chart, 'templates'), { recursive: true });
    writeFileSync(join(chart, 'Chart.yaml'), 'apiVersion: v2\nname: shop\nversion: 1.0.0\n');
    writeFileSync(join(chart, 'values.yaml'), 'persistence: {size: 1Gi}\nlimits: {memory: 1Gi}\n');
    writeFileSync(
      join(chart, 'templates/db.yaml'),
      stringify(set).replace('1Gi', '{{ .Values.persistence.size }}'),
    );
    const withHelm = (...words) => run(helm, [...words, 'shop', chart, '-n', namespace], { env });
    const larger = ['--set', 'persistence.size=1.5Gi'];
    expect(await withHelm('install')).toMatchObject({ code: 0 });
    await world.ready('StatefulSet', namespace, 'db');
    expect(await withHelm('upgrade', ...larger)).toMatchObject({ code: 1 });
    const violations = await watchInvariant(world, namespace);

    const { stdout: input } = await withHelm('template', ...larger);
    expect(await world.cli(['relabel', '-f', '-'], { input })).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/asks for data=1.5Gi.*\n.*kubetender resize .* data=1.5Gi/),
    });
    expect(await world.cli(['resize', 'sts/db', 'data=1.5Gi', '-n', namespace])).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('In the Helm release shop, set persistence.size, which'),
    });
    expect(await withHelm('upgrade', ...larger)).toMatchObject({ code: 0 });
    const { metadata } = await world.ready('StatefulSet', namespace, 'db');
    const managers = metadata.managedFields.filter(({ subresource }) => !subresource);
    expect(managers.map(({ manager }) => manager)).toEqual(['helm']);
    expect(await violations()).toEqual([]);
  },
);
