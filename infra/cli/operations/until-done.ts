import { setTimeout as sleep } from 'node:timers/promises';
import pRetry from 'p-retry';
import { minute } from '../../../events/duration.ts';
import type { Key, Task } from '../../../functions/shared/chores/chore.ts';
import { runChore, type Outcome } from '../../../functions/shared/runtime/runner.ts';
import { openSession, type SessionOptions } from '../../../functions/shared/runtime/session.ts';

export interface Waiting {
  /** Milliseconds. Steps that are due are still taken after it; only the waiting ends. */
  timeout?: number;
  /** Milliseconds between two rounds, at the most. */
  longestPause?: number;
  /** A finding ends the work even if the chore would look again. */
  stopsAtFinding?: boolean;
  /** Told of every round's outcome. */
  onRound?: (outcome: Outcome) => void;
  /** Told what a wait that has become noticeable is for, once for each. */
  onWait?: (waitsFor: string) => void;
}

export interface Ending extends Pick<Outcome, 'actions' | 'findings' | 'waitsFor'> {
  /** With `blocked`, the findings say why. With `stopped`, `mustStop` said so. */
  ending: 'done' | 'blocked' | 'timed-out' | 'stopped';
}

/** Each round is a dozen requests, and no controller answers sooner. */
const shortestPause = 100;
const noticeablePause = 200;

/** Undefined if the task asks to be run again. */
function endingOf(outcome: Outcome, now: Date, waiting: Waiting): Ending['ending'] | undefined {
  const { findings, againAt, unfinished } = outcome;
  if (unfinished) return undefined;
  const isNear = againAt && againAt.getTime() < now.getTime() + minute;
  if (findings.length > 0 && (waiting.stopsAtFinding || !isNear)) return 'blocked';
  return againAt ? undefined : 'done';
}

/** Sleeps between two rounds, longer each time that nothing has been done. */
function sleeper({ longestPause = 500, onWait }: Waiting): (last: Outcome) => Promise<void> {
  let pause = shortestPause;
  let told: string | undefined;
  return ({ actions, waitsFor }) => {
    pause = actions.length > 0 ? shortestPause : Math.min(pause * 1.5, longestPause);
    if (pause > noticeablePause && waitsFor && waitsFor !== told) onWait?.((told = waitsFor));
    return sleep(pause);
  };
}

/** Runs a task on one key until it waits for nothing, as a queue does for a function. */
export async function runUntilDone(
  task: Task,
  key: Key,
  options: SessionOptions,
  waiting: Waiting = {},
): Promise<Ending> {
  const deadline = Date.now() + (waiting.timeout ?? Infinity);
  const pauseAfter = sleeper(waiting);
  const actions: Outcome['actions'] = [];
  for (;;) {
    const session = openSession(options);
    const outcome = await runChore(task, key, session);
    actions.push(...outcome.actions);
    waiting.onRound?.(outcome);
    const late = Date.now() >= deadline ? 'timed-out' : undefined;
    const ending =
      endingOf(outcome, session.now(), waiting) ?? (session.mustStop() ? 'stopped' : late);
    if (ending) return { ending, actions, findings: outcome.findings, waitsFor: outcome.waitsFor };
    await pauseAfter(outcome);
  }
}

class NotYet extends Error {}

/** Asks until the answer is yes, or `timeout` milliseconds are over. It asks at least once. */
export function isTrueWithin(
  timeout: number,
  ask: (attempt: number) => Promise<boolean>,
  interval = 500,
): Promise<boolean> {
  const attempt = async (count: number): Promise<boolean> =>
    (await ask(count)) || Promise.reject(new NotYet());
  const pace = { retries: Infinity, factor: 1, minTimeout: interval, maxRetryTime: timeout };
  const asking = pRetry(attempt, { ...pace, shouldRetry: ({ error }) => error instanceof NotYet });
  return asking.catch((error: unknown) => {
    if (error instanceof NotYet) return false;
    throw error;
  });
}
