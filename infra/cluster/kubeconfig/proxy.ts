// The rules of Go's `ProxyFromEnvironment`, which kubectl follows. Node's libraries for this know
// no address ranges, and those are how a NO_PROXY names a cluster.
import ipaddr from 'ipaddr.js';

function isExcepted(entry: string, host: string, port: string): boolean {
  if (entry === '*') return true;
  if (ipaddr.isValidCIDR(entry)) {
    const range = ipaddr.parseCIDR(entry);
    const address = ipaddr.isValid(host) ? ipaddr.parse(host) : undefined;
    return address?.kind() === range[0].kind() && address.match(range);
  }
  const [, name = entry, itsPort = port] = /^\[?([^:]*|.*(?=\]))\]?:(\d+)$/.exec(entry) ?? [];
  const domain = name.replace(/^\*\./, '.');
  if (domain === '' || itsPort !== port) return false;
  return domain.startsWith('.') ? host.endsWith(domain) : `.${host}`.endsWith(`.${domain}`);
}

/** The proxy that the environment names for a server, if any. None is used for this machine. */
export function proxyFor(server: string, environment = process.env): string | undefined {
  const variable = (name: string): string | undefined =>
    environment[name] || environment[name.toLowerCase()];
  const url = new URL(server);
  const [name, usualPort] =
    url.protocol === 'https:' ? ['HTTPS_PROXY', '443'] : ['HTTP_PROXY', '80'];
  const proxy = variable(name);
  const host = url.hostname.replace(/^\[|\]$/g, '');
  const exceptions = ['127.0.0.0/8', '::1/128', ...(variable('NO_PROXY') ?? '').split(',')];
  const isDirect =
    host === 'localhost' ||
    exceptions.some((entry) => isExcepted(entry.trim().toLowerCase(), host, url.port || usualPort));
  if (!proxy || isDirect) return undefined;
  return proxy.includes('://') ? proxy : `http://${proxy}`;
}
