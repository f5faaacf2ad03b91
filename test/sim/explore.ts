import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { build } from 'esbuild';
import { actions } from './actions.ts';

const usage = 'Usage: explore [count] [--seed FIRST] [--processes N] [--without ACTION]...';
const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    seed: { type: 'string', default: '1' },
    processes: { type: 'string', default: '2' },
    without: { type: 'string', multiple: true, default: [] },
  },
});
const count = Number(positionals[0] ?? 100_000);
const first = Number(values.seed);
const processes = Number(values.processes);

/** Bundled, the histories run a fifth faster than through tsx, which names every closure. */
async function bundle() {
  const folder = mkdtempSync(join(tmpdir(), 'kubetender-explore-'));
  process.once('exit', () => rmSync(folder, { recursive: true }));
  const outfile = join(folder, 'share.mjs');
  const entryPoints = [fileURLToPath(new URL('share.ts', import.meta.url))];
  const banner = {
    js: "import { createRequire as requireFrom } from 'node:module'; const require = requireFrom(import.meta.url);",
  };
  await build({ entryPoints, outfile, banner, bundle: true, format: 'esm', platform: 'node' });
  return outfile;
}

async function lead() {
  const program = await bundle();
  const faults = new Map<string, number[]>();
  const totals = {};
  let [played, cpu] = [0, 0];
  function onMessage(message) {
    if (message.cpu) return void (cpu += message.cpu);
    const { seed, kind, story, seen } = message;
    if (kind && !faults.has(kind)) console.log(`${story}\n`);
    if (kind) faults.set(kind, [...(faults.get(kind) ?? []), seed]);
    for (const key in seen) totals[key] = (totals[key] ?? 0) + seen[key];
    if (++played % 5000 === 0) console.error(`${played} of ${count} histories`);
  }
  const shares = Array.from({ length: processes }, (_, share) => {
    const { without } = values;
    const task = { first: first + share, count: count - share, stride: processes, without };
    const execArgv = ['--max-semi-space-size=64'];
    return fork(program, [JSON.stringify(task)], { execArgv }).on('message', onMessage);
  });
  await Promise.all(shares.map((share) => once(share, 'close')));

  for (const [kind, seeds] of faults) {
    seeds.sort((one, other) => one - other);
    console.log(
      `${String(seeds.length).padStart(6)} × ${kind}\n         Seeds: ${seeds.join(' ')}`,
    );
  }
  const violations = [...faults.values()].flat().length;
  console.log(
    `${played} histories from seed ${first}, ${violations} with a violation, ${(cpu / played).toFixed(1)} ms of CPU each.\n` +
      `kubetender removed ${totals.removals} claims, purged ${totals.purges} volumes, restored ${totals.restores} claims, grew ${totals.resizes} volumes ` +
      `and saved ${totals.saves} disks from others' deletes. ${totals.races} races were excused.`,
  );
  if (violations > 0 || played !== count) process.exitCode = 1;
}

const unknown = values.without.find((name) => !(name in actions));
const isCount = (number: number) => Number.isSafeInteger(number) && number > 0;
if (!isCount(count) || !isCount(processes) || !Number.isSafeInteger(first) || unknown) {
  console.error(unknown ? `There is no action "${unknown}". ${usage}` : usage);
  process.exitCode = 2;
} else await lead();
