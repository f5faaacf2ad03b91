import { groupOf } from '../../../../events/kinds.ts';
import type { KubeObject, OwnerReference } from '../../kubernetes/objects.ts';
import { owns, writersOf, type Writer } from '../../kubernetes/writers.ts';
import { isInRange, podNameOf, retentionOf, setNamesFor, type Membership } from './membership.ts';

export function ownersOf(claim: KubeObject): OwnerReference[] {
  return claim.metadata.ownerReferences ?? [];
}

export function hasNamespaceOwner(object: KubeObject): boolean {
  return ownersOf(object).some(({ kind }) => kind === 'Namespace');
}

/** Whether a reference is to the claim's pod, as the controller writes it for `whenScaled: Delete`. */
export function isItsPod(
  { metadata }: KubeObject,
  { apiVersion, kind, name }: OwnerReference,
): boolean {
  return (
    apiVersion === 'v1' &&
    kind === 'Pod' &&
    /-\d+$/.test(name) &&
    metadata.name.endsWith(`-${name}`)
  );
}

/** Whether a reference is one that a StatefulSet controller writes: to the claim's set, or its pod. */
export function isFromSet(claim: KubeObject, owner: OwnerReference): boolean {
  const isSet = owner.kind === 'StatefulSet' && groupOf(owner.apiVersion) === 'apps';
  return isSet ? setNamesFor(claim.metadata.name).includes(owner.name) : isItsPod(claim, owner);
}

/** Beside such an owner, each other reference only makes the claim last longer. */
export function hasForeignOwner(claim: KubeObject): boolean {
  return ownersOf(claim).some((owner) => owner.kind !== 'Namespace' && !isFromSet(claim, owner));
}

/** Whether a reference would have the claim deleted where the set's policy keeps it. */
export function contradictsPolicy(
  claim: KubeObject,
  owner: OwnerReference,
  membership: Membership,
): boolean {
  if (hasForeignOwner(claim)) return false;
  const { whenDeleted, whenScaled } = retentionOf(membership.set);
  if (owner.uid === membership.set.metadata.uid) return whenDeleted === 'Retain';
  const isOwnPod = owner.kind === 'Pod' && owner.name === podNameOf(membership);
  return isOwnPod && (whenScaled === 'Retain' || isInRange(membership));
}

/** Where it has another name, as in k3s, it is known by having bound the claim too. */
function isControllerManager(writer: Writer): boolean {
  return (
    writer.manager === 'kube-controller-manager' ||
    owns(writer, 'metadata', 'annotations', 'pv.kubernetes.io/bind-completed')
  );
}

/** Spark and operators also name a claim after the pod that owns it, but only Kubernetes makes an ephemeral one. */
function isEphemeralOf(claim: KubeObject, owner: OwnerReference): boolean {
  const { name, managedFields } = claim.metadata;
  const isNamed =
    owner.kind === 'Pod' && name.startsWith(`${owner.name}-`) && !isItsPod(claim, owner);
  if (!isNamed || !owner.controller || !owner.blockOwnerDeletion) return false;
  return !managedFields || writersOf(claim, 'spec', 'accessModes').some(isControllerManager);
}

/** A generic ephemeral volume, or what Velero or a populator makes for the length of one job. */
export function isTemporary(claim: KubeObject): boolean {
  return (
    /^prime-[0-9a-f-]{36}$/.test(claim.metadata.name) ||
    ownersOf(claim).some(
      (owner) => groupOf(owner.apiVersion) === 'velero.io' || isEphemeralOf(claim, owner),
    )
  );
}

/** Whether it is made to last, and has only owners that are pods or that a pod could own. */
export function mayGoWithPod(claim: KubeObject): boolean {
  const owners = ownersOf(claim);
  return (
    owners.length > 0 && owners.every(({ kind }) => kind !== 'Namespace') && !isTemporary(claim)
  );
}

/** Whether the garbage collector deletes it with a pod, although it is not made to last only that long. */
export function isOwnedOnlyByPods(claim: KubeObject): boolean {
  const owners = ownersOf(claim);
  return owners.length > 0 && owners.every(({ kind }) => kind === 'Pod') && !isTemporary(claim);
}
