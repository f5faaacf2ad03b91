import type { Context } from '../../../../functions/shared/chores/chore.ts';
import { ifKnown } from '../../../../functions/shared/kubernetes/known.ts';
import { refOf } from '../../../../functions/shared/kubernetes/objects.ts';
import {
  reasonToKeep,
  wordsFor,
  type Blocker,
} from '../../../../functions/shared/storage/blockers.ts';
import { markFor } from '../../../../functions/shared/storage/claim/state.ts';
import type { Pricing } from '../../../../functions/shared/storage/cost.ts';
import {
  isPausedClaim,
  type ClaimFacts,
  type VolumeFacts,
} from '../../../../functions/shared/storage/facts.ts';
import {
  firstSeenIdle,
  idleKey,
  isUnused,
  parseIdle,
  unusedSince,
  type IdleMemory,
} from '../../../../functions/shared/storage/idle.ts';
import { ownershipOf, type Marked } from '../../../../functions/shared/storage/owner.ts';
import { isKept } from '../../../../functions/shared/storage/volume/terms.ts';
import { purgePolicyOf } from '../../../../functions/shared/storage/volume/record.ts';
import { readWorkload } from '../../../../functions/shared/workloads/workload.ts';
import type { Surveyor } from '../surveyor.ts';
import {
  amountsOf,
  type About,
  type ClaimLine,
  type StorageEntry,
  type StorageState,
} from './entry.ts';
import { keepOf } from './kept.ts';
import { summaryOfClaim, summaryOfVolume, type ClaimSummary } from './summary.ts';
import type { StorageView } from './view.ts';
import { collectCommandFor } from './volumes.ts';

/** A claim, or the one that a quarantined volume had. It has an entry if it is billed for nothing. */
export interface Described {
  line?: ClaimLine;
  entry?: StorageEntry;
}

function lineOf(summary: ClaimSummary, about: About): ClaimLine {
  return { ...about, ...summary, monthlyCost: summary.monthlyCost ?? null };
}

/** From Kubernetes 1.37 a claim says since when no pod uses it. Before that, only kubetender does. */
function idleSince(facts: ClaimFacts, memory: IdleMemory): Pick<About, 'since' | 'atLeast'> {
  const exact = unusedSince(facts.claim);
  if (exact) return { since: exact };
  const [since] = [markFor(facts)?.since, firstSeenIdle(facts.claim, memory)?.toISOString()].sort();
  return since ? { since, atLeast: true } : { since: null };
}

async function workloadOf(
  { claim, membership, origin, users }: ClaimFacts,
  { inventory }: Surveyor,
): Promise<{ workload?: string; marks?: Marked }> {
  const set = membership?.set.metadata.name ?? origin?.set.name;
  if (set) return { workload: `StatefulSet ${set}`, marks: membership?.set.metadata };
  const user = ifKnown(users)?.byClaim.get(claim.metadata.name);
  if (!user?.isStopped) return {};
  const [kind = '', name = ''] = user.name.split(' ');
  const { namespace = '' } = claim.metadata;
  const found = await readWorkload(inventory.reader, { kind, namespace, name });
  return { workload: user.name, marks: found?.metadata };
}

/** A fix is pasted for a whole group, so a claim that something speaks for gets none. */
function fixFor(
  facts: ClaimFacts,
  { object, next }: ClaimSummary,
  context: Context,
): string[] | undefined {
  if (next || isPausedClaim(facts) || reasonToKeep(facts, context)) return undefined;
  return ['kubetender', 'collect', `pvc/${object.name}`, '-n', object.namespace];
}

/** Undefined unless it is billed for nothing. A Lost claim's volume is listed by itself. */
function idleStateOf(
  { claim }: ClaimFacts,
  { volume, state }: ClaimSummary,
  hasKeep: boolean,
): StorageState | undefined {
  if (!volume || claim.status?.phase === 'Lost') return undefined;
  if (state === 'orphaned' || state === 'idle' || state === 'stopped') return state;
  return hasKeep ? 'idle' : undefined;
}

interface Look {
  surveyor: Surveyor;
  context: Context;
  memory: IdleMemory;
}

async function describeClaim(
  facts: ClaimFacts,
  summary: ClaimSummary,
  keep: Blocker | undefined,
  { surveyor, context, memory }: Look,
): Promise<Described> {
  const { metadata } = facts.claim;
  const { object, volume } = summary;
  const { workload, marks } = await workloadOf(facts, surveyor);
  const objects = [metadata, marks, ifKnown(facts.volume)?.metadata];
  const about: About = {
    cluster: surveyor.name,
    ...(summary.state === 'wanted' && !keep ? { since: null } : idleSince(facts, memory)),
    ...ownershipOf(objects, facts.namespace?.metadata, surveyor.config),
    labels: metadata.labels,
  };
  const line = lineOf(summary, about);
  const state = idleStateOf(facts, summary, !!keep);
  if (!state) return { line };
  const rest = {
    why: keep ? wordsFor(keep) : summary.why,
    namespace: object.namespace,
    volume,
    workload,
    isKept: keep && true,
    fix: fixFor(facts, summary, context),
  };
  return { line, entry: { ...about, object, state, ...amountsOf(summary), ...rest } };
}

function describeVolume(
  facts: VolumeFacts,
  pricing: Pricing,
  cluster: string,
  context: Context,
): Described[] {
  const { volume, record } = facts;
  const summary = summaryOfVolume(facts, pricing, context);
  if (!summary) return [];
  const { claim, set, at } = record;
  const isBound = volume.status?.phase === 'Bound';
  const since = (isBound ? undefined : volume.status?.lastPhaseTransitionTime) ?? at;
  const ownership = ownershipOf(
    [claim, volume.metadata],
    facts.namespace?.metadata,
    context.config,
    record.owner,
  );
  const about = { cluster, since, ...ownership, labels: claim.labels };
  const line = lineOf(summary, about);
  if (isBound && summary.state === 'restoring') return [{ line }];
  const entry: StorageEntry = {
    ...about,
    object: refOf(volume),
    state: summary.state === 'held' ? 'held' : 'quarantined',
    ...amountsOf(summary),
    why: summary.next ? `${summary.why}; purged from ${summary.next.at}` : summary.why,
    namespace: claim.namespace,
    claim: claim.name,
    workload: set && `StatefulSet ${set}`,
    isKept: isKept(volume, record) || undefined,
    fix: purgePolicyOf(record) === 'Retain' ? collectCommandFor(facts, context) : undefined,
  };
  return [{ line, entry }];
}

/** The claims of a namespace that nothing wants, and those in quarantine; with `all`, the wanted too. */
export async function describeClaims(
  view: StorageView,
  surveyor: Surveyor,
  context: Context,
  listed?: 'unwanted' | 'all',
): Promise<Described[]> {
  const described: Described[] = [];
  const memory = parseIdle(
    await surveyor.memoryOf?.('collect-claims', idleKey(view.scope.namespace)),
  );
  for (const facts of view.claims.values()) {
    // Without a UID it is a manifest, whose users may be declared anywhere.
    const { metadata, spec } = facts.claim;
    const matters = metadata.uid && (listed ?? spec?.volumeName);
    const keep = isUnused(facts) ? keepOf(facts, context) : undefined;
    const all = listed === 'all';
    const summary = matters && summaryOfClaim(facts, view.pricing, context, all || !!keep);
    if (!summary) continue;
    const { line, entry } = await describeClaim(facts, summary, keep, {
      surveyor,
      context,
      memory,
    });
    described.push({ line: summary.state === 'wanted' && !all ? undefined : line, entry });
  }
  return described.concat(
    [...view.volumes.values()].flatMap((one) =>
      describeVolume(one, view.pricing, surveyor.name, context),
    ),
  );
}
