import type { Config } from '../../events/config/config.ts';
import { installNamespace, isSystemNamespace } from '../../events/names.ts';
import { matchesGlob } from '../shared/settings/globs.ts';

/** Whatever the configuration or the caller says. */
export function isPermanent(namespace: string): boolean {
  return namespace === 'default' || namespace === installNamespace || isSystemNamespace(namespace);
}

/** Whether the setting is obeyed on the workloads of this namespace. */
export function isListed(namespace: string, config: Config): boolean {
  return config.teardown.namespaces.some((glob) => matchesGlob(glob, namespace));
}

/** Whether it is obeyed on the Namespace itself. */
export function mayExpire(namespace: string, config: Config): boolean {
  return config.teardown.deleteNamespaces && isListed(namespace, config) && !isPermanent(namespace);
}
