import type { Context } from '../../../../functions/shared/chores/chore.ts';
import { rows, type Blocker } from '../../../../functions/shared/storage/blockers.ts';
import type { Disk } from '../../../../functions/shared/storage/facts.ts';

/** Somebody's word that a disk is to stay, used or not. */
export function keepOf(disk: Disk, context: Context): Blocker | undefined {
  return [rows.keep, rows.declared, rows.protectedLabel]
    .flatMap(
      (row) =>
        (disk.claim
          ? row?.claim?.(disk, context, 'collect')
          : row?.volume?.(disk, context, 'collect')) || [],
    )
    .find(({ kind }) => kind === 'wanted');
}
