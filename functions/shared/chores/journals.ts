import type { ObjectRef } from '../../../events/bus.ts';
import { installNamespace, statePrefix } from '../../../events/names.ts';
import type { KubeObject } from '../kubernetes/objects.ts';
import type { Reader } from '../kubernetes/reader.ts';

/** A journal's label: the namespace of the workload that is being relabelled. */
export const journalNamespaceLabel = `${statePrefix}relabel-namespace`;

/** A journal's annotation: that workload, as `Kind/name`. */
export const journalWorkloadAnnotation = `${statePrefix}relabel-workload`;

/**
 * The workloads of a namespace that have a relabel journal. Everything else keeps out of them. A
 * relabel ends with its namespace, although its journal stays until a worker looks at it.
 */
export async function beingRelabelled(reader: Reader, namespace: string): Promise<ObjectRef[]> {
  const labels = { matchLabels: { [journalNamespaceLabel]: namespace } };
  const journals = await reader.listMetadata('ConfigMap', { namespace: installNamespace, labels });
  const home = journals.length > 0 ? await reader.get('Namespace', '', namespace) : undefined;
  const isOfHome = ({ metadata }: KubeObject): boolean =>
    !!home && (metadata.creationTimestamp ?? '') >= (home.metadata.creationTimestamp ?? '');
  return journals.filter(isOfHome).map(({ metadata }) => {
    const [kind = '', name = ''] =
      metadata.annotations?.[journalWorkloadAnnotation]?.split('/') ?? [];
    return { kind, namespace, name };
  });
}
