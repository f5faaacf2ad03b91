import { second } from '../../events/duration.ts';
import { sweepEventSchema } from '../../events/invocations.ts';
import { discover } from '../shared/runtime/discover.ts';
import { reportStorage } from '../shared/runtime/gauges.ts';
import type { Handler, Platform } from '../shared/runtime/platform.ts';
import { withStack } from '../shared/runtime/stack.ts';
import { choresOf, unservedWishes } from './chores.ts';

/** Fans one cluster out into pieces of work for the chores' queues. It writes nothing there. */
export function sweepHandler(
  platform: Pick<Platform, 'log' | 'connect' | 'publish' | 'count'>,
): Handler<{ pieces: number }> {
  return withStack(sweepEventSchema, platform.log, async ({ cluster }, { signal }) => {
    const target = await platform.connect(cluster);
    if (!target) throw new Error(`The cluster ${cluster} is not configured`);
    const pieces = await discover(
      choresOf(target.config),
      target.cluster.with({ signal }),
      target.config,
    );
    await platform.publish(
      pieces.map(({ chore, keys }) => ({
        'detail-type': 'Sweep Requested',
        detail: { version: 1, cluster, chore: chore.name, objects: keys },
      })),
    );
    const unserved = await unservedWishes({ ...target, cluster: target.cluster.with({ signal }) });
    if (unserved.length > 0)
      await platform.publish(
        unserved.map((detail) => ({ 'detail-type': 'Finding Raised', detail })),
      );
    platform.log.info('Requested a sweep', { cluster, pieces: pieces.length });
    platform.count('LastContact', cluster, Math.floor(Date.now() / second));
    if (target.config.chores.includes('protect-claims'))
      await reportStorage({ ...target, cluster: target.cluster.with({ signal }) }, platform.count);
    return { pieces: pieces.length };
  });
}
