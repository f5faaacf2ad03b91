import { randomBytes, X509Certificate } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { isIP } from 'node:net';
import { join } from 'node:path';
import { createSecureContext } from 'node:tls';
import * as z from 'zod';
import { ConfigError } from '../../events/config/config.ts';
import { messageOf } from '../../functions/shared/kubernetes/errors.ts';
import { parseRecord } from '../../functions/shared/kubernetes/records.ts';
import { selfSignedCertificate, type Certificate } from './certificate.ts';

export interface TlsFlags {
  tlsCert?: string;
  tlsKey?: string;
  tlsCa?: string;
}

const secret = z.string().regex(/^[\w-]{32,}$/);
const stateSchema = z.object({
  version: z.literal(1),
  secrets: z.object({ audit: secret, admission: secret }),
  selfSigned: z.object({ key: z.string(), cert: z.string() }).optional(),
});

/** What the API server was told, and so must outlive a restart. */
export interface Identity {
  secrets: z.infer<typeof stateSchema>['secrets'];
  tls: Certificate;
  /** What the API server is to trust. */
  ca: string;
}

function read(file: string): string {
  try {
    return readFileSync(file, 'utf8');
  } catch (cause) {
    throw new ConfigError(`Cannot read ${file}: ${messageOf(cause)}`, { cause });
  }
}

function problemWith(tls: Certificate, host: string): string | undefined {
  try {
    createSecureContext(tls);
    const certificate = new X509Certificate(tls.cert);
    if (Date.parse(certificate.validTo) < Date.now()) return `it expired on ${certificate.validTo}`;
    const match = isIP(host)
      ? certificate.checkIP(host)
      : certificate.checkHost(host, { subject: 'never' });
    return match ? undefined : `it is not valid for ${host}`;
  } catch (error) {
    return `it and its key are not a pair in PEM form (${messageOf(error)})`;
  }
}

function givenCertificate(
  { tlsCert, tlsKey, tlsCa }: TlsFlags,
  host: string,
): Certificate | undefined {
  if (!tlsCert && !tlsKey && !tlsCa) return undefined;
  if (!tlsCert || !tlsKey) throw new ConfigError('Give both --tls-cert and --tls-key.');
  const tls = { cert: read(tlsCert), key: read(tlsKey) };
  const problem = problemWith(tls, host);
  if (problem) throw new ConfigError(`${tlsCert}: cannot serve with this certificate: ${problem}`);
  return tls;
}

/** Reads the secrets and the certificate from a folder, and makes what is missing. */
export function identityIn(
  folder: string,
  host: string,
  flags: TlsFlags,
  note?: (message: string) => void,
): Identity {
  const file = join(folder, 'state.json');
  const given = givenCertificate(flags, host);
  const reading = parseRecord(existsSync(file) ? read(file) : undefined, stateSchema);
  if (reading.state === 'unreadable')
    throw new ConfigError(`${file}: ${reading.problem}. Delete it to start with new secrets`);

  const fresh = (): string => randomBytes(24).toString('hex');
  const stored = reading.state === 'present' ? reading.value : undefined;
  const secrets = stored?.secrets ?? { audit: fresh(), admission: fresh() };
  const kept = stored?.selfSigned;
  const problem = kept && !given ? problemWith(kept, host) : undefined;
  if (problem)
    note?.(`Making a new certificate, because ${problem}. Give the API server the new files.`);
  const tls = given ?? (kept && !problem ? kept : selfSignedCertificate([host]));

  if (!stored || (!given && tls !== kept)) {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    const state = { version: 1, secrets, selfSigned: given ? kept : tls };
    writeFileSync(file, JSON.stringify(state, null, 2), { mode: 0o600 });
  }
  return { secrets, tls, ca: flags.tlsCa ? read(flags.tlsCa) : tls.cert };
}
