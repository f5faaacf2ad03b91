import type { ObjectChanged } from '../../events/bus.ts';
import { installNamespace } from '../../events/names.ts';
import { settingsWithoutEffect } from '../shared/chores/check-settings.ts';
import type { Key } from '../shared/chores/chore.ts';
import { claimNamespaceOf, namespaceRef, refOf } from '../shared/kubernetes/objects.ts';
import type { Reader } from '../shared/kubernetes/reader.ts';
import { setNamesFor } from '../shared/storage/claim/membership.ts';
import {
  claimOfChangedVolume,
  locateClaims,
  locateEach,
  volumeKey,
} from '../shared/storage/locate.ts';
import { hasTermSettings } from '../shared/storage/terms.ts';
import { quarantinedVolumes } from '../shared/storage/volume/record.ts';
import { readWorkload } from '../shared/workloads/workload.ts';

/** Whether a set's change bears on volumes whose claims are gone. Its delete names the person, and may come after theirs. */
async function reachesVolumes(
  { object, deletedBy }: ObjectChanged,
  reader: Reader,
): Promise<boolean> {
  if (object.kind !== 'StatefulSet' || !object.name) return false;
  if (deletedBy) return true;
  const set = await reader.get('StatefulSet', object.namespace, object.name);
  return set !== undefined && hasTermSettings(set);
}

/** A volume names the claim that it had, but a claim that is gone leads nowhere. So all volumes are listed, once for the batch. */
async function volumesOfDeleted(changes: ObjectChanged[], reader: Reader): Promise<Key[]> {
  const deleted = changes.filter(
    ({ object, verb, claims }) =>
      object.kind === 'PersistentVolumeClaim' && (verb === 'delete' || claims),
  );
  const sets: ObjectChanged[] = [];
  for (const change of changes) if (await reachesVolumes(change, reader)) sets.push(change);
  const [first] = [...deleted, ...sets];
  if (!first) return [];
  const { namespace } = first.object;
  const names = new Set(deleted.map(({ object }) => object.name));
  const volumes = await reader.list('PersistentVolume', { claimNamespace: namespace, lean: true });
  const isConcerned = (claim = ''): boolean =>
    names.has(claim) || sets.some(({ object }) => setNamesFor(claim).includes(object.name ?? ''));
  return volumes.flatMap(({ metadata, spec }) =>
    isConcerned(spec?.claimRef?.name) ? volumeKey(namespace, metadata.name) : [],
  );
}

/** A pause of the cluster, and its end, must be noted on every quarantined volume. */
async function namespacesWithQuarantines(reader: Reader): Promise<Key[]> {
  const volumes = await reader.listMetadata('PersistentVolume', {
    labels: quarantinedVolumes.labels,
    lean: true,
  });
  return [...new Set(volumes.flatMap((volume) => claimNamespaceOf(volume) ?? []))].map(
    namespaceRef,
  );
}

async function locateNamespace(
  { object: { name }, verb }: ObjectChanged,
  reader: Reader,
): Promise<Key[]> {
  if (!name) return [];
  if (verb === 'create') {
    // It is empty, but is to be listed before its first volume is made.
    const namespace = await reader.get('Namespace', '', name);
    return namespace && (hasTermSettings(namespace) || settingsWithoutEffect(namespace).length > 0)
      ? [namespaceRef(name)]
      : [];
  }
  return [
    namespaceRef(name),
    ...(name === installNamespace ? await namespacesWithQuarantines(reader) : []),
  ];
}

/** Only to say that a setting on it has no effect. */
async function locateWorkload({ object, verb }: ObjectChanged, reader: Reader): Promise<Key[]> {
  if (!object.name || verb === 'delete') return [];
  const workload = await readWorkload(reader, { ...object, name: object.name });
  return workload && settingsWithoutEffect(workload).length > 0 ? [refOf(workload)] : [];
}

async function locateOne(change: ObjectChanged, reader: Reader): Promise<Key[]> {
  const { kind, name } = change.object;
  if (kind === 'Namespace') return locateNamespace(change, reader);
  if (kind === 'PersistentVolume') {
    const claim = await claimOfChangedVolume(change, reader);
    return claim.namespace && name ? [volumeKey(claim.namespace, name)] : [];
  }
  if (kind === 'PersistentVolumeClaim' || kind === 'StatefulSet')
    return locateClaims(change, reader);
  return locateWorkload(change, reader);
}

export async function locate(changes: ObjectChanged[], reader: Reader): Promise<Key[]> {
  return [
    ...(await volumesOfDeleted(changes, reader)),
    ...(await locateEach(locateOne)(changes, reader)),
  ];
}
