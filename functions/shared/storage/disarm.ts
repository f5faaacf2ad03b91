import type { Config } from '../../../events/config/config.ts';
import { settingPrefix } from '../../../events/names.ts';
import { annotateCommand } from '../chores/findings.ts';
import {
  is,
  refOf,
  type KubeObject,
  type Manifest,
  type StatefulSet,
} from '../kubernetes/objects.ts';
import { setMetadata } from '../kubernetes/writes.ts';
import { effective, sourcesOf } from '../settings/effective.ts';
import { retentionOf } from './claim/membership.ts';

// What is made again from a copy or a journal is nobody's word: it may say what its owner has
// changed since. Unless it is known to be the last that was said, what could cost a disk is switched off.

const policyFields = ['whenDeleted', 'whenScaled'] as const;

export interface Disarming {
  /** The fields of a set's policy that become Retain, for no pause stops Kubernetes. */
  retained: (typeof policyFields)[number][];
  /** The settings that a pause keeps from acting, as `key=value`. */
  doubted: string[];
}

export function deletingFieldsOf(object: KubeObject): Disarming['retained'] {
  return is('StatefulSet', object)
    ? policyFields.filter((field) => retentionOf(object)[field] === 'Delete')
    : [];
}

/** The settings that would remove an object or its claims. Inherited ones too, for it may have had an opt-out. */
export function removalsOf(
  object: KubeObject,
  namespace: KubeObject | undefined,
  config: Config,
): string[] {
  const sources = is('Namespace', object)
    ? sourcesOf(undefined, object, config)
    : sourcesOf(object, namespace, config);
  const [teardown, collect] = [
    effective('teardown', sources),
    effective('collect-claims', sources),
  ];
  const collects = ['Namespace', 'StatefulSet'].includes(object.kind) && collect.value.length > 0;
  const removals = [
    ...(teardown.value.when === 'never' ? [] : [teardown]),
    ...(collects ? [collect] : []),
  ];
  return removals.map(({ key, text = '' }) => `${key}=${text}`);
}

export function disarm(draft: Pick<Manifest, 'metadata'>, { retained, doubted }: Disarming): void {
  const policy = (draft as StatefulSet).spec?.persistentVolumeClaimRetentionPolicy ?? {};
  for (const field of retained) policy[field] = 'Retain';
  if (doubted.length > 0) setMetadata(draft, 'annotations', `${settingPrefix}paused`, 'enabled');
}

/** Follows the sentence that names the object. Empty unless it is paused. */
export function pauseRemark(object: KubeObject | Manifest, doubted: string[]): string {
  if (doubted.length === 0) return '';
  const resume = annotateCommand(refOf(object), 'paused').join(' ');
  return ` It comes back paused, for ${doubted.join(' and ')} may be out of date, and could cost a disk. Once you have checked its settings: ${resume}`;
}
