import { readFileSync } from 'node:fs';
import { parseConfig } from '../../events/config/config.ts';
import { day } from '../../events/duration.ts';
import { protectedLabel } from '../../events/names.ts';
import { endHolds } from '../../functions/shared/runtime/end-holds.ts';
import {
  bindingManifest,
  installedBindingName,
} from '../../functions/shared/storage/hold/policy.ts';
import { policyLabel, volumeRecord } from '../../functions/shared/storage/volume/record.ts';
import { teardownRecord } from '../../functions/teardown/record.ts';
import { afterDelete } from '../../infra/cli/operations/uninstall/hook.ts';
import { successName } from '../../infra/cluster/in-cluster.ts';
import { installationManifest, installationName } from '../../infra/cluster/installation.ts';
import { claimTools, PV, PVC } from '../support/claims.ts';
import { eventually } from '../support/eventually.ts';
import {
  keep,
  leavingReserved,
  optOut,
  protect,
  after,
  reasonsIn,
  reclaimBy,
  useBareCluster,
} from '../support/hold.ts';
import { beforeWrite } from '../support/killed.ts';
import { claim, settings, workload } from '../support/manifests.ts';
import { ownedBy } from '../support/namespaces.ts';

// Volumes that 0.2 protected, and those that an uninstall leaves.

const cluster = useBareCluster();
const { world, cli, succeed, sweep, createClaim, deleteClaim } = cluster;
const { stateOf, isHeld, termsOf, quarantine, expectNoPurge } = cluster;

const stored = JSON.parse(
  readFileSync(new URL('../data/stored/0.2.0.json', import.meta.url), 'utf8'),
);

async function protectedBefore(
  namespace,
  name,
  termsFor: (uid) => object = () => ({ set: undefined }),
) {
  const volume = await createClaim(namespace, name);
  const { metadata, spec } = await world.get(PV, '', volume);
  const record = {
    ...JSON.parse(stored.annotations[volumeRecord.annotation]),
    ...termsFor(spec.claimRef.uid),
    uid: metadata.uid,
  };
  Object.assign(record.claim, { namespace, name, uid: spec.claimRef.uid });
  const labels = { [protectedLabel]: namespace, [policyLabel]: 'Delete' };
  const annotations = { [volumeRecord.annotation]: JSON.stringify(record) };
  await world.patch(PV, '', volume, {
    metadata: { labels, annotations },
    ...reclaimBy('Retain'),
  });
  return volume;
}

describe('a volume that 0.2 protected', () => {
  test.concurrent('keeps the window and the keep of its deleted set', async () => {
    const namespace = await world.namespace({ ...protect, 'undo-window': '1h' });
    const volume = await protectedBefore(namespace, 'data-db-0', (uid) => ({
      set: 'db',
      undoWindow: 30 * day,
      keptBy: uid,
    }));
    await sweep(namespace);
    await sweep(namespace, after(40 * day));
    expect(await termsOf(volume)).toMatchObject({ undoWindow: 30 * day, keptBy: 'set' });
  });

  test.concurrent('for a restore stays protected under an opt-out from before', async () => {
    const namespace = await world.namespace({ 'protect-claims': 'disabled' });
    const volume = await protectedBefore(namespace, 'data', () => ({
      set: undefined,
      protectedBy: 'restore',
    }));
    await sweep(namespace);
    await sweep(namespace, after(8 * day));
    expect(await termsOf(volume)).toMatchObject({ protectedBy: 'restore' });
  });

  test.concurrent('stays Retain if it is marked keep, also after a release', async () => {
    const namespace = await world.namespace(protect);
    const [kept, other] = [
      await protectedBefore(namespace, 'kept'),
      await protectedBefore(namespace, 'other'),
    ];
    await world.annotate(PV, '', kept, keep);
    await eventually(async () => {
      await sweep(namespace);
      expect(await stateOf(other)).toBe('Bound/Delete');
    });
    await succeed(['claims', '--release', '-n', namespace]);
    expect(await stateOf(kept)).toBe('Bound/Retain');
  });
});

/** A protected claim whose owner takes its time to go, as an operator's database does. */
async function ownedClaim(terms = {}, { owned = PVC, isSeen = true } = {}) {
  const namespace = await world.namespace({ ...protect, ...terms });
  await sweep(namespace);
  const finalizers = ['example.com/shutdown'];
  const owner = await world.create(
    owned === PVC
      ? { apiVersion: 'v1', kind: 'ConfigMap', metadata: { namespace, name: 'db', finalizers } }
      : {
          apiVersion: 'rbac.authorization.k8s.io/v1',
          kind: 'ClusterRole',
          metadata: { name: namespace, finalizers },
        },
  );
  const at = [owner.kind, owner.metadata.namespace ?? '', owner.metadata.name];
  const volume = await createClaim(namespace, 'data', owned === 'Namespace' ? {} : ownedBy(owner));
  if (owned === 'Namespace') await world.patch(owned, '', namespace, { metadata: ownedBy(owner) });
  if (isSeen) await sweep(namespace);
  const isOfOwner = (url) =>
    url.includes(`${namespace}/configmaps`) || url.includes('/clusterroles');
  const blind = {
    faultFor: ({ url }) => (isOfOwner(url) ? { status: 403, reason: 'Forbidden' } : undefined),
  };
  async function finishDelete() {
    await world.patch(...at, { metadata: { finalizers: null } });
    await cluster.gone(PVC, namespace, 'data');
  }
  return { namespace, volume, blind, beginDelete: () => world.remove(...at), finishDelete };
}

const thirtyDays = { 'undo-window': '30d' };
const oneHour = { 'undo-window': '1h' };

test.concurrent.each([
  [optOut, 'unread', {}, {}],
  [optOut, 'unread', {}, { isSeen: false }],
  [optOut, 'unread', {}, { owned: 'Namespace' }],
  [oneHour, 'read', thirtyDays, {}],
  [oneHour, 'read', thirtyDays, { owned: 'Namespace' }],
  [oneHour, 'unread', thirtyDays, {}],
  [{ keep: 'disabled' }, 'read', keep, { owned: 'from outside' }],
  [{ keep: 'disabled' }, 'unread', keep, {}],
])(
  '%j comes too late after the delete of an owner, %s, under %j and %j',
  async (word, how, terms, scene) => {
    const { namespace, volume, blind, beginDelete, finishDelete } = await ownedClaim(terms, scene);
    await beginDelete();
    await world.annotate('Namespace', '', namespace, word);
    await cli(['sweep', '-n', namespace], how === 'read' ? {} : blind);
    await finishDelete();
    await sweep(namespace);
    await cluster.expectVolume(volume, 'Released/Retain');
    const { undoWindow, keptBy } = await termsOf(volume);
    expect([undoWindow / day, !!keptBy]).toEqual([terms === thirtyDays ? 30 : 7, terms === keep]);
  },
);

test.concurrent('a word takes notice until someone can see that the owner stays', async () => {
  const { namespace, volume, blind } = await ownedClaim();
  await world.annotate(PVC, namespace, 'data', optOut);
  expect((await sweep(namespace, blind)).findings).toMatchObject([
    { reason: 'ProtectionEnding', message: expect.stringContaining('no ConfigMap could be read') },
  ]);
  const { output } = await cli(['claims', '--release', '-n', namespace], blind);
  expect([output, await isHeld(volume)]).toEqual([
    expect.stringContaining('is not released'),
    true,
  ]);
  await sweep(namespace);
  expect(await isHeld(volume)).toBe(false);
});

// These act on the whole cluster, and so come after the others.

test("the chart's hook leaves the hold unless a release that has served is uninstalled", async () => {
  const job = async (when, call?) =>
    (await succeed(['uninstall', '--holds-only', '--as-hook', when, '--yes'], call)).output;
  async function hook(call?) {
    const output = await job('pre-delete', call);
    expect(await job('post-delete', call)).toContain('The hold stays');
    return output;
  }
  const namespace = await world.namespace(protect);
  const volume = await createClaim(namespace, 'data');
  await sweep(namespace);
  if (!(await world.get('Namespace', '', 'kubetender')))
    await world.namespace({}, { name: 'kubetender' });
  for (const config of [{ dryRun: true }, { chores: ['pin-images'] }])
    expect(await hook({ config })).toContain('The hold stays');

  await world.kubectl([
    'create',
    'job',
    '-n',
    'kubetender',
    'prod-kubetender-end-holds',
    '--image=none',
  ]);
  expect(await hook()).toContain('--no-hooks');
  await world.kubectl(['delete', 'job', '-n', 'kubetender', 'prod-kubetender-end-holds']);

  // An admission rule may have refused the Deployment.
  expect(await hook()).toContain('The hold stays');
  const failing = workload('Deployment', 'kubetender', 'kubetender');
  failing.spec.template.metadata.annotations = { 'sandbox.kubetender.io/never-ready': 'true' };
  await world.create(failing);
  await world.kubectl(['rollout', 'restart', 'deploy/kubetender', '-n', 'kubetender']);
  expect(await hook()).toContain('The hold stays');
  await world.patch('Deployment', 'kubetender', 'kubetender', { spec: { replicas: 0 } });
  await world.ready('Deployment', 'kubetender', 'kubetender');
  expect(await hook()).toContain('The hold stays');

  await world.remove('Deployment', 'kubetender', 'kubetender');
  await world.create(workload('Deployment', 'kubetender', 'kubetender'));
  await world.ready('Deployment', 'kubetender', 'kubetender');
  // Helm has not got as far as its mark of success.
  expect(await hook()).toContain('The hold stays');
  const metadata = { namespace: 'kubetender', name: successName, annotations: { a: 'b' } };
  const mark = { apiVersion: 'v1', kind: 'ConfigMap', metadata };
  await world.create(mark);
  expect(await hook()).toContain('The hold stays');
  await world.remove('ConfigMap', 'kubetender', successName);
  await world.kubectl(['create', '-f', '-', '--field-manager=helm'], JSON.stringify(mark));
  for (const later of [['protect'], ['sweep']]) {
    expect(await job('pre-delete')).toContain('The hold ends once');
    await succeed([...later, '-n', namespace]);
    expect(await job('post-delete')).toContain('The hold stays');
  }

  // A rollback comes while the second Job is at work.
  await createClaim(namespace, 'held');
  await job('pre-delete');
  await deleteClaim(namespace, 'held');
  const config = parseConfig({});
  const rollBack = () => world.create(installationManifest('test', config));
  const overtaken = beforeWrite(world.admin, () => true, rollBack);
  expect(await afterDelete({ name: 'test', config, cluster: overtaken })).toHaveProperty('why');
  await world.remove('ConfigMap', 'kubetender', installationName);
  await cluster.expectHeld(volume);

  await world.annotate('Namespace', '', 'kubetender', { paused: 'enabled' });
  expect(await hook()).toContain('the cluster is paused');
  expect(await cli(['uninstall', '--holds-only', '--yes'])).toMatchObject({ code: 1 });
  await world.annotate('Namespace', '', 'kubetender', { paused: null });
  await world.patch('Deployment', 'kubetender', 'kubetender', {
    spec: { template: failing.spec.template },
  });
  expect(await hook()).toContain('The hold stays');
  expect(await isHeld(volume)).toBe(true);
});

test('the hold is ended only by someone who can see whether an owner is going', async () => {
  const { namespace, volume, blind, beginDelete, finishDelete } = await ownedClaim();
  const earlier = await createClaim(namespace, 'earlier');
  await quarantine(namespace, earlier, 'earlier');
  await beginDelete();
  const end = ['uninstall', '--holds-only', '--yes'];
  const { code, output } = await cli(end, blind);
  expect([code, output]).toEqual([1, expect.stringContaining('no ConfigMap could be read')]);
  expect([await stateOf(volume), await isHeld(volume)]).toEqual(['Bound/Delete', true]);
  expect((await termsOf(earlier)).wasLeft).toBeUndefined();
  await succeed(end);
  await finishDelete();
  await cluster.expectVolume(volume, 'Released/Retain');
});

test("the chart's hook takes off a binding that has no policy, whatever the release has done", async () => {
  const binding = bindingManifest(installedBindingName);
  await world.create(binding);
  for (const when of ['pre-delete', 'post-delete']) {
    const { output } = await succeed(['uninstall', '--holds-only', '--as-hook', when, '--yes']);
    expect(output).not.toContain('The hold stays');
  }
  expect(await world.get(binding.kind, '', installedBindingName)).toBeUndefined();
});

test('uninstall leaves room for a Retain beside an older window, and under a deleted claim', async () => {
  const namespace = await world.namespace(protect);
  const worded = await createClaim(namespace, 'worded');
  await quarantine(namespace, worded, 'worded');
  await world.annotate(PV, '', worded, { 'undo-window': '8d' });
  const borrowed = await protectedBefore(namespace, 'data');
  await world.patch(PVC, namespace, 'data', { metadata: { finalizers: ['example.com/slow'] } });
  await world.remove(PVC, namespace, 'data');
  await succeed(['uninstall', '--holds-only', '--yes']);
  await world.patch(PVC, namespace, 'data', { metadata: { finalizers: null } });
  await cluster.gone(PVC, namespace, 'data');
  for (const days of [20, 40]) await sweep(namespace, after(days * day));
  expect(await Promise.all([worded, borrowed].map(stateOf))).toEqual([
    'Released/Retain',
    'Released/Retain',
  ]);
  await world.annotate(PV, '', worded, { 'undo-window': '0s' });
  await sweep(namespace, after(40 * day));
  await cluster.expectDestroyed(worded);
});

test('and for one under a claim that lives, or a restore that was cut short', async () => {
  const namespace = await world.namespace(protect);
  const reserved = await createClaim(namespace, 'reserved');
  await quarantine(namespace, reserved, 'reserved');
  const restore = ['restore', 'reserved', '-n', namespace];
  await cli(restore, leavingReserved);
  expect((await termsOf(reserved)).restore).toBeDefined();
  const borrowed = await protectedBefore(namespace, 'data');
  await succeed(['uninstall', '--holds-only', '--yes']);
  await succeed(restore);
  await succeed(['claims', '--release', '-n', namespace]);
  expect(await Promise.all([reserved, borrowed].map(stateOf))).toEqual([
    'Bound/Retain',
    'Bound/Retain',
  ]);
});

test('what uninstall leaves in quarantine is purged only by a word', async () => {
  const namespace = await world.namespace(protect);
  const [volume, other, worded] = await Promise.all(
    ['data', 'other', 'worded'].map((name) => createClaim(namespace, name)),
  );
  await quarantine(namespace, volume);
  for (const name of ['other', 'worded']) await deleteClaim(namespace, name);
  const paused = await createClaim(namespace, 'paused', { settings: { paused: 'enabled' } });
  await succeed(['uninstall', '--holds-only', '--yes']);
  await world.annotate(PVC, namespace, 'paused', { paused: null });
  await cli(['collect', `pv/${volume}`]);
  expect((await succeed(['restore', 'other', '-n', namespace])).output).toContain(
    'It stays Retain',
  );
  expect(await stateOf(other)).toBe('Bound/Retain');
  await world.annotate(PV, '', worded, { 'undo-window': '30d' });
  await succeed(['restore', 'worded', '-n', namespace]);
  expect(await termsOf(worded)).toMatchObject({ reclaimPolicy: 'Delete' });
  await expectNoPurge(namespace, volume);
  expect(reasonsIn(await sweep(namespace, after(17 * day)))).toContain('VolumeRetained');
  expect(await stateOf(paused)).toBe('Bound/Retain');
  await world.annotate(PV, '', volume, { 'undo-window': '7d' });
  await sweep(namespace, after(17 * day));
  await cluster.expectDestroyed(volume);
});

test('a pause after the last binding has gone keeps no hold, and finds each quarantine marked', async () => {
  const namespace = await world.namespace(protect);
  const volume = await createClaim(namespace, 'data');
  await quarantine(namespace, volume);
  const pause = (paused) => world.annotate('Namespace', '', 'kubetender', { paused });
  const isLastBinding = ({ verb, object }) => verb === 'delete' && object.kind.endsWith('Binding');
  const pausing = beforeWrite(world.admin, isLastBinding, () => pause('enabled'));
  await expect(
    endHolds({ name: 'test', config: parseConfig({}), cluster: pausing }),
  ).rejects.toThrow('The hold has ended');
  expect(await termsOf(volume)).toMatchObject({ wasLeft: true });
  await pause(null);
});

test('uninstall leaves an opt-out where only a ledger knew of one', async () => {
  const namespace = await world.namespace({ 'collect-claims': 'when-unused', paused: 'enabled' });
  await cluster.createSet(namespace, { settings: { 'collect-claims': 'disabled' } });
  await sweep(namespace);
  await claimTools(world).deleteSet(namespace);
  await world.annotate('Namespace', '', namespace, { paused: null });
  await cli(['uninstall', '--yes']);
  expect((await world.get(PVC, namespace, 'data-db-0')).metadata.annotations).toMatchObject(
    settings({ 'collect-claims': 'disabled' }),
  );
});

test('uninstall leaves the record that shows a teardown to be stale', async () => {
  const namespace = await world.namespace();
  const copy = workload('Deployment', namespace, 'web', { settings: { teardown: 'now' } });
  const request = { text: 'now', seenAt: new Date().toISOString() };
  teardownRecord.write(copy, { version: 1, uid: 'of-its-original', request });
  await world.create(copy);
  await succeed(['uninstall', '--yes']);
  const config = { chores: ['teardown'], teardown: { namespaces: [namespace] } };
  expect(reasonsIn(await sweep(namespace, { config }))).toEqual(['StaleTeardown']);
});

test('uninstall spares a protected ephemeral volume from its restarts, and plans what --purge would do', async () => {
  const namespace = await world.namespace({ 'pin-images': 'hold' });
  const image = `${cluster.sandbox().registry}/app:1`;
  await cluster.sandbox().pushImage(image);
  const volumeClaimTemplate = {
    metadata: { annotations: settings(protect) },
    spec: claim('', '').spec,
  };
  const volumes = [{ name: 'work', ephemeral: { volumeClaimTemplate } }];
  await world.create(workload('Deployment', namespace, 'web', { pod: { image, volumes } }));
  await world.ready('Deployment', namespace, 'web');
  const config = { chores: ['pin-images'], registries: { insecure: [cluster.sandbox().registry] } };
  await sweep(namespace, { config });
  await world.ready('Deployment', namespace, 'web');
  const [{ metadata }] = await eventually(async () => {
    const claims = await world.list(PVC, namespace);
    expect(claims).toHaveLength(1);
    return claims;
  });
  const kept = await cluster.bound(namespace, metadata.name);
  const held = await createClaim(namespace, 'data', { settings: protect });
  await sweep(namespace, { config: { chores: ['protect-claims'] } });
  await Promise.all([kept, held].map(cluster.expectHeld));
  await deleteClaim(namespace);

  const { left } = JSON.parse((await succeed(['uninstall', '--purge', '-o', 'json'])).stdout);
  expect(left.find(({ object }) => object.name === held).plan).toContain('PURGE');
  await cli(['uninstall', '--yes']);
  await cluster.gone(PVC, namespace, metadata.name);
  await cluster.expectVolume(kept, 'Released/Retain');
});
