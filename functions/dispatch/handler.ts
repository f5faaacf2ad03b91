import { second } from '../../events/duration.ts';
import { readUnreachable } from '../shared/aws/clients/unreachable.ts';
import { installedConfig } from '../shared/aws/environment.ts';
import { enqueue } from '../shared/aws/platform.ts';
import { createLog } from '../shared/aws/telemetry.ts';
import { remember } from '../shared/images/remember.ts';
import { dispatchHandler } from './dispatch.ts';

const unreachable = remember(30 * second, readUnreachable);

export const handler = dispatchHandler({
  log: createLog('dispatch'),
  chores: () => installedConfig().chores,
  unreachable: () => unreachable('all'),
  enqueue,
});
