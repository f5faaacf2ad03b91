import type * as api from '@kubernetes/client-node';
import type { ObjectRef } from '../../../events/bus.ts';
import { isKind, kinds, type Kind } from '../../../events/kinds.ts';
import { protectedLabel, quarantineLabel } from '../../../events/names.ts';
import { valueAt } from './json.ts';

/**
 * A model of the official client as it is on the wire. Objects stay the JSON that the server
 * sent, because the client's own models drop unknown fields and turn times into `Date`s.
 */
export type Wire<Model> = Model extends Date
  ? string
  : Model extends (infer Item)[]
    ? Wire<Item>[]
    : Model extends object
      ? { [Field in keyof Model]: Wire<Model[Field]> }
      : Model;

export type Labels = Record<string, string>;
export type OwnerReference = Wire<api.V1OwnerReference>;
export type LabelSelector = Wire<api.V1LabelSelector>;
export type PolicyRule = Wire<api.V1PolicyRule>;
export type PodTemplate = Wire<api.V1PodTemplateSpec>;
export type PodSpec = Wire<api.V1PodSpec>;

/** An object from a file has empty strings for `uid` and `resourceVersion`. */
export type Metadata = Wire<api.V1ObjectMeta> & {
  name: string;
  uid: string;
  resourceVersion: string;
};

export interface KubeObject {
  apiVersion: string;
  kind: string;
  metadata: Metadata;
}

/** An object that is still to be created. */
export interface Manifest {
  apiVersion: string;
  kind: string;
  metadata: Wire<api.V1ObjectMeta> & { name: string };
  [field: string]: unknown;
}

export type CustomObject = KubeObject & { spec?: unknown; status?: unknown };

interface Models {
  Namespace: api.V1Namespace;
  Node: api.V1Node;
  PersistentVolume: api.V1PersistentVolume;
  PersistentVolumeClaim: api.V1PersistentVolumeClaim;
  Pod: api.V1Pod;
  ReplicationController: api.V1ReplicationController;
  Service: api.V1Service;
  ServiceAccount: api.V1ServiceAccount;
  ConfigMap: api.V1ConfigMap;
  Secret: api.V1Secret;
  ResourceQuota: api.V1ResourceQuota;
  Event: api.CoreV1Event;
  Deployment: api.V1Deployment;
  StatefulSet: api.V1StatefulSet;
  DaemonSet: api.V1DaemonSet;
  ReplicaSet: api.V1ReplicaSet;
  ControllerRevision: api.V1ControllerRevision;
  Job: api.V1Job;
  CronJob: api.V1CronJob;
  HorizontalPodAutoscaler: api.V2HorizontalPodAutoscaler;
  PodDisruptionBudget: api.V1PodDisruptionBudget;
  NetworkPolicy: api.V1NetworkPolicy;
  EndpointSlice: api.V1EndpointSlice;
  StorageClass: api.V1StorageClass;
  Role: api.V1Role;
  RoleBinding: api.V1RoleBinding;
  ClusterRole: api.V1ClusterRole;
  ClusterRoleBinding: api.V1ClusterRoleBinding;
  MutatingWebhookConfiguration: api.V1MutatingWebhookConfiguration;
  ValidatingAdmissionPolicy: api.V1ValidatingAdmissionPolicy;
  ValidatingAdmissionPolicyBinding: api.V1ValidatingAdmissionPolicyBinding;
}

export type Objects = {
  [K in Kind]: Omit<Wire<Models[K]>, keyof KubeObject> & KubeObject & { kind: K };
};

export type Namespace = Objects['Namespace'];
export type Pod = Objects['Pod'];
export type Claim = Objects['PersistentVolumeClaim'];
export type Volume = Objects['PersistentVolume'];
export type StatefulSet = Objects['StatefulSet'];
export type Deployment = Objects['Deployment'];
export type ConfigMap = Objects['ConfigMap'];

/** Whether an object is of a built-in kind, and not a custom resource with the same name. */
export function is<K extends Kind>(kind: K, object: KubeObject): object is KubeObject & Objects[K] {
  return object.kind === kind && object.apiVersion === kinds[kind].apiVersion;
}

export function refOf({ kind, metadata }: KubeObject | Manifest): ObjectRef {
  const { namespace = '', name, uid } = metadata;
  return uid ? { kind, namespace, name, uid } : { kind, namespace, name };
}

export function namespaceRef(name: string): ObjectRef {
  return { kind: 'Namespace', namespace: '', name };
}

/** The namespace that a reference is in or, for a Namespace, names. */
export function namespaceOf(ref: ObjectRef): string {
  return ref.kind === 'Namespace' ? ref.name : ref.namespace;
}

/** As messages name an object: `Deployment shop/web`. */
export function describe(object: ObjectRef | KubeObject): string {
  const { kind, namespace, name } = 'metadata' in object ? refOf(object) : object;
  return namespace ? `${kind} ${namespace}/${name}` : `${kind} ${name}`;
}

/** As kubectl names an object: `['deployments/web', '-n', 'shop']`. */
export function kubectlTarget({ kind, namespace, name }: ObjectRef): string[] {
  const target = `${isKind(kind) ? kinds[kind].resource : kind}/${name}`;
  return namespace ? [target, '-n', namespace] : [target];
}

export function controllerOf(object: KubeObject): OwnerReference | undefined {
  return object.metadata.ownerReferences?.find((owner) => owner.controller);
}

export function isOwnedBy(object: KubeObject, owner: KubeObject): boolean {
  return object.metadata.ownerReferences?.some(({ uid }) => uid === owner.metadata.uid) ?? false;
}

export function isTerminating(object: KubeObject): boolean {
  return Boolean(object.metadata.deletionTimestamp);
}

/** Whether a controller has acted on the object's latest spec. One from a file has no controller. */
export function isObserved({
  metadata,
  status,
}: KubeObject & { status?: { observedGeneration?: number } }): boolean {
  return (status?.observedGeneration ?? 0) >= (metadata.generation ?? 0);
}

export function hasEnded({ status }: Pod): boolean {
  return status?.phase === 'Succeeded' || status?.phase === 'Failed';
}

export function isActive(pod: Pod): boolean {
  return !hasEnded(pod) && !isTerminating(pod);
}

/** The namespace of a volume's claim. Only a label tells that of one whose `claimRef` was cleared. */
export function claimNamespaceOf(volume: KubeObject): string | undefined {
  const named = valueAt(volume, 'spec', 'claimRef', 'namespace');
  const { labels } = volume.metadata;
  return typeof named === 'string'
    ? named
    : (labels?.[quarantineLabel] ?? labels?.[protectedLabel]);
}
