import { protectedLabel, quarantineLabel } from '../../../events/names.ts';
import { valueAt } from './json.ts';
import type { KubeObject, Metadata } from './objects.ts';

export type Writer = NonNullable<Metadata['managedFields']>[number];

/** Where a client-side `kubectl apply` notes what it sent. */
export const lastApplied = 'kubectl.kubernetes.io/last-applied-configuration';

export function owns(writer: Writer, ...path: string[]): boolean {
  return valueAt(writer.fieldsV1, ...path.map((field) => `f:${field}`)) !== undefined;
}

/** Who last changed a field, as `managedFields` has it. */
export function writersOf(object: KubeObject, ...path: string[]): Writer[] {
  return (object.metadata.managedFields ?? []).filter((writer) => owns(writer, ...path));
}

/** Whether its writers tell if a volume's policy is kubetender's, or if a pod's claim is ephemeral. No reader may drop those. */
export function needsWriters(object: KubeObject): boolean {
  if (object.kind === 'PersistentVolumeClaim')
    return object.metadata.ownerReferences?.some(({ kind }) => kind === 'Pod') ?? false;
  if (object.kind !== 'PersistentVolume') return false;
  const { labels = {} } = object.metadata;
  const isRetain = valueAt(object, 'spec', 'persistentVolumeReclaimPolicy') === 'Retain';
  return quarantineLabel in labels || (isRetain && protectedLabel in labels);
}

/** The API server takes an empty list for "no change", and one empty entry for "none". */
export function asManagedFields(writers: Writer[]): Writer[] {
  return writers.length > 0 ? writers : [{}];
}
