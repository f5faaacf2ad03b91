import type { Config } from '../../../../events/config/config.ts';
import { formatDuration } from '../../../../events/duration.ts';
import { settingPrefix } from '../../../../events/names.ts';
import {
  annotationsOf,
  effective,
  type Source,
} from '../../../../functions/shared/settings/effective.ts';
import { isLessSafe, safestChoices } from '../../../../functions/shared/settings/safety.ts';
import {
  hasOwnerBesideSet,
  hasOwnOwner,
} from '../../../../functions/shared/storage/claim/guard.ts';
import { setNamesFor } from '../../../../functions/shared/storage/claim/membership.ts';
import { claimSettingKeys } from '../../../../functions/shared/storage/claim/origin.ts';
import { isKeepingLabel } from '../../../../functions/shared/storage/declarations.ts';
import type { ClaimFacts } from '../../../../functions/shared/storage/facts.ts';
import {
  copyOfClaim,
  type VolumeRecord,
} from '../../../../functions/shared/storage/volume/record.ts';
import { claimInPlaceOf } from '../../../../functions/shared/storage/volume/safeguards.ts';
import { newerCopy, type ClaimCopy } from './claim.ts';

// A claim that comes back in another's place, or under another name, is no less safe for it. Its own
// settings outrank all that is said later, so it is given only a choice that none could outdo, or a longer time.

type Saved = VolumeRecord['claim'];

const optOut = { 'collect-claims': 'disabled' };

function withSettings(claim: Saved, values: Record<string, string>): Saved {
  const added = Object.entries(values).map(([key, text]) => [settingPrefix + key, text] as const);
  return { ...claim, annotations: { ...claim.annotations, ...Object.fromEntries(added) } };
}

/** What a claim says itself, or remembers of its deleted set, goes with it. */
const goesWithClaim = ({ level }: Source): boolean => level === 'object' || level === 'recorded';

/** Without a set to join, its successor has neither its owners nor the records that may have spared it. */
function mayBeSpared({ claim, membership }: ClaimFacts): boolean {
  return !membership && (hasOwnOwner(claim) || setNamesFor(claim.metadata.name).length > 0);
}

function asSafeAs(newer: ClaimFacts, claim: Saved): Saved {
  const { labels, annotations } = claim;
  const draft = { ...newer.claim, metadata: { ...newer.claim.metadata, labels, annotations } };
  const own = annotationsOf(draft, 'object');
  const sources = [own, ...newer.settings.sources.filter((source) => !goesWithClaim(source))];
  const stronger = claimSettingKeys.flatMap((key) => {
    const [mine, theirs] = [effective(key, sources), effective(key, newer.settings.sources)];
    const isOwnTime = typeof theirs.value === 'number' && mine.source === own && !theirs.invalid;
    const text = isOwnTime ? formatDuration(Number(theirs.value)) : safestChoices[key];
    return text !== undefined && isLessSafe(mine, theirs) ? [[key, text] as const] : [];
  });
  const isExposed =
    mayBeSpared(newer) && effective('collect-claims', sources).value.includes('when-unused');
  return withSettings(claim, { ...Object.fromEntries(stronger), ...(isExposed && optOut) });
}

/** Under another name a claim loses its labels, so an opt-out stands in for one that kept it. */
function asSafeUnder(name: string, claim: Saved, config: Config): Saved {
  const isKept = Object.entries(claim.labels).some(([key, text]) =>
    isKeepingLabel(key, text, config),
  );
  return name !== claim.name && isKept ? withSettings(claim, optOut) : claim;
}

interface Place {
  record: VolumeRecord;
  name: string;
  copy?: ClaimCopy;
  /** The claim that has the name now. It is the `rival` too if it has to go. */
  facts?: ClaimFacts;
  rival?: ClaimFacts;
}

/** What the record is to say of the claim to make, by the copy and by the newer claim too. */
export function recordToSave(place: Place, config: Config): VolumeRecord {
  const { record, name, facts, rival } = place;
  const copy = newerCopy(record, place.copy);
  const saved = { ...record, claim: copy ? copyOfClaim(copy) : record.claim };
  const merged = claimInPlaceOf(facts?.claim, saved, config);
  const claim = asSafeUnder(name, rival ? asSafeAs(rival, merged) : merged, config);
  const set = facts?.membership?.set.metadata.name ?? record.set;
  const hadOwner = [copy, facts?.claim].some((one) => one && hasOwnerBesideSet(one, set));
  return { ...record, claim, ...(hadOwner && { hadOwner }) };
}

/** Follows the sentence about the reservation. Empty unless the claim gets a setting that it did not have. */
export function remarkOnSettings(was: Saved, { annotations }: Saved): string {
  const added = Object.entries(annotations)
    .filter(([key, text]) => key.startsWith(settingPrefix) && was.annotations[key] !== text)
    .map(([key, text]) => `${key}=${text}`);
  return added.length > 0 ? ` To be no less safe, that gets ${added.join(' and ')}.` : '';
}
