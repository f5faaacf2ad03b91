import { isSystemNamespace, settingPrefix } from '../../../../../events/names.ts';
import { annotationsOf } from '../../../../../functions/shared/settings/effective.ts';
import { isSafestChoice } from '../../../../../functions/shared/settings/safety.ts';
import { guardRecord } from '../../../../../functions/shared/storage/claim/guard.ts';
import { membershipsAmong } from '../../../../../functions/shared/storage/claim/membership.ts';
import { makerOf } from '../../../../../functions/shared/storage/claim/origin.ts';
import {
  controllerOf,
  describe,
  is,
  isActive,
  isObserved,
  isTerminating,
  type KubeObject,
  type Labels,
} from '../../../../../functions/shared/kubernetes/objects.ts';
import { matchesSelector } from '../../../../../functions/shared/kubernetes/selectors.ts';
import { managerOf } from '../../../../../functions/shared/workloads/managers.ts';
import { isRevision, selectorOf } from '../../../../../functions/shared/workloads/workload.ts';
import {
  labelsAt,
  markLabel,
  markOf,
  revisionKindOf,
  selectorIn,
  workOf,
  type Plan,
  type Subject,
  type Work,
} from '../../../../../functions/relabel/index.ts';
import { isCurrent } from './rewrite.ts';
import type { Survey } from './survey.ts';

// Each fault completes the sentence "Deployment shop/web cannot be relabelled: …".

function managerFault(workload: Subject, gitOpsSuspended: boolean): string | undefined {
  const manager = managerOf(workload);
  if (manager?.type !== 'gitops')
    return (
      manager &&
      `it belongs to ${manager.name}, which would put the old object back. Make the change there`
    );
  return gitOpsSuspended
    ? undefined
    : `${manager.name} would put the old object back. Suspend its syncing, change the source, and pass --gitops-suspended`;
}

/** Why this workload may not be deleted and created again at all. */
export function standingFaults(workload: Subject, gitOpsSuspended: boolean): string[] {
  const { namespace = '', finalizers = [] } = workload.metadata;
  if (isSystemNamespace(namespace)) return ['kubetender changes nothing in kube-* namespaces'];
  if (isTerminating(workload)) return ['it is being deleted'];
  if (isRevision(workload))
    return ['it is a revision of a Deployment. Relabel the Deployment instead'];
  const managed = managerFault(workload, gitOpsSuspended);
  if (managed) return [managed];
  if (markOf(workload) !== undefined)
    return [`it has the label ${markLabel}, but no journal. Remove the label`];
  return finalizers.map(
    (name) => `deleting it would set off its finalizer ${name}. Remove that first`,
  );
}

function countsOf(workload: Subject, work: Work): (number | undefined)[] {
  if (workload.kind === 'DaemonSet') {
    const { desiredNumberScheduled, updatedNumberScheduled, numberReady } = workload.status ?? {};
    return [desiredNumberScheduled, updatedNumberScheduled, numberReady];
  }
  const counts = [workload.spec?.replicas, workload.status?.replicas];
  // A pod whose disk is full is not ready, and only a resize can help it.
  if (work === 'relabel') counts.push(workload.status?.readyReplicas);
  const rolls = workload.kind === 'Deployment' || workload.kind === 'StatefulSet';
  return rolls ? [...counts, workload.status?.updatedReplicas] : counts;
}

/** Stricter than for a change of image: under OnDelete or a partition, too, every pod must be current. */
export function rolloutFaults({ workload, revisions, pods }: Survey, work: Work): string[] {
  const counts = new Set([
    ...countsOf(workload, work).map((count) => count ?? 0),
    pods.filter(isActive).length,
  ]);
  const hasRevision =
    !revisionKindOf(workload) || revisions.some((revision) => isCurrent(revision, workload));
  if (!isObserved(workload) || counts.size > 1 || !hasRevision) {
    return [
      work === 'resize'
        ? 'a rollout or a scaling is in progress. Wait until every pod exists and is up to date'
        : 'a rollout is in progress, or a pod is not ready. Wait until every pod is up to date and ready',
    ];
  }
  return revisions
    .filter((revision) => isTerminating(revision) || revision.metadata.finalizers?.length)
    .map((revision) => `${describe(revision)} has a finalizer, or is being deleted`);
}

/** Two controllers that select the same orphans fight over them, and one deletes what it has too many of. */
export function overlapFaults(survey: Survey, plan: Plan): string[] {
  const { workload, pods, others, neighbours, everything } = survey;
  const selector = selectorIn(plan.workload.after);
  const faults = neighbours
    .filter(
      ({ namespace, labels }) =>
        namespace === workload.metadata.namespace && matchesSelector(selector, labels),
    )
    .map(({ name, isPod }) =>
      isPod
        ? `its new selector would capture pods that are not its own: ${name}`
        : `its new selector would overlap that of ${name}`,
    );

  const stages = (object: KubeObject | { metadata?: { labels?: Labels } }): Labels[] =>
    (['before', 'both', 'after'] as const).map((stage) =>
      labelsAt(stage, object.metadata?.labels, plan.edits),
    );
  const ownLabels = [...pods, workload.spec?.template ?? {}].flatMap(stages);
  for (const other of others) {
    const theirs = selectorOf(other);
    if (theirs && ownLabels.some((labels) => matchesSelector(theirs, labels))) {
      faults.push(
        `the selector of ${describe(other)} would match its pods, and could adopt them while they have no owner`,
      );
    }
  }
  for (const { object } of everything) {
    const isLoose = object.kind === revisionKindOf(workload) && !controllerOf(object);
    if (isLoose && matchesSelector(selector, object.metadata.labels))
      faults.push(`its new selector would capture ${describe(object)}`);
  }
  return faults;
}

/** A claim that was made by hand is told from a set's by the selector, unless its origin has the verdict. */
export function handMadeFaults({ everything }: Survey, { workload }: Plan): string[] {
  const { before, after } = workload;
  if (before.kind !== 'StatefulSet' || after.kind !== 'StatefulSet') return [];
  return everything.flatMap(({ object }) => {
    if (!is('PersistentVolumeClaim', object)) return [];
    const [was, willBe] = [before, after].map((set) =>
      membershipsAmong([set])(object.metadata.name).map((one) => makerOf(object, one)),
    );
    const own = annotationsOf(object, 'object').textOf('collect-claims');
    return was?.[0] === 'hand' && willBe?.[0] === 'set' && !isSafestChoice('collect-claims', own)
      ? `${describe(object)} looks made by hand, and would pass for the set's own by its new selector. Annotate it with ${settingPrefix}collect-claims=disabled`
      : [];
  });
}

/** An object has one guard, which the first relabel to end would take off. */
export function sharingFaults({ underWay }: Survey, { belongings }: Plan): string[] {
  const held = new Set(belongings.map(({ object }) => object.uid));
  return underWay.flatMap((other) =>
    other.belongings
      .filter(({ object }) => held.has(object.uid))
      .map(
        ({ object }) =>
          `it shares ${describe(object)} with ${describe(other.workload.before)}, whose ${workOf(other)} is under way. Finish that first`,
      ),
  );
}

export function recordFaults({ everything }: Survey, { belongings }: Plan): string[] {
  const held = new Set(belongings.map(({ object }) => object.uid));
  return everything.flatMap(({ object }) => {
    const reading = held.has(object.metadata.uid) ? guardRecord.read(object) : undefined;
    return reading?.state === 'unreadable'
      ? `the record ${guardRecord.annotation} on ${describe(object)} ${reading.problem}`
      : [];
  });
}
