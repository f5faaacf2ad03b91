import type { CredentialSource } from '../images/credentials/credential.ts';
import {
  credentialsIn,
  dockerConfigSchema,
  keyringSchema,
  type Keyring,
} from '../images/credentials/keyring.ts';
import { readJson } from '../images/json.ts';
import { RegistryError } from '../images/registry-error.ts';
import { ignoreForbidden, isForbidden } from '../kubernetes/errors.ts';
import type { Objects, PodSpec } from '../kubernetes/objects.ts';
import type { Reader } from '../kubernetes/reader.ts';

function keyringIn({ type, data = {} }: Objects['Secret']): Keyring | undefined {
  const text = (key: string): string => Buffer.from(data[key] ?? '', 'base64').toString();
  if (type === 'kubernetes.io/dockercfg') return readJson(text('.dockercfg'), keyringSchema);
  if (type !== 'kubernetes.io/dockerconfigjson') return undefined;
  return readJson(text('.dockerconfigjson'), dockerConfigSchema)?.auths;
}

/** The service account's secrets apply only when the pod lists none. */
async function secretNames(reader: Reader, namespace: string, spec: PodSpec): Promise<string[]> {
  let secrets = spec.imagePullSecrets;
  if (!secrets?.length) {
    const account = await reader
      .get('ServiceAccount', namespace, spec.serviceAccountName ?? 'default')
      .catch(ignoreForbidden);
    secrets = account?.imagePullSecrets;
  }
  return (secrets ?? []).flatMap(({ name }) => (name ? [name] : []));
}

/**
 * A pod's pull secrets, read on first use. The chore's own RBAC does not cover them: a namespace
 * that wants them used grants access itself.
 */
export function pullSecretsOf(reader: Reader, namespace: string, spec: PodSpec): CredentialSource {
  let reading: Promise<(Keyring | string)[]> | undefined;

  /** A secret's keyring or, if we may not read it, its name. */
  async function read(name: string): Promise<Keyring | string> {
    try {
      const secret = await reader.get('Secret', namespace, name);
      return (secret && keyringIn(secret)) ?? {};
    } catch (error) {
      if (isForbidden(error)) return name;
      throw error;
    }
  }

  return async (reference) => {
    reading ??= secretNames(reader, namespace, spec).then((names) => Promise.all(names.map(read)));
    const secrets = await reading;
    const found = secrets.flatMap((one) =>
      typeof one === 'string' ? [] : credentialsIn(one, reference),
    );
    const forbidden = secrets.filter((one) => typeof one === 'string');
    if (found.length > 0 || forbidden.length === 0) return found;
    throw new RegistryError(
      'denied',
      `the namespace does not grant access to the pull secret ${forbidden.join(', ')}`,
    );
  };
}
