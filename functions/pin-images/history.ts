import type { Reference } from '../shared/images/reference.ts';
import { valueAt } from '../shared/kubernetes/json.ts';
import { isOwnedBy, type PodSpec } from '../shared/kubernetes/objects.ts';
import type { Reader } from '../shared/kubernetes/reader.ts';
import { selectorOf, type Workload } from '../shared/workloads/workload.ts';
import { imageFields, type Names } from '../shared/pins/fields.ts';
import { referencesIn } from '../shared/pins/targets.ts';

async function revisionsOf(reader: Reader, workload: Workload): Promise<(PodSpec | undefined)[]> {
  const query = {
    namespace: workload.metadata.namespace,
    labels: selectorOf(workload),
    lean: true,
  };
  if (workload.kind === 'Deployment') {
    const sets = await reader.list('ReplicaSet', query);
    return sets.filter((set) => isOwnedBy(set, workload)).map(({ spec }) => spec?.template?.spec);
  }
  if (workload.kind !== 'StatefulSet' && workload.kind !== 'DaemonSet') return [];
  const revisions = await reader.list('ControllerRevision', query);
  // A revision's data is a patch that holds the whole template.
  return revisions
    .filter((revision) => isOwnedBy(revision, workload))
    .map(({ data }) => valueAt(data, 'spec', 'template', 'spec') as PodSpec | undefined);
}

/** The image references in all the revisions that a workload keeps. */
export async function readHistory(
  reader: Reader,
  workload: Workload,
  names: Names,
): Promise<Reference[]> {
  const fields = (await revisionsOf(reader, workload)).flatMap((spec) => imageFields(spec, names));
  return referencesIn(fields.map(({ value }) => value));
}
