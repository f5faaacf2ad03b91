import {
  controllerOf,
  describe,
  isActive,
  isObserved,
  isTerminating,
  type KubeObject,
} from '../../shared/kubernetes/objects.ts';
import { matchesSelector } from '../../shared/kubernetes/selectors.ts';
import { workloadFor } from '../doubt.ts';
import { keepOwners, manifestOf } from '../marks.ts';
import { podControllers, selectorIn, type Subject } from '../objects.ts';
import { sideOf, type View } from '../view.ts';
import { awaitCaches } from './caches.ts';
import { stopIfOwnerUnread, writePods } from './guard.ts';
import { turning, waiting, waitingIf, writing, type Next } from './step.ts';

/** A controller that was adopting while it was deleted leaves references, which keep the next one out. */
function waitUntilFree(objects: KubeObject[], { revisions }: View): Next {
  for (const object of objects) {
    const owner = isTerminating(object) ? undefined : controllerOf(object);
    if (owner && !revisions.some(({ metadata }) => metadata.uid === owner.uid))
      return waiting(`${describe(object)} to lose its owner ${owner.kind} ${owner.name}`);
  }
  return undefined;
}

function waitForAdoption(controllers: Subject[], orphans: KubeObject[]): Next {
  const slow = controllers.find(
    (controller) =>
      !isObserved(controller) ||
      orphans.some(
        (orphan) =>
          !controllerOf(orphan) && matchesSelector(selectorIn(controller), orphan.metadata.labels),
      ),
  );
  return slow && waiting(`${describe(slow)} to adopt its pods`);
}

function createRevisions(view: View): Next {
  const { plan, progress, revisions, pods } = view;
  const writes = plan.revisions
    .flatMap((revision) => revision[progress.side] ?? [])
    .filter(({ metadata }) => !revisions.some((live) => live.metadata.name === metadata.name))
    .map((one) => ({ verb: 'create', object: manifestOf(one, plan, progress.side) }) as const);
  return (
    writePods(view, progress.side) ??
    waitUntilFree(pods, view) ??
    awaitCaches(pods, view) ??
    writing('Create', writes) ??
    waitForAdoption(podControllers(revisions), pods.filter(isActive))
  );
}

/** With an owner that has gone, or with only the others, the garbage collector could delete it too soon. */
function createWorkload(view: View): Next {
  const { plan, progress, hasLostOwner } = view;
  const object = manifestOf(workloadFor(view, progress.side), plan, progress.side);
  keepOwners(object, () => !hasLostOwner);
  return stopIfOwnerUnread(view) ?? writing('Create', [{ verb: 'create', object }]);
}

/** Creates the revisions and then the workload, each once its controller can see all it must adopt. */
export function create(view: View): Next {
  const { progress, workload, revisions, pods } = view;
  const { side } = progress;
  // A create has no guard, so a worker that stalled beyond its lease can make one for the other side.
  if ([workload, ...revisions].some((object) => object && sideOf(object, view) !== side))
    return turning({ steps: ['remove', ...progress.steps] });
  if (workload) {
    const ownPods = workload.kind === 'Deployment' ? [] : pods.filter(isActive);
    return (
      waitingIf(isTerminating(workload), `${describe(workload)} to go`) ??
      waitForAdoption([workload], [...revisions, ...ownPods])
    );
  }
  return (
    createRevisions(view) ??
    waitUntilFree(revisions, view) ??
    awaitCaches(revisions, view) ??
    createWorkload(view)
  );
}
