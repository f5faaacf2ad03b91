import { deflateRawSync, inflateRawSync } from 'node:zlib';
import {
  claimNamespaceOf,
  is,
  type KubeObject,
} from '../../../functions/shared/kubernetes/objects.ts';
import type { Query } from '../../../functions/shared/kubernetes/reader.ts';
import { indexOf, type ObjectIndex } from './object-index.ts';

/**
 * Holds a whole cluster as compressed JSON, in a small part of the memory that its objects would take.
 * A namespace is parsed when it is asked for. A volume counts to the namespace of its claim, and
 * anything else without a namespace to ''.
 */
export interface ObjectStore {
  /** Of two objects with one name in a collection, the later counts. */
  add(collection: string, object: KubeObject): void;
  get(collection: string, namespace: string, name: string): KubeObject | undefined;
  list(collection: string, query: Query): KubeObject[];
  namespaces(): string[];
  /** Drops the parsed objects of a namespace. They can be asked for again. */
  forget(namespace: string): void;
}

/** The objects of one collection in one namespace. */
interface Part {
  objects: KubeObject[];
  texts: string[];
  compressed: Uint8Array[];
  parsed?: ObjectIndex;
}

/** Characters of JSON. Short texts compress badly, so they are gathered first. */
const uncompressedAtMost = 8_000_000;

const volumes = 'PersistentVolume';

function placeOf(object: KubeObject): string {
  if (!is(volumes, object)) return object.metadata.namespace ?? '';
  return claimNamespaceOf(object) ?? '';
}

export interface StoreOptions {
  /** Until it has more objects than this, it spends no time on packing them. */
  keptAsTheyAre?: number;
  /** May change each object before it is given out. */
  prepare?: (object: KubeObject) => void;
}

export function createStore({ keptAsTheyAre = 0, prepare }: StoreOptions = {}): ObjectStore {
  const byNamespace = new Map<string, Map<string, Part>>();
  const byVolumeName = new Map<string, Part>();
  const wholeCollections = new Map<string, ObjectIndex>();
  const uncompressed = new Set<Part>();
  let [count, characters] = [0, 0];

  function compress(): void {
    for (const part of uncompressed) {
      const json = [...part.objects.map((one) => JSON.stringify(one)), ...part.texts].join();
      // The copy lets go of zlib's larger buffer.
      part.compressed.push(new Uint8Array(deflateRawSync(json, { level: 1 })));
      [part.objects, part.texts] = [[], []];
    }
    uncompressed.clear();
    characters = 0;
  }

  function parse({ compressed, texts, objects: unpacked }: Part): KubeObject[] {
    const all = [...compressed.map((bytes) => inflateRawSync(bytes).toString()), ...texts];
    const objects = unpacked.concat(JSON.parse(`[${all.join()}]`) as KubeObject[]);
    if (prepare) objects.forEach(prepare);
    // A list that had to start over has added its first pages twice.
    return [...new Map(objects.map((one) => [`${one.kind} ${one.metadata.name}`, one])).values()];
  }

  const open = (part?: Part): ObjectIndex | undefined =>
    part && (part.parsed ??= indexOf(parse(part)));

  function openWhole(collection: string): ObjectIndex {
    const parts = (): Part[] =>
      [...byNamespace.values()].flatMap((one) => one.get(collection) ?? []);
    const index = wholeCollections.get(collection) ?? indexOf(parts().flatMap(parse));
    wholeCollections.set(collection, index);
    return index;
  }

  return {
    add(collection, object) {
      const namespace = placeOf(object);
      const parts = byNamespace.get(namespace) ?? new Map<string, Part>();
      const part = parts.get(collection) ?? { objects: [], texts: [], compressed: [] };
      byNamespace.set(namespace, parts.set(collection, part));
      if (collection === volumes) byVolumeName.set(object.metadata.name, part);
      part.parsed = undefined;
      uncompressed.add(part);
      if (++count <= keptAsTheyAre) {
        part.objects.push(object);
        return;
      }
      const text = JSON.stringify(object);
      part.texts.push(text);
      if ((characters += text.length) > uncompressedAtMost) compress();
    },
    get: (collection, namespace, name) =>
      open(
        collection === volumes
          ? byVolumeName.get(name)
          : byNamespace.get(namespace)?.get(collection),
      )?.named(name),
    list(collection, { namespace, claimNamespace, labels }) {
      const place = namespace ?? claimNamespace;
      const index =
        place === undefined ? openWhole(collection) : open(byNamespace.get(place)?.get(collection));
      return index?.matching(labels) ?? [];
    },
    namespaces: () => [...byNamespace.keys()],
    forget(namespace) {
      for (const part of byNamespace.get(namespace)?.values() ?? []) part.parsed = undefined;
    },
  };
}
