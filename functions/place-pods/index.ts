// What infra/ may use of this function.
export { changeFor } from './change.ts';
export { handBack } from './ownership.ts';
export { withoutOurs } from './place.ts';
export { nothingPlaced, placedRecord } from './record.ts';
export { noWishes } from './wishes.ts';
