// The built `install` against stand-ins for EKS and CloudWatch, moto, and a real control plane. All
// clusters lead to that one control plane, so each test enrols one and takes it out again.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { userOf } from '../../events/names.ts';
import { selfSignedCertificate } from '../../infra/host/certificate.ts';
import { kubetender, run } from '../support/command.ts';
import { eventually } from '../support/eventually.ts';
import { workload } from '../support/manifests.ts';
import { worldOf } from '../support/world.ts';
import { startAccount } from './support/account.ts';

const tags = { kubetender: 'enabled' };
const users = ['kubetender-install', ...['admit', 'pin-images', 'sweep'].map(userOf)];
const fiveFilters = ['one', 'two', 'three', 'four', 'five'];
const world = worldOf(() => account);
let account, eks, gateway, stack;

beforeAll(async () => {
  account = await startAccount(() => ({
    clusters: [{ name: 'listed' }],
    chores: ['pin-images'],
    aws: { discover: { tags } },
  }));
  ({ eks, gateway, stack } = account);
});
afterAll(() => account?.stop());
afterEach(async () => {
  Object.assign(gateway.world, { before: undefined, stackStatus: 'CREATE_COMPLETE' });
  for (const cluster of eks.clusters.values())
    Object.assign(cluster, { isDark: false }).described.tags = {};
  eks.clusters.delete('listed');
  await runInstall();
  eks.clusters.clear();
});

const runInstall = () => stack.tick('install');
const isWrite = ({ action }) => !/:(?:Get|List|Describe)/.test(action);
const parameter = (path) => `/kubetender/enrolment/${path}`;
const records = async () =>
  (await stack.aws('ssm', 'GetParametersByPath', { Path: '/kubetender', Recursive: true }))
    .Parameters;

const outcomesOf = (cluster) =>
  gateway.calls
    .filter(({ action }) => action === 'events:PutEvents')
    .flatMap(({ input }) => input.Entries.map(({ Detail }) => JSON.parse(Detail)))
    .filter((detail) => detail.cluster === cluster && detail.reason);

async function stateOf({ name, entries, filters }) {
  const kinds = [
    'ClusterRoleBinding',
    'RoleBinding',
    'ValidatingAdmissionPolicy',
    'MutatingWebhookConfiguration',
  ];
  const objects = (await Promise.all(kinds.map((kind) => world.list(kind)))).flat();
  return {
    users: [...entries.values()].map(({ username, policyArn }) => policyArn ?? username).sort(),
    isSubscribed: filters.has('kubetender'),
    objects: objects.filter(({ metadata }) => metadata.name.startsWith('kubetender')).length,
    records: (await records()).map(({ Name }) => Name).filter((path) => path.endsWith(`/${name}`)),
  };
}

const enrolled = ({ name }) => ({
  users,
  isSubscribed: true,
  objects: 12,
  records: [parameter(`clusters/${name}`)],
});
const untouched = { users: [], isSubscribed: false, objects: 0, records: [] };

test('a tag enrols a cluster, which sweeps, admission and doctor then serve, and removing it undoes that', async () => {
  const cluster = eks.add('shop', { tags });
  const other = eks.add('other', { tags: { kubetender: 'disabled' } });
  await runInstall();
  expect(await stateOf(cluster)).toEqual(enrolled(cluster));
  expect([other.entries.size, other.filters.size, other.requests]).toEqual([0, 0, 0]);

  expect(await stack.tick('sweep')).toEqual({ clusters: 2 });
  expect(await stack.functions.sweep.invoke({ cluster: 'shop' })).toEqual({ pieces: 0 });
  await expect(stack.functions.sweep.invoke({ cluster: 'other' })).rejects.toThrow(
    'not configured',
  );

  // API Gateway has a public certificate, and its stand-in has not.
  expect((await account.doctor('--timeout', '1s')).checks.webhook.state).toBe('failed');
  const [{ metadata, webhooks }] = await world.list('MutatingWebhookConfiguration');
  webhooks[0].clientConfig.caBundle = btoa(account.tls.cert);
  await world.patch('MutatingWebhookConfiguration', '', metadata.name, { webhooks });
  const namespace = await world.namespace({}, { labels: { 'kubetender.io/admission': 'enabled' } });
  const { code, checks } = await account.doctor('--dry-run');
  expect({ code, checks }).toMatchObject({
    code: 0,
    checks: { tags: { state: 'ok' }, webhook: { state: 'ok' } },
  });
  const secret = webhooks[0].clientConfig.url.split('/').at(-1);
  const asOther = { headers: {}, pathParameters: { cluster: 'other', secret } };
  expect((await stack.functions.admit.invoke(asOther)).statusCode).toBe(401);

  const { metadata: before } = await world.create(
    workload('Deployment', namespace, 'web', { replicas: 0 }),
  );
  cluster.described.tags = {};
  await runInstall();
  expect(await stateOf(cluster)).toEqual(untouched);
  expect((await world.get('Deployment', namespace, 'web')).metadata).toMatchObject({
    uid: before.uid,
    generation: 1,
  });
  expect(outcomesOf('shop').map(({ reason }) => reason)).toEqual([
    'ClusterEnrolled',
    'ClusterUnenrolled',
  ]);
});

test('a run writes nothing at rest, and mends what was changed or made again', async () => {
  const cluster = eks.add('mended', { tags });
  await runInstall();
  const [calls, methods] = [gateway.calls.length, new Set()];
  cluster.onRequest = ({ method }) => methods.add(method);
  await runInstall();
  expect(gateway.calls.slice(calls).filter(isWrite)).toEqual([]);
  expect([...methods]).toEqual(['GET']);

  await world.remove('ClusterRoleBinding', '', 'kubetender:sweep');
  cluster.filters.get('kubetender').filterPattern = 'edited';
  cluster.entries.delete(account.roleOf('admit'));
  await runInstall();
  expect(await stateOf(cluster)).toEqual(enrolled(cluster));
  expect(cluster.filters.get('kubetender').filterPattern).toContain('$.verb');

  // The log group, and so its filter, outlives a cluster.
  const again = Object.assign(eks.add('mended', { tags }), { filters: cluster.filters });
  await world.remove('MutatingWebhookConfiguration', '', 'kubetender');
  await runInstall();
  expect(await stateOf(again)).toEqual(enrolled(again));

  eks.clusters.delete('mended');
  await runInstall();
  expect(await records()).toEqual([]);
  eks.add('mended', { tags });
  await runInstall();
});

test('enrolling and leaving both survive a kill after a write', async () => {
  const cluster = eks.add('killed', { tags });
  /** As good as a kill: from some write on, no call of the function gets through. */
  async function runKilledAfter(writes) {
    gateway.world.before = (call) => {
      if (isWrite(call) && writes >= 0) writes--;
      return writes < 0 ? { status: 400, type: 'Killed', body: {} } : undefined;
    };
    await runInstall().catch(() => undefined);
    gateway.world.before = undefined;
    if (writes >= 0) return false;
    // As if the lease had run out.
    await stack.aws('ssm', 'PutParameter', {
      Name: parameter('locks/killed'),
      Value: '0',
      Type: 'String',
      Overwrite: true,
    });
    return true;
  }
  const stride = process.env.KUBETENDER_EXHAUSTIVE ? 1 : 4;
  let kills = 0;
  for (let writes = 1, wasKilled = true; wasKilled; writes += stride) {
    wasKilled = false;
    for (const [wanted, state] of [
      [tags, enrolled(cluster)],
      [{}, untouched],
    ]) {
      cluster.described.tags = wanted;
      if (await runKilledAfter(writes)) [wasKilled, kills] = [true, kills + 1];
      await runInstall();
      expect({ writes, ...(await stateOf(cluster)) }).toEqual({ writes, ...state });
    }
  }
  expect(kills).toBeGreaterThanOrEqual(20 / stride);
});

test('each cluster that is not ready gets one finding that says what it lacks, and holds up no other', async () => {
  eks.add('old', { tags, version: '1.29', accessConfig: { authenticationMode: 'CONFIG_MAP' } });
  eks.add('private', { tags, resourcesVpcConfig: { endpointPublicAccess: false } });
  eks.add('fenced', { tags, resourcesVpcConfig: { publicAccessCidrs: ['192.0.2.0/24'] } });
  eks.add('dark', { tags }).isDark = true;
  eks.add('young', { tags, status: 'CREATING', endpoint: undefined });
  const full = eks.add('full', { tags });
  for (const filterName of fiveFilters) full.filters.set(filterName, { filterName });
  eks.add('thrifty', { tags, version: '1.29' }).logClass = 'INFREQUENT_ACCESS';
  await runInstall();
  await runInstall();
  const findingsOf = (name) => outcomesOf(name).filter(({ severity }) => severity);
  for (const [name, words] of Object.entries({
    old: /Kubernetes 1.29.*no access entries/,
    private: /endpoint is private.*aws.networks/,
    fenced: /admits only 192.0.2.0\/24/,
    thrifty: /Kubernetes 1.29.*not of the Standard log class/,
    dark: /does not answer/,
    full: /no room for another subscription/,
  })) {
    expect(findingsOf(name)).toMatchObject([
      { reason: 'ClusterNotReady', message: expect.stringMatching(words) },
    ]);
  }
  expect(findingsOf('young')).toEqual([]);
  expect(findingsOf('old')[0].fix).toContain('authenticationMode=API_AND_CONFIG_MAP');
  expect(account.alarmsFedBy('install')).toContain('kubetender-cluster-not-ready');

  full.filters.delete('one');
  await runInstall();
  expect(await stateOf(full)).toEqual(enrolled(full));
  eks.clusters.delete('dark');
});

test("a cluster that holds another installation's manifests is left to that one", async () => {
  const metadata = { name: 'theirs', labels: { 'state.kubetender.io/installation': 'staging' } };
  await world.create({ apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole', metadata });
  const cluster = eks.add('listed');
  expect(await stack.customResource('Create', 'listed')).toMatchObject({
    Status: 'FAILED',
    Reason: expect.stringContaining('belongs to the installation staging'),
  });
  expect((await stateOf(cluster)).users).toEqual(['kubetender-install']);
  expect(await stack.customResource('Delete', 'listed')).toMatchObject({ Status: 'SUCCESS' });
  expect(await stateOf(cluster)).toEqual(untouched);
  expect(await world.get('ClusterRole', '', 'theirs')).toBeDefined();
  await world.remove('ClusterRole', '', 'theirs');
});

test('a discovered cluster whose audit stream stops gets a finding and an alarm', async () => {
  eks.add('quiet', { tags });
  await runInstall();
  const [{ Name, Value }] = await records();
  const older = JSON.stringify({ ...JSON.parse(Value), enrolledAt: '2020-01-01T00:00:00Z' });
  await stack.aws('ssm', 'PutParameter', { Name, Value: older, Type: 'String', Overwrite: true });
  gateway.world.heardFrom = ['quiet'];
  await runInstall();
  expect(account.alarmsFedBy('install')).not.toContain('kubetender-audit-silent');
  gateway.world.heardFrom = [];
  await runInstall();
  expect(outcomesOf('quiet').map(({ reason }) => reason)).toEqual([
    'ClusterEnrolled',
    'AuditSilent',
  ]);
  await eventually(() =>
    expect(account.alarmsFedBy('install')).toContain('kubetender-audit-silent'),
  );
});

test('a Delete that arrives while its Create runs waits for it, and a late Create makes nothing', async () => {
  const cluster = eks.add('listed');
  const second = stack.functions.install.copy();
  let deleting;
  gateway.world.before = async ({ action }) => {
    if (deleting || action !== 'eks:AssociateAccessPolicy') return;
    gateway.world.stackStatus = 'ROLLBACK_IN_PROGRESS';
    const calls = gateway.calls.length;
    deleting = stack.customResource('Delete', 'listed', {
      on: second,
      PhysicalResourceId: 'made-up',
    });
    await eventually(() =>
      expect(gateway.calls.slice(calls).map(({ action }) => action)).toContain('ssm:PutParameter'),
    );
  };
  await stack.customResource('Create', 'listed');
  expect(await deleting).toMatchObject({ Status: 'SUCCESS', PhysicalResourceId: 'made-up' });
  second.stop();
  expect(await stateOf(cluster)).toEqual(untouched);
  await stack.customResource('Create', 'listed');
  await runInstall();
  expect(await stateOf(cluster)).toEqual(untouched);
});

test('deleting the stack takes out the discovered clusters, and one that is silent does not stop it', async () => {
  const cluster = eks.add('last', { tags });
  const dark = Object.assign(eks.add('unheard', { tags }), { isDark: true });
  await runInstall();
  expect(await stack.customResource('Delete', '_discovered_')).toMatchObject({ Status: 'SUCCESS' });
  expect([await stateOf(cluster), await stateOf(dark)]).toEqual([untouched, untouched]);
});

test('a log group of the Infrequent Access class fails no deployment, and leaves its cluster to sweeps', async () => {
  const cluster = Object.assign(eks.add('listed'), { logClass: 'INFREQUENT_ACCESS' });
  expect(await stack.customResource('Create', 'listed')).toMatchObject({ Status: 'SUCCESS' });
  expect(await stateOf(cluster)).toEqual({ ...enrolled(cluster), isSubscribed: false });
  expect(outcomesOf('listed').at(-1).message).toContain('not of the Standard log class');
  expect(await stack.customResource('Delete', 'listed')).toMatchObject({ Status: 'SUCCESS' });
  expect(await stateOf(cluster)).toEqual(untouched);
});

test('a cluster that keeps failing fails neither an update nor a rollback', async () => {
  eks.add('listed');
  await stack.customResource('Create', 'listed');
  gateway.world.before = ({ action }) =>
    action.startsWith('eks:') && { status: 400, type: 'InvalidParameterException', body: {} };
  const skips = () => account.logOf('install').filter((line) => line.InstallSkipped).length;
  const before = skips();
  for (const [stackStatus, type, Status] of [
    ['UPDATE_IN_PROGRESS', 'Update', 'SUCCESS'],
    ['UPDATE_ROLLBACK_IN_PROGRESS', 'Update', 'SUCCESS'],
    ['ROLLBACK_IN_PROGRESS', 'Delete', 'SUCCESS'],
    ['DELETE_IN_PROGRESS', 'Delete', 'FAILED'],
  ]) {
    gateway.world.stackStatus = stackStatus;
    expect(await stack.customResource(type, 'listed')).toMatchObject({ Status });
  }
  await eventually(() => expect(skips()).toBe(before + 3));
  gateway.world.before = undefined;
  await stack.customResource('Delete', 'listed');
});

test('a certificate authority that was rotated is recorded, and taking the cluster out asks for the newest', async () => {
  const cluster = eks.add('rotated', { tags });
  const { certificateAuthority } = cluster.described;
  const [own, other] = [atob(certificateAuthority.data), selfSignedCertificate(['127.0.0.1']).cert];
  await runInstall();
  certificateAuthority.data = btoa(`${own}\n${other}`);
  await runInstall();
  const [{ Name, Value }] = await records();
  const record = JSON.parse(Value);
  expect(record.access.ca).toContain(other);

  record.access.ca = other;
  const outdated = { Name, Value: JSON.stringify(record), Type: 'String', Overwrite: true };
  await stack.aws('ssm', 'PutParameter', outdated);
  cluster.described.tags = {};
  await runInstall();
  expect(await stateOf(cluster)).toEqual(untouched);
});

test('a policy that denies describing an enrolled cluster does not take it out', async () => {
  const cluster = eks.add('hidden', { tags });
  await runInstall();
  gateway.world.before = ({ action, resource }) =>
    action === 'eks:DescribeCluster' &&
    resource.endsWith('/hidden') && { status: 403, type: 'AccessDeniedException', body: {} };
  await expect(runInstall()).rejects.toThrow('left to the next run');
  expect(await stateOf(cluster)).toEqual(enrolled(cluster));
});

test('a Delete finds what its Create recorded, though Parameter Store shows each write late', async () => {
  const cluster = eks.add('listed');
  let [stale, staleReads] = [undefined, 0];
  gateway.world.before = async ({ action, input }) => {
    if (input?.Name !== parameter('clusters/listed')) return undefined;
    if (action === 'ssm:GetParameter') return staleReads-- > 0 ? stale : undefined;
    const absent = { status: 400, type: 'ParameterNotFound', body: {} };
    if (staleReads <= 0)
      stale = await stack.aws('ssm', 'GetParameter', { Name: input.Name }).then(
        (body) => ({ body }),
        () => absent,
      );
    staleReads = 3;
    return undefined;
  };
  await stack.customResource('Create', 'listed');
  expect(JSON.parse((await records())[0].Value)).toMatchObject({
    access: expect.anything(),
    enrolledAt: expect.anything(),
  });
  await stack.customResource('Delete', 'listed');
  expect(await stateOf(cluster)).toEqual(untouched);
});

test('a run spreads its reads of subscriptions, of which an account may make five a second', async () => {
  const from = gateway.calls.length;
  for (let index = 0; index < 8; index++) eks.add(`old-${index}`, { tags, version: '1.29' });
  const startedAt = Date.now();
  await runInstall();
  const reads = gateway.calls
    .slice(from)
    .filter(({ action }) => action === 'logs:DescribeSubscriptionFilters');
  expect(reads.length).toBeGreaterThanOrEqual(8);
  for (const [index, { at }] of reads.entries())
    expect(at - startedAt).toBeGreaterThanOrEqual(index * 200);
});

test('IAM refused install nothing, whatever the tags of a cluster', () => {
  expect(gateway.calls.filter(({ by, allowed }) => by === 'install' && !allowed)).toEqual([]);
});

test("a cluster is taken out though a dropped chore's entry is already gone, and IAM is asked once", async () => {
  const cluster = eks.add('dropped', { tags });
  await runInstall();
  const [{ Name, Value }] = await records();
  const record = JSON.parse(Value);
  record.roles.push('gone');
  const input = { Name, Value: JSON.stringify(record), Type: 'String', Overwrite: true };
  await stack.aws('ssm', 'PutParameter', input);
  const from = gateway.calls.length;
  Object.assign(cluster, { isDark: true }).described.tags = {};
  await runInstall();
  cluster.isDark = false;
  await runInstall();
  expect(await stateOf(cluster)).toEqual(untouched);
  expect(gateway.calls.slice(from).filter(({ allowed }) => !allowed)).toHaveLength(1);
});

describe('doctor --preflight', () => {
  const preflight = (configFile = account.configFile) =>
    kubetender(['doctor', '--preflight', '--config', configFile], {
      env: { AWS_ENDPOINT_URL: gateway.url },
    });
  afterEach(() => (gateway.world.concurrency = 1000));

  test('passes for clusters that are ready, with no kubeconfig', async () => {
    const { filters } = eks.add('listed');
    for (const filterName of fiveFilters.slice(1)) filters.set(filterName, { filterName });
    expect(await preflight()).toMatchObject({ code: 0 });
  });

  test('finds a log group of the Infrequent Access class, which a stack without audit events can have', async () => {
    eks.add('listed', { logging: {} }).logClass = 'INFREQUENT_ACCESS';
    expect(await preflight()).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/failed +subscription.*not of the Standard log class/),
    });
    const lean = join(account.folder, 'lean.json');
    writeFileSync(lean, JSON.stringify({ ...account.config, aws: { audit: false } }));
    expect(await preflight(lean)).toMatchObject({
      code: 0,
      stdout: expect.not.stringMatching(/audit|subscription/),
    });
  });

  test('names all that is lacking, and its commands work when pasted in order', async () => {
    eks.add('listed', { accessConfig: { authenticationMode: 'CONFIG_MAP' }, logging: {} });
    const vpc = { publicAccessCidrs: ['192.0.2.0/24'], controlPlaneEgressMode: 'CUSTOMER_ROUTED' };
    const { filters } = eks.add('tagged', { tags, version: '1.29', resourcesVpcConfig: vpc });
    for (const filterName of fiveFilters) filters.set(filterName, { filterName });
    eks.add('stranger', { version: '1.20' });
    gateway.world.concurrency = 10;
    const { code, stdout } = await preflight();
    expect(code).toBe(1);
    expect(
      stdout.match(/^(?=failed|skipped).{24}\w+/gm).map((line) => line.replace(/ +/g, ' ')),
    ).toEqual([
      ...['failed access listed', 'failed audit logging listed', 'failed version tagged'],
      ...['failed endpoint tagged', 'failed subscription tagged', 'skipped webhook tagged'],
      'failed concurrency Lambda',
    ]);

    // As EKS does, this refuses an update while the last one is under way.
    const aws = `aws() { case $2 in
      update-cluster-config) [ -e busy ] && { echo ResourceInUseException >&2; return 1; }
        echo 2 >busy; echo "$5" >>made; echo id ;;
      describe-update) if [ "$(cat busy)" = 2 ]; then echo 1 >busy; echo InProgress; else rm busy; echo Successful; fi ;;
    esac; }; sleep() { :; }`;
    const script = join(account.folder, 'pasted.sh');
    writeFileSync(script, `${aws}\n${stdout.split('finished.\n')[1]}\ncat made`);
    expect(await run('sh', [script], { cwd: account.folder })).toEqual({
      code: 0,
      stdout: 'Successful\nSuccessful\n--access-config\n--logging\n',
      stderr: '',
    });
  });
});
