import fc from 'fast-check';
import { parseConfig } from '../../events/config/config.ts';
import { day, parseDuration } from '../../events/duration.ts';
import { copyOf } from '../../functions/shared/kubernetes/writes.ts';
import { sourcesOf } from '../../functions/shared/settings/effective.ts';
import { coverageOf, emptyList } from '../../functions/shared/storage/hold/list.ts';
import { withGlobs } from '../../functions/shared/storage/hold/plan.ts';
import { emptyPolicy, listIn, policySpecOf } from '../../functions/shared/storage/hold/policy.ts';
import { askedBy, nextTerms, outlast } from '../../functions/shared/storage/terms.ts';
import { isKept, termsOnceGone, windowEndOf } from '../../functions/shared/storage/volume/terms.ts';
import { claimWith, namespaceWith, now, volumeWith } from '../support/claim-scenes.ts';

// The rule for a volume's terms: tightening acts at once, and loosening needs a word or notice.

const at = (days) => new Date(now.getTime() + days * day);

const announcingAt = (time) => ({ now: time, givesNotice: true });

/** What a claim's and its namespace's annotations, and the defaults, ask for. */
function asking({ claim = {}, namespace = {}, defaults = {} } = {}) {
  const sources = sourcesOf(
    claimWith('data', { settings: claim }),
    namespaceWith(namespace),
    parseConfig({ defaults }),
  );
  return askedBy(sources);
}

function summaryOf({ protectedBy, keptBy, undoWindow, ending }) {
  if (!protectedBy) return 'unprotected';
  const notice = ending ? ` until day ${(Date.parse(ending.at) - now) / day}` : '';
  return `${keptBy ? 'kept' : `${undoWindow / day}d`}${notice}`;
}

const on = { 'protect-claims': 'enabled' };
const off = { 'protect-claims': 'disabled' };
const window = (text) => ({ ...on, 'undo-window': text });

describe('while the claim lives', () => {
  test.each([
    ['opting in', {}, { namespace: on }, '7d'],
    ['keep alone', {}, { claim: { keep: 'enabled' } }, 'kept'],
    ['a longer window', { namespace: on }, { namespace: window('30d') }, '30d'],
    ['a longer default', { defaults: on }, { defaults: window('30d') }, '30d'],
    ['a word that shortens it', { namespace: on }, { namespace: window('1d') }, '1d'],
    ['a word that ends it', { namespace: on }, { namespace: off }, 'unprotected'],
    ["the claim's word", { namespace: on }, { claim: off, namespace: on }, 'unprotected'],
    ['a setting that vanishes', { namespace: on }, {}, '7d until day 7'],
    ['one with a long window', { namespace: window('30d') }, {}, '30d until day 30'],
    ['one with a short window', { namespace: window('1d') }, {}, '7d until day 7'],
    ['a window that vanishes', { namespace: window('30d') }, { namespace: on }, '30d until day 30'],
    ['a keep that vanishes', { claim: { keep: 'enabled' } }, {}, 'kept until day 7'],
    ['another configuration', { defaults: window('30d') }, { defaults: off }, '30d until day 30'],
    [
      'an old word that nothing outranks any more',
      { claim: on, namespace: off },
      { namespace: off },
      '7d until day 7',
    ],
    ['a misspelt opt-out', { namespace: on }, { namespace: { 'protect-claims': 'no!' } }, '7d'],
    ['a misspelt window', { namespace: on }, { namespace: window('1 weak') }, 'kept'],
    ['its correction', { namespace: window('1 weak') }, { namespace: window('7d') }, '7d'],
    ['an opt-out in a pause', { namespace: on }, { namespace: { ...off, paused: 'true' } }, '7d'],
  ])('%s', (_, before, after, expected) => {
    expect(
      summaryOf(nextTerms(asking(before).terms, asking(after), announcingAt(now), false)),
    ).toBe(expected);
  });

  test('a keep that vanishes beside a misspelt window has its notice once that is corrected', () => {
    const steps = [window('2w'), window('30d')].map((namespace) => asking({ namespace }));
    const terms = steps.reduce(
      (recorded, asked) => nextTerms(recorded, asked, announcingAt(now), false),
      asking({ claim: { keep: 'enabled' }, namespace: on }).terms,
    );
    expect(summaryOf(terms)).toBe('kept until day 7');
  });

  test('a label that vanishes leaves the annotation that it overruled no fresh word', () => {
    const namespace = namespaceWith(off);
    const askedOf = (labels) =>
      askedBy(
        sourcesOf(
          undefined,
          { ...namespace, metadata: { ...namespace.metadata, labels } },
          parseConfig({}),
        ),
      );
    const recorded = askedOf({ 'kubetender.io/protect-claims': 'enabled' }).terms;
    expect(summaryOf(nextTerms(recorded, askedOf({}), announcingAt(now), false))).toBe(
      '7d until day 7',
    );
  });

  test('a notice is started only by whoever announces it, and then runs for all', () => {
    const recorded = asking({ namespace: on }).terms;
    const next = (terms, days) => summaryOf(nextTerms(terms, asking(), { now: at(days) }, false));
    const noticed = nextTerms(recorded, asking(), announcingAt(now), false);
    expect([next(recorded, 9), next(noticed, 6), next(noticed, 7)]).toEqual([
      '7d',
      '7d until day 7',
      'unprotected',
    ]);
  });

  test('a notice runs out, unless the setting comes back or the claim is about to go', () => {
    const noticed = nextTerms(asking({ namespace: on }).terms, asking(), announcingAt(now), false);
    const after = (days, asked = asking(), isFrozen = false) =>
      summaryOf(nextTerms(noticed, asked, announcingAt(at(days)), isFrozen));
    expect([
      after(6),
      after(7),
      after(6, asking({ namespace: on })),
      after(9, asking(), true),
    ]).toEqual(['7d until day 7', 'unprotected', '7d', '7d until day 7']);
  });
});

const choices = fc.record(
  {
    'protect-claims': fc.constantFrom('enabled', 'disabled'),
    keep: fc.constantFrom('enabled', 'disabled'),
    'undo-window': fc.constantFrom('0s', '1d', '30d'),
  },
  { requiredKeys: [] },
);
const wishes = fc.record({ claim: choices, namespace: choices, defaults: choices });

const isAtLeast = (one, other) =>
  !other.protectedBy ||
  (!!one.protectedBy && one.undoWindow >= other.undoWindow && (!!one.keptBy || !other.keptBy));

const always = (...parts) => fc.assert(fc.property(...parts), { seed: 22, numRuns: 1000 });

test('terms are never weaker than what is asked for', () =>
  always(wishes, wishes, fc.boolean(), (before, after, isFrozen) =>
    isAtLeast(
      nextTerms(asking(before).terms, asking(after), announcingAt(now), isFrozen),
      asking(after).terms,
    ),
  ));

test('no other configuration, and no annotation that is taken off, weakens them within a week', () =>
  always(wishes, choices, fc.subarray(['claim', 'namespace']), (before, defaults, dropped) => {
    const after = asking({
      ...before,
      defaults,
      ...Object.fromEntries(dropped.map((level) => [level, {}])),
    });
    const recorded = asking(before).terms;
    const noticed = nextTerms(recorded, after, announcingAt(now), false);
    return isAtLeast(nextTerms(noticed, after, announcingAt(at(6.9)), false), recorded);
  }));

test('once the claim is gone, nothing but its volume weakens them, at any time', () =>
  always(wishes, choices, choices, fc.nat(100), (before, namespace, defaults, days) => {
    const recorded = { ...asking(before).terms, protectedBy: 'claim' };
    const sources = sourcesOf(undefined, namespaceWith(namespace), parseConfig({ defaults }));
    const terms = termsOnceGone(
      recorded,
      { volume: volumeWith(), sources, isClusterPaused: false },
      at(days),
    );
    return isAtLeast(terms, recorded);
  }));

test('only a shorter window on the volume brings a purge nearer without notice', () => {
  const windows = fc.constantFrom(undefined, '1d', '7d', '14d', '90d', 'typo');
  const change = fc.record(
    { namespace: windows, defaults: windows, own: windows, paused: fc.boolean() },
    { requiredKeys: [] },
  );
  const history = fc.array(fc.tuple(fc.nat(20), change), { minLength: 2, maxLength: 6 });
  return always(history, (steps) => {
    let [terms, said, days, promised] = [asking().terms, {}, 0, 0];
    return steps.every(([wait, changed]) => {
      const isNewWord =
        parseDuration(changed.own ?? '') < (parseDuration(said.own ?? '') ?? Infinity);
      [said, days] = [{ ...said, ...changed }, days + wait];
      const defaults = said.defaults === 'typo' ? {} : copyOf(window(said.defaults));
      const namespace = namespaceWith(copyOf(window(said.namespace)));
      const sources = sourcesOf(undefined, namespace, parseConfig({ defaults }));
      const volume = volumeWith({ settings: copyOf(window(said.own)) });
      terms = termsOnceGone(terms, { volume, sources, isClusterPaused: !!said.paused }, at(days));
      const isOpen = isKept(volume, terms) || terms.paused;
      const end = isOpen ? Infinity : windowEndOf(volume, terms, now.getTime()).getTime();
      const isShortened = isNewWord && parseDuration(said.own) < terms.undoWindow;
      const holds = isShortened || end >= Math.min(promised, at(days + 1).getTime());
      promised = end;
      return holds;
    });
  });
});

test("raising a volume's own window cuts no wait short", () => {
  const sources = sourcesOf(undefined, namespaceWith(window('30d')), parseConfig({}));
  const [volume, raised] = ['7d', '14d'].map((text) => volumeWith({ settings: window(text) }));
  const step = (terms, volume, isClusterPaused, days) =>
    termsOnceGone(terms, { volume, sources, isClusterPaused }, at(days));
  const resumed = step(step(asking().terms, volume, true, 1), volume, false, 20);
  expect(windowEndOf(raised, step(resumed, raised, false, 21), now.getTime())).toEqual(at(50));
});

test('a purge waits for a notice after a pause', () => {
  const volume = volumeWith();
  const step = (terms, isClusterPaused, days) =>
    termsOnceGone(terms, { volume, sources: [], isClusterPaused }, at(days));
  const resumed = step(step(asking({ namespace: window('1d') }).terms, true, 0), false, 20);
  expect(windowEndOf(volume, step(resumed, false, 21), now.getTime())).toEqual(at(27));
});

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

test('whatever nested globs gave a namespace lasts seven days from when they stop giving it', () => {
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
    fc.constantFrom('*', 'prod-*', 'prod-eu-*'),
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
