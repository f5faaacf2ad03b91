import { CfnOutput, Stack } from 'aws-cdk-lib/core';
import { Dashboard, LogQueryWidget, type Alarm } from 'aws-cdk-lib/aws-cloudwatch';
import { SnsAction } from 'aws-cdk-lib/aws-cloudwatch-actions';
import { CfnEventBusPolicy, type IEventBus } from 'aws-cdk-lib/aws-events';
import { PolicyStatement, ServicePrincipal } from 'aws-cdk-lib/aws-iam';
import { ResourcePolicy, type LogGroup } from 'aws-cdk-lib/aws-logs';
import type { ITopic } from 'aws-cdk-lib/aws-sns';
import { Construct } from 'constructs';
import { ConfigError, parseConfig, type ConfigInput } from '../../events/config/config.ts';
import { prefixOf, resourceName } from '../../functions/shared/aws/names.ts';
import { deadLetterAlarm, notificationsAlarm } from './alarms.ts';
import { applyBoundary } from './boundary.ts';
import { addBus, addRule, outcomePattern, type Bus } from './bus.ts';
import { addLogGroup } from './function.ts';
import { addLayer } from './layer.ts';
import { addNotifications } from './notifications.ts';
import { arnOf, packagedBundles, type Site } from './site.ts';

type Aws = NonNullable<ConfigInput['aws']>;

export interface KubetenderHubProps extends Pick<
  Aws,
  'notifications' | 'logRetentionDays' | 'archiveDays' | 'permissionsBoundary'
> {
  /** The bus is `kubetender-NAME`. By default `hub`. */
  name?: string;
  /** Lets every account of this organization send. The hub's own account always may. */
  organizationId?: string;
  /** Lets these accounts send. */
  accounts?: string[];
  /** The folder that `buildFunctions` wrote. By default, the bundles in the package. */
  bundles?: string;
}

function admitSenders(site: Site, { bus }: Bus, props: KubetenderHubProps): void {
  const { organizationId, accounts = [] } = props;
  function admit(id: string, key: string, value: string | string[]): void {
    new CfnEventBusPolicy(site.scope, id, {
      eventBusName: bus.eventBusName,
      // CloudFormation wants it unique among all the buses of the account and region.
      statementId: resourceName(site.config.name, id),
      statement: {
        Effect: 'Allow',
        Principal: '*',
        Action: 'events:PutEvents',
        Resource: bus.eventBusArn,
        Condition: { StringEquals: { [key]: value } },
      },
    });
  }
  if (organizationId !== undefined && !/^o-[a-z0-9]{10,32}$|^\$\{Token/.test(organizationId))
    throw new ConfigError('Cannot use the hub:\n  organizationId: expected o-…');
  if (accounts.some((account) => !/^\d{12}$|^\$\{Token/.test(account)))
    throw new ConfigError('Cannot use the hub:\n  accounts: expected twelve digits each');
  if (organizationId) admit('Organization', 'aws:PrincipalOrgID', organizationId);
  if (accounts.length > 0) admit('Accounts', 'aws:PrincipalAccount', accounts);
}

/** Without the CDK's own target, which would bring a custom resource and its function. */
function addOutcomeLog(site: Site, bus: Bus): LogGroup {
  const name = `/aws/events/${prefixOf(site.config.name)}`;
  const logs = addLogGroup(site, site.scope, name);
  const services = ['events.amazonaws.com', 'delivery.logs.amazonaws.com'];
  const statement = new PolicyStatement({
    principals: services.map((service) => new ServicePrincipal(service)),
    actions: ['logs:CreateLogStream', 'logs:PutLogEvents'],
    resources: [logs.logGroupArn],
  });
  new ResourcePolicy(site.scope, 'LogPolicy', {
    resourcePolicyName: prefixOf(site.config.name),
    policyStatements: [statement],
  });
  const target = {
    arn: arnOf(site, 'logs', `log-group:${logs.logGroupName}`),
    deadLetterConfig: { arn: bus.undelivered.queueArn },
  };
  addRule(site.scope, 'Outcomes', bus, outcomePattern, { bind: () => target });
  return logs;
}

function addDashboard({ scope, config }: Site, { logGroupName }: LogGroup): void {
  const by = 'by account, region, detail.cluster';
  const table = (title: string, ...queryLines: string[]): LogQueryWidget =>
    new LogQueryWidget({ title, logGroupNames: [logGroupName], queryLines, width: 12 });
  const isFinding = 'filter `detail-type` = "Finding Raised"';
  const isAction = 'filter `detail-type` = "Action Taken"';
  const count = (fields: string): string[] => [
    `stats count(*) as times ${by}, ${fields}`,
    'sort times desc',
  ];
  new Dashboard(scope, 'Dashboard', {
    dashboardName: resourceName(config.name, Stack.of(scope).region),
    widgets: [
      [
        table('Findings by cluster', isFinding, ...count('detail.severity, detail.reason')),
        table('Actions by cluster', isAction, ...count('detail.reason')),
      ],
      [
        table(
          'Storage protected, quarantined and reclaimed in this period, in GiB',
          `${isAction} and ispresent(detail.details.gib)`,
          `stats sum(detail.details.gib) as gib ${by}, detail.reason`,
        ),
        table(
          'Latest findings',
          isFinding,
          'fields @timestamp, detail.cluster, detail.reason, detail.message',
          'sort @timestamp desc',
          'limit 50',
        ),
      ],
    ],
  });
}

/** The bus that installations name in `aws.forwardTo`, with notifications and a dashboard. */
export class KubetenderHub extends Construct {
  readonly bus: IEventBus;
  /** Exists if `notifications` is set. */
  readonly topic?: ITopic;
  readonly alarms: Alarm[];

  constructor(scope: Construct, id: string, props: KubetenderHubProps = {}) {
    super(scope, id);
    const { name = 'hub', bundles = packagedBundles, organizationId, accounts, ...aws } = props;
    const config = parseConfig({ name, aws }, "the hub's properties");
    const site: Site = { scope: this, config, bundles, layer: addLayer(this, config) };
    applyBoundary(site);
    const bus = addBus(site);
    admitSenders(site, bus, { organizationId, accounts });
    addDashboard(site, addOutcomeLog(site, bus));
    const { notifications } = config.aws;
    this.bus = bus.bus;
    this.topic = notifications && addNotifications(site, bus, notifications).topic;
    this.alarms = [deadLetterAlarm(site, 'dead-events', bus.deadEvents)];
    if (this.topic) {
      this.alarms.push(notificationsAlarm(site));
      for (const alarm of this.alarms) alarm.addAlarmAction(new SnsAction(this.topic));
    }
    new CfnOutput(this, 'BusArn', { description: 'For aws.forwardTo', value: bus.bus.eventBusArn });
  }
}
