import { isAlias, isMap, isScalar, isSeq, parseDocument } from 'yaml';
import type { Document, Scalar, YAMLMap } from 'yaml';
import type { Path } from '../files/parsed.ts';
import type { Spot } from './places/place.ts';

/** An edit that waits for its digest: `start` to `end` becomes `before`, the digest and `after`. */
export interface Way {
  start: number;
  end: number;
  before: string;
  after: string;
  isHex: boolean;
  isSafe: boolean;
  /** What goes around a tag that must be written in front of all that. */
  aroundTag?: [string, string];
}

export interface Edit {
  way: Way;
  digest: string;
}

/** A parsed document whose offsets count from `base` in the file's `text`. */
export interface Source {
  document: Document;
  text: string;
  base: number;
  isJson: boolean;
}

/** Follows aliases and merge keys to where a value is written, which `getIn` does not. */
function childOf(document: Document, parent: unknown, key: PropertyKey): unknown {
  const resolved = (node: unknown): unknown => (isAlias(node) ? node.resolve(document) : node);
  const node = resolved(parent);
  if (isSeq(node)) return resolved(node.items[Number(key)]);
  if (!isMap(node)) return undefined;
  const own = node.items.findLast((pair) => isScalar(pair.key) && pair.key.value === key);
  if (own) return resolved(own.value);
  return node.items
    .filter((pair) => isScalar(pair.key) && pair.key.source === '<<')
    .map((pair) => resolved(pair.value))
    .flatMap((merged) => (isSeq(merged) ? merged.items : [merged]))
    .map((source) => childOf(document, source, key))
    .find((child) => child !== undefined);
}

/** Where a path leads, and to which mapping its last key belongs. */
export function locate(
  source: Source,
  path: Path,
): { source: Source; node: unknown; parent?: unknown } {
  const { document, text, base } = source;
  let parent: unknown;
  let node: unknown = document.contents;
  for (const [index, key] of path.entries()) {
    // The lines of a `|` block are YAML as they stand. Other strings have escapes or folds.
    if (isScalar(node) && node.type === 'BLOCK_LITERAL' && node.range) {
      const start = text.indexOf('\n', base + node.range[0]) + 1;
      const inner = parseDocument(text.slice(start, base + node.range[1]), { merge: true });
      return locate({ ...source, document: inner, base: start }, path.slice(index));
    }
    [parent, node] = [node, childOf(document, node, key)];
  }
  return { source, node, parent };
}

const isQuoted = ({ type }: Scalar): boolean => type === 'QUOTE_DOUBLE' || type === 'QUOTE_SINGLE';

/** Where a scalar's text stands, without its quotes. */
function extentOf(node: Scalar, { text, base }: Source): [number, number] {
  const [start, end] = [base + (node.range?.[0] ?? 0), base + (node.range?.[1] ?? 0)];
  if (isQuoted(node)) return [start + 1, end - 1];
  return [start, start + text.slice(start, end).trimEnd().length];
}

type Change = Omit<Way, 'isHex' | 'isSafe'>;

function inScalar(node: Scalar, { form, tag }: Spot, source: Source): Change | undefined {
  const [start, end] = extentOf(node, source);
  const quote = source.isJson && !isQuoted(node) ? '"' : '';
  if (form === 'suffix' && tag === undefined) {
    const written = source.text.slice(start, end);
    if (quote) return { start, end, before: `"${written}@`, after: '"' };
    const old = /@sha\d+:[a-f\d]+$/.exec(written)?.[0].length ?? 0;
    return { start: end - old, end, before: '@', after: '', aroundTag: [':', ''] };
  }
  if (node.type?.startsWith('BLOCK')) return undefined;
  // An empty value stands right after its colon, or right before its comment.
  const isBlank = start === end && !isQuoted(node);
  const space = isBlank && source.text[start - 1] !== ' ' ? ' ' : '';
  const before = `${space}${quote}${tag === undefined ? '' : `${tag}@`}`;
  return { start, end, before, after: isBlank && source.text[end] === '#' ? ' ' : quote };
}

/** Adds the spot's key to a mapping, in the style of the last entry that is a plain line. */
function asNewKey(map: YAMLMap, { path, tag }: Spot, { text, base }: Source): Change | undefined {
  const { key, value } =
    map.items.findLast((pair) => isScalar(pair.value) && !pair.value.type?.startsWith('BLOCK')) ??
    {};
  if (!isScalar(key) || !isScalar(value) || !key.range || !value.range) return undefined;
  const [keyStart, valueEnd] = [base + key.range[0], base + value.range[1]];
  const lineEnd = valueEnd + text.slice(valueEnd).search(/\r?\n|$/);
  const indent = ' '.repeat(keyStart - text.lastIndexOf('\n', keyStart) - 1);
  const separator = map.flow ? ', ' : `${text.includes('\r\n') ? '\r\n' : '\n'}${indent}`;
  const entry = (name: string): string => `${separator}${isQuoted(key) ? `"${name}"` : name}: `;
  const quote = map.flow ? '"' : '';
  const start = map.flow ? valueEnd : lineEnd;
  const before = `${entry(String(path.at(-1)))}${quote}${tag === undefined ? '' : `${tag}@`}`;
  return { start, end: start, before, after: quote, aroundTag: [`${entry('newTag')}"`, '"'] };
}

/** Undefined where the text is written in a way that cannot be edited in place. */
export function wayTo(spot: Spot, whole: Source, isPart: boolean): Way | undefined {
  const { source, node, parent } = locate(whole, spot.path);
  const change = isScalar(node)
    ? inScalar(node, spot, source)
    : node === undefined && isMap(parent)
      ? asNewKey(parent, spot, source)
      : undefined;
  // Whatever else uses the anchor of a tag wants a version.
  const isShared = isPart && isScalar(node) && node.anchor !== undefined;
  return change && { ...change, isHex: spot.form === 'hex', isSafe: spot.isSafe && !isShared };
}

/** Makes the edits, and changes no other byte. Aliases of one anchor give the same edit. */
export function edited(text: string, edits: Edit[]): string {
  const distinct = new Map(edits.map((edit) => [edit.way.start, edit]));
  let [result, from] = ['', 0];
  for (const [, { way, digest }] of [...distinct].sort(([one], [other]) => one - other)) {
    const value = way.isHex ? digest.slice(digest.indexOf(':') + 1) : digest;
    result += text.slice(from, way.start) + way.before + value + way.after;
    from = way.end;
  }
  return result + text.slice(from);
}
