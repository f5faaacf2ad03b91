import { day } from '../../events/duration.ts';
import { collectClaims } from '../../functions/collect-claims/chore.ts';
import { protectClaims } from '../../functions/protect-claims/chore.ts';
import { reconcileClaims } from '../../functions/reconcile-claims/chore.ts';
import { claimTools, PVC } from '../support/claims.ts';
import { eventually } from '../support/eventually.ts';
import {
  after,
  keep,
  protect,
  stoppingAt,
  useBareCluster,
  withoutHistory,
} from '../support/hold.ts';
import { claim, pod, settings, statefulSet, workload } from '../support/manifests.ts';
import { configMap, ownedBy, referenceTo } from '../support/namespaces.ts';

// What kept a claim from collection does so after a restore too, or something stands in for it.

const cluster = useBareCluster();
const { world, cli, succeed, sweep, gone, createClaim, createSet, stateOf, quarantine } = cluster;
const tools = claimTools(world);

const collect = (value) => ({ 'collect-claims': value });
const unused = collect('when-unused');
const paused = { paused: 'enabled' };
const annotationsOf = async (namespace, name) =>
  (await world.get(PVC, namespace, name)).metadata.annotations;
const replace = (namespace, name) => succeed(['restore', name, '--replace', '-n', namespace]);

async function expectNoCollection(namespace, volume) {
  for (const days of [8, 10]) await sweep(namespace, after(days * day));
  expect(await stateOf(volume)).toBe('Bound/Delete');
}

describe('--replace', () => {
  const makeNewer = {
    'an owner': async (namespace, name) => {
      const owner = await world.create(configMap(namespace, 'app'));
      await createClaim(namespace, name, ownedBy(owner));
    },
    "its namespace's opt-out": async (namespace, name) => {
      await world.annotate('Namespace', '', namespace, collect('disabled'));
      await createClaim(namespace, name);
    },
    "its deleted set's opt-out": async (namespace) => {
      await createSet(namespace, { settings: collect('disabled') });
      await sweep(namespace);
      await tools.deleteSet(namespace);
    },
  };

  test.concurrent.each(Object.keys(makeNewer))('stands in for %s', async (how) => {
    const name = how.includes('set') ? 'data-db-0' : 'data';
    const namespace = await world.namespace(unused);
    const old = await createClaim(namespace, name, { settings: { ...unused, grace: '0s' } });
    await sweep(namespace);
    await gone(PVC, namespace, name);
    await makeNewer[how](namespace, name);
    expect((await replace(namespace, name)).output).toContain('collect-claims=disabled');
    await expectNoCollection(namespace, old);
  });

  test.concurrent.each([
    [{ settings: collect('when-scaled') }, collect('when-deleted'), collect('disabled')],
    [{ settings: { 'undo-window': '30d' } }, { 'undo-window': '60d' }, { 'undo-window': '60d' }],
    [{ settings: { 'undo-window': '30d' } }, { 'undo-window': '9d' }, { 'undo-window': '30d' }],
    [{ labels: settings({ keep: 'disabled' }) }, keep, keep],
  ])('only tightens %j under %j', async (own, shared, result) => {
    const namespace = await world.namespace({ ...protect, ...shared });
    await quarantine(namespace, await createClaim(namespace, 'data', own));
    await createClaim(namespace, 'data');
    await replace(namespace, 'data');
    expect(await annotationsOf(namespace, 'data')).toMatchObject(settings(result));
  });

  test.concurrent(
    "gives a claim nothing of a deleted set's that would outrank a later word",
    async () => {
      const namespace = await world.namespace({
        ...protect,
        ...collect('when-deleted,when-scaled'),
      });
      await quarantine(namespace, await createClaim(namespace, 'data-db-0'), 'data-db-0');
      await createSet(namespace, { settings: { 'undo-window': '14d', ...collect('when-scaled') } });
      await sweep(namespace);
      await tools.deleteSet(namespace);
      await replace(namespace, 'data-db-0');
      const given = Object.entries(await annotationsOf(namespace, 'data-db-0'));
      expect(Object.fromEntries(given.filter(([key]) => key.startsWith('kubetender.io/')))).toEqual(
        settings(collect('disabled')),
      );
    },
  );
});

test.concurrent('under --as an opt-out stands in for a label', async () => {
  const namespace = await world.namespace({ ...protect, ...unused });
  const labels = { 'strimzi.io/cluster': 'events' };
  await quarantine(namespace, await createClaim(namespace, 'data', { labels }));
  await succeed(['restore', 'data', '--as', 'other', '-n', namespace]);
  expect(await annotationsOf(namespace, 'other')).toMatchObject(settings(collect('disabled')));
});

describe('a set', () => {
  const scaleTargetRef = { apiVersion: 'apps/v1', kind: 'StatefulSet', name: 'db' };
  const autoscaler = (namespace) => ({
    apiVersion: 'autoscaling/v2',
    kind: 'HorizontalPodAutoscaler',
    metadata: { namespace, name: 'db' },
    spec: { maxReplicas: 3, scaleTargetRef },
  });

  const keepers = {
    HorizontalPodAutoscaler: autoscaler,
    Pod: (namespace) => pod(namespace, 'db', { claims: ['data-db-1'] }),
    ConfigMap: (namespace) => configMap(namespace, 'db'),
    Deployment: (namespace) =>
      workload('Deployment', namespace, 'db', { replicas: 0, pod: { claims: ['data-db-1'] } }),
  };
  const refusingCreates = (resource) => ({
    faultFor: ({ method, url }) =>
      method === 'POST' && url.includes(resource)
        ? { status: 403, reason: 'Forbidden' }
        : undefined,
  });

  /** A set with a leftover that only its autoscaler, its owner or a user keeps. Both are deleted. */
  async function deletedWith(kind, where = 'Namespace') {
    const namespace = await world.namespace(protect);
    const [, leftover] = await createSet(namespace, { replicas: 2 });
    const keeper = await world.create(keepers[kind](namespace));
    const ownerReferences = kind === 'ConfigMap' ? [referenceTo(keeper)] : [];
    await world.patch('StatefulSet', namespace, 'db', { metadata: { ownerReferences } });
    const at = where === PVC ? [namespace, 'data-db-1'] : ['', namespace];
    await world.annotate(where, ...at, collect('when-scaled'));
    await tools.scale(namespace, 1);
    await succeed(['protect', namespace]);
    await tools.deleteSet(namespace);
    await world.remove(kind, namespace, 'db');
    await gone(kind, namespace, 'db');
    return { namespace, leftover };
  }

  test.concurrent.each([
    ['HorizontalPodAutoscaler', 'Namespace'],
    ['HorizontalPodAutoscaler', PVC],
    ['Deployment', 'Namespace'],
    ['Pod', 'Namespace'],
  ])('keeps its leftover without its %s, if the %s asks for collection', async (kind, where) => {
    const { namespace, leftover } = await deletedWith(kind, where);
    const { output } = await succeed(['restore', `ns/${namespace}`, '--yes', '--only', 'sts/db']);
    expect(output).not.toContain('paused');
    await expectNoCollection(namespace, leftover);
  });

  test.concurrent('comes back paused without its owner', async () => {
    const { namespace, leftover } = await deletedWith('ConfigMap');
    const { output } = await succeed(['restore', `ns/${namespace}`, '--yes', '--only', 'sts/db']);
    expect(output).toContain('comes back without ConfigMap db');
    await tools.deleteSet(namespace);
    await world.annotate('Namespace', '', namespace, collect('when-deleted'));
    await expectNoCollection(namespace, leftover);
  });

  test.concurrent('that is installed again gives up only the claims that it has used', async () => {
    const namespace = await world.namespace(collect('when-scaled'));
    const [, second, third] = await createSet(namespace, { replicas: 3 });
    await sweep(namespace);
    await tools.deleteSet(namespace);
    await createSet(namespace, { replicas: 2 });
    await sweep(namespace);
    await tools.scale(namespace, 1);
    await sweep(namespace);
    await sweep(namespace, after(2 * day));
    expect(await stateOf(second)).toBe('Released/Retain');
    await expectNoCollection(namespace, third);
    expect((await succeed(['claims', '-n', namespace])).output).toMatch(/data-db-2.*orphaned/);
    await succeed(['collect', 'pvc/data-db-2', '-n', namespace]);
    await gone(PVC, namespace, 'data-db-2');
  });

  test.concurrent.each(['deleted', 'torn down', 'released'])(
    'that is installed again, and %s, leaves the claims that it has not used',
    async (how) => {
      const namespace = await world.namespace(how === 'torn down' ? {} : collect('when-deleted'));
      const [, second] = await createSet(namespace, { replicas: 2, settings: collect('disabled') });
      await world.annotate('StatefulSet', namespace, 'db', { 'reconcile-claims': 'enabled' });
      await sweep(namespace);
      await tools.deleteSet(namespace);
      await createSet(namespace, { whenDeleted: 'Delete' });
      await sweep(namespace);
      if (how === 'released') {
        await succeed(['claims', '--release', '-n', namespace]);
        await sweep(namespace);
      }
      if (how === 'torn down') await succeed(['teardown', 'sts/db', '-n', namespace]);
      else await tools.deleteSet(namespace);
      await expectNoCollection(namespace, second);
    },
  );

  test.concurrent.each(['deleted', 'torn down'])(
    'that never starts, and is %s, leaves the claims of an earlier one',
    async (how) => {
      const namespace = await world.namespace({ 'reconcile-claims': 'guarded' });
      const [, second] = await createSet(namespace, { replicas: 2 });
      await sweep(namespace);
      await tools.deleteSet(namespace);
      const options = { replicas: 2, whenDeleted: 'Delete', pod: { runtimeClassName: 'none' } };
      await world.create(statefulSet(namespace, 'db', options));
      await sweep(namespace);
      if (how === 'torn down') await succeed(['teardown', 'sts/db', '-n', namespace]);
      else await tools.deleteSet(namespace);
      await sweep(namespace);
      await expectNoCollection(namespace, second);
    },
  );

  test.concurrent.each([
    ['made by hand', 'Retain', { replicas: 2 }, { replicas: 1 }],
    ["an earlier set's", 'Delete', { replicas: 2 }, { replicas: 1 }],
    ["an earlier set's", 'Retain', { ordinals: { start: 1 } }, { ordinals: null }],
  ])(
    'that gets no pod for a claim that is %s does not give it up, under %s',
    async (whose, whenDeleted, there, back) => {
      const namespace = await world.namespace(collect('when-scaled'));
      let volume;
      if (whose !== 'made by hand') {
        [, volume] = await createSet(namespace, { replicas: 2 });
        await sweep(namespace);
        await tools.deleteSet(namespace);
      }
      await createSet(namespace, { whenDeleted, spec: { updateStrategy: { type: 'OnDelete' } } });
      volume ??= await createClaim(namespace, 'data-db-1');
      const template = { spec: { runtimeClassName: 'none' } };
      for (const spec of [{ ...there, template }, back]) {
        await world.patch('StatefulSet', namespace, 'db', { spec });
        await sweep(namespace);
      }
      await expectNoCollection(namespace, volume);
    },
  );

  test.concurrent.each([
    ['restored', 'a release'],
    ['made by hand', 'a release'],
    ['made by hand', 'an opt-out'],
  ])('does not get a claim that was %s through %s', async (whose, how) => {
    const namespace = await world.namespace({ ...protect, ...collect('when-scaled') });
    await createSet(namespace);
    const volume = await createClaim(namespace, 'data-db-1');
    await sweep(namespace);
    await world.patch(PVC, namespace, 'data-db-1', { metadata: { labels: { app: 'db' } } });
    if (whose === 'restored') {
      await quarantine(namespace, volume, 'data-db-1');
      await succeed(['restore', 'data-db-1', '-n', namespace]);
    }
    await world.annotate('Namespace', '', namespace, {
      ...collect(null),
      'protect-claims': 'disabled',
    });
    if (how === 'a release') await succeed(['claims', '--release', '-n', namespace]);
    else await sweep(namespace);
    await world.annotate('Namespace', '', namespace, collect('when-scaled'));
    await expectNoCollection(namespace, volume);
  });

  test.concurrent.each(['a new claim', 'its manifest'])(
    'keeps a leftover that is restored to %s, and looked at',
    async (to) => {
      const namespace = await world.namespace({ ...protect, ...collect('when-scaled') });
      await createSet(namespace);
      const labels = (await world.get(PVC, namespace, 'data-db-0')).metadata.labels;
      const volume = await createClaim(namespace, 'data-db-1', { labels });
      await quarantine(namespace, volume, 'data-db-1');
      if (to === 'its manifest') {
        await world.create(claim(namespace, 'data-db-1', { labels, spec: { volumeName: volume } }));
        await sweep(namespace);
      }
      await succeed(['restore', 'data-db-1', '-n', namespace]);
      await world.create(pod(namespace, 'look', { claims: ['data-db-1'] }));
      await sweep(namespace);
      await world.remove('Pod', namespace, 'look');
      await gone('Pod', namespace, 'look');
      await expectNoCollection(namespace, volume);
    },
  );

  test.concurrent('has its owner although the restore is cut short', async () => {
    const { namespace, leftover } = await deletedWith('ConfigMap');
    await cli(['restore', `ns/${namespace}`, '--yes'], stoppingAt(/^PATCH .*statefulsets/));
    expect((await world.get('StatefulSet', namespace, 'db')).metadata.ownerReferences).toHaveLength(
      1,
    );
    await expectNoCollection(namespace, leftover);
  });

  test.concurrent(
    'from an old copy keeps its claims if it has had more replicas since',
    async () => {
      const namespace = await world.namespace(protect);
      await createSet(namespace);
      await succeed(['protect', namespace]);
      await tools.scale(namespace, 2);
      const second = await cluster.bound(namespace, 'data-db-1');
      await world.annotate(PVC, namespace, 'data-db-1', {
        ...collect('when-scaled'),
        paused: 'disabled',
      });
      await tools.deleteSet(namespace);
      await succeed(['restore', `ns/${namespace}`, '--yes'], withoutHistory);
      await expectNoCollection(namespace, second);
    },
  );

  test.concurrent.each(['it', 'a later set'])(
    'or if the chore has collected those that %s had',
    async (who) => {
      const namespace = await world.namespace(protect);
      await createSet(namespace);
      await succeed(['protect', namespace]);
      if (who === 'it') await tools.scale(namespace, 2);
      else {
        await tools.deleteSet(namespace);
        await sweep(namespace);
        await createSet(namespace, { replicas: 2 });
      }
      const second = await cluster.bound(namespace, 'data-db-1');
      await world.annotate(PVC, namespace, 'data-db-1', {
        ...collect('when-deleted,when-scaled'),
        grace: '0s',
      });
      await cluster.run(reconcileClaims, namespace);
      await tools.deleteSet(namespace);
      await eventually(async () => {
        for (const chore of [protectClaims, collectClaims]) await cluster.run(chore, namespace);
        expect(await world.get(PVC, namespace, 'data-db-1')).toBeUndefined();
      });
      await succeed(['restore', `ns/${namespace}`, '--yes'], withoutHistory);
      await expectNoCollection(namespace, second);
    },
  );

  test.concurrent('or if its claims have belonged to a later set', async () => {
    const namespace = await world.namespace({ ...protect, ...collect('when-scaled') });
    await createSet(namespace);
    await succeed(['protect', namespace]);
    await tools.deleteSet(namespace);
    await sweep(namespace);
    const [, second] = await createSet(namespace, { replicas: 2 });
    await cluster.run(reconcileClaims, namespace);
    await tools.deleteSet(namespace);
    await succeed(['restore', `ns/${namespace}`, '--yes'], withoutHistory);
    await expectNoCollection(namespace, second);
  });

  test.concurrent.each([
    [paused, {}],
    [{}, paused],
  ])('with %j under %j still has its claims guarded', async (own, shared) => {
    const namespace = await world.namespace({ 'reconcile-claims': 'guarded', ...shared });
    const options = { replicas: 2, whenScaled: 'Delete', settings: own };
    const [, volume] = await createSet(namespace, options);
    await sweep(namespace);
    await tools.scale(namespace, 1);
    await tools.expectOwners(namespace, { 'data-db-0': ['Namespace'], 'data-db-1': ['Namespace'] });
    await expectNoCollection(namespace, volume);
  });

  test.concurrent('that went in a pause keeps its opt-out from a later collection', async () => {
    const namespace = await world.namespace({ 'reconcile-claims': 'guarded' });
    const [volume] = await createSet(namespace, {
      settings: { ...paused, ...collect('disabled') },
    });
    await sweep(namespace);
    await tools.deleteSet(namespace);
    await sweep(namespace);
    await world.annotate('Namespace', '', namespace, unused);
    await expectNoCollection(namespace, volume);
  });

  test.concurrent('is left out while its owner is', async () => {
    const namespace = await world.namespace(protect);
    await createSet(namespace);
    await createClaim(namespace, 'uploads');
    const web = workload('Deployment', namespace, 'web', { pod: { claims: ['uploads'] } });
    const ownerReferences = [referenceTo(await world.create(web))];
    await world.patch('StatefulSet', namespace, 'db', { metadata: { ownerReferences } });
    await succeed(['protect', namespace]);
    await world.remove('Deployment', namespace, 'web');
    await gone('StatefulSet', namespace, 'db');
    await cluster.deleteClaim(namespace, 'uploads');
    const restore = ['restore', `ns/${namespace}`, '--yes'];
    const { output } = await cli(restore, refusingCreates('persistentvolumeclaims'));
    expect(output).toContain('its owner is not back yet');
    expect(await world.get('StatefulSet', namespace, 'db')).toBeUndefined();
  });

  test.concurrent.each(['HorizontalPodAutoscaler', 'Deployment'])(
    'keeps its leftover if its %s is refused',
    async (kind) => {
      const { namespace, leftover } = await deletedWith(kind);
      const restore = ['restore', `ns/${namespace}`, '--yes'];
      expect((await cli(restore, refusingCreates(kind.toLowerCase()))).code).toBe(1);
      expect(await world.get('StatefulSet', namespace, 'db')).toBeDefined();
      await expectNoCollection(namespace, leftover);
    },
  );
});
