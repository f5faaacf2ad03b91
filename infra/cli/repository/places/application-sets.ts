import { basename, join, relative } from 'node:path';
import picomatch from 'picomatch';
import { isRecord } from '../../../../functions/shared/kubernetes/json.ts';
import { withSlashes } from '../../files/git.ts';
import { at, type Path } from '../../files/parsed.ts';
import { foldersIn, topsOf } from '../charts.ts';
import { childrenAt, dotted, textAt, walk } from './place.ts';

/** What a generator gives one Application. `path` leads to where a list writes the value. */
export type Variables = Map<string, { value: string; path?: Path }>;

const expression = /\{\{-?\s*([^{}]*?)\s*-?\}\}/g;

/** One name for the spellings of Argo CD's two template languages. */
const nameIn = (text: string): string =>
  text
    .replace(/^index \.path\.segments (\d+)$/, 'path[$1]')
    .replace(/^\./, '')
    .replace(/^path\.path$/, 'path');

export const variablesIn = (value: unknown): string[] =>
  [...JSON.stringify(value ?? '').matchAll(expression)].map(([, text = '']) => nameIn(text));

/** Fills in the variables that are known, and leaves all other expressions as they are. */
export function filled(value: unknown, variables: Variables | undefined): unknown {
  if (!variables) return value;
  if (typeof value === 'string')
    return value.replace(
      expression,
      (all, text: string) => variables.get(nameIn(text))?.value ?? all,
    );
  if (Array.isArray(value)) return value.map((item) => filled(item, variables));
  if (!isRecord(value)) return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, one]) => [key, filled(one, variables)]),
  );
}

/** A digest in a variable goes wherever the variable does, such as into the Application's name. */
export const isUsedOnce = (set: unknown, name: string): boolean =>
  variablesIn(at(set, ['spec'])).filter((one) => one === name).length === 1;

function ofElement([element, root]: [unknown, Path]): Variables {
  const variables: Variables = new Map();
  walk(element, (inner, path) => {
    if (['string', 'number', 'boolean'].includes(typeof inner))
      variables.set(dotted(path), { value: String(inner), path: [...root, ...path] });
    return true;
  });
  return variables;
}

function foldersMatching(top: string, glob: string): string[] {
  const within = (folder: string, step: string): string[] =>
    foldersIn(folder).filter((one) => picomatch.isMatch(basename(one), step));
  return glob
    .split('/')
    .filter((step) => !['', '.'].includes(step))
    .reduce((folders, step) => folders.flatMap((folder) => within(folder, step)), [join(top)])
    .map((folder) => withSlashes(relative(top, folder)));
}

function ofFolders(entries: unknown[], file: string): Variables[] {
  const matching = (top: string, isExcluded: boolean): string[] =>
    entries
      .filter((entry) => (at(entry, ['exclude']) === true) === isExcluded)
      .flatMap((entry) => foldersMatching(top, textAt(entry, 'path') ?? ''));
  const top = topsOf(file).find((one) => matching(one, false).length > 0);
  if (top === undefined) return [];
  const excluded = matching(top, true);
  return [...new Set(matching(top, false))]
    .filter((path) => !excluded.includes(path))
    .map((path) => {
      const values = [
        ['path', path],
        ['path.basename', basename(path)],
        [
          'path.basenameNormalized',
          basename(path)
            .toLowerCase()
            .replace(/[^a-z\d.-]/g, '-'),
        ],
        ...path.split('/').map((step, index) => [`path[${index}]`, step]),
      ];
      return new Map(values.map(([name = '', value = '']) => [name, { value }]));
    });
}

/** A generator that cannot be followed gives one Application, whose variables stay open. */
function generated(set: unknown, path: Path, file: string, outer: Variables): Variables[] {
  const matrix = childrenAt(set, ...path, 'matrix', 'generators');
  if (matrix.length > 0) {
    return matrix.reduce(
      (all, [, inner]) => all.flatMap((one) => generated(set, inner, file, one)),
      [outer],
    );
  }
  const folders = childrenAt(set, ...path, 'git', 'directories').map(([one]) => filled(one, outer));
  const own = [
    ...childrenAt(set, ...path, 'list', 'elements').map(ofElement),
    ...ofFolders(folders, file),
  ];
  return own.length > 0 ? own.map((one) => new Map([...outer, ...one])) : [outer];
}

export function instancesOf(set: unknown, file: string): Variables[] {
  const all = childrenAt(set, 'spec', 'generators').flatMap(([, path]) =>
    generated(set, path, file, new Map()),
  );
  return all.length > 0 ? all : [new Map<string, { value: string }>()];
}
