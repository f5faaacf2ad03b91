import type { Context, Finding } from '../shared/chores/chore.ts';
import type { ClaimFacts } from '../shared/storage/facts.ts';
import { membershipsAmong } from '../shared/storage/claim/membership.ts';
import { isTemporary } from '../shared/storage/claim/owners.ts';
import { readClaims, readVolumes } from '../shared/storage/read.ts';
import { ignoreForbidden } from '../shared/kubernetes/errors.ts';
import { describe, isTerminating, type KubeObject } from '../shared/kubernetes/objects.ts';
import type { Reader } from '../shared/kubernetes/reader.ts';
import type { Workload } from '../shared/workloads/workload.ts';
import { awaitsProtection, wishFor } from './claims.ts';
import { refusal } from './request.ts';

// Any workload may own claims, itself or through its ReplicaSets, Jobs and pods. They go with it.

/** Those among `glance`, but for scratch disks and the claims of a set's templates. */
export async function readBelongings(
  reader: Reader,
  workload: Workload,
  parts: KubeObject[],
  glance: KubeObject[],
  context: Context,
): Promise<ClaimFacts[]> {
  const uids = new Set([workload, ...parts].map(({ metadata }) => metadata.uid));
  const membershipsOf = membershipsAmong(workload.kind === 'StatefulSet' ? [workload] : []);
  const names = glance
    .filter(({ metadata }) => metadata.ownerReferences?.some(({ uid }) => uids.has(uid)))
    .map(({ metadata }) => metadata.name)
    .filter((name) => membershipsOf(name).length === 0);
  if (names.length === 0) return [];
  const { namespace = '' } = workload.metadata;
  const { claims } = await readClaims(reader, { namespace, names }, context);
  const belongings = [...claims.values()].filter(
    ({ claim }) => !isTemporary(claim) && !isTerminating(claim),
  );
  await readVolumes(reader, belongings).catch(ignoreForbidden);
  return belongings;
}

/** They have no guard, so what would save a claim of a set holds the whole teardown up. */
export function objectionsOf(workload: Workload, belongings: ClaimFacts[]): Finding[] {
  return belongings.flatMap((facts) => {
    const { claim } = facts;
    const unprotected = `It is not protected yet: run "kubetender sweep -n ${claim.metadata.namespace ?? ''}".`;
    const why = wishFor(facts) ?? (awaitsProtection(facts) ? unprotected : undefined);
    return why ? refusal(workload, `it would take ${describe(claim)} along. ${why}`) : [];
  });
}
