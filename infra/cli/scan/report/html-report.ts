import { createHash } from 'node:crypto';
import { counted, withCommas } from '../../../../functions/shared/chores/words.ts';
import { describeUnseen } from '../gaps.ts';
import { extentOf, formatCost, formatGib, summaryOf, type ScanResult } from '../result.ts';
import { totalOf } from '../storage/entry.ts';
import { script, style } from './html-assets.ts';
import { charts } from './html-charts.ts';
import { command, findingsTable, storageTable } from './html-tables.ts';
import { markup, type Markup } from './markup.ts';
import { exposureWords, keptWords } from './words.ts';

function totals({ storage, findings, unprotected }: ScanResult): Markup {
  const { usdPerMonth, pricedGib, unpricedGib } = totalOf(storage);
  const tile = (term: string, value: string, detail: string, tint?: string | false): Markup =>
    markup`<div><dt>${term}</dt><dd class="${tint}">${value}</dd><dd class="faint">${detail}</dd></div>`;
  const sum = (field: 'gib' | 'claims'): number =>
    unprotected.reduce((total, one) => total + one[field], 0);
  const critical = findings.filter(({ severity }) => severity === 'critical').length;
  return markup`<dl class="totals">${[
    tile('Idle storage, a month', formatCost(usdPerMonth), `for ${formatGib(pricedGib)}`, 'info'),
    unpricedGib > 0 &&
      tile('Idle, with no known price', formatGib(unpricedGib), 'apart from that total'),
    unprotected.length > 0 &&
      tile(
        'Not protected from a delete',
        formatGib(sum('gib')),
        `in ${counted(sum('claims'), 'claim')}`,
        'warning',
      ),
    tile(
      'Findings',
      withCommas(`${findings.length}`),
      `${withCommas(`${critical}`)} critical`,
      critical > 0 && 'critical',
    ),
  ]}</dl>`;
}

function storageSection(result: ScanResult, now: Date): Markup {
  const { storage, clusters, prices } = result;
  return markup`<h2>Idle storage <small>USD a month, + what has no known price</small></h2>
${[charts(result, now), storageTable('storage', storage, clusters.length > 1, now)]}<p><small>${prices}</small></p>`;
}

function findingsSection({ findings, clusters }: ScanResult): Markup {
  if (findings.length === 0) return markup`<h2>No findings</h2>`;
  const rows = summaryOf(findings).map(
    ({ severity, reason, count, meaning }) =>
      markup`<tr><td class="short ${severity}">${severity}<td class="short">${reason}<td class="short number">${withCommas(`${count}`)}<td>${meaning}\n`,
  );
  return markup`<h2>Findings</h2><table id="summary">
<thead><tr><th>Severity<th>Reason<th class="number">Count<th>Meaning<tbody>${rows}</table>
${findingsTable(findings, clusters.length > 1)}`;
}

/** One page that loads nothing. Its policy lets only its own style and script run. */
export function htmlReport(result: ScanResult, now: Date): string {
  const hashOf = (text: string): string =>
    `'sha256-${createHash('sha256').update(text).digest('base64')}'`;
  const policy = `default-src 'none'; style-src ${hashOf(style)}; script-src ${hashOf(script)}`;
  const { source, storage, kept, clusters, unseen, unprotected, notes } = result;
  const gaps = unseen.map((gap) => markup`<li>${describeUnseen(gap)}`);
  const exposures = unprotected.map(
    (one) => markup`<p>${exposureWords(one, result)}${command(one.fix)}</p>`,
  );
  return markup`<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>kubetender scan of ${source}</title>
<style>${{ html: style }}</style></head><body>
<h1>kubetender scan of ${source}</h1>
<div class="faint">${extentOf(result)}, on ${now.toISOString().slice(0, 16).replace('T', ' at ')} UTC</div>
${[
  totals(result),
  gaps.length > 0 && markup`<aside><b>Could not see</b><ul>${gaps}</ul></aside>`,
  storage.length > 0 && storageSection(result, now),
  kept.length > 0 &&
    markup`<h2>Kept</h2><p>${keptWords(kept)}</p>${storageTable('kept', kept, clusters.length > 1, now)}`,
  exposures.length > 0 && markup`<h2>Not protected</h2>${exposures}`,
  findingsSection(result),
  notes.map((note) => markup`<p class="faint">${note}</p>`),
]}
<script>${{ html: script }}</script>
</body></html>`.html;
}
