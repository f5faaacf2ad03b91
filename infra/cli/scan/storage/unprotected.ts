import { settingPrefix } from '../../../../events/names.ts';
import type { Context } from '../../../../functions/shared/chores/chore.ts';
import { isKnown } from '../../../../functions/shared/kubernetes/known.ts';
import { isScratch } from '../../../../functions/shared/storage/claim/terms.ts';
import { askedOf, isOfUnprotectedClass } from '../../../../functions/shared/storage/claim/terms.ts';
import { gibOf, toCents } from '../../../../functions/shared/storage/cost.ts';
import { ownVolumeOf } from '../../../../functions/shared/storage/facts.ts';
import { outlastsClaim } from '../../../../functions/shared/storage/hold/read.ts';
import type { Disks } from '../../../../functions/shared/storage/read.ts';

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

export function exposureOf({ scope, claims, cluster }: Disks, context: Context): Exposure[] {
  const exposed = [...claims.values()].flatMap((facts) => {
    const volume = ownVolumeOf(facts);
    if (!volume || isScratch(facts) || outlastsClaim(volume, cluster.hold)) return [];
    const { terms, words } = askedOf(facts, context.config);
    const hasOptedOut =
      words['protect-claims'] !== undefined || isOfUnprotectedClass(facts.claim, context.config);
    // Without the right to read the hold, what has opted in is not known to be exposed.
    return terms.protectedBy && !isKnown(cluster.hold)
      ? []
      : { gib: gibOf(volume), isDue: !!terms.protectedBy, hasOptedOut };
  });
  if (exposed.length === 0) return [];
  const isUndecided = exposed.some(({ isDue, hasOptedOut }) => !isDue && !hasOptedOut);
  const remedy = isUndecided ? 'opt-in' : exposed.some(({ isDue }) => isDue) ? 'sweep' : undefined;
  return [
    {
      namespace: scope.namespace,
      claims: exposed.length,
      gib: exposed.reduce((sum, { gib }) => sum + gib, 0),
      remedy,
    },
  ];
}

function fixFor(exposures: Exposure[]): string[] | undefined {
  const names = exposures.filter(({ remedy }) => remedy === 'opt-in').map((one) => one.namespace);
  // Without --overwrite, a namespace that has opted out stays so.
  if (names.length > namespacesNamed)
    return ['kubectl', 'annotate', 'namespace', '--all', `${settingPrefix}protect-claims=enabled`];
  if (names.length > 0) return ['kubetender', 'protect', ...names, '--claims-only'];
  const [due, ...others] = exposures.filter(({ remedy }) => remedy === 'sweep');
  return due && ['kubetender', 'sweep', ...(others.length > 0 ? [] : ['-n', due.namespace])];
}

export function unprotectedIn(cluster: string, exposures: Exposure[]): Unprotected[] {
  const sum = (field: 'claims' | 'gib'): number =>
    toCents(exposures.reduce((total, exposure) => total + exposure[field], 0));
  const totals = { cluster, claims: sum('claims'), gib: sum('gib') };
  return exposures.length > 0 ? [{ ...totals, fix: fixFor(exposures) }] : [];
}
