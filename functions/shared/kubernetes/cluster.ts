import { kinds, type Kind } from '../../../events/kinds.ts';
import { hasServerTime, serverTime } from './clock.ts';
import type { Connection } from './connection.ts';
import { createDiscovery } from './discovery.ts';
import { isNotFound } from './errors.ts';
import { isRecord } from './json.ts';
import { claimNamespaceOf, type KubeObject, type Objects } from './objects.ts';
import { readList } from './paging.ts';
import { pathOf } from './paths.ts';
import type { Query, Reader } from './reader.ts';
import { createRecall, type Recall } from './recall.ts';
import { send, stream, type ApiRequest, type TransportOptions } from './transport.ts';
import type { Write } from './writes.ts';

export interface WriteOptions {
  /** Has the server check the write and answer with its result, but store nothing. */
  dryRun?: boolean;
  subresource?: string;
  fieldManager?: string;
}

export interface Cluster extends Reader {
  /**
   * Makes a write and returns the server's answer. A patch or a delete succeeds only while the
   * object has the UID and resourceVersion that it was read with; see `isConflict`.
   */
  write(write: Write, options?: WriteOptions): Promise<KubeObject>;
  /** Lists a kind while keeping only what `pick` returns, so that memory stays bounded. */
  select<Item>(
    kind: Kind,
    query: Query & { metadataOnly?: boolean },
    pick: (object: KubeObject) => Item | undefined,
  ): Promise<Item[]>;
  /** The API server's time, once `syncClock` or any other request has been answered. */
  now(): Date;
  /** Asks for the time, unless an earlier answer has told it. */
  syncClock(): Promise<void>;
  /** Any other request. */
  request(request: ApiRequest): Promise<unknown>;
  /** The parsed lines of a watch. */
  stream(path: string, signal?: AbortSignal): AsyncGenerator;
  /** What snapshots of this cluster share. It outlives `with`, and so a batch. */
  recall: Recall;
  /** The same cluster, over the same connections, with other limits. */
  with(options: ClusterOptions): Cluster;
}

export interface ClusterOptions extends TransportOptions {
  pageSize?: number;
}

export const fieldManager = 'kubetender';

/** Whether a reader is the cluster itself, and not lists or files that stand for it. */
export function isLive(reader: Reader): reader is Cluster {
  return 'select' in reader;
}

function isAskedFor(object: KubeObject, { claimNamespace }: Query): boolean {
  return claimNamespace === undefined || claimNamespaceOf(object) === claimNamespace;
}

function queryOf({ fieldManager: manager = fieldManager, dryRun }: WriteOptions): string {
  return `?fieldManager=${manager}${dryRun ? '&dryRun=All' : ''}`;
}

function guardOf({ metadata }: KubeObject): { uid: string; resourceVersion: string } {
  const { uid, resourceVersion, name } = metadata;
  if (!uid || !resourceVersion) throw new Error(`Refusing an unguarded write to ${name}`);
  return { uid, resourceVersion };
}

function requestFor(
  write: Write,
  collection: string,
  own: string,
  options: WriteOptions,
): ApiRequest {
  const query = queryOf(options);
  if (write.verb === 'create' && write.byApply) {
    const contentType = 'application/apply-patch+yaml';
    return { method: 'PATCH', path: own + query, contentType, body: write.object };
  }
  if (write.verb === 'create')
    return { method: 'POST', path: collection + query, body: write.object };

  const preconditions = guardOf(write.object);
  if (write.verb === 'delete') {
    const propagationPolicy = write.propagation ?? 'Background';
    const dryRun = options.dryRun ? ['All'] : undefined;
    return { method: 'DELETE', path: own, body: { preconditions, propagationPolicy, dryRun } };
  }
  const metadata = {
    ...(isRecord(write.patch.metadata) && write.patch.metadata),
    ...preconditions,
  };
  return {
    method: 'PATCH',
    path: own + (options.subresource ? `/${options.subresource}` : '') + query,
    contentType: 'application/merge-patch+json',
    body: { ...write.patch, metadata },
  };
}

/** What the API server sends is trusted to be of the kind that was asked for, hence the casts. */
export function createCluster(
  connection: Connection,
  options: ClusterOptions = {},
  recall = createRecall(),
): Cluster {
  const request = (apiRequest: ApiRequest): Promise<unknown> =>
    send(connection, apiRequest, options);
  const discovery = createDiscovery(request);
  const { pageSize = 500 } = options;

  const select: Cluster['select'] = (kind, query, pick) => {
    const { apiVersion } = kinds[kind];
    const path = pathOf(kinds[kind], query.namespace);
    return readList(request, { ...query, path, apiVersion, kind, pageSize, pick });
  };

  return {
    request,
    select,
    recall,
    now: () => serverTime(connection),
    async syncClock() {
      if (!hasServerTime(connection)) await request({ method: 'GET', path: '/version' });
      if (!hasServerTime(connection))
        throw new Error(`The time is not known: ${connection.server} sends no Date header`);
    },
    stream: (path, signal = options.signal) => stream(connection, path, signal),
    with: (others) => createCluster(connection, { ...options, ...others }, recall),

    async get<K extends Kind>(kind: K, namespace: string, name: string) {
      if (kinds[kind].namespaced && !namespace)
        throw new Error(`${kind} ${name} needs a namespace`);
      try {
        return (await request({
          method: 'GET',
          path: pathOf(kinds[kind], namespace, name),
        })) as Objects[K];
      } catch (error) {
        if (isNotFound(error)) return undefined;
        throw error;
      }
    },

    list: <K extends Kind>(kind: K, query: Query = {}) =>
      select(kind, query, (object) =>
        isAskedFor(object, query) ? ((query.reduce?.(object) ?? object) as Objects[K]) : undefined,
      ),

    listMetadata: (kind, query) =>
      select(kind, { ...query, metadataOnly: true }, (object) => query?.reduce?.(object) ?? object),

    async listCustom(resource, namespace) {
      const endpoint = await discovery.findCustom(resource);
      if (!endpoint) return [];
      const listing = { path: pathOf(endpoint, namespace), apiVersion: endpoint.apiVersion };
      return readList(request, { ...listing, pageSize, lean: true, pick: (object) => object });
    },

    async write(write, writeOptions = {}) {
      const endpoint = await discovery.endpointOf(write.object);
      const { namespace, name } = write.object.metadata;
      const own =
        write.verb === 'create' && !write.byApply ? '' : pathOf(endpoint, namespace, name);
      return (await request(
        requestFor(write, pathOf(endpoint, namespace), own, writeOptions),
      )) as KubeObject;
    },
  };
}
