import * as z from 'zod';
import { statePrefix } from '../../../../events/names.ts';
import type { Subject } from '../../chores/chore.ts';
import type { Claim, KubeObject, Volume } from '../../kubernetes/objects.ts';
import { defineRecord, shortHash, valueOf } from '../../kubernetes/records.ts';

// A volume that is to outlive its claim is set to Retain and gets one record, with all that a
// restore needs. The record is the same whoever then deletes the claim.

/** Why a claim goes. `replaced` and `collected` are a command's; `deleted` is anybody else's doing. */
export const causeSchema = z.enum([
  'set-deleted',
  'scaled-down',
  'unused',
  'replaced',
  'collected',
  'deleted',
]);

const strings = z.record(z.string(), z.string());

const recordSchema = z.object({
  version: z.literal(1),
  /** The volume's own, so that a volume from a backup is never purged for what its original did. */
  uid: z.string(),
  /** It is here, and not in the namespace, to outlive the namespace. */
  claim: z.object({
    namespace: z.string(),
    name: z.string(),
    uid: z.string(),
    labels: strings,
    annotations: strings,
    spec: z.record(z.string(), z.unknown()),
  }),
  /** The name of the claim's StatefulSet. */
  set: z.string().optional(),
  /** What the volume had before it was set to Retain. */
  reclaimPolicy: z.string(),
  /** Someone has asked for its purge although that policy is Retain. A restore still gives Retain back. */
  purgeRetained: z.literal(true).optional(),
  cause: causeSchema,
  /** The `since` of the mark that this quarantine answers. */
  markedAt: z.iso.datetime().optional(),
  at: z.iso.datetime(),
  /** Milliseconds. */
  undoWindow: z.number().min(0),
  /** The UID of the claim or the namespace that said `keep`, and may be gone by now. */
  keptBy: z.string().optional(),
  /** Where protection was asked for; `restore` if it lasts only until the claim is used. */
  protectedBy: z.enum(['claim', 'set', 'namespace', 'defaults', 'restore']).optional(),
  /** How often something has taken Retain off again while the volume was protected. */
  reverts: z.int().min(1).optional(),
  suspended: z.literal(true).optional(),
  /** When a suspension ended, which starts the undo window afresh. */
  resumedAt: z.iso.datetime().optional(),
  /** Set from the first write of a restore on. The volume is then never purged. */
  restore: z.object({ name: z.string(), at: z.iso.datetime() }).optional(),
  /** When it got its own policy back, so that its provisioner deletes it. */
  purgedAt: z.iso.datetime().optional(),
});

export type VolumeRecord = z.infer<typeof recordSchema>;

export const volumeRecord = defineRecord('quarantine', recordSchema);

/** The claim's namespace, on a volume whose claim is expected to stay. */
export const protectedLabel = `${statePrefix}protected`;

/** The claim's namespace, on a volume whose claim is gone or about to go. */
export const quarantineLabel = `${statePrefix}quarantined`;

/** Finds the volumes of one claim's name. */
export const claimLabel = `${statePrefix}claim`;

/** The original policy again: Velero copies a volume's labels and Retain, but not its annotations. */
export const policyLabel = `${statePrefix}reclaim-policy`;

/** A hash, for a claim's name is too long for a label. */
export function claimLabelValue(namespace: string, name: string): string {
  return `c${shortHash(`${namespace}/${name}`)}0`;
}

const withLabel = (key: string): Subject => ({
  kind: 'PersistentVolume',
  labels: { matchExpressions: [{ key, operator: 'Exists' }] },
});

export const protectedVolumes = withLabel(protectedLabel);
export const quarantinedVolumes = withLabel(quarantineLabel);

/** The namespace from which a volume with a record is looked after. */
export function homeOf({ metadata: { labels } }: KubeObject): string | undefined {
  return labels?.[quarantineLabel] ?? labels?.[protectedLabel];
}

export function recordOf(volume: Volume): VolumeRecord | undefined {
  const record = valueOf(volumeRecord.read(volume));
  return record?.uid === volume.metadata.uid ? record : undefined;
}

export function policyOf({ spec }: Volume): string {
  return spec?.persistentVolumeReclaimPolicy ?? 'Retain';
}

/** The policy that a quarantined volume gets when its undo window is over. */
export function purgePolicyOf({ purgeRetained, reclaimPolicy }: VolumeRecord): string {
  return purgeRetained ? 'Delete' : reclaimPolicy;
}

/** A Retain that someone sets during a purge calls it off, and is the volume's own policy from then on. */
export function heedingRetain(volume: Volume, record: VolumeRecord): VolumeRecord {
  return record.purgedAt && policyOf(volume) === 'Retain'
    ? { ...record, reclaimPolicy: 'Retain', purgedAt: undefined, purgeRetained: undefined }
    : record;
}

/** What the storage system calls the disk. */
export function handleOf({ spec }: Volume): string | undefined {
  return spec?.csi?.volumeHandle ?? spec?.awsElasticBlockStore?.volumeID.split('/').at(-1);
}

/** Whether the two name each other. Their phases follow a moment later, and wake no chore. */
export function isPair(volume: Volume, claim: Claim): boolean {
  return (
    volume.spec?.claimRef?.uid === claim.metadata.uid &&
    claim.spec?.volumeName === volume.metadata.name
  );
}

export function isBoundPair(volume: Volume, claim: Claim): boolean {
  return (
    isPair(volume, claim) && volume.status?.phase === 'Bound' && claim.status?.phase === 'Bound'
  );
}

/** Annotations that tie a claim to its past. With them, the binder would call a new claim Lost. */
const notSaved = [statePrefix, 'pv.kubernetes.io/', 'volume.kubernetes.io/selected-node'];

export function copyOfClaim({ metadata, spec }: Claim): VolumeRecord['claim'] {
  const { namespace = '', name, uid, labels = {}, annotations = {} } = metadata;
  const saved = Object.entries(annotations).filter(
    ([key]) => !notSaved.some((prefix) => key.startsWith(prefix)),
  );
  return {
    namespace,
    name,
    uid,
    labels,
    annotations: Object.fromEntries(saved),
    spec: { ...spec },
  };
}
