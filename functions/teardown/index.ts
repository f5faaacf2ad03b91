// What infra/ may use of this function.
export { brakeWords, unbrake } from './brakes.ts';
export { teardownTask } from './chore.ts';
export { claimsOf, fateWithSet, goesWithSet, heldClaims } from './claims.ts';
export { recall } from './decide.ts';
export { claimsAtStake, stopOrder } from './namespace/decide.ts';
export type { NamespaceView } from './namespace/view.ts';
export {
  activeStop,
  hasFinalizer,
  mayShowStaleRequest,
  ownRecord,
  teardownRecord,
} from './record.ts';
export { isPermanent, type Order } from './request.ts';
export { protectsClaims, type View } from './view.ts';
