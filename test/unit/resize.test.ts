import { growWrite, wouldShrink } from '../../infra/cli/operations/relabel/resize/claims.ts';
import { stateOf } from '../../infra/cli/operations/relabel/resize/grow.ts';
import { parseSize } from '../../functions/relabel/sizes.ts';
import { claim } from '../support/manifests.ts';

test.each([
  ['200Gi', '200Gi'],
  ['1024Mi', '1Gi'],
  ['1.5Ti', '1536Gi'],
  ['1.1G', '1100M'],
  ['2000G', '2T'],
  ...['200', '200GB', '200gi', '200m', '0Gi', '-1Gi', '0.1Gi', '9000Pi', ''].map((one) => [
    one,
    undefined,
  ]),
])('the size "%s" is stored as %s', (text, stored) => {
  expect(parseSize(text)).toBe(stored);
});

/** A claim of 1Gi that asks for `storage`. */
function asking(storage, status = {}) {
  const made = claim('shop', 'data', { uid: 'u', spec: { resources: { requests: { storage } } } });
  return { ...made, status: { capacity: { storage: '1Gi' }, ...status } };
}

const failing = { conditions: [{ type: 'ControllerResizeError', status: 'True', message: 'No' }] };

test.each([
  ['a request that failed, down to above the capacity', failing, '2Gi', false],
  ['a request that failed, down to the capacity', failing, '1Gi', true],
  ['a request that the driver may have met', {}, '2Gi', true],
])('lowering %s', (_, status, size, shrinks) => {
  const growth = { claim: asking('9Gi', status), size };
  expect([wouldShrink(growth), growWrite(growth) === undefined]).toEqual([shrinks, shrinks]);
});

test.each([
  ['an error', failing, 'failed', 'says: No'],
  [
    'an infeasible size',
    { allocatedResourceStatuses: { storage: 'NodeResizeInfeasible' } },
    'failed',
    'Infeasible',
  ],
  [
    'an error about an earlier size',
    { ...failing, allocatedResources: { storage: '9Gi' } },
    'growing',
    'last said: No',
  ],
  ['only an Event', {}, 'growing', 'last said: Throttled'],
  ['more than was asked for', { capacity: { storage: '4Gi' } }, 'done', 'has 4Gi'],
])('a claim with %s', (_, status, state, words) => {
  const event = {
    involvedObject: { uid: 'u' },
    reason: 'VolumeResizeFailed',
    message: 'Throttled',
  };
  expect(stateOf({ claim: asking('2Gi', status), size: '2Gi' }, [], [event])).toMatchObject({
    state,
    text: expect.stringContaining(words),
  });
});
