// What infra/ may use of this function.
export { brakeWords, unbrake } from './brakes.ts';
export { claimsOf, fateWithSet, goesWithSet, heldClaims } from './claims.ts';
export { decide, isUnderWay } from './decide.ts';
export { claimsAtStake, decideNamespace, stopOrder } from './namespace/decide.ts';
export { readNamespace, type NamespaceView } from './namespace/view.ts';
export { activeStop, hasFinalizer, ownRecord, teardownRecord } from './record.ts';
export { isPermanent } from './scope.ts';
export { deletesClaims, readView, type Order, type View } from './view.ts';
