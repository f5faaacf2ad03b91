import { writeFileSync } from 'node:fs';
import { parseConfig } from '../../events/config/config.ts';
import { day } from '../../events/duration.ts';
import { ApiError } from '../../functions/shared/kubernetes/errors.ts';
import { isOwnedBy } from '../../functions/shared/kubernetes/objects.ts';
import { dependsOn, readOwners, uidsOf } from '../../functions/shared/storage/ownership.ts';
import { readClaimAtRisk } from '../../functions/shared/storage/restart.ts';
import { claimTools, PV, PVC } from '../support/claims.ts';
import { eventually } from '../support/eventually.ts';
import {
  after,
  keep,
  optOut,
  protect,
  reasonsIn,
  reclaimBy,
  useBareCluster,
} from '../support/hold.ts';
import { claim, pod, settings, statefulSet, workload } from '../support/manifests.ts';
import { ownedBy } from '../support/namespaces.ts';

// A PVC goes with whatever owns it, so each operation must see that coming.

const cluster = useBareCluster();
const { world, cli, succeed, sweep, gone, createClaim, createSet } = cluster;
const { expectVolume, isHeld, termsOf, quarantine } = cluster;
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
  "teardown finds what a set owns through others, although it has the set's name",
  async () => {
    const namespace = await world.namespace(optOut);
    const [own] = await createSet(namespace, { settings: optOut });
    const owned = ownedBy(await world.get('StatefulSet', namespace, 'db'));
    const [replica] = await createSet(namespace, { whenDeleted: 'Delete' }, 'replica-db');
    await world.patch('StatefulSet', namespace, 'replica-db', { metadata: owned });
    const metadata = { namespace, name: 'app', finalizers: ['example.com/slow'], ...owned };
    const between = await world.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata });
    await world.patch(PVC, namespace, 'data-db-0', { metadata: ownedBy(between) });
    await succeed(['teardown', 'sts/db', '-n', namespace]);
    await gone(PVC, namespace, 'data-replica-db-0');
    await sweep(namespace);
    await expectVolume(replica, 'Released/Retain');
    expect(await termsOf(own)).toMatchObject({ protectedBy: 'set' });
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

test.concurrent('teardown refuses a namespace that owns another', async () => {
  const [parent, child] = await Promise.all([world.namespace(), world.namespace()]);
  await world.patch('Namespace', '', child, {
    metadata: ownedBy(await world.get('Namespace', '', parent)),
  });
  const { code, output } = await cli(['teardown', `ns/${parent}`]);
  expect([code, output]).toEqual([1, expect.stringContaining(`it owns Namespace ${child}`)]);
});

test.concurrent('or a set elsewhere', async () => {
  const [parent, other] = await Promise.all([world.namespace(), world.namespace()]);
  await createSet(other, { whenDeleted: 'Delete' });
  const metadata = ownedBy(await world.get('Namespace', '', parent));
  await world.patch('StatefulSet', other, 'db', { metadata });
  const { code, output } = await cli(['teardown', `ns/${parent}`]);
  expect([code, output]).toEqual([1, expect.stringContaining(`it owns StatefulSet ${other}/db`)]);
});

describe('a guard that is copied into another namespace', () => {
  async function copyClaimOf(old) {
    const { annotations, ownerReferences } = (await world.get(PVC, old, 'data-db-0')).metadata;
    const records = Object.entries(annotations).filter(([key]) => key.includes('kubetender'));
    const namespace = await world.namespace();
    const options = { ownerReferences, annotations: Object.fromEntries(records) };
    await createClaim(namespace, 'data-db-0', options);
    return namespace;
  }

  async function guardedNamespace() {
    const old = await world.namespace({ 'reconcile-claims': 'guarded' });
    await createSet(old);
    await sweep(old);
    return old;
  }

  async function expectRefusal(old, namespace) {
    const { code, output } = await cli(['teardown', `ns/${old}`]);
    expect([code, output]).toEqual([1, expect.stringContaining(`it owns ${PVC} ${namespace}/`)]);
  }

  test.concurrent("stops the old one's teardown, until a sweep has taken it off", async () => {
    const old = await guardedNamespace();
    const namespace = await copyClaimOf(old);
    await expectRefusal(old, namespace);
    await sweep(namespace);
    await succeed(['teardown', `ns/${old}`]);
    await tools.expectOwners(namespace, { 'data-db-0': [] });
  });

  test.concurrent('also if that teardown has begun, and made the guard', async () => {
    const old = await world.namespace();
    await createSet(old);
    await world.patch('Pod', old, 'db-0', { metadata: { finalizers: ['example.com/slow'] } });
    await eventually(async () => {
      await cli(['teardown', `ns/${old}`, '--timeout', '3s']);
      expect((await world.get('StatefulSet', old, 'db')).spec.replicas).toBe(0);
    });
    const namespace = await copyClaimOf(old);
    await world.patch('Pod', old, 'db-0', { metadata: { finalizers: null } });
    await expectRefusal(old, namespace);
  });

  test.concurrent.each([
    ['relabel', 'sts/db', 'app=pg'],
    ['teardown', 'sts/db', '--timeout=2m'],
  ])('does not outlast a %s there, which replaces its record', async (...command) => {
    const namespace = await copyClaimOf(await guardedNamespace());
    await createSet(namespace);
    await succeed([...command, '-n', namespace]);
    await tools.expectOwners(namespace, { 'data-db-0': [] });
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

test.concurrent('teardown refuses a namespace whose set a relabel has away', async () => {
  const namespace = await world.namespace();
  await createSet(namespace, { settings: keep });
  const faultFor = ({ method, url }) =>
    method === 'POST' && /statefulsets(?!.*dryRun)/.test(url)
      ? { status: 401, reason: 'Unauthorized' }
      : undefined;
  await cli(['relabel', 'sts/db', 'app=pg', '-n', namespace], { faultFor });
  const { code, output } = await cli(['teardown', `ns/${namespace}`]);
  expect([code, output]).toEqual([1, expect.stringContaining('is being relabelled')]);
});

test.concurrent('an owner whose API does not answer is unknown, and not absent', async () => {
  const namespace = await world.namespace();
  const stale = {
    metadata: { name: 'example.com' },
    versions: [{ version: 'v1', freshness: 'Stale' }],
  };
  const request = async (asked) =>
    asked.path === '/apis' ? { items: [stale] } : world.admin.request(asked);
  const app = { apiVersion: 'example.com/v1', kind: 'App', metadata: { name: 'app', uid: 'app' } };
  const owned = claim(namespace, 'data', ownedBy(app));
  const owners = await readOwners({ ...world.admin, request }, namespace, [owned], 'any');
  expect(dependsOn(owned, new Set(['other']), owners).why).toContain('does not answer');
});

test.concurrent('teardown finds a PVC that its workload owns through any kind', async () => {
  const namespace = await world.namespace();
  const web = await world.create(workload('Deployment', namespace, 'web'));
  const metadata = { namespace, name: 'app', ...ownedBy(web) };
  const between = await world.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata });
  const volume = await createClaim(namespace, 'data', ownedBy(between));
  await succeed(['teardown', 'deploy/web', '-n', namespace]);
  await gone(PVC, namespace, 'data');
  await sweep(namespace);
  await expectVolume(volume, 'Released/Retain');
});

test.concurrent("teardown protects a PVC that one of its set's PVCs owns", async () => {
  const namespace = await world.namespace();
  await createSet(namespace, { whenDeleted: 'Delete' });
  const owner = ownedBy(await world.get(PVC, namespace, 'data-db-0'));
  const volume = await createClaim(namespace, 'index', owner);
  await succeed(['teardown', 'sts/db', '-n', namespace]);
  await gone(PVC, namespace, 'index');
  await sweep(namespace);
  await expectVolume(volume, 'Released/Retain');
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

test.concurrent('teardown protects the PVCs whose owners it may not read, for a time', async () => {
  const namespace = await world.namespace();
  const web = await world.create(workload('Deployment', namespace, 'web'));
  async function ownedThrough(name, owner, values = {}) {
    const metadata = { namespace, name, ...owner };
    const between = await world.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata });
    return createClaim(namespace, name, { ...ownedBy(between), settings: values });
  }
  const [own, foreign] = [
    await ownedThrough('own', ownedBy(web)),
    await ownedThrough('foreign', {}),
  ];
  await ownedThrough('kept', {}, keep);
  await sweep(namespace);
  const faultFor = ({ url }) =>
    url.includes(`/${namespace}/configmaps`) ? { status: 403, reason: 'Forbidden' } : undefined;
  const { output } = await succeed(['teardown', 'deploy/web', '-n', namespace], { faultFor });
  expect(output).toMatch(/in case it owns them.*: foreign, own$/m);
  await gone(PVC, namespace, 'own');
  expect(reasonsIn(await sweep(namespace))).toContain('ProtectionEnding');
  await expectVolume(own, 'Released/Retain');
  await sweep(namespace, after(8 * day));
  expect(await termsOf(foreign)).toBeUndefined();
});

test.concurrent('a cancelled teardown leaves its undo to a PVC whose pod is stopping', async () => {
  const namespace = await world.namespace(optOut);
  await world.create(workload('Deployment', namespace, 'web'));
  await world.ready('Deployment', namespace, 'web');
  const [{ metadata }] = await world.list('Pod', namespace);
  const { name, uid } = metadata;
  const ownerReferences = [{ apiVersion: 'v1', kind: 'Pod', name, uid }];
  const volume = await createClaim(namespace, 'cache', { ownerReferences });
  await world.patch('Pod', namespace, name, { metadata: { finalizers: ['example.com/slow'] } });
  await eventually(async () => {
    await cli(['teardown', 'deploy/web', '-n', namespace, '--timeout', '3s']);
    expect((await world.get('Pod', namespace, name)).metadata.deletionTimestamp).toBeDefined();
  });
  await succeed(['teardown', 'deploy/web', '-n', namespace, '--cancel']);
  await sweep(namespace);
  expect(await isHeld(volume)).toBe(true);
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
