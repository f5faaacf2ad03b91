// What infra/ may use of this function.
export { reconcileClaims } from './chore.ts';
