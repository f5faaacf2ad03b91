import Sequencer from '@jest/test-sequencer';

/** Of each pair, the first mostly waits and the second mostly computes. */
const longest = [
  ...['aws/enrolment', 'aws/stack'],
  ...['stress/soak', 'stress/relabel-invariant'],
  ...['stress/serve-faults', 'stress/cost'],
  ...['cluster/namespaces', 'cluster/hold-rules'],
  ...['cluster/install', 'unit/explorer'],
];

function rank({ path }) {
  const at = longest.findIndex((name) => path.endsWith(`/test/${name}.test.ts`));
  return at >= 0 ? at : longest.length + Number(path.includes('/test/unit/'));
}

/** Starts the longest files first. On a fresh clone jest goes by size, and would end on one of them. */
export default class extends Sequencer {
  sort(tests) {
    return super.sort(tests).toSorted((one, other) => rank(one) - rank(other));
  }
}
