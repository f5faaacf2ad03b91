import { once } from 'node:events';
import { createServer } from 'node:https';
import { json } from 'node:stream/consumers';
import { selfSignedCertificate } from '../../infra/host/certificate.ts';
import { createCluster } from '../../functions/shared/kubernetes/cluster.ts';
import { eventually } from '../support/eventually.ts';
import { pod, workload } from '../support/manifests.ts';
import {
  changes,
  messagesOf,
  networkPolicy,
  newLabels,
  oldLabels,
  ownerOf,
  relabelScene,
  service,
} from '../support/relabel.ts';
import { useWorld } from '../support/world.ts';

const world = useWorld({ nodes: 1, users: ['reader'], intercept: () => undefined });

async function expectRefusal(scene, pattern, words = changes, request = {}) {
  const planning = await scene.plan(words, request);
  expect(planning.type).toBe('refused');
  expect(messagesOf(planning)).toMatch(pattern);
}

/** Has admission apply a policy to one namespace, and waits until it does. */
async function forbid(scene, expression, words = changes) {
  const apiVersion = 'admissionregistration.k8s.io/v1';
  const metadata = { name: scene.namespace };
  const resourceRules = [
    { apiGroups: ['apps'], apiVersions: ['v1'], operations: ['CREATE'], resources: ['*'] },
  ];
  const namespaceSelector = { matchLabels: { 'kubernetes.io/metadata.name': scene.namespace } };
  const validations = [{ expression: `!(${expression})`, message: 'against house rules' }];
  await world.create({
    apiVersion,
    kind: 'ValidatingAdmissionPolicy',
    metadata,
    spec: { matchConstraints: { resourceRules, namespaceSelector }, validations },
  });
  await world.create({
    apiVersion,
    kind: 'ValidatingAdmissionPolicyBinding',
    metadata,
    spec: { policyName: metadata.name, validationActions: ['Deny'] },
  });
  await eventually(() =>
    expectRefusal(scene, /would refuse to create.*against house rules/, words),
  );
}

test.concurrent('other workloads and pods are neither dropped nor captured', async () => {
  const scene = await relabelScene(world, 'ReplicaSet');
  const { namespace } = scene;
  const term = {
    labelSelector: { matchLabels: { track: 'blue' } },
    topologyKey: 'kubernetes.io/hostname',
  };
  const affinity = { podAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [term] } };
  await world.create(
    workload('Deployment', namespace, 'canary', {
      labels: { app: 'web', track: 'canary' },
      pod: { affinity },
    }),
  );
  await world.create(service(namespace, 'both', { app: 'web' }));
  const loose = pod(namespace, 'loose');
  await world.create({
    ...loose,
    metadata: { ...loose.metadata, labels: { app: 'web', track: 'red' } },
  });
  await world.ready('Deployment', namespace, 'canary');

  await expectRefusal(scene, /Service .*both .* would drop the pods of/);
  await expectRefusal(scene, /would overlap that of Deployment .*canary/, ['track=canary']);
  await expectRefusal(scene, /would capture pods that are not its own: Pod .*loose/, ['track=red']);
  await expectRefusal(scene, /placement rule of Deployment .*canary/, ['track=green'], {
    dependents: 'refuse',
  });
  const { findings } = await scene.plan(['track=green']);
  expect(findings.map(({ reason }) => reason).sort()).toEqual([
    'DependentAffected',
    'StalePlacementRule',
  ]);
});

test.concurrent('a workload must be settled, and nobody else may stand behind it', async () => {
  const scene = await relabelScene(world, 'Deployment', { replicas: 1 });
  const patch = (body) => world.patch('Deployment', scene.namespace, 'web', body);
  await expectRefusal(scene, /pod-template-hash is managed by a controller/, [
    'pod-template-hash-',
  ]);
  await expectRefusal(scene, /selector would be empty/, ['app-', 'track-']);
  expect(await scene.plan(['app=web', 'absent-'])).toEqual({ type: 'nothing-to-do', findings: [] });

  await patch({ metadata: { labels: { 'kustomize.toolkit.fluxcd.io/name': 'shop' } } });
  await expectRefusal(scene, /Flux would put the old object back/);
  expect((await scene.plan(changes, { gitOpsSuspended: true })).type).toBe('planned');
  await patch({ metadata: { labels: null, finalizers: ['example.com/clean-up'] } });
  await expectRefusal(scene, /finalizer example.com\/clean-up/);
  const owner = ownerOf(await world.get('ServiceAccount', scene.namespace, 'default'));
  await patch({
    metadata: { finalizers: null, ownerReferences: [{ ...owner, controller: true }] },
  });
  await expectRefusal(scene, /belongs to ServiceAccount default/);
  await patch({
    metadata: { ownerReferences: null, annotations: { 'kubetender.io/paused': 'true' } },
  });
  await expectRefusal(scene, /is paused/);
  await patch({
    metadata: { annotations: null },
    spec: {
      template: { metadata: { annotations: { 'sandbox.kubetender.io/never-ready': 'true' } } },
    },
  });
  await expectRefusal(scene, /rollout is in progress/);
});

test.concurrent('what admission would reject is found beforehand', async () => {
  const scene = await relabelScene(world, 'ReplicaSet', { replicas: 0 });
  expect((await scene.plan()).type).toBe('planned');
  await forbid(scene, "object.metadata.name == 'web'");
});

test.concurrent('what a mutating webhook would change is found beforehand', async () => {
  const scene = await relabelScene(world, 'ReplicaSet', { replicas: 0 });
  const certificate = selfSignedCertificate(['127.0.0.1']);
  const patch = btoa(
    JSON.stringify([{ op: 'add', path: '/spec/template/spec/hostname', value: 'mutated' }]),
  );
  const server = createServer(certificate, async (request, response) => {
    const { apiVersion, kind, request: review } = await json(request);
    response.setHeader('content-type', 'application/json');
    response.end(
      JSON.stringify({
        apiVersion,
        kind,
        response: { uid: review.uid, allowed: true, patchType: 'JSONPatch', patch },
      }),
    );
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  try {
    const webhook = {
      name: 'mutate.example.com',
      clientConfig: {
        url: `https://127.0.0.1:${server.address().port}`,
        caBundle: btoa(certificate.cert),
      },
      rules: [
        {
          apiGroups: ['apps'],
          apiVersions: ['v1'],
          operations: ['CREATE'],
          resources: ['replicasets'],
        },
      ],
      namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': scene.namespace } },
      sideEffects: 'None',
      admissionReviewVersions: ['v1'],
    };
    await world.create({
      apiVersion: 'admissionregistration.k8s.io/v1',
      kind: 'MutatingWebhookConfiguration',
      metadata: { name: scene.namespace },
      webhooks: [webhook],
    });
    await eventually(() => expectRefusal(scene, /would change spec.template.spec.hostname/));
  } finally {
    server.close().closeAllConnections();
  }
});

test.concurrent('a caller who may only read is refused before any write', async () => {
  const scene = await relabelScene(world, 'ReplicaSet', { replicas: 1 });
  const cluster = createCluster(world.sandbox.connectionFor('reader'));
  await expect(scene.plan(changes, { cluster })).rejects.toThrow('forbidden');

  await world.kubectl(['create', 'clusterrole', 'reader', '--verb=get,list', '--resource=*.*']);
  await world.kubectl([
    'create',
    'clusterrolebinding',
    'reader',
    '--clusterrole=reader',
    '--user=reader',
  ]);
  await eventually(() =>
    expectRefusal(scene, /refuse to delete ReplicaSet.*refuse to patch Pod/s, changes, {
      cluster,
    }),
  );
});

test.concurrent(
  '--abort is refused when the cluster would no longer take the old workload',
  async () => {
    const scene = await relabelScene(world, 'ReplicaSet', { replicas: 1 });
    await forbid(scene, "'app' in object.metadata.labels", ['tier=front']);
    await scene.begin();
    await scene.workUpTo('create');

    expect(await scene.cli(['--abort'])).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/cannot be rolled back.*house rules/),
    });
    await scene.work();
    expect((await scene.get()).spec.selector.matchLabels).toEqual(newLabels);
  },
);

test.concurrent(
  'budgets and the peers of policies in other namespaces move, and selectors for single pods too',
  async () => {
    const scene = await relabelScene(world, 'StatefulSet');
    const { namespace } = scene;
    const other = await world.namespace({}, { mute: true });
    const podSelector = {
      matchExpressions: [{ key: 'track', operator: 'In', values: ['blue', 'red'] }],
    };
    const namespaceSelector = { matchLabels: { 'kubernetes.io/metadata.name': namespace } };
    await world.create(
      networkPolicy(other, 'db', {
        podSelector: {},
        ingress: [{ from: [{ podSelector }, { namespaceSelector, podSelector }] }],
      }),
    );
    await world.create({
      apiVersion: 'policy/v1',
      kind: 'PodDisruptionBudget',
      metadata: { name: 'web', namespace },
      spec: { maxUnavailable: 1, selector: { matchLabels: oldLabels } },
    });
    const single = { 'statefulset.kubernetes.io/pod-name': 'web-0' };
    await world.create(service(namespace, 'first', { app: 'web', ...single }));

    await expectRefusal(scene, /Service .*first.*PodDisruptionBudget.*NetworkPolicy/s, changes, {
      dependents: 'refuse',
    });
    await scene.begin();
    await scene.work();

    const [local, remote] = (await world.get('NetworkPolicy', other, 'db')).spec.ingress[0].from;
    expect(local.podSelector).toEqual(podSelector);
    expect(remote.podSelector.matchExpressions[0].values).toEqual(['green', 'red']);
    expect(
      (await world.get('PodDisruptionBudget', namespace, 'web')).spec.selector.matchLabels,
    ).toEqual(newLabels);
    expect((await world.get('Service', namespace, 'first')).spec.selector).toEqual({
      name: 'web',
      ...single,
    });
  },
);
