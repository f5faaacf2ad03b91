import { day, hour } from '../../events/duration.ts';
import { earliest, type Decision, type Finding } from '../shared/chores/chore.ts';
import { annotateCommand } from '../shared/chores/findings.ts';
import type { Watched } from '../shared/storage/memory.ts';
import { describe, isTerminating, refOf, type Volume } from '../shared/kubernetes/objects.ts';
import { gibOf } from '../shared/storage/cost.ts';
import { handleOf, purgePolicyOf, type VolumeRecord } from '../shared/storage/volume/record.ts';
import type { View } from './read.ts';
import type { VolumeState } from './volume-state.ts';

// All of these follow from the state that a removal leaves, so none is lost with a reply or a worker.

const claimOf = ({ claim: { namespace, name, uid } }: VolumeRecord): Finding['object'] => ({
  kind: 'PersistentVolumeClaim',
  namespace,
  name,
  uid,
});

const disk = (handle: string | undefined): string => (handle ? `the disk ${handle}` : 'its disk');

export function restoreCommand({ metadata }: Volume, { claim }: VolumeRecord): string[] {
  return ['kubetender', 'restore', claim.name, '-n', claim.namespace, '--volume', metadata.name];
}

function deleted(
  volume: Volume,
  record: VolumeRecord,
  until: Date | undefined,
  view: View,
): Finding {
  const { name, namespace } = record.claim;
  const time = until ? `until ${until.toISOString()}` : 'until you let it go';
  const plain = ['kubetender', 'restore', name, '-n', namespace];
  const command =
    record.cause === 'replaced' ? [...restoreCommand(volume, record), '--replace'] : plain;
  const message = `${describe(claimOf(record))} has been deleted. Its data is on ${describe(volume)} (${disk(handleOf(volume))}) ${time}. "${command.join(' ')}" brings it back; if the namespace is gone, put --all in place of the name.`;
  const isNamespaceGone = !view.home || isTerminating(view.home);
  const isNameTaken = view.claims.has(name) && command === plain;
  return {
    reason: 'ClaimDeleted',
    object: claimOf(record),
    message,
    fix: isNamespaceGone
      ? plain.with(2, '--all')
      : [...command, ...(isNameTaken ? ['--replace'] : [])],
    details: {
      volume: volume.metadata.name,
      handle: handleOf(volume) ?? '',
      ...(until && { until: until.toISOString() }),
      gib: gibOf(volume),
    },
  };
}

export function whileQuarantined(
  volume: Volume,
  record: VolumeRecord,
  { purgeAt, demand }: VolumeState & { state: 'quarantined' },
  view: View,
  now: Date,
): Pick<Decision, 'findings' | 'againAt'> {
  const subject = describe(volume);
  const claim = describe(claimOf(record));
  const object = refOf(volume);
  const until = demand || purgePolicyOf(record) === 'Retain' ? undefined : purgeAt;
  const findings = [deleted(volume, record, until, view)];
  if (demand) {
    const successor = view.claims.get(record.claim.name)?.claim;
    const message = `${subject} holds the old data of ${claim} and will not be purged: ${demand}. Restore it, or set its reclaim policy to Delete to let it go.`;
    const fix = [...restoreCommand(volume, record), ...(successor ? ['--replace'] : [])];
    findings.push({
      reason: 'PurgeSuspended',
      object: successor ? refOf(successor) : object,
      message,
      fix,
    });
    return { findings };
  }
  if (!until && purgeAt && purgeAt <= now) {
    const message = `${subject}, once bound to ${record.claim.namespace}/${record.claim.name}, stays: its own reclaim policy is Retain. When it is no longer needed, collect it with --purge-retained.`;
    const fix = ['kubetender', 'collect', `pv/${volume.metadata.name}`, '--purge-retained'];
    findings.push({ reason: 'VolumeRetained', object, message, fix });
  }
  const warnAt = until && new Date(until.getTime() - day);
  if (until && warnAt && warnAt <= now) {
    const message = `${subject} (${disk(handleOf(volume))}), which holds the data of the deleted ${claim}, is purged from ${until.toISOString()}. Restore the claim before then, or mark the volume keep.`;
    findings.push({
      reason: 'PurgeImminent',
      object,
      message,
      fix: annotateCommand(object, 'keep', 'enabled'),
    });
  }
  return { findings, againAt: earliest([warnAt, purgeAt].filter((time) => time && time > now)) };
}

export function whilePurging(volume: Volume, purgedAt: string, now: Date): Partial<Decision> {
  const overdueAt = new Date(Date.parse(purgedAt) + hour);
  if (overdueAt > now) return { againAt: overdueAt };
  const message = `${describe(volume)} was given up at ${purgedAt}, but its provisioner has not deleted ${disk(handleOf(volume))}, which is still billed. Its VolumeFailedDelete events say why; without any, the driver may be gone.`;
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
  const message = `${subject} was deleted during its quarantine. Unless it was set to Delete first, ${disk(handle)} is still there and billed. Write a new PersistentVolume for it to get the data back, or delete the disk.`;
  return { reason: 'VolumeVanished', object, message, details };
}

export function copiedRecord(volume: Volume): Finding {
  const message = `${describe(volume)} has the quarantine record of another volume, as after a restore from a backup. It is never purged. Bind it by hand, or set its reclaim policy to Delete to let it go.`;
  return { reason: 'VolumeRetained', object: refOf(volume), message };
}
