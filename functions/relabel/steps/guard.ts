import { addGuard } from '../../shared/storage/claim/guard.ts';
import { isKnown } from '../../shared/kubernetes/known.ts';
import {
  describe,
  is,
  isOwnedBy,
  type KubeObject,
  type Pod,
} from '../../shared/kubernetes/objects.ts';
import { edit, setMetadata, type Write } from '../../shared/kubernetes/writes.ts';
import type { Plan } from '../journal.ts';
import { labelsAt, type Stage } from '../labels.ts';
import { belongedAnnotation, guard, markLabel } from '../marks.ts';
import type { View } from '../view.ts';
import { stopping, writing, type Next } from './step.ts';

/** Guards and marks a pod and, given a stage, brings its labels there. */
export function podWrite(pod: Pod, plan: Plan, stage?: Stage): Write | undefined {
  return edit(pod, (draft) => {
    const edits = plan.podEdits[pod.metadata.uid] ?? plan.edits;
    if (stage) draft.metadata.labels = labelsAt(stage, pod.metadata.labels, edits);
    setMetadata(draft, 'labels', markLabel, plan.id);
    guard(draft, plan);
  });
}

export function guardWrite(
  object: KubeObject,
  plan: Plan,
  namespace: KubeObject | undefined,
  workload?: KubeObject,
): Write | undefined {
  return edit(object, (draft) => {
    if (workload && isOwnedBy(object, workload))
      setMetadata(draft, 'annotations', belongedAnnotation, workload.metadata.uid);
    if (namespace && is('PersistentVolumeClaim', draft)) addGuard(draft, namespace, 'relabel');
    else guard(draft, plan);
  });
}

export function stopIfOutOfReach({ outOfReach: [first] }: View): Next {
  return first && stopping(`it owns ${describe(first.object)}, which the function may not touch`);
}

/** With an owner that has gone, the garbage collector would delete its successor, and all that this owns. */
export function stopIfOwnerUnread({ hasLostOwner }: View): Next {
  if (isKnown(hasLostOwner)) return undefined;
  return stopping(
    `it is not known whether its owners still exist, because ${hasLostOwner.why}. It takes the right to list those`,
  );
}

export function writePods(view: View, stage: Stage): Next {
  const writes = view.pods.map((pod) => podWrite(pod, view.plan, stage));
  return writing('Relabel', writes);
}

/** Guards all that the garbage collector could take along with the workload. */
export function protect(view: View): Next {
  const { plan, namespace, pods, revisions, belongings } = view;
  return writing('Guard', [
    ...pods.map((pod) => podWrite(pod, plan)),
    ...revisions.map((revision) => guardWrite(revision, plan, namespace)),
    ...belongings.map(({ live }) => guardWrite(live, plan, namespace, view.workload)),
  ]);
}
