import { PV } from '../support/claims.ts';
import { recordOf } from '../../functions/shared/storage/volume/record.ts';
import { useBareCluster } from '../support/hold.ts';
import { pod } from '../support/manifests.ts';
import { namespaceTools, onDay, pastSecondOf, secret } from '../support/namespaces.ts';

// A volume that was deleted before it was protected vanishes once it is released.

const cluster = useBareCluster();
const { world, cli, succeed, sweep, gone, createClaim } = cluster;

async function deletedVolume() {
  const namespace = await world.namespace();
  await world.create(secret(namespace, 'db', 'old'));
  const volume = await createClaim(namespace, 'data');
  await world.remove(PV, '', volume);
  await cli(['protect', namespace]);
  return { namespace, volume };
}

test('it stays held until its own claim is restored', async () => {
  const { namespace, volume } = await deletedVolume();
  await createClaim(namespace, 'other');
  for (const name of ['data', 'other']) await cluster.deleteClaim(namespace, name);
  await sweep(namespace);
  await succeed(['restore', 'other', '-n', namespace]);
  await succeed(['restore', 'data', '-n', namespace, '--dry-run']);
  expect(await world.get(PV, '', `${volume}-saved`)).toBeUndefined();
  expect(await cluster.isHeld(volume)).toBe(true);

  await succeed(['restore', 'data', '-n', namespace, '--volume', volume]);
  expect(await cluster.dataOf(namespace, 'data')).toBe(volume);
});

// Last, for it ends the hold of the whole cluster.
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
