import type { Context } from '../chores/chore.ts';
import { isKnown } from '../kubernetes/known.ts';
import { isTerminating } from '../kubernetes/objects.ts';
import type { Reader } from '../kubernetes/reader.ts';
import { reasonToKeep } from './blockers.ts';
import { isInRange } from './claim/membership.ts';
import type { Origin } from './claim/origin.ts';
import { markOf } from './claim/records.ts';
import { graceEndOf, isAskedToGo } from './claim/state.ts';
import { type Pricing, readPricing } from './cost.ts';
import type { ClaimFacts } from './facts.ts';
import { isOriginBehind, type Memory, parseMemory } from './memory.ts';
import { type Disks, readDisks } from './read.ts';
import type { Scope } from './scope.ts';

export interface CollectionView extends Disks {
  pricing: Pricing;
  memory: Memory;
}

/** Whether a claim may turn out to be idle or orphaned, in a way that matters to this look. */
export function isCandidate(facts: ClaimFacts, context: Context): boolean {
  if (isTerminating(facts.claim) || !(context.survey || isAskedToGo(facts))) return false;
  const kind = reasonToKeep(facts, context)?.kind ?? 'unproven';
  return kind === 'unproven' || (kind === 'stopped' && context.survey === true);
}

/** Whether the Delete of a set that is gone may yet count for it. */
export function isLeftToPolicy(facts: ClaimFacts): facts is ClaimFacts & { origin: Origin } {
  return !facts.membership && facts.origin?.whenDeleted === 'Delete';
}

/** Whether its set's pod would show that the set has taken it on. */
export function awaitsPod(facts: ClaimFacts): facts is ClaimFacts & { origin: Origin } {
  const { membership, origin } = facts;
  if (!membership || !origin?.inherited) return false;
  return isInRange(membership) && origin.set.uid === membership.set.metadata.uid;
}

/** Reads what it takes to tell which claims nothing wants. */
export async function readCollection(
  scope: Scope,
  reader: Reader,
  context: Context,
): Promise<CollectionView> {
  const { config, confirming } = context;
  const memory = parseMemory(context.memory, scope.namespace);
  const view = await readDisks(reader, { ...scope, volumes: [] }, context, {
    revisions: () => false,
    // Only a mark or an origin can fall behind in a pause.
    pause: (facts) => !confirming && (!!markOf(facts.claim) || isOriginBehind(facts, config)),
    lastPolicies: isAskedToGo,
    volume: (facts) => isCandidate(facts, context),
    unlessResting: (facts) =>
      !context.survey && !!markOf(facts.claim) && (graceEndOf(facts) ?? 0) > context.now,
    users: (disk) =>
      !!disk.claim && (isCandidate(disk, context) || isLeftToPolicy(disk) || awaitsPod(disk)),
  });
  const hasCosts = !confirming && [...view.claims.values()].some(({ users }) => isKnown(users));
  const pricing = hasCosts ? await readPricing(reader, config, []) : { config, storageClasses: [] };
  return { ...view, memory, pricing };
}
