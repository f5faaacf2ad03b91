// Parsing takes nearly all the time of a run, and most of a repository need not be parsed.
import { basename } from 'node:path';
import type { Document } from 'yaml';
import type { ImageField } from '../../../events/config/image-fields.ts';
import { parseJson } from '../files/json.ts';
import { isJson } from '../files/manifests.ts';
import type { Parsed } from '../files/parsed.ts';
import { parseYaml } from '../files/yaml.ts';
import { isKustomization } from './places/kustomize.ts';

export interface Needs {
  imageFields?: ImageField[];
  /** Whether to work out how each digest would be written. */
  edits?: boolean;
  /** Which documents are needed although they hold no image. */
  isNeeded?: (document: string) => boolean;
}

const imageWords = /image|repository|chart|kustomiz|argoproj\.io|tekton\.dev|kubetender\.io/i;
/** A registry's host, a path and a tag. */
const reference = /\.\w+(?::\d+)?\/[\w./-]{1,255}:\w/;
export const isSchema = (text: string): boolean =>
  /^kind: CustomResourceDefinition\s*$/m.test(text);

/** A small file is parsed in any case: that costs little, and finds it if it is broken. */
const smallFile = 1024;

/** The documents of a file that may hold an image, or are needed otherwise. */
export function documentsOf(
  text: string,
  file: string,
  needs: Needs,
): Iterable<Parsed & { document?: Document }> {
  // Such as a tsconfig.json, whose comments no JSON parser takes.
  if (/\.json$/i.test(file) && !/kind|apiVersion|image/i.test(text) && !reference.test(text))
    return [];
  const isWhole =
    text.length < smallFile || isKustomization(file) || basename(file) === 'Chart.yaml';
  const isWanted = (part: string): boolean =>
    isWhole ||
    imageWords.test(part) ||
    reference.test(part) ||
    (needs.imageFields ?? []).some(({ kind }) => part.includes(kind)) ||
    needs.isNeeded?.(part) === true;
  if (!needs.isNeeded && !isWanted(text)) return [];
  // Only the YAML parser knows offsets, and only the JSON one takes several values in a row.
  if (isJson(text) && !needs.edits) return parseJson(text, file);
  return parseYaml(text, file, (part) => isWanted(part) && !isSchema(part));
}
