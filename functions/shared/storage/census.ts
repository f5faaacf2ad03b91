// A cluster's storage in four figures, for metrics and for `doctor`. It decides nothing.
import type { Config } from '../../../events/config/config.ts';
import { protectedLabel, quarantineLabel } from '../../../events/names.ts';
import type { Cluster } from '../kubernetes/cluster.ts';
import { groupBy } from '../kubernetes/group-by.ts';
import { isKnown, type Known } from '../kubernetes/known.ts';
import {
  claimNamespaceOf,
  is,
  type Claim,
  type KubeObject,
  type Volume,
} from '../kubernetes/objects.ts';
import { askedOf } from './claim/terms.ts';
import { gibOf } from './cost.ts';
import { factsOf } from './facts.ts';
import { isCovered, isHoldable } from './hold/list.ts';
import { isInForce, listOf, outlastsClaim, readHold, type Hold } from './hold/read.ts';
import { hasTermSettings } from './terms.ts';
import { hasLabel } from './volume/record.ts';

export interface Census {
  protectedGib: number;
  quarantinedGib: number;
  /** Their claims are gone, and only the hold keeps their disks. */
  heldVolumes: number;
  /** Claims that have opted in, and whose delete would be final. */
  unprotectedClaims: number;
}

/** Only what the figures rest on is kept of each volume, so that a large cluster fits in memory. */
function slimVolume(volume: Volume): Volume {
  const { apiVersion, kind, metadata, spec, status } = volume;
  const settings = hasTermSettings(volume) ? metadata.annotations : undefined;
  const { name, uid, resourceVersion, creationTimestamp, labels } = metadata;
  const { capacity, claimRef, persistentVolumeReclaimPolicy, storageClassName } = spec ?? {};
  return {
    apiVersion,
    kind,
    metadata: { name, uid, resourceVersion, creationTimestamp, labels, annotations: settings },
    spec: { capacity, claimRef, persistentVolumeReclaimPolicy, storageClassName },
    status,
  };
}

const namespaceOfObject = ({ metadata }: KubeObject): string => metadata.namespace ?? '';

/** How many of these claims have opted in, or are on notice that their protection ends. */
async function countOptedIn(
  cluster: Cluster,
  config: Config,
  exposed: Map<Claim, Volume>,
): Promise<number> {
  if (exposed.size === 0) return 0;
  const namespaces = await cluster.listMetadata('Namespace', { lean: true });
  const byName = new Map(namespaces.map((one) => [one.metadata.name, one]));
  const sets = await cluster.select('StatefulSet', { lean: true }, (set) =>
    is('StatefulSet', set) && hasTermSettings(set) ? set : undefined,
  );
  const setsIn = groupBy(sets, namespaceOfObject);
  return [...groupBy([...exposed.keys()], namespaceOfObject)]
    .flatMap(([name, claims]) => factsOf(claims, setsIn.get(name) ?? [], byName.get(name), config))
    .filter((facts) => {
      const volume = exposed.get(facts.claim);
      const isPromised = volume !== undefined && hasLabel(volume, protectedLabel);
      return isPromised || askedOf({ ...facts, volume }, config).terms.protectedBy !== undefined;
    }).length;
}

/** It costs a list each of volumes and of claims' metadata, and at most one each of namespaces and sets. */
export async function takeCensus(cluster: Cluster, config: Config): Promise<Census> {
  const hold: Known<Hold> = await readHold(cluster);
  if (!isKnown(hold)) throw new Error(`The hold cannot be read: ${hold.why}`);
  // Volumes are read first: a claim that is missing afterwards is gone, and not merely new.
  const volumes = await cluster.select('PersistentVolume', {}, (one) =>
    is('PersistentVolume', one) && claimNamespaceOf(one) ? slimVolume(one) : undefined,
  );
  const quarantined = volumes.filter((volume) => hasLabel(volume, quarantineLabel));
  const withoutClaim = new Map(volumes.map((volume) => [volume.spec?.claimRef?.uid, volume]));
  const protectedOnes: Volume[] = [];
  const exposed = new Map<Claim, Volume>();
  await cluster.select('PersistentVolumeClaim', { metadataOnly: true, lean: true }, (claim) => {
    const volume = withoutClaim.get(claim.metadata.uid);
    withoutClaim.delete(claim.metadata.uid);
    if (!volume || !is('PersistentVolumeClaim', claim) || hasLabel(volume, quarantineLabel)) return;
    const spec = {
      storageClassName: volume.spec?.storageClassName,
      volumeName: volume.metadata.name,
    };
    if (!outlastsClaim(volume, hold)) exposed.set({ ...claim, spec }, volume);
    else if (isCovered(volume, listOf(hold))) protectedOnes.push(volume);
  });
  const isHeld = (volume: Volume): boolean =>
    isInForce(hold) && isHoldable(volume) && isCovered(volume, listOf(hold));
  const gibIn = (some: Volume[]): number => some.reduce((total, one) => total + gibOf(one), 0);
  return {
    protectedGib: gibIn(protectedOnes),
    quarantinedGib: gibIn(quarantined),
    heldVolumes: [...withoutClaim.values()].filter(isHeld).length,
    unprotectedClaims: await countOptedIn(cluster, config, exposed),
  };
}
