import * as z from 'zod';
import { isKind, kinds, type Kind } from '../../events/kinds.ts';
import { installNamespace, statePrefix } from '../../events/names.ts';
import type { Cluster } from '../shared/kubernetes/cluster.ts';
import { isNotFound } from '../shared/kubernetes/errors.ts';
import { isRecord } from '../shared/kubernetes/json.ts';
import { describe, type KubeObject } from '../shared/kubernetes/objects.ts';
import { pathOf } from '../shared/kubernetes/paths.ts';
import { installedBindingName } from '../shared/storage/hold/policy.ts';
import { isSoundBinding } from '../shared/storage/hold/read.ts';

/** Names the installation that a manifest belongs to. The namespace has none: it always stays. */
export const installationLabel = `${statePrefix}installation`;

export const manifestsSchema = z.array(
  z.looseObject({
    kind: z.custom<Kind>((kind) => typeof kind === 'string' && isKind(kind)),
    metadata: z.looseObject({ name: z.string(), namespace: z.string().optional() }),
  }),
);

export type Manifests = z.infer<typeof manifestsSchema>;

/** In the order of removal: the policy that confines the users goes only after their rights. */
export const installedKinds = [
  'MutatingWebhookConfiguration',
  'ClusterRoleBinding',
  'RoleBinding',
  'ClusterRole',
  'Role',
  'ValidatingAdmissionPolicyBinding',
  'ValidatingAdmissionPolicy',
  'ConfigMap',
] as const;

export async function installedObjects(
  cluster: Cluster,
  ofKinds: readonly Kind[] = installedKinds,
): Promise<KubeObject[]> {
  const labels = { matchExpressions: [{ key: installationLabel, operator: 'Exists' }] };
  const lists = ofKinds.map((kind) =>
    cluster.list(kind, {
      labels,
      namespace: kinds[kind].namespaced ? installNamespace : undefined,
    }),
  );
  // If one fails, the others must not go on trying after the function has answered.
  await Promise.allSettled(lists);
  return (await Promise.all(lists)).flat();
}

/** The API server adds defaults to objects, but a longer list is a difference. */
export function contains(actual: unknown, expected: unknown): boolean {
  if (Array.isArray(expected)) {
    return (
      Array.isArray(actual) &&
      actual.length === expected.length &&
      expected.every((item, index) => contains(actual[index], item))
    );
  }
  if (!isRecord(expected)) return actual === expected;
  return (
    isRecord(actual) &&
    Object.entries(expected).every(([field, value]) => contains(actual[field], value))
  );
}

const ownerOf = ({ metadata }: KubeObject): string => metadata.labels?.[installationLabel] ?? '';

function refuseForeign(installed: KubeObject[], installation: string): void {
  const foreign = installed.find((object) => ownerOf(object) !== installation);
  if (!foreign) return;
  throw new Error(
    `${describe(foreign)} belongs to the installation ${ownerOf(foreign)}. Take the cluster out of that one first.`,
  );
}

/** Whether `applyManifests` would change nothing. It only reads. */
export async function isApplied(
  cluster: Cluster,
  installation: string,
  manifests: Manifests,
): Promise<boolean> {
  const installed = await installedObjects(cluster);
  refuseForeign(installed, installation);
  // The namespace has no label, but what is in it shows that it exists.
  const wanted = manifests.filter(
    ({ kind, metadata }) => kind !== 'Namespace' && metadata.name !== installedBindingName,
  );
  return (
    isSoundBinding(
      await cluster.get('ValidatingAdmissionPolicyBinding', '', installedBindingName),
    ) &&
    installed.length === wanted.length &&
    wanted.every((manifest) => installed.some((object) => contains(object, manifest)))
  );
}

/** Makes an installation's objects in a cluster exactly `manifests`. None removes them all. */
export async function applyManifests(
  cluster: Cluster,
  installation: string,
  manifests: Manifests,
): Promise<void> {
  const installed = await installedObjects(cluster);
  if (manifests.length > 0) refuseForeign(installed, installation);

  for (const body of manifests) {
    const path = pathOf(kinds[body.kind], body.metadata.namespace, body.metadata.name);
    await cluster.request({
      method: 'PATCH',
      path: `${path}?fieldManager=kubetender-install&force=true`,
      contentType: 'application/apply-patch+yaml',
      body,
    });
  }

  for (const object of installed) {
    const isWanted = manifests.some(
      ({ kind, metadata }) => kind === object.kind && metadata.name === object.metadata.name,
    );
    if (isWanted || ownerOf(object) !== installation) continue;
    await cluster.write({ verb: 'delete', object }).catch((error: unknown) => {
      if (!isNotFound(error)) throw error;
    });
  }
}
