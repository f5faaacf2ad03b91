import { isKind } from '../../../events/kinds.ts';
import { userOf } from '../../../events/names.ts';
import { contains, installedObjects } from '../../../functions/install/index.ts';
import type { Cluster } from '../../../functions/shared/kubernetes/cluster.ts';
import { describe, refOf, type Manifest } from '../../../functions/shared/kubernetes/objects.ts';
import { copyOf } from '../../../functions/shared/kubernetes/writes.ts';
import type { Target } from '../../../functions/shared/runtime/platform.ts';
import { podRights, type PodKind } from '../../cluster/in-cluster.ts';
import { policyManifests } from '../../cluster/policies.ts';
import { permissionsOf, rbacManifests } from '../../cluster/rbac.ts';
import { shellCommand } from '../terminal.ts';
import { failed, ok, type Check } from './check.ts';

const rbacKinds = ['ClusterRoleBinding', 'RoleBinding', 'ClusterRole', 'Role'] as const;

function firstFew(problems: string[]): string {
  const more = problems.length > 3 ? `, and ${problems.length - 3} more` : '';
  return problems.slice(0, 3).join(', ') + more;
}

/** The chart groups a role's rules in its own way, so roles are compared by what they allow. */
async function differenceFrom(cluster: Cluster, manifest: Manifest): Promise<string[]> {
  const ref = refOf(manifest);
  const live = isKind(ref.kind) ? await cluster.get(ref.kind, ref.namespace, ref.name) : undefined;
  if (!live) return [`${describe(ref)} is missing`];
  const isSame = ref.kind.endsWith('Role')
    ? contains(permissionsOf(live), permissionsOf(manifest))
    : contains(live, copyOf(manifest));
  return isSame ? [] : [`${describe(ref)} has been changed`];
}

export function rbacCheck({ cluster, config }: Target, reinstall: string, pod?: PodKind): Check {
  return {
    name: 'RBAC',
    needs: 'Use a context that may read roles, bindings and admission policies.',
    async run() {
      const manifests = [
        ...policyManifests(config),
        ...rbacManifests(config),
        ...(pod ? podRights(config, pod) : []),
      ];
      const differences = await Promise.all(manifests.map((one) => differenceFrom(cluster, one)));
      if (differences.flat().length > 0)
        return failed(`${firstFew(differences.flat())}.`, reinstall);

      // `kubectl apply` removes nothing, so a chore that was dropped keeps its rights.
      const expected = new Set(manifests.map((manifest) => describe(refOf(manifest))));
      const left = (await installedObjects(cluster, rbacKinds)).filter(
        (one) => one.metadata.name.startsWith(userOf('')) && !expected.has(describe(one)),
      );
      if (left.length === 0) return ok(`All ${manifests.length} objects are as generated.`);
      const names = left.map(({ kind, metadata }) => `${kind.toLowerCase()}/${metadata.name}`);
      return failed(
        `Rights are left that nothing installed needs: ${firstFew(left.map(describe))}.`,
        shellCommand(['kubectl', 'delete', '-n', 'kubetender', ...names]),
      );
    },
  };
}
