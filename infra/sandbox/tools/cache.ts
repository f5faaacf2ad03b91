import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdir, rename, rm, symlink } from 'node:fs/promises';
import { homedir } from 'node:os';
import { basename, dirname, join, resolve } from 'node:path';

export interface ToolOptions {
  onProgress?: (message: string) => void;
  signal?: AbortSignal;
  /** Where PATH and the `KUBETENDER_` variables are read. The default is the process's own. */
  environment?: NodeJS.ProcessEnv;
}

/**
 * A folder of the per-user cache, which `install` makes if it is missing. A conda environment cannot be
 * moved, so each attempt fills a folder of its own, and a link publishes it once it is complete.
 */
export async function cached(
  name: string,
  { environment = process.env }: ToolOptions,
  install: (folder: string) => Promise<void>,
): Promise<string> {
  const { KUBETENDER_CACHE, XDG_CACHE_HOME } = environment;
  const root = KUBETENDER_CACHE || join(XDG_CACHE_HOME || join(homedir(), '.cache'), 'kubetender');
  const entry = resolve(root, name);
  if (existsSync(entry)) return entry;
  await mkdir(dirname(entry), { recursive: true });
  const attempt = `${entry}.${randomUUID().slice(0, 8)}`;
  try {
    await install(attempt);
    if (existsSync(entry)) await rm(attempt, { recursive: true });
    else
      await symlink(basename(attempt), `${attempt}.link`).then(() =>
        rename(`${attempt}.link`, entry),
      );
  } catch (error) {
    await rm(attempt, { recursive: true, force: true, maxRetries: 5 });
    throw error;
  }
  return entry;
}
