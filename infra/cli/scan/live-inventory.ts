import pMap from 'p-map';
import { kinds, type Kind } from '../../../events/kinds.ts';
import {
  installNamespace,
  isSystemNamespace,
  protectedLabel,
  quarantineLabel,
} from '../../../events/names.ts';
import type { Cluster } from '../../../functions/shared/kubernetes/cluster.ts';
import { ignoreForbidden } from '../../../functions/shared/kubernetes/errors.ts';
import type { KubeObject } from '../../../functions/shared/kubernetes/objects.ts';
import { hasTermSettings } from '../../../functions/shared/storage/terms.ts';
import { hasLabel } from '../../../functions/shared/storage/volume/record.ts';
import { readerOf, type Inventory, type Lookups } from './inventory.ts';
import { createListFront, inListOrder } from './list-front.ts';
import { createStore } from './object-store.ts';
import { slim } from './slim.ts';

export interface LiveScope {
  /** Every namespace if left out. */
  namespace?: string;
  /** Where to look if the namespaces may not be listed. */
  fallback: string;
  /** Is shown every object of a built-in kind that a list brings. */
  onRead?: (object: KubeObject) => void;
}

/** From this many objects on, memory is worth the time that it takes to save it. */
export const largeCluster = 20_000;

/** Rights to these are granted by name or by namespace, if at all. */
const readSingly: readonly Kind[] = [
  'Secret',
  'ServiceAccount',
  'ConfigMap',
  'ValidatingAdmissionPolicy',
  'ValidatingAdmissionPolicyBinding',
];

/**
 * Where one of these is forbidden, the answer is "none": decisions then say less, not something
 * false. Any other kind could show that a claim is in use, so its refusal reaches the decision.
 */
const dispensable: readonly Kind[] = [
  'Namespace',
  'Node',
  'PersistentVolume',
  'StorageClass',
  'ConfigMap',
];

/** Lists each kind once for the whole cluster or, where that is forbidden, for each namespace. */
export function liveInventory(cluster: Cluster, scope: LiveScope): Inventory {
  const gaps: Inventory['gaps'] = new Map();
  const store = createStore({ keptAsTheyAre: largeCluster });
  const claimsFront = createListFront();
  const loads = new Map<string, Promise<unknown>>();
  /** The collections that have been read for the whole cluster. */
  const complete = new Set<string>();
  const singles = new Map<string, Promise<KubeObject | undefined>>();

  function once<Value>(
    begun: Map<string, Promise<Value>>,
    id: string,
    begin: () => Promise<Value>,
  ): Promise<Value> {
    const promise = begun.get(id) ?? begin();
    begun.set(id, promise);
    return promise;
  }

  function noteGap(error: unknown, what: string, namespace = ''): void {
    ignoreForbidden(error);
    gaps.set(what, (gaps.get(what) ?? new Set<string>()).add(namespace));
  }

  function loadWidest(
    collection: string,
    namespace: string | undefined,
    load: (namespace?: string) => Promise<unknown>,
  ): Promise<unknown> {
    if (!namespace) return once(loads, collection, load);
    const narrow = (): Promise<unknown> =>
      once(loads, `${collection} in ${namespace}`, () => load(namespace));
    if (scope.namespace || collection === 'ConfigMap') return narrow();
    return once(loads, collection, load).catch((error: unknown) => {
      ignoreForbidden(error);
      return narrow();
    });
  }

  /** Returns the collection of the store that now holds them. */
  async function load(kind: Kind, namespace?: string, wantsMetadata = false): Promise<string> {
    const metadataOnly = wantsMetadata && kind === 'ControllerRevision';
    const collection = metadataOnly ? `${kind} metadata` : kind;
    if (complete.has(collection)) return collection;
    const isClaim = kind === 'PersistentVolumeClaim';
    const loading = loadWidest(
      collection,
      kinds[kind].namespaced ? namespace : undefined,
      async (where) => {
        await cluster.select(kind, { namespace: where, metadataOnly }, (object) => {
          scope.onRead?.(object);
          store.add(collection, slim(object));
          if (isClaim && !where) claimsFront.reach(object.metadata.namespace ?? '');
        });
        if (!where) complete.add(collection);
      },
    );
    // Claims are often the longest list, and the first namespaces are judged while it goes on.
    await (isClaim && namespace ? Promise.race([loading, claimsFront.passed(namespace)]) : loading);
    return collection;
  }

  const lookups: Lookups = {
    async list(kind, query) {
      try {
        return store.list(await load(kind, query.namespace, query.metadataOnly), query);
      } catch (error) {
        noteGap(error, kind, kinds[kind].namespaced ? query.namespace : '');
        if (dispensable.includes(kind)) return [];
        throw error;
      }
    },
    async get(kind, namespace, name) {
      const single = (): Promise<KubeObject | undefined> =>
        once(singles, `${kind} ${namespace}/${name}`, () => cluster.get(kind, namespace, name));
      const listed = async (): Promise<KubeObject | undefined> =>
        store.get(await load(kind, namespace), namespace, name);
      try {
        if (kind === 'Namespace')
          return await (scope.namespace ? single() : listed().catch(single));
        const isSingle = readSingly.includes(kind) && namespace !== installNamespace;
        return await (isSingle ? single() : listed());
      } catch (error) {
        noteGap(error, kind, kind === 'Namespace' ? name : namespace);
        if (dispensable.includes(kind)) return undefined;
        throw error;
      }
    },
    async listCustom(resource, namespace) {
      try {
        await loadWidest(resource, namespace, async (where) => {
          for (const object of await cluster.listCustom(resource, where))
            store.add(resource, object);
        });
        return store.list(resource, { namespace });
      } catch (error) {
        noteGap(error, resource, namespace);
        return [];
      }
    },
  };

  async function listedNamespaces(): Promise<string[]> {
    if (scope.namespace) return [scope.namespace];
    const all = await lookups.list('Namespace', {});
    const shown = all.filter(
      (one) => !isSystemNamespace(one.metadata.name) || hasTermSettings(one),
    );
    return all.length > 0 ? shown.map(({ metadata }) => metadata.name) : [scope.fallback];
  }

  return {
    gaps,
    reader: readerOf(lookups),
    forget: (namespace) => {
      store.forget(namespace);
    },
    async *namespaces(needed) {
      const listed = listedNamespaces();
      async function loadAhead(kind: Kind): Promise<void> {
        if (await load(kind, scope.namespace).catch(ignoreForbidden)) return;
        const loadIn = (one: string): Promise<unknown> => load(kind, one).catch(ignoreForbidden);
        await pMap(await listed, loadIn, { concurrency: 8 });
      }
      const loading = needed.map(loadAhead);
      const whole = Promise.all(loading);
      const others = loading.filter((_, at) => needed[at] !== 'PersistentVolumeClaim');
      const [names] = await Promise.all([listed, Promise.race([whole, Promise.all(others)])]);
      yield* names.toSorted(inListOrder);
      await whole;
      if (scope.namespace) return;
      // Volumes outlive their namespace.
      const done = new Set(names);
      const isProtecting = (name: string): boolean =>
        store
          .list('PersistentVolume', { namespace: name })
          .some((one) => hasLabel(one, protectedLabel, quarantineLabel));
      yield* store
        .namespaces()
        .filter((name) => !done.has(name) && (!isSystemNamespace(name) || isProtecting(name)));
    },
    async subjects({ kind, namespace, labels }, within) {
      if (kind === 'Namespace')
        return [within && (await lookups.get(kind, '', within))].flatMap((one) => one || []);
      if (!within && kinds[kind].namespaced) return [];
      const query = { namespace: namespace ?? within, labels };
      return (await lookups.list(kind, query).catch(ignoreForbidden)) ?? [];
    },
  };
}
