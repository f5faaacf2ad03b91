import { writeFileSync } from 'node:fs';

export interface Access {
  server: string;
  ca?: string;
  token: string;
}

/** Writes a kubeconfig with one context, `sandbox`, and returns its path. */
export function writeKubeconfig(path: string, { server, ca, token }: Access): string {
  const name = 'sandbox';
  const authority = ca && Buffer.from(ca).toString('base64');
  const kubeconfig = {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name, cluster: { server, 'certificate-authority-data': authority } }],
    users: [{ name, user: { token } }],
    contexts: [{ name, context: { cluster: name, user: name } }],
    'current-context': name,
  };
  writeFileSync(path, JSON.stringify(kubeconfig, undefined, 2), { mode: 0o600 });
  return path;
}
