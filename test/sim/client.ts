import { kinds } from '../../events/kinds.ts';
import type { Cluster } from '../../functions/shared/kubernetes/cluster.ts';
import { ApiError } from '../../functions/shared/kubernetes/errors.ts';
import { claimNamespaceOf } from '../../functions/shared/kubernetes/objects.ts';
import { matchesSelector } from '../../functions/shared/kubernetes/selectors.ts';
import type { Api } from './api.ts';

/** Holds a request back until the seed lets it reach the API server. */
export type Send = <Answer>(request: () => Answer, isWrite?: boolean) => Promise<Answer>;

const metadataOf = ({ apiVersion, kind, metadata }) => ({ apiVersion, kind, metadata });
const fieldOf = (object, path) => path.split('.').reduce((inner, name) => inner?.[name], object);
const onWire = (value) => JSON.parse(JSON.stringify(value));

function parse(path: string) {
  const [, namespace, resource, name] =
    /^(?:\/namespaces\/([^/]+))?\/([a-z]+s)(?:\/([^/]+))?$/.exec(
      path.split('?')[0].replace(/^\/api\/v1|^\/apis\/[^/]+\/[^/]+/, ''),
    );
  const kind = Object.keys(kinds).find((one) => kinds[one].resource === resource);
  return { kind, namespace, name };
}

/**
 * The model's API server behind `Cluster`. A list is one snapshot, as all pages of a real one are.
 * Reads of the kind `refused` are forbidden. The server's time is known once it has answered.
 */
export function clientOf(
  api: Api,
  send: Send,
  link: { refused?: string; hasAnswer?: boolean },
): Cluster {
  function allow(kind: string) {
    if (kind === link.refused) throw new ApiError(403, 'Forbidden', `you may not read ${kind}`);
  }
  function get(kind, namespace, name) {
    allow(kind);
    return api.get(kind, kinds[kind].namespaced ? namespace : '', name);
  }
  function find(kind, { namespace, labels, claimNamespace, fields = {} } = {}) {
    allow(kind);
    return api
      .all(kind)
      .filter(
        (object) =>
          (!namespace || !kinds[kind].namespaced || object.metadata.namespace === namespace) &&
          (claimNamespace === undefined || claimNamespaceOf(object) === claimNamespace) &&
          (!labels || matchesSelector(labels, object.metadata.labels)) &&
          Object.entries(fields).every(([path, value]) => fieldOf(object, path) === value),
      );
  }

  function write(write, options) {
    const call = { fieldManager: 'kubetender', user: 'kubetender', ...options };
    if (write.byApply) return apply(onWire(write.object), call);
    if (write.verb === 'create') return api.create(onWire(write.object), call);
    const { uid, resourceVersion, name } = write.object.metadata;
    if (!uid || !resourceVersion) throw new Error(`Refusing an unguarded write to ${name}`);
    return write.verb === 'patch'
      ? api.patch(write.object, onWire(write.patch), call)
      : api.delete(write.object, write.propagation, call);
  }

  function readPast(path: string) {
    const { kind, namespace } = parse(path);
    const query = new URLSearchParams(path.split('?')[1]);
    const revision = Number(query.get('resourceVersion') ?? api.version);
    allow(kind);
    const object = api.getAt(revision, kind, namespace, query.get('fieldSelector').split('=')[1]);
    return { metadata: { resourceVersion: String(revision) }, items: object ? [object] : [] };
  }

  function read(path: string) {
    if (path === '/api') return { items: [] };
    if (path === '/apis')
      return { items: [...api.kinds.keys()].filter((kind) => kind in kinds).map(discoveryOf) };
    if (path.includes('?fieldSelector=metadata.name')) return readPast(path);
    if (path.includes('Selector=')) throw new Error(`The model cannot answer GET ${path}`);
    const { kind, namespace, name } = parse(path);
    const answer = name ? get(kind, namespace, name) : { items: find(kind, { namespace }) };
    if (!answer) throw new ApiError(404, 'NotFound', `${path} not found`);
    return onWire(answer);
  }

  /** Without force, a server-side apply creates an object, and cannot change another manager's. */
  function apply(manifest, call) {
    const { kind, metadata } = manifest;
    const stored = api.get(kind, metadata.namespace, metadata.name);
    if (!stored) return api.create(manifest, call);
    if (api.patch(stored, manifest, { dryRun: true }) === stored) return stored;
    throw new ApiError(409, 'Conflict', `Apply of ${kind} ${metadata.name} failed with conflicts`);
  }

  function request({ method, path, body }) {
    if (method === 'GET') return read(path);
    if (method !== 'DELETE') throw new Error(`The model cannot answer ${method} ${path}`);
    const { kind, namespace, name } = parse(path);
    const object = { kind, metadata: { namespace, name, ...body.preconditions } };
    return api.delete(object, body.propagationPolicy, { user: 'kubetender' });
  }

  const cluster = {
    get: (kind, namespace, name) => send(() => get(kind, namespace, name)),
    // The other `reduce`, of pods, would change the model's own objects.
    list: (kind, query) =>
      send(() =>
        find(kind, query).map(
          (one) => (kind === 'PersistentVolume' && query?.reduce?.(one)) || one,
        ),
      ),
    listMetadata: (kind, query) => send(() => find(kind, query).map(metadataOf)),
    listCustom: () => Promise.resolve([]),
    select: (kind, query, pick) =>
      send(() =>
        find(kind, query)
          .map((object) => pick(query.metadataOnly ? metadataOf(object) : object))
          .filter((item) => item !== undefined),
      ),
    // Nothing that the explorer judges reads an Event.
    write: (one, options) =>
      one.object.kind === 'Event'
        ? Promise.resolve(one.object)
        : send(() => write(one, options), !options?.dryRun),
    request: (one) => send(() => request(one), one.method !== 'GET'),
    /** A watch of one name, which ends once it has given the past. */
    async *stream(path) {
      const { kind, namespace } = parse(path);
      const query = new URLSearchParams(path.split('?')[1]);
      const [revision, name] = [
        query.get('resourceVersion'),
        query.get('fieldSelector').split('=')[1],
      ];
      const states = await send(
        () => (allow(kind), api.since(Number(revision), kind, namespace, name)),
      );
      for (const object of states) yield { type: 'MODIFIED', object };
    },
    now: () => (link.hasAnswer ? new Date(api.clock.now) : new Date()),
    syncClock: async () => void (link.hasAnswer || (await send(() => undefined))),
    recall: (_question, _since, ask) => ask(),
    with: () => cluster,
  };
  return cluster;
}

function discoveryOf(kind: string) {
  const { apiVersion, resource, namespaced } = kinds[kind];
  const [version, name] = apiVersion.split('/').reverse();
  const scope = namespaced ? 'Namespaced' : 'Cluster';
  const resources = [{ resource, responseKind: { kind }, scope, verbs: ['list', 'delete'] }];
  return { metadata: { name }, versions: [{ version, resources }] };
}
