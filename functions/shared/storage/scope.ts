import pMap from 'p-map';
import type { Kind } from '../../../events/kinds.ts';
import type { Key } from '../chores/chore.ts';
import { namespaceOf, type Objects } from '../kubernetes/objects.ts';
import type { Reader } from '../kubernetes/reader.ts';

/** What to read of one namespace: everything, or objects by name. */
export interface Scope {
  namespace: string;
  claims: string[] | 'all';
  volumes?: string[] | 'all';
}

export function scopeOf(key: Key): Scope {
  const namespace = namespaceOf(key);
  if (key.kind === 'Namespace' && !key.parts) return { namespace, claims: 'all', volumes: 'all' };
  const named = (kind: string): string[] =>
    (key.parts ?? [key]).flatMap((part) => (part.kind === kind ? part.name : []));
  return { namespace, claims: named('PersistentVolumeClaim'), volumes: named('PersistentVolume') };
}

/** For more objects than this, one list is cheaper than a request for each. A list of volumes is the whole cluster's. */
const readByNameAtMost = (kind: Kind): number => (kind === 'PersistentVolume' ? 50 : 16);

/** Those of these objects that exist. For volumes, `namespace` is that of their claims. */
export async function readEach<K extends Kind>(
  reader: Reader,
  kind: K,
  namespace: string,
  names: Iterable<string> | 'all',
): Promise<Objects[K][]> {
  const isVolume = kind === 'PersistentVolume';
  const wanted = names === 'all' ? undefined : new Set(names);
  if (wanted && wanted.size <= readByNameAtMost(kind)) {
    const found = await pMap(wanted, (name) => reader.get(kind, isVolume ? '' : namespace, name), {
      concurrency: 8,
    });
    return found.filter((object) => object !== undefined);
  }
  const query = isVolume ? { claimNamespace: namespace } : { namespace, largePages: true };
  const all = await reader.list(kind, { ...query, lean: true });
  return wanted ? all.filter(({ metadata }) => wanted.has(metadata.name)) : all;
}
