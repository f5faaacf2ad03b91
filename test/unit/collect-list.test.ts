import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { readList } from '../../infra/cli/operations/collect/list.ts';
import { csvReport } from '../../infra/cli/scan/report/csv-report.ts';
import { parseSelector } from '../../infra/cli/selector.ts';
import { matchesSelector } from '../../functions/shared/kubernetes/selectors.ts';

const folder = mkdtempSync(join(tmpdir(), 'kubetender-list-'));
afterAll(() => rmSync(folder, { recursive: true }));

function read(content) {
  writeFileSync(join(folder, 'list'), content);
  return readList(join(folder, 'list'));
}

const entry = (kind, namespace, name) => ({
  cluster: '=prod',
  namespace: '2024',
  object: { kind, namespace, name, uid: `uid-${name}` },
});
const rows = [
  entry('PersistentVolumeClaim', '2024', 'mar-1'),
  entry('PersistentVolume', '', '1e5'),
];
const storage = rows.map((row) => ({
  ...row,
  owner: 'Zoë',
  why: 'unused',
  gib: 1,
  usdPerMonth: 0.08,
}));
const csv = csvReport({ storage, kept: [], findings: [], unseen: [] });
const bare = csv.replaceAll('"', '');

test('text that a spreadsheet would change is marked as text', () => {
  for (const text of ['=prod', '2024', 'mar-1', '1e5']) expect(csv).toContain(`"'${text}"`);
});

test.each([
  ['as it was written', csv],
  [
    'with semicolons, CRLF and a mark',
    `\ufeffsep=;\r\n${bare.replaceAll(',', ';').replaceAll('\n', '\r\n')}`,
  ],
  ['as UTF-16 with tabs', Buffer.from(`\ufeff${bare.replaceAll(',', '\t')}`, 'utf16le')],
  ["in Windows' code page", Buffer.from(bare, 'latin1')],
  ['with a title, empty rows and a sum', `Review,,\n\n${bare},,,,\nTotal,,,,,,2\n`],
  ['as a report in JSON', JSON.stringify({ storage, claims: [rows[0]] }, null, 2)],
  ['as an array', JSON.stringify(storage)],
  ['as one entry a line', storage.map((one) => JSON.stringify(one)).join('\n')],
])('a list is read %s', async (_, content) => {
  expect(await read(content)).toEqual({ rows, notes: [] });
});

test('what was said in another way than by deleting a row is not passed over in silence', async () => {
  const marked = bare.replace('uid\n', 'uid,Keep?\n').replace('uid-1e5', 'uid-1e5,yes');
  expect((await read(marked)).notes).toEqual([expect.stringContaining('"keep?" is not read')]);
  const beside = bare.replace('uid-1e5', 'uid-1e5,KEEP');
  expect((await read(beside)).notes).toEqual([expect.stringMatching(/"no. \d+" is not read/)]);
  const twice = bare.replace(/^storage(.*uid-1e5)$/m, '$&\nkept$1');
  expect((await read(twice)).rows).toEqual([rows[0]]);
  expect(await read(JSON.stringify({ storage, claims: [] }))).toEqual({
    rows: [rows[1]],
    notes: [expect.stringContaining('mar-1 stays')],
  });
});

test.each([
  ['', 'is neither JSON nor CSV'],
  [bare.replace(',uid\n', ',id\n'), 'lacks the column uid'],
  [bare.replace('storage,', 'keep,'), 'delete its whole row'],
  [csv.slice(0, -5), 'is not CSV'],
  ['PK\x03\x04', 'Save it as CSV'],
  ['{"items": []}', 'an entry lacks cluster'],
])('what is no list is refused: %#', (content, words) =>
  expect(read(content)).rejects.toThrow(words),
);

test.each([
  ['app=db', true],
  ['app == db, tier', true],
  ['app!=db', false],
  ['app in (web, db),!x', true],
  ['tier notin (a)', false],
  ['x=', false],
])('the selector %s', (text, matches) => {
  expect(matchesSelector(parseSelector(text), { app: 'db', tier: 'a' })).toBe(matches);
});

test.each(['app=db,', '!app=db', 'app in db', 'a b'])('%s is no selector', (text) => {
  expect(() => parseSelector(text)).toThrow('Cannot read');
});
