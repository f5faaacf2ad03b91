import { setTimeout as sleep } from 'node:timers/promises';

export interface WaitOptions {
  timeout?: number;
  interval?: number;
  signal?: AbortSignal;
}

/** Polls until `check` gives something truthy, and returns it. `what` ends "Timed out waiting for". */
export async function waitFor<Value>(
  what: string,
  check: () => Promise<Value | undefined | false>,
  { timeout = 60_000, interval = 200, signal }: WaitOptions = {},
): Promise<Value> {
  const deadline = Date.now() + timeout;
  for (;;) {
    signal?.throwIfAborted();
    const value = await check();
    if (value) return value;
    if (Date.now() > deadline) throw new Error(`Timed out waiting for ${what}`);
    await sleep(interval, undefined, { signal });
  }
}
