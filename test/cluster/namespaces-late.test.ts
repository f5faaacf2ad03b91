import { day, hour } from '../../events/duration.ts';
import { protectObjects } from '../../functions/protect-objects/chore.ts';
import { listParts } from '../../functions/shared/copies/store.ts';
import { claimTools, PV, PVC } from '../support/claims.ts';
import { keep, leavingSetAway, reasonsIn, reclaimBy, useBareCluster } from '../support/hold.ts';
import { claim, workload } from '../support/manifests.ts';
import {
  configMap,
  lateTools,
  namespaceTools,
  onDay,
  ownedBy,
  pastSecondOf,
  secret,
} from '../support/namespaces.ts';

// Nothing is installed, and the restore comes days later, when only the copy has a namespace's objects.

const cluster = useBareCluster();
const { world, cli, succeed, sweep, gone, createClaim } = cluster;
const { password, names, deleteNamespace } = namespaceTools(world);
const { restore, protectedNamespace } = lateTools(cluster);
const lookAt = (namespace, days, options?) => cluster.run(protectObjects, namespace, days, options);
const copies = (namespace) => listParts(world.admin, namespace);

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
    expect(await restore(namespace, 8, '--only', 'pvc/data')).toMatchObject({
      code: 0,
      output: expect.stringContaining('seven days after the disks are back: db'),
    });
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

test.concurrent('a Secret that is deleted days after its kept disk stays with it', async () => {
  const { namespace, volume } = await protectedNamespace();
  await world.annotate(PV, '', volume, keep);
  await cluster.deleteClaim(namespace);
  await sweep(namespace);
  await world.create(configMap(namespace, 'other'));
  await sweep(namespace, onDay(2));
  await world.remove('Secret', namespace, 'db');
  for (const days of [2, 20]) await sweep(namespace, onDay(days));
  await restore(namespace, 20);
  expect(await password(namespace)).toBe('old');
});

test.concurrent('the plan points out what a kept disk has held for weeks', async () => {
  const { namespace, volume } = await protectedNamespace();
  await world.annotate(PV, '', volume, keep);
  await cluster.quarantine(namespace, volume);
  await world.remove('Secret', namespace, 'db');
  for (const days of [30, 100]) await sweep(namespace, onDay(days));
  expect((await restore(namespace, 100)).output).toMatch(/Secret \S+ has been gone since/);
  expect(await password(namespace)).toBe('old');
});

test.concurrent('a Retain disk keeps its password before it is quarantined', async () => {
  const { namespace, volume } = await protectedNamespace();
  await world.patch(PV, '', volume, reclaimBy('Retain'));
  await world.remove('Secret', namespace, 'db');
  await sweep(namespace);
  await cluster.deleteClaim(namespace);
  await cluster.expectVolume(volume, 'Released/Retain');
  await lookAt(namespace, 8);
  await restore(namespace, 8);
  expect(await password(namespace)).toBe('old');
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

  for (const days of [9, 15]) await lookAt(namespace, days);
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

test.concurrent('teardown copies a workload that is newer than the copy', async () => {
  const { namespace } = await protectedNamespace({ hasDisk: false });
  await world.create(workload('Deployment', namespace, 'web'));
  await succeed(['teardown', 'deploy/web', '-n', namespace]);
  await restore(namespace, 1);
  await world.ready('Deployment', namespace, 'web');
});

describe('a Secret that is changed and deleted between two copies', () => {
  async function rotatedAndDeleted() {
    const { namespace } = await protectedNamespace({ hasDisk: false });
    await world.patch('Secret', namespace, 'db', { stringData: { password: 'rotated' } });
    await world.remove('Secret', namespace, 'db');
    return namespace;
  }

  test.concurrent("is searched for when the namespace's edit shows it gone", async () => {
    const namespace = await rotatedAndDeleted();
    await lookAt(namespace, 0, { isNamespaceEdit: true });
    await restore(namespace, 1);
    expect(await password(namespace)).toBe('rotated');
  });

  test.concurrent('is stored by a restore that is refused, for its second run', async () => {
    const namespace = await rotatedAndDeleted();
    const faultFor = ({ method, url }) =>
      method === 'POST' && url.includes(`/${namespace}/secrets`)
        ? { status: 403, reason: 'Forbidden' }
        : undefined;
    expect((await cli(['restore', `ns/${namespace}`, '--yes'], { faultFor })).code).toBe(1);
    await restore(namespace, 1);
    expect(await password(namespace)).toBe('rotated');
  });
});

test.concurrent('of namesakes that were deleted in turn, the last comes back', async () => {
  const namespace = await world.namespace();
  const first = await world.create(secret(namespace, 'db', 'typo'));
  await createClaim(namespace, 'data');
  await succeed(['protect', namespace, '--claims-only']);
  await world.remove('Secret', namespace, 'db');
  await pastSecondOf(first);
  await world.create(secret(namespace, 'db', 'right'));
  await succeed(['protect', namespace]);
  await world.remove('Secret', namespace, 'db');
  await sweep(namespace);
  await succeed(['restore', `ns/${namespace}`, '--yes']);
  expect(await password(namespace)).toBe('right');
});

test.concurrent(
  'what is deleted after a partial restore outranks the deleted namespace',
  async () => {
    const { namespace, volume } = await protectedNamespace();
    await deleteNamespace(namespace);
    await sweep(namespace);
    await restore(namespace, 0, '--only', 'secret/db,pvc/data');
    await world.patch('Secret', namespace, 'db', { stringData: { password: 'rotated' } });
    await world.remove('Secret', namespace, 'db');
    await cluster.deleteClaim(namespace);
    await sweep(namespace);
    expect(await restore(namespace, 1)).toMatchObject({ code: 0 });
    expect(await cluster.dataOf(namespace, 'data')).toBe(volume);
    expect(await password(namespace)).toBe('rotated');
  },
);

test.concurrent('neither a restore nor a look in a pause starts a notice', async () => {
  const { namespace } = await protectedNamespace({ hasDisk: false });
  await world.annotate('Namespace', '', namespace, { 'protect-objects': null });
  await restore(namespace, 0);
  await world.annotate('Namespace', '', namespace, { paused: 'enabled' });
  await lookAt(namespace, 0);
  await world.annotate('Namespace', '', namespace, { paused: null });
  expect(reasonsIn(await sweep(namespace, onDay(8)))).toEqual(['ProtectionEnding']);
});

test.concurrent('a protect that comes after the delete hides no history', async () => {
  const namespace = await world.namespace();
  await world.create(secret(namespace, 'db', 'old'));
  await createClaim(namespace, 'data');
  await world.remove('Secret', namespace, 'db');
  await succeed(['protect', namespace]);
  await succeed(['restore', `ns/${namespace}`, '--yes']);
  expect(await password(namespace)).toBe('old');
});

test.concurrent('what is deleted just before copying ends stays for its window', async () => {
  const { namespace } = await protectedNamespace({ hasDisk: false });
  await world.remove('Secret', namespace, 'db');
  await world.annotate('Namespace', '', namespace, { 'protect-objects': 'disabled' });
  await sweep(namespace, onDay(1));
  await restore(namespace, 1);
  expect(await password(namespace)).toBe('old');
});

test.concurrent('the notice of protect-objects does not run out in a pause', async () => {
  const { namespace } = await protectedNamespace({ hasDisk: false });
  await world.annotate('Namespace', '', namespace, { 'protect-objects': null });
  await sweep(namespace);
  await world.annotate('Namespace', '', namespace, { paused: 'enabled' });
  await sweep(namespace, onDay(8));
  await deleteNamespace(namespace);
  await lookAt(namespace, 8);
  await restore(namespace, 8);
  expect(await password(namespace)).toBe('old');
});

test.concurrent.each([
  ['past its window', false, [0, 8], [9, 15]],
  ['and unseen meanwhile', false, [0], [7.5]],
  ['beside a disk that is kept', true, [0, 2], [3, 20]],
])('an object that was Terminating %s can still be restored', async (_, hasDisk, before, since) => {
  const { namespace, volume } = await protectedNamespace({ hasDisk });
  const finalize = (finalizers) =>
    world.patch('Secret', namespace, 'db', { metadata: { finalizers } });
  await finalize(['example.com/cleanup']);
  await world.remove('Secret', namespace, 'db');
  if (hasDisk) {
    await world.annotate(PV, '', volume, keep);
    await cluster.deleteClaim(namespace);
  }
  for (const days of before) await sweep(namespace, onDay(days));
  await finalize(null);
  for (const days of since) await sweep(namespace, onDay(days));
  await restore(namespace, since.at(-1));
  expect(await password(namespace)).toBe('old');
});

test.concurrent(
  'sweep refreshes the copy where its chore is missing, and says that it is',
  async () => {
    const { namespace } = await protectedNamespace({ hasDisk: false });
    await world.patch('Secret', namespace, 'db', { stringData: { password: 'rotated' } });
    const report = await sweep(namespace, { config: { chores: ['protect-claims'] } });
    expect(reasonsIn(report)).toEqual(['ChoreNotInstalled']);
    await deleteNamespace(namespace);
    await restore(namespace, 1);
    expect(await password(namespace)).toBe('rotated');
  },
);

test.concurrent("a copy that is made during a relabel has none of the set's pods", async () => {
  const { namespace } = await protectedNamespace({ hasDisk: false });
  await cluster.createSet(namespace, { replicas: 2 });
  const relabel = ['relabel', 'sts/db', 'app=pg', '-n', namespace];
  await cli(relabel, leavingSetAway);
  await lookAt(namespace, 0);
  await succeed(relabel, onDay(1 / 24));
  await claimTools(world).scale(namespace, 1);
  const { output } = await restore(namespace, 1);
  expect(output).toContain('nothing to restore');
  expect(await names('Pod', namespace)).toEqual(['db-0']);
});

test.concurrent('a PVC that was restored by itself gets no owner afterwards', async () => {
  const namespace = await world.namespace();
  const web = () => world.create(workload('Deployment', namespace, 'web', { replicas: 0 }));
  await createClaim(namespace, 'data', ownedBy(await web()));
  await succeed(['protect', namespace]);
  await succeed(['teardown', 'deploy/web', '-n', namespace]);
  await gone(PVC, namespace, 'data');
  await sweep(namespace);
  await succeed(['restore', 'data', '-n', namespace]);
  await web();
  await succeed(['restore', `ns/${namespace}`, '--yes']);
  expect((await world.get(PVC, namespace, 'data')).metadata.ownerReferences).toBeUndefined();
});

// Last, for the pause is the whole cluster's.
test('a namespace gets its first copy in a pause', async () => {
  await protectedNamespace({ hasDisk: false });
  await world.annotate('Namespace', '', 'kubetender', { paused: 'enabled' });
  const namespace = await world.namespace({ 'protect-objects': 'enabled' });
  await world.create(secret(namespace, 'db', 'old'));
  await lookAt(namespace, 0);
  await world.annotate('Namespace', '', 'kubetender', { paused: null });
  expect(await copies(namespace)).toHaveLength(1);
  // Only its ledger leads a sweep to the copy of a namespace that is gone.
  await deleteNamespace(namespace);
  for (const days of [1, 9]) await cli(['sweep'], onDay(days));
  expect(await copies(namespace)).toEqual([]);
});
