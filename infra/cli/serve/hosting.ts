import type { BusEvent } from '../../../events/bus.ts';
import { userOf } from '../../../events/names.ts';
import { createCluster, type Cluster } from '../../../functions/shared/kubernetes/cluster.ts';
import { silentLog, type Log } from '../../../functions/shared/runtime/platform.ts';
import { createHost, type Host, type HostOptions } from '../../host/host.ts';
import { resolverFor, type Connected } from '../connect.ts';
import type { OutputFlags } from '../options.ts';
import { printAction, printFinding } from '../report.ts';
import { printJson, progress } from '../terminal.ts';
import type { Metrics } from './metrics.ts';

export interface HostingFlags extends OutputFlags {
  impersonate?: boolean;
}

const logLine: Log['error'] = (message, fields = {}) => {
  // Findings are logged as warnings too, and are already printed as results.
  if (!('reason' in fields)) progress(`${message} ${JSON.stringify(fields)}`);
};

function asFunction({ connection }: Connected, functionName: string): Cluster {
  return createCluster({
    server: connection.server,
    async credentials(renew) {
      const { agent, headers } = await connection.credentials(renew);
      return { agent, headers: { ...headers, 'impersonate-user': userOf(functionName) } };
    },
  });
}

function report(event: BusEvent, { output }: OutputFlags, metrics: Metrics): void {
  const { 'detail-type': type, detail } = event;
  if (type === 'Sweep Requested') return;
  if (type === 'Object Changed') {
    metrics.add('changes_total', { kind: detail.object.kind });
    return;
  }
  const labels = { chore: detail.chore, reason: detail.reason };
  if (type === 'Action Taken') metrics.add('actions_total', labels);
  else metrics.add('findings_total', { ...labels, severity: detail.severity });
  if (output === 'json') printJson(event, 0);
  else if (type === 'Action Taken') printAction(detail);
  else printFinding(detail);
}

/** The embedded host for a cluster, with all that it does printed and counted. */
export function hostFor(
  target: Connected,
  flags: HostingFlags,
  metrics: Metrics,
  { secrets, onEvent }: Pick<HostOptions, 'secrets' | 'onEvent'>,
): Host {
  const { name, config } = target;
  const clusters = new Map<string, Cluster>();
  metrics.add('errors_total', {}, 0);
  return createHost({
    name,
    config,
    secrets,
    images: resolverFor(config),
    clusterFor(functionName) {
      if (!flags.impersonate) return target.cluster;
      const cluster = clusters.get(functionName) ?? asFunction(target, functionName);
      clusters.set(functionName, cluster);
      return cluster;
    },
    log: {
      ...silentLog,
      warn: logLine,
      error(message, fields) {
        metrics.add('errors_total');
        logLine(message, fields);
      },
    },
    count(metric, _, value) {
      if (metric === 'ProtectedGib') metrics.set('protected_gibibytes', value);
      if (metric === 'QuarantinedGib') metrics.set('quarantined_gibibytes', value);
    },
    onEvent(event) {
      report(event, flags, metrics);
      onEvent?.(event);
    },
  });
}
