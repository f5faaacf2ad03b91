import { Logger } from '@aws-lambda-powertools/logger';
import { Metrics, MetricUnit } from '@aws-lambda-powertools/metrics';
import type { Log, Metric } from '../runtime/platform.ts';
import { installedConfig } from './environment.ts';
import { metricNamespace } from './names.ts';

export function createLog(functionName: string): Log {
  const logger = new Logger({ serviceName: functionName });
  return {
    debug: (message, fields = {}) => logger.debug(message, fields),
    info: (message, fields = {}) => logger.info(message, fields),
    warn: (message, fields = {}) => logger.warn(message, fields),
    error: (message, fields = {}) => logger.error(message, fields),
  };
}

export type AwsMetric =
  | Metric
  | 'ReclaimedGib'
  | 'InstallSkipped'
  | 'ClustersNotReady'
  | 'ClustersSilent'
  | 'ClustersUnreachable'
  | 'HoldsInOneCluster'
  | 'UnprotectedInOneCluster'
  | 'ContactWithOneCluster'
  | 'ProtectionMissing'
  | 'NotificationsFailed';

/** Each combination of dimensions is billed, so only these are counted by cluster. */
const byCluster: AwsMetric[] = [
  'AuditEvents',
  'ProtectedGib',
  'QuarantinedGib',
  'ReclaimedGib',
  'HeldVolumes',
  'UnprotectedClaims',
  'LastContact',
];

/** An alarm cannot watch clusters that the template does not name, so these are counted again without. */
const forAlarms: Partial<Record<AwsMetric, AwsMetric>> = {
  HeldVolumes: 'HoldsInOneCluster',
  UnprotectedClaims: 'UnprotectedInOneCluster',
  LastContact: 'ContactWithOneCluster',
};

export function count(metric: AwsMetric, cluster: string, value: number): void {
  const metrics = new Metrics({ namespace: metricNamespace, serviceName: installedConfig().name });
  if (byCluster.includes(metric)) metrics.addDimension('cluster', cluster);
  else metrics.addMetadata('cluster', cluster);
  metrics.addMetric(metric, MetricUnit.Count, value);
  metrics.publishStoredMetrics();
  if (forAlarms[metric]) count(forAlarms[metric], cluster, value);
}
