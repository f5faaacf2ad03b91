import { cpSync, mkdtempSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { findTools } from '../../infra/sandbox/tools/find-tools.ts';
import { commandPath, run } from './command.ts';

/** The pages' name for the sandbox's registry. */
const registry = 'registry.example.com';

/** What differs from run to run: UIDs, digests, times and ages. */
const varying =
  /[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|sha256:[0-9a-f]+|\d{4}-\d\d-\d\d(T[\d:.]+Z)?|\b\d+[sm]\b/g;

const plain = (text) => text.replace(varying, '*').replace(/\s+/g, ' ').trim();

/** The commands of a page's `console` blocks, each with the lines that are shown under it. */
export function stepsOf(page) {
  const blocks = [...readFileSync(page, 'utf8').matchAll(/^```console\n(.*?)^```/gms)];
  return blocks
    .flatMap(([, block]) => block.split(/^\$ /m).slice(1))
    .map((step) => {
      const [command, ...shown] = step.replaceAll('\\\n', '').trimEnd().split('\n');
      return { command, shown };
    });
}

/** A copy of the example files, with the programs that the pages call. */
async function prepare(sandbox) {
  const folder = mkdtempSync(join(sandbox.directory, 'guide-'));
  cpSync('docs/guides/examples', folder, { recursive: true });
  for (const name of readdirSync(folder, { recursive: true })) {
    if (!name.endsWith('.yaml')) continue;
    const text = readFileSync(join(folder, name), 'utf8');
    writeFileSync(join(folder, name), text.replaceAll(registry, sandbox.registry));
  }
  const programs = mkdtempSync(join(sandbox.directory, 'programs-'));
  const wrapper = `#!/bin/sh
case "$1" in pin | sweep) set -- "$@" --insecure-registry ${sandbox.registry} ;; esac
exec '${process.execPath}' '${commandPath}' "$@"
`;
  writeFileSync(join(programs, 'kubetender'), wrapper, { mode: 0o755 });
  const tools = Object.values(await findTools(['kubectl', 'helm'])).map(dirname);
  const PATH = [programs, ...tools, process.env.PATH].join(':');
  writeFileSync(
    join(programs, '.gitconfig'),
    '[user]\nname = reader\nemail = reader@example.com\n',
  );
  return { cwd: folder, env: { PATH, KUBECONFIG: sandbox.kubeconfig, HOME: programs } };
}

/**
 * Runs a page's commands as its reader would. Each must succeed, unless `echo $?` follows it, and
 * must print what the page shows. There, `…` stands for what is left out.
 */
export async function follow(page, sandbox, env = {}) {
  const options = await prepare(sandbox);
  Object.assign(options.env, env);
  const steps = stepsOf(page);
  expect(steps).not.toEqual([]);
  let code = 0;
  for (const [index, { command, shown }] of steps.entries()) {
    const script = `exec 2>&1; set -o pipefail; (exit ${code}); ${command.replaceAll(registry, sandbox.registry)}`;
    const result = await run('bash', ['-c', script], options);
    const output = result.stdout.replaceAll(sandbox.registry, registry);
    code = result.code;
    const parts = shown.flatMap((line) => line.split('…')).map(plain);
    const missing = parts.filter((part) => !plain(output).includes(part));
    const hasFailed = code !== 0 && steps[index + 1]?.command !== 'echo $?';
    if (hasFailed || missing.length > 0)
      throw new Error(
        `$ ${command}\nended with ${code}, lacks ${JSON.stringify(missing)}, and printed:\n${output}`,
      );
  }
}
