import { isDeepStrictEqual } from 'node:util';
import type { Config } from '../../../../events/config/config.ts';
import type { Context } from '../../chores/chore.ts';
import type { Known } from '../../kubernetes/known.ts';
import { isTerminating, type KubeObject } from '../../kubernetes/objects.ts';
import { copyOf } from '../../kubernetes/writes.ts';
import { defaultsFor, sourcesOf, strongestGlobFirst } from '../../settings/effective.ts';
import { mayOverlap } from '../../settings/globs.ts';
import type { ClusterFacts } from '../facts.ts';
import { mayBePaused } from '../pause.ts';
import { nextTerms, noticeFor } from '../loosening.ts';
import { askedBy, outlast, strongerOf, type Asked, type Terms, termsIn } from '../terms.ts';
import {
  coverageOf,
  endOfProtection,
  globCoverageOf,
  globKeyOf,
  type HoldList,
  type ProtectedGlob,
} from './list.ts';
import { listOf } from './read.ts';

// What the hold's list is to be next. Its entries have terms, and follow the same rule as a volume's.

/** A namespace's terms, `opted-out` of a glob, or no entry. */
type Entry = Terms | 'opted-out' | undefined;

const isSame = (one: Terms | undefined, other: Terms | undefined): boolean =>
  JSON.stringify(one && termsIn(one)) === JSON.stringify(other && termsIn(other));

function entryOf(list: HoldList, name: string): Entry {
  return list.optedOut.has(name) ? 'opted-out' : list.namespaces.get(name);
}

/** The terms that a namespace is to have. One that is gone has none. */
export function termsOfNamespace(
  name: string,
  namespace: KubeObject | undefined,
  { hold, isPaused }: ClusterFacts,
  context: Context,
): Terms | undefined {
  if (!namespace) return undefined;
  const asked = askedBy(sourcesOf(undefined, namespace, context.config));
  const terms = nextTerms(
    coverageOf(listOf(hold), name),
    asked,
    context,
    isTerminating(namespace) || mayBePaused(isPaused),
  );
  return terms.protectedBy ? terms : undefined;
}

function hasEnded(terms: Terms, now: Date): boolean {
  const end = endOfProtection(terms);
  return end !== undefined && new Date(end) <= now;
}

/**
 * An entry is dropped in two writes, with a fresh look between them. Whoever opts the namespace in
 * again meanwhile must take the first back, and so makes the second fail.
 */
function withoutCoverage(
  list: HoldList,
  name: string,
  exists: boolean,
  now: Date,
  mayDrop: boolean,
): Entry {
  const covering = coverageOf(list, name);
  const wanted = exists && globCoverageOf(list, name) ? 'opted-out' : undefined;
  const isNamed = list.namespaces.has(name);
  if (!covering || (!exists && !isNamed)) return wanted;
  if (isNamed && hasEnded(covering, now)) return mayDrop ? wanted : covering;
  return { ...covering, ending: { at: now.toISOString(), what: ['protect-claims'] } };
}

/** A held volume whose claim went unseen has its terms only here, so they last until it is quarantined. */
function noWeakerThan(covering: Terms | undefined, terms: Terms | undefined): Terms | undefined {
  if (!covering || !terms) return terms;
  const isWeaker = terms.undoWindow < covering.undoWindow || (!!covering.keptBy && !terms.keptBy);
  return isWeaker
    ? { ...strongerOf(terms, covering), ending: terms.ending ?? covering.ending }
    : terms;
}

/** The list with what these namespaces ask for. Only a look at all of a namespace's volumes `mayDrop` it, or weaken its terms. One that `isReleased` gets no notice. */
export function withNamespaces(
  list: HoldList,
  namespaces: [name: string, namespace: KubeObject | undefined][],
  {
    isPaused,
    mayDrop,
    isReleased,
  }: { isPaused: Known<boolean>; mayDrop: boolean; isReleased?: boolean },
  context: Context,
): HoldList {
  const cluster = { hold: { list, isCurrent: true, isBound: true }, isPaused };
  const changes = namespaces.flatMap(([name, namespace]) => {
    const due = isReleased ? undefined : termsOfNamespace(name, namespace, cluster, context);
    const terms = mayDrop ? due : noWeakerThan(coverageOf(list, name), due);
    const own = isSame(terms, globCoverageOf(list, name)) ? undefined : terms;
    const entry = terms ? own : withoutCoverage(list, name, !!namespace, context.now, mayDrop);
    const before = entryOf(list, name);
    const stays =
      typeof entry === 'object' && typeof before === 'object'
        ? isSame(entry, before)
        : entry === before;
    return stays ? [] : [[name, entry] as const];
  });
  if (changes.length === 0) return list;
  const next = { ...list, namespaces: new Map(list.namespaces), optedOut: new Set(list.optedOut) };
  for (const [name, entry] of changes) {
    next.namespaces.delete(name);
    next.optedOut.delete(name);
    if (entry === 'opted-out') next.optedOut.add(name);
    else if (entry) next.namespaces.set(name, entry);
  }
  return next;
}

/**
 * What has been promised under a glob that is wanted. A new one answers for those from which it may take
 * namespaces. So does one that returns, for they have stood in for it.
 */
function recordedFor(one: ProtectedGlob, { globs }: HoldList): Terms | undefined {
  const same = globs.find((old) => globKeyOf(old) === globKeyOf(one));
  if (same && !endOfProtection(same.terms)) return same.terms;
  if (one.also) return same && { ...same.terms, ending: undefined };
  const [first, ...more] = globs
    .filter(({ glob }) => strongestGlobFirst(one.glob, glob) <= 0 && mayOverlap(one.glob, glob))
    .filter(({ also, except }) => !also && !except.includes(one.glob))
    .map(({ terms }) => terms);
  return first && { ...more.reduce(strongerOf, first), ending: undefined };
}

/** Whether a namespace that matches both globs is unprotected. One that only gives other settings takes nothing away. */
function optsOutOf(glob: string, stronger: string, config: Config): boolean {
  const own = defaultsFor(stronger, config).filter((source) => source.glob === stronger);
  return !askedBy([...own, ...defaultsFor(glob, config)]).terms.protectedBy;
}

/** What the defaults ask for a name that matches both globs. */
function askedUnder(glob: string, other: string, config: Config): Asked {
  const sources = [glob, other].flatMap((one) => defaultsFor(one, config));
  const ofGlobs = sources
    .filter((source) => source.glob)
    .sort((one, next) => strongestGlobFirst(one.glob ?? '', next.glob ?? ''));
  return askedBy([...ofGlobs, ...sources.slice(-1)]);
}

type Wanted = ProtectedGlob & { asked: Asked };

/** Settings are merged key by key, so a glob that only overlaps may give a longer window, or `keep`. */
function wantedFor(glob: string, all: string[], config: Config): Wanted[] {
  const asked = askedBy(defaultsFor(glob, config));
  if (!asked.terms.protectedBy) return [];
  const stronger = all.slice(0, all.indexOf(glob));
  const except = stronger.filter((other) => optsOutOf(glob, other, config));
  const comesFirst = (other: string): boolean =>
    stronger.includes(other) && !!askedBy(defaultsFor(other, config)).terms.protectedBy;
  const overlaps = all
    .filter((also) => mayOverlap(glob, also) && !comesFirst(also))
    .map((also) => ({ also, asked: askedUnder(glob, also, config) }))
    .filter(({ asked: { terms } }) => terms.protectedBy && outlast(terms, asked.terms));
  return [{ asked }, ...overlaps].map((one) => ({ ...one, glob, except, terms: one.asked.terms }));
}

/** The list with the configuration's defaults, under which a namespace is protected before anyone has seen it. */
export function withGlobs(list: HoldList, isFrozen: boolean, context: Context): HoldList {
  const { config } = context;
  const all = [...new Set([...Object.keys(config.namespaceDefaults), '*'])].sort(
    strongestGlobFirst,
  );
  const wanted = all
    .flatMap((glob) => wantedFor(glob, all, config))
    .map((one) => ({ ...one, recorded: recordedFor(one, list) }));
  const vanished = list.globs
    .filter((old) => !wanted.some((one) => globKeyOf(one) === globKeyOf(old)))
    .map((old) => ({ ...old, recorded: old.terms, asked: askedBy([]) }));
  const globs = [...wanted, ...vanished].flatMap((one) => {
    const terms = nextTerms(one.recorded, one.asked, context, isFrozen);
    const { glob, also, except } = one;
    return terms.protectedBy ? { glob, also, except, terms } : [];
  });
  globs.sort((one, other) => strongestGlobFirst(one.glob, other.glob));
  return isDeepStrictEqual(copyOf(globs), copyOf(list.globs)) ? list : { ...list, globs };
}

/**
 * Where the list `before` protected anything, a new class is exempt only after notice: the configuration
 * may be the wrong one. The API server goes by that date alone, so a pause calls the notice off.
 */
export function withExemptClasses(
  list: HoldList,
  before: HoldList,
  { config, now, givesNotice }: Context,
  isFrozen = false,
): HoldList {
  const known = new Map(Object.entries(list.exemptClasses));
  function dateFor(name: string): string | undefined {
    if (known.has(name)) return known.get(name);
    const promised = [...before.namespaces.values(), ...before.globs.map(({ terms }) => terms)];
    const notice = promised.reduce((longest, terms) => Math.max(longest, noticeFor(terms)), 0);
    if (notice > 0 && !givesNotice) return undefined;
    return new Date(now.getTime() + notice).toISOString().replace(/\.\d+/, '');
  }
  const exemptClasses = Object.fromEntries(
    config.claims.unprotectedClasses.flatMap((name) => {
      const since = dateFor(name);
      return since && !(isFrozen && new Date(since) > now) ? [[name, since]] : [];
    }),
  );
  return isDeepStrictEqual(exemptClasses, list.exemptClasses) ? list : { ...list, exemptClasses };
}
