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
/** Admission policies tell writers apart by this name. */
const asProvisioner = { fieldManager: 'csi-provisioner' };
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

const csiNameOf = (provisioner: string): string => provisioner.replaceAll('/', '.');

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
      csi: { driver: csiNameOf(driver), volumeHandle },
    },
  };
  disks?.create(volumeHandle);
  await cluster.write({ verb: 'create', object: volume }, asProvisioner);
}

/** A provisioner also takes its driver's hand-written volumes. A driver exists if a class names it. */
async function hasProvisioner(cluster: Cluster, { metadata, spec }: Volume): Promise<boolean> {
  if (metadata.annotations?.[provisionedBy]) return true;
  const driver = spec?.csi?.driver;
  if (!driver) return false;
  const classes = await cluster.list('StorageClass');
  return classes.some(({ provisioner }) => csiNameOf(provisioner) === driver);
}

async function setFinalizer(cluster: Cluster, volume: Volume, isSet: boolean): Promise<void> {
  const others = (volume.metadata.finalizers ?? []).filter((name) => name !== provisionerFinalizer);
  const finalizers = isSet ? [...others, provisionerFinalizer] : others;
  await cluster.write(
    { verb: 'patch', object: volume, patch: { metadata: { finalizers } } },
    asProvisioner,
  );
}

/** The disk goes first and the object afterwards, whatever has been written to it meanwhile. */
async function deleteVolume(cluster: Cluster, volume: Volume, disks?: Disks): Promise<void> {
  const { metadata, spec } = volume;
  const failure = metadata.annotations?.[diskKnobs.failDelete];
  if (failure) return warn(cluster, volume, 'VolumeFailedDelete', failure);
  if (spec?.csi) disks?.destroy(spec.csi.volumeHandle);
  if (isTerminating(volume)) return setFinalizer(cluster, volume, false);
  await cluster.request({
    method: 'DELETE',
    path: pathOf(kinds.PersistentVolume, '', metadata.name),
    body: { preconditions: { uid: metadata.uid } },
  });
}

/**
 * Keeps a volume's finalizer in step with its policy, and deletes a Released volume whose policy is
 * Delete. One that is being deleted without the finalizer is left alone, and so leaks its disk.
 */
export async function reclaim(cluster: Cluster, volume: Volume, disks?: Disks): Promise<void> {
  const { metadata, spec, status } = volume;
  const hasFinalizer = metadata.finalizers?.includes(provisionerFinalizer) ?? false;
  const isDelete = spec?.persistentVolumeReclaimPolicy === 'Delete';
  if (!hasFinalizer && (!isDelete || isTerminating(volume))) return;
  if (!(await hasProvisioner(cluster, volume))) return;

  if (!isDelete) await setFinalizer(cluster, volume, false);
  else if (status?.phase === 'Released') await deleteVolume(cluster, volume, disks);
  else if (status?.phase === 'Bound' && !hasFinalizer) await setFinalizer(cluster, volume, true);
}
