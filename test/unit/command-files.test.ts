import { mkdirSync, mkdtempSync, readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { stringify } from 'yaml';
import { configFrom } from '../../infra/cli/config.ts';
import { UsageError } from '../../infra/cli/errors.ts';
import { limits } from '../../infra/cli/files/limits.ts';
import { parseManifests, readManifests } from '../../infra/cli/files/manifests.ts';
import { readText, steadyReader } from '../../infra/cli/files/text.ts';
import { changesInLog } from '../../infra/cli/replay/changes.ts';
import { scanFiles } from '../../infra/cli/scan/scan-files.ts';
import { claim, statefulSet, workload } from '../support/manifests.ts';

const folder = mkdtempSync(join(tmpdir(), 'kubetender-files-'));
afterAll(() => rmSync(folder, { recursive: true, force: true }));

let files = 0;
function saved(content, name = `${++files}.yaml`) {
  const path = join(folder, name);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content);
  return path;
}

const utf16 = (text) => Buffer.from(`\ufeff${text}`, 'utf16le');
const crlf = (text) => text.replaceAll('\n', '\r\n');

describe('manifests', () => {
  const objects = [workload('Deployment', 'shop', 'wéb'), statefulSet('shop', 'db')];
  const [first, second] = objects.map((object) =>
    stringify(object, { aliasDuplicateObjects: false }),
  );
  const clean = `${first}---\n${second}`;
  const list = { apiVersion: 'v1', kind: 'List', items: objects };
  const read = async (...paths) => (await readManifests(paths)).objects.map(({ object }) => object);

  test.each([
    ['several documents', clean],
    ['empty documents and comments', `---\n# Source: a.yaml\n---\n\n---\n${clean}...\n---\nnull\n`],
    [
      'what Helm prints for an OCI chart',
      `Pulled: example/chart:1\nDigest: sha256:0\n---\n${clean}`,
    ],
    [
      'fields that a template left empty',
      clean.replaceAll('- name: main', '- env:\n          name: main'),
    ],
    ['a key given twice', clean.replace('  replicas: 1', '  replicas: 7\n  replicas: 1')],
    ['anchors', objects.map((object) => stringify(object)).join('---\n')],
    ['merge keys', clean.replace('- name: main', '- <<: { name: main, image: other }')],
    ['a List in YAML', stringify(list)],
    ['a List in JSON', JSON.stringify(list, null, '\t')],
    ['a JSON array', JSON.stringify(objects)],
    ['JSON lines', objects.map((object) => JSON.stringify(object)).join('\n')],
    [
      'JSON documents between dashes',
      objects.map((object) => JSON.stringify(object)).join('\n---\n'),
    ],
    ['a byte-order mark', `\ufeff${clean}`],
    ['CRLF', crlf(clean)],
    ['UTF-16 from PowerShell', utf16(crlf(clean))],
    ['JSON in big-endian UTF-16', utf16(JSON.stringify(list)).swap16()],
  ])('a file with %s gives the same objects', async (_, content) => {
    const expected = JSON.parse(JSON.stringify(objects)).map((object) => ({
      ...object,
      metadata: { ...object.metadata, uid: '', resourceVersion: '' },
    }));
    expect(await read(saved(content))).toEqual(expected);
  });

  test("the items of the API's own list get its kind", () => {
    const text = '{"kind":"PodList","apiVersion":"v1","items":[\n{"metadata":{"name":"a"}}]}';
    expect(parseManifests(text, 'f', 'shop').objects).toMatchObject([
      { line: 2, object: { kind: 'Pod', metadata: { namespace: 'shop' } } },
    ]);
  });

  test("an old API version counts, and an operator's kind of the same name does not", () => {
    const text = ['batch/v1beta1', 'example.com/v1']
      .map((version) => `apiVersion: ${version}\nkind: CronJob\nmetadata: { name: a }`)
      .join('\n---\n');
    expect(parseManifests(text, 'f').objects.map(({ object }) => object.apiVersion)).toEqual([
      'batch/v1',
      'example.com/v1',
    ]);
  });

  test('a folder is searched to any depth, without hidden files and other types', async () => {
    saved(first, 'tree/a.yml');
    saved(JSON.stringify(objects[1]), 'tree/deep/b.JSON');
    saved('replicas: 3', 'tree/values.yaml');
    saved('{{', 'tree/.git/c.yaml');
    saved('{{', 'tree/README.md');
    const found = await readManifests([join(folder, 'tree'), join(folder, 'tree/a.yml')]);
    expect(found.objects.map(({ object }) => object.metadata.name)).toEqual(['wéb', 'db']);
    expect(found.skipped).toEqual([`${join(folder, 'tree/values.yaml')}:1`]);
  });

  test.each([
    ['UTF-8', Buffer.from('é\r\n')],
    ['UTF-8 with a mark', Buffer.from('\ufeffé\n')],
    ['UTF-16', utf16('é\n')],
    ['big-endian UTF-16', utf16('é\n').swap16()],
  ])('%s is encoded again as it was', async (_, bytes) => {
    const { text, encode } = await readText(saved(bytes));
    expect(text.trim()).toBe('é');
    expect(encode(text)).toEqual(bytes);
  });

  test('a file that changes between two readings is refused', async () => {
    const [path, again] = [saved('a: 1'), steadyReader()];
    await again(path);
    writeFileSync(path, 'b: 2');
    await expect(again(path)).rejects.toThrow('was changed meanwhile');
  });

  const pod = 'apiVersion: v1\nkind: Pod\nmetadata:\n  name: a\n';
  const laughs = Array.from({ length: 30 }, (_, level) => `a${level + 1}: &a${level + 1}`);
  test.each([
    ['a tab', `${pod}\tlabels: {}`, /:5: Tabs/],
    [
      'a number for text',
      `${pod}  labels:\n    version: 1.10`,
      /:6: metadata.labels.version: .* in quotes/,
    ],
    [
      'a mapping for a list',
      `${pod}spec:\n  containers:\n    image: a`,
      /:7: spec.containers: expected array/,
    ],
    ['no kind', `${pod}---\napiVersion: v1\nmetadata: { name: a }`, /:6: kind is missing/],
    [
      'a misspelt kind',
      'apiVersion: apps/v1\nkind: deploymnt',
      /:1: .* Write apiVersion: apps\/v1 and kind: Deployment/,
    ],
    [
      'the wrong API group',
      'apiVersion: v1\nkind: Deployment',
      /:1: .* Write apiVersion: apps\/v1/,
    ],
    ['no name', 'apiVersion: v1\nkind: Pod\nmetadata: {}', /:3: metadata: has no name/],
    ['a Helm template', `${pod}  namespace: {{ .Release.Namespace }}`, /:5: is a template/],
    ['a Helm block', `${pod}{{- if .Values.on }}\nspec: {}\n{{- end }}`, /:5: is a template/],
    ['a trailing comma in JSON', '{\n"kind": "Pod",\n}', /:3: is not valid JSON/],
    ['JSON that is cut short', '{"items": [\n{\n"a": 1', /:3: ends before the bracket on line 2/],
    ['Latin-1', Buffer.from('a: é', 'latin1'), /is not text in UTF-8/],
    ['CR-only line ends', pod.replaceAll('\n', '\r'), /:1: has lines that end in CR alone/],
    ['a no-break indent', pod.replace('  name', '\u00a0\u00a0name'), /:4: has a no-break space/],
    ['a no-break space after a colon', pod.replace(': Pod', ':\u00a0Pod'), /:2: has a no-break/],
    ['a no-break space in JSON', '{"a": 1,\n\u00a0"b": 2}', /:2: has a no-break space/],
    ['a Markdown fence', `\`\`\`yaml\n${pod}\`\`\`\n`, /:1: has a Markdown code fence/],
    ['nothing', '', /no Kubernetes object/],
    ['an alias of itself', 'a: &a [*a]', /:1: the alias \*a/],
    ['deep YAML', '['.repeat(1e6), /:1: is nested more than 200/],
    ['deep JSON', '{"a":'.repeat(1e6), /:1: is nested more than 200/],
    ['deep aliases', `- &a []\n${'- &b [*a]\n- &a [*b]\n'.repeat(200)}`, /is nested more than 200/],
    [
      'a huge YAML document',
      `a: ${'x'.repeat(limits.yamlDocumentBytes)}\nb: 1`,
      /:1: this YAML document is larger than 16 MiB/,
    ],
    ['a long flow list', `a: [${'1,'.repeat(8e6)}]`, /:1: .* more than 750000 keys/],
    ['a long JSON list', `{"a": [${'[],'.repeat(5e6)}[]]}`, /:1: has more than 4000000 objects/],
    ['too many aliases', `- &a 1\n${'- *a\n'.repeat(10_001)}`, /more than 10000 aliases/],
    [
      'an alias bomb',
      `a0: &a0 x\n${laughs.map((key, level) => `${key} [*a${level}, *a${level}]`).join('\n')}`,
      /expand to more than/,
    ],
    [
      'a merge bomb',
      `a0: &a0 {x: 1}\n${laughs.map((key, level) => `${key} {<<: [*a${level}, *a${level}]}`).join('\n')}`,
      /expand to more than/,
    ],
  ])('a file with %s is refused with its name and the cause', async (_, content, message) => {
    const path = saved(content);
    const error = await readManifests([path]).catch((caught) => caught);
    expect(error).toBeInstanceOf(UsageError);
    expect(error.message).toContain(path);
    expect(error.message).toMatch(message);
  });

  test('every file that cannot be read is named, and one that is too large is not read', async () => {
    const huge = saved('');
    truncateSync(huge, limits.fileBytes + 1);
    await expect(read(huge, saved(clean), saved('a: ['))).rejects.toThrow(
      /larger than 256 MiB\n.*yaml:1: /,
    );
    await expect(read(join(folder, 'missing'))).rejects.toThrow('missing: no such file or folder');
  });

  test('an anchor may be used a thousand times, and an empty List is no error', async () => {
    expect(await read(saved(`${pod}x:\n- &a { b: 1 }\n${'- *a\n'.repeat(1000)}`))).toHaveLength(1);
    expect(await read(saved('apiVersion: v1\nkind: List\nitems: []'))).toEqual([]);
  });

  test('any text is either read or refused with a line', () => {
    const pieces = fc.constantFrom(
      ...'[]{}:,-?&*!|>#%"\'\n\t ',
      '<<',
      '---\n',
      'a',
      '!!set',
      '!!binary',
      pod,
    );
    fc.assert(
      fc.property(fc.array(pieces, { maxLength: 25 }), (parts) => {
        try {
          parseManifests(parts.join(''), 'f');
        } catch (error) {
          expect(error.message).toMatch(/^f:\d+: /);
        }
      }),
      { seed: 1, numRuns: 1000 },
    );
  });

  test('no malformed field gets past validation to crash a decision', async () => {
    const term = {
      labelSelector: { matchExpressions: [{ key: 'app', operator: 'In', values: ['web'] }] },
      topologyKey: 'zone',
    };
    const rich = {
      settings: {
        'pin-images': 'follow',
        'image-env': '*',
        'image-args': '*',
        'place-pods': 'per-revision',
        isolate: 'app@zone',
        'collect-claims': 'when-scaled',
        teardown: 'now',
      },
      pod: {
        containers: [
          { name: 'a', image: 'a:1', args: ['--b=b:1'], env: [{ name: 'C', value: 'c:1' }] },
        ],
        claims: ['data'],
        tolerations: [{ key: 'a', operator: 'Exists' }],
        topologySpreadConstraints: [term],
        affinity: {
          podAntiAffinity: {
            requiredDuringSchedulingIgnoredDuringExecution: [term],
            preferredDuringSchedulingIgnoredDuringExecution: [{ podAffinityTerm: term }],
          },
        },
      },
    };
    const web = workload('Deployment', 'shop', 'web', rich);
    const { template } = web.spec;
    const ownerReferences = [
      { apiVersion: 'apps/v1', kind: 'StatefulSet', name: 'db', uid: 'db', controller: true },
    ];
    const sound = JSON.stringify([
      web,
      statefulSet('shop', 'db', rich),
      claim('shop', 'data-db-3', { uid: 'claim', ownerReferences, spec: { volumeName: 'v' } }),
      {
        ...web,
        apiVersion: 'batch/v1',
        kind: 'CronJob',
        spec: { jobTemplate: { spec: { template } } },
      },
      {
        apiVersion: 'v1',
        kind: 'Pod',
        metadata: web.metadata,
        spec: template.spec,
        status: { containerStatuses: [{ name: 'a', image: 'a:1', imageID: 'a' }] },
      },
      {
        apiVersion: 'v1',
        kind: 'Node',
        metadata: { name: 'n', labels: { zone: 'a' } },
        spec: { taints: [{ key: 'a', effect: 'NoSchedule' }] },
        status: { conditions: [{ type: 'Ready', status: 'True' }] },
      },
    ]);
    const config = saved(
      '{chores: [pin-images, reconcile-claims, collect-claims, place-pods, teardown], teardown: {namespaces: [shop]}}',
    );
    const pathsIn = (value) =>
      typeof value === 'object'
        ? Object.keys(value).flatMap((key) => [
            [key],
            ...pathsIn(value[key]).map((path) => [key, ...path]),
          ])
        : [];
    const crashes = [];
    // The objects share their pod spec, which need be broken in only one of them.
    const paths = new Map(
      pathsIn(JSON.parse(sound))
        .reverse()
        .map((path) => [path.slice(-3).join(), path]),
    );
    for (const [index, path] of [...paths.values()].entries()) {
      for (const wrong of [null, [7, 'x', [], {}][index % 4]]) {
        const broken = JSON.parse(sound);
        path.slice(0, -1).reduce((inner, key) => inner[key], broken)[path.at(-1)] = wrong;
        await scanFiles([saved(JSON.stringify(broken), 'broken.json')], { config }).catch(
          (error) => {
            if (!(error instanceof UsageError) || error.message.includes('cannot judge'))
              crashes.push(`${path.join('.')}=${JSON.stringify(wrong)}: ${error.message}`);
          },
        );
      }
    }
    expect(crashes).toEqual([]);
    expect((await scanFiles([saved(sound)], { config })).findings.length).toBeGreaterThan(3);
  });
});

describe('--config', () => {
  test.each([
    ['YAML', 'dryRun: true'],
    [
      'empty sections',
      'dryRun: true\nregistries:\n  # private: [a]\ndefaults:\naws:\nteardown:\n  namespaces:\nclaims:\nclusters:\n',
    ],
    ['UTF-16', utf16('{"dryRun": true}')],
    ['a cdk.json', '{"app": "x", "context": {"kubetender": {"dryRun": true}}}'],
  ])('takes %s', async (_, content) => {
    expect((await configFrom({ config: saved(content) })).dryRun).toBe(true);
  });
});

describe('audit logs', () => {
  const sample = new URL('../data/audit-events.jsonl', import.meta.url).pathname;
  const text = readFileSync(sample, 'utf8');
  const lines = text.trim().split('\n');
  const items = lines.map((line) => JSON.parse(line));
  const eventList = (some) => ({
    kind: 'EventList',
    apiVersion: 'audit.k8s.io/v1',
    metadata: {},
    items: some,
  });
  const logEvents = (some) => ({
    events: some.map((message) => ({
      logStreamName: 'kube-apiserver-audit',
      timestamp: 1,
      message,
    })),
    searchedLogStreams: [],
  });

  test('a log comes down to one change for each object', async () => {
    const { changes, entries, unreadable } = await changesInLog(saved(text.repeat(10)));
    expect({ entries, unreadable }).toEqual({ entries: lines.length * 10, unreadable: 0 });
    expect(changes.filter(({ object }) => object.namespace === 'e9')).toMatchObject([
      { object: { kind: 'Deployment', name: 'web' } },
    ]);
  });

  test.each([
    ['gzip', gzipSync(text)],
    [
      'two gzip files joined',
      Buffer.concat([gzipSync(text.slice(0, 999)), gzipSync(text.slice(999))]),
    ],
    ['UTF-16 with CRLF and empty lines', utf16(crlf(text.replaceAll('\n', '\n\n')))],
    ['an EventList', JSON.stringify(eventList(items))],
    ['an indented EventList in gzip', gzipSync(JSON.stringify(eventList(items), null, 2))],
    [
      'one EventList a line',
      [items.slice(0, 9), items.slice(9)].map((some) => JSON.stringify(eventList(some))).join('\n'),
    ],
    [
      'indented entries, as jq prints them',
      items.map((item) => JSON.stringify(item, null, 2)).join('\n'),
    ],
    ['filter-log-events output', utf16(crlf(JSON.stringify(logEvents(lines), null, 4)))],
    ['only the messages of filter-log-events', JSON.stringify(lines, null, 4)],
    ['aws logs tail output', lines.map((line) => `2030-01-01T00:00:00 stream ${line}`).join('\n')],
  ])('%s gives the same changes', async (_, content) => {
    expect(await changesInLog(saved(content))).toEqual(await changesInLog(sample));
  });

  test('a line that is cut costs no other', async () => {
    const found = await changesInLog(
      saved(`${lines[0].slice(0, 90)}\n${text}${lines[0].slice(0, 90)}`),
    );
    expect(found).toEqual({ ...(await changesInLog(sample)), unreadable: 2 });
  });

  test('a list may be larger than the limit on one entry', async () => {
    const many = Array(18).fill({ ...items[0], annotations: { padding: 'x'.repeat(2 ** 20) } });
    expect((await changesInLog(saved(JSON.stringify(eventList(many))))).entries).toBe(18);
  });

  const bomb = (start) =>
    Buffer.concat([gzipSync(start), ...Array(2000).fill(gzipSync('a'.repeat(2 ** 20)))]);
  test.each([
    ['a manifest', 'kind: Pod\n', /:1: is not a Kubernetes audit log/],
    ['cut gzip', gzipSync(text).subarray(0, 2000), /gzip data is cut short/],
    [
      'a cut EventList',
      JSON.stringify(eventList(items), null, 2).slice(0, 5000),
      /:\d+: ends before/,
    ],
    ['a gzip bomb of one line', bomb('\n'), /:2: an entry is larger than 16 MiB/],
    ['a gzip bomb in a list', bomb('{"items":["'), /:1: an entry is larger than 16 MiB/],
  ])('%s is refused', async (_, content, message) => {
    await expect(changesInLog(saved(content))).rejects.toThrow(message);
  });
});
