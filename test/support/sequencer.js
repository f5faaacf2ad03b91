import Sequencer from '@jest/test-sequencer';

const longest = /\/(enrolment|namespaces|hold-policy|hold|stack|soak|end-to-end)\.test\.ts$/;

/** Starts the longest files first. On a fresh clone jest goes by size, and would end on one of them. */
export default class extends Sequencer {
  sort(tests) {
    const rank = ({ path }) => (longest.test(path) ? 0 : path.includes('/test/unit/') ? 2 : 1);
    return super.sort(tests).toSorted((one, other) => rank(one) - rank(other));
  }
}
