import type { Config } from '../../../events/config/config.ts';
import type { KubeObject, Volume } from '../kubernetes/objects.ts';
import { annotationsOf, effective, sourcesOf } from '../settings/effective.ts';
import type { VolumeRecord } from './volume/record.ts';

// How long a quarantined volume is kept. What its namespace asks for is copied into its record,
// which outlives the namespace.

/** The record with the namespace's `keep`, and with its `undo-window` if that is longer. */
export function withTermsOf(namespace: KubeObject | undefined, record: VolumeRecord): VolumeRecord {
  if (!namespace) return record;
  const sources = [annotationsOf(namespace, 'namespace')];
  const { uid } = namespace.metadata;
  const window = effective('undo-window', sources);
  const other = record.keptBy === uid ? undefined : record.keptBy;
  // A window that cannot be read is for ever.
  const keeps = effective('keep', sources).value === 'enabled' || window.invalid;
  return {
    ...record,
    undoWindow: Math.max(record.undoWindow, window.source && !window.invalid ? window.value : 0),
    keptBy: other ?? (keeps ? uid : undefined),
  };
}

/** The volume's own annotation has the last word. */
export function isKept(
  volume: Volume,
  record: VolumeRecord,
  namespace: KubeObject | undefined,
  config: Config,
): boolean {
  const { value, source } = effective('keep', sourcesOf(volume, namespace, config));
  if (value === 'enabled') return true;
  return source?.level !== 'object' && withTermsOf(namespace, record).keptBy !== undefined;
}

/**
 * The window counts from when the data was last within anyone's reach. The namespace can lengthen
 * what was promised at quarantine; only an annotation on the volume can shorten it.
 */
export function purgeTimeOf(
  volume: Volume,
  record: VolumeRecord,
  namespace: KubeObject | undefined,
  config: Config,
): Date | undefined {
  const { value, source, invalid } = effective('undo-window', sourcesOf(volume, namespace, config));
  if (invalid) return undefined;
  const window = source?.level === 'object' ? value : withTermsOf(namespace, record).undoWindow;
  const starts = [record.at, record.resumedAt, volume.status?.lastPhaseTransitionTime];
  return new Date(Math.max(...starts.map((time) => (time ? Date.parse(time) : 0))) + window);
}
