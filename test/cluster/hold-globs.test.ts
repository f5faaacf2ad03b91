import { day } from '../../events/duration.ts';
import { proveNamespace } from '../../functions/shared/storage/hold/proof.ts';
import { after, protect, useBareCluster } from '../support/hold.ts';

// The cluster is small, so that a sweep ends before the API server has loaded the policy by itself.

const { world, sweep, createClaim, deleteClaim, stateOf } = useBareCluster();

test('a sweep returns only once a new glob is in force', async () => {
  await sweep(await world.namespace(protect));
  for (const team of ['a', 'b', 'c']) {
    await sweep('-A', { config: { namespaceDefaults: { [`${team}-*`]: protect } } });
    expect(await proveNamespace(world.admin, `${team}-new`)).toBe(true);
  }
});

test('a volume that went unseen has the window of a glob that only crosses the protecting one', async () => {
  const namespaceDefaults = { 'prod-*': protect, '*-ledger': { 'undo-window': '30d' } };
  await sweep('-A', { config: { namespaceDefaults } });
  const namespace = await world.namespace({}, { name: 'prod-a-ledger' });
  const volume = await createClaim(namespace, 'data');
  await deleteClaim(namespace);
  for (const days of [0, 8]) await sweep(namespace, after(days * day));
  expect(await stateOf(volume)).toBe('Released/Retain');
});
