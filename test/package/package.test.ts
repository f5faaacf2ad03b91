import {
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { extract } from 'tar';
import * as z from 'zod';
import { projectRoot } from '../../infra/build/bundle.ts';
import { run } from '../support/command.ts';
import { renderChart } from '../support/helm.ts';
import { dump } from '../support/scanned.ts';

const folder = mkdtempSync(join(tmpdir(), 'kubetender-package-'));
const app = join(folder, 'app');
const installed = join(app, 'node_modules/kubetender');
const read = (path) => readFileSync(join(installed, path), 'utf8');
const bin = (name) => join(installed, JSON.parse(read('package.json')).bin[name]);

async function succeed(program, args, options) {
  const result = await run(program, args, { cwd: app, ...options });
  if (result.code !== 0) throw new Error(`${args.join(' ')}:\n${result.stdout}${result.stderr}`);
  return result.stdout;
}

/** Packs a copy of the source, so that `prepare` leaves the checkout's own dist alone. */
async function pack() {
  const source = join(folder, 'source');
  const parts = [
    'events',
    'functions',
    'infra',
    'docs',
    'package.json',
    'tsconfig.json',
    'LICENSE',
    '.gitignore',
  ];
  for (const part of parts)
    cpSync(join(projectRoot, part), join(source, part), { recursive: true });
  symlinkSync(join(projectRoot, 'node_modules'), join(source, 'node_modules'));
  const name = await succeed('npm', ['pack', '--silent'], {
    cwd: source,
    env: { npm_config_update_notifier: 'false' },
  });
  return join(source, name.trim());
}

/** As npm would, but with links in place of downloads. What is not declared cannot be found. */
async function install(tarball) {
  mkdirSync(installed, { recursive: true });
  await extract({ file: tarball, cwd: installed, strip: 1 });
  const { dependencies, peerDependencies } = JSON.parse(read('package.json'));
  for (const name of [...Object.keys({ ...dependencies, ...peerDependencies }), '@types/node']) {
    mkdirSync(dirname(join(app, 'node_modules', name)), { recursive: true });
    symlinkSync(join(projectRoot, 'node_modules', name), join(app, 'node_modules', name));
  }
}

beforeAll(async () => {
  await install(await pack());
  rmSync(join(folder, 'source'), { recursive: true });
});
afterAll(() => rmSync(folder, { recursive: true, force: true }));

test.concurrent('the chart is shipped whole', async () => {
  expect(await renderChart({}, { chart: join(installed, 'infra/chart') })).toEqual(
    await renderChart(),
  );
});

test.concurrent('the demo passes', async () => {
  const stdout = await succeed(bin('kubetender'), ['demo']);
  for (const chore of [
    'protect-objects',
    'pin-images',
    'reconcile-claims',
    'collect-claims',
    'place-pods',
    'relabel',
    'teardown',
  ])
    expect(stdout).toContain(chore);
});

test.concurrent('scan finds what is wrong, and its findings fit the shipped schema', async () => {
  const stdout = await succeed(bin('kubectl-tender'), ['scan', '-f', '-', '-o', 'json'], {
    input: dump,
  });
  const schema = z.fromJSONSchema(JSON.parse(read('dist/schemas/events.json')));
  const fits = (detail) => schema.safeParse({ 'detail-type': 'Finding Raised', detail }).success;
  const { findings } = JSON.parse(stdout);
  expect(findings.map(fits)).toEqual(Array(6).fill(true));
  expect(fits({ ...findings[0], version: 2 })).toBe(false);
});

test.concurrent("the configuration's schema takes what the code takes", () => {
  const schema = z.fromJSONSchema(JSON.parse(read('dist/schemas/config.json')));
  const { kubetender } = JSON.parse(readFileSync(join(projectRoot, 'cdk.json'), 'utf8')).context;
  const fits = (config) => schema.safeParse(config).success;
  expect([{}, kubetender, { chores: ['pin'] }, { dryrun: true }].map(fits)).toEqual([
    true,
    true,
    false,
    false,
  ]);
});

test.concurrent('a CommonJS CDK app compiles against the construct, and synthesizes', async () => {
  writeFileSync(
    join(app, 'app.cts'),
    `import { App, Stack } from 'aws-cdk-lib/core';
    import { Kubetender } from 'kubetender';
    import { eventSource } from 'kubetender/events';
    const app = new App({ outdir: 'cdk.out' });
    const stack = new Stack(app, eventSource);
    new Kubetender(stack, 'Kubetender', { clusters: [{ name: 'prod' }] });
    // @ts-expect-error The declarations know the chores.
    () => new Kubetender(stack, 'Wrong', { chores: ['pin'] });
    app.synth();`,
  );
  const compiler = join(projectRoot, 'node_modules/typescript/bin/tsc');
  await succeed(process.execPath, [
    compiler,
    '--strict',
    '--skipLibCheck',
    '--module',
    'nodenext',
    'app.cts',
  ]);
  await succeed(process.execPath, ['app.cjs'], { env: { CDK_VALIDATION: 'false' } });

  const out = join(app, 'cdk.out');
  const { Resources } = JSON.parse(readFileSync(join(out, 'kubetender.template.json'), 'utf8'));
  expect(Object.values(Resources).map(({ Properties }) => Properties?.FunctionName)).toContain(
    'kubetender-pin-images',
  );
  expect(
    readdirSync(out).filter((name) => existsSync(join(out, name, 'handler.mjs'))).length,
  ).toBeGreaterThan(4);
});

test.concurrent('each bundle has the licences of what is in it', () => {
  expect(read('dist/bin/NOTICES.txt')).toMatch(
    /^commander [\d.]+ \(MIT\)\n\n.*Permission is hereby granted/ms,
  );
  expect(read('dist/functions/sweep/lambda/NOTICES.txt')).toMatch(
    /^@aws-sdk\/client-eventbridge /m,
  );
  expect(read('LICENSE')).toContain('Apache License');
});
