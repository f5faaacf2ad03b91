import { is, type KubeObject } from '../../../functions/shared/kubernetes/objects.ts';
import { lastApplied, needsWriters } from '../../../functions/shared/kubernetes/writers.ts';
import { isRevision, isWorkload } from '../../../functions/shared/workloads/workload.ts';

/** Drops the largest parts of an object that no decision reads. They are most of its size. */
export function slim(object: KubeObject): KubeObject {
  const { metadata } = object;
  if (isWorkload(object) ? isRevision(object) : !needsWriters(object)) {
    metadata.managedFields = undefined;
    if (metadata.annotations?.[lastApplied]) metadata.annotations[lastApplied] = '';
  }
  if (is('Node', object) && object.status) object.status.images = undefined;
  for (const entry of metadata.managedFields ?? []) {
    if (entry.subresource === 'status') entry.fieldsV1 = undefined;
  }
  return object;
}
