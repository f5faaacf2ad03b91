import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { startProcess, type RunningProcess } from './process.ts';

/** etcd 3.4 refuses to run on arm64 unless told to. */
const etcdEnvironment = process.arch === 'arm64' ? { ETCD_UNSUPPORTED_ARCH: 'arm64' } : {};

export const sandboxTools = [
  'etcd',
  'kube-apiserver',
  'kube-controller-manager',
  'kube-scheduler',
  'kubectl',
  'crane',
] as const;

export type SandboxTool = (typeof sandboxTools)[number];

/** The sandbox's running programs, each with a log in its directory. */
export interface Programs {
  start(name: SandboxTool, flags: string[]): void;
  stop(name: SandboxTool): Promise<void>;
  /** Repeats `probe` until it does not throw, and fails at once if any program has ended. */
  waitFor(what: string, probe: () => Promise<unknown>): Promise<void>;
  stopAll(): Promise<void>;
}

const patience = 180_000;

export function createPrograms(
  tools: Record<SandboxTool, string>,
  directory: string,
  signal: AbortSignal,
): Programs {
  const running = new Map<SandboxTool, RunningProcess>();
  let failure: Error | undefined;

  async function stop(name: SandboxTool): Promise<void> {
    const program = running.get(name);
    running.delete(name);
    await program?.stop();
  }

  return {
    start(name, flags) {
      // Little is inherited: ETCD_* would override flags, and a proxy has no place on loopback.
      const { PATH, GOMAXPROCS, GOGC = '200' } = process.env;
      const program = startProcess(tools[name], flags, {
        environment: { PATH, GOMAXPROCS, GOGC, HOME: directory, ...etcdEnvironment },
        logFile: join(directory, `${name}.log`),
        signal,
      });
      running.set(name, program);
      void program.exited.then((status) => {
        if (signal.aborted || running.get(name) !== program) return;
        failure ??= new Error(`${name} ended with status ${status}:\n${program.lastOutput()}`);
      });
    },
    stop,
    async waitFor(what, probe) {
      const deadline = Date.now() + patience;
      for (;;) {
        signal.throwIfAborted();
        if (failure) throw failure;
        try {
          await probe();
          return;
        } catch (cause) {
          if (Date.now() > deadline) {
            throw new Error(`${what} was not ready after ${patience / 1000} s`, { cause });
          }
        }
        await sleep(100);
      }
    },
    async stopAll() {
      await Promise.all([...running.keys()].map(stop));
    },
  };
}
