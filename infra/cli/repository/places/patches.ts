import { UsageError } from '../../errors.ts';
import { at, type Path } from '../../files/parsed.ts';
import { parseYaml } from '../../files/yaml.ts';
import { lookalikes } from './lookalikes.ts';
import { operators } from './operators.ts';
import { childrenAt, textAt, typeOf, under, unknownAt, whole } from './place.ts';
import type { Found, Place, Subject } from './place.ts';
import { podSpecs, slotOf } from './pod-specs.ts';

function inOperation(operation: unknown, subject: Subject): Found[] {
  const pointer = textAt(operation, 'path');
  const value = at(operation, ['value']);
  if (!pointer || !['add', 'replace'].includes(textAt(operation, 'op') ?? '')) return [];
  const [, field] = /^\/(.*image(?:Name)?)(?:\/(?:tag|repository|registry))?$/i.exec(pointer) ?? [];
  if (
    field &&
    !/ontainers\/\d+\/image$/.test(pointer) &&
    !JSON.stringify(value ?? '').includes('sha256:')
  )
    return [
      {
        ...unknownAt(['value'], 'is changed by a patch, which cannot be judged alone'),
        label: field.replaceAll('/', '.'),
      },
    ];
  if (typeof value === 'string') {
    if (!/ontainers\/\d+\/image$/.test(pointer)) return [];
    const slot = slotOf(textAt(subject.target, 'kind'), textAt(subject.target, 'name'), pointer);
    return [{ ...whole(['value'], value), label: pointer, isContainer: true, slots: [slot] }];
  }
  const image = textAt(value, 'image');
  if (image && /ontainers\/(?:\d+|-)$/.test(pointer))
    return [{ ...whole(['value', 'image'], image), label: pointer, isContainer: true }];
  const isList = /ontainers$/.test(pointer);
  const found = podSpecs({
    ...subject,
    type: 'patch',
    value: isList ? { containers: value } : value,
  });
  const moved = (path: Path): Path => ['value', ...path.slice(isList ? 1 : 0)];
  return found.map((one) => ({ ...one, ...whole(moved(one.path), one.image), slots: [] }));
}

/** A list of JSON patch operations. A strategic merge patch looks like the object that it changes. */
export const jsonPatches: Place = (subject) =>
  Array.isArray(subject.value)
    ? subject.value.flatMap((operation, index) => under([index], inOperation(operation, subject)))
    : [];

/** Looks into the YAML that a string holds. */
export function inEmbedded(
  subject: Subject,
  path: Path,
  find: (value: unknown) => Found[],
): Found[] {
  const text = textAt(subject.value, ...path) ?? '';
  try {
    const documents = [...parseYaml(text, subject.file)];
    const found = documents.flatMap(({ value }) => under(path, find(value)));
    return documents.length > 1 ? found.map((one) => ({ ...one, spots: [] })) : found;
  } catch (error) {
    if (!(error instanceof UsageError)) throw error;
    return /image/i.test(text) ? [unknownAt(path, 'mentions an image, but is not plain YAML')] : [];
  }
}

/** The patches that are written out in the list at `path`. */
export function inlinePatches(subject: Subject, ...path: Path): Found[] {
  return childrenAt(subject.value, ...path).flatMap(([item, itemPath]) => {
    const isText = typeof item === 'string';
    if (isText && !item.includes('\n')) return [];
    return inEmbedded(subject, isText ? itemPath : [...itemPath, 'patch'], (value) => {
      const patch = { ...subject, value, type: typeOf(value), target: at(item, ['target']) };
      const found = [jsonPatches, podSpecs, operators].flatMap((place) => place(patch));
      return [...found, ...lookalikes(patch, found)];
    });
  });
}
