import type { FindingRaised } from '../../../../events/bus.ts';
import { namespaceOf } from '../../../../functions/shared/kubernetes/objects.ts';
import { shellCommand } from '../../terminal.ts';
import { formatCost, formatGib, placeOf, rankOf } from '../result.ts';
import type { StorageEntry } from '../storage/entry.ts';
import { ageOf, teamOf } from './html-charts.ts';
import { markup, type Markup } from './markup.ts';
import { nameOf, sinceWords } from './words.ts';

interface Column<Row> {
  title: string;
  style?: string;
  cell: (row: Row) => Markup | string;
  /** What it is sorted by, if not by its text. */
  order?: (row: Row) => number;
}

export function command(fix: string[] | undefined): Markup | undefined {
  return fix && markup`<code>${shellCommand(fix)}</code>`;
}

/** A table that the page's script can sort and filter. A filter with one value is left out. */
function table<Row>(
  id: string,
  rows: Row[],
  columns: Column<Row>[],
  filters: Record<string, (row: Row) => string>,
): Markup {
  const choices = Object.entries(filters).flatMap(([name, valueOf]) => {
    const values = [...new Set(rows.map(valueOf))].sort();
    const options = values
      .filter(Boolean)
      .map((value) => markup`<option value="${value}">${value}`);
    return values.length > 1
      ? markup`<select name="${name}" aria-label="${name}"><option value="">Any ${name}${options}</select>`
      : [];
  });
  const head = columns.map(
    ({ title, style }) => markup`<th class="${style}"><button>${title}</button>`,
  );
  const body = rows.map((row) => {
    const data = Object.entries(filters).map(
      ([name, valueOf]) => markup` data-${name}="${valueOf(row)}"`,
    );
    const cells = columns.map(
      ({ style, cell, order }) =>
        markup`<td class="${style}"${order && markup` data-order="${order(row)}"`}>${cell(row)}`,
    );
    return markup`<tr${data}>${cells}\n`;
  });
  return markup`<div id="${id}" class="list">
<div class="filters"><input type="search" placeholder="Filter" aria-label="Filter">${choices}<output class="faint"></output></div>
<table><thead><tr>${head}<tbody>${body}</table></div>`;
}

function withAside(text: string, aside: (string | false | null | undefined)[]): Markup {
  return markup`${text}<br><small>${aside.filter(Boolean).join(' · ')}</small>`;
}

export function storageTable(
  id: string,
  storage: StorageEntry[],
  isFleet: boolean,
  now: Date,
): Markup {
  const columns: Column<StorageEntry>[] = [
    {
      title: 'A month',
      style: 'short number cost',
      cell: ({ usdPerMonth: usd }) =>
        usd === null ? markup`<small>no price</small>` : formatCost(usd),
      order: ({ usdPerMonth }) => usdPerMonth ?? -1,
    },
    {
      title: 'Size',
      style: 'short number',
      cell: ({ gib }) => formatGib(gib),
      order: ({ gib }) => gib,
    },
    {
      title: 'State',
      style: 'short',
      cell: ({ state }) => markup`<span class="state">${state}</span>`,
    },
    {
      title: 'Object',
      style: 'object',
      cell: (one) =>
        withAside(nameOf(one), [
          isFleet && one.cluster,
          one.namespace,
          one.claim && `of ${one.claim}`,
        ]),
    },
    {
      title: 'Owner',
      style: 'owner',
      cell: (one) => withAside(teamOf(one), [one.team && one.application]),
    },
    {
      title: 'Since',
      style: 'short',
      cell: sinceWords,
      order: ({ since }) => Date.parse(since ?? '') || Date.parse('9999'),
    },
    { title: 'Why, and what to do', cell: ({ why, fix }) => markup`${why}${command(fix)}` },
  ];
  return table(id, storage, columns, {
    cluster: ({ cluster }) => cluster ?? 'unknown',
    namespace: ({ namespace }) => namespace,
    owner: teamOf,
    state: ({ state }) => state,
    age: (entry) => ageOf(entry, now),
  });
}

export function findingsTable(findings: FindingRaised[], isFleet: boolean): Markup {
  const columns: Column<FindingRaised>[] = [
    {
      title: 'Severity',
      style: 'short',
      cell: ({ severity }) => markup`<span class="${severity}">${severity}</span>`,
      order: ({ severity }) => -rankOf(severity),
    },
    { title: 'Reason', style: 'short', cell: ({ reason }) => reason },
    {
      title: 'Object',
      style: 'object',
      cell: (one) =>
        withAside(one.object.name, [
          one.object.kind,
          isFleet && one.cluster,
          one.object.namespace,
          placeOf(one),
        ]),
    },
    {
      title: 'What is wrong, and the fix',
      cell: ({ message, fix }) => markup`${message}${command(fix)}`,
    },
  ];
  return table('findings', findings, columns, {
    cluster: ({ cluster }) => cluster,
    severity: ({ severity }) => severity,
    reason: ({ reason }) => reason,
    namespace: ({ object }) => namespaceOf(object),
  });
}
