import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { jsonPatch } from '../../functions/shared/kubernetes/json-patch.ts';
import { isPublicAddress } from '../../functions/shared/images/address-guard.ts';
import { parseChallenges } from '../../functions/shared/images/challenge.ts';
import { ecrRegion } from '../../functions/shared/images/credentials/aws.ts';
import { credentialsIn } from '../../functions/shared/images/credentials/keyring.ts';
import { parseReference, tagKey } from '../../functions/shared/images/reference.ts';
import { retryTime } from '../../functions/shared/images/registry-error.ts';

const seeded = { seed: 20260301, numRuns: 2000 };
const textOf = (...pieces) => fc.string({ unit: fc.constantFrom(...pieces), size: 'medium' });

describe('references', () => {
  const cases = JSON.parse(
    readFileSync(new URL('../data/image-references.json', import.meta.url), 'utf8'),
  );

  test.each(cases)('agrees with distribution/reference: $note', ({ input, note, ...expected }) => {
    const { tag = null, digest = null, ...parsed } = parseReference(input);
    expect({ ...parsed, tag, digest, note }).toMatchObject(expected);
  });

  test('gives any text a reading that spells it again, or a problem', () => {
    const texts = fc.oneof(
      textOf('a', 'B', '0', '.', '-', '_', '/', ':', '[', ']', '@', `@sha256:${'a'.repeat(64)}`),
      fc.string({ unit: 'binary' }),
    );
    fc.assert(
      fc.property(texts, (text) => {
        const parsed = parseReference(text);
        if (parsed.valid) expect([parsed.bare, parsed.digest].filter(Boolean).join('@')).toBe(text);
        else expect(parsed.problem).toMatch(/\w+ \w+/);
      }),
      seeded,
    );
  });

  test.each(['a'.repeat(1e7), `${'a-'.repeat(120)}!`, `${'a'.repeat(1000)}!.b/c`])(
    'refuses long near misses (%#)',
    (text) => {
      expect(parseReference(text).valid).toBe(false);
    },
  );

  test('knows the spellings of one tag', () => {
    const spellings = [
      'valkey',
      'valkey:latest',
      'docker.io/valkey',
      'index.docker.io/library/valkey',
    ];
    expect(new Set(spellings.map((text) => tagKey(parseReference(text)))).size).toBe(1);
  });
});

describe('challenges', () => {
  const read = (header) =>
    parseChallenges(header).map(({ scheme, parameters }) => [
      scheme,
      Object.fromEntries(parameters),
    ]);

  test('reads several, whatever their case, with commas and escapes in quotes', () => {
    expect(
      read('Negotiate, BASIC Realm="a, \\"b\\"",Bearer realm=https://a/t?x=1 , service = "s"'),
    ).toEqual([
      ['negotiate', {}],
      ['basic', { realm: 'a, "b"' }],
      ['bearer', { realm: 'https://a/t?x=1', service: 's' }],
    ]);
  });

  test('gives back any value that was quoted', () => {
    fc.assert(
      fc.property(fc.string(), fc.string(), (realm, service) => {
        const quote = (text) => `"${text.replace(/["\\]/g, '\\$&')}"`;
        expect(read(`Bearer realm=${quote(realm)},service=${quote(service)}`)).toEqual([
          ['bearer', { realm, service }],
        ]);
      }),
      seeded,
    );
  });

  test('gets through any text', () => {
    fc.assert(
      fc.property(textOf('a', ' ', '=', '"', '\\', ',', 'Bearer '), (header) => {
        for (const { scheme } of parseChallenges(header)) expect(scheme).toMatch(/^[^\s,="]+$/);
      }),
      seeded,
    );
    expect(parseChallenges('a="'.repeat(1e6))).toEqual([]);
  });
});

describe('addresses', () => {
  // Only text is judged here: nothing is called.
  test.each([
    ...['127.0.0.1', '0.0.0.0', '10.1.2.3', '172.16.0.1', '192.168.1.1', '169.254.1.1'],
    ...['100.64.0.1', '224.0.0.1', '255.255.255.255', '::', '::1', 'fe80::1', 'fd00::1'],
    ...['::ffff:10.0.0.1', '::ffff:7f00:1', '64:ff9b::a00:1', '2002:a00:1::', 'fec0::1', 'name'],
  ])('holds that %s is not public', (address) => {
    expect(isPublicAddress(address)).toBe(false);
  });

  test.each(['11.0.0.1', '172.32.0.1', '2600::1', '::ffff:11.0.0.1'])(
    'holds that %s is public',
    (address) => {
      expect(isPublicAddress(address)).toBe(true);
    },
  );
});

test.each([
  ['111122223333.dkr.ecr.eu-west-1.amazonaws.com', 'eu-west-1'],
  ['111122223333.dkr.ecr.cn-northwest-1.amazonaws.com.cn', 'cn-northwest-1'],
  ['111122223333.dkr.ecr-fips.us-gov-west-1.amazonaws.com', 'us-gov-west-1'],
  ['111122223333.dkr-ecr.eu-west-1.on.aws', 'eu-west-1'],
  ['111122223333.dkr-ecr-fips.us-east-2.on.aws', 'us-east-2'],
  ['111122223333.dkr.ecr.eu-west-1.amazonaws.com.example.com', undefined],
  ['x.111122223333.dkr.ecr.eu-west-1.amazonaws.com', undefined],
  ['111122223333.dkr.ecr.s3.amazonaws.com', undefined],
  ['111122223333.dkr.ecr.s3-us-west-2.amazonaws.com', undefined],
  ['public.ecr.aws', undefined],
])('takes the ECR region of %s to be %s', (host, region) => {
  expect(ecrRegion(host)).toBe(region);
});

describe('keyrings', () => {
  test.each([
    ['a.example/team/app', ['a.example', 'https://a.example/v2/team', 'b.example'], [1, 0]],
    ['a.example/app', ['*.example', '*', '*.a.example', 'a.example/other'], [0]],
    ['a.example:5000/app', ['a.example', 'http://a.example:5000/'], [1]],
    ['valkey', ['https://index.docker.io/v1/'], [0]],
    ['a.example/app', ['https://index.docker.io/v1/'], []],
  ])('matches %s against %j as the kubelet does', (image, keys, expected) => {
    const keyring = Object.fromEntries(keys.map((key, index) => [key, { username: `${index}` }]));
    expect(credentialsIn(keyring, parseReference(image)).map(({ username }) => +username)).toEqual(
      expected,
    );
  });

  test('prefers auth, and splits it at the first colon', () => {
    const keyring = { 'a.example': { auth: btoa('me:p:w'), username: 'other', password: 'x' } };
    expect(credentialsIn(keyring, parseReference('a.example/app'))).toMatchObject([
      { username: 'me', password: 'p:w' },
    ]);
  });
});

test.each([
  ['30', 30],
  ['Thu, 01 Jan 1970 00:02:00 GMT', 120],
  ['soon', 60],
  [undefined, 60],
  ['99999999999999999999', 3600],
])('reads Retry-After %s as %d s', (header, seconds) => {
  expect(retryTime(header, 0).getTime()).toBe(seconds * 1000);
});

test('writes JSON patches with escaped keys', () => {
  expect(
    jsonPatch(
      { a: { 'x/y~': 1, gone: 1 }, list: [1], same: [{}] },
      { a: { 'x/y~': 2 }, list: [1, 2], same: [{}], b: {} },
    ),
  ).toEqual([
    { op: 'replace', path: '/a/x~1y~0', value: 2 },
    { op: 'remove', path: '/a/gone' },
    { op: 'replace', path: '/list', value: [1, 2] },
    { op: 'add', path: '/b', value: {} },
  ]);
});
