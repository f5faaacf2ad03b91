import { hour } from '../../events/duration.ts';
import { claimTools, PVC } from '../support/claims.ts';
import { workload } from '../support/manifests.ts';
import { useWorld } from '../support/world.ts';

// The fixes for idle storage, unprotected disks, sizes and `hold` are in storage-bill.test.ts.

const world = useWorld({
  config: {
    chores: ['pin-images', 'reconcile-claims', 'collect-claims', 'place-pods', 'teardown'],
    teardown: { namespaces: ['test-*'], deleteNamespaces: true },
  },
});
const tools = claimTools(world);

async function succeed(...args) {
  const result = await world.cli(args);
  expect(result).toMatchObject({ code: 0 });
  return result;
}

const deployment = (settings, pod?) => (namespace) =>
  world.create(workload('Deployment', namespace, 'web', { replicas: 0, settings, pod }));

/** The claim has no pod, so the set's controller leaves its owners alone. */
const ownedBy = (makeOwner) => async (namespace) => {
  await tools.createSet(namespace);
  const { apiVersion, kind, metadata } = await makeOwner(namespace);
  const ownerReferences = [{ apiVersion, kind, name: metadata.name, uid: metadata.uid }];
  await tools.createClaim(namespace, 'data-db-1', { labels: { app: 'db' }, ownerReferences });
};

const deletedClaim = (settings) => async (namespace) => {
  const own = { 'protect-claims': 'enabled', ...settings };
  const volume = await tools.createClaim(namespace, 'data', { settings: own });
  await tools.collect(namespace);
  await world.remove(PVC, namespace, 'data');
  await tools.expectDisk(volume, 'Released/Retain');
  await tools.collect(namespace);
};

const labelled = (value) => (namespace) =>
  world.patch('Namespace', '', namespace, {
    metadata: { labels: { 'kubetender.io/admission': value } },
  });

const soon = () => new Date(Date.now() + hour / 2).toISOString();
const image = '127.0.0.1:1/app:1';

const troubles = [
  [
    'ClaimAtRisk',
    'a foreign owner',
    ownedBy((namespace) =>
      world.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { namespace, name: 'owner' } }),
    ),
  ],
  [
    'ClaimAtRisk',
    'a set that owns a claim under Retain',
    ownedBy((namespace) => world.get('StatefulSet', namespace, 'db')),
  ],
  ['ClaimDeleted', 'a protected claim that was deleted', deletedClaim({})],
  ['PurgeImminent', 'an undo window that ends', deletedClaim({ 'undo-window': '2h' })],
  ['SettingWithoutEffect', 'a setting on the wrong kind', deployment({ grace: '1d' })],
  ['InvalidSetting', 'a misspelt key', deployment({ 'pin-image': 'disabled' })],
  ['InvalidSetting', 'a label that the webhook does not select', labelled('true')],
  [
    'AdmissionNotEnabled',
    'a namespace without the label',
    deployment({ 'pin-images': 'on-admission' }),
  ],
  [
    'ImageVariable',
    "a variable that holds its container's image",
    deployment(
      {},
      { containers: [{ name: 'main', image, env: [{ name: 'SELF', value: image }] }] },
    ),
  ],
  ['PlacementLabelMissing', 'a rule without its label', deployment({ isolate: 'tier@zone' })],
  ['TeardownScheduled', 'a workload that will go', deployment({ teardown: '30d' })],
  [
    'TeardownImminent',
    'a namespace that is about to go',
    (namespace) => world.annotate('Namespace', '', namespace, { teardown: soon() }),
  ],
  ['StaleTeardown', 'a request from the past', deployment({ teardown: '2020-01-01T00:00:00Z' })],
];

const scan = async (namespace, reason) =>
  JSON.parse((await succeed('scan', '-n', namespace, '-o', 'json')).stdout).findings.filter(
    (finding) => finding.reason === reason,
  );

const runFix = ({ fix: [program, ...args] }) =>
  program === 'kubectl' ? world.kubectl(args) : succeed(...args);

test.concurrent.each(troubles)('the fix ends %s for %s', async (reason, _, cause) => {
  const namespace = await world.namespace({}, { mute: true });
  await cause(namespace);
  const [finding] = await scan(namespace, reason);
  await runFix(finding);
  // An opt-in takes effect with the chore's next look.
  await tools.reconcile(namespace);
  expect(await scan(namespace, reason)).toEqual([]);
});

test.concurrent('two fixes in turn end ClaimTerminating, and keep the disk', async () => {
  const namespace = await world.namespace({}, { mute: true });
  const [volume] = await tools.createSet(namespace);
  await world.remove(PVC, namespace, 'data-db-0');
  for (const program of ['kubectl', 'kubetender']) {
    const [finding] = await scan(namespace, 'ClaimTerminating');
    expect(finding.fix[0]).toBe(program);
    await runFix(finding);
  }
  expect(await scan(namespace, 'ClaimTerminating')).toEqual([]);
  expect(await tools.bound(namespace, 'data-db-0')).toBe(volume);
});
