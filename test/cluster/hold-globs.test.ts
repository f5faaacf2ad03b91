import { proveNamespace } from '../../functions/shared/storage/hold/proof.ts';
import { protect, useBareCluster } from '../support/hold.ts';

// The cluster is small, so that a sweep ends before the API server has loaded the policy by itself.

const { world, sweep } = useBareCluster();

test('a sweep returns only once a new glob is in force', async () => {
  await sweep(await world.namespace(protect));
  for (const team of ['a', 'b', 'c']) {
    await sweep('-A', { config: { namespaceDefaults: { [`${team}-*`]: protect } } });
    expect(await proveNamespace(world.admin, `${team}-new`)).toBe(true);
  }
});
