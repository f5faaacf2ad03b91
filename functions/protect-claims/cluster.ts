import { installNamespace, protectedLabel, quarantineLabel } from '../../events/names.ts';
import type { Context, Decision, Key, Slot } from '../shared/chores/chore.ts';
import type { Cluster } from '../shared/kubernetes/cluster.ts';
import { claimNamespaceOf, namespaceRef, type Volume } from '../shared/kubernetes/objects.ts';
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
import {
  exemptLabel,
  hasLabel,
  purgePolicyOf,
  purgeTimeOf,
  quarantinedVolumes,
  recordOf,
} from '../shared/storage/volume/record.ts';
import { volumeStateOf } from '../shared/storage/volume/state.ts';

// What is one for the whole cluster: the hold's list, and the order of capped purges. A sweep looks
// at this first, so that thousands of namespaces cost one write.

export const clusterKey: Key = {
  kind: 'ValidatingAdmissionPolicy',
  namespace: installNamespace,
  name: holdName,
};

export interface ClusterView extends ListView {
  quarantined: Volume[];
}

export async function readCluster(reader: Reader): Promise<ClusterView> {
  const view = await readForList(reader);
  const quarantined = await reader.list('PersistentVolume', {
    labels: quarantinedVolumes.labels,
    lean: true,
  });
  return { ...view, quarantined };
}

/** By its record alone. Whatever else stops the purge, its namespace's look writes there. */
function slotIfDue(volume: Volume, { config, now }: Context): Slot[] {
  const record = recordOf(volume);
  if (
    !record ||
    volumeStateOf(volume, emptyList) !== 'quarantined' ||
    record.suspended ||
    record.paused
  )
    return [];
  const isDue =
    purgePolicyOf(record) !== 'Retain' && (purgeTimeOf(volume, record) ?? Infinity) <= now;
  const slot = isDue && slotToPurge(volume, record, config);
  return slot ? [slot] : [];
}

export function decideCluster(view: ClusterView, context: Context): Decision {
  return {
    actions: listWrites(view, context),
    findings: listNotices(view, context),
    queue: view.quarantined.flatMap((volume) => slotIfDue(volume, context)),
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
