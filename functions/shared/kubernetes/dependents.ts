import { groupBy } from './group-by.ts';
import type { KubeObject } from './objects.ts';

/** The UIDs of `roots`, and of those `others` that they own at any depth. */
export function uidsWithDependents(roots: KubeObject[], others: KubeObject[]): Set<string> {
  const references = others.flatMap(({ metadata: { uid, ownerReferences = [] } }) =>
    ownerReferences.map((owner) => ({ owner: owner.uid, uid })),
  );
  const byOwner = groupBy(references, ({ owner }) => owner);
  const uids = new Set(roots.map(({ metadata }) => metadata.uid));
  // The loop also visits what it adds.
  for (const owner of uids) for (const { uid } of byOwner.get(owner) ?? []) uids.add(uid);
  return uids;
}
