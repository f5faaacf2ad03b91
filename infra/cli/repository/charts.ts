import { existsSync, readdirSync, statSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { isWithin } from '../files/find.ts';
import { foldersUpFrom, repositoryOf } from '../files/git.ts';
import { textAt } from './places/place.ts';

export const isFolder = (path: string): boolean => existsSync(path) && statSync(path).isDirectory();
export const isChart = (folder: string): boolean => existsSync(join(folder, 'Chart.yaml'));

export const isValuesName = (file: string): boolean =>
  /(?:^|[._-])values(?:[._-].*)?\.ya?ml$/.test(basename(file)) ||
  basename(dirname(file)) === 'values';

export function foldersIn(folder: string): string[] {
  if (!isFolder(folder)) return [];
  const entries = readdirSync(folder, { withFileTypes: true });
  return entries.filter((one) => one.isDirectory()).map(({ name }) => join(folder, name));
}

/**
 * The folder of the chart that a file may hold values for: the one that it is in or, if it is named
 * like values, the only one beside it or beside its folder.
 */
export function chartOf(file: string): string | undefined {
  if (file === '-') return undefined;
  const [folder, parent] = [dirname(file), join(dirname(file), '..')];
  if (isChart(folder)) return folder;
  if (!isValuesName(file)) return undefined;
  if (isChart(parent)) return parent;
  const homes = basename(folder) === 'values' ? [folder, parent] : [folder];
  const beside = homes
    .flatMap((home) => [home, join(home, 'charts')])
    .flatMap(foldersIn)
    .filter(isChart);
  const named = beside.filter((one) => basename(file).includes(basename(one)));
  const [only, ...others] = named.length > 0 ? named : beside;
  return others.length === 0 ? only : undefined;
}

/** The folder or the archive that holds a dependency of a chart, if it is in the repository. */
export function dependencyIn(chart: string, dependency: unknown): string | undefined {
  const [name = '', folder] = [textAt(dependency, 'name'), join(chart, 'charts')];
  const [, path] = /^file:\/\/(.+)/.exec(textAt(dependency, 'repository') ?? '') ?? [];
  // An archive of a chart that is here is built from it, and may be out of date.
  const unpacked = [join(folder, name), ...(path ? [resolve(chart, path)] : [])].find(isChart);
  const isArchive = (one: string): boolean =>
    one.startsWith(`${name}-`) && /^v?\d.*\.tgz$/.test(one.slice(name.length + 1));
  const archive = isFolder(folder) ? readdirSync(folder).find(isArchive) : undefined;
  return unpacked ?? (archive && join(folder, archive));
}

/** Without Git, the top of a repository may be any folder above the file. */
export function topsOf(file: string): string[] {
  if (file === '-') return [];
  const top = repositoryOf(dirname(file));
  return top ? [top] : foldersUpFrom(dirname(file)).slice(0, -1);
}

/** What Flux or Argo CD means by a path from the top of the repository that holds `file`. */
export function pathNamedIn(
  file: string,
  path: string,
  test: (path: string) => boolean = existsSync,
): string | undefined {
  const within = (top: string): string[] =>
    isWithin(join(top, path), top) ? [resolve(join(top, path))] : [];
  return topsOf(file)
    .flatMap(within)
    .find((one) => test(one));
}

export function folderNamedIn(file: string, path: string | undefined): string | undefined {
  return path === undefined ? undefined : pathNamedIn(file, path, isFolder);
}
