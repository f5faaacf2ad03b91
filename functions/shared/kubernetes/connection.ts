import type { Agent } from 'node:http';

export interface Credentials {
  /** Holds the TLS settings, and keeps connections alive: a handshake costs several requests. */
  agent: Agent;
  headers: Record<string, string | string[]>;
}

/** How to reach one API server as one user. */
export interface Connection {
  server: string;
  /** Called for each request, so it must cache. `renew` is set after the server answered 401. */
  credentials(renew: boolean): Promise<Credentials>;
}
