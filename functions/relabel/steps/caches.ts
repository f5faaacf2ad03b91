import { isOwnedBy, isTerminating, type KubeObject } from '../../shared/kubernetes/objects.ts';
import { edit, setMetadata } from '../../shared/kubernetes/writes.ts';
import { addOwner, probeAnnotation, guard } from '../marks.ts';
import type { View } from '../view.ts';
import { waitingIf, writing, type Next } from './step.ts';

/**
 * Waits until the controller manager has seen every earlier write to objects of one kind. A
 * controller whose cache lags finds no pods or revisions of its own, and makes new ones.
 *
 * Controllers and the garbage collector share one cache for each kind, which is filled in order. So
 * one guarded object is given the deleted workload as a further owner, and once the collector has
 * taken that off, the cache holds all that came before. Call it only when that workload is gone.
 */
export function awaitCaches(objects: KubeObject[], { plan, progress }: View): Next {
  const token = `${plan.id}.${progress.began.turn}`;
  const gone = plan.workload.before;
  // The collector does not look at what is being deleted.
  const living = objects.filter((object) => !isTerminating(object));
  const probe = living.find(({ metadata }) => metadata.annotations?.[probeAnnotation] === token);
  if (probe) return waitingIf(isOwnedBy(probe, gone), 'the controller manager to catch up');

  const [first] = living;
  const { apiVersion, kind, metadata } = gone;
  const write =
    first &&
    edit(first, (draft) => {
      guard(draft, plan);
      addOwner(draft, { apiVersion, kind, name: metadata.name, uid: metadata.uid });
      setMetadata(draft, 'annotations', probeAnnotation, token);
    });
  return writing('Probe the controllers with', [write]);
}
