import { fieldManager } from '../shared/kubernetes/cluster.ts';
import type { KubeObject } from '../shared/kubernetes/objects.ts';
import { asManagedFields, owns, writersOf, type Writer } from '../shared/kubernetes/writers.ts';
import { requestAnnotation, teardownRecord } from './record.ts';

function mayBeUndo(writer: Writer): boolean {
  const { manager = '', operation } = writer;
  // These write what a manifest says, and so what someone means.
  if (operation === 'Apply' || ['kubectl-client-side-apply', 'helm'].includes(manager))
    return false;
  return ['kubectl', 'kubectl-rollout'].includes(manager) || owns(writer, 'spec', 'template');
}

/**
 * Whether a `rollout undo` brought a Deployment's request back. The history shows that a revision
 * with this request was returned to, but the controller also copies a new request there. Who wrote
 * the annotation tells the two apart.
 */
export function wasUndone(
  workload: KubeObject,
  replicaSets: KubeObject[],
  before: boolean,
): boolean {
  const text = workload.metadata.annotations?.[requestAnnotation];
  const returned = replicaSets.some(
    ({ metadata: { annotations = {} } }) =>
      'deployment.kubernetes.io/revision-history' in annotations &&
      annotations[requestAnnotation] === text,
  );
  return (
    (returned || before) &&
    writersOf(workload, 'metadata', 'annotations', requestAnnotation).every(mayBeUndo)
  );
}

/** An undo also rewinds the record, whose clock and replicas are then those of an earlier time. */
export function isRewound(workload: KubeObject): boolean {
  const writers = writersOf(workload, 'metadata', 'annotations', teardownRecord.annotation);
  return (
    workload.kind === 'Deployment' &&
    writers.length > 0 &&
    writers.every(({ manager }) => manager !== fieldManager)
  );
}

/** Gives up the fields that were put back, or the next server-side apply of them would conflict. */
export function disown(draft: KubeObject): void {
  const writers = draft.metadata.managedFields ?? [];
  const others = writers.filter(({ manager }) => manager !== fieldManager);
  if (others.length < writers.length) draft.metadata.managedFields = asManagedFields(others);
}
