import { stringify } from 'csv-stringify/sync';
import { namespaceOf } from '../../../../functions/shared/kubernetes/objects.ts';
import { plain, shellCommand } from '../../terminal.ts';
import { describeUnseen } from '../gaps.ts';
import { formatCost, formatGib, placeOf, type ScanResult } from '../result.ts';

export const columns = [
  ...['type', 'cluster', 'namespace', 'kind', 'name', 'state', 'gib', 'usdPerMonth', 'since'],
  ...['owner', 'severity', 'reason', 'message', 'file', 'fix', 'atLeast', 'uid'],
];

/** Names that a spreadsheet would turn into a number, a date or a truth value: `007`, `1e5`, `mar-1`. */
const lookalike =
  /^(?:\d[\d\s.,:/-]*(?:e-?\d+)?|true|false|(?:\d+-)?(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*-?\d[\d-]*|\d+-(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*)$/i;
const textColumns: unknown[] = ['cluster', 'namespace', 'name', 'owner'];

function cellOf(text: string, column: unknown): string {
  const cell = plain(text).trim();
  return textColumns.includes(column) && lookalike.test(cell) ? `'${cell}` : cell;
}

/** One table. Only the rows of the type `storage` have amounts, so that a column's sum is the bill. */
export function csvReport({ storage, kept, findings, unseen }: ScanResult): string {
  const rows = [
    ...storage.map((entry) => ({
      ...entry.object,
      ...entry,
      type: 'storage',
      message: entry.why,
    })),
    ...kept.map(({ gib, usdPerMonth, ...entry }) => ({
      ...entry.object,
      ...entry,
      type: 'kept',
      message: `${formatGib(gib)}${usdPerMonth === null ? '' : `, ${formatCost(usdPerMonth)} a month`}; ${entry.why}`,
    })),
    ...findings.map((finding) => ({
      ...finding.object,
      ...finding,
      type: 'finding',
      namespace: namespaceOf(finding.object),
      file: placeOf(finding),
    })),
    ...unseen.map((gap) => ({
      type: 'unseen',
      cluster: gap.cluster,
      message: describeUnseen(gap),
    })),
  ];
  return stringify(rows, {
    columns,
    header: true,
    quoted_string: true,
    // A spreadsheet would run a cell that starts with one of = + - @.
    escape_formulas: true,
    cast: {
      string: (text, { column }) => cellOf(text, column),
      boolean: String,
      object: (fix) => shellCommand(Object.values(fix).map(String)),
    },
  });
}
