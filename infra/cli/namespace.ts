import type { Reader } from '../../functions/shared/kubernetes/reader.ts';
import { protectedLabel, quarantineLabel } from '../../functions/shared/storage/volume/record.ts';
import { Failure } from './errors.ts';

/** A misspelt `-n` must not read as "nothing to do". A deleted namespace counts while it has volumes. */
export async function requireNamespace(cluster: Reader, name: string | undefined): Promise<void> {
  if (name === undefined || (await cluster.get('Namespace', '', name))) return;
  for (const label of [quarantineLabel, protectedLabel]) {
    const labels = { matchLabels: { [label]: name } };
    if ((await cluster.listMetadata('PersistentVolume', { labels })).length > 0) return;
  }
  throw new Failure(`There is no namespace ${name}, and no quarantined volume of it.`);
}
