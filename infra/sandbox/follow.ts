import { setTimeout as sleep } from 'node:timers/promises';
import { kinds, type Kind } from '../../events/kinds.ts';
import type { Cluster } from '../../functions/shared/kubernetes/cluster.ts';
import { isConflict, isNotFound } from '../../functions/shared/kubernetes/errors.ts';
import type { Objects } from '../../functions/shared/kubernetes/objects.ts';
import { pathOf } from '../../functions/shared/kubernetes/paths.ts';

export interface Following {
  cluster: Cluster;
  signal: AbortSignal;
  onError: (error: unknown) => void;
}

const pause = 250;

/**
 * Calls `handle` with the newest state of each object of a kind, one call per object at a time, until
 * the signal aborts. A failed call is repeated, and so is a broken watch, which then replays all objects.
 */
export async function follow<K extends Kind>(
  kind: K,
  { cluster, signal, onError }: Following,
  handle: (object: Objects[K]) => Promise<void>,
): Promise<void> {
  const newest = new Map<string, Objects[K]>();
  const busy = new Set<string>();

  async function recover(error: unknown): Promise<void> {
    if (signal.aborted) return;
    onError(error);
    await sleep(pause, undefined, { ref: false });
  }

  async function drain(uid: string): Promise<void> {
    busy.add(uid);
    for (let object = newest.get(uid); object && !signal.aborted; object = newest.get(uid)) {
      try {
        await handle(object);
      } catch (error) {
        // After a conflict the watch brings the newer state by itself.
        if (!isConflict(error) && !isNotFound(error)) {
          await recover(error);
          continue;
        }
      }
      if (newest.get(uid) === object) newest.delete(uid);
    }
    busy.delete(uid);
  }

  // Without a version, the API server waits for its cache to reach etcd's latest. Before etcd 3.4.31
  // it gets there only with the next write to this kind, and refuses the watch until then.
  const path = `${pathOf(kinds[kind])}?watch=true&resourceVersion=0`;
  while (!signal.aborted) {
    try {
      for await (const line of cluster.stream(path, signal)) {
        const { type, object } = line as { type: string; object: Objects[K] };
        if (type === 'ERROR')
          throw new Error(`The watch on ${kind} ended: ${JSON.stringify(object)}`);
        const { uid } = object.metadata;
        if (type === 'DELETED') newest.delete(uid);
        else newest.set(uid, object);
        if (!busy.has(uid)) void drain(uid);
      }
    } catch (error) {
      await recover(error);
    }
  }
}
