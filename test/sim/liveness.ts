import { isGoing, isLive, PV } from './api.ts';
import type { Disk, Promises } from './promises.ts';
import { setName } from './scene.ts';
import { isLeft } from './volume-controllers.ts';
import * as wishes from './wishes.ts';
import type { Moment, World } from './wishes.ts';

// What must have happened in the end. These rules keep "do nothing" from passing the others.

/** A volume whose claim is gone, and that the binder may not release. One that was deleted would vanish. */
export const heldIn = ({ api }: World) =>
  api
    .all(PV)
    .find(
      (volume) => isLeft(api, volume) && !isGoing(volume) && volume.status.phase !== 'Released',
    );

const hasPod = ({ api, namespace }: Moment, claim) =>
  api.get('Pod', namespace, `${setName}-${wishes.ordinalOf(claim)}`) !== undefined;

/** It is from before one of its sets, which may not have been seen to use it. */
function mayBeInherited({ met }: Moment, disk: Disk, { metadata }) {
  const births = [...(met.get(metadata.uid)?.values() ?? [])];
  return disk.isRestored || births.length > 1 || metadata.creationTimestamp < births[0];
}

/**
 * Whether only a record may keep a claim from collection: that of a restore or an earlier set or,
 * where all that is unused is collected, that of a set that is gone, or has settings or an operator.
 */
export function restsOnRecords(now: Moment, disk: Disk, claim) {
  if (mayBeInherited(now, disk, claim)) return true;
  const hasSay = ({ ownerReferences, annotations = {} }) =>
    ownerReferences || Object.keys(annotations).some((key) => key.startsWith('kubetender.io/'));
  const pasts = now.pasts.get(claim.metadata.uid) ?? [];
  const isGone = !isLive(now.set) || !now.api.get('StatefulSet', now.namespace, setName);
  return (
    wishes.settingOf(now, 'collect-claims') === 'when-unused' &&
    pasts.some((past) => past && (isGone || hasSay(past.set.metadata)))
  );
}

function isLeftoverDue(now: Moment, disk: Disk, claim, volume) {
  const pasts = wishes.setsOf(now, claim);
  const isClear = (past) =>
    past &&
    !past.isOrphaned &&
    !past.isUnrecorded &&
    !past.set.metadata.ownerReferences &&
    ['keep', 'paused'].every((key) => !wishes.settingOf(now, key, past.set)) &&
    !wishes.isTornDown(now, past.set);
  return (
    !mayBeInherited(now, disk, claim) &&
    !(disk.mayBeOptedOut && wishes.own(claim, 'collect-claims') === 'disabled') &&
    pasts.length === 1 &&
    isClear(pasts[0]) &&
    !wishes.isHandMade(claim) &&
    !hasPod(now, claim) &&
    wishes.own(claim, 'keep') !== 'enabled' &&
    wishes.consentsFor(now, claim).every(Boolean) &&
    [...wishes.needsFor(now, claim), ...wishes.ordersFor(now, claim, volume)].length === 0
  );
}

/** A restore that was cut short keeps its volume until it is run again, and a finding says so. */
const isBeingRestored = ({ metadata }) =>
  metadata.annotations?.['state.kubetender.io/quarantine']?.includes('"restore":{');

function isPurgeDue(now: Moment, disk: Disk, volume, everKept: boolean) {
  const { name } = disk.claim.metadata;
  const namespace = now.api.get('Namespace', '', now.namespace);
  return (
    !everKept &&
    // No restore works in a namespace that is stuck.
    !(namespace && isGoing(namespace)) &&
    !disk.isRetainedByUser &&
    !disk.isRestoredByHand &&
    !disk.wasLeft &&
    !(disk.keptByReplace && wishes.own(volume, 'keep') !== 'disabled') &&
    !isBeingRestored(volume) &&
    volume.status.phase === 'Released' &&
    !now.api.get('PersistentVolumeClaim', now.namespace, name) &&
    now.set?.spec.replicas !== 0 &&
    !(now.set && wishes.isTornDown(now, now.set)) &&
    !hasPod(now, disk.claim) &&
    !wishes.isPaused(now, volume, now.set) &&
    wishes.needsFor(now, disk.claim).length === 0
  );
}

/** The first leftover or quarantined volume that nothing wants and that kubetender is to remove. */
export function overdue(promises: Promises, everKept: boolean): string | undefined {
  for (const disk of promises.disks.values()) {
    const now = promises.momentFor(disk);
    const [claim, volume] = [promises.holderOf(disk), promises.volumeOf(disk)];
    // A foreground delete waits for ever for a claim that someone's pod holds, and a paused teardown too.
    const sets = [now.set, now.api.get('StatefulSet', now.namespace, setName)];
    if (!volume || wishes.rivalIn(now) || [volume, ...sets].some((one) => one && isGoing(one)))
      continue;
    const { name } = disk.claim.metadata;
    if (claim && isLeftoverDue(now, disk, claim, volume))
      return `The leftover ${name} is never removed`;
    if (!claim && isPurgeDue(now, disk, volume, everKept))
      return `The volume of ${name} is never purged`;
  }
}
