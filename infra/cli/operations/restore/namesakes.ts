import type { ActionTaken } from '../../../../events/bus.ts';
import type { Task } from '../../../../functions/shared/chores/chore.ts';
import type { SessionOptions } from '../../../../functions/shared/runtime/session.ts';
import { keyOfParts, volumeKey } from '../../../../functions/shared/storage/locate.ts';
import {
  protection,
  type ProtectionView,
  readProtection,
} from '../../../../functions/shared/storage/protection.ts';
import { recordOf } from '../../../../functions/shared/storage/volume/record.ts';
import { runUntilDone } from '../until-done.ts';
import type { Restorable } from './choose.ts';

const noting: Task<ProtectionView> = {
  name: 'protect-claims',
  read: (key, reader, context) =>
    readProtection(key, reader, context, { neighbours: () => [], users: () => false }),
  decide(view, context) {
    const { actions } = protection.decide(view, context);
    return { actions: actions.filter(({ reason }) => reason === 'PurgeRescheduled'), findings: [] };
  },
};

/** A volume may be the only sign that the window of an older one of its name starts afresh. Its restore ends that sign. */
export async function noteFreshWindows(
  options: SessionOptions,
  { namespace, candidates }: Restorable,
): Promise<ActionTaken[]> {
  const names = candidates
    .filter(({ volume, record }) => record.resumedAt !== recordOf(volume)?.resumedAt)
    .map(({ record }) => record.claim.name);
  const parts = candidates
    .filter(({ record }) => names.includes(record.claim.name))
    .map(({ volume }) => volumeKey(namespace, volume.metadata.name));
  if (parts.length === 0) return [];
  return (await runUntilDone(noting, keyOfParts(namespace, parts), options)).actions;
}
