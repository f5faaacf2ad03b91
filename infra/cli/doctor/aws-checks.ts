// Loads the AWS SDK, so import it with import().
import { CloudWatchLogsClient, paginateFilterLogEvents } from '@aws-sdk/client-cloudwatch-logs';
import {
  DescribeAccessEntryCommand,
  DescribeClusterCommand,
  EKSClient,
  paginateListAccessEntries,
} from '@aws-sdk/client-eks';
import {
  GetQueueAttributesCommand,
  GetQueueUrlCommand,
  SendMessageCommand,
  SQSClient,
} from '@aws-sdk/client-sqs';
import pMap from 'p-map';
import { userOf } from '../../../events/names.ts';
import { choreNames } from '../../../events/routing.ts';
import { accessModeLack, auditLogLack } from '../../../functions/install/index.ts';
import { clientOptions } from '../../../functions/shared/aws/clients/options.ts';
import { hasTags, listedAs } from '../../../functions/shared/aws/membership.ts';
import {
  auditLogGroup,
  deadLetterQueues,
  logGroupName,
  resourceName,
} from '../../../functions/shared/aws/names.ts';
import type { Target } from '../../../functions/shared/runtime/platform.ts';
import { accessByFunction } from '../../cluster/access.ts';
import { auditPattern } from '../../cluster/audit-pattern.ts';
import { shellCommand } from '../terminal.ts';
import { awsCheck, failed, ok, type Check, type Verdict } from './check.ts';
import { filtersOf, verdictOn } from './preflight.ts';

/** What an EKS cluster needs in order to be heard and reached. */
export function eksChecks({ name, config }: Target, region?: string): Check[] {
  const eks = new EKSClient({ ...clientOptions, region });
  const describe = new DescribeClusterCommand({ name });
  const enrolAgain = `install mends it within five minutes, or says why not in ${logGroupName(config.name, 'install')}. If there is no stack yet, run npx cdk deploy.`;

  async function auditLogging(): Promise<Verdict> {
    const { cluster = {} } = await eks.send(describe);
    return verdictOn(auditLogLack(cluster), 'EKS writes the audit log.', { name, region });
  }

  async function tags(): Promise<Verdict> {
    const { cluster } = await eks.send(describe);
    if (hasTags(config, cluster?.tags)) return ok('The cluster has the tags of aws.discover.');
    const wanted = ['--tags', JSON.stringify(config.aws.discover?.tags)];
    return failed(
      'The cluster is not listed, and lacks the tags of aws.discover.',
      shellCommand(['aws', 'eks', 'tag-resource', '--resource-arn', cluster?.arn ?? '', ...wanted]),
    );
  }

  async function subscription(): Promise<Verdict> {
    const group = auditLogGroup(name);
    const forwarder = resourceName(config.name, 'forward-audit');
    const found = (await filtersOf(group, region)) ?? [];
    if (!Array.isArray(found)) return verdictOn(found, '', { name, region });
    const own = found.find(({ destinationArn }) =>
      destinationArn?.endsWith(`:function:${forwarder}`),
    );
    if (!own) return failed(`${group} has no subscription for ${forwarder}.`, enrolAgain);
    return own.filterPattern === auditPattern(config.chores)
      ? ok(`${group} feeds ${forwarder}.`)
      : failed(`The filter on ${group} does not fit the installed chores.`, enrolAgain);
  }

  async function access(): Promise<Verdict> {
    const { cluster = {} } = await eks.send(describe);
    const lack = accessModeLack(cluster);
    if (lack) return verdictOn(lack, '', { name, region });
    const mode = cluster.accessConfig?.authenticationMode ?? '';
    const principals: string[] = [];
    for await (const page of paginateListAccessEntries({ client: eks }, { clusterName: name })) {
      principals.push(...(page.accessEntries ?? []));
    }
    const users = await pMap(
      principals,
      async (principalArn) =>
        (await eks.send(new DescribeAccessEntryCommand({ clusterName: name, principalArn })))
          .accessEntry?.username,
      { concurrency: 4 },
    );
    const wanted = [...accessByFunction(config).keys()].map(userOf);
    const missing = wanted.filter((user) => !users.includes(user));
    if (missing.length > 0)
      return failed(`There is no access entry for ${missing.join(', ')}.`, enrolAgain);
    // `install` deletes only the entries that it has recorded, and release 0.2 recorded none.
    const dropped = [...choreNames, 'admit'].map(userOf).filter((user) => !wanted.includes(user));
    const left = principals.filter((_, index) => dropped.includes(users[index] ?? ''));
    if (left.length === 0) return ok(`The mode is ${mode}, and each function has its entry.`);
    const remove = ['aws', 'eks', 'delete-access-entry', '--cluster-name', name];
    const where = region ? ['--region', region] : [];
    return failed(
      `Functions that are not installed still have access entries: ${left.join(', ')}.`,
      left.map((arn) => shellCommand([...remove, '--principal-arn', arn, ...where])).join(' && '),
    );
  }

  const isDiscovered = config.aws.discover && !listedAs(config, name);
  return [
    ...(isDiscovered ? [awsCheck('tags', 'eks:DescribeCluster', tags)] : []),
    ...(config.aws.audit
      ? [
          awsCheck('audit logging', 'eks:DescribeCluster', auditLogging),
          awsCheck('subscription', 'logs:DescribeSubscriptionFilters', subscription),
        ]
      : []),
    awsCheck('access', 'eks:DescribeCluster, ListAccessEntries and DescribeAccessEntry', access),
  ];
}

export function deadLetterChecks({ config }: Target, region?: string): Check[] {
  const sqs = new SQSClient({ ...clientOptions, region });
  return Object.entries(deadLetterQueues).map(([part, meaning]) =>
    awsCheck(part, 'sqs:GetQueueUrl and GetQueueAttributes', async () => {
      const QueueName = resourceName(config.name, part);
      const { QueueUrl = '' } = await sqs.send(new GetQueueUrlCommand({ QueueName }));
      const { Attributes = {} } = await sqs.send(
        new GetQueueAttributesCommand({
          QueueUrl,
          AttributeNames: ['ApproximateNumberOfMessages', 'QueueArn'],
        }),
      );
      const { ApproximateNumberOfMessages: count, QueueArn = '' } = Attributes;
      if (count === '0') return ok(`${QueueName} is empty.`);
      // SQS can move back only what came from another queue. A sweep makes up for the rest.
      const words =
        part === 'dead-work'
          ? ['start-message-move-task', '--source-arn', QueueArn]
          : ['purge-queue', '--queue-url', QueueUrl];
      return failed(
        `${QueueName} holds ${meaning}: ${count ?? 'an unknown number'}.`,
        `Mend the cause, which the logs or the messages' attributes name, then: ${shellCommand(['aws', 'sqs', ...words])}`,
      );
    }),
  );
}

/** Without audit events, only a sweep brings a change to a chore. */
export async function requestSweep({ name, config }: Target, region?: string): Promise<void> {
  const sqs = new SQSClient({ ...clientOptions, region });
  const QueueName = resourceName(config.name, 'sweep');
  const { QueueUrl } = await sqs.send(new GetQueueUrlCommand({ QueueName }));
  const MessageBody = JSON.stringify({ cluster: name });
  await sqs.send(new SendMessageCommand({ QueueUrl, MessageBody }));
}

/** Whether a chore has logged a text since some time. A dry run leaves no other trace. */
export function logSearch(
  { config }: Target,
  region?: string,
): (chore: string, text: string, since: number) => Promise<boolean> {
  const client = new CloudWatchLogsClient({ ...clientOptions, region });
  return async (chore, text, startTime) => {
    const query = {
      logGroupName: logGroupName(config.name, chore),
      filterPattern: `"${text}"`,
      startTime,
    };
    for await (const { events = [] } of paginateFilterLogEvents({ client }, query)) {
      if (events.some(({ message }) => message?.includes('InvalidSetting'))) return true;
    }
    return false;
  };
}
