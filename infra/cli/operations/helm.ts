import { gunzipSync, gzipSync } from 'node:zlib';
import * as z from 'zod';
import type { Saved } from '../../../functions/shared/copies/entry.ts';
import { valueAt } from '../../../functions/shared/kubernetes/json.ts';

// A revision of a Helm release is gzipped JSON in base64, which a Secret encodes once more.

const releaseSchema = z.looseObject({ info: z.looseObject({ first_deployed: z.string() }) });

export function decodeRelease(revision: {
  kind: string;
}): z.infer<typeof releaseSchema> | undefined {
  try {
    const stored = String(valueAt(revision, 'data', 'release'));
    const text = revision.kind === 'Secret' ? Buffer.from(stored, 'base64').toString() : stored;
    return releaseSchema.parse(JSON.parse(gunzipSync(Buffer.from(text, 'base64')).toString()));
  } catch {
    return undefined;
  }
}

/** The same for all revisions of one `helm install`, and for no other of that name. */
export function installationOf(revision: Saved): string | undefined {
  return decodeRelease(revision)?.info.first_deployed;
}

export function isUninstalled({ metadata }: Saved): boolean {
  return metadata.labels?.status?.startsWith('uninstall') ?? false;
}

/** Helm marks a revision before it deletes it, and upgrades no release whose last one has that mark. */
export function markDeployed(draft: Saved): void {
  const release = isUninstalled(draft) ? decodeRelease(draft) : undefined;
  if (!release) return;
  const info = {
    ...release.info,
    status: 'deployed',
    deleted: undefined,
    description: 'Restored by kubetender',
  };
  const text = gzipSync(JSON.stringify({ ...release, info })).toString('base64');
  draft.data = { release: draft.kind === 'Secret' ? Buffer.from(text).toString('base64') : text };
  draft.metadata.labels = { ...draft.metadata.labels, status: 'deployed' };
}
