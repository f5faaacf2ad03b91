import type { Config } from '../../../events/config/config.ts';
import { hour } from '../../../events/duration.ts';
import { installNamespace } from '../../../events/names.ts';
import type { Finding, Slot } from '../chores/chore.ts';
import { annotateCommand } from '../chores/findings.ts';
import { counted } from '../chores/words.ts';
import { namespaceRef, type Volume } from '../kubernetes/objects.ts';
import { purgeTimeOf, type VolumeRecord } from './volume/record.ts';

/** A place under the cluster's hourly cap, which quarantines and purges each have to themselves. */
export function capSlot(
  pool: 'quarantine' | 'purge',
  holder: string,
  config: Config,
  dueSince?: Date,
): Slot {
  return { pool, holder, lifetime: hour, limit: config.claims.quarantinesPerHour, dueSince };
}

/** The cap bounds what kubetender removes of its own accord, and not the end of an undo for somebody else's delete. */
export function slotToPurge(
  volume: Volume,
  record: VolumeRecord,
  config: Config,
): Slot | undefined {
  if (record.cause === 'deleted' && !record.purgeRetained) return undefined;
  return capSlot('purge', volume.metadata.uid, config, purgeTimeOf(volume, record));
}

/** One finding for the whole cluster. */
export function capReached({ pool, limit }: Slot, waiting: number, liftsAt: Date): Finding {
  const object = namespaceRef(installNamespace);
  const what =
    pool === 'purge'
      ? `${counted(waiting, 'volume')} to purge, oldest first,`
      : `${counted(waiting, 'claim')} to quarantine`;
  const lifts =
    limit > 0 ? `It lifts at ${liftsAt.toISOString()}.` : 'It lifts only when that is raised.';
  const message = `The cap of ${limit} an hour (claims.quarantinesPerHour) holds back ${what} in this cluster. ${lifts} Check with "kubetender claims" that so many should go, and pause the cluster if not.`;
  const details = { pool, waiting, limit, liftsAt: liftsAt.toISOString() };
  return {
    reason: 'QuarantineCapReached',
    object,
    message,
    details,
    fix: annotateCommand(object, 'paused', 'enabled'),
  };
}
