// What infra/ may use of this function.
export { chores, choresOf, missingChores, unservedWishes } from './chores.ts';
export { sweepHandler } from './sweep.ts';
