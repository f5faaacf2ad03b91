// Skaffold and kubebuilder build an image, and put its real name in as they deploy.
import { existsSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { foldersUpFrom, repositoryOf, withSlashes } from '../files/git.ts';
import type { Shelf } from './helm/shelf.ts';
import { textAt, walk } from './places/place.ts';
import type { Site } from './site.ts';

function foldersAround(file: string): string[] {
  const [all, top] = [foldersUpFrom(dirname(file)), repositoryOf(dirname(file))];
  return top ? all.slice(0, all.indexOf(top) + 1) : all;
}

const isScaffolded = ({ image, file }: Site): boolean =>
  /^controller(?::latest)?$/.test(image) &&
  (/(?:^|\/)config\/(?:manager|default)\//.test(withSlashes(file)) ||
    foldersAround(file).some((folder) => existsSync(join(folder, 'PROJECT'))));

async function artifactsIn(files: string[], shelf: Shelf): Promise<Set<string>> {
  const names = new Set<string>();
  for (const file of files) {
    for (const { value } of await shelf.documents(file)) {
      walk(value, (inner, path) => {
        const name = path.at(-2) === 'artifacts' && textAt(inner, 'image');
        if (name) names.add(name);
        return true;
      });
    }
  }
  return names;
}

export async function markPlaceholders(
  sites: Site[],
  files: string[],
  shelf: Shelf,
): Promise<void> {
  const open = sites.filter(({ state, file }) => state === 'unpinned' && file !== '-');
  const untagged = open.filter(({ image }) => !/:[^/]*$/.test(image));
  const above = [...new Set(untagged.map(({ file }) => file))]
    .flatMap(foldersAround)
    .flatMap((folder) => ['skaffold.yaml', 'skaffold.yml'].map((name) => join(folder, name)));
  const given = files.filter((file) => /^skaffold\b.*\.ya?ml$/.test(basename(file)));
  const built = await artifactsIn([...new Set([...above, ...given])].filter(existsSync), shelf);
  for (const site of [
    ...untagged.filter(({ image }) => built.has(image)),
    ...open.filter(isScaffolded),
  ])
    site.state = 'placeholder';
}
