import { Option, type Command } from 'commander';
import pMap from 'p-map';
import type { FindingRaised } from '../../../events/bus.ts';
import { counted } from '../../../functions/shared/chores/words.ts';
import { ignoreForbidden } from '../../../functions/shared/kubernetes/errors.ts';
import { findingEntry } from '../../../functions/shared/runtime/outcomes.ts';
import { hasOldRelease } from '../../../functions/shared/storage/earlier-releases.ts';
import { readInstallation } from '../../cluster/installation.ts';
import { connect, type Connected } from '../connect.ts';
import { Failure, UsageError } from '../errors.ts';
import { interruptSignal } from '../interrupt.ts';
import { checkCluster, checkNamespace, protectNamespace } from '../operations/protect.ts';
import {
  dryRunOption,
  examples,
  outputOption,
  withClusterFlags,
  type ClusterFlags,
  type OutputFlags,
} from '../options.ts';
import { printReport } from '../report.ts';
import { progress } from '../terminal.ts';

interface Flags extends ClusterFlags, OutputFlags {
  check?: boolean;
  claimsOnly?: boolean;
}

const isFailure = ({ reason }: FindingRaised): boolean => reason !== 'ProtectionEnding';

async function requireLiving({ cluster }: Connected, names: string[]): Promise<void> {
  for (const name of names) {
    const namespace = await cluster.get('Namespace', '', name);
    if (!namespace) throw new Failure(`There is no namespace ${name}. Nothing was changed.`);
  }
}

async function check(target: Connected, names: string[], flags: Flags): Promise<void> {
  const checks =
    names.length > 0
      ? await pMap(names, (name) => checkNamespace(target, name), { concurrency: 4 })
      : await checkCluster(target);
  const findings = checks.flatMap((one) =>
    one.findings.map((finding) => findingEntry(target, 'protect-claims', finding)),
  );
  const proved = checks.flatMap(({ namespace, proved: some }) =>
    some.map((name) => ({ namespace, name })),
  );
  const report = { actions: [], findings, proved };
  printReport(report, flags);
  if (findings.length > 0)
    throw new Failure(`Protection is not proved. ${counted(proved.length, 'PVC')} would be held.`);
  progress(
    proved.length > 0
      ? `Proved by dry runs: ${counted(proved.length, 'PVC')} would be held.`
      : 'No PVC has opted in to protection.',
  );
}

async function warnIfUnattended({ cluster }: Connected): Promise<void> {
  const installation = await readInstallation(cluster).catch(() => undefined);
  const isOld = await hasOldRelease(cluster).catch(ignoreForbidden);
  if (
    installation?.config.chores.includes('protect-claims') &&
    !installation.config.dryRun &&
    !isOld
  )
    return;
  progress(
    'Nothing is installed that would end holds. A deleted PVC\'s disk is safe, but stays held until "kubetender sweep" or "kubetender serve" runs, and hundreds of held volumes slow all binding.',
  );
}

async function protect(target: Connected, names: string[], flags: Flags): Promise<void> {
  const signal = interruptSignal();
  // A rehearsing installation must not make this do nothing.
  const options = {
    ...target,
    config: { ...target.config, dryRun: flags.dryRun === true },
    mustStop: () => signal.aborted,
  };
  const results = await pMap(names, (name) => protectNamespace(options, name, ['protect-claims']), {
    concurrency: 1,
  });
  const findings = results.flatMap((one) => one.findings);
  printReport({ actions: results.flatMap((one) => one.actions), findings }, flags);
  signal.throwIfAborted();
  if (findings.some(isFailure)) throw new Failure('Not everything is protected.');
  if (flags.dryRun) return;
  results.forEach(({ proved }, index) => {
    progress(
      `${names[index] ?? ''} is protected: the disks of its ${counted(proved.length, 'PVC')}, and of every new one, outlive any delete.`,
    );
  });
  await warnIfUnattended(target);
}

async function run(given: string[], flags: Flags): Promise<void> {
  const names = [...new Set([...given, ...(flags.namespace ? [flags.namespace] : [])])];
  if (names.length === 0 && !flags.check)
    throw new UsageError('Name the namespaces to protect, or pass --check.');
  const target = await connect(flags, { readOnly: flags.check });
  await requireLiving(target, names);
  await (flags.check ? check : protect)(target, names, flags);
}

export function register(program: Command): void {
  withClusterFlags(program.command('protect'))
    .description('make every delete in a namespace one that can be undone, and prove it')
    .argument('[namespaces...]', 'the namespaces (with --check, by default all)')
    .option('--claims-only', 'protect only the disks of PVCs')
    .addOption(
      new Option(
        '--check',
        'write nothing, and exit 1 unless every opted-in PVC is proved to be held',
      ).conflicts(['claimsOnly', 'dryRun']),
    )
    .addOption(dryRunOption())
    .addOption(outputOption())
    .addHelpText('after', examples('kubetender protect shop', 'kubetender protect --check'))
    .action(run);
}
