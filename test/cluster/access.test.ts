// The cluster gets its manifests as a team without the custom resource would give them.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { kinds } from '../../events/kinds.ts';
import { userOf } from '../../events/names.ts';
import { choreNames } from '../../events/routing.ts';
import { journalNamespaceLabel } from '../../functions/shared/chores/journals.ts';
import { createCluster } from '../../functions/shared/kubernetes/cluster.ts';
import { pathOf } from '../../functions/shared/kubernetes/paths.ts';
import { readInstallation } from '../../infra/cluster/installation.ts';
import { startSandbox } from '../../infra/sandbox/sandbox.ts';
import { kubetender } from '../support/command.ts';
import { eventually } from '../support/eventually.ts';
import { frugal } from '../support/frugal.ts';
import { claim, pod, workload } from '../support/manifests.ts';
import { worldOf } from '../support/world.ts';

const functions = [...choreNames, 'sweep', 'admit'];
const world = worldOf(() => ({ sandbox }));
let sandbox, file, asFunction;

const configMap = (name, labels = {}, namespace = 'kubetender') => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name, namespace, labels },
});

const copy = (name, namespace = 'kubetender') => ({
  apiVersion: 'v1',
  kind: 'Secret',
  type: 'kubetender.io/copy',
  metadata: { name, namespace, labels: { 'state.kubetender.io/copy': 'shop' } },
});

/** The functions whose users get past authorization and admission with a request that stores nothing. */
async function whoMay(verb, kind, namespace, nameOrObject?) {
  const name = ['list', 'create'].includes(verb) ? undefined : nameOrObject;
  const request = {
    path: `${pathOf(kinds[kind], namespace, name)}?dryRun=All`,
    ...{
      list: { method: 'GET' },
      get: { method: 'GET' },
      delete: { method: 'DELETE' },
      create: { method: 'POST', body: nameOrObject },
      patch: {
        method: 'PATCH',
        contentType: 'application/merge-patch+json',
        body: { metadata: { annotations: { touched: 'yes' } } },
      },
    }[verb],
  };
  const allowed = [];
  for (const user of functions) {
    try {
      await asFunction.get(user).request(request);
      allowed.push(user);
    } catch (error) {
      if (error.status !== 403) throw error;
    }
  }
  return allowed;
}

beforeAll(async () => {
  sandbox = await startSandbox(frugal({ users: functions.map(userOf), standIn: false }));
  asFunction = new Map(
    functions.map((name) => [name, createCluster(sandbox.connectionFor(userOf(name)))]),
  );
  file = join(sandbox.directory, 'kubetender.json');
  const clusters = [{ name: 'prod' }, { name: 'no', dryRun: true }];
  writeFileSync(file, JSON.stringify({ clusters, chores: choreNames }));
  const { stdout, stderr } = await kubetender(['manifests', '--config', file, '--cluster', 'no']);
  expect(stderr).toBe('');
  await world.kubectl(['apply', '-f', '-'], stdout);
  await world.namespace({}, { name: 'shop' });
  await Promise.all(
    [
      ...['shop', 'kube-system'].flatMap((namespace) => [
        workload('Deployment', namespace, 'web', { replicas: 0 }),
        claim(namespace, 'data'),
        configMap('settings', {}, namespace),
      ]),
      pod('shop', 'one'),
      configMap('ledger-shop'),
      copy('copy-old'),
      { ...copy('slack'), type: 'Opaque' },
      configMap('relabel-old', { [journalNamespaceLabel]: 'shop' }),
    ].map(world.create),
  );
  // The API server takes a moment to load a policy.
  await eventually(async () => {
    expect(await whoMay('patch', 'ConfigMap', 'kubetender', 'installation')).toEqual([]);
    expect(await whoMay('patch', 'Deployment', 'kube-system', 'web')).toEqual([]);
    expect(await whoMay('delete', 'Secret', 'kubetender', 'slack')).toEqual([]);
  });
});
afterAll(() => sandbox?.stop());

const secret = { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'key' } };
const journalLabels = { [journalNamespaceLabel]: 'shop' };

test.each([
  ['read a Secret', ['get', 'Secret', 'shop', 'key'], []],
  ['list Secrets', ['list', 'Secret', ''], ['protect-objects']],
  ['create a Secret', ['create', 'Secret', 'shop', secret], []],
  ['create a copy', ['create', 'Secret', 'kubetender', copy('copy-new')], ['protect-objects']],
  ['delete a copy', ['delete', 'Secret', 'kubetender', 'copy-old'], ['protect-objects']],
  ['create a copy elsewhere', ['create', 'Secret', 'shop', copy('copy-new', 'shop')], []],
  [
    'create a copy of another type',
    ['create', 'Secret', 'kubetender', { ...copy('copy-new'), type: 'Opaque' }],
    [],
  ],
  ['delete another Secret at home', ['delete', 'Secret', 'kubetender', 'slack'], []],
  ["list a team's ConfigMaps", ['list', 'ConfigMap', 'shop'], ['relabel', 'protect-objects']],
  ["delete a team's ConfigMap", ['delete', 'ConfigMap', 'shop', 'settings'], []],
  ['change a ConfigMap in kube-system', ['patch', 'ConfigMap', 'kube-system', 'settings'], []],
  ['create a pod', ['create', 'Pod', 'shop', pod('shop', 'two')], []],
  ['create a claim', ['create', 'PersistentVolumeClaim', 'shop', claim('shop', 'new')], []],
  ['delete a volume', ['delete', 'PersistentVolume', '', 'any'], []],
  ['change a node', ['patch', 'Node', '', 'any'], []],
  ['change its own role', ['patch', 'ClusterRole', '', 'kubetender:relabel'], []],
  ['delete a policy', ['delete', 'ValidatingAdmissionPolicy', '', 'kubetender-home'], []],
  ['lift a pause', ['patch', 'Namespace', '', 'kubetender'], []],
  ['delete a namespace', ['delete', 'Namespace', '', 'shop'], []],
  [
    'change a workload',
    ['patch', 'Deployment', 'shop', 'web'],
    ['pin-images', 'place-pods', 'relabel', 'teardown'],
  ],
  [
    'create a workload',
    ['create', 'Deployment', 'shop', workload('Deployment', 'shop', 'new')],
    ['relabel'],
  ],
  ['delete a workload', ['delete', 'Deployment', 'shop', 'web'], ['relabel', 'teardown']],
  ['delete a pod', ['delete', 'Pod', 'shop', 'one'], ['teardown']],
  ['delete a claim', ['delete', 'PersistentVolumeClaim', 'shop', 'data'], ['collect-claims']],
  ['change a workload in kube-system', ['patch', 'Deployment', 'kube-system', 'web'], []],
  ['delete a claim in kube-system', ['delete', 'PersistentVolumeClaim', 'kube-system', 'data'], []],
  [
    "create the cluster's ledger",
    ['create', 'ConfigMap', 'kubetender', configMap('ledger')],
    choreNames,
  ],
  ['change a ledger', ['patch', 'ConfigMap', 'kubetender', 'ledger-shop'], choreNames],
  ['delete a ledger', ['delete', 'ConfigMap', 'kubetender', 'ledger-shop'], choreNames],
  [
    'create a journal',
    ['create', 'ConfigMap', 'kubetender', configMap('relabel-new', journalLabels)],
    ['relabel'],
  ],
  ['change a journal', ['patch', 'ConfigMap', 'kubetender', 'relabel-old'], ['relabel']],
  ['delete a journal', ['delete', 'ConfigMap', 'kubetender', 'relabel-old'], ['relabel']],
  [
    'label a ledger as a journal',
    ['create', 'ConfigMap', 'kubetender', configMap('ledger-x', journalLabels)],
    [],
  ],
  [
    'create any other ConfigMap at home',
    ['create', 'ConfigMap', 'kubetender', configMap('ledgers')],
    [],
  ],
  ['change the configuration', ['patch', 'ConfigMap', 'kubetender', 'installation'], []],
  ['delete the configuration', ['delete', 'ConfigMap', 'kubetender', 'installation'], []],
])(
  'the right to %s is with those that need it, and refused to all others',
  async (_, request, users) => {
    expect(await whoMay(...request)).toEqual(users);
  },
);

test('a guarded claim is not made or updated from a manifest that names an earlier namespace', async () => {
  const namespace = await world.namespace();
  function exported(name, uid) {
    const ownerReferences = [{ apiVersion: 'v1', kind: 'Namespace', name, uid }];
    const manifest = claim(namespace, 'data', { ownerReferences });
    manifest.metadata.annotations = { 'state.kubetender.io/guard': '{}' };
    return world.admitted(manifest);
  }
  await eventually(() =>
    expect(exported(namespace, 'earlier')).rejects.toThrow(/Take ownerReferences out/),
  );
  await exported(namespace, (await world.get('Namespace', '', namespace)).metadata.uid);
  await exported('elsewhere', 'other');

  await world.create(claim(namespace, 'data'));
  const ownerReferences = [
    { apiVersion: 'v1', kind: 'Namespace', name: namespace, uid: 'earlier' },
  ];
  const metadata = { ownerReferences, annotations: { 'state.kubetender.io/guard': '{}' } };
  await expect(
    world.patch('PersistentVolumeClaim', namespace, 'data', { metadata }),
  ).rejects.toThrow(/Take ownerReferences out/);
});

test('the policy for kube-* namespaces covers every kind that a function may change there', async () => {
  const { spec } = await world.get('ValidatingAdmissionPolicy', '', 'kubetender-limits');
  const covered = spec.matchConstraints.resourceRules.flatMap(({ resources }) => resources);
  const changeable = (await world.list('ClusterRole'))
    .filter(({ metadata }) => metadata.name.startsWith('kubetender:'))
    .flatMap(({ rules }) => rules)
    .filter(({ verbs }) => verbs.some((verb) => !['get', 'list'].includes(verb)))
    .flatMap(({ resources }) => resources)
    .filter((resource) => !covered.includes(resource) && !resource.endsWith('/finalizers'));
  expect(new Set(changeable)).toEqual(
    new Set(['events', 'persistentvolumes', 'validatingadmissionpolicies']),
  );
});

describe('manifests', () => {
  test("publishes one cluster's configuration, and prints the same again from the cluster", async () => {
    expect(await readInstallation(sandbox.admin)).toMatchObject({
      cluster: 'no',
      config: { dryRun: true, clusters: [{ name: 'no' }] },
    });
    const [fromFile, fromCluster] = await Promise.all([
      kubetender(['manifests', '--config', file, '--cluster', 'no', '-o', 'json']),
      kubetender(['manifests', '--kubeconfig', sandbox.kubeconfig, '-o', 'json']),
    ]);
    expect(JSON.parse(fromCluster.stdout)).toEqual(JSON.parse(fromFile.stdout));
  });

  test('gives nobody the right to read Secrets unless the chore is listed', async () => {
    const { stdout } = await kubetender(['manifests']);
    expect([stdout.includes('kubetender:teardown'), stdout.includes('protect-objects')]).toEqual([
      true,
      false,
    ]);
  });

  test('needs no cluster, and adds the webhook when it is given an address', async () => {
    const url = 'https://127.0.0.1:1/admit/default/secret';
    const { stdout } = await kubetender(['manifests', '--admission-url', url, '-o', 'json']);
    expect(JSON.parse(stdout).items.at(-1).webhooks[0].clientConfig).toEqual({ url });
  });

  test.each([
    [[], 'Pass --cluster with one of: prod, no'],
    [['--cluster', 'typo'], 'Pass --cluster with one of: prod, no'],
    [['--cluster', 'prod', '--admission-url', 'http://127.0.0.1:1/admit/a/b'], 'takes https://'],
    [['--cluster', 'prod', '--admission-ca', 'ca.pem'], 'needs --admission-url'],
  ])('refuses %j', async (words, message) => {
    expect(await kubetender(['manifests', '--config', file, ...words])).toEqual({
      code: 2,
      stdout: '',
      stderr: expect.stringContaining(message),
    });
  });
});
