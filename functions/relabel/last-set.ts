import { isDeepStrictEqual } from 'node:util';
import type { Cluster } from '../shared/kubernetes/cluster.ts';
import { ignoreCompacted } from '../shared/kubernetes/errors.ts';
import type { StatefulSet } from '../shared/kubernetes/objects.ts';
import { lastPassing, objectAt } from '../shared/kubernetes/past.ts';
import { firstOrdinalOf, retentionOf } from '../shared/storage/claim/membership.ts';
import { replicasOf } from '../shared/workloads/workload.ts';
import type { Journal } from './journal.ts';
import type { Side } from './labels.ts';
import type { Subject } from './objects.ts';

// While nobody holds a journal, someone may switch its set to Retain, or scale it up, and delete it.
// The journal's Delete is then nobody's word, so it counts only if the API server's history bears it out.

const retain = { whenDeleted: 'Retain', whenScaled: 'Retain' };

/** The workload as it is to be made on one side. */
export function workloadFor({ plan, progress }: Journal, side: Side): Subject {
  const workload = plan.workload[side];
  if (!progress.retainsClaims || workload.kind !== 'StatefulSet' || !workload.spec) return workload;
  return { ...workload, spec: { ...workload.spec, persistentVolumeClaimRetentionPolicy: retain } };
}

/** Latest first. They lie closest just after `since`, for the last worker may have made the set then. */
function probesOf(since: number, now: number): number[] {
  const probes = [since];
  for (let step = 1; since + step < now; step = Math.ceil(step * 1.4)) probes.unshift(since + step);
  return probes;
}

/** The last set of this name since a revision, just before it went. */
async function lastSince(
  cluster: Cluster,
  { metadata: { namespace, name } }: StatefulSet,
  since: number,
): Promise<StatefulSet | undefined> {
  const ref = { kind: 'StatefulSet', namespace, name } as const;
  const at = async (revision: number): Promise<StatefulSet | undefined> =>
    (await objectAt(cluster, ref, revision)).object;
  const { revision: now } = await objectAt(cluster, ref);
  for (const probe of probesOf(since, now)) {
    if (await at(probe))
      return at(await lastPassing(probe, now, async (revision) => !!(await at(revision))));
  }
  return undefined;
}

/** What decides which of a set's claims Kubernetes deletes. */
const reachOf = (set: StatefulSet): unknown => [
  retentionOf(set),
  firstOrdinalOf(set),
  replicasOf(set),
];

/** For a set that is missing: whether its journal says Delete, and may not have the last word. */
export async function isDeleteInDoubt(cluster: Cluster, journal: Journal): Promise<boolean> {
  const set = workloadFor(journal, 'before');
  if (set.kind !== 'StatefulSet' || isDeepStrictEqual(retentionOf(set), retain)) return false;
  const isBorneOut = await lastSince(cluster, set, Number(journal.stored.metadata.resourceVersion))
    .then((last) => !last || isDeepStrictEqual(reachOf(last), reachOf(set)))
    .catch(ignoreCompacted);
  return !isBorneOut;
}
