import { minute } from '../../events/duration.ts';
import { earliest, type Finding } from '../shared/chores/chore.ts';
import type { Failure } from '../shared/images/resolver.ts';
import { changesFor, type Change } from './changes.ts';
import { choose } from './choose.ts';
import { hasLostPin } from '../shared/pins/answers.ts';
import { lookupFailed, shortened, skew } from '../shared/pins/findings.ts';
import { followHeld, missingDigests } from './findings.ts';
import type { Subject } from './read.ts';

/** What the registries' answers call for, before asking whether it is safe to write. */
export interface Plan {
  changes: Change[];
  /** Those of the changes that move a pin off a digest that the registry has lost. */
  rescues: Change[];
  findings: Finding[];
  /** When a registry that failed is worth asking again. */
  retryAt?: Date;
}

function retryTimeOf({ cause, retryAt }: Failure, now: Date): Date | undefined {
  return (
    retryAt ??
    (['slow', 'down', 'rate-limited'].includes(cause)
      ? new Date(now.getTime() + minute)
      : undefined)
  );
}

export function planOf({ object, images }: Subject, rejected: string[], now: Date): Plan {
  const plan: Plan = { changes: [], rescues: [], findings: [] };
  for (const image of images) {
    const { group, answers } = image;
    plan.findings.push(...skew(object, image), ...missingDigests(object, image));
    const choice = answers && choose(image, answers, rejected);
    if (!choice || choice.outcome === 'none') continue;
    if (choice.outcome === 'failed') {
      plan.findings.push(lookupFailed(object, group.tag.bare, choice.failure));
      plan.retryAt = earliest([plan.retryAt, retryTimeOf(choice.failure, now)]);
      continue;
    }
    if (choice.outcome === 'rolled-back') {
      const why = `it was rolled back from ${shortened(choice.rejected)}; it follows again when the tag next moves`;
      plan.findings.push(followHeld(object, group.tag.bare, why));
    }
    const changes = changesFor(group, choice.digest);
    plan.changes.push(...changes);
    if (hasLostPin(image)) plan.rescues.push(...changes);
  }
  return plan;
}
