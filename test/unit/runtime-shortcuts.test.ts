import { request } from 'node:https';
import fc from 'fast-check';
import { createRecall } from '../../functions/shared/kubernetes/recall.ts';
import { copyOf, edit, mergePatchOf } from '../../functions/shared/kubernetes/writes.ts';
import { selfSignedCertificate } from '../../infra/host/certificate.ts';
import { startServer } from '../../infra/host/server.ts';

const overTheWire = (value) => JSON.parse(JSON.stringify(value));

describe('copies and patches', () => {
  const values = fc.object({
    key: fc.constantFrom('a', 'b', 'constructor', 'toJSON', '__proto__'),
    values: [fc.constantFrom(undefined, null, true, 0, 1, 1.5, NaN, '', 'text', new Date(0))],
    maxDepth: 3,
    maxKeys: 3,
  });
  const options = { seed: 9, numRuns: 2000 };

  test('a copy is what the wire would carry', () => {
    fc.assert(
      fc.property(values, (value) => {
        expect(JSON.stringify(copyOf(value))).toBe(JSON.stringify(value));
        expect(Object.keys(copyOf(value))).toEqual(Object.keys(overTheWire(value)));
      }),
      options,
    );
  });

  test('an edit misses no change that the wire would show', () => {
    fc.assert(
      fc.property(values, values, (before, after) => {
        const patch = mergePatchOf(overTheWire({ spec: before }), overTheWire({ spec: after }));
        const write = edit({ spec: before }, (draft) => (draft.spec = after));
        expect(JSON.stringify(write?.patch ?? {})).toBe(JSON.stringify(patch));
      }),
      options,
    );
  });
});

describe('recall', () => {
  test('an answer serves only those who were content with the time it was asked for', async () => {
    const recall = createRecall();
    const earlier = new Date(Date.now() - 1000);
    const later = new Date(Date.now() + 60_000);
    expect(await recall('volumes', earlier, async () => 1)).toBe(1);
    expect(await recall('volumes', earlier, async () => 2)).toBe(1);
    expect(await recall('nodes', earlier, async () => 3)).toBe(3);
    expect(await recall('volumes', later, async () => 4)).toBe(4);
  });

  test('a failure is not kept', async () => {
    const recall = createRecall();
    const refused = recall('volumes', new Date(0), () => Promise.reject(new Error('down')));
    await expect(refused).rejects.toThrow('down');
    expect(await recall('volumes', new Date(0), async () => 1)).toBe(1);
  });
});

test('the server refuses a large body with a wrong secret before any of it is sent', async () => {
  const tls = selfSignedCertificate(['127.0.0.1']);
  const audit = async () => ({ statusCode: 401, body: '{}' });
  const server = await startServer({ tls, routes: () => ({ audit }) });
  const options = { method: 'POST', ca: tls.cert, headers: { 'content-length': 2 ** 24 } };
  const outgoing = request(`https://127.0.0.1:${server.port}/audit/prod`, options);
  const response = await new Promise((resolve, reject) =>
    outgoing.on('response', resolve).on('error', reject).flushHeaders(),
  );
  outgoing.destroy();
  await server.close();
  expect(response.statusCode).toBe(401);
});
