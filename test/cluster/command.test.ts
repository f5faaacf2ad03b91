import {
  copyFileSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { request } from 'node:https';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { parseAllDocuments } from 'yaml';
import { freePort } from '../../infra/sandbox/ports.ts';
import { commandPath, run, start } from '../support/command.ts';
import { eventually } from '../support/eventually.ts';
import { claim, statefulSet, workload } from '../support/manifests.ts';
import { useWorld } from '../support/world.ts';

const world = useWorld({ users: ['viewer', 'tenant', 'podless', 'nobody'] });
const folder = mkdtempSync(join(tmpdir(), 'kubetender-command-'));
afterAll(() => rmSync(folder, { recursive: true, force: true }));

const as = (user) => ({ env: { KUBECONFIG: world.sandbox.kubeconfigFor(user) } });
const imageOf = async (namespace, name) =>
  (await world.get('Deployment', namespace, name)).spec.template.spec.containers[0].image;

async function json(args, options?) {
  const result = await world.cli([...args, '-o', 'json'], options);
  expect(result).toMatchObject({ code: 0 });
  return JSON.parse(result.stdout);
}

const listed = (findings, namespace = 'shop') =>
  findings
    .filter(({ object }) => object.namespace === namespace)
    .map(({ reason, object }) => `${reason} ${object.name}`)
    .sort();

const bound = (namespace, name) =>
  eventually(async () =>
    expect((await world.get('PersistentVolumeClaim', namespace, name)).status.phase).toBe('Bound'),
  );

async function deployment(namespace, name, options = {}) {
  const digest = await world.sandbox.pushImage(`${namespace}/${name}:1`);
  const image = `${world.sandbox.registry}/${namespace}/${name}:1`;
  await world.create(
    workload('Deployment', namespace, name, { ...options, pod: { image, ...options.pod } }),
  );
  await world.ready('Deployment', namespace, name);
  return { image, digest };
}

async function addSkew() {
  await deployment('shop', 'web', { settings: { 'pin-image': 'hold' } });
  await world.sandbox.pushImage('shop/web:1');
  await world.patch('Deployment', 'shop', 'web', { spec: { replicas: 2 } });
  await world.ready('Deployment', 'shop', 'web');
}

async function addClaimAtRisk() {
  const image = `${world.sandbox.registry}/db@${await world.sandbox.pushImage('db:1')}`;
  await world.create(
    statefulSet('shop', 'db', { replicas: 2, whenDeleted: 'Delete', pod: { image } }),
  );
  await world.ready('StatefulSet', 'shop', 'db');
  await eventually(async () => {
    const { metadata } = await world.get('PersistentVolumeClaim', 'shop', 'data-db-1');
    expect(metadata.ownerReferences).toHaveLength(1);
  });
  await world.patch('StatefulSet', 'shop', 'db', { spec: { replicas: 1 } });
  await eventually(async () => expect(await world.get('Pod', 'shop', 'db-1')).toBeUndefined());
  const persistentVolumeClaimRetentionPolicy = { whenDeleted: 'Retain' };
  await world.patch('StatefulSet', 'shop', 'db', {
    spec: { persistentVolumeClaimRetentionPolicy },
  });
  await eventually(async () => {
    const { metadata } = await world.get('PersistentVolumeClaim', 'shop', 'data-db-0');
    expect(metadata.ownerReferences ?? []).toEqual([]);
  });
}

function addBlockedRollout() {
  const term = {
    labelSelector: { matchLabels: { app: 'spread' } },
    topologyKey: 'kubernetes.io/hostname',
  };
  const affinity = { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [term] } };
  return deployment('shop', 'spread', { replicas: 3, pod: { affinity } });
}

async function grantRights() {
  await world.kubectl([
    'create',
    'clusterrolebinding',
    'viewer',
    '--clusterrole=view',
    '--user=viewer',
  ]);
  const bind = (user, role) =>
    world.kubectl(['-n', 'shop', 'create', 'rolebinding', user, role, `--user=${user}`]);
  await bind('tenant', '--clusterrole=view');
  const resources = 'pvc,deploy,sts,ds,rs,rc,cj,jobs,hpa,controllerrevisions';
  await world.kubectl([
    '-n',
    'shop',
    'create',
    'role',
    'podless',
    '--verb=list',
    `--resource=${resources}`,
  ]);
  await bind('podless', '--role=podless');
}

beforeAll(async () => {
  await world.namespace({}, { name: 'shop', mute: true });
  await world.create(
    claim('shop', 'forgotten', { spec: { resources: { requests: { storage: '100Gi' } } } }),
  );
  await Promise.all([
    addSkew(),
    addClaimAtRisk(),
    addBlockedRollout(),
    grantRights(),
    bound('shop', 'forgotten'),
  ]);
});

const everything = [
  'ClaimAtRisk data-db-1',
  'DigestSkew web',
  'InvalidSetting web',
  'OrphanedClaim data-db-1',
  'OrphanedClaim forgotten',
  'RolloutBlocked spread',
  'UnpinnedImage spread',
  'UnpinnedImage web',
];

describe('scan', () => {
  test('finds each kind of trouble in a cluster that has not opted in, and writes nothing', async () => {
    const writesByAdmin = () =>
      readFileSync(world.sandbox.auditLog, 'utf8').split('"user":{"username":"admin"').length;
    const before = writesByAdmin();
    expect(before).toBeGreaterThan(1);
    const { findings, waste, unseen } = await json(['scan']);
    expect(listed(findings)).toEqual(everything);
    expect(findings.slice(0, 2).map(({ severity }) => severity)).toEqual(['critical', 'critical']);
    expect(findings.filter(({ fix }) => !fix)).toEqual([]);
    expect(waste).toEqual({ claims: 2, bytes: 101 * 2 ** 30, monthlyCost: 0 });
    expect(unseen).toEqual([]);
    expect(writesByAdmin()).toBe(before);
  });

  test('leads with a summary, and has no colour in a pipe', async () => {
    const { stdout, code } = await world.cli(['scan', '-n', 'shop', '--fail-on', 'critical']);
    expect(code).toBe(1);
    expect(stdout).toMatch(
      /^8 findings in cluster sandbox: 3 workloads and 3 claims in 1 namespace\.\n\nSEVERITY.*\ncritical +ClaimAtRisk/,
    );
    expect(stdout).toContain('Idle storage holds 101 GiB, which has no known price.');
    expect(stdout).not.toContain('\u001b');
  });

  test('finds the same in a dump of the cluster', async () => {
    const input = await world.kubectl([
      'get',
      'deploy,sts,rs,po,pvc,nodes',
      '-n',
      'shop',
      '-o',
      'yaml',
    ]);
    expect(listed((await json(['scan', '-f', '-'], { input })).findings)).toEqual(everything);
  });

  test('reports claims and images with the view role, and says what it could not see', async () => {
    const { findings, unseen } = await json(['scan'], as('viewer'));
    expect(listed(findings)).toEqual(everything.filter((one) => !one.startsWith('RolloutBlocked')));
    expect(unseen.map(({ resource }) => resource)).toEqual([
      'nodes',
      'persistentvolumes',
      'storageclasses',
      'validatingadmissionpolicies',
    ]);
  });

  test("falls back on the context's namespace when namespaces may not be listed", async () => {
    const kubeconfig = JSON.parse(readFileSync(world.sandbox.kubeconfigFor('tenant'), 'utf8'));
    kubeconfig.contexts[0].context.namespace = 'shop';
    writeFileSync(join(folder, 'tenant'), JSON.stringify(kubeconfig));
    const { findings, unseen, notes } = await json([
      'scan',
      '--kubeconfig',
      join(folder, 'tenant'),
    ]);
    expect(listed(findings)).toEqual(everything.filter((one) => !one.startsWith('RolloutBlocked')));
    expect(unseen.map(({ resource }) => resource)).toContain('namespaces');
    expect(notes.join()).toContain('the defaults are assumed');
    expect(findings[0].fix).toContain(`--kubeconfig=${join(folder, 'tenant')}`);
  });

  test('calls no claim orphaned when pods may not be read', async () => {
    const { findings, unseen } = await json(['scan', '-n', 'shop'], as('podless'));
    expect(listed(findings)).toEqual([
      'ClaimAtRisk data-db-1',
      'InvalidSetting web',
      'UnpinnedImage spread',
      'UnpinnedImage web',
    ]);
    expect(unseen).toContainEqual(
      expect.objectContaining({ resource: 'pods', namespaces: ['shop'] }),
    );
  });

  test('doubts an orphan when a custom resource that could use it may not be read', async () => {
    const versions = [
      { name: 'v1', served: true, storage: true, schema: { openAPIV3Schema: { type: 'object' } } },
    ];
    await world.create({
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: 'tasks.tekton.dev' },
      spec: {
        group: 'tekton.dev',
        scope: 'Namespaced',
        names: { kind: 'Task', plural: 'tasks' },
        versions,
      },
    });
    await eventually(async () => {
      const { findings } = await json(['scan'], as('viewer'));
      expect(findings.find(({ object }) => object.name === 'forgotten')).toMatchObject({
        severity: 'info',
        message: expect.stringContaining('tasks.tekton.dev could not be read'),
      });
    });
  });

  test('asks registries only with --resolve', async () => {
    const namespace = await world.namespace({}, { mute: true });
    await world.sandbox.pushImage('gone:1');
    const image = `${world.sandbox.registry}/gone:1@sha256:${'0'.repeat(64)}`;
    await world.create(workload('Deployment', namespace, 'gone', { replicas: 0, pod: { image } }));
    expect((await json(['scan', '-n', namespace])).findings).toEqual([]);
    const { findings } = await json(['scan', '-n', namespace, '--resolve']);
    expect(listed(findings, namespace)).toEqual(['PinnedDigestMissing gone']);
  });

  test('suggests commands that kubectl takes and that end the finding', async () => {
    const namespace = await world.namespace(
      { Colocate: "2d'; $(x)", keep: 'perhaps' },
      { mute: true },
    );
    const scan = async () => (await json(['scan', '-n', namespace])).findings;
    for (let round = 0; round < 2; round++) {
      const findings = await scan();
      expect(findings).toHaveLength(2 - round);
      for (const { fix } of findings) await world.kubectl(fix.slice(1));
    }
    expect(await scan()).toEqual([]);
  });
});

describe('an expected failure is a message, not a stack trace', () => {
  function changed(change) {
    const kubeconfig = JSON.parse(readFileSync(world.sandbox.kubeconfig, 'utf8'));
    change(kubeconfig);
    writeFileSync(join(folder, 'changed'), JSON.stringify(kubeconfig));
    return ['--kubeconfig', join(folder, 'changed')];
  }
  const failingLogin = {
    apiVersion: 'client.authentication.k8s.io/v1',
    command: process.execPath,
    args: ['-e', 'console.error("The SSO session has expired"); process.exit(1)'],
  };

  test.each([
    ['no kubeconfig', () => ['--kubeconfig', join(folder, 'none')], /Cannot read the kubeconfig/],
    ['a wrong context', () => ['--context', 'prod'], /no usable context "prod"/],
    [
      'an expired token',
      () => changed(({ users }) => (users[0].user.token = 'old')),
      /log in again/,
    ],
    [
      'a login that fails',
      () => changed(({ users }) => (users[0].user = { exec: failingLogin })),
      /SSO session has expired/,
    ],
    [
      'a damaged certificate',
      () => changed(({ users }) => (users[0].user = { 'client-certificate-data': 'YWJj' })),
      /Cannot log in as .*PEM/,
    ],
    [
      'an unreachable server',
      async () => {
        const server = `https://127.0.0.1:${await freePort()}`;
        return changed(({ clusters }) => (clusters[0].cluster.server = server));
      },
      /No answer from the API server/,
    ],
    [
      'no rights',
      () => ['--kubeconfig', world.sandbox.kubeconfigFor('nobody')],
      /forbidden to list/,
    ],
    ['a misspelt namespace', () => ['-n', 'shpo'], /no namespace shpo/],
  ])('for %s', async (_, flags, message) => {
    const { code, stdout, stderr } = await world.cli(['scan', ...(await flags())]);
    expect({ code, stdout, stderr }).toEqual({
      code: 1,
      stdout: '',
      stderr: expect.stringMatching(message),
    });
    expect(stderr).not.toMatch(/^\s+at /m);
  });
});

test('kubectl runs the bin as kubectl tender', async () => {
  symlinkSync(commandPath, join(folder, 'kubectl-tender'));
  const env = { PATH: folder + delimiter + process.env.PATH };
  const { stdout } = await run(world.sandbox.tools.kubectl, ['tender', 'scan', '--help'], { env });
  expect(stdout).toContain('Usage: kubectl tender scan');
});

describe('explain', () => {
  test('shows where each setting comes from, the next step, and then what happened', async () => {
    const namespace = await world.namespace(
      { 'pin-images': 'hold', 'image-env': 'A' },
      { mute: true },
    );
    const { image, digest } = await deployment(namespace, 'web', {
      settings: { 'image-env': 'B' },
    });
    const before = await json(['explain', 'deploy/web', '-n', namespace, '--resolve']);
    expect(before.settings.slice(0, 3)).toMatchObject([
      { key: 'pin-images', value: 'hold', level: 'namespace' },
      { key: 'image-env', value: 'B', level: 'object' },
      { key: 'image-args', level: 'built-in' },
    ]);
    expect(before.actions).toMatchObject([
      { reason: 'ImagesPinned', message: expect.stringContaining(digest) },
    ]);
    expect(await imageOf(namespace, 'web')).toBe(image);

    await world.cli(['sweep', '-n', namespace]);
    const { stdout } = await world.cli(['explain', 'deploy/web', '-n', namespace]);
    expect(stdout).toMatch(/What happened\n.*pin-images {2}ImagesPinned/);
  });

  test('follows a claim from use through grace to quarantine', async () => {
    const namespace = await world.namespace();
    const settings = { 'collect-claims': 'when-deleted', grace: '2h' };
    await world.create(statefulSet(namespace, 'db', { settings }));
    await world.ready('StatefulSet', namespace, 'db');
    const explain = () => json(['explain', 'pvc/data-db-0', '-n', namespace]);
    const stored = () => world.get('PersistentVolumeClaim', namespace, 'data-db-0');
    await eventually(async () =>
      expect(JSON.stringify((await stored()).metadata.annotations)).toMatch(/revisions\\":\[\\"/),
    );
    const used = await explain();
    expect(used.states).toEqual([expect.stringContaining('is wanted')]);
    expect(used.settings).toContainEqual(
      expect.objectContaining({ key: 'grace', value: '2h', level: 'set' }),
    );

    await world.remove('StatefulSet', namespace, 'db');
    const hasHappened = (reason) =>
      eventually(() =>
        expect(world.outcomes(namespace).map((one) => one.reason)).toContain(reason),
      );
    await hasHappened('ClaimMarked');
    const orphaned = await explain();
    expect(orphaned.settings).toContainEqual(
      expect.objectContaining({ key: 'grace', level: 'recorded' }),
    );
    expect(orphaned.later).toMatchObject([{ step: 'quarantine' }]);

    await world.annotate('PersistentVolumeClaim', namespace, 'data-db-0', { grace: '0s' });
    await hasHappened('ClaimQuarantined');
    await eventually(async () => {
      const gone = await explain();
      expect(gone).toMatchObject({ exists: false, later: [{ step: 'purge' }] });
      expect(gone.history.map(({ reason }) => reason)).toContain('ClaimQuarantined');
    });
  });

  test('works with the view role, and fails for what never existed', async () => {
    const { findings } = await json(['explain', 'sts/db', '-n', 'shop'], as('viewer'));
    expect(listed(findings)).toEqual(['ClaimAtRisk data-db-1', 'OrphanedClaim data-db-1']);
    expect(await world.cli(['explain', 'deploy/nothing', '-n', 'shop'])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('There is no Deployment shop/nothing'),
    });
  });
});

test('replay does the work that a saved log calls for, unless it is a dry run or the log is cut', async () => {
  const namespace = await world.namespace({ 'pin-images': 'hold' }, { mute: true });
  const { image, digest } = await deployment(namespace, 'web');
  const input = gzipSync(readFileSync(world.sandbox.auditLog));
  const args = ['replay', '-', '-n', namespace];

  expect((await world.cli(args, { input: input.subarray(0, -20) })).code).toBe(2);
  const rehearsed = await json([...args, '--dry-run'], { input });
  expect(rehearsed.actions).toMatchObject([{ reason: 'ImagesPinned', dryRun: true }]);
  expect(await imageOf(namespace, 'web')).toBe(image);

  const { actions } = await json(args, { input });
  expect(actions).toContainEqual(
    expect.objectContaining({ reason: 'ImagesPinned', dryRun: false }),
  );
  expect(await imageOf(namespace, 'web')).toBe(`${image}@${digest}`);
});

// Last, because it takes the audit webhook away from the world's own host.
test('serve is woken by an API server that was given the printed files, and stops cleanly', async () => {
  const port = await freePort();
  const state = join(folder, 'state');
  const flags = ['serve', '--listen', `127.0.0.1:${port}`, '--state-dir', state];
  const printed = await world.cli([...flags, '--print'], { env: { KUBECONFIG: '/nonexistent' } });
  const [policy, webhook] = parseAllDocuments(printed.stdout).map((document) => document.toJS());
  writeFileSync(join(world.sandbox.directory, 'audit-policy.json'), JSON.stringify(policy));
  copyFileSync(
    join(state, 'audit-webhook.yaml'),
    join(world.sandbox.directory, 'audit-webhook.json'),
  );
  await world.sandbox.restartApiServer();

  const ca = Buffer.from(webhook.clusters[0].cluster['certificate-authority-data'], 'base64');
  const statusOf = (method, path) =>
    new Promise((resolve, reject) => {
      request({ host: '127.0.0.1', port, method, path, ca, agent: false }, (response) =>
        resolve(response.resume().statusCode),
      )
        .on('error', reject)
        .end();
    });
  const served = start(process.execPath, [commandPath, ...flags, '--impersonate'], as('admin'));
  try {
    await eventually(() => expect(served.output.stderr).toContain('Serving pin-images'));
    expect(await statusOf('GET', '/healthz')).toBe(200);
    expect(await statusOf('POST', '/audit/cluster')).toBe(401);
    expect((await world.cli(flags)).stderr).toContain('Cannot listen on');

    const namespace = await world.namespace({ 'pin-images': 'hold' });
    const { image, digest } = await deployment(namespace, 'web');
    await eventually(async () =>
      expect(await imageOf(namespace, 'web')).toBe(`${image}@${digest}`),
    );
    await eventually(() =>
      expect(served.output.stdout).toContain(`Pinned Deployment ${namespace}/web`),
    );
    expect(readFileSync(world.sandbox.auditLog, 'utf8')).toContain(
      '"impersonatedUser":{"username":"kubetender:pin-images"',
    );

    await world.kubectl(['apply', '-f', join(state, 'admission-webhook.yaml')]);
    await world.kubectl(['label', 'namespace', namespace, 'kubetender.io/admission=enabled']);
    await eventually(async () => {
      const object = workload('Deployment', namespace, 'new', { pod: { image } });
      const admitted = await world.admitted(object);
      expect(admitted.spec.template.spec.containers[0].image).toBe(`${image}@${digest}`);
    });
  } finally {
    served.child.kill('SIGTERM');
  }
  const { code, stderr } = await served.done;
  expect(code).toBe(0);
  expect(stderr).not.toContain(webhook.users[0].user.token);
});
