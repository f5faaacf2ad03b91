import { statePrefix } from '../../events/names.ts';
import {
  is,
  type KubeObject,
  type Manifest,
  type OwnerReference,
} from '../shared/kubernetes/objects.ts';
import { copyOf, setMetadata, setOwners } from '../shared/kubernetes/writes.ts';
import { isBeingRecreated } from '../shared/storage/claim/guard.ts';
import { hasNamespaceOwner } from '../shared/storage/claim/owners.ts';
import type { Plan } from './journal.ts';
import { withLabels, type Side } from './labels.ts';
import type { Revision, Subject } from './objects.ts';

/**
 * On all that a relabel has touched and not yet released. A label, because a Deployment's
 * annotations would be copied into its history, and because dependents can select by it.
 */
export const markLabel = `${statePrefix}relabel`;

export const probeAnnotation = `${statePrefix}relabel-echo`;

/** On a belonging, while it is guarded: the UID of the incarnation of the workload that it last belonged to. */
export const belongedAnnotation = `${statePrefix}relabel-belonged`;

type Draft = Pick<Manifest, 'metadata'>;

export function markOf({ metadata }: Draft): string | undefined {
  return metadata.labels?.[markLabel];
}

export function keepOwners(draft: Draft, keep: (owner: OwnerReference) => boolean): void {
  setOwners(draft, draft.metadata.ownerReferences?.filter(keep) ?? []);
}

export function addOwner(draft: Draft, owner: OwnerReference): void {
  const owners = draft.metadata.ownerReferences ?? [];
  if (!owners.some(({ uid }) => uid === owner.uid))
    draft.metadata.ownerReferences = [...owners, owner];
}

/**
 * Makes the Namespace an owner. An orphan delete frees only what the garbage collector's cache shows
 * as owned, and deletes the rest; but it deletes nothing that still has a living owner.
 */
export function guard(draft: Draft, plan: Plan): void {
  const name = plan.workload.before.metadata.namespace ?? '';
  addOwner(draft, { apiVersion: 'v1', kind: 'Namespace', name, uid: plan.namespaceUid });
}

export function unguard(draft: Draft, plan: Plan): void {
  keepOwners(draft, ({ uid }) => uid !== plan.namespaceUid);
}

/** Whether it is yet to be handed to this workload. Afterwards its owners are its user's business again. */
export function awaitsOwners(belonging: KubeObject, workload?: KubeObject): boolean {
  const isGuarded =
    hasNamespaceOwner(belonging) &&
    (!is('PersistentVolumeClaim', belonging) || isBeingRecreated(belonging));
  const last = belonging.metadata.annotations?.[belongedAnnotation];
  return isGuarded && (last === undefined || last !== workload?.metadata.uid);
}

export function unmark(draft: Draft): void {
  setMetadata(draft, 'labels', markLabel, undefined);
  setMetadata(draft, 'annotations', probeAnnotation, undefined);
}

/** Whether a reference names the workload or a revision of it, in whichever incarnation. */
export function namesController({ kind, name }: OwnerReference, plan: Plan): boolean {
  return [plan.workload, ...plan.revisions].some(
    ({ before }) => before.kind === kind && before.metadata.name === name,
  );
}

/** What creates a recorded workload or revision again. */
export function manifestOf(recorded: Subject | Revision, plan: Plan, side: Side): Manifest {
  const draft = copyOf(recorded);
  setMetadata(draft, 'labels', markLabel, `${plan.id}.${side}`);
  if (!isWorkloadOf(plan, draft)) {
    keepOwners(draft, (owner) => !namesController(owner, plan));
    guard(draft, plan);
  }
  const { uid, resourceVersion, generation, creationTimestamp, managedFields, ...metadata } =
    draft.metadata;
  return { ...draft, metadata };
}

/** What a person wrote in a workload or a revision: all but its identity, status and marks. */
export function contentOf(object: KubeObject | Manifest): object {
  const { labels, annotations = {}, ownerReferences = [], finalizers = [] } = object.metadata;
  const { status, ...content }: Record<string, unknown> = copyOf({ ...object });
  const unmarked = withLabels(labels, [[markLabel, undefined]]);
  return { ...content, metadata: { labels: unmarked, annotations, ownerReferences, finalizers } };
}

export function isWorkloadOf(plan: Plan, object: KubeObject): boolean {
  return object.kind === plan.workload.before.kind;
}
