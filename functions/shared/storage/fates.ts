import { groupBy } from '../kubernetes/group-by.ts';
import { isKnown, unlessForbidden } from '../kubernetes/known.ts';
import type { Claim } from '../kubernetes/objects.ts';
import type { Reader } from '../kubernetes/reader.ts';
import { isTornDown } from '../settings/effective.ts';
import { readWorkload } from '../workloads/workload.ts';
import { fateOf, type Origin } from './claim/origin.ts';
import { type ClaimFacts, ownVolumeOf } from './facts.ts';
import { readEach, type Scope } from './scope.ts';
import { recordOf } from './volume/record.ts';

// What has become of the workloads that claims belonged to. These are steps of `read.ts`.

function hasLostSet(facts: ClaimFacts): facts is ClaimFacts & { origin: Origin } {
  return facts.origin !== undefined && !facts.membership;
}

/** How the sets that are gone were deleted, and the revisions of those claims that `needs` them. */
export async function readFates(
  reader: Reader,
  view: { scope: Scope; claims: Map<string, ClaimFacts> },
  needs: (facts: ClaimFacts) => boolean,
): Promise<void> {
  const { namespace } = view.scope;
  const all = [...view.claims.values()];
  const withoutSet = all.filter(hasLostSet);
  if (withoutSet.length === 0 && !all.some(needs)) return;
  const revisions = await reader.listMetadata('ControllerRevision', { namespace, lean: true });
  for (const facts of all) facts.revisions = revisions;
  const unread = withoutSet
    .flatMap(({ origin }) => origin.witness ?? [])
    .filter((name) => view.scope.claims !== 'all' && !view.claims.has(name));
  const others = await readEach(reader, 'PersistentVolumeClaim', namespace, unread);
  const witnessOf = ({ witness = '' }: Origin): Claim | undefined =>
    view.claims.get(witness)?.claim ?? others.find(({ metadata }) => metadata.name === witness);
  for (const facts of withoutSet) {
    facts.fate = fateOf(facts.origin, revisions);
    facts.witness = witnessOf(facts.origin);
  }
}

/** A teardown lasts until it is cancelled, or its workload is gone. The protection that it gave then ends after notice. */
export async function readTeardowns(reader: Reader, claims: ClaimFacts[]): Promise<void> {
  const takers = groupBy(claims, (facts) => {
    const volume = ownVolumeOf(facts);
    const taker = volume && recordOf(volume)?.takenWith;
    facts.takenWith = taker;
    return taker?.uid;
  });
  takers.delete(undefined);
  for (const [uid, taken] of takers) {
    const taker = taken[0]?.takenWith;
    const workload = taker && (await unlessForbidden(readWorkload(reader, taker)));
    if (!isKnown(workload) || (workload && workload.metadata.uid === uid && isTornDown(workload)))
      continue;
    for (const facts of taken) facts.takenWith = undefined;
  }
}
