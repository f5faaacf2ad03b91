import * as z from 'zod';
import { groupOf } from '../../../events/kinds.ts';
import type { Cluster } from './cluster.ts';
import type { KubeObject } from './objects.ts';
import { readList, type Listing } from './paging.ts';
import { pathOf, type Endpoint } from './paths.ts';

// Every kind that a cluster serves, custom resources included.

export interface ServedKind extends Endpoint {
  kind: string;
  shortNames: string[];
}

export interface Served {
  /** The namespaced kinds that can be listed and made again, each in its preferred version. */
  copied: ServedKind[];
  /** Every kind, by `kindIdOf`. */
  byId: Map<string, ServedKind>;
  /** `*.GROUP` for each group whose server does not answer. */
  unread: string[];
}

/** `Secret`, `Deployment.apps`. It is the same in every version. */
export function kindIdOf({ apiVersion, kind }: { apiVersion: string; kind: string }): string {
  const group = groupOf(apiVersion);
  return group ? `${kind}.${group}` : kind;
}

export function isAmong(ids: string[], { apiVersion, kind }: KubeObject): boolean {
  return [kind, '*'].some((one) => ids.includes(kindIdOf({ apiVersion, kind: one })));
}

/** Only controllers write these, and they make them again. */
const transient = new Set([
  'Event',
  'Event.events.k8s.io',
  'Lease.coordination.k8s.io',
  'ControllerRevision.apps',
  'CSIStorageCapacity.storage.k8s.io',
]);

const resourceSchema = z.object({
  resource: z.string(),
  responseKind: z.object({ kind: z.string() }).optional(),
  scope: z.string(),
  shortNames: z.array(z.string()).default([]),
  verbs: z.array(z.string()).nullish(),
});

const versionSchema = z.object({
  version: z.string(),
  resources: z.array(resourceSchema).default([]),
  freshness: z.string().optional(),
});

const discoverySchema = z.object({
  items: z.array(
    z.object({
      metadata: z.object({ name: z.string().default('') }),
      versions: z.array(versionSchema).default([]),
    }),
  ),
});

const accept = 'application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList';

function isCopied(
  { namespaced }: ServedKind,
  id: string,
  verbs: string[] | null | undefined,
): boolean {
  return (
    namespaced && ['list', 'create'].every((verb) => verbs?.includes(verb)) && !transient.has(id)
  );
}

function addVersion(served: Served, group: string, given: z.infer<typeof versionSchema>): void {
  const apiVersion = group ? `${group}/${given.version}` : given.version;
  // Metrics are computed on request. Their server is often down, and has nothing to lose.
  if (given.freshness === 'Stale' && !group.endsWith('metrics.k8s.io'))
    served.unread.push(`*.${group}`);
  for (const { resource, responseKind, scope, verbs, shortNames } of given.resources) {
    const kind = responseKind?.kind ?? '';
    const one = { apiVersion, resource, kind, shortNames, namespaced: scope === 'Namespaced' };
    const id = kindIdOf(one);
    if (served.byId.has(id)) continue;
    served.byId.set(id, one);
    if (isCopied(one, id, verbs)) served.copied.push(one);
  }
}

/** The API groups under `/api` or `/apis`, each with its preferred version first. */
export async function discoverGroups(
  cluster: Cluster,
  path: string,
): Promise<z.infer<typeof discoverySchema>['items']> {
  const answer = discoverySchema.safeParse(await cluster.request({ method: 'GET', path, accept }));
  if (!answer.success)
    throw new Error('The API server does not list its kinds. That takes Kubernetes 1.30.');
  return answer.data.items;
}

export async function discoverKinds(cluster: Cluster): Promise<Served> {
  const served: Served = { copied: [], byId: new Map(), unread: [] };
  for (const path of ['/api', '/apis']) {
    for (const { metadata, versions } of await discoverGroups(cluster, path)) {
      for (const version of versions) addVersion(served, metadata.name, version);
    }
  }
  return served;
}

/** A page is held whole, several times over, and it is Secrets and ConfigMaps that come near a megabyte. */
function pageSizeFor({ kind }: ServedKind, metadataOnly?: boolean): number {
  if (metadataOnly) return 500;
  return ['Secret', 'ConfigMap'].includes(kind) ? 10 : 50;
}

export function listKind<Item>(
  cluster: Cluster,
  kind: ServedKind,
  query: Pick<Listing<Item>, 'namespace' | 'revision' | 'metadataOnly' | 'largePages' | 'pick'>,
): Promise<Item[]> {
  return readList((request) => cluster.request(request), {
    ...query,
    ...kind,
    path: pathOf(kind, query.namespace),
    pageSize: pageSizeFor(kind, query.metadataOnly),
  });
}
