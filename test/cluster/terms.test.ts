import { readFileSync } from 'node:fs';
import { parseConfig } from '../../events/config/config.ts';
import { day } from '../../events/duration.ts';
import { protectedLabel } from '../../events/names.ts';
import { ApiError } from '../../functions/shared/kubernetes/errors.ts';
import { readHold } from '../../functions/shared/storage/hold/read.ts';
import { readClaimAtRisk } from '../../functions/shared/storage/restart.ts';
import {
  policyLabel,
  recordOf,
  volumeRecord,
} from '../../functions/shared/storage/volume/record.ts';
import { claimTools, PV, PVC } from '../support/claims.ts';
import { eventually } from '../support/eventually.ts';
import { after, reasonsIn, reclaimBy, useBareCluster, withoutHistory } from '../support/hold.ts';
import { claim, pod, settings, workload } from '../support/manifests.ts';
import { ownedBy } from '../support/namespaces.ts';

// A wish for safety counts wherever a disk is in its life, and outlives what gave it.

const cluster = useBareCluster();
const { world, cli, succeed, sweep, gone, createClaim, createSet, deleteClaim } = cluster;
const { stateOf, expectVolume, isHeld } = cluster;

const protect = { 'protect-claims': 'enabled' };
const optOut = { 'protect-claims': 'disabled' };
const keep = { keep: 'enabled' };
const termsOf = async (volume) => recordOf(await world.get(PV, '', volume));
const expectHeld = (volume) => eventually(async () => expect(await isHeld(volume)).toBe(true));

async function quarantine(namespace, volume, name = 'data') {
  await sweep(namespace);
  await deleteClaim(namespace, name);
  await sweep(namespace);
  await expectVolume(volume, 'Released/Retain');
}

async function expectNoPurge(namespace, volume) {
  await sweep(namespace, after(9 * day));
  expect(await stateOf(volume)).toBe('Released/Retain');
}

const ephemeral = (values) => ({
  name: 'scratch',
  ephemeral: {
    volumeClaimTemplate: { metadata: { annotations: settings(values) }, spec: claim('', '').spec },
  },
});

describe('keep', () => {
  test.concurrent('holds an ephemeral volume in a protected namespace', async () => {
    const namespace = await world.namespace(protect);
    await world.create(pod(namespace, 'job', { volumes: [ephemeral(keep)] }));
    const volume = await cluster.bound(namespace, 'job-scratch');
    await sweep(namespace);
    await expectHeld(volume);
    expect(await termsOf(volume)).toMatchObject({ keptBy: 'claim' });
  });

  test.concurrent('on an ephemeral volume stops a teardown', async () => {
    const namespace = await world.namespace();
    await world.create(
      workload('Deployment', namespace, 'web', { pod: { volumes: [ephemeral(keep)] } }),
    );
    await world.ready('Deployment', namespace, 'web');
    await cluster.bound(namespace, (await world.list(PVC, namespace))[0].metadata.name);
    const { code, output } = await cli(['teardown', 'deploy/web', '-n', namespace]);
    expect([code, output]).toEqual([1, expect.stringContaining('it is marked keep')]);
    expect((await world.get('Deployment', namespace, 'web')).spec.replicas).toBe(1);
  });

  test.concurrent('reaches the volume of a PVC whose collection was cut short', async () => {
    const namespace = await world.namespace(protect);
    const volume = await createClaim(namespace, 'data');
    const faultFor = ({ method }) =>
      method === 'DELETE' ? { status: 401, reason: 'Unauthorized' } : undefined;
    await cli(['collect', 'pvc/data', '-n', namespace], { faultFor });
    expect(await stateOf(volume)).toBe('Bound/Retain');
    await world.annotate(PVC, namespace, 'data', { ...keep, paused: 'enabled' });
    await sweep(namespace);
    expect(await termsOf(volume)).toMatchObject({ keptBy: 'claim', paused: true });
    await quarantine(namespace, volume);
    await expectNoPurge(namespace, volume);
  });

  test.concurrent('on a volume that is restored makes its Retain its own', async () => {
    const namespace = await world.namespace(protect);
    const volume = await createClaim(namespace, 'data');
    await quarantine(namespace, volume);
    await world.annotate(PV, '', volume, keep);
    await succeed(['restore', 'data', '-n', namespace]);
    await world.annotate(PV, '', volume, { keep: 'disabled' });
    await sweep(namespace);
    expect(await stateOf(volume)).toBe('Bound/Retain');
  });

  test.concurrent('on a namespace overrules an earlier keep=disabled on a volume', async () => {
    const namespace = await world.namespace();
    const volume = await createClaim(namespace, 'data', { settings: keep });
    await quarantine(namespace, volume);
    await world.annotate(PV, '', volume, { keep: 'disabled' });
    await sweep(namespace);
    await world.annotate('Namespace', '', namespace, keep);
    await expectNoPurge(namespace, volume);
    expect(await termsOf(volume)).toMatchObject({ keptBy: 'claim' });

    await world.annotate('Namespace', '', namespace, { keep: 'disabled' });
    await world.annotate(PV, '', volume, { keep: 'disabled' });
    await sweep(namespace);
    await world.annotate('Namespace', '', namespace, keep);
    await expectNoPurge(namespace, volume);
  });

  test.concurrent('calls off a purge that is stuck, but not a later Delete by hand', async () => {
    const namespace = await world.namespace(protect);
    const volume = await createClaim(namespace, 'data');
    await world.kubectl(['annotate', 'pv', volume, 'sandbox.kubetender.io/fail-delete=busy']);
    await quarantine(namespace, volume);
    await sweep(namespace, after(8 * day));
    expect(await stateOf(volume)).toMatch(/Delete/);
    await world.annotate(PV, '', volume, keep);
    await expectNoPurge(namespace, volume);

    await world.kubectl(['patch', 'pv', volume, '-p', JSON.stringify(reclaimBy('Delete'))]);
    await sweep(namespace, after(9 * day));
    expect(await stateOf(volume)).toMatch(/Delete/);
  });
});

test.concurrent.each(['--server-side=false', '--server-side=true'])(
  'a Retain that is applied in quarantine with %s stays',
  async (flag) => {
    const namespace = await world.namespace(protect);
    const volume = await createClaim(namespace, 'data');
    await quarantine(namespace, volume);
    const manifest = {
      apiVersion: 'v1',
      kind: PV,
      metadata: { name: volume },
      ...reclaimBy('Retain'),
    };
    await world.kubectl(['apply', flag, '-f', '-'], JSON.stringify(manifest));
    await expectNoPurge(namespace, volume);
  },
);

test.concurrent("a volume of Helm's is purged only by a window of its own", async () => {
  const namespace = await world.namespace(protect);
  const volume = await createClaim(namespace, 'data');
  await world.kubectl(['annotate', 'pv', volume, 'meta.helm.sh/release-name=disk']);
  await quarantine(namespace, volume);
  expect(reasonsIn(await sweep(namespace))).toContain('VolumeRetained');
  await expectNoPurge(namespace, volume);
  await world.annotate(PV, '', volume, { 'undo-window': '0s' });
  await sweep(namespace);
  await cluster.expectDestroyed(volume);
});

test.concurrent(
  'a window that cannot be read keeps a disk, also once its set is gone',
  async () => {
    const namespace = await world.namespace(protect);
    const [volume] = await createSet(namespace, { settings: { 'undo-window': '90days' } });
    await sweep(namespace);
    await world.remove('StatefulSet', namespace, 'db');
    await gone('Pod', namespace, 'db-0');
    await sweep(namespace);
    await sweep(namespace, after(8 * day));
    expect(await termsOf(volume)).toMatchObject({ keptBy: 'set' });
  },
);

test.concurrent("a sweep that may not read the hold's list takes no window from it", async () => {
  const namespace = await world.namespace(protect);
  await sweep(namespace, { config: { defaults: { 'undo-window': '30d' } } });
  const volume = await createClaim(namespace, 'data');
  const faultFor = ({ url }) =>
    url.includes('validatingadmissionpolic') ? { status: 403, reason: 'Forbidden' } : undefined;
  expect((await cli(['sweep', '-n', namespace], { faultFor })).output).toContain(
    'ProtectionMissing',
  );
  await quarantine(namespace, volume);
  await expectNoPurge(namespace, volume);
});

describe("a deleted set's claims", () => {
  const tools = claimTools(world);
  const atOnce = { grace: '0s' };

  test.concurrent.each([
    ['Retain', 'Bound/Delete'],
    ['Delete', 'Released/Retain'],
  ])('are guarded, and follow a last policy of %s that no sweep saw', async (policy, state) => {
    const namespace = await world.namespace({ ...atOnce, 'reconcile-claims': 'guarded' });
    const [volume] = await createSet(namespace, { whenDeleted: 'Delete' });
    await sweep(namespace);
    await tools.setPolicy(namespace, policy);
    if (policy === 'Retain') await tools.expectOwners(namespace, { 'data-db-0': ['Namespace'] });
    await tools.deleteSet(namespace);
    await world.kubectl(['label', 'pvc/data-db-0', '-n', namespace, 'team=shop']);
    await sweep(namespace);
    await expectVolume(volume, state);
  });

  test.concurrent(
    'are not collected by a Delete that a setting had made needless to prove',
    async () => {
      const namespace = await world.namespace({
        'reconcile-claims': 'guarded',
        'collect-claims': 'when-deleted',
      });
      const [volume] = await createSet(namespace, { whenDeleted: 'Delete' });
      await sweep(namespace);
      await tools.setPolicy(namespace, 'Retain');
      await tools.deleteSet(namespace);
      expect(reasonsIn(await sweep(namespace))).toContain('OrphanedClaim');
      await world.annotate('Namespace', '', namespace, { 'collect-claims': null });
      await sweep(namespace, after(2 * day));
      expect(await stateOf(volume)).toBe('Bound/Delete');
    },
  );

  test.concurrent(
    'stay after an unseen switch to Retain, although the one that showed it is gone',
    async () => {
      const namespace = await world.namespace({ ...atOnce, 'reconcile-claims': 'enabled' });
      const [, leftover] = await createSet(namespace, { replicas: 2 });
      await tools.scale(namespace, 1);
      await tools.setPolicy(namespace, 'Delete');
      await sweep(namespace);
      await tools.setPolicy(namespace, 'Retain');
      await tools.deleteSet(namespace);
      await world.kubectl(['delete', 'pvc', 'data-db-0', '-n', namespace, '--ignore-not-found']);
      await sweep(namespace);
      expect(await stateOf(leftover)).toBe('Bound/Delete');
    },
  );

  test.concurrent('are not collected by a mark that proved nothing, as one of 0.2', async () => {
    const namespace = await world.namespace({ 'reconcile-claims': 'guarded' });
    const [volume] = await createSet(namespace, { whenDeleted: 'Delete' });
    await sweep(namespace);
    const set = (await world.get('StatefulSet', namespace, 'db')).metadata.uid;
    await tools.setPolicy(namespace, 'Retain');
    await tools.deleteSet(namespace);
    const { uid } = (await world.get(PVC, namespace, 'data-db-0')).metadata;
    const mark = { version: 1, uid, since: new Date().toISOString(), cause: 'set-deleted', set };
    const annotations = { 'state.kubetender.io/orphaned': JSON.stringify(mark) };
    await world.patch(PVC, namespace, 'data-db-0', { metadata: { annotations } });
    await sweep(namespace, after(2 * day));
    expect(await stateOf(volume)).toBe('Bound/Delete');
  });

  test.concurrent('stay if they are guarded, and the history is gone', async () => {
    const namespace = await world.namespace({ ...atOnce, 'reconcile-claims': 'guarded' });
    const [volume] = await createSet(namespace, { whenDeleted: 'Delete' });
    await sweep(namespace);
    await tools.deleteSet(namespace);
    expect(reasonsIn(await sweep(namespace, withoutHistory))).toContain('OrphanedClaim');
    expect(await stateOf(volume)).toBe('Bound/Delete');
  });

  test.concurrent('keep its opt-out, although no chore records it', async () => {
    const config = { chores: ['collect-claims'] };
    const namespace = await world.namespace({ ...atOnce, 'collect-claims': 'when-unused' });
    const [volume] = await createSet(namespace, { settings: { 'collect-claims': 'disabled' } });
    await sweep(namespace, { config });
    await tools.deleteSet(namespace);
    await sweep(namespace, { config });
    expect(await stateOf(volume)).toBe('Bound/Delete');
  });

  test.concurrent('keep its protection, which only its teardown saw', async () => {
    const namespace = await world.namespace();
    const [volume] = await createSet(namespace, { settings: protect });
    await succeed(['teardown', 'sts/db', '-n', namespace]);
    await expectHeld(volume);
  });

  test.concurrent.each(['Delete', 'Retain'])(
    'have an undo if a %s set went with its owner',
    async (whenDeleted) => {
      const namespace = await world.namespace();
      await world.create(workload('Deployment', namespace, 'operator'));
      const { metadata } = await world.get('Deployment', namespace, 'operator');
      const [volume] = await createSet(namespace, { whenDeleted });
      const owner = {
        apiVersion: 'apps/v1',
        kind: 'Deployment',
        name: 'operator',
        uid: metadata.uid,
      };
      await world.patch('StatefulSet', namespace, 'db', { metadata: { ownerReferences: [owner] } });
      if (whenDeleted === 'Retain') await world.remove(PVC, namespace, 'data-db-0');
      else await tools.expectOwners(namespace, { 'data-db-0': ['StatefulSet'] });
      await succeed(['teardown', 'deploy/operator', '-n', namespace]);
      await gone(PVC, namespace, 'data-db-0');
      await sweep(namespace);
      await expectVolume(volume, 'Released/Retain');
    },
  );
});

test.concurrent(
  'protect --check does not pass over a PVC that has opted in and is not bound',
  async () => {
    const namespace = await world.namespace();
    await world.create(
      claim(namespace, 'data', { settings: keep, spec: { storageClassName: 'zonal' } }),
    );
    const { code, output } = await cli(['protect', namespace, '--check']);
    expect([code, output]).toEqual([1, expect.stringContaining('has no volume yet')]);
  },
);

test.concurrent.each([
  ['protect', (namespace) => [namespace, '--claims-only']],
  ['teardown', (namespace) => ['sts/db', '-n', namespace]],
  ['collect', (namespace) => ['pvc/other', '-n', namespace]],
])('%s starts no notice, for it would not announce it', async (verb, wordsFor) => {
  const namespace = await world.namespace();
  const volume = await createClaim(namespace, 'data', { settings: keep });
  await Promise.all([
    createSet(namespace, { whenDeleted: 'Delete' }),
    createClaim(namespace, 'other'),
  ]);
  await sweep(namespace);
  await world.annotate(PVC, namespace, 'data', { keep: null });
  await succeed([verb, ...wordsFor(namespace)]);
  expect(reasonsIn(await sweep(namespace, after(8 * day)))).toContain('ProtectionEnding');
  expect(await termsOf(volume)).toMatchObject({ keptBy: 'claim' });
});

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
      const context = { config: parseConfig({}), now: new Date() };
      const atRisk = async (one) =>
        (await readClaimAtRisk({ ...world.admin, listMetadata: refusing }, one, context, true))
          ?.metadata.name;
      const set = await world.get('StatefulSet', namespace, 'db');
      expect([await atRisk(set), await atRisk(web)]).toEqual(['cache-db-0', undefined]);
    },
  );

  test.concurrent('through another object stops restore --replace', async () => {
    const namespace = await world.namespace();
    await quarantine(namespace, await createClaim(namespace, 'data', { settings: protect }));
    await createClaim(namespace, 'data');
    await world.create(workload('Deployment', namespace, 'web', { pod: { claims: ['data'] } }));
    await world.ready('Deployment', namespace, 'web');
    await ownedThroughConfigMap((await world.list('Pod', namespace))[0], 'results');
    const { code, output } = await cli(['restore', 'data', '--replace', '-n', namespace]);
    expect([code, output]).toEqual([1, expect.stringMatching(/would delete \S+ \S+results/)]);
    const web = await world.get('Deployment', namespace, 'web');
    const context = { config: parseConfig({}), now: new Date() };
    expect((await readClaimAtRisk(world.admin, web, context, true)).metadata.name).toBe('results');
  });
});

test.concurrent('teardown refuses a namespace that owns another', async () => {
  const [parent, child] = await Promise.all([world.namespace(), world.namespace()]);
  await world.patch('Namespace', '', child, {
    metadata: ownedBy(await world.get('Namespace', '', parent)),
  });
  const { code, output } = await cli(['teardown', `ns/${parent}`]);
  expect([code, output]).toEqual([1, expect.stringContaining(`it owns Namespace ${child}`)]);
});

test.concurrent(
  'a short window that is taken off a namespace ends in its quarantines too',
  async () => {
    const namespace = await world.namespace({ ...protect, 'undo-window': '1h' });
    const volume = await createClaim(namespace, 'data');
    await quarantine(namespace, volume);
    await world.annotate('Namespace', '', namespace, { 'undo-window': null });
    await sweep(namespace, after(day));
    expect(await termsOf(volume)).toMatchObject({ undoWindow: 7 * day });
  },
);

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

test.concurrent("collect goes by the hold's list, whatever its own configuration", async () => {
  const namespace = await world.namespace(protect);
  await sweep(namespace, { config: { defaults: { 'undo-window': '30d' } } });
  const volume = await createClaim(namespace, 'data');
  await succeed(['collect', 'pvc/data', '-n', namespace]);
  expect(await termsOf(volume)).toMatchObject({ undoWindow: 30 * day });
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

describe('a restore', () => {
  async function restoredWithoutSet(ofNamespace, ofSet) {
    const namespace = await world.namespace(ofNamespace);
    const [volume] = await createSet(namespace, { whenDeleted: 'Delete', settings: ofSet });
    await sweep(namespace);
    await expectHeld(volume);
    await world.remove('StatefulSet', namespace, 'db');
    await gone(PVC, namespace, 'data-db-0');
    await succeed(['restore', 'data-db-0', '-n', namespace]);
    await sweep(namespace);
    await sweep(namespace, after(8 * day));
    return volume;
  }

  test.concurrent('outweighs an opt-out that stood before it', async () => {
    expect(await isHeld(await restoredWithoutSet(optOut, protect))).toBe(true);
  });

  test.concurrent('of a set takes no empty PVC for restored', async () => {
    const namespace = await world.namespace(protect);
    const old = await createClaim(namespace, 'data-db-0');
    await quarantine(namespace, old, 'data-db-0');
    await createSet(namespace, { settings: protect });
    await claimTools(world).scale(namespace, 0);
    await claimTools(world).deleteSet(namespace);
    await cli(['restore', `ns/${namespace}`, '--yes']);
    await expectNoPurge(namespace, old);
  });

  test.concurrent('keeps the terms of the deleted set', async () => {
    const terms = await termsOf(await restoredWithoutSet({}, { ...keep, 'undo-window': '2d' }));
    expect(terms).toMatchObject({ keptBy: 'set', undoWindow: 2 * day });
    expect(terms.ending).toBeUndefined();
  });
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

describe('a volume that 0.2 protected', () => {
  const stored = JSON.parse(
    readFileSync(new URL('../data/stored/0.2.0.json', import.meta.url), 'utf8'),
  );

  async function protectedBefore(
    namespace,
    name,
    termsFor: (uid) => object = () => ({ set: undefined }),
  ) {
    const volume = await createClaim(namespace, name);
    const { metadata, spec } = await world.get(PV, '', volume);
    const record = {
      ...JSON.parse(stored.annotations[volumeRecord.annotation]),
      ...termsFor(spec.claimRef.uid),
      uid: metadata.uid,
    };
    Object.assign(record.claim, { namespace, name, uid: spec.claimRef.uid });
    const labels = { [protectedLabel]: namespace, [policyLabel]: 'Delete' };
    const annotations = { [volumeRecord.annotation]: JSON.stringify(record) };
    await world.patch(PV, '', volume, {
      metadata: { labels, annotations },
      ...reclaimBy('Retain'),
    });
    return volume;
  }

  test.concurrent('keeps the window and the keep of its deleted set', async () => {
    const namespace = await world.namespace({ ...protect, 'undo-window': '1h' });
    const volume = await protectedBefore(namespace, 'data-db-0', (uid) => ({
      set: 'db',
      undoWindow: 30 * day,
      keptBy: uid,
    }));
    await sweep(namespace);
    await sweep(namespace, after(40 * day));
    expect(await termsOf(volume)).toMatchObject({ undoWindow: 30 * day, keptBy: 'set' });
  });

  test.concurrent('stays Retain if it is marked keep, also after a release', async () => {
    const namespace = await world.namespace(protect);
    const [kept, other] = [
      await protectedBefore(namespace, 'kept'),
      await protectedBefore(namespace, 'other'),
    ];
    await world.annotate(PV, '', kept, keep);
    await eventually(async () => {
      await sweep(namespace);
      expect(await stateOf(other)).toBe('Bound/Delete');
    });
    await succeed(['claims', '--release', '-n', namespace]);
    expect(await stateOf(kept)).toBe('Bound/Retain');
  });
});

// These act on the whole cluster, and so come after the others.

test('the end of a glob and a new exempt class are announced where nothing matches yet', async () => {
  await sweep('-A', { config: { namespaceDefaults: { 'new-*': protect } } });
  const { findings } = await sweep('-A', {
    config: { claims: { unprotectedClasses: ['scratch'] } },
  });
  const notices = findings.filter(({ reason }) => reason === 'ProtectionEnding');
  expect(notices.map(({ message }) => message)).toEqual(
    expect.arrayContaining([
      expect.stringContaining('new-*'),
      expect.stringContaining('class scratch'),
    ]),
  );
  await world.annotate('Namespace', '', 'kubetender', { paused: 'enabled' });
  await cli(['sweep'], { config: { claims: { unprotectedClasses: ['scratch'] } } });
  expect((await readHold(world.admin)).list.exemptClasses).toEqual({});
  await world.annotate('Namespace', '', 'kubetender', { paused: null });
});

test("the chart's hook leaves the hold unless a release that has served is uninstalled", async () => {
  const hook = async (call?) =>
    (await succeed(['uninstall', '--holds-only', '--as-hook', '--yes'], call)).output;
  const namespace = await world.namespace(protect);
  const volume = await createClaim(namespace, 'data');
  await sweep(namespace);
  if (!(await world.get('Namespace', '', 'kubetender')))
    await world.namespace({}, { name: 'kubetender' });
  for (const config of [{ dryRun: true }, { chores: ['pin-images'] }])
    expect(await hook({ config })).toContain('The hold stays');

  await world.kubectl([
    'create',
    'job',
    '-n',
    'kubetender',
    'prod-kubetender-end-holds',
    '--image=none',
  ]);
  expect(await hook()).toContain('--no-hooks');
  await world.kubectl(['delete', 'job', '-n', 'kubetender', 'prod-kubetender-end-holds']);

  const failing = workload('Deployment', 'kubetender', 'kubetender');
  failing.spec.template.metadata.annotations = { 'sandbox.kubetender.io/never-ready': 'true' };
  await world.create(failing);
  await world.kubectl(['rollout', 'restart', 'deploy/kubetender', '-n', 'kubetender']);
  expect(await hook()).toContain('The hold stays');
  expect(await isHeld(volume)).toBe(true);
});

test('what uninstall leaves in quarantine is purged only by a word', async () => {
  const namespace = await world.namespace(protect);
  const [volume, other, worded] = await Promise.all(
    ['data', 'other', 'worded'].map((name) => createClaim(namespace, name)),
  );
  await quarantine(namespace, volume);
  for (const name of ['other', 'worded']) await deleteClaim(namespace, name);
  const paused = await createClaim(namespace, 'paused', { settings: { paused: 'enabled' } });
  await succeed(['uninstall', '--holds-only', '--yes']);
  await world.annotate(PVC, namespace, 'paused', { paused: null });
  await cli(['collect', `pv/${volume}`]);
  expect((await succeed(['restore', 'other', '-n', namespace])).output).toContain(
    'It stays Retain',
  );
  expect(await stateOf(other)).toBe('Bound/Retain');
  await world.annotate(PV, '', worded, { 'undo-window': '30d' });
  await succeed(['restore', 'worded', '-n', namespace]);
  expect(await termsOf(worded)).toMatchObject({ reclaimPolicy: 'Delete' });
  await expectNoPurge(namespace, volume);
  expect(reasonsIn(await sweep(namespace, after(17 * day)))).toContain('VolumeRetained');
  expect(await stateOf(paused)).toBe('Bound/Retain');
  await world.annotate(PV, '', volume, { 'undo-window': '7d' });
  await sweep(namespace, after(17 * day));
  await cluster.expectDestroyed(volume);
});
