import { setImmediate } from 'node:timers/promises';
import { historyOf, shrink, type History } from './history.ts';
import type { Violation } from './oracle.ts';
import { Play } from './play.ts';

export const violationOf = async (history: History) => (await new Play(history).run()).violation;

/** Tells faults apart, whichever claim they hit. */
export const kindOf = ({ rule, message }: Violation) =>
  `${rule}: ${message.split('\n')[0].replace(/[\w-]*-\d+/g, 'N')}`;

/** The story of a failure: its seed, what is wrong, and the shortest history found that shows it. */
export async function explain(seed: number, history: History, violation: Violation) {
  const shrunk = await shrink(history, async (candidate) => {
    const found = await violationOf(candidate);
    return found !== undefined && kindOf(found) === kindOf(violation);
  });
  const trace = [];
  const { rule, message } = (await new Play(shrunk, trace).run()).violation;
  return [
    `Seed ${seed} breaks "${rule}": ${message}`,
    `  grace ${shrunk.grace}, undo-window ${shrunk.undoWindow}, cap ${shrunk.cap}${shrunk.stalls ? ', workers stall' : ''}`,
    ...trace,
    `  As a regression case: ${JSON.stringify(shrunk)}`,
  ].join('\n');
}

/** Plays the history of each seed. */
export async function* explore(seeds: Iterable<number>, without: string[] = []) {
  for (const seed of seeds) {
    const history = historyOf(seed, without);
    const { violation, seen } = await new Play(history).run();
    yield { seed, history, violation, seen };
    // Lets the timers of interrupted commands run out.
    await setImmediate();
  }
}

export function* seedsFrom(first: number, count: number, stride = 1) {
  for (let index = 0; index < count; index += stride) yield first + index;
}
