import {
  combine,
  nothingDue,
  type Action,
  type Context,
  type Decision,
} from '../shared/chores/chore.ts';
import { unreadableRecord } from '../shared/chores/findings.ts';
import { isPausedClaim } from '../shared/storage/facts.ts';
import { markKey, originKey, remembering, type Memory } from '../shared/storage/memory.ts';
import { markOf } from '../shared/storage/claim/records.ts';
import { stateOf } from '../shared/storage/claim/state.ts';
import { isTerminating, type Volume } from '../shared/kubernetes/objects.ts';
import { isPaused, sourcesOf } from '../shared/settings/effective.ts';
import { handleOf, recordOf, volumeRecord } from '../shared/storage/volume/record.ts';
import { claimFindings } from './claim-findings.ts';
import { claimStep } from './claim-steps.ts';
import type { View } from './read.ts';
import { copiedRecord, gone } from './volume-findings.ts';
import { volumeStateOf } from './volume-state.ts';
import { unnotedTerms, volumeStep } from './volume-steps.ts';

/** The part of the memory that is about what this view has seen. */
function memoryAbout({ memory, names, claims, volumes, missing }: View): Memory {
  if (!names) return memory;
  const uids = new Set([...claims.values()].map(({ claim }) => claim.metadata.uid));
  const isSeen = (key: string): boolean => uids.has(key.split(' ')[0] ?? '');
  const pick = <Value>(all: Record<string, Value> = {}, keys: string[]): Record<string, Value> =>
    Object.fromEntries(Object.entries(all).filter(([key]) => keys.includes(key)));
  return {
    version: 1,
    origins: memory.origins.filter(isSeen),
    marks: memory.marks.filter(isSeen),
    terms: pick(
      memory.terms,
      [...volumes.values()].map(({ metadata }) => metadata.uid),
    ),
    volumes: pick(memory.volumes, [...volumes.keys(), ...missing]),
  };
}

/** Notes in `next` what is to be remembered of the claims. */
function claimSteps(view: View, context: Context, next: Memory): Partial<Decision>[] {
  const staleMarks = new Set(view.memory.marks);
  return [...view.claims.values()].map((facts) => {
    // Without a UID it is a manifest, whose users may be declared anywhere.
    if (!facts.claim.metadata.uid) return {};
    const state = stateOf(facts, context);
    const cannotBeUnmarked = isPausedClaim(facts) && markOf(facts.claim) !== undefined;
    const isMarkStale =
      staleMarks.has(markKey(facts)) ||
      (cannotBeUnmarked && !('evidence' in state && state.isCollected));
    if (isMarkStale) next.marks.push(markKey(facts));
    if (facts.isOriginStale) next.origins.push(originKey(facts));
    const { actions, findings = [], againAt } = claimStep(facts, state, isMarkStale, context);
    return {
      actions,
      findings: claimFindings(facts, state, view, context).concat(findings),
      againAt,
    };
  });
}

/** Notes in `next` what is to be remembered of the volume. */
function stepOf(
  volume: Volume,
  view: View,
  context: Context,
  next: Required<Memory>,
): Partial<Decision> {
  const reading = volumeRecord.read(volume);
  if (reading.state === 'unreadable')
    return { findings: [unreadableRecord(volume, volumeRecord.annotation, reading.problem)] };
  const record = recordOf(volume);
  if (reading.state === 'present' && !record && volume.status?.phase !== 'Bound')
    return { findings: [copiedRecord(volume)] };
  if (record?.claim.namespace !== view.namespace) return {};

  const state = volumeStateOf(volume, record, view, context.config);
  const step = volumeStep(volume, record, state, view, context);
  const isInPlace = state.state === 'protected' && !isTerminating(state.facts.claim);
  const { name, uid } = volume.metadata;
  const isHalted = isPaused(sourcesOf(volume, view.home, context.config));
  const terms = unnotedTerms(volume, record, view);
  if (terms && (isHalted || (!isInPlace && view.memory.terms?.[uid]))) next.terms[uid] = terms;
  if (!isInPlace || isTerminating(volume)) {
    const isPurgeDue = state.state === 'purging' || step.actions?.[0]?.reason === 'VolumePurged';
    next.volumes[name] = {
      claim: record.claim.name,
      handle: handleOf(volume),
      isPurgeDue: isPurgeDue || undefined,
    };
  }
  return step;
}

export function decide(view: View, context: Context): Decision {
  if (view.needsLiveLook) return { ...nothingDue, needsLiveLook: true };
  const next: Required<Memory> = { version: 1, origins: [], marks: [], terms: {}, volumes: {} };
  const notices = view.missing.flatMap((name) => {
    const watched = view.memory.volumes?.[name];
    return watched ? gone(name, watched, view.namespace) : [];
  });
  const decision = combine([
    ...[...view.volumes.values()].map((volume) => stepOf(volume, view, context, next)),
    ...claimSteps(view, context, next),
    { findings: context.survey ? notices : [] },
  ]);
  // The hour's few removals do not wait behind thousands of marks.
  const isRemoval = ({ slot, focus }: Action): number => Number(Boolean(slot ?? focus));
  return {
    ...decision,
    actions: decision.actions.toSorted((one, other) => isRemoval(other) - isRemoval(one)),
    notices,
    remember: remembering(memoryAbout(view), next, view.namespace),
  };
}
