import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { choreNames } from '../../events/routing.ts';
import { relabel } from '../../functions/relabel/chore.ts';
import { giveUpLease } from '../../infra/cli/operations/relabel/run.ts';
import { findTools } from '../../infra/sandbox/tools/find-tools.ts';
import { originOf } from '../../functions/shared/storage/claim/origin.ts';
import { commandPath, run, start } from '../support/command.ts';
import { eventually } from '../support/eventually.ts';
import { statefulSet, workload } from '../support/manifests.ts';
import {
  changes,
  messagesOf,
  endpointsOf,
  networkPolicy,
  newLabels,
  oldLabels,
  ownerOf,
  relabelScene,
  service,
  watchInvariant,
} from '../support/relabel.ts';
import { useWorld } from '../support/world.ts';

/** The function is woken only for these journals, so that a test can play the other workers. */
const forFunction = new Set<string>();

const world = useWorld({
  config: { chores: choreNames },
  intercept(chore, { detail }, deliver) {
    const { name } = 'objects' in detail ? detail.objects[0] : detail.object;
    if (chore !== 'relabel' || forFunction.has(name)) deliver();
  },
});

const selectorOf = async (scene) => (await scene.get()).spec.selector.matchLabels;
const finished = (scene) => eventually(async () => expect(await scene.journal()).toBeUndefined());

test.concurrent(
  'a Helm upgrade that renames a label fails before the relabel and passes after it, twice',
  async () => {
    const { helm } = await findTools(['helm']);
    const namespace = await world.namespace({}, { mute: true });
    const chart = join(world.sandbox.directory, 'chart');
    const env = { KUBECONFIG: world.sandbox.kubeconfig, HOME: world.sandbox.directory };
    const labels = { '{{ .Values.key }}': 'web' };
    const dbLabels = { '{{ .Values.key }}': 'db' };
    const image = '{{ .Values.image }}';
    const rule = { labelSelector: { matchLabels: labels }, topologyKey: 'kubernetes.io/hostname' };
    const affinity = {
      podAntiAffinity: {
        preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 1, podAffinityTerm: rule }],
      },
    };
    const db = statefulSet(namespace, 'db', { labels: dbLabels, pod: { image } });
    db.spec.volumeClaimTemplates[0].metadata.labels = dbLabels;
    const objects = [
      workload('Deployment', namespace, 'web', { labels, pod: { image, affinity } }),
      db,
      service(namespace, 'web', labels),
    ];
    mkdirSync(join(chart, 'templates'), { recursive: true });
    writeFileSync(join(chart, 'Chart.yaml'), 'apiVersion: v2\nname: shop\nversion: 1.0.0\n');
    for (const [index, object] of objects.entries())
      writeFileSync(
        join(chart, `templates/${index}.yaml`),
        stringify(object, { aliasDuplicateObjects: false }),
      );
    const withValues = (verb, key, tag) =>
      run(
        helm,
        [
          ...verb,
          'shop',
          chart,
          '-n',
          namespace,
          '--set',
          `key=${key},image=127.0.0.1:1/app:${tag}`,
        ],
        { env },
      );
    const upgrade = (key, tag) => withValues(['upgrade', '--install'], key, tag);
    const bothReady = () =>
      Promise.all([
        world.ready('Deployment', namespace, 'web'),
        world.ready('StatefulSet', namespace, 'db'),
      ]);

    expect(await upgrade('app', 1)).toMatchObject({ code: 0 });
    await bothReady();
    expect(await upgrade('name', 1)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('field is immutable'),
    });
    // The failed upgrade has changed the Service already. Going back gives it its endpoints again.
    expect(await upgrade('app', 1)).toMatchObject({ code: 0 });
    await endpointsOf(world, namespace, 'web', 1);
    const violations = await watchInvariant(world, namespace);

    const { stdout: input } = await withValues(['template'], 'name', 1);
    const refused = await world.cli(['relabel', '-f', '-'], { input });
    expect(refused).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('Nothing was changed'),
    });
    expect((await bothReady())[1].spec.selector.matchLabels).toEqual({ app: 'db' });
    const result = await world.cli(['relabel', '-f', '-', '--update-dependents'], { input });
    expect([result.code, result.stdout.match(/no pod was restarted/g)?.length]).toEqual([0, 2]);
    expect(result.stderr).toMatch(/Deleting Deployment .*web. Its pods keep running/);
    for (const object of [...(await bothReady()), await world.get('Service', namespace, 'web')]) {
      expect(
        object.metadata.managedFields
          .filter(({ subresource }) => !subresource)
          .map(({ manager }) => manager),
      ).toEqual(['helm']);
    }
    expect(await upgrade('name', 1)).toMatchObject({ code: 0 });
    await bothReady();
    expect(await violations()).toEqual([]);

    expect(await upgrade('name', 2)).toMatchObject({ code: 0 });
    for (const { spec } of await bothReady())
      expect(spec.template.spec.containers[0].image).toBe('127.0.0.1:1/app:2');
  },
);

test.concurrent(
  'the command refuses for a Service, shows its plan, and relabels once although run twice at once',
  async () => {
    const scene = await relabelScene(world, 'Deployment');
    await world.create(service(scene.namespace, 'front', oldLabels));
    await endpointsOf(world, scene.namespace, 'front', 2);
    const before = await scene.state();
    const violations = await watchInvariant(world, scene.namespace);

    const refused = await scene.cli(changes);
    expect(refused).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(
        /front \(app=web,track=blue\) would lose.*--update-dependents/s,
      ),
    });
    const rehearsed = await scene.cli([
      ...changes,
      '--update-dependents',
      '--dry-run',
      '-o',
      'json',
    ]);
    const { actions, journal } = JSON.parse(rehearsed.stdout);
    expect(actions).toContainEqual(
      expect.objectContaining({
        chore: 'relabel',
        dryRun: true,
        message: expect.stringMatching(/^Move Service/),
      }),
    );
    expect(journal.plan.workload.after.spec.selector.matchLabels).toEqual(newLabels);
    expect(await scene.state()).toEqual(before);
    expect(await scene.journal()).toBeUndefined();

    const both = await Promise.all(
      [1, 2].map(() => scene.cli([...changes, '--update-dependents'])),
    );
    expect(both).toMatchObject([{ code: 0 }, { code: 0 }]);
    expect(both.filter(({ stdout }) => stdout.includes('Relabelled'))).toHaveLength(1);
    expect(await selectorOf(scene)).toEqual(newLabels);
    expect(await violations()).toEqual([]);
  },
);

test.concurrent(
  'the same command finishes a relabel whose workload is gone, and another is turned away',
  async () => {
    const scene = await relabelScene(world, 'Deployment');
    await world.create(
      networkPolicy(scene.namespace, 'web', { podSelector: { matchLabels: oldLabels } }),
    );
    const violations = await watchInvariant(world, scene.namespace);
    // The long delay holds the command at a moment when the workload does not exist.
    const words = [
      'relabel',
      'deploy/web',
      ...changes,
      '-n',
      scene.namespace,
      '--update-dependents',
    ];
    const env = { KUBECONFIG: world.sandbox.kubeconfig };
    const first = start(process.execPath, [commandPath, ...words, '--policy-delay', '2s'], { env });
    await eventually(async () => expect(await scene.get()).toBeUndefined());
    first.child.kill('SIGINT');
    expect(await first.done).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('Interrupted. Run the command again'),
    });
    expect((await scene.journal()).progress.lease).toBeUndefined();

    expect(await scene.cli(['other=label'])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('another relabel unfinished'),
    });
    expect(await world.cli(words)).toMatchObject({ code: 0 });
    expect(await selectorOf(scene)).toEqual(newLabels);
    expect(await violations()).toEqual([]);
  },
);

test.concurrent('--abort brings back a workload that is gone', async () => {
  const scene = await relabelScene(world, 'DaemonSet');
  const before = await scene.state();
  await scene.begin();
  await scene.workUpTo('create');
  await giveUpLease(world.admin, scene.key, 'test');

  expect(await scene.cli(['--abort'])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('RelabelRolledBack'),
  });
  expect(await scene.state()).toEqual(before);
});

test.concurrent(
  'the function finishes a detached relabel, while the claim chores keep out and origin records follow',
  async () => {
    const settings = { 'collect-claims': 'when-deleted', grace: '1s' };
    const scene = await relabelScene(world, 'StatefulSet', { settings, mute: false });
    const claims = () => world.list('PersistentVolumeClaim', scene.namespace);
    await world.create(service(scene.namespace, 'web', oldLabels));
    await eventually(async () => expect((await claims()).filter(originOf)).toHaveLength(2));
    const violations = await watchInvariant(world, scene.namespace);

    forFunction.add(scene.key.name);
    expect(await scene.cli([...changes, '--update-dependents', '--detach'])).toMatchObject({
      code: 0,
    });
    await finished(scene);

    const { metadata } = await scene.ready();
    for (const claim of await claims()) {
      expect(claim.metadata).toMatchObject({
        labels: newLabels,
        ownerReferences: [{ uid: metadata.uid }],
      });
      expect(originOf(claim).set.uid).toBe(metadata.uid);
    }
    expect(await violations()).toEqual([]);
    expect(
      world.outcomes(scene.namespace).filter(({ chore }) => chore === 'relabel'),
    ).toMatchObject([{ reason: 'Relabelled' }]);
  },
);

test.concurrent(
  'the function takes over an abandoned journal, and leaves a Secret that the workload owned to the command',
  async () => {
    const scene = await relabelScene(world, 'ReplicationController');
    const { namespace, key } = scene;
    await world.create({
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { name: 'key', namespace, ownerReferences: [ownerOf(await scene.get())] },
    });
    await scene.begin();
    await scene.workUpTo('create');
    expect(await world.run(relabel, key)).toMatchObject({ actions: [], againAt: expect.any(Date) });

    const now = () => new Date(Date.now() + 21_000);
    await eventually(async () =>
      expect(messagesOf(await world.run(relabel, { ...key }, { now }))).toContain('owns Secret'),
    );
    const { metadata, spec } = await scene.ready();
    expect(spec.selector).toEqual(newLabels);

    await scene.work();
    expect((await world.get('Secret', namespace, 'key')).metadata.ownerReferences).toMatchObject([
      { uid: metadata.uid },
    ]);
  },
);

test.concurrent(
  'a workload that someone else creates meanwhile stops the relabel, until it is forgotten',
  async () => {
    const scene = await relabelScene(world, 'Deployment');
    const pods = await world.list('Pod', scene.namespace);
    await scene.begin();
    await scene.workUpTo('create');
    const theirs = await world.create(
      workload('Deployment', scene.namespace, 'web', { labels: { theirs: 'yes' } }),
    );

    const stopped = await scene.work();
    expect(stopped.ending).toBe('stopped');
    expect(messagesOf(stopped)).toMatch(/someone else created Deployment .*--forget/);
    expect((await scene.work({ order: 'abort' })).ending).toBe('stopped');

    expect(await scene.cli(['--forget'])).toMatchObject({ code: 0 });
    expect((await scene.get()).metadata.uid).toBe(theirs.metadata.uid);
    for (const { metadata } of pods) {
      const left = (await world.get('Pod', scene.namespace, metadata.name)).metadata;
      expect([left.uid, left.ownerReferences]).toEqual([metadata.uid, undefined]);
    }
  },
);

test.concurrent(
  'a workload that is changed or deleted after the plan is left as its user wants it',
  async () => {
    const scene = await relabelScene(world, 'ReplicaSet');
    await scene.begin();
    await scene.workUpTo('remove');
    await world.patch('ReplicaSet', scene.namespace, 'web', { spec: { replicas: 3 } });
    expect(messagesOf(await scene.work())).toContain('it was changed meanwhile');
    expect((await scene.ready()).spec).toMatchObject({
      replicas: 3,
      selector: { matchLabels: oldLabels },
    });
    expect(JSON.stringify(await scene.state())).not.toMatch(/kubetender|Namespace/);

    await scene.begin();
    await world.remove('ReplicaSet', scene.namespace, 'web');
    expect(messagesOf(await scene.work())).toContain('someone deleted it');
    expect(await scene.get()).toBeUndefined();
  },
);

test.concurrent('a rollback does not undo a change to the new workload', async () => {
  const scene = await relabelScene(world, 'StatefulSet');
  await scene.begin();
  await scene.workUpTo('release');
  await world.patch('StatefulSet', scene.namespace, 'web', { spec: { replicas: 3 } });

  expect(await scene.work({ order: 'abort' })).toMatchObject({
    ending: 'closed',
    findings: [{ reason: 'RelabelGivenUp' }],
  });
  expect((await scene.ready()).spec).toMatchObject({
    replicas: 3,
    selector: { matchLabels: newLabels },
    persistentVolumeClaimRetentionPolicy: { whenDeleted: 'Delete' },
  });
});

test.concurrent('a journal of an unknown version leads to no write', async () => {
  const scene = await relabelScene(world, 'ReplicaSet', { replicas: 0 });
  const { plan } = await scene.begin();
  await world.patch('ConfigMap', 'kubetender', scene.key.name, {
    data: { 'plan.json': JSON.stringify({ ...plan, version: 2 }) },
  });
  expect(await world.run(relabel, scene.key)).toMatchObject({
    actions: [],
    findings: [{ reason: 'UnreadableRecord' }],
  });
});

test.concurrent('a blue-green switch hands a Service from one Deployment to another', async () => {
  const blue = await relabelScene(world, 'Deployment', { labels: { app: 'web' }, replicas: 1 });
  const { namespace } = blue;
  const relabelled = async (...words) =>
    expect(await world.cli(['relabel', ...words, '-n', namespace])).toMatchObject({ code: 0 });
  await blue.begin(['track=blue'], { joinSelector: true });
  await blue.work();
  await blue.begin(['live=yes']);
  await blue.work();
  await world.create(service(namespace, 'web', { app: 'web', live: 'yes' }));
  await world.create(
    workload('Deployment', namespace, 'web-green', { labels: { app: 'web', track: 'green' } }),
  );
  await world.ready('Deployment', namespace, 'web-green');
  await endpointsOf(world, namespace, 'web', 1);
  const violations = await watchInvariant(world, namespace);

  await relabelled('deploy/web-green', 'live=yes', '--leave-dependents');
  await relabelled('deploy/web', 'live-', '--leave-dependents');

  expect(await endpointsOf(world, namespace, 'web', 1)).toEqual([
    expect.stringMatching(/^web-green-/),
  ]);
  expect(await violations()).toEqual([]);
});

test.concurrent(
  'admit does not pin a workload that is created again, for that would restart it',
  async () => {
    await world.sandbox.pushImage('admitted:1');
    const image = `${world.sandbox.registry}/admitted:1`;
    const scene = await relabelScene(world, 'Deployment', { replicas: 1, pod: { image } });
    const { namespace } = scene;
    await world.patch('Namespace', '', namespace, {
      metadata: {
        labels: { 'kubetender.io/admission': 'enabled' },
        annotations: { 'kubetender.io/pin-images': 'on-admission' },
      },
    });
    await eventually(async () => {
      const object = workload('Deployment', namespace, 'other', { pod: { image } });
      const { spec } = await world.admitted(object);
      expect(spec.template.spec.containers[0].image).toContain('@sha256:');
    });
    const violations = await watchInvariant(world, namespace);

    await scene.begin();
    await scene.work();

    expect((await scene.ready()).spec.template.spec.containers[0].image).toBe(image);
    expect(await violations()).toEqual([]);
  },
);

test.concurrent('monitors that would lose their targets are named', async () => {
  const scene = await relabelScene(world, 'Deployment', { replicas: 0 });
  const { namespace } = scene;
  const group = 'monitoring.coreos.com';
  const apply = (object) => world.kubectl(['apply', '-f', '-'], JSON.stringify(object));
  for (const kind of ['PodMonitor', 'ServiceMonitor']) {
    const plural = `${kind.toLowerCase()}s`;
    const schema = {
      openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true },
    };
    const versions = [{ name: 'v1', served: true, storage: true, schema }];
    await apply({
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: `${plural}.${group}` },
      spec: { group, scope: 'Namespaced', names: { kind, plural }, versions },
    });
  }
  const front = service(namespace, 'front', oldLabels);
  await world.create({ ...front, metadata: { ...front.metadata, labels: { app: 'web' } } });
  for (const [kind, name, home, matchLabels, namespaceSelector] of [
    ['PodMonitor', 'by-app', 'default', { app: 'web' }, { matchNames: [namespace] }],
    ['PodMonitor', 'elsewhere', 'default', { app: 'web' }],
    ['PodMonitor', 'of-all', namespace, {}],
    ['ServiceMonitor', 'of-front', namespace, { app: 'web' }],
  ]) {
    const spec = { selector: { matchLabels }, namespaceSelector };
    const metadata = { name, namespace: home };
    await eventually(() => apply({ apiVersion: `${group}/v1`, kind, metadata, spec }));
  }
  async function named(words, input?) {
    const { stdout } = await scene.cli([...words, '--dry-run', '-o', 'json'], { input });
    return JSON.parse(stdout)
      .findings.filter(({ reason }) => reason === 'MonitorLosesTargets')
      .map(({ object }) => object.name);
  }

  expect(await named([...changes, '--update-dependents'])).toEqual(['by-app']);
  expect(await named([...changes, '--leave-dependents'])).toEqual(['by-app', 'of-front']);
  const release = [workload('Deployment', namespace, 'web', { labels: newLabels }), front];
  const input = release.map((object) => stringify(object)).join('---\n');
  expect(await named(['-f', '-', '--update-dependents'], input)).toEqual(['by-app', 'of-front']);
});
