import { actions } from './actions.ts';
import { randomFrom, type Random } from './random.ts';
import { namespaces } from './scene.ts';

/** How much happens between one of the user's actions and the next. */
export type Pace =
  /** Nothing. */
  | 'at once'
  /** Kubernetes finishes, and kubetender's events are lost. */
  | 'unseen'
  /** The same, but the commands that are running finish first. */
  | 'alone'
  /** Controllers and workers take turns until all events are handled. */
  | 'handled'
  /** The same, and then sweeps until one writes nothing. */
  | 'swept'
  /** They take turns until kubetender has made so many writes, and then so many turns more. */
  | { writes: number; turns: number; then?: 'killed'; lagging?: string };

export interface Step {
  action: string;
  choice: object;
  pace: Pace;
  /** Its namespace, unless that is the first. */
  in?: string;
  /** Orders the turns of this step alone, so that shrinking one step leaves the others as they are. */
  seed?: number;
}

export interface History {
  grace: string;
  undoWindow: string;
  cap: number;
  /** Whether a worker may stall between two requests, while others write. */
  stalls?: boolean;
  steps: Step[];
}

function paceOf({ pick, below, chance }: Random): Pace {
  if (chance(0.65)) return pick('at once', 'unseen', 'alone', 'handled', 'handled', 'swept');
  return {
    writes: pick(0, 1, 1, 1, 2, 2, 3, 4, 6, 20),
    turns: pick(0, 0, below(8), below(40)),
    ...(chance(0.25) && { then: 'killed' }),
    ...(chance(0.4) && {
      lagging: pick(
        'garbageCollector',
        'garbageCollector',
        'statefulSets',
        'provisioner',
        'binder',
        'admission',
      ),
    }),
  };
}

const wants = [
  'add user',
  'add user',
  'mark claim',
  'keep',
  'keep',
  'paused',
  'make a backup claim',
];
const anything = Object.keys(actions).flatMap((name) =>
  Array<string>(actions[name].weight).fill(name),
);

const midway = ({ pick, below }: Random) => ({
  writes: pick(0, 1, 1, 2, 3),
  turns: pick(0, 0, below(30)),
});

/** The tools with which a plot is written. */
function writerOf(random: Random) {
  return {
    ...random,
    step(action: string, fixed = {}, pace = paceOf(random)): Step {
      const choice = { ...actions[action].choose(random), ...fixed };
      return { action, choice, pace, seed: random.below(1000) };
    },
    maybe: (probability: number, ...some: (Step | false)[]) =>
      random.chance(probability) ? some : [],
  };
}

type Writer = ReturnType<typeof writerOf>;

/** What may follow the delete of a claim. */
function aftermath(writer: Writer) {
  const { pick, step, maybe } = writer;
  return pick(
    [],
    [step(pick('restore', 'restore', 'restore all'))],
    [step('create set', {}, 'at once'), step('scale', { replicas: 3 }, 'unseen')].concat(
      maybe(0.3, step(pick(...wants))),
      step('restore', { how: 'replace' }),
    ),
    [step('wait', { time: '8d' }, midway(writer)), step(pick(...wants, 'restore'))],
    [
      step('wait', { time: '8d' }, { writes: 1, turns: 0 }),
      step(pick('keep', 'paused', 'delete volume', 'retain volume', 'undo-window')),
    ],
  );
}

/** A set leaves claims behind, and kubetender collects them. */
function leftoverPlot(writer: Writer) {
  const { pick, chance, step, maybe } = writer;
  const ending = pick(
    'delete set',
    'delete set',
    'delete set',
    'teardown',
    'tear down',
    'delete claim',
    'collect',
  );
  const optIn = pick(
    ['reconcile-claims'],
    ['collect-claims'],
    ['collect-claims'],
    ['reconcile-claims', 'collect-claims'],
    ['protect-claims', pick('reconcile-claims', 'collect-claims')],
  );
  // The hardest case takes five choices in a row: a leftover whose set says Delete only afterwards.
  const isLeftover = chance(0.3);
  const retain = isLeftover && { whenDeleted: 'Retain', whenScaled: 'Retain' };
  const often = (probability: number) => (isLeftover ? 0.95 : probability);
  const switched = isLeftover
    ? step('switch policy', { of: 'whenDeleted' }, 'handled')
    : step('switch policy');
  return [
    step('create set', { replicas: pick(2, 3, 3), ...retain }, 'unseen'),
    ...optIn.map((action) => step(action, {}, 'at once')),
    ...maybe(0.5, step('wait', { time: '10s' }, 'swept')),
    ...maybe(often(0.7), step('scale', { replicas: 1 }, isLeftover ? 'unseen' : undefined)),
    ...maybe(often(0.4), switched, chance(often(0.6)) && step('wait', { time: '10s' })),
    ...maybe(
      0.1,
      step('resize', {}, 'handled'),
      step('wait', { time: '10s' }, { writes: pick(1, 2, 3, 4, 6), turns: 0, then: 'killed' }),
      chance(0.5) && step('retain set'),
    ),
    ...maybe(0.6, step(pick(...wants))),
    ...maybe(often(0.7), step(chance(0.1) ? 'delete namespace' : ending)),
    ...maybe(0.7, step('wait', { time: '25h' }, chance(0.3) ? midway(writer) : 'handled')),
    ...maybe(0.2, step(pick(...wants))),
    ...aftermath(writer),
  ];
}

/** What may change the terms of a disk, or get around them. */
const twists = [
  ...['sync', 'sync', 'sweep', 'sweep', 'undo-window', 'undo-window', 'protect-claims', 'keep'],
  ...['paused', 'end all pauses', 'retain volume', 'delete volume', 'release', 'uninstall'],
  ...['apply old volume', 'replace old volume', 'wait'],
];

/** Claims are protected, their settings change, and somebody deletes them. */
function protectionPlot(writer: Writer) {
  const { pick, chance, step, maybe } = writer;
  const set = () => step('create set', { replicas: pick(1, 2, 2, 3) }, 'unseen');
  const isBornLate = chance(0.3);
  const ending = () =>
    step(pick('delete namespace', 'delete namespace', 'delete set', 'delete claim', 'tear down'));
  const twist = (probability: number) => maybe(probability, step(pick(...twists)));
  const on = isBornLate ? { on: pick('namespace', 'defaults'), ordinal: undefined } : {};
  return [
    !isBornLate && set(),
    ...maybe(0.4, step('undo-window', on, 'at once')),
    ...pick(
      [step('protect', {}, 'alone')],
      [step('protect-claims', { ...on, value: 'enabled' }, 'swept')],
      [step('protect-claims', { ...on, value: 'enabled' }, 'swept')],
      [step('protect-claims', on, 'at once'), step('sweep', {}, 'alone')],
      [step('keep', { value: 'enabled' }, 'swept')],
    ),
    isBornLate && set(),
    ...maybe(0.3, step('scale', { replicas: 1 })),
    ...twist(0.7),
    ...twist(0.3),
    ending(),
    ...twist(0.6),
    ...twist(0.3),
    ...aftermath(writer),
    ...maybe(0.3, step('create set'), ...twist(0.3), ending()),
  ];
}

/**
 * Actions drawn evenly seldom get a disk as far as its purge. So a history follows a plot, with each
 * stage left to chance. Another may run in a second namespace, and any actions are put in anywhere.
 */
export function historyOf(seed: number, without: string[] = []): History {
  const writer = writerOf(randomFrom(seed));
  const { pick, chance, below, step } = writer;
  const plot = () => pick(leftoverPlot, protectionPlot)(writer).filter(Boolean);
  const steps = plot();
  let at = 0;
  for (const other of chance(0.2) ? plot() : []) {
    at = Math.min(at + below(3), steps.length);
    steps.splice(at++, 0, { ...other, in: namespaces[1] });
  }
  for (let more = pick(0, 1, 2, 3, 5, 8); more > 0; more--) {
    const where = chance(0.1) && { in: namespaces[1] };
    steps.splice(1 + below(steps.length), 0, { ...step(pick(...anything)), ...where });
  }
  return {
    grace: pick('0s', '0s', '1h', '24h'),
    undoWindow: pick('1h', '7d', '7d', '30d'),
    cap: pick(1, 2, 25, 25),
    stalls: chance(0.1) || undefined,
    steps: steps.filter(({ action }) => !without.includes(action)),
  };
}

/** Drops steps and evens out paces for as long as the history still fails. */
export async function shrink(history: History, fails: (history: History) => Promise<boolean>) {
  function* simpler({ steps }: History) {
    for (let at = steps.length - 1; at >= 0; at--) yield steps.toSpliced(at, 1);
    for (const [at, step] of steps.entries()) {
      if (step.pace !== 'swept') yield steps.with(at, { ...step, pace: 'swept', seed: undefined });
    }
  }
  for (const steps of simpler(history)) {
    if (await fails({ ...history, steps })) return shrink({ ...history, steps }, fails);
  }
  return history;
}

export function describeStep({ action, choice, pace, in: namespace }: Step): string {
  const details = Object.entries({ ...choice, in: namespace })
    .filter(([, value]) => value !== undefined)
    .map(([key, value]) => ` ${key}=${value}`);
  const after =
    typeof pace === 'string'
      ? pace
      : `${pace.writes} writes and ${pace.turns} turns${pace.lagging ? `, ${pace.lagging} lags` : ''}${pace.then ? ', then workers are killed' : ''}`;
  return `${action}${details.join('')} (${after})`;
}
