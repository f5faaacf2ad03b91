import { writeFileSync } from 'node:fs';
import { parseConfig } from '../../events/config/config.ts';
import { ApiError } from '../../functions/shared/kubernetes/errors.ts';
import { isOwnedBy } from '../../functions/shared/kubernetes/objects.ts';
import { uidsOf } from '../../functions/shared/storage/ownership.ts';
import { readClaimAtRisk } from '../../functions/shared/storage/restart.ts';
import { claimTools, PV, PVC } from '../support/claims.ts';
import { keep, optOut, protect, reclaimBy, stoppingAt, useBareCluster } from '../support/hold.ts';
import { claim, pod, settings, statefulSet, workload } from '../support/manifests.ts';
import { addOwners, configMap, ownedBy } from '../support/namespaces.ts';

// A PVC goes with whatever owns it, so each operation must see that coming.

const cluster = useBareCluster();
const { world, cli, succeed, sweep, gone, createClaim, createSet } = cluster;
const { expectVolume, termsOf, quarantine } = cluster;
const tools = claimTools(world);

const ownedByAll = (owners) => ({
  ownerReferences: owners.map((one) => ({ ...ownedBy(one).ownerReferences[0], controller: false })),
});

async function deploy(namespace, name, options = {}) {
  await world.create(workload('Deployment', namespace, name, options));
  return world.ready('Deployment', namespace, name);
}

/** The name of the claim for which the gate would refuse a restart. */
async function atRiskIn(one, reader = world.admin) {
  const context = { config: parseConfig({}), now: new Date() };
  return (await readClaimAtRisk(reader, one, context, true))?.metadata.name;
}

test.concurrent(
  'no chore restarts a pod that holds a deleted PVC which its template lacks',
  async () => {
    const namespace = await world.namespace();
    await createSet(namespace, { templates: ['data', 'logs'] });
    await world.remove('StatefulSet', namespace, 'db', 'Orphan');
    await gone('StatefulSet', namespace, 'db');
    await createSet(namespace);
    await world.remove(PVC, namespace, 'logs-db-0');
    const { spec } = await world.get('StatefulSet', namespace, 'db');
    await world.annotate('Namespace', '', namespace, { colocate: 'app@kubernetes.io/hostname' });
    const { output } = await cli(['sweep', '-n', namespace]);
    expect(output).toContain('logs-db-0 has been deleted, and a restart');
    expect((await world.get('StatefulSet', namespace, 'db')).spec).toEqual(spec);
  },
);

test.concurrent('a PVC that a revision owns stops a restart, which may prune that', async () => {
  const namespace = await world.namespace();
  const [web, api] = [await deploy(namespace, 'web'), await deploy(namespace, 'api')];
  const revisions = await world.list('ReplicaSet', namespace);
  await createClaim(namespace, 'data', ownedBy(revisions.find((one) => isOwnedBy(one, web))));
  expect([await atRiskIn(web), await atRiskIn(api)]).toEqual(['data', undefined]);
});

test.concurrent.each(['sweep', 'relabel'])(
  "%s leaves a set's reference on a leftover that has another owner",
  async (command) => {
    const namespace = await world.namespace({ 'reconcile-claims': 'enabled' });
    await createSet(namespace, { replicas: 2, whenDeleted: 'Delete' });
    const metadata = { namespace, name: 'app' };
    const app = await world.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata });
    await tools.scale(namespace, 1);
    const { ownerReferences } = (await world.get(PVC, namespace, 'data-db-1')).metadata;
    ownerReferences.push(...ownedByAll([app]).ownerReferences);
    await world.patch(PVC, namespace, 'data-db-1', { metadata: { ownerReferences } });
    await tools.setPolicy(namespace, 'Retain');
    await succeed([
      command,
      ...(command === 'relabel' ? ['sts/db', 'app=pg'] : []),
      '-n',
      namespace,
    ]);

    expect((await cli(['sweep', '-n', namespace])).output).toContain('all its owner references');

    await world.remove('ConfigMap', namespace, 'app');
    await tools.expectOwners(namespace, { 'data-db-0': [], 'data-db-1': ['StatefulSet'] });
    await sweep(namespace);
    await tools.expectOwners(namespace, { 'data-db-0': [], 'data-db-1': [] });
  },
);

describe('a PVC that a pod owns', () => {
  async function ownedThroughConfigMap(owner, name) {
    const { namespace } = owner.metadata;
    const metadata = { namespace, name: 'between', ...ownedBy(owner) };
    return createClaim(
      namespace,
      name,
      ownedBy(await world.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata })),
    );
  }

  test.concurrent('is not taken for an ephemeral volume by its name', async () => {
    const namespace = await world.namespace(protect);
    const { uid } = (await world.create(pod(namespace, 'driver'))).metadata;
    const owner = {
      apiVersion: 'v1',
      kind: 'Pod',
      name: 'driver',
      uid,
      controller: true,
      blockOwnerDeletion: true,
    };
    const volume = await createClaim(namespace, 'driver-pvc-0', { ownerReferences: [owner] });
    await sweep(namespace);
    expect(await termsOf(volume)).toMatchObject({ protectedBy: 'namespace' });
  });

  test.concurrent(
    'stays protected through an opt-out and a release, if the pod is being deleted',
    async () => {
      const namespace = await world.namespace(protect);
      const manifest = pod(namespace, 'driver');
      manifest.metadata.finalizers = ['example.com/slow'];
      const driver = await world.create(manifest);
      const direct = await createClaim(namespace, 'data', ownedBy(driver));
      const indirect = await ownedThroughConfigMap(driver, 'results');
      await sweep(namespace);
      await world.remove('Pod', namespace, 'driver');
      await cli(['claims', '--release', '-n', namespace]);
      expect(await termsOf(indirect)).toMatchObject({ protectedBy: 'namespace' });
      await world.annotate('Namespace', '', namespace, optOut);
      await sweep(namespace);
      expect(await termsOf(direct)).toMatchObject({ protectedBy: 'namespace' });
    },
  );

  test.concurrent(
    'stops a restart of that pod alone, whatever its name and whoever owns others',
    async () => {
      const namespace = await world.namespace();
      await createSet(namespace);
      const web = await world.create(workload('Deployment', namespace, 'web'));
      await createClaim(
        namespace,
        'cache-db-0',
        ownedBy(await world.get('Pod', namespace, 'db-0')),
      );
      await createClaim(namespace, 'other', ownedBy(web));
      const refusing = (kind, query) =>
        kind === 'Deployment'
          ? Promise.reject(new ApiError(403, 'Forbidden', 'no'))
          : world.admin.listMetadata(kind, query);
      const atRisk = (one) => atRiskIn(one, { ...world.admin, listMetadata: refusing });
      const set = await world.get('StatefulSet', namespace, 'db');
      expect([await atRisk(set), await atRisk(web)]).toEqual(['cache-db-0', undefined]);
    },
  );

  test.concurrent.each([
    ['is being deleted', true, 'data'],
    ['stays', false, undefined],
  ])('beside an owner that %s', async (_, isDeleted, expected) => {
    const namespace = await world.namespace();
    await world.create(workload('Deployment', namespace, 'web'));
    const web = await world.ready('Deployment', namespace, 'web');
    const [own] = await world.list('Pod', namespace);
    const metadata = { namespace, name: 'other', finalizers: ['example.com/slow'] };
    const other = await world.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata });
    const between = { namespace, name: 'between', ...ownedByAll([own, other]) };
    await createClaim(
      namespace,
      'data',
      ownedBy(await world.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata: between })),
    );
    if (isDeleted) await world.remove('ConfigMap', namespace, 'other');
    expect(await atRiskIn(web)).toBe(expected);
  });

  test.concurrent('with a pod of another workload stops a restart of either', async () => {
    const namespace = await world.namespace();
    const web = await deploy(namespace, 'web');
    await deploy(namespace, 'api');
    await createClaim(namespace, 'data', ownedByAll(await world.list('Pod', namespace)));
    expect(await atRiskIn(web)).toBe('data');
  });

  test.concurrent('with another pod stops a restore --replace that restarts both', async () => {
    const namespace = await world.namespace();
    const set = { replicas: 2, whenDeleted: 'Delete', settings: protect };
    const [old] = await createSet(namespace, set);
    await sweep(namespace);
    await cluster.expectHeld(old);
    await world.remove('StatefulSet', namespace, 'db');
    await Promise.all([0, 1].map((ordinal) => gone(PVC, namespace, `data-db-${ordinal}`)));
    await sweep(namespace);
    await createSet(namespace, set);
    const pods = await world.list('Pod', namespace);
    await createClaim(namespace, 'shared', ownedByAll(pods));
    const { code, output } = await cli(['restore', 'sts/db', '--replace', '-n', namespace]);
    expect([code, output]).toEqual([1, expect.stringMatching(/could delete \S+ \S+shared/)]);
    expect(uidsOf(await world.list('Pod', namespace))).toEqual(uidsOf(pods));
  });

  test.concurrent('as an ephemeral volume with keep stops it until that is in force', async () => {
    const namespace = await world.namespace(protect);
    await quarantine(namespace, await createClaim(namespace, 'data'));
    await createClaim(namespace, 'data');
    const web = workload('Deployment', namespace, 'web', { pod: { claims: ['data'] } });
    const template = { metadata: { annotations: settings(keep) }, spec: claim('', '').spec };
    web.spec.template.spec.volumes.push({
      name: 'spool',
      ephemeral: { volumeClaimTemplate: template },
    });
    await world.create(web);
    await world.ready('Deployment', namespace, 'web');
    const [{ metadata }] = await world.list('Pod', namespace);
    const volume = await cluster.bound(namespace, `${metadata.name}-spool`);
    const replace = ['restore', 'data', '--replace', '-n', namespace];
    const { code, output } = await cli(replace);
    expect([code, output]).toEqual([1, expect.stringContaining('"kubetender sweep -n')]);
    await sweep(namespace);
    await succeed(replace);
    await gone(PVC, namespace, `${metadata.name}-spool`);
    await cluster.expectNoPurge(namespace, volume);
  });

  test.concurrent('through another object stops restore --replace', async () => {
    const namespace = await world.namespace();
    await quarantine(namespace, await createClaim(namespace, 'data', { settings: protect }));
    await createClaim(namespace, 'data');
    await world.create(workload('Deployment', namespace, 'web', { pod: { claims: ['data'] } }));
    await world.ready('Deployment', namespace, 'web');
    await ownedThroughConfigMap((await world.list('Pod', namespace))[0], 'results');
    const { code, output } = await cli(['restore', 'data', '--replace', '-n', namespace]);
    expect([code, output]).toEqual([1, expect.stringMatching(/could delete \S+ \S+results/)]);
    const web = await world.get('Deployment', namespace, 'web');
    expect(await atRiskIn(web)).toBe('results');
  });
});

test.concurrent.each(['disabled', 'guarded'])(
  "a set's PVC stays protected while the owner of the set is being deleted, with reconcile-claims=%s",
  async (mode) => {
    const namespace = await world.namespace({ ...protect, 'reconcile-claims': mode });
    const metadata = { namespace, name: 'app', finalizers: ['example.com/slow'] };
    const owner = await world.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata });
    const [volume] = await createSet(namespace, { whenDeleted: 'Delete' });
    await world.patch('StatefulSet', namespace, 'db', { metadata: ownedBy(owner) });
    await sweep(namespace);
    await world.remove('ConfigMap', namespace, 'app');
    expect((await cli(['claims', '--release', '-n', namespace])).output).toContain(
      'about to be deleted',
    );
    await world.annotate('Namespace', '', namespace, optOut);
    await cli(['sweep', '-n', namespace]);
    expect(await termsOf(volume)).toMatchObject({ protectedBy: 'namespace' });
  },
);

test.concurrent(
  "a relabel takes none of a PVC's own labels off, and changes no setting",
  async () => {
    const namespace = await world.namespace();
    function setWith(selector, labels) {
      const set = statefulSet(namespace, 'db');
      set.spec.selector.matchLabels = set.spec.template.metadata.labels = selector;
      set.spec.volumeClaimTemplates[0].metadata.labels = labels;
      return set;
    }
    const own = { backup: 'needed', ...settings(keep) };
    await world.create(setWith({ app: 'db' }, own));
    await world.ready('StatefulSet', namespace, 'db');
    const file = `${cluster.sandbox().directory}/${namespace}.json`;
    writeFileSync(file, JSON.stringify(setWith({ name: 'db' }, settings({ keep: 'disabled' }))));
    await succeed(['relabel', '-f', file, '-n', namespace]);
    const { labels } = (await world.get(PVC, namespace, 'data-db-0')).metadata;
    expect(labels).toEqual({ ...own, name: 'db' });
  },
);

test.concurrent("a user's own reference to another Namespace is no copied guard", async () => {
  const parent = await world.get('Namespace', '', await world.namespace());
  const namespace = await world.namespace({ 'reconcile-claims': 'guarded' });
  await createClaim(namespace, 'data-db-0', ownedByAll([parent]));
  await createSet(namespace);
  await sweep(namespace);
  await tools.expectOwners(namespace, { 'data-db-0': ['Namespace', 'Namespace'] });
});

describe('a PVC whose owner is a deleted PVC that a pod still holds', () => {
  async function createOwnedByDeleted(namespace, claims) {
    await createClaim(namespace, 'logs');
    const owner = ownedBy(await world.get(PVC, namespace, 'logs'));
    const volume = await createClaim(namespace, 'index', owner);
    await world.create(workload('Deployment', namespace, 'web', { pod: { claims } }));
    await world.ready('Deployment', namespace, 'web');
    await world.remove(PVC, namespace, 'logs');
    return volume;
  }

  test.concurrent('is protected by a teardown of that pod', async () => {
    const namespace = await world.namespace();
    const volume = await createOwnedByDeleted(namespace, ['logs']);
    await succeed(['teardown', 'deploy/web', '-n', namespace]);
    await gone(PVC, namespace, 'index');
    await sweep(namespace);
    await expectVolume(volume, 'Released/Retain');
  });

  test.concurrent('stops a restore --replace that would restart that pod', async () => {
    const namespace = await world.namespace();
    await quarantine(namespace, await createClaim(namespace, 'data', { settings: protect }));
    await createClaim(namespace, 'data');
    await createOwnedByDeleted(namespace, ['data', 'logs']);
    const logs = (await world.get(PVC, namespace, 'logs')).spec.volumeName;
    await world.patch(PV, '', logs, reclaimBy('Retain'));
    const { code, output } = await cli(['restore', 'data', '--replace', '-n', namespace]);
    expect([code, output]).toEqual([1, expect.stringMatching(/could delete \S+ \S+index/)]);
  });
});

test.concurrent('restore --replace stops at an owning workload that it may not read', async () => {
  const namespace = await world.namespace();
  await quarantine(namespace, await createClaim(namespace, 'data', { settings: protect }));
  const newer = await createClaim(namespace, 'data');
  await createClaim(
    namespace,
    'results',
    ownedBy(await world.create(workload('Deployment', namespace, 'web'))),
  );
  const faultFor = ({ url }) =>
    url.includes('/deployments') ? { status: 403, reason: 'Forbidden' } : undefined;
  const { code, output } = await cli(['restore', 'data', '--replace', '-n', namespace], {
    faultFor,
  });
  expect([code, output]).toEqual([1, expect.stringContaining('which PVCs a restart would delete')]);
  expect(await cluster.bound(namespace, 'data')).toBe(newer);
});

describe('a restored claim that another owner had kept from its set', () => {
  async function keptByConfigMap(policy) {
    const namespace = await world.namespace(protect);
    const [volume] = await createSet(namespace, policy);
    await sweep(namespace);
    await addOwners(world, namespace, 'data-db-0', await world.create(configMap(namespace, 'app')));
    return { namespace, volume };
  }

  async function deleteBothOwners(namespace) {
    await deleteSet(namespace);
    await sweep(namespace);
    await world.remove('ConfigMap', namespace, 'app');
    await gone(PVC, namespace, 'data-db-0');
  }

  async function deleteSet(namespace) {
    await world.remove('StatefulSet', namespace, 'db');
    await gone('Pod', namespace, 'db-0');
  }

  test.concurrent.each([{ whenDeleted: 'Delete' }, {}])(
    'gets the guard under %j, also after an interruption',
    async (policy) => {
      const { namespace } = await keptByConfigMap(policy);
      await sweep(namespace);
      await deleteBothOwners(namespace);
      const restore = ['restore', 'data-db-0', '-n', namespace];
      await cli(restore, stoppingAt(/^PATCH .*persistentvolumeclaims/));
      await cluster.bound(namespace, 'data-db-0');
      await sweep(namespace);
      await cli(restore);
      await createSet(namespace, policy);
      await deleteSet(namespace);
      await tools.expectOwners(namespace, { 'data-db-0': ['Namespace'] });
    },
  );

  test.concurrent('also if that owner came while the set was away', async () => {
    const namespace = await world.namespace(protect);
    const [volume] = await createSet(namespace);
    await sweep(namespace);
    await deleteSet(namespace);
    await addOwners(world, namespace, 'data-db-0', await world.create(configMap(namespace, 'app')));
    await sweep(namespace);
    await quarantine(namespace, volume, 'data-db-0');
    await succeed(['restore', 'data-db-0', '-n', namespace]);
    const { output } = await succeed(['claims', '--release', '-n', namespace]);
    expect(output).toContain('Its Namespace stays an owner');
    await tools.expectOwners(namespace, { 'data-db-0': ['Namespace'] });
  });

  test.concurrent('also after a time under another name', async () => {
    const { namespace } = await keptByConfigMap({ whenDeleted: 'Delete' });
    await sweep(namespace);
    await deleteBothOwners(namespace);
    await succeed(['restore', 'data-db-0', '--as', 'look', '-n', namespace]);
    await tools.expectOwners(namespace, { look: [] });
    await cluster.deleteClaim(namespace, 'look');
    await succeed(['restore', 'look', '--as', 'data-db-0', '-n', namespace]);
    await tools.expectOwners(namespace, { 'data-db-0': ['Namespace'] });
  });

  test.concurrent('gets no owner back if its set comes back with Retain', async () => {
    const { namespace } = await keptByConfigMap({ whenDeleted: 'Delete' });
    await createClaim(namespace, 'data-db-1');
    await succeed(['protect', namespace]);
    await deleteBothOwners(namespace);
    await succeed(['restore', `ns/${namespace}`, '--yes']);
    await tools.expectOwners(namespace, { 'data-db-0': ['Namespace'], 'data-db-1': [] });
  });

  test.concurrent('or the newer one that it replaces', async () => {
    const namespace = await world.namespace(protect);
    const old = await createClaim(namespace, 'data-db-0');
    await quarantine(namespace, old, 'data-db-0');
    await createSet(namespace, { whenDeleted: 'Delete' });
    await addOwners(world, namespace, 'data-db-0', await world.create(configMap(namespace, 'app')));
    const { output } = await succeed(['restore', 'data-db-0', '--replace', '-n', namespace]);
    expect(output).toContain('the Namespace takes its place');
    await deleteSet(namespace);
    await tools.expectOwners(namespace, { 'data-db-0': ['Namespace'] });
    expect(await cluster.dataOf(namespace, 'data-db-0')).toBe(old);
  });

  test.concurrent('nor if someone has made that set again', async () => {
    const { namespace } = await keptByConfigMap({ whenDeleted: 'Delete' });
    await succeed(['protect', namespace]);
    await succeed(['teardown', `ns/${namespace}`]);
    await world.namespace({}, { name: namespace });
    await world.create(statefulSet(namespace, 'db', { replicas: 0 }));
    await succeed(['restore', `ns/${namespace}`, '--into-existing', '--yes']);
    await tools.expectOwners(namespace, { 'data-db-0': ['Namespace'] });
  });

  // Last, for it sweeps the whole cluster.
  test('is seen although its volume was at rest', async () => {
    const { volume } = await keptByConfigMap({ whenDeleted: 'Delete' });
    await cli(['sweep']);
    expect(await termsOf(volume)).toMatchObject({ hadOwner: true });
  });
});
