// The built `serve`, each behind a proxy of its own that fails as an API server does.
import { once } from 'node:events';
import { mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { selfSignedCertificate } from '../../infra/host/certificate.ts';
import { writeKubeconfig } from '../../infra/sandbox/kubeconfig.ts';
import { freePort } from '../../infra/sandbox/ports.ts';
import { startSandbox } from '../../infra/sandbox/sandbox.ts';
import { commandPath, kubetender, start } from '../support/command.ts';
import { eventually } from '../support/eventually.ts';
import { workload } from '../support/manifests.ts';
import { startProxy, type Fault } from '../support/proxy.ts';
import { worldOf } from '../support/world.ts';

let sandbox, config;
const world = worldOf(() => ({ sandbox }));
const stops = [];
beforeAll(async () => {
  sandbox = await startSandbox();
  config = saved('{ chores: [pin-images] }');
});
afterAll(async () => {
  for (const stop of stops.reverse()) await stop();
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
  const words = [commandPath, 'serve', '--watch', '--metrics', at, '--config', config, ...flags];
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
  const tls = selfSignedCertificate(['127.0.0.1']);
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
