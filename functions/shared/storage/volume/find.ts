import type { Volume } from '../../kubernetes/objects.ts';
import type { Query, Reader } from '../../kubernetes/reader.ts';
import { claimLabel, claimLabelValue, protectedLabel, quarantineLabel } from './record.ts';

// To answer a list by label, the API server goes through every volume of the cluster. So these are
// only for a sweep, and for a claim that has gone.

export function volumesOfName(reader: Reader, namespace: string, name: string): Promise<Volume[]> {
  const labels = { matchLabels: { [claimLabel]: claimLabelValue(namespace, name) } };
  return reader.list('PersistentVolume', { labels, lean: true });
}

/** Those with a record of one of its claims. `reduce` is for the protected ones. */
export async function volumesOfNamespace(
  reader: Reader,
  namespace: string,
  reduce?: Query['reduce'],
): Promise<Volume[]> {
  const labelled = (label: string): Query => ({
    labels: { matchLabels: { [label]: namespace } },
    lean: true,
  });
  // In this order, for a volume passes from the first list to the second.
  return [
    ...(await reader.list('PersistentVolume', { ...labelled(protectedLabel), reduce })),
    ...(await reader.list('PersistentVolume', labelled(quarantineLabel))),
  ];
}
