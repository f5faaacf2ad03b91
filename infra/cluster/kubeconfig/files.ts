import { existsSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { KubeConfig, type User } from '@kubernetes/client-node';
import { load } from 'js-yaml';
import * as z from 'zod';
import { CredentialsError, messageOf } from '../../../functions/shared/kubernetes/errors.ts';

export interface KubeconfigChoice {
  kubeconfig?: string;
  context?: string;
}

const named = { name: z.string().nullish() };

const extraUserSchema = z.object({
  tokenFile: z.string().nullish(),
  'as-uid': z.string().nullish(),
  'as-groups': z.array(z.string()).nullish(),
  'as-user-extra': z.record(z.string(), z.array(z.string())).nullish(),
});

/** The fields that kubectl reads and the client library drops. */
const extrasSchema = z.object({
  users: z.array(z.object({ ...named, user: extraUserSchema.nullish() })).nullish(),
  clusters: z
    .array(
      z.object({
        ...named,
        cluster: z
          .object({ extensions: z.array(z.object({ ...named, extension: z.unknown() })).nullish() })
          .nullish(),
      }),
    )
    .nullish(),
});

export interface WholeUser extends User, z.infer<typeof extraUserSchema> {
  /** The kubeconfig that defines it. Its relative paths start from there. */
  file?: string;
}

export type WholeCluster = KubeConfig['clusters'][number] & {
  /** What the cluster's entry holds for an exec plugin. */
  pluginConfig?: unknown;
};

export interface Kubeconfig extends Pick<KubeConfig, 'contexts' | 'currentContext'> {
  users: WholeUser[];
  clusters: WholeCluster[];
}

function parseFile(file: string): Kubeconfig {
  const text = readFileSync(file, 'utf8');
  const document = load(text);
  if (!document) return new KubeConfig();
  const config = new KubeConfig();
  config.loadFromString(text, { onInvalidEntry: 'filter' });
  config.makePathsAbsolute(dirname(file));
  const extras = extrasSchema.parse(document);
  return {
    contexts: config.contexts,
    currentContext: config.currentContext,
    users: config.users.map((user) => ({
      ...user,
      ...extras.users?.find(({ name }) => name === user.name)?.user,
      file: resolve(file),
    })),
    clusters: config.clusters.map((cluster) => ({
      ...cluster,
      pluginConfig: extras.clusters
        ?.find(({ name }) => name === cluster.name)
        ?.cluster?.extensions?.find(({ name }) => name === 'client.authentication.k8s.io/exec')
        ?.extension,
    })),
  };
}

function readFile(file: string): Kubeconfig {
  try {
    return parseFile(file);
  } catch (cause) {
    // Only the first line: a YAML error goes on to quote the file, credentials included.
    const problem =
      cause instanceof z.ZodError
        ? z.prettifyError(cause).replace(/\s+/g, ' ')
        : messageOf(cause).replace(/\n.*/s, '');
    throw new CredentialsError(`Cannot read the kubeconfig ${file}: ${problem}`, { cause });
  }
}

/** Merges as kubectl does: the first file to define a name, or the current context, wins. */
export function loadKubeconfig({ kubeconfig, context }: KubeconfigChoice): Kubeconfig {
  const listed = (process.env.KUBECONFIG ?? '').split(delimiter).filter((file) => file !== '');
  const candidates = listed.length > 0 ? listed : [join(homedir(), '.kube', 'config')];
  const parts = (kubeconfig ? [kubeconfig] : candidates.filter(existsSync)).map(readFile);
  if (parts.length === 0 && process.env.KUBERNETES_SERVICE_HOST) {
    const config = new KubeConfig();
    config.loadFromCluster();
    return config;
  }
  if (parts.length === 0) {
    throw new CredentialsError(
      `No kubeconfig at ${candidates.join(' or ')}. Pass --kubeconfig, or set KUBECONFIG.`,
    );
  }
  return {
    clusters: parts.flatMap((part) => part.clusters),
    users: parts.flatMap((part) => part.users),
    contexts: parts.flatMap((part) => part.contexts),
    currentContext: context ?? parts.find((part) => part.currentContext)?.currentContext ?? '',
  };
}

/** A path that a user's entry names, from the folder of its kubeconfig. */
export function pathFrom({ file = '' }: WholeUser, path: string): string {
  return resolve(dirname(file), path);
}
