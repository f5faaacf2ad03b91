import { setMaxListeners } from 'node:events';
import type { ObjectRef } from '../../events/bus.ts';
import { second } from '../../events/duration.ts';
import { beingRelabelled } from '../shared/chores/journals.ts';
import { remember } from '../shared/images/remember.ts';
import type { Cluster } from '../shared/kubernetes/cluster.ts';
import type { KubeObject } from '../shared/kubernetes/objects.ts';
import { isClusterPaused } from '../shared/storage/pause.ts';

/** What admission must know beyond the object. */
export interface Surroundings {
  namespace: KubeObject | undefined;
  isClusterPaused: boolean;
  relabelled: ObjectRef[];
}

/** Long enough for the objects of one release to share a read, too short for a person to notice. */
const lifetime = second;

async function read(cluster: Cluster, name: string, until: number): Promise<Surroundings> {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  const stop = (): void => controller.abort(new Error('The API server did not answer in time'));
  const timer = setTimeout(stop, until - Date.now());
  const reader = cluster.with({ signal: controller.signal });
  try {
    const [namespace, isPaused, relabelled] = await Promise.all([
      reader.get('Namespace', '', name),
      isClusterPaused(reader),
      beingRelabelled(reader, name),
    ]);
    return { namespace, isClusterPaused: isPaused, relabelled };
  } catch (error) {
    // One read has failed, and the others would go on trying.
    stop();
    throw error;
  } finally {
    clearTimeout(timer);
  }
}

/** A read ends at the time `until` of the request that began it. */
export function surroundingsIn(
  cluster: Cluster,
): (namespace: string, until: number) => Promise<Surroundings> {
  let latest = 0;
  const shared = remember(lifetime, (name) => read(cluster, name, latest));
  return (name, until) => {
    latest = until;
    return shared(name);
  };
}
