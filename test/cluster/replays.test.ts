import { day, minute } from '../../events/duration.ts';
import { protectClaims } from '../../functions/protect-claims/chore.ts';
import { claimTools, PVC } from '../support/claims.ts';
import { eventually } from '../support/eventually.ts';
import {
  after,
  leavingSetAway,
  optOut,
  protect,
  useBareCluster,
  withoutHistory,
} from '../support/hold.ts';
import { workload } from '../support/manifests.ts';
import { ownedBy, pastSecondOf } from '../support/namespaces.ts';

// A namespace's copy and a relabel's journal may say what has been changed since, and so cost no disk.

const cluster = useBareCluster();
const { termsOf, world, cli, succeed, sweep, gone, createClaim, createSet, stateOf, isHeld } =
  cluster;
const tools = claimTools(world);

describe('a copy', () => {
  test.concurrent('of a set costs no disk by its settings or its size', async () => {
    const namespace = await world.namespace({ grace: '0s', 'collect-claims': 'when-scaled' });
    const [volume] = await createSet(namespace, { settings: optOut });
    await succeed(['protect', namespace]);
    await world.annotate('StatefulSet', namespace, 'db', protect);
    await tools.scale(namespace, 2);
    const added = await tools.bound(namespace, 'data-db-1');
    await cluster.run(protectClaims, namespace);
    await tools.deleteSet(namespace);
    const { output } = await succeed(['restore', `ns/${namespace}`, '--yes'], withoutHistory);
    await sweep(namespace, after(8 * day));
    expect([await isHeld(volume), await stateOf(added)]).toEqual([true, 'Bound/Delete']);

    const [, resume] = /comes back paused.*: kubectl (.*)/.exec(output);
    await world.kubectl(resume.split(' '));
    await sweep(namespace);
    expect(await termsOf(volume)).toBeUndefined();
  });

  test.concurrent('of a set costs no disk by its policy', async () => {
    const namespace = await world.namespace({ 'protect-objects': 'enabled' });
    await createSet(namespace, { whenDeleted: 'Delete', whenScaled: 'Delete' });
    await sweep(namespace, { config: { chores: ['protect-objects'] } });
    await tools.scale(namespace, 2);
    const added = await tools.bound(namespace, 'data-db-1');
    await tools.deleteSet(namespace, 'Orphan');
    const { output } = await succeed(['restore', `ns/${namespace}`, '--yes'], withoutHistory);
    expect(output).toContain('whenDeleted: Retain and whenScaled: Retain in place of Delete');
    await gone('Pod', namespace, 'db-1');
    await tools.expectOwners(namespace, { 'data-db-0': [], 'data-db-1': [] });
    expect(await stateOf(added)).toBe('Bound/Delete');
  });

  test.concurrent('of a set is not doubted, if the history had its delete', async () => {
    const namespace = await world.namespace({ ...protect, 'collect-claims': 'when-deleted' });
    await createSet(namespace, { whenDeleted: 'Delete' });
    await succeed(['protect', namespace]);
    await tools.deleteSet(namespace);
    await gone(PVC, namespace, 'data-db-0');
    await succeed(['sweep', '-n', namespace]);
    await succeed(['restore', `ns/${namespace}`, '--yes']);
    const { metadata, spec } = await world.get('StatefulSet', namespace, 'db');
    expect(spec.persistentVolumeClaimRetentionPolicy.whenDeleted).toBe('Delete');
    expect(metadata.annotations ?? {}).toEqual({});
  });

  test.concurrent('of a Namespace shortens no window', async () => {
    const namespace = await world.namespace({ 'undo-window': '1h' });
    const [volume] = await createSet(namespace);
    await succeed(['protect', namespace]);
    await world.annotate('Namespace', '', namespace, { 'undo-window': '30d' });
    await cluster.run(protectClaims, namespace);
    await world.remove('Namespace', '', namespace);
    await succeed(['restore', `ns/${namespace}`, '--yes'], withoutHistory);
    await world.ready('StatefulSet', namespace, 'db');
    await sweep(namespace, after(40 * day));
    expect(await termsOf(volume)).toMatchObject({ undoWindow: 30 * day });
    expect([await stateOf(volume), await isHeld(volume)]).toEqual(['Bound/Delete', true]);
  });

  test.concurrent.each([
    ['Delete', 1, []],
    ['Retain', 2, []],
    ['Retain', 0, []],
    ['Retain', 1, ['db']],
  ])(
    'of an autoscaler, for a set under %s with %d replicas, comes back only if it costs no PVC',
    async (whenScaled, replicas, expected) => {
      const namespace = await world.namespace();
      await createSet(namespace, { whenScaled });
      await world.kubectl(['autoscale', 'sts/db', '--max=1', '-n', namespace]);
      await succeed(['protect', namespace]);
      await world.remove('HorizontalPodAutoscaler', namespace, 'db');
      await tools.scale(namespace, replicas);
      const { output } = await succeed(['restore', `ns/${namespace}`, '--yes']);
      const scalers = await world.list('HorizontalPodAutoscaler', namespace);
      expect(scalers.map(({ metadata }) => metadata.name)).toEqual(expected);
      expect(output.includes('could shrink its target')).toBe(expected.length === 0);
    },
  );

  test.concurrent('of an autoscaler stays away from a larger set that was torn down', async () => {
    const namespace = await world.namespace();
    await createSet(namespace);
    await world.kubectl(['autoscale', 'sts/db', '--max=1', '-n', namespace]);
    await succeed(['protect', namespace]);
    await world.remove('HorizontalPodAutoscaler', namespace, 'db');
    await tools.scale(namespace, 2);
    await succeed(['teardown', 'sts/db', '-n', namespace]);
    await succeed(['restore', `ns/${namespace}`, '--yes']);
    expect((await world.get('StatefulSet', namespace, 'db')).spec.replicas).toBe(2);
    expect(await world.list('HorizontalPodAutoscaler', namespace)).toEqual([]);
  });

  test.concurrent('of an autoscaler stays away from a larger set that --uid names', async () => {
    const namespace = await world.namespace();
    await createSet(namespace, { replicas: 2 });
    const larger = await world.get('StatefulSet', namespace, 'db');
    await succeed(['protect', namespace]);
    await tools.deleteSet(namespace);
    await pastSecondOf(larger);
    await createSet(namespace);
    await world.kubectl(['autoscale', 'sts/db', '--max=1', '-n', namespace]);
    await sweep(namespace);
    await world.remove('HorizontalPodAutoscaler', namespace, 'db');
    await tools.deleteSet(namespace);
    await succeed(['restore', `ns/${namespace}`, '--yes', '--uid', larger.metadata.uid]);
    expect((await world.get('StatefulSet', namespace, 'db')).spec.replicas).toBe(2);
    expect(await world.list('HorizontalPodAutoscaler', namespace)).toEqual([]);
  });

  test.concurrent(
    "of a deleted namespace's autoscaler stays away from a set that has grown since",
    async () => {
      const namespace = await world.namespace();
      await createSet(namespace);
      await world.kubectl(['autoscale', 'sts/db', '--max=1', '-n', namespace]);
      await succeed(['protect', namespace]);
      await world.remove('Namespace', '', namespace);
      await succeed(['restore', `ns/${namespace}`, '--yes', '--only', 'sts/db']);
      await tools.scale(namespace, 2);
      await tools.deleteSet(namespace);
      await succeed(['restore', `ns/${namespace}`, '--yes']);
      expect((await world.get('StatefulSet', namespace, 'db')).spec.replicas).toBe(2);
      expect(await world.list('HorizontalPodAutoscaler', namespace)).toEqual([]);
    },
  );

  test.concurrent('ends no protection in silence, and gives no PVC an owner back', async () => {
    const namespace = await world.namespace({ 'protect-objects': 'enabled' });
    const web = await world.create(workload('Deployment', namespace, 'web', { replicas: 0 }));
    const volume = await createClaim(namespace, 'data', ownedBy(web));
    await sweep(namespace, { config: { chores: ['protect-objects'] } });
    await world.patch(PVC, namespace, 'data', { metadata: { ownerReferences: null } });
    await succeed(['protect', namespace, '--claims-only']);
    await world.remove('Namespace', '', namespace);
    const { output } = await succeed(['restore', `ns/${namespace}`, '--yes'], withoutHistory);
    expect(output).toContain('Deployment web will not own it');
    expect(await tools.owners(namespace)).toEqual({ data: [] });
    await createSet(namespace, { replicas: 0 });
    await sweep(namespace, after(8 * day));
    expect(await isHeld(volume)).toBe(true);
  });
});

describe("a volume's record", () => {
  const collecting = { 'collect-claims': 'when-unused' };

  test.concurrent('gives way to the last state of its PVC', async () => {
    const namespace = await world.namespace();
    const volume = await createClaim(namespace, 'data', { settings: collecting });
    await succeed(['protect', namespace]);
    await world.annotate(PVC, namespace, 'data', { keep: 'enabled', 'collect-claims': null });
    await world.remove('Namespace', '', namespace);
    await succeed(['restore', `ns/${namespace}`, '--yes']);
    const { annotations } = (await world.get(PVC, namespace, 'data')).metadata;
    expect(Object.keys(annotations).filter((key) => key.startsWith('kubetender.io/'))).toEqual([
      'kubetender.io/keep',
    ]);
    expect(await termsOf(volume)).toMatchObject({ keptBy: 'claim' });
  });

  test.concurrent(
    'lets no PVC be collected that someone deleted, until it has been used',
    async () => {
      const namespace = await world.namespace({ ...protect, ...collecting });
      const [volume] = await createSet(namespace, { settings: { 'collect-claims': 'disabled' } });
      await sweep(namespace);
      await tools.deleteSet(namespace);
      await cluster.deleteClaim(namespace, 'data-db-0');
      await succeed(['restore', 'data-db-0', '-n', namespace]);
      for (const days of [8, 10]) await sweep(namespace, after(days * day));
      expect(await stateOf(volume)).toBe('Bound/Delete');

      await createSet(namespace);
      await sweep(namespace, after(10 * day));
      await tools.deleteSet(namespace);
      for (const days of [10, 12]) await sweep(namespace, after(days * day));
      await cluster.expectVolume(volume, 'Released/Retain');
    },
  );

  test.concurrent('gives a PVC its label keep under another name too', async () => {
    const namespace = await world.namespace();
    const labels = { 'kubetender.io/keep': 'enabled' };
    await createClaim(namespace, 'data', { labels: { ...labels, app: 'db' } });
    await sweep(namespace);
    await cluster.deleteClaim(namespace);
    await succeed(['restore', 'data', '--as', 'old', '-n', namespace]);
    expect((await world.get(PVC, namespace, 'old')).metadata.labels).toEqual(labels);
  });
});

describe('a journal', () => {
  /** The credentials expire at a write to the set, or just after it. */
  function cut(when, method) {
    let [hasJournal, isCut] = [false, false];
    return {
      faultFor(request) {
        const wasCut = isCut;
        hasJournal ||= request.method === 'PATCH' && request.url.includes('/configmaps/relabel-');
        isCut ||= hasJournal && request.method === method && request.url.includes('/statefulsets');
        return (when === 'after' ? wasCut : isCut)
          ? { status: 401, reason: 'Unauthorized' }
          : undefined;
      },
    };
  }

  const resizeIn = (namespace) => ['resize', 'sts/db', 'data=2Gi', '-n', namespace];

  test.concurrent('replays no opt-out that has been withdrawn', async () => {
    const namespace = await world.namespace(protect);
    const [volume] = await createSet(namespace, {
      settings: optOut,
      storageClassName: 'expandable',
    });
    await cli(resizeIn(namespace), cut('after', 'POST'));
    await world.annotate('StatefulSet', namespace, 'db', protect);
    await sweep(namespace);
    await tools.deleteSet(namespace);
    const { output } = await succeed(resizeIn(namespace), after(minute));
    expect(output).toContain('paused, for protect-claims=disabled');
    await sweep(namespace);
    expect(await termsOf(volume)).toMatchObject({ protectedBy: 'set' });
  });

  test.concurrent('gives a leftover no owner back that has been taken off', async () => {
    const namespace = await world.namespace();
    await createSet(namespace, {
      whenDeleted: 'Delete',
      replicas: 2,
      storageClassName: 'expandable',
    });
    await tools.scale(namespace, 1);
    await gone('Pod', namespace, 'db-1');
    await cli(resizeIn(namespace), cut('at', 'DELETE'));
    await world.patch(PVC, namespace, 'data-db-1', { metadata: { ownerReferences: null } });
    expect((await cli(resizeIn(namespace), after(minute))).output).toContain('no longer owns');
    expect((await tools.owners(namespace))['data-db-1']).toEqual([]);
  });

  const meanwhile = {
    nothing: async () => {},
    async 'a switch to Retain and a delete'(namespace) {
      await tools.setPolicy(namespace, 'Retain', 'Retain');
      await tools.deleteSet(namespace);
    },
    async 'a switch to Retain and a delete that lasts'(namespace) {
      await tools.setPolicy(namespace, 'Retain', 'Retain');
      const finalize = (finalizers) =>
        world.patch('StatefulSet', namespace, 'db', { metadata: { finalizers } });
      await finalize(['example.com/slow']);
      await world.remove('StatefulSet', namespace, 'db');
      // It ends once the next run has noted anything in the journal.
      const journal = async () =>
        (await world.list('ConfigMap', 'kubetender')).find(({ metadata }) =>
          metadata.name.startsWith(`relabel-${namespace}-db`),
        ).metadata.resourceVersion;
      const before = await journal();
      void eventually(async () => expect(await journal()).not.toBe(before)).then(() =>
        finalize(null),
      );
    },
    async 'a scale-up and an orphan delete'(namespace) {
      await tools.scale(namespace, 2);
      await tools.deleteSet(namespace, 'Orphan');
    },
  };

  test.concurrent.each([
    ['at', 'POST', 'nothing', {}, 'Delete'],
    ['after', 'DELETE', 'nothing', {}, 'Delete'],
    ['at', 'POST', 'nothing', withoutHistory, 'Retain'],
    ['at', 'DELETE', 'a switch to Retain and a delete', {}, 'Retain'],
    ['after', 'POST', 'a switch to Retain and a delete', {}, 'Retain'],
    ['after', 'POST', 'a switch to Retain and a delete that lasts', {}, 'Retain'],
    ['after', 'POST', 'a scale-up and an orphan delete', {}, 'Retain'],
  ])('left %s its %s, and then %s (case %#)', async (when, method, what, later, policy) => {
    const namespace = await world.namespace();
    const deleting = { whenDeleted: 'Delete', whenScaled: 'Delete' };
    await createSet(namespace, { ...deleting, storageClassName: 'expandable' });
    const resize = resizeIn(namespace);
    expect((await cli(resize, cut(when, method))).code).toBe(1);
    await meanwhile[what](namespace);
    const claims = Object.keys(await tools.owners(namespace));

    const faultFor = (request) => later.faultFor?.(request) ?? { ahead: minute };
    const { output } = await succeed(resize, { faultFor });
    const { spec } = await world.ready('StatefulSet', namespace, 'db');
    expect(Object.values(spec.persistentVolumeClaimRetentionPolicy)).toEqual([policy, policy]);
    expect(output.includes('is Retain now, and was Delete')).toBe(policy === 'Retain');
    await gone('Pod', namespace, 'db-1');
    const owners = policy === 'Delete' ? ['StatefulSet'] : [];
    await tools.expectOwners(namespace, Object.fromEntries(claims.map((name) => [name, owners])));
  });
});

test.concurrent("a relabel does not make a hand-made PVC pass for its set's", async () => {
  const namespace = await world.namespace({ 'collect-claims': 'when-scaled' });
  await createSet(namespace, { labels: { app: 'db', chart: 'db-1.0' } });
  await createClaim(namespace, 'data-db-99', { labels: { app: 'db' } });
  await sweep(namespace);
  await succeed(['relabel', 'sts/db', 'chart-', '-n', namespace]);
  await sweep(namespace);
  expect((await tools.state(namespace, 'data-db-99', 'origin')).madeBy).toBe('hand');
  expect(await tools.state(namespace, 'data-db-99', 'orphaned')).toBeUndefined();
});

test.concurrent('a relabel that goes on puts back no owner that was taken off a PVC', async () => {
  const namespace = await world.namespace();
  await world.create(workload('Deployment', namespace, 'web'));
  await world.ready('Deployment', namespace, 'web');
  const { uid } = (await world.get('Deployment', namespace, 'web')).metadata;
  const owner = { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web', uid };
  await createClaim(namespace, 'data', { ownerReferences: [owner] });
  const relabel = ['relabel', 'deploy/web', 'app=www', '-n', namespace];
  // The first delete is a dry run.
  let deletes = 0;
  const faultFor = ({ method, url }) =>
    method === 'DELETE' && url.includes('/deployments/') && ++deletes > 1
      ? { status: 403, reason: 'Forbidden' }
      : undefined;
  await cli(relabel, { faultFor });
  const { ownerReferences } = (await world.get(PVC, namespace, 'data')).metadata;
  const others = ownerReferences.filter((one) => one.uid !== uid);
  await world.patch(PVC, namespace, 'data', { metadata: { ownerReferences: others } });
  expect((await cli(relabel)).output).toContain('no longer owns');
  expect((await world.get(PVC, namespace, 'data')).metadata.ownerReferences).toBeUndefined();
});

describe("another workload's journal", () => {
  async function withJournal(values) {
    const namespace = await world.namespace(values);
    await createSet(namespace, {}, 'other');
    await cli(['relabel', 'sts/other', 'app=pg', '-n', namespace], leavingSetAway);
    return namespace;
  }

  test.concurrent('keeps no copied guard on', async () => {
    const first = await world.namespace({ 'reconcile-claims': 'guarded' });
    await createSet(first);
    await sweep(first);
    const { annotations, ownerReferences } = (await world.get(PVC, first, 'data-db-0')).metadata;
    const guard = Object.entries(annotations).filter(([key]) => key.endsWith('/guard'));
    const namespace = await withJournal({});
    await createClaim(namespace, 'copy', {
      annotations: Object.fromEntries(guard),
      ownerReferences,
    });
    await sweep(namespace);
    expect((await world.get(PVC, namespace, 'copy')).metadata.ownerReferences).toBeUndefined();
  });

  test.concurrent(
    'keeps no mark on a PVC that is used again, and is named where it holds work up',
    async () => {
      const namespace = await world.namespace({ 'collect-claims': 'when-scaled' });
      await Promise.all([createSet(namespace, { replicas: 2 }), createSet(namespace, {}, 'other')]);
      await tools.scale(namespace, 1);
      await sweep(namespace);
      await tools.hasRecord(namespace, 'data-db-1', 'orphaned');
      await cli(['relabel', 'sts/other', 'app=pg', '-n', namespace], leavingSetAway);
      const { output } = await succeed(['sweep', '-n', namespace], after(2 * day));
      expect(output).toContain('waits for a relabel');
      await tools.scale(namespace, 2);
      await sweep(namespace);
      expect(await tools.state(namespace, 'data-db-1', 'orphaned')).toBeUndefined();
    },
  );

  test.concurrent('does not count in a later namespace of its name', async () => {
    const name = await withJournal({});
    await world.remove('Namespace', '', name);
    await gone('Namespace', '', name);
    await world.namespace({ 'reconcile-claims': 'guarded' }, { name });
    await createSet(name, {}, 'other');
    await sweep(name, { config: { chores: ['reconcile-claims'] } });
    await tools.expectOwners(name, { 'data-other-0': ['Namespace'] });
  });
});

test.concurrent('a journal that has outlived its namespace holds up no purge', async () => {
  const namespace = await world.namespace(protect);
  const [volume] = await createSet(namespace);
  await sweep(namespace);
  await cli(['relabel', 'sts/db', 'app=pg', '-n', namespace], leavingSetAway);
  await world.remove('Namespace', '', namespace);
  await gone('Namespace', '', namespace);
  const config = { chores: ['protect-claims'] };
  await sweep(namespace, { config });
  await cluster.expectVolume(volume, 'Released/Retain');
  await sweep(namespace, { config, ...after(8 * day) });
  await cluster.expectVolume(volume, 'gone');
});
