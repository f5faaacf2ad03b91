import { formatDuration } from '../../../../events/duration.ts';
import { gibIn } from '../../../../functions/shared/storage/cost.ts';
import { printTable } from '../../table.ts';
import { formatCost, type ScanResult } from '../result.ts';
import type { ClaimLine, StorageEntry } from '../storage/entry.ts';
import type { Protection } from '../storage/summary.ts';
import { nameOf } from './words.ts';

interface Row extends Pick<
  StorageEntry,
  'cluster' | 'namespace' | 'gib' | 'usdPerMonth' | 'since' | 'owner' | 'why' | 'volume'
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
  const { namespace, name, state, next, gib, usdPerMonth, since, owner, volume, why } = row;
  const wait = next ? Date.parse(next.at) - Date.now() : 0;
  const step = next ? `${next.step} ${wait >= 1000 ? `in ${formatDuration(wait)}` : 'due'}` : '-';
  const cost = usdPerMonth === null ? 'unknown' : formatCost(usdPerMonth);
  const amounts = volume || gib > 0 ? [`${gib}Gi`, cost] : ['-', '-'];
  const day = state === 'wanted' ? '-' : (since?.slice(0, 10) ?? 'unknown');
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

/** The table of `kubetender claims`: the claims, then the idle storage that has none. Returns how many rows it has. */
export function printClaimsTable(
  { claims, storage, clusters }: ScanResult,
  showsUndo = false,
): number {
  const others = storage.filter(
    ({ object, state }) =>
      object.kind !== 'PersistentVolumeClaim' && state !== 'quarantined' && state !== 'held',
  );
  const rows: Row[] = [
    ...claims.map((line) => ({
      ...line,
      ...line.object,
      gib: gibIn(line.bytes),
      usdPerMonth: line.monthlyCost,
    })),
    ...others.map((entry) =>
      entry.object.kind === 'PersistentVolume'
        ? { ...entry, name: entry.claim ?? '-', volume: entry.object.name }
        : { ...entry, name: nameOf(entry) },
    ),
  ];
  const isFleet = clusters.length > 1 || others.some(({ state }) => state === 'detached');
  const header = [
    'NAMESPACE',
    'CLAIM',
    'STATE',
    'NEXT',
    'SIZE',
    'MONTHLY',
    'SINCE',
    'OWNER',
    'VOLUME',
    ...(showsUndo ? ['UNDO'] : []),
    'WHY',
  ];
  if (rows.length > 0)
    printTable(
      [...(isFleet ? ['CLUSTER'] : []), ...header],
      rows.map((row) => [
        ...(isFleet ? [row.cluster ?? 'unknown'] : []),
        ...cellsOf(row, showsUndo),
      ]),
    );
  return rows.length;
}
