import pMap from 'p-map';
import { protect, useBareCluster } from '../support/hold.ts';
import { settings } from '../support/manifests.ts';
import { staticVolume } from '../support/storage.ts';

const cluster = useBareCluster();
const { world, sweep, createClaim, isHeld } = cluster;

// One expression holds about 1,500 names of this length.
const many = 5000;

test(`${many} namespaces are protected at once`, async () => {
  const nameOf = (index) => String(index).padStart(63, 'n');
  const ends = await Promise.all(
    [0, many - 1].map((index) => world.namespace(protect, { name: nameOf(index) })),
  );
  const between = Array.from({ length: many - 2 }, (_, index) => nameOf(index + 1));
  const volumes = await Promise.all(ends.map((namespace) => createClaim(namespace, 'data')));
  // The rest is up to admission. A controller would only give each namespace an account.
  await cluster.sandbox().stopControllers();
  const annotations = settings(protect);
  await pMap(
    between,
    (name) =>
      world.create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name, annotations } }),
    { concurrency: 16 },
  );
  await sweep('-A');
  expect(await Promise.all(volumes.map(isHeld))).toEqual([true, true]);

  // These are born protected, or not at all.
  const unborn = (namespace) =>
    world
      .create({
        ...staticVolume(`in-${namespace}`, '1Gi', {
          persistentVolumeReclaimPolicy: 'Delete',
          claimRef: { namespace, name: 'later' },
        }),
      })
      .then(({ metadata }) => isHeld(metadata.name));
  const sample = [1, many / 4, many / 2, many - 2].map(nameOf);
  expect(await Promise.all([...sample, 'default'].map(unborn))).toEqual([
    true,
    true,
    true,
    true,
    false,
  ]);
});
