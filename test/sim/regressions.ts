import type { History } from './history.ts';
import { collect, createSet, deleteSet, scale, script, set, wait, type Line } from './script.ts';

/** A leftover that Kubernetes alone keeps, although its set now says `whenDeleted: Delete`. */
const leftover: Line[] = [createSet(2), scale(1), ['switch policy', { of: 'whenDeleted' }]];
const reconcile: Line[] = [set('reconcile-claims', 'enabled'), wait('10s')];
const tearDown = set('teardown', 'now', 'set');
const user = (kind: string): Line => ['add user', { kind, ordinal: 1 }];
const firstOfTwoPurges: Line[] = [
  createSet(3),
  collect,
  scale(1),
  wait('8d', { writes: 1, turns: 0 }),
];
const protect = set('protect-claims', 'enabled');
const protectedSet: Line[] = [createSet(2), protect];
const deleteNamespace: Line = ['delete namespace'];
const replace: Line = ['restore', { ordinal: 1, how: 'replace' }];
/** The set is back on new disks, and its old ones are in quarantine. */
const cameBack: Line[] = [...protectedSet, deleteNamespace, createSet(2)];
const pauseCluster = set('paused', 'enabled', 'cluster');

/** The shortest forms of histories that once broke a rule, and their nearest neighbours. */
export const regressions: Record<string, History> = {
  'a replace quarantines a volume while uninstall --purge runs': {
    grace: '0s',
    undoWindow: '1h',
    cap: 25,
    stalls: true,
    steps: [
      {
        action: 'create set',
        choice: { replicas: 2, whenDeleted: 'Retain', whenScaled: 'Delete' },
        pace: 'swept',
        in: 'lab',
      },
      {
        action: 'protect-claims',
        choice: { on: 'claim', ordinal: 1, value: 'enabled' },
        pace: 'swept',
        in: 'lab',
      },
      {
        action: 'create set',
        choice: { replicas: 2, whenDeleted: 'Retain', whenScaled: 'Delete' },
        pace: 'swept',
      },
      { action: 'tear down', choice: { kind: 'Namespace', skew: '8d' }, pace: 'swept' },
      {
        action: 'create set',
        choice: { replicas: 0, whenDeleted: 'Retain', whenScaled: 'Delete' },
        pace: 'swept',
      },
      { action: 'scale', choice: { replicas: 3 }, pace: 'swept' },
      {
        action: 'uninstall',
        choice: { purge: true },
        pace: { writes: 3, turns: 0, lagging: 'provisioner' },
        seed: 283,
      },
      { action: 'restore', choice: { ordinal: 1, how: 'replace' }, pace: 'handled', seed: 758 },
    ],
  },
  'a deleted volume is still there while its stand-in is restored': {
    grace: '0s',
    undoWindow: '7d',
    cap: 1,
    steps: [
      {
        action: 'create set',
        choice: { replicas: 3, whenDeleted: 'Retain', whenScaled: 'Delete' },
        pace: 'swept',
        in: 'lab',
      },
      {
        action: 'protect-claims',
        choice: { on: 'defaults', value: 'enabled' },
        pace: 'at once',
        seed: 169,
        in: 'lab',
      },
      { action: 'delete volume', choice: { ordinal: 1 }, pace: 'swept', in: 'lab' },
      { action: 'delete namespace', choice: {}, pace: 'swept', in: 'lab' },
      { action: 'restore all', choice: { replace: true }, pace: 'swept', in: 'lab' },
      { action: 'delete namespace', choice: {}, pace: 'swept', in: 'lab' },
    ],
  },
  'a deleted volume is held beside a quarantine of its name': script([
    ['protect-claims', { on: 'namespace', value: 'enabled' }, 'unseen'],
    ['create set', { replicas: 2, whenDeleted: 'Delete', whenScaled: 'Retain' }, 'unseen'],
    ['delete volume', { ordinal: 1 }],
    set('collect-claims', 'when-deleted,when-scaled', 'defaults'),
    deleteSet,
    createSet(3),
    deleteSet,
  ]),
  'a namespace is deleted during the checks of a --replace': script(
    [
      ['create set', { replicas: 1, whenDeleted: 'Delete', whenScaled: 'Delete' }],
      ['protect-claims', { on: 'namespace', value: 'enabled' }, 'swept', 468],
      deleteNamespace,
      ['create set', { replicas: 3, whenDeleted: 'Retain', whenScaled: 'Retain' }, 'swept', 635],
      ['restore all', { replace: true }, { writes: 0, turns: 7 }, 803],
      deleteNamespace,
    ],
    { grace: '24h', undoWindow: '1h', stalls: true },
  ),
  'a leftover goes with its set': script([...leftover, ...reconcile, deleteSet]),
  'a leftover goes with a teardown': script([...leftover, tearDown]),
  'a CronJob mounts a leftover': script([...leftover, user('CronJob'), ...reconcile, deleteSet]),
  'a CronJob mounts a leftover at a teardown': script([...leftover, user('CronJob'), tearDown]),
  'a stopped Deployment mounts a leftover': script([
    ...leftover,
    user('Deployment'),
    ...reconcile,
    deleteSet,
  ]),
  "a leftover's volume is marked keep": script([
    ...leftover,
    set('keep', 'enabled', 'volume', 1),
    ...reconcile,
    deleteSet,
  ]),
  'Helm is told to keep a leftover after the first look': script([
    ...leftover,
    ...reconcile,
    ['mark claim', { mark: 'helm', ordinal: 1 }],
    deleteSet,
  ]),
  'a backup has a name that fits the set': script([
    createSet(1, { whenDeleted: 'Delete' }),
    ['make a backup claim'],
    ...reconcile,
    deleteSet,
  ]),
  'more leftovers go with their set than the cap allows': script(
    [createSet(3), ...leftover.slice(1), ...reconcile, deleteSet],
    { cap: 1 },
  ),
  'a pause follows the first of two purges': script([
    ...firstOfTwoPurges,
    set('paused', 'enabled'),
  ]),
  'keep follows the first of two purges': script([...firstOfTwoPurges, set('keep', 'enabled')]),
  'a volume is set to Retain during its purge': script([
    createSet(2),
    collect,
    scale(1),
    ['wait', { time: '8d' }, { writes: 1, turns: 0 }, 466],
    ['retain volume', { ordinal: 1 }],
  ]),
  'a leftover is cloned just before its delete': script(
    [
      ...leftover,
      tearDown,
      ['wait', { time: '8d' }, { writes: 1, turns: 21 }, 52],
      user('PersistentVolumeClaim'),
    ],
    { grace: '24h' },
  ),
  'keep is put on the volume of a marked claim, and its event is lost': script(
    [
      createSet(2),
      collect,
      scale(1),
      ['keep', { on: 'volume', ordinal: 1, value: 'enabled' }, 'unseen'],
      wait('10s'),
    ],
    { grace: '24h' },
  ),
  'what suspended a purge goes, and its event is lost': script([
    createSet(1),
    set('protect-claims', 'enabled'),
    ['delete namespace'],
    createSet(1),
    ['delete namespace', {}, 'unseen'],
  ]),
  'a set that is marked keep is torn down with nothing installed, and then its namespace': script([
    createSet(1, { whenDeleted: 'Delete' }),
    ['uninstall'],
    set('keep', 'enabled', 'set'),
    ['tear down', { kind: 'StatefulSet' }],
    ['tear down', { kind: 'Namespace' }],
  ]),
  "a cluster's first quarantine is set to Retain as it begins": script(
    [
      createSet(2),
      collect,
      scale(1),
      wait('8d', { writes: 1, turns: 0 }),
      ['retain volume', { ordinal: 1 }],
    ],
    { grace: '1h' },
  ),
  "a namespace's window is shortened while an unseen volume is held": script([
    set('protect-claims', 'enabled'),
    ['create set', { replicas: 2, whenDeleted: 'Delete', whenScaled: 'Delete' }, 'unseen'],
    ['scale', { replicas: 1 }, 'unseen'],
    ['undo-window', { on: 'namespace', value: '1h' }, 'unseen'],
    wait('10s'),
  ]),
  "an old manifest is applied to a user's Retain before its quarantine": script([
    createSet(2),
    set('protect-claims', 'enabled'),
    ['retain volume', { ordinal: 1 }],
    ['delete namespace', {}, 'unseen'],
    ['apply old volume', { ordinal: 1 }],
  ]),
  'a set is scaled up as its teardown begins': script([
    createSet(2, { whenScaled: 'Delete' }),
    scale(1),
    ['tear down', { kind: 'StatefulSet' }, 'unseen', 92],
    ['protect', {}, { writes: 6, turns: 0, lagging: 'statefulSets' }, 47],
    ['scale', { replicas: 3 }, 'handled', 901],
  ]),
  'a claim is replaced during a pause': script([
    createSet(2),
    collect,
    scale(1),
    scale(2),
    pauseCluster,
    replace,
  ]),
  'a quarantined volume is set to Delete and back to Retain, unseen': script([
    createSet(2),
    set('protect-claims', 'enabled'),
    ['delete namespace'],
    ['give up volume', { ordinal: 1 }, { writes: 0, turns: 0, then: 'killed' }],
    ['retain volume', { ordinal: 1 }],
  ]),
  'a teardown that may not read volumes meets a keep that nothing has recorded': script([
    createSet(2, { whenDeleted: 'Delete' }),
    ['uninstall'],
    set('keep', 'enabled'),
    ['tear down', { kind: 'StatefulSet', refused: 'PersistentVolume' }],
    ['delete namespace'],
  ]),
  'a set is marked keep and deleted before its claims have recorded that': script([
    createSet(3, { whenScaled: 'Delete' }),
    set('reconcile-claims', 'guarded'),
    ['switch policy', { of: 'whenDeleted' }, 'swept', 932],
    ['add user', { kind: 'Pod', ordinal: 0 }],
    [
      'keep',
      { on: 'set', value: 'enabled' },
      { writes: 2, turns: 0, lagging: 'garbageCollector' },
      746,
    ],
    ['delete set', { cascade: 'Foreground' }, 'swept', 457],
  ]),
  'the cluster is paused once uninstall has removed the binding': script([
    set('keep', 'enabled'),
    ['uninstall', {}, { writes: 1, turns: 0 }],
    pauseCluster,
  ]),
  'a leftover is restored and released': script([
    createSet(2),
    collect,
    scale(1),
    ['restore all'],
    ['release'],
  ]),
  'a set with a setting of its own is released where all that is unused is collected': script([
    createSet(2),
    set('reconcile-claims', 'enabled', 'set'),
    set('collect-claims', 'when-unused'),
    ['release'],
    scale(1),
  ]),
  'a claim that no record spares is released': script([
    createSet(2),
    set('collect-claims', 'when-unused'),
    ['release'],
    scale(1),
  ]),
  'an empty claim is replaced': script([...cameBack, replace, deleteNamespace]),
  'a claim is replaced after a day': script([...cameBack, wait('25h'), replace, deleteNamespace]),
  'a replaced claim is swapped back': script([...cameBack, replace, replace, deleteNamespace]),
  'the volume that a replacement has kept is let go': script([
    ...cameBack,
    wait('25h'),
    replace,
    deleteNamespace,
    set('keep', 'disabled', 'volume', 1),
  ]),
  'the replacement of a deleted claim is killed, and its pod goes with its set': script([
    ...cameBack,
    protect,
    ['delete claim', { ordinal: 1 }],
    wait('8d'),
    ['restore', { ordinal: 1, how: 'replace' }, { writes: 3, turns: 0, then: 'killed' }],
    deleteSet,
  ]),
  'a set is torn down while one of its claims is being replaced': script([
    createSet(3),
    ['protect-claims', { on: 'claim', ordinal: 1, value: 'enabled' }, 'swept', 557],
    deleteNamespace,
    createSet(3, { whenDeleted: 'Delete', whenScaled: 'Delete' }),
    ['delete claim', { ordinal: 2 }],
    ['restore', { ordinal: 1, how: 'replace' }, { writes: 1, turns: 7 }, 7],
    ['tear down', { kind: 'StatefulSet' }, 'at once', 280],
  ]),
  'a look at a claim stalls while that is marked and its volume kept': script(
    [createSet(3), collect, scale(2), ['scale', { replicas: 1 }, 'handled', 181]],
    { stalls: true },
  ),
};

const retainVolume: Line = ['retain volume', { ordinal: 1 }];

/** Histories that break one of the three rules for disks on release 0.2.0. */
export const byRule: Record<string, Record<string, History>> = {
  "never borrow a user's field": {
    'a protected volume is set to Retain': script([...protectedSet, retainVolume, deleteNamespace]),
    'it is then released': script([
      ...protectedSet,
      retainVolume,
      set('protect-claims', null),
      ['release'],
      deleteNamespace,
    ]),
    'a set is switched to Retain in the middle of a resize': script([
      createSet(2, { whenDeleted: 'Delete' }),
      ['resize', { size: '2Gi' }, 'handled'],
      wait('10s', { writes: 3, turns: 0, then: 'killed' }),
      ['retain set'],
      deleteSet,
    ]),
    'a PVC is made and deleted with nothing running': script([
      protect,
      ['create set', { replicas: 1, whenDeleted: 'Delete', whenScaled: 'Retain' }, 'unseen'],
      ['delete set', { cascade: 'Background' }, 'unseen'],
    ]),
  },
  'loosening needs a word, or notice': {
    'a sync drops the annotation': script([
      ...protectedSet,
      ['sync', { on: 'namespace' }],
      deleteNamespace,
    ]),
    'a sweep has another configuration': script([
      createSet(2),
      set('protect-claims', 'enabled', 'defaults'),
      ['sweep', { config: 'none' }, 'alone'],
      ['delete namespace', {}, 'unseen'],
    ]),
    'a paused namespace is deleted': script([
      ...protectedSet,
      scale(1),
      ['delete claim', { ordinal: 1 }],
      set('paused', 'enabled'),
      wait('8d'),
      deleteNamespace,
    ]),
    'a namespace with a long window is restored': script([
      ...protectedSet,
      set('undo-window', '30d'),
      deleteNamespace,
      ['restore all'],
      createSet(2),
      deleteNamespace,
    ]),
    'the configured window is raised during a quarantine': script([
      ...protectedSet,
      deleteNamespace,
      set('undo-window', '30d', 'defaults'),
    ]),
  },
  'unknown blocks': {
    'a teardown may not read a volume that is marked keep': script([
      createSet(2, { whenDeleted: 'Delete' }),
      ['keep', { on: 'volume', ordinal: 1, value: 'enabled' }, 'unseen'],
      ['tear down', { kind: 'StatefulSet', refused: 'PersistentVolume' }, 'alone'],
    ]),
    "a sweep's clock is eight days ahead": script([
      ...protectedSet,
      deleteNamespace,
      ['sweep', { skew: '8d', everywhere: true }],
    ]),
  },
};
