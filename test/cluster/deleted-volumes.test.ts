import { PV, PVC } from '../support/claims.ts';
import { recordOf } from '../../functions/shared/storage/volume/record.ts';
import { optOut, protect, reasonsIn, useBareCluster } from '../support/hold.ts';
import { eventually } from '../support/eventually.ts';
import { pod } from '../support/manifests.ts';
import { namespaceTools, onDay, pastSecondOf, secret } from '../support/namespaces.ts';

// A volume that was deleted before it was protected vanishes once it is released.

const cluster = useBareCluster();
const { world, cli, succeed, sweep, gone, createClaim } = cluster;

async function terminating(namespace) {
  const { findings } = JSON.parse((await cli(['scan', '-n', namespace, '-o', 'json'])).stdout);
  return findings.find(({ reason }) => reason === 'ClaimTerminating');
}

async function deletedVolume() {
  const namespace = await world.namespace();
  await world.create(secret(namespace, 'db', 'old'));
  const volume = await createClaim(namespace, 'data');
  await world.patch(PV, '', volume, { metadata: { labels: { team: 'shop' } } });
  await world.remove(PV, '', volume);
  await cli(['protect', namespace]);
  return { namespace, volume };
}

test.concurrent('it stays held until its own claim is restored', async () => {
  const { namespace, volume } = await deletedVolume();
  await createClaim(namespace, 'other');
  for (const name of ['data', 'other']) await cluster.deleteClaim(namespace, name);
  await sweep(namespace);
  await succeed(['restore', 'other', '-n', namespace]);
  await succeed(['restore', 'data', '-n', namespace, '--dry-run']);
  expect((await cli(['restore', 'data', '-n', namespace, '--as', 'other'])).code).toBe(1);
  expect(await world.get(PV, '', `${volume}-saved`)).toBeUndefined();
  expect(await cluster.isHeld(volume)).toBe(true);

  await succeed(['restore', 'data', '-n', namespace, '--volume', volume]);
  expect(await cluster.dataOf(namespace, 'data')).toBe(volume);
  expect((await world.get(PV, '', `${volume}-saved`)).metadata.labels.team).toBe('shop');
  await gone(PV, '', volume);
  expect(reasonsIn(await sweep(namespace))).not.toContain('VolumeVanished');
});

test.concurrent(
  'a claim that is deleted with it, under a running pod, is saved by the advice',
  async () => {
    const namespace = await world.namespace();
    const [volume] = await cluster.createSet(namespace);
    await world.remove(PV, '', volume);
    await world.remove(PVC, namespace, 'data-db-0');
    const { fix } = await terminating(namespace);
    const restore = ['restore', 'data-db-0', '-n', namespace, '--replace'];
    expect((await cli(restore)).output).toContain(fix.join(' '));
    await cli(fix.slice(1));
    for (const flags of [['--dry-run'], []])
      expect((await cli([...restore, ...flags])).output).toContain(
        'Restore the claim once it has gone',
      );
    await world.remove('StatefulSet', namespace, 'db');
    await gone(PVC, namespace, 'data-db-0');
    await succeed(restore);
    expect(await cluster.dataOf(namespace, 'data-db-0')).toBe(volume);
  },
);

test.concurrent('it hides no third volume on its disk from a restore', async () => {
  const { namespace, volume } = await deletedVolume();
  const { spec, metadata } = await world.get(PV, '', volume);
  await world.create({
    apiVersion: 'v1',
    kind: PV,
    metadata: { name: `by-hand-${namespace}` },
    spec: { ...spec, claimRef: undefined, storageClassName: 'by-hand' },
  });
  await cluster.deleteClaim(namespace, 'data');
  expect(metadata.deletionTimestamp).toBeDefined();
  await succeed(['restore', 'data', '-n', namespace]);
  await sweep(namespace);
  expect(await cluster.stateOf(`${volume}-saved`)).toBe('Bound/Retain');
});

test.concurrent('--replace does not set it aside, for it would vanish', async () => {
  const namespace = await world.namespace();
  const old = await createClaim(namespace, 'data-db-0', { settings: protect });
  await cluster.quarantine(namespace, old, 'data-db-0');
  const [newer] = await cluster.createSet(namespace);
  await world.remove(PV, '', newer);
  await world.remove(PVC, namespace, 'data-db-0');
  const { output } = await cli(['restore', 'data-db-0', '-n', namespace, '--replace']);
  expect(output).toContain(`${newer} is being deleted`);
  expect(await cluster.stateOf(newer)).toBe('Bound/Delete');
});

test.concurrent("its namespace's copy outlasts its restore by seven days", async () => {
  const { namespace } = await deletedVolume();
  await namespaceTools(world).deleteNamespace(namespace);
  await sweep(namespace);
  await pastSecondOf({ metadata: { creationTimestamp: new Date().toISOString() } });
  await succeed(['restore', '--all', '-n', namespace], onDay(9));
  await cli(['sweep', '-n', namespace], onDay(10));
  await succeed(['restore', `ns/${namespace}`, '--yes', '--into-existing'], onDay(10));
  expect(await namespaceTools(world).password(namespace)).toBe('old');
});

test.concurrent('one that has opted out is saved by Retain, and not by protect', async () => {
  const namespace = await world.namespace();
  const [volume] = await cluster.createSet(namespace, { settings: optOut });
  await succeed(['protect', namespace]);
  await world.remove(PV, '', volume);
  await world.remove(PVC, namespace, 'data-db-0');
  const { message, fix } = await terminating(namespace);
  expect(message).toContain((await world.get(PV, '', volume)).spec.csi.volumeHandle);
  await world.kubectl(fix.slice(1));
  await world.remove('StatefulSet', namespace, 'db');
  await gone(PV, '', volume);
  expect(cluster.hasDisk(volume)).toBe(true);
});

test.concurrent('--replace leaves it held, beside the claim or in its way', async () => {
  const namespace = await world.namespace();
  const old = await createClaim(namespace, 'data-db-0', { settings: protect });
  await cluster.quarantine(namespace, old, 'data-db-0');
  const wal = await createClaim(namespace, 'wal');
  const [newer] = await cluster.createSet(namespace, { pod: { claims: ['wal'] } });
  for (const volume of [newer, wal]) await world.remove(PV, '', volume);
  await cli(['protect', namespace]);
  for (const name of ['data-db-0', 'wal']) await world.remove(PVC, namespace, name);
  await succeed(['restore', 'data-db-0', '-n', namespace, '--replace', '--volume', old]);
  await gone(PVC, namespace, 'wal');
  await succeed(['restore', 'wal', '-n', namespace]);
  await succeed(['restore', 'data-db-0', '-n', namespace, '--as', 'newer', '--volume', newer]);
  const data = ['data-db-0', 'wal', 'newer'].map((name) => cluster.dataOf(namespace, name));
  expect(await Promise.all(data)).toEqual([old, wal, newer]);
});

// Last, for these end the hold of the whole cluster.
test('uninstall leaves the hold until it can be saved, and then it keeps its copy', async () => {
  const { namespace, volume } = await deletedVolume();
  const original = await world.get(PV, '', volume);
  const finalize = (finalizers) =>
    world.patch('Pod', namespace, 'slow', { metadata: { finalizers } });
  await world.create(pod(namespace, 'slow'));
  await finalize(['example.com/slow']);
  await world.remove('Namespace', '', namespace);
  const { code, output } = await cli(['uninstall', '--holds-only', '--yes']);
  expect([code, output]).toEqual([1, expect.stringMatching(/The hold stays.*has been deleted/)]);

  await finalize(null);
  await gone('Namespace', '', namespace);
  await sweep(namespace);
  await pastSecondOf({ metadata: { creationTimestamp: new Date().toISOString() } });
  await succeed(['uninstall', '--holds-only', '--yes']);
  const saved = await world.get(PV, '', `${volume}-saved`);
  expect(recordOf(saved).bornAt).toBe(original.metadata.creationTimestamp);
  await cli(['sweep', '-n', namespace], onDay(9));
  await succeed(['restore', `ns/${namespace}`, '--yes'], onDay(9));
  expect(await cluster.dataOf(namespace, 'data')).toBe(volume);
  expect(await namespaceTools(world).password(namespace)).toBe('old');
});

test('once the hold has ended, its record is not taken for a hold', async () => {
  const namespace = await world.namespace();
  const [volume] = await cluster.createSet(namespace);
  await succeed(['protect', namespace]);
  const bindings = ['delete', 'validatingadmissionpolicybindings', '--all'];
  await world.kubectl(bindings);
  await eventually(() => world.remove(PV, '', volume));
  await world.remove(PVC, namespace, 'data-db-0');
  const { output } = await cli(['restore', 'data-db-0', '-n', namespace, '--replace']);
  expect(output).toContain(`unless you run "kubetender protect ${namespace}`);
});
