import { mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseConfig } from '../../events/config/config.ts';
import { choreNames } from '../../events/routing.ts';
import { projectRoot } from '../../infra/build/bundle.ts';
import { run } from '../support/command.ts';
import { awsTools, synthesize } from './support/synth.ts';
import { account, arn, isAllowed, region, resolveTemplate } from './support/template.ts';

const folder = mkdtempSync(join(tmpdir(), 'kubetender-stack-'));
const network = { subnetIds: ['subnet-0123456789abcdef0'], securityGroupIds: ['sg-01234567'] };
const longName = (index) => `cluster-${index}-`.padEnd(100, 'x');
const one = [{ name: 'prod' }];

const hubBus = 'arn:aws:events:eu-west-1:222222222222:event-bus/kubetender-hub';

const boundaryArn = `arn:aws:iam::${account}:policy/teams/bounds`;
const mixed = [...one, { name: 'edge', external: true }];

const configs = {
  fleet: {
    name: 'a-name-of-the-most-chars',
    clusters: [
      ...Array.from({ length: 20 }, (_, index) => ({ name: longName(index) })),
      { name: 'edge', external: true },
    ],
    chores: choreNames,
    registries: {
      dockerConfigSecret: 'docker',
      certificateAuthority: `-----BEGIN CERTIFICATE-----${'A'.repeat(8000)}`,
    },
    aws: { networks: [network], notifications: { emails: ['ops@example.com'], actions: true } },
  },
  regions: {
    name: 'staging',
    clusters: [{ name: 'one' }, { name: 'two', region: 'eu-west-1' }, { name: 'three' }],
    chores: ['reconcile-claims'],
    aws: { account, region, networks: [{ ...network, region: 'eu-west-1' }] },
  },
  discovering: {
    aws: {
      discover: { tags: { kubetender: 'enabled', team: 'a' } },
      ecrPullThrough: true,
      permissionsBoundary: 'teams/bounds',
      forwardTo: hubBus,
      notifications: { slackSecret: 'slack' },
    },
  },
  audited: { clusters: mixed, aws: { discover: { tags: { a: 'b' } } } },
  lean: {
    clusters: mixed,
    aws: { discover: { tags: { a: 'b' } }, audit: false, admission: false },
  },
  hub: {
    hub: {
      permissionsBoundary: boundaryArn,
      organizationId: 'o-0123456789',
      notifications: { webhookSecret: 'hook' },
    },
  },
  own: {
    stack: { env: { account, region } },
    clusters: one,
    chores: ['pin-images'],
    aws: { install: false, admission: false, ecrRepositories: [arn('ecr', 'repository/shop/*')] },
  },
};

const mistakes = [
  ['clusters: name at least one', {}],
  ['chores: name at least one', { clusters: one, chores: [] }],
  ['clusters[0].account: expected twelve digits', { clusters: [{ name: 'a', account: 1 }] }],
  ['aws.discover.tags: name at least one', { aws: { discover: { tags: {} } } }],
  ['expected an AWS tag', { aws: { discover: { tags: { a: '${aws:username}' } } } }],
  ['aws.discover: needs aws.install', { aws: { discover: { tags: { a: 'b' } }, install: false } }],
  ['not the URL itself', { clusters: one, aws: { notifications: { slackSecret: 'https://a/b' } } }],
  ['organizationId: expected', { hub: { organizationId: '*' } }],
  [
    'name or ARN of a managed policy',
    { clusters: one, aws: { permissionsBoundary: `arn:aws:iam::${account}:role/a` } },
  ],
  ['aws.concurrency', { clusters: one, aws: { concurrency: 1 } }],
  ['aws.logRetentionDays', { clusters: one, aws: { logRetentionDays: 2 } }],
  ['clusters[0].install', { clusters: [{ name: 'a', external: true, install: true }] }],
  ['clusters[0].region: set it', { clusters: [{ name: 'a' }, { name: 'b', region }] }],
  ['sweepInterval: expected whole minutes', { clusters: one, sweepInterval: '90s' }],
  ['aws.networks: two fit', { clusters: one, aws: { networks: [network, network] } }],
  [
    'aws.networks[0]: no cluster',
    { clusters: one, aws: { region, networks: [{ ...network, region: 'eu-west-1' }] } },
  ],
  [
    'clusters[0].region: is eu-west-1',
    { stack: { env: { region } }, clusters: [{ name: 'a', region: 'eu-west-1' }] },
  ],
];

let results;
const stackOf = (name, index = 0) => results[name].stacks[index];
const resourcesOf = (name, index = 0) => resolveTemplate(stackOf(name, index).template);
const shortName = ({ FunctionName }) =>
  FunctionName.replace(`kubetender-${configs.fleet.name}-`, '');

function cdk() {
  const cli = join(projectRoot, 'node_modules/aws-cdk/bin/cdk');
  const args = [cli, 'synth', '--quiet', '--output', join(folder, 'cli')];
  return run(process.execPath, args, { cwd: projectRoot });
}

beforeAll(async () => {
  results = await synthesize(folder, {
    ...configs,
    careless: { isCareless: true },
    ...Object.fromEntries(mistakes.map(([, config], index) => [`mistake-${index}`, config])),
  });
});
afterAll(() => rmSync(folder, { recursive: true, force: true }));

test('cdk synth yields the whole path for the example cluster, offline', async () => {
  expect(await cdk()).toMatchObject({ code: 0 });
  const path = join(folder, 'cli/kubetender.template.json');
  const { all } = resolveTemplate(JSON.parse(readFileSync(path, 'utf8')));
  const { chores } = parseConfig({});
  expect(
    all('Lambda::Function')
      .map(({ FunctionName }) => FunctionName)
      .sort(),
  ).toEqual(
    [...chores, 'forward-audit', 'sweep', 'admit', 'install']
      .map((name) => `kubetender-${name}`)
      .sort(),
  );
  expect(all('Custom::KubetenderManifests')).toMatchObject([{ Cluster: 'example' }]);
  expect(all('Events::Rule')).toHaveLength(2 * chores.length);
  expect(all('Scheduler::Schedule').map(({ ScheduleExpression }) => ScheduleExpression)).toEqual([
    'rate(60 minutes)',
    'rate(5 minutes)',
    'rate(5 minutes)',
  ]);
});

test('a mistake in a configuration file fails the app, and names the file and the field', async () => {
  const file = join(folder, 'wrong.yaml');
  writeFileSync(file, 'clusters:\n  - name: prod\n    region: Frankfurt\n');
  const env = {
    CDK_CONTEXT_JSON: JSON.stringify({ config: file }),
    CDK_OUTDIR: join(folder, 'no'),
  };
  const app = ['--import', 'tsx', 'infra/aws/app.ts'];
  const { code, stderr } = await run(process.execPath, app, { cwd: projectRoot, env });
  expect(code).not.toBe(0);
  expect(stderr).toContain(`Cannot use ${file}:\n  clusters[0].region: expected a region`);
});

test.each(mistakes.map(([message], index) => [message, index]))(
  'synthesis refuses with "%s"',
  (message, index) => {
    expect(results[`mistake-${index}`].error).toContain(message);
  },
);

test.each(Object.keys(configs))('cdk-nag passes for the configuration "%s"', (name) => {
  expect(results[name].error).toBeUndefined();
  const report = JSON.parse(readFileSync(join(folder, name, 'validation-report.json'), 'utf8'));
  expect(report.pluginReports.flatMap(({ violations }) => violations)).toEqual([]);
});

test('cdk-nag does object to a careless stack', () => {
  const report = readFileSync(join(folder, 'careless/validation-report.json'), 'utf8');
  expect(report).toContain('AwsSolutions-SQS3');
});

test('cfn-lint passes', async () => {
  const paths = ['fleet', 'own', 'discovering', 'lean', 'hub'].map((name) => stackOf(name).path);
  const lint = ['-c', 'from cfnlint.runner import main; main()', ...paths];
  expect(await run(join(await awsTools(), 'python'), lint)).toEqual({
    code: 0,
    stdout: '',
    stderr: '',
  });
});

test("twenty clusters with the longest names stay within AWS's limits", () => {
  const { template, path } = stackOf('fleet');
  const { all } = resourcesOf('fleet');
  const size = (value) => JSON.stringify(value).length;
  expect(Object.keys(template.Resources).length).toBeLessThanOrEqual(500);
  expect(statSync(path).size).toBeLessThan(1_000_000);
  for (const { Environment, FunctionName } of all('Lambda::Function')) {
    expect(size(Environment)).toBeLessThan(4096);
    expect(FunctionName.length).toBeLessThanOrEqual(64);
  }
  for (const { id } of all('IAM::Role')) {
    const inline = all('IAM::Policy').filter(({ Roles }) => Roles.includes(id));
    expect(size(inline.map(({ PolicyDocument }) => PolicyDocument))).toBeLessThan(10_240);
  }
  for (const { PolicyName } of all('IAM::Policy'))
    expect(PolicyName.length).toBeLessThanOrEqual(128);
  for (const policy of all('SQS::QueuePolicy'))
    expect(size(policy.PolicyDocument)).toBeLessThan(8192);
  for (const policy of all('IAM::ManagedPolicy'))
    expect(size(policy.PolicyDocument)).toBeLessThan(6144);
  expect(all('Custom::KubetenderManifests')).toHaveLength(20);
});

test('the whole configuration reaches the functions in a layer', () => {
  const [layer] = resourcesOf('fleet').all('Lambda::LayerVersion');
  const path = join(stackOf('fleet').assetPath(layer.Content), 'kubetender/config.json');
  expect(JSON.parse(readFileSync(path, 'utf8'))).toMatchObject(configs.fleet);
});

test('each bundle is at most 2 MB, and holds no Kubernetes client', () => {
  for (const { Code } of resourcesOf('fleet').all('Lambda::Function')) {
    const bundle = stackOf('fleet').assetPath(Code);
    const text = readdirSync(bundle)
      .map((file) => readFileSync(join(bundle, file), 'utf8'))
      .join('');
    expect(Buffer.byteLength(text)).toBeLessThan(2_000_000);
    expect(text.includes('applyToHTTPSOptions')).toBe(false);
  }
});

test('each account and region gets a stack with only its own clusters and network', () => {
  expect(results.regions.stacks).toMatchObject([
    { stackName: 'kubetender-staging', environment: `aws://${account}/eu-west-1` },
    { stackName: 'kubetender-staging', environment: `aws://${account}/${region}` },
  ]);
  const seen = [0, 1].map((index) => {
    const { all } = resourcesOf('regions', index);
    return {
      clusters: all('Custom::KubetenderManifests').map(({ Cluster }) => Cluster),
      inVpc: all('Lambda::Function')
        .filter(({ VpcConfig }) => VpcConfig)
        .map(({ FunctionName }) => FunctionName),
    };
  });
  expect(seen).toEqual([
    {
      clusters: ['two'],
      inVpc: ['reconcile-claims', 'sweep', 'install'].map((name) => `kubetender-staging-${name}`),
    },
    { clusters: ['one', 'three'], inVpc: [] },
  ]);
});

test('two installations in one account share no name', () => {
  const namesIn = ({ template }) =>
    Object.values(template.Resources).flatMap(({ Type, Properties = {} }) =>
      Object.entries(Properties)
        .filter(
          ([field, value]) =>
            /^(?!Policy|Cluster|Stage|Metric).*Name$/.test(field) && typeof value === 'string',
        )
        .map(([, value]) => `${Type} ${value}`),
    );
  const staging = namesIn(stackOf('regions'));
  expect(staging).toContain('AWS::Events::EventBus kubetender-staging');
  expect(namesIn(stackOf('own')).filter((name) => staging.includes(name))).toEqual([]);
});

test('what is left out has neither function nor permissions', () => {
  const text = JSON.stringify(stackOf('own').template);
  for (const absent of ['-claims', 'admit', 'ApiGateway', 'dispatch', 'BatchImport', 'SNS']) {
    expect(text).not.toContain(absent);
  }
  expect(JSON.stringify(stackOf('regions').template)).not.toMatch(/ecr:|pin-images|admit/);
});

/** The functions whose role allows a call. */
async function whoMay(config, action, resource, more = {}) {
  const { all, statementsOf } = resourcesOf(config);
  const names = [];
  for (const { Role, FunctionName } of all('Lambda::Function')) {
    const context = {
      'lambda:SourceFunctionArn': arn('lambda', `function:${FunctionName}`),
      ...more,
    };
    if (
      await isAllowed(
        { roleArn: Role, statements: statementsOf(Role) },
        { action, resource, context },
      )
    )
      names.push(shortName({ FunctionName }).replace('kubetender-', ''));
  }
  return names.sort();
}

describe('IAM', () => {
  const prefix = `kubetender-${configs.fleet.name}`;
  const cluster = arn('eks', `cluster/${longName(7)}`);
  const secret = (name) => arn('secretsmanager', `secret:${prefix}/${name}-AbCdEf`);
  const read = 'secretsmanager:GetSecretValue';
  const inClusters = [...choreNames, 'sweep', 'admit'];

  test.each([
    ['eks:DescribeCluster', cluster, [...inClusters, 'install']],
    ['eks:DescribeCluster', arn('eks', 'cluster/other'), []],
    ['eks:DeleteAccessEntry', arn('eks', `access-entry/${longName(7)}/role/${account}/x/1`), []],
    [
      'events:PutEvents',
      arn('events', `event-bus/${prefix}`),
      [...choreNames, 'sweep', 'forward-audit', 'receive-audit', 'install'],
    ],
    ['events:PutEvents', arn('events', 'event-bus/default'), []],
    ['sqs:SendMessage', arn('sqs', `${prefix}-teardown`), ['teardown', 'dispatch']],
    ['sns:Publish', arn('sns', prefix), ['notify']],
    ['ecr:BatchGetImage', arn('ecr', 'repository/web'), ['pin-images', 'admit']],
    ['ecr:GetDownloadUrlForLayer', arn('ecr', 'repository/web'), []],
    [read, secret('edge/relabel'), ['relabel']],
    [read, secret('edge/audit-token'), ['receive-audit']],
    [read, secret(`${longName(7)}/admission-token`), ['admit', 'install']],
    [read, arn('secretsmanager', 'secret:docker-AbCdEf'), ['pin-images', 'admit']],
    ['ec2:CreateNetworkInterface', '*', []],
  ])(
    'allows %s (case %#) to those that need it, and no other',
    async (action, resource, expected) => {
      expect(await whoMay('fleet', action, resource)).toEqual(expected.toSorted());
    },
  );

  const tagged = { 'aws:ResourceTag/kubetender': 'enabled', 'aws:ResourceTag/team': 'a' };
  const any = arn('eks', 'cluster/any');
  const roleOf = (config, name) =>
    resourcesOf(config)
      .all('Lambda::Function')
      .find(({ FunctionName }) => FunctionName.endsWith(`-${name}`)).Role;
  const entry = (config, name, username) => ({
    'eks:principalArn': roleOf(config, name),
    'eks:username': username,
  });

  test('only install may describe a cluster without the tags', async () => {
    expect(await whoMay('discovering', 'eks:DescribeCluster', any)).toEqual(['install']);
    expect(await whoMay('discovering', 'eks:DescribeCluster', any, tagged)).toContain('sweep');
  });

  test("the installer may delete a dropped chore's entry, and no stranger's", async () => {
    const ofRole = arn('eks', `access-entry/prod/role/${account}/gone/1`);
    const remove = (user) =>
      whoMay('own', 'eks:DeleteAccessEntry', ofRole, { 'eks:username': user });
    expect([await remove('kubetender:teardown'), await remove('admin')]).toEqual([['install'], []]);
  });

  test('discovery reaches only clusters that have all the tags', async () => {
    const own = entry('discovering', 'install', 'kubetender-install');
    for (const action of ['eks:ListAccessEntries', 'eks:CreateAccessEntry']) {
      expect(await whoMay('discovering', action, any, { ...own, ...tagged })).toContain('install');
      for (const tags of [{}, { ...tagged, 'aws:ResourceTag/team': 'b' }])
        expect(await whoMay('discovering', action, any, { ...own, ...tags })).toEqual([]);
    }
  });

  test('the installer can make entries only for the functions, with no group and no stranger as user', async () => {
    const create = (context) => whoMay('fleet', 'eks:CreateAccessEntry', cluster, context);
    const sweep = entry('fleet', 'sweep', 'kubetender:sweep');
    expect(await create(sweep)).toEqual(['install']);
    expect(
      await create({ ...sweep, 'eks:principalArn': `arn:aws:iam::${account}:role/other` }),
    ).toEqual([]);
    expect(await create({ ...sweep, 'eks:username': 'admin' })).toEqual([]);
    expect(await create({ ...sweep, 'eks:kubernetesGroups': ['admins'] })).toEqual([]);
    const ofSweep = `access-entry/a/role/${account}/${sweep['eks:principalArn'].split('/').at(-1)}/1`;
    expect(await whoMay('fleet', 'eks:AssociateAccessPolicy', arn('eks', ofSweep))).toEqual([]);
  });

  test('without aws.install, the installer can make no entry for itself', async () => {
    const create = (...who) =>
      whoMay('own', 'eks:CreateAccessEntry', arn('eks', 'cluster/prod'), entry('own', ...who));
    expect(await create('sweep', 'kubetender:sweep')).toEqual(['install']);
    expect(await create('install', 'kubetender-install')).toEqual([]);
  });

  test('only aws.ecrPullThrough lets a look-up fill a cache', async () => {
    const call = ['ecr:BatchImportUpstreamImage', arn('ecr', 'repository/hub/nginx')];
    expect(await whoMay('discovering', ...call)).toEqual(['admit', 'pin-images']);
    expect(await whoMay('fleet', ...call)).toEqual([]);
  });
});

test.each(['0.1', '0.2'])(
  'an upgrade from release %s keeps what holds state, and the outputs',
  (release) => {
    const released = JSON.parse(
      readFileSync(join(projectRoot, `test/aws/released-${release}.json`), 'utf8'),
    );
    const { Resources, Outputs } = stackOf('fleet').template;
    expect({ Resources, Outputs }).toMatchObject(released);
    expect(Object.keys(Outputs)).toEqual(expect.arrayContaining(['Endpoint', 'TopicArn']));
    expect(resourcesOf('fleet').all('Events::Archive')[0]).not.toHaveProperty('KmsKeyIdentifier');
  },
);

test('an upgrade puts the hold in force, then replaces collect-claims, and then starts protect-claims', () => {
  const { Resources } = stackOf('audited').template;
  const { all } = resourcesOf('audited');
  const idOf = (name) =>
    all('Lambda::Function').find(({ FunctionName }) => FunctionName.endsWith(name)).id;
  const enrolments = all('Custom::KubetenderManifests').map(({ id }) => id);
  expect(enrolments).toHaveLength(2);
  expect(Resources[idOf('collect-claims')].DependsOn).toEqual(expect.arrayContaining(enrolments));
  expect(Resources[idOf('protect-claims')].DependsOn).toContain(idOf('collect-claims'));
});

describe('without audit events and admission', () => {
  test('there is no forwarder, right to logs, alarm on silence or public endpoint', () => {
    const traces =
      /forward-audit|receive-audit|SubscriptionFilter|GetMetricData|audit-silent|ApiGateway|Lambda::Permission|Lambda::Url/g;
    const tracesIn = (name) => new Set(JSON.stringify(stackOf(name).template).match(traces));
    expect([tracesIn('lean').size, tracesIn('audited').size]).toEqual([0, 7]);
  });

  test('queues, bus, archive, roles, records and enrolments are the same resources', () => {
    const [audited, lean] = ['audited', 'lean'].map((name) => stackOf(name).template.Resources);
    const isKept = ([id, { Type }]) =>
      /SQS::Queue$|EventBus|Archive|SSM|Manifests/.test(Type) ||
      (/LogGroup|IAM::Role/.test(Type) && !/audit|admit|Api/.test(id));
    const kept = Object.entries(audited).filter(isKept);
    expect(kept.length).toBeGreaterThan(20);
    for (const [id, { Type, Properties }] of kept)
      expect(lean[id]).toMatchObject(Type.startsWith('Custom') ? { Type } : { Type, Properties });
  });

  test('the rights to unsubscribe outlast the resource that does it', () => {
    const { all } = resourcesOf('audited');
    const [{ id }] = all('Custom::KubetenderSubscriptions');
    const rights = [...all('IAM::Policy'), ...all('IAM::ManagedPolicy')].filter((one) =>
      JSON.stringify(one).includes('DeleteSubscriptionFilter'),
    );
    expect(rights).toHaveLength(1);
    expect(stackOf('audited').template.Resources[id].DependsOn).toContain(rights[0].id);
    expect(stackOf('lean').template.Resources).not.toHaveProperty(rights[0].id);
  });
});

test.each(['discovering', 'hub'])('the permissions boundary is on every role of "%s"', (name) => {
  const boundaries = resourcesOf(name)
    .all('IAM::Role')
    .map((role) => role.PermissionsBoundary);
  expect(new Set(boundaries)).toEqual(new Set([boundaryArn]));
});

test('each chore takes a burst in one batch', () => {
  const mappings = resourcesOf('fleet').all('Lambda::EventSourceMapping');
  for (const chore of choreNames)
    expect(mappings.find((one) => shortName(one) === chore)).toMatchObject({
      BatchSize: 100,
      MaximumBatchingWindowInSeconds: 2,
    });
});

test('outcomes are forwarded under a role, to a hub that admits only its organization', () => {
  const { all, statementsOf } = resourcesOf('discovering');
  const { EventPattern, Targets } = all('Events::Rule').find(
    (rule) => rule.Targets[0].Arn === hubBus,
  );
  expect(statementsOf(Targets[0].RoleArn)).toEqual([
    { Effect: 'Allow', Action: 'events:PutEvents', Resource: hubBus },
  ]);
  const hub = resourcesOf('hub').all;
  expect(hub('Events::EventBus')).toMatchObject([{ Name: 'kubetender-hub' }]);
  expect(hub('Events::EventBusPolicy').map(({ Statement }) => Statement.Condition)).toEqual([
    { StringEquals: { 'aws:PrincipalOrgID': 'o-0123456789' } },
  ]);
  expect(hub('Events::EventBusPolicy')[0].StatementId).toBe('kubetender-hub-Organization');
  expect(hub('Events::Rule').map((rule) => rule.EventPattern)).toContainEqual(EventPattern);
  expect(hub('CloudWatch::Dashboard')[0].DashboardBody).toContain(
    'by account, region, detail.cluster',
  );
});

test('the dashboard shows storage by cluster, and names none', () => {
  const [{ DashboardBody }] = resourcesOf('discovering').all('CloudWatch::Dashboard');
  for (const metric of [
    'ProtectedGib',
    'QuarantinedGib',
    'ReclaimedGib',
    'UnprotectedClaims',
    'HeldVolumes',
    'LastContact',
  ])
    expect(DashboardBody).toMatch(new RegExp(`SEARCH[^)]*${metric}`));
});

test('every place that can drop work has a dead-letter queue, and every such queue an alarm', () => {
  const { all } = resourcesOf('fleet');
  const functions = all('Lambda::Function');
  const deadLetters = [
    functions.find((one) => shortName(one) === 'forward-audit').DeadLetterConfig.TargetArn,
    ...all('Events::Rule').map(({ Targets }) => Targets[0].DeadLetterConfig.Arn),
    ...all('Scheduler::Schedule').map(({ Target }) => Target.DeadLetterConfig.Arn),
  ];
  for (const mapping of all('Lambda::EventSourceMapping')) {
    const queue = all('SQS::Queue').find(
      ({ QueueName }) => arn('sqs', QueueName) === mapping.EventSourceArn,
    );
    const { Timeout, RecursiveLoop } = functions.find(
      (one) => one.FunctionName === mapping.FunctionName,
    );
    expect(queue.VisibilityTimeout).toBeGreaterThanOrEqual(
      6 * Timeout + (mapping.MaximumBatchingWindowInSeconds ?? 0),
    );
    expect(RecursiveLoop).toBe('Allow');
    expect(mapping).toMatchObject({
      ...(mapping.BatchSize > 1 && { FunctionResponseTypes: ['ReportBatchItemFailures'] }),
      ScalingConfig: { MaximumConcurrency: 5 },
    });
    deadLetters.push(queue.RedrivePolicy.deadLetterTargetArn);
  }
  const fromRules = all('SQS::QueuePolicy')
    .flatMap(({ PolicyDocument }) => PolicyDocument.Statement)
    .filter(({ Principal }) => Principal.Service === 'events.amazonaws.com')
    .map(({ Resource }) => Resource);
  for (const {
    Targets: [target],
  } of all('Events::Rule')) {
    expect(fromRules).toContain(target.DeadLetterConfig.Arn);
    if (target.Arn.includes(':sqs:')) expect(fromRules).toContain(target.Arn);
  }
  const watched = all('CloudWatch::Alarm')
    .filter(({ MetricName }) => MetricName === 'ApproximateNumberOfMessagesVisible')
    .map(({ Dimensions }) => arn('sqs', Dimensions[0].Value));
  expect(watched).toHaveLength(3);
  expect(new Set(deadLetters)).toEqual(new Set(watched));
});

test('every alarm goes to the topic, logs expire, and no access log holds the path', () => {
  const { all } = resourcesOf('fleet');
  const alarms = all('CloudWatch::Alarm');
  const named = (end) => alarms.filter(({ AlarmName }) => AlarmName.includes(end));
  expect(named('-audit-silent-')).toHaveLength(21);
  expect(named('-queue-age')).toHaveLength(choreNames.length + 1);
  expect(
    named('-throttled')
      .map(({ MetricName, Dimensions }) => `${MetricName} ${Dimensions[0].Value}`)
      .sort(),
  ).toEqual(
    all('Lambda::Function')
      .map(({ FunctionName }) => `Throttles ${FunctionName}`)
      .sort(),
  );
  for (const { AlarmActions } of alarms) {
    expect(AlarmActions).toEqual([arn('sns', `kubetender-${configs.fleet.name}`)]);
  }
  for (const { RetentionInDays } of all('Logs::LogGroup')) expect(RetentionInDays).toBe(30);
  expect(all('Events::Archive')).toMatchObject([{ RetentionDays: 30 }]);
  expect(all('ApiGatewayV2::Stage')[0].AccessLogSettings.Format).not.toMatch(/path/i);
});
