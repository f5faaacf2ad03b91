import type { Context } from '../../../../functions/shared/chores/chore.ts';
import { ifKnown } from '../../../../functions/shared/kubernetes/known.ts';
import { isTerminating, namespaceRef } from '../../../../functions/shared/kubernetes/objects.ts';
import type { Reader } from '../../../../functions/shared/kubernetes/reader.ts';
import {
  isCandidate,
  type CollectionView,
} from '../../../../functions/shared/storage/collection.ts';
import { readPricing } from '../../../../functions/shared/storage/cost.ts';
import { mayBeUnused } from '../../../../functions/shared/storage/idle.ts';
import {
  readProtection,
  type ProtectionView,
} from '../../../../functions/shared/storage/protection.ts';

/** What both claim chores would read of a namespace, in one read. */
export type StorageView = ProtectionView & CollectionView;

export async function readStorage(
  namespace: string,
  reader: Reader,
  context: Context,
): Promise<StorageView> {
  const view = await readProtection(namespaceRef(namespace), reader, context, {
    revisions: () => false,
    users: (disk) =>
      !disk.claim || isTerminating(disk.claim) || isCandidate(disk, context) || mayBeUnused(disk),
  });
  const volumes = [...view.claims.values(), ...view.volumes.values()].flatMap(
    ({ volume }) => ifKnown(volume) ?? [],
  );
  return { ...view, pricing: await readPricing(reader, context.config, volumes) };
}
