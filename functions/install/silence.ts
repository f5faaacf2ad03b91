import { CloudWatchClient, paginateGetMetricData } from '@aws-sdk/client-cloudwatch';
import { hour } from '../../events/duration.ts';
import { enrolledClusters } from '../shared/aws/clients/enrolments.ts';
import { patientOptions } from '../shared/aws/clients/options.ts';
import { installedConfig } from '../shared/aws/environment.ts';
import { listedAs } from '../shared/aws/membership.ts';
import { metricNamespace } from '../shared/aws/names.ts';
import { silentHours } from '../shared/aws/silence.ts';
import { chunksOf } from '../shared/runtime/discover.ts';
import type { Lack } from './readiness.ts';

const client = new CloudWatchClient(patientOptions);

/** The discovered clusters whose audit stream has stopped. Listed ones have an alarm each. */
export async function silentClusters(): Promise<Map<string, Lack>> {
  const config = installedConfig();
  if (!config.aws.discover || !config.aws.audit) return new Map();
  const hours = silentHours(config);
  const StartTime = new Date(Date.now() - hours * hour);
  const due = [...(await enrolledClusters())]
    .filter(([name, since]) => !listedAs(config, name) && since < StartTime)
    .map(([name]) => name);
  const heard = new Set<string | undefined>();
  for (const names of chunksOf(due, 500)) {
    const MetricDataQueries = names.map((name, index) => {
      const Dimensions = [
        { Name: 'service', Value: config.name },
        { Name: 'cluster', Value: name },
      ];
      const Metric = { Namespace: metricNamespace, MetricName: 'AuditEvents', Dimensions };
      return { Id: `m${index}`, Label: name, MetricStat: { Metric, Period: 3600, Stat: 'Sum' } };
    });
    const query = { MetricDataQueries, StartTime, EndTime: new Date() };
    for await (const { MetricDataResults = [] } of paginateGetMetricData({ client }, query)) {
      for (const { Label, Values = [] } of MetricDataResults)
        if (Values.some((value) => value > 0)) heard.add(Label);
    }
  }
  const lack = {
    problem: `No audit event has come for ${hours} h, not even of kubetender's own sweeps.`,
    advice: 'Run kubetender doctor against it.',
  };
  return new Map(due.filter((name) => !heard.has(name)).map((name) => [name, lack]));
}
