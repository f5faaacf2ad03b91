import { installNamespace } from '../../events/names.ts';
import type { Context } from '../shared/chores/chore.ts';
import type { Summary } from '../shared/copies/copy.ts';
import type { KubeObject } from '../shared/kubernetes/objects.ts';
import { effective, sourcesOf } from '../shared/settings/effective.ts';
import { noticeEnd } from '../shared/storage/loosening.ts';
import { askedBy } from '../shared/storage/terms.ts';

// What is copied, and for how long it stays. As for disks, less protection takes a word or notice.

export type Terms = Pick<Summary, 'undoWindow' | 'endsAt'> & {
  /** Whether living objects are copied. What was deleted stays either way. */
  copies: boolean;
};

export function asksForCopy(namespace: KubeObject, { config }: Pick<Context, 'config'>): boolean {
  const { value } = effective('protect-objects', sourcesOf(undefined, namespace, config));
  // A copy of this one would be deleted with it.
  return value === 'enabled' && namespace.metadata.name !== installNamespace;
}

/** While `isFrozen`, no notice begins or runs out. */
export function termsOf(
  namespace: KubeObject,
  recorded: Summary | undefined,
  isFrozen: boolean,
  context: Context,
): Terms {
  const sources = sourcesOf(undefined, namespace, context.config);
  const { terms, words, unreadable } = askedBy(sources);
  const isSaid = words['undo-window'] !== undefined && unreadable.length === 0;
  const undoWindow = Math.max(terms.undoWindow, isSaid ? 0 : (recorded?.undoWindow ?? 0));
  if (asksForCopy(namespace, context)) return { undoWindow, copies: true };
  if (recorded?.fingerprint === undefined) return { undoWindow, copies: false };

  const { source, invalid } = effective('protect-objects', sources);
  if (source?.object) return { undoWindow, copies: invalid };
  if (isFrozen) return { undoWindow, endsAt: recorded.endsAt, copies: true };
  const endsAt = recorded.endsAt ?? noticeEnd({ undoWindow }, context.now);
  return { undoWindow, endsAt, copies: context.now < new Date(endsAt) };
}
