// What infra/ may use of this function.
export { protectClaims } from './chore.ts';
