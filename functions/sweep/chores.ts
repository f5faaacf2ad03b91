import type { FindingRaised } from '../../events/bus.ts';
import type { Config } from '../../events/config/config.ts';
import { collectClaims } from '../collect-claims/chore.ts';
import { pinImages } from '../pin-images/chore.ts';
import { placePods } from '../place-pods/chore.ts';
import { protectClaims } from '../protect-claims/chore.ts';
import { protectObjects } from '../protect-objects/chore.ts';
import { reconcileClaims } from '../reconcile-claims/chore.ts';
import { relabel } from '../relabel/chore.ts';
import { settingsWithoutEffect, type MissingChores } from '../shared/chores/check-settings.ts';
import type { Chore } from '../shared/chores/chore.ts';
import { findingEntry } from '../shared/runtime/outcomes.ts';
import type { Target } from '../shared/runtime/platform.ts';
import { teardown } from '../teardown/chore.ts';

/** Every chore, in the routing table's order. */
export const chores: Chore[] = [
  pinImages,
  protectClaims,
  reconcileClaims,
  collectClaims,
  placePods,
  relabel,
  teardown,
  protectObjects,
];

/** The chores that a configuration installs. */
export function choresOf(config: Config): Chore[] {
  return chores.filter(({ name }) => config.chores.includes(name));
}

export function missingChores(config: Config): MissingChores {
  const missing = chores.filter(({ name }) => !config.chores.includes(name));
  return Object.fromEntries(
    missing.flatMap(({ name, optIns }) => optIns.map((key) => [key, name])),
  );
}

/** Without `protect-claims`, no chore would say that a namespace asks for protection in vain. */
export async function unservedWishes(
  { name, cluster, config }: Target,
  only?: string,
): Promise<FindingRaised[]> {
  if (config.chores.includes('protect-claims')) return [];
  const missing = { 'protect-claims': 'protect-claims', keep: 'protect-claims' };
  const namespaces = only
    ? [await cluster.get('Namespace', '', only)]
    : await cluster.listMetadata('Namespace', { lean: true });
  const findings = namespaces.flatMap((one) => (one ? settingsWithoutEffect(one, missing) : []));
  return findings.map((finding) => findingEntry({ name, config }, 'sweep', finding));
}
