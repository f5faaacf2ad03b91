import type { Config } from '../../events/config/config.ts';
import { kinds } from '../../events/kinds.ts';
import { installNamespace } from '../../events/names.ts';
import { installationLabel, installedKinds } from '../../functions/install/index.ts';
import { installerUser } from '../../functions/shared/aws/names.ts';
import type { Manifest } from '../../functions/shared/kubernetes/objects.ts';
import { allow } from '../../functions/shared/kubernetes/rules.ts';
import { holdRules } from '../../functions/shared/storage/hold/read.ts';

const apiGroup = 'rbac.authorization.k8s.io';

/** Lets `install` see that a cluster is in order without becoming cluster-admin. */
export function installerManifests({ name }: Config): Manifest[] {
  return (['ClusterRole', 'Role'] as const).flatMap((kind) => {
    const isNamespaced = kind === 'Role';
    const common = {
      apiVersion: `${apiGroup}/v1`,
      metadata: {
        name: installerUser,
        namespace: isNamespaced ? installNamespace : undefined,
        labels: { [installationLabel]: name },
      },
    };
    const listed = installedKinds.filter((one) => kinds[one].namespaced === isNamespaced);
    return [
      { ...common, kind, rules: [...allow(['list'], listed), ...(isNamespaced ? [] : holdRules)] },
      {
        ...common,
        kind: `${kind}Binding`,
        roleRef: { apiGroup, kind, name: installerUser },
        subjects: [{ apiGroup, kind: 'User', name: installerUser }],
      },
    ];
  });
}
