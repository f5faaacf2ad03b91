import type { Disks } from './disks.ts';
import { follow, type Following } from './follow.ts';
import { createKubelet } from './kubelet.ts';
import { provision, reclaim } from './provisioner.ts';
import { resize, resizeOnMount } from './resizer.ts';

/** Plays kubelet and storage driver until the signal aborts. Without `disks`, volumes hold no data. */
export async function runStandIn(
  following: Following,
  registry: string,
  disks?: Disks,
): Promise<void> {
  const { cluster } = following;
  const kubelet = createKubelet(cluster, registry);
  await Promise.all([
    follow('Pod', following, async (pod) => {
      await resizeOnMount(cluster, pod);
      await kubelet(pod);
    }),
    follow('PersistentVolumeClaim', following, async (claim) => {
      await provision(cluster, claim, disks);
      await resize(cluster, claim);
    }),
    follow('PersistentVolume', following, (volume) => reclaim(cluster, volume, disks)),
  ]);
}
