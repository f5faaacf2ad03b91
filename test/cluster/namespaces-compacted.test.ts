import { momentOf } from '../../functions/shared/copies/history.ts';
import { isCompacted } from '../../functions/shared/kubernetes/errors.ts';
import { startSandbox } from '../../infra/sandbox/sandbox.ts';
import { claimTools } from '../support/claims.ts';
import { eventually } from '../support/eventually.ts';
import { frugal } from '../support/frugal.ts';
import { namespaceTools, secret } from '../support/namespaces.ts';
import { worldOf } from '../support/world.ts';

// Nothing is installed, and the API server compacts its history every second.

let sandbox;
const world = worldOf(() => ({ sandbox }));
const { command, password, deleteNamespace, copies } = namespaceTools(world);
beforeAll(async () => {
  sandbox = await startSandbox(frugal({ flags: ['--etcd-compaction-interval=1s'] }));
  Object.assign(world, { sandbox });
});
afterAll(() => sandbox?.stop());

test('once history is gone, only a copy brings a namespace back, and uninstall removes that', async () => {
  for (const name of ['shop', 'bare']) {
    await world.namespace({}, { name });
    await world.create(secret(name, 'db', 'old'));
  }
  await claimTools(world).createSet('shop');
  const disk = { namespace: 'shop', name: 'data-db-0' };
  await sandbox.disks.write(disk, 'orders', '42 orders');
  expect(await command('protect shop')).toContain('would keep the copy fresh');
  await Promise.all(['shop', 'bare'].map(deleteNamespace));
  const { revision } = await momentOf(sandbox.admin, 'shop');
  await eventually(async () =>
    expect(await momentOf(sandbox.admin, 'shop', revision).catch(isCompacted)).toBe(true),
  );

  expect(await command('restore ns/bare --yes', 1)).toContain('It is too late');
  expect(await world.get('Namespace', '', 'bare')).toBeUndefined();

  // The sweep finds an empty namespace and no history, and must keep what it has.
  expect((await command('sweep')).match(/NamespaceDeleted/g)).toHaveLength(1);
  // Its disk is in quarantine, and only the copy has the password.
  expect(await command('uninstall --yes')).toContain('may need its passwords');
  expect(await command('restore ns/shop --yes')).toMatch(
    /written \w+ ago. It may lack later changes/,
  );
  await world.ready('StatefulSet', 'shop', 'db');
  expect([await password('shop'), await sandbox.disks.read(disk, 'orders')]).toEqual([
    'old',
    '42 orders',
  ]);

  expect(await command('uninstall')).toContain('the objects of shop');
  await command('uninstall --yes');
  expect(await copies('shop')).toEqual([]);
});

test('uninstall keeps the copy of a namespace that is still being deleted', async () => {
  await eventually(async () =>
    expect(await world.get('Namespace', '', 'kubetender')).toBeUndefined(),
  );
  await world.namespace({}, { name: 'slow' });
  await claimTools(world).createSet('slow');
  await command('protect slow');
  await world.patch('Pod', 'slow', 'db-0', { metadata: { finalizers: ['example.com/slow'] } });
  await world.remove('Namespace', '', 'slow');
  await command('uninstall --yes', 1);
  expect(await copies('slow')).toHaveLength(1);
});
