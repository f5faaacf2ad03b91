import { existsSync, type Dirent } from 'node:fs';
import { readdir, realpath, stat } from 'node:fs/promises';
import { basename, dirname, join, relative, resolve, sep } from 'node:path';
import picomatch from 'picomatch';
import { UsageError } from '../errors.ts';
import { foldersUpFrom, ignoredUnder, withSlashes } from './git.ts';
import { inputError, unreadable } from './input-error.ts';

export type SkipCause =
  | 'excluded'
  | 'ignored by Git'
  | 'hidden'
  | 'node_modules'
  | 'neither YAML nor JSON'
  | "a chart's template"
  | 'a template without an image'
  | 'a link to what is read anyway'
  | 'a link to a folder elsewhere';

export interface Skipped {
  path: string;
  why: SkipCause;
}

/** Every entry under the paths is in one of these lists, itself or through its folder. */
export interface Listing {
  files: string[];
  skipped: Skipped[];
  /** A message for each entry that cannot be read. */
  unreadable: string[];
}

const isManifestName = (name: string): boolean => /\.(ya?ml|json)$|^Kustomization$/i.test(name);

/** Argo CD lays such a file over the source of each Application for its folder, or of the named one. */
export const isArgoSource = (file: string): boolean =>
  /^\.argocd-source(?:-.+)?\.yaml$/.test(basename(file));

export function isWithin(path: string, folder: string): boolean {
  return path === folder || path.startsWith(folder.endsWith(sep) ? folder : folder + sep);
}

function isChartTemplate(path: string): boolean {
  if (!resolve(path).includes(`${sep}templates${sep}`)) return false;
  return foldersUpFrom(dirname(path)).some(
    (one) => basename(one) === 'templates' && existsSync(join(one, '../Chart.yaml')),
  );
}

/** A glob is tried on the path from here, on the path from the `-f` folder, and on the name. */
function excluder(globs: string[]): (path: string, root: string) => boolean {
  if (globs.length === 0) return () => false;
  if (globs.includes('')) throw new UsageError('--exclude takes a glob, and was given nothing.');
  const matches = picomatch(
    globs.map((glob) => glob.replace(/(?<=.)\/$/, '')).flatMap((glob) => [glob, `${glob}/**`]),
    { dot: true },
  );
  return (path, root) =>
    [relative('.', path), relative(root, path), basename(path), resolve(path)].some(
      (one) => one !== '' && matches(withSlashes(one)),
    );
}

/**
 * The files behind some `-f` flags, each once. Folders are searched to any depth; `-` stays.
 * Links to folders are not followed, so there is no cycle.
 */
export async function findFiles(paths: string[], exclude: string[] = []): Promise<Listing> {
  const isExcluded = excluder(exclude);
  const files = new Map<string, string>();
  const links: string[] = [];
  const roots: string[] = [];
  const found: Omit<Listing, 'files'> = { skipped: [], unreadable: [] };
  const failed = (path: string) => (cause: unknown) =>
    void found.unreadable.push(unreadable(path, cause).message);

  function add(path: string, real: string): void {
    const known = files.get(real);
    if (isChartTemplate(path)) found.skipped.push({ path, why: "a chart's template" });
    else if (known === undefined) files.set(real, path);
    else if (resolve(known) !== resolve(path))
      found.skipped.push({ path, why: 'a link to what is read anyway' });
  }

  function whySkipped(
    entry: Dirent,
    path: string,
    root: string,
    ignored: Set<string>,
  ): SkipCause | undefined {
    if (isExcluded(path, root)) return 'excluded';
    if (entry.name.startsWith('.') && !isArgoSource(entry.name)) return 'hidden';
    if (entry.name === 'node_modules') return 'node_modules';
    if (ignored.has(resolve(path))) return 'ignored by Git';
    const isWanted = entry.isFile()
      ? isManifestName(entry.name)
      : entry.isDirectory() || entry.isSymbolicLink();
    return isWanted ? undefined : 'neither YAML nor JSON';
  }

  async function walk(
    folder: string,
    real: string,
    root: string,
    outer?: Set<string>,
  ): Promise<void> {
    const entries = await readdir(folder, { withFileTypes: true });
    const isRepository = entries.some(({ name }) => name === '.git');
    const ignored = outer && !isRepository ? outer : await ignoredUnder(folder);
    for (const entry of entries.sort((one, other) => (one.name < other.name ? -1 : 1))) {
      const path = join(folder, entry.name);
      const why = whySkipped(entry, path, root, ignored);
      if (why) found.skipped.push({ path, why });
      else if (entry.isSymbolicLink()) links.push(path);
      else if (entry.isFile()) add(path, join(real, entry.name));
      else await walk(path, join(real, entry.name), root, ignored).catch(failed(path));
    }
  }

  async function follow(path: string): Promise<void> {
    const stats = await stat(path).catch(() => undefined);
    if (stats?.isDirectory()) {
      const real = await realpath(path);
      const isRead = roots.some((root) => isWithin(real, root));
      const why = isRead ? 'a link to what is read anyway' : 'a link to a folder elsewhere';
      found.skipped.push({ path, why });
    } else if (!isManifestName(basename(path))) {
      found.skipped.push({ path, why: 'neither YAML nor JSON' });
    } else if (stats?.isFile()) add(path, await realpath(path));
    else throw inputError(path, undefined, 'is a link that leads to no file');
  }

  async function expand(path: string): Promise<void> {
    const stats = await stat(path);
    // The `/dev/fd/63` of a shell's `<(…)` has no real path.
    const real = await realpath(path).catch(() => resolve(path));
    if (isExcluded(path, '.')) found.skipped.push({ path, why: 'excluded' });
    else if (!stats.isDirectory()) add(path, real);
    else {
      roots.push(real);
      await walk(path, real, path);
    }
  }

  for (const path of paths) {
    if (path === '-') files.set(path, path);
    else await expand(path).catch(failed(path));
  }
  for (const link of links) await follow(link).catch(failed(link));
  return { files: [...files.values()], ...found };
}
