import { Duration, Stack } from 'aws-cdk-lib/core';
import {
  AlarmStatusWidget,
  Dashboard,
  GraphWidget,
  LogQueryWidget,
  MathExpression,
  type Alarm,
  type IMetric,
} from 'aws-cdk-lib/aws-cloudwatch';
import { metricNamespace, resourceName } from '../../functions/shared/aws/names.ts';
import type { AwsMetric } from '../../functions/shared/aws/telemetry.ts';
import { ownMetric, type Watched } from './alarms.ts';
import type { Deployed } from './function.ts';
import type { Site } from './site.ts';

function graph(title: string, left: IMetric[]): GraphWidget {
  return new GraphWidget({ title, left, width: 8 });
}

/** A line for each cluster that has reported, so that the template names none. */
function byCluster(
  { config }: Site,
  title: string,
  metric: AwsMetric,
  statistic: string,
): GraphWidget {
  const terms = `{${metricNamespace},cluster,service} service="${config.name}" MetricName="${metric}"`;
  const expression = `SEARCH('${terms}', '${statistic}', 3600)`;
  return graph(title, [new MathExpression({ expression, label: '', period: Duration.hours(1) })]);
}

/** Outcomes are counted from the logs, which costs nothing until someone looks. */
export function addDashboard(
  site: Site,
  { backbone, chores, installer, functions }: Watched,
  alarms: Alarm[],
): void {
  const { config, scope } = site;
  const fromLogs = (title: string, sources: Deployed[], queryLines: string[]): LogQueryWidget =>
    new LogQueryWidget({
      title,
      logGroupNames: sources.map(({ logs }) => logs.logGroupName),
      queryLines,
      width: 12,
    });
  const storage = [
    byCluster(site, 'Storage protected, in GiB', 'ProtectedGib', 'Maximum'),
    byCluster(site, 'Storage in quarantine, in GiB', 'QuarantinedGib', 'Maximum'),
    byCluster(site, 'Storage reclaimed, in GiB an hour', 'ReclaimedGib', 'Sum'),
  ];
  const health = [
    byCluster(site, 'PVCs that opted in, and are not protected', 'UnprotectedClaims', 'Maximum'),
    byCluster(site, 'Volumes that are held', 'HeldVolumes', 'Maximum'),
    byCluster(site, 'Sweeps that reached the API server', 'LastContact', 'SampleCount'),
    graph('Notifications that failed', [ownMetric(site, 'NotificationsFailed')]),
  ];
  const queues = [
    ...(config.aws.audit ? [byCluster(site, 'Audit events', 'AuditEvents', 'Sum')] : []),
    graph(
      'Oldest waiting work, in seconds',
      chores.map(({ name, queue }) => queue.metricApproximateAgeOfOldestMessage({ label: name })),
    ),
    graph(
      'Dead letters',
      Object.entries(backbone.deadLetters).map(([label, queue]) =>
        queue.metricApproximateNumberOfMessagesVisible({ label }),
      ),
    ),
  ];
  const calls = (['metricInvocations', 'metricDuration', 'metricThrottles'] as const).map(
    (metric) =>
      graph(
        metric.slice('metric'.length),
        functions.map(({ name, lambda }) => lambda[metric]({ label: name })),
      ),
  );
  const logs = [
    fromLogs('Actions and findings', installer ? [...chores, installer] : chores, [
      'filter ispresent(reason)',
      'stats count(*) as times by cluster, chore, reason, dryRun',
      'sort times desc',
    ]),
    fromLogs('Failures', functions, [
      'filter level = "ERROR"',
      'fields @timestamp, service, message, error',
      'sort @timestamp desc',
      'limit 50',
    ]),
  ];
  new Dashboard(scope, 'Dashboard', {
    // Dashboards' names are shared by all regions.
    dashboardName: resourceName(config.name, Stack.of(scope).region),
    widgets: [
      [new AlarmStatusWidget({ title: 'Alarms', alarms, width: 24 })],
      health,
      storage,
      queues,
      calls,
      logs,
    ],
  });
}
