import type { ObjectRef } from '../../events/bus.ts';
import type { Context } from '../shared/chores/chore.ts';
import { isPausedClaim, type ClaimFacts } from '../shared/storage/facts.ts';
import { wordsFor } from '../shared/storage/blockers.ts';
import { graceEndOf, stateOf, type ClaimState } from '../shared/storage/claim/state.ts';
import { refOf, type Volume } from '../shared/kubernetes/objects.ts';
import { isPaused, sourcesOf } from '../shared/settings/effective.ts';
import { costOf, type Cost } from '../shared/storage/cost.ts';
import { purgePolicyOf, recordOf, type VolumeRecord } from '../shared/storage/volume/record.ts';
import type { View } from './read.ts';
import { volumeStateOf, type VolumeState } from './volume-state.ts';

/** One line of `kubetender claims`. */
export interface ClaimSummary extends Cost {
  object: ObjectRef;
  volume?: string;
  state: ClaimState['state'] | 'quarantined' | 'restoring' | 'purging';
  why: string;
  next?: { step: 'mark' | 'quarantine' | 'purge'; at: string };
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

function storyOfVolume(state: VolumeState, record: VolumeRecord, isHalted: boolean): Story {
  const cause = causes[record.cause];
  if (state.state === 'purging')
    return { state: 'purging', why: `${cause}; its disk is still to be deleted` };
  if (state.state === 'releasing') return { state: 'quarantined', why: cause };
  if (state.state !== 'quarantined') return { state: 'restoring', why: cause };
  const stays = (remark: string): Story => ({ state: 'quarantined', why: `${cause}; ${remark}` });
  if (isHalted) return stays('paused');
  if (state.demand) return stays(`not purged, for ${state.demand}`);
  if (!state.purgeAt)
    return stays(
      'marked keep (to let it go, annotate the volume with kubetender.io/keep=disabled)',
    );
  if (purgePolicyOf(record) === 'Retain')
    return stays(
      'the volume was Retain, and stays (to let it go, collect it with --purge-retained)',
    );
  return {
    state: 'quarantined',
    why: cause,
    next: { step: 'purge', at: state.purgeAt.toISOString() },
  };
}

/** Undefined unless it is in quarantine, or on its way out of it. */
export function summaryOfVolume(
  volume: Volume,
  view: View,
  { config }: Context,
): ClaimSummary | undefined {
  const record = recordOf(volume);
  const state = record && volumeStateOf(volume, record, view, config);
  if (!state || state.state === 'protected') return undefined;
  const { namespace, name, uid } = record.claim;
  return {
    object: { kind: 'PersistentVolumeClaim', namespace, name, uid },
    volume: volume.metadata.name,
    ...storyOfVolume(state, record, isPaused(sourcesOf(volume, view.home, config))),
    ...costOf(volume, view.pricing),
  };
}

function storyOfClaim(facts: ClaimFacts, context: Context): Story {
  const found = stateOf(facts, context);
  const { state } = found;
  if (state === 'terminating') {
    const [pod] = facts.users?.holders.get(facts.claim.metadata.name) ?? [];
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
      value.length > 0 ? `collect-claims lacks ${found.evidence.trigger}` : 'not opted in';
    return stays(`${lack} (to let it go, run "kubetender collect" on it)`);
  }
  if (facts.unreadable) return stays('a record cannot be read');
  if (isPausedClaim(facts)) return stays('paused');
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
  { pricing }: View,
  context: Context,
  all: boolean,
): ClaimSummary | undefined {
  const { claim, volume } = facts;
  const story = storyOfClaim(facts, context);
  if (story.state === 'wanted' && !all) return undefined;
  const cost = costOf(volume ?? claim, pricing);
  return { object: refOf(claim), volume: claim.spec?.volumeName, ...story, ...cost };
}

/** The claims of a namespace that nothing wants and those in quarantine; with `all`, the wanted too. */
export function summarize(view: View, context: Context, all = false): ClaimSummary[] {
  return [
    ...[...view.claims.values()].map((facts) => summaryOfClaim(facts, view, context, all)),
    ...[...view.volumes.values()].map((volume) => summaryOfVolume(volume, view, context)),
  ].filter((summary) => summary !== undefined);
}
