import { mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { Command } from 'commander';
import fc from 'fast-check';
import { parseConfig } from '../../events/config/config.ts';
import { checkSettings } from '../../functions/shared/chores/check-settings.ts';
import { matchesSelector } from '../../functions/shared/kubernetes/selectors.ts';
import { missingChores } from '../../functions/sweep/chores.ts';
import { registerCommands } from '../../infra/cli/commands.ts';
import { createListFront, inListOrder } from '../../infra/cli/scan/list-front.ts';
import { createStore } from '../../infra/cli/scan/object-store.ts';
import { shellCommand, wantsColour } from '../../infra/cli/terminal.ts';
import { addressesOf } from '../../infra/host/address.ts';
import { selfSignedCertificate } from '../../infra/host/certificate.ts';
import { identityIn } from '../../infra/host/state.ts';
import { commandPath, kubetender, run } from '../support/command.ts';
import { claim, workload } from '../support/manifests.ts';
import { dump } from '../support/scanned.ts';

const folder = mkdtempSync(join(tmpdir(), 'kubetender-scan-'));
afterAll(() => rmSync(folder, { recursive: true, force: true }));

function saved(name, content) {
  writeFileSync(
    join(folder, name),
    typeof content === 'string' ? content : JSON.stringify(content),
  );
  return join(folder, name);
}
// Many libraries colour even a pipe when CI is set.
const scan = (args, input = dump) =>
  kubetender(['scan', '-f', '-', ...args], { input, env: { CI: 'true' } });

describe('scan -f', () => {
  test.each([
    [[], 0],
    [['--fail-on', 'critical'], 0],
    [['--fail-on', 'warning'], 1],
    [['--fail-on', 'info'], 1],
    [['--fail-on', 'DigestSkew,unpinnedimage'], 1],
    [['--fail-on', 'UnpinnedImage', '-n', 'shop'], 0],
    [['--fail-on', 'Unpinned'], 2],
    [['--context', 'prod'], 2],
  ])('with %j exits with %i', async (args, code) => {
    expect((await scan(args)).code).toBe(code);
  });

  test.each(['table', 'html', 'json', 'csv'])(
    '-o %s lets no control character through',
    async (format) => {
      const { stdout } = await scan(['-o', format]);
      expect(stdout).toContain('echo run');
      expect(stdout).not.toMatch(/(?!\n)[\p{Cc}\p{Bidi_Control}]/u);
      expect(format === 'html' && stdout.includes('<img')).toBe(false);
    },
  );

  test('-o csv keeps a formula as text, and its amounts add up to the bill', async () => {
    const { stdout } = await scan(['-o', 'csv']);
    const rows = stdout.trimEnd().split('\n');
    expect(rows).toHaveLength(1 + 3 + 6);
    expect(stdout).toContain(`,"'=1+1,""</script>`);
    expect(rows.slice(1).reduce((sum, row) => sum + Number(row.split(',')[7]), 0)).toBe(40);
  });

  test('-o html holds no path of this machine', async () => {
    const file = saved('web app.json', workload('Deployment', 'shop', 'web'));
    const { stdout } = await kubetender([
      'scan',
      '-f',
      file,
      '-f',
      saved('other.json', '{}'),
      '-o',
      'html',
    ]);
    expect(stdout).toContain('web app.json:1');
    expect(stdout).not.toContain(basename(folder));
  });

  test('each version of an object is judged, and named by its file', async () => {
    const pinned = { pod: { image: `127.0.0.1:1/web@sha256:${'0'.repeat(64)}` } };
    const files = [{}, pinned, {}].map((options, index) =>
      saved(`${index}.json`, workload('Deployment', 'shop', 'web', options)),
    );
    const { stdout } = await kubetender([
      'scan',
      '-o',
      'json',
      ...files.flatMap((file) => ['-f', file]),
    ]);
    expect(JSON.parse(stdout).findings).toMatchObject(
      [files[0], files[2]].map((file) => ({
        cluster: 'files',
        chore: 'pin-images',
        reason: 'UnpinnedImage',
        details: { file, line: 1 },
        fix: ['kubetender', 'pin', '-f', file, '--write'],
      })),
    );
  });

  test('a dump of claims alone shows no orphan, and says why', async () => {
    const { stdout } = await scan(
      [],
      JSON.stringify(claim('shop', 'data', { uid: '1', spec: { volumeName: 'volume' } })),
    );
    expect(stdout).toMatch(/^No findings.*Could not see\n {2}pods: no claim is called orphaned/s);
  });
});

describe('settings that no chore reads', () => {
  const check = (metadata, kind = 'Deployment', spec = {}) =>
    checkSettings(
      {
        apiVersion: kind === 'Namespace' ? 'v1' : 'apps/v1',
        kind,
        metadata: { name: 'a', ...metadata },
        spec,
      },
      missingChores(parseConfig({})),
    );

  test.each([
    ['kubetender.io/pin-image', 'kubetender.io/pin-images'],
    ['kubetender.io/pinImages', 'kubetender.io/pin-images'],
    ['kubetendr.io/grace', 'kubetender.io/grace'],
    ['kubetender/keep', 'kubetender.io/keep'],
    ['kubetender.io.paused', 'kubetender.io/paused'],
    ['kubetender.io/admission', 'a label on the namespace'],
    ['kubetender.io/something-else', 'The settings are pin-images'],
  ])('the annotation %s gets the advice %s', (key, advice) => {
    expect(check({ annotations: { [key]: 'enabled' } })).toMatchObject([
      { reason: 'InvalidSetting', message: expect.stringContaining(advice) },
    ]);
  });

  test('a setting as a label or in the pod template is in the wrong place', () => {
    const setting = { 'kubetender.io/pin-images': 'hold' };
    const findings = check({ labels: setting }, 'Deployment', {
      template: { metadata: { annotations: setting } },
    });
    expect(findings.map(({ fix }) => fix.at(-1))).toEqual(
      Array(2).fill('kubetender.io/pin-images=hold'),
    );
  });

  test.each([
    ['Deployment', 'protect-claims', 'enabled', true],
    ['StatefulSet', 'protect-claims', 'enabled', false],
    ['StatefulSet', 'place-pods', 'per-revision', true],
    ['PersistentVolumeClaim', 'teardown', '7d', true],
    ['PersistentVolume', 'undo-window', '7d', false],
    ['Pod', 'teardown', 'now', true],
    ['CronJob', 'teardown', 'now', false],
    ['Namespace', 'teardown', 'now', false],
    ['Service', 'paused', 'enabled', true],
  ])('on a %s, %s=%s is without effect: %s', (kind, key, value, isVain) => {
    const spec = { jobTemplate: {} };
    const findings = check({ annotations: { [`kubetender.io/${key}`]: value } }, kind, spec);
    expect(findings.some(({ reason }) => reason === 'SettingWithoutEffect')).toBe(isVain);
  });

  test('a setting on a kind that no chore reads is found in files', async () => {
    const input =
      'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a, annotations: {kubetender.io/teardown: 7d}}';
    expect((await scan([], input)).stdout).toContain('no effect on this kind');
  });

  test('the admission label takes one exact value', () => {
    const withLabel = (value) =>
      check({ labels: { 'kubetender.io/admission': value } }, 'Namespace');
    expect([withLabel('true').length, withLabel('enabled').length]).toEqual([1, 0]);
  });

  test('opting in to a chore that is not installed is reported, and opting out is not', () => {
    const annotations = {
      'kubetender.io/place-pods': 'per-revision',
      'kubetender.io/teardown': 'false',
    };
    expect(check({ annotations })).toMatchObject([{ reason: 'ChoreNotInstalled' }]);
  });

  test("records and other tools' keys are none of its business", () => {
    const keys = [
      'state.kubetender.io/pins',
      'kubernetes.io/grace',
      'sandbox.kubetender.io/succeed',
      'keep',
    ];
    expect(check({ annotations: Object.fromEntries(keys.map((key) => [key, 'x'])) })).toEqual([]);
  });
});

test('a store finds by its indexes what a search of everything finds', () => {
  const labels = fc.dictionary(fc.constantFrom('a', 'b', 'c'), fc.constantFrom('1', '2'));
  const namespace = fc.constantFrom('x', 'y');
  const named = ({ metadata }, index) => ({ metadata: { ...metadata, name: `${index}` } });
  const objects = fc.array(fc.record({ metadata: fc.record({ namespace, labels }) }));
  fc.assert(
    fc.property(objects, namespace, labels, (all, where, matchLabels) => {
      const store = createStore();
      all.forEach((object, index) => store.add('Pod', (all[index] = named(object, index))));
      expect(store.list('Pod', { namespace: where, labels: { matchLabels } })).toEqual(
        all.filter(
          ({ metadata }) =>
            metadata.namespace === where && matchesSelector({ matchLabels }, metadata.labels),
        ),
      );
    }),
    { seed: 1 },
  );
});

test('a store gives back what it has had to compress, and the later of two namesakes', () => {
  const store = createStore();
  const volume = (index, note) => ({
    apiVersion: 'v1',
    kind: 'PersistentVolume',
    metadata: { name: `v${index}`, annotations: { note: note.repeat(10_000) } },
    spec: { claimRef: { namespace: `n${index % 7}` } },
  });
  for (let index = 0; index < 2000; index++) store.add('PersistentVolume', volume(index, 'é'));
  store.add('PersistentVolume', volume(3, 'x'));
  expect(store.list('PersistentVolume', { namespace: 'n3' })).toHaveLength(286);
  store.forget('n3');
  expect([3, 10].map((index) => store.get('PersistentVolume', '', `v${index}`))).toEqual([
    volume(3, 'x'),
    volume(10, 'é'),
  ]);
});

test("a namespace is complete once a list has passed it, in the order of the API server's keys", async () => {
  const front = createListFront();
  const passed = [];
  const names = ['shop', 'shop-2', 'blog'].sort(inListOrder);
  for (const name of names) front.passed(name).then(() => passed.push(name));
  front.reach('shop-2');
  await setImmediate();
  expect([names, passed]).toEqual([['blog', 'shop-2', 'shop'], ['blog']]);
});

describe('habits', () => {
  test('a shell reads a suggested command back as the same words', async () => {
    const words = [
      ...fc.sample(fc.string(), { seed: 1, numRuns: 300 }),
      '$(echo run)',
      '`echo run`',
      '~',
      '*',
    ];
    const { stdout } = await run('sh', ['-c', shellCommand(['printf', '%s\\n', ...words])], {
      cwd: folder,
    });
    expect(stdout.split('\n').slice(0, -1)).toEqual(words);
  });

  test.each([
    [true, {}, true],
    [true, { NO_COLOR: '1' }, false],
    [true, { TERM: 'dumb' }, false],
    [undefined, {}, false],
  ])('a terminal (%s) with %j gets colour: %s', (isTTY, env, expected) => {
    expect(wantsColour({ isTTY }, env)).toBe(expected);
  });

  test('--help loads neither the AWS SDK nor the CDK', async () => {
    const hooks = saved(
      'hooks.mjs',
      'import { writeSync } from "node:fs"; export function resolve(name, context, next) { writeSync(2, name + "\\n"); return next(name, context); }',
    );
    const register = saved(
      'register.mjs',
      `import { register } from "node:module"; register("file://${hooks}");`,
    );
    const { stderr, code } = await run(process.execPath, [
      '--import',
      register,
      commandPath,
      '--help',
    ]);
    expect(code).toBe(0);
    expect(stderr).not.toMatch(/^(@?aws|@smithy|constructs)/m);
    // The bundler marks each part of a chunk with the file that it came from.
    const loaded = ['kubetender.mjs', ...stderr.match(/^\.\/.+/gm)]
      .map((file) => readFileSync(join(commandPath, '..', file), 'utf8'))
      .join('\n');
    const packages = loaded.match(/(?<=^\/\/ .*node_modules\/)[^/]+/gm);
    expect(packages).toContain('commander');
    expect(packages.filter((name) => /^@(aws-sdk|smithy)|aws-cdk/.test(name))).toEqual([]);
  });

  test('every command has examples in its help, and a place in the manual', async () => {
    let help = '';
    const program = new Command().configureOutput({ writeOut: (text) => (help += text) });
    await registerCommands(program);
    const manual = readFileSync(new URL('../../docs/command.md', import.meta.url), 'utf8');
    expect(program.commands.length).toBeGreaterThan(10);
    for (const command of program.commands) {
      help = '';
      command.outputHelp();
      expect(help).toMatch(new RegExp(`Examples:.*kubetender ${command.name()}`, 's'));
      expect(manual).toMatch(new RegExp(`^\\|.*\`${command.name()}\\b`, 'm'));
    }
  });
});

describe('serve', () => {
  test.each([
    [{ listen: '[::1]:8443' }, { address: '::1', host: '::1', url: 'https://[::1]:8443' }],
    [
      { listen: ':1', url: 'https://tender.test/' },
      { address: '0.0.0.0', url: 'https://tender.test' },
    ],
  ])('takes %j', (flags, expected) => expect(addressesOf(flags)).toMatchObject(expected));

  test.each([
    [{ listen: '8443' }, 'expected HOST:PORT'],
    [{ listen: '0.0.0.0:8443' }, 'say with --url'],
    [{ listen: ':1', url: 'http://tender.test' }, 'expected https'],
  ])('refuses %j', (flags, message) => expect(() => addressesOf(flags)).toThrow(message));

  test('keeps its secrets private and across restarts, and its certificate while the host is the same', () => {
    const state = join(folder, 'state');
    const first = identityIn(state, '127.0.0.1', {});
    expect(identityIn(state, '127.0.0.1', {})).toEqual(first);
    expect(statSync(join(state, 'state.json')).mode & 0o077).toBe(0);
    const moved = identityIn(state, 'tender.test', {});
    expect(moved.secrets).toEqual(first.secrets);
    expect(moved.ca).not.toBe(first.ca);
  });

  test('takes a certificate only if it covers the host', () => {
    const { key, cert } = selfSignedCertificate(['tender.test']);
    const flags = { tlsCert: saved('cert.pem', cert), tlsKey: saved('key.pem', key) };
    expect(identityIn(join(folder, 'own'), 'tender.test', flags).ca).toBe(cert);
    expect(() => identityIn(join(folder, 'own'), 'other.test', flags)).toThrow(
      'not valid for other.test',
    );
  });
});
