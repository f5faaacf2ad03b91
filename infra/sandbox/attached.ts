import { randomBytes } from 'node:crypto';
import { parseConfig, type Config, type ConfigInput } from '../../events/config/config.ts';
import { userOf } from '../../events/names.ts';
import { choreNames } from '../../events/routing.ts';
import { createResolver, type Resolver } from '../../functions/shared/images/resolver.ts';
import { createCluster, type Cluster } from '../../functions/shared/kubernetes/cluster.ts';
import { silentLog } from '../../functions/shared/runtime/platform.ts';
import { clusterManifests } from '../cluster/manifests.ts';
import { createHost, type Host, type HostOptions } from '../host/host.ts';
import { startServer } from '../host/server.ts';
import { loopbackCertificate } from './credentials.ts';
import { startSandbox, type Sandbox, type SandboxOptions } from './sandbox.ts';

export interface AttachedOptions
  extends
    Omit<SandboxOptions, 'auditWebhook'>,
    Partial<Pick<HostOptions, 'admissionSeconds' | 'log' | 'onEvent' | 'relay' | 'intercept'>> {
  /** Every chore is on unless it says otherwise, and the sandbox's registry is always allowed. */
  config?: ConfigInput;
  /** Replaces the cluster that a function sees, for instance with one that fails at times. */
  wrap?: (cluster: Cluster, functionName: string) => Cluster;
}

export interface Attached {
  sandbox: Sandbox;
  host: Host;
  name: string;
  config: Config;
  images: Resolver;
  /** The cluster as a function's own user, under the generated RBAC. */
  clusterFor: (functionName: string) => Cluster;
  /** The host's HTTPS endpoint. */
  endpoint: { url: string; ca: string; secrets: Required<HostOptions>['secrets'] };
  stop: () => Promise<void>;
}

const name = 'sandbox';

/** One machine runs everything here. A stall of a few seconds must not let a write past admission. */
const defaultAdmissionSeconds = 20;

function configFor(sandbox: Sandbox, input: ConfigInput = {}): Config {
  const insecure = [...(input.registries?.insecure ?? []), sandbox.registry];
  return parseConfig({
    chores: choreNames,
    ...input,
    registries: { ...input.registries, insecure },
  });
}

/** A sandbox with kubetender installed, woken by the API server's own audit webhook. */
export async function startAttached(options: AttachedOptions = {}): Promise<Attached> {
  const tls = options.certificate ?? loopbackCertificate();
  const secrets = {
    audit: randomBytes(24).toString('hex'),
    admission: randomBytes(24).toString('hex'),
  };
  let host: Host | undefined;
  let sandbox: Sandbox | undefined;
  // Until there is a host, the API server's own start-up is taken and dropped: a refusal would
  // make it back off for ten seconds.
  const drop = { audit: () => Promise.resolve({ statusCode: 200, body: '{}' }) };
  const server = await startServer({ tls, routes: () => host?.routes ?? drop });
  const endpoint = { url: `https://127.0.0.1:${server.port}`, ca: tls.cert, secrets };

  async function stop(): Promise<void> {
    // The steps under way need their API server to finish.
    await host?.stop();
    await sandbox?.stop();
    await server.close();
  }

  // The signal ends only the start. Later it would take the API server from under the chores.
  const starting = new AbortController();
  const abortStart = (): void => starting.abort(options.signal?.reason);
  options.signal?.addEventListener('abort', abortStart);

  try {
    options.signal?.throwIfAborted();
    const functions = [...choreNames, 'sweep', 'admit'];
    const started = await startSandbox({
      ...options,
      signal: starting.signal,
      certificate: tls,
      users: [...functions.map(userOf), ...(options.users ?? [])],
      auditWebhook: { url: `${endpoint.url}/audit/${name}`, token: secrets.audit, ca: tls.cert },
    });
    sandbox = started;
    const config = configFor(started, options.config);
    const { admissionSeconds = defaultAdmissionSeconds } = options;
    const admission = {
      url: `${endpoint.url}/admit/${name}/${secrets.admission}`,
      ca: tls.cert,
      timeoutSeconds: admissionSeconds,
    };
    for (const object of clusterManifests({ cluster: name, config, admission })) {
      await started.admin.write({ verb: 'create', object });
    }

    const clusters = new Map<string, Cluster>();
    function clusterFor(functionName: string): Cluster {
      const cluster =
        clusters.get(functionName) ?? createCluster(started.connectionFor(userOf(functionName)));
      clusters.set(functionName, cluster);
      return cluster;
    }
    const { wrap = (cluster: Cluster): Cluster => cluster, log = silentLog } = options;
    const images = createResolver({ registries: config.registries });
    host = createHost({
      ...options,
      name,
      config,
      images,
      secrets,
      admissionSeconds,
      log,
      clusterFor: (functionName) => wrap(clusterFor(functionName), functionName),
    });
    return { sandbox, host, name, config, images, clusterFor, endpoint, stop };
  } catch (error) {
    await stop();
    throw error;
  } finally {
    options.signal?.removeEventListener('abort', abortStart);
  }
}
