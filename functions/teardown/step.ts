import { second } from '../../events/duration.ts';
import type { Action, Decision, Finding } from '../shared/chores/chore.ts';
import type { KubeObject } from '../shared/kubernetes/objects.ts';
import { edit } from '../shared/kubernetes/writes.ts';

/** Undefined if that part of the work is done, so that steps can be chained with `??`. */
export type Step = Decision | undefined;

/** No event comes when a pod goes or a status changes, so the chore looks again. */
const interval = 2 * second;

export function waitFor(waitsFor: string, now: Date, findings: Finding[] = []): Decision {
  return { actions: [], findings, waitsFor, againAt: new Date(now.getTime() + interval) };
}

export function report(...findings: Finding[]): Decision {
  return { actions: [], findings };
}

export function stopFor(findings: Finding[]): Step {
  return findings.length > 0 ? report(...findings) : undefined;
}

export function take(actions: Action[]): Step {
  return actions.length > 0 ? { actions, findings: [] } : undefined;
}

/** One edit of an object, unless it would change nothing. */
export function editing<Edited extends KubeObject>(
  object: Edited,
  action: Omit<Action, 'write'>,
  change: (draft: Edited) => void,
): Step {
  const write = edit(object, change);
  return write && take([{ ...action, write }]);
}
