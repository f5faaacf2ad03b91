import { workloadKinds } from '../../events/kinds.ts';
import type { KubeObject } from '../shared/kubernetes/objects.ts';
import type { Reader } from '../shared/kubernetes/reader.ts';

const ownerKinds = [...workloadKinds, 'Pod'] as const;

/** The objects of each kind that owns one of `claims`, or such an owner, unless the owner is `known`. */
async function readOwners(
  reader: Reader,
  namespace: string,
  claims: KubeObject[],
  known: Set<string>,
): Promise<KubeObject[]> {
  const objects = [...claims];
  const unlisted = new Set(ownerKinds);
  for (const { metadata } of objects) {
    for (const owner of metadata.ownerReferences ?? []) {
      const kind = ownerKinds.find((one) => one === owner.kind);
      if (!kind || known.has(owner.uid) || !unlisted.delete(kind)) continue;
      for (const one of await reader.listMetadata(kind, { namespace, lean: true }))
        objects.push(one);
    }
  }
  return objects.slice(claims.length);
}

/**
 * What `owners` own in turn, at any depth, as far as it may own one of `claims`: the pods of a Spark
 * driver, or a StatefulSet. The garbage collector takes all of it along.
 */
export async function readDependents(
  reader: Reader,
  namespace: string,
  owners: KubeObject[],
  claims: KubeObject[],
): Promise<KubeObject[]> {
  const uids = new Set(owners.map(({ metadata }) => metadata.uid));
  const others = await readOwners(reader, namespace, claims, uids);
  const isNext = ({ metadata }: KubeObject): boolean =>
    !uids.has(metadata.uid) && !!metadata.ownerReferences?.some(({ uid }) => uids.has(uid));
  for (let next = others.find(isNext); next; next = others.find(isNext))
    uids.add(next.metadata.uid);
  return others.filter(({ metadata }) => uids.has(metadata.uid));
}
