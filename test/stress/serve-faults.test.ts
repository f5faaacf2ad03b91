// The built `serve`, each behind a proxy of its own that fails as an API server does.
import { once } from 'node:events';
import { mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { day } from '../../events/duration.ts';
import { protectedLabel } from '../../events/names.ts';
import { writeKubeconfig } from '../../infra/sandbox/kubeconfig.ts';
import { freePort } from '../../infra/sandbox/ports.ts';
import { startSandbox } from '../../infra/sandbox/sandbox.ts';
import { claimTools, PV, PVC } from '../support/claims.ts';
import { commandPath, kubetender, start } from '../support/command.ts';
import { eventually } from '../support/eventually.ts';
import { frugal, sharedCertificate as tls } from '../support/frugal.ts';
import { workload } from '../support/manifests.ts';
import { startProxy, type Fault } from '../support/proxy.ts';
import { worldOf } from '../support/world.ts';

let sandbox, config;
const world = worldOf(() => ({ sandbox }));
const stops = [];
beforeAll(async () => {
  sandbox = await startSandbox(frugal());
  config = saved('{ chores: [pin-images] }');
});
async function stopAll() {
  for (const stop of stops.splice(0).reverse()) await stop();
}
afterAll(async () => {
  await stopAll();
  await sandbox?.stop();
});

function saved(text) {
  const file = join(mkdtempSync(join(sandbox.directory, 'file-')), 'file');
  writeFileSync(file, text);
  return file;
}

const isWatch = ({ url }) => url.includes('watch=true');
const misconfigure = (namespace, name) =>
  world.create(
    workload('Deployment', namespace, name, { replicas: 0, settings: { 'pin-images': 'x' } }),
  );

/** By default a dry run, which records nothing, so that several can share the cluster. */
async function serve(fault: (request) => Fault | undefined, flags = ['--dry-run'], env = {}) {
  const proxy = await startProxy(sandbox, fault);
  const { token } = JSON.parse(readFileSync(sandbox.kubeconfig, 'utf8')).users[0].user;
  const KUBECONFIG = writeKubeconfig(saved(''), { server: proxy.url, ca: proxy.ca, token });
  const at = `127.0.0.1:${await freePort()}`;
  const configured = flags.includes('--config') ? flags : ['--config', config, ...flags];
  const words = [commandPath, 'serve', '--watch', '--metrics', at, ...configured];
  const running = start(process.execPath, words, { env: { KUBECONFIG, ...env } });
  stops.push(proxy.stop, () => (running.child.kill('SIGKILL'), running.done));
  const get = (page) => fetch(`http://${at}/${page}`);
  return {
    ...running,
    get,
    /** The sum over all labels. */
    metric: async (name) =>
      [
        ...(await (await get('metrics')).text()).matchAll(
          new RegExp(`^kubetender_${name}\\b\\S* (\\d+)`, 'gm'),
        ),
      ]
        .map(([, value]) => Number(value))
        .reduce((one, other) => one + other, 0),
    expectReady: () =>
      eventually(async () => expect(await (await get('readyz')).json()).toEqual({ message: 'ok' })),
    expectCause: (cause) =>
      eventually(async () => {
        const response = await get('readyz');
        expect([response.status, (await response.json()).causes]).toEqual([
          503,
          expect.arrayContaining([cause]),
        ]);
        expect((await get('healthz')).status).toBe(200);
      }),
  };
}

const forbidden = { status: 403, reason: 'Forbidden' };

test.concurrent('it waits for an API server that is not up, and outlives a 403', async () => {
  let fault = (): Fault => ({ status: 503 });
  const served = await serve((request) => fault(request));
  await served.expectCause('Contact with the API server: the API server answered 503');
  fault = ({ url }) => (url.includes('/deployments') ? forbidden : undefined);
  await served.expectCause('The watch on Deployment: the API server answered 403');
  fault = (request) =>
    isWatch(request) || request.url.includes('/configmaps?') ? forbidden : undefined;
  await served.expectCause('The sweep: the API server answered 403');
  await served.expectCause('The watch on Namespace: the API server answered 403');
  fault = () => undefined;
  await served.expectReady();
  expect(await served.metric('last_contact_timestamp_seconds')).toBeGreaterThan(0);
  served.child.kill();
  expect((await served.done).code).toBe(0);
});

test.concurrent('watches that stay open but deliver nothing make it unready', async () => {
  let isBlind = true;
  const served = await serve((request) => (isBlind && isWatch(request) ? 'silent' : undefined));
  await eventually(() => expect(served.output.stderr).toContain('Serving'));
  const namespace = await world.namespace();
  await misconfigure(namespace, 'unseen');
  await served.expectCause('The watch on Deployment: it is open, but delivers nothing');
  isBlind = false;
  expect(await served.metric('watch_failures_total')).toBeGreaterThan(0);
  await served.expectReady();
  await eventually(() => expect(served.output.stdout).toContain(`${namespace}/unseen`));
});

test.concurrent('work that fails throughout an outage is done when it ends', async () => {
  let isDown = false;
  let tries = 0;
  const served = await serve((request) => {
    if (!isDown || isWatch(request)) return undefined;
    if (request.url.endsWith('/deployments/late')) tries++;
    return { status: 404 };
  });
  await served.expectReady();
  const namespace = await world.namespace();
  isDown = true;
  await misconfigure(namespace, 'late');
  await served.expectCause('Contact with the API server: the API server answered 404');
  // A command gives up after as many.
  await eventually(() => expect(tries).toBeGreaterThanOrEqual(5));
  expect(await served.metric('failing_messages')).toBeGreaterThan(0);
  isDown = false;
  await eventually(() => expect(served.output.stdout).toContain(`${namespace}/late`));
  await served.expectReady();
});

test.concurrent('a request waits out a Retry-After of more than ten seconds', async () => {
  const askedAt = [];
  const busy = { status: 429, headers: { 'retry-after': '11' } };
  const proxy = await startProxy(sandbox, () =>
    askedAt.push(Date.now()) === 1 ? busy : undefined,
  );
  stops.push(proxy.stop);
  expect(await (await proxy.cluster()).get('Namespace', '', 'default')).toBeDefined();
  expect(askedAt[1] - askedAt[0]).toBeGreaterThanOrEqual(11_000);
});

test.concurrent('a finding is sent by the next run until a receiver has taken it', async () => {
  const namespace = await world.namespace();
  const posts = [];
  let answer = 404;
  const receiver = createServer(tls, async (request, response) => {
    const { text } = await json(request);
    if (!text.includes(`${namespace}/`)) return response.end();
    posts.push(`${answer} ${text.split('/').at(-1)}`);
    if (answer) response.writeHead(answer).end(answer === 404 ? 'no_service' : 'ok');
  });
  await once(receiver.listen(0, '127.0.0.1'), 'listening');
  stops.push(() => receiver.close().closeAllConnections());
  const flags = ['--slack-url-file', saved(`https://127.0.0.1:${receiver.address().port}/hook`)];
  const env = { NODE_EXTRA_CA_CERTS: saved(tls.cert) };
  const sweep = () =>
    kubetender(['sweep', '-n', namespace, '--config', config, ...flags], {
      env: { ...env, KUBECONFIG: sandbox.kubeconfig },
    });

  await misconfigure(namespace, 'first');
  expect(await sweep()).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('404: no_service'),
  });
  answer = 0;
  const killed = await serve(() => undefined, flags, env);
  await eventually(() => expect(posts).toContain('0 first'));
  killed.child.kill('SIGKILL');
  answer = 200;
  for (const run of [sweep, sweep]) expect(await run()).toMatchObject({ code: 0 });
  expect(posts.splice(0)).toEqual(['404 first', '0 first', '200 first']);

  answer = 404;
  const served = await serve(() => undefined, flags, env);
  await served.expectReady();
  await misconfigure(namespace, 'second');
  await eventually(async () =>
    expect(await served.metric('notification_failures_total')).toBeGreaterThan(1),
  );
  answer = 200;
  await eventually(async () =>
    expect([posts.at(-1), await served.metric('failing_messages')]).toEqual(['200 second', 0]),
  );
  expect(
    served.output.stdout.match(new RegExp(`^InvalidSetting.*${namespace}/second`, 'gm')),
  ).toHaveLength(1);
  expect(posts.filter((post) => post.startsWith('200'))).toHaveLength(1);
});

// Each of these writes to the whole cluster, so no other `serve` may run beside it.
describe('alone', () => {
  const tools = claimTools(world);
  const protect = { 'protect-claims': 'enabled' };
  const protecting = () => ['--config', saved('{ chores: [protect-claims] }')];
  beforeEach(stopAll);

  test('a watch leads to SettingWithoutEffect', async () => {
    const served = await serve(() => undefined, protecting());
    await eventually(() => expect(served.output.stderr).toContain('Serving'));
    const namespace = await world.namespace();
    await world.create(
      workload('Deployment', namespace, 'web', { replicas: 0, settings: protect }),
    );
    await eventually(() =>
      expect(served.output.stdout).toMatch(
        new RegExp(
          `^SettingWithoutEffect +Deployment ${namespace}/web has \\S+/protect-claims`,
          'm',
        ),
      ),
    );
  });

  test('--once with another configuration, or none, weakens nothing at once', async () => {
    const namespace = await world.namespace({}, { name: 'prod' });
    const volume = await tools.createClaim(namespace, 'data');
    async function serveOnce(defaults?) {
      const file = defaults && saved(JSON.stringify({ namespaceDefaults: { prod: defaults } }));
      const words = ['serve', '--once', '-o', 'json', ...(file ? ['--config', file] : [])];
      const result = await kubetender(words, { env: { KUBECONFIG: sandbox.kubeconfig } });
      expect(result).toMatchObject({ code: 0 });
      const lines = result.stdout.split('\n').filter(Boolean);
      return lines.map((line) => JSON.parse(line).detail);
    }
    await serveOnce({ ...protect, 'undo-window': '30d' });
    await tools.expectDisk(volume, 'Bound/Protected');

    for (const weaker of [{ ...protect, 'undo-window': '1h' }, undefined]) {
      expect(await serveOnce(weaker)).toContainEqual(
        expect.objectContaining({ reason: 'ProtectionEnding' }),
      );
      expect(await tools.disk(volume)).toBe('Bound/Protected');
    }

    await world.kubectl(['delete', 'pvc/data', '-n', namespace]);
    const said = await serveOnce();
    await tools.expectVolume(volume, 'Released/Retain');
    said.push(...(await serveOnce()));
    const { details } = said.find(({ reason }) => reason === 'ClaimDeleted');
    expect(Date.parse(details.until) - Date.now()).toBeGreaterThan(29 * day);
  });

  test('a PVC in a quiet namespace does not wait behind a burst in another', async () => {
    const [busy, quiet] = await Promise.all([world.namespace(protect), world.namespace(protect)]);
    const [lone, ...burst] = await Promise.all([
      tools.createClaim(quiet, 'data'),
      ...Array.from({ length: 40 }, (_, index) => tools.createClaim(busy, `data-${index}`)),
    ]);
    let isStuck = false;
    const begun = new Set();
    function stickOnBurst({ method, url }): Fault | undefined {
      const volume = burst.find((name) => url.split('?')[0].endsWith(name));
      if (!isStuck || method === 'GET' || !volume) return undefined;
      begun.add(volume);
      return 'hang';
    }
    await serve(stickOnBurst, protecting());
    await eventually(async () => {
      const recorded = (await world.list(PV))
        .filter(({ metadata }) => metadata.labels?.[protectedLabel])
        .map(({ metadata }) => metadata.name);
      expect(recorded).toEqual(expect.arrayContaining([lone, ...burst]));
    });
    for (const volume of [lone, burst[0]]) await tools.expectDisk(volume, 'Bound/Protected');

    isStuck = true;
    await world.kubectl(['delete', 'pvc', '--all', '-n', busy]);
    await eventually(() => expect(begun.size).toBeGreaterThan(0));
    await world.remove(PVC, quiet, 'data');
    await eventually(async () => expect(await tools.volume(lone)).toMatch(/Retain$/));
    // Behind the burst, it would have had its turn only when each of those writes had timed out.
    expect(begun.size).toBeLessThan(burst.length);
  });
});
