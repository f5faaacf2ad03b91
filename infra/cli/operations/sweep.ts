import { messageOf } from '../../../functions/shared/kubernetes/errors.ts';
import { describe } from '../../../functions/shared/kubernetes/objects.ts';
import { listOf, readHold } from '../../../functions/shared/storage/hold/read.ts';
import { choresOf, unservedWishes } from '../../../functions/sweep/index.ts';
import { sweepHere, type SweepOptions, type SweepReport } from '../../host/sweep-here.ts';
import { resolverFor, type Connected } from '../connect.ts';
import { proveSweep } from './protect/check.ts';
import { callOffUninstall } from './uninstall/hook.ts';

type Choices = Pick<SweepOptions, 'namespace' | 'mustStop' | 'publish' | 'onProgress'>;

/** Runs the chores until nothing more is due, and then proves the protection or names what has none. */
export async function sweepAndProve(target: Connected, choices: Choices): Promise<SweepReport> {
  const { cluster, config } = target;
  const { namespace, mustStop, publish } = choices;
  await callOffUninstall(target);
  const before = listOf(await readHold(cluster));
  const report = await sweepHere({
    ...target,
    ...choices,
    namespace,
    // Where that chore is not installed, nothing else refreshes a namespace's copy.
    chores: choresOf({ ...config, chores: [...config.chores, 'protect-objects'] }),
    images: resolverFor(config),
  });
  const isProtecting = config.chores.includes('protect-claims') && !config.dryRun && !mustStop?.();
  const more = isProtecting
    ? await proveSweep(target, before, report.actions, namespace)
    : await unservedWishes(target, namespace);
  await publish?.(more.map((detail) => ({ 'detail-type': 'Finding Raised', detail }))).catch(
    () => undefined,
  );
  return { ...report, findings: [...report.findings, ...more] };
}

/** What a sweep has failed to do. Empty if it is complete. */
export function shortfallsOf({ findings, failures }: SweepReport): string[] {
  const has = (wanted: string): boolean => findings.some(({ reason }) => reason === wanted);
  return [
    ...failures.map(
      ({ chore, key, error }) => `${chore} failed on ${describe(key)}: ${messageOf(error)}`,
    ),
    ...(has('ProtectionMissing') ? ['Not everything that has opted in is protected.'] : []),
    ...(has('WriteRefused') ? ['Some writes were refused.'] : []),
  ];
}
