import type { Cluster } from '../../functions/shared/kubernetes/cluster.ts';
import { refOf, type KubeObject } from '../../functions/shared/kubernetes/objects.ts';

export const driverName = 'sandbox.kubetender.io';

/** Annotations that make the driver fail until they are removed. The value is its error message. */
export const diskKnobs = {
  /** On a volume. */
  failDelete: 'sandbox.kubetender.io/fail-delete',
  /** On a claim. */
  failResize: 'sandbox.kubetender.io/fail-resize',
};

/** Records a driver's failure as an Event, which for a volume goes to the namespace `default`. */
export async function warn(
  cluster: Cluster,
  object: KubeObject,
  reason: string,
  message: string,
): Promise<void> {
  const { name, namespace, resourceVersion } = object.metadata;
  const now = new Date().toISOString();
  await cluster.write({
    verb: 'create',
    object: {
      apiVersion: 'v1',
      kind: 'Event',
      metadata: { name: `${name}.${resourceVersion}`, namespace: namespace ?? 'default' },
      involvedObject: { apiVersion: object.apiVersion, ...refOf(object) },
      type: 'Warning',
      reason,
      message,
      source: { component: driverName },
      count: 1,
      firstTimestamp: now,
      lastTimestamp: now,
    },
  });
}
