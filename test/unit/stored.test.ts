import { readdirSync, readFileSync } from 'node:fs';
import { gunzipSync } from 'node:zlib';
import { day } from '../../events/duration.ts';
import { readMemory } from '../../functions/pin-images/memory.ts';
import { placedRecord } from '../../functions/place-pods/record.ts';
import { parseJournal } from '../../functions/relabel/journal.ts';
import { headerRecord, shelfOf, unpack } from '../../functions/shared/copies/store.ts';
import { apartKind } from '../../functions/shared/chores/chore.ts';
import { pinsRecord } from '../../functions/shared/pins/record.ts';
import { parseLedger } from '../../functions/shared/runtime/ledger.ts';
import { claimRecords } from '../../functions/shared/storage/claim/records.ts';
import { listIn } from '../../functions/shared/storage/hold/policy.ts';
import { parseIdle } from '../../functions/shared/storage/idle.ts';
import { parseMemory } from '../../functions/shared/storage/memory.ts';
import { volumeRecord } from '../../functions/shared/storage/volume/record.ts';
import { suspendedRecord } from '../../functions/teardown/brakes.ts';
import { teardownRecord } from '../../functions/teardown/record.ts';
import { restoredFrom } from '../../infra/cli/operations/restore/namespace/source.ts';
import { readInstallation } from '../../infra/cluster/installation.ts';

// Each file holds what one release wrote to a sandbox. Never change one: clusters still hold the like.
const folder = 'test/data/stored';
const files = readdirSync(folder).map((file) => ({
  file,
  ...JSON.parse(readFileSync(`${folder}/${file}`, 'utf8')),
}));
const records = [
  ...claimRecords,
  volumeRecord,
  pinsRecord,
  placedRecord,
  teardownRecord,
  suspendedRecord,
  headerRecord,
  restoredFrom,
];

const annotations = files.flatMap(({ file, annotations }) =>
  Object.entries(annotations).map(([key, text]) => ({ file, key, value: JSON.parse(text) })),
);

const configMaps = (prefix) =>
  files.flatMap(({ file, configMaps }) =>
    Object.entries(configMaps)
      .filter(([name]) => name.startsWith(prefix))
      .map(([name, data]) => ({ file, name, stored: { metadata: { name }, data } })),
  );

test('every record has a sample', () => {
  expect(new Set(annotations.map(({ key }) => key))).toEqual(
    new Set(records.map(({ annotation }) => annotation)),
  );
});

test.each(annotations)('$file: $key opens whole, and not as a later version', ({ key, value }) => {
  const record = records.find(({ annotation }) => annotation === key);
  const read = (one) => record.read({ metadata: { annotations: { [key]: JSON.stringify(one) } } });
  expect(read(value)).toMatchObject({ state: 'present', value });
  expect(read({ ...value, version: 999 })).toEqual({
    state: 'unreadable',
    problem: expect.stringContaining('version 999'),
  });
});

test.each(configMaps('ledger'))('$file: $name opens whole', ({ stored }) => {
  expect(parseLedger(stored)).toMatchObject(JSON.parse(stored.data['ledger.json']));
});

test.each(files.filter(({ configMaps }) => Object.keys(configMaps).length > 0))(
  "$file: the claim chores' memory opens whole",
  ({ file }) => {
    const memories = configMaps('ledger-')
      .filter((one) => one.file === file)
      .flatMap(({ stored }) => Object.values(parseLedger(stored).entries))
      .filter(({ chore }) => chore === 'collect-claims')
      .map(({ key, memory }) => ({ key, memory: memory ?? parseMemory(undefined, 'shop') }));
    expect(memories).not.toEqual([]);
    for (const { key, memory } of memories)
      expect(key.kind === apartKind ? parseIdle(memory) : parseMemory(memory, 'shop')).toEqual(
        memory,
      );
  },
);

test.each(configMaps('ledger-images'))("$file: pin-images' memory opens whole", ({ stored }) => {
  const [{ memory }] = Object.values(parseLedger(stored).entries);
  expect(readMemory(memory, { metadata: { uid: memory.uid } })).toMatchObject({
    state: 'present',
    value: memory,
  });
});

test.each(configMaps('journal'))('$file: a journal opens whole', ({ stored }) => {
  const [plan, progress] = ['plan.json', 'progress.json'].map((field) =>
    JSON.parse(stored.data[field]),
  );
  expect(parseJournal(stored)).toMatchObject({ state: 'present', value: { plan, progress } });
});

test.each(configMaps('installation'))('$file: the installation opens whole', async ({ stored }) => {
  const { config, ...rest } = JSON.parse(stored.data['installation.json']);
  const chores = expect.arrayContaining([...config.chores, 'protect-claims']);
  expect(await readInstallation({ get: async () => stored })).toMatchObject({
    ...rest,
    config: { ...config, chores },
  });
});

test("0.3.0: the hold's list opens whole", () => {
  const { hold } = files.find(({ file }) => file === '0.3.0.json');
  const { namespaces, ...rest } = listIn(hold);
  expect(Object.fromEntries(namespaces)).toMatchObject({
    shop: { undoWindow: 14 * day, ending: { what: ['protect-claims', 'undo-window=7d'] } },
    vault: { keptBy: 'namespace' },
  });
  expect(rest).toMatchObject({
    globs: [{ glob: 'prod-*', terms: { undoWindow: 30 * day } }],
    exemptClasses: { scratch: expect.any(String) },
  });
});

describe("0.3.0: a namespace's copy", () => {
  const { secrets } = files.find(({ file }) => file === '0.3.0-copy.json');
  const [{ current }] = shelfOf(secrets).byUid.values();
  const open = (change = (text) => text) =>
    unpack(
      current.header,
      new Map(
        secrets.map(({ metadata, data }) => [
          metadata.name,
          Buffer.from(change(data.part), 'base64'),
        ]),
      ),
    );

  test('opens whole', async () => {
    const { summary, ...body } = await open();
    const bytes = Buffer.concat(secrets.map(({ data }) => Buffer.from(data.part, 'base64')));
    const [head, ...entries] = gunzipSync(bytes)
      .toString()
      .trimEnd()
      .split('\n')
      .map((line) => JSON.parse(line));
    expect(body).toEqual({ ...head, entries });
    expect(summary).toMatchObject({ namespace: 'shop', isExact: true });
    const named = (name) => body.entries.find(({ object }) => object.metadata.name === name);
    expect([named('rotated'), named('orders')]).toMatchObject([
      { object: { data: { password: btoa('earlier') } }, deletedAt: expect.any(String) },
      { object: { kind: 'Database', spec: { size: 3 } } },
    ]);
  });

  test('does not open if it is cut short', async () => {
    await expect(open((text) => text.slice(0, -20))).rejects.toThrow('is damaged');
  });
});
