import type { Command } from 'commander';
import { minute } from '../../../events/duration.ts';
import { describe } from '../../../functions/shared/kubernetes/objects.ts';
import { connect } from '../connect.ts';
import { Failure } from '../errors.ts';
import { interruptSignal } from '../interrupt.ts';
import { collect, type Collected } from '../operations/collect/collect.ts';
import {
  aimOf,
  dryRunOption,
  durationOption,
  examples,
  outputOption,
  withClusterFlags,
  type ClusterFlags,
  type OutputFlags,
} from '../options.ts';
import { parseTarget } from '../target.ts';
import { colours, plain, print, printJson, progress, shellCommand } from '../terminal.ts';

interface Flags extends ClusterFlags, OutputFlags {
  purgeRetained?: boolean;
  timeout: number;
}

const collectable = ['PersistentVolumeClaim', 'PersistentVolume'] as const;

function printCollected({ object, quarantine }: Collected, flags: Flags): void {
  if (!quarantine) {
    print(plain(`(dry run) ${describe(object)} would be quarantined.`));
    return;
  }
  const { volume, claim, purgeAt } = quarantine;
  const outlook = purgeAt
    ? `Its disk is purged from ${purgeAt}. Until then, this brings it back:`
    : 'Its disk stays, and is still billed. (To purge a volume whose own policy is Retain takes --purge-retained.) This brings it back:';
  const undo = [claim.name, '-n', claim.namespace, '--volume', volume];
  print(plain(`${describe(object)} is quarantined. ${outlook}`));
  print(colours.dim(`  $ ${shellCommand(['kubetender', 'restore', ...aimOf(flags), ...undo])}`));
}

async function run(texts: string[], flags: Flags): Promise<void> {
  // A wrong call is reported as such, whether or not there is a cluster.
  for (const text of texts) parseTarget(text, collectable, '');
  const target = await connect(flags);
  const { namespace, config, configSource } = target;
  const named = texts.map((text) => parseTarget(text, collectable, namespace));
  const objects = [...new Map(named.map((one) => [describe(one), one])).values()];
  const signal = interruptSignal();
  const options = { ...target, mustStop: () => signal.aborted };
  const { failures, ...result } = await collect(options, objects, { ...flags, namespace });

  if (flags.output === 'json') printJson(result);
  else for (const one of result.collected) printCollected(one, flags);
  const isInstalled = configSource === 'installed' && config.chores.includes('collect-claims');
  if (!isInstalled && result.collected.some(({ quarantine }) => quarantine?.purgeAt))
    progress(
      'Unless collect-claims is installed here, nothing is purged by itself: a later "kubetender sweep" does the purge.',
    );
  if (config.dryRun && !flags.dryRun)
    progress('The configuration asks for a dry run, so nothing was changed.');
  if (failures.length > 0) throw new Failure([...new Set(failures)].join('\n'));
}

export function register(program: Command): void {
  withClusterFlags(program.command('collect'))
    .description('quarantine idle PVCs or volumes now: a delete that can be undone')
    .argument('<kind/name...>', 'pvc/NAME or pv/NAME')
    .option('--purge-retained', 'after the undo window, purge also a volume whose policy is Retain')
    .addOption(durationOption('--timeout <duration>', 'how long to wait for each', minute))
    .addOption(dryRunOption())
    .addOption(outputOption())
    .addHelpText(
      'after',
      examples(
        'kubetender collect pvc/data-db-1 pvc/data-db-2 -n shop',
        'kubetender collect pv/pvc-3f2a --purge-retained',
      ),
    )
    .action(run);
}
