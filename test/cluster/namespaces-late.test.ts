import { parseConfig } from '../../events/config/config.ts';
import { day, hour } from '../../events/duration.ts';
import { copyNamespace } from '../../infra/cli/operations/protect/copy.ts';
import { later, PV, PVC } from '../support/claims.ts';
import { keep, useBareCluster, withoutHistory } from '../support/hold.ts';
import { claim } from '../support/manifests.ts';
import { configMap, namespaceTools, ownedBy, secret } from '../support/namespaces.ts';

// Nothing is installed, and the restore comes days later, when only the copy has a namespace's objects.

const cluster = useBareCluster();
const { world, cli, succeed, sweep, gone, createClaim } = cluster;
const { password, deleteNamespace } = namespaceTools(world);

const onDay = (days) => ({
  faultFor: (request) => withoutHistory.faultFor(request) ?? { ahead: days * day },
});
const restore = (namespace, days, ...flags) =>
  cli(['restore', `ns/${namespace}`, '--yes', ...flags], onDay(days));

async function protectedNamespace({ values = {}, hasDisk = true } = {}) {
  const namespace = await world.namespace(values);
  await world.create(secret(namespace, 'db', 'old'));
  const volume = hasDisk && (await createClaim(namespace, 'data'));
  await succeed(['protect', namespace]);
  return { namespace, volume };
}

/** A deleted namespace whose disk outlasts the window. */
async function deletedAndKept(values?) {
  const { namespace, volume } = await protectedNamespace({ values });
  await world.annotate(PV, '', volume, keep);
  await deleteNamespace(namespace);
  await sweep(namespace);
  return { namespace, volume };
}

describe('a copy that a disk has kept past its window', () => {
  test.concurrent('outlasts a restore of only that disk by seven days', async () => {
    const { namespace } = await deletedAndKept();
    expect(await restore(namespace, 8, '--only', 'pvc/data')).toMatchObject({ code: 0 });
    await sweep(namespace, onDay(14));
    await restore(namespace, 14);
    expect(await password(namespace)).toBe('old');
    expect((await succeed(['sweep', '-n', namespace], onDay(16))).output).toContain('CopyRemoved');
  });

  test.concurrent('outlasts restore --all, which gives protect-objects back', async () => {
    const { namespace } = await deletedAndKept();
    await succeed(['restore', '--all', '-n', namespace], onDay(8));
    const { annotations } = (await world.get('Namespace', '', namespace)).metadata;
    expect(annotations['kubetender.io/protect-objects']).toBe('enabled');
    await sweep(namespace, onDay(8));
    await restore(namespace, 8, '--into-existing');
    expect(await password(namespace)).toBe('old');
  });

  test.concurrent('outlasts a restore with kubectl alone', async () => {
    const { namespace, volume } = await deletedAndKept({ 'undo-window': '1h' });
    await world.namespace({}, { name: namespace });
    await world.patch(PV, '', volume, { spec: { claimRef: { uid: null, resourceVersion: null } } });
    await world.create(claim(namespace, 'data', { spec: { volumeName: volume } }));
    await cluster.bound(namespace, 'data');
    for (const hours of [2, 3]) await sweep(namespace, onDay((hours * hour) / day));
    await restore(namespace, 1, '--into-existing');
    expect(await password(namespace)).toBe('old');
  });
});

test.concurrent('no window runs while the namespace is stuck in Terminating', async () => {
  const { namespace } = await protectedNamespace({ hasDisk: false });
  const finalize = (finalizers) =>
    world.patch('ConfigMap', namespace, 'stuck', { metadata: { finalizers } });
  await world.create(configMap(namespace, 'stuck'));
  await finalize(['example.com/cleanup']);
  await world.remove('Namespace', '', namespace);
  await gone('Secret', namespace, 'db');
  for (const days of [0, 8]) await sweep(namespace, onDay(days));
  await finalize(null);
  await gone('Namespace', '', namespace);

  const target = { name: 'test', config: parseConfig({}), cluster: world.admin };
  for (const days of [9, 15]) await copyNamespace({ ...target, now: later(days * day) }, namespace);
  await restore(namespace, 15);
  expect(await password(namespace)).toBe('old');
});

test.concurrent.each([{ paused: 'enabled' }, { 'undo-window': '30D' }])(
  'under %j a deleted Secret stays, and then has its whole window',
  async (values) => {
    const { namespace } = await protectedNamespace({ hasDisk: false });
    const isInCopy = async (days) => {
      await cli(['sweep', '-n', namespace], onDay(days));
      return (await restore(namespace, days, '--dry-run')).output.includes('Secret');
    };
    await world.remove('Secret', namespace, 'db');
    await sweep(namespace);
    await world.annotate('Namespace', '', namespace, values);
    expect(await isInCopy(8)).toBe(true);
    await world.annotate('Namespace', '', namespace, { paused: null, 'undo-window': null });
    expect([await isInCopy(9), await isInCopy(15), await isInCopy(17)]).toEqual([
      true,
      true,
      false,
    ]);
  },
);

test.concurrent('teardown brings the copy up to date first', async () => {
  const { namespace } = await protectedNamespace({ hasDisk: false });
  await world.patch('Secret', namespace, 'db', { stringData: { password: 'rotated' } });
  const { output } = await succeed(['teardown', `ns/${namespace}`]);
  expect(output).toContain(`kubetender restore ns/${namespace}`);
  await restore(namespace, 1);
  expect(await password(namespace)).toBe('rotated');
});

test.concurrent('--replace leaves what an immutable Secret owns', async () => {
  const { namespace } = await protectedNamespace({ hasDisk: false });
  await world.remove('Secret', namespace, 'db');
  await sweep(namespace);
  const newer = await world.create({ ...secret(namespace, 'db', 'newer'), immutable: true });
  await createClaim(namespace, 'owned', ownedBy(newer));
  await restore(namespace, 1, '--replace');
  const { metadata } = await world.get(PVC, namespace, 'owned');
  expect([await password(namespace), metadata.ownerReferences]).toEqual(['old', undefined]);
});
