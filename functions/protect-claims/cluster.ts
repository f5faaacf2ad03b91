import { installNamespace, protectedLabel, quarantineLabel } from '../../events/names.ts';
import type { Action, Context, Decision, Key, Slot } from '../shared/chores/chore.ts';
import type { Cluster } from '../shared/kubernetes/cluster.ts';
import {
  claimNamespaceOf,
  isTerminating,
  namespaceRef,
  type Volume,
} from '../shared/kubernetes/objects.ts';
import type { Reader } from '../shared/kubernetes/reader.ts';
import { hasSettings } from '../shared/settings/effective.ts';
import { slotToPurge } from '../shared/storage/cap.ts';
import { coverageOf, emptyList } from '../shared/storage/hold/list.ts';
import { holdName } from '../shared/storage/hold/policy.ts';
import { listOf, readHold } from '../shared/storage/hold/read.ts';
import {
  listNotices,
  listWrites,
  readForList,
  type ListView,
} from '../shared/storage/hold/whole-list.ts';
import { sameDiskAmong, withDiskOnly } from '../shared/storage/volume/neighbours.ts';
import { retainingShared } from '../shared/storage/volume/quarantine.ts';
import {
  exemptLabel,
  hasLabel,
  purgePolicyOf,
  purgeTimeOf,
  quarantinedVolumes,
  recordOf,
  type VolumeRecord,
} from '../shared/storage/volume/record.ts';
import { volumeStateOf } from '../shared/storage/volume/state.ts';

// What is one for the whole cluster: the hold's list, the order of capped purges, and the disks that
// have two volumes. A sweep looks at this first, so that thousands of namespaces cost one write.

export const clusterKey: Key = {
  kind: 'ValidatingAdmissionPolicy',
  namespace: installNamespace,
  name: holdName,
};

export interface ClusterView extends ListView {
  /** Those that are to be purged some day. */
  quarantined: Quarantined[];
  /** Every volume's name and disk, if there are any such. */
  disks: Volume[];
}

interface Quarantined {
  volume: Volume;
  record: VolumeRecord;
}

function ifPurgeable(volume: Volume): Quarantined[] {
  const record = volumeStateOf(volume, emptyList) === 'quarantined' && recordOf(volume);
  return record && purgePolicyOf(record) !== 'Retain' && !isTerminating(volume)
    ? [{ volume, record }]
    : [];
}

export async function readCluster(reader: Reader): Promise<ClusterView> {
  const view = await readForList(reader);
  const query = { labels: quarantinedVolumes.labels, lean: true };
  const quarantined = (await reader.list('PersistentVolume', query)).flatMap(ifPurgeable);
  const disks =
    quarantined.length > 0
      ? await reader.list('PersistentVolume', { lean: true, reduce: withDiskOnly })
      : [];
  return { ...view, quarantined, disks };
}

/** By its record alone. Whatever else stops the purge, its namespace's look writes there. */
function slotIfDue({ volume, record }: Quarantined, { config, now }: Context): Slot[] {
  const isDue =
    !record.suspended && !record.paused && (purgeTimeOf(volume, record) ?? Infinity) <= now;
  const slot = isDue && slotToPurge(volume, record, config);
  return slot ? [slot] : [];
}

function retainingAllShared({ quarantined, disks }: ClusterView): Action[] {
  const sharing = sameDiskAmong(quarantined.map(({ volume }) => volume));
  const others = new Map(
    disks.flatMap((other) => sharing(other).map((one) => [one, other] as const)),
  );
  return quarantined.flatMap(({ volume, record }) => {
    const other = others.get(volume);
    return other ? retainingShared(volume, record, other) : [];
  });
}

export function decideCluster(view: ClusterView, context: Context): Decision {
  return {
    actions: [...listWrites(view, context), ...retainingAllShared(view)],
    findings: listNotices(view, context),
    queue: view.quarantined.flatMap((one) => slotIfDue(one, context)),
  };
}

/** The namespaces that the hold lists, and those of volumes that say something or may be held. */
export async function discoverVolumes(cluster: Cluster, only?: string): Promise<Key[]> {
  if (only) return [namespaceRef(only)];
  const list = listOf(await readHold(cluster));
  const names = new Set([...list.namespaces.keys(), ...list.optedOut]);
  await cluster.select('PersistentVolume', { lean: true }, (volume) => {
    const namespace = claimNamespaceOf(volume);
    const isOurs =
      hasSettings(volume) || hasLabel(volume, protectedLabel, quarantineLabel, exemptLabel);
    if (namespace && (isOurs || coverageOf(list, namespace))) names.add(namespace);
  });
  return [clusterKey, ...[...names].map(namespaceRef)];
}
