// What infra/ may use of this function.
export { collectClaims } from './chore.ts';
