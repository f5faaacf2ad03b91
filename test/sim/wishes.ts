import { claimProtection, isLive, PVC, type Api } from './api.ts';
import { claimsOf, isInRange, ordinalIn } from './controllers.ts';
import { claimPrefix, setName } from './scene.ts';

// What the user wants, as the manual puts it. Nothing here uses kubetender's code.

/** A set as it once was. `undefined` stands for "kubetender may know of no set". */
export type PastSet = { set; isOrphaned?: boolean; isUnrecorded?: boolean } | undefined;

export interface World {
  api: Api;
  /** The same cluster without kubetender. */
  alone: Api;
  /** Of the installed configuration. */
  defaults: Record<string, string>;
  /** Of each other configuration with which a command is running. */
  otherDefaults: Record<string, string>[];
  /** The namespaces in which the user has run `teardown`. */
  tornDown: Set<string>;
  /** By claim UID: each state of its set that kubetender may have been the last to see. */
  pasts: Map<string, PastSet[]>;
  /** By claim UID: the user's sets that have had it in range. */
  usedBy: Map<string, Births>;
  /** By claim UID: all sets that it has lived beside, those of a relabel too. */
  met: Map<string, Births>;
}

/** By UID: when each set was made. */
export type Births = Map<string, string>;

/** The world, seen from one namespace. */
export interface Moment extends World {
  namespace: string;
  /** The set as the user wrote it, whatever a teardown or a relabel is doing to it. */
  set?;
}

export const momentOf = (world: World, namespace: string): Moment => ({
  ...world,
  namespace,
  set: world.alone.get('StatefulSet', namespace, setName),
});

/** The moment under each configuration that is in use. */
export const underEach = (moment: Moment): Moment[] => [
  moment,
  ...moment.otherDefaults.map((defaults) => ({ ...moment, defaults })),
];

const teardownHold = 'state.kubetender.io/teardown-hold';

export const own = (object, key) => object?.metadata.annotations?.[`kubetender.io/${key}`];
export const ordinalOf = (claim) => ordinalIn(claim.metadata.name, claimPrefix);
export const setOf = ({ set }: Moment, claim) => (ordinalOf(claim) === undefined ? undefined : set);
export const rivalIn = ({ api, namespace }: Moment) => api.get('StatefulSet', namespace, 'main');
export const isHandMade = (claim) => ordinalOf(claim) > 1000;

export function settingOf({ api, namespace, defaults }: Moment, key: string, ...objects) {
  const chain = [...objects, api.get('Namespace', '', namespace)];
  return chain.map((object) => own(object, key)).find(Boolean) ?? defaults[key];
}

export const isOptedIn = (moment: Moment, set) =>
  Boolean(settingOf(moment, 'reconcile-claims', set) ?? settingOf(moment, 'collect-claims', set));

/** The living set, or else each that kubetender may have on record. */
export function setsOf(moment: Moment, claim): PastSet[] {
  const set = setOf(moment, claim);
  return set ? [{ set }] : (moment.pasts.get(claim.metadata.uid) ?? [undefined]);
}

export function isPaused(moment: Moment, ...objects) {
  const home = moment.api.get('Namespace', '', 'kubetender');
  return settingOf(moment, 'paused', home, ...objects) !== undefined;
}

/** `disabled` on the volume overrides every other `keep`. */
export const isKeptBy = (moment: Moment, claim, volume, set) =>
  own(volume, 'keep') !== 'disabled' && settingOf(moment, 'keep', volume, claim, set) === 'enabled';

/** The orders that the gate must read afresh before it removes a claim. */
export function ordersFor(moment: Moment, claim, volume): string[] {
  const isKept = setsOf(moment, claim).every((past) => isKeptBy(moment, claim, volume, past?.set));
  return [
    isPaused(moment, claim, volume, setOf(moment, claim)) && 'it is paused',
    isKept && 'it is marked keep',
  ].filter(Boolean);
}

/** Who asks for a claim of this name. */
export function usersOf(moment: Moment, claim): string[] {
  const { name } = claim.metadata;
  const user = (kind) => moment.api.get(kind, moment.namespace, 'user')?.spec;
  const podSpecs = {
    CronJob: user('CronJob')?.jobTemplate.spec.template.spec,
    Deployment: user('Deployment')?.template.spec,
    Pod: user('Pod'),
  };
  const sets = [moment.set, rivalIn(moment)].filter(isLive);
  return [
    ...Object.keys(podSpecs)
      .filter((kind) => podSpecs[kind] && claimsOf(podSpecs[kind]).includes(name))
      .map((kind) => `a ${kind} mounts it`),
    ...sets.filter((set) => isInRange(set, ordinalOf(claim))).map(() => 'its ordinal is in range'),
  ];
}

/** Why a claim is in use, or declared. Not even `collect` removes it. */
export function firmNeedsFor(moment: Moment, claim): string[] {
  const { api, namespace } = moment;
  const { name, annotations, labels, finalizers = [], ownerReferences = [] } = claim.metadata;
  const set = setOf(moment, claim);
  const autoscaler = api.get('HorizontalPodAutoscaler', namespace, 'user');
  const reach = isLive(set) &&
    autoscaler && { spec: { ...set.spec, replicas: autoscaler.spec.maxReplicas } };
  const clone = api.get(PVC, namespace, 'user');
  return [
    ...usersOf(moment, claim),
    isLive(set) && set.spec.replicas === 0 && 'its set is stopped at 0 replicas',
    isLive(set) && rivalIn(moment) && 'two sets could own it',
    reach && isInRange(reach, ordinalOf(claim)) && 'an autoscaler may bring its ordinal back',
    isLive(clone) && clone.spec.dataSource.name === name && 'a claim is cloned from it',
    annotations?.['helm.sh/resource-policy'] && 'Helm is told to keep it',
    labels?.['hub.jupyter.org/username'] && "it is a notebook user's",
    finalizers.some((one) => one !== claimProtection) && 'it has a finalizer',
    ownerReferences.some(({ kind }) => kind === 'Database') && 'it has another owner',
    set?.metadata.finalizers?.includes('orphan') &&
      'its set is being deleted with --cascade=orphan',
    isLive(set) && annotations?.[teardownHold] && 'a teardown of its set can still be cancelled',
  ].filter(Boolean);
}

function isOfEarlierSet(moment: Moment, claim) {
  const set = setOf(moment, claim);
  const { uid, creationTimestamp } = claim.metadata;
  return (
    isLive(set) &&
    creationTimestamp < set.metadata.creationTimestamp &&
    !moment.usedBy.get(uid)?.has(set.metadata.uid)
  );
}

/** Why the user still wants a claim. */
export function needsFor(moment: Moment, claim): string[] {
  const pasts = setsOf(moment, claim);
  const isScratch = pasts.some(
    (past) => settingOf(moment, 'collect-claims', past?.set) === 'when-unused',
  );
  return [
    ...firmNeedsFor(moment, claim),
    claim.metadata.labels?.['cnpg.io/cluster'] && "it has an operator's label",
    isHandMade(claim) && !isScratch && 'it is a backup made by hand',
    isOfEarlierSet(moment, claim) && 'its set came after it, and has never used it',
    pasts.every((past) => past?.isOrphaned) && 'its set was deleted with --cascade=orphan',
    pasts.every((past) => past?.set.metadata.ownerReferences) && "its set is an operator's",
  ].filter(Boolean);
}

export const isTornDown = (moment: Moment, set) =>
  moment.tornDown.has(moment.namespace) || settingOf(moment, 'teardown', set) !== undefined;

/** For each set that may count, whether a setting or a policy asks for the claim to go. */
export function consentsFor(moment: Moment, claim): boolean[] {
  const living = setOf(moment, claim);
  const moments = !living ? ['Deleted'] : isLive(living) ? ['Scaled'] : ['Deleted', 'Scaled'];
  return setsOf(moment, claim).map((past) => {
    const triggers = settingOf(moment, 'collect-claims', past?.set) ?? '';
    if (triggers === 'when-unused') return true;
    if (!past) return false;
    if (past.set.metadata.name !== setName) return triggers !== '';
    const policy = past.set.spec.persistentVolumeClaimRetentionPolicy;
    const isServed = isOptedIn(moment, past.set) || isTornDown(moment, past.set);
    return moments.some(
      (when) =>
        triggers.includes(`when-${when.toLowerCase()}`) ||
        (isServed && policy[`when${when}`] === 'Delete'),
    );
  });
}
