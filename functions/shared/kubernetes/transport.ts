import { request as requestHttp, type IncomingMessage } from 'node:http';
import { request as requestHttps } from 'node:https';
import { setTimeout as sleep } from 'node:timers/promises';
import { gunzipSync } from 'node:zlib';
import pRetry from 'p-retry';
import { minute, second } from '../../../events/duration.ts';
import { noteServerTime } from './clock.ts';
import type { Connection } from './connection.ts';
import { ApiError, messageOf, UnreachableError } from './errors.ts';
import { goJson } from './go-json.ts';
import { tryJson, valueAt } from './json.ts';
import { dropIdleSockets, dropStaleSockets } from './pool.ts';
import { waitAskedBy } from './retry-after.ts';

export interface ApiRequest {
  method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  /** With its query. */
  path: string;
  body?: unknown;
  contentType?: string;
  accept?: string;
}

export interface TransportOptions {
  /** Ends the requests under way, and refuses further ones. */
  signal?: AbortSignal;
  /** How long a request may go without a byte from the server. */
  timeout?: number;
  /** How often a request is sent before its failure counts. */
  attempts?: number;
}

const connectTimeout = 5000;

/** A request that is asked to wait longer than this fails, and says so. */
const longestWait = 5 * minute;

function bodyOf({ body }: ApiRequest): Buffer | undefined {
  // Controllers compare a revision's `data` byte by byte with what Go would write.
  const serialize = valueAt(body, 'kind') === 'ControllerRevision' ? goJson : JSON.stringify;
  return body === undefined ? undefined : Buffer.from(serialize(body));
}

async function open(
  connection: Connection,
  request: ApiRequest,
  { signal, timeout = 30_000 }: TransportOptions,
  { renew = false, compress = true },
): Promise<IncomingMessage> {
  const credentials = await connection.credentials(renew);
  const body = bodyOf(request);
  const headers = {
    ...credentials.headers,
    'user-agent': 'kubetender',
    accept: request.accept ?? 'application/json',
    ...(compress && { 'accept-encoding': 'gzip' }),
    ...(body && {
      'content-type': request.contentType ?? 'application/json',
      'content-length': body.length,
    }),
  };
  const url = connection.server.replace(/\/$/, '') + request.path;
  const start = url.startsWith('https:') ? requestHttps : requestHttp;
  dropStaleSockets(credentials.agent);
  return new Promise((resolve, reject) => {
    // The option limits connecting; `setTimeout` takes over once the socket is connected.
    const options = { method: request.method, headers, agent: credentials.agent, signal };
    const outgoing = start(url, { ...options, timeout: connectTimeout }, resolve);
    outgoing.setTimeout(timeout);
    outgoing.on('timeout', () => outgoing.destroy(new Error('timed out')));
    outgoing.on('error', (cause) => {
      // The other idle connections have likely died with this one, and would use up the tries.
      if (outgoing.reusedSocket && !signal?.aborted) dropIdleSockets(credentials.agent);
      reject(unreachable(connection, cause));
    });
    outgoing.end(body);
  });
}

function unreachable({ server }: Connection, cause: unknown): UnreachableError {
  return new UnreachableError(`No answer from the API server at ${server}: ${messageOf(cause)}`, {
    cause,
  });
}

async function textOf(connection: Connection, response: IncomingMessage): Promise<string> {
  try {
    const chunks: Buffer[] = [];
    await new Promise((resolve, reject) => {
      response.on('data', (chunk: Buffer) => chunks.push(chunk));
      response.on('end', resolve).on('error', reject);
    });
    const bytes = Buffer.concat(chunks);
    const gzipped = response.headers['content-encoding'] === 'gzip';
    return (gzipped ? gunzipSync(bytes, { chunkSize: 1 << 18 }) : bytes).toString();
  } catch (cause) {
    throw unreachable(connection, cause);
  }
}

function errorOf({ method, path }: ApiRequest, response: IncomingMessage, text: string): ApiError {
  const status = response.statusCode ?? 0;
  const body = tryJson(text);
  const reason = valueAt(body, 'kind') === 'Status' ? valueAt(body, 'reason') : '';
  const given = valueAt(body, 'message');
  const message =
    typeof given === 'string'
      ? given
      : `${method} ${path} answered ${status}: ${text.slice(0, 200)}`;
  const wait = waitAskedBy(response.headers['retry-after']);
  const asked =
    wait > longestWait ? ` (it asks for a pause of ${Math.round(wait / second)} s)` : '';
  return new ApiError(status, typeof reason === 'string' ? reason : '', message + asked, wait);
}

function isPassing(error: unknown): boolean {
  if (error instanceof ApiError)
    return (error.status === 429 || error.status >= 500) && error.retryAfter <= longestWait;
  return error instanceof UnreachableError && messageOf(error.cause) !== 'timed out';
}

async function sendOnce(
  connection: Connection,
  request: ApiRequest,
  options: TransportOptions,
  renew: boolean,
): Promise<unknown> {
  const sentAt = Date.now();
  const response = await open(connection, request, options, { renew });
  noteServerTime(connection, sentAt, response.headers.date);
  const text = await textOf(connection, response);
  if ((response.statusCode ?? 0) >= 300) throw errorOf(request, response, text);
  const body = tryJson(text);
  if (body === undefined) throw unreachable(connection, new Error('the answer is not JSON'));
  return body;
}

/**
 * Sends a request and returns its parsed answer. Writes are sent again like reads: they are
 * guarded, so repeating one whose reply was lost gives a conflict, not a second change.
 */
export async function send(
  connection: Connection,
  request: ApiRequest,
  options: TransportOptions,
): Promise<unknown> {
  const { signal, attempts = 4 } = options;
  const attempt = (number: number): Promise<unknown> =>
    sendOnce(connection, request, options, false).catch((error: unknown) => {
      if (number > 1 || !(error instanceof ApiError) || error.status !== 401) throw error;
      return sendOnce(connection, request, options, true);
    });
  try {
    return await pRetry(attempt, {
      retries: attempts - 1,
      minTimeout: 100,
      randomize: true,
      signal,
      async shouldRetry({ error }) {
        if (!isPassing(error)) return false;
        if (error instanceof ApiError) await sleep(error.retryAfter, undefined, { signal });
        return true;
      },
    });
  } catch (error) {
    signal?.throwIfAborted();
    throw error;
  }
}

/** The lines of a long-running answer, such as a watch, each parsed. */
export async function* stream(
  connection: Connection,
  path: string,
  signal?: AbortSignal,
): AsyncGenerator {
  const request: ApiRequest = { method: 'GET', path };
  const response = await open(connection, request, { signal, timeout: 0 }, { compress: false });
  if ((response.statusCode ?? 0) >= 300)
    throw errorOf(request, response, await textOf(connection, response));
  let rest = '';
  for await (const chunk of response.setEncoding('utf8')) {
    const lines = (rest + String(chunk)).split('\n');
    rest = lines.pop() ?? '';
    for (const line of lines) yield JSON.parse(line);
  }
}
