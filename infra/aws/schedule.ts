import { Stack } from 'aws-cdk-lib/core';
import { Role, ServicePrincipal } from 'aws-cdk-lib/aws-iam';
import { CfnSchedule } from 'aws-cdk-lib/aws-scheduler';
import type { IQueue } from 'aws-cdk-lib/aws-sqs';
import { allow, type Deployed } from './function.ts';

/** Invokes a function with `{"fleet": true}`, at once and then every so many minutes. */
export function addSchedule(
  deployed: Pick<Deployed, 'scope' | 'name' | 'lambda'>,
  minutes: number,
  { queueArn }: IQueue,
  more: object = {},
): CfnSchedule {
  const role = new Role(deployed.scope, 'SchedulerRole', {
    assumedBy: new ServicePrincipal('scheduler.amazonaws.com', {
      conditions: { StringEquals: { 'aws:SourceAccount': Stack.of(deployed.scope).account } },
    }),
  });
  allow({ role }, ['lambda:InvokeFunction'], [deployed.lambda.functionArn]);
  allow({ role }, ['sqs:SendMessage'], [queueArn]);
  const schedule = new CfnSchedule(deployed.scope, 'Schedule', {
    description: `Runs ${deployed.name}`,
    scheduleExpression: `rate(${minutes} ${minutes === 1 ? 'minute' : 'minutes'})`,
    flexibleTimeWindow: { mode: 'OFF' },
    target: {
      arn: deployed.lambda.functionArn,
      roleArn: role.roleArn,
      input: JSON.stringify({ fleet: true, ...more }),
      deadLetterConfig: { arn: queueArn },
    },
  });
  schedule.node.addDependency(role.node.findChild('DefaultPolicy'));
  return schedule;
}
