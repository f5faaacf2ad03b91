import { readFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { busEventSchema } from '../../events/bus.ts';
import { choreNames } from '../../events/routing.ts';
import { forwardAuditHandler } from '../../functions/forward-audit/forward-audit.ts';
import { receiveAuditHandler } from '../../functions/receive-audit/receive-audit.ts';
import { changesIn, parseAuditLine } from '../../functions/shared/audit/changes.ts';
import { silentLog } from '../../functions/shared/runtime/platform.ts';
import { isRoutedTo } from '../../functions/shared/runtime/routing.ts';
import { envelopeOf } from '../../infra/host/bus.ts';

const lines = readFileSync('test/data/audit-events.jsonl', 'utf8').trim().split('\n');
const entries = lines.map((line) => JSON.parse(line));
const invocation = { awsRequestId: 'test', getRemainingTimeInMillis: () => 60_000 };

const eventsOf = (some, chores = choreNames) => changesIn(some, 'prod', chores).events;
const summary = ({ detail: { verb, object } }) =>
  `${verb} ${object.kind} ${object.namespace}/${object.name ?? '*'}`;
const summaries = (some, chores?) => eventsOf(some, chores).map(summary);
const changed = (index, change) => ({ ...entries[index], ...change });

/** By line of the sample, counted from 0. Every other line must yield nothing. */
const expected = {
  3: 'create Namespace /e1',
  4: 'create StatefulSet e1/db',
  5: 'create PersistentVolumeClaim e1/data-db-0',
  6: 'create Pod e1/db-0',
  8: 'update PersistentVolumeClaim e1/data-db-0',
  11: 'patch PersistentVolumeClaim e1/data-db-0',
  12: 'patch StatefulSet e1/db',
  13: 'update Pod e1/db-0',
  15: 'patch StatefulSet e2/db',
  16: 'delete Pod e2/db-3',
  18: 'delete StatefulSet e2/db',
  19: 'delete Pod e2/db-1',
  20: 'delete PersistentVolumeClaim e2/data-db-1',
  21: 'update PersistentVolume /pvc-3411f85a-d17e-4fdb-911d-e3cc53855f48',
  23: 'delete StatefulSet e5/db',
  24: 'patch Pod e5/db-1',
  25: 'create Deployment e6/web',
  36: 'patch Deployment e6/web',
  38: 'delete Deployment e6/web',
  46: 'patch Deployment e9/web',
  47: 'patch Deployment e10b/web',
  48: 'patch Deployment e13/web',
  50: 'patch PersistentVolume /pvc-9ced41c6-ca22-485c-b11c-d25639daee98',
  51: 'create DaemonSet e17/ag',
  53: 'patch DaemonSet e17/ag',
  54: 'delete DaemonSet e17/ag',
  57: 'create Deployment e12/gen-4rlnj',
  59: 'deletecollection Deployment e12/*',
  60: 'delete ReplicaSet e12/gen-4rlnj-5556fdcc56',
  61: 'delete Namespace /e16',
  62: 'deletecollection Pod e16/*',
  64: 'deletecollection PersistentVolumeClaim e16/*',
  65: 'deletecollection ReplicaSet e16/*',
  66: 'deletecollection Deployment e16/*',
  67: 'deletecollection DaemonSet e16/*',
  68: 'deletecollection StatefulSet e16/*',
  71: 'patch PersistentVolumeClaim e19/data-db-0',
};

test('each real audit entry yields its change or nothing', () => {
  expect(
    Object.fromEntries(
      entries.flatMap((entry, index) => summaries([entry]).map((text) => [index, text])),
    ),
  ).toEqual(expected);
});

test('an event names its object and carries nothing of it', () => {
  const detail = {
    version: 1,
    cluster: 'prod',
    object: { kind: 'Deployment', namespace: 'e6', name: 'web' },
    verb: 'create',
    writer: 'external',
  };
  expect(eventsOf([entries[25]])).toEqual([{ 'detail-type': 'Object Changed', detail }]);
});

test('repeats within a batch are merged', () => {
  expect(summaries([entries[25], entries[36], entries[36], entries[38]])).toEqual([
    'delete Deployment e6/web',
  ]);
});

test.each([
  ['a dry run in the delete options', changed(18, { requestObject: { dryRun: ['All'] } }), []],
  [
    'a custom resource that is called deployments',
    changed(25, { objectRef: { ...entries[25].objectRef, apiGroup: 'example.com' } }),
    [],
  ],
  [
    'a kube-* namespace',
    changed(25, { objectRef: { ...entries[25].objectRef, namespace: 'kube-system' } }),
    [],
  ],
  [
    'an eviction',
    changed(6, {
      objectRef: { ...entries[6].objectRef, subresource: 'eviction' },
      responseObject: { kind: 'Status' },
    }),
    ['delete Pod e1/db-0'],
  ],
  [
    'a JSON patch',
    changed(36, { requestObject: [{ op: 'remove', path: '/x' }] }),
    ['patch Deployment e6/web'],
  ],
  [
    'a generateName create without bodies',
    changed(57, { requestObject: undefined, responseObject: undefined }),
    ['create Deployment e12/*'],
  ],
  [
    'a pod without bodies',
    changed(29, { requestObject: undefined, responseObject: undefined }),
    ['create Pod e6/*'],
  ],
  [
    'a journal',
    changed(25, {
      objectRef: { resource: 'configmaps', namespace: 'kubetender', name: 'relabel-1' },
    }),
    ['create ConfigMap kubetender/relabel-1'],
  ],
  [
    'any other ConfigMap',
    changed(25, { objectRef: { resource: 'configmaps', namespace: 'shop', name: 'relabel-1' } }),
    [],
  ],
])('%s', (_, entry, result) => {
  expect(summaries([entry])).toEqual(result);
});

test.each([
  ['a pod', 13, 'data-db-0'],
  ['a claim', 8, 'data-db-0'],
])('the update that takes off the last finalizer of %s names its claim', (_, index, name) => {
  const { responseObject } = entries[index];
  function claimsAfter(change) {
    const metadata = { ...responseObject.metadata, finalizers: undefined, ...change };
    const entry = changed(index, { responseObject: { ...responseObject, metadata } });
    return eventsOf([entry])[0].detail.claims;
  }
  const deletionTimestamp = '2030-01-01T00:00:00Z';
  expect(claimsAfter({ deletionTimestamp })).toMatchObject([{ name }]);
  expect(claimsAfter({ deletionTimestamp, finalizers: ['example.com/backup'] })).toBeUndefined();
  expect(claimsAfter({ deletionTimestamp: undefined })).toBeUndefined();
});

test('any write to a volume names its claim', () => {
  const { name } = entries[21].responseObject.spec.claimRef;
  expect(eventsOf([entries[21]])[0].detail.claims).toMatchObject([{ name }]);
});

test('kinds that no installed chore cares about are dropped', () => {
  expect(summaries([entries[5], entries[25]], ['pin-images'])).toEqual([
    'create Deployment e6/web',
  ]);
});

test.each([
  [
    'platform-admin',
    11,
    ['protect-claims', 'reconcile-claims', 'collect-claims', 'protect-objects'],
  ],
  [
    'platform-admin',
    36,
    ['pin-images', 'protect-claims', 'collect-claims', 'place-pods', 'teardown', 'protect-objects'],
  ],
  ['kubetender:pin-images', 36, []],
  ['kubetender:reconcile-claims', 11, ['protect-claims', 'collect-claims']],
  [
    'kubetender:teardown',
    18,
    ['protect-claims', 'reconcile-claims', 'collect-claims', 'protect-objects'],
  ],
])('a write by %s like line %i wakes %j', (username, index, woken) => {
  const events = eventsOf([changed(index, { user: { username } })]).map(envelopeOf);
  expect(events).toHaveLength(Math.min(1, woken.length));
  expect(choreNames.filter((chore) => events.some((event) => isRoutedTo(chore, event)))).toEqual(
    woken,
  );
});

test("a user's write is not hidden by kubetender's own in the same batch", () => {
  const own = changed(11, { user: { username: 'kubetender:reconcile-claims' } });
  expect(eventsOf([entries[11], own]).map(({ detail }) => detail.writer)).toEqual(['external']);
});

test('an entry that was cut in its bodies still names its object', () => {
  expect(summaries([parseAuditLine(lines[4].slice(0, 2000))])).toEqual([
    'create StatefulSet e1/db',
  ]);
});

test('no damage to one line costs the next, or yields an invalid event', () => {
  const paths = [
    'verb',
    'user',
    'objectRef',
    'requestURI',
    'responseStatus',
    'requestObject',
    'responseObject',
  ];
  const damaged = fc.oneof(
    fc.string(),
    fc.json(),
    fc.tuple(fc.constantFrom(...lines), fc.nat(4000)).map(([line, end]) => line.slice(0, end)),
    fc
      .tuple(fc.constantFrom(...entries), fc.constantFrom(...paths), fc.jsonValue())
      .map(([entry, path, value]) => JSON.stringify({ ...entry, [path]: value })),
    fc
      .string({ size: 'large', maxLength: 400 })
      .map((name) => JSON.stringify(changed(57, { responseObject: { metadata: { name } } }))),
  );
  fc.assert(
    fc.property(damaged, (line) => {
      const events = eventsOf([line, lines[71]].map(parseAuditLine));
      expect(events.map(summary)).toContain(expected[71]);
      expect(events.every((event) => busEventSchema.safeParse(event).success)).toBe(true);
    }),
    { seed: 1, numRuns: 500, endOnFailure: true },
  );
});

function platformWith(published) {
  return {
    log: silentLog,
    count: () => undefined,
    publish: async (events) => void published.push(...events),
    choresOf: async (cluster) => (cluster === 'prod' ? choreNames : undefined),
    verify: async (purpose, cluster, secret) =>
      `${purpose} ${cluster} ${secret}` === 'audit prod token',
  };
}

describe('forward-audit', () => {
  async function forward(change = {}, data?) {
    const published = [];
    const logEvents = ['{"cut', lines[25]].map((message) => ({ message }));
    const batch = {
      messageType: 'DATA_MESSAGE',
      logGroup: '/aws/eks/prod/cluster',
      logStream: 'kube-apiserver-audit-0a',
      logEvents,
      ...change,
    };
    await forwardAuditHandler(platformWith(published))(
      { awslogs: { data: data ?? gzipSync(JSON.stringify(batch)).toString('base64') } },
      invocation,
    );
    return published.map(({ detail }) => `${detail.cluster} ${detail.object.name}`);
  }

  test.each([
    ['takes the cluster from the log group, and skips a bad line', {}, ['prod web']],
    ['ignores a probe', { messageType: 'CONTROL_MESSAGE', logGroup: '', logStream: '' }, []],
    ["ignores the API server's own log", { logStream: 'kube-apiserver-0a' }, []],
    ['ignores a cluster that is not configured', { logGroup: '/aws/eks/other/cluster' }, []],
  ])('%s', async (_, change, result) => {
    expect(await forward(change)).toEqual(result);
  });

  test.each([
    ['what is not gzip', Buffer.from('plain')],
    ['a gzip bomb', Buffer.concat(Array(500).fill(gzipSync(Buffer.alloc(8 << 20))))],
  ])('refuses %s', async (_, bytes) => {
    await expect(forward({}, bytes.toString('base64'))).rejects.toThrow(
      'Cannot unpack the log batch',
    );
  });
});

describe('receive-audit', () => {
  const body = JSON.stringify({ kind: 'EventList', items: [7, entries[25]] });
  const request = {
    headers: { authorization: 'Bearer token' },
    pathParameters: { cluster: 'prod' },
    body,
  };

  test.each([
    ['takes an EventList, and skips a bad item', {}, 200],
    ['takes base64', { body: Buffer.from(body).toString('base64'), isBase64Encoded: true }, 200],
    ['refuses a caller without a token', { headers: {} }, 401],
    ['refuses a wrong token', { headers: { authorization: 'Bearer other' } }, 401],
    ["refuses another cluster's token", { pathParameters: { cluster: 'staging' } }, 401],
    ['refuses what is no EventList', { body: '{"kind":' }, 400],
  ])('%s', async (_, change, status) => {
    const published = [];
    const { statusCode } = await receiveAuditHandler(platformWith(published))(
      { ...request, ...change },
      invocation,
    );
    expect([statusCode, published.length]).toEqual([status, status === 200 ? 1 : 0]);
  });

  test('fails when the bus does, so that the API server sends the batch again', async () => {
    const platform = { ...platformWith([]), publish: () => Promise.reject(new Error('throttled')) };
    await expect(receiveAuditHandler(platform)(request, invocation)).rejects.toThrow('throttled');
  });
});
