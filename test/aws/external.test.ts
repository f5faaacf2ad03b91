import { once } from 'node:events';
import { createServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import selfsigned from 'selfsigned';
import { externalConnection } from '../../functions/shared/aws/external.ts';
import { send } from '../../functions/shared/kubernetes/transport.ts';
import { selfSignedCertificate } from '../../infra/host/certificate.ts';

const tls = selfSignedCertificate(['127.0.0.1']);
const client = selfsigned.generate([{ name: 'commonName', value: 'kubetender:sweep' }], {
  keySize: 2048,
  algorithm: 'sha256',
  extensions: [{ name: 'basicConstraints', cA: true }],
});
let SecretString;

const secrets = createServer((_, response) => response.end(JSON.stringify({ SecretString })));
// The sandbox takes no client certificates, so this only tells who called.
const whoAmI = createTlsServer(
  { ...tls, ca: client.cert, requestCert: true },
  (request, response) =>
    response.end(JSON.stringify(request.socket.getPeerCertificate().subject.CN)),
);

beforeAll(async () => {
  for (const server of [secrets, whoAmI]) await once(server.listen(0, '127.0.0.1'), 'listening');
  process.env.AWS_ENDPOINT_URL = `http://127.0.0.1:${secrets.address().port}`;
});
afterAll(() => [secrets, whoAmI].forEach((server) => server.close().closeAllConnections()));

test("a stored client certificate is presented as the function's user", async () => {
  const server = `https://127.0.0.1:${whoAmI.address().port}`;
  SecretString = JSON.stringify({ server, ca: tls.cert, cert: client.cert, key: client.private });
  const connection = await externalConnection('edge/sweep');
  expect(await send(connection, { method: 'GET', path: '/' }, {})).toBe('kubetender:sweep');
});

test.each([
  ['is not JSON', 'token: hidden'],
  ['would send the token in the clear', '{"server":"http://127.0.0.1:1","token":"hidden"}'],
  ['lacks the certificate', '{"server":"https://127.0.0.1:1","key":"hidden"}'],
])('a secret that %s is refused by name, and not quoted', async (_, text) => {
  SecretString = text;
  const { message } = await externalConnection('edge/sweep').catch((error) => error);
  expect(message).toContain('The secret edge/sweep must be JSON with');
  expect(message).not.toContain('hidden');
});
