// Which clusters an installation serves: those that it lists, and those that have its tags.
import type { ClusterConfig } from '../../../events/config/clusters.ts';
import type { Config } from '../../../events/config/config.ts';

export function listedAs({ clusters }: Config, name: string): ClusterConfig | undefined {
  return clusters.find((cluster) => cluster.name === name);
}

export function hasTags({ aws }: Config, tags: Record<string, string> = {}): boolean {
  const wanted = Object.entries(aws.discover?.tags ?? {});
  return wanted.length > 0 && wanted.every(([key, value]) => tags[key] === value);
}

/** Whether the stack applies the manifests to this EKS cluster. */
export function isInstalled(config: Config, name: string): boolean {
  return listedAs(config, name)?.install ?? config.aws.install;
}

/** Whether the stack subscribes to EKS's audit logs. */
export function hasForwarder({ clusters, aws }: Config): boolean {
  return aws.audit && (aws.discover !== undefined || clusters.some(({ external }) => !external));
}

/** Whether several clusters may share the queues. */
export function isFleet({ clusters, aws }: Config): boolean {
  return clusters.length > 1 || aws.discover !== undefined;
}
