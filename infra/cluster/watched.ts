import type { Config } from '../../events/config/config.ts';
import type { Kind } from '../../events/kinds.ts';
import { installNamespace } from '../../events/names.ts';
import { routes } from '../../events/routing.ts';
import type { Subject } from '../../functions/shared/chores/chore.ts';
import { journalNamespaceLabel } from '../../functions/shared/chores/journals.ts';
import { revisionLabel } from '../../functions/shared/workloads/workload.ts';

/** What the audit path drops after it has arrived, a watch need not ask for. */
const narrowed: Partial<Record<Kind, Omit<Subject, 'kind'>>> = {
  ConfigMap: {
    namespace: installNamespace,
    labels: { matchExpressions: [{ key: journalNamespaceLabel, operator: 'Exists' }] },
  },
  ReplicaSet: { labels: { matchExpressions: [{ key: revisionLabel, operator: 'DoesNotExist' }] } },
};

/** What `serve --watch` watches: each kind that wakes an installed chore. */
export function watchedBy({ chores }: Config): Subject[] {
  const woken = new Set(chores.flatMap((chore): readonly Kind[] => routes[chore].kinds));
  return [...woken].map((kind) => ({ kind, ...narrowed[kind] }));
}
