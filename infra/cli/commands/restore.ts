import type { Command } from 'commander';
import { minute } from '../../../events/duration.ts';
import type { Key } from '../../../functions/shared/chores/chore.ts';
import { counted } from '../../../functions/shared/chores/words.ts';
import type { SessionOptions } from '../../../functions/shared/runtime/session.ts';
import { mayStartWait } from '../../../functions/shared/storage/protection.ts';
import { connect } from '../connect.ts';
import { Failure, UsageError } from '../errors.ts';
import { interruptSignal } from '../interrupt.ts';
import {
  restore,
  restoreAll,
  type Request,
  type Restoration,
} from '../operations/restore/restore.ts';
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

/** Undefined stands for `--all`. */
function parseSubject(text: string | undefined): Key | undefined {
  if (text === undefined) return undefined;
  if (!text.includes('/')) return { kind: 'PersistentVolumeClaim', namespace: '', name: text };
  return parseTarget(text, ['Namespace', 'PersistentVolumeClaim', 'StatefulSet'], '');
}

function checkNamespaceCall({ name }: Key, flags: Flags): void {
  if (!/^[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?$/.test(name))
    throw new UsageError(`"${name}" is not the name of a namespace.`);
  if (flags.namespace !== undefined && flags.namespace !== name)
    throw new UsageError(`A namespace is restored as itself: ns/${name} takes no other -n.`);
}

function checkFlagsFor(named: Key | undefined, flags: Flags): void {
  if (named?.kind === 'Namespace') checkNamespaceCall(named, flags);
  else if ([flags.only, flags.uid, flags.intoExisting, flags.yes].some(Boolean))
    throw new UsageError('--only, --uid, --into-existing and --yes are for ns/NAME.');
  if (named?.kind !== 'PersistentVolumeClaim' && (flags.as ?? flags.volume))
    throw new UsageError('--as and --volume are for one claim.');
}

function tellOfPasswords(namespace: string, isMade = false): void {
  progress(
    `Only PVCs come back this way: no Secret, Helm release or workload. A chart that is installed again may make a new password, which does not open the old disks. For all of them, use "kubetender restore ns/${namespace}${isMade ? ' --into-existing' : ''}" within seven days.`,
  );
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
  if (flags.all ?? flags.replace) tellOfPasswords(namespace, isMade);
}

async function restoreMany(options: SessionOptions, request: Flags & Request): Promise<void> {
  const onWait = (what: string): void => progress(`Waiting for ${what}`);
  const result = await restoreAll(options, { ...request, onWait, onRemark: progress });
  if (request.output === 'json') printReport({ actions: result.actions, findings: [] }, request);
  tellWhatIsNext(result, request.namespace, request);
  if (result.failures.length > 0) throw new Failure(result.failures.sort().join('\n'));
  if (result.restored.length === 0) progress('All of them are restored already.');
}

async function run(text: string | undefined, flags: Flags): Promise<void> {
  checkCall(text, flags);
  const named = parseSubject(text);
  checkFlagsFor(named, flags);
  const target = await connect(flags);
  const { namespace } = target;
  const signal = interruptSignal();
  const options: SessionOptions = {
    ...target,
    // A rehearsing installation must not make an emergency restore do nothing.
    config: { ...target.config, dryRun: flags.dryRun === true },
    mustStop: () => signal.aborted,
    publish(events) {
      for (const event of events.filter((one) => one['detail-type'] === 'Action Taken')) {
        if (flags.output === 'table') printAction(event.detail);
        else if (mayStartWait(event.detail)) progress(event.detail.message);
      }
      return Promise.resolve();
    },
  };
  if (!named) return restoreMany(options, { ...flags, namespace });
  const { kind, name } = named;
  if (kind === 'Namespace') return restoreNamespace(options, name, flags, signal);
  if (kind === 'StatefulSet') return restoreMany(options, { ...flags, namespace, set: name });
  const actions = await restore(options, { ...flags, namespace, name, onRemark: progress });
  if (flags.output === 'json') printReport({ actions, findings: [] }, flags);
  if (!flags.dryRun) progress(`${namespace}/${flags.as ?? name} is restored and Bound.`);
  if (flags.replace) tellOfPasswords(namespace);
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
