import { Option, type Command } from 'commander';
import pMap from 'p-map';
import type { FindingRaised } from '../../../events/bus.ts';
import { installNamespace, isSystemNamespace } from '../../../events/names.ts';
import { counted } from '../../../functions/shared/chores/words.ts';
import { ignoreForbidden } from '../../../functions/shared/kubernetes/errors.ts';
import { ifKnown, isKnown, unlessForbidden } from '../../../functions/shared/kubernetes/known.ts';
import { namespaceRef } from '../../../functions/shared/kubernetes/objects.ts';
import { findingEntry } from '../../../functions/shared/runtime/outcomes.ts';
import type { SessionOptions } from '../../../functions/shared/runtime/session.ts';
import { hasOldRelease } from '../../../functions/shared/storage/earlier-releases.ts';
import { readInstallation } from '../../cluster/installation.ts';
import { connect, type Connected } from '../connect.ts';
import { Failure, UsageError } from '../errors.ts';
import { interruptible, interruptSignal } from '../interrupt.ts';
import { copyNamespace } from '../operations/protect/copy.ts';
import { checkCluster, checkNamespace } from '../operations/protect/check.ts';
import { protectNamespace } from '../operations/protect/opt-in.ts';
import { callOffUninstall } from '../operations/uninstall/hook.ts';
import {
  dryRunOption,
  examples,
  outputOption,
  withClusterFlags,
  type ClusterFlags,
  type OutputFlags,
} from '../options.ts';
import { printReport, type Report } from '../report.ts';
import { progress } from '../terminal.ts';

interface Flags extends ClusterFlags, OutputFlags {
  check?: boolean;
  claimsOnly?: boolean;
}

const isFailure = ({ reason }: FindingRaised): boolean => reason !== 'ProtectionEnding';

async function requireNamespaces({ cluster }: Connected, names: string[]): Promise<void> {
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

async function warnIfUnattended({ cluster }: Connected, hasCopies: boolean): Promise<void> {
  const installation = await readInstallation(cluster).catch(() => undefined);
  const isOld = await hasOldRelease(cluster).catch(ignoreForbidden);
  const running =
    installation && !installation.config.dryRun && !isOld ? installation.config.chores : [];
  if (!running.includes('protect-claims'))
    progress(
      'Nothing is installed that would end holds. A deleted PVC\'s disk is safe, but stays held until "kubetender sweep" or "kubetender serve" runs, and hundreds of held volumes slow all binding.',
    );
  if (hasCopies && !running.includes('protect-objects'))
    progress(
      'Nothing is installed that would keep the copy fresh: a restore more than five minutes after a delete gives the objects as they are now. Install with protect-objects in "chores", or run this again after a change.',
    );
}

type Protected = Report & { proved: string[]; copied?: number };

/** Why a namespace gets no copy of its objects, if one was asked for. */
function reasonForNoCopy(name: string): string | undefined {
  if (name === installNamespace) return 'it would be deleted with the namespace';
  return isSystemNamespace(name) ? 'kubetender keeps none of a kube-* namespace' : undefined;
}

async function withCopy(
  options: SessionOptions,
  name: string,
  result: Protected,
): Promise<Protected> {
  const copying = await unlessForbidden(copyNamespace(options, name));
  const { findings = [], header } = ifKnown(copying) ?? {};
  const message = `The objects of ${name} are not copied${isKnown(copying) ? '.' : `: ${copying.why}`}`;
  const lack = { reason: 'CopyIncomplete', object: namespaceRef(name), message } as const;
  const more = header ? [] : [findingEntry(options, 'protect-objects', lack)];
  return {
    ...result,
    findings: [...result.findings, ...findings, ...more],
    copied: header?.objects,
  };
}

async function protectOne(options: SessionOptions, name: string, flags: Flags): Promise<Protected> {
  const why = flags.claimsOnly ? undefined : reasonForNoCopy(name);
  if (why) progress(`${name} gets no copy of its objects: ${why}.`);
  if (flags.claimsOnly ?? why) return protectNamespace(options, name, ['protect-claims']);
  const result = await protectNamespace(options, name, ['protect-claims', 'protect-objects']);
  return flags.dryRun ? result : withCopy(options, name, result);
}

async function protect(target: Connected, names: string[], flags: Flags): Promise<void> {
  const signal = interruptSignal();
  // A rehearsing installation must not make this do nothing.
  const config = { ...target.config, dryRun: flags.dryRun === true };
  await callOffUninstall({ ...target, config });
  const options = interruptible({ ...target, config }, signal);
  const results = await pMap(names, (name) => protectOne(options, name, flags), { concurrency: 1 });
  const findings = results.flatMap((one) => one.findings);
  printReport({ actions: results.flatMap((one) => one.actions), findings }, flags);
  signal.throwIfAborted();
  if (findings.some(isFailure)) throw new Failure('Not everything is protected.');
  if (flags.dryRun) return;
  results.forEach(({ proved, copied }, index) => {
    progress(
      `${names[index] ?? ''} is protected: the disks of its ${counted(proved.length, 'PVC')}, and of every new one, outlive any delete.`,
    );
    if (copied !== undefined)
      progress(
        `A copy of its ${counted(copied, 'object')}, Secrets included, is kept in the namespace ${installNamespace}.`,
      );
  });
  const hasCopies = results.some(({ copied }) => copied !== undefined);
  await warnIfUnattended(target, hasCopies);
}

async function run(given: string[], flags: Flags): Promise<void> {
  const names = [...new Set([...given, ...(flags.namespace ? [flags.namespace] : [])])];
  if (names.length === 0 && !flags.check)
    throw new UsageError('Name the namespaces to protect, or pass --check.');
  const target = await connect(flags, { readOnly: flags.check });
  await requireNamespaces(target, names);
  await (flags.check ? check : protect)(target, names, flags);
}

export function register(program: Command): void {
  withClusterFlags(program.command('protect'))
    .description('make every delete in a namespace one that can be undone, and prove it')
    .argument('[namespaces...]', 'the namespaces (with --check, by default all)')
    .option('--claims-only', 'protect only the disks of PVCs, and copy no object')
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
