import pRetry from 'p-retry';
import { statePrefix } from '../../../events/names.ts';
import type { Cluster } from '../kubernetes/cluster.ts';
import { isConflict } from '../kubernetes/errors.ts';
import { describe, is, isTerminating } from '../kubernetes/objects.ts';
import type { VolumeFacts } from '../storage/facts.ts';
import { readDisks } from '../storage/read.ts';
import { diskOf } from '../storage/volume/neighbours.ts';
import { birthOf, recordOf, standInOf } from '../storage/volume/record.ts';
import { transition } from '../storage/volume/transition.ts';
import type { Target } from './platform.ts';

/** A deleted volume vanishes once it is released. So its disk first gets a second one, which is quarantined in its place. */
async function replaceDeletedVolume(
  cluster: Cluster,
  { volume, record }: Pick<VolumeFacts, 'volume' | 'record'>,
): Promise<void> {
  const { apiVersion, kind, metadata, spec } = volume;
  const name = standInOf(metadata.name);
  const withoutState = (all: Record<string, string> = {}): Record<string, string> =>
    Object.fromEntries(Object.entries(all).filter(([key]) => !key.startsWith(statePrefix)));
  const object = {
    apiVersion,
    kind,
    metadata: {
      name,
      labels: withoutState(metadata.labels),
      annotations: withoutState(metadata.annotations),
    },
    spec: { ...spec, persistentVolumeReclaimPolicy: 'Retain' },
  };
  const copy =
    (await cluster.get('PersistentVolume', '', name)) ??
    (await cluster.write({ verb: 'create', object }));
  if (!is('PersistentVolume', copy) || diskOf(copy) !== diskOf(volume))
    throw new Error(
      `${describe(volume)} has been deleted, and cannot be saved as ${name}: that name is taken`,
    );
  // The binder writes to a new volume at once, which makes this write conflict.
  await pRetry(
    async () => {
      const live = await cluster.get('PersistentVolume', '', name);
      if (!live || recordOf(live)) return;
      const moved = { ...record, uid: live.metadata.uid, bornAt: birthOf({ volume, record }) };
      const write = transition(live, { state: 'quarantined', record: moved });
      if (write) await cluster.write(write);
    },
    { minTimeout: 100, shouldRetry: ({ error }) => isConflict(error) },
  );
  const last = transition(volume, { state: 'unmanaged', reclaimPolicy: 'Retain' });
  if (last) await cluster.write(last);
}

/** Does that for those of these volumes that are held and deleted. It takes the right to create volumes. */
export async function replaceDeletedVolumes(
  { cluster, config }: Target,
  namespace: string,
  names: string[],
): Promise<void> {
  const { volumes } = await readDisks(
    cluster,
    { namespace, claims: [], volumes: names },
    { config, now: cluster.now() },
    { hold: true },
  );
  for (const facts of volumes.values()) {
    if (facts.state === 'held' && isTerminating(facts.volume))
      await replaceDeletedVolume(cluster, facts);
  }
}
