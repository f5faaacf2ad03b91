import { CloudFormationClient, DescribeStacksCommand } from '@aws-sdk/client-cloudformation';
import { patientOptions } from '../shared/aws/clients/options.ts';
import { settings } from './settings.ts';

const stacks = new CloudFormationClient(patientOptions);

async function statusMatches(pattern: RegExp): Promise<boolean> {
  const command = new DescribeStacksCommand({ StackName: settings().stackId });
  return pattern.test((await stacks.send(command)).Stacks?.[0]?.StackStatus ?? '');
}

/** A Create or a scheduled run may get its turn only after the stack's Delete has had its own. */
export const isStackGoing = (): Promise<boolean> => statusMatches(/^(?:DELETE|ROLLBACK)_/);

/** Also once it is complete, for a scheduled run finishes what the rollback had to skip. */
export const isRollback = (): Promise<boolean> => statusMatches(/ROLLBACK_/);
