import { groupBy } from '../../kubernetes/group-by.ts';
import { isTerminating, type Volume } from '../../kubernetes/objects.ts';
import type { VolumeFacts } from '../facts.ts';
import { strongerOf, termsIn, type Terms } from '../terms.ts';
import { isReleased, recordOf, type VolumeRecord } from './record.ts';

// What kubetender did not see of a volume's claim may show on other volumes of its namespace.

const stemOf = ({ claim }: VolumeRecord): string => claim.name.replace(/\d+$/, '');

const birthOf = ({ volume }: VolumeFacts): string => volume.metadata.creationTimestamp ?? '';

/** A replica that was not seen while its set lived has no record of it. Those of the other replicas say what the set asked for. */
function withTermsOfSet(record: VolumeRecord, replicas: VolumeRecord[] = []): VolumeRecord {
  if (record.set !== undefined || replicas.length === 0) return record;
  const ofSet = replicas.map(({ undoWindow, windowBy, keptBy }): Terms => ({
    undoWindow: windowBy === 'set' ? undoWindow : 0,
    windowBy,
    keptBy: keptBy === 'set' ? keptBy : undefined,
  }));
  return { ...record, ...ofSet.reduce(strongerOf, termsIn(record)) };
}

/** One that has been deleted stays held, and is never quarantined. Without a record, only Kubernetes' release tells the time. */
function hasTimeOfEnd({ volume, state }: VolumeFacts): boolean {
  const isDated = isReleased(volume) && volume.status?.lastPhaseTransitionTime !== undefined;
  return !isTerminating(volume) && (state !== 'unmanaged' || isDated);
}

/** A younger volume of its claim's name shows that a new claim has come and gone, which starts the window afresh. */
function resumedAtOf(facts: VolumeFacts, namesakes: VolumeFacts[] = []): string | undefined {
  const { record, state } = facts;
  if (state !== 'quarantined' || record.suspended || record.cause === 'replaced')
    return record.resumedAt;
  const ends = namesakes
    .filter((other) => hasTimeOfEnd(other) && birthOf(other) >= record.at.slice(0, 19))
    .map((other) => other.record.at)
    .filter((at) => at > (record.resumedAt ?? record.at));
  return ends.sort().at(-1) ?? record.resumedAt;
}

/** Completes the records of `withoutClaim`. `all` are the volumes that were read with them. */
export function learnFromRelatives(withoutClaim: VolumeFacts[], all: Volume[]): void {
  if (withoutClaim.length === 0) return;
  const ofSets = all.flatMap((volume) => recordOf(volume) ?? []).filter(({ set }) => set);
  const replicas = groupBy(ofSets, stemOf);
  const namesakes = groupBy(withoutClaim, ({ record }) => record.claim.name);
  for (const facts of withoutClaim) {
    const resumedAt = resumedAtOf(facts, namesakes.get(facts.record.claim.name));
    const record = withTermsOfSet(facts.record, replicas.get(stemOf(facts.record)));
    facts.record = resumedAt ? { ...record, resumedAt } : record;
  }
}
