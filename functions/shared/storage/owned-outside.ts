import { describe, type KubeObject, type OwnerReference } from '../kubernetes/objects.ts';
import type { Reader } from '../kubernetes/reader.ts';
import { isFromSet, isTemporary, ownersOf } from './claim/owners.ts';
import { dependsOn, readOwners, uidsOf, whyUsualIsUnread } from './ownership.ts';

// What a Namespace owns outside itself, where its teardown protects no disk.

/** The kinds whose delete takes disks along. A claim may have been made from a guarded one's manifest. */
const withDisks = ['Namespace', 'StatefulSet', 'PersistentVolumeClaim'] as const;

function withOwnersOnly({ apiVersion, kind, metadata }: KubeObject): KubeObject {
  const { namespace, name, uid, resourceVersion, ownerReferences } = metadata;
  return { apiVersion, kind, metadata: { namespace, name, uid, resourceVersion, ownerReferences } };
}

/** The namespaces and the sets are looked at themselves, and a temporary claim is made to go with its pod. */
function mayLeadFurther(owner: OwnerReference, of: KubeObject): boolean {
  if (owner.kind === 'Namespace') return false;
  return of.kind !== 'PersistentVolumeClaim' || !(isFromSet(of, owner) || isTemporary(of));
}

/**
 * What it owns, at any depth. An unread kind other than a pod or a workload does not count: the chore may
 * read none, so a single operator's database would stop the teardown of every namespace.
 */
export async function readOwnedOutside(
  reader: Reader,
  namespace: KubeObject,
): Promise<KubeObject[]> {
  const query = { lean: true, largePages: true, reduce: withOwnersOnly };
  const lists = await Promise.all(withDisks.map((kind) => reader.listMetadata(kind, query)));
  const outside = lists
    .flat()
    .filter(
      (one) => one.metadata.namespace !== namespace.metadata.name && ownersOf(one).length > 0,
    );
  const owners = await readOwners(reader, '', outside, 'any', mayLeadFurther);
  const isInDoubt = whyUsualIsUnread(owners) !== undefined;
  return outside.filter((one) => {
    const isOwned = dependsOn(one, uidsOf([namespace]), owners);
    return isInDoubt ? isOwned !== false : isOwned === true;
  });
}

export function whyOwnedHinders(owned: KubeObject): string {
  const advice = owned.kind === 'Namespace' ? 'Tear that down' : 'Remove that owner reference';
  return `it owns ${describe(owned)}, which would go with it. ${advice} first`;
}
