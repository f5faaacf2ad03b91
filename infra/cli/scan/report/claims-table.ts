import { formatDuration } from '../../../../events/duration.ts';
import { gibIn } from '../../../../functions/shared/storage/cost.ts';
import { printTable } from '../../table.ts';
import { formatCost, type ScanResult } from '../result.ts';
import type { ClaimLine, StorageEntry } from '../storage/entry.ts';
import type { Protection } from '../storage/summary.ts';
import { nameOf, sinceWords } from './words.ts';

interface Row extends Pick<
  StorageEntry,
  'cluster' | 'namespace' | 'gib' | 'usdPerMonth' | 'since' | 'atLeast' | 'owner' | 'why' | 'volume'
> {
  name: string;
  state: string;
  next?: ClaimLine['next'];
  protection?: Protection;
}

function protectionCell({ state, undoWindow, endsAt }: Protection): string {
  const words = {
    protected: undoWindow ?? '',
    missing: 'MISSING',
    retained: 'Retain',
    none: 'none',
    unknown: 'unknown',
  };
  return words[state] + (endsAt ? ` until ${endsAt.slice(0, 10)}` : '');
}

function cellsOf(row: Row, showsUndo: boolean): string[] {
  const { namespace, name, state, next, gib, usdPerMonth, owner, volume, why } = row;
  const wait = next ? Date.parse(next.at) - Date.now() : 0;
  const step = next ? `${next.step} ${wait >= 1000 ? `in ${formatDuration(wait)}` : 'due'}` : '-';
  const cost = usdPerMonth === null ? 'unknown' : formatCost(usdPerMonth);
  const amounts = volume || gib > 0 ? [`${gib}Gi`, cost] : ['-', '-'];
  const day = state === 'wanted' ? '-' : sinceWords(row);
  return [
    namespace || '-',
    name,
    state,
    step,
    ...amounts,
    day,
    owner ?? '-',
    volume ?? '-',
    ...(showsUndo ? [row.protection ? protectionCell(row.protection) : '-'] : []),
    why,
  ];
}

function rowOf(entry: StorageEntry): Row {
  const { kind, name } = entry.object;
  if (kind === 'PersistentVolume') return { ...entry, name: entry.claim ?? '-', volume: name };
  return { ...entry, name: kind === 'PersistentVolumeClaim' ? name : nameOf(entry) };
}

function printRows(rows: Row[], isFleet: boolean, showsUndo: boolean): void {
  const header = [
    ...['NAMESPACE', 'CLAIM', 'STATE', 'NEXT', 'SIZE', 'MONTHLY', 'SINCE', 'OWNER', 'VOLUME'],
    ...(showsUndo ? ['UNDO'] : []),
    'WHY',
  ];
  if (rows.length === 0) return;
  printTable(
    [...(isFleet ? ['CLUSTER'] : []), ...header],
    rows.map((row) => [...(isFleet ? [row.cluster ?? 'unknown'] : []), ...cellsOf(row, showsUndo)]),
  );
}

/** The claims, then the idle storage that has none. Returns how many rows it has. With `all`, no claim is left to `printKeptTable`. */
export function printClaimsTable(
  { claims, storage, kept, clusters }: ScanResult,
  all = false,
): number {
  const others = storage.filter(
    ({ object, state }) =>
      object.kind !== 'PersistentVolumeClaim' && state !== 'quarantined' && state !== 'held',
  );
  const placeOf = ({ cluster, volume }: Pick<Row, 'cluster' | 'volume'>): string =>
    JSON.stringify([cluster, volume]);
  const apart = new Set(all ? [] : kept.map(rowOf).map(placeOf));
  const rows: Row[] = [
    ...claims
      .filter((line) => !apart.has(placeOf(line)))
      .map((line) => ({
        ...line,
        ...line.object,
        gib: gibIn(line.bytes),
        usdPerMonth: line.monthlyCost,
      })),
    ...others.map(rowOf),
  ];
  printRows(rows, clusters.length > 1 || others.some(({ state }) => state === 'detached'), all);
  return rows.length;
}

export function printKeptTable({ kept, clusters }: ScanResult): void {
  printRows(kept.map(rowOf), clusters.length > 1, false);
}
