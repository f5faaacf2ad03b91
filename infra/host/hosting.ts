import type { BusEvent } from '../../events/bus.ts';
import { userOf } from '../../events/names.ts';
import { probePrefix } from '../../functions/shared/aws/names.ts';
import type { Resolver } from '../../functions/shared/images/resolver.ts';
import { createCluster, type Cluster } from '../../functions/shared/kubernetes/cluster.ts';
import type { Connection } from '../../functions/shared/kubernetes/connection.ts';
import { namespaceOf } from '../../functions/shared/kubernetes/objects.ts';
import { silentLog, type Log, type Target } from '../../functions/shared/runtime/platform.ts';
import { createHost, type Host, type HostOptions } from './host.ts';
import type { Metrics } from './metrics.ts';
import { identityOf, recentFindings, type Notifier } from './notifier.ts';

export interface Served extends Target {
  connection: Connection;
  images: Resolver;
}

export type OutcomeEvent = Extract<BusEvent, { 'detail-type': 'Action Taken' | 'Finding Raised' }>;

/** Where `serve` tells what it does. */
export interface Output {
  /** A line about the work. */
  note: (message: string) => void;
  /** A result. */
  outcome: (event: OutcomeEvent) => void;
}

export interface HostingOptions extends Pick<HostOptions, 'secrets' | 'retryFor' | 'onEvent'> {
  /** Each function acts as its own user. */
  impersonate?: boolean;
  output: Output;
  metrics: Metrics;
  notifier: Notifier;
}

function asFunction(connection: Connection, functionName: string): Cluster {
  return createCluster({
    server: connection.server,
    async credentials(renew) {
      const { agent, headers } = await connection.credentials(renew);
      // The groups of the kubeconfig's own `as` would add to the function's rights.
      const own = Object.entries(headers).filter(([name]) => !/^impersonate-/i.test(name));
      return {
        agent,
        headers: { ...Object.fromEntries(own), 'impersonate-user': userOf(functionName) },
      };
    },
  });
}

/** Prints and counts each event, and a finding once however often its message is tried. */
function reporter({ output, metrics }: HostingOptions): (event: BusEvent) => void {
  const reported = recentFindings<boolean>();
  return (event) => {
    if (event['detail-type'] === 'Sweep Requested') return;
    if (event['detail-type'] === 'Object Changed') {
      metrics.add('changes_total', { kind: event.detail.object.kind });
      return;
    }
    const { detail } = event;
    const labels = { chore: detail.chore, reason: detail.reason };
    if ('severity' in detail) {
      if (reported.get(identityOf(detail))) return;
      reported.set(identityOf(detail), true);
      metrics.add('findings_total', { ...labels, severity: detail.severity });
      // Alerts rest on this, and the probes of `doctor` must page nobody.
      if (!namespaceOf(detail.object).startsWith(probePrefix))
        metrics.stamp('last_finding_timestamp_seconds', { reason: detail.reason });
    } else metrics.add('actions_total', labels);
    output.outcome(event);
  };
}

function logFor({ output, metrics }: HostingOptions): Log {
  const warn: Log['warn'] = (message, fields = {}) => {
    // Findings are logged as warnings too, and are already printed as results.
    if (!('reason' in fields)) output.note(`${message} ${JSON.stringify(fields)}`);
  };
  return {
    ...silentLog,
    warn,
    error(message, fields) {
      metrics.add('errors_total');
      warn(message, fields);
    },
  };
}

/** The embedded host for a cluster, with all that it does printed, counted and notified. */
export function hostFor(target: Served, options: HostingOptions): Host {
  const { metrics, notifier } = options;
  const clusters = new Map<string, Cluster>();
  const report = reporter(options);
  const host = createHost({
    name: target.name,
    config: target.config,
    images: target.images,
    secrets: options.secrets,
    retryFor: options.retryFor,
    log: logFor(options),
    clusterFor(functionName) {
      if (!options.impersonate) return target.cluster;
      const cluster = clusters.get(functionName) ?? asFunction(target.connection, functionName);
      clusters.set(functionName, cluster);
      return cluster;
    },
    count: metrics.count,
    onEvent(event) {
      report(event);
      options.onEvent?.(event);
    },
    async relay(events, functionName): Promise<void> {
      await host.publish(events);
      const notifying = notifier.publish(events);
      // Each sweep raises its own findings afresh, and must not be repeated for a receiver's sake.
      await (functionName === 'sweep' ? notifying.catch(() => undefined) : notifying);
    },
  });
  return host;
}
