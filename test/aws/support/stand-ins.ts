// The calls that moto cannot answer: it subscribes only a function that it runs itself, and knows
// neither the stack nor the functions' metrics.
import { arn } from './template.ts';

const failure = (type, message = type) => ({ status: 400, type, body: { __type: type, message } });

/** By IAM action. `world` holds what a test may change. */
export function standIns(eks, world) {
  const onGroup = (answer) => (input) => ({
    resource: arn('logs', `log-group:${input.logGroupName}:log-stream:`),
    answer() {
      const { filters, logClass } = eks.clusters.get(input.logGroupName.split('/')[3]) ?? {};
      if (logClass === 'INFREQUENT_ACCESS')
        return failure(
          'ValidationException',
          'This operation is only supported on the Standard log class.',
        );
      return filters
        ? (answer(filters, input) ?? { body: {} })
        : failure('ResourceNotFoundException');
    },
  });
  return {
    'logs:DescribeSubscriptionFilters': onGroup((filters) => ({
      body: { subscriptionFilters: [...filters.values()] },
    })),
    'logs:PutSubscriptionFilter': onGroup((filters, input) => {
      if (filters.size >= 5 && !filters.has(input.filterName))
        return failure('LimitExceededException');
      filters.set(input.filterName, input);
    }),
    'logs:DeleteSubscriptionFilter': onGroup((filters, { filterName }) =>
      filters.delete(filterName) ? undefined : failure('ResourceNotFoundException'),
    ),
    'cloudformation:DescribeStacks': ({ StackName }) => ({
      resource: StackName,
      answer: () => ({
        body: `<DescribeStacksResponse><DescribeStacksResult><Stacks><member><StackStatus>${world.stackStatus}</StackStatus></member></Stacks></DescribeStacksResult></DescribeStacksResponse>`,
      }),
    }),
    'cloudwatch:GetMetricData': ({ MetricDataQueries }) => ({
      resource: '*',
      answer: () => ({
        body: {
          MetricDataResults: MetricDataQueries.map(({ Id, Label, MetricStat }) => {
            const { Value } = MetricStat.Metric.Dimensions.find(({ Name }) => Name === 'cluster');
            return { Id, Label, Values: world.heardFrom.includes(Value) ? [1] : [] };
          }),
        },
      }),
    }),
    'lambda:GetAccountSettings': () => ({
      answer: () => ({
        body: { AccountLimit: { UnreservedConcurrentExecutions: world.concurrency } },
      }),
    }),
  };
}
