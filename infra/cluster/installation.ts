import * as z from 'zod';
import { ConfigError, parseConfig, type Config } from '../../events/config/config.ts';
import { installNamespace } from '../../events/names.ts';
import type { ConfigMap, Manifest } from '../../functions/shared/kubernetes/objects.ts';
import type { Reader } from '../../functions/shared/kubernetes/reader.ts';
import { parseRecord } from '../../functions/shared/kubernetes/records.ts';
import packageJson from '../../package.json' with { type: 'json' };

export const release: string = packageJson.version;

export const installationName = 'installation';
const field = 'installation.json';

const installationSchema = z.object({
  version: z.literal(1),
  release: z.string(),
  cluster: z.string(),
  config: z.unknown(),
});

export interface Installation {
  release: string;
  /** The name that the installation knows this cluster by. */
  cluster: string;
  config: Config;
}

export function installationData(cluster: string, config: Config): Record<string, string> {
  return { [field]: JSON.stringify({ version: 1, release, cluster, config }, null, 2) };
}

/** Publishes the effective configuration, so that the command decides as the functions do. */
export function installationManifest(cluster: string, config: Config): Manifest {
  return {
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { name: installationName, namespace: installNamespace },
    data: installationData(cluster, config),
  };
}

export async function readInstallation(reader: Reader): Promise<Installation | undefined> {
  const stored = await reader.get('ConfigMap', installNamespace, installationName);
  return stored && installationIn(stored);
}

export function installationIn(stored: ConfigMap): Installation {
  const source = `the ConfigMap ${installNamespace}/${stored.metadata.name}`;
  const reading = parseRecord(stored.data?.[field] ?? '', installationSchema);
  if (reading.state !== 'present') {
    const problem = reading.state === 'unreadable' ? reading.problem : 'is empty';
    throw new ConfigError(
      `Cannot use ${source}: it ${problem}. Upgrade kubetender, or pass --config.`,
    );
  }
  return { ...reading.value, config: parseConfig(reading.value.config, source) };
}
