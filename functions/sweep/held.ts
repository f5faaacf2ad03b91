// The look for held volumes, which runs every few minutes: a hold must not wait for the next sweep.
import type { BusEvent } from '../../events/bus.ts';
import { protectedLabel } from '../../events/names.ts';
import type { Key } from '../shared/chores/chore.ts';
import type { Cluster } from '../shared/kubernetes/cluster.ts';
import { groupBy } from '../shared/kubernetes/group-by.ts';
import { claimNamespaceOf, is, namespaceOf, namespaceRef } from '../shared/kubernetes/objects.ts';
import { chunksOf } from '../shared/runtime/discover.ts';
import type { Target } from '../shared/runtime/platform.ts';
import { findHeld, isInForce, readHold } from '../shared/storage/hold/read.ts';
import { volumeKey } from '../shared/storage/locate.ts';
import { policyOf } from '../shared/storage/volume/record.ts';

export interface Look {
  held: number;
  /** Volumes that count on a hold which is not in force. */
  exposed: number;
  /** The work for `protect-claims`. */
  requests: BusEvent[];
}

/** The namespace of each such volume. No audit event tells that the policy was deleted or edited. */
async function findExposed(cluster: Cluster): Promise<string[]> {
  if (isInForce(await readHold(cluster))) return [];
  const labels = { matchExpressions: [{ key: protectedLabel, operator: 'Exists' }] };
  return cluster.select('PersistentVolume', { labels, lean: true }, (volume) =>
    is('PersistentVolume', volume) && policyOf(volume) !== 'Retain'
      ? claimNamespaceOf(volume)
      : undefined,
  );
}

/** Only reads: the policy, one list of volumes, and if any is protected, one of claims' metadata. */
export async function lookForHeld({ name, cluster }: Target): Promise<Look> {
  const held = await findHeld(cluster);
  const exposed = await findExposed(cluster);
  const keys: Key[] = [
    ...[...new Set(exposed)].map(namespaceRef),
    ...held.map((volume) => volumeKey(claimNamespaceOf(volume) ?? '', volume.metadata.name)),
  ];
  const requests = [...groupBy(keys, namespaceOf).values()]
    .flatMap((some) => chunksOf(some, 200))
    .map((objects): BusEvent => ({
      'detail-type': 'Sweep Requested',
      detail: { version: 1, cluster: name, chore: 'protect-claims', objects },
    }));
  return { held: held.length, exposed: exposed.length, requests };
}
