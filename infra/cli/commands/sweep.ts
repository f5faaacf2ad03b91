import type { Command } from 'commander';
import { describe } from '../../../functions/shared/kubernetes/objects.ts';
import { connect } from '../connect.ts';
import { Failure } from '../errors.ts';
import { interruptSignal } from '../interrupt.ts';
import { requireNamespace } from '../namespace.ts';
import { notifierFor, withNotifyFlags, type NotifyFlags } from '../notify.ts';
import { shortfallsOf, sweepAndProve } from '../operations/sweep.ts';
import {
  allNamespacesOption,
  dryRunOption,
  examples,
  outputOption,
  withClusterFlags,
  type ClusterFlags,
  type OutputFlags,
} from '../options.ts';
import { printReport } from '../report.ts';
import { progress } from '../terminal.ts';

async function sweep(flags: ClusterFlags & OutputFlags & NotifyFlags): Promise<void> {
  const target = await connect(flags);
  await requireNamespace(target.cluster, flags.namespace);
  const notifier = await notifierFor(flags, target.config);
  const signal = interruptSignal();
  const report = await sweepAndProve(target, {
    namespace: flags.namespace,
    mustStop: () => signal.aborted,
    publish: notifier.publish,
    onProgress(done, total) {
      if (done % 50 === 0) progress(`Swept ${done} of ${total} pieces`);
    },
  });
  const { actions, findings, failures, waiting } = report;
  printReport({ actions, findings }, flags);
  for (const { chore, key, againAt, waitsFor } of waiting) {
    const when = waitsFor ? `, and waits for ${waitsFor}` : ` from ${againAt.toISOString()}`;
    progress(`${chore} has more to do on ${describe(key)}${when}`);
  }
  if (actions.length === 0 && failures.length === 0) progress('Nothing is due.');
  const isNotified = await notifier.finish();
  signal.throwIfAborted();
  const lines = shortfallsOf(report);
  if (!isNotified) lines.push('Some notifications could not be sent.');
  if (lines.length > 0) throw new Failure(lines.join('\n'));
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
