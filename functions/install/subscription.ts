import { setTimeout as sleep } from 'node:timers/promises';
import {
  CloudWatchLogsClient,
  DeleteSubscriptionFilterCommand,
  DescribeSubscriptionFiltersCommand,
  PutSubscriptionFilterCommand,
} from '@aws-sdk/client-cloudwatch-logs';
import { second } from '../../events/duration.ts';
import { clientOptions, isAwsError, patientOptions } from '../shared/aws/clients/options.ts';
import { installedConfig } from '../shared/aws/environment.ts';
import { auditLogGroup, prefixOf } from '../shared/aws/names.ts';
import { isOfWrongClass, noFreeSubscription, wrongLogClass, type Lack } from './readiness.ts';
import { filterPattern, settings } from './settings.ts';

const logs = new CloudWatchLogsClient(patientOptions);

/** The SDK takes a full log group for throttling, and would slow down every cluster's calls for it. */
const impatient = new CloudWatchLogsClient({ ...clientOptions, maxAttempts: 2 });

const notFound = 'ResourceNotFoundException';

function filterOf(cluster: string): { logGroupName: string; filterName: string } {
  return { logGroupName: auditLogGroup(cluster), filterName: prefixOf(installedConfig().name) };
}

/** An account may describe filters five times a second, and has other callers too. */
const gapBetweenReads = second / 4;
let nextReadAt = 0;

/** Whether the group has our filter as it should be, or why it cannot have one. */
export async function readSubscription(cluster: string): Promise<boolean | Lack> {
  const { logGroupName, filterName } = filterOf(cluster);
  const wait = Math.max(0, nextReadAt - Date.now());
  nextReadAt = Date.now() + wait + gapBetweenReads;
  await sleep(wait);
  try {
    const found = await logs.send(new DescribeSubscriptionFiltersCommand({ logGroupName }));
    const own = found.subscriptionFilters?.find((filter) => filter.filterName === filterName);
    return own?.filterPattern === filterPattern() && own.destinationArn === settings().forwarderArn;
  } catch (error) {
    if (isAwsError(error, notFound)) return false;
    if (isOfWrongClass(error)) return wrongLogClass(logGroupName);
    throw error;
  }
}

export async function subscribe(cluster: string): Promise<Lack | undefined> {
  const filter = filterOf(cluster);
  const wanted = { destinationArn: settings().forwarderArn, filterPattern: filterPattern() };
  try {
    await impatient.send(new PutSubscriptionFilterCommand({ ...filter, ...wanted }));
    return undefined;
  } catch (error) {
    if (isAwsError(error, 'LimitExceededException')) return noFreeSubscription(filter.logGroupName);
    if (!isAwsError(error, notFound)) throw error;
    return {
      problem: `The log group ${filter.logGroupName} does not exist.`,
      advice: 'EKS creates it some minutes after audit logging is turned on.',
    };
  }
}

export async function unsubscribe(cluster: string): Promise<void> {
  await logs
    .send(new DeleteSubscriptionFilterCommand(filterOf(cluster)))
    .catch((error: unknown) => {
      if (!isAwsError(error, notFound) && !isOfWrongClass(error)) throw error;
    });
}
