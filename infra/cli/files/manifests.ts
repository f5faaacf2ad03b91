import { toDotPath, type $ZodIssue } from 'zod/v4/core';
import { kinds } from '../../../events/kinds.ts';
import { isRecord, valueAt } from '../../../functions/shared/kubernetes/json.ts';
import type { KubeObject } from '../../../functions/shared/kubernetes/objects.ts';
import { UsageError } from '../errors.ts';
import { findFiles } from './find.ts';
import { inputError, labelOf } from './input-error.ts';
import { parseJson } from './json.ts';
import { builtInKind, kindMeantBy } from './kinds.ts';
import { at, type Parsed, type Path } from './parsed.ts';
import { anyObject, shapeOf } from './shapes.ts';
import { readText } from './text.ts';
import { parseYaml } from './yaml.ts';

export interface Located {
  object: KubeObject;
  file: string;
  line: number;
  /** From its document to the object. */
  path: Path;
}

export interface Manifests {
  objects: Located[];
  /** Where there are documents that are no Kubernetes objects, such as a chart's values. */
  skipped: string[];
  /** Whether there was a `List`, which says that there are no objects if it is empty. */
  hasList?: boolean;
}

/** Valid YAML or JSON that Kubernetes would not take as an object. */
export class IncompleteObject extends UsageError {
  /** Whether it has its kind and its name, so that only a field is wrong. */
  isNamed = false;
}

const errorsShown = 20;

/** Flux's `${NAME}` and what SOPS has encrypted stand for a value of any type. */
const isFilledInLater = (value: unknown): boolean =>
  typeof value === 'string' && /\$\{|^ENC\[/.test(value);

const isUnset = (item: unknown): boolean => item === null || valueAt(item, '$patch') !== undefined;

/** Templates leave `env:` and the like empty, and Kubernetes takes a null as "not set". */
function withoutNulls(value: unknown): unknown {
  if (Array.isArray(value)) return value.filter((item) => !isUnset(item)).map(withoutNulls);
  if (!isRecord(value)) return value;
  const entries = Object.entries(value).filter(([, inner]) => inner !== null);
  return Object.fromEntries(entries.map(([key, inner]) => [key, withoutNulls(inner)]));
}

/** Validates an object. A field that fails only because its value is filled in later is left out. */
function validated(
  shape: ReturnType<typeof shapeOf>,
  given: unknown,
): ReturnType<typeof shape.safeParse> {
  const value = withoutNulls(given);
  const result = shape.safeParse(value, { reportInput: true });
  const open = result.error?.issues.filter(({ input }) => isFilledInLater(input)) ?? [];
  for (const { path } of open)
    Reflect.deleteProperty(Object(at(value, path.slice(0, -1))) as object, path.at(-1) ?? '');
  return open.length > 0 ? shape.safeParse(withoutNulls(value), { reportInput: true }) : result;
}

function problemOf(issue: $ZodIssue): string {
  const field = toDotPath(issue.path);
  if (issue.code === 'invalid_type' && issue.input === undefined) return `${field} is missing`;
  const problem = issue.message.replace('Invalid input: ', '');
  const needsQuotes = /expected string, received (number|boolean)/.test(problem);
  return `${field}: ${problem}${needsQuotes ? '. Put the value in quotes' : ''}`;
}

/** Adds the objects of one document to `found`. Objects without a namespace get `namespace`. */
export function collect(parsed: Parsed, file: string, namespace: string, found: Manifests): void {
  const incomplete = (path: Path, problem: string, isNamed = true): IncompleteObject =>
    Object.assign(new IncompleteObject(inputError(file, parsed.lineOf(path), problem).message), {
      isNamed,
    });

  function visit(value: unknown, path: Path, inherited = {}): void {
    if (value === null) return;
    if (Array.isArray(value) && value.some((item) => valueAt(item, 'apiVersion'))) {
      value.forEach((item, index) => visit(item, [...path, index]));
      return;
    }
    const given: Record<string, unknown> = isRecord(value) ? { ...inherited, ...value } : {};
    const { apiVersion, kind: kindName, items } = given;
    if (typeof kindName === 'string' && kindName.endsWith('List') && 'items' in given) {
      if (items !== null && !Array.isArray(items))
        throw incomplete([...path, 'items'], 'items: expected a list');
      found.hasList = true;
      // The API's own lists name the kind only once.
      const common = kindName === 'List' ? {} : { apiVersion, kind: kindName.slice(0, -4) };
      items?.forEach((item, index) => visit(item, [...path, 'items', index], common));
      return;
    }
    const line = parsed.lineOf(path);
    const kind = builtInKind(apiVersion, kindName);
    const meant = kind ? undefined : kindMeantBy(apiVersion, kindName);
    if (meant) {
      const spelling = `apiVersion: ${kinds[meant].apiVersion} and kind: ${meant}`;
      throw incomplete(path, `Kubernetes has no such kind. Write ${spelling}`);
    }
    const isNamed = valueAt(given, 'metadata', 'name') !== undefined;
    if (!kind && !(isNamed && (apiVersion ?? kindName ?? given.spec))) {
      found.skipped.push(`${labelOf(file)}:${line}`);
      return;
    }
    const shape = kind ? shapeOf(kind) : anyObject;
    const result = validated(shape, given);
    if (!result.success) {
      const [issue] = result.error.issues;
      const hasIdentity = isNamed && apiVersion !== undefined && kindName !== undefined;
      throw incomplete(
        [...path, ...(issue?.path ?? [])],
        issue ? problemOf(issue) : result.error.message,
        hasIdentity,
      );
    }
    const { metadata } = result.data;
    const object = {
      ...result.data,
      ...(kind && { apiVersion: kinds[kind].apiVersion }),
      metadata: {
        uid: '',
        resourceVersion: '',
        ...metadata,
        name: metadata.name || (metadata.generateName ?? ''),
        namespace: kind && !kinds[kind].namespaced ? undefined : metadata.namespace || namespace,
      },
    };
    found.objects.push({ object: object as KubeObject, file, line, path });
  }
  visit(parsed.value, []);
}

export function isJson(text: string): boolean {
  return /^\s*(\[\s*)?\{\s*"/.test(text) && !/^---/m.test(text);
}

export function noObjectIn(paths: string[]): UsageError {
  return new UsageError(`There is no Kubernetes object in ${paths.map(labelOf).join(', ')}.`);
}

/** The objects in one file's text. Throws a `UsageError` with file, line and cause. */
export function parseManifests(text: string, file: string, namespace = 'default'): Manifests {
  const found: Manifests = { objects: [], skipped: [] };
  for (const parsed of isJson(text) ? parseJson(text, file) : parseYaml(text, file))
    collect(parsed, file, namespace, found);
  return found;
}

/** The objects behind some `-f` flags. The error names every file that cannot be read. */
export async function readManifests(paths: string[], namespace?: string): Promise<Manifests> {
  const parts: Manifests[] = [];
  const { files, unreadable: errors } = await findFiles(paths);
  for (const file of files) {
    try {
      parts.push(parseManifests((await readText(file)).text, file, namespace));
    } catch (error) {
      if (!(error instanceof UsageError)) throw error;
      errors.push(error.message);
    }
  }
  if (errors.length > errorsShown)
    errors.splice(errorsShown, Infinity, `and ${errors.length - errorsShown} more files`);
  if (errors.length > 0) throw new UsageError(errors.join('\n'));

  const objects = parts.flatMap((part) => part.objects);
  // A `helm template` that fails sends nothing down the pipe, which must not pass for a clean scan.
  if (objects.length === 0 && !parts.some(({ hasList }) => hasList)) throw noObjectIn(paths);
  return { objects, skipped: parts.flatMap((part) => part.skipped) };
}
