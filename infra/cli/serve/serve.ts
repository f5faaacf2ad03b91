import { once, setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import pMap from 'p-map';
import { hour, minute, parseDuration, second } from '../../../events/duration.ts';
import type { HttpResponse } from '../../../events/invocations.ts';
import { messageOf } from '../../../functions/shared/kubernetes/errors.ts';
import { watchedBy } from '../../cluster/watched.ts';
import type { Host, HttpRoutes } from '../../host/host.ts';
import { startServer, type Server, type ServerOptions } from '../../host/server.ts';
import { connect, type Connected } from '../connect.ts';
import { Failure } from '../errors.ts';
import { interruptSignal } from '../interrupt.ts';
import type { ClusterFlags } from '../options.ts';
import { print, progress } from '../terminal.ts';
import { addressesOf, listenAddressOf } from './address.ts';
import type { Webhooks } from './api-server.ts';
import { hostFor, type HostingFlags } from './hosting.ts';
import { createMetrics, type Metrics } from './metrics.ts';
import { notifierFor, type NotifyFlags } from './notifier.ts';
import type { TlsFlags } from './state.ts';
import { scheduleSweeps, type Sweeps } from './sweeps.ts';
import { prepareWatch } from './watch.ts';

export interface ServeFlags extends ClusterFlags, HostingFlags, NotifyFlags, TlsFlags {
  /** Undefined if no webhook is to be served. */
  listen?: string;
  url?: string;
  stateDir: string;
  print?: boolean;
  watch?: boolean;
  once?: boolean;
  metrics?: string;
}

async function webhooksFor({ listen, url, ...flags }: ServeFlags): Promise<Webhooks | undefined> {
  if (!listen) return undefined;
  const { prepareWebhooks } = await import('./api-server.ts');
  return prepareWebhooks(addressesOf({ listen, url }), flags);
}

function routesOf(host: Host, cluster: string): HttpRoutes {
  return Object.fromEntries(
    Object.entries(host.routes).map(([route, handle]): [string, HttpRoutes[string]] => [
      route,
      (request) => handle({ ...request, pathParameters: { ...request.pathParameters, cluster } }),
    ]),
  );
}

function listen(options: ServerOptions): Promise<Server> {
  return startServer(options).catch((cause: unknown) => {
    const where = `${options.address}:${options.port}`;
    throw new Failure(`Cannot listen on ${where}: ${messageOf(cause)}`, { cause });
  });
}

function metricsPage(metrics: Metrics, host: Host): HttpResponse {
  for (const [chore, queue] of host.queues)
    metrics.set('queued_messages', queue.waiting(), { chore });
  metrics.set('resident_memory_bytes', process.memoryUsage.rss());
  return metrics.page();
}

/** One kind after another, so that only one page is in memory. */
function prepareWatches(
  { name, cluster, config }: Connected,
  { host, metrics, sweeps }: { host: Host; metrics: Metrics; sweeps: Sweeps },
  signal: AbortSignal,
): Promise<(() => Promise<void>)[]> {
  return pMap(
    watchedBy(config),
    (subject) =>
      prepareWatch(subject, {
        cluster: cluster.with({ signal }),
        signal,
        onHint(hint) {
          const detail = { version: 1 as const, cluster: name, ...hint };
          void host.publish([{ 'detail-type': 'Object Changed', detail }]);
        },
        onGap: () => sweeps.soon(),
        onFailure(error) {
          if (signal.aborted) return;
          metrics.add('watch_failures_total', { kind: subject.kind });
          progress(`The watch on ${subject.kind} broke, and is opened again: ${messageOf(error)}`);
        },
      }),
    { concurrency: 1 },
  );
}

export async function serve(flags: ServeFlags): Promise<void> {
  const metricsAt = flags.metrics && listenAddressOf('--metrics', flags.metrics);
  const webhooks = await webhooksFor(flags);
  if (flags.print && webhooks) {
    print(webhooks.help.map((line) => `# ${line}`).join('\n'));
    for (const { path, text } of webhooks.files) print(`---\n# ${path}\n${text.trimEnd()}`);
    return;
  }

  const target = await connect(flags);
  const { name, config } = target;
  const notifier = await notifierFor(flags, config);
  const stopping = new AbortController();
  const interrupt = interruptSignal();
  const signal = AbortSignal.any([interrupt, stopping.signal]);
  setMaxListeners(0, signal);
  const metrics = createMetrics();
  let refusals = 0;
  const host = hostFor(target, flags, metrics, {
    secrets: webhooks?.identity.secrets,
    onEvent(event) {
      notifier.add(event);
      if ('reason' in event.detail && event.detail.reason === 'WriteRefused') refusals++;
    },
  });
  async function sweep(): Promise<void> {
    await host.sweep();
    metrics.set('last_sweep_timestamp_seconds', Math.floor(Date.now() / second));
  }
  const sweeps = scheduleSweeps(sweep, parseDuration(config.sweepInterval) ?? hour);
  const notifying = setInterval(() => notifier.tick(), second);
  const servers: Server[] = [];
  let isNotified: boolean;
  try {
    const page = (): HttpResponse => metricsPage(metrics, host);
    const routes = routesOf(host, name);
    if (metricsAt) servers.push(await listen({ ...metricsAt, routes: () => ({}), metrics: page }));
    if (webhooks) {
      const { addresses, identity } = webhooks;
      const options = { ...addresses, tls: identity.tls, routes: () => routes, metrics: page };
      servers.push(await listen(options));
    }
    const watches = flags.watch
      ? await prepareWatches(target, { host, metrics, sweeps }, signal)
      : [];
    // The first sweep makes up for the time that the host was down, and shows that it has its rights.
    const started = sweep().then(async () => {
      if (webhooks && !flags.watch) progress(webhooks.help.join('\n'));
      const sources = [
        webhooks && ` at ${webhooks.addresses.url}`,
        flags.watch && ', from watches',
        flags.once && ', for one sweep',
        config.dryRun && ', as a dry run',
      ];
      progress(
        `Serving ${config.chores.join(', ')} for ${name}${sources.filter(Boolean).join('')}.`,
      );
      if (flags.once) while (host.isBusy() && !signal.aborted) await sleep(50);
      else if (!signal.aborted) await once(signal, 'abort');
    });
    await Promise.all([started, ...watches.map((follow) => follow())]);
    if (interrupt.aborted) progress('Stopping: the steps under way are being finished.');
  } finally {
    stopping.abort();
    sweeps.stop();
    clearInterval(notifying);
    await Promise.all(servers.map((server) => server.close()));
    await host.stop();
    isNotified = await notifier.finish(flags.once ? minute : 10 * second);
  }
  if (!flags.once) return;
  interrupt.throwIfAborted();
  if (host.givenUp() + refusals > 0) throw new Failure('Some work failed or was refused.');
  if (!isNotified) throw new Failure('Some notifications could not be sent.');
}
