import { claim } from './manifests.ts';

export const storageClass = (name, provisioner, parameters = {}, reclaimPolicy = 'Delete') => ({
  apiVersion: 'storage.k8s.io/v1',
  kind: 'StorageClass',
  metadata: { name },
  provisioner,
  parameters,
  reclaimPolicy,
});

/** The spec of a claim of this class and size. */
export const sized = (storageClassName, storage) => ({
  ...claim('', '').spec,
  storageClassName,
  resources: { requests: { storage } },
});

/** An EBS volume that someone wrote by hand. No claim takes it unasked, for its mode is Block. */
export const staticVolume = (name, storage, { zone = 'us-east-1a', ...spec } = {}) => ({
  apiVersion: 'v1',
  kind: 'PersistentVolume',
  metadata: { name, labels: { 'topology.kubernetes.io/zone': zone } },
  spec: {
    capacity: { storage },
    accessModes: ['ReadWriteOnce'],
    volumeMode: 'Block',
    storageClassName: 'gp3',
    csi: { driver: 'ebs.csi.aws.com', volumeHandle: name },
    ...spec,
  },
});

/** Another volume on a volume's disk. It is reserved for one PVC, or that of any other test could take it. */
export const secondVolume = (
  { apiVersion, kind, spec },
  name,
  namespace = 'elsewhere',
  claim = 'data',
) => ({
  apiVersion,
  kind,
  metadata: { name },
  spec: { ...spec, claimRef: { namespace, name: claim } },
});

export const snapshotDefinition = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: {
    name: 'volumesnapshots.snapshot.storage.k8s.io',
    annotations: { 'api-approved.kubernetes.io': 'unapproved, for a test' },
  },
  spec: {
    group: 'snapshot.storage.k8s.io',
    scope: 'Namespaced',
    names: { kind: 'VolumeSnapshot', plural: 'volumesnapshots' },
    versions: [
      {
        name: 'v1',
        served: true,
        storage: true,
        schema: {
          openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true },
        },
      },
    ],
  },
};

export const snapshotContentDefinition = {
  ...snapshotDefinition,
  metadata: {
    ...snapshotDefinition.metadata,
    name: 'volumesnapshotcontents.snapshot.storage.k8s.io',
  },
  spec: {
    ...snapshotDefinition.spec,
    scope: 'Cluster',
    names: { kind: 'VolumeSnapshotContent', plural: 'volumesnapshotcontents' },
  },
};

export const snapshotContent = (name, volumeSnapshotRef, deletionPolicy = 'Retain') => ({
  apiVersion: 'snapshot.storage.k8s.io/v1',
  kind: 'VolumeSnapshotContent',
  metadata: { name },
  spec: { deletionPolicy, volumeSnapshotRef },
  status: { restoreSize: 3 * 2 ** 30 },
});

export const snapshot = (namespace, name, source, restoreSize) => ({
  apiVersion: 'snapshot.storage.k8s.io/v1',
  kind: 'VolumeSnapshot',
  metadata: { namespace, name },
  spec: { source: { persistentVolumeClaimName: source } },
  status: { readyToUse: true, restoreSize },
});
