import type { PodSpec } from '../kubernetes/objects.ts';
import { matchesGlob } from '../settings/globs.ts';

/** One place in a pod spec that holds an image reference. */
export interface Field {
  /** Stays the same when lists are reordered: `containers/app/env/AGENT_IMAGE`. */
  id: string;
  /** For a message: `variable AGENT_IMAGE of container app`. */
  label: string;
  value: string;
  /** From the pod spec to a string that ends with the value. */
  path: (string | number)[];
  /** The same path, as `managedFields` spells it. */
  fieldPath: string[];
  /** Set for a container's own image. */
  container?: string;
}

/** Globs for the variables and flags that hold images. Guessing could send a secret to a registry. */
export interface Names {
  env: string[];
  args: string[];
}

/** Every variable and flag, for finding what a record names whatever the settings are now. */
export const anyName: Names = { env: ['*'], args: ['*'] };

type Container = PodSpec['containers'][number];
type Part = Pick<Field, 'id' | 'label' | 'value' | 'path' | 'fieldPath'>;

const itemKey = (name: string): string => `k:{"name":${JSON.stringify(name)}}`;
/** A file may hold a number or a null where the API server would insist on a string. */
const isText = (value: unknown): value is string => typeof value === 'string' && value !== '';
const undashed = (flag: string): string => flag.replace(/^-+/, '');

function variablesOf({ env }: Container, globs: string[]): Part[] {
  return (env ?? []).flatMap(({ name, value }, index) => {
    if (!isText(value) || !globs.some((glob) => matchesGlob(glob, name))) return [];
    const fieldPath = ['f:env', itemKey(name), 'f:value'];
    const path = ['env', index, 'value'];
    return { id: `env/${name}`, label: `variable ${name}`, value, path, fieldPath };
  });
}

/** Finds both `--flag=value` and `--flag value`. */
function flagsOf(container: Container, list: 'command' | 'args', globs: string[]): Part[] {
  if (globs.length === 0) return [];
  const words = (container[list] ?? []).map(String);
  return words.flatMap((word, index) => {
    const [flag = '', ...rest] = word.split('=');
    const isNamed = globs.some((glob) => matchesGlob(undashed(glob), undashed(flag)));
    if (!/^--?[^-]/.test(flag) || !isNamed) return [];
    const value = rest.length > 0 ? rest.join('=') : words[index + 1];
    if (!value || value.startsWith('-')) return [];
    const path = [list, rest.length > 0 ? index : index + 1];
    return { id: `${list}/${flag}`, label: `flag ${flag}`, value, path, fieldPath: [`f:${list}`] };
  });
}

function containerFields(
  spec: PodSpec,
  group: 'containers' | 'initContainers',
  names: Names,
): Field[] {
  const fields: Field[] = [];
  for (const [index, container] of (spec[group] ?? []).entries()) {
    const { name, image } = container;
    const within = (part: Part): Field => ({
      id: `${group}/${name}${part.id && `/${part.id}`}`,
      label: `${part.label && `${part.label} of `}container ${name}`,
      value: part.value,
      path: [group, index, ...part.path],
      fieldPath: [`f:${group}`, itemKey(name), ...part.fieldPath],
      container: part.id ? undefined : name,
    });
    if (isText(image))
      fields.push(
        within({ id: '', label: '', value: image, path: ['image'], fieldPath: ['f:image'] }),
      );
    const parts = variablesOf(container, names.env).concat(
      flagsOf(container, 'command', names.args),
      flagsOf(container, 'args', names.args),
    );
    // The kubelet fills in `$(NAME)`. The variable that it names is the one to pin.
    for (const part of parts) if (!part.value.includes('$(')) fields.push(within(part));
  }
  return fields;
}

function volumeFields({ volumes }: PodSpec): Field[] {
  return (volumes ?? []).flatMap(({ name, image }, index) => {
    if (!isText(image?.reference)) return [];
    return {
      id: `volumes/${name}`,
      label: `volume ${name}`,
      value: image.reference,
      path: ['volumes', index, 'image', 'reference'],
      fieldPath: ['f:volumes', itemKey(name), 'f:image', 'f:reference'],
    };
  });
}

export function imageFields(spec: PodSpec | undefined, names: Names): Field[] {
  if (!spec) return [];
  const seen = new Map<string, number>();
  return [
    ...containerFields(spec, 'initContainers', names),
    ...containerFields(spec, 'containers', names),
    ...volumeFields(spec),
  ].map((field) => {
    // A flag or a variable may be given more than once.
    const count = (seen.get(field.id) ?? 0) + 1;
    seen.set(field.id, count);
    return count === 1 ? field : { ...field, id: `${field.id}#${count}` };
  });
}

/** Replaces a field's value in a draft of the spec that it was found in. */
export function setField(spec: PodSpec | undefined, { path, value }: Field, next: string): void {
  const step = (inner: unknown, key: string | number): unknown =>
    Reflect.get(Object(inner) as object, key);
  const holder = Object(path.slice(0, -1).reduce(step, spec)) as object;
  const text = String(path.reduce(step, spec));
  Reflect.set(holder, path.at(-1) ?? '', text.slice(0, -value.length) + next);
}
