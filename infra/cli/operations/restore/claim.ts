import type { Config } from '../../../../events/config/config.ts';
import { settingPrefix } from '../../../../events/names.ts';
import { valueAt } from '../../../../functions/shared/kubernetes/json.ts';
import {
  is,
  type Claim,
  type KubeObject,
  type Manifest,
  type Volume,
} from '../../../../functions/shared/kubernetes/objects.ts';
import {
  restoredRecord,
  type Restored,
} from '../../../../functions/shared/storage/claim/restored.ts';
import { bytesOf } from '../../../../functions/shared/storage/cost.ts';
import type { VolumeRecord } from '../../../../functions/shared/storage/volume/record.ts';
import { claimInPlaceOf } from '../../../../functions/shared/storage/volume/safeguards.ts';

// What a restored claim is made of.

/** A deleted claim, as a namespace's copy has it. */
export interface ClaimCopy {
  object: KubeObject;
  isLastWord: boolean;
}

/** The claim as a copy has it, if that knows better than the volume's record. */
export function newerCopy({ unseen }: VolumeRecord, copy?: ClaimCopy): Claim | undefined {
  const object = copy && (copy.isLastWord || unseen) ? copy.object : undefined;
  return object && is('PersistentVolumeClaim', object) ? object : undefined;
}

/** These say how a claim was provisioned, and one of them is immutable. */
const provisioning = /^volume\.(?:beta\.)?kubernetes\.io\//;

/** By these a GitOps tool, Helm or kubectl takes an object for its own, and prunes it if it is unexpected. */
const tracking =
  /^(?:argocd\.argoproj\.io\/(?:tracking-id|installation-id)|meta\.helm\.sh\/|kubectl\.kubernetes\.io\/last-applied|config\.k8s\.io\/|kapp\.k14s\.io\/|objectset\.rio\.cattle\.io\/)/;

function without(pattern: RegExp, map: Record<string, string>): Record<string, string> {
  return Object.fromEntries(Object.entries(map).filter(([key]) => !pattern.test(key)));
}

/** Under another name a claim has no tracking, and no labels but its settings, or the next sync would prune it. */
function metadataOf(
  { claim }: VolumeRecord,
  name: string,
): Pick<VolumeRecord['claim'], 'labels' | 'annotations'> {
  const { labels, annotations } = claim;
  const own = Object.entries(labels).filter(([key]) => key.startsWith(settingPrefix));
  return name === claim.name
    ? { labels, annotations }
    : { labels: Object.fromEntries(own), annotations: without(tracking, annotations) };
}

/** What a claim that a set made first gets of the old one: what it lacks, and the old settings over its template's. */
export function lackedMetadata(
  record: VolumeRecord,
  made: Claim,
  config: Config,
): ReturnType<typeof metadataOf> {
  const claim = claimInPlaceOf(made, record, config);
  const old = metadataOf({ ...record, claim }, made.metadata.name);
  const lacked = (field: 'labels' | 'annotations'): Record<string, string> =>
    Object.fromEntries(
      Object.entries(old[field]).filter(
        ([key]) => key.startsWith(settingPrefix) || made.metadata[field]?.[key] === undefined,
      ),
    );
  return { labels: lacked('labels'), annotations: without(provisioning, lacked('annotations')) };
}

export function requestOf(spec: unknown): number {
  const request = valueAt(spec, 'resources', 'requests', 'storage');
  return bytesOf(typeof request === 'string' ? request : undefined);
}

export function restoredFor({ metadata }: Volume, now: Date): Restored {
  return { version: 1, at: now.toISOString(), awaitsUse: true, volume: metadata.name };
}

export function claimManifest(
  volume: Volume,
  record: VolumeRecord,
  name: string,
  now: Date,
): Manifest {
  const { namespace, spec: saved } = record.claim;
  const { capacity, storageClassName, volumeAttributesClassName, volumeMode } = volume.spec ?? {};
  // These are immutable, so the claim's manifest applies only with them. Nothing acts on them once
  // a claim names its volume.
  const { dataSource, dataSourceRef, selector, ...rest } = saved;
  const object: Manifest = {
    apiVersion: 'v1',
    kind: 'PersistentVolumeClaim',
    metadata: { namespace, name, ...metadataOf(record, name) },
    spec: {
      ...(name === record.claim.name ? saved : rest),
      // A resize that never finished leaves a request that the volume cannot meet.
      resources:
        requestOf(saved) > bytesOf(capacity?.storage) ? { requests: capacity } : saved.resources,
      volumeName: volume.metadata.name,
      storageClassName: storageClassName ?? '',
      volumeAttributesClassName,
      volumeMode,
    },
  };
  restoredRecord.write(object, restoredFor(volume, now));
  return object;
}

/** Why the binder would not give the volume to a claim that is made again like this one. */
export function misfitOf({ spec: asked = {} }: Claim, { spec = {} }: Volume): string | undefined {
  const fits = {
    'is larger than': requestOf(asked) <= bytesOf(spec.capacity?.storage),
    'has other access modes than': (asked.accessModes ?? []).every((mode) =>
      spec.accessModes?.includes(mode),
    ),
    'has another volumeAttributesClassName than':
      (asked.volumeAttributesClassName ?? '') === (spec.volumeAttributesClassName ?? ''),
    'has another volume mode than': asked.volumeMode === spec.volumeMode,
  };
  return Object.entries(fits).find(([, holds]) => !holds)?.[0];
}
