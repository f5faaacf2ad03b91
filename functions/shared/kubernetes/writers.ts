import { statePrefix } from '../../../events/names.ts';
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

/** Drops `managedFields`, except where they tell whose Retain a volume shows: see `isRetainBorrowed`. */
export function dropWriters(object: KubeObject): void {
  const { kind, metadata } = object;
  const areNeeded =
    kind === 'PersistentVolume' &&
    valueAt(object, 'spec', 'persistentVolumeReclaimPolicy') === 'Retain' &&
    Object.keys(metadata.labels ?? {}).some((key) => key.startsWith(statePrefix));
  if (!areNeeded) metadata.managedFields = undefined;
}

/** The API server takes an empty list for "no change", and one empty entry for "none". */
export function asManagedFields(writers: Writer[]): Writer[] {
  return writers.length > 0 ? writers : [{}];
}
