import { workloadKinds } from '../../events/kinds.ts';
import { discoverKinds, kindIdOf, listKind } from '../shared/copies/kinds.ts';
import { isLive } from '../shared/kubernetes/cluster.ts';
import { uidsWithDependents } from '../shared/kubernetes/dependents.ts';
import { ignoreForbidden } from '../shared/kubernetes/errors.ts';
import {
  isTerminating,
  type KubeObject,
  type OwnerReference,
  type Pod,
} from '../shared/kubernetes/objects.ts';
import type { Reader } from '../shared/kubernetes/reader.ts';
import { claimNamesOf } from '../shared/storage/claim/mounts.ts';

const usualOwners = [...workloadKinds, 'Pod'] as const;

/** The objects of an owner's kind. Another than the usual ones is read only by whoever may. */
async function listKindOf(
  reader: Reader,
  namespace: string,
  owner: OwnerReference,
): Promise<KubeObject[]> {
  const usual = usualOwners.find((kind) => kind === owner.kind);
  if (usual) return reader.listMetadata(usual, { namespace, lean: true });
  if (owner.kind === 'Namespace' || !isLive(reader)) return [];
  const kind = (await discoverKinds(reader)).byId.get(kindIdOf(owner));
  if (!kind?.namespaced) return [];
  const query = { namespace, metadataOnly: true, pick: (object: KubeObject) => object };
  return (await listKind(reader, kind, query).catch(ignoreForbidden)) ?? [];
}

/** The objects of each kind that owns one of `owned`, or such an owner, unless the owner is `known`. */
async function readOwners(
  reader: Reader,
  namespace: string,
  owned: KubeObject[],
  known: Set<string>,
): Promise<KubeObject[]> {
  const objects = [...owned];
  const listed = new Set<string>();
  for (const { metadata } of objects) {
    for (const owner of metadata.ownerReferences ?? []) {
      if (known.has(owner.uid) || listed.has(kindIdOf(owner))) continue;
      listed.add(kindIdOf(owner));
      for (const one of await listKindOf(reader, namespace, owner)) objects.push(one);
    }
  }
  return objects.slice(owned.length);
}

/** The pods that still hold one of `claims` that has been deleted. */
async function readHolders(
  reader: Reader,
  namespace: string,
  claims: KubeObject[],
): Promise<Pod[]> {
  const deleted = new Set(claims.filter(isTerminating).map(({ metadata }) => metadata.name));
  const pods = deleted.size > 0 ? await reader.list('Pod', { namespace, lean: true }) : [];
  return pods.filter((pod) => claimNamesOf(pod).some((name) => deleted.has(name)));
}

/**
 * What `roots` own in turn, at any depth, as far as it may own or hold one of `claims`: the pods of a
 * Spark driver, or a StatefulSet. The garbage collector takes all of it along.
 */
export async function readDependents(
  reader: Reader,
  namespace: string,
  roots: KubeObject[],
  claims: KubeObject[],
): Promise<{ owners: KubeObject[]; holders: Pod[] }> {
  const known = new Set(roots.map(({ metadata }) => metadata.uid));
  const holders = await readHolders(reader, namespace, claims);
  const owners = await readOwners(reader, namespace, [...claims, ...holders], known);
  const uids = uidsWithDependents(roots, [...owners, ...holders]);
  const goes = ({ metadata }: KubeObject): boolean => uids.has(metadata.uid);
  return { owners: owners.filter(goes), holders: holders.filter(goes) };
}
