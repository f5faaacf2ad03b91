import { actionsFor, type Task } from '../../../../../functions/shared/chores/chore.ts';
import type { Saved } from '../../../../../functions/shared/copies/entry.ts';
import {
  describe,
  is,
  isTerminating,
  namespaceRef,
} from '../../../../../functions/shared/kubernetes/objects.ts';
import { membershipsAmong } from '../../../../../functions/shared/storage/claim/membership.ts';
import { restoredUntil } from '../../../../../functions/shared/storage/claim/records.ts';
import { settleClaim } from '../../../../../functions/shared/storage/claim/settle.ts';
import { readDisks, type Disks } from '../../../../../functions/shared/storage/read.ts';
import { hasTermSettings } from '../../../../../functions/shared/storage/terms.ts';
import { runUntilDone } from '../../until-done.ts';
import type { Work } from './work.ts';

/** A set from a copy may say what was taken back since. So its claims count as restored, also those that never went. */
export async function markClaimsOfSets(
  { options, plan, timeout }: Work,
  objects: Saved[],
): Promise<void> {
  const sets = objects.flatMap((one) =>
    is('StatefulSet', one) && hasTermSettings(one) ? [one] : [],
  );
  if (sets.length === 0) return;
  const membershipsOf = membershipsAmong(sets);
  const { name: namespace } = plan.source;
  const task: Task<Disks> = {
    name: 'restore',
    read: (_, reader, context) => readDisks(reader, { namespace, claims: 'all' }, context),
    decide({ claims }, { now }) {
      const due = [...claims.values()].filter(
        ({ claim }) =>
          membershipsOf(claim.metadata.name).length > 0 &&
          !isTerminating(claim) &&
          (restoredUntil(claim) ?? 0) <= now,
      );
      const actions = due.flatMap((facts) =>
        actionsFor(settleClaim(facts, { restoredAt: now.toISOString() }), {
          reason: 'ClaimRestored',
          message: `${describe(facts.claim)} gets its set back.`,
          quiet: true,
        }),
      );
      return { actions, findings: [] };
    },
  };
  await runUntilDone(task, namespaceRef(namespace), options, { timeout });
}
