// The image, the alert rules and the release workflow, as far as they go without an engine or a forge.
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join, resolve } from 'node:path';
import { stringify } from 'yaml';
import { release } from '../../infra/cluster/installation.ts';
import { createMetrics } from '../../infra/host/metrics.ts';
import { freePort } from '../../infra/sandbox/ports.ts';
import { startSandbox } from '../../infra/sandbox/sandbox.ts';
import { condaEnvironment } from '../../infra/sandbox/tools/conda.ts';
import { run, start } from '../support/command.ts';
import { eventually } from '../support/eventually.ts';
import { renderChart } from '../support/helm.ts';

const folder = mkdtempSync(join(tmpdir(), 'kubetender-delivery-'));
afterAll(() => rmSync(folder, { recursive: true, force: true }));

async function succeed(program, args, options?) {
  const { code, stdout, stderr } = await run(program, args, options);
  if (code !== 0) throw new Error(`${program} ${args.join(' ')}:\n${stdout}${stderr}`);
  return stdout;
}

/** Follows the Containerfile, with a folder for each stage's root. Returns the entry point. */
async function build() {
  const roots = new Map();
  const ignored = readFileSync('.dockerignore', 'utf8').split('\n');
  let root, workdir, entryPoint;
  const instructions = {
    FROM([, , name = 'final']) {
      roots.set(name, (root = workdir = join(folder, name)));
    },
    WORKDIR([path]) {
      mkdirSync((workdir = join(root, path)), { recursive: true });
    },
    COPY(words) {
      const stage = roots.get(/^--from=(.*)/.exec(words[0])?.[1]);
      const [target, ...sources] = words.slice(stage ? 1 : 0).reverse();
      for (const source of sources) {
        if (!stage) expect(ignored).not.toContain(source);
        const to = join(target.startsWith('/') ? root : workdir, target);
        const path = target.endsWith('/') ? join(to, basename(source)) : to;
        cpSync(join(stage ?? '.', source), path, { recursive: true });
      }
    },
    RUN: (words) => succeed('sh', ['-c', words.join(' ')], { cwd: workdir }),
    USER: ([user]) => expect(user).toMatch(/^[1-9]\d*:\d+$/),
    ENTRYPOINT(words) {
      entryPoint = JSON.parse(words.join(' ')).map((word) => word.replace(/^\//, `${root}/`));
    },
  };
  for (const line of readFileSync('infra/Containerfile', 'utf8').split('\n')) {
    const [instruction, ...words] = line.split(' ');
    if (/^\w/.test(line)) await instructions[instruction](words);
  }
  // Only the last stage is in the image.
  rmSync(roots.get('build'), { recursive: true });
  return entryPoint;
}

test.concurrent(
  "the Containerfile's steps give an entry point that serves a cluster",
  async () => {
    const [program, ...words] = await build();
    expect(await succeed(program, [...words, '--version'])).toBe(`${release}\n`);
    const sandbox = await startSandbox();
    const at = `127.0.0.1:${await freePort()}`;
    const env = { KUBECONFIG: sandbox.kubeconfig, HOME: '/dev/null' };
    const served = start(program, [...words, 'serve', '--watch', '--metrics', at], {
      env,
      cwd: '/',
    });
    try {
      await eventually(async () => expect((await fetch(`http://${at}/readyz`)).status).toBe(200));
      const input = await (await fetch(`http://${at}/metrics`)).text();
      // Its linter would have the sizes in bytes, and ends with 3 for that. It ends with 1 if it cannot parse.
      expect([0, 3]).toContain((await run('promtool', ['check', 'metrics'], { input })).code);
    } finally {
      served.child.kill();
      await served.done;
      await sandbox.stop();
    }
    expect((await served.done).code).toBe(0);
    // Its build installs every package, which takes as long as the registry does.
  },
  900_000,
);

test.concurrent('the alert rules fire when they should, on metrics that exist', async () => {
  const rendered = await renderChart({ alerts: { enabled: true } });
  const rules = stringify(rendered.find(({ kind }) => kind === 'PrometheusRule').spec);
  writeFileSync(join(folder, 'rules.yaml'), rules);
  cpSync('test/data/alerts-test.yaml', join(folder, 'test.yaml'));
  expect(await succeed('promtool', ['test', 'rules', 'test.yaml'], { cwd: folder })).toContain(
    'SUCCESS',
  );
  for (const name of rules.match(/kubetender_\w+/g))
    expect(createMetrics().page().body).toContain(`# TYPE ${name} `);
});

test.concurrent('actionlint accepts the release workflow', async () => {
  const actionlint = join(await condaEnvironment(['actionlint=1.7.12']), 'actionlint');
  const result = await run(actionlint, [resolve('.github/workflows/release.yaml')]);
  expect(result).toMatchObject({ code: 0, stdout: '' });
});
