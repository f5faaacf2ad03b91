import { existsSync, readFileSync } from 'node:fs';
import type { Agent } from 'node:http';
import type { Connection, Credentials } from '../../../functions/shared/kubernetes/connection.ts';
import { CredentialsError, messageOf } from '../../../functions/shared/kubernetes/errors.ts';
import { valueAt } from '../../../functions/shared/kubernetes/json.ts';
import { accessTo } from './access.ts';
import { execLogin, type Login } from './exec-plugin.ts';
import {
  loadKubeconfig,
  pathFrom,
  type KubeconfigChoice,
  type WholeCluster,
  type WholeUser,
} from './files.ts';
import { oidcLogin } from './oidc.ts';

export interface KubeconfigContext {
  connection: Connection;
  /** The cluster's name in the kubeconfig; for an EKS ARN, the name that it ends in. */
  clusterName: string;
  /** The context's namespace, else `default`. */
  namespace: string;
}

interface Chosen {
  name: string;
  cluster: WholeCluster;
  user: WholeUser;
  namespace?: string;
}

/** How long a token or a certificate from a file is used before the file is read again. */
const reuseFor = 10_000;

function choose(choice: KubeconfigChoice): Chosen {
  const { contexts, clusters, users, currentContext } = loadKubeconfig(choice);
  const context = contexts.find(({ name }) => name === currentContext);
  const cluster = clusters.find(({ name }) => name === context?.cluster);
  if (!context || !cluster) {
    const known = contexts.map(({ name }) => name).join(', ') || 'none';
    const problem = currentContext ? `no usable context "${currentContext}"` : 'no current context';
    throw new CredentialsError(
      `The kubeconfig has ${problem}. Pass --context with one of: ${known}.`,
    );
  }
  const user = users.find(({ name }) => name === context.user) ?? { name: 'nobody' };
  return { name: context.name, cluster, user, namespace: context.namespace };
}

/** In kubectl's order: a token or a certificate that is written out wins over a plugin. */
async function logIn({ user, cluster }: Chosen): Promise<Login> {
  const expiresAt = Date.now() + reuseFor;
  const tokenFile = user.tokenFile && pathFrom(user, user.tokenFile);
  if (tokenFile && (!user.token || existsSync(tokenFile)))
    return { token: readFileSync(tokenFile, 'utf8').trim(), expiresAt };
  if (user.token) return { expiresAt };
  if (valueAt(user.authProvider, 'name') === 'oidc') return oidcLogin(user);
  const hasCertificate = (user.certData || user.certFile) && (user.keyData || user.keyFile);
  return user.exec && !hasCertificate ? execLogin(user, cluster) : { expiresAt };
}

function impersonationOf(user: WholeUser): Credentials['headers'] {
  const headers: Credentials['headers'] = {};
  if (user.impersonateUser) headers['impersonate-user'] = user.impersonateUser;
  if (user['as-uid']) headers['impersonate-uid'] = user['as-uid'];
  if (user['as-groups']) headers['impersonate-group'] = user['as-groups'];
  for (const [key, values] of Object.entries(user['as-user-extra'] ?? {}))
    headers[`impersonate-extra-${encodeURIComponent(key)}`] = values;
  return headers;
}

async function obtain(
  chosen: Chosen,
  agents: Map<string, Agent>,
): Promise<Credentials & Pick<Login, 'expiresAt'>> {
  const { cluster, user } = chosen;
  // Like kubectl, it sends no credentials in the clear.
  const isSecure = cluster.server.startsWith('https:');
  const { expiresAt, ...login } = isSecure ? await logIn(chosen) : { expiresAt: Infinity };
  const isOidc = valueAt(user.authProvider, 'name') === 'oidc';
  const rest = { ...user, exec: undefined, ...(isOidc && { authProvider: undefined }), ...login };
  const access = await accessTo(cluster, isSecure ? rest : { name: user.name });
  const agent = agents.get(access.identity) ?? access.createAgent();
  agents.set(access.identity, agent);
  const { authorization } = access;
  const headers = { ...impersonationOf(user), ...(authorization && { authorization }) };
  return { agent, headers, expiresAt };
}

function connectionOf(choice: KubeconfigChoice, first: Chosen): Connection {
  const agents = new Map<string, Agent>();
  let chosen = first;
  let current: Awaited<ReturnType<typeof obtain>> | undefined;
  /** All requests share one login, for it may prompt, or use up a refresh token. */
  let pending: Promise<Credentials> | undefined;

  async function replace(reload: boolean): Promise<Credentials> {
    if (reload) chosen = choose({ ...choice, context: first.name });
    current = await obtain(chosen, agents).catch((cause: unknown) => {
      const problem = messageOf(cause).trim();
      throw new CredentialsError(`Cannot log in as ${chosen.user.name}: ${problem}`, { cause });
    });
    return current;
  }

  return {
    server: first.cluster.server,
    credentials(renew) {
      if (!renew && current && current.expiresAt > Date.now()) return Promise.resolve(current);
      return (pending ??= replace(renew).finally(() => (pending = undefined)));
    },
  };
}

export function contextNames(choice: KubeconfigChoice): string[] {
  return [...new Set(loadKubeconfig(choice).contexts.map(({ name }) => name))];
}

/** The chosen context of the user's kubeconfig, read as kubectl reads it. */
export function openKubeconfig(choice: KubeconfigChoice = {}): KubeconfigContext {
  const chosen = choose(choice);
  return {
    connection: connectionOf(choice, chosen),
    clusterName: chosen.cluster.name.replace(/^arn:[^/]+:cluster\//, ''),
    namespace: chosen.namespace ?? 'default',
  };
}
