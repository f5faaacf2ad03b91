import { lambdaPlatform } from '../shared/aws/platform.ts';
import { choreHandler } from '../shared/runtime/chore-handler.ts';
import { protectObjects } from './chore.ts';

export const handler = choreHandler(protectObjects, lambdaPlatform(protectObjects.name));
