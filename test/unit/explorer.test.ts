import { explain, explore, seedsFrom, violationOf } from '../sim/explorer.ts';
import { historyOf } from '../sim/history.ts';
import { Play } from '../sim/play.ts';
import { blockers } from '../sim/product.ts';
import { byRule, regressions } from '../sim/regressions.ts';
import { createSet, script } from '../sim/script.ts';
import { backupsOf, blockerCases, withoutCase } from '../sim/blocker-cases.ts';

// See docs/testing.md. `npm run explore` plays many more histories.

async function without<Result>(names: string[], run: () => Promise<Result>) {
  const stops = names.map((name) => blockers[name].stops);
  for (const name of names) blockers[name].stops = [];
  try {
    return await run();
  } finally {
    names.forEach((name, at) => (blockers[name].stops = stops[at]));
  }
}

test('80 histories break no rule, and reach what the rules are about', async () => {
  const reached = new Set();
  for await (const { seed, history, violation, seen } of explore(seedsFrom(1, 80))) {
    if (violation) throw new Error(await explain(seed, history, violation));
    for (const what in seen) if (seen[what] > 0) reached.add(what);
  }
  expect([...reached]).toEqual(
    expect.arrayContaining(['removals', 'purges', 'restores', 'saves', 'resizes', 'refusals']),
  );
});

test.each(Object.entries(regressions))('no rule is broken when %s', async (_, history) => {
  expect(await violationOf(history)).toBeUndefined();
});

describe.each(Object.entries(byRule))('the rule "%s" holds', (_, histories) => {
  test.each(Object.entries(histories))('when %s', async (_, history) => {
    expect(await violationOf(history)).toBeUndefined();
  });
});

test('each row of the blockers has a case, or a reason why it has none', () => {
  expect(Object.keys({ ...blockerCases, ...withoutCase }).sort()).toEqual(
    Object.keys(blockers).sort(),
  );
});

test.each(Object.entries(blockerCases))(
  'the loss of the blocker %s is caught',
  async (name, history) => {
    const backups = backupsOf[name] ?? [];
    expect(await without(backups, () => violationOf(history))).toBeUndefined();
    const violation = await without([name, ...backups], () => violationOf(history));
    expect(['wanted', 'order', 'mark', 'undo', 'retain']).toContain(violation?.rule);
  },
);

test('a failure is told with its seed and a shorter history', async () => {
  const [seed, steps, story] = await without(['window'], async () => {
    for await (const { seed, history, violation } of explore(seedsFrom(1, 1000))) {
      if (violation) return [seed, history.steps, await explain(seed, history, violation)];
    }
  });
  expect(story).toMatch(new RegExp(`^Seed ${seed} breaks "undo": .* is not over`));
  expect(JSON.parse(story.split('regression case: ')[1]).steps.length).toBeLessThan(steps.length);
});

test('a resize runs to its end in the model', async () => {
  const play = new Play(script([createSet(2), ['resize', { size: '2Gi' }]]));
  await play.run();
  const [set] = play.api.all('StatefulSet');
  expect(set.spec.volumeClaimTemplates[0].spec.resources.requests.storage).toBe('2Gi');
  expect(set.metadata.labels).toEqual({ app: 'pg-main' });
});

test('a seed always plays the same way', async () => {
  const traces = [[], []];
  for (const trace of traces) await new Play(historyOf(2), trace).run();
  expect(traces[0].length).toBeGreaterThan(10);
  expect(traces[1]).toEqual(traces[0]);
});
