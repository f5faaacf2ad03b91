import * as z from 'zod';
import {
  isTerminating,
  refOf,
  type CustomObject,
} from '../../../../functions/shared/kubernetes/objects.ts';
import { bytesOf, configuredCost } from '../../../../functions/shared/storage/cost.ts';
import type { Disks } from '../../../../functions/shared/storage/read.ts';
import type { Surveyor } from '../surveyor.ts';
import { amountsOf, type StorageEntry } from './entry.ts';
import { ownershipOf } from '../../../../functions/shared/storage/owner.ts';

const takenOfClaim = z.object({
  spec: z.object({
    source: z.object({ persistentVolumeClaimName: z.string() }),
    volumeSnapshotClassName: z.string().optional(),
  }),
  status: z.object({ restoreSize: z.coerce.string().optional() }).optional(),
});

/**
 * A snapshot has no list price here: it is billed by the blocks that it holds, and Kubernetes knows
 * only the size of its source. It gets no fix either, for it may be the last copy of the data.
 */
export function snapshotEntries(
  snapshots: CustomObject[],
  { claims, namespace }: Disks,
  { name: cluster, config }: Surveyor,
): StorageEntry[] {
  return snapshots.flatMap((snapshot): StorageEntry[] => {
    const { spec, status } = takenOfClaim.safeParse(snapshot).data ?? {};
    const source = spec?.source.persistentVolumeClaimName;
    if (!source || claims.has(source) || isTerminating(snapshot) || !snapshot.metadata.uid)
      return [];
    const bytes = bytesOf(status?.restoreSize);
    const priceKey = `snapshot/${spec.volumeSnapshotClassName ?? ''}`;
    const object = refOf(snapshot);
    const day = snapshot.metadata.creationTimestamp?.slice(0, 10);
    return [
      {
        cluster,
        since: null,
        ...ownershipOf([snapshot.metadata], namespace?.metadata, config),
        labels: snapshot.metadata.labels,
        object,
        state: 'snapshot',
        ...amountsOf({ bytes, monthlyCost: configuredCost(priceKey, bytes, config) }),
        why: `it was taken${day ? ` on ${day}` : ''} of the claim ${source}, which is gone`,
        namespace: object.namespace,
        claim: source,
      },
    ];
  });
}
