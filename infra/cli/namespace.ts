import type { Reader } from '../../functions/shared/kubernetes/reader.ts';
import { Failure } from './errors.ts';

/** A misspelt `-n` must not read as "nothing to do". A deleted namespace counts while it has volumes. */
export async function requireNamespace(cluster: Reader, name: string | undefined): Promise<void> {
  if (name === undefined || (await cluster.get('Namespace', '', name))) return;
  if ((await cluster.list('PersistentVolume', { claimNamespace: name, lean: true })).length > 0)
    return;
  throw new Failure(`There is no namespace ${name}, and no volume of it.`);
}
