import { randomBytes } from 'node:crypto';
import { day } from '../../events/duration.ts';
import { protectObjects } from '../../functions/protect-objects/chore.ts';
import { listParts } from '../../functions/shared/copies/store.ts';
import { ApiError } from '../../functions/shared/kubernetes/errors.ts';
import { namespaceRef } from '../../functions/shared/kubernetes/objects.ts';
import { sweepHere } from '../../infra/host/sweep-here.ts';
import { claimTools, later, PVC } from '../support/claims.ts';
import { eventually } from '../support/eventually.ts';
import { killedAfter, wasKilled } from '../support/killed.ts';
import { configMap, custom, namespaceTools, secret } from '../support/namespaces.ts';
import { useWorld } from '../support/world.ts';

// How the chore protect-objects keeps a namespace's copy.

const world = useWorld({ config: { chores: ['protect-claims', 'protect-objects'] } });
const { command, define, deleteNamespace, copies, copied } = namespaceTools(world);
const { createClaim, createSet, expectVolume } = claimTools(world);

const optIn = { 'protect-claims': 'enabled', 'protect-objects': 'enabled' };
const muted = (values = optIn) => world.namespace(values, { mute: true });
const copy = (namespace, options = {}) =>
  world.run(protectObjects, namespaceRef(namespace), options);

beforeAll(() => define('Database'));

describe('the copy', () => {
  test.concurrent(
    'is whole after a kill at any write, and keeps an old password beside its namesake',
    async () => {
      const namespace = await muted();
      await world.create(secret(namespace, 'db', 'old'));
      for (const name of ['one', 'two'])
        await world.create(
          configMap(namespace, name, { noise: randomBytes(600_000).toString('base64') }),
        );
      await copy(namespace);
      await world.remove('Secret', namespace, 'db');
      await world.create(secret(namespace, 'db', 'new'));

      // Writes that go side by side are made one by one, so that each can be the last.
      function dying() {
        const cluster = killedAfter(world.clusterFor('protect-objects'), 1);
        let queue = Promise.resolve();
        return { ...cluster, write: (write) => (queue = queue.then(() => cluster.write(write))) };
      }
      let kills = 0;
      const askedAt = new Date();
      while (
        await wasKilled(
          world.run(protectObjects, namespaceRef(namespace), { cluster: dying() }, { askedAt }),
        )
      ) {
        expect(await copied(namespace)).toEqual(
          expect.arrayContaining(['ConfigMap/one', 'ConfigMap/two', 'Secret/db']),
        );
        expect(++kills).toBeLessThan(10);
      }
      expect(kills).toBe(4);
      expect(await listParts(world.admin, namespace)).toHaveLength(2);
      expect(await copied(namespace)).toContain('Secret/db deleted');
    },
  );

  test.concurrent(
    'stays for the window, and for as long as a disk that went with it waits',
    async () => {
      const namespace = await muted();
      await Promise.all(
        ['early', 'db'].map((name) => world.create(secret(namespace, name, 'old'))),
      );
      await copy(namespace);
      await world.remove('Secret', namespace, 'early');
      await copy(namespace);
      await copy(namespace, { now: later(6 * day) });
      expect(await copied(namespace)).toContain('Secret/early deleted');
      await copy(namespace, { now: later(8 * day) });
      expect(await copied(namespace)).not.toContain('Secret/early deleted');

      const volume = await createClaim(namespace, 'data');
      await command(`protect ${namespace}`);
      await deleteNamespace(namespace);
      await copy(namespace);
      await claimTools(world).protect(namespace);
      await expectVolume(volume, 'Released/Retain');
      await copy(namespace, { now: later(30 * day) });
      expect(await copied(namespace)).toContain('Secret/db');
      await claimTools(world).protect(namespace, { now: later(30 * day) });
      await expectVolume(volume, 'gone');
      await copy(namespace, { now: later(30 * day) });
      expect(await listParts(world.admin, namespace)).toEqual([]);
    },
  );

  test.concurrent.each([
    ['Namespace', deleteNamespace],
    ['Secret', (namespace) => world.remove('Secret', namespace, 'db')],
  ])("waits for its disk, although the %s's delete is noticed days later", async (_, remove) => {
    const namespace = await muted();
    await world.create(secret(namespace, 'db', 'old'));
    const volume = await createClaim(namespace, 'data', { settings: { keep: 'enabled' } });
    await claimTools(world).protect(namespace);
    await copy(namespace);
    await world.remove(PVC, namespace, 'data');
    await remove(namespace);
    await claimTools(world).expectDisk(volume, 'Released/Retain');
    await copy(namespace, { now: later(3 * day) });
    await copy(namespace, { now: later(11 * day) });
    expect(await copied(namespace)).toContainEqual(expect.stringMatching(/^Secret\/db/));
  });

  test.concurrent('ends at once by a word, and after notice if the setting vanishes', async () => {
    const [said, vanished, claimsOnly] = await Promise.all([muted(), muted(), muted({})]);
    await command(`protect ${claimsOnly} --claims-only`);
    for (const namespace of [said, vanished, claimsOnly]) await copy(namespace);
    await world.annotate('Namespace', '', said, { 'protect-objects': 'disabled' });
    await world.annotate('Namespace', '', vanished, { 'protect-objects': null });
    await copy(said);
    expect((await copy(vanished)).findings).toMatchObject([{ reason: 'ProtectionEnding' }]);
    expect(await Promise.all([said, vanished, claimsOnly].map(copies))).toMatchObject([
      [],
      [{}],
      [],
    ]);
    await copy(vanished, { now: later(8 * day) });
    expect(await copies(vanished)).toEqual([]);
  });

  test.concurrent(
    'names a kind that cannot be read, keeps what it had of it, and says what does not fit',
    async () => {
      const namespace = await muted();
      await world.create(custom('Database', namespace, 'orders'));
      await world.create(secret(namespace, 'db', 'old'));
      await copy(namespace);
      for (let index = 0; index < 34; index++)
        await world.create(configMap(namespace, `big-${index}`, { text: 'x'.repeat(1_000_000) }));
      const own = world.clusterFor('protect-objects');
      const request = (one) =>
        one.path.includes('/databases')
          ? Promise.reject(new ApiError(503, '', 'down'))
          : own.request(one);
      const { findings } = await copy(namespace, { cluster: { ...own, request } });
      expect(findings).toMatchObject([
        {
          reason: 'CopyIncomplete',
          message: expect.stringContaining('Database.example.com cannot be listed'),
        },
        { reason: 'CopyIncomplete', message: expect.stringContaining('not every ConfigMap fits') },
      ]);
      expect(await copied(namespace)).toEqual(
        expect.arrayContaining(['Database/orders', 'Secret/db']),
      );
      await deleteNamespace(namespace);
      await world.kubectl([
        'delete',
        'secrets',
        '-n',
        'kubetender',
        '-l',
        `state.kubetender.io/copy=${namespace}`,
      ]);
    },
  );
});

test('a sweep at rest writes nothing, and lists no namespace by itself', async () => {
  const namespace = await muted();
  await createSet(namespace);
  const own = world.clusterFor('protect-objects');
  const paths = [];
  const request = (one) => (paths.push(one.path), own.request(one));
  const sweep = () =>
    sweepHere({
      name: 'sandbox',
      config: world.config,
      cluster: { ...own, request },
      chores: [protectObjects],
    });
  await eventually(async () => {
    paths.length = 0;
    expect(await sweep()).toMatchObject({ actions: [], failures: [] });
  });
  expect(paths.filter((path) => path.includes('/namespaces'))).toEqual([]);

  await world.create(secret(namespace, 'new', 'one'));
  await sweep();
  expect(await copied(namespace)).toContain('Secret/new');
});
