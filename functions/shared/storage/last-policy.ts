import { isLive, type Cluster } from '../kubernetes/cluster.ts';
import { isCompacted } from '../kubernetes/errors.ts';
import { groupBy } from '../kubernetes/group-by.ts';
import { is, type Claim } from '../kubernetes/objects.ts';
import type { Reader } from '../kubernetes/reader.ts';
import { guardHolders } from './claim/guard.ts';
import { retentionOf } from './claim/membership.ts';
import { ownersOf } from './claim/owners.ts';
import { markOf } from './claim/records.ts';
import { markFor, restsOnRecordedPolicy } from './claim/state.ts';
import type { ClaimFacts } from './facts.ts';

// A guarded claim outlives its set under either policy, so it does not show whether the recorded Delete
// was the last. But its last write took the set's reference off: after a switch to Retain, while the set
// lived, or else after the delete. For some minutes the API server's history tells which.

/** The revision at which a guarded claim of the set lost its reference. A mark shows that this was asked already. */
function revisionOf(claim: Claim | undefined, set: string): number[] {
  if (!claim || markOf(claim) || !guardHolders(claim).includes('reconcile-claims')) return [];
  return ownersOf(claim).some(({ uid }) => uid === set)
    ? []
    : [Number(claim.metadata.resourceVersion)];
}

async function mayHaveBeenRetain(
  cluster: Cluster,
  namespace: string,
  set: string,
  revision: number,
): Promise<boolean> {
  try {
    const policies = await cluster.select(
      'StatefulSet',
      { namespace, revision, lean: true },
      (one) =>
        is('StatefulSet', one) && one.metadata.uid === set
          ? retentionOf(one).whenDeleted
          : undefined,
    );
    return policies.includes('Retain');
  } catch (error) {
    if (isCompacted(error)) return true;
    throw error;
  }
}

/** Finds the origins whose Delete may not have been their set's last policy. Only a live cluster has a history. */
export async function readLastPolicies(
  reader: Reader,
  namespace: string,
  claims: ClaimFacts[],
): Promise<void> {
  if (!isLive(reader)) return;
  const open = claims.filter(
    (one) => !one.isOriginStale && restsOnRecordedPolicy(one) && !markFor(one),
  );
  for (const [set, some] of groupBy(open, ({ origin }) => origin?.set.uid ?? '')) {
    const [revision] = some
      .flatMap(({ claim, origin, witness }) => revisionOf(origin?.leftover ? witness : claim, set))
      .sort((one, other) => one - other);
    if (revision && (await mayHaveBeenRetain(reader, namespace, set, revision)))
      for (const facts of some) facts.isOriginStale = true;
  }
}
