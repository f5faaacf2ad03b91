// Narrows a run to what a pull request changed, or to some images.
import {
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  realpathSync,
  rmSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, relative } from 'node:path';
import { parseReference, repositoryKey } from '../../../functions/shared/images/reference.ts';
import { messageOf } from '../../../functions/shared/kubernetes/errors.ts';
import { referencesIn } from '../../../functions/shared/pins/targets.ts';
import { UsageError } from '../errors.ts';
import { git, ignoredUnder, repositoryOf } from '../files/git.ts';
import { at } from '../files/parsed.ts';
import { isChart, isFolder } from './charts.ts';
import { documentsIn } from './helm/shelf.ts';
import { realOf } from './overlays.ts';
import { textAt } from './places/place.ts';
import { readRepository, type ReadOptions } from './repository.ts';
import type { Site } from './site.ts';

function topOf(paths: string[]): string {
  const tops = new Set(
    paths.map(realOf).map((path) => repositoryOf(isFolder(path) ? path : dirname(path))),
  );
  const [top] = tops;
  if (!top || tops.size > 1 || paths.includes('-'))
    throw new UsageError('--since needs files that are all in one Git repository.');
  return top;
}

/** Where the branch left `ref`, so that what `ref` has gained since is not laid at its door. */
async function commitOf(ref: string, top: string): Promise<string> {
  const commit = await git(top, [
    'rev-parse',
    '--verify',
    '--end-of-options',
    `${ref}^{commit}`,
  ]).catch((cause: unknown) => {
    const words = textAt(cause, 'stderr')?.trim() ?? messageOf(cause);
    throw new UsageError(
      `--since ${ref}: Git does not know that commit (${words}). A shallow clone must fetch it first.`,
      { cause },
    );
  });
  // A shallow clone may not reach back to it.
  return (await git(top, ['merge-base', commit.trim(), 'HEAD']).catch(() => commit)).trim();
}

const keyIn =
  (top: string) =>
  (site: Site): string => {
    const { file, object, label, image, state, defeat, fingerprint } = site;
    const place = [relative(top, realOf(file)), object.kind, object.name];
    // An item's place in a list changes when another is put in front of it.
    const field = fingerprint ?? label.replace(/\[\d+\]/g, '[]');
    return JSON.stringify([place, field, image, state, defeat !== undefined]);
  };

/** Git does not hold fetched subcharts. Where a chart depends on the same ones as then, they are today's. */
async function lendSubcharts(top: string, copy: string): Promise<void> {
  const dependenciesOf = (chart: string): string =>
    JSON.stringify(
      at(documentsIn(readFileSync(join(chart, 'Chart.yaml'), 'utf8'))[0]?.value, ['dependencies']),
    );
  for (const path of await ignoredUnder(top)) {
    const [, chart] = /^(.*)[\\/]charts(?:[\\/][^\\/]+)?$/.exec(path) ?? [];
    const old = join(copy, relative(top, chart ?? top));
    if (chart && isChart(chart) && isChart(old) && dependenciesOf(chart) === dependenciesOf(old))
      cpSync(path, join(copy, relative(top, path)), { recursive: true, dereference: true });
  }
}

/** The sites of a commit, each with its key. The work tree and the index stay as they are. */
async function sitesAt(
  commit: string,
  top: string,
  paths: string[],
  options: ReadOptions,
): Promise<[string, Site][]> {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), 'kubetender-since-')));
  try {
    const [copy, index] = [join(folder, 'tree'), join(folder, 'index')];
    mkdirSync(join(copy, '.git'), { recursive: true });
    await git(top, ['read-tree', commit], index);
    await git(top, ['checkout-index', '--all', `--prefix=${copy}/`], index);
    await lendSubcharts(top, copy);
    const own = paths.map((path) => join(copy, relative(top, realOf(path)))).filter(existsSync);
    if (own.length === 0) return [];
    const { sites } = await readRepository(own, { ...options, edits: false, mayBeEmpty: true });
    return sites.map((site) => [keyIn(copy)(site), site]);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

/** The sites that differ from those at a commit. One with a new tag over an old digest gets `formerly`. */
export async function changedSince(
  ref: string,
  sites: Site[],
  paths: string[],
  options: ReadOptions,
): Promise<Site[]> {
  const top = topOf(paths);
  const old = await sitesAt(await commitOf(ref, top), top, paths, options);
  const counts = new Map<string, number>();
  for (const [key] of old) counts.set(key, (counts.get(key) ?? 0) + 1);
  const changed = sites.filter((site) => {
    const key = keyIn(top)(site);
    const left = counts.get(key) ?? 0;
    counts.set(key, left - 1);
    return left <= 0;
  });

  const pins = referencesIn(old.map(([, { image }]) => image)).filter(
    ({ tag, digest }) => tag && digest,
  );
  for (const site of changed.filter(({ state }) => state === 'pinned')) {
    const [now] = referencesIn([site.image]);
    const before = pins.filter(({ digest }) => digest === now?.digest);
    if (now?.tag && before.every(({ tag }) => tag !== now.tag)) site.formerly = before[0]?.bare;
  }
  return changed;
}

/** The sites of these images. A name without a tag stands for all of its tags. */
export function onlyOf(images: string[], sites: Site[]): Site[] {
  const chosen = images.flatMap((image) => {
    const wanted = parseReference(image);
    if (!wanted.valid) throw new UsageError(`--only takes an image, but ${wanted.problem}.`);
    const own = sites.filter((site) =>
      referencesIn([site.image]).some(
        (one) =>
          repositoryKey(one) === repositoryKey(wanted) &&
          [undefined, one.tag ?? 'latest'].includes(wanted.tag),
      ),
    );
    if (own.length === 0)
      throw new UsageError(`--only ${image}: none of the files names that image.`);
    return own;
  });
  return sites.filter((site) => chosen.includes(site));
}
