import { takeCensus, type Census } from '../storage/census.ts';
import type { Platform, Target } from './platform.ts';

/** Counts a cluster's storage, and reports the figures as metrics. */
export async function reportStorage(
  { name, cluster, config }: Target,
  count: Platform['count'],
): Promise<Census> {
  const census = await takeCensus(cluster, config);
  count('ProtectedGib', name, census.protectedGib);
  count('QuarantinedGib', name, census.quarantinedGib);
  count('HeldVolumes', name, census.heldVolumes);
  count('UnprotectedClaims', name, census.unprotectedClaims);
  return census;
}
