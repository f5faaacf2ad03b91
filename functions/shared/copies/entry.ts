import { createHash } from 'node:crypto';
import * as z from 'zod';
import { statePrefix } from '../../../events/names.ts';
import { valueAt } from '../kubernetes/json.ts';
import { controllerOf, isTerminating, type KubeObject } from '../kubernetes/objects.ts';
import { kindIdOf } from '../kubernetes/served.ts';

// Which objects a copy keeps, what it keeps of each, and when that has changed.

/** On the Secrets that hold a copy: the namespace that it is of. */
export const copyLabel = `${statePrefix}copy`;

export type Saved = KubeObject & Record<string, unknown>;

const savedShape = z.object({
  apiVersion: z.string().regex(/^(?:[a-z0-9][a-z0-9.-]*\/)?[a-z0-9][a-z0-9-]*$/),
  kind: z.string(),
  metadata: z.object({ name: z.string().min(1), uid: z.string() }),
});

/** It checks without copying, so that an object keeps all its fields, in their order. */
export const savedSchema = z.custom<Saved>((value) => savedShape.safeParse(value).success);

export const entrySchema = z.object({
  object: savedSchema,
  /** When it was first found missing. One that went with its namespace has none. */
  deletedAt: z.iso.datetime().optional(),
  /** With `deletedAt`: it is as it was when it went, and not only as it was last seen. */
  isExact: z.literal(true).optional(),
  /** With `deletedAt`: it is still there, and cannot be restored yet. That time moves to when it is found gone. */
  isTerminating: z.literal(true).optional(),
  /** Its status, which is not kept, said that it had run to its end. */
  hasEnded: z.literal(true).optional(),
});

export type Entry = z.infer<typeof entrySchema>;

const madeByControllers = new Set([
  'Pod',
  'ReplicaSet.apps',
  'Job.batch',
  'EndpointSlice.discovery.k8s.io',
]);

/** What a Deployment, a StatefulSet or a DaemonSet puts on its pods. */
const revisionLabels = ['pod-template-hash', 'controller-revision-hash'];

/** An orphan delete leaves what a controller made without one. A relabel has the Namespace guard it meanwhile. */
function isControllers(object: KubeObject): boolean {
  const { labels = {}, ownerReferences = [] } = object.metadata;
  if (controllerOf(object)) return true;
  const isGuarded = ownerReferences.some(({ kind }) => kind === 'Namespace');
  if (object.kind === 'Pod') return isGuarded || revisionLabels.some((label) => label in labels);
  return object.kind === 'ReplicaSet' && isGuarded;
}

/** Those of a Service without a selector are written by hand. */
function areGeneratedEndpoints({ metadata }: KubeObject): boolean {
  return (
    metadata.labels?.['endpoints.kubernetes.io/managed-by'] !== undefined ||
    (metadata.managedFields ?? []).some(({ manager }) => manager === 'kube-controller-manager')
  );
}

/** Judged by metadata alone, so that a sweep can tell without reading the object. */
export function isCopied(object: KubeObject): boolean {
  const id = kindIdOf(object);
  const { name, ownerReferences = [] } = object.metadata;
  if (madeByControllers.has(id) && isControllers(object)) return false;
  if (id === 'Endpoints') return !areGeneratedEndpoints(object);
  if (id === 'ConfigMap') return name !== 'kube-root-ca.crt';
  return id === 'Secret' || !ownerReferences.some(({ kind }) => kind === 'Pod');
}

function hasEnded(status: unknown): boolean {
  const times = ['completionTime', 'completionTimestamp', 'finishedAt'];
  return (
    times.some((field) => valueAt(status, field)) ||
    ['Succeeded', 'Completed'].some((phase) => valueAt(status, 'phase') === phase)
  );
}

/** `managedFields` stay: without them, a server-side apply conflicts with the restore. */
export function entryOf(live: KubeObject): Entry {
  const { status, metadata, ...rest } = live as Saved;
  const { name, namespace, uid, creationTimestamp, labels, annotations } = metadata;
  const kept = {
    ...{ name, namespace, uid, creationTimestamp, labels, annotations, resourceVersion: '' },
    ownerReferences: metadata.ownerReferences,
    managedFields: metadata.managedFields?.filter(({ subresource }) => subresource !== 'status'),
  };
  return { object: { ...rest, metadata: kept }, ...(hasEnded(status) && { hasEnded: true }) };
}

/** These have a status and no generation, so only their spec tells whether they have changed. */
export const stampedBySpec = new Set([
  'Namespace',
  'Service',
  'PersistentVolumeClaim',
  'ResourceQuota',
  'HorizontalPodAutoscaler.autoscaling',
]);

/** Changes with all that is kept of an object, and not with its status. Stamps add up by XOR. */
export function stampOf(object: KubeObject): bigint {
  const { uid, generation, resourceVersion, labels, annotations, ownerReferences } =
    object.metadata;
  const content = stampedBySpec.has(kindIdOf(object))
    ? valueAt(object, 'spec')
    : (generation ?? resourceVersion);
  const text = JSON.stringify([
    uid,
    content,
    labels,
    annotations,
    ownerReferences,
    isTerminating(object),
  ]);
  return createHash('sha256').update(text).digest().readBigUInt64BE();
}
