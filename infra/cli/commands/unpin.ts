import type { Command } from 'commander';
import { patchableKinds } from '../../../events/kinds.ts';
import { isSystemNamespace } from '../../../events/names.ts';
import type { Key } from '../../../functions/shared/chores/chore.ts';
import { controllerOf, refOf } from '../../../functions/shared/kubernetes/objects.ts';
import type { Reader } from '../../../functions/shared/kubernetes/reader.ts';
import { pinsRecord } from '../../../functions/shared/pins/record.ts';
import { isRevision } from '../../../functions/shared/workloads/workload.ts';
import { connect } from '../connect.ts';
import { Failure, UsageError } from '../errors.ts';
import { interruptSignal } from '../interrupt.ts';
import { changeWorkload, restartInTurn, unpinning } from '../operations/unpin.ts';
import {
  dryRunOption,
  examples,
  outputOption,
  rolloutTimeoutOption,
  withClusterFlags,
  type ClusterFlags,
  type OutputFlags,
} from '../options.ts';
import { printReport } from '../report.ts';
import { parseTarget } from '../target.ts';
import { progress } from '../terminal.ts';

interface Flags extends ClusterFlags, OutputFlags {
  allNamespaces?: boolean;
  timeout: number;
}

async function pinnedIn(reader: Reader, namespace: string | undefined): Promise<Key[]> {
  const lists = await Promise.all(
    patchableKinds.map((kind) => reader.listMetadata(kind, { namespace, lean: true })),
  );
  return lists
    .flat()
    .filter((object) => pinsRecord.read(object).state !== 'absent')
    .filter((object) => !isRevision(object) && !controllerOf(object))
    .map(refOf)
    .filter((key) => !isSystemNamespace(key.namespace));
}

async function unpin(named: string[], flags: Flags): Promise<void> {
  if (flags.allNamespaces && named.length > 0)
    throw new UsageError('Name workloads or pass --all-namespaces, not both.');
  const connected = await connect(flags);
  // A rehearsing installation must not close the way out.
  const target = { ...connected, config: { ...connected.config, dryRun: flags.dryRun === true } };
  const keys =
    named.length > 0
      ? named.map((text) => parseTarget(text, patchableKinds, target.namespace))
      : await pinnedIn(target.cluster, flags.allNamespaces ? undefined : target.namespace);

  const signal = interruptSignal();
  const { actions, failures } = await restartInTurn(
    target,
    keys,
    (key) => changeWorkload(target, key, unpinning(true)),
    { timeout: flags.timeout, signal },
  );

  printReport({ actions, findings: [] }, flags);
  signal.throwIfAborted();
  if (failures.length > 0) throw new Failure(failures.join('\n'));
  if (actions.length === 0) progress('Nothing there has a pin of kubetender.');
}

export function register(program: Command): void {
  withClusterFlags(program.command('unpin'))
    .description("take kubetender's pins off live workloads, which restarts them a few at a time")
    .argument('[workloads...]', 'KIND/NAME (default: every workload in the namespace)')
    .option('-A, --all-namespaces', 'every workload in the cluster')
    .addOption(rolloutTimeoutOption())
    .addOption(dryRunOption())
    .addOption(outputOption())
    .addHelpText(
      'after',
      examples('kubetender unpin deploy/web -n shop', 'kubetender unpin -A --dry-run'),
    )
    .action(unpin);
}
