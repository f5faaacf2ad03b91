import { isRecord } from './json.ts';

export type Operation =
  { op: 'add' | 'replace'; path: string; value: unknown } | { op: 'remove'; path: string };

/** The RFC 6902 patch from one JSON value to another. A list that changes length is replaced whole. */
export function jsonPatch(before: unknown, after: unknown, path = ''): Operation[] {
  if (before === after) return [];
  if (after === undefined) return [{ op: 'remove', path }];
  if (before === undefined) return [{ op: 'add', path, value: after }];
  if (Array.isArray(before) && Array.isArray(after) && before.length === after.length) {
    return before.flatMap((item, index) => jsonPatch(item, after[index], `${path}/${index}`));
  }
  if (!isRecord(before) || !isRecord(after)) return [{ op: 'replace', path, value: after }];
  const own = (record: Record<string, unknown>, key: string): unknown =>
    Object.hasOwn(record, key) ? record[key] : undefined;
  return Object.keys({ ...before, ...after }).flatMap((key) => {
    const [from, to] = [own(before, key), own(after, key)];
    if (from === to) return [];
    return jsonPatch(from, to, `${path}/${key.replaceAll('~', '~0').replaceAll('/', '~1')}`);
  });
}
