import { generateKeyPairSync, randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { type Certificate, selfSignedCertificate } from '../host/certificate.ts';
import { writeKubeconfig, type Access } from './kubeconfig.ts';

/** Names under which the sandbox's own parts appear in the audit log. */
export const builtInUsers = {
  admin: 'admin',
  standIn: 'sandbox:stand-in',
  controllerManager: 'system:kube-controller-manager',
  scheduler: 'system:kube-scheduler',
};

const administrators = [builtInUsers.admin, builtInUsers.standIn];

export interface Credentials {
  files: { certificate: string; key: string; serviceAccountKey: string; tokens: string };
  accessFor: (user: string) => Access;
  kubeconfigFor: (user: string) => string;
}

export function loopbackCertificate(): Certificate {
  return selfSignedCertificate(['127.0.0.1', 'localhost']);
}

/** Writes the API server's keys and a static token for each user. */
export function createCredentials(
  directory: string,
  server: string,
  users: readonly string[],
  { key, cert }: Certificate = loopbackCertificate(),
): Credentials {
  const write = (name: string, text: string | Buffer): string => {
    const path = join(directory, name);
    writeFileSync(path, text, { mode: 0o600 });
    return path;
  };
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const tokens = new Map(
    [...Object.values(builtInUsers), ...users].map((user) => [
      user,
      randomBytes(24).toString('hex'),
    ]),
  );
  const tokenLines = [...tokens].map(([user, token]) =>
    [token, user, user, ...(administrators.includes(user) ? ['system:masters'] : [])].join(','),
  );

  function accessFor(user: string): Access {
    const token = tokens.get(user);
    if (token === undefined) {
      throw new Error(`The sandbox has no user ${user}: name it in the option "users"`);
    }
    return { server, ca: cert, token };
  }

  const kubeconfigs = new Map<string, string>();
  function kubeconfigFor(user: string): string {
    const name =
      user === builtInUsers.admin ? 'kubeconfig' : `kubeconfig-${encodeURIComponent(user)}`;
    const path = kubeconfigs.get(user) ?? writeKubeconfig(join(directory, name), accessFor(user));
    kubeconfigs.set(user, path);
    return path;
  }

  return {
    files: {
      certificate: write('server.crt', cert),
      key: write('server.key', key),
      serviceAccountKey: write('accounts.key', privateKey.export({ type: 'sec1', format: 'pem' })),
      tokens: write('tokens.csv', `${tokenLines.join('\n')}\n`),
    },
    accessFor,
    kubeconfigFor,
  };
}
