import pMap from 'p-map';
import type { ObjectChanged, WorkEvent } from '../../../events/bus.ts';
import { apartKind, worksIn, type Chore, type Key } from '../chores/chore.ts';
import { UnreachableError } from '../kubernetes/errors.ts';
import { groupBy } from '../kubernetes/group-by.ts';
import { describe, namespaceOf, namespaceRef } from '../kubernetes/objects.ts';
import type { Reader } from '../kubernetes/reader.ts';
import { snapshotOf } from '../kubernetes/snapshot.ts';
import { keyOfParts } from '../storage/locate.ts';
import { discover } from './discover.ts';
import { isPartKey, type Outcome } from './run.ts';
import { runChore } from './runner.ts';
import type { Session } from './session.ts';

export interface Message {
  id: string;
  event: WorkEvent;
  /** When the event arose. */
  time?: Date;
}

/** One key, and all the messages of a batch that led to it. */
export interface Job {
  key: Key;
  messages: Message[];
  snapshot?: Reader;
}

export type Result = { job: Job } & ({ outcome: Outcome } | { error: unknown });

const keysAtOnce = 4;

/** Below this many keys, reading each is cheaper than listing their namespace. */
const snapshotFrom = 3;

/** The namespace whose work an event is. That of a volume is its claim's, if the event tells it. */
function namespaceOfEvent({ detail }: WorkEvent): string {
  if ('objects' in detail) return detail.objects[0] ? namespaceOf(detail.objects[0]) : '';
  return (
    namespaceOf({ ...detail.object, name: detail.object.name ?? '' }) ||
    (detail.claims?.[0]?.namespace ?? '')
  );
}

async function locate(
  chore: Chore,
  namespace: string,
  changes: ObjectChanged[],
  { cluster, config }: Session,
): Promise<Key[]> {
  if (!worksIn(namespace, chore)) return [];
  if (chore.locate) return chore.locate(changes, cluster);
  if (namespace === '') return [];
  const named = changes.flatMap(({ object: { name, ...object } }) =>
    name && object.kind !== 'Namespace' ? { ...object, name } : [],
  );
  const pieces =
    named.length < changes.length ? await discover([chore], cluster, config, namespace) : [];
  return [...pieces.flatMap(({ keys }) => keys), ...named];
}

/**
 * Jobs for keys of one namespace, which share a snapshot if they are many. A key that is a whole
 * namespace gets one in a sweep, to share with the other namespaces what was read since `sweptAt`.
 */
export function jobsFor(chore: Chore, keys: Key[], session: Session, sweptAt?: Date): Job[] {
  const isWide = chore.scope === 'namespace';
  const snapshot = snapshotOf(session.cluster, sweptAt ?? new Date(), sweptAt !== undefined);
  const isWorthIt = (key: Key): boolean =>
    isWide ? !!sweptAt && ['Namespace', apartKind].includes(key.kind) : keys.length >= snapshotFrom;
  return keys.map((key) => ({
    key,
    messages: [],
    snapshot: isWorthIt(key) ? snapshot : undefined,
  }));
}

function distinctKeys(keys: Key[]): Key[] {
  return [...new Map(keys.map((key) => [describe(key), key])).values()];
}

/** One job for jobs of the same key, or for the claims and volumes of one namespace. */
function merge(chore: Chore, [first, ...others]: [Job, ...Job[]]): Job {
  if (others.length === 0) return first;
  const all = [first, ...others];
  const messages = [...new Set([...new Set(all.map((job) => job.messages))].flat())];
  if (chore.scope !== 'namespace') return { ...first, messages };
  // What was read for a sweep may be older than another message about the namespace.
  const whole = all.find(({ key }) => !isPartKey(chore, key));
  const parts = distinctKeys(all.map(({ key }) => key));
  return { key: whole?.key ?? keyOfParts(first.key.namespace, parts), messages };
}

/** Finds the keys of a batch, a namespace at a time. Messages whose keys cannot be found out are `failed`. */
export async function planJobs(
  chore: Chore,
  messages: Message[],
  session: Session,
): Promise<{ jobs: Job[]; failed: [Message, unknown][] }> {
  const jobs: Job[] = [];
  const failed: [Message, unknown][] = [];
  for (const message of messages) {
    const { event, time } = message;
    // A chore's message to itself has no time: it looks again because something is due.
    const swept =
      event['detail-type'] === 'Sweep Requested'
        ? jobsFor(chore, event.detail.objects, session, time)
        : [];
    for (const job of swept) jobs.push({ ...job, messages: [message] });
  }
  const changed = messages.filter(({ event }) => event['detail-type'] === 'Object Changed');
  for (const [namespace, some] of groupBy(changed, ({ event }) => namespaceOfEvent(event))) {
    const changes = some.flatMap(({ event }) =>
      event['detail-type'] === 'Object Changed' ? event.detail : [],
    );
    try {
      const [, unreachable] = failed.find(([, error]) => error instanceof UnreachableError) ?? [];
      if (unreachable instanceof UnreachableError) throw unreachable;
      const keys = distinctKeys(await locate(chore, namespace, changes, session));
      for (const job of jobsFor(chore, keys, session))
        jobs.push({ ...job, messages: messagesBehind(job.key, some, chore) });
    } catch (error) {
      for (const message of some) failed.push([message, error]);
    }
  }
  const byKey = groupBy(jobs, ({ key }) =>
    describe(isPartKey(chore, key) ? namespaceRef(key.namespace) : key),
  );
  return {
    jobs: [...byKey.values()].flatMap(([first, ...others]) =>
      first ? merge(chore, [first, ...others]) : [],
    ),
    failed,
  };
}

/** Those that are delivered again if the key fails: the ones that name it, or its whole namespace. */
function messagesBehind(key: Key, messages: Message[], chore: Chore): Message[] {
  if (chore.locate) return messages;
  return messages.filter(({ event: { detail } }) => {
    const { kind, name } = 'object' in detail ? detail.object : key;
    return !name || kind === 'Namespace' || (kind === key.kind && name === key.name);
  });
}

function editsNamespace({ event: { detail } }: Message): boolean {
  return 'verb' in detail && detail.object.kind === 'Namespace' && detail.verb !== 'delete';
}

function deletesAmong(messages: Message[]): ObjectChanged[] | undefined {
  const changes = messages.flatMap(({ event: { detail } }) => ('verb' in detail ? detail : []));
  if (changes.length === 0) return undefined;
  return changes.filter(({ deletedBy, verb }) => deletedBy ?? verb === 'delete');
}

/** Runs a few keys at a time. One that fails costs no other, unless the cluster is unreachable. */
export async function runJobs(
  chore: Chore,
  jobs: Job[],
  session: Session,
  startedAt = new Date(),
): Promise<Result[]> {
  let unreachable: UnreachableError | undefined;
  async function run(job: Job): Promise<Result> {
    if (unreachable) return { job, error: unreachable };
    const times = job.messages.map(({ time = startedAt }) => time.getTime());
    const askedAt = times.length > 0 ? new Date(Math.max(...times)) : startedAt;
    const isNamespaceEdit = times.length > 0 && job.messages.every(editsNamespace);
    const options = {
      askedAt,
      isNamespaceEdit,
      deletes: deletesAmong(job.messages),
      snapshot: job.snapshot,
    };
    // Lets a snapshot be freed once the last of its keys is done.
    job.snapshot = undefined;
    try {
      return { job, outcome: await runChore(chore, job.key, session, options) };
    } catch (error) {
      if (error instanceof UnreachableError) unreachable = error;
      return { job, error };
    }
  }
  return pMap(jobs, run, { concurrency: keysAtOnce });
}
