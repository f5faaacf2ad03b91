import { parseReference } from '../../../../functions/shared/images/reference.ts';
import { at, type Path } from '../../files/parsed.ts';
import { textAt, unknownAt, walk, whole, type Found, type Subject } from './place.ts';

/** A reference with a registry and a tag, in any text. Shorter ones cannot be told from `redis:6379`. */
const spelledOut =
  /(?<![\w./:@-])[a-z\d-]{1,63}(?:\.[a-z\d-]{1,63}){1,8}(?::\d+)?\/[a-z\d._/-]{1,255}:\w[\w.-]{0,127}(?![\w.@/:-])/;
const imageLine = /^[ -]*"?image"?: *["']?[\w./:-]+["']?,?\s*$/m;

function looksLikeImage(text: string, key: string): boolean {
  if ((text.includes('/') && spelledOut.test(text)) || imageLine.test(text)) return true;
  if (!/image(?:_?(?:name|ref|reference))?$/i.test(key)) return false;
  if (/\$[{(]|^ENC\[/.test(text)) return true;
  return (
    !/\.(?:png|svg|jpe?g)$/i.test(text) &&
    parseReference(text).valid &&
    (key === 'image' || /[:/]/.test(text))
  );
}

/** What looks like an image where no place expects one. It is never sent to a registry or quoted. */
export function lookalikes({ value, type, file }: Subject, known: Found[]): Found[] {
  if (type === 'Secret.' || /(?:Chart\.yaml|values\.schema\.json)$/.test(file)) return [];
  const claimed = new Set(
    known.flatMap(({ path, parts = [] }) => [path, ...parts]).map((path) => path.join('\n')),
  );
  const isClaimed = (path: Path): boolean => {
    const own = path.join('\n');
    // What is found in an inline patch has a path that goes on into its text.
    return claimed.has(own) || [...claimed].some((one) => one.startsWith(`${own}\n`));
  };
  const found: Found[] = [];
  walk(value, (inner, path) => {
    const key = String(path.at(-1));
    if (type && (key === 'metadata' || path[0] === 'status')) return false;
    const isInParts = /image$/i.test(key) && (textAt(inner, 'tag') ?? textAt(inner, 'repository'));
    const name = key === 'value' ? (textAt(at(value, path.slice(0, -1)), 'name') ?? key) : key;
    if (!isInParts && !(typeof inner === 'string' && looksLikeImage(inner, name))) return true;
    if (isClaimed(path)) return true;
    const reference = parseReference(typeof inner === 'string' ? inner : '');
    if (reference.valid && reference.digest) found.push(whole(path, String(inner)));
    else
      found.push(unknownAt(path, 'looks like an image, in a place that kubetender does not know'));
    return false;
  });
  return found;
}
