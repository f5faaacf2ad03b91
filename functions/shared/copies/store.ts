import { createHash } from 'node:crypto';
import { Readable } from 'node:stream';
import { createGunzip, gzipSync } from 'node:zlib';
import * as z from 'zod';
import { kinds } from '../../../events/kinds.ts';
import { installNamespace, settingPrefix, statePrefix } from '../../../events/names.ts';
import type { Cluster } from '../kubernetes/cluster.ts';
import { groupBy } from '../kubernetes/group-by.ts';
import { valueAt } from '../kubernetes/json.ts';
import type { KubeObject, LabelSelector, Manifest } from '../kubernetes/objects.ts';
import { readList } from '../kubernetes/paging.ts';
import { pathOf } from '../kubernetes/paths.ts';
import { defineRecord, valueOf } from '../kubernetes/records.ts';
import { headSchema, summarySchema, type Copy } from './copy.ts';
import { copyLabel, entrySchema, type Entry } from './entry.ts';
import { mebibyte } from './room.ts';

// A copy is gzipped JSON Lines, cut into immutable Secrets in the namespace `kubetender`. Each change is a
// new generation of them, which counts once all its parts exist. Only then is the one before deleted.

export const copyPrefix = 'copy-';
export const copyType = `${settingPrefix}copy`;

const generationLabel = `${statePrefix}copy-generation`;

/** A Secret holds a mebibyte, with its annotations well under etcd's limit. */
const partSize = 768 * 1024;

const headerSchema = summarySchema.extend({
  sequence: z.int().min(1),
  parts: z.int().min(1),
  /** Of the text. */
  hash: z.string(),
  size: z.number(),
  objects: z.number(),
  /** The distinct times at which its objects were found deleted. */
  deletions: z.array(z.iso.datetime()),
  /** For each of those: when the oldest of these objects was made. */
  births: z.array(z.string()).optional(),
  /** The time of the event or the sweep that it was read for. */
  askedAt: z.string().optional(),
});

export type Header = z.infer<typeof headerSchema>;

export const headerRecord = defineRecord('copy', headerSchema);

export interface Generation {
  header: Header;
  parts: KubeObject[];
}

/** All that is stored for one namespace's UID. */
export interface Stored {
  /** The latest that is whole. */
  current?: Generation;
  /** Later ones, which are being written or were cut short. The latest comes first. */
  unfinished: Generation[];
  superseded: KubeObject[];
}

export interface Shelf {
  byUid: Map<string, Stored>;
  /** Parts with a header that this version cannot read. */
  unreadable: KubeObject[];
}

/** Two writers may have shared the parts of one sequence number. Their headers then differ. */
function isWhole({ header, parts }: Generation): boolean {
  const texts = parts.map(({ metadata }) => metadata.annotations?.[headerRecord.annotation]);
  return parts.length === header.parts && new Set(texts).size === 1;
}

function storedOf(generations: Generation[]): Stored {
  const latestFirst = generations.sort((one, other) => other.header.sequence - one.header.sequence);
  const at = latestFirst.findIndex(isWhole);
  if (at < 0) return { unfinished: latestFirst, superseded: [] };
  return {
    current: latestFirst[at],
    unfinished: latestFirst.slice(0, at),
    superseded: latestFirst.slice(at + 1).flatMap(({ parts }) => parts),
  };
}

export function shelfOf(parts: KubeObject[]): Shelf {
  const byGeneration = groupBy(parts, ({ metadata }) => metadata.labels?.[generationLabel]);
  const generations: Generation[] = [];
  const unreadable: KubeObject[] = [];
  for (const some of byGeneration.values()) {
    const header = some[0] && valueOf(headerRecord.read(some[0]));
    if (header) generations.push({ header, parts: some });
    else unreadable.push(...some);
  }
  const byUid = [...groupBy(generations, ({ header }) => header.uid)];
  return { byUid: new Map(byUid.map(([uid, some]) => [uid, storedOf(some)])), unreadable };
}

/** The metadata of the Secrets that hold the copies of one namespace, or of all. */
export function listParts(cluster: Cluster, namespace?: string): Promise<KubeObject[]> {
  const labels: LabelSelector = namespace
    ? { matchLabels: { [copyLabel]: namespace } }
    : { matchExpressions: [{ key: copyLabel, operator: 'Exists' }] };
  return cluster.listMetadata('Secret', { namespace: installNamespace, labels, lean: true });
}

export function partsOf({ current, unfinished, superseded }: Stored): KubeObject[] {
  return [...superseded, ...[...unfinished, current].flatMap((one) => one?.parts ?? [])];
}

const generationOf = ({ uid, sequence }: Header): string => `${uid}-${sequence}`;

function nameOf(header: Header, index: number): string {
  return `${copyPrefix}${header.namespace}-${generationOf(header)}-${index}`;
}

export class DamagedCopy extends Error {
  override name = 'DamagedCopy';
}

/** It throws at the end if the text has another hash. */
async function* linesOf(pieces: Buffer[], expected: string): AsyncGenerator {
  const hash = createHash('sha256');
  let rest = '';
  for await (const chunk of Readable.from(pieces).pipe(createGunzip()).setEncoding('utf8')) {
    const [first = '', ...others] = String(chunk).split('\n');
    const lines = [rest + first, ...others];
    rest = lines.pop() ?? '';
    hash.update(String(chunk));
    for (const line of lines) yield JSON.parse(line);
  }
  if (hash.digest('hex') !== expected) throw new Error('Another hash');
}

/** `except` has UIDs to skip. It never says what it found, which may be a password. */
export async function unpack(
  header: Header,
  data: Map<string, Buffer>,
  except?: Set<string>,
): Promise<Copy> {
  try {
    const pieces = Array.from(
      { length: header.parts },
      (_, index) => data.get(nameOf(header, index)) ?? Buffer.of(),
    );
    const lines = linesOf(pieces, header.hash);
    const head = headSchema.parse((await lines.next()).value);
    const copy: Copy = { ...head, entries: [], summary: summarySchema.parse(header) };
    for await (const line of lines) {
      const entry = entrySchema.parse(line);
      if (!except?.has(entry.object.metadata.uid)) copy.entries.push(entry);
    }
    return copy;
  } catch {
    throw new DamagedCopy(
      `The copy of the namespace ${header.namespace} in Secret ${installNamespace}/${nameOf(header, 0)} is damaged`,
    );
  }
}

/** Undefined if a later generation has replaced it meanwhile. */
export async function load(
  cluster: Cluster,
  { header }: Generation,
  except?: Set<string>,
): Promise<Copy | undefined> {
  const data = await readList((request) => cluster.request(request), {
    path: pathOf(kinds.Secret, installNamespace),
    apiVersion: 'v1',
    labels: { matchLabels: { [generationLabel]: generationOf(header) } },
    pageSize: 4,
    pick: (part) =>
      [part.metadata.name, Buffer.from(String(valueAt(part, 'data', 'part')), 'base64')] as const,
  });
  return data.length < header.parts ? undefined : unpack(header, new Map(data), except);
}

/** Compresses a mebibyte at a time, so that the text is never held whole. gunzip joins the members. */
function pack({ namespace, setAside, entries }: Copy): {
  packed: Buffer;
  hash: string;
  size: number;
} {
  const hash = createHash('sha256');
  const members: Buffer[] = [];
  let [pending, size] = ['', 0];
  for (const [index, line] of [{ namespace, setAside }, ...entries].entries()) {
    pending += `${JSON.stringify(line)}\n`;
    if (pending.length < mebibyte && index < entries.length) continue;
    const text = Buffer.from(pending);
    hash.update(text);
    members.push(gzipSync(text));
    [pending, size] = ['', size + text.length];
  }
  return { packed: Buffer.concat(members), hash: hash.digest('hex'), size };
}

/** The same, whatever the sequence number and the time of the read. */
function contentOf({ sequence, parts, readAt, revision, askedAt, ...rest }: Header): string {
  return JSON.stringify(rest);
}

function birthsByDeletion(entries: Entry[]): Map<string, string> {
  const births = new Map<string, string>();
  for (const { object, deletedAt } of entries) {
    const { creationTimestamp: birth = '' } = object.metadata;
    if (deletedAt && birth <= (births.get(deletedAt) ?? birth)) births.set(deletedAt, birth);
  }
  return births;
}

/** The Secrets to create so that this is the copy. There are none if it is that already. */
export function partsToWrite(copy: Copy, stored: Stored | undefined, askedAt?: string): Manifest[] {
  const { summary, entries } = copy;
  const { packed, hash, size } = pack(copy);
  const parts = Math.ceil(packed.length / partSize);
  const { current, unfinished: [begun] = [] } = stored ?? {};
  const deletions = birthsByDeletion(entries);
  const swaps = summary.swaps?.filter((at) => deletions.has(at));
  const fresh = headerSchema.parse({
    ...summary,
    swaps: swaps?.length ? swaps : undefined,
    sequence: ((begun ?? current)?.header.sequence ?? 0) + 1,
    parts,
    hash,
    size,
    objects: entries.length,
    deletions: [...deletions.keys()],
    births: [...deletions.values()],
    askedAt,
  });
  if (current && contentOf(current.header) === contentOf(fresh)) return [];

  // To go on with a generation, and not begin another, keeps a part that is refused from piling others up.
  const goesOn = begun?.header.parts === parts && begun.parts.length < parts;
  const header = goesOn && contentOf(begun.header) === contentOf(fresh) ? begun.header : fresh;
  const existing = new Set(begun?.parts.map(({ metadata }) => metadata.name));
  return Array.from({ length: parts }, (_, index) =>
    partOf(header, index, packed.subarray(index * partSize, (index + 1) * partSize)),
  ).filter(({ metadata }) => !existing.has(metadata.name));
}

function partOf(header: Header, index: number, bytes: Buffer): Manifest {
  const labels = { [copyLabel]: header.namespace, [generationLabel]: generationOf(header) };
  const part: Manifest = {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name: nameOf(header, index), namespace: installNamespace, labels },
    type: copyType,
    immutable: true,
    data: { part: bytes.toString('base64') },
  };
  headerRecord.write(part, header);
  return part;
}
