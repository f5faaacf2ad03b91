import { counted } from '../../../functions/shared/chores/words.ts';
import type { Skipped } from '../files/find.ts';
import { labelOf } from '../files/input-error.ts';
import { unknownMessage } from './findings.ts';
import type { Repository } from './repository.ts';
import type { Site, State } from './site.ts';

export interface Remark {
  file: string;
  line: number;
  message: string;
}

/** What a run saw and what it did not, as `-o json` has it. */
export interface Account {
  coverage: { pinned: number; unpinned: number; unknown: number };
  unknown: Remark[];
  placeholders: number;
  ignored: number;
  /** How many were looked into. */
  files: number;
  skipped: Skipped[];
  unreadable: string[];
}

export function accountOf(
  repository: Repository,
  stateNow = (site: Site): State => site.state,
): Account {
  const { sites, files, skipped, unreadable } = repository;
  const some = (...states: State[]): Site[] =>
    sites.filter((site) => states.includes(stateNow(site)));
  const unknown = some('unknown').map((site) => ({
    file: labelOf(site.file),
    line: site.line,
    message: unknownMessage(site),
  }));
  return {
    coverage: {
      pinned: some('pinned').length,
      unpinned: some('unpinned', 'invalid').length,
      unknown: unknown.length,
    },
    unknown,
    placeholders: some('placeholder').length,
    ignored: some('ignored').length,
    files: files.length,
    skipped,
    unreadable,
  };
}

const namesShown = 5;

/** The lines that a report ends with. */
export function accountLines(account: Account): string[] {
  const { coverage, placeholders, ignored, skipped, unreadable } = account;
  const skips = [...new Set(skipped.map(({ why }) => why))].map((cause) => {
    const paths = skipped.filter(({ why }) => why === cause).map(({ path }) => path);
    const more = paths.length > namesShown ? ` and ${paths.length - namesShown} more` : '';
    return `Skipped, ${cause}: ${paths.slice(0, namesShown).join(', ')}${more}`;
  });
  const besides = [
    ...(placeholders > 0 ? [counted(placeholders, 'placeholder')] : []),
    ...(ignored > 0 ? [`${ignored} ignored`] : []),
    ...(unreadable.length > 0 ? [`${unreadable.length} unreadable`] : []),
  ];
  return [
    ...account.unknown.map(({ file, line, message }) => `Unknown  ${file}:${line}: ${message}`),
    ...skips,
    `Coverage: ${coverage.pinned} pinned, ${coverage.unpinned} unpinned, ${coverage.unknown} unknown in ${counted(account.files, 'file')}${besides.length > 0 ? ` (${besides.join(', ')})` : ''}.`,
  ];
}
