import * as z from 'zod';
import { entryOf, savedSchema, type Entry } from './entry.ts';
import { withoutOldRevisions } from './helm.ts';
import { isAmong } from '../kubernetes/served.ts';
import type { Contents, Listed } from './read.ts';
import { openRoom } from './room.ts';

// The copy of one namespace. Namespaces and objects are told apart by UID, never by name.

/** What is known of a copy without reading its objects. */
export const summarySchema = z.object({
  version: z.literal(1),
  namespace: z.string(),
  uid: z.string(),
  /** Of the namespace. */
  createdAt: z.string(),
  /** When its objects were read, and at which revision. */
  readAt: z.iso.datetime(),
  revision: z.number(),
  /** Of the living objects. A copy that holds only deleted ones has none. */
  fingerprint: z.string().optional(),
  /** Milliseconds. */
  undoWindow: z.number().min(0),
  /** No window runs. Afterwards each counts from `resumedAt` at the earliest. */
  isStopped: z.literal(true).optional(),
  resumedAt: z.iso.datetime().optional(),
  /** When the namespace was found deleted. */
  deletedAt: z.iso.datetime().optional(),
  /** The times at which a restore swapped out the values of Secrets. */
  swaps: z.array(z.string()).optional(),
  /** It was brought up to the moment before its namespace's delete. */
  isExact: z.literal(true).optional(),
  /** The setting has vanished, and living objects are copied until then. */
  endsAt: z.iso.datetime().optional(),
  /** The kinds that could not be listed, and those of which not all fitted. */
  unread: z.array(z.string()),
  omitted: z.array(z.string()),
});

/** The first line of a stored copy. Each further one is an entry. */
export const headSchema = z.object({
  namespace: savedSchema,
  /** The UIDs of Secrets that a restore has swapped out. They come back only by their UID. */
  setAside: z.array(z.string()),
});

export type Summary = z.infer<typeof summarySchema>;
export type Copy = z.infer<typeof headSchema> & { summary: Summary; entries: Entry[] };

/** An object that is not among the living. Of a kind that was not read, nothing has gone. */
function goneSince(entry: Entry, found: Entry | undefined, contents: Contents, at: string): Entry {
  if (!found && isAmong(contents.unread, entry.object)) return entry;
  const { deletedAt = at } = entry;
  if (found?.isTerminating) return { ...found, deletedAt };
  const { isTerminating, ...last } = found ?? entry;
  return { ...last, deletedAt: entry.isTerminating ? at : deletedAt };
}

/** An object that has gone stays, as it was last seen: by the copy or in the history. */
function mergedEntries(earlier: Copy | undefined, contents: Contents, at: string): Entry[] {
  const entries = new Map(contents.entries.map((entry) => [entry.object.metadata.uid, entry]));
  for (const entry of earlier?.entries ?? []) {
    const { uid } = entry.object.metadata;
    if (contents.present.has(uid)) continue;
    const isOlder = (contents.lastFound.get(uid) ?? Infinity) < (earlier?.summary.revision ?? 0);
    entries.set(uid, goneSince(entry, isOlder ? undefined : entries.get(uid), contents, at));
  }
  return [...entries.values()];
}

/** Whether an object that lived at the last read has gone. */
export function hasLost(earlier: Copy | undefined, { present, unread }: Listed): boolean {
  return (earlier?.entries ?? []).some(
    ({ object, deletedAt }) =>
      !deletedAt && !present.has(object.metadata.uid) && !isAmong(unread, object),
  );
}

/** The living first, then the deleted from the latest on: what does not fit is taken from the end. */
function inOrder(entries: Entry[]): Entry[] {
  const ageOf = ({ deletedAt }: Entry): number => (deletedAt ? 1 / Date.parse(deletedAt) : 0);
  return entries.sort(
    (one, other) =>
      ageOf(one) - ageOf(other) || (one.object.metadata.uid < other.object.metadata.uid ? -1 : 1),
  );
}

/** The copy after a read of its namespace. */
export function withContents(
  earlier: Copy | undefined,
  contents: Contents,
  { at, undoWindow, room: limit = Infinity }: { at: string; undoWindow: number; room?: number },
): Copy {
  const { name, uid, creationTimestamp = '' } = contents.namespace.metadata;
  const room = openRoom(limit);
  const merged = mergedEntries(earlier, contents, at);
  for (const entry of inOrder(withoutOldRevisions(merged))) room.add(entry);
  return {
    summary: {
      version: 1,
      namespace: name,
      uid,
      createdAt: creationTimestamp,
      readAt: at,
      revision: contents.revision,
      fingerprint: contents.fingerprint,
      undoWindow,
      swaps: earlier?.summary.swaps,
      unread: contents.unread,
      omitted: [...new Set([...contents.omitted, ...room.omitted])].sort(),
    },
    namespace: entryOf(contents.namespace).object,
    entries: inOrder(room.entries()),
    // The swap of one that is still there was cut short.
    setAside: (earlier?.setAside ?? []).filter((one) => !contents.present.has(one)),
  };
}

/** What stays once a namespace no longer asks for a copy. */
export function onlyDeleted(copy: Copy): Copy {
  return {
    ...copy,
    summary: {
      ...copy.summary,
      fingerprint: undefined,
      endsAt: undefined,
      unread: [],
      omitted: [],
    },
    // No later read would find one gone.
    entries: copy.entries.flatMap(({ isTerminating, ...entry }) => (entry.deletedAt ? entry : [])),
  };
}
