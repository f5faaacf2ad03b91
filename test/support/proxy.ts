import { once } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { Agent, createServer, request as requestHttps } from 'node:https';
import { createCluster, type ClusterOptions } from '../../functions/shared/kubernetes/cluster.ts';
import { tokenConnection } from '../../functions/shared/kubernetes/token-connection.ts';
import { selfSignedCertificate } from '../../infra/host/certificate.ts';
import type { Sandbox } from '../../infra/sandbox/sandbox.ts';
import { sharedCertificate } from './frugal.ts';

export type Fault =
  | { status: number; reason?: string; headers?: Record<string, string> }
  /** The API server's clock is so many milliseconds ahead. */
  | { ahead: number }
  /** Never answers. */
  | 'hang'
  /** Answers 200, and then sends nothing. */
  | 'silent'
  /** The API server gets the request, and its reply is dropped. */
  | 'lose-reply'
  /** The reply ends half way. */
  | 'cut';

let certificate = sharedCertificate;

/** A proxy in front of the real API server. `faultFor` picks what goes wrong with each request. */
export async function startProxy(
  sandbox: Sandbox,
  faultFor: (request: IncomingMessage) => Fault | undefined = () => undefined,
  /** Asks for no compression, so that `bytesRead` counts JSON. */
  isMetered = false,
) {
  const upstream = sandbox.connectionFor('admin');
  const agent = new Agent({
    ...(await upstream.credentials(false)).agent.options,
    keepAlive: true,
  });
  const seen = { connections: 0, requests: [] as string[], bytesRead: 0, bytesWritten: 0 };

  function handle(request: IncomingMessage, response: ServerResponse) {
    seen.requests.push(`${request.method} ${request.url}`);
    const fault = faultFor(request);
    if (fault === 'hang') return;
    if (fault === 'silent') return response.flushHeaders();
    if (fault?.status) {
      const { status: code, reason, headers } = fault;
      response
        .writeHead(code, headers)
        .end(
          reason
            ? JSON.stringify({ kind: 'Status', code, reason, message: reason })
            : 'proxy error',
        );
      return;
    }
    const headers = { ...request.headers, host: new URL(upstream.server).host };
    if (isMetered) delete headers['accept-encoding'];
    seen.bytesWritten += Number(headers['content-length'] ?? 0);
    const outgoing = requestHttps(
      upstream.server + request.url,
      { method: request.method, headers, agent },
      (answer) => {
        answer.on('error', () => response.destroy());
        if (fault === 'lose-reply') return answer.resume().on('end', () => response.destroy());
        if (fault?.ahead) answer.headers.date = new Date(Date.now() + fault.ahead).toUTCString();
        response.writeHead(answer.statusCode, answer.headers);
        if (fault === 'cut')
          return answer.once('data', (chunk) =>
            response.write(chunk.subarray(0, chunk.length / 2), () => response.destroy()),
          );
        answer.on('data', (chunk) => (seen.bytesRead += chunk.length)).pipe(response);
      },
    );
    request.pipe(outgoing.on('error', () => response.destroy()));
  }

  certificate ??= selfSignedCertificate(['127.0.0.1']);
  const server = createServer(certificate, handle).on('secureConnection', () => seen.connections++);
  // Else it may close a connection just as it is used again, a fault that no test asked for.
  server.keepAliveTimeout = 0;
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `https://127.0.0.1:${server.address().port}`;
  return {
    seen,
    url,
    ca: certificate.cert,
    accessFor: (user) => ({ ...sandbox.accessFor(user), server: url, ca: certificate.cert }),
    /** The cluster through the proxy, as one of the sandbox's users. */
    async cluster(user = 'admin', options: ClusterOptions = {}) {
      const { headers } = await sandbox.connectionFor(user).credentials(false);
      const token = headers.authorization.replace('Bearer ', '');
      return createCluster(tokenConnection({ server: url, ca: certificate.cert, token }), options);
    },
    stop() {
      server.close().closeAllConnections();
      agent.destroy();
    },
  };
}
