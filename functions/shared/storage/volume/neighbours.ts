import type { Cluster } from '../../kubernetes/cluster.ts';
import { groupBy } from '../../kubernetes/group-by.ts';
import { valueAt } from '../../kubernetes/json.ts';
import { is, type Claim, type KubeObject, type Volume } from '../../kubernetes/objects.ts';
import { standsInFor } from './record.ts';

/** What may need a volume from outside its claim's namespace. */
export interface Neighbours {
  /** People bring a disk back by writing a new volume for it. A purge of the old one would delete it under them. */
  onSameDisk?: Volume;
  /** A claim of any namespace that asks for it and is not bound. */
  waitingClaim?: Claim;
}

/** For each kind of source, the fields that name the disk. */
const diskFields: Record<string, string[]> = {
  csi: ['volumeHandle'],
  awsElasticBlockStore: ['volumeID'],
  azureDisk: ['diskURI'],
  azureFile: ['shareName'],
  cephfs: ['monitors', 'path'],
  cinder: ['volumeID'],
  fc: ['targetWWNs', 'wwids', 'lun'],
  flexVolume: ['driver', 'options'],
  flocker: ['datasetName', 'datasetUUID'],
  gcePersistentDisk: ['pdName'],
  glusterfs: ['endpoints', 'path'],
  hostPath: ['path'],
  iscsi: ['iqn', 'lun'],
  local: ['path'],
  nfs: ['server', 'path'],
  photonPersistentDisk: ['pdID'],
  portworxVolume: ['volumeID'],
  quobyte: ['registry', 'volume'],
  rbd: ['pool', 'image'],
  scaleIO: ['system', 'volumeName'],
  storageos: ['volumeNamespace', 'volumeName'],
  vsphereVolume: ['volumePath'],
};

/** An in-tree source and its CSI driver spell one disk differently, and EFS has three ways for an access point. */
const spellings = [/:(fsap-\w+)$/, /^aws:.*\/(vol-\w+)$/, /\/disks\/([^/]+)$/];

export function diskOf({ spec }: Volume): string | undefined {
  const [source, fields] = Object.entries(diskFields).find(([one]) => valueAt(spec, one)) ?? [];
  if (!source || !fields) return undefined;
  const parts = fields.map((field) => valueAt(spec, source, field) ?? '');
  const name = parts
    .map((part) => (typeof part === 'string' ? part : JSON.stringify(part)))
    .join(':');
  if (fields.includes('path')) return name.replace(/\/+/g, '/').replace(/\/$/, '');
  return spellings.map((spelling) => spelling.exec(name)?.[1]).find(Boolean) ?? name;
}

/** A disk, and the folders that it lies in: deleting one of those deletes it too. */
function disksAround(volume: Volume): string[] {
  const folders = diskOf(volume)?.split('/') ?? [];
  return folders.map((_, index) => folders.slice(0, index + 1).join('/'));
}

/** One path on two nodes is two disks. */
function areOnOtherNodes(one: Volume, other: Volume): boolean {
  const nodesOf = ({ spec }: Volume): string[] =>
    ((spec?.local ?? spec?.hostPath) ? (spec.nodeAffinity?.required?.nodeSelectorTerms ?? []) : [])
      .flatMap(({ matchExpressions = [] }) => matchExpressions)
      .flatMap(({ key, operator, values = [] }) =>
        key === 'kubernetes.io/hostname' && operator === 'In' ? values : [],
      );
  const [these, those] = [nodesOf(one), nodesOf(other)];
  return these.length > 0 && those.length > 0 && !these.some((node) => those.includes(node));
}

/** Tells those of `volumes` whose disks another volume is on. */
export function sameDiskAmong(volumes: Volume[]): (other: Volume) => Volume[] {
  const byDisk = groupBy(volumes, diskOf);
  return (other) =>
    disksAround(other)
      .flatMap((disk) => byDisk.get(disk) ?? [])
      .filter((one) => one.metadata.name !== other.metadata.name && !areOnOtherNodes(one, other));
}

/** All that `sameDiskAmong` needs of another volume. */
export function withDiskOnly(volume: KubeObject): KubeObject {
  const { apiVersion, kind, metadata } = volume;
  const fields = [...Object.keys(diskFields), 'nodeAffinity'].flatMap((field) => {
    const value = valueAt(volume, 'spec', field);
    return value ? [[field, value] as const] : [];
  });
  const { name, uid } = metadata;
  const object = { apiVersion, kind, metadata: { name, uid, resourceVersion: '' } };
  return Object.assign(object, { spec: Object.fromEntries(fields) });
}

/** Two lists of the whole cluster, however many volumes are asked about. By the volume's name. */
export async function readNeighbours(
  cluster: Cluster,
  volumes: Volume[],
): Promise<Map<string, Neighbours>> {
  const found = new Map(volumes.map(({ metadata }): [string, Neighbours] => [metadata.name, {}]));
  const sharing = sameDiskAmong(volumes);
  await cluster.select('PersistentVolume', { lean: true }, (other) => {
    if (!is('PersistentVolume', other)) return;
    for (const one of sharing(other))
      if (!standsInFor(one, other)) found.set(one.metadata.name, { onSameDisk: other });
  });
  await cluster.select('PersistentVolumeClaim', { lean: true }, (claim) => {
    if (!is('PersistentVolumeClaim', claim) || claim.status?.phase === 'Bound') return;
    const neighbours = found.get(claim.spec?.volumeName ?? '');
    if (neighbours) neighbours.waitingClaim = claim;
  });
  return found;
}
