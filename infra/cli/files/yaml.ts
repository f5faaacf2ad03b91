import {
  Composer,
  isAlias,
  isCollection,
  isMap,
  isNode,
  isPair,
  isScalar,
  isSeq,
  Lexer,
  LineCounter,
  Parser,
  visit,
  type CST,
  type Document,
} from 'yaml';
import { messageOf } from '../../../functions/shared/kubernetes/errors.ts';
import { inputError } from './input-error.ts';
import { inMebibytes, limits } from './limits.ts';
import { refuseMangled, spaceHint } from './mangled.ts';
import type { Parsed, Path } from './parsed.ts';

type Refuse = (offset: number, problem: string) => never;

const misplacedSpace = /^-?\u00a0|:\u00a0|\u00a0$/;
const tooDeep = `is nested more than ${limits.depth} deep`;
const tooMany = `this YAML document has more than ${limits.yamlTokens} keys, values and signs. Use JSON, or split it`;
export const templateHint = 'is a template, not YAML. Render it first, as `helm template` does';

/** Drives the parser by hand, so that a limit is noticed as soon as it is passed. */
function* tokensOf(text: string, refuse: Refuse): Generator<CST.Token> {
  const parser = new Parser();
  let [start, tokens] = [0, 0];
  for (const lexeme of new Lexer().lex(text)) {
    // Spaces, line ends and the lexer's own markers take little memory.
    tokens += lexeme.charAt(0) > ' ' ? 1 : 0.2;
    for (const token of parser.next(lexeme)) {
      [start, tokens] = [parser.offset, 0];
      yield token;
    }
    if (parser.stack.length > limits.depth) refuse(parser.offset, tooDeep);
    if (tokens > limits.yamlTokens) refuse(start, tooMany);
    if (parser.offset - start > limits.yamlDocumentBytes) {
      const limit = inMebibytes(limits.yamlDocumentBytes);
      refuse(start, `this YAML document is larger than ${limit}. Use JSON, or split it`);
    }
  }
  yield* parser.end();
}

/** Works out what the aliases stand for without expanding them. */
function checkAliases(document: Document, refuse: Refuse): void {
  const anchors = new Map<string, { size: number; depth: number }>();
  let aliases = 0;
  let aliased = 0;

  function measure(node: unknown): { size: number; depth: number } {
    const offset = (isNode(node) ? node.range?.[0] : undefined) ?? 0;
    if (isAlias(node)) {
      const target = anchors.get(node.source);
      if (!target) refuse(offset, `the alias *${node.source} names no earlier, finished anchor`);
      aliased += target.size;
      if (++aliases > limits.aliases) refuse(offset, `has more than ${limits.aliases} aliases`);
      if (aliased > limits.aliasedValues)
        refuse(offset, `its aliases expand to more than ${limits.aliasedValues} values`);
      return target;
    }
    const anchor = isNode(node) ? node.anchor : undefined;
    if (anchor) anchors.delete(anchor);
    const total = { size: 1, depth: 0 };
    for (const item of isCollection(node) ? node.items : []) {
      // `{{ .Values.name }}` is valid YAML: a mapping whose key is a mapping.
      if (isPair(item) && isMap(item.key)) refuse(offset, templateHint);
      for (const { size, depth } of (isPair(item) ? [item.key, item.value] : [item]).map(measure)) {
        total.size += size;
        total.depth = Math.max(total.depth, depth + 1);
      }
    }
    if (total.depth > limits.depth) refuse(offset, tooDeep);
    if (anchor) anchors.set(anchor, total);
    return total;
  }
  measure(document.contents);
}

/** YAML takes a no-break space for a letter, so an indented key would silently become another. */
function checkSpaces(document: Document, refuse: Refuse): void {
  visit(document, {
    Scalar(_, { type, source = '', range }) {
      if (type === 'PLAIN' && misplacedSpace.test(source)) refuse(range?.[0] ?? 0, spaceHint);
    },
  });
}

function offsetOf(document: Document, path: Path): number {
  let node: unknown = document.contents;
  for (const key of path) {
    // Of two equal keys the last counts, where `getIn` takes the first.
    const inner: unknown = isMap(node)
      ? node.items.findLast((pair) => isScalar(pair.key) && pair.key.value === key)?.value
      : isSeq(node) && node.items[Number(key)];
    if (!isNode(inner)) break;
    node = inner;
  }
  return (isNode(node) ? node.range?.[0] : undefined) ?? 0;
}

/** Turns each unwanted document into an empty one of its length, which costs the parser nothing. */
function onlyWanted(text: string, isWanted: (document: string) => boolean): string {
  // A directive belongs to the document after it.
  if (/^%/m.test(text)) return text;
  return text
    .split(/(?=^---\s)/m)
    .map((part) =>
      isWanted(part) || part.length < 6 ? part : `--- ${'#'.repeat(part.length - 5)}\n`,
    )
    .join('');
}

function linesOf(text: string): LineCounter {
  const lines = new LineCounter();
  let start = 0;
  do lines.addNewLine(start);
  while ((start = text.indexOf('\n', start) + 1) > 0);
  return lines;
}

/**
 * The documents of a YAML text, within the limits, without the empty ones. The ranges of their
 * nodes are offsets into `text`. As for kubectl, `<<` merges and the last of two equal keys wins.
 */
export function* parseYaml(
  text: string,
  file: string,
  isWanted?: (document: string) => boolean,
): Generator<Parsed & { document: Document }> {
  refuseMangled(text, file);
  const lines = linesOf(text);
  const refuse: Refuse = (offset, problem) => {
    throw inputError(file, lines.linePos(offset).line, problem);
  };
  const composer = new Composer({ merge: true, uniqueKeys: false, logLevel: 'error' });
  const source = isWanted ? onlyWanted(text, isWanted) : text;
  for (const document of composer.compose(tokensOf(source, refuse))) {
    const [error] = document.errors;
    if (error) {
      const [start, , end] = document.range;
      const space = /^[ -]*\u00a0|:\u00a0/m.exec(text.slice(start, end));
      if (space) refuse(start + space.index, spaceHint);
      const template = /^[^#"'\n]{0,200}\{\{/m.exec(text.slice(start, end));
      if (template) refuse(start + template.index, templateHint);
      refuse(error.pos[0], error.message);
    }
    if (isScalar(document.contents) && document.contents.value === null) continue;
    checkAliases(document, refuse);
    if (text.includes('\u00a0')) checkSpaces(document, refuse);
    let value: unknown;
    try {
      value = document.toJS({ maxAliasCount: -1 });
    } catch (cause) {
      refuse(offsetOf(document, []), messageOf(cause));
    }
    yield { document, value, lineOf: (path) => lines.linePos(offsetOf(document, path)).line };
  }
}
