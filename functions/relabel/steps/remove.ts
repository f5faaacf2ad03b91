import { isDeepStrictEqual } from 'node:util';
import { valueAt } from '../../shared/kubernetes/json.ts';
import {
  describe,
  isObserved,
  isOwnedBy,
  isTerminating,
  type KubeObject,
} from '../../shared/kubernetes/objects.ts';
import { edit, setMetadata, type Write } from '../../shared/kubernetes/writes.ts';
import { isInRange, membershipsAmong } from '../../shared/storage/claim/membership.ts';
import { workloadFor } from '../doubt.ts';
import { awaitsOwners, contentOf, markLabel, markOf } from '../marks.ts';
import type { Subject } from '../objects.ts';
import { selectorAt } from '../sites.ts';
import { sideOf, type View } from '../view.ts';
import { protect, stopIfOutOfReach, stopIfOwnerUnread } from './guard.ts';
import { turning, waitingIf, writing, type Next } from './step.ts';

export function orphanDelete(object: KubeObject): Write {
  return { verb: 'delete', object, propagation: 'Orphan' };
}

/** Kubernetes gives a claim in its set's range the owners that the set's policy asks for. */
function followsPolicy(workload: Subject, { metadata }: KubeObject): boolean {
  return (
    workload.kind === 'StatefulSet' &&
    membershipsAmong([workload])(metadata.name).some((one) => isInRange(one))
  );
}

/** Its successor would own that again. */
function disownedBy(workload: Subject, { belongings, progress }: View): KubeObject | undefined {
  return belongings.find(
    ({ planned, live }) =>
      (progress.side === 'after' || !awaitsOwners(live, workload)) &&
      !(planned.claimEdits && followsPolicy(workload, live)) &&
      planned.owners.some(
        ({ kind, name }) => kind === workload.kind && name === workload.metadata.name,
      ) &&
      !isOwnedBy(live, workload),
  )?.live;
}

/** What has happened since the plan that deleting the workload now would undo or harm. */
function changeSince(workload: Subject, view: View): string | undefined {
  const { plan, progress, revisions, dependents, strays } = view;
  const isOriginal = progress.side === 'after';
  const recorded = isOriginal ? plan.workload.before : workloadFor(view, 'after');
  if (!isDeepStrictEqual(contentOf(workload), contentOf(recorded)))
    return 'it was changed meanwhile';
  if (strays[0]) return `it has come to own ${describe(strays[0])}`;
  const disowned = disownedBy(workload, view);
  if (disowned) return `it no longer owns ${describe(disowned)}`;
  const resized = revisions.find((live) =>
    plan.revisions.some(
      ({ before }) =>
        before.metadata.uid === live.metadata.uid &&
        !isDeepStrictEqual(valueAt(before, 'spec'), valueAt(live, 'spec')),
    ),
  );
  if (resized) return `${describe(resized)} was changed meanwhile`;
  const moved = dependents.find(({ planned, live }) =>
    planned.moves.some(({ path, before }) => !isDeepStrictEqual(selectorAt(live, path), before)),
  );
  return isOriginal && moved ? `${describe(moved.live)} was changed meanwhile` : undefined;
}

/** Ends the work while the workload is still whole, as it is now. */
function giveUp({ progress }: View, givenUp: string): Next {
  const side = progress.side === 'after' ? 'before' : 'after';
  return turning({ side, steps: ['release'], givenUp });
}

/**
 * A worker that stalled beyond its lease may be about to delete the workload, when no journal is left
 * to bring it back. Any write makes that delete a conflict, and the release takes this mark off again.
 */
function fence(workload: Subject, view: View): Next {
  if (markOf(workload) !== undefined) return undefined;
  const mark = `${view.plan.id}.${sideOf(workload, view) ?? ''}`;
  return writing('Mark', [
    edit(workload, (draft) => setMetadata(draft, 'labels', markLabel, mark)),
  ]);
}

/** The way out of a relabel that has not removed anything, if it must or may take it. */
function earlyExit(view: View): Next {
  const { workload, progress } = view;
  if (!workload || isTerminating(workload)) return undefined;
  if (sideOf(workload, view) === progress.side)
    return fence(workload, view) ?? turning({ steps: ['release'] });
  const change = changeSince(workload, view);
  return change === undefined ? undefined : (fence(workload, view) ?? giveUp(view, change));
}

export function begin(view: View): Next {
  const { workload, progress } = view;
  // Nothing of ours has deleted it yet, and what a person deleted must not come back.
  if (progress.side === 'after' && (!workload || isTerminating(workload))) {
    return giveUp(view, 'someone deleted it');
  }
  const unread = workload && stopIfOwnerUnread(view);
  return earlyExit(view) ?? stopIfOutOfReach(view) ?? unread ?? protect(view);
}

/** Deletes the workload, then its revisions, and leaves their pods running. */
export function remove(view: View): Next {
  const { workload, revisions, progress } = view;
  if (workload) {
    return (
      waitingIf(isTerminating(workload), `${describe(workload)} to go`) ??
      earlyExit(view) ??
      protect(view) ??
      waitingIf(!isObserved(workload), `the controller to see ${describe(workload)}`) ??
      writing('Delete, without its pods,', [orphanDelete(workload)])
    );
  }
  const outdated = revisions.filter(
    (one) => sideOf(one, view) !== progress.side && !isTerminating(one),
  );
  return (
    protect({ ...view, revisions: outdated }) ??
    writing('Delete, without its pods,', outdated.map(orphanDelete)) ??
    waitingIf(revisions.some(isTerminating), 'the old revisions to go')
  );
}
