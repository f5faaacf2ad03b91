import { isLive, PVC } from './api.ts';
import { settle } from './controllers.ts';
import type { Disk, Promises } from './promises.ts';
import type { World } from './wishes.ts';

// The cluster without kubetender, which says what Kubernetes alone would keep.

/**
 * A claim's twin is the one that has its name while both are alive. It gets another only at rest:
 * before that, it may just be slower to go than its first.
 */
export function pair({ alone }: World, promises: Promises, isAtRest = false) {
  for (const disk of promises.disks.values()) {
    if (disk.twin && !isAtRest) continue;
    const { namespace, name } = disk.claim.metadata;
    const twin = alone.get(PVC, namespace, name);
    if (isLive(twin) && promises.holderOf(disk)) disk.twin = twin.metadata.uid;
  }
}

export function wouldKubernetesKeep({ alone }: World, { claim, twin }: Disk) {
  const isThere = (api) => {
    const found = api.get(PVC, claim.metadata.namespace, claim.metadata.name);
    return isLive(found) && found.metadata.uid === twin;
  };
  return isThere(alone) && isThere(settle(alone.copy()));
}

/** Without kubetender, the user would have made the claim again from a backup. */
export function mirrorRestore({ alone }: World, { metadata: { name, namespace, labels }, spec }) {
  if (alone.get(PVC, namespace, name) || !isLive(alone.get('Namespace', '', namespace))) return;
  const metadata = { name, namespace, labels };
  alone.create({ kind: PVC, metadata, spec: { ...spec, volumeName: undefined } });
}

const tornKinds = ['Namespace', 'StatefulSet', 'Deployment', 'CronJob'];

/** Whether one of kubetender's writes is the delete with which a teardown ends. */
export const isTeardown = (before, after) =>
  isLive(before) &&
  !isLive(after) &&
  tornKinds.includes(before.kind) &&
  !after?.metadata.finalizers?.includes('orphan');

/** Without kubetender, a teardown is a plain delete, and a restore begins with a namespace. */
export function mirrorWrite({ alone }: World, before, after) {
  const { apiVersion, kind, metadata } = after ?? before;
  const isNewNamespace = kind === 'Namespace' && !before;
  if (!isNewNamespace && !isTeardown(before, after)) return;
  const twin = settle(alone).get(kind, metadata.namespace, metadata.name);
  if (isNewNamespace && !twin)
    alone.create({ apiVersion, kind, metadata: { name: metadata.name } });
  if (!isNewNamespace && twin) alone.delete(twin);
}

/** A patch of a claim's owners, for the twin: its own stay, and it gains the user's. */
export function patchFor(twin, patch) {
  const added = patch.metadata?.ownerReferences?.at(-1);
  if (twin.kind !== PVC || !added) return patch;
  const others = (twin.metadata.ownerReferences ?? []).filter(({ uid }) => uid !== added.uid);
  return { metadata: { ownerReferences: [...others, added] } };
}
