// Each kubeconfig is given to the real kubectl and to the built command, and the API server must take
// both for the same user. That user may read nothing, and so is named in each refusal.
import { once } from 'node:events';
import { mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer, request as requestHttp } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { connect, createServer as createTcpServer } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { parse, stringify } from 'yaml';
import { selfSignedCertificate } from '../../infra/host/certificate.ts';
import { freePort } from '../../infra/sandbox/ports.ts';
import { startSandbox } from '../../infra/sandbox/sandbox.ts';
import { commandPath, run, start } from '../support/command.ts';
import { eventually } from '../support/eventually.ts';
import { frugal } from '../support/frugal.ts';
import { startProxy } from '../support/proxy.ts';

let sandbox, token, cluster, apiPort;
const stops = [];
beforeAll(async () => {
  sandbox = await startSandbox(frugal({ users: ['ada'], standIn: false }));
  ({ token } = parse(readFileSync(sandbox.kubeconfigFor('ada'), 'utf8')).users[0].user);
  [{ cluster }] = parse(readFileSync(sandbox.kubeconfig, 'utf8')).clusters;
  apiPort = Number(new URL(cluster.server).port);
});
afterAll(async () => {
  for (const stop of stops) stop();
  await sandbox?.stop();
});

async function listening(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  stops.push(() => server.close());
  return `127.0.0.1:${server.address().port}`;
}

const noProxies = Object.fromEntries(
  ['HTTPS_PROXY', 'HTTP_PROXY', 'NO_PROXY']
    .flatMap((name) => [name, name.toLowerCase()])
    .map((name) => [name, undefined]),
);

/** Runs each client with its own copy of the files, and returns what it printed. */
function both({ user = { token }, cluster: more = {}, files = {}, env = {}, typed = '' } = {}) {
  const clients = [
    [sandbox.tools.kubectl, 'get', 'configmap', 'installation', '-n', 'kubetender'],
    [process.execPath, commandPath, 'doctor', '--dry-run', '--config', '/dev/null'],
  ];
  return Promise.all(
    clients.map(async (words) => {
      const folder = mkdtempSync(join(sandbox.directory, 'client-'));
      const KUBECONFIG = join(folder, 'config');
      const kubeconfig = {
        clusters: [{ name: 'c', cluster: { ...cluster, ...more } }],
        users: user ? [{ name: 'u', user }] : [],
        contexts: [{ name: 'x', context: { cluster: 'c', ...(user && { user: 'u' }) } }],
        'current-context': 'x',
      };
      writeFileSync(KUBECONFIG, stringify(kubeconfig));
      for (const [name, content] of Object.entries(files))
        writeFileSync(join(folder, name), content, { mode: 0o700 });
      // `script` gives a program a terminal.
      const [program, ...args] = typed ? ['script', '-qec', words.join(' '), '/dev/null'] : words;
      const options = { input: typed, env: { ...noProxies, KUBECONFIG, HOME: folder, ...env } };
      const { stdout, stderr } = await run(program, args, options);
      return { said: stdout + stderr, read: (name) => readFileSync(join(folder, name), 'utf8') };
    }),
  );
}

/** The requests of each client, by its user agent, as a proxy in front of the API server saw them. */
async function observed(fault?) {
  const seen = { kubectl: [], kubetender: [] };
  const proxy = await startProxy(sandbox, (request) => {
    seen[request.headers['user-agent'].split('/')[0]].push(request.headersDistinct);
    return fault?.(request);
  });
  stops.push(proxy.stop);
  const data = Buffer.from(proxy.ca).toString('base64');
  return { seen, cluster: { server: proxy.url, 'certificate-authority-data': data } };
}

async function expectUser(name, options) {
  const [kubectl, kubetender] = await both(options);
  expect(kubectl.said).toContain(`User "${name}" cannot get`);
  expect(kubetender.said).toContain(`User "${name}" cannot get`);
  return [kubectl, kubetender];
}

const apiVersion = 'client.authentication.k8s.io/v1';
const plugin = (script, more = {}) => ({
  user: { exec: { apiVersion, command: './login', interactiveMode: 'IfAvailable', ...more } },
  files: {
    login: `#!/bin/sh
cd "$(dirname "$0")"; echo run >>runs; token=${token}
${script}
echo '{"apiVersion":"${apiVersion}","kind":"ExecCredential","status":{"token":"'$token'"}}'
`,
  },
});

test.concurrent('a tokenFile beside the kubeconfig, which wins over a stale token', () =>
  expectUser('ada', { user: { token: 'old', tokenFile: 'token' }, files: { token: `${token}\n` } }),
);

test.concurrent('a context without a user still trusts its cluster', async () => {
  const [, { said }] = await both({ user: null });
  expect(said).toContain('User "system:anonymous" cannot get');
});

test.concurrent('as, as-uid, as-groups and as-user-extra', async () => {
  const { seen, cluster } = await observed(() => ({ status: 403, reason: 'Forbidden' }));
  const extra = { 'example.com/scopes': ['a', 'b'] };
  const user = {
    token,
    as: 'bob',
    'as-uid': '7',
    'as-groups': ['dev', 'ops'],
    'as-user-extra': extra,
  };
  await both({ user, cluster });
  const asked = ([headers]) =>
    Object.entries(headers)
      .filter(([name]) => /^impersonate/.test(name))
      .sort();
  expect(asked(seen.kubetender)).toEqual(asked(seen.kubectl));
  expect(asked(seen.kubetender)).toContainEqual(['impersonate-group', ['dev', 'ops']]);
});

describe('a server that only a proxy can find', () => {
  const hidden = () => ({ server: 'https://cluster.invalid', 'tls-server-name': 'localhost' });
  function joinToApiServer(socket) {
    const upstream = connect(apiPort, '127.0.0.1').on('error', () => socket.destroy());
    socket
      .on('error', () => upstream.destroy())
      .pipe(upstream)
      .pipe(socket);
  }
  const httpProxy = () =>
    listening(
      createServer().on('connect', ({ url, headers }, socket) => {
        const isKnown = headers['proxy-authorization'] === `Basic ${btoa('me:p@ss')}`;
        if (url !== 'cluster.invalid:443' || !isKnown) return socket.end('HTTP/1.1 407 No\r\n\r\n');
        socket.write('HTTP/1.1 200 OK\r\n\r\n');
        joinToApiServer(socket);
      }),
    );

  test.concurrent('by proxy-url', async () => {
    const url = `http://me:p%40ss@${await httpProxy()}`;
    await expectUser('ada', { cluster: { ...hidden(), 'proxy-url': url } });
  });

  test.concurrent('by HTTPS_PROXY', async () => {
    const env = { HTTPS_PROXY: `http://me:p%40ss@${await httpProxy()}`, NO_PROXY: '10.0.0.0/8' };
    await expectUser('ada', { cluster: hidden(), env });
  });

  test.concurrent('by a SOCKS proxy, which looks the name up', async () => {
    const socks = createTcpServer(async (socket) => {
      await once(socket, 'data');
      socket.write(Buffer.from([5, 0]));
      await once(socket, 'data');
      socket.write(Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
      joinToApiServer(socket);
    });
    const url = `socks5://${await listening(socks)}`;
    await expectUser('ada', { cluster: { ...hidden(), 'proxy-url': url } });
  });
});

test.concurrent('an http:// server, as kubectl proxy gives, is sent no token', async () => {
  const port = await freePort();
  const words = ['proxy', '--kubeconfig', sandbox.kubeconfigFor('ada'), '--port', String(port)];
  const { child, output } = start(sandbox.tools.kubectl, words);
  stops.push(() => child.kill());
  await eventually(() => expect(output.stdout).toContain('Starting'));
  const tokens = new Set();
  const front = createServer(({ url: path, headers }, response) => {
    tokens.add(headers.authorization);
    requestHttp({ host: '127.0.0.1', port, path, headers, agent: false }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
    ).end();
  });
  const server = `http://${await listening(front)}`;
  await expectUser('ada', { cluster: { server, 'certificate-authority-data': undefined } });
  expect([...tokens]).toEqual([undefined]);
});

describe('an exec plugin', () => {
  test.concurrent('runs once, is told of the cluster, and is heard on stderr', async () => {
    const script = 'echo "$KUBERNETES_EXEC_INFO" >info; echo "Open the page with code $CODE" >&2';
    const more = { provideClusterInfo: true, env: [{ name: 'CODE', value: '1234' }] };
    const extensions = [
      { name: 'client.authentication.k8s.io/exec', extension: { audience: 'a' } },
    ];
    const [kubectl, kubetender] = await expectUser('ada', {
      ...plugin(script, more),
      cluster: { extensions },
    });
    expect(JSON.parse(kubetender.read('info'))).toEqual(JSON.parse(kubectl.read('info')));
    expect(kubetender.said).toContain('Open the page with code 1234');
    expect(kubetender.read('runs')).toBe('run\n');
  });

  test.concurrent('prompts on a terminal', () =>
    expectUser('ada', {
      ...plugin('printf "Token: " >&2; read token', { interactiveMode: 'Always' }),
      typed: `${token}\n`,
    }),
  );

  test.concurrent.each([
    ['fails', 'echo "The session has expired" >&2; exit 3', {}, /session has expired.* 3/s],
    ['is not installed', '', { command: 'no-such-plugin', installHint: 'Get it' }, /Get it/],
    ['has no terminal', '', { interactiveMode: 'Always' }, /terminal/],
  ])('that %s is named', async (_, script, more, message) => {
    for (const { said } of await both(plugin(script, more))) expect(said).toMatch(message);
  });
});

test.concurrent.each(['header', 'form'])(
  'an expired OIDC token is refreshed with the secret in the %s, and both tokens are stored',
  async (style) => {
    const jwt = (exp) => `e30.${Buffer.from(JSON.stringify({ exp })).toString('base64url')}.x`;
    const fresh = jwt(Math.floor(Date.now() / 1000) + 3600);
    const tls = selfSignedCertificate(['127.0.0.1']);
    const issuer = createTlsServer(tls, async (request, response) => {
      const form = new URLSearchParams(await text(request));
      const given =
        style === 'form'
          ? `${form.get('client_id')}:${form.get('client_secret')}`
          : atob(request.headers.authorization?.slice(6) ?? '');
      const [status, body] =
        request.method === 'GET'
          ? [200, { token_endpoint: `${url}/token` }]
          : given === 'cli:secret' && form.get('refresh_token') === 'first'
            ? [200, { access_token: 'unused', id_token: fresh, refresh_token: 'second' }]
            : [401, { error: 'invalid_client' }];
      response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body));
    });
    const url = `https://${await listening(issuer)}`;
    const config = {
      'idp-issuer-url': url,
      'idp-certificate-authority-data': btoa(tls.cert),
      'client-id': 'cli',
      'client-secret': 'secret',
      'id-token': jwt(1),
      'refresh-token': 'first',
    };
    // In place of an API server that trusts the issuer.
    const { cluster } = await observed(({ headers }) => {
      if (headers.authorization === `Bearer ${fresh}`) headers.authorization = `Bearer ${token}`;
    });
    const user = { 'auth-provider': { name: 'oidc', config } };
    for (const { read } of await expectUser('ada', { user, cluster })) {
      expect(parse(read('config')).users[0].user['auth-provider'].config).toEqual({
        ...config,
        'id-token': fresh,
        'refresh-token': 'second',
      });
    }
  },
);
