/** `start` to `end` of a file becomes `text`. */
export interface Change {
  start: number;
  end: number;
  text: string;
  /** The new keys that `text` is the value of, outermost first, and what goes before and after them. */
  entry?: { keys: string[]; before: string; after: string };
}

type Entry = [keys: string[], value: string];

function written(entries: Entry[]): string {
  return [...new Set(entries.map(([[key]]) => key))]
    .map((key = '') => {
      const inner = entries
        .filter(([[first]]) => first === key)
        .map(([keys, value]): Entry => [keys.slice(1), value]);
      return `${key}: ${inner.find(([keys]) => keys.length === 0)?.[1] ?? `{${written(inner)}}`}`;
    })
    .join(', ');
}

/** Makes the changes, and touches no other byte. Aliases of one anchor give the same change. */
export function changed(text: string, changes: Change[]): string {
  // New entries under the same new key become one mapping, or the last would hide the others.
  const groups = new Map<string, [Change, Entry[]]>();
  for (const change of changes) {
    const key = [change.start, change.end, change.entry?.keys[0] ?? change.text].join();
    groups.set(key, [
      change,
      [...(groups.get(key)?.[1] ?? []), [change.entry?.keys ?? [], change.text]],
    ]);
  }
  const ordered = [...groups.values()].sort(([a], [b]) => a.start - b.start || a.end - b.end);
  let [result, from] = ['', 0];
  for (const [{ start, end, entry, text: own }, entries] of ordered) {
    result +=
      text.slice(from, start) + (entry ? entry.before + written(entries) + entry.after : own);
    from = end;
  }
  return result + text.slice(from);
}
