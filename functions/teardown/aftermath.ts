import { actionsFor, type Context } from '../shared/chores/chore.ts';
import { describe, type StatefulSet } from '../shared/kubernetes/objects.ts';
import { valueOf } from '../shared/kubernetes/records.ts';
import { edit } from '../shared/kubernetes/writes.ts';
import { retentionOf } from '../shared/storage/claim/membership.ts';
import { ownersOf } from '../shared/storage/claim/owners.ts';
import { isPausedClaim } from '../shared/storage/facts.ts';
import { objectionsTo, protectAll } from './belongings.ts';
import {
  claimsOf,
  endHold,
  goesWithSet,
  heldClaims,
  holdClaims,
  leaveToPolicy,
  obstaclesToHolding,
} from './claims.ts';
import { podsToStop } from './pods.ts';
import { setFinalizer, teardownRecord } from './record.ts';
import { report, take, waitFor, type Step } from './step.ts';
import { deletesClaims, type View } from './view.ts';

/**
 * Brings the holds up to date with the settings. If the policy has turned to Retain since some guards
 * came off, they go on again.
 */
function holdAgain(set: StatefulSet, view: View, context: Context): Step | undefined {
  const since = valueOf(teardownRecord.read(set))?.stop?.since;
  if (!view.namespace || !since) return undefined;
  if (retentionOf(set).whenDeleted === 'Delete') {
    const claims = heldClaims(view).filter((held) => !isPausedClaim(held));
    return take(holdClaims(set, claims, since, context));
  }
  const obstacles = obstaclesToHolding(set, view);
  if (obstacles.length > 0) return report(...obstacles);
  return take(holdClaims(set, claimsOf(set, view), since, context));
}

/**
 * A deleted set that only our finalizer keeps, whoever deleted it. This is the one place where a
 * guard comes off so that a claim can go. A deletion with `--cascade=orphan` shows in the
 * revisions: the set owns none afterwards.
 */
export function finalize(set: StatefulSet, view: View, context: Context): Step {
  if (set.metadata.finalizers?.includes('orphan'))
    return waitFor('the garbage collector to orphan its claims', context.now);
  const held = view.revisions.length > 0 ? heldClaims(view) : [];
  const unknown = deletesClaims(set) ? objectionsTo(set, held, context, ['unknown']) : [];
  if (unknown.length > 0) return report(...unknown);
  const protecting = protectAll(
    set,
    held.filter((one) => goesWithSet(one, context)),
    context,
  );
  const releases = held.flatMap((one) => leaveToPolicy(one, context));
  const last = actionsFor(
    edit(set, (draft) => setFinalizer(draft, false)),
    { reason: 'TeardownRecorded', message: `Let ${describe(set)} go.`, quiet: true },
  );
  return (
    holdAgain(set, view, context) ??
    take(protecting) ??
    take(releases) ?? { actions: last, findings: [] }
  );
}

/** Claims that are still held when their set is gone are kept: nothing shows that they should go. */
export function keepLeftovers(view: View, now: Date): Step | undefined {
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
