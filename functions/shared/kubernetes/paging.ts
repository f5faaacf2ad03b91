import pRetry from 'p-retry';
import { isCompacted } from './errors.ts';
import { valueAt } from './json.ts';
import type { KubeObject } from './objects.ts';
import type { Query } from './reader.ts';
import { selectorText } from './selectors.ts';
import type { ApiRequest } from './transport.ts';
import { needsWriters } from './writers.ts';

export interface Listing<Item> extends Query {
  path: string;
  apiVersion: string;
  /** Items of a built-in list carry no kind of their own. */
  kind?: string;
  metadataOnly?: boolean;
  /** Lists what existed then. It fails with 410 once that has been compacted. */
  revision?: number;
  pageSize: number;
  /** What to keep of each object, so that a page can be dropped before the next is read. */
  pick(object: KubeObject): Item | undefined;
}

type Send = (request: ApiRequest) => Promise<unknown>;

const metadataOnly = 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1';
const restarts = 3;

/** A continue token carries the revision. */
function pathOfPage(listing: Listing<unknown>, token: string | undefined): string {
  const limit = listing.pageSize * (listing.largePages ? 10 : 1);
  const parameters = new URLSearchParams({ limit: String(limit) });
  if (listing.labels) parameters.set('labelSelector', selectorText(listing.labels));
  if (token) parameters.set('continue', token);
  else if (listing.revision) {
    parameters.set('resourceVersion', String(listing.revision));
    parameters.set('resourceVersionMatch', 'Exact');
  }
  return `${listing.path}?${parameters.toString()}`;
}

function* itemsOf<Item>(page: unknown, listing: Listing<Item>): Generator<Item> {
  const items = valueAt(page, 'items');
  if (items !== null && !Array.isArray(items))
    throw new Error(`The answer to ${listing.path} is not a list`);
  for (const object of (items ?? []) as KubeObject[]) {
    object.apiVersion = listing.apiVersion;
    object.kind = listing.kind ?? object.kind;
    if (listing.lean && !needsWriters(object)) object.metadata.managedFields = undefined;
    const item = listing.pick(object);
    if (item !== undefined) yield item;
  }
}

async function readPages<Item>(send: Send, listing: Listing<Item>): Promise<Item[]> {
  const picked: Item[] = [];
  const accept = listing.metadataOnly ? metadataOnly : undefined;
  let token: string | undefined;
  do {
    const page = await send({ method: 'GET', path: pathOfPage(listing, token), accept });
    for (const item of itemsOf(page, listing)) picked.push(item);
    const next = valueAt(page, 'metadata', 'continue');
    token = typeof next === 'string' ? next : undefined;
  } while (token);
  return picked;
}

/** Reads a list whole. When its continue token expires it starts over, to stay one snapshot. */
export function readList<Item>(send: Send, listing: Listing<Item>): Promise<Item[]> {
  return pRetry(() => readPages(send, listing), {
    retries: restarts,
    minTimeout: 0,
    shouldRetry: ({ error }) => isCompacted(error),
  });
}
