import { kinds } from '../../events/kinds.ts';
import type { Cluster } from '../../functions/shared/kubernetes/cluster.ts';
import {
  isTerminating,
  refOf,
  type Claim,
  type Manifest,
  type Volume,
} from '../../functions/shared/kubernetes/objects.ts';
import { pathOf } from '../../functions/shared/kubernetes/paths.ts';
import type { Disks } from './disks.ts';
import { diskKnobs, driverName, warn } from './driver.ts';

export const provisionerFinalizer = 'external-provisioner.volume.kubernetes.io/finalizer';
const provisionedBy = 'pv.kubernetes.io/provisioned-by';
const zoneLabel = 'topology.kubernetes.io/zone';

export const defaultStorageClass = {
  apiVersion: 'storage.k8s.io/v1',
  kind: 'StorageClass',
  metadata: {
    name: 'standard',
    annotations: { 'storageclass.kubernetes.io/is-default-class': 'true' },
  },
  provisioner: driverName,
  reclaimPolicy: 'Delete',
  volumeBindingMode: 'Immediate',
} satisfies Manifest;

export const storageClasses: Manifest[] = [
  defaultStorageClass,
  { ...defaultStorageClass, metadata: { name: 'expandable' }, allowVolumeExpansion: true },
  {
    ...defaultStorageClass,
    metadata: { name: 'zonal' },
    volumeBindingMode: 'WaitForFirstConsumer',
  },
];

async function affinityTo(cluster: Cluster, node: string | undefined): Promise<object | undefined> {
  const zone = node && (await cluster.get('Node', '', node))?.metadata.labels?.[zoneLabel];
  if (!zone) return undefined;
  const matchExpressions = [{ key: zoneLabel, operator: 'In', values: [zone] }];
  return { required: { nodeSelectorTerms: [{ matchExpressions }] } };
}

/** Creates a claim's disk and volume, whichever provisioner its class names. */
export async function provision(cluster: Cluster, claim: Claim, disks?: Disks): Promise<void> {
  const { metadata, spec } = claim;
  // The volume binder sets this once it has found that no existing volume fits.
  const driver = metadata.annotations?.['volume.kubernetes.io/storage-provisioner'];
  if (!driver || !spec?.storageClassName || spec.volumeName || isTerminating(claim)) return;

  const storageClass = await cluster.get('StorageClass', '', spec.storageClassName);
  if (!storageClass) return;
  const node = metadata.annotations?.['volume.kubernetes.io/selected-node'];
  if (storageClass.volumeBindingMode === 'WaitForFirstConsumer' && !node) return;

  const volumeHandle = `disk-${metadata.uid}`;
  const volume = {
    apiVersion: 'v1',
    kind: 'PersistentVolume',
    metadata: {
      name: `pvc-${metadata.uid}`,
      annotations: { [provisionedBy]: driver },
      finalizers: storageClass.reclaimPolicy === 'Delete' ? [provisionerFinalizer] : undefined,
    },
    spec: {
      capacity: { storage: spec.resources?.requests?.storage },
      accessModes: spec.accessModes,
      volumeMode: spec.volumeMode,
      storageClassName: spec.storageClassName,
      volumeAttributesClassName: spec.volumeAttributesClassName,
      persistentVolumeReclaimPolicy: storageClass.reclaimPolicy,
      nodeAffinity: await affinityTo(cluster, node),
      claimRef: { apiVersion: 'v1', ...refOf(claim) },
      csi: { driver: driver.replaceAll('/', '.'), volumeHandle },
    },
  };
  disks?.create(volumeHandle);
  await cluster.write({ verb: 'create', object: volume });
}

/**
 * Keeps a volume's finalizer in step with its policy, and deletes a Released volume whose policy is
 * Delete: the disk first and the object afterwards, whatever has been written to it meanwhile.
 */
export async function reclaim(cluster: Cluster, volume: Volume, disks?: Disks): Promise<void> {
  const { metadata, spec, status } = volume;
  if (!metadata.annotations?.[provisionedBy]) return;
  const others = (metadata.finalizers ?? []).filter((name) => name !== provisionerFinalizer);
  const hasFinalizer = metadata.finalizers?.includes(provisionerFinalizer) ?? false;
  const setFinalizers = (finalizers: string[]): Promise<unknown> =>
    cluster.write({ verb: 'patch', object: volume, patch: { metadata: { finalizers } } });

  if (spec?.persistentVolumeReclaimPolicy !== 'Delete') {
    if (hasFinalizer) await setFinalizers(others);
    return;
  }
  if (isTerminating(volume) && !hasFinalizer) return;
  if (status?.phase === 'Bound' && !hasFinalizer)
    await setFinalizers([...others, provisionerFinalizer]);
  if (status?.phase !== 'Released') return;

  const failure = metadata.annotations[diskKnobs.failDelete];
  if (failure) return warn(cluster, volume, 'VolumeFailedDelete', failure);
  if (spec.csi) disks?.destroy(spec.csi.volumeHandle);
  if (isTerminating(volume)) {
    await setFinalizers(others);
    return;
  }
  await cluster.request({
    method: 'DELETE',
    path: pathOf(kinds.PersistentVolume, '', metadata.name),
    body: { preconditions: { uid: metadata.uid } },
  });
}
