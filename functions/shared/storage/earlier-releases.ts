import * as z from 'zod';
import { day } from '../../../events/duration.ts';
import { installNamespace } from '../../../events/names.ts';
import { tryJson } from '../kubernetes/json.ts';
import type { Volume } from '../kubernetes/objects.ts';
import type { Reader } from '../kubernetes/reader.ts';
import { teardownHoldOf } from './claim/records.ts';
import type { ClaimFacts } from './facts.ts';
import type { Memory } from './memory.ts';
import { strongerOf, termsIn, type Asked, type Terms } from './terms.ts';
import { purgeTimeOf, type VolumeRecord } from './volume/record.ts';
import { ownWordsOn } from './volume/terms.ts';

// What earlier releases left in a cluster, and what it takes to carry on from it.

const installationSchema = z.object({ release: z.string() });

/** Up to 0.2, the installed chore sets Retain again on every volume that it protects. */
export async function hasOldRelease(reader: Reader): Promise<boolean> {
  const stored = await reader.get('ConfigMap', installNamespace, 'installation');
  if (!stored) return false;
  const { release } =
    installationSchema.safeParse(tryJson(stored.data?.['installation.json'] ?? '')).data ?? {};
  return release === undefined || /^0\.[12]\./.test(release);
}

/** The UID of a set that 0.1 made an owner of the claim, which would delete it without an undo. */
export function ownerFromFirstRelease({ claim, origin }: ClaimFacts): string | undefined {
  const hold = teardownHoldOf(claim);
  return origin?.ownedAt !== undefined || hold?.given
    ? (hold?.setUid ?? origin?.set.uid)
    : undefined;
}

/** 0.2 did not say where terms came from. What goes beyond the `others` is taken for the deleted set's. */
export function withLevelsOfDeletedSet(record: VolumeRecord, others: Terms): Terms {
  if (record.windowBy) return record;
  return {
    ...record,
    windowBy: record.undoWindow > others.undoWindow ? 'set' : undefined,
    keptBy: record.keptBy === record.claim.uid && !others.keptBy ? 'set' : record.keptBy,
  };
}

/** 0.2 did not note which annotations a restore had overruled. None of those that stand is a fresh word. */
export function withWordsBeforeRestore(recorded: Terms, { allWords }: Asked): Terms {
  const isOld = recorded.protectedBy === 'restore' && !recorded.windowBy && !recorded.overruled;
  return isOld ? { ...recorded, overruled: allWords } : recorded;
}

/** 0.2's `uninstall` promised that nothing would purge what it left, but did not mark that. So a purge that is long overdue waits as after a pause. */
export function withPauseIfLeft(volume: Volume, record: VolumeRecord, now: Date): VolumeRecord {
  if (record.windowBy ?? record.notBefore ?? ownWordsOn(volume).length > 0) return record;
  const due = purgeTimeOf(volume, record)?.getTime() ?? Infinity;
  return due + day < now.getTime() ? { ...record, paused: true } : record;
}

/** In a pause 0.2 wrote nothing to a volume, and noted its namespace's terms in the ledger. */
export function withTermsFromLedger(record: VolumeRecord, { terms }: Memory): VolumeRecord {
  const noted = terms?.[record.uid];
  return noted
    ? { ...record, ...strongerOf(termsIn(record), { ...noted, windowBy: 'namespace' }) }
    : record;
}
