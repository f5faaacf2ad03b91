import pMap from 'p-map';
import type { Config } from '../../events/config/config.ts';
import { minute, parseDuration, second } from '../../events/duration.ts';
import type { Outgoing } from '../shared/aws/clients/queue.ts';
import { probe } from '../shared/aws/fleet.ts';
import { UnreachableError } from '../shared/kubernetes/errors.ts';
import type { Platform } from '../shared/runtime/platform.ts';

/** By then no copy of `dispatch` drops the cluster's events any more. */
const catchUpAfter = 90;

/** Any other failure is quick, so it holds nobody up, and the cluster's own message reports it. */
async function isUnreachable(connect: Platform['connect'], name: string): Promise<boolean> {
  try {
    const target = await connect(name);
    if (target) await probe(target.cluster, 10 * second, 3);
    return false;
  } catch (error) {
    return error instanceof UnreachableError;
  }
}

/**
 * Calls each cluster, all at once and outside the queues. One that answers gets a look for held volumes
 * without waiting for the rest, and a sweep if it `wasUnreachable`. Returns those that do not answer.
 */
export async function callClusters(
  { chores }: Config,
  clusters: string[],
  wasUnreachable: Set<string>,
  {
    connect,
    send,
  }: { connect: Platform['connect']; send: (messages: Outgoing[]) => Promise<void> },
): Promise<string[]> {
  async function call(cluster: string): Promise<string[]> {
    if (await isUnreachable(connect, cluster)) return [cluster];
    const look = { body: JSON.stringify({ cluster, only: 'held' }), group: cluster };
    const sweep = { body: JSON.stringify({ cluster }), group: cluster, delaySeconds: catchUpAfter };
    await send([
      ...(chores.includes('protect-claims') ? [look] : []),
      ...(wasUnreachable.has(cluster) ? [sweep] : []),
    ]);
    return [];
  }
  return (await pMap(clusters, call, { concurrency: 32 })).flat();
}

/** A message for each cluster's sweep. They are spread out, for they share the chores' queues. */
export function sweepMessages({ sweepInterval }: Config, clusters: string[]): Outgoing[] {
  const window = Math.min(15 * minute, (parseDuration(sweepInterval) ?? 0) / 4) / second;
  const gap = Math.min(5, window / clusters.length);
  return clusters.map((cluster, index) => ({
    body: JSON.stringify({ cluster }),
    group: cluster,
    delaySeconds: Math.floor(index * gap),
  }));
}
