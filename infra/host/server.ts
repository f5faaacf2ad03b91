import { once } from 'node:events';
import { createServer, type IncomingMessage, type RequestListener } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import type { Socket } from 'node:net';
import type { HttpResponse } from '../../events/invocations.ts';
import { reply } from '../../functions/shared/runtime/http.ts';
import type { Certificate } from './certificate.ts';
import type { HttpRoutes } from './host.ts';

export interface ServerOptions {
  /** Without it, plain HTTP. */
  tls?: Certificate;
  address?: string;
  /** A free one if left out. */
  port?: number;
  /** Undefined while the host is not ready. */
  routes: () => HttpRoutes | undefined;
  /** What anyone may read, by the first segment of the path. */
  pages?: Record<string, () => HttpResponse>;
}

export interface Server {
  port: number;
  /** Takes no more connections, and resolves when the requests under way are answered. */
  close(): Promise<void>;
}

/** The API server sends up to 400 audit events at once, each with two bodies. */
const largestBody = 64 * 1024 * 1024;

/** The most that is held for a caller whose secret has not been checked. */
const largestUnchecked = 256 * 1024;

/** How long a connection may take for its handshake, and then to show a secret. */
const longestUnchecked = 5000;

function readBody(request: IncomingMessage): Promise<string | undefined> {
  return new Promise((resolve, reject) => {
    if (Number(request.headers['content-length']) > largestBody) resolve(undefined);
    const chunks: Buffer[] = [];
    let size = 0;
    request.on('data', (chunk: Buffer) => {
      size += chunk.length;
      if (size > largestBody) resolve(undefined);
      else chunks.push(chunk);
    });
    request.on('end', () => resolve(Buffer.concat(chunks).toString())).on('error', reject);
  });
}

async function answer(
  request: IncomingMessage,
  options: ServerOptions,
  trust: () => void,
): Promise<HttpResponse> {
  const [, route = '', cluster, secret] = (request.url ?? '').replace(/\?.*/, '').split('/');
  const { pages = {} } = options;
  const page = Object.hasOwn(pages, route) ? pages[route] : undefined;
  if (page) return page();
  const routes = options.routes();
  if (!routes) return reply(503, { message: 'Not ready' });
  const handle = Object.hasOwn(routes, route) ? routes[route] : undefined;
  if (!handle || !cluster || request.method !== 'POST') return reply(404, { message: 'Not found' });

  const headers = { authorization: request.headers.authorization ?? '' };
  const call = (body: string): Promise<HttpResponse> =>
    handle({ headers, pathParameters: { cluster, secret }, body, isBase64Encoded: false });
  if (Number(request.headers['content-length'] ?? Infinity) > largestUnchecked) {
    // A function checks the secret first, and does nothing with an empty body.
    const probe = await call('');
    if (probe.statusCode === 401) return probe;
    trust();
  }
  const body = await readBody(request);
  if (body === undefined) return reply(413, { message: `The body is over ${largestBody} bytes` });
  // Whether the secret is right or not, an answer is now on its way.
  trust();
  return call(body);
}

/** What API Gateway does for the functions: turns requests into their events. */
export async function startServer(options: ServerOptions): Promise<Server> {
  const { tls, address = '127.0.0.1', port = 0 } = options;
  const deadlines = new Map<Socket, NodeJS.Timeout>();
  function lift(socket: Socket): void {
    clearTimeout(deadlines.get(socket));
    deadlines.delete(socket);
  }

  function dropIfUnchecked(socket: Socket): void {
    if (deadlines.has(socket)) socket.destroy();
  }

  const listener: RequestListener = (request, response) => {
    const { socket } = request;
    void answer(request, options, () => lift(socket))
      // The function has logged the cause.
      .catch(() => reply(500, { message: 'Internal error' }))
      .then(({ statusCode, headers, body }) => {
        const isTrusted = statusCode !== 401 && !deadlines.has(socket);
        response.shouldKeepAlive &&= isTrusted && server.listening && request.complete;
        response.writeHead(statusCode, headers).end(body);
      });
  };
  const limits = { keepAliveTimeout: 120_000, handshakeTimeout: longestUnchecked };
  const server = tls ? createTlsServer({ ...tls, ...limits }, listener) : createServer(listener);
  server.on(tls ? 'secureConnection' : 'connection', (socket: Socket) => {
    deadlines.set(
      socket.once('close', () => lift(socket)),
      // Timers run before reads, and a request may have come while the process was busy.
      setTimeout(() => setImmediate(dropIfUnchecked, socket), longestUnchecked),
    );
  });
  await once(server.listen(port, address), 'listening');
  const bound = server.address();
  return {
    port: typeof bound === 'object' && bound ? bound.port : port,
    async close() {
      const stragglers = setTimeout(() => server.closeAllConnections(), 10_000);
      await new Promise((resolve) => server.close(resolve));
      clearTimeout(stragglers);
    },
  };
}
