import type { FindingRaised } from '../../../events/bus.ts';
import type { Config } from '../../../events/config/config.ts';
import { severities, type Severity } from '../../../events/reasons/reason.ts';
import { reasons } from '../../../events/reasons/reasons.ts';
import { counted, withCommas } from '../../../functions/shared/chores/words.ts';
import { groupBy } from '../../../functions/shared/kubernetes/group-by.ts';
import type { Unseen } from './gaps.ts';
import type { Unprotected } from './storage/unprotected.ts';
import type { Survey } from './survey.ts';

export interface ScanResult extends Survey {
  /** `cluster prod`, or the files. */
  source: string;
  /** Those that were scanned. */
  clusters: string[];
  unprotected: Unprotected[];
  /** Where they come from, in words. */
  prices: string;
  unseen: Unseen[];
  notes: string[];
}

export interface Waste {
  claims: number;
  bytes: number;
  monthlyCost: number;
}

export interface SummaryLine {
  severity: Severity;
  reason: string;
  count: number;
  meaning: string;
}

export function pricesNote({ claims }: Config): string {
  return `Built-in prices are estimates: AWS's on-demand list prices for EBS of 2021, for each volume's region (${claims.region} where nothing names one). Regions that opened later have none. "claims.prices" in the configuration overrides them, and prices other storage.`;
}

export function rankOf(severity: Severity): number {
  return severities.indexOf(severity);
}

function amountOf({ details }: FindingRaised, field: 'bytes' | 'monthlyCost'): number {
  return Number(details?.[field] ?? 0);
}

function compare(one: string, other: string): number {
  return Number(one > other) - Number(one < other);
}

/** Worst first; among orphans, the dearest. */
export function worstFirst(findings: FindingRaised[]): FindingRaised[] {
  return findings.toSorted(
    (one, other) =>
      rankOf(one.severity) - rankOf(other.severity) ||
      compare(one.reason, other.reason) ||
      amountOf(other, 'monthlyCost') - amountOf(one, 'monthlyCost') ||
      compare(one.object.namespace, other.object.namespace) ||
      compare(one.message, other.message),
  );
}

export function wasteOf(findings: FindingRaised[]): Waste {
  const orphans = findings.filter(({ reason }) => reason === 'OrphanedClaim');
  const sum = (field: 'bytes' | 'monthlyCost'): number =>
    orphans.reduce((total, finding) => total + amountOf(finding, field), 0);
  const monthlyCost = Math.round(sum('monthlyCost') * 100) / 100;
  return { claims: orphans.length, bytes: sum('bytes'), monthlyCost };
}

const meanings = new Map(Object.entries(reasons).map(([name, { meaning }]) => [name, meaning]));

/** One line for each reason and severity, in the findings' order. */
export function summaryOf(findings: FindingRaised[]): SummaryLine[] {
  const groups = groupBy(findings, ({ severity, reason }) => `${severity} ${reason}`);
  return [...groups.values()].flatMap((group) =>
    group.slice(0, 1).map(({ severity, reason }) => ({
      severity,
      reason,
      count: group.length,
      meaning: (meanings.get(reason) ?? '').replace(/(?<=\.) .*/, '').replaceAll('`', ''),
    })),
  );
}

export function formatGib(gib: number): string {
  const bytes = gib * 2 ** 30;
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB'];
  const power = Math.min(units.length - 1, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${units[power] ?? ''}`;
}

export function formatCost(dollars: number): string {
  return `$${withCommas(dollars.toFixed(2))}`;
}

/** `12 workloads and 30 claims in 4 namespaces`. */
export function extentOf({ counts, namespaces }: Survey): string {
  const { PersistentVolumeClaim: claims = 0, ...others } = counts;
  const workloads = Object.entries(others)
    .filter(([kind]) => kind !== 'Namespace' && kind !== 'PersistentVolume')
    .reduce((total, [, count]) => total + count, 0);
  return `${counted(workloads, 'workload')} and ${counted(claims, 'claim')} in ${counted(namespaces.length, 'namespace')}`;
}

/** `file:line`, for a finding about an object from a file. */
export function placeOf({ details }: FindingRaised): string | undefined {
  return details?.file === undefined ? undefined : `${details.file}:${details.line ?? 1}`;
}
