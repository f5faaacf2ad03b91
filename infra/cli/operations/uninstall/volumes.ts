import {
  actionsFor,
  combine,
  type Action,
  type Context,
  type Decision,
  type Task,
} from '../../../../functions/shared/chores/chore.ts';
import { describe } from '../../../../functions/shared/kubernetes/objects.ts';
import type { VolumeFacts } from '../../../../functions/shared/storage/facts.ts';
import {
  readProtection,
  type ProtectionView,
} from '../../../../functions/shared/storage/protection.ts';
import type { Needs } from '../../../../functions/shared/storage/read.ts';
import {
  isPurgeDue,
  purging,
  quarantineStep,
} from '../../../../functions/shared/storage/volume/quarantine.ts';
import { isReleased, purgePolicyOf } from '../../../../functions/shared/storage/volume/record.ts';
import { transition } from '../../../../functions/shared/storage/volume/transition.ts';

/** A volume that was Retain before is never purged, so only its record can go. */
function forget(facts: VolumeFacts, context: Context): Action[] {
  const { volume, record } = facts;
  const asIfDelete = { ...facts, record: { ...record, reclaimPolicy: 'Delete' } };
  if (purgePolicyOf(record) !== 'Retain' || !isPurgeDue(asIfDelete, context, true)) return [];
  return actionsFor(transition(volume, { state: 'unmanaged', reclaimPolicy: 'Retain' }), {
    reason: 'Uninstalled',
    message: `${describe(volume)} has no record any more. It was Retain before, so its disk stays.`,
  });
}

function purge(facts: VolumeFacts, context: Context): Partial<Decision> {
  const { actions = [], findings = [] } = quarantineStep(facts, context);
  const notes = actions.filter(({ reason }) => reason !== 'VolumePurged');
  if (notes.length > 0) return { actions: notes };
  // The volume's change of phase follows its quarantine by a moment.
  const againAt =
    facts.state === 'quarantined' && !isReleased(facts.volume) ? context.now : undefined;
  return {
    actions: [...purging(facts, context, true), ...forget(facts, context)],
    findings: findings.filter(({ reason }) => reason === 'PurgeSuspended'),
    againAt,
  };
}

const needs: Needs = { users: (disk) => !disk.claim, neighbours: (volumes) => volumes };

/** Ends the windows of the volumes of its key now, past the same blockers, gate and cap as ever. */
export const purgeVolumes: Task<ProtectionView> = {
  name: 'protect-claims',
  read: (key, reader, context) => readProtection(key, reader, context, needs),
  decide: ({ volumes }, context) =>
    combine([...volumes.values()].map((facts) => purge(facts, context))),
};
