import { Duration } from 'aws-cdk-lib/core';
import {
  Alarm,
  ComparisonOperator,
  Metric,
  TreatMissingData,
  type AlarmProps,
} from 'aws-cdk-lib/aws-cloudwatch';
import type { Queue } from 'aws-cdk-lib/aws-sqs';
import {
  deadLetterQueues,
  type DeadLetterQueue,
  metricNamespace,
  resourceName,
} from '../../functions/shared/aws/names.ts';
import { silentHours } from '../../functions/shared/aws/silence.ts';
import type { AwsMetric } from '../../functions/shared/aws/telemetry.ts';
import type { Backbone } from './bus.ts';
import type { Deployed } from './function.ts';
import type { Site } from './site.ts';
import { hasLooks, sweepMinutes } from './sweep.ts';
import type { Worker } from './worker.ts';

export interface Watched {
  backbone: Backbone;
  chores: Worker[];
  dispatcher?: Worker;
  sweep: Deployed;
  installer?: Deployed;
  functions: Deployed[];
}

const hourly = { period: Duration.hours(1) };
const quarterHour = { period: Duration.minutes(15) };
const tenMinutes = { period: Duration.minutes(10) };

/** One of the few metrics that the functions count themselves. */
export function ownMetric({ config }: Site, metricName: AwsMetric, cluster?: string): Metric {
  return new Metric({
    namespace: metricNamespace,
    metricName,
    dimensionsMap: { service: config.name, ...(cluster && { cluster }) },
    statistic: 'Sum',
    label: cluster,
  });
}

/** Each alarm's description says what to do, for it is the text of the notification. */
function addAlarm(
  { config, scope }: Site,
  name: string,
  metric: Metric,
  advice: string,
  more: Partial<AlarmProps> = {},
): Alarm {
  return new Alarm(scope, `Alarm-${name}`, {
    alarmName: resourceName(config.name, name),
    alarmDescription: advice,
    metric,
    threshold: 1,
    evaluationPeriods: 1,
    treatMissingData: TreatMissingData.NOT_BREACHING,
    ...more,
  });
}

export function deadLetterAlarm(site: Site, name: DeadLetterQueue, queue: Queue): Alarm {
  return addAlarm(
    site,
    name,
    queue.metricApproximateNumberOfMessagesVisible(),
    `The queue ${resourceName(site.config.name, name)} holds ${deadLetterQueues[name]}. Mend the cause, then redrive or purge it; kubetender doctor says how.`,
  );
}

export function notificationsAlarm(site: Site): Alarm {
  return addAlarm(
    site,
    'notifications-failing',
    ownMetric(site, 'NotificationsFailed').with(tenMinutes),
    "A receiver does not take the notifications. The notify function's log says which, and why.",
    { evaluationPeriods: 2 },
  );
}

type Add = (name: string, metric: Metric, advice: string, more?: Partial<AlarmProps>) => void;

/** For a metric that must keep coming, if only with each sweep. */
function onSilence({ config }: Site): Partial<AlarmProps> {
  return {
    comparisonOperator: ComparisonOperator.LESS_THAN_THRESHOLD,
    evaluationPeriods: silentHours(config),
    treatMissingData: TreatMissingData.BREACHING,
  };
}

function watchWork(site: Site, { chores, dispatcher, sweep, functions }: Watched, add: Add): void {
  for (const { name, lambda } of functions) {
    add(
      `${name}-throttled`,
      lambda.metricThrottles(),
      `Lambda refused to run ${name}, for want of concurrency. Raise the account's quota, or lower aws.concurrency.`,
    );
  }
  for (const { name, queue } of dispatcher ? [...chores, dispatcher] : chores) {
    add(
      `${name}-queue-age`,
      queue.metricApproximateAgeOfOldestMessage(),
      `Work has waited over 30 minutes for ${name}. Read its log for failures, or raise aws.concurrency.`,
      // Twice the longest delay with which a chore looks again.
      { threshold: 1800 },
    );
  }
  add(
    'sweep-failed',
    sweep.lambda.metricErrors(hourly),
    "A cluster could not be swept. The sweep's log says which; run kubetender doctor against it.",
  );
  add(
    'no-contact',
    ownMetric(site, 'ContactWithOneCluster').with({ ...hourly, statistic: 'SampleCount' }),
    `No sweep has reached any cluster for ${silentHours(site.config)} h, so the other alarms know nothing. Check the sweep's schedule and log, and that a cluster is enrolled.`,
    onSilence(site),
  );
  if (hasLooks(site.config)) {
    add(
      'cluster-unreachable',
      ownMetric(site, 'ClustersUnreachable').with(tenMinutes),
      "A cluster does not answer, or refuses the look for held volumes. The sweep's log says which; run kubetender doctor against it.",
      { evaluationPeriods: 2 },
    );
  }
}

function watchDisks(site: Site, add: Add): void {
  const check = "The metric's log line names the cluster; run kubetender protect --check there.";
  add(
    'protection-missing',
    ownMetric(site, 'ProtectionMissing').with(hourly),
    `The hold is, or was, not in force for PVCs that count on it. ${check}`,
  );
  add(
    'claims-unprotected',
    ownMetric(site, 'UnprotectedInOneCluster').with({
      period: Duration.minutes(sweepMinutes(site.config)),
    }),
    `Two sweeps in a row found PVCs that have opted in, and whose delete would be final. ${check}`,
    // A sweep counts before the work that it asked for is done.
    { evaluationPeriods: 2 },
  );
  add(
    'holds-pile-up',
    ownMetric(site, 'HoldsInOneCluster').with({ ...tenMinutes, statistic: 'Maximum' }),
    'A cluster has had 100 held volumes for some time. Their disks are safe, but they slow the binding of all PVCs. kubetender sweep quarantines them, or says why it cannot.',
    { threshold: 100, evaluationPeriods: 2 },
  );
  add(
    'quarantine-cap',
    ownMetric(site, 'QuarantineCapReached').with(hourly),
    'More claims are due for quarantine than the hourly cap allows. Check with kubetender claims that they are meant to go.',
  );
}

function watchInstaller(site: Site, { lambda }: Deployed, add: Add): void {
  add(
    'install-skipped',
    ownMetric(site, 'InstallSkipped').with(hourly),
    "A deployment skipped a cluster that did not answer, was not ready or refused a manifest. The install function's log says which; run kubetender doctor against it.",
  );
  add(
    'cluster-not-ready',
    ownMetric(site, 'ClustersNotReady').with(quarterHour),
    'A cluster cannot be enrolled or taken out. Its ClusterNotReady finding says what it lacks.',
  );
  add(
    'install-failed',
    lambda.metricErrors(hourly),
    'Runs of install keep failing, so tags and changes go unnoticed. Its log says why.',
    // Lambda tries each run three times.
    { threshold: 4 },
  );
}

function watchAudit(site: Site, add: Add): void {
  const { config } = site;
  const hours = silentHours(config);
  if (config.aws.discover) {
    add(
      'audit-silent',
      ownMetric(site, 'ClustersSilent').with(quarterHour),
      `No audit event has come from a discovered cluster for ${hours} h. Its AuditSilent finding says which; run kubetender doctor against it.`,
    );
  }
  for (const { name } of config.clusters) {
    add(
      `audit-silent-${name}`,
      ownMetric(site, 'AuditEvents', name).with(hourly),
      `No audit event has come from ${name} for ${hours} h, not even of kubetender's own sweeps. Run kubetender doctor against it.`,
      onSilence(site),
    );
  }
}

export function addAlarms(site: Site, watched: Watched): Alarm[] {
  const { chores, aws } = site.config;
  const alarms = (['dead-audit', 'dead-events', 'dead-work'] as const).map((name) =>
    deadLetterAlarm(site, name, watched.backbone.deadLetters[name]),
  );
  const add: Add = (...details) => void alarms.push(addAlarm(site, ...details));
  watchWork(site, watched, add);
  if (chores.includes('protect-claims')) watchDisks(site, add);
  if (watched.installer) watchInstaller(site, watched.installer, add);
  if (aws.audit) watchAudit(site, add);
  if (aws.notifications) alarms.push(notificationsAlarm(site));
  return alarms;
}
