import { groupOf } from '../../../../../events/kinds.ts';
import { kindIdOf, type Served } from '../../../../../functions/shared/kubernetes/served.ts';
import type { KubeObject } from '../../../../../functions/shared/kubernetes/objects.ts';
import { UsageError } from '../../../errors.ts';

/** One value of `--only`. */
export interface Selection {
  text: string;
  matches: (object: KubeObject) => boolean;
}

export function isSelected(only: Selection[], object: KubeObject): boolean {
  return only.length === 0 || only.some(({ matches }) => matches(object));
}

/** Selected by its name, and not only with its kind. */
export function isNamed(only: Selection[], object: KubeObject): boolean {
  return only.some(({ text, matches }) => text.includes('/') && matches(object));
}

/** Reads `KIND` or `KIND/NAME`, with a kind spelt as for kubectl. */
export function parseSelection(text: string, { byId }: Served): Selection {
  const [type = '', name, ...rest] = text.trim().split('/');
  const ids = [...byId].flatMap(([id, { kind, resource, shortNames, apiVersion, namespaced }]) => {
    const words = [kind.toLowerCase(), resource, ...shortNames];
    const spellings = [...words, ...words.map((word) => `${word}.${groupOf(apiVersion)}`)];
    return namespaced && spellings.includes(type.toLowerCase()) ? id : [];
  });
  if (ids.length === 0 || name === '' || rest.length > 0)
    throw new UsageError(
      `--only: cannot use "${text}". Expected KIND or KIND/NAME, with a namespaced kind that the cluster serves.`,
    );
  return {
    text,
    matches: (object) => ids.includes(kindIdOf(object)) && (!name || object.metadata.name === name),
  };
}
