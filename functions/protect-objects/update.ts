import type { Context } from '../shared/chores/chore.ts';
import {
  hasLost,
  onlyDeleted,
  withContents,
  type Copy,
  type Summary,
} from '../shared/copies/copy.ts';
import { isAlive, momentBeforeDelete, type Lifetime } from '../shared/copies/history.ts';
import { discoverKinds } from '../shared/kubernetes/served.ts';
import { readPast, readPresent, type Listed, type ReadOptions } from '../shared/copies/read.ts';
import { roomFor } from '../shared/copies/room.ts';
import {
  listParts,
  load,
  partsToWrite,
  shelfOf,
  type Header,
  type Stored,
} from '../shared/copies/store.ts';
import type { Cluster } from '../shared/kubernetes/cluster.ts';
import type { Manifest } from '../shared/kubernetes/objects.ts';
import { expiredIn, headersOf, isClockStale, type Facts } from './read.ts';
import { termsOf } from './terms.ts';

// Brings the copy of one namespace up to date.

export type Update =
  | { is: 'unchanged' | 'ended' }
  /** The namespace or its copy changed while it was read. */
  | { is: 'overtaken' }
  | { is: 'changed'; parts: Manifest[]; objects: number };

interface Job {
  cluster: Cluster;
  facts: Facts;
  uid: string;
  stored?: Stored;
  /** Only the chore removes what has expired, or begins or ends a notice. A command may be about to restore. */
  expires: boolean;
  context: Context;
}

/** A run that goes on with its own generation must arrive at the same bytes. */
function timeOf({ stored, context }: Job): string {
  const begun = stored?.unfinished[0]?.header;
  return begun && isForThisRun(begun, context) ? begun.readAt : context.now.toISOString();
}

/** A namespace that never stops changing is read once for each event or sweep. */
function isForThisRun({ askedAt }: Header, context: Context): boolean {
  return askedAt !== undefined && askedAt === context.askedAt?.toISOString();
}

async function optionsFor(job: Job): Promise<ReadOptions> {
  const { cluster, uid, stored } = job;
  const own = stored?.current?.header;
  const others = headersOf(shelfOf(await listParts(cluster)))
    .filter((header) => header.uid !== uid)
    .reduce((sum, { size }) => sum + size, 0);
  return {
    served: await discoverKinds(cluster),
    at: timeOf(job),
    room: roomFor(own?.size ?? 0, others),
    deletedSince: own?.revision,
  };
}

/** A window that has been stopped starts afresh. */
function clockOf({ stored, facts, context }: Job): Pick<Summary, 'isStopped' | 'resumedAt'> {
  const [header, begun] = [stored?.current?.header, stored?.unfinished[0]?.header];
  if (facts.isStopped) return { isStopped: true, resumedAt: undefined };
  if (!header?.isStopped) return { isStopped: undefined, resumedAt: header?.resumedAt };
  const earlier = begun && isForThisRun(begun, context) ? begun.resumedAt : undefined;
  return { isStopped: undefined, resumedAt: earlier ?? context.now.toISOString() };
}

/** By the stored window, for only that has had the disks read. */
function expiredOf({ stored, facts, expires, context }: Job): (string | undefined)[] {
  const header = stored?.current?.header;
  return header && expires ? expiredIn(header, facts, context) : [];
}

function updateTo(copy: Copy, job: Job): Update {
  const { stored, context } = job;
  const summary = { ...copy.summary, ...clockOf(job) };
  const isLonger = summary.undoWindow > (stored?.current?.header.undoWindow ?? 0);
  const expired = new Set(isLonger ? [] : expiredOf(job));
  const entries = copy.entries.filter(
    ({ deletedAt, isTerminating }) => isTerminating ?? !expired.has(deletedAt),
  );
  if (entries.length === 0 && summary.fingerprint === undefined) return { is: 'ended' };
  const parts = partsToWrite({ ...copy, summary, entries }, stored, context.askedAt?.toISOString());
  return parts.length > 0 ? { is: 'changed', parts, objects: entries.length } : { is: 'unchanged' };
}

/** A copy that is loaded has just been replaced, or the namespace is being emptied. */
class Overtaken extends Error {}

/** Objects that are `present` have been read afresh, and would only take memory. */
async function loadEarlier(
  { cluster, stored }: Job,
  present?: Set<string>,
): Promise<Copy | undefined> {
  const copy = stored?.current && (await load(cluster, stored.current, present));
  if (stored?.current && !copy) throw new Overtaken();
  return copy;
}

/** The history is searched when a delete is heard of, or shows. */
async function readAlive(job: Job, moment: Lifetime, undoWindow: number): Promise<Copy> {
  const { overview, isNamespaceEdit } = job.context;
  const options = await optionsFor(job);
  let earlier: Copy | undefined;
  async function isWorthSearching(listed: Listed): Promise<boolean> {
    earlier = await loadEarlier(job, listed.present);
    return !(overview ?? isNamespaceEdit) || hasLost(earlier, listed);
  }
  const contents = await readPresent(job.cluster, moment, { ...options, isWorthSearching });
  if (!contents) throw new Overtaken();
  return withContents(earlier, contents, { ...options, undoWindow });
}

async function whileAlive(job: Job, moment: Lifetime): Promise<Update> {
  const { stored, facts, expires, context } = job;
  const header = stored?.current?.header;
  if (header && isForThisRun(header, context)) return { is: 'unchanged' };
  const isFrozen = facts.isStopped || !expires;
  const { copies, undoWindow, endsAt } = termsOf(moment.namespace, header, isFrozen, context);
  if (!copies && header?.fingerprint === undefined) {
    const earlier = await loadEarlier(job);
    if (!earlier) return { is: 'unchanged' };
    return updateTo({ ...earlier, summary: { ...earlier.summary, undoWindow } }, job);
  }
  // Copying ends with a last read, which tells what has been deleted from what lives.
  const copy = await readAlive(job, moment, undoWindow);
  const next = copies ? { ...copy, summary: { ...copy.summary, endsAt } } : onlyDeleted(copy);
  return updateTo(next, job);
}

/** The copy as of the moment before the delete or, if that cannot be read, as it is. */
async function lastCopy(job: Job, header: Header | undefined): Promise<Copy | undefined> {
  const { cluster, facts, uid, context } = job;
  const search = { isWanted: (one: string) => one === uid, since: header?.revision };
  const moment = await momentBeforeDelete(cluster, facts.name, facts.now, search);
  if (!moment) return loadEarlier(job);
  const { copies, undoWindow } = termsOf(moment.namespace, header, true, context);
  if (!copies) return loadEarlier(job).then((earlier) => earlier && onlyDeleted(earlier));
  const options = await optionsFor(job);
  const contents = await readPast(cluster, moment, options);
  if (!contents) return loadEarlier(job);
  const copy = withContents(await loadEarlier(job, contents.present), contents, {
    ...options,
    undoWindow,
  });
  return { ...copy, summary: { ...copy.summary, isExact: true } };
}

async function onceDeleted(job: Job): Promise<Update> {
  const { stored, facts } = job;
  const header = stored?.current?.header;
  if (header?.deletedAt) {
    const stale = isClockStale(header, facts) ? await loadEarlier(job) : undefined;
    if (stale) return updateTo(stale, job);
    return { is: expiredOf(job).length > 0 ? 'ended' : 'unchanged' };
  }
  const copy = await lastCopy(job, header);
  if (!copy) return { is: 'unchanged' };
  const summary = { ...copy.summary, deletedAt: timeOf(job), endsAt: undefined };
  return updateTo({ ...copy, summary }, job);
}

async function update(job: Job): Promise<Update> {
  const { now } = job.facts;
  try {
    return await (isAlive(now, job.uid) ? whileAlive(job, now) : onceDeleted(job));
  } catch (error) {
    if (!(error instanceof Overtaken)) throw error;
    return { is: 'overtaken' };
  }
}

let turn: Promise<unknown> = Promise.resolve();

/** One at a time in a process, for a large namespace takes much of a function's memory. */
export function updateCopy(job: Job): Promise<Update> {
  const result = turn.then(() => update(job));
  turn = result.then(
    () => undefined,
    () => undefined,
  );
  return result;
}
