import type { History } from './history.ts';
import { collect, createSet, deleteSet, scale, script, set, wait, type Line } from './script.ts';

const behind = (lagging: string) => ({ writes: 50, turns: 0, lagging });
const wanted = (...lines: Line[]) => script([createSet(2), ...lines, scale(1), collect]);
const collected = (...lines: Line[]) => script([createSet(2), collect, scale(1), ...lines]);
const marked = (mark: string) => wanted(['mark claim', { mark, ordinal: 1 }]);
const used = (kind: string) => wanted(['add user', { kind, ordinal: 1 }]);

/** For a row of the table of blockers, a history in which it alone keeps a claim or a disk. */
export const blockerCases: Record<string, History> = {
  inRange: script([createSet(2), collect, ['delete pod', { ordinal: 1 }, behind('statefulSets')]]),
  used: used('CronJob'),
  autoscaled: used('HorizontalPodAutoscaler'),
  keep: wanted(set('keep', 'enabled', 'set')),
  declared: marked('helm'),
  protectedLabel: marked('jupyter'),
  operatorLabel: marked('label'),
  finalizer: marked('finalizer'),
  owned: marked('owner'),
  ambiguous: script([
    createSet(2),
    scale(1),
    ['add user', { kind: 'StatefulSet', ordinal: 0 }],
    set('collect-claims', 'when-unused'),
  ]),
  tornDown: script([
    createSet(2),
    scale(1),
    ['teardown', { on: 'set', value: 'now' }, { writes: 3, turns: 0, then: 'killed' }],
    [...collect, 'handled'],
  ]),
  setGoing: script([
    createSet(2),
    scale(1),
    [...collect, 'at once'],
    ['delete set', { cascade: 'Orphan' }, behind('garbageCollector')],
  ]),
  setStopped: script([createSet(2), collect, scale(0)]),
  handMade: script([createSet(1), ['make a backup claim'], collect]),
  orphanDeleted: script([
    createSet(1),
    collect,
    ['delete set', { cascade: 'Orphan' }],
    ['delete pod', { ordinal: 0 }],
  ]),
  staleOrigin: script([
    createSet(1, { whenDeleted: 'Delete' }),
    set('reconcile-claims', 'guarded'),
    set('paused', 'enabled', 'claim', 0),
    ['switch policy', { of: 'whenDeleted' }],
    deleteSet,
    ['end all pauses'],
  ]),
  operator: script([createSet(1, { byOperator: true }), collect, deleteSet]),
  inherited: script([createSet(2), deleteSet, wait('2h'), createSet(1), collect]),
  restored: script([
    createSet(2),
    set('collect-claims', 'when-unused'),
    deleteSet,
    ['restore', { ordinal: 1, how: 'plainly' }],
    wait('2h'),
  ]),
  window: collected(),
  paused: script([
    createSet(2),
    scale(1),
    set('paused', 'enabled', 'set'),
    ['collect', { ordinal: 1 }],
  ]),
  flawed: { ...wanted(['delete volume', { ordinal: 1 }]), grace: '1h' },
  unknown: script([
    createSet(2, { whenDeleted: 'Delete' }),
    ['tear down', { kind: 'StatefulSet', refused: 'PersistentVolume' }, 'alone'],
  ]),
};

/** Rows that would stop a case too, and are removed with its own. */
export const backupsOf: Record<string, string[]> = {
  // The origin of every ambiguous claim is stale.
  ambiguous: ['staleOrigin'],
};

export const withoutCase = {
  doomed: 'a release also passes over a claim that has been deleted',
  recreated: 'the chores also wait for a journal, and the model tears nothing down in a relabel',
  noUndo: 'the gate also proves the hold by a dry run',
  demand: 'a purge also waits for a record that says it is suspended',
  retained: 'a purge gives a volume its own policy, and this one is Retain',
  mayBeRetained: 'such a volume has no time of purge either, and `window` stops it',
  unbound: 'a claim without a volume has no disk to lose',
  sameDisk: 'the model has no hand-written volumes',
  terminating: 'the model restarts no pods',
  ownedByPod: 'the model restarts no pods',
  unreadable: 'the model has no damaged records',
};
