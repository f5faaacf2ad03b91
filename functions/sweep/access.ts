import type { Config } from '../../events/config/config.ts';
import { allow } from '../shared/kubernetes/rules.ts';
import type { Access } from '../shared/runtime/rules.ts';
import { choresOf } from './chores.ts';

/** Only reads: what the installed chores look for, and the ledgers and journals at home. */
export function sweepAccess(config: Config): Access {
  const subjects = choresOf(config).flatMap((chore) => chore.subjects);
  const everywhere = subjects.filter(({ namespace }) => !namespace).map(({ kind }) => kind);
  return {
    cluster: [
      ...allow(['list'], [...new Set(['Namespace' as const, ...everywhere])]),
      ...choresOf(config).flatMap((chore) => chore.discover?.rules ?? []),
    ],
    home: allow(['list'], ['ConfigMap']),
  };
}
