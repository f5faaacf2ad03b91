import { isGoing, PV, PVC } from './api.ts';
import { isInRange } from './controllers.ts';
import { setName } from './scene.ts';
import * as wishes from './wishes.ts';
import type { Moment } from './wishes.ts';

// A deleted set cannot be read. These keep, for each claim, the states of its set that kubetender
// may have been the last to see.

function note(sets: Map<string, wishes.Births>, claim, set) {
  const { uid } = claim.metadata;
  if (set)
    sets.set(uid, new Map(sets.get(uid)).set(set.metadata.uid, set.metadata.creationTimestamp));
}

/** Notes what kubetender may come to see. */
export function notePasts(now: Moment, isOrphanDelete = false) {
  const { api, namespace } = now;
  for (const claim of api.within(PVC, namespace)) {
    const { uid } = claim.metadata;
    const set = wishes.setOf(now, claim);
    // A teardown takes time, so a new claim may meet a set that Kubernetes alone has removed.
    const real = wishes.setOf({ ...now, set: api.get('StatefulSet', namespace, setName) }, claim);
    note(now.met, claim, real);
    note(now.usedBy, claim, set && isInRange(set, wishes.ordinalOf(claim)) && set);
    let pasts = now.pasts.get(uid) ?? [undefined, ...(real && !set ? [{ set: real }] : [])];
    if (set && pasts.at(-1)?.set !== set) pasts = [...pasts, { set }];
    const rival = wishes.rivalIn(now);
    if (rival && wishes.ordinalOf(claim) !== undefined) pasts = [{ set: rival }, ...pasts];
    const isOptedOut = (past) =>
      wishes.underEach(now).some((one) => !wishes.isOptedIn(one, past?.set));
    if (!pasts.includes(undefined) && pasts.some(isOptedOut)) pasts = [undefined, ...pasts];
    if (isOrphanDelete) {
      pasts = pasts.map((past) =>
        past && past.set.metadata.uid === set?.metadata.uid ? { ...past, isOrphaned: true } : past,
      );
    }
    now.pasts.set(uid, pasts);
  }
}

/** After a sweep that had nothing left to write. True if it has recorded the claim's set. */
export function settlePasts(now: Moment, claim): boolean {
  const set = wishes.setOf(now, claim);
  const volume = now.api.get(PV, '', claim.spec.volumeName);
  if (!set || isGoing(set) || wishes.rivalIn(now) || wishes.isPaused(now, set, volume))
    return false;
  const { uid } = claim.metadata;
  if (wishes.isPaused(now, claim)) {
    // Nothing can be written on it, but kubetender must not go by what it wrote before.
    if (now.pasts.get(uid).every(Boolean)) now.pasts.set(uid, [{ set, isUnrecorded: true }]);
    return false;
  }
  if (wishes.isOptedIn(now, set)) now.pasts.set(uid, [{ set }]);
  return true;
}

/** `claims --release` takes the records off. */
export function forgetPasts({ api, namespace, pasts }: Moment) {
  for (const { metadata } of api.within(PVC, namespace))
    pasts.set(metadata.uid, [undefined, ...pasts.get(metadata.uid)]);
}
