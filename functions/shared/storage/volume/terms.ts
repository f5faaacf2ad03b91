import type { Volume } from '../../kubernetes/objects.ts';
import { annotationsOf, effective, type Source } from '../../settings/effective.ts';
import { freshWordOn, noticeEnd, shortestNotice } from '../loosening.ts';
import {
  askedBy,
  isForUnreadableWindow,
  strongerOf,
  termsIn,
  unreadableWindowOn,
  type Asked,
  type TermKey,
  type Terms,
} from '../terms.ts';

// The terms of a volume whose claim is gone. Only an annotation on the volume itself weakens them.

const ownWordsOf = (volume: Volume): Asked => askedBy([annotationsOf(volume, 'volume')]);

/** A default does not overrule a window that an annotation gave, if its object is gone by now. */
function yieldsToDefault({ windowBy }: Terms, sources: Source[]): boolean {
  // Before 0.3 a record did not say where its window came from. Only a configured default lengthens it.
  if (!windowBy) return !!effective('undo-window', sources).source;
  return windowBy === 'defaults' || sources.some(({ level }) => level === windowBy);
}

function withSettings(recorded: Terms, { terms }: Asked, sources: Source[]): Terms {
  const isCorrected = recorded.keptBy === unreadableWindowOn(terms.windowBy);
  const base = { ...recorded, keptBy: isCorrected ? undefined : recorded.keptBy };
  const counts = terms.windowBy !== 'defaults' || yieldsToDefault(recorded, sources);
  return strongerOf(base, counts ? terms : { ...terms, undoWindow: 0 });
}

/** A window that is new, and may be over if counted from the quarantine, still gives some time. */
function afterNewWindow({ undoWindow, notBefore = '' }: Terms, now: Date): string {
  const end = new Date(now.getTime() + Math.min(undoWindow, shortestNotice)).toISOString();
  return end > notBefore ? end : notBefore;
}

/** When a wait that begins now ends, whatever the window: after a pause, a mended window, or a longer one on the volume. */
function newWaitOf(recorded: Terms, inherited: Terms, terms: Terms, now: Date): string | undefined {
  if (recorded.paused) return noticeEnd(terms, now);
  const isNew = terms.undoWindow > inherited.undoWindow || (!!recorded.keptBy && !terms.keptBy);
  return isNew ? afterNewWindow(terms, now) : undefined;
}

/** Only a shorter window that the volume is given during a wait cuts it short. */
function cutsShort(own: Asked, recorded: Terms, terms: Terms, isNewWait: boolean): boolean {
  const { undoWindow } = own.terms;
  if (terms.paused ?? recorded.paused ?? (isNewWait && undoWindow > 0)) return false;
  return undoWindow < terms.undoWindow && freshWordOn('undo-window', own, recorded) !== undefined;
}

function withOverruled(terms: Terms, own: Asked, recorded: Terms, isNewWait: boolean): Terms {
  const word = (terms.paused ?? terms.notBefore) && own.words['undo-window'];
  const overruled = word && !cutsShort(own, recorded, terms, isNewWait) ? [word] : undefined;
  return { ...terms, overruled };
}

/**
 * The terms to record on a volume whose claim is gone. They only get stronger: what the volume's own
 * annotations take away counts in `purgeTimeOf`, for as long as they are there.
 */
export function termsOnceGone(
  recorded: Terms,
  {
    volume,
    sources,
    isClusterPaused,
  }: { volume: Volume; sources: Source[]; isClusterPaused: boolean },
  now: Date,
): Terms {
  const own = ownWordsOf(volume);
  const asked = askedBy(sources);
  const inherited = withSettings(
    { ...termsIn(recorded), keepsAt: asked.terms.keepsAt },
    asked,
    sources,
  );
  const terms = withSettings(
    inherited,
    own.words['undo-window'] ? own : { ...own, terms: { ...own.terms, undoWindow: 0 } },
    [],
  );
  const paused = isClusterPaused || own.terms.paused || asked.terms.paused;
  const wait = newWaitOf(recorded, inherited, terms, now);
  const notBefore = paused ? undefined : (wait ?? recorded.notBefore);
  return withOverruled({ ...terms, ending: undefined, paused, notBefore }, own, recorded, !!wait);
}

/** Whether a volume whose claim is gone is never purged. Its own annotation has the last word. */
export function isKept(volume: Volume, terms: Terms): boolean {
  const own = ownWordsOf(volume);
  return own.terms.keptBy !== undefined || (!own.words.keep && terms.keptBy !== undefined);
}

/** The volume's own annotations that say when it may be purged. */
export function ownWordsOn(volume: Volume): string[] {
  const { words } = ownWordsOf(volume);
  return [words.keep ?? [], words['undo-window'] ?? []].flat();
}

/** Whether the volume's own annotation says to purge it now. */
export function isGivenUp(volume: Volume): boolean {
  const { words, terms } = ownWordsOf(volume);
  return words['undo-window'] !== undefined && terms.undoWindow === 0;
}

export function isNewlyKept({ keptBy, keepsAt = [] }: Terms, earlier: Terms | undefined): boolean {
  return (
    !!keptBy && (!earlier?.keptBy || keepsAt.some((level) => !earlier.keepsAt?.includes(level)))
  );
}

/** The volume's own settings that let it go sooner than `terms` would. */
export function waiversOn(volume: Volume, terms: Terms): TermKey[] {
  const { words, terms: own } = ownWordsOf(volume);
  const isWaiver = {
    keep: !own.keptBy,
    'undo-window': !isForUnreadableWindow(own) && own.undoWindow < terms.undoWindow,
  };
  return (['keep', 'undo-window'] as const).filter((key) => words[key] && isWaiver[key]);
}

/** When an undo window that began at `since` ends. */
export function windowEndOf(volume: Volume, terms: Terms, since: number): Date {
  const own = ownWordsOf(volume);
  const word = own.words['undo-window'];
  const isWaived = freshWordOn('undo-window', own, terms) !== undefined;
  const notBefore = terms.notBefore && !isWaived ? Date.parse(terms.notBefore) : 0;
  return new Date(Math.max(since + (word ? own.terms : terms).undoWindow, notBefore));
}
