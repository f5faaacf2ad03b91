import type { Config } from '../../../../../events/config/config.ts';
import { settingPrefix } from '../../../../../events/names.ts';
import { annotateCommand } from '../../../../../functions/shared/chores/findings.ts';
import type { Saved } from '../../../../../functions/shared/copies/entry.ts';
import {
  describe,
  is,
  refOf,
  type Manifest,
  type OwnerReference,
  type StatefulSet,
} from '../../../../../functions/shared/kubernetes/objects.ts';
import { setMetadata } from '../../../../../functions/shared/kubernetes/writes.ts';
import { effective, sourcesOf } from '../../../../../functions/shared/settings/effective.ts';
import { membershipsAmong } from '../../../../../functions/shared/storage/claim/membership.ts';
import { wordsAgainst } from '../../../../../functions/shared/storage/terms.ts';
import type { Restorable } from '../choose.ts';
import { keyOfObject } from './kinds.ts';
import type { Gone } from './objects.ts';
import type { Source } from './source.ts';

// A copy is nobody's word: it may say what its owner has changed since. So what could cost a disk comes
// back switched off, unless it is known to be the last that was said. It is pure.

const policyFields = ['whenDeleted', 'whenScaled'] as const;

export interface Precaution {
  object: Saved;
  /** The fields of a set's policy that become Retain, for no pause stops Kubernetes. */
  retained: (typeof policyFields)[number][];
  /** The settings that a pause keeps from acting. */
  doubted: string[];
  /** The owners that a claim does not get back, for it would go with them. */
  disowned: OwnerReference[];
}

interface Evidence {
  source: Source;
  all: Gone[];
  restorable: Restorable;
  config: Config;
}

/** Whether it is as it was when it went, and nothing is known to have had its name since. */
function isLastWord(object: Saved, { source, all }: Evidence): boolean {
  const { own, former, others } = source;
  const isFormerLast =
    !own && others.every((one) => one.createdAt < (former?.summary.createdAt ?? ''));
  if (is('Namespace', object)) return isFormerLast && !!former?.summary.isExact;
  const [key, { uid, creationTimestamp = '' }] = [keyOfObject(object), object.metadata];
  return all
    .filter((entry) => keyOfObject(entry.object) === key)
    .every(({ object: { metadata }, isExact, isFormer }) =>
      metadata.uid === uid
        ? isExact && (isFormerLast || !isFormer)
        : (metadata.creationTimestamp ?? '') < creationTimestamp,
    );
}

/** Tells the names of the claims that an object's settings reach. */
function claimsOf(object: Saved): (name: string) => boolean {
  if (!is('StatefulSet', object)) return () => is('Namespace', object);
  const membershipsOf = membershipsAmong([object]);
  return (name) => membershipsOf(name).length > 0;
}

/** Inherited ones too, for the copy may lack an opt-out. */
function removalsOf(object: Saved, { source, config }: Evidence): string[] {
  const isNamespace = is('Namespace', object);
  const sources = isNamespace
    ? sourcesOf(undefined, object, config)
    : sourcesOf(object, (source.own ?? source.former)?.namespace, config);
  const [teardown, collect] = [
    effective('teardown', sources),
    effective('collect-claims', sources),
  ];
  const collects = (isNamespace || is('StatefulSet', object)) && collect.value.length > 0;
  return [
    ...(teardown.value.when === 'never' ? [] : [teardown]),
    ...(collects ? [collect] : []),
  ].map(({ key, text = '' }) => `${key}=${text}`);
}

function deletingFields({ spec }: StatefulSet): Precaution['retained'] {
  const policy = spec?.persistentVolumeClaimRetentionPolicy;
  return policyFields.filter((field) => policy?.[field] === 'Delete');
}

/** Kubernetes and kubetender set a claim's other owners themselves, by its set's policy. */
export function ownersInCopy(saved: Saved): OwnerReference[] {
  const isClaim = is('PersistentVolumeClaim', saved);
  return (saved.metadata.ownerReferences ?? []).filter(
    ({ kind }) => !isClaim || !['StatefulSet', 'Pod', 'Namespace'].includes(kind),
  );
}

/** `manifest` is what would be made of `object`. */
export function precautionFor(object: Saved, manifest: Manifest, evidence: Evidence): Precaution {
  const { claims, records, listed } = evidence.restorable;
  const toMake = { ...object, metadata: { ...object.metadata, ...manifest.metadata } };
  const isLast = isLastWord(object, evidence);
  const isOwn = claimsOf(object);
  // A claim that lives has had a life of which no copy knows.
  const isPolicyLast = isLast && ![...claims.keys()].some(isOwn);
  const speaksForDisks = is('StatefulSet', object) || is('Namespace', object);
  const promised = [
    ...records.filter(({ claim }) => isOwn(claim.name)),
    ...(listed && speaksForDisks && !isLast ? [listed] : []),
  ];
  return {
    object,
    retained: is('StatefulSet', object) && !isPolicyLast ? deletingFields(object) : [],
    doubted: [...(isLast ? [] : removalsOf(toMake, evidence)), ...wordsAgainst(toMake, promised)],
    disowned: is('PersistentVolumeClaim', object) && !isLast ? ownersInCopy(object) : [],
  };
}

export function takePrecaution(draft: Manifest, { retained, doubted }: Precaution): void {
  const policy = (draft as StatefulSet).spec?.persistentVolumeClaimRetentionPolicy ?? {};
  for (const field of retained) policy[field] = 'Retain';
  if (doubted.length > 0) setMetadata(draft, 'annotations', `${settingPrefix}paused`, 'enabled');
}

export function precautionWords({ object, retained, doubted, disowned }: Precaution): string[] {
  const start = `${describe(object)} may have been changed after its copy`;
  const policy = retained.map((field) => `${field}: Retain`).join(' and ');
  const resume = annotateCommand(refOf(object), 'paused').join(' ');
  return [
    retained.length > 0 && `${start}, so it gets ${policy} in place of Delete.`,
    disowned.length > 0 &&
      `${start}, so ${disowned.map(({ kind, name }) => `${kind} ${name}`).join(' and ')} will not own it.`,
    doubted.length > 0 &&
      `${start}, so it comes back paused: ${doubted.join(' and ')} could cost a disk. Once you have checked its settings${is('StatefulSet', object) ? ' and its size' : ''}: ${resume}`,
  ].filter((words) => words !== false);
}
