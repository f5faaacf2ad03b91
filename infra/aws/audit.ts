import { CustomResource, Duration, Stack } from 'aws-cdk-lib/core';
import { ManagedPolicy, PolicyStatement } from 'aws-cdk-lib/aws-iam';
import { CfnPermission } from 'aws-cdk-lib/aws-lambda';
import { auditLogGroup, subscriptionsPlaceholder } from '../../functions/shared/aws/names.ts';
import type { Backbone } from './bus.ts';
import { addFunction, allow, type Deployed } from './function.ts';
import { acknowledge, arnOf, eksClusters, type Site } from './site.ts';

/** `forward-audit`, which `install` subscribes to each EKS cluster's log group. */
export function addForwarder(site: Site, { bus, deadLetters }: Backbone): Deployed {
  const deployed = addFunction(site, 'forward-audit', {
    timeout: Duration.minutes(1),
    deadLetterQueue: deadLetters['dead-audit'],
  });
  allow(deployed, ['events:PutEvents'], [bus.eventBusArn]);
  // One statement for all: a function's policy holds 20 KB.
  new CfnPermission(deployed.scope, 'Permission', {
    action: 'lambda:InvokeFunction',
    functionName: deployed.lambda.functionArn,
    principal: 'logs.amazonaws.com',
    sourceAccount: Stack.of(site.scope).account,
    sourceArn: arnOf(site, 'logs', `log-group:${auditLogGroup('*')}:*`),
  });
  return deployed;
}

/**
 * Lets `install` subscribe the forwarder. The rights are a policy apart, because a deployment that
 * turns `aws.audit` off deletes that only after the returned resource, whose Delete unsubscribes.
 */
export function addSubscriptions(
  site: Site,
  installer: Deployed,
  forwarder: Deployed,
): CustomResource {
  const { config } = site;
  const groupOf = (name: string): string =>
    arnOf(site, 'logs', `log-group:${auditLogGroup(name)}:*`);
  const listed = eksClusters(config).map(({ name }) => name);
  // Not inline: a role's inline policies share 10 KB, which the CDK may fill with its own.
  const policy = new ManagedPolicy(installer.scope, 'SubscriptionRights', {
    roles: [installer.role],
    statements: [
      new PolicyStatement({
        actions: ['logs:PutSubscriptionFilter'],
        resources: (config.aws.discover ? ['*'] : listed).map(groupOf),
      }),
      new PolicyStatement({
        actions: ['logs:DescribeSubscriptionFilters', 'logs:DeleteSubscriptionFilter'],
        resources: [groupOf('*')],
      }),
    ],
  });
  acknowledge(
    policy,
    'IAM5',
    "A log group has none of its cluster's tags, and outlives its listing.",
  );
  const resource = new CustomResource(installer.scope, 'Subscriptions', {
    resourceType: 'Custom::KubetenderSubscriptions',
    serviceToken: installer.lambda.functionArn,
    serviceTimeout: Duration.minutes(15),
    properties: {
      Installation: config.name,
      Cluster: subscriptionsPlaceholder,
      Clusters: listed,
      Recorded: 'true',
    },
  });
  resource.node.addDependency(policy, forwarder.scope.node.findChild('Permission'));
  return resource;
}
