import { second } from '../../../../events/duration.ts';
import { fieldManager } from '../../kubernetes/cluster.ts';
import { tryJson, valueAt } from '../../kubernetes/json.ts';
import type { KubeObject } from '../../kubernetes/objects.ts';
import { lastApplied, writersOf } from '../../kubernetes/writers.ts';
import type { RetentionPolicy } from './membership.ts';

/**
 * Whether someone has made a Retain their own that kubetender wrote at `since`, for the time being.
 * Putting Delete back would then cost claims that they believe to be safe.
 */
export function hasChosenRetain(
  set: KubeObject,
  field: keyof RetentionPolicy,
  since: string,
): boolean {
  const path = ['spec', 'persistentVolumeClaimRetentionPolicy', field];
  if (valueAt(set, ...path) !== 'Retain') return false;
  if (writersOf(set, ...path).some(({ manager }) => manager !== fieldManager)) return true;
  // A client-side apply sends no field that has its value already, so only its note shows it.
  const isRecent = writersOf(set, 'metadata', 'annotations', lastApplied).some(
    ({ manager, time = '' }) =>
      manager !== fieldManager && Date.parse(time) + second > Date.parse(since),
  );
  const applied = tryJson(set.metadata.annotations?.[lastApplied] ?? '');
  return isRecent && valueAt(applied, ...path) === 'Retain';
}
