import type { Config } from '../../events/config/config.ts';
import { admitAccess, mutatorsOf } from '../../functions/admit/index.ts';
import { accessOf, type Access } from '../../functions/shared/runtime/rules.ts';
import { sweepAccess } from './sweep-access.ts';
import { choresOf } from '../../functions/sweep/index.ts';

export function hasAdmission(config: Config): boolean {
  return config.aws.admission && mutatorsOf(config).length > 0;
}

/** What each installed function that calls the API server declares it needs, by its name. */
export function accessByFunction(config: Config): Map<string, Access> {
  return new Map([
    ...choresOf(config).map((chore) => [chore.name, accessOf(chore, config)] as const),
    ['sweep', sweepAccess(config)],
    ...(hasAdmission(config) ? [['admit', admitAccess] as const] : []),
  ]);
}
