import { randomUUID } from 'node:crypto';
import type { BusEvent } from '../../events/bus.ts';
import type { Config } from '../../events/config/config.ts';
import type { HttpEvent, HttpResponse } from '../../events/invocations.ts';
import type { ChoreName } from '../../events/routing.ts';
import { admitHandler } from '../../functions/admit/index.ts';
import { receiveAuditHandler } from '../../functions/receive-audit/index.ts';
import type { AuditPlatform } from '../../functions/shared/audit/forward.ts';
import type { Resolver } from '../../functions/shared/images/resolver.ts';
import type { Cluster } from '../../functions/shared/kubernetes/cluster.ts';
import { choreHandler } from '../../functions/shared/runtime/chore-handler.ts';
import { isSameSecret } from '../../functions/shared/runtime/http.ts';
import type {
  ChorePlatform,
  Invocation,
  Log,
  Platform,
} from '../../functions/shared/runtime/platform.ts';
import { isRoutedTo } from '../../functions/shared/runtime/routing.ts';
import { choresOf, sweepHandler } from '../../functions/sweep/index.ts';
import { envelopeOf, namespaceFor, type Envelope } from './bus.ts';
import { createQueue, type Queue, type QueueOptions } from './queue.ts';

export interface HostOptions {
  /** The cluster's name in events. */
  name: string;
  config: Config;
  /** The cluster as the function of that name reaches it; the same object each time. */
  clusterFor: (functionName: string) => Cluster;
  images: Resolver;
  /** Without them, the routes refuse every caller. */
  secrets?: Record<'audit' | 'admission', string>;
  /** How long the API server waits for `admit`, if not as long as usual. */
  admissionSeconds?: number;
  retryFor?: QueueOptions['retryFor'];
  log: Log;
  count?: Platform['count'];
  /** Sees each event that is published. */
  onEvent?: (event: BusEvent) => void;
  /** Takes what the functions publish, in place of the bus. It hands it on through `Host.publish`. */
  relay?: (events: BusEvent[], functionName: string) => Promise<void>;
  /** Stands between the bus and a queue. It may call `deliver` late, twice or never. */
  intercept?: (chore: ChoreName, envelope: Envelope, deliver: () => void) => void;
}

export type HttpRoutes = Record<string, (request: HttpEvent) => Promise<HttpResponse>>;

export interface Host {
  /** By the first segment of the path. */
  routes: HttpRoutes;
  /** `namespace` says in whose turn they are handled, where the events themselves do not. */
  publish(events: BusEvent[], namespace?: string): Promise<void>;
  /** Runs `sweep`. The chores then take its pieces from their queues. */
  sweep(): Promise<void>;
  clusterFor: HostOptions['clusterFor'];
  queues: ReadonlyMap<ChoreName, Queue>;
  isBusy(): boolean;
  /** How many messages have failed on every try. */
  givenUp(): number;
  /** Lets the steps under way finish, and starts no more. */
  stop(): Promise<void>;
}

const functionTimeout = 120_000;

/** The same handlers as in Lambda, fed the same event shapes, in one process. */
export function createHost(options: HostOptions): Host {
  const { name, config, log, secrets } = options;
  const queues = new Map<ChoreName, Queue>();
  let stopping = false;
  let givenUp = 0;

  function invocation(): Invocation {
    const end = Date.now() + functionTimeout;
    return {
      awsRequestId: randomUUID(),
      getRemainingTimeInMillis: () => (stopping ? 0 : end - Date.now()),
    };
  }

  function publish(events: BusEvent[], namespace?: string): Promise<void> {
    for (const event of events) {
      options.onEvent?.(event);
      const envelope = envelopeOf(event);
      for (const [chore, queue] of queues) {
        if (!isRoutedTo(chore, envelope)) continue;
        const lane = event['detail-type'] === 'Sweep Requested' ? 'sweeps' : 'changes';
        const deliver = (): void =>
          queue.send(JSON.stringify(envelope), {
            lane,
            namespace: namespace ?? namespaceFor(event),
          });
        if (options.intercept) options.intercept(chore, envelope, deliver);
        else deliver();
      }
    }
    return Promise.resolve();
  }

  function platformOf(
    functionName: string,
  ): Omit<Platform & Required<ChorePlatform> & AuditPlatform, 'later'> {
    return {
      log,
      publish: (events) => options.relay?.(events, functionName) ?? publish(events),
      images: () => options.images,
      count: options.count ?? ((metric, cluster, value) => log.debug(metric, { cluster, value })),
      choresOf: (cluster) => Promise.resolve(cluster === name ? config.chores : undefined),
      connect: (cluster) =>
        Promise.resolve(
          cluster === name
            ? {
                name,
                config,
                cluster: options.clusterFor(functionName),
              }
            : undefined,
        ),
      verify: (purpose, cluster, secret) =>
        Promise.resolve(cluster === name && !!secrets && isSameSecret(secret, secrets[purpose])),
    };
  }

  for (const chore of choresOf(config)) {
    const handler = choreHandler(chore, {
      ...platformOf(chore.name),
      later: (event, delaySeconds) =>
        Promise.resolve(
          queues
            .get(chore.name)
            ?.send(JSON.stringify(event), { delaySeconds, namespace: namespaceFor(event) }),
        ),
    });
    const onDeadLetter = (body: string): void => {
      givenUp++;
      log.error('Gave up on an event; the next sweep makes up for it', { chore: chore.name, body });
    };
    queues.set(
      chore.name,
      createQueue((event) => handler(event, invocation()), {
        retryFor: options.retryFor,
        onDeadLetter,
      }),
    );
  }
  const receiveAudit = receiveAuditHandler(platformOf('receive-audit'));
  const admit = admitHandler(platformOf('admit'), options.admissionSeconds);
  const sweep = sweepHandler(platformOf('sweep'));

  return {
    routes: {
      audit: (request) => receiveAudit(request, invocation()),
      admit: (request) => admit(request, invocation()),
    },
    publish,
    clusterFor: options.clusterFor,
    queues,
    async sweep() {
      await sweep({ cluster: name }, invocation());
    },
    isBusy: () => [...queues.values()].some((queue) => queue.isBusy()),
    givenUp: () => givenUp,
    async stop() {
      stopping = true;
      await Promise.all([...queues.values()].map((queue) => queue.stop()));
    },
  };
}
