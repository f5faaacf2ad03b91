import { once } from 'node:events';
import { createServer, request as requestHttp } from 'node:http';
import { json } from 'node:stream/consumers';
import { userOf } from '../../../events/names.ts';
import { choreNames } from '../../../events/routing.ts';
import { restore } from '../../../infra/cli/operations/restore/restore.ts';
import { openSession } from '../../../functions/shared/runtime/session.ts';
import { chores } from '../../../functions/sweep/chores.ts';
import { sweepHere } from '../../../infra/host/sweep-here.ts';
import { kubetender } from '../command.ts';
import { eventually } from '../eventually.ts';
import { killedAfter } from '../killed.ts';
import { startProxy } from '../proxy.ts';
import { startWorld } from '../world.ts';
import { randomFrom } from './random.ts';

async function listen(handle) {
  const server = createServer(handle);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    address: `127.0.0.1:${server.address().port}`,
    stop: () => server.close().closeAllConnections(),
  };
}

const apiFaults = [
  ['429', 0.01, { status: 429, reason: 'TooManyRequests', headers: { 'retry-after': '1' } }],
  ['500', 0.01, { status: 500, reason: 'InternalError' }],
  ['503', 0.01, { status: 503 }],
  ['409', 0.08, { status: 409, reason: 'Conflict' }, ({ method }) => method !== 'GET'],
  ['410', 0.1, { status: 410, reason: 'Expired' }, ({ url }) => url.includes('continue=')],
  ['reply lost', 0.08, 'lose-reply', ({ method }) => method !== 'GET'],
];

/**
 * A world in which everything between the functions and the cluster can fail. `begin` turns the
 * faults on and `end` off. The cluster and the registry are real; PutEvents is a stand-in.
 */
export async function startFaultyWorld() {
  const injected: Record<string, number> = {};
  const delays = new Set<NodeJS.Timeout>();
  let random: ReturnType<typeof randomFrom> | undefined;

  function inject(name: string, probability: number) {
    const happens = random?.chance(probability) ?? false;
    if (happens) injected[name] = (injected[name] ?? 0) + 1;
    return happens;
  }

  const registry = await listen((request, response) => {
    if (inject('registry hangs', 0.25)) return;
    const { method, headers, url } = request;
    const outgoing = requestHttp(
      `http://${world.sandbox.registry}${url}`,
      { method, headers },
      (answer) => answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
    );
    request.pipe(outgoing.on('error', () => response.destroy()));
  });

  const bus = await listen(async (request, response) => {
    const Entries = (await json(request)).Entries.map(({ DetailType, Detail }) => {
      if (inject('PutEvents entry fails', 0.1)) return { ErrorCode: 'ThrottlingException' };
      void world.host.publish([{ 'detail-type': DetailType, detail: JSON.parse(Detail) }]);
      return { EventId: 'taken' };
    });
    response.end(JSON.stringify({ Entries }));
  });
  process.env.AWS_ENDPOINT_URL = `http://${bus.address}`;
  const { putEvents } = await import('../../../functions/shared/aws/clients/bus.ts');

  const proxied = new Map();
  /** The cluster for one invocation, which may be killed after one of its first writes. */
  function mortal(cluster) {
    if (!random?.chance(0.3)) return cluster;
    const state = { writes: 0, onKill: () => inject('function killed', 1) };
    return killedAfter(cluster, 1 + random.below(3), state);
  }

  const world = await startWorld({
    flags: ['--enable-priority-and-fairness=true'],
    config: {
      registries: { insecure: [registry.address], timeoutSeconds: 2 },
      claims: { quarantinesPerHour: 1000 },
      teardown: { namespaces: ['*'] },
    },
    relay: (events) => putEvents('soak', events),
    wrap: (cluster, name) => ({
      ...cluster,
      with: (options) => mortal((proxied.get(name) ?? cluster).with(options)),
    }),
    intercept(_, { detail }, deliver) {
      // Once the faults have ended, only sweeps reach the chores.
      if (random ? inject('event dropped', 0.2) : 'object' in detail) return;
      if (inject('event repeated', 0.15)) deliver();
      if (inject('event delayed and reordered', 0.2))
        delays.add(setTimeout(deliver, random.below(3000)));
      else deliver();
    },
  });
  const proxy = await startProxy(
    world.sandbox,
    (request) =>
      apiFaults.find(
        ([name, probability, , applies]) =>
          (applies?.(request) ?? true) && inject(`API ${name}`, probability),
      )?.[2],
  );
  for (const name of [...choreNames, 'sweep'])
    proxied.set(name, await proxy.cluster(userOf(name), { pageSize: 4 }));
  const rival = await proxy.cluster('admin');

  return {
    world,
    injected,
    /** A registry that passes requests to the sandbox's, or hangs. */
    registry: registry.address,
    requests: proxy.seen.requests,
    begin: (seed) => void (random = randomFrom(`faults ${seed}`)),
    end() {
      random = undefined;
      delays.forEach(clearTimeout);
    },
    poison() {
      inject('poison message', 1);
      world.host.queues
        .get(random.pick(choreNames))
        .send(random.pick(['{', 'null', '{"detail-type":"Object Changed","detail":{}}']));
    },
    /** Runs every chore on a namespace beside the queues' own workers. Its failures are faults too. */
    async secondWorker(namespace) {
      inject('second worker', 1);
      const { name, config, images } = world;
      await sweepHere({ name, config, images, chores, namespace, cluster: mortal(rival) }).catch(
        () => undefined,
      );
    },
    /** Runs the restore again, as its user would, until it is not cut short. */
    restore: (request) =>
      eventually(() =>
        restore(openSession({ name: world.name, config: world.config, cluster: mortal(rival) }), {
          ...request,
          timeout: 30_000,
        }),
      ),
    /** Runs a command, which meets no fault. */
    async command(args) {
      const result = await kubetender(args, { env: { KUBECONFIG: world.sandbox.kubeconfig } });
      expect(result).toMatchObject({ code: 0 });
    },
    async restartApiServer() {
      inject('API server restarts', 1);
      await world.sandbox.restartApiServer();
    },
    async stop() {
      await world.stop();
      for (const server of [proxy, bus, registry]) server.stop();
    },
  };
}
