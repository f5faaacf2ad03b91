import pMap from 'p-map';
import type { ObjectChanged, ObjectRef } from '../../../events/bus.ts';
import type { Config } from '../../../events/config/config.ts';
import type { SettingKey } from '../../../events/settings.ts';
import type { Chore, Key } from '../chores/chore.ts';
import {
  claimNamespaceOf,
  namespaceRef,
  type KubeObject,
  type StatefulSet,
} from '../kubernetes/objects.ts';
import type { Reader } from '../kubernetes/reader.ts';
import { effective, sourcesOf } from '../settings/effective.ts';
import { replicasOf } from '../workloads/workload.ts';
import {
  claimNameOf,
  firstOrdinalOf,
  membershipsAmong,
  setNamesFor,
  templatesOf,
} from './claim/membership.ts';
import { claimRecords } from './claim/records.ts';

// From a change to the claims that it concerns, at a cost that follows the change.

export function claimKey(namespace: string, name: string): Key {
  return { kind: 'PersistentVolumeClaim', namespace, name };
}

/** A volume is looked after from the namespace of its claim, which its key therefore names. */
export function volumeKey(namespace: string, name: string): Key {
  return { kind: 'PersistentVolume', namespace, name };
}

/** One key for some claims and volumes of a namespace. */
export function keyOfParts(namespace: string, parts: ObjectRef[]): Key {
  return { ...namespaceRef(namespace), parts };
}

/** The claim that a changed volume names. The event has it, unless its audit entry had no body. */
export async function claimOfChangedVolume(
  { object, claims }: ObjectChanged,
  reader: Reader,
): Promise<{ namespace?: string; name?: string }> {
  if (claims?.[0] || !object.name) return claims?.[0] ?? {};
  const volume = await reader.get('PersistentVolume', '', object.name);
  return { namespace: volume && claimNamespaceOf(volume), name: volume?.spec?.claimRef?.name };
}

/** Locates each change by itself, and each object once. */
export function locateEach(
  locate: (change: ObjectChanged, reader: Reader) => Promise<Key[]>,
): NonNullable<Chore['locate']> {
  return async (changes, reader) => {
    const distinct = new Map(
      changes.map((change) => [
        JSON.stringify([change.object, change.verb, change.claims]),
        change,
      ]),
    );
    return (
      await pMap(distinct.values(), (change) => locate(change, reader), { concurrency: 8 })
    ).flat();
  };
}

/** Those with the selector's labels, and those without that are in range or continue its ordinals. */
async function claimNamesOfSet(reader: Reader, set: StatefulSet): Promise<string[]> {
  const { namespace = '' } = set.metadata;
  const { matchLabels } = set.spec?.selector ?? {};
  const labels = matchLabels && { matchLabels };
  const labelled = await reader.listMetadata('PersistentVolumeClaim', {
    namespace,
    labels,
    lean: true,
  });
  const membershipsOf = membershipsAmong([set]);
  const names = new Set(
    labelled.map(({ metadata }) => metadata.name).filter((name) => membershipsOf(name).length > 0),
  );
  const start = firstOrdinalOf(set);
  for (const template of templatesOf(set)) {
    async function exists(ordinal: number): Promise<boolean> {
      const name = claimNameOf({ set, template, ordinal });
      if (!names.has(name) && (await reader.get('PersistentVolumeClaim', namespace, name)))
        names.add(name);
      return names.has(name);
    }
    for (let at = start; (await exists(at)) || at < start + Math.min(replicasOf(set), 10);) at++;
    for (let at = start - 1; at >= 0 && (await exists(at));) at--;
  }
  return [...names];
}

async function locateSet(
  { object: { namespace }, verb }: ObjectChanged,
  name: string,
  reader: Reader,
): Promise<Key[]> {
  const set = await reader.get('StatefulSet', namespace, name);
  if (set && templatesOf(set).length === 0) return [];
  // A set that comes or goes changes what every claim of a fitting name is, whatever its labels.
  // A server-side apply that creates one is logged as a patch.
  const isEdit = set !== undefined && verb !== 'create' && set.metadata.generation !== 1;
  const names = isEdit
    ? await claimNamesOfSet(reader, set)
    : (await reader.listMetadata('PersistentVolumeClaim', { namespace, lean: true }))
        .map(({ metadata }) => metadata.name)
        .filter((claim) => setNamesFor(claim).includes(name));
  return names.map((claim) => claimKey(namespace, claim));
}

/** The keys for a change to a Namespace, a StatefulSet or a claim. */
export async function locateClaims(change: ObjectChanged, reader: Reader): Promise<Key[]> {
  const { kind, namespace, name } = change.object;
  // A new namespace is empty, and each claim that is then made is an event of its own.
  if (kind === 'Namespace') return name && change.verb !== 'create' ? [namespaceRef(name)] : [];
  if (!name) return namespace ? [namespaceRef(namespace)] : [];
  return kind === 'StatefulSet' ? locateSet(change, name, reader) : [claimKey(namespace, name)];
}

/** The namespace to sweep for a claim or a set that has opted in to one of these, or has a record. */
export function claimSweepKey(
  optIns: SettingKey[],
): (object: KubeObject, namespace: KubeObject | undefined, config: Config) => Key | undefined {
  return (object, namespace, config) => {
    const sources = sourcesOf(object, namespace, config);
    const isConcerned =
      optIns.some((key) => {
        const { value, invalid } = effective(key, sources);
        return invalid || (Array.isArray(value) ? value.length > 0 : value !== 'disabled');
      }) ||
      claimRecords.some(
        ({ annotation }) => object.metadata.annotations?.[annotation] !== undefined,
      );
    return isConcerned ? namespaceRef(object.metadata.namespace ?? '') : undefined;
  };
}
