import { statePrefix } from '../../../events/names.ts';
import {
  controllerOf,
  describe,
  hasEnded,
  is,
  isTerminating,
  type KubeObject,
  type Claim,
  type Metadata,
  type OwnerReference,
  type Pod,
} from '../../shared/kubernetes/objects.ts';
import { matchesSelector } from '../../shared/kubernetes/selectors.ts';
import { edit, setMetadata, type Write } from '../../shared/kubernetes/writes.ts';
import { handGuardOver, removeGuard } from '../../shared/storage/claim/guard.ts';
import { retentionOf } from '../../shared/storage/claim/membership.ts';
import { followSet, originOf } from '../../shared/storage/claim/origin.ts';
import { hasForeignOwner, isItsPod, ownersOf } from '../../shared/storage/claim/owners.ts';
import { pauseRemark } from '../../shared/storage/disarm.ts';
import { uidsOf } from '../../shared/storage/ownership.ts';
import { labelsAt, type Edits } from '../labels.ts';
import {
  addOwner,
  awaitsOwners,
  belongedAnnotation,
  isWorkloadOf,
  keepOwners,
  markLabel,
  markOf,
  namesController,
  unguard,
  unmark,
} from '../marks.ts';
import { podControllers, selectorIn, type Revision, type Subject } from '../objects.ts';
import { restoredOwnership } from '../ownership.ts';
import { dependentSites } from '../sites.ts';
import { sideOf, type View } from '../view.ts';
import { outcomeOf, policyRemark } from '../words.ts';
import { stopIfOutOfReach } from './guard.ts';
import { stopping, writing, type Next } from './step.ts';

type Held = View['belongings'][number];

/** What this relabel created and is still there. The originals have lost nothing. */
function successors(view: View): (Subject | Revision)[] {
  const { workload, revisions, progress } = view;
  return [...(workload ? [workload] : []), ...revisions].filter(
    (object) => progress.made[object.metadata.uid] !== undefined && !isTerminating(object),
  );
}

/** Taking the guard off an object whose other owners are dead would delete it. */
function dropDeadOwners(draft: KubeObject, { plan, workload, revisions }: View): void {
  const living = [workload, ...revisions].map((object) => object?.metadata.uid);
  keepOwners(draft, (owner) => !namesController(owner, plan) || living.includes(owner.uid));
}

/** The references that it had, to the successors of its owners. */
function ownersToRestore({ planned, live }: Held, view: View): OwnerReference[] {
  const owners = awaitsOwners(live, view.workload) ? successors(view) : [];
  const set = owners.find((owner) => owner.kind === 'StatefulSet');
  // Under Retain, a reference from one of its claims to the set is only a way to lose the claim.
  const isRetained = !set || retentionOf(set).whenDeleted !== 'Delete';
  if (planned.claimEdits && isRetained && !hasForeignOwner(live)) return [];
  return planned.owners.flatMap((reference) =>
    owners
      .filter(({ kind, metadata }) => kind === reference.kind && metadata.name === reference.name)
      .map(({ metadata }) => ({ ...reference, uid: metadata.uid })),
  );
}

function followNewSet(draft: Claim, edits: Edits, view: View): void {
  if (Object.keys(edits).length > 0)
    draft.metadata.labels = labelsAt(view.progress.side, draft.metadata.labels, edits);
  const { workload: set } = view;
  if (set?.kind !== 'StatefulSet' || isTerminating(set)) return;
  const origin = originOf(draft)?.set;
  // The revisions of someone else's set have not been read.
  if (origin?.name === set.metadata.name && origin.uid !== set.metadata.uid)
    followSet(draft, set, sideOf(set, view) ? view.revisions : undefined);
}

function handBack(held: Held, view: View): Write | undefined {
  const { claimEdits } = held.planned;
  // Someone else's workload may have removed those pods.
  const leaving = uidsOf(view.pods.filter(isTerminating));
  return edit(held.live, (draft) => {
    dropDeadOwners(draft, view);
    if (is('PersistentVolumeClaim', draft)) keepOwners(draft, ({ uid }) => !leaving.has(uid));
    for (const owner of ownersToRestore(held, view)) {
      const isOwned = ownersOf(draft).some(({ uid }) => uid === owner.uid);
      if (isOwned || (owner.controller && controllerOf(draft))) continue;
      addOwner(draft, owner);
      setMetadata(draft, 'annotations', belongedAnnotation, view.workload?.metadata.uid);
    }
    if (claimEdits && is('PersistentVolumeClaim', draft)) followNewSet(draft, claimEdits, view);
  });
}

/**
 * Whether its other owners could now take it from a workload that still needs it. Someone else's workload
 * does not own it and may restart any pod, and a set that has come back with Retain lets go of its claims.
 */
function isAtOthersMercy({ planned, live }: Held, view: View): boolean {
  const { plan, progress, workload } = view;
  const isLetGo = planned.claimEdits && progress.disarming?.retained.includes('whenDeleted');
  const isOthers = (owner: OwnerReference): boolean =>
    owner.kind !== 'Namespace' &&
    !namesController(owner, plan) &&
    !(planned.claimEdits && isItsPod(live, owner));
  return !!workload && (!sideOf(workload, view) || !!isLetGo) && ownersOf(live).some(isOthers);
}

export function guardRemark(view: View): string {
  const kept = view.belongings.filter((held) => isAtOthersMercy(held, view));
  const names = kept.map(({ live }) => describe(live)).join(', ');
  return (
    names && ` The Namespace stays an owner of ${names}, which another owner could take along.`
  );
}

/** Someone else's set may have handed a claim to its pod meanwhile. Without the guard, that is a delete. */
function letGo(held: Held, view: View): Write | undefined {
  const { planned, live } = held;
  return edit(live, (draft) => {
    if (planned.claimEdits && !hasForeignOwner(live))
      keepOwners(draft, (owner) => !isItsPod(live, owner));
    setMetadata(draft, 'annotations', belongedAnnotation, undefined);
    const stays = isAtOthersMercy(held, view);
    if (is('PersistentVolumeClaim', draft)) (stays ? handGuardOver : removeGuard)(draft, 'relabel');
    else if (!stays && !planned.hadGuard) unguard(draft, view.plan);
  });
}

function free(object: Pod | Revision, view: View): Write | undefined {
  return edit(object, (draft) => {
    dropDeadOwners(draft, view);
    unguard(draft, view.plan);
    unmark(draft);
    // A ReplicaSet adopts no pod that has ended, so an evicted pod would never be cleaned up.
    if (draft.kind !== 'Pod' || !hasEnded(draft) || controllerOf(draft)) return;
    const adopter = podControllers(successors(view)).find((one) =>
      matchesSelector(selectorIn(one), draft.metadata.labels),
    );
    if (!adopter) return;
    const { apiVersion, kind, metadata } = adopter;
    addOwner(draft, { apiVersion, kind, name: metadata.name, uid: metadata.uid, controller: true });
  });
}

/** A record names its workload's UID, so that a copy does not inherit it. A successor is no copy. */
function inheritRecords(draft: KubeObject, predecessor: KubeObject): void {
  for (const [key, text] of Object.entries(draft.metadata.annotations ?? {})) {
    const followed = text.replaceAll(predecessor.metadata.uid, draft.metadata.uid);
    if (key.startsWith(statePrefix)) setMetadata(draft, 'annotations', key, followed);
  }
}

/** Removing a label takes no field from anyone, so one patch can also put the managers back. */
function disown(
  object: KubeObject,
  { plan }: View,
  recorded: Metadata['managedFields'],
): Write | undefined {
  if (!markOf(object)?.startsWith(plan.id)) return undefined;
  return edit(object, (draft) => {
    unmark(draft);
    if (isWorkloadOf(plan, object)) inheritRecords(draft, plan.workload.before);
    draft.metadata.managedFields = restoredOwnership(recorded, object.metadata.managedFields);
  });
}

function ownerRemark({ plan }: View, workload: KubeObject): string {
  const isOrphan = ownersOf(plan.workload.before).length > 0 && ownersOf(workload).length === 0;
  return isOrphan ? ' It has no owners now, for one of them has gone.' : '';
}

function finish(view: View): Next {
  const { plan, progress, workload } = view;
  if (workload?.metadata.uid === plan.workload.before.metadata.uid)
    return writing('Release', [edit(workload, unmark)]);
  const write =
    workload && disown(workload, view, plan.workload[progress.side].metadata.managedFields);
  if (!write) return undefined;
  const outcome = outcomeOf(plan, progress.side);
  const message =
    outcome.message +
    policyRemark(plan, workload) +
    ownerRemark(view, workload) +
    guardRemark(view) +
    pauseRemark(workload, progress.disarming?.doubted ?? []);
  return { type: 'write', actions: [{ ...outcome, message, write }] };
}

function stopIfBridged({ dependents, plan }: View): Next {
  const bridged = dependents.find(({ live }) =>
    dependentSites(live).some(({ selector }) => selector.matchLabels?.[markLabel] === plan.id),
  );
  if (!bridged) return undefined;
  return stopping(
    `${describe(bridged.live)} still selects by the temporary label ${markLabel}. Give it the selector that it should have`,
  );
}

/** Gives everything its owners and field managers back, and takes off every guard and mark. */
export function release(view: View): Next {
  const { pods, revisions, belongings, dependents } = view;
  const owners = belongings.map((held) => handBack(held, view));
  const guards = [
    ...[...pods, ...revisions].map((object) => free(object, view)),
    ...belongings.map((held) => letGo(held, view)),
  ];
  const managers = dependents.map(({ live, planned }) => disown(live, view, planned.managedFields));
  return (
    stopIfBridged(view) ??
    writing('Hand back', owners) ??
    writing('Release', guards) ??
    writing('Release', managers) ??
    stopIfOutOfReach(view) ??
    finish(view)
  );
}
