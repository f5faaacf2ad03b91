import { actionsFor, type Action } from '../../shared/chores/chore.ts';
import { describe, refOf } from '../../shared/kubernetes/objects.ts';
import type { Write } from '../../shared/kubernetes/writes.ts';
import type { Progress } from '../journal.ts';
import type { View } from '../view.ts';

/** What a step needs next. Undefined means that it is done. */
export type Next =
  | { type: 'write'; actions: Action[] }
  | { type: 'wait'; for: string }
  | { type: 'turn'; change: Partial<Progress> }
  | { type: 'stop'; because: string }
  | undefined;

/** Decides from the present state alone, so that any worker can take over after any write. */
export type Step = (view: View, now: Date) => Next;

/** The writes that are due, if any is. `verb` begins their messages: `Guard`, `Relabel`. */
export function writing(verb: string, writes: (Write | undefined)[]): Next {
  const actions = writes.flatMap((write) => {
    const message = write ? `${verb} ${describe(refOf(write.object))}` : '';
    return actionsFor(write, { reason: 'RelabelStep', message, quiet: true });
  });
  return actions.length > 0 ? { type: 'write', actions } : undefined;
}

export const turning = (change: Partial<Progress>): Next => ({ type: 'turn', change });
export const stopping = (because: string): Next => ({ type: 'stop', because });
export const waiting = (what: string): Next => ({ type: 'wait', for: what });
export const waitingIf = (isDue: boolean, what: string): Next =>
  isDue ? waiting(what) : undefined;
