import * as z from 'zod';
import { objectRefSchema } from '../../../../events/bus.ts';
import { quarantineLabel, statePrefix } from '../../../../events/names.ts';
import type { Subject } from '../../chores/chore.ts';
import { fieldManager } from '../../kubernetes/cluster.ts';
import { tryJson, valueAt } from '../../kubernetes/json.ts';
import {
  isTerminating,
  type Claim,
  type KubeObject,
  type Volume,
} from '../../kubernetes/objects.ts';
import { defineRecord, shortHash, valueOf } from '../../kubernetes/records.ts';
import { lastApplied, owns, writersOf } from '../../kubernetes/writers.ts';
import { deployerOf } from '../declarations.ts';
import { askedBy, termsSchema } from '../terms.ts';
import { ownWordsOn, isKept, windowEndOf } from './terms.ts';

// A volume that is to outlive its claim gets one record, with all that a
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
  /** The claim had an owner beside that set. A restore puts the guard in its place. */
  hadOwner: z.literal(true).optional(),
  /** Whose the claim is, by its set and its namespace. */
  owner: z.object({ team: z.string().optional(), application: z.string().optional() }).optional(),
  /** The settings of the claim's set and its namespace that make a disk safer. They outlive both here. */
  safeguards: z.object({ set: strings.optional(), namespace: strings.optional() }).optional(),
  /** The volume's own. In quarantine it shows Retain instead. */
  reclaimPolicy: z.string(),
  /** Someone has asked for its purge although that policy is Retain. A restore still gives Retain back. */
  purgeRetained: z.literal(true).optional(),
  /** With that: those who had asked for the Retain. */
  overruledWriters: z.array(z.string()).optional(),
  cause: causeSchema,
  /** The `since` of the mark that this quarantine answers. */
  markedAt: z.iso.datetime().optional(),
  at: z.iso.datetime(),
  ...termsSchema.shape,
  /** The claim went before kubetender saw it, so `claim` is made up from the volume. */
  unseen: z.literal(true).optional(),
  /** The workload whose teardown takes the claim along. No setting ends protection while that lasts. */
  takenWith: objectRefSchema.optional(),
  /** The provisioner's finalizers at its quarantine. It drops them under Retain, and a purge needs them. */
  finalizers: z.array(z.string()).optional(),
  /** It was in quarantine when the policy was removed, so nothing refused a Retain that changed nothing. */
  wasLeft: z.literal(true).optional(),
  /** Its own annotations at that time, which are no word on what came later. */
  leftWith: z.array(z.string()).optional(),
  /** Of a volume that stands in for a deleted one: when that was made. */
  bornAt: z.string().optional(),
  /** The tool that has managed it in quarantine. */
  deployer: z.string().optional(),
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

/** The UID of a claim whose volume is not held, although those of its namespace are. */
export const exemptLabel = `${statePrefix}exempt`;

/** Finds the volumes of one claim's name. */
export const claimLabel = `${statePrefix}claim`;

/** The volume's own policy, for as long as the Retain that it shows is kubetender's. */
export const policyLabel = `${statePrefix}reclaim-policy`;

/** A hash, for a claim's name is too long for a label. */
export function claimLabelValue(namespace: string, name: string): string {
  return `c${shortHash(`${namespace}/${name}`)}0`;
}

export const withLabel = (key: string): Subject => ({
  kind: 'PersistentVolume',
  labels: { matchExpressions: [{ key, operator: 'Exists' }] },
});

export const quarantinedVolumes = withLabel(quarantineLabel);

export function hasLabel({ metadata }: KubeObject, ...keys: string[]): boolean {
  return keys.some((key) => metadata.labels?.[key] !== undefined);
}

/** Whether Kubernetes has handed it to its reclaim policy. */
export function isReleased({ status }: Volume): boolean {
  return status?.phase === 'Released' || status?.phase === 'Failed';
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

const policyPath = ['spec', 'persistentVolumeReclaimPolicy'];

/**
 * Whether someone else has asked for the policy that it shows. A client-side apply that changes nothing
 * becomes no manager. One that wrote kubetender's labels too has only put back what was there.
 */
export function isPolicySetByUser(volume: Volume): boolean {
  const applied = volume.metadata.annotations?.[lastApplied];
  if (applied && valueAt(tryJson(applied), ...policyPath) === policyOf(volume)) return true;
  return writersOf(volume, ...policyPath).some(
    (writer) =>
      writer.manager !== fieldManager &&
      ![claimLabel, policyLabel, quarantineLabel].some((key) =>
        owns(writer, 'metadata', 'labels', key),
      ),
  );
}

/** Who else has asked for the policy that it shows, and when. */
export function policyWritersOf(volume: Volume): string[] {
  const others = writersOf(volume, ...policyPath).filter(({ manager }) => manager !== fieldManager);
  return others.map(({ manager = '', time = '' }) => `${manager} ${time}`);
}

/** Whether someone has asked for Retain again since `--purge-retained` overruled it. */
export function isRetainedAgain(volume: Volume, { overruledWriters }: VolumeRecord): boolean {
  const isNew = (writer: string): boolean => overruledWriters?.includes(writer) === false;
  return policyOf(volume) === 'Retain' && policyWritersOf(volume).some(isNew);
}

/**
 * Whether the Retain that it shows is kubetender's: in quarantine, after a restore until its hold is
 * proved, and on what release 0.2 protected. One that someone has set since is theirs.
 */
export function isRetainBorrowed(volume: Volume, record = recordOf(volume)): boolean {
  if (!record || record.purgedAt || policyOf(volume) !== 'Retain') return false;
  return hasLabel(volume, policyLabel, quarantineLabel) && !isPolicySetByUser(volume);
}

/** The policy that a volume would have without kubetender. */
export function ownPolicyOf(volume: Volume, record = recordOf(volume)): string {
  return record && isRetainBorrowed(volume, record) ? record.reclaimPolicy : policyOf(volume);
}

/** The same for a volume that has a claim. A borrowed Retain becomes its own by `keep` on it, or once it was left. */
export function lastingPolicyOf(volume: Volume, record = recordOf(volume)): string {
  const mayBeUsers = record?.wasLeft ?? isKept(volume, askedBy([]).terms);
  return mayBeUsers ? policyOf(volume) : ownPolicyOf(volume, record);
}

export function asLeft(volume: Volume, record: VolumeRecord): VolumeRecord {
  const words = ownWordsOn(volume);
  return { ...record, wasLeft: true, leftWith: words.length > 0 ? words : undefined };
}

/**
 * Why its user may have said Retain unseen, while it showed kubetender's. Its own policy is then unknown until
 * someone says a word. A tool compares its manifest with the live volume, and sends nothing.
 */
export function doubtOnPolicy(volume: Volume, record: VolumeRecord): string | undefined {
  const spent = (record.wasLeft && record.leftWith) ?? [];
  const hasWord = ownWordsOn(volume).some((word) => !spent.includes(word));
  if (purgePolicyOf(record) === 'Retain' || hasWord) return undefined;
  if (record.wasLeft) return 'someone may have set it to Retain while kubetender was uninstalled';
  const isDecided = record.reclaimPolicy === 'Retain' || record.cause === 'collected';
  const tool = isDecided ? undefined : (record.deployer ?? deployerOf(volume));
  return tool && `its manifest in ${tool} may say Retain`;
}

/** Undefined if it stays for good. The window counts from when the data was last within anyone's reach. */
export function purgeTimeOf(volume: Volume, record: VolumeRecord): Date | undefined {
  if (isKept(volume, record) || isTerminating(volume) || doubtOnPolicy(volume, record))
    return undefined;
  // A marked claim is deleted only after its record is written, and a pod may then hold it for long.
  const releasedAt = record.markedAt && volume.status?.lastPhaseTransitionTime;
  const starts = [record.at, record.resumedAt, releasedAt].map((time) =>
    time ? Date.parse(time) : 0,
  );
  return windowEndOf(volume, record, Math.max(...starts));
}

/** The claim that a volume is restored as. One that never had a claim gets its own name, in `namespace`. */
export function claimFor({ metadata, spec }: Volume, namespace: string): VolumeRecord['claim'] {
  const { claimRef, accessModes, capacity } = spec ?? {};
  return {
    namespace: claimRef?.namespace ?? namespace,
    name: claimRef?.name ?? metadata.name,
    uid: claimRef?.uid ?? metadata.uid,
    labels: {},
    annotations: {},
    spec: { accessModes, resources: { requests: capacity } },
  };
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

/** Whether the volume is the claim's, or is about to be. */
export function isVolumeOf(volume: Volume, { metadata, spec }: Claim): boolean {
  const isAskedFor = !spec?.volumeName || spec.volumeName === volume.metadata.name;
  return volume.spec?.claimRef?.uid === metadata.uid && isAskedFor;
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

/** The name of the second volume that a deleted one's disk gets. */
export const standInOf = (name: string): string => `${name.slice(0, 240)}-saved`;

/** Whether kubetender has put a volume in the place of `other`, which has not gone yet. */
export function standsInFor(volume: Volume, other: Volume): boolean {
  const isNamedSo = standInOf(other.metadata.name) === volume.metadata.name;
  return isNamedSo && isTerminating(other) && recordOf(volume)?.bornAt !== undefined;
}

/** When its disk was made. */
export function birthOf({ volume, record }: { volume: Volume; record?: VolumeRecord }): string {
  return record?.bornAt ?? volume.metadata.creationTimestamp ?? '';
}
