// Hints from watches, for a cluster whose audit log is out of reach. A watch does not say what has
// changed, so a short hash is kept of each object. The objects themselves are not.
import { hash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import pRetry from 'p-retry';
import * as z from 'zod';
import type { ObjectChanged } from '../../events/bus.ts';
import { second } from '../../events/duration.ts';
import { kinds } from '../../events/kinds.ts';
import { externalWriter } from '../../events/routing.ts';
import { claimsOf, isIrrelevant } from '../../functions/shared/audit/changes.ts';
import type { Subject } from '../../functions/shared/chores/chore.ts';
import type { Cluster } from '../../functions/shared/kubernetes/cluster.ts';
import { ApiError } from '../../functions/shared/kubernetes/errors.ts';
import { isRecord, valueAt } from '../../functions/shared/kubernetes/json.ts';
import { readList } from '../../functions/shared/kubernetes/paging.ts';
import { pathOf } from '../../functions/shared/kubernetes/paths.ts';
import { selectorText } from '../../functions/shared/kubernetes/selectors.ts';
import { Unhealthy } from './health.ts';

/**
 * A quiet watch and a dead one look the same. So the API server is asked to end each after a term,
 * and one that neither delivers nor ends is dead. A watch is on `trial` until it has done either.
 */
const usualTerms = { trial: 2 * second, proven: 45 * second, grace: 15 * second };

export type Hint = Omit<ObjectChanged, 'version' | 'cluster'>;

export interface WatchOptions {
  cluster: Pick<Cluster, 'request' | 'stream'>;
  signal: AbortSignal;
  /** For a volume, `namespace` is that of its claim. */
  onHint: (hint: Hint, namespace?: string) => void;
  /** Changes were missed, and only a sweep can find them. From now on none is missed. */
  onGap: () => void;
  /** The watch has shown that it delivers. */
  onAlive: () => void;
  /** The watch broke, and is opened again. */
  onFailure: (error: unknown) => void;
  terms?: typeof usualTerms;
}

const objectSchema = z.looseObject({
  metadata: z.looseObject({
    name: z.string(),
    namespace: z.string().default(''),
    uid: z.string(),
    resourceVersion: z.string(),
  }),
});

type Watched = z.infer<typeof objectSchema>;

const lineSchema = z.discriminatedUnion('type', [
  z.object({ type: z.enum(['ADDED', 'MODIFIED', 'DELETED']), object: objectSchema }),
  z.object({
    type: z.literal('BOOKMARK'),
    object: z.object({ metadata: z.object({ resourceVersion: z.string() }) }),
  }),
  z.object({
    type: z.literal('ERROR'),
    object: z.object({
      code: z.number(),
      reason: z.string().default(''),
      message: z.string(),
      details: z.object({ retryAfterSeconds: z.number().optional() }).optional(),
    }),
  }),
]);

/** All but what the audit path drops too: the status, and a pod's binding to a node. */
function fingerprintOf({ metadata, spec, data }: Watched): string {
  const { labels, annotations, ownerReferences, finalizers, deletionTimestamp } = metadata;
  const wanted = isRecord(spec) && { ...spec, nodeName: undefined };
  const parts = [labels, annotations, ownerReferences, finalizers, deletionTimestamp, wanted, data];
  return hash('sha1', JSON.stringify(parts), 'base64');
}

/** Lists a kind, and returns the function that follows it from there until the signal aborts. */
export async function prepareWatch(
  subject: Subject,
  options: WatchOptions,
): Promise<() => Promise<void>> {
  const { kind, labels } = subject;
  const { cluster, signal, terms = usualTerms } = options;
  const path = pathOf(kinds[kind], subject.namespace);
  const fingerprints = new Map<string, string>();
  let version = '';
  let isProven = false;

  /** Undefined for an object that no chore would look at. */
  function refTo(object: Watched): Hint['object'] | undefined {
    const ref = { kind, namespace: object.metadata.namespace, name: object.metadata.name };
    return isIrrelevant(kind, ref, object) ? undefined : ref;
  }

  async function list(): Promise<void> {
    fingerprints.clear();
    let listed: unknown;
    await readList(
      async (request) => {
        const page = await cluster.request(request);
        listed = valueAt(page, 'metadata', 'resourceVersion');
        return page;
      },
      {
        path,
        kind,
        labels,
        apiVersion: kinds[kind].apiVersion,
        pageSize: 250,
        pick(item) {
          const object = objectSchema.parse(item);
          if (refTo(object)) fingerprints.set(object.metadata.uid, fingerprintOf(object));
          return undefined;
        },
      },
    );
    version = z.string().parse(listed);
  }

  function take(type: 'ADDED' | 'MODIFIED' | 'DELETED', object: Watched): void {
    const { uid, deletionTimestamp } = object.metadata;
    const ref = refTo(object);
    const fingerprint = ref && type !== 'DELETED' ? fingerprintOf(object) : undefined;
    if (fingerprint && fingerprint === fingerprints.get(uid)) return;
    if (fingerprint) fingerprints.set(uid, fingerprint);
    else fingerprints.delete(uid);
    if (!ref) return;
    const isDelete = type === 'DELETED' || deletionTimestamp !== undefined;
    const verb = isDelete ? 'delete' : type === 'ADDED' ? 'create' : 'update';
    const claims = claimsOf(ref, object, isDelete);
    const owner = valueAt(object, 'spec', 'claimRef', 'namespace');
    // Nor does a watch say who wrote, so kubetender's own writes wake the chores once more.
    options.onHint(
      { object: ref, verb, writer: externalWriter, ...(claims && { claims }) },
      typeof owner === 'string' ? owner : undefined,
    );
  }

  function prove(): void {
    isProven = true;
    options.onAlive();
  }

  function takeLine(line: unknown): void {
    const { type, object } = lineSchema.parse(line);
    if (type === 'ERROR') {
      const wait = (object.details?.retryAfterSeconds ?? 0) * second;
      throw new ApiError(object.code, object.reason, object.message, wait);
    }
    if (type !== 'BOOKMARK') take(type, object);
    version = object.metadata.resourceVersion;
    prove();
  }

  async function watchForATerm(): Promise<void> {
    const term = isProven ? terms.proven : terms.trial;
    const query = new URLSearchParams({
      watch: 'true',
      allowWatchBookmarks: 'true',
      resourceVersion: version,
      timeoutSeconds: String(Math.ceil(term / second)),
      ...(labels && { labelSelector: selectorText(labels) }),
    });
    const [openedAt, openedFrom] = [Date.now(), version];
    const ending = new AbortController();
    const end = (): void => ending.abort(new Unhealthy('it is open, but delivers nothing'));
    const silence = setTimeout(end, term + terms.grace);
    signal.addEventListener('abort', end);
    try {
      for await (const line of cluster.stream(`${path}?${query.toString()}`, ending.signal)) {
        silence.refresh();
        takeLine(line);
      }
    } catch (error) {
      ending.signal.throwIfAborted();
      throw error;
    } finally {
      clearTimeout(silence);
      signal.removeEventListener('abort', end);
    }
    if (version === openedFrom && Date.now() - openedAt < term / 2)
      throw new Unhealthy('it was closed before its time');
    prove();
  }

  async function attempt(): Promise<void> {
    try {
      if (version === '') {
        await list();
        options.onGap();
      }
      signal.throwIfAborted();
      await watchForATerm();
    } catch (error) {
      signal.throwIfAborted();
      isProven = false;
      // The server no longer has the changes since that version.
      if (error instanceof ApiError && error.status === 410) version = '';
      else options.onFailure(error);
      if (error instanceof ApiError) await sleep(error.retryAfter, undefined, { signal });
      throw new Error('The watch broke', { cause: error });
    }
  }

  await list();
  const retries = { retries: Infinity, minTimeout: second / 4, maxTimeout: 10 * second, signal };
  return async () => {
    // Only the signal ends the retries.
    while (!signal.aborted) await pRetry(attempt, retries).catch(() => undefined);
  };
}
