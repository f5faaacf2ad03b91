import { copyLabel } from '../../../../functions/shared/copies/entry.ts';
import { listParts, load, shelfOf } from '../../../../functions/shared/copies/store.ts';
import type { Cluster } from '../../../../functions/shared/kubernetes/cluster.ts';
import { groupBy } from '../../../../functions/shared/kubernetes/group-by.ts';
import {
  isTerminating,
  refOf,
  type KubeObject,
} from '../../../../functions/shared/kubernetes/objects.ts';
import type { Remnant } from './remnants.ts';

/** Whether the copies of a namespace may have what the cluster no longer does, such as a disk's password. */
async function haveLostSecrets(
  cluster: Cluster,
  namespace: string,
  parts: KubeObject[],
): Promise<boolean> {
  const live = await cluster.get('Namespace', '', namespace);
  const { byUid, unreadable } = shelfOf(parts);
  if (!live || isTerminating(live) || unreadable.length > 0) return true;
  const secrets = await cluster.listMetadata('Secret', { namespace, lean: true });
  const existing = new Set(secrets.map(({ metadata }) => metadata.uid));
  for (const generation of [...byUid.values()].flatMap(({ current }) => current ?? [])) {
    const lost = await load(cluster, generation, existing).catch(() => undefined);
    if (!lost || lost.entries.some(({ object }) => object.kind === 'Secret')) return true;
  }
  return false;
}

/** The copies of namespaces. `withQuarantines` are the namespaces that have a volume in quarantine. */
export async function findCopies(
  cluster: Cluster,
  withQuarantines: Set<string | undefined>,
): Promise<Remnant[]> {
  const found: Remnant[] = [];
  const all = await listParts(cluster);
  for (const [namespace, parts] of groupBy(
    all,
    ({ metadata }) => metadata.labels?.[copyLabel] ?? '',
  )) {
    const isNeeded =
      withQuarantines.has(namespace) && (await haveLostSecrets(cluster, namespace, parts));
    for (const part of parts)
      found.push({
        part: 'copy',
        object: refOf(part),
        what: `the objects of ${namespace}`,
        claimNamespace: namespace,
        isNeeded,
      });
  }
  return found;
}
