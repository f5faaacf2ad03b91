import { groupBy } from '../../kubernetes/group-by.ts';
import { isTerminating, type Volume } from '../../kubernetes/objects.ts';
import type { VolumeFacts } from '../facts.ts';
import { strongerOf, termsIn, type Terms } from '../terms.ts';
import { recordOf, type VolumeRecord } from './record.ts';

// What kubetender did not see of a volume's claim may show on other volumes of its namespace.

const stemOf = ({ claim }: VolumeRecord): string => claim.name.replace(/\d+$/, '');

const birthOf = ({ volume }: VolumeFacts): string => volume.metadata.creationTimestamp ?? '';

/** A replica whose claim went unseen has no record of its set. Those of the other replicas say what the set asked for. */
function withTermsOfSet(record: VolumeRecord, replicas: VolumeRecord[] = []): VolumeRecord {
  if (!record.unseen || replicas.length === 0) return record;
  const ofSet = replicas.map(({ undoWindow, windowBy, keptBy }): Terms => ({
    undoWindow: windowBy === 'set' ? undoWindow : 0,
    windowBy,
    keptBy: keptBy === 'set' ? keptBy : undefined,
  }));
  return { ...record, ...ofSet.reduce(strongerOf, termsIn(record)) };
}

/** A younger volume of its claim's name shows that a new claim has come and gone, which starts the window afresh. */
function resumedAtOf(facts: VolumeFacts, namesakes: VolumeFacts[] = []): string | undefined {
  const { record, state } = facts;
  if (state !== 'quarantined' || record.suspended || record.cause === 'replaced')
    return record.resumedAt;
  // One that has been deleted stays held, and so has no time of quarantine.
  const ends = namesakes
    .filter((other) => !isTerminating(other.volume))
    .filter((other) => other.state !== 'unmanaged' && birthOf(other) >= record.at.slice(0, 19))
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
