import type { Config } from '../../events/config/config.ts';
import { allow } from '../../functions/shared/kubernetes/rules.ts';
import type { Access } from '../../functions/shared/runtime/rules.ts';
import { choresOf } from '../../functions/sweep/index.ts';

/** Only reads: what the installed chores look for, and the ledgers and journals at home. */
export function sweepAccess(config: Config): Access {
  const subjects = choresOf(config).flatMap((chore) => chore.subjects);
  const everywhere = subjects.filter(({ namespace }) => !namespace).map(({ kind }) => kind);
  return {
    cluster: [
      ...allow(['list'], [...new Set(['Namespace' as const, ...everywhere])]),
      ...choresOf(config).flatMap((chore) => chore.discover?.rules ?? []),
    ],
    installNamespace: allow(['list'], ['ConfigMap']),
  };
}
