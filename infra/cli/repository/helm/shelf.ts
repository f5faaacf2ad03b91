import { LRUCache } from 'lru-cache';
import type { Document } from 'yaml';
import { UsageError } from '../../errors.ts';
import { at, type Parsed, type Path } from '../../files/parsed.ts';
import type { TextFile } from '../../files/text.ts';
import { parseYaml } from '../../files/yaml.ts';
import { isSchema } from '../documents.ts';

export type WholeDocument = Parsed & { document: Document };

/** A place in the repository. Its path may go on into a string that holds YAML. */
export interface Position {
  /** A real path. */
  file: string;
  /** Which of the file's documents. */
  index: number;
  path: Path;
}

export type Declaration = Position & { value: unknown };

/** Reads the few files that say how a chart is deployed, by their real paths. */
export interface Shelf {
  text(file: string): Promise<string>;
  /** None if the file cannot be read, which is reported where it is listed. */
  documents(file: string): Promise<WholeDocument[]>;
  declarations(file: string): Promise<Declaration[]>;
  /** As the user spelt it. */
  nameOf(file: string): string;
}

const parsed = new LRUCache<string, WholeDocument[]>({
  maxSize: 4 * 2 ** 20,
  sizeCalculation: (_, text) => text.length + 1,
  memoMethod(text) {
    try {
      return [...parseYaml(text, '', (part) => !isSchema(part))];
    } catch (error) {
      if (error instanceof UsageError) return [];
      throw error;
    }
  },
});

export const documentsIn = (text: string): WholeDocument[] => parsed.memo(text);

/** The YAML that a string holds, or the value itself. */
export const unfolded = (value: unknown): unknown =>
  typeof value === 'string' ? documentsIn(value)[0]?.value : value;

export const deepAt = (value: unknown, path: Path): unknown =>
  path.reduce((inner, key) => at(unfolded(inner), [key]), value);

export function inside({ file, index, path, value }: Declaration, ...more: Path): Declaration {
  return { file, index, path: [...path, ...more], value: deepAt(value, more) };
}

export function itemsIn(holder: Declaration, ...path: Path): Declaration[] {
  const list = inside(holder, ...path);
  const items = unfolded(list.value);
  return Array.isArray(items) ? items.map((_, index) => inside(list, index)) : [];
}

export function openShelf(
  read: (file: string) => Promise<TextFile>,
  nameOf: Shelf['nameOf'],
): Shelf {
  const text = async (file: string): Promise<string> => (await read(nameOf(file))).text;
  const documents = async (file: string): Promise<WholeDocument[]> =>
    documentsIn(await text(file).catch(() => ''));
  return {
    text,
    documents,
    nameOf,
    async declarations(file) {
      return (await documents(file))
        .map(({ value }, index) => ({ file, index, path: [], value }))
        .flatMap((one) => (at(one.value, ['kind']) === 'List' ? itemsIn(one, 'items') : one));
    },
  };
}
