import type { Finding } from '../chores/chore.ts';
import { describe, isTerminating, type Claim, type PodTemplate } from '../kubernetes/objects.ts';
import { managerOf } from '../workloads/managers.ts';
import type { Workload } from '../workloads/workload.ts';
import { blockedRollout } from './blocked.ts';
import { progressOf, restartsOnChange } from './progress.ts';
import type { Room } from './room.ts';

/** After a change of a template was undone this often, a chore stops making it. */
export const revertsAllowed = 3;

/** Why a chore must not change a workload's pod template now. */
export interface Hindrance {
  /** Completes "…, because". */
  why: string;
  /** It is likely to end by itself, with no event to say so: look again. */
  passes: boolean;
  finding?: Finding;
}

/** What a restart of a workload's pods would meet. */
export interface Surroundings {
  room?: Room;
  claimAtRisk?: Claim;
  /** No pod of the present template can start, so waiting for it to settle would never end. */
  cannotStart?: boolean;
}

/** Completes "…, because". */
export function whyClaimHinders(claim: Claim): string {
  const state = isTerminating(claim) ? 'has been deleted' : 'is owned by a pod';
  return `${describe(claim)} ${state}, and a restart of its pod would let it go`;
}

/** The no-harm rules for a change of the template to `next`. Slots come on top of them. */
export function hindranceTo(
  workload: Workload,
  { room, claimAtRisk, cannotStart }: Surroundings,
  next?: PodTemplate,
): Hindrance | undefined {
  const manager = managerOf(workload);
  if (manager) return { why: `${manager.name} manages it and would undo a change`, passes: false };
  if (workload.kind === 'Job') return { why: "a Job's template cannot change", passes: false };
  if (claimAtRisk) return { why: whyClaimHinders(claimAtRisk), passes: false };

  const progress = progressOf(workload);
  if (progress === 'paused') return { why: 'its rollout is paused', passes: false };
  if (progress !== 'settled' && !cannotStart) {
    return { why: 'it is in mid-rollout, or not all of its pods are available', passes: true };
  }
  const blocked = restartsOnChange(workload) ? blockedRollout(workload, room, next) : undefined;
  if (!blocked || blocked.isAdvice) return undefined;
  return { why: 'its next rollout would find no node', passes: false, finding: blocked.finding };
}
