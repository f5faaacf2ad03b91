import type { Subject } from '../chores/chore.ts';
import type { Cluster } from '../kubernetes/cluster.ts';
import { is } from '../kubernetes/objects.ts';
import { gibOf } from './cost.ts';
import { protectedVolumes, quarantinedVolumes } from './volume/record.ts';

/** How much storage of a cluster is protected, and how much is in quarantine. */
export async function storageTotals(
  cluster: Pick<Cluster, 'select'>,
): Promise<{ protectedGib: number; quarantinedGib: number }> {
  async function sum({ labels }: Subject): Promise<number> {
    const sizes = await cluster.select('PersistentVolume', { labels }, (volume) =>
      is('PersistentVolume', volume) ? gibOf(volume) : undefined,
    );
    return sizes.reduce((total, size) => total + size, 0);
  }
  return {
    protectedGib: await sum(protectedVolumes),
    quarantinedGib: await sum(quarantinedVolumes),
  };
}
