import { isDeepStrictEqual } from 'node:util';
import { holdProbeNamespace } from '../../../../events/names.ts';
import type { Cluster } from '../../kubernetes/cluster.ts';
import { ifKnown, isKnown, unlessForbidden, type Known } from '../../kubernetes/known.ts';
import {
  claimNamespaceOf,
  is,
  isTerminating,
  type KubeObject,
  type PolicyRule,
  type Volume,
} from '../../kubernetes/objects.ts';
import type { Reader } from '../../kubernetes/reader.ts';
import { allow } from '../../kubernetes/rules.ts';
import { policyOf } from '../volume/record.ts';
import { emptyList, isCovered, isHoldable, type HoldList } from './list.ts';
import {
  bindingNames,
  bindingSpec,
  holdName,
  installedBindingName,
  listIn,
  policySpecOf,
  type Binding,
  type Policy,
} from './policy.ts';

/** The hold, as the cluster has it. */
export interface Hold {
  policy?: Policy;
  list: HoldList;
  /** The policy is what this release would write for its list. */
  isCurrent: boolean;
  /** A binding enforces it. */
  isBound: boolean;
  /** The binding that commands make. It is read only if the installation's does not enforce the policy. */
  ownBinding?: Binding;
}

/** What `readHold` needs. */
export const holdRules: PolicyRule[] = [
  ...allow(['get'], ['ValidatingAdmissionPolicy']).map((rule) => ({
    ...rule,
    resourceNames: [holdName],
  })),
  ...allow(['get'], ['ValidatingAdmissionPolicyBinding']).map((rule) => ({
    ...rule,
    resourceNames: bindingNames,
  })),
];

/** The API server adds these, which narrow nothing. */
function withoutDefaults(spec: unknown): unknown {
  const isDefault = (key: string, value: unknown): boolean =>
    (key === 'scope' && value === '*') ||
    key === 'matchPolicy' ||
    (key.endsWith('Selector') && isDeepStrictEqual(value, {}));
  return JSON.parse(
    JSON.stringify(spec ?? {}, (key, value: unknown) =>
      isDefault(key, value) ? undefined : value,
    ),
  );
}

export function isSoundBinding(binding: Binding | undefined): boolean {
  return isDeepStrictEqual(withoutDefaults(binding?.spec), bindingSpec);
}

/** The namespaces of a sweep share one copy of the policy, which may list thousands. */
const parsed = new WeakMap<Policy, Known<Pick<Hold, 'list' | 'isCurrent'>>>();

function contentsOf(policy: Policy): Known<Pick<Hold, 'list' | 'isCurrent'>> {
  const known = parsed.get(policy);
  if (known) return known;
  const list = listIn(policy);
  const contents = isKnown(list)
    ? { list, isCurrent: isDeepStrictEqual(withoutDefaults(policy.spec), policySpecOf(list)) }
    : list;
  parsed.set(policy, contents);
  return contents;
}

async function readBindings(reader: Reader): Promise<Pick<Hold, 'isBound' | 'ownBinding'>> {
  const read = (name: string): Promise<Binding | undefined> =>
    reader.get('ValidatingAdmissionPolicyBinding', '', name);
  if (isSoundBinding(await read(installedBindingName))) return { isBound: true };
  const ownBinding = await read(holdName);
  return { isBound: isSoundBinding(ownBinding), ownBinding };
}

export async function readHold(reader: Reader): Promise<Known<Hold>> {
  const policy = await unlessForbidden(reader.get('ValidatingAdmissionPolicy', '', holdName));
  if (!isKnown(policy)) return policy;
  if (!policy) return { list: emptyList, isCurrent: false, isBound: false };
  const contents = contentsOf(policy);
  if (!isKnown(contents)) return contents;
  const bindings = await unlessForbidden(readBindings(reader));
  return isKnown(bindings) ? { policy, ...contents, ...bindings } : bindings;
}

/** A list that is not known covers nothing. */
export function listOf(hold: Known<Hold>): HoldList {
  return ifKnown(hold)?.list ?? emptyList;
}

export function isInForce(hold: Known<Hold>): boolean {
  return isKnown(hold) && hold.isCurrent && hold.isBound;
}

/** Whether a volume's disk would outlast its claim, by what the cluster's objects say. */
export function outlastsClaim(volume: Volume, hold: Known<Hold>): boolean {
  return policyOf(volume) === 'Retain' || (isInForce(hold) && isCovered(volume, listOf(hold)));
}

/** Those of `volumes` whose claims are gone or, with `orGoing`, being deleted. They were read before this. */
export async function withoutClaims(
  reader: Cluster,
  volumes: Volume[],
  orGoing = false,
): Promise<Volume[]> {
  if (volumes.length === 0) return [];
  const namespaces = new Set(volumes.map(claimNamespaceOf));
  const [namespace] = namespaces.size === 1 ? namespaces : [];
  const living = new Set(
    await reader.select('PersistentVolumeClaim', { namespace, metadataOnly: true }, (claim) =>
      orGoing && isTerminating(claim) ? undefined : claim.metadata.uid,
    ),
  );
  return volumes.filter(({ spec }) => !living.has(spec?.claimRef?.uid ?? ''));
}

/** The volumes that only a hold keeps and that `isChosen` picks, each cut down to what names it and its claim. */
export function listHoldable(
  cluster: Cluster,
  isChosen: (volume: Volume) => boolean,
): Promise<Volume[]> {
  return cluster.select('PersistentVolume', { lean: true }, (one) => {
    if (!is('PersistentVolume', one) || !isHoldable(one) || !isChosen(one)) return undefined;
    // A probe of `doctor` has no disk.
    if (claimNamespaceOf(one) === holdProbeNamespace) return undefined;
    const { name, uid, deletionTimestamp } = one.metadata;
    const { apiVersion, kind } = one;
    return {
      apiVersion,
      kind,
      metadata: { name, uid, deletionTimestamp, resourceVersion: '' },
      spec: { claimRef: one.spec?.claimRef },
    };
  });
}

/** The volumes that the API server is holding now. It costs one list of volumes and one of claims' metadata. */
export async function findHeld(cluster: Cluster): Promise<Volume[]> {
  const hold = await readHold(cluster);
  if (!isKnown(hold)) throw new Error(`The hold is not known: ${hold.why}`);
  if (!hold.policy) return [];
  return withoutClaims(
    cluster,
    await listHoldable(cluster, (volume) => isCovered(volume, hold.list)),
  );
}

/** In the order of removal: the policy goes last, so that its list is there for as long as anything rests on it. */
export async function readHoldObjects(reader: Reader): Promise<KubeObject[]> {
  const bindings = bindingNames.map((name) =>
    reader.get('ValidatingAdmissionPolicyBinding', '', name),
  );
  const all = await Promise.all([
    ...bindings,
    reader.get('ValidatingAdmissionPolicy', '', holdName),
  ]);
  return all.filter((object) => object !== undefined);
}
