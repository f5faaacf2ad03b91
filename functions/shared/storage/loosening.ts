import { day, formatDuration, parseDuration } from '../../../events/duration.ts';
import type { Context } from '../chores/chore.ts';
import type { KubeObject } from '../kubernetes/objects.ts';
import { annotationsOf } from '../settings/effective.ts';
import {
  askedBy,
  canShorten,
  saysKeep,
  termKeys,
  unreadableWindowOn,
  type Asked,
  type TermKey,
  type Terms,
} from './terms.ts';

// Stronger terms hold at once. Weaker ones need an annotation that says so, or notice.

export const shortestNotice = 7 * day;

export function noticeFor({ undoWindow }: Terms): number {
  return Math.max(shortestNotice, undoWindow);
}

export function noticeEnd(recorded: Terms, now: Date): string {
  return new Date(now.getTime() + noticeFor(recorded)).toISOString();
}

/** The settings for which `asked` is weaker than `recorded`. */
export function weakerKeys(recorded: Terms, { terms, words }: Asked): TermKey[] {
  const isCorrected =
    words['undo-window'] !== undefined && recorded.keptBy === unreadableWindowOn(terms.windowBy);
  // A window that cannot be read keeps the disk only until it is corrected, so it is no stand-in for `keep`.
  const stillKeeps = saysKeep(recorded) ? saysKeep(terms) : !!terms.keptBy || isCorrected;
  const isWeaker: Record<TermKey, boolean> = {
    'protect-claims': !terms.protectedBy,
    keep: !!recorded.keptBy && !stillKeeps,
    'undo-window': terms.undoWindow < recorded.undoWindow,
  };
  return termKeys.filter((key) => isWeaker[key]);
}

/** When the terms are worked out, and whether a notice that began then would be announced. */
export type Clock = Pick<Context, 'now' | 'givesNotice'>;

/** A notice runs on while nothing more is to end than it has announced. */
function noticeOf(
  keys: TermKey[],
  recorded: Terms,
  { terms }: Asked,
  clock: Clock,
): Terms['ending'] {
  const what = keys.map((key) =>
    key === 'undo-window' ? `${key}=${formatDuration(terms.undoWindow)}` : key,
  );
  const { ending } = recorded;
  if (ending && what.every((one) => ending.what.includes(one))) return { at: ending.at, what };
  return clock.givesNotice ? { at: noticeEnd(recorded, clock.now), what } : undefined;
}

/** What is left of a notice, now that only these settings are weaker. */
function restOfNotice(keys: TermKey[], { ending }: Terms): Terms['ending'] {
  const what = ending?.what.filter((one) => keys.some((key) => one.startsWith(key))) ?? [];
  return ending && what.length > 0 ? { ...ending, what } : undefined;
}

/** `asked`, but with what is recorded for these settings. */
function holding(keys: TermKey[], recorded: Terms, asked: Terms): Terms {
  const { undoWindow, windowBy } = keys.includes('undo-window') ? recorded : asked;
  const { keptBy } = keys.includes('keep') ? recorded : asked;
  // What is kept is protected too.
  const stays = keys.includes('protect-claims') || keys.includes('keep');
  const protectedBy = asked.protectedBy ?? (stays ? recorded.protectedBy : undefined);
  const overruled = [...new Set([...(recorded.overruled ?? []), ...(asked.overruled ?? [])])];
  return {
    ...asked,
    undoWindow,
    windowBy,
    keptBy,
    protectedBy,
    overruled: overruled.length > 0 ? overruled : undefined,
  };
}

function isSaid(key: TermKey, asked: Asked, recorded: Terms): boolean {
  const isNear =
    key !== 'undo-window' || canShorten(asked.terms.windowBy ?? 'defaults', recorded.windowBy);
  return isNear && freshWordOn(key, asked, recorded) !== undefined;
}

function untilNoticeEnds(keys: TermKey[], recorded: Terms, asked: Asked, clock: Clock): Terms {
  const ending = noticeOf(keys, recorded, asked, clock);
  if (ending && new Date(ending.at) <= clock.now) return asked.terms;
  const terms = holding(keys, recorded, asked.terms);
  return terms.protectedBy ? { ...terms, ending } : asked.terms;
}

/**
 * The terms of a volume whose claim lives, or of a namespace. While `isFrozen`, as when the claim is
 * about to go, nothing becomes weaker. Nor does it in a pause, or by a setting that cannot be read.
 */
export function nextTerms(
  recorded: Terms | undefined,
  asked: Asked,
  clock: Clock,
  isFrozen: boolean,
): Terms {
  if (!recorded?.protectedBy) return asked.terms;
  const weaker = weakerKeys(recorded, asked);
  if (weaker.length === 0) return asked.terms;
  if (isFrozen || asked.terms.paused || asked.unreadable.length > 0)
    return { ...holding(weaker, recorded, asked.terms), ending: restOfNotice(weaker, recorded) };

  const unsaid = weaker.filter((key) => !isSaid(key, asked, recorded));
  return unsaid.length > 0 ? untilNoticeEnds(unsaid, recorded, asked, clock) : asked.terms;
}

/** Any annotation that can weaken terms at all would weaken these. */
export const strongestTerms: Terms = {
  undoWindow: Infinity,
  keptBy: 'defaults',
  protectedBy: 'defaults',
};

/** The annotations of a set or a Namespace that would weaken at once what has been `promised` for its disks. */
export function wordsAgainst(object: KubeObject, promised: Terms[]): string[] {
  const isNamespace = object.kind === 'Namespace';
  const source = annotationsOf(object, isNamespace ? 'namespace' : 'set');
  const asked = askedBy([source]);
  const above: unknown[] = ['claim', 'restore', ...(isNamespace ? ['set'] : [])];
  const keys = promised.flatMap((terms) => {
    const { protectedBy, keptBy, windowBy } = terms;
    const givenBy = { 'protect-claims': protectedBy, keep: keptBy, 'undo-window': windowBy };
    const weaker = protectedBy ? weakerKeys(terms, asked) : [];
    return weaker.filter((key) => asked.words[key] && !above.includes(givenBy[key]));
  });
  return [...new Set(keys)].map((key) => `${key}=${source.textOf(key) ?? ''}`);
}

function isSameOrRaised(word: string, earlier: string): boolean {
  const [[place, text = ''], [earlierPlace, was = '']] = [word.split('='), earlier.split('=')];
  const isRaised = (parseDuration(text) ?? NaN) >= (parseDuration(was) ?? NaN);
  return word === earlier || (place === earlierPlace && isRaised);
}

/** The annotation that gives a setting, unless it stood already when `recorded` overruled it, or has only been raised since. */
export function freshWordOn(
  key: TermKey,
  asked: Asked,
  { overruled = [] }: Terms,
): string | undefined {
  const word = asked.words[key];
  return word && !overruled.some((earlier) => isSameOrRaised(word, earlier)) ? word : undefined;
}
