import { dirname } from 'node:path';
import { isArgoSource } from '../../files/find.ts';
import { at, type Path } from '../../files/parsed.ts';
import { folderNamedIn } from '../charts.ts';
import { pendingTag } from '../edits.ts';
import {
  filled,
  instancesOf,
  isUsedOnce,
  variablesIn,
  type Variables,
} from './application-sets.ts';
import { inValues } from './helm-values.ts';
import { fromOverride, partsOf } from './kustomize.ts';
import { inEmbedded, inlinePatches } from './patches.ts';
import { childrenAt, textAt, under, unknownAt } from './place.ts';
import type { Found, Place, Subject } from './place.ts';

const applicationSet = 'ApplicationSet.argoproj.io';
const specs: Partial<Record<string, Path>> = {
  'Application.argoproj.io': ['spec'],
  [applicationSet]: ['spec', 'template', 'spec'],
};

const advice = 'Its chart is not here to be rendered. Add the digest as that chart asks';

type Holder = Pick<Subject, 'value' | 'type' | 'file'>;

/** An Application: written out, made by a set, or implied by an `.argocd-source` file. */
export interface Application {
  /** `folder` is set if it is in this repository. */
  sources: { path: Path; folder?: string }[];
  variables?: Variables;
}

export const isApplication = ({ type, file }: Holder): boolean =>
  type in specs || isArgoSource(file);

export function applicationsOf({ value, type, file }: Holder): Application[] {
  if (isArgoSource(file)) return [{ sources: [{ path: [], folder: dirname(file) }] }];
  const spec = specs[type];
  if (!spec) return [];
  const paths = [
    [...spec, 'source'],
    ...childrenAt(value, ...spec, 'sources').map(([, path]) => path),
  ];
  return (type === applicationSet ? instancesOf(value, file) : [undefined]).map((variables) => ({
    variables,
    sources: paths
      .filter((path) => at(value, path))
      .map((path) => {
        const source = filled(at(value, path), variables);
        const named = textAt(source, 'chart') ? undefined : textAt(source, 'path');
        return { path, folder: folderNamedIn(file, named) };
      }),
  }));
}

/** `NAME:TAG` or `NAME=NEW_NAME:TAG`, as `kustomize edit set image` takes them. */
function imageEntry(entry: string, path: Path): Found {
  const [from = '', to = from] = entry.split('=');
  const { name: newName, tag: newTag, digest } = partsOf(to);
  const found = fromOverride({ name: partsOf(from).name, newName, newTag, digest }, path);
  const tag = (newTag ?? digest) ? undefined : pendingTag;
  return { ...found, spots: [{ path, form: 'suffix', tag, isSafe: true }] };
}

/** In a set, the digest goes to the list element that holds the tag. */
function entryOfInstance(set: unknown, path: Path, variables: Variables, instance: number): Found {
  const entry = textAt(set, ...path) ?? '';
  const text = String(filled(entry, variables));
  const name = entry.endsWith('}}') ? variablesIn(entry).at(-1) : undefined;
  const element = name !== undefined && isUsedOnce(set, name) && variables.get(name)?.path;
  if (element && partsOf(text).tag)
    return { ...imageEntry(text, element), instance, parts: [path] };
  const refusal =
    'Its Applications share this entry. End it with a variable of a list that is used nowhere else';
  return { ...imageEntry(text, path), instance, refusal };
}

function inSource(
  subject: Subject,
  { path: source, folder }: Application['sources'][number],
  variables: Variables | undefined,
  instance: number,
): Found[] {
  const { value } = subject;
  const [asObject, asText] = [
    [...source, 'helm', 'valuesObject'],
    [...source, 'helm', 'values'],
  ];
  const elsewhere = ['chart', 'path'].find((key) => !folder && textAt(value, ...source, key));
  const [open] = variablesIn(filled(at(value, [...source, 'path']), variables));
  const why = open
    ? `depends on {{${open}}}, which comes from neither a list nor this repository's folders`
    : 'is not in this repository, and may bring images of its own';
  return [
    ...childrenAt(value, ...source, 'kustomize', 'images').flatMap(([entry, path]) => {
      if (typeof entry !== 'string') return [];
      const isShared = variables && entry.includes('{{');
      return isShared ? entryOfInstance(value, path, variables, instance) : imageEntry(entry, path);
    }),
    ...inlinePatches(subject, ...source, 'kustomize', 'patches'),
    ...[
      ...under(asObject, inValues(at(value, asObject))),
      ...inEmbedded(subject, asText, (values) => inValues(values)),
    ].map((found) => ({ ...found, advice })),
    ...childrenAt(value, ...source, 'helm', 'parameters')
      .filter(([one]) => /image(?:\.(?:tag|repository))?$/i.test(textAt(one, 'name') ?? ''))
      .map(([, path]) =>
        unknownAt([...path, 'value'], 'sets an image of a chart that is not here'),
      ),
    ...(elsewhere ? [unknownAt([...source, elsewhere], why)] : []),
  ];
}

export const argoCd: Place = (subject) =>
  applicationsOf(subject).flatMap(({ sources, variables }, instance) =>
    sources.flatMap((source) => inSource(subject, source, variables, instance)),
  );
