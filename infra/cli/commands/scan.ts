import { InvalidArgumentError, Option, type Command } from 'commander';
import type { FindingRaised } from '../../../events/bus.ts';
import { severities } from '../../../events/reasons/reason.ts';
import { reasons } from '../../../events/reasons/reasons.ts';
import { counted } from '../../../functions/shared/chores/words.ts';
import { tuneHeapFor } from '../../../functions/shared/runtime/heap.ts';
import { Failure, UsageError } from '../errors.ts';
import { collect, examples, outputOption, withFleetFlags } from '../options.ts';
import { csvReport } from '../scan/report/csv-report.ts';
import { printLongJson } from '../scan/report/json-report.ts';
import { withoutLocalPaths } from '../scan/report/local-paths.ts';
import { rankOf, wasteOf, worstFirst, type ScanResult } from '../scan/result.ts';
import { scanFleet, type ScanFlags } from '../scan/scan-fleet.ts';
import { dearestFirst, totalOf } from '../scan/storage/entry.ts';
import { print } from '../terminal.ts';

interface Flags extends ScanFlags {
  filename?: string[];
  exclude?: string[];
  strict?: boolean;
  failOn?: string[];
  all?: boolean;
  output: 'table' | 'json' | 'html' | 'csv';
}

const findingReasons = Object.entries(reasons).flatMap(([name, { severity }]) =>
  severity ? name : [],
);

function parseFailOn(text: string, earlier: string[] = []): string[] {
  const words = text.split(',').map((word) => {
    const known = [...severities, ...findingReasons].find(
      (one) => one.toLowerCase() === word.trim().toLowerCase(),
    );
    if (known) return known;
    throw new InvalidArgumentError(
      `Expected a severity (${severities.join(', ')}) or a reason (${findingReasons.join(', ')}).`,
    );
  });
  return [...earlier, ...words];
}

function fails({ severity, reason }: FindingRaised, failOn: string[]): boolean {
  const atLeast = severities.slice(rankOf(severity));
  return failOn.includes(reason) || atLeast.some((one) => failOn.includes(one));
}

async function show(result: ScanResult, flags: Flags): Promise<void> {
  const { output, all, filename = [], kubeconfig, config } = flags;
  if (output === 'table') (await import('../scan/report/text-report.ts')).printScan(result, all);
  if (output === 'csv') print(csvReport(result).trimEnd());
  if (output === 'html') {
    const { htmlReport } = await import('../scan/report/html-report.ts');
    const paths = [...filename, kubeconfig ?? [], config ?? []].flat();
    print(htmlReport(withoutLocalPaths(result, paths), new Date()));
  }
  if (output === 'json') {
    const totals = {
      waste: wasteOf(result.findings),
      storageTotal: totalOf(result.storage),
      keptTotal: totalOf(result.kept),
    };
    printLongJson({ ...result, claims: undefined, exposures: undefined, ...totals });
  }
}

async function scan(flags: Flags): Promise<void> {
  const { filename, failOn = [] } = flags;
  if (filename && (flags.context ?? flags.kubeconfig ?? flags.allContexts ?? flags.aws))
    throw new UsageError(
      'With -f no cluster is read. Leave out --context, --all-contexts, --kubeconfig and --aws.',
    );
  if (!filename && (flags.exclude ?? flags.strict))
    throw new UsageError('--exclude and --strict are about files. Name some with -f.');
  tuneHeapFor('shortScan');
  if (filename) tuneHeapFor('files');
  const files =
    filename && (await (await import('../scan/scan-files.ts')).scanFiles(filename, flags));
  const found = files ?? (await scanFleet(flags));
  const result = {
    ...found,
    findings: worstFirst(found.findings),
    storage: dearestFirst(found.storage),
  };
  await show(result, flags);
  if (files?.unreadable.length) throw new UsageError(files.unreadable.join('\n'));
  if (flags.strict && files?.coverage.unknown)
    throw new Failure(
      `--strict allows nothing unknown, and ${files.coverage.unknown} could not be judged.`,
    );
  const failing = result.findings.filter((finding) => fails(finding, failOn));
  if (failing.length > 0)
    throw new Failure(
      `--fail-on ${failOn.join(',')} matches ${counted(failing.length, 'finding')}.`,
    );
  const silent = result.unseen.filter(({ resource }) => resource === 'cluster').length;
  if (failOn.length > 0 && silent > 0)
    throw new Failure(
      `--fail-on cannot pass, for ${counted(silent, 'cluster')} could not be seen.`,
    );
}

export function register(program: Command): void {
  withFleetFlags(program.command('scan'))
    .description('report what is wrong in a cluster or in manifest files; changes nothing')
    .option('-f, --filename <path>', 'scan a file, a folder or - (standard input)', collect)
    .option('--exclude <glob>', 'with -f: leave out these files and folders', collect)
    .option('--strict', 'with -f: fail if something may be an image and cannot be judged')
    .option('--resolve', 'also ask the registries about each image')
    .option(
      '--fail-on <what>',
      'exit with 1 on a finding of this severity or worse, or with one of these reasons',
      parseFailOn,
    )
    .option('--all', 'list everything, and not only what fits a screen')
    .addOption(outputOption(['table', 'json', 'html', 'csv']))
    .addOption(new Option('-R, --recursive').hideHelp())
    .addHelpText(
      'after',
      examples(
        'kubetender scan',
        'kubetender scan -n shop --resolve',
        'kubetender scan --all-contexts --aws -o html > report.html',
        'helm template shop ./chart | kubetender scan -f - --fail-on warning',
        'kubetender scan -f manifests/ --fail-on InvalidImage,InvalidSetting',
      ),
    )
    .action(scan);
}
