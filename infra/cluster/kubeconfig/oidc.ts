// The client library's refresh sends no client secret, trusts no `idp-certificate-authority`, and
// stores nothing. An issuer that rotates refresh tokens would thus log the user out of kubectl too.
import { readFileSync, writeFileSync } from 'node:fs';
import { request as requestHttp, type IncomingMessage } from 'node:http';
import { request as requestHttps } from 'node:https';
import { text } from 'node:stream/consumers';
import { dump, load } from 'js-yaml';
import * as z from 'zod';
import { second } from '../../../events/duration.ts';
import { isRecord, tryJson, valueAt } from '../../../functions/shared/kubernetes/json.ts';
import { accessTo } from './access.ts';
import type { Login } from './exec-plugin.ts';
import { pathFrom, type WholeUser } from './files.ts';

const providerSchema = z.object({
  'idp-issuer-url': z.string(),
  'client-id': z.string(),
  'client-secret': z.string().optional(),
  'id-token': z.string().optional(),
  'refresh-token': z.string().optional(),
  'idp-certificate-authority': z.string().optional(),
  'idp-certificate-authority-data': z.string().optional(),
});

type Provider = z.infer<typeof providerSchema>;

const tokensSchema = z.object({ id_token: z.string(), refresh_token: z.string().optional() });

/** A token counts as expired this much early, as in kubectl. */
const margin = 10 * second;

function expiryOf(token = ''): number {
  const claims = tryJson(Buffer.from(token.split('.')[1] ?? '', 'base64url').toString());
  return Number(valueAt(claims, 'exp') ?? 0) * second - margin;
}

/** The issuer's answer, whatever its status: a refusal explains itself in JSON too. */
async function ask(
  provider: Provider,
  url: string,
  post?: { form: Record<string, string>; auth?: string },
): Promise<unknown> {
  const trust = {
    caFile: provider['idp-certificate-authority'],
    caData: provider['idp-certificate-authority-data'],
  };
  const issuer = { name: 'issuer', server: url, skipTLSVerify: false, ...trust };
  const agent = (await accessTo(issuer, { name: 'client' })).createAgent();
  const options = {
    agent,
    signal: AbortSignal.timeout(30 * second),
    ...(post && {
      method: 'POST',
      auth: post.auth,
      headers: { 'content-type': 'application/x-www-form-urlencoded' },
    }),
  };
  try {
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      (url.startsWith('https:') ? requestHttps : requestHttp)(url, options, resolve)
        .on('error', reject)
        .end(post && new URLSearchParams(post.form).toString());
    });
    return tryJson(await text(response));
  } finally {
    agent.destroy();
  }
}

async function refresh(provider: Provider): Promise<z.infer<typeof tokensSchema>> {
  const { 'client-id': id, 'client-secret': secret = '', 'refresh-token': token } = provider;
  if (!token) throw new Error('its id-token has expired, and it has no refresh-token');
  const discovery = `${provider['idp-issuer-url'].replace(/\/$/, '')}/.well-known/openid-configuration`;
  const endpoint = valueAt(await ask(provider, discovery), 'token_endpoint');
  if (typeof endpoint !== 'string') throw new Error(`${discovery} names no token_endpoint`);
  const form = { grant_type: 'refresh_token', refresh_token: token };
  // Issuers take the client's secret in a header or in the form, and kubectl tries both.
  let answer: unknown;
  for (const post of [
    { form, auth: [id, secret].map(encodeURIComponent).join(':') },
    { form: { ...form, client_id: id, ...(secret && { client_secret: secret }) } },
  ]) {
    answer = await ask(provider, endpoint, post);
    const tokens = tokensSchema.safeParse(answer).data;
    if (tokens) return tokens;
  }
  const problem = valueAt(answer, 'error_description') ?? valueAt(answer, 'error');
  const because = typeof problem === 'string' ? problem : 'it sent no id_token';
  throw new Error(`${endpoint} did not refresh its id-token: ${because}`);
}

/** The provider's entry as its file has it now, for kubectl may have refreshed it meanwhile. */
function storedEntry({ file = '', name }: WholeUser): { document: unknown; entry: unknown } {
  const document = load(readFileSync(file, 'utf8'));
  const users = z.array(z.unknown()).parse(valueAt(document, 'users'));
  const user = users.find((one) => valueAt(one, 'name') === name);
  return { document, entry: valueAt(user, 'user', 'auth-provider', 'config') };
}

/** The `oidc` auth-provider's token, refreshed and written back to the kubeconfig if it has expired. */
export async function oidcLogin(user: WholeUser): Promise<Login> {
  const parsed = providerSchema.safeParse(storedEntry(user).entry);
  if (!parsed.success)
    throw new Error(`its auth-provider is wrong: ${z.prettifyError(parsed.error)}`);
  const { 'id-token': token, 'idp-certificate-authority': ca } = parsed.data;
  if (expiryOf(token) > Date.now()) return { token, expiresAt: expiryOf(token) };

  const tokens = await refresh({
    ...parsed.data,
    'idp-certificate-authority': ca && pathFrom(user, ca),
  });
  const { document, entry } = storedEntry(user);
  if (isRecord(entry) && user.file) {
    entry['id-token'] = tokens.id_token;
    entry['refresh-token'] = tokens.refresh_token ?? parsed.data['refresh-token'];
    writeFileSync(user.file, dump(document, { lineWidth: -1 }));
  }
  return { token: tokens.id_token, expiresAt: expiryOf(tokens.id_token) };
}
