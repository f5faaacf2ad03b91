import { Stack, Token } from 'aws-cdk-lib/core';
import type { Alarm } from 'aws-cdk-lib/aws-cloudwatch';
import { SnsAction } from 'aws-cdk-lib/aws-cloudwatch-actions';
import type { IEventBus } from 'aws-cdk-lib/aws-events';
import type { IFunction } from 'aws-cdk-lib/aws-lambda';
import type { ITopic } from 'aws-cdk-lib/aws-sns';
import { Construct } from 'constructs';
import { parseConfig, type ConfigInput } from '../../events/config/config.ts';
import { hasForwarder, isFleet } from '../../functions/shared/aws/membership.ts';
import { choresOf } from '../../functions/sweep/index.ts';
import { hasAdmission } from '../cluster/access.ts';
import { addAlarms } from './alarms.ts';
import { addAdmit, addApi, addReceiver } from './api.ts';
import { addForwarder } from './audit.ts';
import { applyBoundary } from './boundary.ts';
import { addBackbone } from './bus.ts';
import { addChore, addDispatcher, orderUpgrade } from './chores.ts';
import { addDashboard } from './dashboard.ts';
import { addForwarding } from './forwarding.ts';
import { addInstaller } from './installer.ts';
import { addLayer } from './layer.ts';
import { addNotifications } from './notifications.ts';
import { checkDeployable, networkIn, type Place } from './places.ts';
import { eksClusters, externalClusters, packagedBundles, type Network, type Site } from './site.ts';
import { addSweep, scheduleSweeps } from './sweep.ts';

/** The configuration, as in `cdk.json`. It goes into a file, so its values cannot be CDK tokens. */
export interface KubetenderProps extends ConfigInput {
  /** Replaces `aws.networks`, and may hold tokens, such as the subnets of a VPC in the same app. */
  network?: Network;
  /** The folder that `buildFunctions` wrote. By default, the bundles in the package. */
  bundles?: string;
}

function placeOf(scope: Construct): Place {
  const { account, region } = Stack.of(scope);
  return {
    account: Token.isUnresolved(account) ? undefined : account,
    region: Token.isUnresolved(region) ? undefined : region,
  };
}

/** One installation, for clusters in the stack's own account and region. */
export class Kubetender extends Construct {
  /** Carries `Action Taken` and `Finding Raised`, for rules of your own. */
  readonly bus: IEventBus;
  /** Exists if `aws.notifications` is set. */
  readonly topic?: ITopic;
  /** Where API servers send audit events and admission requests, if any do. */
  readonly endpoint?: string;
  readonly alarms: Alarm[];
  /** By name, such as `pin-images`. */
  readonly functions: ReadonlyMap<string, IFunction>;

  constructor(scope: Construct, id: string, { network, bundles, ...input }: KubetenderProps) {
    super(scope, id);
    const config = parseConfig(input);
    checkDeployable(config, placeOf(this));
    const site: Site = {
      scope: this,
      config,
      bundles: bundles ?? packagedBundles,
      layer: addLayer(this, config),
      network: network ?? networkIn(config, placeOf(this)),
    };

    applyBoundary(site);
    const backbone = addBackbone(site);
    const chores = choresOf(config).map((chore) => addChore(site, backbone, chore));
    const dispatcher = isFleet(config) ? addDispatcher(site, backbone, chores) : undefined;
    const hasEks = eksClusters(config).length > 0 || config.aws.discover !== undefined;
    const forwarder = hasForwarder(config) ? addForwarder(site, backbone) : undefined;

    const audited = config.aws.audit ? externalClusters(config) : [];
    const api = audited.length > 0 || hasAdmission(config) ? addApi(site) : undefined;
    const receiver =
      api && audited.length > 0 ? addReceiver(site, api, backbone, audited) : undefined;
    const admission = api && hasAdmission(config) ? { api, admit: addAdmit(site, api) } : undefined;

    const sweep = addSweep(site, backbone, dispatcher);
    const users = [...chores, sweep, ...(admission ? [admission.admit] : [])];
    const installer = hasEks
      ? addInstaller(site, backbone, { users, forwarder, sweep, admission })
      : undefined;
    orderUpgrade(chores, installer?.resources ?? []);
    scheduleSweeps(site, backbone, sweep, installer?.resources ?? []);

    const { notifications, forwardTo } = config.aws;
    if (forwardTo) addForwarding(site, backbone, forwardTo);
    const notifier = notifications && addNotifications(site, backbone, notifications);
    const functions = [
      forwarder,
      receiver,
      sweep,
      dispatcher,
      ...chores,
      admission?.admit,
      installer,
      notifier,
    ].filter((deployed) => deployed !== undefined);
    const watched = { backbone, chores, dispatcher, sweep, installer, functions };
    this.alarms = addAlarms(site, watched);
    if (notifier) {
      for (const alarm of this.alarms) alarm.addAlarmAction(new SnsAction(notifier.topic));
    }
    addDashboard(site, watched, this.alarms);

    this.bus = backbone.bus;
    this.endpoint = api?.apiEndpoint;
    this.topic = notifier?.topic;
    this.functions = new Map(functions.map(({ name, lambda }) => [name, lambda]));
  }
}
