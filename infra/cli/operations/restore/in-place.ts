import { settingPrefix } from '../../../../events/names.ts';
import { effective, type Source } from '../../../../functions/shared/settings/effective.ts';
import { isLessSafe } from '../../../../functions/shared/settings/safety.ts';
import { hasOwnOwner } from '../../../../functions/shared/storage/claim/guard.ts';
import { setNamesFor } from '../../../../functions/shared/storage/claim/membership.ts';
import { claimSettingKeys } from '../../../../functions/shared/storage/claim/origin.ts';
import type { ClaimFacts } from '../../../../functions/shared/storage/facts.ts';
import type { VolumeRecord } from '../../../../functions/shared/storage/volume/record.ts';

// The claim that `--replace` puts in a newer one's place is at least as safe as that was.

type Saved = VolumeRecord['claim'];

/** What a claim says itself, or remembers of its deleted set, goes with it. */
const goesWithClaim = ({ level }: Source): boolean => level === 'object' || level === 'recorded';

/** Without a set to join, its successor has neither its owners nor the records that may have spared it. */
function mayBeSpared({ claim, membership }: ClaimFacts): boolean {
  return !membership && (hasOwnOwner(claim) || setNamesFor(claim.metadata.name).length > 0);
}

export function asSafeAs(newer: ClaimFacts, claim: Saved): Saved {
  const annotations = new Map(Object.entries(claim.annotations));
  const sources: Source[] = [
    { level: 'object', textOf: (key) => annotations.get(settingPrefix + key) },
    ...newer.settings.sources.filter((source) => !goesWithClaim(source)),
  ];
  for (const key of claimSettingKeys) {
    const theirs = effective(key, newer.settings.sources);
    if (!isLessSafe(effective(key, sources), theirs)) continue;
    if (theirs.source && goesWithClaim(theirs.source) && theirs.text !== undefined)
      annotations.set(settingPrefix + key, theirs.text);
    else annotations.delete(settingPrefix + key);
  }
  if (mayBeSpared(newer) && effective('collect-claims', sources).value.includes('when-unused'))
    annotations.set(`${settingPrefix}collect-claims`, 'disabled');
  return { ...claim, annotations: Object.fromEntries(annotations) };
}
