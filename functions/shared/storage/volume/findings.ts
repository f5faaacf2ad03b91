import { day, formatDuration, hour } from '../../../../events/duration.ts';
import { settingPrefix, statePrefix } from '../../../../events/names.ts';
import { earliest, type Decision, type Finding } from '../../chores/chore.ts';
import { annotateCommand } from '../../chores/findings.ts';
import { describe, isTerminating, refOf, type Volume } from '../../kubernetes/objects.ts';
import { commandTime } from '../claim/quarantine.ts';
import { hasOwnData, isRestored } from '../claim/restored.ts';
import { gibOf } from '../cost.ts';
import type { VolumeFacts } from '../facts.ts';
import type { Watched } from '../memory.ts';
import { isKept } from './terms.ts';
import {
  doubtOnPolicy,
  handleOf,
  purgePolicyOf,
  purgeTimeOf,
  type VolumeRecord,
  standInOf,
} from './record.ts';

// All of these follow from the state that a removal leaves, so none is lost with a reply or a worker.

const claimOf = ({ claim: { namespace, name, uid } }: VolumeRecord): Finding['object'] => ({
  kind: 'PersistentVolumeClaim',
  namespace,
  name,
  uid,
});

const disk = (handle: string | undefined): string => (handle ? `the disk ${handle}` : 'its disk');

function restoreCommand({ metadata }: Volume, { claim }: VolumeRecord): string[] {
  return ['kubetender', 'restore', claim.name, '-n', claim.namespace, '--volume', metadata.name];
}

/** A pasted command must not swap out a claim that has data of its own. */
function fixFor({ volume, record, namespace, successor }: VolumeFacts, now: Date): string[] {
  if (!namespace || isTerminating(namespace))
    return ['kubetender', 'restore', '--all', '-n', record.claim.namespace];
  if (!successor) return restoreCommand(volume, record);
  const how = hasOwnData(successor, now) ? ['--as', `${record.claim.name}-old`] : ['--replace'];
  return [...restoreCommand(volume, record), ...how];
}

/** A command that starts a window or a notice prints no finding, so its action says when that ends. */
export function remarkOnPurge(volume: Volume, record: VolumeRecord): string {
  const { claim, suspended, paused } = record;
  const isDue = !suspended && !paused && purgePolicyOf(record) !== 'Retain';
  const end = isDue ? purgeTimeOf(volume, record) : undefined;
  const until = end ? `, and can be restored until ${end.toISOString()}` : '';
  return `It has the data of ${claim.namespace}/${claim.name}${until}.`;
}

function deleted(facts: VolumeFacts, until: Date | undefined, now: Date): Finding {
  const { volume, record } = facts;
  const { name, namespace } = record.claim;
  const object = claimOf(record);
  const place = `${describe(volume)} (${disk(handleOf(volume))}) ${until ? `until ${until.toISOString()}` : 'until you let it go'}`;
  const details = {
    volume: volume.metadata.name,
    handle: handleOf(volume) ?? '',
    ...(until && { until: until.toISOString() }),
    gib: gibOf(volume),
  };
  if (record.cause === 'replaced' || isRestored(facts.successor)) {
    const how = record.keptBy ? ` with ${settingPrefix}keep=disabled` : '';
    const message = `A restore has chosen another volume for ${namespace}/${name}. What it had ${record.cause === 'replaced' ? 'in between' : 'at another time'} is on ${place}${until ? '' : how}.`;
    return { reason: 'ClaimDeleted', object, message, details, severity: 'info' };
  }
  const unseen = record.unseen
    ? ' kubetender never saw the claim, so its volume gets the full undo window, and a restored one lacks its labels and annotations.'
    : '';
  const message = `${describe(object)} has been deleted. Its data is on ${place}.${unseen} "kubetender restore ${name} -n ${namespace}" brings it back; if the namespace is gone, put --all in place of the name.`;
  return { reason: 'ClaimDeleted', object, message, fix: fixFor(facts, now), details };
}

function suspended(facts: VolumeFacts, demand: string, now: Date): Finding {
  const { volume, record, successor } = facts;
  const message = `${describe(volume)} holds the old data of ${describe(claimOf(record))} and will not be purged: ${demand}. Restore it, or annotate the volume with ${settingPrefix}undo-window=0s to let it go, which has no undo.`;
  return {
    reason: 'PurgeSuspended',
    object: refOf(successor ?? volume),
    message,
    fix: fixFor(facts, now),
    // Someone has dealt with the delete, and only the bill is left.
    ...(isRestored(successor) && { severity: 'warning' }),
  };
}

function retained(volume: Volume, { claim }: VolumeRecord): Finding {
  const message = `${describe(volume)}, once bound to ${claim.namespace}/${claim.name}, stays: its own reclaim policy is Retain. When it is no longer needed, collect it with --purge-retained.`;
  const fix = ['kubetender', 'collect', `pv/${volume.metadata.name}`, '--purge-retained'];
  return { reason: 'VolumeRetained', object: refOf(volume), message, fix };
}

function mayBeRetained(volume: Volume, record: VolumeRecord): Finding[] {
  const doubt = doubtOnPolicy(volume, record);
  if (!doubt || isKept(volume, record)) return [];
  const window = record.leftWith
    ? `a new ${settingPrefix}undo-window`
    : `${settingPrefix}undo-window=${formatDuration(record.undoWindow)}`;
  const message = `${describe(volume)} is not purged: ${doubt}, which would not show. If its data is not needed, annotate it with ${window}, which counts from its quarantine.`;
  return [{ reason: 'VolumeRetained', object: refOf(volume), message }];
}

function imminent(volume: Volume, record: VolumeRecord, until: Date): Finding {
  const object = refOf(volume);
  const message = `${describe(volume)} (${disk(handleOf(volume))}), which holds the data of the deleted ${describe(claimOf(record))}, is purged from ${until.toISOString()}. Restore the claim before then, or mark the volume keep.`;
  return {
    reason: 'PurgeImminent',
    object,
    message,
    fix: annotateCommand(object, 'keep', 'enabled'),
  };
}

export function whileQuarantined(
  facts: VolumeFacts,
  demand: string | undefined,
  now: Date,
): Pick<Decision, 'findings' | 'againAt'> {
  const { volume, record } = facts;
  const end = purgeTimeOf(volume, record);
  if (demand) return { findings: [deleted(facts, undefined, now), suspended(facts, demand, now)] };
  if (!end || record.paused || record.suspended)
    return { findings: [deleted(facts, undefined, now), ...mayBeRetained(volume, record)] };
  const isRetained = purgePolicyOf(record) === 'Retain';
  const tellAt = isRetained ? end : new Date(end.getTime() - day);
  const news = isRetained ? retained(volume, record) : imminent(volume, record, end);
  return {
    findings: [deleted(facts, isRetained ? undefined : end, now), ...(tellAt <= now ? [news] : [])],
    againAt: earliest([tellAt, end].filter((time) => time > now)),
  };
}

export function unfinishedRestore(
  volume: Volume,
  record: VolumeRecord,
  now: Date,
): Partial<Decision> {
  const { namespace, name } = record.claim;
  const { name: as = name, at = record.at } = record.restore ?? {};
  const overdueAt = new Date(Date.parse(at) + commandTime);
  if (overdueAt > now) return { againAt: overdueAt };
  const message = `The restore of PersistentVolumeClaim ${namespace}/${name} has not finished. ${describe(volume)} is kept until the command is run again.`;
  const fix = [...restoreCommand(volume, record), ...(as === name ? ['--replace'] : ['--as', as])];
  return { findings: [{ reason: 'RestoreUnfinished', object: refOf(volume), message, fix }] };
}

export function heldWhileDeleted(volume: Volume, record: VolumeRecord): Finding {
  const message = `${describe(claimOf(record))} and ${describe(volume)} have both been deleted. The volume is held, with ${disk(handleOf(volume))}, until you restore the claim. Setting it to Retain would make it vanish, and leave the disk without an undo.`;
  return {
    reason: 'ClaimAtRisk',
    object: claimOf(record),
    message,
    fix: restoreCommand(volume, record),
  };
}

export function whilePurging(volume: Volume, purgedAt: string, now: Date): Partial<Decision> {
  const overdueAt = new Date(Date.parse(purgedAt) + hour);
  if (overdueAt > now) return { againAt: overdueAt };
  const message = `${describe(volume)} was given up at ${purgedAt}, but its provisioner has not deleted ${disk(handleOf(volume))}, which is still billed. Its VolumeFailedDelete events say why; without any, the driver may be gone. Marking it keep calls the purge off.`;
  const fix = ['kubectl', 'describe', `pv/${volume.metadata.name}`];
  return { findings: [{ reason: 'PurgeStuck', object: refOf(volume), message, fix }] };
}

/** About a volume of which only the ledger still knows. */
export function gone(
  name: string,
  { claim, handle, isPurgeDue }: Watched,
  namespace: string,
): Finding {
  const object = { kind: 'PersistentVolume', namespace: '', name };
  const subject = `${describe(object)}, which held the data of ${namespace}/${claim},`;
  const details = { handle: handle ?? '' };
  if (isPurgeDue)
    return {
      reason: 'PurgeConfirmed',
      object,
      message: `${subject} is gone after its purge.`,
      details,
    };
  const message = `${subject} was deleted during its quarantine. Unless it was set to Delete first, ${disk(handle)} is still there and billed. Unless another volume has that disk, such as ${standInOf(name)}, write a new PersistentVolume for it to get the data back.`;
  return { reason: 'VolumeVanished', object, message, details };
}

export function copiedRecord(volume: Volume): Finding {
  const message = `${describe(volume)} has the quarantine record of another volume, as after a restore from a backup. It is never purged, for that volume has the same disk and may be in use. Bind it by hand, or take its labels and annotations under ${statePrefix} off and delete it, which leaves the disk.`;
  return { reason: 'VolumeRetained', object: refOf(volume), message };
}
