import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import pRetry from 'p-retry';
import { hour, minute, parseDuration, second } from '../../events/duration.ts';
import { ApiError, messageOf, UnreachableError } from '../../functions/shared/kubernetes/errors.ts';
import { reply } from '../../functions/shared/runtime/http.ts';
import { watchedBy } from '../cluster/watched.ts';
import type { ListenAddress } from './address.ts';
import type { Webhooks } from './api-server.ts';
import { createHealth, type Health } from './health.ts';
import type { Host, HttpRoutes } from './host.ts';
import { hostFor, type Output, type Served } from './hosting.ts';
import { createMetrics, type Metrics } from './metrics.ts';
import { contactPart, monitor } from './monitor.ts';
import { createNotifier, type Notifier, type Subscription } from './notifier.ts';
import { startServer, type Server, type ServerOptions } from './server.ts';
import { scheduleSweeps, type Sweeps } from './sweeps.ts';
import { prepareWatch } from './watch.ts';

export interface ServeOptions {
  /** Called again for as long as the API server does not answer, or refuses. */
  connect: () => Promise<Served>;
  webhooks?: Webhooks;
  metricsAt?: ListenAddress;
  watch?: boolean;
  /** Sweep, and return when the chores are done. */
  once?: boolean;
  impersonate?: boolean;
  subscription: Subscription;
  output: Output;
  signal: AbortSignal;
}

/** The parts of one `serve`. The servers listen before there is a cluster, and so a host. */
interface Service extends ServeOptions {
  health: Health;
  metrics: Metrics;
  notifier: Notifier;
  running?: { target: Served; host: Host };
}

/** A change to one of these can move the storage gauges. */
const storageKinds = ['Namespace', 'StatefulSet', 'PersistentVolumeClaim', 'PersistentVolume'];

const sweepPart = 'The sweep';

/** An API server that is starting refuses even its administrator, until it has read its RBAC. */
function isFromApiServer(error: unknown): boolean {
  if (error instanceof ApiError || error instanceof UnreachableError) return true;
  return error instanceof Error && isFromApiServer(error.cause);
}

/** Tries until it succeeds, or under `--once` for a minute. Meanwhile `/readyz` says why not. */
async function persist<Result>(
  { health, signal, once }: Service,
  part: string,
  work: () => Promise<Result>,
  mayPass: (error: unknown) => boolean = () => true,
): Promise<Result> {
  const result = await pRetry(work, {
    retries: Infinity,
    maxRetryTime: once ? minute : Infinity,
    maxTimeout: 15 * second,
    signal,
    onFailedAttempt({ error }) {
      signal.throwIfAborted();
      if (!mayPass(error)) throw error;
      health.failing(part, error);
    },
  });
  health.working(part);
  return result;
}

/** The host serves one cluster, whatever name the path gives. */
function routesOf({ running }: Service): HttpRoutes | undefined {
  if (!running) return undefined;
  const cluster = running.target.name;
  return Object.fromEntries(
    Object.entries(running.host.routes).map(([route, handle]): [string, HttpRoutes[string]] => [
      route,
      (request) => handle({ ...request, pathParameters: { ...request.pathParameters, cluster } }),
    ]),
  );
}

function pagesOf(service: Service): ServerOptions['pages'] {
  const { health, metrics } = service;
  return {
    healthz: () => reply(200, { message: 'ok' }),
    readyz: () => health.page(),
    metrics() {
      for (const [chore, queue] of service.running?.host.queues ?? []) {
        metrics.set('queued_messages', queue.waiting(), { chore });
        metrics.set('failing_messages', queue.failingSince().length, { chore });
      }
      metrics.set('ready', Number(health.isReady()));
      metrics.set('resident_memory_bytes', process.memoryUsage.rss());
      return metrics.page();
    },
  };
}

function endpointsOf(service: Service): ServerOptions[] {
  const { metricsAt, webhooks } = service;
  const pages = pagesOf(service);
  const routes = (): HttpRoutes | undefined => routesOf(service);
  return [
    ...(metricsAt ? [{ ...metricsAt, pages, routes: () => ({}) }] : []),
    ...(webhooks ? [{ ...webhooks.addresses, tls: webhooks.identity.tls, pages, routes }] : []),
  ];
}

function listen(options: ServerOptions): Promise<Server> {
  return startServer(options).catch((cause: unknown) => {
    const where = `${options.address}:${options.port}`;
    throw new Error(`Cannot listen on ${where}: ${messageOf(cause)}`, { cause });
  });
}

/** Lists one kind after another, so that only one page is in memory. The watches run on. */
async function startWatches(
  service: Service,
  { name, cluster, config }: Served,
  host: Host,
  sweeps: Sweeps,
): Promise<void> {
  const { health, metrics, signal } = service;
  for (const subject of watchedBy(config)) {
    const part = `The watch on ${subject.kind}`;
    metrics.add('watch_failures_total', { kind: subject.kind }, 0);
    const follow = await persist(service, part, () =>
      prepareWatch(subject, {
        cluster: cluster.with({ signal }),
        signal,
        onHint(hint, namespace) {
          const detail = { version: 1 as const, cluster: name, ...hint };
          void host.publish([{ 'detail-type': 'Object Changed', detail }], namespace);
        },
        onGap: () => sweeps.soon(),
        onAlive: () => health.working(part),
        onFailure(error) {
          metrics.add('watch_failures_total', { kind: subject.kind });
          health.failing(part, error);
        },
      }),
    );
    health.starting(part);
    void follow();
  }
}

function greet({ webhooks, watch, once, output }: Service, { name, config }: Served): void {
  if (webhooks && !watch) output.note(webhooks.help.join('\n'));
  const sources = [
    webhooks && ` at ${webhooks.addresses.url}`,
    watch && ', from watches',
    once && ', for one sweep',
    config.dryRun && ', as a dry run, which sends no notifications',
  ];
  output.note(
    `Serving ${config.chores.join(', ')} for ${name}${sources.filter(Boolean).join('')}.`,
  );
}

function sweep(service: Service, host: Host): Promise<void> {
  return persist(service, sweepPart, async () => {
    await host.sweep();
    service.metrics.stamp('last_sweep_timestamp_seconds');
  });
}

async function sweepOnce(service: Service, target: Served): Promise<void> {
  let refusals = 0;
  const host = hostFor(target, {
    ...service,
    onEvent({ detail }) {
      if ('reason' in detail && detail.reason === 'WriteRefused') refusals++;
    },
  });
  service.running = { target, host };
  await sweep(service, host);
  greet(service, target);
  while (host.isBusy()) await sleep(50, undefined, { signal: service.signal });
  if (host.givenUp() + refusals > 0) throw new Error('Some work failed or was refused.');
}

async function keepServing(service: Service, target: Served): Promise<void> {
  const interval = parseDuration(target.config.sweepInterval) ?? hour;
  let changes = 0;
  const host = hostFor(target, {
    ...service,
    secrets: service.webhooks?.identity.secrets,
    // By then a sweep is due, which makes up for the message and is tried until it succeeds.
    retryFor: interval,
    onEvent({ detail }) {
      if ('object' in detail && storageKinds.includes(detail.object.kind)) changes++;
    },
  });
  service.running = { target, host };
  const sweeps = scheduleSweeps(() => sweep(service, host), interval);
  const monitoring = monitor({
    ...service,
    target,
    host,
    changes: () => changes,
    mend: () => sweeps.soon(),
  });
  try {
    if (service.watch) await startWatches(service, target, host, sweeps);
    // The first sweep makes up for the time that the host was down.
    await sweep(service, host);
    greet(service, target);
    await monitoring;
  } finally {
    sweeps.stop();
  }
}

function serviceFor(options: ServeOptions, signal: AbortSignal): Service {
  const { output, subscription, once } = options;
  const metrics = createMetrics();
  const health = createHealth(output.note);
  health.starting(sweepPart);
  for (const { name } of subscription.receivers)
    metrics.add('notification_failures_total', { receiver: name }, 0);
  const notifier = createNotifier(subscription, {
    patience: once ? minute : 10 * second,
    onFailure(receiver, message) {
      metrics.add('notification_failures_total', { receiver });
      output.note(message);
    },
  });
  return { ...options, signal, health, metrics, notifier };
}

/** Runs the chores until the signal aborts. No failure of the API server ends it. */
export async function serve(options: ServeOptions): Promise<void> {
  const stopping = new AbortController();
  const signal = AbortSignal.any([options.signal, stopping.signal]);
  setMaxListeners(0, signal);
  const service = serviceFor(options, signal);
  const servers: Server[] = [];
  let isNotified: boolean;
  try {
    for (const endpoint of endpointsOf(service)) servers.push(await listen(endpoint));
    const target = await persist(service, contactPart, options.connect, isFromApiServer);
    await (options.once ? sweepOnce : keepServing)(service, target);
  } catch (error) {
    if (!options.signal.aborted) throw error;
  } finally {
    if (options.signal.aborted)
      options.output.note('Stopping: the steps under way are being finished.');
    stopping.abort();
    await Promise.all(servers.map((server) => server.close()));
    await service.running?.host.stop();
    isNotified = await service.notifier.finish();
  }
  if (!options.once) return;
  options.signal.throwIfAborted();
  if (!isNotified) throw new Error('Some notifications could not be sent.');
}
