import { execFile } from 'node:child_process';
import { readFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join } from 'node:path';
import * as z from 'zod';
import { readJson } from '../../functions/shared/images/json.ts';
import { dockerHub } from '../../functions/shared/images/reference.ts';
import { RegistryError } from '../../functions/shared/images/registry-error.ts';
import { remember } from '../../functions/shared/images/remember.ts';
import type {
  Credential,
  CredentialSource,
} from '../../functions/shared/images/credentials/credential.ts';
import {
  credentialsIn,
  dockerConfigSchema,
} from '../../functions/shared/images/credentials/keyring.ts';

type DockerConfig = z.infer<typeof dockerConfigSchema>;

const helperReplySchema = z.object({ Username: z.string(), Secret: z.string() });
const lifetime = 300_000;
const helperTimeout = 30_000;

/** What `docker login` left for the user who runs the command, credential helpers included. */
export function dockerLogin(environment: NodeJS.ProcessEnv = process.env): CredentialSource {
  const file = join(environment.DOCKER_CONFIG ?? join(homedir(), '.docker'), 'config.json');
  const configIn = remember(lifetime, readConfig);
  const fromHelper = remember(lifetime, async (registry) => {
    const { credHelpers, credsStore } = await configIn(file);
    const server = registry === dockerHub ? 'https://index.docker.io/v1/' : registry;
    const helper = new Map(Object.entries(credHelpers)).get(server) ?? credsStore;
    return helper ? askHelper(`docker-credential-${helper}`, server, environment) : [];
  });

  return async (reference) => {
    const written = credentialsIn((await configIn(file)).auths, reference);
    const helped = await fromHelper(reference.registry).catch((error: unknown) => {
      if (written.length === 0) throw error;
      return [];
    });
    return [...helped, ...written];
  };
}

async function readConfig(file: string): Promise<DockerConfig> {
  const text = await readFile(file, 'utf8').catch((cause: unknown) => {
    if (cause instanceof Error && 'code' in cause && cause.code === 'ENOENT') return '{}';
    throw new RegistryError('denied', `${file} cannot be read`, { cause });
  });
  const config = readJson(text.trim() || '{}', dockerConfigSchema);
  if (!config) throw new RegistryError('denied', `${file} is not a Docker config`);
  return config;
}

function askHelper(program: string, server: string, env: NodeJS.ProcessEnv): Promise<Credential[]> {
  return new Promise((resolve, reject) => {
    const child = execFile(program, ['get'], { env, timeout: helperTimeout }, (error, output) => {
      const reply = error ? undefined : readJson(output, helperReplySchema);
      if (reply?.Username === '<token>') {
        resolve([{ kind: 'refresh-token', token: reply.Secret }]);
      } else if (reply) {
        resolve([{ kind: 'password', username: reply.Username, password: reply.Secret }]);
      } else if (output.includes('credentials not found')) {
        resolve([]);
      } else {
        const what = error?.code === 'ENOENT' ? 'is not on PATH' : 'failed';
        reject(new RegistryError('denied', `the credential helper ${program} ${what}`));
      }
    });
    // A helper that exits without reading breaks the pipe; its exit is reported above.
    child.stdin?.on('error', () => undefined).end(server);
  });
}
