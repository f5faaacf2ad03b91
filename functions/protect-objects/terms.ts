import { installNamespace, quarantineLabel } from '../../events/names.ts';
import type { Context } from '../shared/chores/chore.ts';
import { promptly, type Summary } from '../shared/copies/copy.ts';
import type { KubeObject, Volume } from '../shared/kubernetes/objects.ts';
import { effective, sourcesOf } from '../shared/settings/effective.ts';
import { isHoldable } from '../shared/storage/hold/list.ts';
import { shortestNotice } from '../shared/storage/loosening.ts';
import { askedBy } from '../shared/storage/terms.ts';
import { hasLabel, recordOf } from '../shared/storage/volume/record.ts';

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

export function termsOf(
  namespace: KubeObject,
  recorded: Summary | undefined,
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
  const notice = Math.max(shortestNotice, undoWindow);
  const endsAt = recorded.endsAt ?? new Date(context.now.getTime() + notice).toISOString();
  return { undoWindow, endsAt, copies: context.now < new Date(endsAt) };
}

/** A disk that could still be restored. */
export interface WaitingDisk {
  namespace: string;
  createdAt: number;
  /** When its claim went. One that is still held has gone just now. */
  goneAt: number;
}

export function waitingDiskOf(volume: Volume, claims: Set<string>): WaitingDisk | undefined {
  const { namespace, uid = '' } = volume.spec?.claimRef ?? {};
  const record = hasLabel(volume, quarantineLabel) ? recordOf(volume) : undefined;
  if (!namespace || claims.has(uid) || !(record ?? isHoldable(volume))) return undefined;
  return {
    namespace,
    createdAt: Date.parse(volume.metadata.creationTimestamp ?? ''),
    goneAt: record ? Date.parse(record.at) : Infinity,
  };
}

export function isPastWindow(deletedAt: string, undoWindow: number, now: Date): boolean {
  return Date.parse(deletedAt) + undoWindow <= now.getTime();
}

/** The earliest that a delete may have happened. A namespace goes as one, with all that was ever deleted in it. */
function earliestOf(noticedAt: string, { deletedAt, createdAt, lastSeen }: Summary): number {
  return (
    Date.parse(noticedAt === deletedAt ? createdAt : (lastSeen?.[noticedAt] ?? noticedAt)) -
    promptly
  );
}

/** A disk that went with an object, or after it, may need that object's password. */
export function hasExpired(
  deletedAt: string,
  summary: Summary,
  disks: WaitingDisk[],
  now: Date,
): boolean {
  const [earliest, latest] = [earliestOf(deletedAt, summary), Date.parse(deletedAt)];
  return (
    isPastWindow(deletedAt, summary.undoWindow, now) &&
    !disks.some(({ createdAt, goneAt }) => createdAt <= latest && goneAt >= earliest)
  );
}
