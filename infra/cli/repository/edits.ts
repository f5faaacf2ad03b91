import { isAlias, isMap, isNode, isScalar, isSeq, parseDocument, Scalar } from 'yaml';
import type { Document, YAMLMap } from 'yaml';
import type { Path } from '../files/parsed.ts';
import { changed, type Change } from './changes.ts';
import type { Spot } from './places/place.ts';

/** Changes that wait for their digest. */
export interface Way extends Pick<Spot, 'isSafe' | 'isNewField'> {
  /** The first is where the digest goes. */
  changes: [Change, ...Change[]];
  isHex: boolean;
  /** Whether it takes a digest out of a field of its own. */
  moves: boolean;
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

// YAML allows neither character, so they can stand in a change for what is not yet known.
const pendingDigest = '\u0001';
export const pendingTag = '\u0002';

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

/** The last node on a path, and the `rest` of the path if it leads no further. */
interface Location {
  source: Source;
  node: unknown;
  parent?: unknown;
  rest: Path;
}

/** A value in a quoted string of YAML can be found by its text, if nothing else there has that text. */
function inString(host: Scalar, path: Path, source: Source): Scalar | undefined {
  const inner = typeof host.value === 'string' ? parseDocument(host.value).getIn(path) : undefined;
  if (typeof inner !== 'string' || !/^[\w./:@-]+$/.test(inner)) return undefined;
  const [start, end] = spanOf(host, source);
  const pattern = new RegExp(`(?<![\\w./:@-])${inner.replaceAll('.', '\\.')}(?![\\w./:@-])`, 'g');
  const [only, other] = source.text.slice(start, end).matchAll(pattern);
  if (!only || other) return undefined;
  const from = start - source.base + only.index;
  return Object.assign(new Scalar(inner), {
    range: [from, from + inner.length, from + inner.length],
  });
}

export function locate(source: Source, path: Path): Location {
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
    const child = isScalar(node)
      ? inString(node, path.slice(index), source)
      : childOf(document, node, key);
    if (isScalar(node) && child) return { source, node: child, rest: [] };
    if (child === undefined) return { source, node, parent, rest: path.slice(index) };
    [parent, node] = [node, child];
  }
  return { source, node, parent, rest: [] };
}

/** Where a node's text stands in the file. */
export function spanOf(node: unknown, { text, base }: Source): [number, number] {
  const [from = 0, to = 0] = (isNode(node) && node.range) || [];
  return [base + from, base + from + text.slice(base + from, base + to).trimEnd().length];
}

const isQuoted = (node: unknown): boolean => isScalar(node) && /^QUOTE/.test(node.type ?? '');
const lineEndOf = (text: string): string => (text.includes('\r\n') ? '\r\n' : '\n');
const indentAt = (text: string, offset: number): string =>
  `${lineEndOf(text)}${' '.repeat(offset - text.lastIndexOf('\n', offset - 1) - 1)}`;
const insertion = (start: number, text: string): Change => ({ start, end: start, text });

function valueOf({ form, tag = '' }: Spot): string {
  if (form === 'blank') return '';
  return form === 'tag' ? `${tag}@${pendingDigest}` : pendingDigest;
}

function appended(node: Scalar, { tag }: Spot, source: Source): Change {
  const [start, end] = spanOf(node, source);
  const ending = `${tag === undefined ? '' : `:${tag}`}@${pendingDigest}`;
  if (source.isJson && typeof node.value === 'number')
    return { start, end, text: `"${source.text.slice(start, end)}${ending}"` };
  const last = isQuoted(node) ? end - 1 : end;
  const old = /@sha\d+:[a-f\d]+$/.exec(source.text.slice(start, last))?.[0].length ?? 0;
  return { start: last - old, end: last, text: ending };
}

function replaced(node: Scalar, value: string, source: Source): Change {
  const [start, end] = spanOf(node, source);
  if (isQuoted(node)) return { start: start + 1, end: end - 1, text: value };
  const text = source.isJson || value === '' ? `"${value}"` : value;
  if (start < end) return { start, end, text };
  // An empty value stands right after its colon, or right before its comment.
  const [before, after] = [source.text[start - 1] === ' ', source.text[end] === '#'];
  return insertion(start, `${before ? '' : ' '}${text}${after ? ' ' : ''}`);
}

/** Adds a key to a mapping: after its last entry that is a plain line, or else in front. */
function added(map: YAMLMap, keys: Path, value: string, source: Source): Change | undefined {
  if (keys.some((key) => typeof key !== 'string' || !/^[\w.-]+$/.test(key))) return undefined;
  const { text } = source;
  const [first] = map.items;
  const names = keys.map((key) =>
    source.isJson || isQuoted(first?.key) ? `"${String(key)}"` : String(key),
  );
  const entryAt = (start: number, before: string, after: string): Change => ({
    ...insertion(start, `"${value}"`),
    entry: { keys: names, before, after },
  });
  if (!first) return entryAt(spanOf(map, source)[0] + 1, '', '');
  const last = map.items.findLast(
    ({ value }) => isScalar(value) && !value.type?.startsWith('BLOCK'),
  );
  const [keyStart] = spanOf((last ?? first).key, source);
  const separator = map.flow ? ', ' : indentAt(text, keyStart);
  if (!last) return entryAt(keyStart, '', separator);
  const [, end] = spanOf(last.value, source);
  return entryAt(map.flow ? end : end + text.slice(end).search(/\r?\n|$/), separator, '');
}

/** Adds one of Argo CD's `parameters` in front of another. */
function addedParameter({ node, parent, source }: Location, name: string, value: string): Change {
  const [start] = spanOf(node, source);
  const item = source.isJson
    ? `{"name": "${name}", "value": "${value}"}`
    : `{name: ${name}, value: "${value}"}`;
  if (isSeq(parent) && parent.flow) return insertion(start, `${item}, `);
  const dash = source.text.lastIndexOf('-', start);
  return insertion(dash, `- ${item}${indentAt(source.text, dash)}`);
}

function removed({ node, parent, source }: Location): Change | undefined {
  if (!isMap(parent)) return undefined;
  const index = parent.items.findIndex(({ value }) => value === node);
  const [before, own, after] = [-1, 0, 1].map((step) => parent.items[index + step]);
  if (!own) return undefined;
  const [[start], [, end]] = [spanOf(own.key, source), spanOf(node, source)];
  if (!before) return after && { start, end: spanOf(after.key, source)[0], text: '' };
  const lineEnd = source.text.lastIndexOf(lineEndOf(source.text), start);
  return { start: parent.flow ? spanOf(before.value, source)[1] : lineEnd, end, text: '' };
}

function changeFor(spot: Spot, whole: Source): Change | undefined {
  const location = locate(whole, spot.path);
  const { node, rest, source } = location;
  if (rest.length > 0)
    return isMap(node) && spot.form !== 'suffix'
      ? added(node, rest, valueOf(spot), source)
      : undefined;
  if (spot.parameter) return addedParameter(location, spot.parameter, valueOf(spot));
  if (spot.form === 'remove') return removed(location);
  if (!isScalar(node)) return undefined;
  if (spot.form === 'suffix') return appended(node, spot, source);
  return node.type?.startsWith('BLOCK') ? undefined : replaced(node, valueOf(spot), source);
}

/** Undefined where the text is written in a way that cannot be edited in place. */
export function wayTo(spot: Spot, source: Source, isPart: boolean): Way | undefined {
  const change = changeFor(spot, source);
  const clearing = spot.clears && changeFor(spot.clears, source);
  if (!change || (spot.clears && !clearing)) return undefined;
  const { node } = locate(source, spot.path);
  // Whatever else uses the anchor of a tag wants a version.
  const isShared = isPart && isScalar(node) && node.anchor !== undefined;
  return {
    changes: clearing ? [change, clearing] : [change],
    isHex: spot.form === 'hex',
    isSafe: spot.isSafe && !isShared,
    isNewField: spot.isNewField,
    moves: clearing !== undefined,
  };
}

export function withTag({ changes: [first, ...rest], ...way }: Way, tag: string): Way {
  return { ...way, changes: [{ ...first, text: first.text.replace(pendingTag, tag) }, ...rest] };
}

export function changesOf({ way, digest }: Edit): Change[] {
  const value = way.isHex ? digest.slice(digest.indexOf(':') + 1) : digest;
  return way.changes.map((one) => ({ ...one, text: one.text.replace(pendingDigest, value) }));
}

export const edited = (text: string, edits: Edit[]): string =>
  changed(text, edits.flatMap(changesOf));
