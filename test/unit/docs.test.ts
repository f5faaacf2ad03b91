import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { parse } from 'yaml';
import { parseConfig } from '../../events/config/config.ts';
import { reasons } from '../../events/reasons/reasons.ts';
import { settingKeys, settings } from '../../events/settings.ts';
import { rows as blockers } from '../../functions/shared/storage/blockers.ts';

const docs = new URL('../../docs/', import.meta.url);
const read = (page) => readFileSync(new URL(page, docs), 'utf8');
const codeIn = (cell) => [...cell.matchAll(/`([^`]+)`/g)].map(([, code]) => code);

/** The rows under a heading, each as its cells. The first, a name, comes without its backticks. */
function rowsUnder(page, heading) {
  const section = read(page)
    .split(/^## /m)
    .find((one) => one.startsWith(`${heading}\n`));
  return section
    .split('\n')
    .filter((line) => line.startsWith('| `'))
    .map((line) =>
      line
        .split('|')
        .slice(1, -1)
        .map((cell) => cell.trim()),
    )
    .map(([name, ...rest]) => [name.slice(1, -1), ...rest]);
}

test("the documented reasons equal the code's (npm run docs makes them so)", () => {
  const documented = ['critical', 'warning', 'info', undefined].flatMap((severity) =>
    rowsUnder('reasons.md', severity ? `Findings: ${severity}` : 'Actions').map(
      ([name, meaning]) => [name, { severity, meaning }],
    ),
  );
  expect(Object.fromEntries(documented)).toEqual(reasons);
});

test("the documented blockers equal the code's (npm run docs makes them so)", () => {
  const lines = read('disks.md').replace(/ +/g, ' ').split('\n');
  const expected = Object.values(blockers).map(
    ({ meaning, stops }) => `| ${meaning} | ${stops.join(', ')} |`,
  );
  const start = lines.indexOf('| Reason | Stops |') + 2;
  expect(lines.slice(start, lines.indexOf('', start))).toEqual(expected);
});

test("the documented settings have the code's keys, defaults and keywords", () => {
  const rows = rowsUnder('settings.md', 'Settings');
  expect(rows.map(([key]) => key)).toEqual(settingKeys);
  for (const [key, byDefault, values] of rows) {
    const setting = settings[key];
    const words = [codeIn(byDefault)[0] ?? 'disabled', ...codeIn(values)];
    expect(setting.parse(words[0])).toEqual(setting.default);
    expect(words.filter((word) => setting.parse(word) === undefined)).toEqual([]);
    const keywords = setting.accepts
      .split(/,? /)
      .filter((word) => setting.parse(word) !== undefined);
    if (keywords.includes('disabled')) expect(words).toEqual(expect.arrayContaining(keywords));
  }
});

test("the documented configuration has the code's fields and defaults, and a valid example", () => {
  const rows = rowsUnder('settings.md', 'Configuration');
  const optional = { certificateAuthority: '-----BEGIN CERTIFICATE-----', dockerConfigSecret: 'a' };
  const fieldsOf = (config) =>
    Object.entries(config).flatMap(([name, value]) =>
      typeof value !== 'object' ||
      Array.isArray(value) ||
      ['aws', 'defaults', 'namespaceDefaults'].includes(name)
        ? [[name, value]]
        : Object.entries(value).map(([inner, leaf]) => [`${name}.${inner}`, leaf]),
    );
  expect(rows.map(([name]) => name).sort()).toEqual(
    fieldsOf(parseConfig({ registries: optional, imageFields: [] }))
      .map(([name]) => name)
      .sort(),
  );
  const defaults = new Map(fieldsOf(parseConfig({})));
  for (const [name, byDefault] of rows) {
    const values = [defaults.get(name) ?? []].flat().filter((value) => typeof value !== 'object');
    expect([name, codeIn(byDefault)]).toEqual([name, values.map(String)]);
  }
  expect(parseConfig(parse(/```yaml(.*?)```/s.exec(read('settings.md'))[1])).chores).toContain(
    'teardown',
  );
});

test('every link between pages leads to a page and its heading', () => {
  const anchorsIn = (url) =>
    [...readFileSync(url, 'utf8').matchAll(/^#+ (.+)$/gm)].map(
      ([, heading]) =>
        `#${heading
          .toLowerCase()
          .replace(/[^\w -]/g, '')
          .replaceAll(' ', '-')}`,
    );
  const isBroken = (url) => !existsSync(url) || (url.hash && !anchorsIn(url).includes(url.hash));
  const pages = readdirSync(docs, { recursive: true }).filter((page) => page.endsWith('.md'));
  const broken = [...pages, '../README.md', '../CONTRIBUTING.md'].flatMap((page) =>
    [...read(page).matchAll(/\]\(([\w./#-]+)\)/g)]
      .filter(([, target]) => isBroken(new URL(target, new URL(page, docs))))
      .map(([, target]) => `${page}: ${target}`),
  );
  expect(broken).toEqual([]);
});
