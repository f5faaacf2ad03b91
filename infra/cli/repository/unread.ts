import { basename } from 'node:path';
import { isWithin, type Skipped } from '../files/find.ts';
import { readText } from '../files/text.ts';
import type { Charts } from './helm/read-charts.ts';
import { realOf } from './overlays.ts';
import type { Site } from './site.ts';

/** A file or folder that may bring images, and cannot be looked into. */
export function unknownFile(file: string, why: string, line = 1): Site {
  const object = { kind: 'File', namespace: '', name: basename(file) };
  return { file, line, object, label: '', image: '', state: 'unknown', why };
}

/** A template's image that comes from the values is judged there. One that is written out may be switched off in every render. */
async function inTemplate(file: string): Promise<Site[]> {
  const text = await readText(file).then(
    (read) => read.text,
    () => undefined,
  );
  if (text === undefined) return [unknownFile(file, 'cannot be read')];
  return text.split('\n').flatMap((line, index) => {
    const isWrittenOut =
      /^[ -]*image: *["']?\w/.test(line) && !/@sha\d+:|\.Values\b|kubetender: ?ignore/.test(line);
    const why = "names an image in a chart's template. Move it to the values";
    return isWrittenOut ? unknownFile(file, why, index + 1) : [];
  });
}

/** What was skipped, and may bring images all the same. */
export async function unknownIn(
  skipped: Skipped[],
  { sites: rendered, judged }: Charts,
): Promise<Site[]> {
  const sites: Site[] = [];
  const shown = new Set(rendered.map(({ file, line }) => `${realOf(file)}:${line}`));
  const failed = judged.flatMap(({ release, failure }) => (failure ? (release.chart ?? []) : []));
  const isNews = ({ file, line }: Site): boolean =>
    !shown.has(`${realOf(file)}:${line}`) && !failed.some((chart) => isWithin(realOf(file), chart));
  for (const { path, why } of skipped) {
    if (why === "a chart's template") sites.push(...(await inTemplate(path)).filter(isNews));
    if (why === 'a link to a folder elsewhere')
      sites.push(unknownFile(path, 'is a link to a folder that was not given. Add it with -f'));
    if (
      why === 'neither YAML nor JSON' &&
      /\.(?:jsonnet|cue|gotmpl|ya?ml\.(?:j2|tm?pl))$/.test(path)
    )
      sites.push(unknownFile(path, 'may bring images, and cannot be read without being built'));
  }
  return sites;
}
