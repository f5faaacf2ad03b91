import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { RemovalPolicy, Stack } from 'aws-cdk-lib/core';
import { Effect, PolicyStatement, Role, ServicePrincipal } from 'aws-cdk-lib/aws-iam';
import * as lambda from 'aws-cdk-lib/aws-lambda';
import { LogGroup, RetentionDays } from 'aws-cdk-lib/aws-logs';
import { Construct } from 'constructs';
import { logGroupName, resourceName } from '../../functions/shared/aws/names.ts';
import { layerPath } from './layer.ts';
import { nodeOptions } from './node-options.ts';
import { acknowledge, arnOf, type Site } from './site.ts';

export interface Deployed {
  name: string;
  /** Holds all that belongs to this function. */
  scope: Construct;
  role: Role;
  lambda: lambda.Function;
  logs: LogGroup;
}

type FunctionOptions = Pick<
  lambda.FunctionOptions,
  'timeout' | 'deadLetterQueue' | 'recursiveLoop' | 'retryAttempts'
>;

export function addLogGroup({ config }: Site, scope: Construct, name: string): LogGroup {
  return new LogGroup(scope, 'Logs', {
    logGroupName: name,
    retention: Object.values(RetentionDays).find(
      (days): days is RetentionDays => Number(days) === config.aws.logRetentionDays,
    ),
    removalPolicy: RemovalPolicy.DESTROY,
  });
}

export function allow(
  { role }: Pick<Deployed, 'role'>,
  actions: string[],
  resources: string[],
  conditions?: Record<string, unknown>,
): void {
  if (resources.length > 0)
    role.addToPolicy(new PolicyStatement({ actions, resources, conditions }));
}

export function resourceOf({ node }: lambda.Function): lambda.CfnFunction {
  if (node.defaultChild instanceof lambda.CfnFunction) return node.defaultChild;
  throw new Error(`${node.path} has no CloudFormation resource`);
}

/** A function with a role of its own, which may so far only write its log. */
export function addFunction(site: Site, name: string, options: FunctionOptions): Deployed {
  const bundle = join(site.bundles, name, 'lambda');
  if (!existsSync(bundle)) throw new Error(`There is no bundle at ${bundle}. Run npm run build.`);
  const scope = new Construct(site.scope, name);
  const logs = addLogGroup(site, scope, logGroupName(site.config.name, name));
  const role = new Role(scope, 'Role', { assumedBy: new ServicePrincipal('lambda.amazonaws.com') });
  logs.grantWrite(role);
  const { region, account, urlSuffix } = Stack.of(scope);
  const created = new lambda.Function(scope, 'Function', {
    functionName: resourceName(site.config.name, name),
    runtime: lambda.Runtime.NODEJS_24_X,
    architecture: lambda.Architecture.ARM_64,
    // Functions aim to stay under 256 MB. The rest buys CPU, which comes in proportion.
    memorySize: 512,
    code: lambda.Code.fromAsset(bundle),
    handler: 'handler.handler',
    layers: [site.layer],
    environment: {
      KUBETENDER_FILES: layerPath,
      KUBETENDER_QUEUES: `https://sqs.${region}.${urlSuffix}/${account}`,
      NODE_OPTIONS: nodeOptions,
    },
    role,
    logGroup: logs,
    ...options,
  });
  // The CDK makes each function depend on its role, which cfn-lint calls redundant.
  resourceOf(created).addMetadata('cfn-lint', { config: { ignore_checks: ['W3005'] } });
  acknowledge(created, 'L1', 'The bundles are built and tested for Node 24.');
  return { name, scope, role, lambda: created, logs };
}

/** Puts a function that calls API servers into the VPC, if there is one. */
export function joinNetwork(site: Site, deployed: Deployed): void {
  if (!site.network) return;
  const { subnetIds, securityGroupIds } = site.network;
  resourceOf(deployed.lambda).vpcConfig = { subnetIds, securityGroupIds };
  const actions = [
    'ec2:CreateNetworkInterface',
    'ec2:DescribeNetworkInterfaces',
    'ec2:DescribeSubnets',
    'ec2:DeleteNetworkInterface',
    'ec2:AssignPrivateIpAddresses',
    'ec2:UnassignPrivateIpAddresses',
  ];
  allow(deployed, actions, ['*']);
  // The key is set only on calls from the function's code, so Lambda itself keeps these rights.
  const own = arnOf(site, 'lambda', `function:${resourceName(site.config.name, deployed.name)}`);
  deployed.role.addToPolicy(
    new PolicyStatement({
      effect: Effect.DENY,
      actions,
      resources: ['*'],
      conditions: { ArnEquals: { 'lambda:SourceFunctionArn': own } },
    }),
  );
  acknowledge(
    deployed.role,
    'IAM5[Resource::*]',
    "Lambda manages network interfaces only with these rights on '*'. The code is denied them.",
  );
}
