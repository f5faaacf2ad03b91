import { once } from 'node:events';
import { Agent, createServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { jest } from '@jest/globals';
import { parseConfig } from '../../events/config/config.ts';
import { createFleet } from '../../functions/shared/aws/fleet.ts';
import { registriesFor } from '../../functions/shared/aws/images.ts';
import { accessTo } from '../../functions/shared/images/address-guard.ts';
import { createCluster } from '../../functions/shared/kubernetes/cluster.ts';
import { tokenConnection } from '../../functions/shared/kubernetes/token-connection.ts';
import { send } from '../../functions/shared/kubernetes/transport.ts';
import { silentLog } from '../../functions/shared/runtime/platform.ts';
import { selfSignedCertificate } from '../../infra/host/certificate.ts';

afterEach(() => jest.restoreAllMocks());

test('with six dead connections in the pool, a request gets through on its second try', async () => {
  const [sockets, dead] = [new Set(), new Set()];
  const server = createServer(({ socket }, response) => {
    sockets.add(socket);
    if (dead.has(socket)) socket.resetAndDestroy();
    else response.end('{}');
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const agent = new Agent({ keepAlive: true });
  const connection = {
    server: `http://127.0.0.1:${server.address().port}`,
    credentials: async () => ({ agent, headers: {} }),
  };
  const get = () => send(connection, { method: 'GET', path: '/' }, { attempts: 2 });
  await Promise.all(Array.from({ length: 6 }, get));
  for (const socket of sockets) dead.add(socket);
  const answer = await get().catch((error) => error);
  server.close().closeAllConnections();
  expect([dead.size, answer]).toEqual([6, {}]);
});

test('a function learns of a new certificate authority within an hour, or after it has failed once', async () => {
  const [first, second] = [1, 2].map(() => selfSignedCertificate(['127.0.0.1']));
  const server = createTlsServer(first, (_, response) =>
    response.setHeader('connection', 'close').end('{}'),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const access = { server: `https://127.0.0.1:${server.address().port}`, token: 'any' };
  let [ca, now] = [first.cert, Date.now()];
  jest.spyOn(Date, 'now').mockImplementation(() => now);
  const connect = createFleet(
    async () => ({ cluster: createCluster(tokenConnection({ ...access, ca }), { attempts: 1 }) }),
    silentLog,
  );
  const call = async () =>
    (await connect('prod')).cluster.request({ method: 'GET', path: '/' }).catch(() => 'failed');
  async function callAfterRotation(signer, seconds) {
    server.setSecureContext(signer);
    ca = signer.cert;
    now += seconds * 1000;
    return call();
  }
  const answers = [
    await call(),
    await callAfterRotation(second, 3600),
    await callAfterRotation(first, 0),
    await callAfterRotation(first, 30),
  ];
  server.close();
  expect(answers).toEqual([{}, {}, 'failed', {}]);
});

test("only ECR's own host may have a private address unlisted, and it leads on to no other", () => {
  const { registries } = parseConfig({ registries: { private: ['inner.invalid'] } });
  const access = (origin, target = origin) =>
    accessTo(
      new URL(`https://${target}`),
      new URL(`https://${origin}`),
      registriesFor(origin, registries),
    );
  const ecr = '123456789012.dkr.ecr.eu-west-1.amazonaws.com';
  expect(access(ecr)).toBe('private');
  expect(access(ecr, 'inner.invalid')).toBe('public');
  expect(access('other.invalid', ecr)).toBe('public');
  expect(access(`${ecr}.invalid`)).toBe('public');
});
