import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { dirname, join, resolve, sep } from 'node:path';
import { promisify } from 'node:util';
import { limits } from './limits.ts';

/** A folder and all that hold it, nearest first. */
export function foldersUpFrom(folder: string): string[] {
  const here = resolve(folder);
  return dirname(here) === here ? [here] : [here, ...foldersUpFrom(dirname(here))];
}

export function repositoryOf(folder: string): string | undefined {
  return foldersUpFrom(folder).find((one) => existsSync(join(one, '.git')));
}

export function withSlashes(path: string): string {
  return path.replaceAll(sep, '/');
}

/** Runs Git in a folder, and returns what it prints. */
export async function git(folder: string, args: string[], index?: string): Promise<string> {
  // A hook gets these from Git, and they hold only in the folder where it was started.
  const env = {
    ...process.env,
    GIT_DIR: undefined,
    GIT_WORK_TREE: undefined,
    GIT_INDEX_FILE: index,
  };
  const options = { cwd: folder, env, maxBuffer: limits.fileBytes };
  return (await promisify(execFile)('git', ['-c', 'core.fsmonitor=', ...args], options)).stdout;
}

/**
 * The absolute paths under a folder that Git ignores. It never ignores what it tracks. Where Git
 * cannot say, nothing is ignored: reading too much is the safe mistake.
 */
export async function ignoredUnder(folder: string): Promise<Set<string>> {
  if (!repositoryOf(folder)) return new Set();
  const args = ['ls-files', '-z', '--others', '--ignored', '--exclude-standard', '--directory'];
  const names = (await git(folder, args).catch(() => '')).split('\0').filter(Boolean);
  return new Set(names.map((name) => resolve(folder, name)));
}
