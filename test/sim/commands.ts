import { isLive, PV, PVC } from './api.ts';
import type { Random } from './random.ts';
import {
  anOrdinal,
  claimIn,
  claimName,
  formerVolumeIn,
  setIn,
  setName,
  type Action,
  type Handicap,
  type Scene,
} from './scene.ts';

const refusable = [PV, PV, PV, PVC, 'Namespace', 'StatefulSet', 'Pod', 'CronJob', 'ConfigMap'];

function aHandicap({ pick, chance }: Random, probability: number): Handicap {
  if (!chance(probability)) return {};
  return pick<Handicap>(
    { skew: pick('8d', '40d', '-8d') },
    { refused: pick(...refusable, 'ValidatingAdmissionPolicy') },
    { config: pick('none', 'short') },
  );
}

/** A command of `product.ts`, now and then under a handicap. */
function command(
  run: string,
  weight: number,
  choose: (random: Random) => object,
  requestOf: (choice, scene: Scene) => object | false | undefined,
  handicapped = 0.25,
): Action {
  return {
    weight,
    choose: (random) => ({ ...choose(random), ...aHandicap(random, handicapped) }),
    moves({ skew, refused, config, ...choice }, scene) {
      const request = requestOf(choice, scene);
      return [request && { run, request: { ...request, refused }, skew, refused, config }];
    },
  };
}

const nothing = () => ({});
const homeIn = ({ api, namespace }: Scene) => api.get('Namespace', '', namespace);

/** Every command that writes to a claim, a volume or a set. */
export const commands: Record<string, Action> = {
  protect: command(
    'protect',
    2,
    nothing,
    (_, scene) => isLive(homeIn(scene)) && { namespace: scene.namespace },
  ),
  sweep: command(
    'sweep',
    6,
    ({ chance }) => ({ everywhere: chance(0.5) || undefined }),
    ({ everywhere }, scene) => (everywhere ? {} : homeIn(scene) && { namespace: scene.namespace }),
    0.8,
  ),
  relabel: command(
    'relabel',
    2,
    ({ pick }) => ({ track: pick('blue', 'green') }),
    ({ track }, scene) => isLive(setIn(scene)) && { set: setIn(scene), track },
    0,
  ),
  resize: command(
    'resize',
    3,
    ({ pick }) => ({ size: pick('2Gi', '2Gi', '3Gi') }),
    ({ size }, scene) => isLive(setIn(scene)) && { set: setIn(scene), size },
    0,
  ),
  restore: command(
    'restore',
    5,
    (random) => ({
      ordinal: anOrdinal(random),
      how: random.pick('plainly', 'replace', 'replace', 'as'),
    }),
    ({ ordinal, how }, scene) => {
      const { name: volume, uid } = formerVolumeIn(scene, ordinal)?.metadata ?? {};
      const flags = { replace: { replace: true }, as: { as: `old-${uid}` } }[how];
      return volume && { namespace: scene.namespace, name: claimName(ordinal), volume, ...flags };
    },
    0.1,
  ),
  'restore all': command(
    'restoreAll',
    2,
    ({ chance }) => ({ replace: chance(0.3) || undefined }),
    ({ replace }, scene) =>
      [0, 1, 2].some((ordinal) => formerVolumeIn(scene, ordinal)) && {
        namespace: scene.namespace,
        replace,
      },
    0.1,
  ),
  collect: command(
    'collect',
    2,
    (random) => ({ ordinal: anOrdinal(random), purgeRetained: random.chance(0.2) || undefined }),
    ({ ordinal, purgeRetained }, scene) => {
      const object = claimIn(scene, ordinal) ?? formerVolumeIn(scene, ordinal);
      const { namespace = '', name } = object?.metadata ?? {};
      const ref = { kind: object?.kind, namespace, name };
      return object && { namespace: scene.namespace, object: ref, purgeRetained };
    },
  ),
  release: command('release', 2, nothing, (_, { namespace }) => ({ namespace })),
  'tear down': command(
    'teardown',
    3,
    ({ pick }) => ({ kind: pick('StatefulSet', 'StatefulSet', 'Namespace') }),
    ({ kind }, scene) => {
      const { namespace } = scene;
      const isSet = kind === 'StatefulSet';
      const { uid } = (isSet ? setIn(scene) : homeIn(scene))?.metadata ?? {};
      const key = isSet
        ? { kind, namespace, name: setName }
        : { kind, namespace: '', name: namespace };
      return uid && { namespace, key, uid };
    },
    0.4,
  ),
  uninstall: command(
    'uninstall',
    1,
    ({ chance }) => ({ purge: chance(0.3) || undefined }),
    ({ purge }) => ({ purge }),
  ),
  install: { weight: 1, choose: nothing, moves: () => [{ install: true }] },
};
