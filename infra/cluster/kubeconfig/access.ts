import { Agent as HttpAgent } from 'node:http';
import { Agent, type RequestOptions } from 'node:https';
import { createSecureContext } from 'node:tls';
import { KubeConfig, type Cluster, type User } from '@kubernetes/client-node';
import { valueAt } from '../../../functions/shared/kubernetes/json.ts';
import { proxyFor } from './proxy.ts';

export interface Access {
  /** The client certificate. An agent serves for as long as it stays the same. */
  identity: string;
  authorization?: string;
  createAgent: () => HttpAgent;
}

/** What the client library makes of a cluster and a user: TLS, the proxy and a static login. */
export async function accessTo(cluster: Cluster, user: User): Promise<Access> {
  const isSecure = cluster.server.startsWith('https:');
  // kubectl leaves the look-up of a name to a SOCKS proxy. The library does so only for `socks5h`.
  const proxyUrl = (cluster.proxyUrl || proxyFor(cluster.server))?.replace(/^socks5:/, 'socks5h:');
  const config = new KubeConfig();
  // The library refuses an http:// server unless it is told to skip verification.
  const skipTLSVerify = cluster.skipTLSVerify || !isSecure;
  config.loadFromClusterAndUser({ ...cluster, proxyUrl, skipTLSVerify }, user);
  const options: RequestOptions = {};
  await config.applyToHTTPSOptions(options);
  const { ca, cert, key, rejectUnauthorized = true, servername, agent, auth } = options;
  const bearer = valueAt(options.headers, 'Authorization');
  const basic = auth ? `Basic ${Buffer.from(auth).toString('base64')}` : undefined;
  return {
    identity: String(cert),
    authorization: typeof bearer === 'string' ? bearer : basic,
    createAgent() {
      if (proxyUrl && typeof agent === 'object') return Object.assign(agent, { keepAlive: true });
      if (!isSecure) return new HttpAgent({ keepAlive: true });
      // Given the keys themselves, an agent parses them for each connection, and copies them for each request.
      const secureContext = createSecureContext({ ca, cert, key });
      return new Agent({ secureContext, rejectUnauthorized, servername, keepAlive: true });
    },
  };
}
