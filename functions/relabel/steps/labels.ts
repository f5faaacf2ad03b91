import { isDeepStrictEqual } from 'node:util';
import { describe, is, isObserved, type KubeObject } from '../../shared/kubernetes/objects.ts';
import { edit, setMetadata, type Write } from '../../shared/kubernetes/writes.ts';
import type { Dependent, Plan } from '../journal.ts';
import type { Side, Stage } from '../labels.ts';
import { markLabel, markOf } from '../marks.ts';
import { selectorAt, setSelectorAt } from '../sites.ts';
import type { View } from '../view.ts';
import { awaitCaches } from './caches.ts';
import { writePods } from './guard.ts';
import { waiting, waitingIf, writing, type Next } from './step.ts';

function hasCaughtUp({ live, slices }: View['dependents'][number]): boolean {
  // A Service has no generation, but its EndpointSlices are given its labels as they are worked out.
  if (is('Service', live)) return slices.every((slice) => markOf(slice) === markOf(live));
  return !is('PodDisruptionBudget', live) || isObserved(live);
}

function waitForNetwork({ plan, progress }: View, now: Date): Next {
  const hasPolicies = plan.dependents.some(({ object }) => object.kind === 'NetworkPolicy');
  const isEarly = now.getTime() < Date.parse(progress.began.at) + plan.policyDelay;
  return waitingIf(hasPolicies && isEarly, 'the network plugin to apply its policies');
}

/** Brings the pods' labels to a stage, once the dependents' last move has taken effect. */
export function labelPods(stage: Stage, view: View, now: Date): Next {
  const due = writePods(view, stage);
  const lagging = view.dependents.find((one) => markOf(one.live) && !hasCaughtUp(one));
  if (due && lagging)
    return waiting(`the new selector of ${describe(lagging.live)} to take effect`);
  return due && (waitForNetwork(view, now) ?? due);
}

export function moveWrite(
  live: KubeObject,
  planned: Dependent,
  stage: Side | 'during',
  plan: Plan,
): Write | undefined {
  const due = planned.moves.filter((move) => {
    const isAt = (one: typeof stage): boolean =>
      isDeepStrictEqual(selectorAt(live, move.path), move[one]);
    // A selector that someone else has changed meanwhile is left as they want it.
    return !isAt(stage) && (isAt('before') || isAt('during') || isAt('after'));
  });
  if (due.length === 0) return undefined;
  return edit(live, (draft) => {
    for (const move of due) setSelectorAt(draft, move.path, move[stage]);
    setMetadata(draft, 'labels', markLabel, `${plan.id}.${live.metadata.resourceVersion}`);
  });
}

/** Brings the dependents' selectors to a stage, once the pods' labels are known to suit it. */
export function moveDependents(stage: Side | 'during', view: View, now: Date): Next {
  const writes = view.dependents.map(({ live, planned }) =>
    moveWrite(live, planned, stage, view.plan),
  );
  const due = writing('Move the selector of', writes);
  return due && (awaitCaches(view.pods, view) ?? waitForNetwork(view, now) ?? due);
}
