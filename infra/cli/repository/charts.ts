import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { LRUCache } from 'lru-cache';
import { foldersUpFrom, repositoryOf } from '../files/git.ts';
import { at } from '../files/parsed.ts';
import { decoderFor } from '../files/text.ts';
import { parseYaml } from '../files/yaml.ts';

/** A Helm chart that is unpacked in the repository. */
export interface Chart {
  folder: string;
  appVersion?: string;
  /** Its own `values.yaml`. */
  defaults: unknown;
  /** The folders in its `charts/`. */
  subcharts: string[];
}

export const isFolder = (path: string): boolean => existsSync(path) && statSync(path).isDirectory();
const isChart = (folder: string): boolean => existsSync(join(folder, 'Chart.yaml'));

export const isValuesName = (file: string): boolean =>
  /(?:^|[._-])values(?:[._-].*)?\.ya?ml$/.test(basename(file)) ||
  basename(dirname(file)) === 'values';

function foldersIn(folder: string): string[] {
  if (!isFolder(folder)) return [];
  const entries = readdirSync(folder, { withFileTypes: true });
  return entries.filter((one) => one.isDirectory()).map(({ name }) => join(folder, name));
}

function documentIn(file: string): unknown {
  if (!existsSync(file)) return undefined;
  const bytes = readFileSync(file);
  return [...parseYaml(decoderFor(bytes, { fatal: false }).decode(bytes), file)][0]?.value;
}

const charts = new LRUCache<string, Chart>({
  max: 8,
  memoMethod(folder) {
    const appVersion = at(documentIn(join(folder, 'Chart.yaml')), ['appVersion']);
    return {
      folder,
      appVersion: ['string', 'number'].includes(typeof appVersion) ? String(appVersion) : undefined,
      defaults: documentIn(join(folder, 'values.yaml')),
      subcharts: foldersIn(join(folder, 'charts')).map((one) => basename(one)),
    };
  },
});

export function chartAt(folder: string | undefined): Chart | undefined {
  return folder !== undefined && isChart(folder) ? charts.memo(resolve(folder)) : undefined;
}

/**
 * The chart that a file may hold values for: the one that it is in or, if it is named like values,
 * the only one beside it or beside its folder.
 */
export function chartOf(file: string): Chart | undefined {
  if (file === '-') return undefined;
  const [folder, parent] = [dirname(file), join(dirname(file), '..')];
  if (isChart(folder)) return chartAt(folder);
  if (!isValuesName(file)) return undefined;
  if (isChart(parent)) return chartAt(parent);
  const homes = basename(folder) === 'values' ? [folder, parent] : [folder];
  const beside = homes
    .flatMap((home) => [home, join(home, 'charts')])
    .flatMap(foldersIn)
    .filter(isChart);
  const named = beside.filter((one) => basename(file).includes(basename(one)));
  const [only, ...others] = named.length > 0 ? named : beside;
  return others.length === 0 ? chartAt(only) : undefined;
}

/** The folder that Flux or Argo CD means by a path from the top of the repository that holds `file`. */
export function folderNamedIn(file: string, path: string | undefined): string | undefined {
  if (path === undefined || file === '-') return undefined;
  const top = repositoryOf(dirname(file));
  // Without Git, the top is the nearest folder from which the path leads somewhere.
  const tops = top ? [top] : foldersUpFrom(dirname(file)).slice(0, -1);
  return tops.map((one) => resolve(join(one, path))).find(isFolder);
}
