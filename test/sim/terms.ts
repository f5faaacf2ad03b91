import { day, parseDuration } from '../../events/duration.ts';
import { setName } from './scene.ts';
import { isKeptBy, ordinalOf, own, rivalIn, underEach, type Moment } from './wishes.ts';

// Tightening acts at once; loosening needs a word, or notice. Nothing here uses kubetender's code.

const names = ['protection', 'keep', 'window'] as const;

/** The least that kubetender owes a disk. Protection and `keep` are 0 or 1. */
export type Terms = Record<
  (typeof names)[number],
  { value: number; weakerSince?: number; notice?: number }
>;

/** What the settings say. `isWord` if an annotation says it, and not a default or a missing one. */
export type Asked = Record<(typeof names)[number], { value: number; isWord: boolean }>;

export const noTerms = (): Terms => ({
  protection: { value: 0 },
  keep: { value: 0 },
  window: { value: 0 },
});

export const isProtected = ({ protection, keep }: Terms) => protection.value + keep.value > 0;
export const noticeOf = ({ window }: Terms) => Math.max(7 * day, window.value);

function resolve(moment: Moment, claim, volume, set): Asked {
  const home = moment.api.get('Namespace', '', moment.namespace);
  const [protection, keep, window] = ['protect-claims', 'keep', 'undo-window'].map((key) =>
    [volume, claim, set, home].map((object) => own(object, key)).find(Boolean),
  );
  return {
    protection: {
      value: Number((protection ?? moment.defaults['protect-claims']) === 'enabled'),
      isWord: protection !== undefined,
    },
    // To say that a disk is not to be protected also ends a `keep` that nothing says any more.
    keep: {
      value: Number(isKeptBy(moment, claim, volume, set)),
      isWord: keep !== undefined || protection === 'disabled',
    },
    window: {
      value: parseDuration(window ?? moment.defaults['undo-window'] ?? '7d'),
      isWord: window !== undefined,
    },
  };
}

/** The sets whose settings may count for a claim. `undefined` stands for none. */
function setsFor(moment: Moment, claim) {
  if (!claim || ordinalOf(claim) === undefined) return [undefined];
  const living = moment.api.get('StatefulSet', moment.namespace, setName);
  if (living && !rivalIn(moment)) return [living];
  return [living, ...(moment.pasts.get(claim.metadata.uid) ?? []).map((past) => past?.set)];
}

/** Each reading of the settings that kubetender may have. Without a claim, the namespace's. */
export const askedOf = (moment: Moment, claim?, volume?): Asked[] =>
  underEach(moment).flatMap((one) =>
    setsFor(moment, claim).map((set) => resolve(one, claim, volume, set)),
  );

/** Once a claim is gone, neither it nor its set can make its terms stronger. */
export const askedOfGone = (moment: Moment, claim, volume) => [
  ...askedOf(moment, claim, volume),
  ...askedOf(moment, undefined, volume),
];

export const least = (readings: Asked[], name: keyof Asked) =>
  Math.min(...readings.map((asked) => asked[name].value));

/** kubetender has seen these settings. What is stronger counts now, and a notice is called off. */
export function tighten(terms: Terms, readings: Asked[], only: readonly (keyof Terms)[] = names) {
  for (const name of only) {
    const value = least(readings, name);
    if (value >= terms[name].value) terms[name] = { value };
  }
}

/** Lowers the terms of a living claim: at once for a word, and otherwise after notice. */
export function loosen(terms: Terms, readings: Asked[], now: number) {
  // A disk that is not protected has no terms on record.
  const longest = isProtected(terms) ? noticeOf : () => 0;
  for (const name of names.toReversed()) {
    for (const asked of readings) {
      const { value, isWord } = asked[name];
      if (value >= terms[name].value) continue;
      const { weakerSince = now, notice: announced = Infinity } = terms[name];
      const notice = Math.min(announced, longest(terms));
      const isDue = isWord || now >= weakerSince + notice;
      terms[name] = { value: isDue ? value : terms[name].value, weakerSince, notice };
    }
  }
}

/** The weaker of each term, with no notice. */
export function limited(terms: Terms, readings: Asked[]): Terms {
  const limit = (name) => ({
    ...terms[name],
    value: Math.min(terms[name].value, least(readings, name)),
  });
  return { protection: limit('protection'), keep: limit('keep'), window: limit('window') };
}
