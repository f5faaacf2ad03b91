import { isLive, PV, PVC, type Api } from './api.ts';
import type { Random } from './random.ts';

/** Both have a set of the same name, so that a mix-up of namespaces shows. */
export const namespaces = ['shop', 'lab'];
export const setName = 'pg-main';
export const claimPrefix = `data-${setName}`;
export const claimName = (ordinal) => `${claimPrefix}-${ordinal}`;

/** What the user sees before acting. */
export interface Scene {
  api: Api;
  namespace: string;
  /** Whether a teardown has scaled the set down, so that scaling it to 0 would not show. */
  isStopping?: boolean;
}

/** How a command's run differs from the installed functions'. */
export interface Handicap {
  /** How far the machine's clock is from the API server's, as `8d` or `-8d`. */
  skew?: string;
  /** A kind that it may not read. */
  refused?: string;
  /** A configuration that opts nothing in: the built-in one, or one with a short window. */
  config?: 'none' | 'short';
}

/** One thing that the user does. `by` is the field manager, which says what kubectl was asked. */
export type Move =
  | { create: object }
  | { patch: object; with: object; by?: string }
  | { delete: object; cascade?: string }
  | { wait: string }
  | { defaults: object }
  | { install: true }
  | ({ run: string; request: object } & Handicap);

export interface Action {
  /** How often it is chosen, against the others. */
  weight: number;
  choose(random: Random): object;
  /** Nothing, if it cannot be done in this scene. */
  moves(choice, scene: Scene): (Move | undefined | false)[];
}

export const setIn = ({ api, namespace }: Scene) => api.get('StatefulSet', namespace, setName);
export const claimIn = ({ api, namespace }: Scene, ordinal) =>
  api.get(PVC, namespace, claimName(ordinal));

/** In the order of their names. */
export const volumesIn = ({ api, namespace }: Scene, ordinal) =>
  api
    .all(PV)
    .filter(({ spec }) => spec.claimRef?.namespace === namespace)
    .filter(({ spec }) => spec.claimRef.name === claimName(ordinal));

/** The first volume that had this claim, and no longer has. */
export const formerVolumeIn = (scene: Scene, ordinal) =>
  volumesIn(scene, ordinal).find(
    ({ spec }) => !spec.claimRef.uid || spec.claimRef.uid !== claimIn(scene, ordinal)?.metadata.uid,
  );

/** Without UID and resourceVersion, as kubectl names an object. */
const named = ({ kind, metadata: { namespace, name } }) => ({
  kind,
  metadata: { namespace, name },
});
export const patch = (object, body, by = 'kubectl-patch') =>
  isLive(object) && { patch: named(object), with: body, by };
export const remove = (object, cascade?) => isLive(object) && { delete: named(object), cascade };

export function create({ api, namespace }: Scene, object) {
  const isFree = !api.get(object.kind, namespace, object.metadata.name);
  return isFree && isLive(api.get('Namespace', '', namespace)) && { create: object };
}

export const anOrdinal = ({ pick }: Random) => pick(0, 1, 1, 1, 1, 2, 2);
