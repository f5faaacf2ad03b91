import { createHash } from 'node:crypto';
import { CustomResource, Duration, Stack } from 'aws-cdk-lib/core';
import type { HttpApi } from 'aws-cdk-lib/aws-apigatewayv2';
import type { IConstruct } from 'constructs';
import { userOf } from '../../events/names.ts';
import type { Settings } from '../../functions/install/index.ts';
import {
  admissionKeySecret,
  discoveredPlaceholder,
  installerUser,
  tokenSecret,
} from '../../functions/shared/aws/names.ts';
import { allowInClusters, enrolmentArns } from './access.ts';
import { addSubscriptions } from './audit.ts';
import type { Backbone } from './bus.ts';
import { addFunction, allow, joinNetwork, type Deployed } from './function.ts';
import { packagedManifests } from './layer.ts';
import { addSchedule } from './schedule.ts';
import {
  acknowledge,
  arnOf,
  eksClusters,
  installedClusters,
  secretArn,
  type Site,
} from './site.ts';
import type { Worker } from './worker.ts';

/** What a cluster is connected to. */
export interface Enrollees {
  /** The functions that call API servers. */
  users: Deployed[];
  forwarder?: Deployed;
  sweep: Worker;
  admission?: { api: HttpApi; admit: Deployed };
}

/** How soon a tag, or a change by hand, is noticed. */
const runMinutes = 5;

/** It can make itself cluster-admin where it installs, and give the functions only their own users. */
function grantEntries(site: Site, deployed: Deployed, users: Deployed[]): void {
  const { config, scope } = site;
  const entryOfRole = (name: string): string =>
    arnOf(site, 'eks', `access-entry/*/role/${Stack.of(scope).account}/${name}/*`);
  const entryOf = ({ role }: Deployed): string => entryOfRole(role.roleName);
  const onlyFor = (owners: Deployed[], usernames: string[]): Record<string, object> => ({
    StringEquals: {
      'eks:principalArn': owners.map(({ role }) => role.roleArn),
      'eks:username': usernames,
    },
    // No group that has rights. Unlike `Null`, this holds for an empty list as for an absent one.
    'ForAllValues:StringEquals': { 'eks:kubernetesGroups': installerUser },
  });
  const create = ['eks:CreateAccessEntry'];
  const all = eksClusters(config);
  const names = users.map(({ name }) => userOf(name));
  // Only a description shows a cluster's tags. To be refused one would set off security alerts.
  const described = config.aws.discover ? ['*'] : all.map(({ name }) => name);
  allow(
    deployed,
    ['eks:DescribeCluster'],
    described.map((name) => arnOf(site, 'eks', `cluster/${name}`)),
  );
  allowInClusters(site, deployed, ['eks:ListAccessEntries'], all);
  allowInClusters(site, deployed, create, all, onlyFor(users, names));
  allowInClusters(
    site,
    deployed,
    create,
    installedClusters(config),
    onlyFor([deployed], [installerUser]),
  );
  // These reach only entries that exist, and must outlast the tags.
  allow(deployed, ['eks:DeleteAccessEntry'], [deployed, ...users].map(entryOf));
  // The template no longer knows the role of a chore that was dropped.
  allow(deployed, ['eks:DeleteAccessEntry'], [entryOfRole('*')], {
    StringLike: { 'eks:username': userOf('*') },
  });
  allow(
    deployed,
    [
      'eks:AssociateAccessPolicy',
      'eks:DisassociateAccessPolicy',
      'eks:ListAssociatedAccessPolicies',
    ],
    [entryOf(deployed)],
  );
}

function grant(site: Site, deployed: Deployed, { bus }: Backbone, enrollees: Enrollees): void {
  const { name, aws } = site.config;
  joinNetwork(site, deployed);
  grantEntries(site, deployed, enrollees.users);
  allow(
    deployed,
    ['ssm:GetParameter', 'ssm:GetParametersByPath', 'ssm:PutParameter', 'ssm:DeleteParameter'],
    enrolmentArns(site),
  );
  allow(deployed, ['events:PutEvents'], [bus.eventBusArn]);
  allow(deployed, ['sqs:SendMessage'], [enrollees.sweep.queue.queueArn]);
  allow(deployed, ['cloudformation:DescribeStacks'], [Stack.of(site.scope).stackId]);
  if (aws.discover) allow(deployed, ['eks:ListClusters'], ['*']);
  if (aws.discover && aws.audit) allow(deployed, ['cloudwatch:GetMetricData'], ['*']);
  if (enrollees.admission) {
    const secrets = [tokenSecret(name, '*', 'admission'), admissionKeySecret(name)];
    allow(
      deployed,
      ['secretsmanager:GetSecretValue'],
      secrets.map((secret) => secretArn(site, secret)),
    );
  }
  acknowledge(
    deployed.role,
    'IAM5',
    "The wildcards cover this installation's own entries, tokens and records, tagged clusters, and the reads by which it discovers them.",
  );
}

/**
 * `install`, which enrols clusters on a schedule. A custom resource has it enrol each listed cluster
 * during the deployment, and take clusters out with the stack. Returns those resources too.
 */
export function addInstaller(
  site: Site,
  backbone: Backbone,
  enrollees: Enrollees,
): Deployed & { resources: IConstruct[] } {
  const { config } = site;
  const { users, forwarder, admission } = enrollees;
  const stack = Stack.of(site.scope);
  const deployed = addFunction(site, 'install', { timeout: Duration.minutes(14) });
  grant(site, deployed, backbone, enrollees);
  const settings: Settings = {
    stackId: stack.stackId,
    roleArn: deployed.role.roleArn,
    roleArns: Object.fromEntries(users.map(({ name, role }) => [userOf(name), role.roleArn])),
    forwarderArn: forwarder?.lambda.functionArn,
    admissionEndpoint: admission?.api.apiEndpoint,
    isInVpc: site.network !== undefined,
  };
  deployed.lambda.addEnvironment('KUBETENDER_ENROLMENT', stack.toJsonString(settings));

  const subscriptions = forwarder && addSubscriptions(site, deployed, forwarder);
  const names = eksClusters(config).map(({ name }) => name);
  if (config.aws.discover) names.push(discoveredPlaceholder);
  const resources = names.map((name) => {
    const resource = new CustomResource(deployed.scope, `Manifests-${name}`, {
      resourceType: 'Custom::KubetenderManifests',
      serviceToken: deployed.lambda.functionArn,
      serviceTimeout: Duration.minutes(15),
      properties: {
        Installation: config.name,
        Cluster: name,
        Recorded: 'true',
        // These only make CloudFormation notice a change. The manifests travel in the layer.
        Audit: String(config.aws.audit),
        AdmissionEndpoint: admission?.api.apiEndpoint,
        Digest: createHash('sha256').update(packagedManifests(config, name)).digest('hex'),
      },
    });
    if (subscriptions) resource.node.addDependency(subscriptions);
    if (admission)
      resource.node.addDependency(admission.admit.scope.node.findChild(`Token-${name}`));
    return resource;
  });
  // The schedule thus goes first when the stack is deleted.
  addSchedule(deployed, runMinutes, backbone.deadLetters['dead-events']).node.addDependency(
    ...resources,
  );
  return { ...deployed, resources };
}
