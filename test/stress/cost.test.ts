import pMap from 'p-map';
import { pinImages } from '../../functions/pin-images/chore.ts';
import { refOf } from '../../functions/shared/kubernetes/objects.ts';
import { discover } from '../../functions/shared/runtime/discover.ts';
import { entryStore } from '../../functions/shared/runtime/entries.ts';
import { openLedgers } from '../../functions/shared/runtime/ledger.ts';
import { policyOf } from '../../functions/shared/storage/volume/record.ts';
import { range } from '../bench/measure.ts';
import { settings } from '../support/manifests.ts';
import { reasonsOf } from '../support/runs.ts';
import { startShapes } from '../support/shapes.ts';

// Counts of requests and bytes, which do not depend on the machine. `npm run bench` has
// the same at full size, with times. The tests build on one another.

let shapes;
beforeAll(async () => (shapes = await startShapes()));
afterAll(() => shapes?.stop());

test('a first sweep lists volumes for all namespaces at once; at rest each costs two requests', async () => {
  const empty = await shapes.measure(() => shapes.sweep());
  await shapes.addSmall(30);
  const first = await shapes.measure(() => shapes.sweep());
  expect(reasonsOf(first.result.actions).filter((one) => one === 'VolumeProtected')).toHaveLength(
    30,
  );
  expect(first.volumeLists).toBeLessThanOrEqual(10);
  const { requests, writes } = await shapes.measure(() => shapes.sweep());
  expect(writes).toBe(0);
  expect(requests - empty.requests).toBeLessThanOrEqual(2 * 30 + 5);
});

test('the first sweep of ten times the claims costs at most twelve times as much', async () => {
  await Promise.all([shapes.addCrowded('few', 30), shapes.addCrowded('many', 300)]);
  const few = await shapes.measure(() => shapes.sweep({ namespace: 'few' }));
  const many = await shapes.measure(() => shapes.sweep({ namespace: 'many' }));
  expect(reasonsOf(many.result.actions)).toEqual(Array(300).fill('VolumeProtected'));
  expect(many.bytesRead).toBeLessThanOrEqual(12 * few.bytesRead);
  expect(many.requests).toBeLessThanOrEqual(12 * few.requests);
});

test.each([
  ['Pod', 'user', 12],
  ['PersistentVolumeClaim', 'claim-1', 16],
])('an event about a %s costs the same in both, and lists no volume', async (kind, name, most) => {
  const [few, many] = [
    await shapes.measure(() => shapes.change({ kind, namespace: 'few', name })),
    await shapes.measure(() => shapes.change({ kind, namespace: 'many', name })),
  ];
  expect(many).toMatchObject({ requests: few.requests, volumeLists: 0, writes: 0 });
  expect(many.requests).toBeLessThanOrEqual(most);
  expect(many.bytesRead).toBeLessThan(1.1 * few.bytesRead);
});

test("an event about a StatefulSet reads that set's claims, and lists no volume", async () => {
  const object = { kind: 'StatefulSet', namespace: 'small-0', name: 'db' };
  const { volumeLists, writes } = await shapes.measure(() => shapes.change(object, 'patch'));
  expect([volumeLists, writes]).toEqual([0, 0]);
});

test('an edit of a Namespace lists volumes only if it has a say in their terms', async () => {
  const object = { kind: 'Namespace', namespace: '', name: 'few' };
  expect((await shapes.measure(() => shapes.change(object, 'patch'))).volumeLists).toBe(0);
  const annotations = settings({ 'protect-claims': 'disabled' });
  await shapes.admin.write({
    verb: 'patch',
    object: await shapes.admin.get('Namespace', '', 'few'),
    patch: { metadata: { annotations } },
  });
  const { result, volumeLists } = await shapes.measure(() => shapes.change(object, 'patch'));
  expect(reasonsOf(result)).toEqual(Array(30).fill('VolumeUnprotected'));
  expect(volumeLists).toBeLessThanOrEqual(5);
});

test('a batch of 300 deletes costs four requests for each, and a few lists of volumes', async () => {
  const claims = await shapes.admin.list('PersistentVolumeClaim', { namespace: 'many' });
  await pMap(claims, shapes.removeClaim, { concurrency: 8 });
  const { requests, volumeLists } = await shapes.measure(() =>
    shapes.change(claims.map(refOf), 'delete'),
  );
  const volumes = await shapes.admin.list('PersistentVolume', { claimNamespace: 'many' });
  expect(volumes.map(policyOf)).toEqual(Array(300).fill('Retain'));
  expect(requests).toBeLessThanOrEqual(4 * 300);
  expect(volumeLists).toBeLessThanOrEqual(10);
});

test("the hour's quarantines cost at most 30 requests each, however many claims are due", async () => {
  await shapes.addCrowded('due', 151, 150);
  await shapes.sweep({ namespace: 'due', cap: 0 });
  const { result, requests } = await shapes.measure(() => shapes.invoke('due'));
  expect(reasonsOf(result).filter((reason) => reason === 'ClaimQuarantined')).toHaveLength(25);
  expect(requests).toBeLessThanOrEqual(30 * 25);

  const event = await shapes.measure(() =>
    shapes.change({ kind: 'Pod', namespace: 'due', name: 'user' }),
  );
  expect(event.requests).toBeLessThanOrEqual(12);
});

test.each(['scaled-down', 'set-deleted'])('so do those of a StatefulSet: %s', async (cause) => {
  await shapes.addOrphans(cause, 60, cause);
  await shapes.resetCap();
  const { result, requests } = await shapes.measure(() => shapes.invoke(cause));
  expect(reasonsOf(result).filter((reason) => reason === 'ClaimQuarantined')).toHaveLength(25);
  expect(requests).toBeLessThanOrEqual(30 * 25);
});

test('a ledger grows by pages, so that an entry costs the same however many there are', async () => {
  const cluster = await shapes.proxy.cluster('kubetender:pin-images');
  const storeOf = (ledgers, index) =>
    entryStore(ledgers, 'pin-images', {
      kind: 'Deployment',
      namespace: 'few',
      name: `web-${index}`,
    });
  const workers = [openLedgers(cluster), openLedgers(cluster)];
  async function announce(indexes, announced) {
    const work = (ledgers, turn) =>
      Promise.all(
        indexes
          .filter((index) => index % 2 === turn)
          .map((index) => storeOf(ledgers, index).update(() => ({ announced }))),
      );
    await Promise.all(workers.map(work));
  }
  const { bytesWritten } = await shapes.measure(() => announce(range(500), ['fingerprint']));
  expect(bytesWritten).toBeLessThan(3e6);

  // Room on the first page must not hide the entries on the others.
  await announce(range(100), []);
  const fresh = openLedgers(cluster);
  const entries = await Promise.all(range(500).map((index) => storeOf(fresh, index).read()));
  expect(entries.map(({ announced }) => announced.length)).toEqual(
    range(500).map((index) => Number(index >= 100)),
  );
  for (const only of ['few', undefined]) {
    const pieces = await discover([pinImages], shapes.admin, shapes.config, only);
    expect(pieces.flatMap(({ keys }) => keys)).toHaveLength(400);
  }
});
