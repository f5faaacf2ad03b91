import type { ActionTaken } from '../../../../events/bus.ts';
import { quarantineLabel } from '../../../../events/names.ts';
import type { Task } from '../../../../functions/shared/chores/chore.ts';
import type { SessionOptions } from '../../../../functions/shared/runtime/session.ts';
import { keyOfParts, volumeKey } from '../../../../functions/shared/storage/locate.ts';
import {
  mayStartWait,
  protection,
  type ProtectionView,
} from '../../../../functions/shared/storage/protection.ts';
import { hasLabel, recordOf } from '../../../../functions/shared/storage/volume/record.ts';
import { readToProtect } from '../protect/quarantine.ts';
import { runUntilDone } from '../until-done.ts';
import type { Candidate, Restorable } from './choose.ts';

// A claim stops the windows of the other volumes of its name. No sweep may come to see one that a restore
// has made or met, so the restore notes it on them.

const noting: Task<ProtectionView> = {
  name: 'protect-claims',
  read: readToProtect,
  decide: (view, context) => ({
    actions: protection.decide(view, context).actions.filter(mayStartWait),
    findings: [],
  }),
};

async function noteWindows(
  options: SessionOptions,
  namespace: string,
  candidates: Candidate[],
): Promise<ActionTaken[]> {
  const parts = candidates.map(({ volume }) => volumeKey(namespace, volume.metadata.name));
  if (parts.length === 0 || options.config.dryRun) return [];
  return (await runUntilDone(noting, keyOfParts(namespace, parts), options)).actions;
}

const isRunning = ({ volume, record }: Candidate): boolean =>
  hasLabel(volume, quarantineLabel) &&
  !record.suspended &&
  !record.restore &&
  record.cause !== 'replaced';

/** Notes the claims that live, and those that came and went, of which a volume may be the only sign until it is restored. */
export async function noteClaimsMet(
  options: SessionOptions,
  { namespace, candidates, claims }: Restorable,
): Promise<void> {
  const behind = candidates.filter(
    (one) =>
      one.record.resumedAt !== recordOf(one.volume)?.resumedAt ||
      (claims.has(one.record.claim.name) && isRunning(one)),
  );
  const names = new Set(behind.map(({ record }) => record.claim.name));
  const named = candidates.filter(({ record }) => names.has(record.claim.name));
  await noteWindows(options, namespace, named);
}

/** `made` are the claims that the restore has made, with their volumes. */
export function noteClaimsMade(
  options: SessionOptions,
  { namespace, candidates }: Restorable,
  made: { name: string; volume: string }[],
): Promise<ActionTaken[]> {
  const volumes = new Map(made.map(({ name, volume }) => [name, volume]));
  const others = candidates.filter(({ volume, record }) => {
    const restored = volumes.get(record.claim.name);
    return restored !== undefined && restored !== volume.metadata.name;
  });
  return noteWindows(options, namespace, others);
}
