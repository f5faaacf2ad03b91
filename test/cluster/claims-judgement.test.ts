import { day } from '../../events/duration.ts';
import { UnreachableError } from '../../functions/shared/kubernetes/errors.ts';
import { restore } from '../../infra/cli/operations/restore/restore.ts';
import { claimTools, later, PV, PVC } from '../support/claims.ts';
import { eventually } from '../support/eventually.ts';
import { podSpec, workload } from '../support/manifests.ts';
import { reasonsOf } from '../support/runs.ts';
import { useWorld } from '../support/world.ts';

// A claim that Kubernetes alone would keep is removed only if nothing wants it, and only through quarantine.

const world = useWorld({
  config: { teardown: { namespaces: ['test-*'] }, claims: { quarantinesPerHour: 1000 } },
});
const tools = claimTools(world);
const { collect, createClaim, createSet, expectDisk, hasRecord } = tools;

const muted = (values) => world.namespace(values, { mute: true });
const unused = { 'collect-claims': 'when-unused', grace: '0s' };

const cronJob = (namespace, claim) => ({
  apiVersion: 'batch/v1',
  kind: 'CronJob',
  metadata: { name: 'report', namespace },
  spec: {
    schedule: '0 0 1 1 *',
    jobTemplate: {
      spec: { template: { spec: podSpec({ claims: [claim], restartPolicy: 'Never' }) } },
    },
  },
});

test.concurrent.each([
  ['reconcile-claims', { 'reconcile-claims': 'enabled' }, false],
  ['teardown', {}, true],
  ['both', { 'reconcile-claims': 'enabled' }, true],
])(
  'with %s, of the leftovers under Delete only the unwanted one goes, with an undo',
  async (_, values, tearsDown) => {
    const namespace = await world.namespace({ ...values, grace: '0s' });
    const volumes = await createSet(namespace, { replicas: 6 });
    const backup = await createClaim(namespace, 'data-db-20300131');
    await tools.scale(namespace, 1);
    await world.create(cronJob(namespace, 'data-db-1'));
    await world.create(
      workload('Deployment', namespace, 'idle', { replicas: 0, pod: { claims: ['data-db-2'] } }),
    );
    await world.annotate(PV, '', volumes[3], { keep: 'enabled' });
    await tools.setPolicy(namespace, 'Delete');
    if (values['reconcile-claims'])
      await eventually(async () =>
        expect((await tools.state(namespace, 'data-db-5', 'origin')).leftover).toBeDefined(),
      );
    await world.patch(PVC, namespace, 'data-db-4', {
      metadata: { annotations: { 'helm.sh/resource-policy': 'keep' } },
    });

    if (tearsDown) await world.annotate('StatefulSet', namespace, 'db', { teardown: 'now' });
    else await tools.deleteSet(namespace);
    await expectDisk(volumes[0], tearsDown ? 'Released/Retain' : 'gone');
    await expectDisk(volumes[5], 'Released/Retain');
    await collect(namespace, { now: later(2 * day) });
    const wanted = [...volumes.slice(1, 5), backup];
    expect(await Promise.all(wanted.map(tools.volume))).toEqual(Array(5).fill('Bound/Delete'));

    const { stdout } = await world.cli(['claims', '--all', '-n', namespace]);
    expect(stdout).toMatch(/data-db-1 +wanted .* CronJob report refers to it/);
    expect(stdout).toMatch(/data-db-2 +stopped .* Deployment idle, which is at 0 replicas/);
    expect(stdout).toMatch(/data-db-3 +wanted .* is marked keep/);
  },
);

test.concurrent('without collect-claims a leftover stays, and is reported', async () => {
  const namespace = await muted({ 'reconcile-claims': 'enabled', grace: '0s' });
  const config = { ...world.config, chores: ['reconcile-claims'] };
  const volumes = await createSet(namespace, { replicas: 2 });
  await tools.scale(namespace, 1);
  await tools.setPolicy(namespace, 'Delete');
  await tools.reconcile(namespace, { config });
  await tools.deleteSet(namespace);
  const { findings } = await tools.reconcile(namespace, { config });
  expect(findings).toMatchObject([{ reason: 'QuarantineBlocked', object: { name: 'data-db-1' } }]);
  expect(await tools.disk(volumes[1])).toBe('Bound/Delete');
});

test.concurrent('a leftover that release 0.1.0 gave to its set is taken back', async () => {
  const namespace = await muted({ 'reconcile-claims': 'enabled', grace: '0s' });
  const volumes = await createSet(namespace, { replicas: 2, whenDeleted: 'Delete' });
  await tools.scale(namespace, 1);
  await tools.reconcile(namespace);
  const { revision, madeBy, ...released } = await tools.state(namespace, 'data-db-1', 'origin');
  expect([revision, madeBy]).toEqual([expect.any(String), 'set']);
  const origin = JSON.stringify({ ...released, ownedAt: new Date().toISOString() });
  await world.patch(PVC, namespace, 'data-db-1', {
    metadata: { annotations: { 'state.kubetender.io/origin': origin } },
  });
  await tools.reconcile(namespace);
  await tools.deleteSet(namespace);
  await expectDisk(volumes[0], 'gone');
  await collect(namespace);
  await expectDisk(volumes[1], 'Released/Retain');
});

describe('the gate', () => {
  /** A cluster on which `meanwhile` happens right after the first write that `matches`. */
  function afterFirst(matches, meanwhile) {
    const cluster = world.admin;
    let count = 0;
    return {
      ...cluster,
      async write(write) {
        const result = await cluster.write(write);
        if (matches(write) && count++ === 0) await meanwhile();
        return result;
      },
    };
  }
  const count = ({ actions }, reason) => reasonsOf(actions).filter((one) => one === reason).length;

  async function threeClaims() {
    const namespace = await muted(unused);
    const volumes = await Promise.all(['a', 'b', 'c'].map((name) => createClaim(namespace, name)));
    return { namespace, volumes };
  }

  async function threeQuarantined() {
    const { namespace, volumes } = await threeClaims();
    await collect(namespace);
    for (const volume of volumes) await expectDisk(volume, 'Released/Retain');
    return namespace;
  }

  test.concurrent.each(['paused', 'keep'])(
    '%s after the first purge stops the rest',
    async (key) => {
      const namespace = await threeQuarantined();
      const cluster = afterFirst(
        ({ patch }) => patch?.spec?.persistentVolumeReclaimPolicy === 'Delete',
        () => world.annotate('Namespace', '', namespace, { [key]: 'enabled' }),
      );
      expect(
        count(await collect(namespace, { cluster, now: later(8 * day) }), 'VolumePurged'),
      ).toBe(1);
    },
  );

  test.concurrent.each(['paused', 'keep'])(
    '%s after the first quarantine stops the rest',
    async (key) => {
      const { namespace } = await threeClaims();
      const cluster = afterFirst(
        ({ verb, object }) => verb === 'delete' && object.kind === PVC,
        () => world.annotate('Namespace', '', namespace, { [key]: 'enabled' }),
      );
      expect(count(await collect(namespace, { cluster }), 'ClaimQuarantined')).toBe(1);
    },
  );

  test('the cap counts purges', async () => {
    const namespace = await threeQuarantined();
    const config = { ...world.config, claims: { ...world.config.claims, quarantinesPerHour: 2 } };
    // Far enough ahead for the other tests' places to have expired.
    const outcome = await collect(namespace, { config, now: later(400 * day) });
    expect(count(outcome, 'VolumePurged')).toBe(2);
    expect(reasonsOf(outcome.findings)).toContain('QuarantineCapReached');
  });

  test.concurrent('a pause stops restore --replace, but no plain restore', async () => {
    const { namespace, volume } = await tools.quarantined();
    const newer = await createClaim(namespace, 'data');
    const options = { name: world.name, config: world.config, cluster: world.admin };
    const request = { namespace, name: 'data', replace: true, timeout: 60_000 };

    await world.annotate('Namespace', '', namespace, { paused: 'enabled' });
    await expect(restore(options, request)).rejects.toThrow('paused');
    expect(await tools.bound(namespace, 'data')).toBe(newer);
    await restore(options, { ...request, replace: false, as: 'old' });
    expect(await tools.bound(namespace, 'old')).toBe(volume);
  });
});

test.concurrent(
  'a delete whose reply is lost is announced from the state that it leaves',
  async () => {
    const namespace = await muted(unused);
    const volume = await createClaim(namespace, 'data');
    const collector = world.admin;
    async function write(change) {
      const result = await collector.write(change);
      if (change.verb === 'delete') throw new UnreachableError('The reply was lost');
      return result;
    }
    await expect(collect(namespace, { cluster: { ...collector, write } })).rejects.toThrow('lost');
    await expectDisk(volume, 'Released/Retain');
    await collect(namespace);
    await collect(namespace);
    expect(
      reasonsOf(world.outcomes(namespace)).filter((one) => /Deleted|Quarantined/.test(one)),
    ).toEqual(['ClaimDeleted']);
  },
);

test.concurrent('the condition Unused starts a grace afresh', async () => {
  const namespace = await muted({ 'collect-claims': 'when-unused' });
  const volume = await createClaim(namespace, 'data');
  await collect(namespace);
  await hasRecord(namespace, 'data', 'orphaned');
  const lastTransitionTime = later(day)().toISOString().replace(/\.\d+/, '');
  await world.admin.request({
    method: 'PATCH',
    path: `/api/v1/namespaces/${namespace}/persistentvolumeclaims/data/status`,
    contentType: 'application/merge-patch+json',
    body: { status: { conditions: [{ type: 'Unused', status: 'True', lastTransitionTime }] } },
  });
  expect((await collect(namespace, { now: later(1.5 * day) })).actions).toEqual([]);
  await collect(namespace, { now: later(2.5 * day) });
  await expectDisk(volume, 'Released/Retain');
});

test('no function has logged an error', () => expect(world.errors).toEqual([]));
