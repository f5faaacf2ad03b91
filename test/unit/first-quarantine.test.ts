import { violationOf } from '../sim/explorer.ts';
import { createSet, scale, script } from '../sim/script.ts';

describe.each([
  ['may make the policy', undefined],
  ['may not read the policy', 'ValidatingAdmissionPolicy'],
])('the first collect in a cluster, by someone who %s,', (_, refused) => {
  test.each([3, 4, 5, 6, 7])('breaks no rule if it is killed after %i writes', async (writes) => {
    const history = script([
      createSet(2),
      scale(1),
      ['collect', { ordinal: 1, refused }, { writes, turns: 0, then: 'killed' }],
      ['wait', { time: '10s' }, 'unseen'],
      ['delete volume', { ordinal: 1 }, 'unseen'],
    ]);
    expect(await violationOf(history)).toBeUndefined();
  });
});
