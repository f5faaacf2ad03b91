import type { Context } from '../shared/chores/chore.ts';
import { describe, type StatefulSet } from '../shared/kubernetes/objects.ts';
import { valueOf } from '../shared/kubernetes/records.ts';
import { retentionOf } from '../shared/storage/claim/membership.ts';
import { ownersOf } from '../shared/storage/claim/owners.ts';
import { isPausedClaim } from '../shared/storage/facts.ts';
import { unknownsAmong, protectAll } from './belongings.ts';
import { claimsOf, endHold, goesWithSet, heldClaims, holdClaims, leaveToPolicy } from './claims.ts';
import { podsToStop } from './pods.ts';
import { setFinalizer, teardownRecord } from './record.ts';
import { editing, stopFor, take, waitFor, type Step } from './step.ts';
import { deletesClaims, type Found, type View } from './view.ts';

// What is left to do once a set has been deleted.

/**
 * Brings the holds up to date with the settings. If the policy has turned to Retain since some guards
 * came off, they go on again.
 */
function holdAgain(view: Found<StatefulSet>, context: Context): Step {
  const since = valueOf(teardownRecord.read(view.workload))?.stop?.since;
  if (!view.namespace || !since) return undefined;
  const claims =
    retentionOf(view.workload).whenDeleted === 'Delete'
      ? heldClaims(view).filter((held) => !isPausedClaim(held))
      : claimsOf(view);
  return holdClaims(view, claims, since, context);
}

/**
 * A deleted set that only our finalizer keeps, whoever deleted it. This is the one place where a
 * guard comes off so that a claim can go. A deletion with `--cascade=orphan` shows in the
 * revisions: the set owns none afterwards.
 */
export function finalize(view: Found<StatefulSet>, context: Context): Step {
  const set = view.workload;
  if (set.metadata.finalizers?.includes('orphan'))
    return waitFor('the garbage collector to orphan its claims', context.now);
  const held = view.revisions.length > 0 ? heldClaims(view) : [];
  const going = held.filter((one) => goesWithSet(one, context));
  const message = `Let ${describe(set)} go.`;
  return (
    stopFor(deletesClaims(set) ? unknownsAmong(set, held, context) : []) ??
    holdAgain(view, context) ??
    protectAll(going, context, set) ??
    take(held.flatMap((one) => leaveToPolicy(one, context))) ??
    editing(set, { reason: 'TeardownRecorded', message, quiet: true }, (draft) =>
      setFinalizer(draft, false),
    )
  );
}

/** Claims that are still held when their set is gone are kept: nothing shows that they should go. */
export function keepLeftovers(view: View, now: Date): Step {
  const left = heldClaims(view).filter(({ hold }) => hold.setUid !== view.workload?.metadata.uid);
  const sets = new Set(left.map(({ hold }) => hold.setUid));
  const pods = view.pods.filter(({ metadata }) =>
    metadata.ownerReferences?.some(({ uid }) => sets.has(uid)),
  );
  if (pods.length > 0) return waitFor(podsToStop(pods), now);
  return take(
    left.flatMap((held) => {
      const disown = ownersOf(held.claim).filter(({ uid }) => uid === held.hold.setUid);
      return endHold(held, 'is kept', { disown });
    }),
  );
}
