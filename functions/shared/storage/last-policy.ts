import { isLive, type Cluster } from '../kubernetes/cluster.ts';
import { ignoreCompacted } from '../kubernetes/errors.ts';
import { groupBy } from '../kubernetes/group-by.ts';
import type { Claim, StatefulSet } from '../kubernetes/objects.ts';
import { lastPassing, objectAt } from '../kubernetes/past.ts';
import type { Reader } from '../kubernetes/reader.ts';
import { retentionOf } from './claim/membership.ts';
import { originOf, type Origin } from './claim/origin.ts';
import { markFor, restsOnRecordedPolicy } from './claim/state.ts';
import type { ClaimFacts } from './facts.ts';

// A set can be switched to Retain and deleted before its claims have recorded that. So a Delete on
// record collects a claim only if the API server's history shows that it was the last policy.

/** The claim's set just before it went. Undefined once the API server has compacted that. */
async function lastStateOf(
  cluster: Cluster,
  claim: Claim,
  set: Origin['set'],
): Promise<StatefulSet | undefined> {
  const { namespace, name } = claim.metadata;
  const setRef = { kind: 'StatefulSet', namespace, name: set.name } as const;
  async function setAt(revision: number): Promise<StatefulSet | undefined> {
    const { object } = await objectAt(cluster, setRef, revision);
    return object?.metadata.uid === set.uid ? object : undefined;
  }
  // A set that is missing has gone only if the claim had recorded it by then.
  async function isBeforeDelete(revision: number): Promise<boolean> {
    if (await setAt(revision)) return true;
    const { object } = await objectAt(cluster, { kind: claim.kind, namespace, name }, revision);
    return !object || originOf(object)?.set.uid !== set.uid;
  }
  const now = await objectAt(cluster, setRef);
  const last = await lastPassing(
    1,
    now.revision,
    async (revision) => (await isBeforeDelete(revision).catch(ignoreCompacted)) ?? true,
  );
  return setAt(last).catch(ignoreCompacted);
}

function needsHistory(facts: ClaimFacts): facts is ClaimFacts & { origin: Origin } {
  return !facts.isOriginStale && restsOnRecordedPolicy(facts);
}

/** Finds the origins whose Delete may not have been their set's last policy. */
export async function readLastPolicies(reader: Reader, claims: ClaimFacts[]): Promise<void> {
  if (!isLive(reader)) return;
  for (const some of groupBy(
    claims.filter(needsHistory),
    ({ origin }) => origin.set.uid,
  ).values()) {
    const [first] = some;
    if (!first || some.some((facts) => markFor(facts)?.isPolicyProved)) continue;
    const set = await lastStateOf(reader, first.claim, first.origin.set);
    if (!set || retentionOf(set).whenDeleted !== 'Delete')
      for (const facts of some) facts.isOriginStale = true;
  }
}
