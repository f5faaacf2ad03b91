// The client library runs a plugin without KUBERNETES_EXEC_INFO or a terminal, and hides what it
// writes to stderr. A plugin that prompts, or shows a device code, then waits for ever.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { isatty } from 'node:tty';
import * as z from 'zod';
import { messageOf } from '../../../functions/shared/kubernetes/errors.ts';
import { tryJson } from '../../../functions/shared/kubernetes/json.ts';
import { pathFrom, type WholeCluster, type WholeUser } from './files.ts';

const execSchema = z.object({
  apiVersion: z.string(),
  command: z.string(),
  args: z.array(z.string()).nullish(),
  env: z.array(z.object({ name: z.string(), value: z.string().default('') })).nullish(),
  installHint: z.string().nullish(),
  provideClusterInfo: z.boolean().nullish(),
  interactiveMode: z.enum(['Never', 'IfAvailable', 'Always']).nullish(),
});

const credentialSchema = z.object({
  status: z
    .object({
      token: z.string().nullish(),
      clientCertificateData: z.string().nullish(),
      clientKeyData: z.string().nullish(),
      expirationTimestamp: z.string().nullish(),
    })
    .refine(({ token, clientCertificateData }) => Boolean(token || clientCertificateData)),
});

export interface Login extends Pick<WholeUser, 'token' | 'certData' | 'keyData'> {
  /** It is used until then, or until the API server refuses it. */
  expiresAt: number;
}

const base64 = (data: string | Buffer | null | undefined): string | undefined =>
  data ? Buffer.from(data).toString('base64') : undefined;

function clusterInfo(cluster: WholeCluster): object {
  return {
    server: cluster.server,
    'tls-server-name': cluster.tlsServerName,
    'insecure-skip-tls-verify': cluster.skipTLSVerify || undefined,
    'certificate-authority-data':
      cluster.caData ?? base64(cluster.caFile && readFileSync(cluster.caFile)),
    'proxy-url': cluster.proxyUrl,
    config: cluster.pluginConfig ?? null,
  };
}

async function outputOf(user: WholeUser, cluster: WholeCluster): Promise<string> {
  const parsed = execSchema.safeParse(user.exec);
  if (!parsed.success) throw new Error(`its exec is wrong: ${z.prettifyError(parsed.error)}`);
  const { apiVersion, command, args, env, interactiveMode, ...exec } = parsed.data;
  const interactive = interactiveMode !== 'Never' && isatty(0);
  if (interactiveMode === 'Always' && !interactive)
    throw new Error(`${command} needs a terminal, and standard input is none`);
  const spec = { ...(exec.provideClusterInfo && { cluster: clusterInfo(cluster) }), interactive };
  const child = spawn(command.includes('/') ? pathFrom(user, command) : command, args ?? [], {
    stdio: [interactive ? 'inherit' : 'ignore', 'pipe', 'inherit'],
    env: {
      ...process.env,
      ...Object.fromEntries((env ?? []).map(({ name, value }) => [name, value])),
      KUBERNETES_EXEC_INFO: JSON.stringify({ kind: 'ExecCredential', apiVersion, spec }),
    },
  });
  const [output] = await Promise.all([text(child.stdout), once(child, 'close')]).catch(
    (cause: unknown) => {
      throw new Error(`${messageOf(cause)}\n${exec.installHint ?? ''}`, { cause });
    },
  );
  if (child.exitCode === 0) return output;
  throw new Error(`${command} ended with ${child.exitCode ?? child.signalCode ?? ''}`);
}

/** Runs a user's exec plugin as kubectl does. What it writes to stderr goes straight to the user. */
export async function execLogin(user: WholeUser, cluster: WholeCluster): Promise<Login> {
  const status = credentialSchema.safeParse(tryJson(await outputOf(user, cluster))).data?.status;
  // The output is not quoted, for it may hold a token.
  if (!status)
    throw new Error('its plugin printed no ExecCredential with a token or a certificate');
  return {
    token: status.token ?? undefined,
    ...(status.clientCertificateData && {
      certData: base64(status.clientCertificateData),
      keyData: base64(status.clientKeyData),
    }),
    expiresAt: status.expirationTimestamp ? Date.parse(status.expirationTimestamp) : Infinity,
  };
}
