import * as z from 'zod';
import type { Config } from '../../events/config/config.ts';
import { installNamespace, userOf } from '../../events/names.ts';
import type { Manifest } from '../../functions/shared/kubernetes/objects.ts';
import type { Access } from '../../functions/shared/runtime/rules.ts';
import { accessByFunction } from './access.ts';

const apiGroup = 'rbac.authorization.k8s.io';

/** A ClusterRole and a Role at home, each of this name and with its binding. */
export function grants(name: string, subjects: object[], access: Access): Manifest[] {
  const apiVersion = `${apiGroup}/v1`;
  const roles = [
    { kind: 'ClusterRole', metadata: { name }, rules: access.cluster },
    {
      kind: 'Role',
      metadata: { name, namespace: installNamespace },
      rules: access.installNamespace,
    },
  ];
  return roles
    .filter(({ rules }) => rules.length > 0)
    .flatMap(({ kind, metadata, rules }) => [
      { apiVersion, kind, metadata, rules },
      { apiVersion, kind: `${kind}Binding`, metadata, roleRef: { apiGroup, kind, name }, subjects },
    ]);
}

const names = z.array(z.string()).default(['']);
const roleSchema = z.object({
  rules: z
    .array(z.object({ apiGroups: names, resources: names, verbs: names, resourceNames: names }))
    .nullish(),
});

/** What a role allows, as sorted lines that do not depend on how its rules are grouped. */
export function permissionsOf(role: object): string[] {
  const lines = (roleSchema.parse(role).rules ?? []).flatMap((rule) =>
    [rule.verbs, rule.apiGroups, rule.resources, rule.resourceNames].reduce((heads, words) =>
      heads.flatMap((head) => words.map((word) => `${head} ${word}`)),
    ),
  );
  return [...new Set(lines)].sort();
}

/** Roles and bindings that give each function's user what the function declares, and no more. */
export function rbacManifests(config: Config): Manifest[] {
  return [...accessByFunction(config)].flatMap(([name, access]) =>
    grants(userOf(name), [{ apiGroup, kind: 'User', name: userOf(name) }], access),
  );
}
