import { second } from '../../events/duration.ts';
import type { Reason } from '../../events/reasons/reasons.ts';
import { actionsFor, type Action, type Context, type Decision } from '../shared/chores/chore.ts';
import { invalidSettings } from '../shared/chores/findings.ts';
import type { Memory } from '../shared/storage/memory.ts';
import { describe, isTerminating, refOf, type Volume } from '../shared/kubernetes/objects.ts';
import { annotationsOf, effective, isPaused, sourcesOf } from '../shared/settings/effective.ts';
import { gibOf } from '../shared/storage/cost.ts';
import {
  heedingRetain,
  policyOf,
  purgePolicyOf,
  quarantineLabel,
  type VolumeRecord,
} from '../shared/storage/volume/record.ts';
import { settleVolume, type VolumeTarget } from '../shared/storage/volume/transition.ts';
import { withTermsOf } from '../shared/storage/terms.ts';
import { commandTime } from './claim-steps.ts';
import { volumeKey } from './locate.ts';
import type { View } from './read.ts';
import { finishRestore } from './restore/steps.ts';
import { restoreCommand, whilePurging, whileQuarantined } from './volume-findings.ts';
import type { VolumeState } from './volume-state.ts';

type NamespaceTerms = NonNullable<Memory['terms']>[string];

function settling(volume: Volume, target: VolumeTarget, reason: Reason, words: string): Action[] {
  const message = `${describe(volume)} ${words}.`;
  return actionsFor(settleVolume(volume, target), {
    reason,
    message,
    quiet: reason === 'PurgeRescheduled',
  });
}

/** The terms of its namespace, as they are now and were during a pause, if its record lacks them. */
export function unnotedTerms(
  volume: Volume,
  record: VolumeRecord,
  view: View,
): NamespaceTerms | undefined {
  const earlier = view.memory.terms?.[volume.metadata.uid];
  const { undoWindow, keptBy } = withTermsOf(view.home, {
    ...record,
    undoWindow: Math.max(record.undoWindow, earlier?.undoWindow ?? 0),
    keptBy: record.keptBy ?? earlier?.keptBy,
  });
  return undoWindow !== record.undoWindow || keptBy !== record.keptBy
    ? { undoWindow, keptBy }
    : undefined;
}

/** What the record of a quarantined volume has yet to say. No purge comes before it does. */
function bookkeeping(
  volume: Volume,
  record: VolumeRecord,
  demand: string | undefined,
  view: View,
  now: Date,
): Action[] {
  const at = now.toISOString();
  const note = (change: Partial<VolumeRecord>, words: string): Action[] =>
    settling(
      volume,
      { state: 'quarantined', record: { ...record, ...change } },
      'PurgeRescheduled',
      words,
    );
  const terms = unnotedTerms(volume, record, view);
  if (!volume.metadata.labels?.[quarantineLabel])
    return note({ at, ...terms }, 'is quarantined, for its claim has been deleted');
  if (record.purgedAt)
    return note(heedingRetain(volume, record), 'was set to Retain during its purge, and stays so');
  if (terms) return note(terms, 'notes how long its namespace keeps it');
  if (demand) return note({ suspended: true }, 'has its undo window stopped');
  // Deleting the empty claim is the first step of a restore by hand. It must not set off the purge.
  const resumes = record.suspended && view.searched.has(record.claim.name);
  const afresh = { suspended: undefined, resumedAt: at };
  return resumes ? note(afresh, 'starts its undo window afresh') : [];
}

function purge(volume: Volume, record: VolumeRecord, view: View, now: Date): Action[] {
  const { namespace, name } = record.claim;
  const other = view.volumesOnSameDisk.get(volume.metadata.name);
  if (other) {
    const words = `stays Retain, and its quarantine is over: ${describe(other)} is on the same disk`;
    return settling(volume, { state: 'left', reclaimPolicy: 'Retain' }, 'VolumeRebound', words);
  }
  const target = { state: 'purging', record: { ...record, purgedAt: now.toISOString() } } as const;
  const words = `is ${purgePolicyOf(record)} ${record.purgeRetained ? 'now' : 'again'}: the undo window of ${namespace}/${name} is over`;
  const more = {
    focus: volumeKey(namespace, volume.metadata.name),
    details: { gib: gibOf(volume) },
  };
  return settling(volume, target, 'VolumePurged', words).map((action) => ({ ...action, ...more }));
}

function stepIn(
  state: VolumeState,
  volume: Volume,
  record: VolumeRecord,
  view: View,
  now: Date,
): Partial<Decision> {
  const { namespace, name } = record.claim;
  switch (state.state) {
    case 'protected':
    case 'rebinding':
      return {};
    case 'releasing':
      // The volume's change of phase is a status update, which wakes no chore.
      return { againAt: new Date(now.getTime() + second) };
    case 'quarantined': {
      const { purgeAt } = state;
      // Whatever asks for it in a namespace that is being deleted is about to go, and is no news.
      const demand = view.home && isTerminating(view.home) ? undefined : state.demand;
      const outlook = whileQuarantined(volume, record, { ...state, demand }, view, now);
      const notes = isTerminating(volume) ? [] : bookkeeping(volume, record, demand, view, now);
      const isDue = !state.demand && (purgeAt ?? Infinity) <= now && view.searched.has(name);
      const purges = isDue && notes.length === 0 && purgePolicyOf(record) !== 'Retain';
      return { ...outlook, actions: purges ? purge(volume, record, view, now) : notes };
    }
    case 'purging': {
      if (record.purgedAt) return whilePurging(volume, record.purgedAt, now);
      const byHand = { ...record, reclaimPolicy: policyOf(volume), purgedAt: now.toISOString() };
      const words = 'has been let go by hand';
      return {
        actions: settling(volume, { state: 'purging', record: byHand }, 'PurgeRescheduled', words),
      };
    }
    case 'restoring': {
      const overdueAt = new Date(Date.parse(state.since) + commandTime);
      if (overdueAt > now) return { againAt: overdueAt };
      const message = `The restore of PersistentVolumeClaim ${namespace}/${name} has not finished. ${describe(volume)} is kept until the command is run again.`;
      const flags = state.name === name ? ['--replace'] : ['--as', state.name];
      const fix = [...restoreCommand(volume, record), ...flags];
      return { findings: [{ reason: 'RestoreUnfinished', object: refOf(volume), message, fix }] };
    }
    case 'restored':
      return { actions: finishRestore(volume, record, state.facts, now) };
    case 'rebound': {
      // Whoever bound it may only be looking at the data, and deleting their claim must not end it.
      const words = `was bound again, so its quarantine is over. It was ${record.reclaimPolicy} before`;
      return {
        actions: settling(
          volume,
          { state: 'left', reclaimPolicy: policyOf(volume) },
          'VolumeRebound',
          words,
        ),
      };
    }
  }
}

/** The next write to a volume whose claim is gone, and what there is to say about it. */
export function volumeStep(
  volume: Volume,
  record: VolumeRecord,
  state: VolumeState,
  view: View,
  { config, now }: Context,
): Partial<Decision> {
  const step = stepIn(state, volume, record, view, now);
  const own = (['keep', 'paused', 'undo-window'] as const).map((key) =>
    effective(key, [annotationsOf(volume, 'object')]),
  );
  const findings = [...(step.findings ?? []), ...invalidSettings(own)];
  return isPaused(sourcesOf(volume, view.home, config)) ? { findings } : { ...step, findings };
}
