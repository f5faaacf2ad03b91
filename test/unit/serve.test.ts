import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { Agent, request } from 'node:https';
import { connect as connectPlain } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'node:tls';
import { ApiError } from '../../functions/shared/kubernetes/errors.ts';
import { proxyFor } from '../../infra/cluster/kubeconfig/proxy.ts';
import { selfSignedCertificate } from '../../infra/host/certificate.ts';
import { createQueue } from '../../infra/host/queue.ts';
import { startServer } from '../../infra/host/server.ts';
import { scheduleSweeps } from '../../infra/host/sweeps.ts';
import { prepareWatch } from '../../infra/host/watch.ts';
import { kubetender } from '../support/command.ts';
import { eventually } from '../support/eventually.ts';

test.concurrent('slow clients without a token are dropped, and one with it is kept', async () => {
  const tls = selfSignedCertificate(['127.0.0.1']);
  const audit = async ({ headers }) => ({
    statusCode: headers.authorization === 'right' ? 200 : 401,
    body: '{}',
  });
  const server = await startServer({ tls, routes: () => ({ audit }) });
  const place = { host: '127.0.0.1', port: server.port, ca: tls.cert };
  const agent = new Agent({ keepAlive: true });
  async function post(authorization) {
    const options = { ...place, agent, method: 'POST', path: '/audit/a' };
    const outgoing = request({ ...options, headers: { authorization } }).end('{}');
    const [response] = await once(outgoing, 'response');
    await once(response.resume(), 'end');
    return [response.statusCode, outgoing.reusedSocket, response.headers.connection];
  }
  expect(await post('wrong')).toEqual([401, false, 'close']);
  expect(await post('right')).toEqual([200, false, 'keep-alive']);

  const head = 'POST /audit/a HTTP/1.1\r\nhost: a\r\n';
  const slow = [
    connectPlain(place),
    connect(place),
    ...[`${head}x: `, `${head}content-length: 9999\r\n\r\n`].map((start) => {
      const socket = connect(place);
      socket.write(start);
      const trickle = setInterval(() => socket.write('a'), 200);
      return socket.on('close', () => clearInterval(trickle));
    }),
  ].map((socket) => socket.on('error', () => undefined).resume());
  // Left to itself, Node waits a minute or more for each of these.
  await eventually(() => expect(slow.filter(({ closed }) => !closed).length).toBe(0), 40_000);
  expect(await post('right')).toEqual([200, true, 'keep-alive']);
  agent.destroy();
  await server.close();
});

describe('a queue', () => {
  /** Each batch stays under way until the test lets it end. */
  function heldQueue() {
    const batches = [];
    const queue = createQueue(async ({ Records }) => {
      await new Promise((end) => batches.push({ bodies: Records.map(({ body }) => body), end }));
      return { batchItemFailures: [] };
    });
    const send = (namespace, count = 1, lane?) => {
      for (let sent = 0; sent < count; sent++) queue.send(namespace, { namespace, lane });
    };
    const expectBegun = (...expected) =>
      eventually(
        () =>
          expect(batches.map(({ bodies }) => `${[...new Set(bodies)]} ${bodies.length}`)).toEqual(
            expected,
          ),
        10_000,
      );
    return { queue, batches, send, expectBegun };
  }

  test("hands over one namespace's messages at a time, and the namespaces take turns", async () => {
    const { batches, send, expectBegun } = heldQueue();
    for (const burst of 'abcd') send(burst, 2500);
    const bursts = ['a 2000', 'b 2000', 'c 2000', 'd 2000'];
    await expectBegun(...bursts);
    send('late');
    batches[0].end();
    await expectBegun(...bursts, 'late 1');
    batches[4].end();
    await expectBegun(...bursts, 'late 1', 'a 500');
  });

  test('lets no change wait behind a sweep of other namespaces, and no namespace be in two batches', async () => {
    const { queue, batches, send, expectBegun } = heldQueue();
    for (const namespace of 'abcdef') send(namespace, 1, 'sweeps');
    const sweeps = ['a 1', 'b 1', 'c 1', 'd 1'];
    await expectBegun(...sweeps);
    send('a', 2);
    send('f', 3);
    await expectBegun(...sweeps, 'f 3');
    expect(queue.waiting()).toBe(4);
    batches[0].end();
    await expectBegun(...sweeps, 'f 3', 'a 2', 'e 1');
  });

  test.concurrent('gives a failing message up only after the time that it was given', async () => {
    const dead = [];
    const queue = createQueue(() => Promise.reject(new Error('down')), {
      retryFor: 1500,
      onDeadLetter: (body) => dead.push(body),
    });
    queue.send('work');
    await eventually(() => expect([queue.failingSince().length, dead]).toEqual([1, []]));
    await eventually(() => expect([queue.failingSince(), dead]).toEqual([[], ['work']]));
  });
});

test.concurrent('the gaps of several watches cost one sweep, and a later gap another', async () => {
  let count = 0;
  const sweeps = scheduleSweeps(async () => void count++, 3_600_000);
  for (const expected of [1, 2]) {
    for (let gap = 0; gap < 5; gap++) sweeps.soon();
    await eventually(() => expect(count).toBe(expected), 20_000);
  }
  sweeps.stop();
});

describe('a watch', () => {
  const pod = (
    resourceVersion,
    more = {},
    volumes = [{ persistentVolumeClaim: { claimName: 'data' } }],
  ) => ({
    kind: 'Pod',
    metadata: { name: 'web', namespace: 'shop', uid: 'u', resourceVersion, ...more.metadata },
    spec: { volumes, ...more.spec },
    status: more.status,
  });
  const modified = (...words) => ({ type: 'MODIFIED', object: pod(...words) });

  /** Each of `answers` is what one watch sends. After the last, the watch is stopped. */
  async function follow(answers) {
    const seen = { hints: [], versions: [], lists: 0, gaps: 0, failures: [], openedAt: [] };
    const stopping = new AbortController();
    const cluster = {
      request: async () => ({
        metadata: { resourceVersion: `list${++seen.lists}` },
        items: [pod('1')],
      }),
      async *stream(path, signal) {
        seen.versions.push(new URLSearchParams(path).get('resourceVersion'));
        seen.openedAt.push(Date.now());
        if (answers.length === 0) stopping.abort();
        for (const line of answers.shift() ?? []) {
          if (line === 'silence') await sleep(60_000, undefined, { signal });
          if (line instanceof Error) throw line;
          yield line;
        }
      },
    };
    const run = await prepareWatch(
      { kind: 'Pod' },
      {
        cluster,
        signal: stopping.signal,
        terms: { trial: 2000, proven: 2000, grace: 0 },
        onAlive: () => undefined,
        onHint: ({ verb, claims }) => seen.hints.push(claims ? `${verb} ${claims[0].name}` : verb),
        onGap: () => seen.gaps++,
        onFailure: ({ message }) => seen.failures.push(message),
      },
    );
    await run();
    return seen;
  }

  test.concurrent.each([
    ['a status', [modified('2', { status: { phase: 'Running' } })], []],
    ['a binding', [modified('2', { spec: { nodeName: 'a' } })], []],
    [
      'a pod without claims',
      [{ type: 'ADDED', object: pod('2', { metadata: { uid: 'v' } }, []) }],
      [],
    ],
    ['a new pod', [{ type: 'ADDED', object: pod('2', { metadata: { uid: 'v' } }) }], ['create']],
    [
      'a label, once',
      ['2', '3'].map((at) => modified(at, { metadata: { labels: { a: 'b' } } })),
      ['update'],
    ],
    ['a spec', [modified('2', { spec: { containers: [] } })], ['update']],
    [
      'a deletion that begins',
      [modified('2', { metadata: { deletionTimestamp: 'now' } })],
      ['delete data'],
    ],
    ['a deletion', [{ type: 'DELETED', object: pod('2') }], ['delete data']],
  ])('hints for %s as the audit path does', async (_, lines, hints) => {
    expect((await follow([lines])).hints).toEqual(hints);
  });

  test.concurrent('goes on from its last version after a break, a 403 or a silence', async () => {
    const bookmark = { type: 'BOOKMARK', object: { metadata: { resourceVersion: '5' } } };
    const forbidden = new ApiError(403, 'Forbidden', 'no');
    const answers = [[modified('2')], [bookmark, new Error('reset')], [forbidden], ['silence'], []];
    expect(await follow(answers)).toMatchObject({
      versions: ['list1', '2', '5', '5', '5', '5'],
      gaps: 0,
      failures: [
        'reset',
        'no',
        'it is open, but delivers nothing',
        'it was closed before its time',
      ],
    });
  });

  test.concurrent.each([
    ['a header', new ApiError(429, '', 'busy', 2000)],
    [
      'a status',
      { type: 'ERROR', object: { code: 429, message: 'busy', details: { retryAfterSeconds: 2 } } },
    ],
  ])('is opened again no sooner than %s asks', async (_, answer) => {
    const { openedAt } = await follow([[answer]]);
    expect(openedAt[1] - openedAt[0]).toBeGreaterThanOrEqual(2000);
  });

  test.concurrent('lists again and asks for a sweep when its version has expired', async () => {
    const expired = { type: 'ERROR', object: { code: 410, reason: 'Expired', message: 'too old' } };
    expect(await follow([[expired]])).toMatchObject({
      versions: ['list1', 'list2'],
      gaps: 1,
      failures: [],
    });
  });
});

test.each([
  ['https://api.example.com', '', true],
  ['http://api.example.com', '', false],
  ['https://localhost:6443', '', false],
  ['https://127.0.0.2:6443', '', false],
  ['https://[::1]:6443', '', false],
  ['https://10.1.2.3', 'a.com, 10.0.0.0/8', false],
  ['https://11.1.2.3', '10.0.0.0/8,fd00::/8', true],
  ['https://[fd00::1]:6443', '[fd00::1]:6443', false],
  ['https://[fd00::1]', 'fd00::1', false],
  ['https://api.example.com', 'EXAMPLE.com', false],
  ['https://api.example.com', 'ample.com', true],
  ['https://api.example.com', '*.example.com', false],
  ['https://example.com', '.example.com', true],
  ['https://example.com', 'example.com:443', false],
  ['https://example.com:6443', 'example.com:443', true],
  ['https://example.com', '*', false],
])('%s with NO_PROXY=%s goes through HTTPS_PROXY: %s', (server, no_proxy, isProxied) => {
  const proxy = proxyFor(server, { HTTPS_PROXY: 'proxy:3128', no_proxy });
  expect(proxy).toBe(isProxied ? 'http://proxy:3128' : undefined);
});

test.concurrent('--help groups the commands by job, and that of serve offers no -n', async () => {
  const { stdout } = await kubetender(['--help']);
  expect(stdout).toMatch(/\nLook after PVCs:\n {2}protect /);
  expect(stdout).not.toContain('Commands:');
  expect((await kubetender(['serve', '--help'])).stdout).not.toContain('--namespace');
});

test.concurrent.each([
  ['serve -n shop', 'serve covers the whole cluster'],
  ['serve --watch --once', 'cannot be used with'],
  ['serve --watch --metrics 9464', 'expected HOST:PORT'],
  ['manifests --in-cluster', '--in-cluster needs --image'],
  ['manifests -n tools', 'always installed in the namespace kubetender'],
  ['manifests --slack-secret slack', 'need --in-cluster'],
  ['manifests --in-cluster --image a --slack-secret https://a/b', "takes a Secret's NAME"],
  ['manifests --in-cluster --image a --notify-actions', 'no one to notify'],
  ['manifests --schedule', 'need --in-cluster'],
  ['manifests --in-cluster --image https://a', 'it has a URL scheme'],
  ['manifests --in-cluster --image a --schedule 15m', 'five fields'],
])('%s is refused', async (call, message) => {
  const { code, stderr } = await kubetender(call.split(' '));
  expect([code, stderr]).toEqual([2, expect.stringContaining(message)]);
});

test.concurrent.each([
  ['in its body', (line) => line.indexOf('"requestObject"') + 30, ':2: the entry is cut short'],
  ['before its body', () => 90, ':2: not an audit entry'],
])('replay names a last line that is cut %s', async (_, lengthOf, message) => {
  const line = readFileSync(new URL('../data/audit-events.jsonl', import.meta.url), 'utf8')
    .split('\n')
    .find((one) => one.includes('"requestObject"'));
  const input = `${line}\n${line.slice(0, lengthOf(line))}`;
  const { code, stderr } = await kubetender(['replay', '-', '--list'], { input });
  expect([code, stderr]).toEqual([0, expect.stringContaining(message)]);
});
