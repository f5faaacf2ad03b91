import { kinds, type Kind } from '../../../events/kinds.ts';
import type { Cluster } from './cluster.ts';
import { groupBy } from './group-by.ts';
import { claimNamespaceOf, type KubeObject, type Objects } from './objects.ts';
import type { Query, Reader } from './reader.ts';
import { matchesSelector } from './selectors.ts';

/** Access to these is granted by name or by namespace, if at all, so they are never listed. */
const readSingly: readonly Kind[] = ['Secret', 'ServiceAccount', 'ConfigMap'];

/** What is one for the whole cluster, and asked for by every namespace of a sweep. */
const readOnce: readonly Kind[] = ['ValidatingAdmissionPolicy', 'ValidatingAdmissionPolicyBinding'];

export interface Snapshot extends Reader {
  /** Asks the cluster once for all the snapshots of a sweep. */
  shared<Answer>(question: string, ask: (live: Cluster) => Promise<Answer>): Promise<Answer>;
}

export function isSnapshot(reader: Reader): reader is Snapshot {
  return 'shared' in reader;
}

/**
 * A reader that lists each kind of a namespace once and answers from that list, so that looking
 * at many objects costs a few requests. Nothing in it was read before `since`, but it is never
 * fresh enough to base a write on. The snapshots of one sweep also share what they read of the cluster.
 */
export function snapshotOf(live: Cluster, since: Date, isSweep = false): Snapshot {
  const answers = new Map<string, Promise<unknown>>();

  function once<Answer>(question: unknown[], ask: () => Promise<Answer>): Promise<Answer> {
    const key = JSON.stringify(question);
    if (!answers.has(key)) answers.set(key, ask());
    return answers.get(key) as Promise<Answer>;
  }

  const isShared = (kind: Kind): boolean => kinds[kind].namespaced && !readSingly.includes(kind);

  const isLean = (kind: Kind, { lean }: Query): boolean | undefined =>
    kind === 'Pod' || (kind === 'PersistentVolumeClaim' && lean);

  async function narrow<Item extends KubeObject>(
    method: string,
    kind: Kind,
    query: Query,
    read: (query: Query) => Promise<Item[]>,
  ): Promise<Item[]> {
    const { namespace, labels, claimNamespace } = query;
    const matching = (all: Item[]): Item[] =>
      all.filter((object) => !labels || matchesSelector(labels, object.metadata.labels));

    if (claimNamespace !== undefined && query.reduce) {
      // To answer for one namespace, the API server goes through every volume. So all snapshots
      // share one list, which `reduce` keeps small.
      const byNamespace = await live.recall(`volumes ${query.reduce.name}`, since, async () =>
        groupBy(await read({ ...query, claimNamespace: undefined }), claimNamespaceOf),
      );
      return matching(byNamespace.get(claimNamespace) ?? []);
    }
    if (kind === 'ConfigMap' && method === 'metadata' && isSweep) {
      const lean = { ...query, lean: true };
      return live.recall(JSON.stringify([method, kind, query]), since, () => read(lean));
    }
    if (!isShared(kind)) return once([method, kind, query], () => read(query));
    const { reduce, largePages } = query;
    const lean = isLean(kind, query);
    const question = [method, kind, namespace, lean, reduce?.name];
    return matching(await once(question, () => read({ namespace, lean, reduce, largePages })));
  }

  function namespaces(): Promise<Map<string, KubeObject>> {
    return live.recall('namespaces', since, async () => {
      const all = await live.list('Namespace', { lean: true });
      return new Map(all.map((one) => [one.metadata.name, one]));
    });
  }

  function list<K extends Kind>(kind: K, query: Query = {}): Promise<Objects[K][]> {
    return narrow('list', kind, query, (wide) => live.list(kind, wide));
  }

  return {
    list,
    shared: (question, ask) => live.recall(question, since, () => ask(live)),
    listMetadata: (kind, query = {}) =>
      narrow('metadata', kind, query, (wide) => live.listMetadata(kind, wide)),
    listCustom: (resource, namespace) =>
      once(['custom', resource, namespace], () => live.listCustom(resource, namespace)),
    async get(kind, namespace, name) {
      const shared = kind === 'Namespace' && isSweep ? (await namespaces()).get(name) : undefined;
      if (shared) return shared as Objects[typeof kind];
      if (isSweep && readOnce.includes(kind))
        return live.recall(`${kind} ${name}`, since, () => live.get(kind, namespace, name));
      if (!isShared(kind))
        return once(['get', kind, namespace, name], () => live.get(kind, namespace, name));
      return (await list(kind, { namespace })).find((object) => object.metadata.name === name);
    },
  };
}
