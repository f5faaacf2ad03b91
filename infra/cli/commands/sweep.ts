import type { Command } from 'commander';
import { messageOf } from '../../../functions/shared/kubernetes/errors.ts';
import { describe } from '../../../functions/shared/kubernetes/objects.ts';
import { listOf, readHold } from '../../../functions/shared/storage/hold/read.ts';
import { choresOf, unservedWishes } from '../../../functions/sweep/index.ts';
import { sweepHere } from '../../host/sweep-here.ts';
import { connect, resolverFor } from '../connect.ts';
import { Failure } from '../errors.ts';
import { interruptSignal } from '../interrupt.ts';
import { requireNamespace } from '../namespace.ts';
import { notifierFor, withNotifyFlags, type NotifyFlags } from '../notify.ts';
import { proveSweep } from '../operations/protect/check.ts';
import { callOffUninstall } from '../operations/uninstall/hook.ts';
import {
  allNamespacesOption,
  dryRunOption,
  examples,
  outputOption,
  withClusterFlags,
  type ClusterFlags,
  type OutputFlags,
} from '../options.ts';
import { printReport, type Report } from '../report.ts';
import { progress } from '../terminal.ts';

function failIfIncomplete(findings: Report['findings'], failures: string[]): void {
  const has = (wanted: string): boolean => findings.some(({ reason }) => reason === wanted);
  const missing = has('ProtectionMissing')
    ? ['Not everything that has opted in is protected.']
    : [];
  const lines = [...failures, ...missing];
  if (lines.length > 0) throw new Failure(lines.join('\n'));
  if (has('WriteRefused')) throw new Failure('Some writes were refused.');
}

async function sweep(flags: ClusterFlags & OutputFlags & NotifyFlags): Promise<void> {
  const target = await connect(flags);
  await requireNamespace(target.cluster, flags.namespace);
  const notifier = await notifierFor(flags, target.config);
  const signal = interruptSignal();
  await callOffUninstall(target);
  const before = listOf(await readHold(target.cluster));
  const { actions, failures, waiting, ...report } = await sweepHere({
    ...target,
    namespace: flags.namespace,
    // Where that chore is not installed, nothing else refreshes a namespace's copy.
    chores: choresOf({ ...target.config, chores: [...target.config.chores, 'protect-objects'] }),
    images: resolverFor(target.config),
    mustStop: () => signal.aborted,
    publish: notifier.publish,
    onProgress(done, total) {
      if (done % 50 === 0) progress(`Swept ${done} of ${total} pieces`);
    },
  });
  const isProtecting =
    target.config.chores.includes('protect-claims') && !target.config.dryRun && !signal.aborted;
  const more = isProtecting
    ? await proveSweep(target, before, actions, flags.namespace)
    : await unservedWishes(target, flags.namespace);
  await notifier
    .publish(more.map((detail) => ({ 'detail-type': 'Finding Raised', detail })))
    .catch(() => undefined);
  const findings = [...report.findings, ...more];
  printReport({ actions, findings }, flags);
  for (const { chore, key, againAt, waitsFor } of waiting) {
    const when = waitsFor ? `, and waits for ${waitsFor}` : ` from ${againAt.toISOString()}`;
    progress(`${chore} has more to do on ${describe(key)}${when}`);
  }
  if (actions.length === 0 && failures.length === 0) progress('Nothing is due.');
  const isNotified = await notifier.finish();
  signal.throwIfAborted();
  const lines = failures.map(
    ({ chore, key, error }) => `${chore} failed on ${describe(key)}: ${messageOf(error)}`,
  );
  if (!isNotified) lines.push('Some notifications could not be sent.');
  failIfIncomplete(findings, lines);
}

export function register(program: Command): void {
  withNotifyFlags(withClusterFlags(program.command('sweep')))
    .description('run the chores here, with your rights, until nothing more is due now')
    .addOption(allNamespacesOption())
    .addOption(dryRunOption())
    .addOption(outputOption())
    .addHelpText(
      'after',
      examples('kubetender sweep --dry-run', 'kubetender sweep -n shop -o json'),
    )
    .action(sweep);
}
