import { day, second } from '../../events/duration.ts';

export interface Sweeps {
  /** Asks for a sweep that begins after this moment. Requests that come together share one. */
  soon(): void;
  stop(): void;
}

/** Sweeps at an interval and when asked to, one at a time. `sweep` does its own retrying. */
export function scheduleSweeps(sweep: () => Promise<void>, interval: number): Sweeps {
  let timer: NodeJS.Timeout | undefined;
  let dueAt = Infinity;
  let isStopped = false;
  let last = Promise.resolve();

  function within(delay: number): void {
    if (isStopped || Date.now() + delay >= dueAt) return;
    dueAt = Date.now() + delay;
    clearTimeout(timer);
    // A timer cannot wait longer than 24 days.
    timer = setTimeout(() => void (last = last.then(run)), Math.min(delay, 24 * day));
  }

  async function run(): Promise<void> {
    dueAt = Infinity;
    within(interval);
    // It has logged the cause, and the next one is scheduled.
    if (!isStopped) await sweep().catch(() => undefined);
  }

  within(interval);
  return {
    soon: () => within(second),
    stop() {
      isStopped = true;
      clearTimeout(timer);
    },
  };
}
