import { claim, pod, podSpec, settings, statefulSet, workload } from '../support/manifests.ts';
import { claimProtection, PV, PVC } from './api.ts';
import { commands } from './commands.ts';
import type { Random } from './random.ts';
import {
  anOrdinal,
  claimIn,
  claimName,
  create,
  patch,
  remove,
  setIn,
  setName,
  volumesIn,
  type Action,
  type Move,
  type Scene,
} from './scene.ts';
import { volumeActions } from './volume-actions.ts';

const backup = 20300131;

function objectAt(scene: Scene, { on, ordinal }) {
  return {
    cluster: () => scene.api.get('Namespace', '', 'kubetender'),
    namespace: () => scene.api.get('Namespace', '', scene.namespace),
    set: () => setIn(scene),
    claim: () => claimIn(scene, ordinal),
    volume: () => volumesIn(scene, ordinal)[0],
  }[on]();
}

function annotate(scene: Scene, place, values) {
  if (place.on === 'defaults') return { defaults: values };
  const metadata = { annotations: settings(values) };
  return patch(objectAt(scene, place), { metadata }, 'kubectl-annotate');
}

function placeAmong(random: Random, places: string[]) {
  const on = random.pick(...places);
  return { on, ordinal: on === 'claim' || on === 'volume' ? anOrdinal(random) : undefined };
}

const aPolicy = ({ pick }: Random) => pick('Retain', 'Delete');

/** An action that gives a setting one of some values, on one of some objects. */
function setting(weight: number, key: string, places: string[], values: unknown[]): Action {
  return {
    weight,
    choose(random) {
      const { on, ordinal } = placeAmong(random, places);
      const value = random.pick(...values);
      const isAllowed = on !== 'defaults' || value !== 'when-unused';
      return { on: isAllowed ? on : 'namespace', ordinal, value };
    },
    moves: (choice, scene) => [annotate(scene, choice, { [key]: choice.value })],
  };
}

const mounting = (ordinal) => podSpec({ claims: [claimName(ordinal)], restartPolicy: 'Never' });

/** What can want a claim without being its set's pod. */
const users = {
  CronJob: (namespace, ordinal) => ({
    apiVersion: 'batch/v1',
    kind: 'CronJob',
    metadata: { name: 'user', namespace },
    spec: {
      schedule: '0 0 29 2 *',
      jobTemplate: { spec: { template: { spec: mounting(ordinal) } } },
    },
  }),
  Deployment: (namespace, ordinal) =>
    workload('Deployment', namespace, 'user', {
      replicas: 0,
      pod: { claims: [claimName(ordinal)] },
    }),
  Pod: (namespace, ordinal) => pod(namespace, 'user', { claims: [claimName(ordinal)] }),
  HorizontalPodAutoscaler: (namespace, ordinal) => ({
    apiVersion: 'autoscaling/v2',
    kind: 'HorizontalPodAutoscaler',
    metadata: { name: 'user', namespace },
    spec: {
      scaleTargetRef: { apiVersion: 'apps/v1', kind: 'StatefulSet', name: setName },
      maxReplicas: ordinal + 1,
    },
  }),
  [PVC]: (namespace, ordinal) =>
    claim(namespace, 'user', { spec: { dataSource: { kind: PVC, name: claimName(ordinal) } } }),
  // Its claims have the same names as the first set's.
  StatefulSet: (namespace, ordinal) =>
    statefulSet(namespace, 'main', { templates: ['data-pg'], replicas: ordinal }),
};

const operator = { apiVersion: 'example.com/v1', kind: 'Database', name: 'pg', uid: 'database' };

/** What other tools put on a claim that they want to stay. */
const marks = {
  helm: () => ({ annotations: { 'helm.sh/resource-policy': 'keep' } }),
  label: () => ({ labels: { 'cnpg.io/cluster': 'pg' } }),
  jupyter: () => ({ labels: { 'hub.jupyter.org/username': 'student' } }),
  finalizer: () => ({ finalizers: [claimProtection, 'example.com/backup'] }),
  owner: ({ ownerReferences = [] }) => ({
    ownerReferences: [...ownerReferences.filter(({ uid }) => uid !== operator.uid), operator],
  }),
};

const optIn = ['namespace', 'namespace', 'namespace', 'set', 'defaults'];
const onAndOff = [...Array(6).fill('enabled'), 'disabled', null];

/** All that the user can do. To add to it, add a row; `wishes.ts` says what it means for a disk. */
export const actions: Record<string, Action> = {
  'create set': {
    weight: 6,
    choose: (random) => ({
      replicas: random.pick(0, 1, 2, 2, 3, 3, 3),
      whenDeleted: aPolicy(random),
      whenScaled: random.pick('Retain', 'Retain', 'Delete'),
      byOperator: random.chance(0.05) || undefined,
    }),
    moves({ byOperator, ...options }, scene) {
      const set = statefulSet(scene.namespace, setName, options);
      if (byOperator) set.metadata.ownerReferences = [{ ...operator, controller: true }];
      const home = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: scene.namespace } };
      return scene.api.get('Namespace', '', scene.namespace)
        ? [create(scene, set)]
        : [{ create: home }, { create: set }];
    },
  },
  scale: {
    weight: 10,
    choose: ({ pick }) => ({ replicas: pick(0, 1, 1, 1, 2, 3) }),
    moves: (spec, scene) => [
      (!scene.isStopping || spec.replicas > 0) && patch(setIn(scene), { spec }),
    ],
  },
  'start ordinals at': {
    weight: 1,
    choose: ({ below }) => ({ start: below(3) }),
    moves: (ordinals, scene) => [patch(setIn(scene), { spec: { ordinals } })],
  },
  'switch policy': {
    weight: 7,
    choose: ({ pick }) => ({ of: pick('whenDeleted', 'whenDeleted', 'whenScaled') }),
    moves({ of }, scene) {
      const set = setIn(scene);
      const isRetain = set?.spec.persistentVolumeClaimRetentionPolicy[of] === 'Retain';
      const policy = { [of]: isRetain ? 'Delete' : 'Retain' };
      return [patch(set, { spec: { persistentVolumeClaimRetentionPolicy: policy } })];
    },
  },
  'delete set': {
    weight: 7,
    choose: ({ pick }) => ({ cascade: pick('Background', 'Background', 'Foreground', 'Orphan') }),
    moves: ({ cascade }, scene) => [remove(setIn(scene), cascade)],
  },
  'delete pod': {
    weight: 2,
    choose: (random) => ({ ordinal: anOrdinal(random) }),
    moves: ({ ordinal }, { api, namespace }) => [
      remove(api.get('Pod', namespace, `${setName}-${ordinal}`)),
    ],
  },
  'delete claim': {
    weight: 2,
    choose: (random) => ({ ordinal: anOrdinal(random) }),
    moves: ({ ordinal }, scene) => [remove(claimIn(scene, ordinal))],
  },
  'delete namespace': {
    weight: 2,
    choose: () => ({}),
    moves: (_, { api, namespace }) => [remove(api.get('Namespace', '', namespace))],
  },
  'make a backup claim': {
    weight: 1,
    choose: ({ chance }) => ({ storageClassName: chance(0.15) ? 'missing' : undefined }),
    moves: ({ storageClassName }, scene) => [
      create(
        scene,
        claim(
          scene.namespace,
          claimName(backup),
          storageClassName && { spec: { storageClassName } },
        ),
      ),
    ],
  },
  'add user': {
    weight: 5,
    choose: (random) => ({
      kind: random.pick('CronJob', ...Object.keys(users)),
      ordinal: anOrdinal(random),
    }),
    moves: ({ kind, ordinal }, scene) => [create(scene, users[kind](scene.namespace, ordinal))],
  },
  'remove users': {
    weight: 1,
    choose: () => ({}),
    moves: (_, { api, namespace }) =>
      Object.keys(users).map((kind) =>
        remove(api.get(kind, namespace, kind === 'StatefulSet' ? 'main' : 'user')),
      ),
  },
  'mark claim': {
    weight: 3,
    choose: (random) => ({
      mark: random.pick('helm', ...Object.keys(marks)),
      ordinal: anOrdinal(random),
    }),
    moves({ mark, ordinal }, scene) {
      const one = claimIn(scene, ordinal);
      return [one && patch(one, { metadata: marks[mark](one.metadata) })];
    },
  },
  'retain set': {
    weight: 1,
    choose: () => ({}),
    moves(_, scene) {
      const policy = { whenDeleted: 'Retain', whenScaled: 'Retain' };
      return [patch(setIn(scene), { spec: { persistentVolumeClaimRetentionPolicy: policy } })];
    },
  },
  ...volumeActions,
  sync: {
    weight: 4,
    choose: (random) => placeAmong(random, ['namespace', 'namespace', 'set', 'claim', 'volume']),
    moves(choice, scene) {
      const object = objectAt(scene, choice);
      const keys = ['protect-claims', 'keep', 'undo-window', 'paused'];
      const annotations = settings(Object.fromEntries(keys.map((key) => [key, null])));
      return [patch(object, { metadata: { annotations } }, 'kubectl-client-side-apply')];
    },
  },
  'reconcile-claims': setting(2, 'reconcile-claims', optIn, [
    ...['enabled', 'enabled', 'enabled', 'guarded', 'guarded', 'guarded', null],
  ]),
  'collect-claims': setting(2, 'collect-claims', optIn, [
    ...['when-deleted', 'when-scaled', 'when-unused', null],
    ...Array(4).fill('when-deleted,when-scaled'),
  ]),
  'protect-claims': setting(2, 'protect-claims', [...optIn, 'claim'], onAndOff),
  keep: setting(4, 'keep', ['namespace', 'set', 'claim', 'volume', 'volume'], onAndOff),
  paused: setting(
    4,
    'paused',
    ['cluster', 'cluster', 'namespace', 'namespace', 'set', 'claim', 'volume'],
    [...Array(6).fill('enabled'), null],
  ),
  'end all pauses': {
    weight: 3,
    choose: () => ({}),
    moves: (_, { api }) =>
      ['Namespace', 'StatefulSet', PVC, PV]
        .flatMap((kind) => api.all(kind))
        .filter(({ metadata }) => metadata.annotations?.['kubetender.io/paused'])
        .map((object) => patch(object, { metadata: { annotations: settings({ paused: null }) } })),
  },
  'undo-window': setting(
    4,
    'undo-window',
    [...optIn, 'defaults', 'claim', 'volume'],
    ['30d', '30d', '30d', '1h', null],
  ),
  teardown: setting(4, 'teardown', ['set', 'set', 'set', 'namespace'], ['now', 'now', 'now', null]),
  ...commands,
  wait: {
    weight: 9,
    choose: ({ pick }) => ({ time: pick('10s', '10s', '2h', '25h', '25h', '8d') }),
    moves: ({ time }) => [{ wait: time }],
  },
};

export const movesOf = ({ action, choice }, scene: Scene): Move[] =>
  actions[action].moves(choice, scene).filter(Boolean);
