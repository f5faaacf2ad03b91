import { setTimeout as sleep } from 'node:timers/promises';
import { minute } from '../../../events/duration.ts';
import type { Key, Task } from '../../../functions/shared/chores/chore.ts';
import { runChore, type Outcome } from '../../../functions/shared/runtime/runner.ts';
import { openSession, type SessionOptions } from '../../../functions/shared/runtime/session.ts';

export interface Patience {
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

/** What a queue does for a function, for a command: runs a task on one key until it waits for nothing. */
export async function runUntilDone(
  task: Task,
  key: Key,
  options: SessionOptions,
  { timeout = Infinity, longestPause = 500, stopsAtFinding, onRound, onWait }: Patience = {},
): Promise<Ending> {
  const deadline = Date.now() + timeout;
  const actions: Outcome['actions'] = [];
  let told: string | undefined;
  for (let pause = shortestPause; ;) {
    const session = openSession(options);
    const outcome = await runChore(task, key, session);
    const { findings, againAt, unfinished, waitsFor } = outcome;
    actions.push(...outcome.actions);
    onRound?.(outcome);

    const end = (ending: Ending['ending']): Ending => ({ ending, actions, findings, waitsFor });
    const isNear = againAt && againAt.getTime() < session.now().getTime() + minute;
    if (!unfinished && findings.length > 0 && (stopsAtFinding || !isNear)) return end('blocked');
    if (!unfinished && !againAt) return end('done');
    if (session.mustStop()) return end('stopped');
    if (Date.now() >= deadline) return end('timed-out');

    pause = outcome.actions.length > 0 ? shortestPause : Math.min(pause * 1.5, longestPause);
    if (pause > noticeablePause && waitsFor && waitsFor !== told) onWait?.((told = waitsFor));
    await sleep(pause);
  }
}
