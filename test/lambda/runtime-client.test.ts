// The built bundles under aws-lambda-ric on Node 24, frozen with SIGSTOP between invocations.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { parseConfig } from '../../events/config/config.ts';
import { startAccount } from '../aws/support/account.ts';
import { eventually } from '../support/eventually.ts';
import { workload } from '../support/manifests.ts';
import { worldOf } from '../support/world.ts';
import { frozenLambdaOf } from './runtime-api.ts';

const world = worldOf(() => account);
const hanging = createServer(() => undefined);
const hangingHost = () => `127.0.0.1:${hanging.address().port}`;
let account, stack;

beforeAll(async () => {
  await once(hanging.listen(0, '127.0.0.1'), 'listening');
  const configFor = ({ registry }) => ({
    clusters: [{ name: 'prod' }, { name: 'edge', external: true }],
    registries: { insecure: [registry, hangingHost()] },
    aws: { notifications: { actions: true } },
  });
  account = await startAccount(configFor, { start: frozenLambdaOf });
  ({ stack } = account);
  account.eks.add('prod');
  expect(await stack.customResource('Create', 'prod')).toMatchObject({ Status: 'SUCCESS' });
});
afterAll(async () => {
  hanging.close().closeAllConnections();
  await account?.stop();
});

function review(namespace, image) {
  const object = workload('Deployment', namespace, 'web', { pod: { image } });
  const request = { uid: '1', operation: 'CREATE', namespace, object };
  return stack.functions.admit.invoke({
    headers: {},
    pathParameters: {
      cluster: 'prod',
      secret: stack.secrets.get('kubetender/prod/admission-token'),
    },
    body: JSON.stringify({ apiVersion: 'admission.k8s.io/v1', request }),
  });
}

test('connections that died during a freeze cost no failed batch', async () => {
  const namespace = await world.namespace();
  const Records = Array.from({ length: 10 }, (_, index) => {
    const objects = [{ kind: 'Deployment', namespace, name: `web-${index}` }];
    const detail = { version: 1, cluster: 'prod', chore: 'pin-images', objects };
    const event = { source: 'kubetender', 'detail-type': 'Sweep Requested', detail };
    return { messageId: String(index), body: JSON.stringify(event) };
  });
  // A frozen process learns of a dead connection only from the reset that answers its next request.
  const [used, dead] = [new Set(), new Set()];
  let resets = 0;
  for (const server of [account.eks.server, account.gateway.server]) {
    const [serve] = server.listeners('request');
    server.keepAliveTimeout = 0;
    server.removeAllListeners('request').on('request', (request, response) => {
      used.add(request.socket);
      if (!dead.has(request.socket)) return serve(request, response);
      resets++;
      request.socket.destroy();
    });
  }
  const many = Array.from({ length: 4 }, () => Records).flat();
  for (const [name, first] of [
    ['pin-images', Records],
    ['dispatch', many],
  ]) {
    const { invoke } = stack.functions[name];
    expect(await invoke({ Records: first })).toEqual({ batchItemFailures: [] });
    expect(used.size).toBeGreaterThanOrEqual(4);
    for (const socket of used) dead.add(socket);
    used.clear();
    expect(await invoke({ Records: Records.slice(0, 1) })).toEqual({ batchItemFailures: [] });
  }
  expect(resets).toBeGreaterThanOrEqual(2);
});

test.each(['registry', 'API server'])(
  'admit leaves no request open to a %s that hangs',
  async (who) => {
    const labels = { 'kubetender.io/admission': 'enabled' };
    const namespace = await world.namespace({ 'pin-images': 'on-admission' }, { labels });
    const sockets = [];
    const hang = ({ socket }) => new Promise(() => sockets.push(socket));
    const cluster = account.eks.clusters.get('prod');
    if (who === 'registry') hanging.on('request', hang);
    else cluster.onRequest = hang;
    // A cold start may use up the time before any request is made.
    await eventually(async () => {
      expect((await review(namespace, `${hangingHost()}/app:1`)).statusCode).toBe(200);
      expect(sockets).not.toEqual([]);
    });
    cluster.onRequest = undefined;
    // The process is frozen by now, so only what it closed before its answer can be seen to close.
    await eventually(
      () => expect(sockets.filter(({ destroyed }) => !destroyed)).toHaveLength(0),
      10_000,
    );
  },
);

test('a change goes from the audit log through dispatch and a chore to a notification', async () => {
  stack.start();
  const digest = await account.sandbox.pushImage('app:1');
  const namespace = await world.namespace({ 'pin-images': 'hold' });
  const image = `${account.sandbox.registry}/app:1`;
  await world.create(workload('Deployment', namespace, 'web', { pod: { image } }));
  await eventually(async () => {
    const { spec } = await world.get('Deployment', namespace, 'web');
    expect(spec.template.spec.containers[0].image).toBe(`${image}@${digest}`);
    expect(account.gateway.calls.map(({ action }) => action)).toContain('sns:Publish');
  });
  expect(await stack.functions.sweep.invoke({ cluster: 'prod' })).toHaveProperty('pieces');
  const unsigned = { headers: {}, pathParameters: { cluster: 'edge' } };
  expect(await stack.functions['receive-audit'].invoke(unsigned)).toMatchObject({
    statusCode: 401,
  });
  expect(await stack.functions.sweep.invoke({ cluster: 'prod', only: 'held' })).toEqual({
    held: 0,
    exposed: 0,
  });
  for (const name of parseConfig(account.config).chores)
    expect(await stack.functions[name].invoke({ Records: [] })).toEqual({ batchItemFailures: [] });
  expect(stack.state.problems).toEqual([]);
});
