import type { Entry } from './entry.ts';
import { kindIdOf } from '../kubernetes/served.ts';

// How large copies may get, in bytes of JSON before compression.

export const mebibyte = 2 ** 20;

export const limits = { namespace: 32 * mebibyte, cluster: 512 * mebibyte };

/** In a cluster that is full, a copy keeps the size that it has. */
export function roomFor(own: number, others: number): number {
  return Math.min(limits.namespace, Math.max(own, limits.cluster - others));
}

/** Passwords cannot be made again, and without its claims a restore could not tell that a disk is lost. */
const alwaysKept = new Set(['Secret', 'PersistentVolumeClaim']);

export interface Room {
  add(entry: Entry): void;
  entries(): Entry[];
  size(): number;
  /** The kinds of which not every object fitted. */
  omitted: Set<string>;
}

/** When it is full, the kind that takes the most gives way, so that one bulky kind costs no other. */
export function openRoom(limit: number): Room {
  const byKind = new Map<string, { id: string; size: number; items: [Entry, number][] }>();
  const omitted = new Set<string>();
  let total = 0;

  function makeRoom(): void {
    while (total > limit) {
      const [largest] = [...byKind.values()]
        .filter(({ id }) => !alwaysKept.has(id))
        .sort((one, other) => other.size - one.size);
      const [, size] = largest?.items.pop() ?? [];
      if (!largest || !size) return;
      largest.size -= size;
      total -= size;
      omitted.add(largest.id);
    }
  }

  return {
    add(entry) {
      const id = kindIdOf(entry.object);
      const size = Buffer.byteLength(JSON.stringify(entry));
      const group = byKind.get(id) ?? { id, size: 0, items: [] };
      byKind.set(id, group);
      group.items.push([entry, size]);
      group.size += size;
      total += size;
      makeRoom();
    },
    entries: () => [...byKind.values()].flatMap(({ items }) => items.map(([entry]) => entry)),
    size: () => total,
    omitted,
  };
}
