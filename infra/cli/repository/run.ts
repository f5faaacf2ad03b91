import type { ActionTaken } from '../../../events/bus.ts';
import type { Config } from '../../../events/config/config.ts';
import type { Names } from '../../../functions/shared/pins/fields.ts';
import { findingEntry } from '../../../functions/shared/runtime/outcomes.ts';
import { resolverFor } from '../connect.ts';
import { Failure, UsageError } from '../errors.ts';
import { labelOf } from '../files/input-error.ts';
import { printReport } from '../report.ts';
import { plain, print, printJson, progress } from '../terminal.ts';
import { accountLines, accountOf, type Account } from './coverage.ts';
import type { Edit } from './edits.ts';
import { digestsOf, holderOf, placeOf } from './findings.ts';
import { pinFiles } from './pin-files.ts';
import { pinned } from './prove.ts';
import { readRepository, type Repository } from './repository.ts';
import { replaceFile, withDigests } from './rewrite.ts';
import { sarifOf } from './sarif.ts';
import { changedSince, onlyOf } from './since.ts';
import type { Site } from './site.ts';

export interface PinFlags {
  filename: string[];
  exclude?: string[];
  write?: boolean;
  check?: boolean;
  update?: boolean;
  since?: string;
  only?: string[];
  digestField?: boolean;
  strict?: boolean;
  dryRun?: boolean;
  output: 'table' | 'json' | 'sarif';
}

function byFile(edits: Map<Site, Edit>): Map<string, Edit[]> {
  const files = new Map<string, Edit[]>();
  for (const [{ file }, edit] of edits) files.set(file, [...(files.get(file) ?? []), edit]);
  return files;
}

/** One file comes out byte for byte. Several become one YAML stream. */
async function printFiles({ files, read }: Repository, edits: Map<string, Edit[]>): Promise<void> {
  for (const [index, file] of files.entries()) {
    const { text, encode } = await read(file);
    const next = withDigests(text, file, edits.get(file) ?? []);
    const document = `${index > 0 ? '---\n' : ''}${next}${next.endsWith('\n') ? '' : '\n'}`;
    process.stdout.write(files.length === 1 ? encode(next) : document);
  }
}

function conclude(
  { coverage, unreadable }: Account,
  left: number,
  { strict }: PinFlags,
  wroteNone: boolean,
): void {
  if (unreadable.length > 0) {
    const remedy = `${wroteNone ? 'Nothing was pinned. ' : ''}Mend what cannot be read, or leave it out with --exclude.`;
    throw new UsageError([...unreadable, remedy].join('\n'));
  }
  if (left > 0) throw new Failure(`${left} ${left === 1 ? 'image is' : 'images are'} not pinned.`);
  if (strict && coverage.unknown > 0)
    throw new Failure(
      `--strict allows nothing unknown, and ${coverage.unknown} could not be judged.`,
    );
}

/** The repository, with only the sites that the flags ask about. */
async function readChosen(flags: PinFlags, config: Config, names: Names): Promise<Repository> {
  const { filename, exclude, check, digestField, since, only } = flags;
  const options = { config, names, exclude, digestField, edits: !check };
  const repository = await readRepository(filename, options);
  const named = only ? onlyOf(only, repository.sites) : repository.sites;
  const sites = since === undefined ? named : await changedSince(since, named, filename, options);
  return { ...repository, sites };
}

function messageFor(site: Site, { way, digest }: Edit): string {
  if (way.moves && site.image.endsWith(digest))
    return `Moved the digest of ${holderOf(site)} to its tag: ${site.image}.`;
  return `Pinned ${holderOf(site)} to ${pinned(site, digest)}.`;
}

function allClear({ since, only }: PinFlags, { coverage }: Account): string {
  if (since !== undefined)
    return coverage.pinned > 0
      ? `Every image that changed since ${since} is pinned.`
      : `No image changed since ${since}.`;
  if (only) return 'Every image that --only names is pinned.';
  return coverage.pinned > 0 ? 'Every image is pinned.' : 'There is no image to pin.';
}

export async function runPin(flags: PinFlags, config: Config, names: Names): Promise<void> {
  const { check, update, digestField, output } = flags;
  const repository = await readChosen(flags, config, names);
  const { edits, findings, notes } = await pinFiles(repository, {
    images: resolverFor(config),
    check,
    update,
    digestField,
  });
  const files = byFile(edits);
  // What cannot be read may be an overlay that a digest would break.
  const isWhole = repository.unreadable.length === 0;
  const writes = flags.write === true && !flags.dryRun && isWhole;
  // Every file is tried before the first is written.
  for (const isReal of writes ? [false, true] : [false]) {
    for (const [file, own] of files) {
      const { text, encode } = await repository.read(file);
      const content = encode(withDigests(text, file, own));
      if (isReal) await replaceFile(file, content);
    }
  }

  const origin = { name: 'files', config: { ...config, dryRun: false } };
  const actions = [...edits].map(([site, edit]): ActionTaken & { details: object } => ({
    version: 1,
    cluster: origin.name,
    chore: 'pin-images',
    reason: 'ImagesPinned',
    message: `${placeOf(site)}: ${messageFor(site, edit)}`,
    object: site.object,
    dryRun: !writes,
    details: {
      file: labelOf(site.file),
      line: site.line,
      image: site.image.replace(/@.*/, ''),
      ...digestsOf(site, edit.digest),
    },
  }));
  const entries = [...findings].map(([site, finding]) =>
    findingEntry(origin, 'pin-images', {
      ...finding,
      message: output === 'sarif' ? finding.message : `${placeOf(site)}: ${finding.message}`,
    }),
  );
  const account = accountOf(repository, (site) => {
    const reason = findings.get(site)?.reason;
    if (reason)
      return site.state === 'pinned' && reason === 'ImageLookupFailed' ? 'pinned' : 'unpinned';
    return edits.has(site) && isWhole ? 'pinned' : site.state;
  });

  const lines = [...notes, ...accountLines(account)];
  if (output === 'sarif') printJson(sarifOf(entries, account, flags.strict === true));
  else if (output === 'json') printJson({ actions, findings: entries, ...account, notes });
  else if (flags.write ?? check ?? flags.dryRun) {
    printReport({ actions, findings: entries }, { output });
    for (const line of lines) print(plain(line));
  } else {
    if (isWhole) await printFiles(repository, files);
    for (const { message } of entries) progress(message);
    // In a pipe, all being well is no news.
    if (account.coverage.unknown + account.skipped.length + notes.length > 0)
      progress(lines.join('\n'));
  }
  conclude(account, entries.length, flags, !check);
  if (actions.length > 0 || account.coverage.unknown > 0) return;
  progress(allClear(flags, account));
}
