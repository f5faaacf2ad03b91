import type { FindingRaised } from '../../../../events/bus.ts';
import { counted, withCommas } from '../../../../functions/shared/chores/words.ts';
import { groupBy } from '../../../../functions/shared/kubernetes/group-by.ts';
import { tints } from '../../report.ts';
import { printTable } from '../../table.ts';
import { colours, plain, print, shellCommand } from '../../terminal.ts';
import { describeUnseen } from '../gaps.ts';
import { extentOf, formatCost, formatGib, placeOf, summaryOf, type ScanResult } from '../result.ts';
import { storageStates, totalOf, type StorageEntry } from '../storage/entry.ts';
import { findingGroups, storageGroups, type Group } from './groups.ts';
import {
  billOf,
  exposureWords,
  isAboutIdleStorage,
  keptWords,
  nameOf,
  sinceWords,
} from './words.ts';

/** What fits a screen below the totals. */
const brief = { groups: 9, storageGroups: 4, targets: 10, lines: 4 };

function printFix({ fix, unfixed }: Pick<Group<unknown>, 'fix' | 'unfixed'>): void {
  const rest = unfixed > 0 ? `  # --all names ${withCommas(`${unfixed}`)} more` : '';
  if (fix) print(colours.dim(`    $ ${shellCommand(fix)}${rest}`));
}

function printLines(lines: string[], most: number): void {
  for (const line of lines.slice(0, most)) print(plain(line));
  if (lines.length > most) print(`  and ${lines.length - most} more, which --all lists`);
}

function printStorageTotals({ storage, prices }: ScanResult): void {
  print(`\n${colours.bold(billOf(storage))}`);
  const rows = Object.entries(storageStates).flatMap(([state, meaning]) => {
    const { count, usdPerMonth, pricedGib, unpricedGib } = totalOf(
      storage.filter((one) => one.state === state),
    );
    const priced = pricedGib > 0 ? [formatCost(usdPerMonth), formatGib(pricedGib)] : ['-', '-'];
    const unpriced = unpricedGib > 0 ? formatGib(unpricedGib) : '-';
    return count > 0 ? [[state, withCommas(`${count}`), ...priced, unpriced, meaning]] : [];
  });
  printTable(['STATE', 'COUNT', 'MONTHLY', 'SIZE', 'UNPRICED', 'MEANING'], rows);
  print(colours.dim(plain(prices)));
}

function printTotals(result: ScanResult, most: number): void {
  const { findings, source, storage, kept, unprotected } = result;
  const verdict = findings.length > 0 ? counted(findings.length, 'finding') : 'No findings';
  print(`${colours.bold(verdict)} in ${plain(source)}: ${extentOf(result)}.`);
  if (findings.length > 0) {
    print();
    printTable(
      ['SEVERITY', 'REASON', 'COUNT', 'MEANING'],
      summaryOf(findings).map((line) => [
        line.severity,
        line.reason,
        withCommas(`${line.count}`),
        line.meaning,
      ]),
    );
  }
  if (storage.length > 0) printStorageTotals(result);
  if (kept.length > 0) print(`\n${keptWords(kept)}`);
  if (unprotected.length > 0) print();
  for (const one of unprotected.toSorted((a, b) => b.gib - a.gib).slice(0, most)) {
    print(plain(exposureWords(one, result)));
    printFix({ ...one, unfixed: 0 });
  }
  if (unprotected.length > most)
    print(
      `So is storage in ${counted(unprotected.length - most, 'more cluster')}, which --all lists.`,
    );
}

/** What a reader must know to judge the rest. */
export function printCaveats(
  { unseen, notes }: Pick<ScanResult, 'unseen' | 'notes'>,
  most = Infinity,
): void {
  if (unseen.length > 0) print(`\n${colours.bold('Could not see')}`);
  printLines(
    unseen.map((gap) => `  ${describeUnseen(gap)}`),
    most,
  );
  if (notes.length > 0) print(`\n${notes.map(plain).join('\n')}`);
}

function printFindingGroup(group: Group<FindingRaised>, isFleet: boolean, all: boolean): void {
  const { first, items } = group;
  const more = !all && items.length > 1 ? ` (and ${items.length - 1} more like it)` : '';
  for (const finding of all ? items : [first]) {
    const place = isFleet ? finding.cluster : placeOf(finding);
    const text = `${place ? `${place}: ` : ''}${finding.message}${more}`;
    print(`  ${tints[finding.severity](finding.reason)}  ${plain(text)}`);
  }
  printFix(group);
}

function printStorageGroup(group: Group<StorageEntry>, isFleet: boolean, all: boolean): void {
  for (const items of all ? group.items.map((item) => [item]) : [group.items]) {
    const [first = group.first] = items;
    const { cluster, namespace, state, claim, owner, why } = first;
    const { usdPerMonth, pricedGib, unpricedGib } = totalOf(items);
    const cost = pricedGib > 0 ? `${formatCost(usdPerMonth)} a month` : 'no known price';
    const name = nameOf(first) + (claim ? ` (of ${claim})` : '');
    const more = items.length > 1 ? ` and ${withCommas(`${items.length - 1}`)} more` : '';
    const place = [isFleet && cluster, namespace].filter(Boolean).join('/');
    const [since] = items.flatMap((one) => one.since ?? []).sort();
    const oldest = items.find((one) => one.since === since) ?? first;
    const facts = [
      `${formatGib(pricedGib + unpricedGib)}, ${cost}`,
      `since ${sinceWords(oldest)}`,
      `owner ${owner ?? 'unknown'}`,
    ];
    const head = `${name}${more}${place && ` in ${place}`}: ${facts.join('; ')}`;
    print(`  ${colours.cyan(state)}  ${plain(head)}\n    ${plain(why)}`);
  }
  printFix(group);
}

/** Takes them in turns from each reason, so that thousands of one hide no other. */
function someOfEach(groups: Group<FindingRaised>[], count: number): Group<FindingRaised>[] {
  const byReason = [...groupBy(groups, ({ first }) => first.reason).values()];
  const turns = byReason.flatMap((some) =>
    some.slice(0, count).map((group, turn) => ({ group, turn })),
  );
  const chosen = turns.sort((one, other) => one.turn - other.turn).slice(0, count);
  return groups.filter((group) => chosen.some((one) => one.group === group));
}

function printSection<Item>(
  title: string,
  shown: Item[],
  of: Item[],
  printOne: (item: Item) => void,
): void {
  const rest =
    shown.length < of.length
      ? ` (${shown.length} of ${counted(of.length, 'group')}; --all lists everything)`
      : '';
  if (shown.length > 0) print(`\n${colours.bold(title)}${rest}`);
  for (const item of shown) printOne(item);
}

/** Totals first. Without `all`, only as much of the rest as fits a screen. */
export function printScan(result: ScanResult, all = false): void {
  const isFleet = result.clusters.length > 1;
  const [lines, targets] = all ? [Infinity, Infinity] : [brief.lines, brief.targets];
  printTotals(result, all ? lines : 2);
  printCaveats(result, lines);

  const storage = storageGroups(result.storage, targets);
  const findings = findingGroups(
    result.findings.filter((one) => all || !isAboutIdleStorage(one)),
    targets,
  );
  const dearest = all
    ? storage
    : storage.slice(0, Math.max(brief.storageGroups, brief.groups - findings.length));
  const worst = all ? findings : someOfEach(findings, brief.groups - dearest.length);
  printSection('Findings', worst, findings, (group) => {
    printFindingGroup(group, isFleet, all);
  });
  printSection('Idle storage', dearest, storage, (group) => {
    printStorageGroup(group, isFleet, all);
  });
  const kept = all ? storageGroups(result.kept, targets) : [];
  printSection('Kept', kept, kept, (group) => {
    printStorageGroup(group, isFleet, all);
  });
  if (result.actions.length > 0)
    print(
      `\nThe chores have ${counted(result.actions.length, 'step')} due. "kubetender sweep --dry-run" lists them.`,
    );
}
