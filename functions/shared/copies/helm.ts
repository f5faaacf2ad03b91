import { groupBy } from '../kubernetes/group-by.ts';
import type { Entry, Saved } from './entry.ts';

// Helm keeps each revision of a release in a Secret or, if told to, a ConfigMap.

const revisionsKept = 3;

/** The name of the release that this object is a revision of. */
export function releaseOf({ kind, metadata: { labels } }: Saved): string | undefined {
  const isRevision = ['Secret', 'ConfigMap'].includes(kind) && labels?.owner === 'helm';
  return isRevision && labels.version ? labels.name : undefined;
}

function revisionOf({ metadata }: Saved): number {
  return Number(metadata.labels?.version);
}

/** Each release keeps its last revisions and the deployed one, and so does each that was uninstalled. */
export function withoutOldRevisions(entries: Entry[]): Entry[] {
  const releases = groupBy(
    entries.filter(({ object }) => releaseOf(object)),
    ({ object, deletedAt }) => `${releaseOf(object) ?? ''} ${deletedAt ?? ''}`,
  );
  const old = new Set(
    [...releases.values()].flatMap((revisions) =>
      revisions
        .sort((one, other) => revisionOf(other.object) - revisionOf(one.object))
        .slice(revisionsKept)
        .filter(({ object }) => object.metadata.labels?.status !== 'deployed'),
    ),
  );
  return entries.filter((entry) => !old.has(entry));
}
