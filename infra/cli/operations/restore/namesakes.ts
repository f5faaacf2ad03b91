import type { ActionTaken } from '../../../../events/bus.ts';
import type { Task } from '../../../../functions/shared/chores/chore.ts';
import type { SessionOptions } from '../../../../functions/shared/runtime/session.ts';
import { keyOfParts, volumeKey } from '../../../../functions/shared/storage/locate.ts';
import {
  mayStartWait,
  protection,
  type ProtectionView,
  readProtection,
} from '../../../../functions/shared/storage/protection.ts';
import { recordOf } from '../../../../functions/shared/storage/volume/record.ts';
import { runUntilDone } from '../until-done.ts';
import type { Candidate, Restorable } from './choose.ts';

// A claim stops the windows of the other volumes of its name. No sweep may come to see one that a restore
// has made or met, so the restore notes it on them.

const noting: Task<ProtectionView> = {
  name: 'protect-claims',
  read: (key, reader, context) =>
    readProtection(key, reader, context, { neighbours: () => [], users: () => false }),
  decide: (view, context) => ({
    actions: protection.decide(view, context).actions.filter(mayStartWait),
    findings: [],
  }),
};

async function noteWindows(
  options: SessionOptions,
  { namespace, candidates }: Restorable,
  names: Set<string>,
  except = new Set<string>(),
): Promise<ActionTaken[]> {
  const parts = candidates
    .filter(
      ({ volume, record }) => names.has(record.claim.name) && !except.has(volume.metadata.name),
    )
    .map(({ volume }) => volumeKey(namespace, volume.metadata.name));
  if (parts.length === 0 || options.config.dryRun) return [];
  return (await runUntilDone(noting, keyOfParts(namespace, parts), options)).actions;
}

const hasUnnotedStart = ({ volume, record }: Candidate): boolean =>
  record.resumedAt !== recordOf(volume)?.resumedAt;

/** A volume may be the only sign that its claim came and went. Its restore ends that sign. */
export function noteEarlierClaims(
  options: SessionOptions,
  restorable: Restorable,
): Promise<ActionTaken[]> {
  const names = restorable.candidates
    .filter(hasUnnotedStart)
    .map(({ record }) => record.claim.name);
  return noteWindows(options, restorable, new Set(names));
}

/** `names` are those that it was to restore under, and `restored` the volumes that have their claims. */
export function noteLivingClaims(
  options: SessionOptions,
  restorable: Restorable,
  names: string[],
  restored: string[],
): Promise<ActionTaken[]> {
  return noteWindows(options, restorable, new Set(names), new Set(restored));
}
