import type { KubeObject, Manifest } from '../shared/kubernetes/objects.ts';
import { copyOf } from '../shared/kubernetes/writes.ts';
import { withLabels } from './labels.ts';
import { markLabel } from './marks.ts';

/** What a person wrote in a workload or a revision: all but its identity, status and marks. */
export function contentOf(object: KubeObject | Manifest): object {
  const { labels, annotations = {}, ownerReferences = [], finalizers = [] } = object.metadata;
  const { status, ...content }: Record<string, unknown> = copyOf({ ...object });

  const unmarked = withLabels(labels, [[markLabel, undefined]]);
  return { ...content, metadata: { labels: unmarked, annotations, ownerReferences, finalizers } };
}
