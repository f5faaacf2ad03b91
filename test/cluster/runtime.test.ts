import { hour, minute } from '../../events/duration.ts';
import { nothingDue } from '../../functions/shared/chores/chore.ts';
import { isConflict, UnreachableError } from '../../functions/shared/kubernetes/errors.ts';
import { refOf } from '../../functions/shared/kubernetes/objects.ts';
import { edit, setMetadata } from '../../functions/shared/kubernetes/writes.ts';
import { choreHandler } from '../../functions/shared/runtime/chore-handler.ts';
import { discover } from '../../functions/shared/runtime/discover.ts';
import { silentLog } from '../../functions/shared/runtime/platform.ts';
import { chores } from '../../functions/sweep/chores.ts';
import { eventually } from '../support/eventually.ts';
import { beforeWrite } from '../support/killed.ts';
import { claim, statefulSet, workload } from '../support/manifests.ts';
import { startProxy } from '../support/proxy.ts';
import { useWorld } from '../support/world.ts';

const interrupt = new AbortController();
let beforeRead = async () => undefined;
const slowed = (cluster) => ({
  ...cluster,
  get: (...key) => beforeRead().then(() => cluster.get(...key)),
  with: (options) => slowed(cluster.with(options)),
});
const world = useWorld({ wrap: slowed, signal: interrupt.signal });
const proxies = [];
afterAll(() => proxies.forEach((proxy) => proxy.stop()));

async function through(faultFor?, options?) {
  const proxy = await startProxy(world.sandbox, faultFor);
  proxies.push(proxy);
  return { seen: proxy.seen, cluster: await proxy.cluster('admin', options) };
}

const inTurn =
  (...faults) =>
  () =>
    faults.shift();
const muted = (values = {}) => world.namespace(values, { mute: true });
const service = (namespace, name) => ({
  apiVersion: 'v1',
  kind: 'Service',
  metadata: { namespace, name },
  spec: { clusterIP: 'None' },
});

async function services(...names) {
  const namespace = await muted();
  const objects = await Promise.all(names.map((name) => world.create(service(namespace, name))));
  return { namespace, objects, keys: objects.map(refOf) };
}

describe('access to the API server', () => {
  test.concurrent(
    'pages over one connection, and starts over when the continue token expires',
    async () => {
      const { namespace } = await services('a', 'b', 'c', 'd', 'e');
      const { seen, cluster } = await through(
        inTurn(undefined, { status: 410, reason: 'Expired' }),
        { pageSize: 2 },
      );
      const listed = await cluster.list('Service', { namespace });
      expect(listed.map(({ kind, metadata }) => `${kind}/${metadata.name}`)).toEqual(
        [...'abcde'].map((name) => `Service/${name}`),
      );
      expect([seen.requests.length, seen.connections]).toEqual([5, 1]);
    },
  );

  test.concurrent('lists metadata without the rest', async () => {
    const { namespace } = await services('a');
    const [object] = await world.admin.listMetadata('Service', { namespace });
    expect(Object.keys(object).sort()).toEqual(['apiVersion', 'kind', 'metadata']);
  });

  test.concurrent(
    'tries again after a 429 or a 503, unless Retry-After is too far off',
    async () => {
      const { cluster } = await through(
        inTurn({ status: 429, headers: { 'retry-after': '1' } }, { status: 503 }, undefined, {
          status: 429,
          headers: { 'retry-after': '600' },
        }),
      );
      expect(await cluster.get('Namespace', '', 'default')).toMatchObject({ kind: 'Namespace' });
      await expect(cluster.get('Namespace', '', 'default')).rejects.toMatchObject({ status: 429 });
    },
  );

  test.concurrent.each([
    ['a reply that is cut short', 'cut', 'No answer'],
    ['a server that hangs', 'hang', 'timed out'],
    ["a proxy's 404", { status: 404 }, 'answered 404'],
  ])('does not take %s for "not there"', async (_, fault, message) => {
    const timeout = fault === 'hang' ? 1000 : 120_000;
    const { cluster } = await through(() => fault, { timeout, attempts: 1 });
    await expect(cluster.get('Namespace', '', 'default')).rejects.toThrow(message);
    await expect(cluster.list('Namespace')).rejects.toThrow(message);
  });

  test.concurrent('refuses a write to an object that has changed, or was made again', async () => {
    const { namespace, objects } = await services('changed', 'remade');
    await world.annotate('Service', namespace, 'changed', { grace: '1s' });
    await world.remove('Service', namespace, 'remade');
    await world.create(service(namespace, 'remade'));
    for (const object of objects) {
      for (const write of [
        { verb: 'delete', object },
        { verb: 'patch', object, patch: { metadata: { labels: { a: 'b' } } } },
      ]) {
        expect(await world.admin.write(write).catch(isConflict)).toBe(true);
      }
    }
  });

  test.concurrent(
    'turns a write whose reply is lost into a conflict, not a second write',
    async () => {
      const {
        namespace,
        objects: [object],
      } = await services('a');
      const { cluster } = await through(inTurn('lose-reply'));
      const write = { verb: 'patch', object, patch: { metadata: { labels: { a: 'b' } } } };
      expect(await cluster.write(write).catch(isConflict)).toBe(true);
      expect((await world.get('Service', namespace, 'a')).metadata.labels).toEqual({ a: 'b' });
    },
  );
});

/** A chore that labels a Service `done`, or decides as a test says. */
function labeller(decide = () => ({})) {
  return {
    name: 'pin-images',
    scope: 'object',
    rules: () => [],
    subjects: [{ kind: 'Service' }],
    sweepKey: refOf,
    read: (key, reader) => reader.get('Service', key.namespace, key.name),
    decide(object, context) {
      const write = object && edit(object, (draft) => setMetadata(draft, 'labels', 'done', 'yes'));
      return object
        ? {
            actions: write ? [{ reason: 'ImagesPinned', message: 'Labelled.', write }] : [],
            findings: [],
            ...decide(object, context),
          }
        : nothingDue;
    },
  };
}

const complaining = labeller((object) => ({
  findings: [{ reason: 'DigestSkew', object: refOf(object), message: 'Skewed.' }],
}));
const isDone = async ({ namespace, name }) =>
  (await world.get('Service', namespace, name)).metadata.labels?.done === 'yes';
const ledgerOf = (namespace) => world.get('ConfigMap', 'kubetender', `ledger-${namespace}`);
const run = (chore, key, options = {}) =>
  world.run(chore, key, { cluster: world.admin, ...options });

function handlerFor(chore, cluster = world.admin) {
  const sent = [];
  const handler = choreHandler(chore, {
    log: silentLog,
    count: () => undefined,
    publish: world.host.publish,
    later: async (event, delay) =>
      void sent.push({ names: event.detail.objects.map(({ name }) => name), delay }),
    connect: async (name) => {
      if (name === 'unreachable') throw new UnreachableError('down');
      return name === 'sandbox' ? { name, cluster, config: world.config } : undefined;
    },
  });
  async function deliver(bodies, remaining = 120_000) {
    const Records = bodies.map((body, index) => ({
      messageId: String(index),
      body: typeof body === 'string' ? body : JSON.stringify(body),
    }));
    const { batchItemFailures } = await handler(
      { Records },
      { awsRequestId: 'test', getRemainingTimeInMillis: () => remaining },
    );
    return batchItemFailures.map(({ itemIdentifier }) => Number(itemIdentifier)).sort();
  }
  return { sent, deliver };
}

const changed = (object, cluster = 'sandbox') => ({
  'detail-type': 'Object Changed',
  detail: { version: 1, cluster, object, verb: 'patch', writer: 'external' },
});

describe('the runtime', () => {
  test.concurrent('merges repeats: one change, and then one read for each batch', async () => {
    const {
      keys: [key],
    } = await services('a');
    const { seen, cluster } = await through();
    const { deliver } = handlerFor(labeller(), cluster);
    const onObject = () =>
      seen.requests
        .splice(0)
        .filter((line) => line.includes('/services/'))
        .map((line) => line.split(' ')[0]);
    expect(await deliver(Array(1000).fill(changed(key)))).toEqual([]);
    expect(onObject()).toEqual(['GET', 'PATCH', 'GET']);
    await deliver(Array(1000).fill(changed(key)));
    expect(onObject()).toEqual(['GET']);
  });

  test.concurrent('fails only the messages that failed', async () => {
    const {
      keys: [good, bad],
    } = await services('good', 'bad');
    const { cluster } = await through(({ url }) =>
      url.endsWith('/bad') ? { status: 403, reason: 'Forbidden' } : undefined,
    );
    const future = { ...changed(good), detail: { ...changed(good).detail, version: 2 } };
    const bodies = [
      changed(bad),
      'not json',
      changed(good, 'unreachable'),
      changed(good),
      changed(good, 'removed'),
      future,
      changed(bad),
    ];
    expect(await handlerFor(labeller(), cluster).deliver(bodies)).toEqual([0, 1, 2, 5, 6]);
    expect([await isDone(good), await isDone(bad)]).toEqual([true, false]);
  });

  test.concurrent(
    'expands a change to a Namespace, and reads what is in order from one list',
    async () => {
      const { namespace, keys } = await services('a', 'b', 'c', 'd');
      const { seen, cluster } = await through();
      const deliver = () =>
        handlerFor(labeller(), cluster).deliver([
          changed({ kind: 'Namespace', namespace: '', name: namespace }),
        ]);
      await deliver();
      expect(await Promise.all(keys.map(isDone))).toEqual([true, true, true, true]);
      seen.requests.length = 0;
      await deliver();
      expect(
        seen.requests.filter((line) => !line.startsWith('GET') || line.includes('/services/')),
      ).toEqual([]);
    },
  );

  test.concurrent(
    'looks again after a short wait, and leaves a long one to the sweep',
    async () => {
      const { keys } = await services('soon', 'late');
      const chore = labeller(({ metadata }, { now }) => ({
        againAt: new Date(now.getTime() + (metadata.name === 'soon' ? 10 * minute : hour)),
      }));
      const { sent, deliver } = handlerFor(chore);
      await deliver(keys.map((key) => changed(key)));
      expect(sent).toEqual([{ names: ['soon'], delay: expect.closeTo(570, -2) }]);
    },
  );

  test.concurrent('starts nothing near its deadline, and hands the work back', async () => {
    const {
      keys: [key],
    } = await services('a');
    const { sent, deliver } = handlerFor(labeller());
    expect(await deliver([changed(key)], 10_000)).toEqual([]);
    expect([sent, await isDone(key)]).toEqual([[{ names: ['a'], delay: 0 }], false]);
  });

  test.concurrent('announces a finding once, and forgets it with its object', async () => {
    const {
      namespace,
      keys: [key],
    } = await services('a');
    await run(complaining, key);
    expect((await run(complaining, key)).findings).toHaveLength(1);
    expect(world.outcomes(namespace).map(({ reason }) => reason)).toEqual([
      'ImagesPinned',
      'DigestSkew',
    ]);
    expect(await world.kubectl(['describe', 'service/a', '-n', namespace])).toMatch(
      /Warning +DigestSkew .*Skewed/,
    );

    await world.remove('Service', namespace, 'a');
    const [piece] = await discover([complaining], world.admin, world.config, namespace);
    await run(complaining, piece.keys[0]);
    expect(await ledgerOf(namespace)).toBeUndefined();
  });

  test.concurrent('writes nothing at all in a dry run', async () => {
    const {
      namespace,
      keys: [key],
    } = await services('a');
    const { seen, cluster } = await through();
    const { actions, findings } = await run(complaining, key, {
      cluster,
      config: { ...world.config, dryRun: true },
    });
    expect([...actions, ...findings].map(({ dryRun }) => dryRun)).toEqual([true, true]);
    expect(world.outcomes(namespace)).toHaveLength(2);
    expect(seen.requests.filter((line) => !line.startsWith('GET'))).toEqual([]);
  });

  test.concurrent('reads again after a conflict', async () => {
    const {
      namespace,
      keys: [key],
    } = await services('a');
    const cluster = beforeWrite(
      world.admin,
      () => true,
      () => world.patch('Service', namespace, 'a', { metadata: { labels: { mine: 'yes' } } }),
    );
    expect((await run(labeller(), key, { cluster })).actions).toHaveLength(1);
    expect((await world.get('Service', namespace, 'a')).metadata.labels).toEqual({
      mine: 'yes',
      done: 'yes',
    });
  });

  test.concurrent('stops with a finding when a write does not last', async () => {
    const {
      keys: [key],
    } = await services('a');
    const chore = labeller((object, { now }) => ({
      actions: [
        {
          reason: 'ImagesPinned',
          message: 'Tried.',
          write: { verb: 'patch', object, patch: { unknownField: now.toISOString() } },
        },
      ],
    }));
    const { actions, findings } = await run(chore, key);
    expect([actions.length, findings.map(({ reason }) => reason)]).toEqual([3, ['WriteReverted']]);
  });

  test.concurrent('gives two workers no more slots than there are', async () => {
    const { namespace, keys } = await services('a', 'b', 'c', 'd');
    const chore = labeller();
    const slot = (name) => ({
      pool: 'rollout',
      holder: `${namespace}/${name}`,
      lifetime: hour,
      limit: 100,
      namespaceLimit: 2,
    });
    const limited = labeller((object) => ({
      actions: chore
        .decide(object)
        .actions.map((action) => ({ ...action, slot: slot(object.metadata.name) })),
    }));
    const outcomes = await Promise.all(keys.map((key) => run(limited, key)));
    expect((await Promise.all(keys.map(isDone))).filter(Boolean)).toHaveLength(2);
    expect(outcomes.filter(({ againAt }) => againAt)).toHaveLength(2);
  });

  test.concurrent('writes nothing where the ledger is of a later version', async () => {
    const {
      namespace,
      keys: [key],
    } = await services('a');
    const metadata = { name: `ledger-${namespace}`, namespace: 'kubetender' };
    await world.create({
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata,
      data: { 'ledger.json': '{"version":2}' },
    });
    await expect(run(labeller(), key)).rejects.toThrow('has version 2');
    expect(await isDone(key)).toBe(false);
  });

  test.concurrent('never changes a kube-* namespace', async () => {
    const key = refOf(await world.create(service('kube-public', 'a')));
    await run(labeller(), key);
    expect(await isDone(key)).toBe(false);
  });
});

test('a sweep asks only for what has opted in or may be idle, and makes up for a lost event', async () => {
  const [plain, opted] = await Promise.all([muted(), muted()]);
  await world.create(statefulSet(plain, 'db', { replicas: 0 }));
  await world.create(workload('Deployment', plain, 'web', { replicas: 0 }));
  await world.create(claim(opted, 'data', { settings: { 'collect-claims': 'when-unused' } }));
  const pieces = await discover(chores, world.clusterFor('sweep'), world.config);
  const asked = pieces.flatMap(({ chore, keys }) =>
    keys
      .filter((key) => [plain, opted].includes(key.namespace || key.name))
      .map((key) => `${chore.name} ${key.name}`),
  );
  expect(asked).toEqual([
    `reconcile-claims ${opted}`,
    'collect-claims idle-claims',
    `collect-claims ${opted}`,
  ]);

  await eventually(async () =>
    expect((await world.get('PersistentVolumeClaim', opted, 'data')).status.phase).toBe('Bound'),
  );
  world.muted.delete(opted);
  await world.sweep();
  expect(world.outcomes(opted).map(({ reason }) => reason)).toContain('ClaimMarked');
});

test('pausing the namespace kubetender stops every write', async () => {
  const {
    namespace,
    keys: [key],
  } = await services('a');
  await world.annotate('Namespace', '', 'kubetender', { paused: 'enabled' });
  expect((await run(complaining, key)).findings).toMatchObject([{ reason: 'ClusterPaused' }]);
  expect([await isDone(key), await ledgerOf(namespace), world.outcomes(namespace)]).toEqual([
    false,
    undefined,
    [],
  ]);
  await world.annotate('Namespace', '', 'kubetender', { paused: null });
  await run(complaining, key);
  expect(await isDone(key)).toBe(true);
});

test('after Ctrl-C, the API server stays up until the steps under way are done', async () => {
  const namespace = await muted();
  let goOn;
  const held = new Promise((resolve) => (goOn = resolve));
  const isReading = new Promise((resolve) => {
    beforeRead = () => (resolve(), held);
  });
  world.muted.delete(namespace);
  await world.annotate('Namespace', '', namespace, { 'reconcile-claims': 'enabled' });
  await isReading;

  world.errors.length = 0;
  interrupt.abort();
  const stopping = world.stop();
  await world.kubectl(['get', 'namespace', namespace]).finally(goOn);
  await stopping;
  expect(world.errors).toEqual([]);
});
