// What infra/ may use of this function.
export { copying, protectObjects } from './chore.ts';
export { asksForCopy } from './terms.ts';
