import type { Config } from '../../../events/config/config.ts';
import type { Chore } from '../chores/chore.ts';
import type { PolicyRule } from '../kubernetes/objects.ts';
import { allow } from '../kubernetes/rules.ts';

/** The RBAC that one function needs. */
export interface Access {
  cluster: PolicyRule[];
  /** In the namespace `kubetender` only. */
  installNamespace: PolicyRule[];
}

/** A chore's own rules, and what the runner needs for its pause, Events and ledgers. */
export function accessOf(chore: Chore, config: Config): Access {
  return {
    cluster: [
      ...chore.rules(config),
      ...allow(['get', 'list'], ['Namespace']),
      ...allow(['create'], ['Event']),
    ],
    installNamespace: [
      ...allow(['get', 'list', 'create', 'patch', 'delete'], ['ConfigMap']),
      ...(chore.installNamespaceRules ?? []),
    ],
  };
}
