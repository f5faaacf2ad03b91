// What must hold before `cdk deploy`. Loads the AWS SDK, so import it with import().
import {
  CloudWatchLogsClient,
  DescribeSubscriptionFiltersCommand,
  type SubscriptionFilter,
} from '@aws-sdk/client-cloudwatch-logs';
import {
  DescribeClusterCommand,
  EKSClient,
  paginateListClusters,
  type Cluster,
} from '@aws-sdk/client-eks';
import { GetAccountSettingsCommand, LambdaClient } from '@aws-sdk/client-lambda';
import pMap from 'p-map';
import type { Config } from '../../../events/config/config.ts';
import {
  accessModeLack,
  auditLogLack,
  endpointLack,
  isOfWrongClass,
  noFreeSubscription,
  updateCommand,
  versionLack,
  wrongLogClass,
  type Lack,
} from '../../../functions/install/index.ts';
import {
  clientOptions,
  isAwsError,
  patientOptions,
} from '../../../functions/shared/aws/clients/options.ts';
import { hasTags, isFleet, listedAs } from '../../../functions/shared/aws/membership.ts';
import { auditLogGroup, prefixOf } from '../../../functions/shared/aws/names.ts';
import { counted } from '../../../functions/shared/chores/words.ts';
import { hasAdmission } from '../../cluster/access.ts';
import { shellCommand } from '../terminal.ts';
import { awsCheck, failed, ok, skipped, type Check, type Verdict } from './check.ts';

interface Located {
  name: string;
  region?: string;
  account?: string;
}

const filtersPerGroup = 5;

/** For the functions that no queue holds back: `admit`, `forward-audit`, `install` and `notify`. */
const spareConcurrency = 10;

/** EKS refuses a second update while one is under way, and the cluster stays ACTIVE during some. */
function waitingScript(command: string, { name, region }: Located): string {
  const where = region ? ['--region', region] : [];
  const describe = shellCommand(['aws', 'eks', 'describe-update', '--name', name, ...where]);
  const status = `${describe} --update-id "$id" --query update.status --output text`;
  return [
    `id=$(${command} --query update.id --output text) &&`,
    `  while state=$(${status}) && [ "$state" = InProgress ]; do sleep 10; done && echo "$state"`,
  ].join('\n');
}

export function verdictOn(lack: Lack | undefined, otherwise: string, cluster: Located): Verdict {
  if (!lack) return ok(otherwise);
  if (!lack.update) return failed(lack.problem, lack.advice);
  const mend = shellCommand(updateCommand(cluster.name, lack.update, cluster.region));
  const message = `${lack.problem} ${lack.advice}`;
  return { state: 'failed', message, mend, script: waitingScript(mend, cluster) };
}

/** Undefined if the log group does not exist, and a lack if it can have no filters. */
export async function filtersOf(
  logGroupName: string,
  region?: string,
): Promise<SubscriptionFilter[] | Lack | undefined> {
  const logs = new CloudWatchLogsClient({ ...patientOptions, region });
  try {
    const found = await logs.send(new DescribeSubscriptionFiltersCommand({ logGroupName }));
    return found.subscriptionFilters ?? [];
  } catch (error) {
    if (isAwsError(error, 'ResourceNotFoundException')) return undefined;
    if (isOfWrongClass(error)) return wrongLogClass(logGroupName);
    throw error;
  }
}

function endpointVerdict(described: Cluster, { aws }: Config, located: Located): Verdict {
  const lack = endpointLack(described);
  const hasNetwork = aws.networks.some((network) =>
    (['region', 'account'] as const).every((field) => {
      const own = network[field] ?? aws[field];
      return !own || !located[field] || own === located[field];
    }),
  );
  if (!lack || !hasNetwork) return verdictOn(lack, 'Its endpoint is public.', located);
  return skipped(`${lack.problem} Whether aws.networks reaches it shows only once it is deployed.`);
}

function clusterChecks(config: Config, located: Located): Check[] {
  const { name, region } = located;
  const options = { ...clientOptions, region };
  let described: Promise<Cluster> | undefined;
  async function describe(): Promise<Cluster> {
    const { cluster = {} } = await new EKSClient(options).send(
      new DescribeClusterCommand({ name }),
    );
    const account = cluster.arn?.split(':')[4];
    if (located.account && account !== located.account)
      throw new Error(`the cluster is configured in ${located.account}, not in ${account ?? ''}`);
    return cluster;
  }
  const about = (check: string, judge: (cluster: Cluster) => Verdict): Check =>
    awsCheck(check, 'eks:DescribeCluster', async () => judge(await (described ??= describe())));

  async function subscription(): Promise<Verdict> {
    const logGroupName = auditLogGroup(name);
    const found = await filtersOf(logGroupName, region);
    if (!found) return skipped(`${logGroupName} does not exist yet. Audit logging creates it.`);
    if (!Array.isArray(found)) return verdictOn(found, '', located);
    const others = found
      .map(({ filterName = '' }) => filterName)
      .filter((filter) => filter !== prefixOf(config.name));
    if (others.length < filtersPerGroup) return ok(`${logGroupName} has room for a filter.`);
    const { problem } = noFreeSubscription(logGroupName);
    return failed(
      problem,
      `Delete one of ${others.join(', ')} with aws logs delete-subscription-filter.`,
    );
  }

  function egress({ resourcesVpcConfig }: Cluster): Verdict {
    return resourcesVpcConfig?.controlPlaneEgressMode === 'CUSTOMER_ROUTED'
      ? skipped(
          "The API server calls out through your VPC. Give it a route to API Gateway's public endpoint, and run doctor after the deployment.",
        )
      : ok('EKS routes its calls to the webhook.');
  }

  const logging = about('audit logging', (one) =>
    verdictOn(auditLogLack(one), 'EKS writes the audit log.', located),
  );
  return [
    about('version', (one) =>
      verdictOn(versionLack(one), `It runs ${one.version ?? ''}.`, located),
    ),
    about('access', (one) => verdictOn(accessModeLack(one), 'It takes access entries.', located)),
    ...(config.aws.audit ? [logging] : []),
    about('endpoint', (one) => endpointVerdict(one, config, located)),
    ...(config.aws.audit
      ? [awsCheck('subscription', 'logs:DescribeSubscriptionFilters', subscription)]
      : []),
    ...(hasAdmission(config) ? [about('webhook', egress)] : []),
  ];
}

function concurrencyCheck(config: Config, region?: string): Check {
  return awsCheck('concurrency', 'lambda:GetAccountSettings', async () => {
    const lambda = new LambdaClient({ ...clientOptions, region });
    const { AccountLimit } = await lambda.send(new GetAccountSettingsCommand());
    const free = AccountLimit?.UnreservedConcurrentExecutions ?? 0;
    const workers = config.chores.length + (isFleet(config) ? 2 : 1);
    const needed = workers * config.aws.concurrency + spareConcurrency;
    const message = `Lambda runs ${free} at once${region ? ` in ${region}` : ''}, and the stack may need ${needed}.`;
    if (free >= needed) return ok(message);
    const reserved = (AccountLimit?.ConcurrentExecutions ?? free) - free;
    const quota = ['--service-code', 'lambda', '--quota-code', 'L-B99A9384'];
    const value = ['--desired-value', String(Math.max(1000, reserved + needed))];
    const where = region ? ['--region', region] : [];
    return failed(
      message,
      shellCommand([
        'aws',
        'service-quotas',
        'request-service-quota-increase',
        ...quota,
        ...value,
        ...where,
      ]),
    );
  });
}

async function taggedIn(config: Config, region?: string): Promise<Located[]> {
  const client = new EKSClient({ ...clientOptions, region });
  const names: string[] = [];
  for await (const { clusters = [] } of paginateListClusters({ client }, {}))
    names.push(...clusters);
  const tagged = await pMap(
    names.filter((name) => !listedAs(config, name)),
    async (name) => {
      const { cluster } = await client.send(new DescribeClusterCommand({ name }));
      return hasTags(config, cluster?.tags) ? [{ name, region }] : [];
    },
    { concurrency: 4 },
  );
  return tagged.flat();
}

/** For one cluster, or for all that the configuration lists or its tags select. */
export async function preflightChecks(
  config: Config,
  flags: { cluster?: string; region?: string },
): Promise<Check[]> {
  const home = flags.region ?? config.aws.region;
  const names = flags.cluster ? [flags.cluster] : config.clusters.map(({ name }) => name);
  const clusters = names.map((name): Located => {
    const { region = home, account = config.aws.account } = listedAs(config, name) ?? {};
    return { name, account, region: flags.cluster ? (flags.region ?? region) : region };
  });
  const regions = new Set(clusters.map(({ region }) => region));
  const searches: Check[] = [];
  if (config.aws.discover && !flags.cluster) {
    if (home || regions.size === 0) regions.add(home);
    for (const region of regions) {
      const search = taggedIn(config, region);
      clusters.push(...(await search.catch(() => [])));
      searches.push(
        awsCheck('tags', 'eks:ListClusters and DescribeCluster', async () => {
          const { length } = await search;
          return (length > 0 ? ok : skipped)(
            `The tags select ${counted(length, 'cluster')} in ${region ?? 'your region'}.`,
          );
        }),
      );
    }
  }
  if (regions.size === 0) {
    const verdict = failed('The configuration names no cluster.', 'Set clusters or aws.discover.');
    return [{ name: 'clusters', needs: '', run: () => Promise.resolve(verdict) }];
  }
  return [
    ...searches,
    ...clusters
      .filter(({ name }) => !listedAs(config, name)?.external)
      .flatMap((one) =>
        clusterChecks(config, one).map((check) => ({ ...check, cluster: one.name })),
      ),
    ...[...regions].map((region) => concurrencyCheck(config, region)),
  ];
}
