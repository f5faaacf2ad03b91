import { readFileSync } from 'node:fs';
import { protectObjects } from '../../functions/protect-objects/chore.ts';
import { listParts, partsToWrite, shelfOf } from '../../functions/shared/copies/store.ts';
import { namespaceRef } from '../../functions/shared/kubernetes/objects.ts';
import {
  carryOutRestore,
  prepareRestore,
} from '../../infra/cli/operations/restore/namespace/restore.ts';
import { claimTools, PVC } from '../support/claims.ts';
import { eventually } from '../support/eventually.ts';
import { Killed, killedAfter, wasKilled } from '../support/killed.ts';
import { podSpec, workload } from '../support/manifests.ts';
import { configMap, custom, namespaceTools, ownedBy, secret } from '../support/namespaces.ts';
import { useWorld } from '../support/world.ts';

// A deleted namespace comes back whole. namespaces-compacted.test.ts has the same without history.

const world = useWorld({ config: { chores: ['protect-claims', 'protect-objects'] } });
const { cli, command, helm, define, customs, password, names, deleteNamespace, copies, copied } =
  namespaceTools(world);
const { bound, createClaim, createSet, expectVolume } = claimTools(world);

const optIn = { 'protect-claims': 'enabled', 'protect-objects': 'enabled' };
const muted = (values = optIn) => world.namespace(values, { mute: true });
const copy = (namespace, options = {}) =>
  world.run(protectObjects, namespaceRef(namespace), options);
const diskOf = (namespace) => ({ namespace, name: 'data-db-0' });
const applyServerSide = (object) =>
  world.kubectl(['apply', '--server-side', '-f', '-'], JSON.stringify(object));

async function install(namespace, text = '42 orders') {
  await helm(namespace, 'install shop CHART');
  await world.ready('StatefulSet', namespace, 'db');
  await bound(namespace, 'data-db-0');
  await world.sandbox.disks.write(diskOf(namespace), 'orders', text);
  return password(namespace);
}

async function expectRunning(namespace, oldPassword) {
  await world.ready('StatefulSet', namespace, 'db');
  expect(await password(namespace)).toBe(oldPassword);
  expect(await world.sandbox.disks.read(diskOf(namespace), 'orders')).toBe('42 orders');
}

/** The objects that the administrator has created in a namespace, in order, each as `resource/name`. */
const createdByRestore = (namespace) =>
  readFileSync(world.sandbox.auditLog, 'utf8')
    .split('\n')
    .slice(0, -1)
    .filter((line) => line.includes('fieldManager=kubetender') && line.includes(`"${namespace}"`))
    .map((line) => JSON.parse(line))
    .filter(
      ({ verb, user, objectRef }) =>
        verb === 'create' && user.username === 'admin' && objectRef.namespace === namespace,
    )
    .map(({ objectRef }) => `${objectRef.resource}/${objectRef.name}`);

/** Returns once the policy, which has the name of the probe's namespace and binds only that, refuses the probe. */
async function refuseCreates(resource, validation, probe) {
  const { namespace: name } = probe.metadata;
  const policy = { apiVersion: 'admissionregistration.k8s.io/v1', metadata: { name } };
  const matchConstraints = {
    namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': name } },
    resourceRules: [
      { apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: [resource] },
    ],
  };
  await world.create({
    ...policy,
    kind: 'ValidatingAdmissionPolicy',
    spec: { matchConstraints, validations: [validation] },
  });
  await world.create({
    ...policy,
    kind: 'ValidatingAdmissionPolicyBinding',
    spec: { policyName: name, validationActions: ['Deny'] },
  });
  await eventually(() => expect(world.admitted(probe)).rejects.toThrow('denied request'));
}

beforeAll(() => Promise.all(['Database', 'PipelineRun'].map(define)));

test.concurrent('a protected namespace comes back whole, and its tools go on working', async () => {
  const labels = { 'pod-security.kubernetes.io/enforce': 'baseline' };
  const namespace = await world.namespace({}, { labels, name: 'shop' });
  const old = await install(namespace);
  await helm(namespace, 'upgrade shop CHART --set greeting=second');
  expect(await command('protect shop')).toContain('Secrets included');

  // All of this is younger than the copy.
  const database = await world.create(custom('Database', namespace, 'orders', { size: 3 }));
  const web = (replicas) =>
    workload('Deployment', namespace, 'web', { replicas, settings: { teardown: 'now' } });
  const job = { template: { spec: podSpec({ restartPolicy: 'Never' }) } };
  await Promise.all([
    applyServerSide(web(1)),
    world.patch('ServiceAccount', namespace, 'default', { imagePullSecrets: [{ name: 'pull' }] }),
    ...[
      secret(namespace, 'generated', 'by the operator', ownedBy(database)),
      custom('PipelineRun', namespace, 'deploy'),
      { apiVersion: 'batch/v1', kind: 'Job', metadata: { name: 'migrate', namespace }, spec: job },
      {
        apiVersion: 'v1',
        kind: 'ResourceQuota',
        metadata: { name: 'quota', namespace },
        spec: { hard: { 'count/deployments.apps': '1' } },
      },
      {
        apiVersion: 'v1',
        kind: 'Secret',
        type: 'kubernetes.io/service-account-token',
        metadata: {
          name: 'token',
          namespace,
          annotations: { 'kubernetes.io/service-account.name': 'default' },
        },
      },
    ].map(world.create),
  ]);
  const { clusterIP, ports } = (await world.get('Service', namespace, 'db')).spec;
  await deleteNamespace(namespace);
  const squatter = { type: 'NodePort', clusterIP, ports };
  await world.create({
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { name: 'squatter', namespace: 'default' },
    spec: squatter,
  });
  await eventually(async () =>
    expect(await copies(namespace)).toMatchObject([{ summary: { isExact: true } }]),
  );

  expect(await command('restore ns/shop --dry-run')).toMatch(
    /moment before its delete[^]*runs once[^]*migrate[^]*deploy/,
  );
  expect(await cli('restore ns/shop', { input: 'n\n' })).toMatchObject({ code: 1 });
  expect(await world.get('Namespace', '', namespace)).toBeUndefined();
  const before = createdByRestore(namespace).length;
  const restored = await cli('restore ns/shop', { input: 'y\n' });
  expect(restored).toEqual({ ...restored, code: 0 });

  await expectRunning(namespace, old);
  const order = [
    'rolebindings/db',
    'secrets/generated',
    'persistentvolumeclaims/data-db-0',
    'databases/orders',
    'statefulsets/db',
  ];
  expect(
    createdByRestore(namespace)
      .slice(before)
      .filter((one) => order.includes(one)),
  ).toEqual(order);
  const [again] = await customs('Database', namespace);
  expect(again.spec).toEqual({ size: 3 });
  expect((await world.get('Secret', namespace, 'generated')).metadata).toMatchObject(
    ownedBy(again),
  );
  expect((await world.get('Namespace', '', namespace)).metadata.labels).toMatchObject(labels);
  expect((await world.get('ServiceAccount', namespace, 'default')).imagePullSecrets).toEqual([
    { name: 'pull' },
  ]);
  expect(
    (await world.get('Deployment', namespace, 'web')).metadata.annotations?.[
      'kubetender.io/teardown'
    ],
  ).toBeUndefined();
  expect(await names('ResourceQuota', namespace)).toEqual(['quota']);
  expect([
    await names('Job', namespace),
    await customs('PipelineRun', namespace),
    await world.get('Secret', namespace, 'token'),
  ]).toEqual([[], [], undefined]);

  await applyServerSide(web(2));
  await helm(namespace, 'upgrade shop CHART --set greeting=third');
  await helm(namespace, 'rollback shop 1');
  expect((await world.get('ConfigMap', namespace, 'settings')).data).toEqual({ greeting: 'hello' });
  expect(await command('restore ns/shop')).toContain('There is nothing to restore.');
  await command('restore ns/shop --only job/migrate --yes');
  expect(await names('Job', namespace)).toEqual(['migrate']);

  const findings = world
    .outcomes(namespace)
    .filter(({ reason }) => /^(Namespace|Claim)Deleted/.test(reason));
  expect(findings).toMatchObject([
    {
      reason: 'NamespaceDeleted',
      severity: 'critical',
      message: expect.stringMatching(/deleted by admin at \d{4}/),
    },
    { reason: 'ClaimDeleted', message: expect.stringContaining('admin deleted its namespace at') },
  ]);

  const said = JSON.stringify([restored, world.events, world.errors, await world.list('Event')]);
  for (const value of [old, Buffer.from(old).toString('base64')]) expect(said).not.toContain(value);
  expect(world.errors).toEqual([]);
});

test.concurrent(
  'a release that lived only briefly is found by its claim, long after its uninstall',
  async () => {
    const namespace = await muted();
    await copy(namespace);
    await install(namespace);
    await helm(namespace, 'uninstall shop');
    const elsewhere = await muted({});
    const born = Number((await world.get('Namespace', '', namespace)).metadata.resourceVersion);
    const gone = Number((await world.get('Namespace', '', elsewhere)).metadata.resourceVersion);
    for (let write = 0; write < Math.min(gone - born, 100); write++)
      await world.annotate('Namespace', '', elsewhere, { grace: `${write + 1}h` });
    await copy(namespace);
    expect(await copied(namespace)).toEqual(
      expect.arrayContaining(['Service/db deleted', 'Secret/db deleted']),
    );
  },
);

test.concurrent('the history gives each object as it was at its own delete', async () => {
  const namespace = await muted();
  for (const name of ['cache', 'db']) await world.create(secret(namespace, name, 'old'));
  await copy(namespace);
  await world.remove('Secret', namespace, 'cache');
  await world.patch('Secret', namespace, 'db', secret(namespace, 'db', 'new'));
  await world.remove('Secret', namespace, 'db');
  for (let write = 1; write < 20; write++)
    await world.annotate('Namespace', '', namespace, { grace: `${write}h` });
  await command(`restore ns/${namespace} --yes`);
  expect(await password(namespace)).toBe('new');
});

test.concurrent('an uninstall is undone, although no sweep ever saw the release', async () => {
  const namespace = await world.namespace(optIn);
  await eventually(async () => expect(await copies(namespace)).toHaveLength(1));
  const old = await install(namespace);
  await helm(namespace, 'uninstall shop');
  await eventually(async () => expect(await copied(namespace)).toContain('Service/db deleted'));

  expect(await command(`restore ns/${namespace} --yes`)).toMatch(
    /may have been revoked.*\n +RoleBinding +db/,
  );
  await expectRunning(namespace, old);
  expect(await names('RoleBinding', namespace)).toEqual([]);
  await command(`restore ns/${namespace} --yes --only rolebindings`);
  expect(await names('RoleBinding', namespace)).toEqual(['db']);
  await helm(namespace, 'upgrade shop CHART --set greeting=again');
});

test.concurrent(
  'after a reinstall in a namespace of the same name, both flags swap the old password and disk in',
  async () => {
    const namespace = await world.namespace(optIn);
    const old = await install(namespace);
    await deleteNamespace(namespace);
    await world.namespace(optIn, { name: namespace });
    const newer = await install(namespace, 'none');
    const restore = `restore ns/${namespace} --yes`;

    expect(await command(restore, 1)).toContain("another tenant's");
    expect(await command(`${restore} --into-existing`, 1)).toMatch(
      /db exists with another value[^]*exists, on another disk/,
    );
    expect(await password(namespace)).toBe(newer);

    for (let times = 0; times < 2; times++) await command(`${restore} --into-existing --replace`);
    await expectRunning(namespace, old);
    await helm(namespace, 'upgrade shop CHART --set greeting=again');
    expect(JSON.parse(await helm(namespace, 'history shop -o json'))).toHaveLength(2);

    const [, uid] = /another value.*--uid (\S+)/.exec(await command(`${restore} --into-existing`));
    await command(`${restore} --uid ${uid} --only secret/db --replace`);
    expect(await password(namespace)).toBe(newer);
  },
);

test.concurrent(
  'with no opt-in, history brings the objects back, and nothing starts without its disk',
  async () => {
    const namespace = await muted({});
    const old = await install(namespace);
    const database = await world.create(custom('Database', namespace, 'orders'));
    await createClaim(namespace, 'operated', ownedBy(database));
    await world.create(custom('Database', namespace, 'diskless'));
    await world.create(workload('Deployment', namespace, 'web'));
    const volumes = await Promise.all(
      ['data-db-0', 'operated'].map((name) => bound(namespace, name)),
    );
    await deleteNamespace(namespace);
    for (const volume of volumes) await expectVolume(volume, 'gone');

    const said = await command(`restore ns/${namespace} --yes`, 1);
    expect(said).toMatch(/data-db-0 is gone[^]*StatefulSet \S+db is left out/);
    expect(await password(namespace)).toBe(old);
    await world.ready('Deployment', namespace, 'web');
    expect([
      await names('StatefulSet', namespace),
      await names(PVC, namespace),
      await copies(namespace),
    ]).toEqual([[], [], []]);
    expect(await customs('Database', namespace)).toMatchObject([
      { metadata: { name: 'diskless' } },
    ]);

    await world.remove('Secret', namespace, 'db');
    await world.create({ ...secret(namespace, 'db', 'newer'), immutable: true });
    await command(`restore ns/${namespace} --yes --only secret/db --replace`);
    await copy(namespace);
    expect([await password(namespace), await copied(namespace)]).toEqual([
      old,
      ['Secret/db deleted', 'Secret/db deleted'],
    ]);
  },
);

test.concurrent('a restore that is killed after every write ends the same', async () => {
  const namespace = await muted();
  const database = await world.create(custom('Database', namespace, 'orders'));
  await world.create(secret(namespace, 'db', 'old', ownedBy(database)));
  await world.kubectl([
    'create',
    'rolebinding',
    'team',
    '-n',
    namespace,
    '--clusterrole=view',
    '--user=ann',
  ]);
  await createSet(namespace);
  await world.sandbox.disks.write(diskOf(namespace), 'orders', '42 orders');
  await command(`protect ${namespace}`);
  await deleteNamespace(namespace);
  await copy(namespace);

  function dyingAtFirstWrite() {
    const state = { writes: 0 };
    const cluster = killedAfter(world.admin, 1, state);
    async function request(one) {
      if (one.method === 'GET') return cluster.request(one);
      if (state.writes > 0) throw new Killed();
      // A conflict is no write.
      const answer = await cluster.request(one);
      if (one.path.includes('dryRun')) return answer;
      state.writes++;
      throw new Killed();
    }
    return { ...cluster, request };
  }
  let kills = 0;
  async function restore() {
    const options = { name: 'sandbox', config: world.config, cluster: dyingAtFirstWrite() };
    const plan = await prepareRestore(options, { name: namespace, timeout: 60_000 });
    expect([plan.problems, (await carryOutRestore(options, plan, 60_000)).failures]).toEqual([
      [],
      [],
    ]);
  }
  while (await wasKilled(restore())) expect(++kills).toBeLessThan(40);

  expect(kills).toBeGreaterThan(8);
  await expectRunning(namespace, 'old');
  const [again] = await customs('Database', namespace);
  expect((await world.get('Secret', namespace, 'db')).metadata).toMatchObject(ownedBy(again));
  const { metadata } = await world.get('RoleBinding', namespace, 'team');
  expect(metadata.managedFields.map(({ manager }) => manager)).toEqual(['kubectl-create']);
  await world.remove('RoleBinding', namespace, 'team');
  await command(`restore ns/${namespace} --yes`);
  expect(await names('RoleBinding', namespace)).toEqual([]);
});

test.concurrent.each(['Kubernetes', 'the restore'])(
  'the default account ends the same when %s is the first to make it',
  async (first) => {
    const namespace = await muted();
    const fields = {
      imagePullSecrets: [{ name: 'pull' }],
      secrets: [{ name: 'mountable' }],
      automountServiceAccountToken: false,
    };
    const metadata = { labels: { team: 'shop' }, annotations: { role: 'reader' } };
    const account = { apiVersion: 'v1', kind: 'ServiceAccount' };
    await applyServerSide({
      ...account,
      metadata: { name: 'default', namespace, ...metadata },
      ...fields,
    });
    if (first === 'the restore') {
      const expression = "request.userInfo.username == 'admin' && !request.dryRun";
      const probe = { ...account, metadata: { name: 'probe', namespace } };
      await refuseCreates('serviceaccounts', { expression }, probe);
    }
    await deleteNamespace(namespace);

    const live = () => world.get('ServiceAccount', namespace, 'default');
    async function request(one) {
      if (first === 'Kubernetes' && one.body?.kind === 'ServiceAccount')
        await eventually(async () => expect(await live()).toBeDefined());
      return world.admin.request(one);
    }
    const options = { name: 'sandbox', config: world.config, cluster: { ...world.admin, request } };
    const plan = await prepareRestore(options, { name: namespace, timeout: 60_000 });

    expect(await carryOutRestore(options, plan, 60_000)).toMatchObject({
      objects: 1,
      failures: [],
      actions: [
        { reason: 'NamespaceRecreated' },
        { message: `ServiceAccount ${namespace}/default is made again.` },
      ],
    });
    expect(await live()).toMatchObject({
      ...fields,
      metadata: { ...metadata, managedFields: [{ manager: 'kubectl', operation: 'Apply' }] },
    });
  },
);

test.concurrent(
  'a restore goes past what is refused, quotes no value, and obeys no forged copy',
  async () => {
    const namespace = await muted();
    const database = await world.create(custom('Database', namespace, 'orders'));
    await world.create(secret(namespace, 'refused', 'hunter22', ownedBy(database)));
    const probe = secret(namespace, 'probe', 'x');
    const messageExpression = "'weak: ' + string(object.data.password)";
    await refuseCreates('secrets', { expression: 'false', messageExpression }, probe);
    await copy(namespace);
    await deleteNamespace(namespace);
    await copy(namespace);
    const [honest] = await copies(namespace);
    const rbac = 'rbac.authorization.k8s.io';
    const forged = [
      {
        ...configMap('default', 'stray'),
        metadata: { name: 'stray', namespace: 'default', uid: 'a' },
      },
      { apiVersion: `${rbac}/v1`, kind: 'ClusterRole', metadata: { name: 'stray', uid: 'b' } },
    ].map((object) => ({ object }));
    const [stored] = shelfOf(await listParts(world.admin, namespace)).byUid.values();
    await Promise.all(
      partsToWrite({ ...honest, entries: [...honest.entries, ...forged] }, stored).map(
        world.create,
      ),
    );

    const said = await command(`restore ns/${namespace} --yes`, 1);
    expect(said).toMatch(
      /orders is left out until Secret[^]*refused is not restored.*weak: \(hidden\)/,
    );
    expect([
      await names('ConfigMap', namespace),
      await world.get('ConfigMap', 'default', 'stray'),
      await world.get('ClusterRole', '', 'stray'),
    ]).toEqual([['stray'], undefined, undefined]);

    await world.remove('ValidatingAdmissionPolicyBinding', '', namespace);
    await eventually(() => world.admitted(probe));
    await command(`restore ns/${namespace} --yes`);
    expect(await password(namespace, 'refused')).toBe('hunter22');
    expect(await customs('Database', namespace)).toHaveLength(1);
  },
);

test.concurrent('a namespace that was torn down comes back running, and pages nobody', async () => {
  const namespace = await world.namespace();
  await world.create(secret(namespace, 'db', 'old'));
  await createSet(namespace);
  await world.sandbox.disks.write(diskOf(namespace), 'orders', '42 orders');
  await command(`teardown ns/${namespace}`);
  await command(`restore ns/${namespace} --yes`);
  expect((await world.get('StatefulSet', namespace, 'db')).spec.replicas).toBe(1);
  await expectRunning(namespace, 'old');
  expect(world.outcomes(namespace).filter(({ severity }) => severity === 'critical')).toEqual([]);
});

test('a claim that goes with its set names who deleted the set', async () => {
  const namespace = await world.namespace({ 'protect-claims': 'enabled' });
  const [volume] = await createSet(namespace, { whenDeleted: 'Delete' });
  await claimTools(world).expectDisk(volume, 'Bound/Protected');
  await world.sweep();
  await world.remove('StatefulSet', namespace, 'db');
  const findings = () =>
    world.outcomes(namespace).filter(({ reason }) => reason === 'ClaimDeleted');
  await eventually(() => expect(findings()).toHaveLength(1));
  expect(findings()[0].message).toContain('admin deleted its StatefulSet at');
});

test.each([
  ['restore ns/never --yes', 1, 'It is too late'],
  ['restore ns/shop --only widget', 2, 'cannot use "widget"'],
  ['restore ns/shop --only secret/never', 1, 'matches --only secret/never'],
  ['restore ns/shop --uid 1234', 1, 'has the UID 1234'],
  ['restore ns/shop -n other', 2, 'takes no other -n'],
  ['restore ns/Shop!', 2, 'not the name of a namespace'],
  ['restore data -n shop --only secret', 2, 'are for ns/NAME'],
])('%s is refused', async (words, code, message) => {
  expect(await command(words, code)).toContain(message);
});
