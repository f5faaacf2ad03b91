import {
  controllerOf,
  describe,
  isActive,
  isObserved,
  isTerminating,
  type KubeObject,
} from '../../shared/kubernetes/objects.ts';
import { matchesSelector } from '../../shared/kubernetes/selectors.ts';
import { manifestOf } from '../marks.ts';
import { podControllers, selectorIn, type Subject } from '../objects.ts';
import { sideOf, type View } from '../view.ts';
import { echo } from './echo.ts';
import { podWrite } from './protect.ts';
import { waitingIf, writing, type Next } from './step.ts';

/** A controller that was adopting while it was deleted leaves references, which keep the next one out. */
function waitUntilFree(objects: KubeObject[], { revisions }: View): Next {
  const isHeld = (object: KubeObject): boolean => {
    const controller = controllerOf(object);
    const isLiving = revisions.some(({ metadata }) => metadata.uid === controller?.uid);
    return controller !== undefined && !isLiving && !isTerminating(object);
  };
  const held = objects.find(isHeld);
  const holder = held && controllerOf(held);
  return (
    holder && {
      type: 'wait',
      for: `${describe(held)} to lose its owner ${holder.kind} ${holder.name}`,
    }
  );
}

function waitForAdoption(controllers: Subject[], orphans: KubeObject[]): Next {
  const waiting = controllers.find(
    (controller) =>
      !isObserved(controller) ||
      orphans.some(
        (orphan) =>
          !controllerOf(orphan) && matchesSelector(selectorIn(controller), orphan.metadata.labels),
      ),
  );
  return waiting && { type: 'wait', for: `${describe(waiting)} to adopt its pods` };
}

/** Creates the revisions and then the workload, each once its controller can see all it must adopt. */
export function create(view: View): Next {
  const { plan, progress, workload, revisions, pods } = view;
  const { side } = progress;
  const active = pods.filter(isActive);
  // A create has no guard, so a worker that stalled beyond its lease can make one for the other side.
  if ([workload, ...revisions].some((object) => object && sideOf(object, view) !== side)) {
    return { type: 'turn', change: { steps: ['remove', ...progress.steps] } };
  }
  if (workload) {
    return (
      waitingIf(isTerminating(workload), `${describe(workload)} to go`) ??
      waitForAdoption(
        [workload],
        workload.kind === 'Deployment' ? revisions : [...revisions, ...active],
      )
    );
  }

  const missing = plan.revisions
    .flatMap((revision) => revision[side] ?? [])
    .filter(({ metadata }) => !revisions.some((live) => live.metadata.name === metadata.name));
  return (
    writing(
      'Relabel',
      pods.map((pod) => podWrite(pod, plan, side)),
    ) ??
    waitUntilFree(pods, view) ??
    echo(pods, view) ??
    writing(
      'Create',
      missing.map((revision) => ({ verb: 'create', object: manifestOf(revision, plan, side) })),
    ) ??
    waitForAdoption(podControllers(revisions), active) ??
    waitUntilFree(revisions, view) ??
    echo(revisions, view) ??
    writing('Create', [{ verb: 'create', object: manifestOf(plan.workload[side], plan, side) }])
  );
}
