import fc from 'fast-check';
import { day } from '../../events/duration.ts';
import { hasExpired } from '../../functions/protect-objects/expiry.ts';
import { withContents } from '../../functions/shared/copies/copy.ts';
import { entryOf, isCopied, stampOf } from '../../functions/shared/copies/entry.ts';
import { momentBeforeDelete } from '../../functions/shared/copies/history.ts';
import { limits, openRoom, roomFor } from '../../functions/shared/copies/room.ts';
import { partsToWrite, shelfOf, unpack } from '../../functions/shared/copies/store.ts';
import { ApiError } from '../../functions/shared/kubernetes/errors.ts';
import { heldBack } from '../../infra/cli/operations/restore/namespace/disks.ts';
import { runsOnce } from '../../infra/cli/operations/restore/namespace/kinds.ts';
import { manifestOf } from '../../infra/cli/operations/restore/namespace/manifest.ts';
import { claim, settings, statefulSet, workload } from '../support/manifests.ts';
import { configMap, custom, ownedBy, secret } from '../support/namespaces.ts';

const now = new Date('2030-01-01T00:00:00Z');
const seed = 24;

const saved = (object, more = {}) => ({
  ...object,
  metadata: { uid: `${object.kind}-${object.metadata.name}`, ...object.metadata, ...more },
});

function copyAfter(earlier, objects, more = {}, at = now.toISOString()) {
  const contents = {
    namespace: saved({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'shop' } }),
    entries: objects.map(entryOf),
    present: new Set(objects.map(({ metadata }) => metadata.uid)),
    lastFound: new Map(),
    ...{ revision: 1, fingerprint: '', unread: [], omitted: [], ...more },
  };
  return withContents(earlier, contents, { at, undoWindow: 0 });
}

test('whatever comes and goes, and whatever cannot be read, no password leaves a copy', () => {
  const read = fc.record({ uids: fc.subarray(['a', 'b', 'c', 'd']), isUnread: fc.boolean() });
  const property = fc.property(fc.array(read, { minLength: 1 }), (reads) => {
    let [copy, living] = [undefined, []];
    const seen = new Set();
    for (const { uids, isUnread } of reads) {
      const secrets = isUnread ? [] : uids.map((uid) => saved(secret('shop', 'db', uid), { uid }));
      copy = copyAfter(copy, secrets, { unread: isUnread ? ['Secret'] : [] });
      if (!isUnread) living = uids;
      for (const uid of living) seen.add(uid);
    }
    const passwords = (entries) => entries.map(({ object }) => object.stringData.password).sort();
    expect(passwords(copy.entries)).toEqual([...seen].sort());
    expect(passwords(copy.entries.filter(({ deletedAt }) => !deletedAt))).toEqual(living);
  });
  fc.assert(property, { seed });
});

test.each([
  [5, 'copied'],
  [15, 'found'],
  [undefined, 'found'],
])('of a copy at revision 10 and a find at %s, the later one stays', (revision, expected) => {
  const [copied, found] = ['copied', 'found'].map((text) => saved(secret('shop', 'db', text)));
  const { entries } = copyAfter(copyAfter(undefined, [copied], { revision: 10 }), [], {
    entries: [{ ...entryOf(found), deletedAt: now.toISOString() }],
    lastFound: new Map(revision ? [[found.metadata.uid, revision]] : []),
  });
  expect(entries.map(({ object }) => object.stringData.password)).toEqual([expected]);
});

test('a release keeps its last three revisions and the deployed one, also once it is reinstalled', () => {
  const revision = (version, status, uid = `old-${version}`) =>
    saved(secret('shop', `v${version}`, ''), {
      uid,
      labels: { owner: 'helm', name: 'db', version: String(version), status },
    });
  const old = [1, 2, 3, 4, 5, 6].map((one) => revision(one, one === 2 ? 'deployed' : 'failed'));
  const { entries } = copyAfter(copyAfter(undefined, old), [revision(1, 'deployed', 'new')]);
  expect(entries.map(({ object }) => object.metadata.uid)).toEqual([
    'new',
    'old-2',
    'old-4',
    'old-5',
    'old-6',
  ]);
});

test('when a copy is full the largest kind gives way, and Secrets and claims never do', () => {
  const objects = [
    custom('Database', 'shop', 'orders'),
    ...['a', 'b', 'c'].map((name) => configMap('shop', name, { text: 'x'.repeat(1000) })),
    secret('shop', 'db', 'x'.repeat(2000)),
    claim('shop', 'data'),
  ];
  function kept(limit) {
    const room = openRoom(limit);
    for (const object of objects) room.add(entryOf(saved(object)));
    return [room.entries().map(({ object }) => object.metadata.name), [...room.omitted].sort()];
  }
  expect(kept(4000)).toEqual([['orders', 'a', 'db', 'data'], ['ConfigMap']]);
  expect(kept(0)).toEqual([
    ['db', 'data'],
    ['ConfigMap', 'Database.example.com'],
  ]);
  expect([roomFor(0, 0), roomFor(5, limits.cluster - 9), roomFor(5, limits.cluster)]).toEqual([
    limits.namespace,
    9,
    5,
  ]);
});

test('any text comes out of the store as it went in', async () => {
  const text = 'zwölf 🛒\u2028\r\n\ud800'.repeat(100_000);
  const copy = copyAfter(
    undefined,
    ['a', 'b'].map((name) => saved(configMap('shop', name, { text }))),
  );
  const parts = partsToWrite(copy, undefined);
  const [{ current }] = shelfOf(parts).byUid.values();
  const data = parts.map(({ metadata, data }) => [metadata.name, Buffer.from(data.part, 'base64')]);
  expect(await unpack(current.header, new Map(data))).toEqual(copy);
});

test('a stamp follows what is kept of an object, and not its status', () => {
  const set = saved(statefulSet('shop', 'db'), { generation: 1, resourceVersion: '1' });
  const data = saved(claim('shop', 'data'), { resourceVersion: '1' });
  const password = saved(secret('shop', 'db', ''), { resourceVersion: '1' });
  const changes = (object, more) => stampOf(saved(object, more)) !== stampOf(object);
  expect([set, data, password].map((one) => changes(one, { resourceVersion: '2' }))).toEqual([
    false,
    false,
    true,
  ]);
  expect([changes(set, { generation: 2 }), changes(data, { labels: { a: 'b' } })]).toEqual([
    true,
    true,
  ]);
});

const bare = (kind, metadata = {}) => ({
  apiVersion: 'v1',
  kind,
  metadata: { name: 'one', ...metadata },
});

test.each([
  ['a bare pod', bare('Pod'), true],
  ["a set's pod", bare('Pod', ownedBy(saved(statefulSet('shop', 'db')))), false],
  ['endpoints that were written by hand', bare('Endpoints'), true],
  [
    'generated endpoints',
    bare('Endpoints', { managedFields: [{ manager: 'kube-controller-manager' }] }),
    false,
  ],
  ["the cluster's certificate", configMap('shop', 'kube-root-ca.crt'), false],
])('whether %s is copied', (_, object, expected) => {
  expect(isCopied(object)).toBe(expected);
});

test('the search finds the last moment of any namespace that history still has, and no other', async () => {
  const span = fc.integer({ min: 1, max: 300 });
  const property = fc.asyncProperty(
    span,
    span,
    span,
    span,
    span,
    async (born, life, dying, since, oldest) => {
      const [deleted, gone] = [born + life, born + life + dying];
      async function request({ path }) {
        const revision = Number(/resourceVersion=(\d+)/.exec(path)[1]);
        if (revision < oldest) throw new ApiError(410, 'Expired', 'too old');
        const metadata = { uid: 'a', deletionTimestamp: revision >= deleted ? 'then' : undefined };
        return { items: revision >= born && revision < gone ? [{ metadata }] : [] };
      }
      const present = { revision: Math.max(gone, oldest) + since };
      const search = { isWanted: () => true, isThorough: true };
      const moment = await momentBeforeDelete({ request }, 'shop', present, search);
      expect(moment?.revision).toBe(oldest < deleted ? deleted - 1 : undefined);
    },
  );
  await fc.assert(property, { seed });
});

test.each([
  ['PipelineRun', {}, true],
  ['Workflow', {}, true],
  ['Restore', {}, true],
  ['PerconaServerMongoDBBackup', {}, true],
  ['Import', { status: { completionTime: 'then' } }, true],
  ['Pipeline', {}, false],
  ['WorkflowTemplate', {}, false],
  ['CronWorkflow', {}, false],
  ['ScheduledBackup', { status: { phase: 'Completed' } }, false],
  ['Cluster', { status: { phase: 'Running' } }, false],
])('whether a %s with %j runs once', (kind, more, expected) => {
  expect(runsOnce(entryOf({ ...custom(kind, 'shop', 'one'), ...more }))).toBe(expected);
});

/** A set of three that a teardown has scaled to zero. */
const stopped = saved(statefulSet('shop', 'db', { replicas: 0 }), {
  annotations: {
    ...settings({ teardown: '1h' }),
    'state.kubetender.io/teardown': JSON.stringify({
      version: 1,
      uid: 'StatefulSet-db',
      stop: { phase: 'stopping', by: 'namespace', since: now.toISOString(), replicas: 3 },
    }),
  },
});

describe('what was deleted on day 0, under a window of seven days,', () => {
  const at = (days) => now.getTime() + days * day;
  const time = (days) => new Date(at(days)).toISOString();
  const disk = (madeOn, goneOn, until = Infinity) => ({
    createdAt: at(madeOn),
    waits: { goneAt: at(goneOn), until: at(until) },
  });
  const swapped = { swaps: [time(0)] };

  test.each([
    ['alone', {}, undefined, 7],
    ['after a stop until day 10', { resumedAt: time(10) }, undefined, 17],
    ['after a stop that ended before', { resumedAt: time(-3) }, undefined, 7],
    ['during a stop', { isStopped: true }, undefined, undefined],
    ['with a disk in quarantine', {}, disk(-100, 0), undefined],
    ['with a disk that is back since day 20', {}, disk(-100, 20, 27), 27],
    ['with a disk that went earlier in its life', {}, disk(-100, -2), undefined],
    ['beside a disk that went before it was made', {}, disk(-100, -20), 7],
    [
      'with that disk, if its birth is not on record',
      { births: undefined },
      disk(-100, -20),
      undefined,
    ],
    ['beside a disk that was made later', {}, disk(1, 2), 7],
    ['beside a disk in use', {}, { createdAt: at(-4) }, 7],
    ['by a swap, with a disk in use', swapped, { createdAt: at(-100) }, undefined],
    ['by a swap, with a disk that went earlier', swapped, disk(-100, -20), undefined],
    ['by a swap, beside a later disk in use', swapped, { createdAt: at(1) }, 7],
  ])('expires %s', (_, more, waiting, expected) => {
    const times = { createdAt: time(-100), deletions: [time(0)], births: [time(-10)] };
    const summary = { undoWindow: 7 * day, ...times, ...more };
    const isOver = (days) =>
      hasExpired(time(0), summary, waiting ? [waiting] : [], new Date(at(days)));
    expect([...Array(100).keys()].find(isOver)).toBe(expected);
  });
});

describe('what is created', () => {
  test.each([
    ['now', undefined],
    ['2029-12-31T00:00:00Z', undefined],
    ['2030-01-02T00:00:00Z', '2030-01-02T00:00:00Z'],
    ['7d', '7d'],
  ])('has, for the teardown %s, %s', (teardown, expected) => {
    const { metadata } = manifestOf(
      saved(workload('Deployment', 'shop', 'web', { settings: { teardown } })),
      'shop',
      now,
    );
    expect(metadata.annotations['kubetender.io/teardown']).toBe(expected);
  });

  test('has the replicas that a teardown took', () => {
    const { metadata, spec } = manifestOf(stopped, 'shop', now);
    expect([spec.replicas, metadata.annotations]).toEqual([3, {}]);
  });

  test('has the node ports that were asked for, and no others', () => {
    const fieldsV1 = {
      'f:spec': { 'f:ports': { 'k:{"port":80,"protocol":"TCP"}': { 'f:nodePort': {} } } },
    };
    const ports = [80, 81].map((port) => ({ port, protocol: 'TCP', nodePort: 30_000 + port }));
    const service = {
      ...bare('Service', { managedFields: [{ fieldsV1 }] }),
      spec: { clusterIP: '10.0.0.1', ports },
    };
    expect(manifestOf(service, 'shop', now).spec).toEqual({
      ports: [ports[0], { port: 81, protocol: 'TCP' }],
    });
  });
});

test.each([
  ['data-db-2', ['db', 'flux']],
  ['uploads', ['web', 'flux']],
  ['data-queue-0', ['queue', 'flux']],
  ['of-nobody', ['queue', 'tls', 'flux']],
])('without the disk of %s, %j do not start', (missing, expected) => {
  const operated = saved(custom('Database', 'shop', 'queue'));
  const objects = [
    stopped,
    saved(workload('Deployment', 'shop', 'web', { pod: { claims: ['uploads'] } })),
    operated,
    saved(custom('Certificate', 'shop', 'tls')),
    saved(custom('HelmRelease', 'shop', 'flux')),
  ];
  const all = [...objects, saved(statefulSet('shop', 'queue'), ownedBy(operated))].map(
    (object) => ({ object }),
  );
  expect(
    [...heldBack(objects, [missing], all, false).keys()].map(({ metadata }) => metadata.name),
  ).toEqual(expected);
});
