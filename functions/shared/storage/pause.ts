import { installNamespace } from '../../../events/names.ts';
import type { Reader } from '../kubernetes/reader.ts';
import { annotationsOf, isPaused } from '../settings/effective.ts';

/** Whether the namespace `kubetender` is paused, which stops all but protection in the whole cluster. */
export async function isClusterPaused(reader: Reader): Promise<boolean> {
  const namespace = await reader.get('Namespace', '', installNamespace);
  return namespace !== undefined && isPaused([annotationsOf(namespace, 'namespace')]);
}
