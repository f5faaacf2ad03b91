import pMap from 'p-map';
import * as z from 'zod';
import type { Cluster } from '../../../../../functions/shared/kubernetes/cluster.ts';
import { messageOf } from '../../../../../functions/shared/kubernetes/errors.ts';
import type { KubeObject } from '../../../../../functions/shared/kubernetes/objects.ts';
import { readList } from '../../../../../functions/shared/kubernetes/paging.ts';
import { pathOf, type Endpoint } from '../../../../../functions/shared/kubernetes/paths.ts';

export interface Listed {
  object: KubeObject;
  resource: string;
}

const resourceSchema = z.object({
  resource: z.string(),
  responseKind: z.object({ kind: z.string() }).optional(),
  scope: z.string(),
  verbs: z.array(z.string()).nullish(),
});

const discoverySchema = z.object({
  items: z.array(
    z.object({
      metadata: z.object({ name: z.string().optional() }).optional(),
      versions: z.array(
        z.object({
          version: z.string(),
          freshness: z.string().optional(),
          resources: z.array(resourceSchema).optional(),
        }),
      ),
    }),
  ),
});

const accept = 'application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList';

/** Every namespaced kind that the garbage collector looks after, at its preferred version. */
async function collectedKinds(cluster: Cluster): Promise<(Endpoint & { kind: string })[]> {
  const answers = await Promise.all(
    ['/api', '/apis'].map((path) => cluster.request({ method: 'GET', path, accept })),
  );
  const groups = answers.flatMap((answer) => discoverySchema.parse(answer).items);
  return groups.flatMap(({ metadata, versions }) => {
    const group = metadata?.name ?? '';
    // Metrics are not stored, so nothing owns them, and their servers are often down.
    if (group.endsWith('metrics.k8s.io')) return [];
    const served = versions.flatMap(({ version, freshness, resources = [] }) => {
      const apiVersion = group ? `${group}/${version}` : version;
      if (freshness === 'Stale')
        throw new Error(`Cannot tell what the workload owns: the API ${apiVersion} is down`);
      return resources
        .filter(
          ({ scope, verbs, resource }) =>
            scope === 'Namespaced' &&
            resource !== 'events' &&
            ['list', 'delete'].every((verb) => verbs?.includes(verb)),
        )
        .map(({ resource, responseKind }) => ({
          apiVersion,
          resource,
          kind: responseKind?.kind ?? '',
          namespaced: true,
        }));
    });
    return served.filter((one) => served.find(({ resource }) => resource === one.resource) === one);
  });
}

/** The metadata of all objects in a namespace: a workload can own one of any kind. */
export async function listEverything(cluster: Cluster, namespace: string): Promise<Listed[]> {
  const lists = await pMap(
    await collectedKinds(cluster),
    ({ kind, ...endpoint }) => {
      const { apiVersion, resource } = endpoint;
      const listing = {
        path: pathOf(endpoint, namespace),
        apiVersion,
        kind,
        pageSize: 500,
        metadataOnly: true,
        lean: true,
      };
      return readList((request) => cluster.request(request), {
        ...listing,
        pick: (object) => ({ object, resource }),
      }).catch((cause: unknown) => {
        throw new Error(`Cannot tell which ${resource} the workload owns: ${messageOf(cause)}`, {
          cause,
        });
      });
    },
    { concurrency: 8 },
  );
  return lists.flat();
}
