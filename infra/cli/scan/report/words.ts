import { counted } from '../../../../functions/shared/chores/words.ts';
import { formatCost, formatGib, type ScanResult } from '../result.ts';
import { totalOf, type About, type StorageEntry } from '../storage/entry.ts';
import type { Unprotected } from '../storage/unprotected.ts';

// What the terminal, the page and `claims` say alike.

export function billOf(storage: StorageEntry[]): string {
  const { usdPerMonth, pricedGib, unpricedGib } = totalOf(storage);
  const priced = `Idle storage costs ${formatCost(usdPerMonth)} a month, for ${formatGib(pricedGib)}.`;
  if (unpricedGib === 0) return priced;
  const size = formatGib(unpricedGib);
  return pricedGib > 0
    ? `${priced} Another ${size} has no known price.`
    : `Idle storage holds ${size}, which has no known price.`;
}

export function keptWords(kept: StorageEntry[]): string {
  const { count, usdPerMonth, pricedGib, unpricedGib } = totalOf(kept);
  const cost = pricedGib > 0 ? `${formatCost(usdPerMonth)} a month` : 'no known price';
  const rest =
    pricedGib > 0 && unpricedGib > 0
      ? `, without ${formatGib(unpricedGib)} that has no known price`
      : '';
  return `Kept on purpose, and apart from idle storage: ${counted(count, 'unused disk')}, ${formatGib(pricedGib + unpricedGib)}, ${cost}${rest}.`;
}

/** Completes "idle since …". */
export function sinceWords({ since, atLeast }: Pick<About, 'since' | 'atLeast'>): string {
  return since ? `${atLeast ? 'at least ' : ''}${since.slice(0, 10)}` : 'unknown';
}

export function exposureWords(
  { cluster, claims, gib, fix }: Unprotected,
  { clusters }: ScanResult,
): string {
  const where = clusters.length > 1 ? ` in ${cluster}` : '';
  const remedy = fix
    ? 'This gives every delete an undo:'
    : 'They have opted out of protect-claims.';
  return `${formatGib(gib)} in ${counted(claims, 'claim')}${where} is not protected: deleting a claim deletes its disk. ${remedy}`;
}

const shortKinds: Record<string, string> = { PersistentVolumeClaim: 'pvc', PersistentVolume: 'pv' };

/** As kubectl takes it. An EBS volume's id says by itself what it is. */
export function nameOf({ object: { kind, name }, state }: StorageEntry): string {
  return state === 'detached' ? name : `${shortKinds[kind] ?? kind.toLowerCase()}/${name}`;
}

/** Findings that an entry of `storage` says again, with its cost and its owner. */
export function isAboutIdleStorage({ reason }: { reason: string }): boolean {
  return reason === 'OrphanedClaim';
}
