import { spawn } from 'node:child_process';
import { closeSync, openSync, readFileSync } from 'node:fs';

export interface RunningProcess {
  /** The exit status. Never rejects. */
  exited: Promise<number>;
  /** The last lines that the program wrote, for an error message. */
  lastOutput(): string;
  /** Kills the program and waits until it is gone. */
  stop(): Promise<void>;
}

export interface ProcessOptions {
  environment?: NodeJS.ProcessEnv;
  /** Output is appended here. Without it, only the end is kept, in memory. */
  logFile?: string;
  signal?: AbortSignal;
}

// The kernel closes the shell's standard input however this process ends, SIGKILL included, so the
// program cannot outlive it. The shell waits for both children, so that neither is left a zombie.
const supervisor = `
exec 3<&0
"$@" 3<&- &
program=$!
{ read -r _ <&3; kill -KILL "$program"; } >/dev/null 2>&1 &
watcher=$!
wait "$program" 2>/dev/null
status=$?
kill -KILL "$watcher" 2>/dev/null
wait "$watcher" 2>/dev/null
exit "$status"`;

/** Starts a program that ends no later than this process does. */
export function startProcess(
  program: string,
  programArguments: readonly string[],
  { environment, logFile, signal }: ProcessOptions = {},
): RunningProcess {
  signal?.throwIfAborted();
  const output = logFile === undefined ? 'pipe' : openSync(logFile, 'a');
  const shell = spawn('/bin/sh', ['-c', supervisor, 'kubetender', program, ...programArguments], {
    env: environment,
    stdio: ['pipe', output, output],
    // Ctrl-C must reach only this process, which can then stop things in order.
    detached: true,
  });
  if (output !== 'pipe') closeSync(output);

  let recent = '';
  const remember = (text: Buffer | string): void => {
    recent = (recent + text.toString()).slice(-8192);
  };
  shell.stdout?.on('data', remember);
  shell.stderr?.on('data', remember);

  const kill = (): void => void shell.stdin?.destroy();
  signal?.addEventListener('abort', kill);
  const exited = new Promise<number>((resolve) => {
    shell.once('close', (status) => resolve(status ?? 1));
    shell.once('error', (error) => {
      remember(error.message);
      resolve(1);
    });
  }).finally(() => signal?.removeEventListener('abort', kill));

  return {
    exited,
    lastOutput() {
      const logged = logFile === undefined ? '' : readFileSync(logFile, 'utf8');
      return (logged + recent).trimEnd().split('\n').slice(-12).join('\n');
    },
    async stop() {
      kill();
      await exited;
    },
  };
}
