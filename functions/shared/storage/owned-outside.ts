import { describe, isOwnedBy, type KubeObject } from '../kubernetes/objects.ts';
import type { Reader } from '../kubernetes/reader.ts';

// What a Namespace owns outside itself, where its teardown protects no disk.

/** The kinds whose delete takes disks along. A claim may have been made from a guarded one's manifest. */
const withDisks = ['Namespace', 'StatefulSet', 'PersistentVolumeClaim'] as const;

function withOwnersOnly({ apiVersion, kind, metadata }: KubeObject): KubeObject {
  const { namespace, name, uid, resourceVersion, ownerReferences } = metadata;
  return { apiVersion, kind, metadata: { namespace, name, uid, resourceVersion, ownerReferences } };
}

export async function readOwnedOutside(
  reader: Reader,
  namespace: KubeObject,
): Promise<KubeObject[]> {
  const query = { lean: true, largePages: true, reduce: withOwnersOnly };
  const lists = await Promise.all(withDisks.map((kind) => reader.listMetadata(kind, query)));
  const { name } = namespace.metadata;
  return lists.flat().filter((one) => one.metadata.namespace !== name && isOwnedBy(one, namespace));
}

export function whyOwnedHinders(owned: KubeObject): string {
  const advice = owned.kind === 'Namespace' ? 'Tear that down' : 'Remove that owner reference';
  return `it owns ${describe(owned)}, which would go with it. ${advice} first`;
}
