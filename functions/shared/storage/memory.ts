import { isDeepStrictEqual } from 'node:util';
import * as z from 'zod';
import type { Config } from '../../../events/config/config.ts';
import { copyOf } from '../kubernetes/writes.ts';
import { originFrom } from './claim/origin.ts';
import { markOf } from './claim/records.ts';
import { collectsUnused } from './claim/settings.ts';
import { isPausedDisk, type ClaimFacts } from './facts.ts';

// What the ledger remembers about the claims of a namespace. Nothing is written to a claim that is
// paused, or that two sets could own, so its records fall behind; and a volume that is deleted takes
// its record along.

const notedSchema = z.object({ undoWindow: z.number().min(0), keptBy: z.string().optional() });

const watchedSchema = z.object({
  claim: z.string(),
  handle: z.string().optional(),
  isPurgeDue: z.literal(true).optional(),
});

const deleteSchema = z.object({
  at: z.iso.datetime(),
  user: z.string().optional(),
  /** Of the namespace: one of its name has lived since. */
  isOver: z.literal(true).optional(),
});

const memorySchema = z.object({
  version: z.literal(1),
  /** The claims whose origin is stale, by `originKey`. */
  origins: z.array(z.string()),
  /** The marks of claims that have been wanted since, by `markKey`. */
  marks: z.array(z.string()),
  /** Written by release 0.2: see `withTermsFromLedger`. */
  terms: z.record(z.string(), notedSchema).optional(),
  /** By name: the volumes whose claims are gone or going. */
  volumes: z.record(z.string(), watchedSchema).optional(),
  /** By `KIND/NAME`: the recent deletes of the namespace, its sets and its claims. */
  deletes: z.record(z.string(), deleteSchema).optional(),
});

export type Memory = z.infer<typeof memorySchema>;
export const noMemory: Memory = { version: 1, origins: [], marks: [] };

export type Watched = z.infer<typeof watchedSchema>;

/** Throws on a memory that it cannot read. */
export function parseMemory(memory: unknown, namespace: string): Memory {
  const parsed = memorySchema.safeParse(memory ?? noMemory);
  if (parsed.success) return parsed.data;
  throw new Error(`The ledger of ${namespace} was written by a later version. Upgrade kubetender.`);
}

/** It changes when an origin is first recorded or is taken off, which ends the doubt. */
export function originKey({ claim, origin }: ClaimFacts): string {
  return origin ? claim.metadata.uid : `${claim.metadata.uid} without`;
}

export function markKey({ claim }: ClaimFacts): string {
  return `${claim.metadata.uid} ${markOf(claim)?.since ?? ''}`;
}

/** Whether nothing brings its origin up to date. Nothing takes a teardown's word back when the set is made again. */
function isOriginFrozen(facts: ClaimFacts, config: Config): boolean {
  if (!config.chores.includes('reconcile-claims')) return true;
  const isOvertaken = facts.origin?.leftover === 'teardown' && facts.membership !== undefined;
  return facts.setsMatchingName !== undefined || isPausedDisk(facts) || isOvertaken;
}

function differsFromSet({
  claim,
  membership,
  origin,
  fate,
  setsMatchingName,
}: ClaimFacts): boolean {
  if (setsMatchingName) return true;
  if (!membership) return fate === 'orphan-deleted' && !origin?.orphanDeleted;
  const current = originFrom(claim, membership);
  if (!origin) return Object.keys(current.settings).length > 0;
  return !isDeepStrictEqual(
    [current.set.uid, current.whenDeleted, current.settings, current.operator],
    [origin.set.uid, origin.whenDeleted, origin.settings, origin.operator],
  );
}

export function isOriginStale(facts: ClaimFacts, wasStale: boolean, config: Config): boolean {
  if (wasStale) return !facts.membership || differsFromSet(facts);
  return isOriginFrozen(facts, config) && isOriginBehind(facts, config);
}

/** Whether its origin, or lack of one, is yet to follow its set in a way that could have it collected. */
export function isOriginBehind(facts: ClaimFacts, config: Config): boolean {
  // Only `when-unused` collects a claim that has no origin. It may be set after one should have been recorded.
  const isMissed = facts.mode !== 'disabled' && isPausedDisk(facts);
  const matters = facts.origin !== undefined || isMissed || collectsUnused(facts.namespace, config);
  return matters && differsFromSet(facts);
}

function moved<Value>(
  current: Record<string, Value> = {},
  before: Record<string, Value> = {},
  after: Record<string, Value> = {},
): Record<string, Value> | undefined {
  const kept = Object.entries(current).filter(([key]) => !Object.hasOwn(before, key));
  const all = [...kept, ...Object.entries(after)];
  return all.length > 0 ? Object.fromEntries(all) : undefined;
}

/** Replaces the part of the memory that a look was about, and leaves what other looks have added. */
export function remembering(
  before: Memory,
  after: Memory,
  namespace: string,
): (stored: unknown) => unknown {
  return (stored) => {
    const current = parseMemory(stored, namespace);
    const [origins = [], marks = []] = (['origins', 'marks'] as const).map((field) => {
      const ended = new Set(before[field]);
      return [
        ...new Set([...current[field].filter((key) => !ended.has(key)), ...after[field]]),
      ].sort();
    });
    const terms = moved(current.terms, before.terms, after.terms);
    const volumes = moved(current.volumes, before.volumes, after.volumes);
    const deletes = moved(current.deletes, before.deletes, after.deletes);
    const isEmpty = origins.length + marks.length === 0 && !terms && !volumes && !deletes;
    return isEmpty ? null : copyOf({ version: 1, origins, marks, terms, volumes, deletes });
  };
}
