import { groupOf, workloadKinds } from '../../../events/kinds.ts';
import { isLive } from '../kubernetes/cluster.ts';
import { groupBy } from '../kubernetes/group-by.ts';
import {
  ifKnown,
  isAnyTrue,
  isKnown,
  Unknown,
  unlessForbidden,
  type Known,
} from '../kubernetes/known.ts';
import {
  isTerminating,
  type KubeObject,
  type OwnerReference,
  type Pod,
} from '../kubernetes/objects.ts';
import type { Reader } from '../kubernetes/reader.ts';
import { discoverKinds, kindIdOf, listKind, type Served } from '../kubernetes/served.ts';
import { claimNamesOf } from './claim/mounts.ts';
import { ownersOf } from './claim/owners.ts';

// The one walk from claims up to whatever the garbage collector would take them along with.

const usualOwners = [...workloadKinds, 'Pod'] as const;

/** Owner references can form a circle. */
const deepestOwner = 8;

/** The kinds of owner to look at: pods and workloads, all that something in a namespace can own, or any. */
export type Reach = 'usual' | 'namespaced' | 'any';

/** By kind, its objects by UID. Undefined for a kind that is out of reach. */
export type Owners = Map<string, Known<Map<string, KubeObject>> | undefined>;

function listerOf(
  reader: Reader,
  namespace: string,
  reach: Reach,
): (owner: OwnerReference) => Promise<Known<KubeObject[]> | undefined> {
  let served: Served | undefined;
  return async (owner) => {
    const usual = usualOwners.find(
      (kind) => kind === owner.kind && /^(apps\/|batch\/)?v1$/.test(owner.apiVersion),
    );
    if (usual) return reader.listMetadata(usual, { namespace, lean: true });
    if (reach === 'usual' || !isLive(reader)) return undefined;
    served ??= await discoverKinds(reader);
    if (served.unread.includes(`*.${groupOf(owner.apiVersion)}`))
      return new Unknown(`the API ${owner.apiVersion} does not answer`);
    const kind = served.byId.get(kindIdOf(owner));
    const query = { namespace, metadataOnly: true, pick: (object: KubeObject) => object };
    return kind && (kind.namespaced || reach === 'any') ? listKind(reader, kind, query) : undefined;
  };
}

const objectOf = (owners: Owners, owner: OwnerReference): KubeObject | undefined =>
  ifKnown(owners.get(kindIdOf(owner)))?.get(owner.uid);

const byUid = (objects: KubeObject[]): Map<string, KubeObject> =>
  new Map(objects.map((one) => [one.metadata.uid, one]));

/** For a reader that has listed everything. */
export function ownersAmong(objects: KubeObject[]): Owners {
  return new Map([...groupBy(objects, kindIdOf)].map(([id, ofKind]) => [id, byUid(ofKind)]));
}

type Matters = (owner: OwnerReference, of: KubeObject) => boolean;

/** Lists each kind that owns one of `owned`, or such an owner, by a reference that `matters`. */
export async function readOwners(
  reader: Reader,
  namespace: string,
  owned: KubeObject[],
  reach: Reach,
  matters: Matters = () => true,
  owners: Owners = new Map(),
): Promise<Owners> {
  const list = listerOf(reader, namespace, reach);
  const isHome = ({ kind, name }: OwnerReference): boolean =>
    kind === 'Namespace' && name === namespace;
  const objects = new Set(owned);
  // The loop also visits what it adds.
  for (const object of objects) {
    for (const owner of ownersOf(object).filter((one) => !isHome(one) && matters(one, object))) {
      if (!owners.has(kindIdOf(owner))) {
        const all = await unlessForbidden(list(owner));
        owners.set(kindIdOf(owner), Array.isArray(all) ? byUid(all) : all);
      }
      const found = objectOf(owners, owner);
      if (found) objects.add(found);
    }
  }
  return owners;
}

/** A deleted claim lasts as long as the pods that hold it, so they count as its owners. */
function asOwnedByHolders<Owned extends KubeObject>(claim: Owned, pods: Pod[]): Owned {
  if (!isTerminating(claim)) return claim;
  const ownerReferences = pods
    .filter((pod) => claimNamesOf(pod).includes(claim.metadata.name))
    .map(({ metadata: { name, uid } }) => ({ apiVersion: 'v1', kind: 'Pod', name, uid }));
  return { ...claim, metadata: { ...claim.metadata, ownerReferences } };
}

/** `readOwners` for an operation that stops pods. Ask about the claims that it returns. */
export async function readOwnersAndHolders<Owned extends KubeObject>(
  reader: Reader,
  namespace: string,
  everyClaim: Owned[],
  everyPod: Pod[],
  matters?: Matters,
): Promise<{ claims: Owned[]; owners: Owners }> {
  const claims = everyClaim.map((claim) => asOwnedByHolders(claim, everyPod));
  const known: Owners = new Map([['PersistentVolumeClaim', byUid(claims)]]);
  if (everyPod.length > 0) known.set('Pod', byUid(everyPod));
  return {
    claims,
    owners: await readOwners(reader, namespace, claims, 'namespaced', matters, known),
  };
}

/** Why a kind of pod or workload among the owners could not be read, if one could not. */
export function whyUsualIsUnread(owners: Owners): string | undefined {
  for (const [id, objects] of owners) {
    const isUsual = usualOwners.some((kind) => kind === id.replace(/\.(apps|batch)$/, ''));
    if (isUsual && !isKnown(objects)) return objects.why;
  }
  return undefined;
}

/** Whether one of `roots`, which are UIDs, owns an object, at any depth. */
export function dependsOn(
  object: KubeObject,
  roots: Set<string>,
  owners: Owners,
  depth = 0,
): Known<boolean> {
  const answers = ownersOf(object).map((owner): Known<boolean> => {
    if (roots.has(owner.uid)) return true;
    const ofKind = owners.get(kindIdOf(owner));
    if (!isKnown(ofKind)) return ofKind;
    const next = depth < deepestOwner ? ofKind?.get(owner.uid) : undefined;
    return next !== undefined && dependsOn(next, roots, owners, depth + 1);
  });
  return isAnyTrue(answers);
}

/** The UIDs of an object's owners that are gone, are being deleted, are among `going`, or have only such owners. */
export function goingOwnersOf(
  object: KubeObject,
  owners: Owners,
  going = new Set<string>(),
  depth = 0,
): string[] {
  function isGoing(owner: OwnerReference): boolean {
    if (going.has(owner.uid)) return true;
    const found = objectOf(owners, owner);
    if (!found) return ifKnown(owners.get(kindIdOf(owner))) !== undefined;
    return (
      isTerminating(found) || (depth < deepestOwner && losesOwners(found, owners, going, depth + 1))
    );
  }
  return ownersOf(object)
    .filter(isGoing)
    .map(({ uid }) => uid);
}

/** Whether it has owners, and all of them are going. */
export function losesOwners(
  object: KubeObject,
  owners: Owners,
  going?: Set<string>,
  depth = 0,
): boolean {
  const count = ownersOf(object).length;
  return count > 0 && goingOwnersOf(object, owners, going, depth).length === count;
}

/** The owners of `owned`, and of the owners listed, whose kind could not be read. */
export function unreadOwners(owned: KubeObject[], owners: Owners): OwnerReference[] {
  const listed = [...owners.keys()].flatMap((id) => listedAmong(owners, id));
  return [...owned, ...listed]
    .flatMap(ownersOf)
    .filter((owner) => !isKnown(owners.get(kindIdOf(owner))));
}

/** The objects of a kind that were listed as owners. */
export function listedAmong(owners: Owners, kindId: string): KubeObject[] {
  return [...(ifKnown(owners.get(kindId))?.values() ?? [])];
}

/**
 * Whether a restart that removes `roots` can end a claim of `readOwnersAndHolders`. Another pod is no
 * owner that lasts, for it may be restarted next. Nor is one of `alsoGoing`.
 */
export function endsWith(
  claim: KubeObject,
  roots: KubeObject[],
  owners: Owners,
  alsoGoing: KubeObject[] = [],
): boolean {
  if (dependsOn(claim, uidsOf(roots), owners) !== true) return false;
  return losesOwners(
    claim,
    owners,
    uidsOf([...roots, ...alsoGoing, ...listedAmong(owners, 'Pod')]),
  );
}

export function uidsOf(objects: KubeObject[]): Set<string> {
  return new Set(objects.map(({ metadata }) => metadata.uid));
}
