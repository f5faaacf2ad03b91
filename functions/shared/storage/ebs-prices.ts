// Amazon's on-demand list prices for EBS as of 2021, in USD a month.

type Row = [
  /** Per GiB. io1 and io2 cost the same. */
  gib: [gp3: number, gp2: number, io: number, st1: number, sc1: number],
  /** Per provisioned IOPS. io2 has three tiers, which are not known for every region. */
  iops: [gp3: number, io1: number, ...io2: number[]],
];

// prettier-ignore
const regions = new Map(Object.entries<Row>({
  'af-south-1':     [[0.1047, 0.1309, 0.16422, 0.0595, 0.019992], [0.0065, 0.08568]],
  'ap-east-1':      [[0.1056, 0.132,  0.1518,  0.0594, 0.0198],   [0.0066, 0.0792, 0.079, 0.055, 0.039]],
  'ap-northeast-1': [[0.096,  0.12,   0.142,   0.054,  0.018],    [0.006,  0.074,  0.074, 0.052, 0.036]],
  'ap-northeast-2': [[0.0912, 0.114,  0.1278,  0.051,  0.0174],   [0.0057, 0.0666, 0.067, 0.047, 0.033]],
  'ap-northeast-3': [[0.096,  0.12,   0.142,   0.054,  0.018],    [0.006,  0.074]],
  'ap-south-1':     [[0.0912, 0.114,  0.131,   0.051,  0.0174],   [0.0057, 0.068,  0.068, 0.048, 0.033]],
  'ap-southeast-1': [[0.096,  0.12,   0.138,   0.054,  0.018],    [0.006,  0.072,  0.072, 0.05,  0.035]],
  'ap-southeast-2': [[0.096,  0.12,   0.138,   0.054,  0.018],    [0.006,  0.072,  0.072, 0.05,  0.035]],
  'ca-central-1':   [[0.088,  0.11,   0.138,   0.05,   0.0168],   [0.0055, 0.072,  0.072, 0.05,  0.035]],
  'eu-central-1':   [[0.0952, 0.119,  0.149,   0.054,  0.018],    [0.006,  0.078,  0.078, 0.055, 0.038]],
  'eu-north-1':     [[0.0836, 0.1045, 0.1311,  0.0475, 0.01596],  [0.0052, 0.0684, 0.068, 0.048, 0.034]],
  'eu-south-1':     [[0.0924, 0.1155, 0.1449,  0.0525, 0.01764],  [0.0058, 0.0756]],
  'eu-west-1':      [[0.088,  0.11,   0.138,   0.05,   0.0168],   [0.0055, 0.072,  0.072, 0.05,  0.035]],
  'eu-west-2':      [[0.0928, 0.116,  0.145,   0.053,  0.0174],   [0.0058, 0.076,  0.076, 0.053, 0.037]],
  'eu-west-3':      [[0.0928, 0.116,  0.145,   0.053,  0.0174],   [0.0058, 0.076]],
  'me-south-1':     [[0.0968, 0.121,  0.1518,  0.055,  0.01848],  [0.0061, 0.0792, 0.079, 0.055, 0.039]],
  'sa-east-1':      [[0.152,  0.19,   0.238,   0.086,  0.0288],   [0.0095, 0.091]],
  'us-east-1':      [[0.08,   0.1,    0.125,   0.045,  0.015],    [0.005,  0.065,  0.065, 0.046, 0.032]],
  'us-east-2':      [[0.08,   0.1,    0.125,   0.045,  0.015],    [0.005,  0.065,  0.065, 0.046, 0.032]],
  'us-west-1':      [[0.096,  0.12,   0.138,   0.054,  0.018],    [0.006,  0.072,  0.072, 0.05,  0.035]],
  'us-west-2':      [[0.08,   0.1,    0.125,   0.045,  0.015],    [0.005,  0.065,  0.065, 0.046, 0.032]],
}));

const gp3Includes = { iops: 3000, throughput: 125 };
const io2Tier = 32_000;

const iopsLimits = new Map([
  ['gp3', { least: 3000, most: 80_000, perGib: 500 }],
  ['io1', { least: 100, most: 64_000, perGib: 50 }],
  ['io2', { least: 100, most: 256_000, perGib: 1000 }],
]);

/** The driver brings what `iopsPerGB` asks for into the range of the type and the size. */
export function iopsWithinLimits(type: string, gib: number, asked: number): number | undefined {
  const limits = iopsLimits.get(type);
  return limits && Math.max(limits.least, Math.min(asked, limits.most, gib * limits.perGib));
}

export interface EbsDisk {
  region: string;
  type: string;
  gib: number;
  iops?: number;
  /** MiB a second. */
  throughput?: number;
}

/** Undefined if the region, the type, or the IOPS of a type that is billed by them is not known. */
export function ebsListPrice({ region, type, gib, iops, throughput }: EbsDisk): number | undefined {
  const row = regions.get(region);
  if (!row) return undefined;
  const [[gp3, gp2, io, st1, sc1], [gp3Iops, io1Iops, ...io2Iops]] = row;
  const above = (included: number, amount = 0): number => Math.max(0, amount - included);
  switch (type) {
    case 'gp3':
      // One MiB/s costs half as much as one GiB.
      return (
        gib * gp3 +
        above(gp3Includes.iops, iops) * gp3Iops +
        (above(gp3Includes.throughput, throughput) * gp3) / 2
      );
    case 'io1':
      return iops === undefined ? undefined : gib * io + iops * io1Iops;
    case 'io2':
      if (iops === undefined || io2Iops.length === 0) return undefined;
      return io2Iops.reduce(
        (sum, price, tier) =>
          sum + price * Math.min(above(tier * io2Tier, iops), tier < 2 ? io2Tier : Infinity),
        gib * io,
      );
    case 'gp2':
    case 'st1':
    case 'sc1':
      return gib * { gp2, st1, sc1 }[type];
    default:
      return undefined;
  }
}
