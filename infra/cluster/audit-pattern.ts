import { kinds } from '../../events/kinds.ts';
import { installNamespace, userOf } from '../../events/names.ts';
import { routes, type ChoreName } from '../../events/routing.ts';

const equals = (field: string, value: string): string => `$.${field} = "${value}"`;
const any = (...terms: string[]): string => `(${terms.join(' || ')})`;
const all = (...terms: string[]): string => `(${terms.join(' && ')})`;

/**
 * The CloudWatch Logs filter for an EKS audit log: the successful writes that may wake a chore,
 * in at most 1,024 characters. It avoids `!=`, whose meaning for an absent field is not documented.
 */
export function auditPattern(chores: readonly ChoreName[]): string {
  const watched = [...new Set(chores.flatMap((chore) => routes[chore].kinds))].sort();
  const resources = watched.map((kind) => {
    const term = equals('objectRef.resource', kinds[kind].resource);
    return kind === 'ConfigMap' ? all(term, equals('objectRef.namespace', installNamespace)) : term;
  });
  const write = all(
    any(...['create', 'update', 'patch', 'delete*'].map((verb) => equals('verb', verb))),
    '$.responseStatus.code < 300',
    any(
      '$.objectRef.subresource NOT EXISTS',
      equals('objectRef.subresource', 'scale'),
      equals('objectRef.subresource', 'eviction'),
    ),
    any(...resources),
  );
  // A cluster may go for days without a write. Each sweep's list shows that the stream is alive.
  const heartbeat = all(
    equals('user.username', userOf('sweep')),
    equals('objectRef.resource', 'namespaces'),
  );
  return `{ ${write} || ${heartbeat} }`;
}
