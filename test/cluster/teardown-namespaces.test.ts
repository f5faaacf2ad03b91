import { day, hour } from '../../events/duration.ts';
import { protectedLabel } from '../../events/names.ts';
import { namespaceRef } from '../../functions/shared/kubernetes/objects.ts';
import { podKnobs } from '../../infra/sandbox/kubelet.ts';
import { claimTools } from '../support/claims.ts';
import { eventually } from '../support/eventually.ts';
import { beforeWrite, killedAfter, wasKilled } from '../support/killed.ts';
import { claim, pod, podSpec, statefulSet, workload } from '../support/manifests.ts';
import { keyOf, reasonsOf } from '../support/runs.ts';
import { teardownsIn } from '../support/teardown.ts';
import { useWorld } from '../support/world.ts';

const [PVC, PV] = ['PersistentVolumeClaim', 'PersistentVolume'];
const world = useWorld({
  config: {
    chores: ['reconcile-claims', 'collect-claims', 'teardown'],
    teardown: { namespaces: ['preview-*', 'def*', 'kube*'], deleteNamespaces: true },
    namespaceDefaults: {
      'preview-week-*': { teardown: '7d' },
      'prod-*': { 'protect-claims': true },
    },
  },
});
const { run, start, get, request, swept } = teardownsIn(world);
const tools = claimTools(world);
const after = (time) => ({ now: () => new Date(Date.now() + time) });
const isDelete = ({ verb, object }) => verb === 'delete' && object.kind === 'Namespace';

async function home(name, { mute = true, settings = {} } = {}) {
  await world.namespace(settings, { name, mute });
  return namespaceRef(name);
}

/** A bound claim with data on it. Returns its volume's name. */
async function disk(namespace, name, options?) {
  if (options) await world.create(claim(namespace, name, options));
  await eventually(() => world.sandbox.disks.write({ namespace, name }, 'rows', name));
  return (await world.get(PVC, namespace, name)).spec.volumeName;
}

const policyOf = async (name) =>
  (await world.get(PV, '', name))?.spec.persistentVolumeReclaimPolicy;
const gone = (key) => eventually(async () => expect(await get(key)).toBeUndefined());

function runUntilDeleted(key, options?) {
  return eventually(async () => {
    await tools.protect(key.name, options);
    await run(key, options);
    expect((await get(key))?.metadata.deletionTimestamp ?? 'not deleted').not.toBe('not deleted');
  });
}

async function expectRestorable(key, names) {
  await gone(key);
  const result = await world.cli(['restore', '--all', '-n', key.name]);
  expect(result).toEqual(expect.objectContaining({ code: 0 }));
  for (const name of names)
    expect(await world.sandbox.disks.read({ namespace: key.name, name }, 'rows')).toBe(name);
}

function jobSpec() {
  return { template: { spec: podSpec({ restartPolicy: 'Never' }) } };
}

/** One running workload of each kind that has no replicas. The CronJob has a Job under way. */
async function startOthers(namespace) {
  const batch = (kind, name, spec, more = {}) =>
    world.create({ apiVersion: 'batch/v1', kind, metadata: { name, namespace, ...more }, spec });
  const cron = await batch('CronJob', 'cron', {
    schedule: '0 0 29 2 *',
    jobTemplate: { spec: jobSpec() },
  });
  const { apiVersion, kind, metadata } = cron;
  const owner = { apiVersion, kind, name: 'cron', uid: metadata.uid, controller: true };
  await batch('Job', 'cron-1', jobSpec(), { ownerReferences: [owner] });
  const job = await batch('Job', 'once', jobSpec());
  const agent = await start(workload('DaemonSet', namespace, 'agent'));
  await eventually(async () =>
    expect((await world.list('Job', namespace)).map(({ status }) => status.ready)).toEqual([1, 1]),
  );
  return [keyOf(cron), keyOf(job), agent];
}

test.concurrent(
  'an annotated namespace is stopped in order and deleted, and its disks come back',
  async () => {
    const key = await home('preview-1', { mute: false });
    const { name } = key;
    await start(statefulSet(name, 'db', { whenDeleted: 'Delete', whenScaled: 'Delete' }));
    await start(workload('Deployment', name, 'web'));
    await startOthers(name);
    await disk(name, 'data-db-0');
    await disk(name, 'uploads', { settings: { 'protect-claims': 'disabled' } });
    await world.create(claim(name, 'never-used', { spec: { storageClassName: 'zonal' } }));

    await request(key, 'now');
    await expectRestorable(key, ['data-db-0', 'uploads']);

    const steps = world
      .outcomes(name)
      .filter(({ chore, reason }) => chore === 'teardown' && /Zero|Stopped|Deleted/.test(reason))
      .map(({ object }) => object.name);
    expect(steps.slice(0, -3).sort()).toEqual(['cron', 'cron-1', 'once', 'web']);
    expect(steps.slice(-3)).toEqual(['db', 'agent', name]);
    expect(world.errors).toEqual([]);
  },
);

test.concurrent(
  'a default warns before it expires a namespace, also after an outage or a restore',
  async () => {
    const key = await home('preview-week-1');
    await disk(key.name, 'data', {});
    const findingsAfter = async (time) => reasonsOf((await run(key, after(time))).findings);
    expect(await swept(key.name)).toEqual([key]);

    expect(await findingsAfter(30 * day)).toEqual(['TeardownScheduled']);
    expect(await findingsAfter(60 * day)).toEqual(['TeardownImminent']);
    expect((await get(key)).status.phase).toBe('Active');
    await runUntilDeleted(key, after(60 * day + 2 * hour));

    await expectRestorable(key, ['data']);
    expect(await findingsAfter(61 * day)).toEqual(['TeardownScheduled']);
    expect(await world.cli(['teardown', `ns/${key.name}`, '--cancel'])).toMatchObject({ code: 0 });
    expect(await run(key, after(99 * day))).toMatchObject({ actions: [], findings: [] });
  },
);

test.concurrent('a default protects the claims of the namespaces that it matches', async () => {
  const { name } = await home('prod-1', { mute: false });
  const volume = await disk(name, 'data', {});
  await tools.expectDisk(volume, 'Bound/Protected');
});

test.concurrent(
  'a pause, keep, or a claim that cannot be protected holds it up with a finding',
  async () => {
    const key = await home('preview-2');
    const { name } = key;
    const web = await start(workload('Deployment', name, 'web'));
    const volume = await disk(name, 'data', {});
    async function expectHeld(why, options?) {
      expect(await run(key, options)).toMatchObject({
        actions: [],
        findings: [{ reason: 'TeardownRefused', message: expect.stringMatching(why) }],
      });
    }
    await request(key, 'now');
    for (const [kind, object, setting] of [
      ['Namespace', name, 'paused'],
      ['Namespace', name, 'keep'],
      ['Deployment', 'web', 'paused'],
      [PVC, 'data', 'paused'],
      [PVC, 'data', 'keep'],
      [PV, volume, 'paused'],
      [PV, volume, 'keep'],
    ]) {
      const namespace = ['Namespace', PV].includes(kind) ? '' : name;
      await world.annotate(kind, namespace, object, { [setting]: 'enabled' });
      await expectHeld(setting);
      await world.annotate(kind, namespace, object, { [setting]: null });
    }
    await world.remove(PV, '', volume);
    await expectHeld(/data along, but .* is being deleted/);
    expect((await get(web)).spec.replicas).toBe(1);
  },
);

test.concurrent('a cancel at the last moment puts every workload and volume back', async () => {
  const key = await home('preview-3');
  const { name } = key;
  const keys = [
    await start(statefulSet(name, 'db', { replicas: 2, whenScaled: 'Delete' })),
    await start(workload('Deployment', name, 'web', { replicas: 2 })),
    ...(await startOthers(name)),
    { kind: 'Job', namespace: name, name: 'cron-1' },
  ];
  const volume = await disk(name, 'data-db-1');
  const specs = () => Promise.all(keys.map(async (one) => (await get(one)).spec));
  const before = await specs();
  await request(key, 'now');

  let wasCancelled = false;
  const cluster = beforeWrite(world.clusterFor('teardown'), isDelete, async () => {
    expect(await world.list('Pod', name)).toEqual([]);
    expect(await tools.disk(volume)).toBe('Bound/Protected');
    await request(key, null);
    wasCancelled = true;
  });
  await eventually(async () => {
    await tools.protect(name);
    await run(key, { cluster });
    for (const one of keys) await run(one);
    expect([wasCancelled, await swept(name)]).toEqual([true, []]);
  });
  expect(await specs()).toEqual(before);
  await tools.protect(name);
  await tools.protect(name, after(8 * day));
  await tools.expectDisk(volume, 'Bound/Delete');
  expect((await world.get(PVC, name, 'data-db-1')).spec.volumeName).toBe(volume);
});

test.concurrent(
  'no disk is lost to a kill after every write, or to changes just before the delete',
  async () => {
    const key = await home('preview-4');
    const { name } = key;
    await start(statefulSet(name, 'db', { whenDeleted: 'Delete', whenScaled: 'Delete' }));
    await disk(name, 'data-db-0');
    await request(key, 'now');

    const racing = beforeWrite(world.clusterFor('teardown'), isDelete, () =>
      disk(name, 'late', {}),
    );
    await eventually(async () => {
      await tools.protect(name);
      while (await wasKilled(run(key, { cluster: killedAfter(racing, 1) })));
      expect((await get(key)).status.phase).toBe('Terminating');
    });
    await expectRestorable(key, ['data-db-0', 'late']);
  },
);

test.concurrent(
  'the command deletes a namespace that is not listed, and the chore does not',
  async () => {
    const key = await home('shop');
    await start(statefulSet('shop', 'db'));
    const volume = await disk('shop', 'data-db-0');
    await request(key, 'now');
    expect((await run(key)).findings[0].message).toMatch(/does not list shop/);
    const withoutOption = {
      ...world.config,
      teardown: { namespaces: ['*'], deleteNamespaces: false },
    };
    expect((await run(key, { config: withoutOption })).findings[0].message).toMatch(
      /deleteNamespaces/,
    );

    const rehearsal = await world.cli(['teardown', 'ns/shop', '--dry-run']);
    expect(rehearsal.stderr).toMatch(/StatefulSet db\n.*kept for 7d: data-db-0/);
    expect(await policyOf(volume)).toBe('Delete');
    expect(await world.cli(['teardown', 'ns/default'])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('never deletes'),
    });
    expect(await world.cli(['teardown', 'ns/shop'])).toEqual(
      expect.objectContaining({
        code: 0,
        stdout: expect.stringContaining('restore --all -n shop'),
      }),
    );
    await expectRestorable(key, ['data-db-0']);
  },
);

test.concurrent(
  'the API server confines the new rights to what the chore does with them',
  async () => {
    await Promise.all([home('preview-5'), home('unlisted')]);
    const volume = await disk('preview-5', 'data', {});
    await tools.expectVolume(volume, 'Bound/Delete');
    async function may(kind, name, patch?) {
      const write = {
        verb: patch ? 'patch' : 'delete',
        object: await world.get(kind, '', name),
        patch,
      };
      return world
        .clusterFor('teardown')
        .write(write, { dryRun: true })
        .then(
          () => true,
          (error) => (error.status === 403 ? false : Promise.reject(error)),
        );
    }
    const protecting = { metadata: { labels: { [protectedLabel]: 'preview-5' } } };
    const noting = (key) => ({ metadata: { annotations: { [key]: '{}' } } });

    expect(await may('Namespace', 'preview-5')).toBe(true);
    for (const name of ['unlisted', 'default', 'kubetender', 'kube-node-lease'])
      expect([name, await may('Namespace', name)]).toEqual([name, false]);
    expect(await may('Namespace', 'preview-5', noting('state.kubetender.io/teardown'))).toBe(true);
    expect(await may('Namespace', 'preview-5', noting('kubetender.io/keep'))).toBe(false);
    expect(await may('Namespace', 'preview-5', { metadata: { labels: { a: 'b' } } })).toBe(false);
    expect(await may(PV, volume, protecting)).toBe(true);
    expect(await may(PV, volume, { ...protecting, spec: { claimRef: null } })).toBe(false);
    await world.patch(PV, '', volume, { spec: { persistentVolumeReclaimPolicy: 'Retain' } });
    const spec = { persistentVolumeReclaimPolicy: 'Delete' };
    // The provisioner takes its finalizer off meanwhile.
    expect(await eventually(() => may(PV, volume, { ...protecting, spec }))).toBe(false);
  },
);

test.concurrent(
  'a CronJob, a Job and a DaemonSet are deleted only once their pods are gone',
  async () => {
    const { name } = await home('preview-6', { mute: false });
    const keys = await startOthers(name);
    const slowly = async (value) => {
      for (const { metadata } of await world.list('Pod', name))
        await world.patch('Pod', name, metadata.name, {
          metadata: { annotations: { [podKnobs.neverStop]: value } },
        });
    };
    await slowly('true');
    for (const key of keys) await request(key, 'now');
    await eventually(async () =>
      expect(
        (await world.list('Pod', name)).filter(({ metadata }) => !metadata.deletionTimestamp),
      ).toEqual([]),
    );
    for (const key of keys) expect((await run(key)).waitsFor).toMatch(/to stop/);

    await slowly(null);
    for (const key of keys) await gone(key);
    await eventually(async () => expect(await world.list('Job', name)).toEqual([]));
  },
);

test.concurrent(
  "a namespace's undo window reaches the volumes that it leaves in quarantine",
  async () => {
    const key = await home('preview-window', { settings: { 'protect-claims': 'enabled' } });
    const volume = await disk(key.name, 'old', {});
    await tools.collect(key.name);
    await world.remove(PVC, key.name, 'old');
    await tools.expectDisk(volume, 'Released/Retain');
    await world.annotate('Namespace', '', key.name, { 'undo-window': '30d', teardown: 'now' });
    await runUntilDeleted(key);
    await gone(key);
    await tools.collect(key.name, after(29 * day));
    expect(await policyOf(volume)).toBe('Retain');
    await tools.collect(key.name, after(31 * day));
    await tools.expectVolume(volume, 'gone');
  },
);

test.concurrent("keep on a pod's temporary claim holds the teardown up", async () => {
  const key = await home('preview-temporary', { settings: { teardown: 'now' } });
  const { uid } = (await world.create(pod(key.name, 'driver'))).metadata;
  const ownerReferences = [
    { apiVersion: 'v1', kind: 'Pod', name: 'driver', uid, controller: true },
  ];
  await disk(key.name, 'driver-work', { ownerReferences, settings: { keep: 'enabled' } });
  expect((await run(key)).findings[0].message).toContain(
    'driver-work along, but it is marked keep',
  );
  expect((await get(key)).metadata.deletionTimestamp).toBeUndefined();
});
