import { settingPrefix } from '../../../../events/names.ts';
import { protectorOf } from '../../../../functions/collect-claims/protection.ts';
import type { ClaimsView } from '../../../../functions/shared/storage/read.ts';
import { isTemporary } from '../../../../functions/shared/storage/claim/owners.ts';
import { gibOf, toCents } from '../../../../functions/shared/storage/cost.ts';
import { policyOf } from '../../../../functions/shared/storage/volume/record.ts';

/** The claims of one namespace whose disks would go with them. */
export interface Exposure {
  namespace: string;
  claims: number;
  gib: number;
  /** What would protect any of them. Nothing would if all have opted out. */
  remedy?: 'opt-in' | 'sweep';
}

/** The same for a cluster. */
export interface Unprotected extends Pick<Exposure, 'claims' | 'gib'> {
  cluster: string;
  fix?: string[];
}

const namespacesNamed = 8;

export function exposureOf({ namespace, claims }: ClaimsView): Exposure[] {
  const exposed = [...claims.values()].filter(
    ({ claim, volume }) => volume && policyOf(volume) !== 'Retain' && !isTemporary(claim),
  );
  if (exposed.length === 0) return [];
  const isUndecided = exposed.some(
    (facts) => !facts.settings['protect-claims'].source?.object && !protectorOf(facts),
  );
  const isDue = exposed.some((facts) => protectorOf(facts));
  const gib = exposed.reduce((sum, { volume }) => sum + (volume ? gibOf(volume) : 0), 0);
  const remedy = isUndecided ? 'opt-in' : isDue ? 'sweep' : undefined;
  return [{ namespace, claims: exposed.length, gib, remedy }];
}

function fixFor(exposures: Exposure[]): string[] | undefined {
  const names = exposures.filter(({ remedy }) => remedy === 'opt-in').map((one) => one.namespace);
  // Without --overwrite, a namespace that has opted out stays so.
  const which = names.length > namespacesNamed ? ['--all'] : names;
  if (names.length > 0)
    return ['kubectl', 'annotate', 'namespace', ...which, `${settingPrefix}protect-claims=enabled`];
  const [due, ...others] = exposures.filter(({ remedy }) => remedy === 'sweep');
  return due && ['kubetender', 'sweep', ...(others.length > 0 ? [] : ['-n', due.namespace])];
}

export function unprotectedIn(cluster: string, exposures: Exposure[]): Unprotected[] {
  const sum = (field: 'claims' | 'gib'): number =>
    toCents(exposures.reduce((total, exposure) => total + exposure[field], 0));
  const totals = { cluster, claims: sum('claims'), gib: sum('gib') };
  return exposures.length > 0 ? [{ ...totals, fix: fixFor(exposures) }] : [];
}
