import { groupOf } from '../../../events/kinds.ts';
import { installNamespace } from '../../../events/names.ts';
import { valueAt } from '../../../functions/shared/kubernetes/json.ts';
import type { KubeObject } from '../../../functions/shared/kubernetes/objects.ts';
import { builtInKindOf } from '../../../functions/shared/kubernetes/paths.ts';
import type { Query } from '../../../functions/shared/kubernetes/reader.ts';
import { readerOf, type Inventory, type Lookups } from './inventory.ts';
import type { ObjectStore } from './object-store.ts';
import { slim } from './slim.ts';

/** A built-in kind, or else the API group: files do not say what a custom kind's plural is. */
function collectionOf(object: KubeObject): string {
  return builtInKindOf(object) ?? groupOf(object.apiVersion);
}

/** What a custom resource or a Secret must mention to matter: a claim, a scaled set or a login. */
const readWords = /claim|volume|scaleTarget|docker|kubetender/i;
const unreadKind = /^kind: (?:ConfigMap|Secret|Service|Ingress|(?:Cluster)?Role(?:Binding)?)\s*$/m;
const customVersion = /^apiVersion: (?!\S*k8s\.io\/)\S*\.\S*\//m;

/** Whether a document that holds no image may still be one that a survey reads. */
export function mayBeRead(text: string): boolean {
  return readWords.test(text) || !(unreadKind.test(text) || customVersion.test(text));
}

function isRead(object: KubeObject): boolean {
  const kind = builtInKindOf(object);
  if (kind === 'ConfigMap') return object.metadata.namespace === installNamespace;
  if (kind === 'Secret') return String(valueAt(object, 'type')).startsWith('kubernetes.io/docker');

  return kind !== undefined || readWords.test(JSON.stringify(object));
}

/** Keeps an object, if a survey may read it. */
export function keep(object: KubeObject, store: ObjectStore): void {
  if (isRead(object)) store.add(collectionOf(object), slim(object));
}

/** Objects from files. Only those of `own` are judged. The others are their context, unless `own` has their name. */
export function fileInventory(own: ObjectStore, context?: ObjectStore): Inventory {
  const gaps: Inventory['gaps'] = new Map();
  function list(collection: string, query: Query): KubeObject[] {
    const others = (context?.list(collection, query) ?? []).filter(
      ({ metadata }) => !own.get(collection, metadata.namespace ?? '', metadata.name),
    );
    return own.list(collection, query).concat(others);
  }

  const lookups: Lookups = {
    get: (kind, namespace, name) =>
      Promise.resolve(own.get(kind, namespace, name) ?? context?.get(kind, namespace, name)),
    list(kind, query) {
      const found = list(kind, query);
      const isForRollout = kind === 'Node' && !query.metadataOnly;
      if (isForRollout && found.length === 0) gaps.set(kind, new Set(['']));
      return Promise.resolve(found);
    },
    listCustom(resource, namespace) {
      const [plural = '', ...group] = resource.split('.');
      const isOfKind = ({ kind }: KubeObject): boolean =>
        plural.replace(/(ie|e)?s$/, '') === kind.toLowerCase().replace(/[ye]$/, '');
      return Promise.resolve(list(group.join('.'), { namespace }).filter(isOfKind));
    },
  };
  return {
    gaps,
    reader: readerOf(lookups),
    namespaces() {
      const declared = own.list('Namespace', {}).map(({ metadata }) => metadata.name);
      return [...new Set([...declared, ...own.namespaces()])];
    },
    subjects: ({ kind, namespace, labels }, within) =>
      Promise.resolve(
        kind === 'Namespace'
          ? [own.get(kind, '', within) ?? []].flat()
          : own.list(kind, { namespace: namespace ?? within, labels }),
      ),
    forget(namespace) {
      own.forget(namespace);
      context?.forget(namespace);
    },
  };
}
