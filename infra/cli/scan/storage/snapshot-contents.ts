import * as z from 'zod';
import { isSystemNamespace } from '../../../../events/names.ts';
import {
  isTerminating,
  refOf,
  type CustomObject,
} from '../../../../functions/shared/kubernetes/objects.ts';
import { configuredCost } from '../../../../functions/shared/storage/cost.ts';
import { ownershipOf } from '../../../../functions/shared/storage/owner.ts';
import { snapshots } from '../../../../functions/shared/storage/users.ts';
import type { Surveyor } from '../surveyor.ts';
import { amountsOf, type StorageEntry } from './entry.ts';

export const snapshotContents = 'volumesnapshotcontents.snapshot.storage.k8s.io';

const retained = z.object({
  spec: z.object({
    deletionPolicy: z.literal('Retain'),
    volumeSnapshotClassName: z.string().optional(),
    volumeSnapshotRef: z.object({
      namespace: z.string(),
      name: z.string(),
      uid: z.string().optional(),
    }),
  }),
  status: z.object({ restoreSize: z.number().optional() }).optional(),
});

async function entryOf(
  content: CustomObject,
  { name: cluster, config, inventory: { reader, gaps } }: Surveyor,
  only: string | undefined,
): Promise<StorageEntry | undefined> {
  const { spec, status } = retained.safeParse(content).data ?? {};
  if (!spec || isTerminating(content)) return undefined;
  const { namespace, name, uid } = spec.volumeSnapshotRef;
  if (only ? namespace !== only : isSystemNamespace(namespace)) return undefined;
  const hasSnapshot = (await reader.listCustom(snapshots, namespace)).some(
    ({ metadata }) => metadata.name === name && metadata.uid === (uid ?? metadata.uid),
  );
  if (hasSnapshot || gaps.get(snapshots)?.has(namespace)) return undefined;
  const bytes = status?.restoreSize ?? 0;
  const priceKey = `snapshot/${spec.volumeSnapshotClassName ?? ''}`;
  const home = await reader.get('Namespace', '', namespace);
  return {
    cluster,
    since: null,
    ...ownershipOf([content.metadata], home?.metadata, config),
    labels: content.metadata.labels,
    object: refOf(content),
    state: 'snapshot',
    ...amountsOf({ bytes, monthlyCost: configuredCost(priceKey, bytes, config) }),
    why: `there is no VolumeSnapshot ${name} for it, and its deletion policy is Retain`,
    namespace,
  };
}

/** The snapshots that have outlived their VolumeSnapshots, and perhaps their namespaces. */
export async function retainedSnapshots(
  surveyor: Surveyor,
  only: string | undefined,
): Promise<StorageEntry[]> {
  const contents = await surveyor.inventory.reader.listCustom(snapshotContents, '');
  const entries = await Promise.all(contents.map((one) => entryOf(one, surveyor, only)));
  return entries.filter((entry) => entry !== undefined);
}
