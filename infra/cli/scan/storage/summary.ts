import type { ObjectRef } from '../../../../events/bus.ts';
import { formatDuration } from '../../../../events/duration.ts';
import type { Context } from '../../../../functions/shared/chores/chore.ts';
import { ifKnown, isKnown } from '../../../../functions/shared/kubernetes/known.ts';
import { refOf } from '../../../../functions/shared/kubernetes/objects.ts';
import { blockerOf, wordsFor } from '../../../../functions/shared/storage/blockers.ts';
import {
  graceEndOf,
  stateOf,
  type ClaimState,
} from '../../../../functions/shared/storage/claim/state.ts';
import { termsOf } from '../../../../functions/shared/storage/claim/terms.ts';
import { isKept } from '../../../../functions/shared/storage/volume/terms.ts';
import { costOf, type Cost, type Pricing } from '../../../../functions/shared/storage/cost.ts';
import {
  isPausedDisk,
  ownVolumeOf,
  type ClaimFacts,
  type VolumeFacts,
} from '../../../../functions/shared/storage/facts.ts';
import { outlastsClaim } from '../../../../functions/shared/storage/hold/read.ts';
import {
  isReleased,
  ownPolicyOf,
  policyOf,
  purgeTimeOf,
  type VolumeRecord,
} from '../../../../functions/shared/storage/volume/record.ts';
import type { StorageView } from './view.ts';

/** One line of `kubetender claims`. */
export interface ClaimSummary extends Cost {
  object: ObjectRef;
  volume?: string;
  state: ClaimState['state'] | 'held' | 'quarantined' | 'restoring' | 'purging';
  /** Of a claim that exists: what becomes of its disk if it is deleted. */
  protection?: Protection;
  why: string;
  next?: { step: 'mark' | 'quarantine' | 'purge'; at: string };
}

export interface Protection {
  /** `missing`: it has opted in, and is not protected. `retained`: its volume's own policy is Retain. */
  state: 'protected' | 'missing' | 'retained' | 'none' | 'unknown';
  /** A duration, or `keep`. */
  undoWindow?: string;
  /** When a notice ends, after which its terms are weaker. */
  endsAt?: string;
}

function protectionOf(facts: ClaimFacts, context: Context): Protection {
  const volume = ownVolumeOf(facts);
  const { hold } = facts.cluster;
  const terms = termsOf(facts, context);
  const { protectedBy, undoWindow, ending } = terms;
  if (volume && ownPolicyOf(volume) === 'Retain') return { state: 'retained' };
  if (!protectedBy) return { state: 'none' };
  if (!volume || (!isKnown(hold) && policyOf(volume) !== 'Retain')) return { state: 'unknown' };
  if (!outlastsClaim(volume, hold)) return { state: 'missing' };
  return {
    state: 'protected',
    undoWindow: isKept(volume, terms) ? 'keep' : formatDuration(undoWindow),
    endsAt: ending?.at,
  };
}

type Story = Pick<ClaimSummary, 'state' | 'why' | 'next'>;

const causes: Record<VolumeRecord['cause'], string> = {
  'set-deleted': 'its set was deleted',
  'scaled-down': 'its set was scaled down',
  unused: 'nothing used it',
  replaced: 'a restore replaced it',
  collected: 'it was collected on request',
  deleted: 'someone deleted it',
};

function storyOfVolume(facts: VolumeFacts, context: Context): Story {
  const { state, volume, record } = facts;
  const cause = causes[record.cause];
  if (state === 'purging') return { state, why: `${cause}; its disk is still to be deleted` };
  if (state === 'held')
    return { state, why: `${cause}; it is safe, and is quarantined when kubetender next runs` };
  if (state !== 'quarantined' && state !== 'releasing') return { state: 'restoring', why: cause };
  const blocker = blockerOf('purge', facts, context, ['unknown', 'unproven']);
  const at = purgeTimeOf(volume, record)?.toISOString();
  if (!at || (blocker && isReleased(volume)))
    return {
      state: 'quarantined',
      why: blocker ? `${cause}; not purged, for ${wordsFor(blocker)}` : cause,
    };
  return { state: 'quarantined', why: cause, next: { step: 'purge', at } };
}

/** Undefined unless it is held, in quarantine, or on its way out of that. */
export function summaryOfVolume(
  facts: VolumeFacts,
  pricing: Pricing,
  context: Context,
): ClaimSummary | undefined {
  const { volume, record, state } = facts;
  if (state === 'unmanaged' || state === 'unreadable') return undefined;
  const { namespace, name, uid } = record.claim;
  return {
    object: { kind: 'PersistentVolumeClaim', namespace, name, uid },
    volume: volume.metadata.name,
    ...storyOfVolume(facts, context),
    ...costOf(volume, pricing),
  };
}

function storyOfClaim(facts: ClaimFacts, context: Context): Story {
  const found = stateOf(facts, context);
  const { state } = found;
  if (state === 'terminating') {
    const [pod] = ifKnown(facts.users)?.holders.get(facts.claim.metadata.name) ?? [];
    return {
      state,
      why: `it has been deleted${pod ? `, and goes with Pod ${pod.metadata.name}` : ''}`,
    };
  }
  if (!('evidence' in found)) return { state, why: wordsFor(found.reason) };
  const stays = (remark: string): Story => ({ state, why: `${found.evidence.why}; ${remark}` });
  if (found.reason) return stays(wordsFor(found.reason));
  if (!found.isCollected) {
    const { value, invalid } = facts.settings['collect-claims'];
    if (invalid) return stays('its collect-claims cannot be read');
    const lack =
      value.length > 0
        ? `collect-claims lacks ${found.evidence.trigger}`
        : 'not opted in to collection';
    return stays(`${lack} (to let it go, run "kubetender collect" on it)`);
  }
  if (facts.unreadable) return stays('a record cannot be read');
  if (isPausedDisk(facts)) return stays('paused');
  if (facts.settings.grace.invalid) return stays('its grace cannot be read');
  const end = graceEndOf(facts);
  const next = {
    step: end ? 'quarantine' : 'mark',
    at: (end ?? context.now).toISOString(),
  } as const;
  return { state, why: found.evidence.why, next };
}

/** Undefined if the claim is wanted, unless `all` are asked for. */
export function summaryOfClaim(
  facts: ClaimFacts,
  pricing: Pricing,
  context: Context,
  all: boolean,
): ClaimSummary | undefined {
  const { claim, volume } = facts;
  const story = storyOfClaim(facts, context);
  if (story.state === 'wanted' && !all) return undefined;
  // A Lost claim names a volume that is listed, and billed, by itself.
  const cost = costOf(
    ifKnown(volume) ?? claim,
    pricing,
    claim.status?.phase === 'Lost' ? 0 : undefined,
  );
  return {
    object: refOf(claim),
    volume: claim.spec?.volumeName,
    ...story,
    ...cost,
    protection: protectionOf(facts, context),
  };
}

/** The claims of a namespace that nothing wants and those in quarantine; with `all`, the wanted too. */
export function summarize(
  { claims, volumes, pricing }: StorageView,
  context: Context,
  all = false,
): ClaimSummary[] {
  return [
    ...[...claims.values()].map((facts) => summaryOfClaim(facts, pricing, context, all)),
    ...[...volumes.values()].map((facts) => summaryOfVolume(facts, pricing, context)),
  ].filter((summary) => summary !== undefined);
}
