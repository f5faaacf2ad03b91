import { basename, dirname, join, relative } from 'node:path';
import { git, repositoryOf } from '../../files/git.ts';
import type { Path } from '../../files/parsed.ts';
import { dotted } from '../places/place.ts';
import { keyOf, type Release, type Setting } from './release.ts';
import type { Shelf } from './shelf.ts';

export const isAt =
  (path: Path | undefined) =>
  (one: Setting): boolean =>
    path !== undefined && one.valuesPath !== undefined && dotted(one.valuesPath) === dotted(path);

/** What replaces a value later on, in any release that starts from it. */
export function overriderOf(
  setting: Setting,
  all: Map<Release, Setting[]>,
): { by: Setting; among: Setting[] } | undefined {
  for (const among of all.values()) {
    const own = among.find((one) => one.file === setting.file && keyOf(one) === keyOf(setting));
    const by = own && among.filter(isAt(own.valuesPath)).findLast(({ rank }) => rank > own.rank);
    if (by) return { by, among };
  }
  return undefined;
}

/** A script or a pipeline that names the chart and sets this value, as `file:line`. */
export async function commandSetting(
  { valuesPath }: Setting,
  chart: string,
  shelf: Shelf,
): Promise<string | undefined> {
  if (!valuesPath) return undefined;
  const top = repositoryOf(chart) ?? dirname(chart);
  const name = dotted(valuesPath).replace(/\W/g, '.');
  const pattern = `--set[a-z-]*[ =]+([^ ]*[,"'])?${name}=`;
  const search = [
    'grep',
    '--no-index',
    '--exclude-standard',
    '-z',
    '-n',
    '-I',
    '-E',
    '-e',
    pattern,
  ];
  // Git fails if nothing matches.
  const lines = (await git(top, [...search, '--', '.', ':!*.md', ':!*.txt']).catch(() => '')).split(
    '\n',
  );
  for (const [file = '', line] of lines.filter(Boolean).map((one) => one.split('\0'))) {
    const path = join(top, file);
    const isAbout =
      chart === top ||
      path.startsWith(chart) ||
      (await shelf.text(path).catch(() => '')).includes(basename(chart));
    if (isAbout) return `${relative('.', path)}:${line ?? ''}`;
  }
  return undefined;
}
