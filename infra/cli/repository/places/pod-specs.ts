import { imageFields } from '../../../../functions/shared/pins/fields.ts';
import { isRecord } from '../../../../functions/shared/kubernetes/json.ts';
import type { PodSpec } from '../../../../functions/shared/kubernetes/objects.ts';
import { at, type Path } from '../../files/parsed.ts';
import { textAt, walk, whole, type Found, type Place, type Subject } from './place.ts';

/** Lists of containers under other names, as Tekton, Argo Workflows and some operators have them. */
const otherLists = /^(?:steps|sidecars|\w+Containers)$/;
const singles = ['container', 'script', 'stepTemplate'];

const listOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);

/** Odd items are emptied rather than dropped, so that indexes stay those of the file. */
function asPodSpec({ containers, initContainers, volumes }: Record<string, unknown>): PodSpec {
  const named = (item: unknown): object => ({
    ...(isRecord(item) && item),
    name: textAt(item, 'name') ?? '',
  });
  const container = (item: unknown): object => ({
    ...named(item),
    env: listOf(at(item, ['env'])).map(named),
    args: listOf(at(item, ['args'])),
    command: listOf(at(item, ['command'])),
  });
  return {
    containers: listOf(containers).map(container),
    initContainers: listOf(initContainers).map(container),
    volumes: listOf(volumes).map(named),
  } as PodSpec;
}

export function slotOf(kind: string | undefined, name: string | undefined, part: string): string {
  return `${kind ?? ''}/${name ?? ''}/${part}`;
}

function inPodSpec(spec: Record<string, unknown>, path: Path, subject: Subject): Found[] {
  const { value, target, names } = subject;
  const kind = textAt(target, 'kind') ?? textAt(value, 'kind');
  const name = target ? textAt(target, 'name') : textAt(value, 'metadata', 'name');
  return imageFields(asPodSpec(spec), names).map((field) => {
    const found = whole([...path, ...field.path], field.value);
    return {
      ...found,
      label: field.label,
      isContainer: field.container !== undefined,
      slots: [field.id, `/${found.path.join('/')}`].map((part) => slotOf(kind, name, part)),
    };
  });
}

/** Workloads, and pod specs or lists of containers anywhere in a custom resource. */
export const podSpecs: Place = (subject) => {
  if (!subject.type) return [];
  const found: Found[] = [];
  walk(subject.value, (inner, path) => {
    if (path[0] === 'status' || path[0] === 'metadata') return false;
    if (!isRecord(inner)) return true;
    if (Array.isArray(inner.containers ?? inner.initContainers ?? inner.volumes))
      found.push(...inPodSpec(inner, path, subject));
    const [list, key] = [String(path.at(-2)), path.at(-1)];
    const isContainer =
      typeof key === 'number'
        ? otherLists.test(list) && list !== 'initContainers'
        : singles.includes(String(key));
    const image = textAt(inner, 'image');
    if (isContainer && image) found.push(whole([...path, 'image'], image));
    return true;
  });
  return found;
};
