import type { Cluster } from '../../functions/shared/kubernetes/cluster.ts';
import type { Credentials } from './credentials.ts';
import {
  apiServerFlags,
  controllerManagerFlags,
  etcdFlags,
  schedulerFlags,
  type Ports,
} from './flags.ts';
import type { Programs } from './programs.ts';

export interface ControlPlane {
  directory: string;
  ports: Ports;
  credentials: Credentials;
  /** For the API server, beyond those that it always has. */
  flags: string[];
  programs: Programs;
  admin: Cluster;
}

/** Starts the five programs, and returns once the controllers are at work. */
export async function startControlPlane(plane: ControlPlane): Promise<void> {
  const { directory, ports, credentials, programs, admin } = plane;
  programs.start('crane', ['registry', 'serve', `--address=127.0.0.1:${ports.registry}`]);
  programs.start('etcd', etcdFlags(directory, ports));
  await programs.waitFor('etcd', () => expectAnswer(ports.etcd, '/health'));
  await startApiServer(plane);
  programs.start('kube-controller-manager', controllerManagerFlags(directory, credentials));
  programs.start('kube-scheduler', schedulerFlags(credentials));
  await programs.waitFor('The registry', () => expectAnswer(ports.registry, '/v2/'));
  await programs.waitFor('The controller manager', () =>
    admin.request({ method: 'GET', path: '/api/v1/namespaces/default/serviceaccounts/default' }),
  );
}

export async function startApiServer(plane: ControlPlane): Promise<void> {
  const { ports, credentials, flags, programs, admin } = plane;
  programs.start('kube-apiserver', [...apiServerFlags(ports, credentials), ...flags]);
  // The answer is not JSON, which `request` insists on. A stream checks the status and finds no line.
  await programs.waitFor('The API server', () => admin.stream('/readyz').next());
}

async function expectAnswer(port: number, path: string): Promise<void> {
  const response = await fetch(`http://127.0.0.1:${port}${path}`, {
    signal: AbortSignal.timeout(5000),
  });
  const text = await response.text();
  if (!response.ok) throw new Error(`${path} answered ${response.status}: ${text}`);
}
