import { day, hour } from '../../events/duration.ts';
import { collectClaims } from '../../functions/collect-claims/chore.ts';
import { ApiError } from '../../functions/shared/kubernetes/errors.ts';
import { claimKey } from '../../functions/shared/storage/locate.ts';
import { claimTools, later, PV, PVC } from '../support/claims.ts';
import { eventually } from '../support/eventually.ts';
import { claim, pod, podSpec, workload } from '../support/manifests.ts';
import { reasonsOf } from '../support/runs.ts';
import { useWorld } from '../support/world.ts';

const world = useWorld({
  config: {
    claims: {
      quarantinesPerHour: 1000,
      customUsers: ['widgets.example.com'],
      protectedLabels: ['team=data-*'],
      ownerKinds: ['Secret'],
    },
  },
});
const tools = claimTools(world);
const { createSet, createClaim, scale, deleteSet, reconcile, collect, expectDisk, hasRecord } =
  tools;

const unused = { 'collect-claims': 'when-unused', grace: '0s' };
const whenDeleted = { 'collect-claims': 'when-deleted', grace: '0s' };
const muted = (values) => world.namespace(values, { mute: true });
const claimNames = async (namespace) => Object.keys(await tools.owners(namespace));

test.concurrent(
  "a deleted set's claim is marked, quarantined and purged, on events alone",
  async () => {
    const namespace = await world.namespace();
    const [volume] = await createSet(namespace, {
      settings: { 'collect-claims': 'when-deleted', grace: '1s', 'undo-window': '2s' },
    });
    await hasRecord(namespace, 'data-db-0', 'origin');
    await deleteSet(namespace);
    await expectDisk(volume, 'gone');
    const story = () =>
      reasonsOf(
        world.events
          .filter((event) => event['detail-type'] === 'Action Taken')
          .map(({ detail }) => detail)
          .filter(({ message }) => message?.includes(`${namespace}/`)),
      );
    await eventually(() =>
      expect([...new Set(story())]).toEqual([
        'ClaimMarked',
        'VolumeKept',
        'ClaimQuarantined',
        'VolumePurged',
      ]),
    );
  },
);

test.concurrent("in guarded mode Kubernetes' own Delete goes through quarantine", async () => {
  const namespace = await world.namespace({ 'reconcile-claims': 'guarded', grace: '0s' });
  const volumes = await createSet(namespace, {
    replicas: 2,
    whenDeleted: 'Delete',
    whenScaled: 'Delete',
  });
  await hasRecord(namespace, 'data-db-0', 'guard');
  await hasRecord(namespace, 'data-db-1', 'guard');
  await scale(namespace, 1);
  await expectDisk(volumes[1], 'Released/Retain');
  await deleteSet(namespace, 'Foreground');
  await expectDisk(volumes[0], 'Released/Retain');
});

test.concurrent(
  'an unguarded claim that outlives a recorded Delete is kept, for the policy had changed',
  async () => {
    const namespace = await muted({ 'reconcile-claims': 'enabled', grace: '0s' });
    await createSet(namespace, { whenDeleted: 'Delete' });
    await reconcile(namespace);
    await tools.setPolicy(namespace, 'Retain');
    await tools.expectOwners(namespace, { 'data-db-0': [] });
    await deleteSet(namespace);
    expect((await collect(namespace)).actions).toEqual([]);
  },
);

test.concurrent(
  'grace counts from the mark, and any use or the return of the set clears it',
  async () => {
    const namespace = await muted({ 'collect-claims': 'when-deleted' });
    const [volume] = await createSet(namespace);
    await reconcile(namespace);
    await deleteSet(namespace);
    expect(reasonsOf((await collect(namespace, { now: later(30 * day) })).actions)).toEqual([
      'ClaimMarked',
    ]);
    expect((await collect(namespace, { now: later(30 * day + 23 * hour) })).actions).toEqual([]);

    await world.create(pod(namespace, 'reader', { claims: ['data-db-0'] }));
    expect(reasonsOf((await collect(namespace, { now: later(40 * day) })).actions)).toEqual([
      'ClaimUnmarked',
    ]);
    await world.remove('Pod', namespace, 'reader');
    await eventually(async () => expect(await world.list('Pod', namespace)).toEqual([]));
    expect(reasonsOf((await collect(namespace)).actions)).toEqual(['ClaimMarked']);

    await createSet(namespace);
    expect(reasonsOf((await collect(namespace, { now: later(2 * day) })).actions)).toEqual([
      'ClaimUnmarked',
    ]);
    expect(await tools.disk(volume)).toBe('Bound/Delete');
  },
);

test.concurrent('every kind of user protects its claim', async () => {
  const customKinds = [
    ['example.com', 'widgets', 'Widget'],
    ['kubevirt.io', 'virtualmachines', 'VirtualMachine'],
    ['snapshot.storage.k8s.io', 'volumesnapshots', 'VolumeSnapshot'],
    ['keda.sh', 'scaledobjects', 'ScaledObject'],
  ];
  for (const [group, plural, kind] of customKinds) {
    const versions = [
      {
        name: 'v1',
        served: true,
        storage: true,
        schema: {
          openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true },
        },
      },
    ];
    const metadata = {
      name: `${plural}.${group}`,
      annotations: { 'api-approved.kubernetes.io': 'unapproved, a test' },
    };
    await world.create({
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata,
      spec: { group, scope: 'Namespaced', names: { plural, kind }, versions },
    });
  }
  const namespace = await muted(unused);
  const object = (apiVersion, kind, name, rest) => ({
    apiVersion,
    kind,
    metadata: { name, namespace },
    ...rest,
  });
  const job = (name) => ({
    suspend: true,
    template: { spec: podSpec({ claims: [name], restartPolicy: 'Never' }) },
  });
  const idle = (kind, name) =>
    workload(kind, namespace, name, {
      replicas: 0,
      pod: { claims: [name], nodeSelector: { none: 'none' } },
    });
  const snapshot = (name, readyToUse) =>
    object('snapshot.storage.k8s.io/v1', 'VolumeSnapshot', name, {
      spec: { source: { persistentVolumeClaimName: name } },
      status: { readyToUse },
    });
  const scaleTargetRef = (name) => ({ apiVersion: 'apps/v1', kind: 'StatefulSet', name });
  const users = {
    pending: pod(namespace, 'pending', { claims: ['pending'], nodeSelector: { none: 'none' } }),
    deployment: idle('Deployment', 'deployment'),
    replicaset: idle('ReplicaSet', 'replicaset'),
    statefulset: idle('StatefulSet', 'statefulset'),
    daemonset: idle('DaemonSet', 'daemonset'),
    controller: idle('ReplicationController', 'controller'),
    job: object('batch/v1', 'Job', 'job', { spec: job('job') }),
    cronjob: object('batch/v1', 'CronJob', 'cronjob', {
      spec: { schedule: '0 0 1 1 *', suspend: true, jobTemplate: { spec: job('cronjob') } },
    }),
    source: claim(namespace, 'clone', {
      settings: { keep: 'enabled' },
      spec: { dataSource: { kind: PVC, name: 'source' } },
    }),
    unready: snapshot('unready', false),
    widget: object('example.com/v1', 'Widget', 'widget', {
      spec: { deep: [{ down: { claimName: 'widget' } }] },
    }),
    machine: object('kubevirt.io/v1', 'VirtualMachine', 'machine', {
      spec: { template: { spec: podSpec({ claims: ['machine'] }) } },
    }),
    'data-hpa-1': object('autoscaling/v2', 'HorizontalPodAutoscaler', 'hpa', {
      spec: { scaleTargetRef: scaleTargetRef('hpa'), maxReplicas: 2 },
    }),
    'data-keda-9': object('keda.sh/v1', 'ScaledObject', 'keda', {
      spec: { scaleTargetRef: scaleTargetRef('keda') },
    }),
  };
  for (const user of [...Object.values(users), snapshot('ready', true)])
    await eventually(() => world.create(user));
  const owner = await world.create(object('v1', 'ConfigMap', 'owner'));
  const marked = {
    owned: {
      ownerReferences: [
        { apiVersion: 'v1', kind: 'ConfigMap', name: 'owner', uid: owner.metadata.uid },
      ],
    },
    finalized: { finalizers: ['example.com/wait'] },
    kept: { settings: { keep: 'yes please' } },
    jupyter: { labels: { 'hub.jupyter.org/username': 'someone' } },
    configured: { labels: { team: 'data-science' } },
    helm: { annotations: { 'helm.sh/resource-policy': 'keep' } },
    'data-paused-3': {},
  };
  const orphans = ['ready', 'data-hpa-2', 'nobodys'];
  await Promise.all([
    ...['hpa', 'keda'].map((name) => createSet(namespace, {}, name)),
    createSet(namespace, { replicas: 0 }, 'paused'),
  ]);
  await Promise.all([
    ...[...Object.keys(users), ...orphans].map((name) => createClaim(namespace, name)),
    ...Object.entries(marked).map(([name, options]) => createClaim(namespace, name, options)),
  ]);
  const before = await claimNames(namespace);

  const { actions } = await collect(namespace);
  const touched = actions
    .filter(({ object }) => object.kind === PVC)
    .map(({ object }) => object.name);
  expect(new Set(touched)).toEqual(new Set(orphans));
  await eventually(async () =>
    expect(await claimNames(namespace)).toEqual(before.filter((name) => !orphans.includes(name))),
  );
});

test.concurrent('a read that fails leads to no write', async () => {
  const namespace = await muted(unused);
  await createClaim(namespace, 'data');
  const cluster = {
    ...world.admin,
    listCustom: () => Promise.reject(new ApiError(403, 'Forbidden', 'forbidden')),
  };
  await expect(collect(namespace, { cluster })).rejects.toThrow('forbidden');
  expect(await tools.state(namespace, 'data', 'orphaned')).toBeUndefined();
});

test.concurrent(
  'a replica that no chore saw stays while the volumes cannot be listed',
  async () => {
    const namespace = await muted({});
    const volume = await createClaim(namespace, 'data-db-1', { settings: unused });
    const list = (kind, query) =>
      kind === PV && query?.claimNamespace
        ? Promise.reject(new ApiError(403, 'Forbidden', 'forbidden'))
        : world.admin.list(kind, query);
    const key = claimKey(namespace, 'data-db-1');
    await world.run(collectClaims, key, { cluster: { ...world.admin, list } });
    expect(await tools.state(namespace, 'data-db-1', 'orphaned')).toBeUndefined();
    expect(await tools.volume(volume)).toBe('Bound/Delete');
  },
);

test.concurrent.each(['guarded', 'enabled'])(
  "a use ends the say of a deleted set's policy, on events alone, under %s",
  async (mode) => {
    const namespace = await world.namespace({ 'reconcile-claims': mode });
    const [, reused, other] = await createSet(namespace, { replicas: 3 });
    await scale(namespace, 1);
    await tools.setPolicy(namespace, 'Delete');
    await eventually(async () =>
      expect(await tools.state(namespace, 'data-db-1', 'origin')).toMatchObject({
        whenDeleted: 'Delete',
      }),
    );
    await deleteSet(namespace);
    for (const name of ['data-db-1', 'data-db-2']) await hasRecord(namespace, name, 'orphaned');
    const web = { replicas: 0, pod: { claims: ['data-db-1'] } };
    await world.create(workload('Deployment', namespace, 'web', web));
    await eventually(async () =>
      expect(await tools.state(namespace, 'data-db-1', 'orphaned')).toBeUndefined(),
    );
    await world.remove('Deployment', namespace, 'web');
    for (const days of [2, 4]) await collect(namespace, { now: later(days * day) });
    await tools.expectVolume(other, 'Released/Retain');
    expect(await tools.volume(reused)).toBe('Bound/Delete');
  },
);

describe('an orphan delete', () => {
  test.concurrent(
    'collects nothing, also after its pods and revisions are gone and its event was lost',
    async () => {
      const namespace = await muted({ ...unused, 'collect-claims': 'when-deleted,when-unused' });
      await createSet(namespace, { whenDeleted: 'Delete' });
      await reconcile(namespace);
      await deleteSet(namespace, 'Orphan');
      expect(await tools.owners(namespace)).toEqual({ 'data-db-0': [] });
      await world.remove('Pod', namespace, 'db-0');
      await eventually(async () => expect(await world.list('Pod', namespace)).toEqual([]));
      expect((await collect(namespace)).actions).toEqual([]);

      await reconcile(namespace);
      const [revision] = await world.list('ControllerRevision', namespace);
      await world.remove('ControllerRevision', namespace, revision.metadata.name);
      expect((await collect(namespace)).actions).toEqual([]);
    },
  );

  test.concurrent(
    "is seen although another set adopts the revisions, and does not shield that set's claims",
    async () => {
      const namespace = await muted(whenDeleted);
      await createSet(namespace);
      await reconcile(namespace);
      await deleteSet(namespace, 'Orphan');
      await world.remove('Pod', namespace, 'db-0');
      const [volume] = await createSet(namespace, { labels: { app: 'db' } }, 'heir');
      await eventually(async () => {
        const revisions = await world.list('ControllerRevision', namespace);
        expect(revisions.map(({ metadata }) => metadata.ownerReferences?.[0].name)).toEqual([
          'heir',
        ]);
      });
      await reconcile(namespace);
      await deleteSet(namespace, 'Background', 'heir');
      await eventually(async () => expect(await world.list('Pod', namespace)).toEqual([]));
      await collect(namespace);
      await expectDisk(volume, 'Released/Retain');
      expect(await claimNames(namespace)).toEqual(['data-db-0']);
    },
  );
});

test.concurrent(
  'a restored backup does not inherit the records of the claim that it copies',
  async () => {
    const namespace = await muted({ 'collect-claims': 'when-deleted' });
    await createSet(namespace);
    await reconcile(namespace);
    await deleteSet(namespace);
    await collect(namespace);
    const records = Object.entries(
      (await world.get(PVC, namespace, 'data-db-0')).metadata.annotations,
    ).filter(([key]) => key.startsWith('state.'));
    expect(records).toHaveLength(2);

    const copy = await muted(whenDeleted);
    await createClaim(copy, 'data-db-0', { annotations: Object.fromEntries(records) });
    expect((await collect(copy, { now: later(30 * day) })).actions).toEqual([]);
  },
);

test.concurrent(
  "an operator's claims are only reported, unless the claim or the configuration says so",
  async () => {
    const namespace = await muted(whenDeleted);
    for (const [kind, name] of [
      ['ConfigMap', 'db'],
      ['Secret', 'listed'],
    ]) {
      const { uid } = (
        await world.create({ apiVersion: 'v1', kind, metadata: { name, namespace } })
      ).metadata;
      await createSet(namespace, {}, name);
      await world.patch('StatefulSet', namespace, name, {
        metadata: { ownerReferences: [{ apiVersion: 'v1', kind, name, uid, controller: true }] },
      });
      await reconcile(namespace);
      await deleteSet(namespace, 'Background', name);
    }
    await collect(namespace);
    await eventually(async () => expect(await claimNames(namespace)).toEqual(['data-db-0']));
    const { findings } = await collect(namespace);
    expect(findings).toMatchObject([
      { reason: 'ClaimDeleted', object: { name: 'data-listed-0' } },
      {
        reason: 'OrphanedClaim',
        object: { name: 'data-db-0' },
        message: expect.stringContaining('belongs to a ConfigMap, which'),
      },
    ]);

    expect(findings[1].fix).toBeUndefined();
    await world.annotate(PVC, namespace, 'data-db-0', { 'collect-claims': 'when-deleted' });
    expect(reasonsOf((await collect(namespace)).actions)).toContain('ClaimQuarantined');
  },
);

test.concurrent(
  'a live disabled beats what was recorded, and a pause on the set outlives it',
  async () => {
    const namespace = await muted({});
    await Promise.all([
      createSet(namespace, { settings: whenDeleted }),
      createSet(namespace, { settings: whenDeleted }, 'paused'),
    ]);
    await reconcile(namespace);
    await world.annotate('StatefulSet', namespace, 'paused', { paused: 'enabled' });
    expect([
      ...(await reconcile(namespace)).actions,
      ...(await collect(namespace)).actions,
    ]).toEqual([]);
    await Promise.all([deleteSet(namespace), deleteSet(namespace, 'Background', 'paused')]);

    await world.annotate('Namespace', '', namespace, { 'collect-claims': 'disabled' });
    expect((await collect(namespace)).actions).toEqual([]);
    await world.annotate('Namespace', '', namespace, { 'collect-claims': null });
    await collect(namespace);
    await eventually(async () => expect(await claimNames(namespace)).toEqual(['data-paused-0']));
  },
);

test('no function has logged an error', () => expect(world.errors).toEqual([]));
