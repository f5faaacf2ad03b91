import pRetry from 'p-retry';
import * as z from 'zod';
import { installNamespace } from '../../../../../events/names.ts';
import { settings } from '../../../../../events/settings.ts';
import { withContents, type Copy } from '../../../../../functions/shared/copies/copy.ts';
import type { Saved } from '../../../../../functions/shared/copies/entry.ts';
import {
  earliestRevision,
  isAlive,
  momentBeforeDelete,
  momentOf,
  type Lifetime,
  type Moment,
} from '../../../../../functions/shared/copies/history.ts';
import { discoverKinds, type Served } from '../../../../../functions/shared/kubernetes/served.ts';
import {
  readPast,
  readPresent,
  type ReadOptions,
} from '../../../../../functions/shared/copies/read.ts';
import {
  listParts,
  load,
  shelfOf,
  type Header,
  type Shelf,
} from '../../../../../functions/shared/copies/store.ts';
import type { Cluster } from '../../../../../functions/shared/kubernetes/cluster.ts';
import { isKnown, unlessForbidden } from '../../../../../functions/shared/kubernetes/known.ts';
import { describe, type KubeObject } from '../../../../../functions/shared/kubernetes/objects.ts';
import { defineRecord, valueOf } from '../../../../../functions/shared/kubernetes/records.ts';
import { RestoreError } from '../choose.ts';

// All that is known of a namespace's past: its stored copies, brought up to date from the API
// server's history. It is read before anything else is done, for that history lasts only minutes.

/** On a Namespace that a restore has made. */
export const restoredFrom = defineRecord(
  'restored-from',
  z.object({ version: z.literal(1), uid: z.string(), unfinished: z.literal(true).optional() }),
);

export interface Source {
  name: string;
  served: Served;
  /** Of the namespace that has the name now: its objects, and those that were deleted in it. */
  own?: Copy;
  /** All its objects, also those that no copy would keep. */
  living: Saved[];
  hasStoredCopy: boolean;
  /** Of a deleted namespace of that name. */
  former?: Copy;
  /** `own` is of a namespace that a restore has made of `former`, and may have left unfinished. */
  descent?: 'finished' | 'unfinished';
  /** The other deleted namespaces of that name. */
  others: Header[];
  /** What could not be looked at. */
  notes: string[];
}

interface Reading {
  cluster: Cluster;
  name: string;
  served: Served;
  shelf: Shelf;
  now: Moment;
}

class CopyChanged extends RestoreError {
  constructor({ name }: Reading) {
    super(`The copy of ${name} keeps changing while it is read. Try again.`);
  }
}

async function storedCopy(reading: Reading, uid: string): Promise<Copy | undefined> {
  const current = reading.shelf.byUid.get(uid)?.current;
  const copy = current && (await load(reading.cluster, current));
  if (current && !copy) throw new CopyChanged(reading);
  return copy;
}

function termsFor(
  { cluster, served }: Reading,
  earlier: Copy | undefined,
): ReadOptions & { undoWindow: number } {
  const undoWindow = earlier?.summary.undoWindow ?? settings['undo-window'].default;
  return {
    served,
    at: cluster.now().toISOString(),
    undoWindow,
    // All of the history: a copy's revision may be past a delete that nobody has searched for.
    deletedSince: 1,
    copiedAt: earlier?.summary.revision,
  };
}

async function readOwn(
  reading: Reading,
  moment: Lifetime,
): Promise<Pick<Source, 'own' | 'living'>> {
  const earlier = await storedCopy(reading, moment.namespace.metadata.uid);
  const terms = termsFor(reading, earlier);
  const contents = await readPresent(reading.cluster, moment, terms);
  if (!contents) throw new CopyChanged(reading);
  const living = contents.entries.flatMap(({ object, deletedAt }) => (deletedAt ? [] : object));
  return { own: withContents(earlier, contents, terms), living };
}

/** A living namespace that is older than the API server's history has no forerunner in it. */
async function mayBeInHistory({ cluster, name, now }: Reading): Promise<boolean> {
  if (!isAlive(now)) return true;
  const { uid } = now.namespace.metadata;
  const until = now.revision;
  const oldest = await earliestRevision(cluster, name, { until });
  return (await earliestRevision(cluster, name, { since: oldest, until, uid })) > oldest;
}

async function fromHistory(reading: Reading, moment: Lifetime): Promise<Copy | undefined> {
  const earlier = await storedCopy(reading, moment.namespace.metadata.uid);
  if (earlier?.summary.isExact) return earlier;
  const terms = termsFor(reading, earlier);
  const contents = await readPast(reading.cluster, moment, terms);
  const copy = contents && withContents(earlier, contents, terms);
  return copy ? { ...copy, summary: { ...copy.summary, isExact: true } } : earlier;
}

async function readFormer(
  reading: Reading,
  headers: Header[],
  isWanted: (uid: string) => boolean,
): Promise<Copy | undefined> {
  const { cluster, name, now } = reading;
  const latest = headers.find(({ uid }) => isWanted(uid));
  const search = { isWanted, since: latest?.revision, isThorough: !latest };
  const moment = (await mayBeInHistory(reading))
    ? await momentBeforeDelete(cluster, name, now, search)
    : undefined;
  return moment ? fromHistory(reading, moment) : latest && storedCopy(reading, latest.uid);
}

async function readShelf(
  cluster: Cluster,
  name: string,
): Promise<{ shelf: Shelf; notes: string[] }> {
  const parts = await unlessForbidden(listParts(cluster, name));
  const shelf = shelfOf(isKnown(parts) ? parts : []);
  const [unreadable] = shelf.unreadable;
  if (unreadable)
    throw new RestoreError(
      `${describe(unreadable)} holds a copy of ${name} that this version cannot read. Upgrade kubetender.`,
    );
  const note = `You may not list the Secrets in ${installNamespace}, so no stored copy was looked at.`;
  return { shelf, notes: isKnown(parts) ? [] : [note] };
}

function descentOf(live: KubeObject | undefined, former: Copy | undefined): Source['descent'] {
  const record = live && valueOf(restoredFrom.read(live));
  if (!record || record.uid !== former?.summary.uid) return undefined;
  return record.unfinished ? 'unfinished' : 'finished';
}

async function readOnce(cluster: Cluster, name: string, uids: string[]): Promise<Source> {
  const [served, { shelf, notes }] = await Promise.all([
    discoverKinds(cluster),
    readShelf(cluster, name),
  ]);
  const now = await momentOf(cluster, name);
  const reading = { cluster, name, served, shelf, now };
  const live = isAlive(now) ? now.namespace : undefined;
  const isFormer = (uid: string): boolean => uid !== live?.metadata.uid;
  const headers = [...shelf.byUid]
    .flatMap(([uid, { current }]) => (current && isFormer(uid) ? current.header : []))
    .sort(
      (one, other) => other.createdAt.localeCompare(one.createdAt) || other.revision - one.revision,
    );
  const chosen =
    headers.find(({ uid }) => uids.includes(uid))?.uid ??
    (live && valueOf(restoredFrom.read(live))?.uid);
  const former = await readFormer(reading, headers, chosen ? (uid) => uid === chosen : isFormer);
  const { own, living } = isAlive(now) ? await readOwn(reading, now) : { living: [] };
  return {
    ...{ name, served, own, living, former, notes },
    hasStoredCopy: shelf.byUid.has(own?.summary.uid ?? ''),
    descent: descentOf(live, former),
    others: headers.filter(({ uid }) => uid !== former?.summary.uid),
  };
}

/** `uids` may choose among several deleted namespaces of the name. */
export function readSource(cluster: Cluster, name: string, uids: string[]): Promise<Source> {
  return pRetry(() => readOnce(cluster, name, uids), {
    retries: 4,
    minTimeout: 0,
    shouldRetry: ({ error }) => error instanceof CopyChanged,
  });
}
