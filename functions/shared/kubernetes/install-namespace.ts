import { installNamespace } from '../../../events/names.ts';
import type { Cluster } from './cluster.ts';
import { isConflict, isNotFound } from './errors.ts';
import type { KubeObject, Manifest } from './objects.ts';

/** Creates an object in the namespace `kubetender`, and that namespace first if it is missing. */
export async function createInInstallNamespace(
  cluster: Cluster,
  object: Manifest,
): Promise<KubeObject> {
  try {
    return await cluster.write({ verb: 'create', object });
  } catch (error) {
    if (!isNotFound(error)) throw error;
  }
  try {
    const namespace = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: installNamespace } };
    await cluster.write({ verb: 'create', object: namespace });
  } catch (error) {
    if (!isConflict(error)) throw error;
  }
  return cluster.write({ verb: 'create', object });
}
