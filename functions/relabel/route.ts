import { second } from '../../events/duration.ts';
import type { Plan, Progress, StepName } from './journal.ts';

export const leaseTime = 20 * second;

export function leaseFor(holder: string, now: Date): Progress['lease'] {
  return { holder, until: new Date(now.getTime() + leaseTime).toISOString() };
}

function around(middle: StepName[]): StepName[] {
  return ['protect', 'remove', ...middle, 'create', 'release'];
}

export function startOf(plan: Plan, now: Date, holder?: string): Progress {
  const middle: StepName[] =
    plan.dependents.length > 0
      ? ['add-labels', 'bridge-dependents', 'set-labels', 'move-dependents']
      : ['set-labels'];
  return {
    version: 1,
    turn: 0,
    writtenAt: now.toISOString(),
    side: 'after',
    steps: around(middle),
    began: { turn: 0, at: now.toISOString() },
    made: {},
    lease: holder === undefined ? undefined : leaseFor(holder, now),
  };
}

/** A rollback takes the same steps towards the other side, with pods and dependents in reverse. */
export function wayBack(plan: Plan, { steps }: Progress): Partial<Progress> {
  // Nothing of ours has deleted the workload yet, so one that is missing must not come back.
  if (steps[0] === 'protect') return { side: 'before', steps: ['release'] };
  const mayHaveMoved = plan.dependents.length > 0 && !steps.includes('add-labels');
  const middle: StepName[] = mayHaveMoved
    ? ['bridge-dependents', 'add-labels', 'move-dependents', 'set-labels']
    : ['set-labels'];
  return { side: 'before', steps: around(middle) };
}
