import { sweepEventSchema } from '../../events/invocations.ts';
import { discover } from '../shared/runtime/discover.ts';
import type { Handler, Platform } from '../shared/runtime/platform.ts';
import { withStack } from '../shared/runtime/stack.ts';
import { storageTotals } from '../shared/storage/totals.ts';
import { choresOf } from './chores.ts';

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
    platform.log.info('Requested a sweep', { cluster, pieces: pieces.length });
    if (target.config.chores.includes('collect-claims')) {
      const { protectedGib, quarantinedGib } = await storageTotals(target.cluster.with({ signal }));
      platform.count('ProtectedGib', cluster, protectedGib);
      platform.count('QuarantinedGib', cluster, quarantinedGib);
    }
    return { pieces: pieces.length };
  });
}
