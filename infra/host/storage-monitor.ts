// No watch tells `serve` that the hold was removed, and the storage gauges must follow changes.
import { minute } from '../../events/duration.ts';
import { isKnown, type Known } from '../../functions/shared/kubernetes/known.ts';
import { reportStorage } from '../../functions/shared/runtime/gauges.ts';
import type { Platform, Target } from '../../functions/shared/runtime/platform.ts';
import type { Census } from '../../functions/shared/storage/census.ts';
import { isInForce, readHold, type Hold } from '../../functions/shared/storage/hold/read.ts';
import { Unhealthy } from './health.ts';

export interface StorageOptions {
  count: Platform['count'];
  /** Grows with each change that can move a figure. */
  changes: () => number;
  /** A sweep puts the hold back, if the chore's rights allow that. */
  mend: () => void;
}

/** A claim that has just opted in is unprotected until the chore gets to it. */
const longestUnprotected = minute;

/** Counting a large cluster may take at most a tenth of the time. */
const restFactor = 9;

function problemWith(hold: Known<Hold>, unprotectedSince: number | undefined): string | undefined {
  if (!isKnown(hold)) return 'it cannot be read';
  if (hold.policy && !hold.isBound) return 'no binding enforces its policy';
  if (hold.policy && !hold.isCurrent) return 'its policy has been changed';
  if (unprotectedSince === undefined) return undefined;
  // There is no policy until something opts in.
  if (!hold.policy) return 'its policy is missing';
  return Date.now() - unprotectedSince > longestUnprotected
    ? 'PVCs have opted in, and are not protected'
    : undefined;
}

/** Returns the check of the hold, which also counts the storage again whenever it may have changed. */
export function storageCheck(target: Target, options: StorageOptions): () => Promise<void> {
  let last: { hold: string; changes: number; census: Census; notBefore: number } | undefined;
  let unprotectedSince: number | undefined;

  async function recount(hold: Hold): Promise<void> {
    const state = `${hold.policy?.metadata.resourceVersion ?? ''} ${String(isInForce(hold))}`;
    const changes = options.changes();
    const isSameHold = last?.hold === state;
    const isSettled =
      last?.changes === changes && last.census.heldVolumes + last.census.unprotectedClaims === 0;
    if (last && isSameHold && (isSettled || Date.now() < last.notBefore)) return;

    const startedAt = Date.now();
    const census = await reportStorage(target, options.count);
    const isBroken = census.unprotectedClaims > 0 || (hold.policy && !isInForce(hold));
    if (last && !isSameHold && isBroken) options.mend();
    unprotectedSince = census.unprotectedClaims > 0 ? (unprotectedSince ?? startedAt) : undefined;
    last = {
      hold: state,
      changes,
      census,
      notBefore: Date.now() + restFactor * (Date.now() - startedAt),
    };
  }

  return async () => {
    const hold = await readHold(target.cluster);
    if (isKnown(hold)) await recount(hold);
    // A dry run makes no hold.
    const problem = target.config.dryRun ? undefined : problemWith(hold, unprotectedSince);
    if (problem) throw new Unhealthy(problem);
  };
}
