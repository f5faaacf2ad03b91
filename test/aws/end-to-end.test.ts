// The built bundles under Node 24, wired as the synthesized template says, between moto and a real
// control plane. The tests run in order, from installation to removal.
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { userOf } from '../../events/names.ts';
import { freePort } from '../../infra/sandbox/ports.ts';
import { commandPath, start } from '../support/command.ts';
import { eventually } from '../support/eventually.ts';
import { statefulSet, workload } from '../support/manifests.ts';
import { worldOf } from '../support/world.ts';
import { startAccount } from './support/account.ts';
import { subscriptionEvent } from './support/deployment.ts';
import { verifyToken } from './support/eks.ts';
import { arn } from './support/template.ts';

const world = worldOf(() => ({ sandbox }));
let folder, config, configFile, tls, identities, sandbox, eks, gateway, stack;
let logOf, alarmsFedBy, doctor, roleOf, account;

beforeAll(async () => {
  account = await startAccount(({ registry }) => ({
    clusters: [
      ...['prod', 'dark', 'gone'].map((name) => ({ name })),
      // All share one control plane, which can hold the manifests of only one.
      { name: 'trial', dryRun: true, install: false },
      ...['edge', 'other-edge'].map((name) => ({ name, external: true })),
    ],
    chores: ['pin-images', 'protect-claims', 'reconcile-claims', 'collect-claims'],
    registries: { insecure: [registry] },
    claims: { quarantinesPerHour: 0 },
    aws: { notifications: {} },
  }));
  ({ folder, config, configFile, tls, identities, sandbox, eks, gateway, stack } = account);
  ({ logOf, alarmsFedBy, doctor, roleOf } = account);
  for (const name of ['prod', 'trial', 'dark']) eks.add(name);
  eks.clusters.get('dark').isDark = true;
  await stack.aws('sqs', 'CreateQueue', { QueueName: 'inbox' });
  const subscription = { TopicArn: arn('sns', 'kubetender'), Endpoint: arn('sqs', 'inbox') };
  await stack.aws('sns', 'Subscribe', { ...subscription, Protocol: 'sqs' });
});

afterAll(() => account?.stop());

const adminEntries = (name) =>
  [...eks.clusters.get(name).entries.values()].filter(({ policyArn }) => policyArn);
const imageOf = async (namespace, name) =>
  (await world.get('Deployment', namespace, name)).spec.template.spec.containers[0].image;
const roleNames = async () =>
  (await world.list('ClusterRole'))
    .map(({ metadata }) => metadata.name)
    .filter((name) => name.startsWith('kubetender:'));

const inbox = [];
function notification(text) {
  return eventually(async () => {
    for (const { Body, ReceiptHandle } of await stack.receive(stack.urlOf('inbox'))) {
      inbox.push(JSON.parse(Body));
      await stack.aws('sqs', 'DeleteMessage', { QueueUrl: stack.urlOf('inbox'), ReceiptHandle });
    }
    const found = inbox.find(({ Subject }) => Subject.includes(text));
    expect(found).toBeDefined();
    return found;
  });
}

/** A workload that is due for pinning. The audit stream must be off, or it is pinned at once. */
async function unpinned(tag) {
  const image = `${sandbox.registry}/app:${tag}`;
  const digest = await sandbox.pushImage(`app:${tag}`);
  const namespace = await world.namespace();
  const settings = { 'pin-images': 'hold' };
  await world.create(workload('Deployment', namespace, 'web', { pod: { image }, settings }));
  await world.ready('Deployment', namespace, 'web');
  return { namespace, image, pinned: `${image}@${digest}` };
}

const auditLinesAbout = (namespace) =>
  readFileSync(sandbox.auditLog, 'utf8')
    .split('\n')
    .slice(0, -1)
    .filter((line) => line.includes(`/namespaces/${namespace}/deployments`));

describe('installing', () => {
  test('the custom resource waits for its access entry, applies the manifests and gives up cluster-admin', async () => {
    eks.clusters.get('prod').refusals = 20;
    expect(await stack.customResource('Create', 'prod')).toMatchObject({
      Status: 'SUCCESS',
      PhysicalResourceId: 'kubetender/prod',
    });
    eks.clusters.get('prod').refusals = 0;
    expect(await roleNames()).toEqual([...config.chores, 'sweep', 'admit'].map(userOf).sort());
    expect(adminEntries('prod')).toEqual([]);
  });

  test('an upgrade restores what was changed, removes what is no longer wanted and keeps a pause', async () => {
    const { metadata, rules } = await world.get('ClusterRole', '', 'kubetender:sweep');
    await world.patch('ClusterRole', '', 'kubetender:sweep', { rules: [] });
    const old = { name: 'kubetender:teardown', labels: metadata.labels };
    await world.create({
      apiVersion: 'rbac.authorization.k8s.io/v1',
      kind: 'ClusterRole',
      metadata: old,
    });
    await world.annotate('Namespace', '', 'kubetender', { paused: 'enabled' });
    // As after a run that was killed.
    eks.clusters.get('prod').entries.get(roleOf('install')).policyArn =
      '/AmazonEKSClusterAdminPolicy';

    expect(await stack.customResource('Update', 'prod')).toMatchObject({ Status: 'SUCCESS' });
    expect((await world.get('ClusterRole', '', 'kubetender:sweep')).rules).toEqual(rules);
    expect(await roleNames()).not.toContain('kubetender:teardown');
    expect(adminEntries('prod')).toEqual([]);
    const home = await world.get('Namespace', '', 'kubetender');
    expect(home.metadata.annotations).toEqual({ 'kubetender.io/paused': 'enabled' });
    await world.annotate('Namespace', '', 'kubetender', { paused: null });
  });

  test('without aws.install a cluster gets entries and a subscription, and the installer no way in', async () => {
    expect(await stack.customResource('Create', 'trial')).toMatchObject({ Status: 'SUCCESS' });
    const { entries, filters, requests } = eks.clusters.get('trial');
    expect([...entries.values()].map(({ username }) => username).sort()).toEqual(await roleNames());
    expect([filters.size, requests]).toEqual([1, 0]);
  });

  test.each([
    ['Create', 'gone', 'FAILED'],
    ['Update', 'gone', 'SUCCESS'],
    ['Delete', 'gone', 'SUCCESS'],
    ['Create', 'dark', 'SUCCESS'],
    ['Update', 'dark', 'SUCCESS'],
  ])('%s for a cluster that is %s ends in %s', async (type, cluster, Status) => {
    expect(await stack.customResource(type, cluster)).toMatchObject({ Status });
    expect(adminEntries('dark')).toEqual([]);
  });

  test('a cluster that an upgrade skipped raises an alarm', async () => {
    await eventually(() => expect(alarmsFedBy('install')).toEqual(['kubetender-install-skipped']));
  });
});

describe('running', () => {
  beforeAll(async () => {
    // The sweeps that enrolment asked for would come in the middle of some test.
    await stack.aws('sqs', 'PurgeQueue', { QueueUrl: stack.urlOf('kubetender-sweep') });
    stack.start();
  });
  beforeEach(() => (stack.state.auditAs = 'prod'));

  test('an audit line goes through EventBridge and SQS, and ends in a pinned image', async () => {
    const { namespace, pinned } = await unpinned('event');
    await eventually(async () => expect(await imageOf(namespace, 'web')).toBe(pinned));
    const writers = auditLinesAbout(namespace).map((line) => JSON.parse(line).user.username);
    expect(writers).toContain('kubetender:pin-images');
    expect(alarmsFedBy('forward-audit')).toEqual(['kubetender-audit-silent-prod']);
  });

  test("the schedule's sweep makes up for lost events", async () => {
    stack.state.auditAs = undefined;
    const { namespace, image, pinned } = await unpinned('sweep');
    expect(await imageOf(namespace, 'web')).toBe(image);
    // The messages are caught on their way, for the other clusters' sweeps are bound to fail.
    let entries;
    gateway.world.before = ({ by, action, input }) => {
      if (by !== 'sweep' || action !== 'sqs:SendMessage') return undefined;
      entries = input.Entries;
      return { body: {} };
    };
    await stack.tick('sweep');
    gateway.world.before = undefined;
    expect(entries.map(({ MessageGroupId }) => MessageGroupId)).toEqual(
      config.clusters.map(({ name }) => name),
    );
    const QueueUrl = stack.urlOf('kubetender-sweep');
    await stack.aws('sqs', 'SendMessage', { QueueUrl, MessageBody: entries[0].MessageBody });
    await eventually(async () => expect(await imageOf(namespace, 'web')).toBe(pinned));
  });

  test('a chore looks again through its own queue, and the quarantine cap reaches alarm and topic', async () => {
    const namespace = await world.namespace({ 'collect-claims': 'when-deleted', grace: '10m' });
    await world.create(statefulSet(namespace, 'db'));
    await eventually(async () => {
      const { metadata } = await world.get('PersistentVolumeClaim', namespace, 'data-db-0');
      expect(Object.keys(metadata.annotations).join()).toContain('state.kubetender.io/origin');
    });
    await world.remove('StatefulSet', namespace, 'db');
    await eventually(() => {
      const sent = gateway.calls.find(
        ({ by, action }) => by === 'collect-claims' && action === 'sqs:SendMessage',
      );
      expect(sent.input.Entries[0].DelaySeconds).toBeGreaterThan(0);
    });
    await world.annotate('PersistentVolumeClaim', namespace, 'data-db-0', { grace: '1s' });
    expect((await notification('QuarantineCapReached')).Message).toContain('Cluster: prod');
    await eventually(() =>
      expect(alarmsFedBy('collect-claims')).toEqual(['kubetender-quarantine-cap']),
    );
  });

  test('a sweep reports the storage that is protected', async () => {
    const namespace = await world.namespace({ 'protect-claims': 'enabled' });
    await world.create(statefulSet(namespace, 'db'));
    await eventually(async () => {
      await stack.functions.sweep.invoke({ cluster: 'prod' });
      for (const metric of ['ProtectedGib', 'LastContact'])
        expect(logOf('sweep')).toContainEqual(
          expect.objectContaining({ cluster: 'prod', [metric]: expect.any(Number) }),
        );
    });
  });

  test('a dry-run cluster is only reported on, and stays off the topic', async () => {
    stack.state.auditAs = 'trial';
    const { namespace, image } = await unpinned('trial');
    const settings = { 'pin-images': 'sometimes' };
    await world.create(workload('Deployment', namespace, 'typo', { replicas: 0, settings }));
    await eventually(() => {
      const outcomes = logOf('pin-images').filter(({ object }) => object?.namespace === namespace);
      expect(outcomes).toContainEqual(
        expect.objectContaining({ reason: 'InvalidSetting', dryRun: true }),
      );
      expect(outcomes).toContainEqual(expect.objectContaining({ level: 'INFO', dryRun: true }));
    });
    expect(await imageOf(namespace, 'web')).toBe(image);

    stack.state.auditAs = undefined;
    const lines = auditLinesAbout(namespace).filter((line) => line.includes('"name":"typo"'));
    await stack.functions['forward-audit'].invoke(subscriptionEvent('prod', lines));
    expect(await notification(`${namespace}/typo`)).toMatchObject({
      Subject: `[prod] InvalidSetting: Deployment ${namespace}/typo`,
      Message: expect.stringContaining(`kubectl annotate deployments/typo -n ${namespace}`),
    });
    expect(inbox.filter(({ Subject }) => Subject.includes('[trial]'))).toEqual([]);
  });

  test('a notification that the topic refuses feeds an alarm', async () => {
    expect(alarmsFedBy('notify')).toEqual([]);
    gateway.world.before = ({ action }) =>
      action === 'sns:Publish' ? { status: 400, type: 'KMSDisabled', body: {} } : undefined;
    const settings = { 'pin-images': 'sometimes' };
    const namespace = await world.namespace();
    await world.create(workload('Deployment', namespace, 'typo', { replicas: 0, settings }));
    await eventually(() => {
      expect(alarmsFedBy('notify')).toEqual(['kubetender-notifications-failing']);
      expect(stack.state.problems).toEqual([expect.stringContaining('topic: ')]);
    }).finally(() => (gateway.world.before = undefined));
    stack.state.problems.pop();
  });

  test('a cluster that does not answer fails only its own messages, and is then left to rest', async () => {
    const record = (cluster) => ({
      messageId: cluster,
      body: JSON.stringify({
        'detail-type': 'Sweep Requested',
        detail: {
          version: 1,
          cluster,
          chore: 'reconcile-claims',
          objects: [{ kind: 'Namespace', namespace: '', name: 'default' }],
        },
      }),
    });
    const batch = { Records: ['dark', 'gone', 'prod', 'unknown'].map(record) };
    const failures = {
      batchItemFailures: [{ itemIdentifier: 'gone' }, { itemIdentifier: 'dark' }],
    };
    expect(await stack.functions['reconcile-claims'].invoke(batch)).toEqual(failures);
    // A read that ran beside the one that failed may still be on its last try.
    await eventually(async () => {
      const { requests } = eks.clusters.get('dark');
      const again = await stack.functions['reconcile-claims'].invoke(batch);
      expect(again.batchItemFailures).toHaveLength(2);
      expect(eks.clusters.get('dark').requests).toBe(requests);
    }, 20_000);
  });

  test('an external cluster is heard with its own token only, and reached with stored credentials', async () => {
    stack.state.auditAs = undefined;
    await expect(stack.functions.sweep.invoke({ cluster: 'edge' })).rejects.toThrow(
      'Cannot read the secret kubetender/edge/sweep',
    );
    for (const chore of config.chores) {
      const connection = sandbox.connectionFor(userOf(chore));
      const { agent, headers } = await connection.credentials(false);
      const stored = {
        server: connection.server,
        ca: agent.options.ca,
        token: headers.authorization.slice(7),
      };
      const secret = { Name: `kubetender/edge/${chore}`, SecretString: JSON.stringify(stored) };
      await stack.aws('secretsmanager', 'CreateSecret', secret);
    }
    const { namespace, pinned } = await unpinned('edge');
    const body = `{"kind":"EventList","items":[${auditLinesAbout(namespace).join()}]}`;
    async function post(cluster, secret) {
      const headers = { authorization: `Bearer ${stack.secrets.get(`kubetender/${secret}`)}` };
      const request = { headers, pathParameters: { cluster }, body };
      return (await stack.functions['receive-audit'].invoke(request)).statusCode;
    }
    for (const cluster of ['other-edge', 'prod', 'unknown']) {
      expect(await post(cluster, 'edge/audit-token')).toBe(401);
    }
    expect(await post('edge', 'edge/admission-token')).toBe(401);
    expect(await post('edge', 'edge/audit-token')).toBe(200);
    await eventually(async () => expect(await imageOf(namespace, 'web')).toBe(pinned));
  });

  test('the installed webhook reaches admit, which pins before the first rollout', async () => {
    // API Gateway has a public certificate, and its stand-in has not.
    const [{ metadata, webhooks }] = await world.list('MutatingWebhookConfiguration');
    for (const { clientConfig } of webhooks) clientConfig.caBundle = btoa(tls.cert);
    await world.patch('MutatingWebhookConfiguration', '', metadata.name, { webhooks });
    const digest = await sandbox.pushImage('app:admitted');
    const image = `${sandbox.registry}/app:admitted`;
    const labels = { 'kubetender.io/admission': 'enabled' };
    const namespace = await world.namespace({ 'pin-images': 'on-admission' }, { labels });
    const object = workload('Deployment', namespace, 'web', { pod: { image } });
    await eventually(async () => {
      const { spec } = await sandbox.admin.write({ verb: 'create', object }, { dryRun: true });
      expect(spec.template.spec.containers[0].image).toBe(`${image}@${digest}`);
    });
  });
});

describe('doctor', () => {
  const probeNamespaces = async () =>
    (await world.list('Namespace')).filter(
      ({ metadata }) => metadata.name.includes('doctor') && !metadata.deletionTimestamp,
    );

  test('a sound installation passes every check, and the probe is cleared away', async () => {
    stack.state.auditAs = 'prod';
    const { code, checks } = await doctor();
    expect(Object.entries(checks).filter(([, { state }]) => state !== 'ok')).toEqual([]);
    expect(Object.keys(checks)).toEqual([
      ...['installation', 'audit logging', 'subscription', 'access', 'RBAC', 'hold', 'webhook'],
      ...['dead-audit', 'dead-events', 'dead-work', 'whole path'],
    ]);
    expect(code).toBe(0);
    expect(await probeNamespaces()).toEqual([]);
  });

  test('without pin-images, the probe is a claim', async () => {
    const file = join(folder, 'claims-only.json');
    writeFileSync(file, JSON.stringify({ ...config, chores: ['reconcile-claims'] }));
    const { checks } = await doctor('--config', file, '--timeout', '2m');
    expect(checks['whole path']).toEqual({
      state: 'ok',
      message: expect.stringContaining('reconcile-claims answered'),
    });
    expect(checks.subscription.message).toContain('does not fit the installed chores');
  });

  test("the probe of a dry-run cluster is found in the chore's log", async () => {
    stack.state.auditAs = 'trial';
    const stream = { logGroupName: '/aws/lambda/kubetender-pin-images', logStreamName: 'one' };
    await stack.aws('logs', 'CreateLogGroup', { logGroupName: stream.logGroupName });
    await stack.aws('logs', 'CreateLogStream', stream);
    const running = doctor('--config', configFile, '--cluster', 'trial', '--timeout', '2m');
    const line = await eventually(async () => {
      const [probe] = await probeNamespaces();
      const found = logOf('pin-images').find(
        ({ object }) => object?.namespace === probe.metadata.name,
      );
      expect(found).toMatchObject({ dryRun: true });
      return found;
    });
    const logEvents = [{ timestamp: Date.now(), message: JSON.stringify(line) }];
    await stack.aws('logs', 'PutLogEvents', { ...stream, logEvents });
    expect((await running).checks['whole path'].state).toBe('ok');
  });

  test('each broken part is named, with how to mend it', async () => {
    stack.state.auditAs = undefined;
    const { described, entries, filters } = eks.clusters.get('prod');
    described.logging.clusterLogging[0].enabled = false;
    entries.delete(roleOf('sweep'));
    filters.clear();
    await world.remove('ClusterRoleBinding', '', 'kubetender:sweep');
    await world.patch('Role', 'kubetender', 'kubetender:sweep', { rules: [] });
    const [{ metadata, webhooks }] = await world.list('MutatingWebhookConfiguration');
    for (const { clientConfig } of webhooks) clientConfig.url += 'stale';
    await world.patch('MutatingWebhookConfiguration', '', metadata.name, { webhooks });
    await stack.aws('sqs', 'SendMessage', {
      QueueUrl: stack.urlOf('kubetender-dead-work'),
      MessageBody: '{}',
    });

    const { code, checks, stdout } = await doctor('--timeout', '1s');
    const failure = (message, mend) => ({
      state: 'failed',
      message: expect.stringMatching(message),
      mend: expect.stringContaining(mend),
    });
    expect(checks).toMatchObject({
      'audit logging': failure('is off', 'aws eks update-cluster-config --name prod --logging'),
      subscription: failure('has no subscription', 'cdk deploy'),
      access: failure('no access entry for kubetender:sweep', 'cdk deploy'),
      RBAC: failure('Binding kubetender:sweep is missing.*sweep has been changed', 'kubectl apply'),
      webhook: failure('failed', '--admission-url'),
      'dead-audit': { state: 'ok' },
      'dead-work': failure(
        ': 1',
        `start-message-move-task --source-arn ${arn('sqs', 'kubetender-dead-work')}`,
      ),
      'whole path': failure('did not answer', 'forward-audit'),
    });
    expect(code).toBe(1);
    expect(stdout).not.toContain(stack.secrets.get('kubetender/prod/admission-token'));
  });

  test('a cluster without access entries is told how to get them, and --dry-run sends no probe', async () => {
    const { accessConfig } = eks.clusters.get('prod').described;
    accessConfig.authenticationMode = 'CONFIG_MAP';
    const { checks } = await doctor('--dry-run');
    accessConfig.authenticationMode = 'API';
    expect(checks.access.mend).toContain('authenticationMode=API_AND_CONFIG_MAP');
    expect(checks['whole path']).toBeUndefined();
  });
});

describe('afterwards', () => {
  beforeAll(() => stack.rest());

  test.each(['sweep', 'serve'])(
    '%s posts the same messages, again after a 429',
    async (command) => {
      const namespace = await world.namespace();
      const settings = { 'pin-images': 'sometimes' };
      for (const name of ['one', 'two'])
        await world.create(workload('Deployment', namespace, name, { replicas: 0, settings }));
      const posts = [];
      const receiver = createServer(tls, async (request, response) => {
        const { subject } = await json(request);
        const isFirst = subject.endsWith(namespace) && posts.push(subject) === 1;
        response.writeHead(isFirst ? 429 : 200, { 'retry-after': '1' }).end();
      });
      await once(receiver.listen(0, '127.0.0.1'), 'listening');
      const [file, ca] = ['hook.url', 'ca.pem'].map((name) => join(folder, name));
      writeFileSync(file, `\uFEFFhttps://127.0.0.1:${receiver.address().port}/hook\r\n`);
      writeFileSync(ca, tls.cert);
      const more =
        command === 'serve'
          ? ['--state-dir', folder, '--listen', `127.0.0.1:${await freePort()}`]
          : ['-n', namespace];
      const env = { KUBECONFIG: sandbox.kubeconfig, NODE_EXTRA_CA_CERTS: ca };
      const running = start(
        process.execPath,
        [commandPath, command, '--webhook-url-file', file, ...more],
        { env },
      );
      try {
        const subject = `[prod] InvalidSetting: 2 objects in ${namespace}`;
        await eventually(() =>
          expect([posts, running.output.stderr]).toEqual([[subject, subject], expect.any(String)]),
        );
      } finally {
        if (command === 'serve') running.child.kill();
        await running.done;
        receiver.close();
      }
      expect((await running.done).code).toBe(0);
    },
  );

  test('removal takes the manifests away, and leaves the namespace, pins and claims', async () => {
    const userData = async () => ({
      images: (await world.list('Deployment'))
        .filter(({ metadata }) => metadata.name === 'web')
        .map(({ spec }) => spec.template.spec.containers[0].image),
      claims: (await world.list('PersistentVolumeClaim'))
        .filter(({ metadata }) => metadata.name !== 'probe')
        .map(({ metadata }) => metadata.uid),
    });
    const before = await userData();
    expect(await stack.customResource('Delete', 'prod')).toMatchObject({ Status: 'SUCCESS' });
    const kinds =
      'clusterroles,clusterrolebindings,roles,rolebindings,configmaps,mutatingwebhookconfigurations,validatingadmissionpolicies,validatingadmissionpolicybindings';
    const left = await world.kubectl(['get', kinds, '-n', 'kubetender', '-o', 'name']);
    expect(left).not.toMatch(/\/kubetender|configmap\/installation/);
    expect((await world.get('Namespace', '', 'kubetender')).status.phase).toBe('Active');
    expect(before.claims).not.toEqual([]);
    expect(await userData()).toEqual(before);
    expect(adminEntries('prod')).toEqual([]);
  });

  test("every AWS call was allowed by its function's policy, and no message failed", () => {
    expect(gateway.calls.filter(({ allowed }) => !allowed)).toEqual([]);
    expect(new Set(gateway.calls.map(({ by }) => by))).toEqual(
      new Set(Object.keys(stack.functions)),
    );
    expect(stack.state.problems).toEqual([]);
  });

  test("every EKS token meets the verifier's rules, for its own cluster only", () => {
    expect(eks.tokens.size).toBeGreaterThan(0);
    for (const [token, cluster] of eks.tokens) {
      expect(verifyToken(token, cluster, identities).roleArn).toContain(':role/');
      expect(() => verifyToken(token, 'another', identities)).toThrow('signature');
    }
  });

  test('no log holds a secret or a token', () => {
    const logs = Object.values(stack.functions)
      .flatMap(({ lines }) => lines)
      .join('\n');
    expect(
      [...stack.secrets.values(), 'k8s-aws-v1'].filter((secret) => logs.includes(secret)),
    ).toEqual([]);
  });
});
