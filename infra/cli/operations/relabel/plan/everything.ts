import pMap from 'p-map';
import {
  discoverGroups,
  listKind,
  type ServedKind,
} from '../../../../../functions/shared/kubernetes/served.ts';
import type { Cluster } from '../../../../../functions/shared/kubernetes/cluster.ts';
import { messageOf } from '../../../../../functions/shared/kubernetes/errors.ts';
import type { KubeObject } from '../../../../../functions/shared/kubernetes/objects.ts';

export interface Listed {
  object: KubeObject;
  resource: string;
}

/** Every namespaced kind that the garbage collector looks after, at its preferred version. */
async function collectedKinds(cluster: Cluster): Promise<ServedKind[]> {
  const groups = await pMap(['/api', '/apis'], (path) => discoverGroups(cluster, path));
  return groups.flat().flatMap(({ metadata: { name: group }, versions }) => {
    // Metrics are not stored, so nothing owns them, and their servers are often down.
    if (group.endsWith('metrics.k8s.io')) return [];
    const served = versions.flatMap(({ version, freshness, resources }) => {
      const apiVersion = group ? `${group}/${version}` : version;
      if (freshness === 'Stale')
        throw new Error(`Cannot tell what the workload owns: the API ${apiVersion} is down`);
      return resources
        .filter(({ scope, resource }) => scope === 'Namespaced' && resource !== 'events')
        .filter(({ verbs }) => verbs?.includes('list') && verbs.includes('delete'))
        .map((one) => ({
          ...one,
          apiVersion,
          kind: one.responseKind?.kind ?? '',
          namespaced: true,
        }));
    });
    return served.filter((one) => served.find(({ resource }) => resource === one.resource) === one);
  });
}

/** The metadata of all objects in a namespace: a workload can own one of any kind. */
export async function listEverything(cluster: Cluster, namespace: string): Promise<Listed[]> {
  function list(kind: ServedKind): Promise<Listed[]> {
    const { resource } = kind;
    const pick = (object: KubeObject): Listed => ({ object, resource });
    const query = { namespace, metadataOnly: true, lean: true, pick };
    return listKind(cluster, kind, query).catch((cause: unknown) => {
      const message = `Cannot tell which ${resource} the workload owns: ${messageOf(cause)}`;
      throw new Error(message, { cause });
    });
  }
  return (await pMap(await collectedKinds(cluster), list, { concurrency: 8 })).flat();
}
