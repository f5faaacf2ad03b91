// What infra/ may use of this function.
export { admitHandler } from './admit.ts';
export { webhookTimeoutSeconds } from './deadline.ts';
export { admitAccess, mutatorsOf } from './mutators.ts';
export { hasPodSpec } from './review.ts';
