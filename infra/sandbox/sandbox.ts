import { setMaxListeners } from 'node:events';
import { appendFile } from 'node:fs/promises';
import { join } from 'node:path';
import { type Cluster, createCluster } from '../../functions/shared/kubernetes/cluster.ts';
import type { Connection } from '../../functions/shared/kubernetes/connection.ts';
import { messageOf } from '../../functions/shared/kubernetes/errors.ts';
import { tokenConnection } from '../../functions/shared/kubernetes/token-connection.ts';
import type { Certificate } from '../host/certificate.ts';
import { type AuditWebhook, configureAudit } from './audit.ts';
import { startApiServer, startControlPlane } from './control-plane.ts';
import { builtInUsers, createCredentials, type Credentials } from './credentials.ts';
import { createTemporaryDirectory } from './directory.ts';
import { type Disks, openDisks } from './disks.ts';
import { nodesOf } from './nodes.ts';
import { freePort } from './ports.ts';
import { createPrograms, type SandboxTool, sandboxTools } from './programs.ts';
import { storageClasses } from './provisioner.ts';
import { pushImage } from './registry.ts';
import { runStandIn } from './stand-in.ts';
import { findTools } from './tools/find-tools.ts';

export interface SandboxOptions {
  auditWebhook?: AuditWebhook;
  /** Users that get a token, and no rights until a binding gives them some. */
  users?: readonly string[];
  nodes?: number;
  /** For 127.0.0.1 and localhost. By default, a new one. */
  certificate?: Certificate;
  /** Further flags for the API server, such as feature gates. */
  flags?: string[];
  /** With `false`, no pod starts or stops and no claim gets a volume. */
  standIn?: boolean;
  onProgress?: (message: string) => void;
  /** Stops the sandbox, during its start or later. */
  signal?: AbortSignal;
}

export interface Sandbox {
  /** Holds the keys, etcd's data and each program's log, and is removed on stop. */
  directory: string;
  tools: Record<SandboxTool, string>;
  /** The path of the administrator's kubeconfig. */
  kubeconfig: string;
  admin: Cluster;
  /** The administrator is the user `admin`. */
  connectionFor: (user: string) => Connection;
  accessFor: Credentials['accessFor'];
  kubeconfigFor: (user: string) => string;
  /** `127.0.0.1:PORT`, over plain HTTP. */
  registry: string;
  /** Points a tag such as `app:1` at a new multi-platform image, and returns its digest. */
  pushImage: (image: string) => Promise<string>;
  /** Writes and reads files on the disk of a claim or a volume handle. */
  disks: Disks;
  /** The path of the API server's audit log. */
  auditLog: string;
  /** Kills the API server and starts it again on the same port. */
  restartApiServer: () => Promise<void>;
  /** Kills the controller manager for good. Admission and storage go on. */
  stopControllers: () => Promise<void>;
  stop: () => Promise<void>;
}

/** Starts a real control plane and registry on loopback. */
export async function startSandbox(options: SandboxOptions = {}): Promise<Sandbox> {
  const tools = await findTools(sandboxTools, options);
  // Another process can take a port between its choice and its use.
  for (let attempt = 1; ; attempt++) {
    try {
      return await start(tools, options);
    } catch (error) {
      if (attempt === 3 || !messageOf(error).includes('address already in use')) throw error;
    }
  }
}

async function start(tools: Sandbox['tools'], options: SandboxOptions): Promise<Sandbox> {
  options.signal?.throwIfAborted();
  options.onProgress?.('Starting etcd, the Kubernetes control plane and a registry');
  const stopping = new AbortController();
  const { signal } = stopping;
  setMaxListeners(0, signal);
  const temporary = createTemporaryDirectory();
  const directory = temporary.path;
  const programs = createPrograms(tools, directory, signal);

  let stopped: Promise<void> | undefined;
  function stop(): Promise<void> {
    options.signal?.removeEventListener('abort', onAbort);
    stopping.abort(options.signal?.reason);
    return (stopped ??= programs.stopAll().then(() => temporary.remove()));
  }
  const onAbort = (): void => void stop();
  options.signal?.addEventListener('abort', onAbort);

  try {
    const ports = {
      etcd: await freePort(),
      etcdPeer: await freePort(),
      apiServer: await freePort(),
      registry: await freePort(),
    };
    const registry = `127.0.0.1:${ports.registry}`;
    const server = `https://127.0.0.1:${ports.apiServer}`;
    const credentials = createCredentials(
      directory,
      server,
      options.users ?? [],
      options.certificate,
    );
    const connectionFor = (user: string): Connection =>
      tokenConnection(credentials.accessFor(user));
    const admin = createCluster(connectionFor(builtInUsers.admin), { signal });
    const auditLog = join(directory, 'audit.log');
    const auditFlags = configureAudit(directory, auditLog, options.auditWebhook);
    const flags = [...auditFlags, ...(options.flags ?? [])];
    const plane = { directory, ports, credentials, flags, programs, admin };

    await startControlPlane(plane);
    for (const object of [...storageClasses, ...nodesOf(options.nodes ?? 3)]) {
      await admin.write({ verb: 'create', object });
    }
    const disks = openDisks(join(directory, 'disks'), admin);
    if (options.standIn ?? true) {
      const cluster = createCluster(connectionFor(builtInUsers.standIn), { signal });
      const log = join(directory, 'stand-in.log');
      const onError = (error: unknown): void => {
        appendFile(log, `${messageOf(error)}\n`).catch(() => undefined);
      };
      void runStandIn({ cluster, signal, onError }, registry, disks);
    }

    return {
      directory,
      tools,
      kubeconfig: credentials.kubeconfigFor(builtInUsers.admin),
      admin,
      connectionFor,
      accessFor: (user) => credentials.accessFor(user),
      kubeconfigFor: credentials.kubeconfigFor,
      registry,
      pushImage: (image) => pushImage(registry, image),
      disks,
      auditLog,
      async restartApiServer() {
        await programs.stop('kube-apiserver');
        await startApiServer(plane);
      },
      stopControllers: () => programs.stop('kube-controller-manager'),
      stop,
    };
  } catch (error) {
    await stop();
    throw error;
  }
}
