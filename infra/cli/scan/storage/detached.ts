import { EC2Client, paginateDescribeVolumes, type Volume } from '@aws-sdk/client-ec2';
import type { Config } from '../../../../events/config/config.ts';
import { clientOptions } from '../../../../functions/shared/aws/clients/options.ts';
import { messageOf } from '../../../../functions/shared/kubernetes/errors.ts';
import { toCents } from '../../../../functions/shared/storage/cost.ts';
import { ebsListPrice } from '../../../../functions/shared/storage/ebs-prices.ts';
import type { Unseen } from '../gaps.ts';
import type { StorageEntry } from './entry.ts';
import { ownershipOf } from '../../../../functions/shared/storage/owner.ts';

/** What the scanned clusters have shown of their disks. */
export interface KnownDisks {
  /** The clusters whose volumes have all been read. */
  clusters: Set<string>;
  handles: Set<string>;
  regions: Set<string>;
}

export interface DetachedSearch {
  known: KnownDisks;
  config: Config;
  /** A later disk may have a volume that the scan has not seen. */
  startedAt: Date;
  namespace?: string;
}

const madeFor = 'kubernetes.io/created-for/';

/** `kubernetes.io/cluster/NAME` is not among them, for the disks of nodes have it too. */
const driverTags = [
  'ebs.csi.aws.com/cluster',
  'CSIVolumeName',
  `${madeFor}pv/name`,
  `${madeFor}pvc/name`,
];

function clusterIn(tags: Record<string, string>): string | undefined {
  const keyed = Object.keys(tags).map((key) => /^kubernetes\.io\/cluster\/(.+)/.exec(key)?.[1]);
  const named = ['ebs.csi.aws.com/cluster-name', 'eks:eks-cluster-name', 'KubernetesCluster'];
  return [...named.map((key) => tags[key]), ...keyed].find(Boolean);
}

function whyDetached(cluster: string | undefined, { clusters }: KnownDisks): string {
  if (cluster && clusters.has(cluster)) return `no PersistentVolume of ${cluster} names it`;
  const doubt = cluster ? `its cluster ${cluster} was not scanned` : 'its cluster is unknown';
  return `no scanned cluster names it, but ${doubt}, and may still want it`;
}

function entryOf(disk: Volume, region: string, search: DetachedSearch): StorageEntry[] {
  const { known, config, startedAt } = search;
  const {
    VolumeId: name = '',
    VolumeType: type = '',
    Size: gib = 0,
    CreateTime = startedAt,
  } = disk;
  const tags = Object.fromEntries(
    (disk.Tags ?? []).map(({ Key = '', Value = '' }) => [Key, Value]),
  );
  const namespace = tags[`${madeFor}pvc/namespace`] ?? '';
  const isCandidate =
    driverTags.some((key) => key in tags) && namespace === (search.namespace ?? namespace);
  if (!isCandidate || known.handles.has(name) || CreateTime > startedAt) return [];
  const cluster = clusterIn(tags);
  const price = ebsListPrice({ region, type, gib, iops: disk.Iops, throughput: disk.Throughput });
  return [
    {
      cluster: cluster ?? null,
      // EC2 does not say when a volume was detached.
      since: null,
      ...ownershipOf([{ labels: tags }], undefined, config),
      labels: tags,
      object: { kind: 'EBSVolume', namespace: '', name },
      state: 'detached',
      gib,
      usdPerMonth: price === undefined ? null : toCents(price),
      why: `a Kubernetes driver made it in ${region} on ${CreateTime.toISOString().slice(0, 10)}; ${whyDetached(cluster, known)}`,
      namespace,
      claim: tags[`${madeFor}pvc/name`],
    },
  ];
}

async function searchRegion(region: string, search: DetachedSearch): Promise<StorageEntry[]> {
  const client = new EC2Client({ ...clientOptions, region });
  // One that is attached is in use, by whichever cluster.
  const Filters = [{ Name: 'status', Values: ['available'] }];
  // The volumes of EKS Auto Mode are managed resources, which an account may hide.
  const query = { Filters, IncludeManagedResources: true };
  const entries: StorageEntry[] = [];
  for await (const page of paginateDescribeVolumes({ client, pageSize: 500 }, query))
    entries.push(...(page.Volumes ?? []).flatMap((disk) => entryOf(disk, region, search)));
  return entries;
}

/** The EBS volumes that a Kubernetes driver made and no scanned cluster names, with the caller's credentials. */
export async function findDetached(
  search: DetachedSearch,
): Promise<{ storage: StorageEntry[]; unseen: Unseen[]; notes: string[] }> {
  const gap = (where: string, why: string): Unseen => ({
    resource: `EBS volumes${where}`,
    namespaces: [],
    effect: `detached ones are left out (${why})`,
  });
  const own = await new EC2Client().config.region().catch(() => undefined);
  const regions = [...new Set([own ?? [], ...search.known.regions].flat())].sort();
  const obstacle =
    (search.known.clusters.size === 0 && 'there are no PersistentVolumes to compare them with') ||
    (regions.length === 0 && 'no volume names a region: set AWS_REGION');
  if (obstacle) return { storage: [], unseen: [gap('', obstacle)], notes: [] };

  const unseen: Unseen[] = [];
  const found = await Promise.all(
    regions.map((region) =>
      searchRegion(region, search).catch((error: unknown) => {
        unseen.push(gap(` in ${region}`, messageOf(error)));
        return [];
      }),
    ),
  );
  const notes = [
    `Detached EBS volumes were looked for in ${regions.join(', ')}, in the account of your credentials.`,
  ];
  return { storage: found.flat(), unseen, notes };
}
