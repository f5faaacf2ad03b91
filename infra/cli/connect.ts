import { isDeepStrictEqual } from 'node:util';
import { ConfigError, configForCluster, type Config } from '../../events/config/config.ts';
import { dockerLogin } from './docker-login.ts';
import { createResolver, type Resolver } from '../../functions/shared/images/resolver.ts';
import { createCluster } from '../../functions/shared/kubernetes/cluster.ts';
import type { Connection } from '../../functions/shared/kubernetes/connection.ts';
import { isForbidden } from '../../functions/shared/kubernetes/errors.ts';
import type { Target } from '../../functions/shared/runtime/platform.ts';
import { readInstallation } from '../cluster/installation.ts';
import type { KubeconfigContext } from '../cluster/kubeconfig/kubeconfig.ts';
import { configFrom } from './config.ts';
import { Failure } from './errors.ts';
import type { ClusterFlags, FleetFlags } from './options.ts';
import { withSafeguardsOf } from './safeguards.ts';
import { progress } from './terminal.ts';

export interface Connected extends Target {
  /** `-n`, else the context's namespace. */
  namespace: string;
  connection: Connection;
  /** `none` and `forbidden` say why the defaults are used, and not an installed configuration. */
  configSource: 'file' | 'installed' | 'none' | 'forbidden';
}

/** Resolves images with the user's own Docker logins. */
export function resolverFor(config: Config): Resolver {
  return createResolver({ registries: config.registries, credentials: [dockerLogin()] });
}

/** The contexts that the flags name. None stands for the current one. */
export async function contextsOf({
  kubeconfig,
  context,
  allContexts,
}: FleetFlags): Promise<string[]> {
  if (!allContexts) return [...new Set(context)];
  const { contextNames } = await import('../cluster/kubeconfig/kubeconfig.ts');
  return contextNames({ kubeconfig });
}

/** `--config` is also the way round an installed configuration that cannot be read. */
function ignoreUnusable(error: unknown): undefined {
  if (!isForbidden(error) && !(error instanceof ConfigError)) throw error;
}

interface Manner {
  /** A command that only reads may go on without the installed configuration. One that writes may not, for it holds the limits. */
  readOnly?: boolean;
  quiet?: boolean;
}

/** The cluster that the flags name, with the caller's rights. */
export async function connect(flags: ClusterFlags, manner?: Manner): Promise<Connected> {
  const { openKubeconfig } = await import('../cluster/kubeconfig/kubeconfig.ts');
  return connectTo(openKubeconfig(flags), flags, manner);
}

export async function connectTo(
  context: KubeconfigContext,
  flags: ClusterFlags,
  { readOnly = false, quiet = false }: Manner = {},
): Promise<Connected> {
  const cluster = createCluster(context.connection);
  let configSource: Connected['configSource'] = flags.config ? 'file' : 'none';
  const installation = flags.config
    ? undefined
    : await readInstallation(cluster).catch((error: unknown) => {
        if (!isForbidden(error)) throw error;
        const problem = 'You may not read the configuration in the namespace kubetender';
        if (!readOnly)
          throw new Failure(`${problem}. Ask for access, or pass --config.`, { cause: error });
        configSource = 'forbidden';
        if (!quiet) progress(`${problem}, so the defaults are assumed.`);
        return undefined;
      });
  if (installation) configSource = 'installed';
  const name = installation?.cluster ?? context.clusterName;
  const own = configForCluster(await configFrom(flags, installation?.config), name);
  const beside =
    flags.config && !readOnly ? await readInstallation(cluster).catch(ignoreUnusable) : undefined;
  const config = beside ? withSafeguardsOf(beside.config, own) : own;
  if (!isDeepStrictEqual(config, own))
    progress('Where --config says nothing of them, the installed safeguards for disks apply too.');
  const namespace = flags.namespace ?? context.namespace;
  return {
    name,
    cluster,
    config,
    namespace,
    connection: context.connection,
    configSource,
  };
}
