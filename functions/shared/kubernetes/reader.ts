import type { Kind } from '../../../events/kinds.ts';
import type { CustomObject, KubeObject, LabelSelector, Objects } from './objects.ts';

export interface Query {
  /** Every namespace if left out. */
  namespace?: string;
  labels?: LabelSelector;
  /** Of volumes: only those whose claim is, or was, in this namespace. The server reads them all. */
  claimNamespace?: string;
  /** Drops `managedFields`, which are about half of an object's size, page by page. */
  lean?: boolean;
  /** Takes ten times as many objects to a request. It suits small objects that are all kept. */
  largePages?: boolean;
  /** Reduces each object as it arrives, so that a long list stays small. A reader may ignore it. */
  reduce?: (object: KubeObject) => KubeObject;
}

/**
 * A live cluster, a sweep's lists, or files. A read that fails or is cut short throws: "not there"
 * is only ever said when it is known.
 */
export interface Reader {
  /** `namespace` is the empty string for a cluster-scoped kind. */
  get<K extends Kind>(kind: K, namespace: string, name: string): Promise<Objects[K] | undefined>;
  list<K extends Kind>(kind: K, query?: Query): Promise<Objects[K][]>;
  /** Cheaper than `list`, where metadata is enough. */
  listMetadata(kind: Kind, query?: Query): Promise<KubeObject[]>;
  /** Custom resources, named `<plural>.<group>`. There are none if the cluster lacks the kind. */
  listCustom(resource: string, namespace?: string): Promise<CustomObject[]>;
}
