import { minute } from '../../events/duration.ts';
import { podKnobs } from '../../infra/sandbox/kubelet.ts';
import { claimTools, PV, PVC } from '../support/claims.ts';
import { eventually } from '../support/eventually.ts';
import {
  after,
  failingCreates,
  leavingSetAway,
  protect,
  reclaimBy,
  useBareCluster,
} from '../support/hold.ts';
import { claim, pod, podSpec, statefulSet, workload } from '../support/manifests.ts';
import { ownedBy } from '../support/namespaces.ts';

// What a message tells a person to do asks no gate, and so must cost no disk either.

const cluster = useBareCluster();
const { world, cli, succeed, createClaim, createSet } = cluster;
const tools = claimTools(world);

async function runningPod(namespace, claims, more = {}) {
  const made = await world.create(pod(namespace, 'app', { claims, ...more }));
  await eventually(async () =>
    expect((await world.get('Pod', namespace, 'app')).status.phase).toBe('Running'),
  );
  return made;
}

test.concurrent.each([
  ['data-db-0', 'Retain', 'Bound/Delete'],
  ['backups', 'Delete', 'Released/Retain'],
])('to let %s go, a stopped set under %s is torn down', async (name, whenDeleted, state) => {
  const namespace = await world.namespace();
  await createClaim(namespace, 'backups');
  const [volume] = await createSet(namespace, {
    whenDeleted: 'Delete',
    pod: { claims: ['backups'] },
  });
  await tools.scale(namespace, 0);
  const spec = { persistentVolumeClaimRetentionPolicy: { whenDeleted } };
  await world.patch('StatefulSet', namespace, 'db', { spec });
  const { output } = await cli(['collect', `pvc/${name}`, '-n', namespace]);
  const [, kind, set] = /run "kubetender teardown" on (\w+) (\w+)/.exec(output);
  await succeed(['teardown', `${kind}/${set}`, '-n', namespace]);
  await cluster.expectVolume(volume, state);
  await succeed(['collect', `pvc/${name}`, '-n', namespace]);
  expect(cluster.hasDisk(volume)).toBe(true);
});

test.concurrent("a running Deployment is not torn down for its old revision's sake", async () => {
  const namespace = await world.namespace();
  for (const name of ['old', 'new']) await createClaim(namespace, name);
  const web = (claim) => workload('Deployment', namespace, 'web', { pod: { claims: [claim] } });
  await world.create(web('old'));
  await world.ready('Deployment', namespace, 'web');
  await world.patch('Deployment', namespace, 'web', { spec: web('new').spec });
  const collect = ['collect', 'pvc/old', '-n', namespace];
  const [, revision] = await eventually(async () => [
    .../ReplicaSet (\S+), an old revision.*delete that ReplicaSet/.exec(
      (await cli(collect)).output,
    ),
  ]);
  await world.remove('ReplicaSet', namespace, revision, 'Orphan');
  await eventually(() => succeed(collect));
});

test.concurrent("--forget drops no Deployment's opt-out", async () => {
  const namespace = await world.namespace();
  await world.create(workload('Deployment', namespace, 'web'));
  await world.annotate('Deployment', namespace, 'web', { teardown: 'disabled' });
  const annotations = { 'argocd.argoproj.io/sync-options': 'Prune=false' };
  await world.patch('Deployment', namespace, 'web', { metadata: { annotations } });
  await world.ready('Deployment', namespace, 'web');
  const relabel = ['relabel', 'deploy/web', '-n', namespace];
  await cli([...relabel, 'app=new'], failingCreates);
  await world.create(workload('Deployment', namespace, 'web', { labels: { app: 'new' } }));
  const { code, output } = await cli([...relabel, '--forget'], after(minute));
  const lacked = 'kubetender.io/teardown=disabled argocd.argoproj.io/sync-options=Prune=false';
  expect([code, output]).toEqual([1, expect.stringContaining(lacked)]);
});

describe('a smaller set that someone makes during a relabel costs no disk,', () => {
  const relabel = (namespace, ...flags) => ['relabel', 'sts/db', ...flags, '-n', namespace];
  const holdPod = (namespace, value) =>
    world.patch('Pod', namespace, 'db-1', {
      metadata: { annotations: { [podKnobs.neverStop]: value } },
    });

  const uncollected = { 'collect-claims': 'disabled' };

  async function shrinking() {
    const namespace = await world.namespace();
    const volumes = await createSet(namespace, {
      replicas: 2,
      whenScaled: 'Delete',
      settings: uncollected,
    });
    await holdPod(namespace, 'true');
    await cli(relabel(namespace, 'app=pg'), leavingSetAway);
    await world.create(
      statefulSet(namespace, 'db', { labels: { app: 'pg' }, whenScaled: 'Delete' }),
    );
    await eventually(async () =>
      expect((await tools.owners(namespace))['data-db-1']).toContain('Pod'),
    );
    return { namespace, volume: volumes[1] };
  }

  async function expectKept({ namespace, volume }) {
    const { uid } = (await world.get('Pod', namespace, 'db-1')).metadata;
    expect((await tools.owners(namespace))['data-db-1']).toEqual([]);
    await holdPod(namespace, null);
    await eventually(async () =>
      expect((await world.get('Pod', namespace, 'db-1'))?.metadata.uid).not.toBe(uid),
    );
    expect(await cluster.dataOf(namespace, 'data-db-1')).toBe(volume);
  }

  test.concurrent('if it is kept', async () => {
    const scene = await shrinking();
    const forget = () => cli(relabel(scene.namespace, '--forget'), after(minute));
    const refusal = (words) => ({ code: 1, output: expect.stringContaining(words) });
    const patchSet = (spec) => world.patch('StatefulSet', scene.namespace, 'db', { spec });
    // The next apply would put Delete back.
    await patchSet({ persistentVolumeClaimRetentionPolicy: { whenScaled: 'Retain' } });
    expect(await forget()).toMatchObject(refusal('the ordinals 0 to 1'));
    await patchSet({ replicas: 2 });
    expect(await forget()).toMatchObject(refusal('kubetender.io/collect-claims=disabled'));
    await world.annotate('StatefulSet', scene.namespace, 'db', uncollected);
    expect(await forget()).toMatchObject({ code: 0 });
    await expectKept(scene);
  });

  test.concurrent('if the old one was stopped', async () => {
    const namespace = await world.namespace();
    await createSet(namespace, { replicas: 2 });
    await tools.scale(namespace, 0);
    await cli(relabel(namespace, 'app=pg'), leavingSetAway);
    await world.create(statefulSet(namespace, 'db', { labels: { app: 'pg' } }));
    const { code, output } = await cli(relabel(namespace, '--forget'), after(minute));
    expect([code, output]).toEqual([1, expect.stringContaining('the ordinals 0 to 1')]);
  });

  test.concurrent.each([
    ['has gone', null],
    ['is going', 'true'],
  ])('if a pod that owns a PVC %s', async (_, isSlow) => {
    const namespace = await world.namespace();
    await createSet(namespace, { replicas: 2 });
    const owner = await holdPod(namespace, isSlow);
    const volume = await createClaim(namespace, 'cache');
    await world.patch(PVC, namespace, 'cache', { metadata: ownedBy(owner) });
    await cli(relabel(namespace, 'app=pg'), leavingSetAway);
    await world.create(statefulSet(namespace, 'db', { labels: { app: 'pg' } }));
    const podNow = () => world.get('Pod', namespace, 'db-1');
    await eventually(async () =>
      expect((await podNow())?.metadata.deletionTimestamp ?? !(await podNow())).toBeTruthy(),
    );
    await world.patch('StatefulSet', namespace, 'db', { spec: { replicas: 2 } });
    if (!isSlow)
      await eventually(async () =>
        expect((await tools.owners(namespace)).cache).toEqual(['Namespace']),
      );
    await succeed(relabel(namespace, '--forget'), after(minute));
    expect((await tools.owners(namespace)).cache).toEqual([]);
    expect(await cluster.dataOf(namespace, 'cache')).toBe(volume);
  });

  test.concurrent('if only its revision is left', async () => {
    const namespace = await world.namespace();
    await createSet(namespace, { replicas: 2 });
    await cli(relabel(namespace, 'app=pg'), failingCreates);
    await world.create(statefulSet(namespace, 'db', { labels: { app: 'db' } }));
    await eventually(async () =>
      expect(await world.list('ControllerRevision', namespace)).toHaveLength(1),
    );
    await tools.deleteSet(namespace, 'Orphan');
    const { code, output } = await cli(relabel(namespace, '--forget'), after(minute));
    const [, revision] = /ControllerRevision \S+\/(\S+) is left/.exec(output);
    expect([code, (await tools.owners(namespace))['data-db-1']]).toEqual([1, ['Namespace']]);
    await world.remove('ControllerRevision', namespace, revision, 'Orphan');
    await succeed(relabel(namespace, 'app=pg'), after(2 * minute));
    expect((await world.get('StatefulSet', namespace, 'db')).spec.replicas).toBe(2);
  });

  test.concurrent('if it is deleted', async () => {
    const scene = await shrinking();
    await tools.deleteSet(scene.namespace, 'Orphan');
    await succeed(relabel(scene.namespace, 'app=pg'), after(minute));
    await expectKept(scene);
  });
});

test.concurrent('--replace fails no Job, whose cleanup could take a disk along', async () => {
  const namespace = await world.namespace();
  const old = await createClaim(namespace, 'data', { settings: protect });
  await cluster.quarantine(namespace, old);
  await createClaim(namespace, 'data');
  const template = { spec: podSpec({ claims: ['data'], restartPolicy: 'Never' }) };
  const metadata = { namespace, name: 'train' };
  await world.create({
    apiVersion: 'batch/v1',
    kind: 'Job',
    metadata,
    spec: { backoffLimit: 0, template },
  });
  const job = () => world.get('Job', namespace, 'train');
  await eventually(async () => expect((await job()).status.ready).toBe(1));
  const replace = ['restore', 'data', '-n', namespace, '--replace'];
  expect(await cli(replace)).toMatchObject({
    code: 1,
    output: expect.stringContaining('Suspend the Job train'),
  });
  await world.patch('Job', namespace, 'train', { spec: { suspend: true } });
  await eventually(async () => expect(await world.list('Pod', namespace)).toEqual([]));
  await succeed(replace);
  expect([await cluster.dataOf(namespace, 'data'), (await job()).status.failed]).toEqual([
    old,
    undefined,
  ]);
});

describe('--replace advises deleting a bare pod only once no disk would go with it:', () => {
  const replace = async (namespace, ...flags) =>
    (await cli(['restore', 'data', '-n', namespace, '--replace', ...flags])).output;

  async function onNewerDisk() {
    const namespace = await world.namespace();
    const old = await createClaim(namespace, 'data', { settings: protect });
    await cluster.quarantine(namespace, old);
    const newer = await createClaim(namespace, 'data');
    return { namespace, old, newer, app: await runningPod(namespace, ['data']) };
  }

  test.concurrent('another deleted claim', async () => {
    const namespace = await world.namespace();
    const [data, wal] = await Promise.all(
      ['data', 'wal'].map((name) => createClaim(namespace, name)),
    );
    await runningPod(namespace, ['data', 'wal']);
    for (const name of ['data', 'wal']) await world.remove(PVC, namespace, name);
    await world.patch(PV, '', data, reclaimBy('Retain'));
    expect(await replace(namespace)).toMatch(new RegExp(`${wal}.*Retain first`));
    await world.patch(PV, '', wal, reclaimBy('Retain'));
    expect(await replace(namespace)).toContain('Delete it yourself');
  });

  test.concurrent('a claim that it owns', async () => {
    const { namespace, app } = await onNewerDisk();
    await createClaim(namespace, 'results', ownedBy(app));
    expect(await replace(namespace)).toMatch(/results.*Remove that owner reference/);
  });

  test.concurrent('the newer claim, if that is ephemeral and asks for an undo', async () => {
    const namespace = await world.namespace();
    const { spec } = claim(namespace, 'data');
    const volumeClaimTemplate = {
      metadata: { annotations: { 'kubetender.io/protect-claims': 'enabled' } },
      spec,
    };
    const volumes = [{ name: 'work', ephemeral: { volumeClaimTemplate } }];
    const start = async () => {
      await runningPod(namespace, [], { volumes });
      await cluster.bound(namespace, 'app-work');
    };
    await start();
    await cluster.sweep(namespace);
    await world.remove('Pod', namespace, 'app');
    await cluster.gone(PVC, namespace, 'app-work');
    await cluster.sweep(namespace);
    await start();
    const { output } = await cli(['restore', 'app-work', '-n', namespace, '--replace']);
    expect(output).toContain(`run "kubetender sweep -n ${namespace}" first`);
  });

  test.concurrent('the newer claim, if that is deleted', async () => {
    const { namespace, old, newer } = await onNewerDisk();
    await world.remove(PVC, namespace, 'data');
    expect(await replace(namespace)).toMatch(new RegExp(`${newer}.*Retain first`));
    await world.patch(PV, '', newer, reclaimBy('Retain'));
    expect(await replace(namespace, '--volume', old)).toContain('Delete it yourself');
  });
});
