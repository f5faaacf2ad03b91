// What `serve` checks on a timer, because no event would tell it.
import { setTimeout as sleep } from 'node:timers/promises';
import { minute, second } from '../../events/duration.ts';
import { Unhealthy, type Health } from './health.ts';
import type { Host } from './host.ts';
import type { Served } from './hosting.ts';
import type { Metrics } from './metrics.ts';
import { storageCheck, type StorageOptions } from './storage-monitor.ts';

export interface Monitored extends Pick<StorageOptions, 'changes' | 'mend'> {
  target: Served;
  host: Host;
  health: Health;
  metrics: Metrics;
  signal: AbortSignal;
}

export const contactPart = 'Contact with the API server';

const checkEvery = 15 * second;

/** After a failure, so that the recovery shows soon. */
const recheckAfter = 2 * second;

/** Work that has failed for less than this may only have met a conflict or a restart. */
const longestFailing = minute;

/** Runs a check until the signal aborts, and reports each result as the health of `part`. */
async function keepChecking(
  part: string,
  check: () => Promise<void> | void,
  { health, signal }: Monitored,
): Promise<void> {
  health.starting(part);
  while (!signal.aborted) {
    let pause = checkEvery;
    try {
      await check();
      health.working(part);
    } catch (error) {
      if (error !== signal.reason) health.failing(part, error);
      pause = recheckAfter;
    }
    await sleep(pause, undefined, { signal }).catch(() => undefined);
  }
}

async function checkContact({ target, metrics, signal }: Monitored): Promise<void> {
  const cluster = target.cluster.with({ signal, timeout: 20 * second, attempts: 2 });
  await cluster.request({ method: 'GET', path: '/api' });
  metrics.stamp('last_contact_timestamp_seconds');
}

function checkWork({ host }: Monitored): void {
  const stuck = [...host.queues]
    .filter(([, queue]) => queue.failingSince().some((at) => Date.now() - at > longestFailing))
    .map(([chore]) => chore);
  if (stuck.length > 0)
    throw new Unhealthy(`${stuck.join(', ')} has failed for over a minute; the log says why`);
}

async function keepCheckingHold(monitored: Monitored): Promise<void> {
  const { target, host, metrics, signal } = monitored;
  if (!target.config.chores.includes('protect-claims')) return;
  const cluster = host.clusterFor('sweep').with({ signal });
  const check = storageCheck({ ...target, cluster }, { ...monitored, count: metrics.count });
  await keepChecking('The hold', check, monitored);
}

/** Resolves when the signal aborts. */
export async function monitor(monitored: Monitored): Promise<void> {
  await Promise.all([
    keepChecking(contactPart, () => checkContact(monitored), monitored),
    keepCheckingHold(monitored),
    keepChecking('Work', () => checkWork(monitored), monitored),
  ]);
}
