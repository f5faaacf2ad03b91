import fc from 'fast-check';
import { parseConfig } from '../../events/config/config.ts';
import { copyOf } from '../../functions/shared/kubernetes/writes.ts';
import { sourcesOf } from '../../functions/shared/settings/effective.ts';
import { coverageOf, emptyList } from '../../functions/shared/storage/hold/list.ts';
import { withGlobs } from '../../functions/shared/storage/hold/plan.ts';
import { emptyPolicy, listIn, policySpecOf } from '../../functions/shared/storage/hold/policy.ts';
import { askedBy, outlast } from '../../functions/shared/storage/terms.ts';
import { announcingAt, asking, at, off, on, summaryOf, window, wishes } from '../support/terms.ts';

// The hold's list: what its globs promise to a namespace that nobody has seen, and how it is stored.

/** The list after a sweep with these globs, on that day. */
const step = (list, globs, days) =>
  withGlobs(list, false, {
    config: parseConfig({ namespaceDefaults: globs }),
    ...announcingAt(at(days)),
  });

test.each([
  ['a narrower glob', { 'prod-e*': window('1d') }, 'prod-eu', '30d until day 30'],
  ['a name', { 'prod-eu': window('1d') }, 'prod-eu', '30d until day 30'],
  ['a glob that crosses it', { '*-europe': window('1d') }, 'prod-europe', '30d until day 30'],
  ['a new exception', { 'prod-*': window('1d'), 'prod-us': off }, 'prod-eu', '30d until day 30'],
  ['a glob beside it', { 'staging-*': window('1d') }, 'staging-eu', '1d'],
  ['a wider glob', { '*': window('1d') }, 'dev', '1d'],
])("a glob's window shrinks only after notice: %s", (_, namespaceDefaults, name, expected) => {
  const list = step(step(emptyList, { 'prod-*': window('30d') }, 0), namespaceDefaults, 0);
  expect(summaryOf(coverageOf(list, name))).toBe(expected);
  expect(summaryOf(coverageOf(step(list, namespaceDefaults, 30), name))).toBe('1d');
});

test.each([
  ['a window', { 'prod-*': on, '*-ledger': { 'undo-window': '30d' } }, '30d', '7d'],
  ['keep', { 'prod-*': { keep: 'enabled' }, '*-ledger': on }, 'kept', 'kept'],
  ['a shorter window', { 'prod-*': window('30d'), '*-ledger': window('1d') }, '1d', '30d'],
])('where two globs cross, %s counts as for a namespace that is seen', (_, globs, both, one) => {
  const list = step(emptyList, globs, 0);
  expect(step(list, globs, 1)).toBe(list);
  expect(summaryOf(coverageOf(list, 'prod-a-ledger'))).toBe(both);
  expect(summaryOf(coverageOf(list, 'prod-a'))).toBe(one);
});

describe('a glob that a wider one has replaced', () => {
  const merged = step(step(emptyList, { 'prod-eu-*': on }, 0), { 'prod-*': on }, 0);

  test('gives its namespaces no notice', () => {
    expect(summaryOf(coverageOf(merged, 'prod-eu-1'))).toBe('7d');
  });

  test("does not cut the wider one's notice short", () => {
    expect(summaryOf(coverageOf(step(merged, {}, 6), 'prod-eu-1'))).toBe('7d until day 13');
  });
});

test.each([
  ['another setting', { 'undo-window': '30d' }, true],
  ['keep=disabled', { keep: 'disabled' }, true],
  ['an opt-out', off, false],
])('a stronger glob with %s leaves a new namespace protected: %#', (_, stronger, isProtected) => {
  const namespaceDefaults = { 'prod-*': { 'protect-claims': 'enabled' }, '*-database': stronger };
  const list = withGlobs(emptyList, false, {
    config: parseConfig({ namespaceDefaults }),
    now: at(0),
  });
  expect(coverageOf(list, 'prod-database') !== undefined).toBe(isProtected);
  expect(coverageOf(list, 'test-database')).toBeUndefined();
});

test('whatever its globs gave a namespace lasts seven days from when they stop giving it', () => {
  const name = 'prod-eu-1';
  const values = [
    on,
    off,
    window('30d'),
    window('1d'),
    { keep: 'enabled' },
    { 'undo-window': '30d' },
  ];
  const globs = fc.dictionary(
    fc.constantFrom('*', 'prod-*', 'prod-eu-*', '*-1', '*-eu-1'),
    fc.constantFrom(...values),
    { noNullPrototype: true },
  );
  const sweeps = fc.array(fc.tuple(globs, fc.constantFrom(1, 3, 6, 8)), {
    maxLength: 5,
    size: 'max',
  });
  const namespace = { kind: 'Namespace', metadata: { name } };
  const fulfils = (terms, promise) => !!terms?.protectedBy && !outlast(promise, terms);
  const property = fc.property(sweeps, (history) => {
    const lastAsked = new Map();
    let [list, today] = [emptyList, 0];
    for (const [namespaceDefaults, gap] of history) {
      const config = parseConfig({ namespaceDefaults });
      list = withGlobs(list, false, { config, ...announcingAt(at(today)) });
      const { terms } = askedBy(sourcesOf(undefined, namespace, config));
      if (terms.protectedBy) lastAsked.set(terms, today + gap);
      for (const [promise, until] of lastAsked)
        if (today < until + 7) expect(fulfils(coverageOf(list, name), promise)).toBe(true);
      today += gap;
    }
  });
  const merged = [{ 'prod-eu-*': on }, { 'prod-*': { keep: 'enabled' } }, { 'prod-eu-*': on }];
  fc.assert(property, { seed: 22, numRuns: 1500, examples: [[merged.map((one) => [one, 1])]] });
});

test("the hold's list reads back from its policy, whatever its size", () => {
  const name = fc.stringMatching(/^[a-z][a-z0-9-]{0,61}[a-z0-9]$/);
  const terms = wishes.map((one) => copyOf(asking(one).terms));
  const lists = fc.record(
    {
      namespaces: fc.array(fc.tuple(name, terms)).map((entries) => new Map(entries)),
      optedOut: fc.array(name).map((names) => new Set(names)),
      globs: fc.array(
        fc.record(
          { glob: fc.constant('dev-*'), except: fc.array(name), terms },
          { noNullPrototype: true },
        ),
      ),
      exemptClasses: fc.dictionary(name, fc.constant('2030-01-01T00:00:00Z'), {
        noNullPrototype: true,
      }),
    },
    { noNullPrototype: true },
  );
  const many = Array.from({ length: 5000 }, (_, index) => [
    String(index).padStart(63, 'n'),
    { undoWindow: index % 3 },
  ]);
  const property = fc.property(lists, (list) => {
    const spec = policySpecOf(list);
    expect(listIn({ ...emptyPolicy(), spec })).toEqual(list);
    expect(spec.variables.filter(({ expression }) => expression.length > 100_000)).toEqual([]);
  });
  fc.assert(property, {
    seed: 22,
    numRuns: 30,
    examples: [[{ ...emptyList, namespaces: new Map(many) }]],
  });
});
