import fc from 'fast-check';
import { configForCluster, parseConfig } from '../../events/config/config.ts';
import { day, formatDuration, hour, minute, parseDuration } from '../../events/duration.ts';
import { settingKeys, settings } from '../../events/settings.ts';
import { effective, sourcesOf } from '../../functions/shared/settings/effective.ts';
import { matchesGlob } from '../../functions/shared/settings/globs.ts';
import { settings as annotations } from '../support/manifests.ts';

test.each([
  ['90s', 90_000],
  [' 1h30m ', hour + 30 * minute],
  ['7d', 7 * day],
  ['0s', 0],
  ...['', '7', '1M', '1w', '-1h', '1.5h', '30m1h', '1h 30m', '9'.repeat(400) + 'd'].map((text) => [
    text,
    undefined,
  ]),
])('the duration %j is %s', (text, milliseconds) => {
  expect(parseDuration(text)).toBe(milliseconds);
});

test('a formatted duration reads back as itself', () => {
  fc.assert(
    fc.property(
      fc.nat(),
      (seconds) => parseDuration(formatDuration(seconds * 1000)) === seconds * 1000,
    ),
    { seed: 1 },
  );
});

test.each([
  ['pin-images', ' HOLD ', 'hold'],
  ['pin-images', 'false', 'disabled'],
  ['pin-images', 'true', undefined],
  ['reconcile-claims', 'True', 'enabled'],
  ['collect-claims', 'When-Deleted, when-scaled,', ['when-deleted', 'when-scaled']],
  ['collect-claims', 'when-deleted,disabled', undefined],
  ['collect-claims', '', undefined],
  ['image-env', 'AGENT_IMAGE, RELATED_*', ['AGENT_IMAGE', 'RELATED_*']],
  [
    'isolate',
    'example.com/tenant@kubernetes.io/hostname',
    [{ labelKey: 'example.com/tenant', topologyKey: 'kubernetes.io/hostname' }],
  ],
  ['colocate', 'tenant', undefined],
  ['colocate', 'example..com/tenant@zone', undefined],
  ['teardown', '2030-01-31T18:00:00+01:00', { when: 'at', time: new Date('2030-01-31T17:00:00Z') }],
  ['teardown', '2030-02-31T18:00:00Z', undefined],
  ['teardown', '2030-01-31', undefined],
  ['teardown', 'true', undefined],
])('%s: %j reads as %j', (key, text, value) => {
  expect(settings[key].parse(text)).toEqual(value);
});

const holder = (kind, values) => ({
  kind,
  metadata: { name: 'it', annotations: annotations(values) },
});

function resolve(key, onObject, onNamespace, defaults = {}) {
  return effective(
    key,
    sourcesOf(
      holder('Deployment', onObject),
      holder('Namespace', onNamespace),
      parseConfig({ defaults }),
    ),
  );
}

test.each([
  [
    'the object beats its namespace',
    'grace',
    { grace: '1h' },
    { grace: '2h' },
    { grace: '3h' },
    hour,
  ],
  ['the namespace beats the defaults', 'grace', {}, { grace: '2h' }, { grace: '3h' }, 2 * hour],
  ['the defaults come last', 'grace', {}, {}, { grace: '3h' }, 3 * hour],
  ['an unreadable grace never ends', 'grace', { grace: 'soon' }, { grace: '2h' }, {}, Infinity],
  ['an unreadable keep keeps', 'keep', { keep: 'yes' }, {}, {}, 'enabled'],
  ['an unreadable pause pauses', 'paused', { paused: 'yes' }, {}, {}, 'enabled'],
  [
    'a paused namespace cannot be overridden',
    'paused',
    { paused: 'disabled' },
    { paused: 'enabled' },
    {},
    'enabled',
  ],
  [
    'a namespace cannot ask for a teardown',
    'teardown',
    {},
    { teardown: 'now' },
    {},
    { when: 'never' },
  ],
])('%s', (_, key, onObject, onNamespace, defaults, value) => {
  expect(resolve(key, onObject, onNamespace, defaults).value).toEqual(value);
});

test('any text is either read, or counts as the choice that changes nothing', () => {
  const piece = fc.constantFrom(
    '1',
    '0',
    'd',
    'h',
    'm',
    's',
    ',',
    '@',
    '/',
    '*',
    ' ',
    '-',
    'now',
    'true',
    'when-deleted',
    'a.b',
  );
  const text = fc.oneof(
    fc.string({ unit: 'binary' }),
    fc.string({ unit: piece }),
    piece.map((one) => `${one.repeat(50_000)}!`),
  );
  fc.assert(
    fc.property(fc.constantFrom(...settingKeys), text, (key, value) => {
      const result = resolve(key, { [key]: value }, {});
      expect(result.value).toEqual(
        result.invalid ? settings[key].inert : settings[key].parse(value),
      );
      expect(result.value).not.toBeNaN();
    }),
    { seed: 1, numRuns: 1000 },
  );
});

test('globs match as the equivalent regular expression does', () => {
  const text = (...units) => fc.string({ unit: fc.constantFrom(...units), maxLength: 8 });
  fc.assert(
    fc.property(text('a', 'b', '*', '?'), text('a', 'b'), (glob, name) => {
      expect(matchesGlob(glob, name)).toBe(
        new RegExp(`^${glob.replaceAll('?', '.').replaceAll('*', '.*')}$`).test(name),
      );
    }),
    { seed: 1, numRuns: 2000 },
  );
});

describe('the configuration', () => {
  test('installs the four core chores by default, and reads back as itself', () => {
    const config = parseConfig({ clusters: [{ name: 'prod' }], defaults: { keep: true } });
    expect(config.chores).toEqual([
      'pin-images',
      'protect-claims',
      'reconcile-claims',
      'collect-claims',
    ]);
    expect(parseConfig(JSON.parse(JSON.stringify(config)))).toEqual(config);
  });

  test.each([
    [{ defaults: { 'collect-claims': 'when-unused' } }, /collect-claims.*not allowed in defaults/],
    [{ defaults: { teardown: 'now' } }, /defaults\.teardown/],
    [{ defaults: { grace: '1 day' } }, /defaults\.grace: expected a duration/],
    [{ namespaceDefaults: { 'a-*': { teardown: 'now' } } }, /a-\*\.teardown.*a duration/],
    [{ namespaceDefaults: { 'a-*': { teardown: '0s' } } }, /at least 1m/],
    [{ namespaceDefaults: { 'A/b': { keep: true } } }, /namespaceDefaults\.A\/b/],
    [{ dryrun: true }, /dryrun/],
    [{ chores: ['pin'] }, /chores\[0\]/],
    [{ clusters: [{ name: 'a' }, { name: 'a' }] }, /same name/],
  ])('refuses %j, naming the field', (input, message) => {
    expect(() => parseConfig(input)).toThrow(message);
  });

  test('applies dryRun to the installation or to one cluster', () => {
    const clusters = [
      { name: 'a', dryRun: true },
      { name: 'b', dryRun: false },
    ];
    const dryRuns = (config) =>
      ['a', 'b'].map((name) => configForCluster(parseConfig(config), name).dryRun);
    expect([dryRuns({ clusters }), dryRuns({ clusters, dryRun: true })]).toEqual([
      [true, false],
      [true, true],
    ]);
  });
});

describe('defaults by namespace', () => {
  const config = parseConfig({
    defaults: { grace: '1s' },
    namespaceDefaults: {
      'prod-*': { grace: '2s', keep: true, teardown: '7d' },
      'prod-eu-*': { grace: '3s' },
      'prod-eu-1*': { grace: '4s' },
      'prod-eu-1': { grace: '5s' },
    },
  });
  const valueOn = (key, object) => effective(key, sourcesOf(object, undefined, config)).value;
  const podIn = (namespace) => ({ kind: 'Pod', metadata: { name: 'a', namespace } });

  test('the glob that spells out most of the name wins, for each setting by itself', () => {
    const names = ['shop', 'prod-us', 'prod-eu-2', 'prod-eu-12', 'prod-eu-1'];
    expect(names.map((name) => valueOn('grace', podIn(name)) / 1000)).toEqual([1, 2, 3, 4, 5]);
    expect(valueOn('keep', podIn('prod-eu-1'))).toBe('enabled');
  });

  test('they still speak for a volume whose namespace is gone', () => {
    const spec = { claimRef: { namespace: 'prod-us' } };
    expect(valueOn('keep', { kind: 'PersistentVolume', metadata: {}, spec })).toBe('enabled');
  });

  test('teardown is for the namespace, and not for what is in it', () => {
    const namespace = { kind: 'Namespace', metadata: { name: 'prod-us' } };
    const whens = [namespace, podIn('prod-us')].map((one) => valueOn('teardown', one).when);
    expect(whens).toEqual(['after', 'never']);
  });
});

test.each([
  [{ defaults: { grace: null } }, 'defaults.grace: has no value'],
  [{ claims: { quarantinesPerHour: null } }, 'claims.quarantinesPerHour: has no value'],
  [{ namespaceDefaults: { 'a-*': { grace: 5 } } }, 'grace: expected text'],
])('the configuration %j is refused with its cause', (config, words) => {
  expect(() => parseConfig(config)).toThrow(words);
});
