import { JSONParser, TokenType, type ParsedElementInfo } from '@streamparser/json';
import { messageOf } from '../../../functions/shared/kubernetes/errors.ts';
import { UsageError } from '../errors.ts';
import { inputError } from './input-error.ts';
import { limits } from './limits.ts';
import { refuseMangled, spaceHint } from './mangled.ts';
import type { Parsed } from './parsed.ts';

export interface JsonStream {
  write(text: string): void;
  end(): void;
  /** The line that has been reached. */
  line(): number;
}

/** Parses one JSON value after another. `take` gets each object and array, inner ones first, and `takeScalar` the rest. */
export function jsonStream(
  file: string,
  take: (value: object, line: number, place: ParsedElementInfo) => void,
  takeScalar?: (line: number, place: ParsedElementInfo) => void,
): JsonStream {
  const parser = new JSONParser({ separator: '' });
  const openedAt: number[] = [];
  let line = 1;
  let hasOddSpace = false;
  parser.onToken = ({ token }) => {
    if (token !== TokenType.LEFT_BRACE && token !== TokenType.LEFT_BRACKET) return;
    if (openedAt.push(line) > limits.depth)
      throw inputError(file, line, `is nested more than ${limits.depth} deep`);
  };
  parser.onValue = (place) => {
    if (typeof place.value === 'object' && place.value !== null)
      take(place.value, openedAt.pop() ?? line, place);
    else if (place.stack.length === 0) throw inputError(file, line, 'expected a JSON object');
    else takeScalar?.(line, place);
  };
  parser.onError = (error) => {
    if (error instanceof UsageError) throw error;
    // What follows these words is the parser's inner state.
    const problem = messageOf(error).replace(/ (at chunk|at position|in state) .*/s, '');
    throw inputError(file, line, hasOddSpace ? spaceHint : `is not valid JSON: ${problem}`);
  };

  return {
    line: () => line,
    write(text) {
      for (let start = 0; start < text.length; line++) {
        const end = text.indexOf('\n', start) + 1;
        const piece = text.slice(start, end || undefined);
        hasOddSpace = /^ *\u00a0|":\u00a0/.test(piece);
        parser.write(piece);
        if (end === 0) return;
        start = end;
      }
    },
    end() {
      const [opened] = openedAt.slice(-1);
      if (opened)
        throw inputError(file, line, `ends before the bracket on line ${opened} is closed`);
      parser.end();
    },
  };
}

export function parseJson(text: string, file: string): Parsed[] {
  const documents: Parsed[] = [];
  const lines = new Map<unknown, number>();
  // Of the scalars only images have a line of their own, for a dump holds millions of others.
  const imageLines = new Map<unknown, number>();
  function take(value: object, line: number, { stack }: ParsedElementInfo): void {
    if (lines.set(value, line).size > limits.jsonCollections)
      throw inputError(
        file,
        line,
        `has more than ${limits.jsonCollections} objects and lists. Split it`,
      );
    if (stack.length > 0) return;
    documents.push({
      value,
      lineOf(path) {
        let nearest = value;
        for (const step of path) {
          const inner: unknown = Reflect.get(nearest, step);
          if (step === 'image' && imageLines.has(nearest)) return imageLines.get(nearest) ?? line;
          if (typeof inner !== 'object' || inner === null) break;
          nearest = inner;
        }
        return lines.get(nearest) ?? line;
      },
    });
  }
  const stream = jsonStream(file, take, (line, { key, parent }) => {
    if (key === 'image') imageLines.set(parent, line);
  });
  refuseMangled(text, file);
  stream.write(text);
  stream.end();
  return documents;
}
