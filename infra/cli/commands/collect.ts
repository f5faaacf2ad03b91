import type { Command } from 'commander';
import type { ObjectRef } from '../../../events/bus.ts';
import { minute } from '../../../events/duration.ts';
import { describe } from '../../../functions/shared/kubernetes/objects.ts';
import { connect, type Connected } from '../connect.ts';
import { Failure, UsageError } from '../errors.ts';
import { interruptible } from '../interrupt.ts';
import { collect, type Collected, type Collection } from '../operations/collect/collect.ts';
import { readList, type Listed } from '../operations/collect/list.ts';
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
  filename?: string;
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
  const fate = purgeAt
    ? `Its disk is purged from ${purgeAt}. Until then, this brings it back:`
    : 'Its disk stays, and is still billed. (To purge a volume whose own policy is Retain takes --purge-retained.) This brings it back:';
  const undo = [claim.name, '-n', claim.namespace, '--volume', volume];
  print(plain(`${describe(object)} is quarantined. ${fate}`));
  print(colours.dim(`  $ ${shellCommand(['kubetender', 'restore', ...aimOf(flags), ...undo])}`));
}

/** Why a row of a list is not for this command. */
function objectionTo(
  { cluster, namespace, object }: Listed,
  target: Connected,
  flags: Flags,
): string | undefined {
  if (!collectable.some((kind) => kind === object.kind))
    return 'only a claim or a volume can be removed with an undo';
  if (![target.name, flags.context].some((name) => name && plain(name).trim() === plain(cluster)))
    return `it was listed in the cluster ${cluster || '(none)'}, and this is ${target.name}`;
  if (!object.uid) return 'its row has no UID';
  const isOutside = flags.namespace && flags.namespace !== namespace;
  return isOutside ? `it is not of the namespace ${flags.namespace}` : undefined;
}

async function rowsIn(file: string): Promise<Listed[]> {
  const { rows, notes } = await readList(file);
  for (const note of notes) progress(note);
  if (rows.length === 0) progress('The list has no rows, so there is nothing to collect.');
  return rows;
}

function tallyOf({ collected, left }: Collection, isDry: boolean): string {
  const stay = left.filter(({ object }) => !collected.some((one) => one.object === object));
  return `${collected.length} ${isDry ? 'would be in' : 'in'} quarantine, ${stay.length} left:`;
}

function printCollection(
  result: Collection,
  { config, configSource }: Connected,
  flags: Flags,
): void {
  if (flags.output === 'json') printJson(result);
  else for (const one of result.collected) printCollected(one, flags);
  const isInstalled = configSource === 'installed' && config.chores.includes('protect-claims');
  if (!isInstalled && result.collected.some(({ quarantine }) => quarantine?.purgeAt))
    progress(
      'Unless protect-claims is installed here, nothing is purged by itself: a later "kubetender sweep" does the purge.',
    );
  if (config.dryRun && !flags.dryRun)
    progress('The configuration asks for a dry run, so nothing was changed.');
}

async function run(texts: string[], flags: Flags): Promise<void> {
  // A wrong call is reported as such, whether or not there is a cluster.
  if (texts.length > 0 === (flags.filename !== undefined))
    throw new UsageError(
      'Name what to collect, as pvc/NAME or pv/NAME, or else give a list with -f.',
    );
  for (const text of texts) parseTarget(text, collectable, '');
  const rows = flags.filename ? await rowsIn(flags.filename) : [];
  const target = await connect(flags);
  const { namespace, config } = target;
  const named = texts.map((text): ObjectRef => parseTarget(text, collectable, namespace));
  const refused: Collection['left'] = [];
  for (const row of rows) {
    const why = objectionTo(row, target, flags);
    if (why) refused.push({ object: row.object, why: `${describe(row.object)} stays: ${why}.` });
    else named.push(row.object);
  }
  const objects = [...new Map(named.map((one) => [describe(one) + (one.uid ?? ''), one])).values()];
  const result = await collect(interruptible(target), objects, { ...flags, namespace });
  result.left.unshift(...refused);
  printCollection(result, target, flags);
  const whys = [...new Set(result.left.map(({ why }) => why))];
  const tally = objects.length + refused.length > 1 ? [tallyOf(result, config.dryRun)] : [];
  if (whys.length > 0) throw new Failure([...tally, ...whys].join('\n'));
}

export function register(program: Command): void {
  withClusterFlags(program.command('collect'))
    .description('quarantine idle PVCs or volumes now: a delete that can be undone')
    .argument('[kind/name...]', 'pvc/NAME or pv/NAME')
    .option(
      '-f, --filename <file>',
      'the rows of a CSV or JSON list from "claims", or - (standard input)',
    )
    .option('--purge-retained', 'after the undo window, purge also a volume whose policy is Retain')
    .addOption(durationOption('--timeout <duration>', 'how long to wait for each', minute))
    .addOption(dryRunOption())
    .addOption(outputOption())
    .addHelpText(
      'after',
      examples(
        'kubetender collect pvc/data-db-1 pvc/data-db-2 -n shop',
        'kubetender collect -f payments.csv --dry-run',
        'kubetender collect pv/pvc-3f2a --purge-retained',
      ),
    )
    .action(run);
}
