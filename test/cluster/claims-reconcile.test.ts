import { minute } from '../../events/duration.ts';
import { reconcileClaims } from '../../functions/reconcile-claims/chore.ts';
import { evaluate } from '../../functions/shared/chores/chore.ts';
import { namespaceRef } from '../../functions/shared/kubernetes/objects.ts';
import { claimTools, later, PVC } from '../support/claims.ts';
import { eventually } from '../support/eventually.ts';
import { beforeWrite } from '../support/killed.ts';
import { settings, statefulSet } from '../support/manifests.ts';
import { reasonsOf } from '../support/runs.ts';
import { useWorld } from '../support/world.ts';

const world = useWorld();
const tools = claimTools(world);
const {
  createSet,
  createClaim,
  scale,
  setPolicy,
  deleteSet,
  expectOwners,
  expectVolume,
  hasRecord,
} = tools;

const enabled = { 'reconcile-claims': 'enabled' };
const guarded = { 'reconcile-claims': 'guarded' };
const set = ['StatefulSet'];

async function referenceTo(namespace, extra = {}) {
  const { uid } = (await world.get('StatefulSet', namespace, 'db')).metadata;
  return {
    apiVersion: 'apps/v1',
    kind: 'StatefulSet',
    name: 'db',
    uid,
    controller: true,
    ...extra,
  };
}

const setOwners = (namespace, name, ownerReferences) =>
  world.patch(PVC, namespace, name, { metadata: { ownerReferences } });

describe('a set that is scaled down, switched from Delete to Retain and deleted', () => {
  async function scaledDownAndSwitched(values) {
    const namespace = await world.namespace(values);
    const volumes = await createSet(namespace, { replicas: 3, whenDeleted: 'Delete' });
    await scale(namespace, 1);
    await setPolicy(namespace, 'Retain');
    return { namespace, volumes };
  }

  test.concurrent('loses its leftover claims to Kubernetes alone, as a survey warns', async () => {
    const { namespace, volumes } = await scaledDownAndSwitched({});
    await expectOwners(namespace, { 'data-db-0': [], 'data-db-1': set, 'data-db-2': set });
    const context = { config: world.config, now: new Date(), survey: true };
    const { actions, findings } = await evaluate(
      reconcileClaims,
      namespaceRef(namespace),
      world.admin,
      context,
    );
    expect(actions).toEqual([]);
    expect(findings.map(({ reason, object }) => `${reason} ${object.name}`)).toEqual([
      'ClaimAtRisk data-db-1',
      'ClaimAtRisk data-db-2',
    ]);

    await deleteSet(namespace);
    await expectVolume(volumes[1], 'gone');
    await expectVolume(volumes[2], 'gone');
    expect(world.outcomes(namespace)).toEqual([]);
  });

  test.concurrent('keeps them with kubetender, which kubectl describe explains', async () => {
    const { namespace, volumes } = await scaledDownAndSwitched(enabled);
    await expectOwners(namespace, { 'data-db-0': [], 'data-db-1': [], 'data-db-2': [] });
    await deleteSet(namespace);
    expect(await Promise.all(volumes.map(tools.volume))).toEqual(Array(3).fill('Bound/Delete'));
    expect(await world.kubectl(['describe', 'pvc/data-db-2', '-n', namespace])).toMatch(
      /OwnerRemoved .* kubetender:reconcile-claims/,
    );
  });
});

describe('a set that is scaled down under Retain and switched to Delete', () => {
  async function scaledDownAndSwitched(values) {
    const namespace = await world.namespace(values);
    const volumes = await createSet(namespace, { replicas: 2 });
    await scale(namespace, 1);
    await setPolicy(namespace, 'Delete', 'Delete');
    return { namespace, volumes };
  }

  test.concurrent('leaks its leftover claim under Kubernetes alone', async () => {
    const { namespace } = await scaledDownAndSwitched({});
    await deleteSet(namespace);
    await expectOwners(namespace, { 'data-db-1': [] });
  });

  test.concurrent(
    'has it quarantined with kubetender, which never makes the set an owner',
    async () => {
      const { namespace, volumes } = await scaledDownAndSwitched({ ...enabled, grace: '0s' });
      await expectVolume(volumes[1], 'Released/Retain');
      expect(await tools.owners(namespace)).toEqual({ 'data-db-0': set });
    },
  );
});

test.concurrent(
  'a claim whose pod was gone at scale-down leaks alone, and is quarantined with kubetender',
  async () => {
    const namespace = await world.namespace({ grace: '0s' });
    const [, volume] = await createSet(namespace, {
      replicas: 2,
      whenScaled: 'Delete',
      spec: { podManagementPolicy: 'OrderedReady' },
    });
    // While the first pod is unready, the second is not made again.
    await world.patch('Pod', namespace, 'db-0', {
      metadata: { annotations: { 'sandbox.kubetender.io/never-ready': 'true' } },
    });
    await eventually(async () =>
      expect((await world.get('StatefulSet', namespace, 'db')).status.readyReplicas).toBe(1),
    );
    await world.remove('Pod', namespace, 'db-1');
    await eventually(async () => expect(await world.get('Pod', namespace, 'db-1')).toBeUndefined());
    await world.patch('StatefulSet', namespace, 'db', { spec: { replicas: 1 } });
    await eventually(async () =>
      expect((await world.get('StatefulSet', namespace, 'db')).status.observedGeneration).toBe(2),
    );
    expect(await tools.owners(namespace)).toEqual({ 'data-db-0': [], 'data-db-1': [] });

    await world.annotate('StatefulSet', namespace, 'db', enabled);
    await expectVolume(volume, 'Released/Retain');
  },
);

test.concurrent('claims behind an unready pod follow a change of policy', async () => {
  const namespace = await world.namespace();
  await createSet(namespace, {
    replicas: 2,
    whenDeleted: 'Delete',
    spec: { podManagementPolicy: 'OrderedReady' },
  });
  await world.patch('Pod', namespace, 'db-0', {
    metadata: { annotations: { 'sandbox.kubetender.io/never-ready': 'true' } },
  });
  await eventually(async () =>
    expect((await world.get('StatefulSet', namespace, 'db')).status.readyReplicas).toBe(1),
  );
  await world.patch('StatefulSet', namespace, 'db', {
    spec: { persistentVolumeClaimRetentionPolicy: { whenDeleted: 'Retain' } },
  });
  await eventually(async () =>
    expect((await world.get('StatefulSet', namespace, 'db')).status.observedGeneration).toBe(2),
  );
  expect(await tools.owners(namespace)).toEqual({ 'data-db-0': set, 'data-db-1': set });

  await world.annotate('Namespace', '', namespace, enabled);
  await expectOwners(namespace, { 'data-db-0': [], 'data-db-1': [] });
});

test.concurrent(
  'every change of policy is recorded for all templates, ordinals.start and hand-made claims',
  async () => {
    const namespace = await world.namespace(enabled, { mute: true });
    const other = await world.create({
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { name: 'other', namespace },
    });
    const ownerReferences = [
      { apiVersion: 'v1', kind: 'ConfigMap', name: 'other', uid: other.metadata.uid },
    ];
    await Promise.all([
      createClaim(namespace, 'data-db-0'),
      createClaim(namespace, 'logs-db-9', { ownerReferences }),
      createClaim(namespace, 'data-db-07'),
      createClaim(namespace, 'plain'),
    ]);
    await createSet(namespace, {
      templates: ['data', 'logs'],
      pod: { claims: ['plain'] },
      spec: { ordinals: { start: 5 } },
    });

    // A walk through the four policy pairs that takes each of the twelve changes once.
    for (const policy of 'RD DR DD RR DR RD DD DR RR DD RD RR'.split(' ')) {
      const [whenDeleted, whenScaled] = [...policy].map((letter) =>
        letter === 'D' ? 'Delete' : 'Retain',
      );
      await setPolicy(namespace, whenDeleted, whenScaled);
      await tools.reconcile(namespace);
      const own = whenDeleted === 'Delete' ? set : [];
      expect([policy, await tools.owners(namespace)]).toEqual([
        policy,
        {
          'data-db-0': [],
          'data-db-5': own,
          'logs-db-5': own,
          'logs-db-9': ['ConfigMap'],
          'data-db-07': [],
          plain: [],
        },
      ]);
      for (const name of ['data-db-0', 'logs-db-5', 'logs-db-9'])
        expect(await tools.state(namespace, name, 'origin')).toMatchObject({ whenDeleted });
      expect((await tools.reconcile(namespace)).actions).toEqual([]);
    }
    expect(await tools.state(namespace, 'plain', 'origin')).toBeUndefined();
  },
);

describe('facts about the garbage collector and the controller', () => {
  test.concurrent(
    'a reference that contradicts the policy is stripped, whoever added it',
    async () => {
      const namespace = await world.namespace();
      await createSet(namespace);
      await setOwners(namespace, 'data-db-0', [await referenceTo(namespace)]);
      await world.annotate('StatefulSet', namespace, 'db', { grace: '1h' });
      await expectOwners(namespace, { 'data-db-0': [] });
    },
  );

  test.concurrent('a stale UID deletes a claim, unless the Namespace owns it too', async () => {
    const namespace = await world.namespace();
    await Promise.all([createClaim(namespace, 'bare'), createClaim(namespace, 'guarded')]);
    const stale = {
      apiVersion: 'apps/v1',
      kind: 'StatefulSet',
      name: 'db',
      uid: crypto.randomUUID(),
    };
    const { uid } = (await world.get('Namespace', '', namespace)).metadata;
    await setOwners(namespace, 'bare', [stale]);
    await setOwners(namespace, 'guarded', [
      stale,
      { apiVersion: 'v1', kind: 'Namespace', name: namespace, uid },
    ]);
    await expectOwners(namespace, { guarded: ['Namespace'] });
  });

  test.concurrent('changing owners takes the right to delete the claim', async () => {
    const namespace = await world.namespace();
    await createSet(namespace);
    await world.kubectl([
      'create',
      'role',
      'patcher',
      '-n',
      namespace,
      '--verb=get,patch',
      '--resource=pvc',
    ]);
    await world.kubectl([
      'create',
      'rolebinding',
      'patcher',
      '-n',
      namespace,
      '--role=patcher',
      '--user=someone',
    ]);
    const patch = JSON.stringify({ metadata: { ownerReferences: [await referenceTo(namespace)] } });
    const asSomeone = [
      'patch',
      'pvc/data-db-0',
      '-n',
      namespace,
      '--as=someone',
      '--type=merge',
      '-p',
      patch,
    ];
    await expect(world.kubectl(asSomeone)).rejects.toThrow(
      "cannot set an ownerRef on a resource you can't delete",
    );
  });

  test.concurrent.each([
    ['Kubernetes alone deletes every claim', {}, {}],
    ['guarded claims stay', guarded, { 'data-db-0': ['Namespace'] }],
  ])('at 0 replicas under whenScaled: Delete, %s', async (_, values, expected) => {
    const namespace = await world.namespace({ ...values, grace: '0s' });
    await createSet(namespace, { whenScaled: 'Delete' });
    await expectOwners(namespace, { 'data-db-0': expected['data-db-0'] ?? [] });
    await scale(namespace, 0);
    await expectOwners(namespace, expected);
    expect((await tools.collect(namespace)).actions).toEqual([]);
  });
});

describe('a set that is orphan-deleted between the read and the write', () => {
  async function setWithLeftover() {
    const namespace = await world.namespace(enabled, { mute: true });
    await createSet(namespace, { whenDeleted: 'Delete' });
    await tools.reconcile(namespace);
    return {
      namespace,
      volume: await createClaim(namespace, 'data-db-1', { labels: { app: 'db' } }),
    };
  }

  test.concurrent(
    'takes the claim along if only the set is added, although the patch is guarded',
    async () => {
      const { namespace, volume } = await setWithLeftover();
      const patch = { metadata: { ownerReferences: [await referenceTo(namespace)] } };
      const object = await world.get(PVC, namespace, 'data-db-1');
      await deleteSet(namespace, 'Orphan');
      await world.admin.write({ verb: 'patch', object, patch });
      await expectVolume(volume, 'gone');
    },
  );

  test.concurrent('leaves the claim to kubetender, which adds no owner', async () => {
    const { namespace, volume } = await setWithLeftover();
    const cluster = beforeWrite(
      world.clusterFor('reconcile-claims'),
      ({ object }) => object.metadata.name === 'data-db-1',
      () => deleteSet(namespace, 'Orphan'),
    );
    expect(reasonsOf((await tools.reconcile(namespace, { cluster })).actions)).toContain(
      'OriginRecorded',
    );
    await expectOwners(namespace, { 'data-db-0': [], 'data-db-1': [] });
    await tools.collect(namespace, { now: later(10_000 * minute) });
    expect(await tools.state(namespace, 'data-db-1', 'orphaned')).toBeUndefined();
    expect(await tools.volume(volume)).toBe('Bound/Delete');
  });
});

// A server-side apply that creates a set is logged as a patch, and an event can come after an edit.
test.concurrent.each([
  ['patch', 1],
  ['create', 2],
])("a new set's event leads to an older claim past its ordinals: %s", async (verb, replicas) => {
  const namespace = await world.namespace(enabled, { mute: true });
  await createClaim(namespace, 'data-db-7', { settings: { keep: 'true' } });
  await createClaim(namespace, 'logs-db-7', { settings: { keep: 'true' } });
  await createSet(namespace);
  await scale(namespace, replicas);

  const change = { object: { kind: 'StatefulSet', namespace, name: 'db' }, verb };
  const keys = await reconcileClaims.locate([change], world.clusterFor('reconcile-claims'));
  for (const key of keys) await world.run(reconcileClaims, key);
  expect(await tools.owners(namespace)).toMatchObject({
    'data-db-7': ['Namespace'],
    'logs-db-7': [],
  });
});

test.concurrent('a keep claim outlives its set, and is never given the set as owner', async () => {
  const namespace = await world.namespace({ ...enabled, grace: '0s' });
  await createClaim(namespace, 'data-db-3', { settings: { keep: 'true' } });
  await createSet(namespace, { whenDeleted: 'Delete' });
  await world.annotate(PVC, namespace, 'data-db-0', { keep: 'Enabled' });
  await expectOwners(namespace, { 'data-db-0': ['Namespace', ...set], 'data-db-3': ['Namespace'] });
  await deleteSet(namespace);
  await tools.collect(namespace);
  expect(await tools.owners(namespace)).toEqual({
    'data-db-0': ['Namespace'],
    'data-db-3': ['Namespace'],
  });
});

test.concurrent(
  'a guarded claim survives a switch to Retain whose event comes too late',
  async () => {
    const namespace = await world.namespace(guarded, { mute: true });
    const volumes = await createSet(namespace, { replicas: 2, whenDeleted: 'Delete' });
    await tools.reconcile(namespace);
    await scale(namespace, 1);
    await setPolicy(namespace, 'Retain');
    await deleteSet(namespace);
    expect(await Promise.all(volumes.map(tools.volume))).toEqual(['Bound/Delete', 'Bound/Delete']);
  },
);

test.concurrent('deleting a pod or rolling the set costs no claim', async () => {
  const namespace = await world.namespace({
    'collect-claims': 'when-deleted,when-scaled,when-unused',
    grace: '0s',
  });
  const volumes = await createSet(namespace, {
    replicas: 2,
    whenDeleted: 'Delete',
    whenScaled: 'Delete',
  });
  await hasRecord(namespace, 'data-db-1', 'origin');
  await world.remove('Pod', namespace, 'db-1');
  await world.patch('StatefulSet', namespace, 'db', {
    spec: { template: { metadata: { annotations: { round: '2' } } } },
  });
  await world.ready('StatefulSet', namespace, 'db');
  await eventually(async () =>
    expect((await tools.state(namespace, 'data-db-1', 'origin')).revisions).toHaveLength(2),
  );
  expect(await Promise.all(volumes.map(tools.volume))).toEqual(['Bound/Delete', 'Bound/Delete']);
  expect(reasonsOf(world.outcomes(namespace))).not.toContain('ClaimMarked');
});

test.concurrent('a claim that two sets share is reported once and never written to', async () => {
  const namespace = await world.namespace({}, { mute: true });
  await createSet(namespace, {}, 'a-b');
  await createSet(namespace, { templates: ['data-a'] }, 'b');
  const before = await world.list(PVC, namespace);
  expect(before.map(({ metadata }) => metadata.name)).toEqual(['data-a-b-0']);

  await world.annotate('StatefulSet', namespace, 'b', guarded);
  await tools.reconcile(namespace);
  await tools.reconcile(namespace);
  expect(reasonsOf(world.outcomes(namespace))).toEqual(['AmbiguousClaim']);
  expect(await world.list(PVC, namespace)).toEqual(before);
});

test.concurrent(
  'a misspelt setting takes no guard off, and an opt-out takes guard and origin',
  async () => {
    const namespace = await world.namespace({}, { mute: true });
    await createSet(namespace, { whenDeleted: 'Delete', settings: guarded });
    await tools.reconcile(namespace);
    await world.annotate('StatefulSet', namespace, 'db', { 'reconcile-claims': 'guraded' });
    const { findings } = await tools.reconcile(namespace, { now: later(minute) });
    expect(findings).toMatchObject([
      { reason: 'InvalidSetting', message: expect.stringContaining('disabled, enabled, guarded') },
    ]);
    expect(await tools.owners(namespace)).toEqual({ 'data-db-0': ['Namespace', ...set] });

    await world.annotate('StatefulSet', namespace, 'db', { 'reconcile-claims': null });
    await tools.reconcile(namespace, { now: later(minute) });
    expect(await tools.owners(namespace)).toEqual({ 'data-db-0': set });
    expect(await tools.state(namespace, 'data-db-0', 'origin')).toBeUndefined();
  },
);

test.concurrent(
  'claims --release takes guards and records off, with the references that would then cost the claim',
  async () => {
    const namespace = await world.namespace(guarded, { mute: true });
    await createSet(namespace, { replicas: 2, whenDeleted: 'Delete' });
    await tools.reconcile(namespace);
    await scale(namespace, 1);
    await setPolicy(namespace, 'Retain');
    await expectOwners(namespace, {
      'data-db-0': ['Namespace'],
      'data-db-1': ['Namespace', ...set],
    });

    const result = await world.cli(['claims', '--release', '-n', namespace]);
    expect(result).toMatchObject({ code: 0 });
    expect(await tools.owners(namespace)).toEqual({ 'data-db-0': [], 'data-db-1': [] });
    const { annotations } = (await world.get(PVC, namespace, 'data-db-0')).metadata;
    expect(Object.keys(annotations).filter((key) => key.includes('kubetender'))).toEqual([]);
  },
);

test.concurrent(
  'the sweep command finishes what is due, and a dry run writes nothing',
  async () => {
    const namespace = await world.namespace({}, { mute: true });
    const manifest = statefulSet(namespace, 'db', { whenDeleted: 'Delete' });
    await world.create({
      ...manifest,
      metadata: { ...manifest.metadata, annotations: settings(enabled) },
    });
    await world.ready('StatefulSet', namespace, 'db');
    await tools.bound(namespace, 'data-db-0');
    await createClaim(namespace, 'data-db-4', { labels: { app: 'db' } });
    const before = await world.list(PVC, namespace);

    const rehearsal = await world.cli(['sweep', '-n', namespace, '--dry-run', '-o', 'json']);
    expect(JSON.parse(rehearsal.stdout).actions).toContainEqual(
      expect.objectContaining({
        cluster: 'sandbox',
        chore: 'reconcile-claims',
        reason: 'OriginRecorded',
        dryRun: true,
        object: expect.objectContaining({ kind: PVC, namespace, name: 'data-db-4' }),
      }),
    );
    expect(await world.list(PVC, namespace)).toEqual(before);

    expect((await world.cli(['sweep', '-n', namespace])).code).toBe(0);
    expect(await tools.state(namespace, 'data-db-4', 'origin')).toMatchObject({
      leftover: 'reconcile-claims',
    });
  },
);

test('no function has logged an error', () => expect(world.errors).toEqual([]));
