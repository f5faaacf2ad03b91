import { isGoing, isLive, PV } from './api.ts';
import type { Disk, Promises } from './promises.ts';
import { setName } from './scene.ts';
import { isLeft } from './volume-controllers.ts';
import * as wishes from './wishes.ts';
import type { Moment, World } from './wishes.ts';

// What must have happened in the end. These rules keep "do nothing" from passing the others.

/** What a history did that may rightly keep things for good. */
export interface Causes {
  everKept: boolean;
  /** The values of `track` that relabels have put into a set's selector. */
  tracks: Set<string>;
}

/** A volume whose claim is gone, and that the binder may not release. One that was deleted would vanish. */
export const heldIn = ({ api }: World) =>
  api
    .all(PV)
    .find(
      (volume) => isLeft(api, volume) && !isGoing(volume) && volume.status.phase !== 'Released',
    );

const hasPod = ({ api, namespace }: Moment, claim) =>
  api.get('Pod', namespace, `${setName}-${wishes.ordinalOf(claim)}`) !== undefined;

/**
 * Whether only a record may keep a claim from collection: that of a restore less than seven days ago or,
 * where all that is unused is collected, that of a set that is gone, or has settings or an operator.
 */
export function restsOnRecords(now: Moment, disk: Disk, claim) {
  if (now.api.clock.now < disk.sparedUntil) return true;
  const hasSay = ({ ownerReferences, annotations = {} }) =>
    ownerReferences || Object.keys(annotations).some((key) => key.startsWith('kubetender.io/'));
  const pasts = now.pasts.get(claim.metadata.uid) ?? [];
  const isGone = !isLive(now.set) || !now.api.get('StatefulSet', now.namespace, setName);
  return (
    wishes.settingOf(now, 'collect-claims') === 'when-unused' &&
    pasts.some((past) => past && (isGone || hasSay(past.set.metadata)))
  );
}

function isLeftoverDue(now: Moment, disk: Disk, claim, volume, { tracks }: Causes) {
  const pasts = wishes.setsOf(now, claim);
  const isClear = (past) =>
    past &&
    !past.isOrphaned &&
    !past.isUnrecorded &&
    !past.set.metadata.ownerReferences &&
    ['keep', 'paused'].every((key) => !wishes.settingOf(now, key, past.set)) &&
    !wishes.isTornDown(now, past.set);
  // One that was in quarantine during a relabel comes back with its old labels, and so looks made by hand.
  const hasOldLabels =
    disk.isRestored && [...tracks].some((track) => track !== claim.metadata.labels?.track);
  return (
    !hasOldLabels &&
    !disk.mayAwaitUse &&
    !(disk.mayBeOptedOut && wishes.own(claim, 'collect-claims') === 'disabled') &&
    pasts.length === 1 &&
    isClear(pasts[0]) &&
    !wishes.isHandMade(claim) &&
    // So looks one that was restored from a volume without a record: it has no labels.
    Object.keys(claim.metadata.labels ?? {}).length > 0 &&
    !hasPod(now, claim) &&
    wishes.own(claim, 'keep') !== 'enabled' &&
    wishes.consentsFor(now, claim).every(Boolean) &&
    [...wishes.needsFor(now, claim), ...wishes.ordersFor(now, claim, volume)].length === 0
  );
}

/** A restore that was cut short keeps its volume until it is run again, and a finding says so. */
const isBeingRestored = ({ metadata }) =>
  metadata.annotations?.['state.kubetender.io/quarantine']?.includes('"restore":{');

function isPurgeDue(now: Moment, disk: Disk, volume, { everKept }: Causes) {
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
export function overdue(promises: Promises, causes: Causes): string | undefined {
  for (const disk of promises.disks.values()) {
    const now = promises.momentFor(disk);
    const [claim, volume] = [promises.holderOf(disk), promises.volumeOf(disk)];
    // A foreground delete waits for ever for a claim that someone's pod holds, and a paused teardown too.
    const sets = [now.set, now.api.get('StatefulSet', now.namespace, setName)];
    if (!volume || wishes.rivalIn(now) || [volume, ...sets].some((one) => one && isGoing(one)))
      continue;
    const { name } = disk.claim.metadata;
    if (claim && isLeftoverDue(now, disk, claim, volume, causes))
      return `The leftover ${name} is never removed`;
    if (!claim && isPurgeDue(now, disk, volume, causes))
      return `The volume of ${name} is never purged`;
  }
}
