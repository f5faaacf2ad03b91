import { isDeepStrictEqual } from 'node:util';
import type { Saved } from '../../../../../functions/shared/copies/entry.ts';
import { releaseOf } from '../../../../../functions/shared/copies/helm.ts';
import { kindIdOf } from '../../../../../functions/shared/kubernetes/served.ts';
import { groupBy } from '../../../../../functions/shared/kubernetes/group-by.ts';
import { valueAt } from '../../../../../functions/shared/kubernetes/json.ts';
import { is } from '../../../../../functions/shared/kubernetes/objects.ts';
import { retentionOf } from '../../../../../functions/shared/storage/claim/membership.ts';
import { installationOf, isUninstalled } from '../../helm.ts';
import { goneIn, isFresh, type Choices, type Gone } from './gone.ts';
import { isMadeAgain, isRbac, isToken, keyOfObject, runsOnce } from './kinds.ts';
import { sizeOf } from './manifest.ts';
import { isSelected } from './only.ts';
import type { Source } from './source.ts';

// Which objects come back. It is pure.

export const reasonsToLeave = {
  once: 'it runs once; --only runs it again',
  token: 'its token is void; --only has a new one issued',
  rbac: 'it may have been revoked; --only brings it back',
  scaler: 'it could shrink its target, whose PVCs may then go; --only brings it back',
  earlier: 'it was deleted before the namespace was; --only brings it back',
  reinstalled: 'its release has been installed again',
  clusterScoped: 'a restore makes only namespaced objects',
};

type ReasonToLeave = keyof typeof reasonsToLeave;

export interface Chosen {
  /** By key: the objects that exist. */
  live: Map<string, Saved>;
  /** For each name, the object that would have it again, whether or not the name is taken. */
  wanted: Gone[];
  /** All that have gone, for the owners among them. */
  all: Gone[];
  left: { object: Saved; why: ReasonToLeave }[];
  /** Secrets that exist, with another value than they had. */
  changed: { old: Gone; live: Saved }[];
  notes: string[];
}

export const haveSameValue = (one: Saved, other: Saved): boolean =>
  isDeepStrictEqual(one.data ?? {}, other.data ?? {});

export const isPassword = (object: Saved): boolean =>
  is('Secret', object) && !releaseOf(object) && !isToken(object);

/** `current` is the object that has the name, or is to get it. */
function otherValues(current: Saved | undefined, namesakes: Gone[]): string[] {
  const others = namesakes.filter(
    ({ object }, index) =>
      isPassword(object) &&
      !(current && haveSameValue(object, current)) &&
      namesakes.findIndex((one) => haveSameValue(one.object, object)) === index,
  );
  return others.map(
    ({ object: { metadata }, deletedAt = 'its namespace went' }) =>
      `Secret ${metadata.name} has also had another value, until ${deletedAt}. To take that one: --uid ${metadata.uid}`,
  );
}

/** Of each release, the revisions of one installation: the one that lives, else the likeliest. */
function ofOtherInstallations(gone: Gone[], live: Saved[]): Set<Gone> {
  const living = groupBy(live.filter(releaseOf), releaseOf);
  const releases = groupBy(
    gone.filter(({ object }) => releaseOf(object)),
    ({ object }) => releaseOf(object),
  );
  return new Set(
    [...releases].flatMap(([release, revisions]) => {
      const model = living.get(release)?.[0] ?? revisions[0]?.object;
      const installation = model && installationOf(model);
      return revisions.filter(({ object }) => installationOf(object) !== installation);
    }),
  );
}

function mayHaveBeenRevoked({ object, isFormer }: Gone, source: Source): boolean {
  return isRbac(object) && !(isFormer && isFresh(source));
}

function isAutoscalerOf(scaler: Saved, { kind, metadata }: Saved): boolean {
  const target = (field: string): unknown => valueAt(scaler, 'spec', 'scaleTargetRef', field);
  return kind === target('kind') && metadata.name === target('name');
}

/** Whether it is an autoscaler of something that may lose PVCs as it shrinks, and may have outgrown it. */
function couldScaleAway(entry: Gone, { living }: Source, gone: Gone[]): boolean {
  const { object } = entry;
  if (!valueAt(object, 'spec', 'scaleTargetRef')) return false;
  const field = (...path: string[]): unknown => valueAt(object, 'spec', ...path);
  const isTarget = (target: Saved): boolean => isAutoscalerOf(object, target);
  // Within its range, an autoscaler keeps a set's PVCs from collection. A stopped set's size is not known.
  const isAtRisk = (target: Saved): boolean =>
    is('StatefulSet', target)
      ? retentionOf(target).whenScaled === 'Delete' ||
        (sizeOf(target) || Infinity) > Number(field('maxReplicas') ?? field('maxReplicaCount'))
      : !is('Deployment', target);
  const returning = gone.find((one) => isTarget(one.object));
  const haveGoneAsOne = !entry.deletedAt && !returning?.deletedAt;
  const target = living.find(isTarget) ?? (haveGoneAsOne ? undefined : returning?.object);
  return target !== undefined && isAtRisk(target);
}

function whyLeft(
  entry: Gone,
  source: Source,
  { only, uids }: Choices,
  gone: Gone[],
): ReasonToLeave | undefined {
  const { object, isFormer, deletedAt } = entry;
  if (source.served.byId.get(kindIdOf(object))?.namespaced === false) return 'clusterScoped';
  if (only.length > 0 || uids.includes(object.metadata.uid)) return undefined;
  return isFormer && deletedAt ? 'earlier' : whyKindIsLeft(entry, source, gone);
}

function whyKindIsLeft(entry: Gone, source: Source, gone: Gone[]): ReasonToLeave | undefined {
  if (runsOnce(entry)) return 'once';
  if (isToken(entry.object)) return 'token';
  if (couldScaleAway(entry, source, gone)) return 'scaler';
  return mayHaveBeenRevoked(entry, source) ? 'rbac' : undefined;
}

/** The one asked for by its UID, else the likeliest that no restore has set aside. */
function chooseAmong(
  namesakes: Gone[],
  setAside: Set<string>,
  { uids }: Choices,
): Gone | undefined {
  return (
    namesakes.find(({ object }) => uids.includes(object.metadata.uid)) ??
    namesakes.find(({ object }) => !setAside.has(object.metadata.uid))
  );
}

/** A disk may outlast its password, as under `helm uninstall`, so it does not matter when that went. */
function hasOtherValue({ object }: Gone, existing: Saved): boolean {
  return isPassword(object) && !haveSameValue(object, existing);
}

function keptHistories(live: Saved[]): string[] {
  return live
    .filter((object) => releaseOf(object) && isUninstalled(object))
    .map(
      (object) =>
        `Helm has kept the history of ${releaseOf(object) ?? ''}, and takes it for uninstalled until you run "helm rollback".`,
    );
}

export function chooseObjects(source: Source, choices: Choices): Chosen {
  const live = new Map(source.living.map((object) => [keyOfObject(object), object]));
  const all = goneIn(source, choices);
  const selected = all.filter(
    ({ object }) => isSelected(choices.only, object) && !isMadeAgain(object),
  );
  const foreign = ofOtherInstallations(selected, source.living);
  const left: Chosen['left'] = [...foreign].map(({ object }) => ({ object, why: 'reinstalled' }));
  const notes = keptHistories(source.living);
  const chosen: Chosen = { live, all, left, notes, wanted: [], changed: [] };
  const own = selected.filter((one) => !foreign.has(one));
  const setAside = new Set([source.own, source.former].flatMap((copy) => copy?.setAside ?? []));
  for (const [key, namesakes] of groupBy(own, ({ object }) => keyOfObject(object))) {
    const [entry, existing] = [chooseAmong(namesakes, setAside, choices), live.get(key)];
    if (!entry) {
      notes.push(...otherValues(existing, namesakes));
      continue;
    }
    const why = whyLeft(entry, source, choices, all);
    if (existing && hasOtherValue(entry, existing))
      chosen.changed.push({ old: entry, live: existing });
    else if (why) {
      if (!existing) left.push({ object: entry.object, why });
      continue;
    }
    chosen.wanted.push(entry);
    notes.push(...otherValues(entry.object, namesakes));
  }
  return chosen;
}
