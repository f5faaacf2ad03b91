import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { registriesSchema } from '../../events/config/registries.ts';
import { lookUpPinnable } from '../../functions/shared/pins/answers.ts';
import { awsSources } from '../../functions/shared/images/credentials/aws.ts';
import { dockerLogin } from '../../infra/cli/docker-login.ts';
import { parseReference } from '../../functions/shared/images/reference.ts';
import { createResolver } from '../../functions/shared/images/resolver.ts';
import { selfSignedCertificate } from '../../infra/host/certificate.ts';
import { eventually } from '../support/eventually.ts';
import {
  basic,
  indexBody,
  indexDigest,
  indexType,
  sendIndex,
  useServers,
} from '../support/registry-server.ts';

const serve = useServers();
const robot = { kind: 'password', username: 'robot', password: 'sesame' };
const holding =
  (...credentials) =>
  async () =>
    credentials;
const found = { found: true, digest: indexDigest, isIndex: true };
const otherDigest = `sha256:${'0'.repeat(64)}`;

/** Looks images up in the first server, with all of them listed as insecure. */
function client(servers, { credentials, ...more } = {}) {
  const insecure = servers.map(({ host }) => host);
  const registries = registriesSchema.parse({
    insecure,
    cacheSeconds: 900,
    timeoutSeconds: 30,
    ...more,
  });
  const resolver = createResolver({ registries, credentials });
  return (image = 'app:1', options = {}) =>
    resolver.lookUp(parseReference(`${servers[0].host}/${image}`), options);
}

const demanding = (expected, challenge) => (request, response) => {
  if (request.authorization === expected) sendIndex(response);
  else response.writeHead(401, { 'www-authenticate': challenge }).end();
};
const redirecting = (location) => (request, response) =>
  response.writeHead(307, { location }).end();
const fresh = () => ({ since: new Date(Date.now() + 1) });

describe('look-ups', () => {
  test('sends one HEAD for each distinct reference, over connections that it keeps', async () => {
    const registry = await serve();
    const lookUp = client([registry]);
    const results = await Promise.all(
      Array.from({ length: 1000 }, (_, index) => lookUp(`app:${index % 100}`)),
    );
    expect(results.every(({ digest }) => digest === indexDigest)).toBe(true);
    expect(registry.requests.map(({ method }) => method)).toEqual(Array(100).fill('HEAD'));
    expect(registry.connections).toBeLessThanOrEqual(16);
    await lookUp('app:1', fresh());
    expect(registry.requests).toHaveLength(101);
  });

  test.each([
    ['HEAD is not allowed', 405],
    ['the digest header is missing', 200],
  ])('hashes the manifest when %s', async (_, status) => {
    const registry = await serve(({ method }, response) =>
      response.writeHead(method === 'HEAD' ? status : 200).end(indexBody),
    );
    expect(await client([registry])()).toMatchObject(found);
  });

  test('tries again when a kept connection turns out to be closed', async () => {
    const registry = await serve((request, response) => {
      if (registry.requests.length === 2) response.destroy();
      else sendIndex(response);
    });
    const lookUp = client([registry]);
    expect([await lookUp('app:1'), await lookUp('app:2')]).toMatchObject([found, found]);
  });
});

describe('authentication', () => {
  test('answers Basic with each credential in turn, and shares no answer between callers', async () => {
    const registry = await serve(demanding(basic('robot', 'sesame'), 'Basic realm="x"'));
    const lookUp = client([registry]);
    const wrong = { ...robot, password: 'wrong' };
    expect(await lookUp('app:1', { pullSecrets: holding(wrong, robot) })).toMatchObject(found);
    const denied = await lookUp('app:1', { pullSecrets: holding(wrong) });
    expect(denied).toMatchObject({
      cause: 'denied',
      message: expect.not.stringContaining('wrong'),
    });
    expect(await lookUp()).toMatchObject({ cause: 'denied' });
  });

  test.each([
    ['anonymously', [], 'token', undefined],
    ['with a password', [robot], 'access_token', basic('robot', 'sesame')],
  ])('gets a bearer token %s, and reuses it', async (_, credentials, field, authorization) => {
    const realm = await serve((request, response) =>
      response.end(JSON.stringify({ [field]: 't0' })),
    );
    const registry = await serve(
      demanding('Bearer t0', `Odd, Bearer realm="http://${realm.host}/token?a=b",service="hub"`),
    );
    const lookUp = client([registry, realm], { credentials: [holding(...credentials)] });
    expect([await lookUp('app:1'), await lookUp('app:2')]).toMatchObject([found, found]);
    expect(realm.requests).toMatchObject([
      { authorization, url: '/token?a=b&service=hub&scope=repository%3Aapp%3Apull' },
    ]);
    expect(registry.requests).toHaveLength(3);
  });

  test('trades a refresh token, renews a token that is refused, and takes a second 401 as a denial', async () => {
    const realm = await serve((request, response) =>
      response.end(JSON.stringify({ access_token: `t${realm.requests.length}` })),
    );
    const challenge = `Bearer realm="http://${realm.host}/"`;
    const registry = await serve(demanding('Bearer t1', challenge));
    const lookUp = client([registry, realm], {
      credentials: [holding({ kind: 'refresh-token', token: 'r' })],
    });
    expect(await lookUp('app:1')).toMatchObject(found);
    expect(realm.requests).toMatchObject([
      { method: 'POST', body: expect.stringContaining('refresh_token=r&') },
    ]);
    registry.handle = demanding('Bearer t2', challenge);
    expect(await lookUp('app:2')).toMatchObject(found);
    registry.handle = demanding('never', challenge);
    expect(await lookUp('app:3')).toMatchObject({ cause: 'denied' });
  });

  test('sends no credential along a redirect, even when the other host asks for one', async () => {
    const other = await serve();
    other.handle = demanding('never', `Bearer realm="http://${other.host}/token"`);
    const registry = await serve((request, response) => {
      if (request.authorization) redirecting(`http://${other.host}/elsewhere`)(request, response);
      else demanding('never', 'Basic realm="x"')(request, response);
    });
    expect(await client([registry, other], { credentials: [holding(robot)] })()).toMatchObject({
      cause: 'denied',
    });
    expect(other.requests.map(({ authorization }) => authorization)).toEqual([
      undefined,
      undefined,
    ]);
  });

  test('answers the challenge of the host that it is redirected to, anonymously and with its scope', async () => {
    const realm = await serve((request, response) => response.end('{"token":"t"}'));
    const other = await serve(
      demanding('Bearer t', `Bearer realm="http://${realm.host}/",scope="repository:up/app:pull"`),
    );
    const registry = await serve(redirecting(`http://${other.host}/v2/up/app/manifests/1`));
    const lookUp = client([registry, other, realm], { credentials: [holding(robot)] });
    expect([await lookUp('app:1'), await lookUp('app:2')]).toMatchObject([found, found]);
    expect(realm.requests).toMatchObject([
      { url: '/?scope=repository%3Aup%2Fapp%3Apull', authorization: undefined },
    ]);
    expect(registry.requests.filter(({ authorization }) => authorization)).toEqual([]);
  });

  test("answers each repository's own challenge, with the scope that it names", async () => {
    const realm = await serve(({ url }, response) => {
      const { pathname, searchParams } = new URL(url, 'http://realm');
      const token = pathname.slice(1);
      const isGranted = searchParams.getAll('scope').includes(`own:${token}`);
      response.writeHead(isGranted ? 200 : 403).end(JSON.stringify({ token }));
    });
    const registry = await serve((request, response) => {
      const name = request.url.split('/')[2];
      const challenge = `Bearer realm="http://${realm.host}/${name}",scope="own:${name}"`;
      demanding(`Bearer ${name}`, challenge)(request, response);
    });
    const lookUp = client([registry, realm]);
    for (const image of ['a:1', 'b:1', 'a:2']) expect(await lookUp(image)).toMatchObject(found);
    expect(realm.requests).toHaveLength(2);
  });

  test("reads the user's Docker config and asks its credential helpers", async () => {
    const folder = mkdtempSync(join(tmpdir(), 'docker-'));
    const config = {
      auths: { 'a.example': { auth: btoa('robot:sesame') } },
      credHelpers: { 'b.example': 'vault', 'c.example': 'absent' },
    };
    writeFileSync(join(folder, 'config.json'), JSON.stringify(config));
    const helper = `#!/bin/sh\nread -r server\necho '{"Username":"'$server'","Secret":"s"}'\n`;
    writeFileSync(join(folder, 'docker-credential-vault'), helper, { mode: 0o755 });
    const source = dockerLogin({ DOCKER_CONFIG: folder, PATH: folder });
    expect(await source(parseReference('a.example/app'))).toEqual([robot]);
    expect(await source(parseReference('b.example/app'))).toMatchObject([
      { username: 'b.example', password: 's' },
    ]);
    await expect(source(parseReference('c.example/app'))).rejects.toThrow(
      'docker-credential-absent is not on PATH',
    );
    rmSync(folder, { recursive: true });
  });

  test('signs in to ECR once for a region, and reads a Docker config from Secrets Manager', async () => {
    const registry = await serve(demanding(basic('robot', 'sesame'), 'Basic realm="x"'));
    const aws = await serve(({ body }, response) => {
      const auths = { [registry.host]: { username: 'robot', password: 'sesame' } };
      const SecretString = body.includes('broken') ? 'sesame' : JSON.stringify({ auths });
      response.end(
        JSON.stringify({
          SecretString,
          authorizationData: [{ authorizationToken: btoa('AWS:pass') }],
        }),
      );
    });
    const before = process.env.AWS_ENDPOINT_URL;
    process.env.AWS_ENDPOINT_URL = `http://${aws.host}`;
    try {
      const [, ecr] = awsSources(registriesSchema.parse({ timeoutSeconds: 30 }));
      for (const account of ['111122223333', '444455556666']) {
        const image = parseReference(`${account}.dkr.ecr.eu-west-1.amazonaws.com/app`);
        expect(await ecr(image)).toMatchObject([{ username: 'AWS', password: 'pass' }]);
      }
      expect(aws.requests).toMatchObject([
        { authorization: expect.stringContaining('/eu-west-1/ecr/') },
      ]);

      expect(await client([registry], { dockerConfigSecret: 'docker' })()).toMatchObject(found);
      const { message } = await client([registry], { dockerConfigSecret: 'broken' })();
      expect(message).toContain('the secret broken is not a Docker config');
      expect(message).not.toContain('sesame');
    } finally {
      process.env.AWS_ENDPOINT_URL = before;
    }
  });
});

describe('faults', () => {
  const answering =
    (status, headers = {}, body = '') =>
    (request, response) =>
      response.writeHead(status, headers).end(body);
  const claiming = (digest) => ({ 'content-type': indexType, 'docker-content-digest': digest });

  test.each([
    ['has no such tag', answering(404), 'app:1', 'missing', 'does not have app:1'],
    ['fails', answering(502, {}, 'sesame'), 'app:1', 'down', 'HTTP 502'],
    ['hangs up', (request, response) => response.destroy(), 'app:1', 'down', 'ECONNRESET'],
    [
      'sends a web page',
      answering(200, {}, '<html>'),
      'app:1',
      'untrustworthy',
      'other than a manifest',
    ],
    [
      'garbles the digest',
      answering(200, claiming('sha256:x')),
      'app:1',
      'untrustworthy',
      'malformed',
    ],
    [
      'swaps the digest',
      answering(200, claiming(indexDigest)),
      `app@${otherDigest}`,
      'untrustworthy',
      'another digest',
    ],
    [
      'swaps the manifest',
      answering(200, {}, indexBody),
      `app@${otherDigest}`,
      'untrustworthy',
      'does not match',
    ],
    ['sends too much', answering(200, {}, ' '.repeat(5 << 20)), 'app:1', 'untrustworthy', '4 MiB'],
    ['redirects in a circle', redirecting('/again'), 'app:1', 'untrustworthy', 'without end'],
    [
      'names no realm',
      answering(401, { 'www-authenticate': 'Bearer' }),
      'app:1',
      'untrustworthy',
      'token server',
    ],
  ])('names the cause when a registry %s', async (_, handle, image, cause, words) => {
    const lookup = await client([await serve(handle)])(image);
    expect(lookup).toMatchObject({ found: false, cause, message: expect.stringContaining(words) });
    expect(lookup.message).not.toContain('sesame');
  });

  test('offers no pin whose digest the registry cannot serve', async () => {
    const proxy = await serve(({ url }, response) =>
      url.includes('sha256') ? response.writeHead(404).end() : sendIndex(response),
    );
    const resolver = createResolver({
      registries: registriesSchema.parse({ insecure: [proxy.host] }),
    });
    const lookup = await lookUpPinnable(parseReference(`${proxy.host}/app:1`), resolver.lookUp);
    expect(lookup).toMatchObject({ found: false, cause: 'untrustworthy' });
  });

  test('leaves a registry alone for as long as its 429 asks', async () => {
    const registry = await serve(answering(429, { 'retry-after': '600' }));
    const lookUp = client([registry]);
    const { retryAt } = await lookUp('app:1');
    expect(await lookUp('app:2', fresh())).toMatchObject({ cause: 'rate-limited', retryAt });
    expect(registry.requests).toHaveLength(1);
  });

  test('tries once more after a 429 without Retry-After, and goes on calling the registry', async () => {
    let refusals = 1;
    const registry = await serve((request, response) =>
      refusals-- > 0 ? response.writeHead(429).end() : sendIndex(response),
    );
    const lookUp = client([registry]);
    expect(await lookUp('app:1')).toMatchObject(found);
    refusals = 2;
    expect(await lookUp('app:2')).toMatchObject({ cause: 'rate-limited' });
    expect(await lookUp('app:3')).toMatchObject(found);
    expect(registry.requests).toHaveLength(5);
  });

  test('stops waiting for a registry that hangs, until later work asks again', async () => {
    const registry = await serve(() => undefined);
    const lookUp = client([registry], { timeoutSeconds: 0.3 });
    for (let tag = 0; tag < 10; tag++)
      expect(await lookUp(`app:${tag}`)).toMatchObject({ cause: 'slow' });
    expect(registry.requests.length).toBeLessThanOrEqual(3);
    registry.handle = (request, response) => sendIndex(response);
    await eventually(async () => expect(await lookUp('app:1', fresh())).toMatchObject(found));
  });
});

describe('the address guard', () => {
  const tls = selfSignedCertificate(['127.0.0.1']);

  test.each(['127.0.0.1', 'localhost', '127.1', '0x7f.0.0.1', '2130706433', '[::ffff:7f00:1]'])(
    'opens no connection to an unlisted server spelt %s',
    async (name) => {
      const server = await serve();
      const host = server.host.replace('127.0.0.1', name);
      expect(await client([{ host }], { insecure: [] })()).toMatchObject({ cause: 'blocked' });
      expect(server.connections).toBe(0);
    },
  );

  test.each(['http://127.0.0.1', 'https://127.0.0.1', 'https://localhost'])(
    'follows neither a redirect nor a realm to an unlisted %s',
    async (start) => {
      const inner = await serve();
      const url = `http://${inner.host}/`.replace('http://127.0.0.1', start);
      for (const handle of [redirecting(url), demanding('never', `Bearer realm="${url}"`)]) {
        expect(await client([await serve(handle)])()).toMatchObject({ cause: 'blocked' });
      }
      expect(inner.connections).toBe(0);
    },
  );

  test('calls a listed private registry over verified HTTPS, and never goes on to plain HTTP', async () => {
    const [registry, plain] = [await serve(undefined, tls), await serve()];
    const listed = { insecure: [plain.host], private: [registry.host] };
    expect(await client([registry], listed)()).toMatchObject({
      cause: 'down',
      message: expect.stringContaining('SELF_SIGNED'),
    });
    const lookUp = client([registry], { ...listed, certificateAuthority: tls.cert });
    expect(await lookUp()).toMatchObject(found);
    registry.handle = redirecting(`http://${plain.host}/`);
    expect(await lookUp('app:2')).toMatchObject({ cause: 'blocked' });
    expect(plain.connections).toBe(0);
  });
});

test('one reset of a new connection is tried again, and a second counts as down', async () => {
  let resets = 1;
  const registry = await serve((_, response) =>
    resets-- > 0 ? response.destroy() : sendIndex(response),
  );
  expect(await client([registry])()).toMatchObject(found);
  resets = 2;
  expect(await client([registry])()).toMatchObject({ found: false, cause: 'down' });
});
