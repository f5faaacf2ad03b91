import { hash } from 'node:crypto';
import { basename, join } from 'node:path';
import { startProcess } from '../process.ts';
import { cached, type ToolOptions } from './cache.ts';
import { programIn } from './programs.ts';

export function condaIn({ PATH }: NodeJS.ProcessEnv): string | undefined {
  return ['micromamba', 'mamba', 'conda'].map((name) => programIn(PATH, name)).find(Boolean);
}

/** The bin folder of a cached conda-forge environment with these packages, such as `etcd=3.4.16`. */
export async function condaEnvironment(
  packages: readonly string[],
  options: ToolOptions = {},
): Promise<string> {
  const { environment = process.env, signal } = options;
  const identity = [process.platform, process.arch, ...packages.toSorted()].join(' ');
  const name = `conda-${hash('sha256', identity).slice(0, 12)}`;
  const folder = await cached(name, options, async (prefix) => {
    const conda = condaIn(environment);
    const wanted = packages.join(', ');
    if (!conda)
      throw new Error(`Installing ${wanted} takes micromamba, mamba or conda, and none is on PATH`);
    options.onProgress?.(`Installing ${wanted} from conda-forge with ${basename(conda)} (once)`);
    const channel = ['--override-channels', '--channel', 'conda-forge'];
    const words = ['create', '--yes', '--quiet', '--prefix', prefix, ...channel, ...packages];
    const running = startProcess(conda, words, { environment, signal });
    const status = await running.exited;
    signal?.throwIfAborted();
    if (status !== 0)
      throw new Error(`${basename(conda)} could not install ${wanted}:\n${running.lastOutput()}`);
  });
  return join(folder, 'bin');
}
