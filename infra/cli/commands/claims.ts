import { Option, type Command } from 'commander';
import pMap from 'p-map';
import { minute } from '../../../events/duration.ts';
import { ignoreForbidden } from '../../../functions/shared/kubernetes/errors.ts';
import { claimNamespaceOf, namespaceRef } from '../../../functions/shared/kubernetes/objects.ts';
import { tuneHeapFor } from '../../../functions/shared/runtime/heap.ts';
import { runUntilDone } from '../operations/until-done.ts';
import { listOf, readHold } from '../../../functions/shared/storage/hold/read.ts';
import { claimKey, keyOfParts } from '../../../functions/shared/storage/locate.ts';
import { connect, type Connected } from '../connect.ts';
import { Failure, UsageError } from '../errors.ts';
import { requireNamespace } from '../namespace.ts';
import { releaseClaims } from '../operations/release.ts';
import {
  collect,
  dryRunOption,
  durationOption,
  examples,
  outputOption,
  withFleetFlags,
  type FleetFlags,
} from '../options.ts';
import { printFinding, printReport } from '../report.ts';
import { printClaimsTable, printKeptTable } from '../scan/report/claims-table.ts';
import { csvReport } from '../scan/report/csv-report.ts';
import { printLongJson } from '../scan/report/json-report.ts';
import { printCaveats } from '../scan/report/text-report.ts';
import { billOf, keptWords } from '../scan/report/words.ts';
import { scanFleet } from '../scan/scan-fleet.ts';
import { cutDown, type Cut } from '../scan/storage/cut.ts';
import { dearestFirst, totalOf } from '../scan/storage/entry.ts';
import { parseSelector } from '../selector.ts';
import { plain, print, progress } from '../terminal.ts';

interface Flags extends FleetFlags, Cut {
  all?: boolean;
  release?: boolean;
  output: 'table' | 'json' | 'csv';
}

/** The namespaces that have claims or quarantined volumes, whether or not they still exist. */
async function namespacesOf({ cluster }: Connected, only: string | undefined): Promise<string[]> {
  if (only) return [only];
  const found = await Promise.all([
    cluster.select(
      'PersistentVolumeClaim',
      { metadataOnly: true },
      ({ metadata }) => metadata.namespace,
    ),
    cluster.select('PersistentVolume', { metadataOnly: true }, claimNamespaceOf),
    readHold(cluster).then((hold) => [...listOf(hold).namespaces.keys()]),
  ]);
  return [...new Set(found.flat())].sort();
}

const noneWords = ({ all }: Flags): string =>
  all ? 'There are no claims.' : 'No storage is idle or quarantined.';

async function list(flags: Flags): Promise<void> {
  tuneHeapFor('shortScan');
  const whole = await scanFleet(flags, flags.all ? 'all' : 'unwanted');
  const result = cutDown(whole, flags, new Date());
  const { findings, claims, kept, prices, unseen, notes } = result;
  const storage = dearestFirst(result.storage);
  if (flags.output === 'json') {
    const lists = {
      claims,
      storage,
      storageTotal: totalOf(storage),
      kept,
      keptTotal: totalOf(kept),
    };
    printLongJson({ actions: [], findings, ...lists, prices, unseen, notes });
    return;
  }
  if (flags.output === 'csv') {
    print(csvReport({ ...result, storage, findings: [] }).trimEnd());
    for (const note of notes) progress(note);
    return;
  }
  if (printClaimsTable(result, flags.all) + kept.length + unseen.length === 0)
    progress(result === whole ? noneWords(flags) : 'Nothing matches.');
  if (storage.length > 0) print(`\n${billOf(storage)}`);
  if (kept.length > 0) print(`\n${keptWords(kept)}`);
  printKeptTable(result);
  if (storage.length + kept.length > 0) print(`\n${plain(prices)}`);
  findings
    .filter(({ reason }) => !['OrphanedClaim', 'ClaimDeleted'].includes(reason))
    .forEach(printFinding);
  printCaveats(result);
}

async function release(names: string[], flags: Flags): Promise<void> {
  const { context: [context, other] = [], output } = flags;
  if (other) throw new UsageError('--release takes one --context.');
  if (output === 'csv') throw new UsageError('-o csv is for the list.');
  const target = await connect({ ...flags, context });
  await requireNamespace(target.cluster, flags.namespace).catch(ignoreForbidden);
  const namespaces = await namespacesOf(
    target,
    names.length > 0 ? target.namespace : flags.namespace,
  );
  for (const name of names) {
    if (!(await target.cluster.get('PersistentVolumeClaim', target.namespace, name))) {
      throw new Failure(`There is no claim ${name} in the namespace ${target.namespace}.`);
    }
  }
  const outcomes = await pMap(
    namespaces,
    (namespace) => {
      const key =
        names.length > 0
          ? keyOfParts(
              namespace,
              names.map((name) => claimKey(namespace, name)),
            )
          : namespaceRef(namespace);
      return runUntilDone(releaseClaims(names.length === 0), key, target, { timeout: minute });
    },
    { concurrency: 4 },
  );
  const findings = outcomes.flatMap((outcome) => outcome.findings);
  printReport({ actions: outcomes.flatMap(({ actions }) => actions), findings }, { output });
  if (outcomes.some(({ ending }) => ending !== 'done'))
    throw new Failure('Some claims were not released.');
  progress(
    target.config.dryRun
      ? 'Nothing was changed. Run the command without --dry-run to release them.'
      : 'Claims that are still opted in get their records back at the next sweep. Quarantined volumes keep theirs.',
  );
}

export function register(program: Command): void {
  withFleetFlags(program.command('claims'))
    .description('list idle storage: what it costs, whose it is, and what holds it')
    .argument('[names...]', 'with --release: only these claims')
    .option('--all', 'also list the claims that are wanted: why, and how each is protected')
    .option(
      '--owner <name>',
      'only what this team or application owns, or "unknown"; may be repeated',
      collect,
    )
    .option('-l, --selector <selector>', 'only what has these labels', parseSelector)
    .addOption(
      durationOption('--older-than <duration>', 'only what is known to be idle for so long'),
    )
    .addOption(
      new Option(
        '--release',
        "take kubetender's guards, records and protection off the claims",
      ).conflicts(['allContexts', 'aws', 'owner', 'selector', 'olderThan']),
    )
    .addOption(dryRunOption())
    .addOption(outputOption(['table', 'json', 'csv']))
    .addHelpText(
      'after',
      examples(
        'kubetender claims',
        'kubetender claims --owner payments --older-than 30d -o csv > payments.csv',
        'kubetender claims -n shop --all -o json',
        'kubetender claims --release -n shop',
      ),
    )
    .action((names: string[], flags: Flags) => {
      if (!flags.release && names.length > 0)
        throw new UsageError('Names are taken only with --release.');
      if (flags.all && flags.output === 'csv')
        throw new UsageError('-o csv lists only idle storage. Leave out --all.');
      if (flags.release && flags.all)
        throw new UsageError('--all is for the list. Without names, --release takes every claim.');
      return flags.release ? release(names, flags) : list(flags);
    });
}
