import { lambdaPlatform } from '../shared/aws/platform.ts';
import { recountingHandler } from '../shared/aws/recount.ts';
import { protectClaims } from './chore.ts';

export const handler = recountingHandler(protectClaims, lambdaPlatform(protectClaims.name));
