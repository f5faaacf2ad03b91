import { at, type Path } from '../../files/parsed.ts';
import { chartAt, folderNamedIn } from '../charts.ts';
import { inValues } from './helm-values.ts';
import { fromOverride, partsOf } from './kustomize.ts';
import { inEmbedded, inlinePatches } from './patches.ts';
import { childrenAt, textAt, under, unknownAt } from './place.ts';
import type { Found, Place, Subject } from './place.ts';

const specs: Partial<Record<string, Path>> = {
  'Application.argoproj.io': ['spec'],
  'ApplicationSet.argoproj.io': ['spec', 'template', 'spec'],
};

const advice = 'Its chart is not here to be rendered. Add the digest as that chart asks';

export const isApplication = (type: string): boolean => type in specs;

export function sourcesOf({ value, type }: Subject): Path[] {
  const spec = specs[type];
  if (!spec) return [];
  return [[...spec, 'source'], ...childrenAt(value, ...spec, 'sources').map(([, path]) => path)];
}

/** `NAME:TAG` or `NAME=NEW_NAME:TAG`, as `kustomize edit set image` takes them. */
function imageEntry(entry: unknown, path: Path): Found[] {
  if (typeof entry !== 'string') return [];
  const [from = '', to = from] = entry.split('=');
  const { name: newName, tag: newTag, digest } = partsOf(to);
  const found = fromOverride({ name: partsOf(from).name, newName, newTag, digest }, path);
  return [{ ...found, spots: [{ path, form: 'suffix', isSafe: true }] }];
}

function inSource(subject: Subject, source: Path): Found[] {
  const { value, file } = subject;
  const folder = folderNamedIn(file, textAt(value, ...source, 'path'));
  const chart = chartAt(folder);
  const valuesAt = (path: Path, found: Found[]): Found[] =>
    found.map((one) => ({
      ...one,
      ...(chart ? { release: { chart: chart.folder, path } } : { advice }),
    }));
  const [asObject, asText] = [
    [...source, 'helm', 'valuesObject'],
    [...source, 'helm', 'values'],
  ];
  const elsewhere = ['chart', 'path'].find((key) => !folder && textAt(value, ...source, key));
  return [
    ...childrenAt(value, ...source, 'kustomize', 'images').flatMap((entry) => imageEntry(...entry)),
    ...inlinePatches(subject, ...source, 'kustomize', 'patches'),
    ...valuesAt(asObject, under(asObject, inValues(at(value, asObject), { chart }))),
    ...valuesAt(
      asText,
      inEmbedded(subject, asText, (values) => inValues(values, { chart })),
    ),
    ...childrenAt(value, ...source, 'helm', 'parameters')
      .filter(([one]) => /image(?:\.(?:tag|repository))?$/i.test(textAt(one, 'name') ?? ''))
      .map(([, path]) =>
        unknownAt(path, 'sets an image. Move it to valuesObject to have it judged'),
      ),
    ...(elsewhere
      ? [
          unknownAt(
            [...source, elsewhere],
            'is not in this repository, and may bring images of its own',
          ),
        ]
      : []),
  ];
}

export const argoCd: Place = (subject) =>
  sourcesOf(subject).flatMap((source) => inSource(subject, source));
