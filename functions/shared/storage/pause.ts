import { installNamespace } from '../../../events/names.ts';
import { isUnreadable, type Known } from '../kubernetes/known.ts';
import type { Reader } from '../kubernetes/reader.ts';
import { annotationsOf, isPaused } from '../settings/effective.ts';

/** No terms become weaker in a pause, or while it cannot be read whether there is one. */
export function mayBePaused(isPaused: Known<boolean>): boolean {
  return isPaused === true || isUnreadable(isPaused);
}

/** Whether the namespace `kubetender` is paused, which stops all but protection in the whole cluster. */
export async function isClusterPaused(reader: Reader): Promise<boolean> {
  const namespace = await reader.get('Namespace', '', installNamespace);
  return namespace !== undefined && isPaused([annotationsOf(namespace, 'namespace')]);
}
