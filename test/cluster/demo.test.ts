import { execFileSync } from 'node:child_process';
import { mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { runDemo } from '../../infra/cli/demo/demo.ts';
import { commandPath, run, start } from '../support/command.ts';
import { eventually } from '../support/eventually.ts';

// A whole demo is run from the packed tarball, by `npm run test:package`.

/** Starts a command whose sandbox lives in a folder of its own, which its programs' arguments name. */
function startIn(command: string) {
  const folder = mkdtempSync(join(tmpdir(), 'interrupted-'));
  const running = start(process.execPath, [commandPath, command], {
    env: { TMPDIR: folder },
  });
  const programs = () =>
    execFileSync('ps', ['-eww', '-o', 'args'], { encoding: 'utf8' })
      .split('\n')
      .filter((line) => line.includes(folder));
  async function interrupt() {
    expect(programs()).not.toEqual([]);
    running.child.kill('SIGINT');
    const result = await running.done;
    await eventually(() => expect([programs(), readdirSync(folder)]).toEqual([[], []]));
    rmSync(folder, { recursive: true });
    return result;
  }
  return { ...running, interrupt };
}

test.concurrent('the demo leaves no process and no file behind on Ctrl-C', async () => {
  const { output, interrupt } = startIn('demo');
  await eventually(() => expect(output.stdout).toContain('1. protect-claims'));
  const { code, stderr } = await interrupt();
  expect(code).toBeGreaterThan(0);
  expect(stderr).toContain('Interrupted');
});

test.concurrent('the commands that the sandbox prints lead to a pin', async () => {
  const { output, interrupt } = startIn('sandbox');
  try {
    await eventually(() => expect(output.stdout).toContain('Ctrl-C'));
    const script = output.stdout.split('\n').filter((line) => line.startsWith('  '));
    expect(await run('sh', ['-ec', script.join('\n')])).toMatchObject({ code: 0 });
    await eventually(() => expect(output.stdout).toContain('ImagesPinned'));
  } finally {
    expect(await interrupt()).toMatchObject({ code: 0 });
  }
});

test('the demo fails on a wrong result, and says what it found', async () => {
  const ignore = () => undefined;
  const narrator = {
    scene: ignore,
    step: ignore,
    confirmed: ignore,
    action: ignore,
    progress: ignore,
  };
  const play = (stage) =>
    stage.check('there are two nodes', async () => (await stage.cluster.list('Node')).length, 2);
  const demo = runDemo({
    narrator,
    signal: new AbortController().signal,
    scenes: [{ title: 'Wrong', play }],
    timeout: 0,
  });
  await expect(demo).rejects.toThrow('Wrong result: there are two nodes. Expected 2, found 3.');
});
