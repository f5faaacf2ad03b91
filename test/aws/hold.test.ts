// The hold through a stack's life: an upgrade, a switch to sweeps alone, a rollback, and each way out.
// The tests run in order.
import { userOf } from '../../events/names.ts';
import { applyManifests, installedObjects } from '../../functions/install/apply.ts';
import { holdName, installedBindingName } from '../../functions/shared/storage/hold/policy.ts';
import { proveVolume } from '../../functions/shared/storage/hold/proof.ts';
import { readHoldObjects } from '../../functions/shared/storage/hold/read.ts';
import { eventually } from '../support/eventually.ts';
import { claim } from '../support/manifests.ts';
import { worldOf } from '../support/world.ts';
import { startAccount } from './support/account.ts';

const tags = { kubetender: 'enabled' };
const lean = {
  clusters: [{ name: 'prod' }],
  chores: ['protect-claims'],
  aws: { audit: false, admission: false, discover: { tags } },
};
const updates = {
  lean,
  unlisted: { ...lean, clusters: [] },
  external: { ...lean, clusters: [{ name: 'prod', external: true }] },
  dry: { ...lean, dryRun: true },
};
const world = worldOf(() => account);
let account, eks, gateway, sandbox, stack, prod, namespace, another;
let claims = 0;

beforeAll(async () => {
  const aws = { ...lean.aws, audit: true };
  const audited = { ...lean, chores: ['protect-claims', 'pin-images'], aws };
  account = await startAccount(() => audited, { updates });
  ({ eks, gateway, sandbox, stack } = account);
  prod = eks.add('prod');
  namespace = await world.namespace({ 'protect-claims': 'enabled' });
  another = await world.namespace({ 'protect-claims': 'enabled' });
});
afterAll(() => account?.stop());
beforeEach(() => (gateway.world.stackStatus = 'UPDATE_COMPLETE'));

const holdObjects = async () =>
  (await readHoldObjects(sandbox.admin)).map(({ metadata }) => metadata.name);
const volumeOf = ({ name }) => world.get('PersistentVolume', '', name);

async function boundDisk(where = namespace) {
  const made = await world.create(claim(where, `data-${++claims}`));
  const handle = await eventually(() => sandbox.disks.handleOf(made.metadata));
  const { spec } = await world.get('PersistentVolumeClaim', where, made.metadata.name);
  const disk = { name: spec.volumeName, namespace: where, claim: made.metadata.name, handle };
  // A new policy is in force after a moment.
  await eventually(async () =>
    expect(await proveVolume(sandbox.admin, await volumeOf(disk))).toBe(true),
  );
  return disk;
}

/** One whose claim is made and deleted while no chore sees either. */
async function heldDisk(where = namespace) {
  const disk = await boundDisk(where);
  await world.remove('PersistentVolumeClaim', where, disk.claim);
  await eventually(async () =>
    expect(await world.get('PersistentVolumeClaim', where, disk.claim)).toBeUndefined(),
  );
  return disk;
}

async function stateOf(disk) {
  const { metadata, spec } = await volumeOf(disk);
  return {
    policy: spec.persistentVolumeReclaimPolicy,
    isQuarantined: 'state.kubetender.io/quarantined' in (metadata.labels ?? {}),
    exists: sandbox.disks.exists(disk.handle),
  };
}
const held = { policy: 'Delete', isQuarantined: false, exists: true };
const quarantined = { policy: 'Retain', isQuarantined: true, exists: true };

async function request(type, cluster, { of = stack, ...more } = {}) {
  const answer = await of.customResource(type, cluster, { on: stack.functions.install, ...more });
  expect(answer).toMatchObject({ Status: 'SUCCESS' });
}

async function update(name) {
  const before = stack;
  stack = await account.update(name);
  return before;
}

let first;

test('the hold is in force when the custom resource answers, with no chore running, and is then at rest', async () => {
  await request('Update', 'prod');
  first = await heldDisk();
  const methods = new Set();
  const from = gateway.calls.length;
  prod.onRequest = ({ method }) => methods.add(method);
  await stack.tick('install');
  prod.onRequest = undefined;
  expect([...methods]).toEqual(['GET']);
  expect(
    gateway.calls.slice(from).filter(({ action }) => action === 'eks:AssociateAccessPolicy'),
  ).toEqual([]);
  expect(await stateOf(first)).toEqual(held);
});

test('turning audit events off removes the subscription, dropping a chore its entry, and neither the hold', async () => {
  expect(prod.filters.size).toBe(1);
  const audited = await update('lean');
  await request('Update', 'prod');
  expect([...prod.entries.values()].map(({ username }) => username).sort()).toEqual([
    'kubetender-install',
    ...['protect-claims', 'sweep'].map(userOf),
  ]);

  // CloudFormation deletes this policy after the resource that depends on it.
  const rights = audited
    .all('IAM::ManagedPolicy')
    .find(({ id }) => id.includes('SubscriptionRights'));
  const installer = [...account.identities.values()].findLast(({ name }) => name === 'install');
  const { statements } = installer;
  installer.statements = [...statements, ...rights.PolicyDocument.Statement];
  await request('Delete', '_subscriptions_', { of: audited });
  installer.statements = statements;
  expect(prod.filters.size).toBe(0);

  prod.described.logging = {};
  const from = gateway.calls.length;
  await stack.tick('install');
  const services = gateway.calls.slice(from).map(({ action }) => action.split(':')[0]);
  expect(new Set(services)).toEqual(new Set(['ssm', 'eks']));
  expect(await stateOf(first)).toEqual(held);
});

describe('on sweeps alone', () => {
  beforeAll(async () => {
    // Only the look is to find the volume.
    await stack.aws('sqs', 'PurgeQueue', { QueueUrl: stack.urlOf('kubetender-sweep') });
    stack.start();
  });
  afterAll(() => stack.rest());

  test('the look has a held volume quarantined, and feeds the alarm', async () => {
    await stack.tick('sweep', 'held');
    await eventually(async () => expect(await stateOf(first)).toEqual(quarantined));
    await eventually(() => {
      expect(account.logOf('sweep')).toContainEqual(
        expect.objectContaining({ cluster: 'prod', HeldVolumes: 1 }),
      );
      expect(account.alarmsFedBy('sweep')).toContain('kubetender-holds-pile-up');
    });
  });

  test('a look that finds nothing only reads, and lists only volumes and claims', async () => {
    await boundDisk();
    await stack.rest();
    const paths = [];
    prod.onRequest = ({ method, url }) =>
      paths.push(`${method} ${url.split('?')[0].split('/').at(-1)}`);
    const look = await stack.functions.sweep.invoke({ cluster: 'prod', only: 'held' });
    prod.onRequest = undefined;
    stack.start();
    expect(look).toEqual({ held: 0, exposed: 0 });
    expect(paths.filter((path) => !path.endsWith('-hold'))).toEqual([
      'GET persistentvolumes',
      'GET persistentvolumeclaims',
    ]);
  });

  test('doctor asks for no audit log, and proves the path with a sweep', async () => {
    const { code, checks } = await account.doctor('--timeout', '2m');
    expect(Object.entries(checks).filter(([, { state }]) => state !== 'ok')).toEqual([]);
    expect(Object.keys(checks)).toEqual(expect.arrayContaining(['hold', 'whole path']));
    expect(Object.keys(checks).join()).not.toMatch(/audit logging|subscription/);
    expect(code).toBe(0);
  });

  test('doctor names an entry that a chore dropped under release 0.2 has left', async () => {
    const role = 'arn:aws:iam::123456789012:role/gone';
    prod.entries.set(role, { username: userOf('teardown') });
    const { checks } = await account.doctor('--dry-run');
    prod.entries.delete(role);
    expect(checks.access.mend).toContain(
      `delete-access-entry --cluster-name prod --principal-arn ${role}`,
    );
  });

  test('a policy that someone deleted raises an alarm, and is made again', async () => {
    await eventually(async () => {
      const labels = (await world.list('PersistentVolume')).map(({ metadata }) => metadata.labels);
      expect(labels).toContainEqual(
        expect.objectContaining({ 'state.kubetender.io/protected': namespace }),
      );
    });
    await stack.rest();
    await world.remove('ValidatingAdmissionPolicy', '', holdName);
    await stack.functions.sweep.invoke({ cluster: 'prod', only: 'held' });
    expect(account.alarmsFedBy('sweep')).not.toContain('kubetender-claims-unprotected');
    await stack.functions.sweep.invoke({ cluster: 'prod' });
    stack.start();
    await eventually(() => {
      expect(account.logOf('sweep')).toContainEqual(
        expect.objectContaining({ cluster: 'prod', UnprotectedClaims: 1 }),
      );
      expect(account.alarmsFedBy('sweep')).toEqual(
        expect.arrayContaining(
          ['protection-missing', 'claims-unprotected', 'no-contact'].map(
            (one) => `kubetender-${one}`,
          ),
        ),
      );
    });
    await boundDisk();
    expect(stack.state.problems).toEqual([]);
  });
});

test("the deletes in one of SQS's batches are worked on as one batch for each namespace", async () => {
  async function listsFor(length) {
    const disks = await Promise.all(
      Array.from({ length }, (_, index) => heldDisk(index % 2 ? another : namespace)),
    );
    const Records = disks.map((disk) => {
      const name = disk.claim;
      const object = { kind: 'PersistentVolumeClaim', namespace: disk.namespace, name };
      const detail = { version: 1, cluster: 'prod', object, verb: 'delete', writer: 'external' };
      return { messageId: name, body: JSON.stringify({ 'detail-type': 'Object Changed', detail }) };
    });
    const lists = [];
    prod.onRequest = ({ method, url }) => {
      const last = url.split('?')[0].split('/').at(-1);
      if (method === 'GET' && /^[a-z]+s$/.test(last)) lists.push(last);
    };
    const answer = await stack.functions['protect-claims'].invoke({ Records });
    prod.onRequest = undefined;
    expect(answer).toEqual({ batchItemFailures: [] });
    expect(await Promise.all(disks.map(stateOf))).toEqual(disks.map(() => quarantined));
    return lists.sort();
  }
  const few = await listsFor(8);
  expect(few).toContain('persistentvolumes');
  expect(await listsFor(20)).toEqual(few);
});

test('a cluster that does not answer gets no work until it does, and then a sweep', async () => {
  const sentBy = async (name, work) => {
    const from = gateway.calls.length;
    await work();
    return gateway.calls
      .slice(from)
      .filter(({ by, action }) => by === name && action === 'sqs:SendMessage')
      .flatMap(({ input }) => input.Entries.map(({ MessageBody }) => JSON.parse(MessageBody)));
  };
  const object = { kind: 'PersistentVolumeClaim', namespace, name: 'any' };
  const detail = { version: 1, cluster: 'prod', object, verb: 'delete', writer: 'external' };
  const body = JSON.stringify({ source: 'kubetender', 'detail-type': 'Object Changed', detail });
  const dispatched = () => {
    // A copy remembers the list for a while.
    stack.functions.dispatch.stop();
    return sentBy('dispatch', () =>
      stack.functions.dispatch.invoke({ Records: [{ messageId: '1', body }] }),
    );
  };

  prod.isDark = true;
  expect(await sentBy('sweep', () => stack.tick('sweep', 'held'))).toEqual([]);
  expect(await sentBy('sweep', () => stack.tick('sweep'))).toEqual([]);
  expect(await dispatched()).toEqual([]);
  await eventually(() =>
    expect(account.alarmsFedBy('sweep')).toContain('kubetender-cluster-unreachable'),
  );

  prod.isDark = false;
  stack.functions.sweep.stop();
  expect(await sentBy('sweep', () => stack.tick('sweep', 'held'))).toEqual([
    { cluster: 'prod', only: 'held' },
    { cluster: 'prod' },
  ]);
  expect(await dispatched()).toHaveLength(1);
});

describe('the hold stays', () => {
  let disk;
  beforeAll(async () => (disk = await heldDisk()));
  afterEach(async () => {
    expect(await holdObjects()).toEqual([installedBindingName, holdName]);
    expect(await stateOf(disk)).toEqual(held);
  });

  test('when manifests that know of no binding are applied and the rest pruned, as by release 0.2', async () => {
    const labels = { 'state.kubetender.io/installation': 'kubetender' };
    const only = {
      apiVersion: 'rbac.authorization.k8s.io/v1',
      kind: 'ClusterRole',
      metadata: { name: 'old', labels },
    };
    await applyManifests(sandbox.admin, 'kubetender', [only]);
    expect(await installedObjects(sandbox.admin)).toHaveLength(1);
  });

  test.each(['ROLLBACK_IN_PROGRESS', 'UPDATE_ROLLBACK_COMPLETE_CLEANUP_IN_PROGRESS'])(
    'when a cluster is taken out in %s',
    async (status) => {
      await request('Update', 'prod');
      gateway.world.stackStatus = status;
      await request('Delete', 'prod');
      expect([prod.entries.size, await installedObjects(sandbox.admin)]).toEqual([0, []]);
    },
  );

  test.each([
    ['never tried', false, 'UPDATE_ROLLBACK_COMPLETE'],
    ['could not finish', true, 'UPDATE_COMPLETE'],
  ])('when a later run takes out what a rollback %s', async (_, isTried, status) => {
    await update('lean');
    await request('Create', 'prod');
    const failed = await update('unlisted');
    prod.described.tags = {};
    gateway.world.stackStatus = 'UPDATE_ROLLBACK_COMPLETE_CLEANUP_IN_PROGRESS';
    prod.isDark = true;
    if (isTried) await request('Delete', 'prod', { of: failed });
    prod.isDark = false;
    gateway.world.stackStatus = status;
    await stack.tick('install');
    expect([prod.entries.size, await installedObjects(sandbox.admin)]).toEqual([0, []]);
  });

  test('when a cluster becomes external', async () => {
    await update('lean');
    await request('Create', 'prod');
    await request('Delete', 'prod', { of: await update('external') });
    expect(prod.entries.size).toBe(0);
  });

  test('when a dry run is destroyed', async () => {
    await update('dry');
    await request('Create', 'prod');
    gateway.world.stackStatus = 'DELETE_IN_PROGRESS';
    await request('Delete', 'prod');
    expect(prod.entries.size).toBe(0);
  });

  test('when a listed cluster is left to its tags', async () => {
    await update('lean');
    await request('Create', 'prod');
    prod.described.tags = tags;
    await request('Delete', 'prod', { of: await update('unlisted') });
    await request('Update', '_discovered_');
    expect(prod.entries.size).toBe(3);
  });
});

const destroy = (cluster) => {
  gateway.world.stackStatus = 'DELETE_IN_PROGRESS';
  return request('Delete', cluster);
};
const untag = () => (prod.described.tags = {});

test.each([
  ['its tag is removed', 'unlisted', () => untag() && stack.tick('install')],
  ['the stack that discovered it is destroyed', 'unlisted', () => destroy('_discovered_')],
  ['the stack that lists it is destroyed', 'lean', () => destroy('prod')],
  [
    'it is taken off the list while it does not answer, and then answers',
    'lean',
    async () => {
      untag();
      prod.isDark = true;
      await request('Delete', 'prod', { of: await update('unlisted') });
      prod.isDark = false;
      await stack.tick('install');
    },
  ],
])(
  'what a cluster holds is quarantined, and the policy removed, when %s',
  async (_, config, leave) => {
    prod.described.tags = tags;
    await update(config);
    await stack.tick('install');
    const disk = await heldDisk();
    await leave();
    expect(await holdObjects()).toEqual([]);
    expect(await stateOf(disk)).toEqual(quarantined);
    expect(prod.entries.size).toBe(0);
  },
);

test("every AWS call was allowed by its function's policy", () => {
  expect(gateway.calls.filter(({ allowed }) => !allowed)).toEqual([]);
});
