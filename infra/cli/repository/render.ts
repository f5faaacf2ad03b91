import { execFile } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { devNull, tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { messageOf } from '../../../functions/shared/kubernetes/errors.ts';
import { programIn } from '../../sandbox/tools/programs.ts';
import { limits } from '../files/limits.ts';
import { parseYaml } from '../files/yaml.ts';
import type { Rendering } from './compare.ts';
import { isSchema } from './documents.ts';
import { textAt } from './places/place.ts';

/** A copy of the files that a render needs. Edits are tried there, so a killed run leaves none. */
export interface Scratch {
  pathOf(path: string): string;
  copy(path: string, to?: string): void;
  write(path: string, content: Buffer | string): void;
  remove(): void;
}

export function openScratch(): Scratch {
  // A post-renderer renders nothing, and may have nowhere to write.
  let folder: string | undefined;
  function pathOf(path: string): string {
    folder ??= mkdtempSync(join(tmpdir(), 'kubetender-render-'));
    return join(folder, resolve(path).replace(/^(\w):/, '$1'));
  }
  function remove(): void {
    if (folder) rmSync(folder, { recursive: true, force: true });
  }
  return {
    pathOf,
    remove,
    copy(path, to = path) {
      const filter = (source: string): boolean =>
        !/[\\/](?:\.git|node_modules)$/.test(source) && existsSync(source);
      // With no link left in the copy, nothing that is written there can reach the original.
      cpSync(path, pathOf(to), { recursive: true, dereference: true, filter });
    },
    write(path, content) {
      mkdirSync(dirname(pathOf(path)), { recursive: true });
      rmSync(pathOf(path), { force: true });
      writeFileSync(pathOf(path), content);
    },
  };
}

export const onPath = (name: string): string | undefined => programIn(process.env.PATH, name);

export async function runRenderer(
  program: string,
  args: string[],
  scratch: Scratch,
): Promise<Rendering> {
  const nowhere = scratch.pathOf('/.nothing');
  const env = {
    ...process.env,
    KUBECONFIG: devNull,
    HELM_PLUGINS: nowhere,
    KUSTOMIZE_PLUGIN_HOME: nowhere,
    GIT_ALLOW_PROTOCOL: 'none',
  };
  const options = { env, timeout: 120_000, maxBuffer: limits.fileBytes };
  const { stdout } = await promisify(execFile)(program, args, options).catch((cause: unknown) => {
    const lines = (textAt(cause, 'stderr') ?? messageOf(cause))
      .replaceAll(scratch.pathOf('/'), '/')
      .trim()
      .split('\n');
    const start = Math.max(
      0,
      lines.findIndex((line) => /^error/i.test(line)),
    );
    const words = lines
      .slice(start, start + 3)
      .join(' ')
      .replace(/\s+/g, ' ');
    throw new Error(words.slice(0, 300), { cause });
  });
  const rendering: Rendering = {};
  for (const { value } of parseYaml(stdout, 'the output', (part) => !isSchema(part))) {
    const place = [
      textAt(value, 'metadata', 'namespace') ?? [],
      textAt(value, 'metadata', 'name') ?? [],
    ];
    let name = `${textAt(value, 'kind') ?? 'document'} ${place.flat().join('/')}`;
    while (name in rendering) name += "'";
    rendering[name] = value;
  }
  return rendering;
}

/** Plugins and Helm are off unless a flag turns them on. Nothing remote may be among the inputs. */
export async function kustomizeBuild(folder: string, scratch: Scratch): Promise<Rendering> {
  const [kustomize, kubectl] = [onPath('kustomize'), onPath('kubectl')];
  const program = kustomize ?? kubectl;
  if (!program) throw new Error('neither kustomize nor kubectl is on the PATH');
  // As Flux builds. The copy holds only the files that the kustomizations name.
  const args = [scratch.pathOf(folder), '--load-restrictor', 'LoadRestrictionsNone'];
  return runRenderer(program, [kustomize ? 'build' : 'kustomize', ...args], scratch);
}
