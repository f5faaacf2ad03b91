import { parseConfig } from '../../events/config/config.ts';
import { placePods } from '../../functions/place-pods/chore.ts';
import { evaluate } from '../../functions/shared/chores/chore.ts';
import { podKnobs } from '../../infra/sandbox/kubelet.ts';
import { eventually } from '../support/eventually.ts';
import { killedAfter, wasKilled } from '../support/killed.ts';
import { pod, podSpec, workload } from '../support/manifests.ts';
import { host, onePerNode, required, zone } from '../support/placement.ts';
import { reasonsOf, runsOf } from '../support/runs.ts';
import { useWorld } from '../support/world.ts';

const world = useWorld({ nodes: 3, config: { rollouts: { perCluster: 100 } } });

const admission = { labels: { 'kubetender.io/admission': 'enabled' } };
const { muted, get, ready, patch, run, start, settle } = runsOf(world, placePods);
const annotate = (key, values) => world.annotate(key.kind, key.namespace, key.name, values);
const podSpecOf = async (key) => (await get(key)).spec.template.spec;
const survey = (key) =>
  evaluate(placePods, key, world.admin, { config: world.config, now: new Date(), survey: true });
const roll = (key) => patch(key, { spec: { template: { metadata: { annotations: { v: '2' } } } } });
const apply = (manifest, ...flags) =>
  world.kubectl(['apply', '-f', '-', ...flags], JSON.stringify(manifest));

const nodesOf = async (namespace) =>
  (await world.list('Pod', namespace))
    .filter(({ metadata }) => !metadata.deletionTimestamp)
    .map(({ spec }) => spec.nodeName);

const unschedulable = (namespace) =>
  eventually(async () => {
    const conditions = (await world.list('Pod', namespace)).flatMap(
      ({ status }) => status.conditions ?? [],
    );
    expect(reasonsOf(conditions)).toContain('Unschedulable');
  });

const tenant = (namespace, name, labels, options = {}) =>
  workload('Deployment', namespace, name, { labels: { app: name, ...labels }, ...options });

// The API server takes up a new webhook in its own time, and until then lets writes through.
beforeAll(async () => {
  const namespace = await world.namespace({ colocate: `app@${host}` }, admission);
  const object = workload('Deployment', namespace, 'probe');
  await eventually(async () => {
    const { spec } = await world.admitted(object);
    expect(spec.template.spec.affinity).toBeDefined();
  });
});

describe('at admission', () => {
  test.concurrent('tenants end up together and apart, across namespaces', async () => {
    const settings = { colocate: `tenant@${host}`, isolate: `tenant@${host}` };
    const tenants = ['red', 'green', 'blue'];
    const namespaces = await Promise.all(tenants.map(() => world.namespace(settings, admission)));
    await Promise.all(
      namespaces.flatMap((namespace, index) =>
        ['api', 'worker'].map((name) =>
          start(tenant(namespace, name, { tenant: tenants[index] }, { replicas: 2 })),
        ),
      ),
    );
    const nodes = await Promise.all(namespaces.map(nodesOf));
    expect(nodes.map((some) => [some.length, new Set(some).size])).toEqual(Array(3).fill([4, 1]));
    expect(new Set(nodes.flat()).size).toBe(3);
    expect(await world.list('ReplicaSet', namespaces[0])).toHaveLength(2);

    // Every node now has a tenant: a fourth finds none, and a pod without the label any.
    const late = await world.namespace(settings, admission);
    await start(workload('Deployment', late, 'shared'));
    const fourth = pod(late, 'fourth');
    await world.create({ ...fourth, metadata: { ...fourth.metadata, labels: { tenant: 'grey' } } });
    await unschedulable(late);
    await eventually(() => {
      // Two workers may each announce a finding, which is delivered at least once.
      const distinct = new Map(world.outcomes(late).map((one) => [one.message, one]));
      expect(reasonsOf([...distinct.values()])).toEqual(Array(2).fill('PlacementLabelMissing'));
    });
  });

  test.concurrent(
    "a Job's pods stay together by a label that only its controller adds",
    async () => {
      const colocate = `batch.kubernetes.io/job-name@${host}`;
      const namespace = await world.namespace({ colocate }, admission);
      const spec = { parallelism: 4, template: { spec: podSpec({ restartPolicy: 'Never' }) } };
      await world.create({
        apiVersion: 'batch/v1',
        kind: 'Job',
        metadata: { name: 'sum', namespace },
        spec,
      });
      await eventually(async () => {
        const nodes = await nodesOf(namespace);
        expect(nodes).toEqual(Array(4).fill(nodes[0] ?? 'a node'));
      });
    },
  );

  test.concurrent('three replicas on three nodes finish a rolling update', async () => {
    const namespace = await world.namespace({ 'place-pods': 'per-revision' }, admission);
    const key = await start(workload('Deployment', namespace, 'web', onePerNode('web')));
    await roll(key);
    await ready(key);
    expect((await nodesOf(namespace)).sort()).toEqual(['node-1', 'node-2', 'node-3']);
    expect(await world.list('ReplicaSet', namespace)).toHaveLength(2);
    expect((await survey(key)).findings).toEqual([]);
  });

  test.concurrent.each([
    ['kubectl apply', ['apply']],
    ['a server-side apply', ['apply', '--server-side']],
    ['kubectl replace', ['replace']],
  ])('%s of the unchanged manifest causes no rollout', async (_, verb) => {
    const settings = { 'place-pods': 'per-revision', colocate: `app@kubernetes.io/os` };
    const namespace = await world.namespace(settings, { ...admission, mute: true });
    const manifest = workload('Deployment', namespace, 'web', onePerNode('web'));
    await apply(manifest, ...verb.slice(1));
    const key = { kind: 'Deployment', namespace, name: 'web' };
    const before = (await ready(key)).spec.template;
    expect(before.spec.affinity.podAffinity).toBeDefined();

    // New settings are the chore's to bring in, under its no-harm rules.
    for (const change of [{}, { isolate: `crew@${host}`, colocate: null }]) {
      await world.annotate('Namespace', '', namespace, change);
      await world.kubectl([...verb, '-f', '-'], JSON.stringify(manifest));
      expect((await get(key)).spec.template).toEqual(before);
    }
    await settle(key);
    expect((await podSpecOf(key)).affinity.podAffinity).toBeUndefined();
  });
});

describe('the chore', () => {
  test.concurrent("adds its terms beside the user's, and later removes only its own", async () => {
    const namespace = await world.namespace();
    const own = { labelSelector: { matchLabels: { app: 'other' } }, topologyKey: host };
    const options = { pod: { affinity: { podAntiAffinity: { [required]: [own] } } } };
    const key = await start(tenant(namespace, 'web', { team: 'a' }, options));
    const before = await podSpecOf(key);

    await world.annotate('Namespace', '', namespace, {
      colocate: `team@${zone}`,
      isolate: `team@${host}`,
    });
    await eventually(async () => {
      expect((await podSpecOf(key)).affinity).toMatchObject({
        podAffinity: { [required]: [{ matchLabelKeys: ['team'], topologyKey: zone }] },
        podAntiAffinity: { [required]: [own, { mismatchLabelKeys: ['team'] }] },
      });
    });
    await ready(key);

    await world.annotate('Namespace', '', namespace, { colocate: null, isolate: null });
    await eventually(async () => expect(await podSpecOf(key)).toEqual(before));
    expect(JSON.stringify((await get(key)).metadata.annotations)).not.toContain('kubetender');
  });

  test.concurrent.each(['DaemonSet', 'CronJob'])('places the pods of a %s', async (kind) => {
    const namespace = await muted({ colocate: 'app@kubernetes.io/os' });
    const template = {
      metadata: { labels: { app: 'web' } },
      spec: podSpec({ restartPolicy: 'Never' }),
    };
    const cronJob = {
      apiVersion: 'batch/v1',
      kind,
      metadata: { name: 'web', namespace },
      spec: { schedule: '0 0 1 1 *', suspend: true, jobTemplate: { spec: { template } } },
    };
    await world.create(kind === 'CronJob' ? cronJob : workload(kind, namespace, 'web'));
    await settle({ kind, namespace, name: 'web' });
    if (kind === 'CronJob')
      await world.kubectl(['create', 'job', 'once', '--from=cronjob/web', '-n', namespace]);
    const merged = { matchExpressions: [{ key: 'app', operator: 'In', values: ['web'] }] };
    const placed = {
      spec: { affinity: { podAffinity: { [required]: [{ labelSelector: merged }] } } },
      status: { phase: 'Running' },
    };
    await eventually(async () =>
      expect(await world.list('Pod', namespace)).toMatchObject(
        Array(kind === 'CronJob' ? 1 : 3).fill(placed),
      ),
    );
  });

  test.concurrent('per-revision leaves a spread even after a rolling update', async () => {
    const labelSelector = { matchLabels: { app: 'web' } };
    const spread = {
      maxSkew: 1,
      topologyKey: zone,
      whenUnsatisfiable: 'DoNotSchedule',
      labelSelector,
    };
    const options = { replicas: 6, pod: { topologySpreadConstraints: [spread] } };
    const namespace = await muted({ 'place-pods': 'per-revision' });
    const key = await start(workload('Deployment', namespace, 'web', options));
    expect(reasonsOf((await settle(key)).actions)).toContain('PlacementChanged');
    expect((await podSpecOf(key)).topologySpreadConstraints).toEqual([
      { ...spread, matchLabelKeys: ['pod-template-hash'] },
    ]);
    expect((await nodesOf(namespace)).sort().join('').replace(/\D/g, '')).toBe('112233');
    expect((await run(key)).actions).toEqual([]);
  });

  test.concurrent(
    'starts no rollout that would block, and the survey is right about it',
    async () => {
      const namespace = await world.namespace({}, { ...admission, mute: true });
      const key = await start(workload('Deployment', namespace, 'web', onePerNode('web')));
      const before = await podSpecOf(key);
      const [finding] = (await survey(key)).findings;
      expect(finding.reason).toBe('RolloutBlocked');

      await annotate(key, { 'place-pods': 'per-revision' });
      const { findings } = await settle(key);
      expect(reasonsOf(findings)).toEqual(['PlacementDeferred', 'RolloutBlocked']);

      await roll(key);
      expect(await podSpecOf(key)).toEqual(before);
      await unschedulable(namespace);
      await world.kubectl(finding.fix.slice(1));
      await ready(key);
      await annotate(key, { 'place-pods': null });
      expect((await survey(key)).findings).toEqual([]);
    },
  );

  test.concurrent('scopes three replicas on three nodes by way of Recreate', async () => {
    const options = { ...onePerNode('web'), spec: { strategy: { type: 'Recreate' } } };
    const namespace = await muted({ 'place-pods': 'per-revision' });
    const key = await start(workload('Deployment', namespace, 'web', options));
    await settle(key);
    await patch(key, { spec: { strategy: { type: 'RollingUpdate' } } });
    await roll(key);
    await ready(key);
    expect(await world.list('ReplicaSet', namespace)).toHaveLength(3);
  });

  test.concurrent('does not isolate a set whose every node has another tenant', async () => {
    const labels = { app: 'agent', customer: 'a' };
    await start(workload('DaemonSet', await muted(), 'agent', { labels }));
    const namespace = await muted({ isolate: `customer@${host}` });
    const options = { labels: { app: 'db', customer: 'b' } };
    const key = await start(workload('StatefulSet', namespace, 'db', options));
    expect(reasonsOf((await settle(key)).findings)).toContain('RolloutBlocked');
    expect((await podSpecOf(key)).affinity).toBeUndefined();
  });

  test.concurrent(
    'takes off a term that keeps pods pending, although they are unhealthy',
    async () => {
      const namespace = await muted({ colocate: 'app@example.com/rack' });
      const key = await start(workload('Deployment', namespace, 'web', { replicas: 0 }));
      await settle(key);
      await patch(key, { spec: { replicas: 1 } });
      await unschedulable(namespace);
      await annotate(key, { colocate: 'disabled' });
      await settle(key);
      expect((await ready(key)).spec.template.spec.affinity).toBeUndefined();
    },
  );

  test.concurrent(
    'restarts only as many as there are slots, and none that is unhealthy',
    async () => {
      const namespace = await muted({ colocate: `app@${zone}` });
      const config = parseConfig({ rollouts: { perNamespace: 1, perCluster: 100 } });
      // The first run is killed before it can see its rollout end, so it keeps its slot.
      const slow = await start(workload('Deployment', namespace, 'slow'));
      const next = await start(workload('Deployment', namespace, 'next'));
      const podAnnotations = { [podKnobs.neverReady]: 'true' };
      await world.create(workload('Deployment', namespace, 'sick', { podAnnotations }));
      const sick = { ...slow, name: 'sick' };
      expect(await run(sick, { config })).toMatchObject({
        actions: [],
        findings: [{ reason: 'PlacementDeferred' }],
      });

      await wasKilled(
        run(slow, { config, cluster: killedAfter(world.clusterFor('place-pods'), 3) }),
      );
      expect((await podSpecOf(slow)).affinity).toBeDefined();
      expect(await run(next, { config })).toMatchObject({ actions: [], againAt: expect.any(Date) });
      await settle(slow, { config });
      await settle(next, { config });
      expect((await podSpecOf(next)).affinity).toBeDefined();
    },
  );

  test.concurrent(
    "a server-side apply can still change, and remove, the user's terms",
    async () => {
      const namespace = await muted({ 'place-pods': 'per-revision' });
      const key = { kind: 'Deployment', namespace, name: 'web' };
      const manifest = (pod) => workload('Deployment', namespace, 'web', { pod });
      for (const topologyKey of [host, zone]) {
        await apply(manifest(onePerNode('web', topologyKey).pod), '--server-side');
        await ready(key);
        await patch(key, { spec: { strategy: { type: 'Recreate', rollingUpdate: null } } });
        await settle(key);
        expect((await podSpecOf(key)).affinity.podAntiAffinity[required]).toMatchObject([
          { topologyKey, matchLabelKeys: ['pod-template-hash'] },
        ]);
      }
      await apply(manifest({}), '--server-side');
      expect((await podSpecOf(key)).affinity?.podAntiAffinity?.[required]).toBeUndefined();
    },
  );

  test.concurrent('stops after three reverts', async () => {
    const namespace = await muted({ colocate: `app@${zone}` });
    const key = await start(workload('ReplicaSet', namespace, 'web'));
    for (let revert = 0; revert < 3; revert++) {
      expect(reasonsOf((await settle(key)).actions)).toContain('PlacementChanged');
      await patch(key, {
        metadata: { annotations: null },
        spec: { template: { spec: { affinity: null } } },
      });
    }
    expect(await settle(key)).toMatchObject({
      actions: [],
      findings: [{ reason: 'WriteReverted' }],
    });
  });

  test.concurrent.each([{ isolate: `app@${host}` }, { 'place-pods': 'per-revision' }])(
    'says so, once, when the server drops the fields of %j',
    async (settings) => {
      const options = { ...onePerNode('old'), replicas: 0 };
      const key = await start(workload('Deployment', await muted(settings), 'old', options));
      const before = await podSpecOf(key);
      const real = world.clusterFor('place-pods');
      const drop = (field, value) => (/^(mis)?matchLabelKeys$/.test(field) ? undefined : value);
      const write = (one) => real.write(JSON.parse(JSON.stringify(one, drop)));
      const cluster = { ...real, write };

      await settle(key, { cluster });
      expect(await podSpecOf(key)).toEqual(before);
      expect(await settle(key, { cluster })).toMatchObject({
        actions: [],
        findings: [{ reason: 'PlacementUnsupported' }],
      });
      const announced = reasonsOf(world.outcomes(key.namespace));
      expect(announced.filter((reason) => reason === 'PlacementUnsupported')).toHaveLength(1);
    },
  );

  test.concurrent('the survey reports a pod whose label changed after it was merged', async () => {
    const namespace = await muted({ colocate: `shift@${zone}` });
    const manifest = workload('Deployment', namespace, 'web', { replicas: 2 });
    manifest.spec.template.metadata.labels = { app: 'web', shift: 'day' };
    const key = await start(manifest);
    await settle(key);
    expect((await survey(key)).findings).toEqual([]);

    const pods = await world.list('Pod', namespace);
    const { name } = pods.find(({ spec }) => spec.affinity).metadata;
    await world.patch('Pod', namespace, name, { metadata: { labels: { shift: 'night' } } });
    expect((await survey(key)).findings).toMatchObject([
      {
        reason: 'StaleAffinity',
        object: { name },
        message: expect.stringContaining('shift was day and is now night'),
      },
    ]);
  });
});

// Alone and last, because an autoscaler concerns the whole cluster.
test('scan raises RolloutBlocked, which an autoscaler turns into advice', async () => {
  const namespace = await muted();
  const key = await start(workload('Deployment', namespace, 'web', onePerNode('web')));
  async function scanned() {
    const { stdout } = await world.cli(['scan', '-n', namespace, '-o', 'json']);
    return JSON.parse(stdout).findings.filter(({ chore }) => chore === 'place-pods');
  }
  expect(await scanned()).toMatchObject([{ reason: 'RolloutBlocked', severity: 'warning' }]);

  const metadata = { name: 'cluster-autoscaler-status', namespace: 'kube-system' };
  await world.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata });
  expect(await scanned()).toMatchObject([{ reason: 'RolloutBlocked', severity: 'info' }]);
  await annotate(key, { 'place-pods': 'per-revision' });
  expect(reasonsOf((await run(key)).actions)).toContain('PlacementChanged');
});
