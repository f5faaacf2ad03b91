import type { Command } from 'commander';
import { minute } from '../../../events/duration.ts';
import type { Key } from '../../../functions/shared/chores/chore.ts';
import { counted } from '../../../functions/shared/chores/words.ts';
import type { SessionOptions } from '../../../functions/shared/runtime/session.ts';
import { connect } from '../connect.ts';
import { Failure, UsageError } from '../errors.ts';
import { interruptSignal } from '../interrupt.ts';
import { restore, restoreAll, type Restoration } from '../operations/restore/restore.ts';
import {
  collect,
  dryRunOption,
  durationOption,
  examples,
  outputOption,
  withClusterFlags,
  type ClusterFlags,
} from '../options.ts';
import { printAction, printReport } from '../report.ts';
import { parseTarget } from '../target.ts';
import { progress } from '../terminal.ts';
import { restoreNamespace, type NamespaceFlags } from './restore-namespace.ts';

interface Flags extends ClusterFlags, NamespaceFlags {
  all?: boolean;
  as?: string;
  volume?: string;
}

const objectName =
  /^(?=.{1,253}$)[a-z0-9](?:[a-z0-9-]*[a-z0-9])?(?:\.[a-z0-9](?:[a-z0-9-]*[a-z0-9])?)*$/;

function checkCall(target: string | undefined, flags: Flags): void {
  if (flags.as !== undefined && !objectName.test(flags.as)) {
    throw new UsageError(
      `--as: "${flags.as}" is not a name for a claim. Use lower-case letters, digits, dashes and dots.`,
    );
  }
  if ((target === undefined) === (flags.all === undefined))
    throw new UsageError('Give ns/NAME, one claim, sts/NAME, or --all.');
  if (flags.all && !flags.namespace) throw new UsageError('--all needs the namespace, with -n.');
}

function checkFlagsFor(named: Key | undefined, flags: Flags): void {
  if (named?.kind !== 'Namespace') {
    if (flags.only ?? flags.uid ?? flags.intoExisting ?? flags.yes)
      throw new UsageError('--only, --uid, --into-existing and --yes are for ns/NAME.');
  } else if (!/^[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?$/.test(named.name))
    throw new UsageError(`"${named.name}" is not the name of a namespace.`);
  else if (flags.namespace !== undefined && flags.namespace !== named.name)
    throw new UsageError(`A namespace is restored as itself: ns/${named.name} takes no other -n.`);
}

function tellWhatIsNext({ restored, actions }: Restoration, namespace: string, flags: Flags): void {
  if (restored.length === 0) return;
  const claims = `${counted(restored.length, 'claim')} in ${namespace}`;
  if (flags.dryRun) progress(`${claims} would be restored.`);
  else if (flags.replace)
    progress(
      `Restored ${claims}. Their pods start again on the old data, and the newer volumes are quarantined.`,
    );
  else
    progress(
      `Restored ${claims}. Next, apply the workloads or install the chart again: they find their claims by name.`,
    );
  const isMade = !flags.dryRun && actions.some(({ reason }) => reason === 'NamespaceRecreated');
  if (flags.all)
    progress(
      `Only PVCs come back this way: no Secret, Helm release or workload. A chart that is installed again may make a new password, which does not open the old disks. For all of them, use "kubetender restore ns/${namespace}${isMade ? ' --into-existing' : ''}".`,
    );
}

async function run(text: string | undefined, flags: Flags): Promise<void> {
  checkCall(text, flags);
  const named = text?.includes('/')
    ? parseTarget(text, ['Namespace', 'PersistentVolumeClaim', 'StatefulSet'], '')
    : undefined;
  checkFlagsFor(named, flags);
  const name = named && named.kind !== 'PersistentVolumeClaim' ? undefined : (named?.name ?? text);
  if (name === undefined && (flags.as ?? flags.volume))
    throw new UsageError('--as and --volume are for one claim.');
  const target = await connect(flags);
  const { namespace } = target;
  const signal = interruptSignal();
  const options: SessionOptions = {
    ...target,
    // A rehearsing installation must not make an emergency restore do nothing.
    config: { ...target.config, dryRun: flags.dryRun === true },
    mustStop: () => signal.aborted,
    publish(events) {
      for (const event of events) {
        if (flags.output === 'table' && event['detail-type'] === 'Action Taken')
          printAction(event.detail);
      }
      return Promise.resolve();
    },
  };
  if (named?.kind === 'Namespace') return restoreNamespace(options, named.name, flags, signal);
  if (name !== undefined) {
    const actions = await restore(options, { ...flags, namespace, name });
    if (flags.output === 'json') printReport({ actions, findings: [] }, flags);
    if (!flags.dryRun) progress(`${namespace}/${flags.as ?? name} is restored and Bound.`);
    return;
  }
  const onWait = (what: string): void => progress(`Waiting for ${what}`);
  const result = await restoreAll(options, { ...flags, namespace, set: named?.name, onWait });
  if (flags.output === 'json') printReport({ actions: result.actions, findings: [] }, flags);
  tellWhatIsNext(result, namespace, flags);
  if (result.failures.length > 0) throw new Failure(result.failures.sort().join('\n'));
  if (result.restored.length === 0) progress('All of them are restored already.');
}

export function register(program: Command): void {
  withClusterFlags(program.command('restore'))
    .description('bring a deleted namespace, its objects or its PVCs back, on the same disks')
    .argument(
      '[name]',
      'ns/NAME, the name that a claim had, or sts/NAME for the claims of a StatefulSet',
    )
    .option('--all', 'all claims of the namespace, which is made again if it is gone')
    .option('--as <name>', 'restore it under another name')
    .option('--volume <name>', 'choose among several volumes that had a claim of this name')
    .option(
      '--replace',
      'swap out the claim or the Secret that has the name now; a claim restarts its pods',
    )
    .option('--only <kind[/name]>', 'with ns/NAME: only these objects; may be repeated', collect)
    .option('--uid <uid>', 'with ns/NAME: choose among namespaces or objects of one name', collect)
    .option('--into-existing', 'with ns/NAME: go on although someone else has made it again')
    .option('--yes', 'with ns/NAME: do not ask')
    .addOption(
      durationOption(
        '--timeout <duration>',
        'how long to wait for a claim to be bound',
        5 * minute,
      ),
    )
    .addOption(dryRunOption())
    .addOption(outputOption())
    .addHelpText(
      'after',
      examples(
        'kubetender restore ns/shop',
        'kubetender restore ns/shop --only secret/db --replace',
        'kubetender restore data-db-0 -n shop',
        'kubetender restore data-db-0 -n shop --as data-db-0-old',
        'kubetender restore sts/db -n shop --replace',
        'kubetender restore --all -n shop',
      ),
    )
    .action(run);
}
