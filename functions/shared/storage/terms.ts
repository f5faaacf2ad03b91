import * as z from 'zod';
import { formatDuration } from '../../../events/duration.ts';
import { settings, type SettingKey } from '../../../events/settings.ts';
import type { KubeObject } from '../kubernetes/objects.ts';
import {
  annotationsOf,
  effective,
  isPaused,
  type Effective,
  type Source,
} from '../settings/effective.ts';

// A volume's terms: whether it is protected, for how long, and whether for good. Only this reads them
// from `protect-claims`, `undo-window` and `keep`. `loosening.ts` and `volume/terms.ts` say when they change.

export const levelSchema = z.enum(['claim', 'set', 'namespace', 'defaults']);

export const termsSchema = z.object({
  /** Milliseconds. */
  undoWindow: z.number().min(0),
  /** Set if the volume is never purged: where `keep` stood, an `undo-window` that cannot be read, or `replace`. */
  keptBy: z.string().optional(),
  /** Every place that said `keep` at the last look, so that a new one shows. */
  keepsAt: z.array(levelSchema).optional(),
  /** Where protection was asked for; `restore` if it lasts only until the claim is used. */
  protectedBy: z.enum([...levelSchema.options, 'restore']).optional(),
  windowBy: levelSchema.optional(),
  paused: z.literal(true).optional(),
  /** No purge comes before this, for a pause has ended. */
  notBefore: z.iso.datetime().optional(),
  /** Weaker annotations that lost to another. When that one vanishes, they are nobody's fresh word. */
  overruled: z.array(z.string()).optional(),
  /** The notice: what becomes weaker, and when. */
  ending: z.object({ at: z.iso.datetime(), what: z.array(z.string()) }).optional(),
});

export type Terms = z.infer<typeof termsSchema>;

type Level = z.infer<typeof levelSchema>;

export const termKeys = ['protect-claims', 'keep', 'undo-window'] as const;
export type TermKey = (typeof termKeys)[number];

/** What the settings ask for, by their precedence. */
export interface Asked {
  terms: Terms;
  /** For each setting, the annotation that gives its value. */
  words: Partial<Record<TermKey, string>>;
  /** Every annotation and label of these settings, also those that another hides. */
  allWords: string[];
  /** Only a `protect-claims` on the namespace or in the defaults asks for protection. */
  isBlanket: boolean;
  /** The claim or the volume itself asks for it. */
  isExplicit: boolean;
  unreadable: Effective<SettingKey>[];
}

const levels: Record<Source['level'], Level> = {
  volume: 'claim',
  object: 'claim',
  set: 'set',
  recorded: 'set',
  namespace: 'namespace',
  defaults: 'defaults',
};

export const levelOf = (source?: Source): Level => levels[source?.level ?? 'defaults'];

/** Whether an annotation at a level is a word on a time that `givenBy` gave. One further away may only have been raised. */
export function canShorten(level: Level, givenBy: Level = 'defaults'): boolean {
  const order = levelSchema.options;
  return level !== 'defaults' && order.indexOf(level) <= order.indexOf(givenBy);
}

export const unreadableWindowOn = (level?: Level): string => `undo-window of the ${level ?? ''}`;

/** An annotation or a label as `Kind key=text`. A default is nobody's word. */
function wordOf(
  key: TermKey,
  source: Source | undefined,
  text = source?.textOf(key),
): string | undefined {
  return source?.object && text !== undefined ? `${source.object.kind} ${key}=${text}` : undefined;
}

/** The annotations and labels of a setting, but those that say `text`. */
function wordsOn(key: TermKey, sources: Source[], text?: string): string[] {
  return sources.flatMap((source) =>
    (source.textsOf?.(key) ?? [source.textOf(key)])
      .filter((other) => other !== undefined && other !== text)
      .flatMap((other) => wordOf(key, source, other) ?? []),
  );
}

/** A volume's `keep=disabled` is about its purge. It takes no `keep` from a claim that lives. */
function keepAmong(sources: Source[]): Effective<'keep'> {
  const ofClaim = effective(
    'keep',
    sources.filter(({ level }) => level !== 'volume'),
  );
  const keep = effective('keep', sources);
  return keep.value === 'disabled' && ofClaim.value === 'enabled' ? ofClaim : keep;
}

function asksItself(sources: Source[]): boolean {
  const own = sources.filter(({ level }) => levels[level] === 'claim');
  return [effective('protect-claims', own), keepAmong(own)].some(
    ({ value }) => value === 'enabled',
  );
}

function levelsThatKeep(sources: Source[]): Level[] | undefined {
  const keeping = sources.filter(
    (source) => source.level !== 'volume' && effective('keep', [source]).value === 'enabled',
  );
  return keeping.length > 0 ? keeping.map(levelOf) : undefined;
}

function resolve(sources: Source[]): Asked {
  const protect = effective('protect-claims', sources);
  const keep = keepAmong(sources);
  const window = effective('undo-window', sources);
  const protector = [protect, keep].find(({ value }) => value === 'enabled');
  const isKept = keep.value === 'enabled';
  const windowBy = levelOf(window.source);
  const overruled = [
    // `keep` protects in spite of any opt-out.
    ...wordsOn('protect-claims', sources, protector === keep ? undefined : protect.text),
    ...[keep, window].flatMap(({ key, text }) => wordsOn(key, sources, text)),
  ];
  return {
    terms: {
      undoWindow: window.invalid ? settings['undo-window'].default : window.value,
      // A window that cannot be read is for ever.
      keptBy: isKept
        ? levelOf(keep.source)
        : window.invalid
          ? unreadableWindowOn(windowBy)
          : undefined,
      keepsAt: levelsThatKeep(sources),
      protectedBy: protector && levelOf(protector.source),
      windowBy,
      paused: isPaused(sources) || undefined,
      overruled: overruled.length > 0 ? overruled : undefined,
    },
    words: {
      'protect-claims': wordOf('protect-claims', protect.source),
      keep: wordOf('keep', keep.source),
      'undo-window': wordOf('undo-window', window.source),
    },
    allWords: termKeys.flatMap((key) => wordsOn(key, sources)),
    isBlanket: !isKept && ['namespace', 'defaults'].includes(levelOf(protect.source)),
    isExplicit: asksItself(sources),
    unreadable: [protect, keep, window].filter(({ invalid }) => invalid),
  };
}

/** Claims that say nothing themselves share their sources, and so this. */
const resolved = new WeakMap<Source[], Asked>();

/** `sources` are the places that speak for a disk, strongest first. */
export function askedBy(sources: Source[]): Asked {
  const asked = resolved.get(sources) ?? resolve(sources);
  resolved.set(sources, asked);
  return asked;
}

/** Whether an object has any say in the terms of disks. */
export function hasTermSettings(object: KubeObject): boolean {
  const source = annotationsOf(object, 'object');
  return [...termKeys, 'paused' as const].some((key) => source.textOf(key) !== undefined);
}

/** The terms alone, of a record that has more. */
export function termsIn({
  undoWindow,
  keptBy,
  keepsAt,
  protectedBy,
  windowBy,
  paused,
  notBefore,
  overruled,
  ending,
}: Terms): Terms {
  return {
    undoWindow,
    keptBy,
    keepsAt,
    protectedBy,
    windowBy,
    paused,
    notBefore,
    overruled,
    ending,
  };
}

type Said = Partial<Record<SettingKey, string>>;

function isShorter({ source, invalid, value }: Effective<'undo-window'>, than: number): boolean {
  return !source || (!invalid && value < than);
}

/** A word that the volume does not show may have been taken back since, and its set can no longer say. */
export function withoutWeaker(said: Said, recorded: Terms): Said {
  const sources: Source[] = [{ level: 'recorded', textOf: (key) => said[key] }];
  const isOff = (key: 'protect-claims' | 'keep'): boolean =>
    effective(key, sources).value === 'disabled';
  const isFromAbove = recorded.windowBy === 'namespace' || recorded.windowBy === 'defaults';
  const isWeaker: Partial<Record<string, boolean>> = {
    'protect-claims': !!recorded.protectedBy && isOff('protect-claims'),
    keep: saysKeep(recorded) && isOff('keep'),
    'undo-window': isFromAbove && isShorter(effective('undo-window', sources), recorded.undoWindow),
  };
  return Object.fromEntries(Object.entries(said).filter(([key]) => !isWeaker[key]));
}

/**
 * What a deleted set said last. Its claim's origin has that as `noted`, and the volume as `recorded`.
 * They are written one after the other, so either may be behind, and the stronger counts.
 */
export function lastSettingsOfSet(noted: Said, recorded: Terms): Said {
  const said = withoutWeaker(noted, recorded);
  const stands = (key: TermKey, level: string | undefined): boolean =>
    level === 'set' && !recorded.ending?.what.some((what) => what.startsWith(key));
  const window = effective('undo-window', [{ level: 'recorded', textOf: (key) => said[key] }]);
  // Nobody can correct the window of a set that is gone.
  if (!window.source && recorded.keptBy === unreadableWindowOn('set'))
    return { ...said, keep: 'enabled' };
  return {
    ...said,
    ...(stands('protect-claims', recorded.protectedBy) && { 'protect-claims': 'enabled' }),
    ...(stands('keep', recorded.keptBy) && { keep: 'enabled' }),
    ...(stands('undo-window', recorded.windowBy) &&
      isShorter(window, recorded.undoWindow) && {
        'undo-window': formatDuration(recorded.undoWindow),
      }),
  };
}

export function isForUnreadableWindow({ keptBy }: Terms): boolean {
  return keptBy?.startsWith(unreadableWindowOn()) ?? false;
}

/** Whether they are for good because of `keep`, and not of a window that cannot be read. */
export function saysKeep(terms: Terms): boolean {
  return terms.keptBy !== undefined && !isForUnreadableWindow(terms);
}

/** Protection that a restore or a teardown gives. It overrules an opt-out, which then takes notice. */
export function protectedAnyway(asked: Asked, protectedBy: Terms['protectedBy']): Asked {
  if (asked.terms.protectedBy ?? !protectedBy) return asked;
  const optOuts = asked.allWords.filter((word) => word.includes(' protect-claims='));
  const words = [...new Set([...(asked.terms.overruled ?? []), ...optOuts])];
  const overruled = words.length > 0 ? words : undefined;
  return { ...asked, terms: { ...asked.terms, protectedBy, overruled } };
}

/** Whether they promise a longer undo than the `other` terms. */
export function outlast(terms: Terms, other: Terms): boolean {
  return !other.keptBy && (!!terms.keptBy || terms.undoWindow > other.undoWindow);
}

/** The longer window and any `keep` of the two. */
export function strongerOf(one: Terms, other: Terms): Terms {
  const { undoWindow, windowBy } = other.undoWindow > one.undoWindow ? other : one;
  return {
    ...one,
    undoWindow,
    windowBy,
    // A window that cannot be read may be mended, and must then not have hidden a `keep`.
    keptBy: ([one, other].find(saysKeep) ?? one).keptBy ?? other.keptBy,
    paused: one.paused ?? other.paused,
  };
}
