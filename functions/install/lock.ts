import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { minute, second } from '../../events/duration.ts';
import {
  deleteParameter,
  readParameter,
  writeParameter,
} from '../shared/aws/clients/enrolments.ts';

/** How long one cluster may be worked on. */
const workLimit = 3 * minute;

/** Leaves time to give up cluster-admin after the work was ended. */
const lease = workLimit + minute;

/**
 * Runs `work` while no other invocation changes the cluster. CloudFormation sends a Delete while the
 * Create that it gave up on still runs, and the schedule knows of neither. Without `waits`, the result
 * is undefined if another holds the lock.
 */
export async function withLock<Result>(
  cluster: string,
  { signal, waits }: { signal: AbortSignal; waits: boolean },
  work: (signal: AbortSignal) => Promise<Result>,
): Promise<Result | undefined> {
  let expired: string | undefined;
  for (;;) {
    signal.throwIfAborted();
    const own = `${Date.now() + lease} ${randomUUID()}`;
    if (await writeParameter('locks', cluster, own, false)) break;
    const held = await readParameter('locks', cluster);
    // The SDK sends a call again if its answer was lost.
    if (held === own) break;
    // A read may show no lock, or the one before, just after another has taken it.
    const isLive = Number.parseInt(held ?? '') > Date.now();
    if (isLive && !waits) return undefined;
    if (held !== undefined && held === expired) await deleteParameter('locks', cluster);
    else await sleep(2 * second, undefined, { signal });
    expired = isLive ? undefined : held;
  }
  try {
    return await work(AbortSignal.any([signal, AbortSignal.timeout(workLimit)]));
  } finally {
    await deleteParameter('locks', cluster);
  }
}
