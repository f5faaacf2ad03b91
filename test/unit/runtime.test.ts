import { readdirSync } from 'node:fs';
import { Linter } from 'eslint';
import fc from 'fast-check';
import { hour, minute } from '../../events/duration.ts';
import { reasons } from '../../events/reasons/reasons.ts';
import { choreNames } from '../../events/routing.ts';
import { isRecord } from '../../functions/shared/kubernetes/json.ts';
import { mergePatchOf } from '../../functions/shared/kubernetes/writes.ts';
import { queuePurges, reserve } from '../../functions/shared/runtime/slots.ts';
import { delayUntil } from '../../functions/shared/runtime/waiting.ts';
import { chores } from '../../functions/sweep/chores.ts';
import { createQueue } from '../../infra/host/queue.ts';
import { eventually } from '../support/eventually.ts';
import layers from '../../infra/build/layers.js';

test('every row of the routing table has its chore', () => {
  expect(chores.map(({ name }) => name)).toEqual(choreNames);
});

test('no reason is defined twice', async () => {
  const files = readdirSync('events/reasons').filter((file) => !file.startsWith('reason'));
  const tables = await Promise.all(files.map((file) => import(`../../events/reasons/${file}`)));
  expect(tables.flatMap(Object.values).flatMap(Object.keys).sort()).toEqual(
    Object.keys(reasons).sort(),
  );
});

test.each([
  ['a short wait is kept', 30_000, 0, 30],
  ['what is overdue waits a second', -5000, 0, 1],
  ['15 minutes is the most', 15 * minute, 0, 900],
  ['a longer wait is left to the sweep', 15 * minute + 1, 0, undefined],
  ['a long chain slows down', 1000, 20 * minute, 60],
  ['a chain ends after an hour', 1000, hour + 1, undefined],
])('looking again: %s', (_, wait, waited, seconds) => {
  expect(delayUntil(new Date(wait), new Date(-waited), new Date(0))).toBe(seconds);
});

test('a pool never grants more than its limit within one lifetime', () => {
  fc.assert(
    fc.property(
      fc.nat(5),
      fc.array(fc.nat(30 * minute), { maxLength: 40, size: 'max' }),
      (limit, gaps) => {
        const ledger = { slots: [] };
        const granted = [];
        let time = 0;
        for (const [index, gap] of gaps.entries()) {
          time += gap;
          const held = granted.filter((at) => at > time - hour).length;
          const slot = { pool: 'quarantine', holder: `claim-${index}`, lifetime: hour, limit };
          const againAt = reserve(ledger, [slot], 'shop', new Date(time)).get(slot);
          expect(againAt === undefined).toBe(held < limit);
          if (againAt) expect(againAt.getTime()).toBeGreaterThan(time);
          else granted.push(time);
        }
      },
    ),
    { seed: 1 },
  );
});

test('capped purges go oldest first, whichever namespace asks first', () => {
  const slotOf = (age) => ({
    pool: 'purge',
    holder: `due for ${age}h`,
    lifetime: hour,
    limit: 2,
    dueSince: new Date(-age * hour),
  });
  const slots = [1, 5, 3, 4, 2].map(slotOf);
  const ledger = { slots: [] };
  queuePurges(ledger, slots, new Date(0), 3 * hour);
  const grantedAt = (time) =>
    slots.filter((slot) => reserve(ledger, [slot], slot.holder, new Date(time)).size === 0);
  expect(grantedAt(0)).toEqual([5, 4].map(slotOf));
  slots.splice(0, 5, ...[1, 3, 2].map(slotOf));
  queuePurges(ledger, slots, new Date(hour), 3 * hour);
  expect(grantedAt(hour)).toEqual([3, 2].map(slotOf));
});

test('a merge patch turns the one object into the other', () => {
  function apply(target, patch) {
    if (!isRecord(patch)) return patch;
    const merged = Object.entries(patch).map(([key, value]) => [key, apply(target?.[key], value)]);
    return Object.fromEntries(
      Object.entries({ ...(isRecord(target) && target), ...Object.fromEntries(merged) }).filter(
        ([, value]) => value !== null,
      ),
    );
  }
  const { object } = fc.letrec((tie) => ({
    object: fc.dictionary(
      fc.constantFrom('a', 'b', 'c'),
      fc.oneof({ maxDepth: 3 }, fc.nat(2), fc.array(fc.nat(2), { maxLength: 2 }), tie('object')),
      { noNullPrototype: true },
    ),
  }));
  fc.assert(
    fc.property(
      object,
      object,
      (before, after) => void expect(apply(before, mergePatchOf(before, after))).toEqual(after),
    ),
    { seed: 1, numRuns: 500 },
  );
});

test("the host's queue delivers again only what failed", async () => {
  const batches = [];
  const queue = createQueue(async ({ Records }) => {
    batches.push(Records.map(({ body }) => body));
    return {
      batchItemFailures: batches.length === 1 ? [{ itemIdentifier: Records[1].messageId }] : [],
    };
  });
  queue.send('good');
  queue.send('bad');
  queue.send('delayed', { delaySeconds: 900 });
  await eventually(() =>
    expect([batches, queue.isBusy()]).toEqual([[['good', 'bad'], ['bad']], false]),
  );
  await queue.stop();
});

test.each([
  ['events/bus.js', 'zod', true],
  ['events/bus.js', 'node:fs', false],
  ['events/bus.js', '../functions/shared/chores/chore.ts', false],
  ['functions/teardown/chore.js', '../shared/storage/claim/guard.ts', true],
  ['functions/teardown/chore.js', '../relabel/chore.ts', false],
  ['functions/sweep/chores.js', '../relabel/chore.ts', true],
  ['functions/shared/kubernetes/cluster.js', '../runtime/runner.ts', false],
  ['functions/shared/runtime/runner.js', '../../teardown/chore.ts', false],
  ['infra/cli/main.js', '../sandbox/attached.ts', true],
  ['infra/cli/main.js', '../aws/index.ts', false],
  ['infra/cli/main.js', '../../functions/teardown/index.ts', true],
  ['infra/cli/main.js', '../../functions/teardown/chore.ts', false],
])('the linter lets %s import %s: %s', (file, source, isAllowed) => {
  const config = { plugins: { own: { rules: { layers } } }, rules: { 'own/layers': 'error' } };
  const messages = new Linter().verify(`import '${source}';`, config, `${process.cwd()}/${file}`);
  expect(messages.map(({ ruleId }) => ruleId)).toEqual(isAllowed ? [] : ['own/layers']);
});
