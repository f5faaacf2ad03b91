import { parseConfig } from '../../events/config/config.ts';
import { costOf, readPricing } from '../../functions/shared/storage/cost.ts';
import { claimWith } from '../support/claim-scenes.ts';

const ebs = 'ebs.csi.aws.com';
const config = parseConfig({ claims: { prices: { dear: 1, free: 0 } } });

async function priceOf({ driver = ebs, parameters = {}, zone = 'us-east-1a', ...more }) {
  const { size = '100Gi', name = 'class', annotations, attributes, nodes = [] } = more;
  const matchExpressions = [{ key: 'topology.ebs.csi.aws.com/zone', values: [zone] }];
  const volume = {
    kind: 'PersistentVolume',
    metadata: { annotations: { 'pv.kubernetes.io/provisioned-by': driver, ...annotations } },
    spec: {
      capacity: { storage: size },
      storageClassName: name,
      volumeAttributesClassName: attributes,
      nodeAffinity: { required: { nodeSelectorTerms: [{ matchExpressions }] } },
    },
  };
  const reader = {
    list: async () => [{ metadata: { name: 'class' }, provisioner: driver, parameters }],
    listCustom: async () => [{ metadata: { name: 'gold' }, parameters: { iops: '5000' } }],
    listMetadata: async () =>
      nodes.map((region) => ({
        metadata: { labels: { 'topology.kubernetes.io/region': region } },
      })),
  };
  return costOf(volume, await readPricing(reader, config, [volume])).monthlyCost;
}

test.each([
  ['gp3, the default of the CSI driver', {}, 8],
  ['gp2, the default of the in-tree driver', { driver: 'kubernetes.io/aws-ebs' }, 10],
  ['Auto Mode', { driver: 'ebs.csi.eks.amazonaws.com', parameters: { type: 'sc1' } }, 1.5],
  ['whole GiB', { size: '1500Mi' }, 0.16],
  ['gp3 above its baseline', { parameters: { IOPS: '6000', throughput: '250' } }, 8 + 15 + 5],
  ['io1 by the GiB', { parameters: { type: 'io1', iopsPerGB: '50' } }, 12.5 + 325],
  ['io1 at its most', { size: '2000Gi', parameters: { type: 'io1', iopsPerGB: '50' } }, 250 + 4160],
  ['gp3 above 16,000 IOPS', { size: '1000Gi', parameters: { iopsPerGB: '50' } }, 80 + 235],
  ['gp3 at its most', { size: '1000Gi', parameters: { iopsPerGB: '100' } }, 80 + 385],
  ['gp3 at its most for a GiB', { size: '10Gi', parameters: { iopsPerGB: '900' } }, 0.8 + 10],
  ['io1 at its most for a GiB', { parameters: { type: 'io1', iopsPerGB: '99' } }, 12.5 + 325],
  [
    'io2 at its most for a GiB',
    { size: '8Gi', parameters: { type: 'io2', iopsPerGB: '2000' } },
    1 + 520,
  ],
  ['io2 in tiers', { parameters: { type: 'io2', iops: '70000' } }, 12.5 + 2080 + 1472 + 192],
  ['another region', { zone: 'sa-east-1b' }, 15.2],
  ["the nodes' region", { zone: 'zone-a', nodes: ['eu-central-1'] }, 9.52],
  ['claims.region, where nothing names one', { zone: 'zone-a' }, 8],
  ['a VolumeAttributesClass', { attributes: 'gold' }, 18],
  ["a modifier's annotation", { annotations: { 'ebs.csi.aws.com/volumeType': 'st1' } }, 4.5],
  ['claims.prices', { name: 'dear', driver: 'efs.csi.aws.com' }, 100],
  ['a price of nothing', { name: 'free' }, 0],
])('prices %s', async (_, volume, dollars) => expect(await priceOf(volume)).toBe(dollars));

test.each([
  ['EFS', { driver: 'efs.csi.aws.com' }],
  ['a local path', { driver: 'rancher.io/local-path' }],
  ['a class that is gone', { name: 'gp3' }],
  ['a class named like a method', { name: 'constructor' }],
  ['a region without a list', { zone: 'ap-southeast-7a' }],
  ['io2 without its IOPS', { parameters: { type: 'io2' } }],
  ['a type without a list', { parameters: { type: 'sbg1' } }],
  ['a VolumeAttributesClass that is gone', { attributes: 'silver' }],
])('has no price for %s', async (_, volume) => expect(await priceOf(volume)).toBeUndefined());

test('a claim that was never bound costs nothing', () => {
  const claim = claimWith('data', { spec: { volumeName: undefined } });
  expect(costOf(claim, { config, storageClasses: [] })).toEqual({ bytes: 0, monthlyCost: 0 });
});
