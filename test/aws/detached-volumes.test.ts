import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import {
  AttachVolumeCommand,
  CreateVolumeCommand,
  EC2Client,
  RunInstancesCommand,
} from '@aws-sdk/client-ec2';
import { startProcess } from '../../infra/sandbox/process.ts';
import { freePort } from '../../infra/sandbox/ports.ts';
import { startSandbox } from '../../infra/sandbox/sandbox.ts';
import { kubetender } from '../support/command.ts';
import { eventually } from '../support/eventually.ts';
import { frugal } from '../support/frugal.ts';
import { staticVolume } from '../support/storage.ts';
import { awsTools } from './support/synth.ts';

const byDriver = { 'ebs.csi.aws.com/cluster': 'true' };
const ids = {};
let moto, sandbox, endpoint;

async function createDisk(name, tags, { region = 'us-east-1', ...disk } = {}) {
  const Tags = Object.entries(tags).map(([Key, Value]) => ({ Key, Value }));
  const { VolumeId } = await new EC2Client({ endpoint, region }).send(
    new CreateVolumeCommand({
      AvailabilityZone: `${region}a`,
      Size: 100,
      VolumeType: 'gp3',
      TagSpecifications: [{ ResourceType: 'volume', Tags }],
      ...disk,
    }),
  );
  return (ids[name] = VolumeId);
}

beforeAll(async () => {
  const port = await freePort();
  endpoint = `http://127.0.0.1:${port}`;
  const args = ['-m', 'moto.server', '-H', '127.0.0.1', '-p', String(port)];
  const environment = { ...process.env, MOTO_EC2_LOAD_DEFAULT_AMIS: 'false' };
  moto = startProcess(join(await awsTools(), 'python'), args, { environment });
  sandbox = await startSandbox(frugal({ users: ['viewer'] }));
  await eventually(() => createDisk('of a node', { 'kubernetes.io/cluster/sandbox': 'owned' }));

  const made = {
    'kubernetes.io/created-for/pvc/namespace': 'shop',
    'kubernetes.io/created-for/pvc/name': 'data',
  };
  await createDisk(
    'ours',
    { ...made, 'kubernetes.io/cluster/sandbox': 'owned', team: 'payments' },
    { Iops: 6000 },
  );
  await createDisk(
    'theirs',
    { ...byDriver, 'eks:eks-cluster-name': 'prod' },
    { region: 'eu-west-1' },
  );
  await createDisk('unknown', byDriver, { VolumeType: 'sc1' });
  const named = await createDisk('named', byDriver, { region: 'eu-west-1' });
  await sandbox.admin.write({
    verb: 'create',
    object: staticVolume(named, '100Gi', { zone: 'eu-west-1a' }),
  });

  const client = new EC2Client({ endpoint });
  const { Instances } = await client.send(
    new RunInstancesCommand({ ImageId: 'ami-0', MinCount: 1, MaxCount: 1 }),
  );
  const VolumeId = await createDisk('attached', byDriver);
  await client.send(
    new AttachVolumeCommand({ VolumeId, InstanceId: Instances[0].InstanceId, Device: '/dev/sdf' }),
  );
});
afterAll(() => Promise.all([moto?.stop(), sandbox?.stop()]));

async function report(args, env = {}) {
  const { code, stdout, stderr } = await kubetender([...args, '--aws', '-o', 'json'], {
    env: { KUBECONFIG: sandbox.kubeconfig, AWS_ENDPOINT_URL: endpoint, ...env },
  });
  expect({ code, stderr }).toMatchObject({ code: 0 });
  const { storage, unseen } = JSON.parse(stdout);
  return { detached: storage.filter(({ state }) => state === 'detached'), unseen };
}

test.each(['scan', 'claims'])(
  "%s --aws finds a driver's disks that nothing names, in each region",
  async (command) => {
    const { detached, unseen } = await report([command]);
    expect(unseen).toEqual([]);
    expect(detached).toMatchObject([
      {
        object: { name: ids.ours },
        cluster: 'sandbox',
        usdPerMonth: 23,
        owner: 'payments',
        claim: 'data',
      },
      {
        object: { name: ids.theirs },
        usdPerMonth: 8.8,
        why: expect.stringContaining('prod was not scanned'),
      },
      {
        object: { name: ids.unknown },
        cluster: null,
        why: expect.stringContaining('cluster is unknown'),
      },
    ]);
    expect(detached.filter(({ fix }) => fix)).toEqual([]);
  },
);

test('a volume of EKS Auto Mode is found where the account hides managed resources', async () => {
  const ec2 = createServer(async (request, response) => {
    const isAsked =
      new URLSearchParams(await text(request)).get('IncludeManagedResources') === 'true';
    const tagSet = '<item><key>CSIVolumeName</key><value>pvc-1</value></item>';
    const volume = `<item><volumeId>vol-managed</volumeId><tagSet>${tagSet}</tagSet></item>`;
    response.end(
      `<DescribeVolumesResponse><volumeSet>${isAsked ? volume : ''}</volumeSet></DescribeVolumesResponse>`,
    );
  });
  await once(ec2.listen(0, '127.0.0.1'), 'listening');
  const env = { AWS_ENDPOINT_URL: `http://127.0.0.1:${ec2.address().port}` };
  const { detached } = await report(['scan'], env).finally(() => ec2.close());
  expect(detached.map(({ object }) => object.name)).toContain('vol-managed');
});

test('an EC2 that does not answer is listed as unseen', async () => {
  const { detached, unseen } = await report(['scan'], { AWS_ENDPOINT_URL: 'http://127.0.0.1:1' });
  expect(detached).toEqual([]);
  expect(unseen.map(({ resource }) => resource).sort()).toEqual([
    'EBS volumes in eu-west-1',
    'EBS volumes in us-east-1',
  ]);
});

test('no disk is called detached by someone who may not read the volumes', async () => {
  const roleRef = { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'view' };
  const subjects = [{ kind: 'User', name: 'viewer' }];
  const binding = {
    apiVersion: `${roleRef.apiGroup}/v1`,
    kind: 'ClusterRoleBinding',
    metadata: { name: 'viewer' },
  };
  await sandbox.admin.write({ verb: 'create', object: { ...binding, roleRef, subjects } });
  const { detached, unseen } = await eventually(() =>
    report(['scan'], { KUBECONFIG: sandbox.kubeconfigFor('viewer') }),
  );
  expect(detached).toEqual([]);
  expect(unseen.map(({ resource }) => resource)).toContain('EBS volumes');
});
