import fc from 'fast-check';
import { parseConfig } from '../../events/config/config.ts';
import { parseDuration } from '../../events/duration.ts';
import { copyOf } from '../../functions/shared/kubernetes/writes.ts';
import { sourcesOf } from '../../functions/shared/settings/effective.ts';
import { nextTerms } from '../../functions/shared/storage/loosening.ts';
import { askedBy } from '../../functions/shared/storage/terms.ts';
import { isKept, termsOnceGone, windowEndOf } from '../../functions/shared/storage/volume/terms.ts';
import { namespaceWith, now, volumeWith } from '../support/claim-scenes.ts';
import {
  announcingAt,
  asking,
  at,
  choices,
  off,
  on,
  summaryOf,
  window,
  wishes,
} from '../support/terms.ts';

// The rule for a volume's terms: tightening acts at once, and loosening needs a word or notice.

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
