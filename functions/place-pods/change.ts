import type { Action, Context, Decision } from '../shared/chores/chore.ts';
import { describe } from '../shared/kubernetes/objects.ts';
import { matchesSelector } from '../shared/kubernetes/selectors.ts';
import { edit } from '../shared/kubernetes/writes.ts';
import { hindranceTo, revertsAllowed, type Surroundings } from '../shared/rollouts/harm.ts';
import { rolloutSlot } from '../shared/rollouts/slots.ts';
import { managerOf } from '../shared/workloads/managers.ts';
import { selectorOf, templateOf, type Workload } from '../shared/workloads/workload.ts';
import { deferred, reverted, unsupported } from './findings.ts';
import { isAmong, place, placed, wasDropped } from './place.ts';
import { fingerprintOf, placedRecord, unlessEmpty, type Placed } from './record.ts';
import { noWishes, type Wishes } from './wishes.ts';

export type Change = Pick<Decision, 'actions' | 'findings'> & { isDue?: boolean };

export interface Subject extends Surroundings {
  workload: Workload;
  wishes: Wishes;
  record: Placed;
  /** How often the same change has been made before. */
  written: number;
}

function rewrite(workload: Workload, record: Placed): Action[] {
  const write = edit(workload, (draft) => placedRecord.write(draft, unlessEmpty(record)));
  const message = `Updated the record of placement rules on ${describe(workload)}.`;
  if (!write || managerOf(workload)) return [];
  return [{ reason: 'PlacementRecorded', message, write, quiet: true }];
}

function wordsFor({ rules, scoped }: Placed): string {
  const words = rules.map((rule) => `${rule.setting} ${rule.labelKey}@${rule.topologyKey}`);
  return [...words, ...(scoped.length > 0 ? ['per-revision'] : [])].join(', ');
}

function apply({ workload, record }: Subject, wishes: Wishes, dropped?: string): Action[] {
  const generation = (workload.metadata.generation ?? 0) + 1;
  const words = wordsFor(placed(workload, wishes, record).record);
  const write = edit(workload, (draft) => {
    const { version, rules, scoped } = place(draft, wishes, record);
    placedRecord.write(draft, unlessEmpty({ version, rules, scoped, generation, dropped }));
  });
  const message = words
    ? `Placed the pods of ${describe(workload)} by ${words}.`
    : `Took kubetender's placement rules off ${describe(workload)}.`;
  return write ? [{ reason: 'PlacementChanged', message, write }] : [];
}

/** A rollout that our own terms hold up would never settle, and taking them off only frees it. */
function freesPods({ workload, record, room }: Subject, next: Placed): boolean {
  const selector = selectorOf(workload);
  const onlyRemoves =
    next.rules.length < record.rules.length &&
    next.rules.every((rule) => isAmong(record.rules, rule)) &&
    fingerprintOf(next.scoped) === fingerprintOf(record.scoped);
  return (
    onlyRemoves &&
    selector !== undefined &&
    (room?.pods ?? []).some(
      ({ metadata, status }) =>
        metadata.namespace === workload.metadata.namespace &&
        matchesSelector(selector, metadata.labels) &&
        status?.conditions?.some(({ reason }) => reason === 'Unschedulable'),
    )
  );
}

/** The next write that brings a workload in line with its settings, or why there is none. */
export function changeFor(subject: Subject, { config }: Context): Change {
  const { workload, wishes, record, claimAtRisk, written } = subject;
  const wished = fingerprintOf(wishes);
  if (wasDropped(workload, record)) {
    // What is left of an `isolate` term repels the workload's own pods, so it comes off at once.
    const actions = (managerOf(workload) ?? claimAtRisk) ? [] : apply(subject, noWishes, wished);
    return { actions, findings: [unsupported(workload)], isDue: true };
  }
  if (record.dropped === wished) return { actions: [], findings: [unsupported(workload)] };

  const next = placed(workload, wishes, record);
  if (!next.changesSpec) {
    const current = { ...next.record, blocked: undefined, dropped: undefined };
    return { actions: rewrite(workload, current), findings: [] };
  }
  if (written >= revertsAllowed)
    return { actions: [], findings: [reverted(workload, written)], isDue: true };

  const hindrance = hindranceTo(workload, subject, templateOf(next.object));
  if (!hindrance || (hindrance.passes && freesPods(subject, next.record))) {
    const slot = rolloutSlot('place-pods', workload, config);
    const actions = apply(subject, wishes).map((action) => ({ ...action, slot }));
    return { actions, findings: [], isDue: true };
  }
  const { finding, why } = hindrance;
  return {
    actions: finding ? rewrite(workload, { ...record, blocked: true }) : [],
    findings: [deferred(workload, why), ...(finding ? [finding] : [])],
    isDue: true,
  };
}
