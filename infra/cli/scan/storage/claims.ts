import type { Context } from '../../../../functions/shared/chores/chore.ts';
import { ifKnown } from '../../../../functions/shared/kubernetes/known.ts';
import { refOf } from '../../../../functions/shared/kubernetes/objects.ts';
import { reasonToKeep } from '../../../../functions/shared/storage/blockers.ts';
import { markFor } from '../../../../functions/shared/storage/claim/state.ts';
import type { Pricing } from '../../../../functions/shared/storage/cost.ts';
import {
  isPausedClaim,
  type ClaimFacts,
  type VolumeFacts,
} from '../../../../functions/shared/storage/facts.ts';
import { purgePolicyOf } from '../../../../functions/shared/storage/volume/record.ts';
import { readWorkload } from '../../../../functions/shared/workloads/workload.ts';
import type { Surveyor } from '../surveyor.ts';
import { amountsOf, type ClaimLine, type StorageEntry } from './entry.ts';
import { ownershipOf } from './owner.ts';
import { summaryOfClaim, summaryOfVolume, type ClaimSummary } from './summary.ts';
import type { StorageView } from './view.ts';
import { collectCommandFor } from './volumes.ts';

/** A claim, or the one that a quarantined volume had. It has an entry if it is billed for nothing. */
export interface Described {
  line: ClaimLine;
  entry?: StorageEntry;
}

function lineOf(
  summary: ClaimSummary,
  about: Pick<StorageEntry, 'cluster' | 'since' | 'owner'>,
): ClaimLine {
  const { cluster, since, owner } = about;
  return { cluster, ...summary, monthlyCost: summary.monthlyCost ?? null, since, owner };
}

/** From Kubernetes 1.37 a claim says since when no pod uses it. Before that, only a mark does. */
function idleSince(facts: ClaimFacts): string | null {
  const unused = facts.claim.status?.conditions?.find(
    ({ type, status }) => type === 'Unused' && status === 'True',
  );
  return unused?.lastTransitionTime ?? markFor(facts)?.since ?? null;
}

async function describeClaim(
  facts: ClaimFacts,
  summary: ClaimSummary,
  { name: cluster, config, inventory }: Surveyor,
  context: Context,
): Promise<Described> {
  const { claim, membership, origin } = facts;
  const [users, volume] = [ifKnown(facts.users), ifKnown(facts.volume)];
  const { object, state, why, next } = summary;
  const { namespace } = object;
  const set = membership?.set.metadata.name ?? origin?.set.name;
  const workload = set ? `StatefulSet ${set}` : users?.byClaim.get(object.name)?.name;
  const [kind = '', name = ''] = workload?.split(' ') ?? [];
  const user =
    membership?.set ??
    (state === 'stopped'
      ? await readWorkload(inventory.reader, { kind, namespace, name })
      : undefined);
  const marks = [claim.metadata, user?.metadata, volume?.metadata];
  const since = state === 'wanted' ? null : idleSince(facts);
  const about = { cluster, since, ...ownershipOf(marks, facts.namespace?.metadata, config) };
  const line = lineOf(summary, about);
  if (
    !summary.volume ||
    claim.status?.phase === 'Lost' ||
    (state !== 'orphaned' && state !== 'idle' && state !== 'stopped')
  )
    return { line };

  // A fix is pasted for a whole group, so a claim that something speaks for gets none.
  const isUpToPerson = !next && !isPausedClaim(facts) && !reasonToKeep(facts, context);
  const fix = ['kubetender', 'collect', `pvc/${object.name}`, '-n', namespace];
  const rest = {
    why,
    namespace,
    volume: summary.volume,
    workload,
    fix: isUpToPerson ? fix : undefined,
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
  );
  const about = { cluster, since, ...ownership };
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
  for (const facts of view.claims.values()) {
    // Without a UID it is a manifest, whose users may be declared anywhere.
    const { metadata, spec } = facts.claim;
    const matters = metadata.uid && (listed ?? spec?.volumeName);
    const summary = matters && summaryOfClaim(facts, view.pricing, context, listed === 'all');
    if (summary) described.push(await describeClaim(facts, summary, surveyor, context));
  }
  return described.concat(
    [...view.volumes.values()].flatMap((one) =>
      describeVolume(one, view.pricing, surveyor.name, context),
    ),
  );
}
