import * as z from 'zod';
import { apartKind, type Key } from '../chores/chore.ts';
import { ifKnown } from '../kubernetes/known.ts';
import { isTerminating, type Claim } from '../kubernetes/objects.ts';
import { shortHash } from '../kubernetes/records.ts';
import { isInRange } from './claim/membership.ts';
import type { ClaimFacts } from './facts.ts';

// Before Kubernetes 1.37 nothing says since when a claim is unused, so the ledger remembers when each
// was first seen so. Reports show that. No decision rests on it.

const idleSchema = z.object({
  version: z.literal(1),
  /** By a hash of the claim's name: seconds since 1970. */
  idleSince: z.record(z.string(), z.int().min(0).max(1e11)),
});

export type IdleMemory = z.infer<typeof idleSchema>;

export function idleKey(namespace: string): Key {
  return { kind: apartKind, namespace, name: 'idle-claims' };
}

/** What cannot be read counts as forgotten, which only makes a claim seem younger. */
export function parseIdle(memory: unknown): IdleMemory {
  return idleSchema.safeParse(memory).data ?? { version: 1, idleSince: {} };
}

/** Whether it has a disk, and its set does not account for it. Only then are its users worth a read. */
export function mayBeUnused({ claim, membership }: ClaimFacts): boolean {
  return (
    !!claim.spec?.volumeName && !isTerminating(claim) && !(membership && isInRange(membership))
  );
}

/** Whether it is known that nothing but a stopped workload refers to it, whatever else may keep it. */
export function isUnused(facts: ClaimFacts): boolean {
  const users = ifKnown(facts.users);
  if (!users || !mayBeUnused(facts)) return false;
  return users.byClaim.get(facts.claim.metadata.name)?.isStopped ?? true;
}

/** Kubernetes' own word on it, from 1.37. */
export function unusedSince({ status }: Claim): string | undefined {
  return status?.conditions?.find(
    ({ type, status: holds }) => type === 'Unused' && holds === 'True',
  )?.lastTransitionTime;
}

/** A time from before the claim was made is about an earlier one of its name. */
export function firstSeenIdle({ metadata }: Claim, { idleSince }: IdleMemory): Date | undefined {
  const since = new Date((idleSince[shortHash(metadata.name)] ?? NaN) * 1000);
  return since >= new Date(metadata.creationTimestamp ?? 0) ? since : undefined;
}
