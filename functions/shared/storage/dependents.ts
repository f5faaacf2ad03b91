import { workloadKinds } from '../../../events/kinds.ts';
import { discoverKinds, kindIdOf, listKind } from '../kubernetes/served.ts';
import { isLive } from '../kubernetes/cluster.ts';
import { uidsWithDependents } from '../kubernetes/dependents.ts';
import { ignoreForbidden } from '../kubernetes/errors.ts';
import {
  isTerminating,
  type KubeObject,
  type OwnerReference,
  type Pod,
} from '../kubernetes/objects.ts';
import type { Reader } from '../kubernetes/reader.ts';
import { claimNamesOf } from './claim/mounts.ts';
import { isFromSet, ownersOf } from './claim/owners.ts';

// The one walk from claims up to whatever the garbage collector would take them along with.

const usualOwners = [...workloadKinds, 'Pod'] as const;

/** Owner references can form a circle. */
const deepestOwner = 8;

/** The kinds of owner to look at: the usual ones or any, as far as they may be read, or any but at least the usual ones. */
export type Reach = 'usual' | 'any' | 'sure';

/** Undefined if the kind is not looked at. */
async function listKindOf(
  reader: Reader,
  namespace: string,
  owner: OwnerReference,
  reach: Reach,
): Promise<KubeObject[] | undefined> {
  const usual = usualOwners.find(
    (kind) => kind === owner.kind && /^(apps\/|batch\/)?v1$/.test(owner.apiVersion),
  );
  if (usual) {
    const listing = reader.listMetadata(usual, { namespace, lean: true });
    return reach === 'sure' ? listing : listing.catch(ignoreForbidden);
  }
  if (reach === 'usual' || owner.kind === 'Namespace' || !isLive(reader)) return undefined;
  const kind = (await discoverKinds(reader)).byId.get(kindIdOf(owner));
  const query = { namespace, metadataOnly: true, pick: (object: KubeObject) => object };
  return kind?.namespaced ? listKind(reader, kind, query).catch(ignoreForbidden) : undefined;
}

/** By kind: its objects, for each kind that owns one of `owned`, or such an owner, by a reference that `matters`. */
async function readOwners(
  reader: Reader,
  namespace: string,
  owned: KubeObject[],
  matters: (owner: OwnerReference, of: KubeObject) => boolean,
  reach: Reach,
): Promise<Map<string, KubeObject[] | undefined>> {
  const byKind = new Map<string, KubeObject[] | undefined>();
  const references = owned.flatMap((one) => ownersOf(one).filter((owner) => matters(owner, one)));
  const followed = new Set<string>();
  const byUid = new Map<string, KubeObject>();
  // The loop also visits what it adds.
  for (const owner of references) {
    const id = kindIdOf(owner);
    if (!byKind.has(id)) {
      byKind.set(id, await listKindOf(reader, namespace, owner, reach));
      for (const one of byKind.get(id) ?? []) byUid.set(one.metadata.uid, one);
    }
    const found = followed.has(owner.uid) ? undefined : byUid.get(owner.uid);
    followed.add(owner.uid);
    if (found) references.push(...ownersOf(found).filter((next) => matters(next, found)));
  }
  return byKind;
}

const objectsIn = (byKind: Map<string, KubeObject[] | undefined>): KubeObject[] =>
  [...byKind.values()].flatMap((objects) => objects ?? []);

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
  reach: Reach = 'sure',
): Promise<{ owners: KubeObject[]; holders: Pod[] }> {
  const known = new Set(roots.map(({ metadata }) => metadata.uid));
  const holders = await readHolders(reader, namespace, claims);
  const isNew = ({ uid }: OwnerReference): boolean => !known.has(uid);
  const owners = objectsIn(
    await readOwners(reader, namespace, [...claims, ...holders], isNew, reach),
  );
  const uids = uidsWithDependents(roots, [...owners, ...holders]);
  const goes = ({ metadata }: KubeObject): boolean => uids.has(metadata.uid);
  return { owners: owners.filter(goes), holders: holders.filter(goes) };
}

/**
 * Tells the owners of `claims` that are gone, are being deleted, or have only such owners themselves.
 * What a StatefulSet's controller may have written is left to the claim's membership.
 */
export async function readGoingOwners(
  reader: Reader,
  namespace: string,
  claims: KubeObject[],
  reach: Reach,
): Promise<(claim: KubeObject) => string[]> {
  const matters = (owner: OwnerReference, of: KubeObject): boolean =>
    of.kind !== 'PersistentVolumeClaim' || !isFromSet(of, owner);
  const byKind = await readOwners(reader, namespace, claims, matters, reach);
  const byUid = new Map(objectsIn(byKind).map((one) => [one.metadata.uid, one]));
  function isGoing(owner: OwnerReference, depth: number): boolean {
    const object = byUid.get(owner.uid);
    if (!object) return byKind.get(kindIdOf(owner)) !== undefined;
    const owners = depth < deepestOwner ? ownersOf(object) : [];
    const losesOwners = owners.length > 0 && owners.every((next) => isGoing(next, depth + 1));
    return isTerminating(object) || losesOwners;
  }
  return (claim) => ownersOf(claim).flatMap((owner) => (isGoing(owner, 0) ? owner.uid : []));
}
