import { StringParameter } from 'aws-cdk-lib/aws-ssm';
import { Construct, type IConstruct } from 'constructs';
import { ConfigError, type Config } from '../../events/config/config.ts';
import { day, minute, parseDuration } from '../../events/duration.ts';
import { isFleet } from '../../functions/shared/aws/membership.ts';
import { unreachableParameter } from '../../functions/shared/aws/names.ts';
import { enrolmentArns, grantClusters } from './access.ts';
import type { Backbone } from './bus.ts';
import { allow } from './function.ts';
import { addSchedule } from './schedule.ts';
import type { Site } from './site.ts';
import { addWorker, type Worker } from './worker.ts';

/** How long a volume stays held without an event, and how soon a silent cluster is set aside. */
const lookMinutes = 5;

/** The Scheduler counts in whole minutes, and an alarm on three missed sweeps can span a week. */
export function sweepMinutes({ sweepInterval }: Config): number {
  const interval = parseDuration(sweepInterval) ?? 0;
  if (interval % minute === 0 && interval <= 2 * day) return interval / minute;
  throw new ConfigError(
    `Cannot use the configuration:\n  sweepInterval: expected whole minutes up to 2d on AWS, not ${sweepInterval}`,
  );
}

/** `sweep`, which takes one cluster at a time from its queue, so that one's failure costs no other. */
export function addSweep(site: Site, backbone: Backbone, dispatcher?: Worker): Worker {
  // The next sweep makes up for one that failed twice.
  const limits = { timeoutSeconds: 300, batchSize: 1, maxReceiveCount: 2 };
  const worker = addWorker(site, backbone, 'sweep', limits);
  allow(worker, ['events:PutEvents'], [backbone.bus.eventBusArn]);
  allow(worker, ['sqs:SendMessage'], [worker.queue.queueArn]);
  if (site.config.aws.discover) allow(worker, ['ssm:GetParametersByPath'], enrolmentArns(site));
  grantClusters(site, worker);
  if (dispatcher) {
    const { parameterArn } = new StringParameter(worker.scope, 'Unreachable', {
      parameterName: unreachableParameter(site.config.name),
      description: 'The clusters that do not answer. The function sweep writes it.',
      stringValue: '{}',
    });
    allow(worker, ['ssm:GetParameter', 'ssm:PutParameter'], [parameterArn]);
    allow(dispatcher, ['ssm:GetParameter'], [parameterArn]);
  }
  return worker;
}

/** Whether the clusters are called every few minutes, for held volumes or to see that they answer. */
export function hasLooks(config: Config): boolean {
  return config.chores.includes('protect-claims') || isFleet(config);
}

/** A schedule fires as soon as it exists, so it waits for `prerequisites`. */
export function scheduleSweeps(
  { config }: Site,
  { deadEvents }: Backbone,
  sweep: Worker,
  prerequisites: IConstruct[],
): void {
  addSchedule(sweep, sweepMinutes(config), deadEvents).node.addDependency(...prerequisites);
  if (!hasLooks(config)) return;
  const looks = { ...sweep, scope: new Construct(sweep.scope, 'Looks') };
  addSchedule(looks, lookMinutes, deadEvents, { only: 'held' }).node.addDependency(
    ...prerequisites,
  );
}
