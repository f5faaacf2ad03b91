import type { Config } from '../../../events/config/config.ts';
import { ignoreForbidden } from '../kubernetes/errors.ts';
import { isRecord, valueAt } from '../kubernetes/json.ts';
import type { Claim, KubeObject, Objects, Volume } from '../kubernetes/objects.ts';
import type { Reader } from '../kubernetes/reader.ts';
import { ebsListPrice, iopsWithinLimits, type EbsDisk } from './ebs-prices.ts';

const gibibyte = 2 ** 30;

/** The bytes in a Kubernetes quantity such as `10Gi`, `500M` or `1e9`; 0 if it is none. */
export function bytesOf(quantity: string | undefined): number {
  const match = /^\+?(\d*\.?\d+(?:[eE][+-]?\d{1,2})?)(?:([kKMGTPE])(i?)|(m))?$/.exec(
    quantity?.slice(0, 40) ?? '',
  );
  if (!match) return 0;
  const [, number, prefix, binary, milli] = match;
  const power = prefix ? 'KMGTPE'.indexOf(prefix.toUpperCase()) + 1 : 0;
  return Math.ceil((Number(number) * (binary ? 1024 : 1000) ** power) / (milli ? 1000 : 1));
}

/** A quantity for a person. The API server stores `1.2Gi`, which is no whole number of bytes, as `1288490188800m`. */
export function sizeText(quantity: string): string {
  const bytes = bytesOf(quantity);
  if (!/^\d+m?$/.test(quantity) || bytes < 1024) return quantity;
  const power = Math.min(5, Math.floor(Math.log2(bytes) / 10));
  return `${Number((bytes / 1024 ** power).toFixed(3))}${'KMGTP'.charAt(power - 1)}i`;
}

/** The least size with a unit that is no less than the quantity, for a command to ask for. */
export function sizeAtLeast(quantity: string): string {
  return /^\d+m?$/.test(quantity) ? `${Math.ceil(bytesOf(quantity) / 2 ** 20)}Mi` : quantity;
}

/** To two places. */
export function gibIn(bytes: number): number {
  return Number((bytes / gibibyte).toFixed(2));
}

export function gibOf(volume: Volume): number {
  return gibIn(bytesOf(volume.spec?.capacity?.storage));
}

export function toCents(dollars: number): number {
  return Math.round(dollars * 100) / 100;
}

export interface Cost {
  bytes: number;
  /** In USD. Left out if no price is known. */
  monthlyCost?: number;
}

/** What a cluster says about its disks, beyond the volumes themselves. */
export interface Pricing {
  config: Config;
  storageClasses: Objects['StorageClass'][];
  attributesClasses?: KubeObject[];
  /** That of its nodes. */
  region?: string;
}

export const attributesClasses = 'volumeattributesclasses.storage.k8s.io';

const inTreeDriver = 'kubernetes.io/aws-ebs';
const ebsDrivers = ['ebs.csi.aws.com', 'ebs.csi.eks.amazonaws.com', inTreeDriver];

function isOnEbs({ metadata, spec }: Volume): boolean {
  const drivers = [spec?.csi?.driver, metadata.annotations?.['pv.kubernetes.io/provisioned-by']];
  return !!spec?.awsElasticBlockStore || ebsDrivers.some((driver) => drivers.includes(driver));
}

/** The AWS region that a volume or a node names, by itself or through a zone. */
export function regionOf(object: KubeObject & Pick<Volume, 'spec'>): string | undefined {
  const terms = object.spec?.nodeAffinity?.required?.nodeSelectorTerms ?? [];
  const places = [
    ...terms.flatMap(({ matchExpressions = [] }) =>
      matchExpressions.map(({ key, values = [] }) => [key, values[0] ?? ''] as const),
    ),
    ...Object.entries(object.metadata.labels ?? {}),
  ];
  return places
    .filter(([key]) => /\/(?:zone|region)$/.test(key))
    .map(([, value]) => /^[a-z]{2,4}(?:-[a-z]+)+-\d+/.exec(value)?.[0])
    .find(Boolean);
}

/** Reads nodes and VolumeAttributesClasses only if the price of one of `volumes` depends on them. */
export async function readPricing(
  reader: Reader,
  config: Config,
  volumes: Volume[] = [],
): Promise<Pricing> {
  const onEbs = volumes.filter(isOnEbs);
  const [storageClasses, attributes, nodes] = await Promise.all([
    reader.list('StorageClass'),
    onEbs.some(({ spec }) => spec?.volumeAttributesClassName)
      ? reader.listCustom(attributesClasses).catch(ignoreForbidden)
      : undefined,
    onEbs.every(regionOf) ? undefined : reader.listMetadata('Node').catch(ignoreForbidden),
  ]);
  const node = nodes?.find(regionOf);
  return { config, storageClasses, attributesClasses: attributes, region: node && regionOf(node) };
}

/** The driver reads its parameters in any case. A modifier's annotations say `volumeType`. */
function parametersIn(map: unknown, prefix = ''): [string, string][] {
  return Object.entries(isRecord(map) ? map : {})
    .filter(([key]) => key.startsWith(prefix))
    .map(([key, value]) => [
      key.slice(prefix.length).toLowerCase().replace('volumetype', 'type'),
      String(value).toLowerCase(),
    ]);
}

/** An EBS volume's parameters, as its class made it and as it has been modified since. */
function ebsParametersOf(
  object: Claim | Volume,
  pricing: Pricing,
): Map<string, string> | undefined {
  const { storageClassName, volumeAttributesClassName: modifier } = object.spec ?? {};
  const made = pricing.storageClasses.find(({ metadata }) => metadata.name === storageClassName);
  const modified = pricing.attributesClasses?.find(({ metadata }) => metadata.name === modifier);
  if (!made || !ebsDrivers.includes(made.provisioner) || (modifier && !modified)) return undefined;
  return new Map([
    ['type', made.provisioner === inTreeDriver ? 'gp2' : 'gp3'],
    ...parametersIn(made.parameters),
    ...parametersIn(valueAt(modified, 'parameters')),
    ...parametersIn(object.metadata.annotations, 'ebs.csi.aws.com/'),
  ]);
}

function regionOfDisk(object: Claim | Volume, pricing: Pricing): EbsDisk['region'] {
  const own = object.kind === 'PersistentVolume' ? regionOf(object) : undefined;
  return own ?? pricing.region ?? pricing.config.claims.region;
}

function ebsDiskOf(object: Claim | Volume, bytes: number, pricing: Pricing): EbsDisk | undefined {
  const parameters = ebsParametersOf(object, pricing);
  if (!parameters || (object.kind === 'PersistentVolume' && !isOnEbs(object))) return undefined;
  const amount = (key: string, times = 1): number | undefined =>
    Number(parameters.get(key)) * times || undefined;
  const gib = Math.ceil(bytes / gibibyte);
  const type = parameters.get('type') ?? '';
  const perGib = amount('iopspergb', gib);
  return {
    region: regionOfDisk(object, pricing),
    type,
    gib,
    iops: amount('iops') ?? (perGib && iopsWithinLimits(type, gib, perGib)),
    throughput: amount('throughput'),
  };
}

/** What `claims.prices` makes of so many bytes under this key, if it has the key. */
export function configuredCost(key: string, bytes: number, config: Config): number | undefined {
  const { prices } = config.claims;
  return Object.hasOwn(prices, key) ? toCents((bytes / gibibyte) * (prices[key] ?? 0)) : undefined;
}

function capacityOf(object: Claim | Volume): number {
  if (object.kind === 'PersistentVolume') return bytesOf(object.spec?.capacity?.storage);
  const requests = object.spec?.volumeName ? object.spec.resources?.requests : undefined;
  return bytesOf((object.status?.capacity ?? requests)?.storage);
}

/**
 * What a volume costs, or would with a capacity of `bytes`. A claim stands in for a volume that could
 * not be read. One that was never bound has no disk, and costs nothing.
 */
export function costOf(object: Claim | Volume, pricing: Pricing, bytes = capacityOf(object)): Cost {
  if (bytes === 0) return { bytes, monthlyCost: 0 };
  const configured = configuredCost(object.spec?.storageClassName ?? '', bytes, pricing.config);
  const disk = configured === undefined ? ebsDiskOf(object, bytes, pricing) : undefined;
  const price = configured ?? (disk && ebsListPrice(disk));
  return price === undefined ? { bytes } : { bytes, monthlyCost: toCents(price) };
}
