import type { Config } from '../../../../events/config/config.ts';
import { protectedLabel } from '../../../../events/names.ts';
import type { Context } from '../../chores/chore.ts';
import { ifKnown } from '../../kubernetes/known.ts';
import type { Claim, Volume } from '../../kubernetes/objects.ts';
import { annotationsOf, hasSettings, isTornDown, type Source } from '../../settings/effective.ts';
import { withLevelsOfDeletedSet, withWordsBeforeRestore } from '../earlier-releases.ts';
import { hasOwnPause, ownVolumeOf, type ClaimFacts } from '../facts.ts';
import { coverageOf, isCoveredByList } from '../hold/list.ts';
import { listOf } from '../hold/read.ts';
import { mayBePaused } from '../pause.ts';
import { freshWordOn, nextTerms, weakerKeys, type Clock } from '../loosening.ts';
import {
  askedBy,
  lastSettingsOfSet,
  protectedAnyway,
  saysKeep,
  termsIn,
  withoutWeaker,
  type Asked,
  type Terms,
} from '../terms.ts';
import { exemptLabel, hasLabel, recordOf } from '../volume/record.ts';
import { doubtOnFate, isDoomed } from './doomed.ts';
import { isBeingRecreated, isOurGuard } from './guard.ts';
import { isInRange } from './membership.ts';
import { isTemporary, ownersOf } from './owners.ts';
import { markOf } from './records.ts';
import { sourceOfDeletedSet } from './settings.ts';
import { timesOf } from './times.ts';

// What the rule of `terms.ts` makes of one claim.

export function isOfUnprotectedClass({ spec }: Claim, config: Config): boolean {
  return config.claims.unprotectedClasses.includes(spec?.storageClassName ?? '');
}

/** Until then a restored claim is the next pruner's prey. */
function isOwnedOrUsed({ claim, membership, users }: ClaimFacts): boolean {
  return (
    (membership !== undefined && isInRange(membership)) ||
    ownersOf(claim).some((owner) => !isOurGuard(claim, owner)) ||
    ifKnown(users)?.byClaim.has(claim.metadata.name) === true
  );
}

/** Protection that begins after a set's delete is the later word. */
function sourcesBeforeRecord(
  { settings, origin, namespace }: ClaimFacts,
  volume: Volume,
): Source[] {
  const others = settings.sources.filter(({ level }) => level !== 'recorded');
  if (!origin || others.length === settings.sources.length || hasLabel(volume, exemptLabel))
    return settings.sources;
  const { terms } = askedBy(others);
  const said = terms.protectedBy ? withoutWeaker(origin.settings, terms) : origin.settings;
  return others.toSpliced(1, 0, sourceOfDeletedSet(origin.set.name, said, namespace));
}

/** A set's settings outlive it: in the claim's origin, and in the terms on its volume. */
function sourcesOfClaim(facts: ClaimFacts, volume: Volume): Source[] {
  const { claim, settings, membership, origin, namespace } = facts;
  if (membership) return settings.sources;
  const record = recordOf(volume);
  if (!record) return sourcesBeforeRecord(facts, volume);
  if (!record.set || record.claim.name !== claim.metadata.name) return settings.sources;
  const others = settings.sources.filter(({ level }) => level !== 'recorded');
  const hasOrigin = origin && others.length < settings.sources.length;
  const said = (hasOrigin ? origin.settings : record.safeguards?.set) ?? {};
  const recorded = withLevelsOfDeletedSet(record, askedBy(settings.sources).terms);
  const set = sourceOfDeletedSet(record.set, lastSettingsOfSet(said, recorded), namespace);
  return others.toSpliced(1, 0, set);
}

function sourcesOfDisk(facts: ClaimFacts): Source[] {
  const volume = ownVolumeOf(facts);
  if (!volume) return facts.settings.sources;
  const sources = sourcesOfClaim(facts, volume);
  return hasSettings(volume) ? [annotationsOf(volume, 'volume'), ...sources] : sources;
}

/** A temporary claim needs no undo, unless it or its volume asks for one. */
export function isScratch(facts: ClaimFacts): boolean {
  return isTemporary(facts.claim) && !askedBy(sourcesOfDisk(facts)).isExplicit;
}

/** The window that a mark has announced holds whoever deletes the claim. */
function withWindowOfMark(asked: Asked, facts: ClaimFacts): Asked {
  if (!markOf(facts.claim)) return asked;
  const { length, by } = timesOf(facts)['undo-window'];
  if (length <= asked.terms.undoWindow) return asked;
  const terms = { ...asked.terms, undoWindow: length, windowBy: by };
  return { ...asked, terms, words: { ...asked.words, 'undo-window': undefined } };
}

/** What the settings ask for a claim. That its kind or its class exempts it is nobody's word. */
export function askedOf(facts: ClaimFacts, config: Config): Asked {
  const asked = withWindowOfMark(askedBy(sourcesOfDisk(facts)), facts);
  if (!asked.terms.protectedBy) return asked;
  const isOfExemptClass =
    asked.isBlanket && isOfUnprotectedClass(facts.claim, config) && !isBeingTornDown(facts);
  if (!isOfExemptClass && !isScratch(facts)) return asked;
  const words = { ...asked.words, 'protect-claims': undefined };
  return { ...asked, words, terms: { ...asked.terms, protectedBy: undefined } };
}

function isBeingTornDown({ namespace }: ClaimFacts): boolean {
  return namespace !== undefined && isTornDown(namespace);
}

/** What has been promised for it: by its volume's record, or else by what holds the volume without one. */
export function recordedOf(facts: ClaimFacts): Terms | undefined {
  const volume = ownVolumeOf(facts);
  const record = volume && recordOf(volume);
  if (!volume || record || isTemporary(facts.claim)) return record;
  const list = listOf(facts.cluster.hold);
  if (isCoveredByList(volume, list)) return coverageOf(list, facts.claim.metadata.namespace ?? '');
  // A backup tool copies a volume's labels to its successor, and they hold that too.
  return hasLabel(volume, protectedLabel)
    ? { ...askedBy([]).terms, protectedBy: 'claim' }
    : undefined;
}

export function isAskedToWeaken(facts: ClaimFacts, config: Config): boolean {
  const recorded = recordedOf(facts);
  return !!recorded?.protectedBy && weakerKeys(recorded, askedOf(facts, config)).length > 0;
}

/** A word that may have come after the delete is worth no more than notice. A new claim may be born with its own or its set's. */
function asHeard(asked: Asked, facts: ClaimFacts): Asked {
  if (!doubtOnFate(facts)) return asked;
  const volume = ownVolumeOf(facts);
  const own = sourcesOfDisk(facts).filter(({ level }) => level !== 'namespace');
  return { ...asked, words: volume && recordOf(volume) ? {} : askedBy(own).words };
}

/** Whether nothing may become weaker now. A set that is being made again is away, with its settings. */
function isFrozen(facts: ClaimFacts): boolean {
  return (
    mayBePaused(facts.cluster.isPaused) ||
    hasOwnPause(facts) ||
    isDoomed(facts) ||
    isBeingRecreated(facts.claim)
  );
}

/** The terms on which its volume is kept if the claim is deleted now. */
export function termsOf(
  facts: ClaimFacts,
  context: Pick<Context, 'config'> & Clock,
  stored = recordedOf(facts),
): Terms {
  const asked = askedOf(facts, context.config);
  const recorded = stored && withWordsBeforeRestore(stored, asked);
  const awaitsUse =
    recorded?.protectedBy === 'restore' &&
    !freshWordOn('protect-claims', asked, recorded) &&
    !isOwnedOrUsed(facts);
  const due = protectedAnyway(asked, awaitsUse ? 'restore' : facts.takenWith && 'set');
  return nextTerms(recorded && termsIn(recorded), asHeard(due, facts), context, isFrozen(facts));
}

/** Whether the claim, or anything that speaks for it, says `keep`. */
export function isMarkedKeep(facts: ClaimFacts, context: Pick<Context, 'config' | 'now'>): boolean {
  return saysKeep(termsOf(facts, context));
}
