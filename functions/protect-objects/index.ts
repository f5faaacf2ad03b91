// What infra/ may use of this function.
export { protectObjects } from './chore.ts';
export { asksForCopy } from './terms.ts';
