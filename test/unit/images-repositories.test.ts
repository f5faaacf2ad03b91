import { readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { run } from '../support/command.ts';
import { deployment, object, sample, useRepositories } from '../support/repositories.ts';

const repository = useRepositories();
const release = (rest) => object('helm.toolkit.fluxcd.io/v2', 'HelmRelease', `spec:\n${rest}`);

describe('where images are kept', () => {
  test('each kind of place gets its digest, and no other byte changes', async () => {
    const repo = await repository({
      'operator.yaml': object(
        'monitoring.coreos.com/v1',
        'Prometheus',
        'spec: {image: "HOST/prom:3«@#prom:3#»"}',
      ),
      'own.yaml': object(
        'example.com/v1',
        'Farm',
        'spec:\n  barns:\n  - build: HOST/cow:1«@#cow:1#»',
      ),
      'task.yaml': object(
        'tekton.dev/v1',
        'Task',
        'spec:\n  steps:\n  - image: HOST/step:1«@#step:1#»',
      ),
      'policy.yaml': object(
        'kyverno.io/v1',
        'ClusterPolicy',
        'spec: {pattern: {containers: [{image: "!*:latest"}]}}',
      ),
      'crd.yaml': object(
        'apiextensions.k8s.io/v1',
        'CustomResourceDefinition',
        'spec: {default: {image: HOST/no:1}}',
      ),
      'config.yaml':
        'imageFields: [{group: example.com, kind: Farm, path: spec.barns.*.build}]\nclaims:\n',
      'app/web.yaml': `${deployment('PLACEHOLDER')}---\n${deployment('HOST/old:1', 'two')}---\n${deployment('HOST/old:1', 'three')}---\n${deployment('HOST/old:1', 'four')}`,
      'app/two.yaml': deployment('HOST/two:2«@#two:2#»', 'two'),
      'app/kustomization.yaml': `resources: [web.yaml]
images:
- name: PLACEHOLDER
  newName: HOST/web
  newTag: "1«@#web:1#»" # released
- {name: HOST/flow, newTag: v2«@#flow:v2#»}
patches:
- path: two.yaml
- target: {kind: Deployment, name: three}
  patch: |-
    - op: replace
      path: /spec/template/spec/containers/0/image
      value: HOST/three:3«@#three:3#»
- patch: |
${deployment('HOST/four:4«@#four:4#»', 'four').replace(/^(?=.)/gm, '    ')}`.replaceAll(
        '\n',
        '\r\n',
      ),
      'plain/web.yaml': deployment('HOST/plain:0'),
      'flux.yaml': object(
        'kustomize.toolkit.fluxcd.io/v1',
        'Kustomization',
        'spec:\n  path: ./plain\n  images:\n    - name: HOST/plain\n      newTag: "5«@#plain:5#»"',
      ),
      'argo.yaml': object(
        'argoproj.io/v1alpha1',
        'Application',
        'spec:\n  source:\n    path: plain\n    kustomize:\n      images: [HOST/plain=HOST/other«:0@#other:0#»]',
      ),
      'template.yaml': release(
        '  chartRef: {name: app-template}\n  values:\n    a: {image: &image {repository: HOST/home, tag: 1.2.3«@#home:1.2.3#»}}\n    b: {image: *image}',
      ),
    });
    const flags = ['--config', 'config.yaml', '--strict'];
    const check = await repo.pin('--check', ...flags);
    expect(check).toMatchObject({
      code: 1,
      placeholders: 5,
      coverage: { pinned: 0, unpinned: 12, unknown: 0 },
    });
    expect(check.places).toEqual(
      expect.arrayContaining(['app/kustomization.yaml:13', 'own.yaml:6']),
    );
    expect(repo.registry.requests).toEqual([]);

    expect(await repo.pin('--write', ...flags)).toMatchObject({ code: 0 });
    expect(repo.now()).toEqual(repo.after);
    expect(
      repo.registry.requests.filter(({ url }) => /old|no\/|plain\/manifests\/0/.test(url)),
    ).toEqual([]);
    const again = await repo.text('--check', '--update', ...flags);
    expect(again).toMatchObject({ code: 0, stderr: 'Every image is pinned.\n' });
    expect(again.stdout).toMatch(/Coverage: 12 pinned, 0 unpinned, 0 unknown .*\n$/);
  });

  test.concurrent.each([
    ['operators', 1, [0, 3, 1], 0],
    ['kustomize-overlay', 1, [0, 1, 0], 0],
    ['sops', 1, [0, 1, 0], 1],
    ['patch-directive', 1, [0, 1, 0], 0],
    ['var-replicas', 1, [0, 1, 0], 0],
    ['var-image', 1, [0, 1, 2], 0],
    ['istio-auto', 0, [0, 0, 0], 0],
    ['broken-neighbour', 2, [0, 1, 0], 2],
  ])('pin and scan agree on %s', async (name, code, [pinned, unpinned, unknown], written) => {
    const repo = await repository(sample(name));
    const coverage = { pinned, unpinned, unknown };
    const [check, scan] = [await repo.pin('--check'), await repo.scan('--fail-on', 'warning')];
    expect([check, scan]).toMatchObject([
      { code, coverage },
      { code, coverage },
    ]);
    expect(scan.places.toSorted()).toEqual(check.places.toSorted());
    expect(check.places).toHaveLength(unpinned);
    const write = await repo.pin('--write', '--digest-field');
    expect(write.code).toBe(written);
    if (written) expect(repo.now()).toEqual(repo.before);
    else expect(write.actions).toHaveLength(unpinned);
    if (name === 'sops') expect(write.findings[0].message).toContain('sops edit');
    if (code === 2) expect(check.stderr).toMatch(/example-config.yaml:\d+: /);
  });

  test('what is not known to take a digest is reported with what to do, and left as it is', async () => {
    const repo = await repository({
      'humio.yaml': object('core.humio.com/v1', 'HumioCluster', 'spec: {image: HOST/humio:1}'),
      'release.yaml': release(
        '  chartRef: {name: cache}\n  values: {image: {repository: HOST/cache, tag: "7"}}',
      ),
      'chart/Chart.yaml': 'name: web',
      'chart/values.yaml': 'image: {repository: HOST/web, tag: "1", digest: ""}',
    });
    expect((await repo.pin('--write')).findings.map(({ message }) => message)).toEqual(
      ['imageFields', 'postRenderers', 'helm is not on the PATH'].map((words) =>
        expect.stringContaining(words),
      ),
    );
    expect(repo.now()).toEqual(repo.before);
  });

  test('a base is not pinned while an overlay that was not given would carry its digest elsewhere', async () => {
    const repo = await repository({
      ...sample('kustomize-overlay'),
      'same/kustomization.yaml': 'resources: [../base]',
    });
    await repo.commit();
    expect((await repo.pin('-f', 'base', '--write')).findings).toMatchObject([
      { message: expect.stringContaining('kustomization.yaml:4 changes its repository') },
    ]);
    expect(repo.now()).toEqual(repo.before);
    expect(await repo.pin('-f', 'same', '--check', '--strict')).toMatchObject({
      code: 1,
      unknown: [{ message: expect.stringContaining('was not given') }],
    });
  });
});

test('without a render, a digest is not written where an overlay would carry it somewhere else', async () => {
  const values = (image) => release(`  values: {image: {${image}}}`);
  const base = values('repository: HOST/web, tag: v1, digest: ""');
  const repo = await repository({
    'a/base.yaml': base,
    'a/tag.yaml': values('tag: v2'),
    'a/kustomization.yaml': 'resources: [base.yaml]\npatches: [{path: tag.yaml}]',
    'b/base.yaml': base,
    'b/kustomization.yaml': `resources: [base.yaml]
patches:
- target: {kind: HelmRelease}
  patch: '[{op: replace, path: /spec/values/image/tag, value: v2}]'`,
    'c/web.yaml': deployment('HOST/web:1'),
    'c/kustomization.yaml':
      'resources: [web.yaml]\nreplacements: [{source: {fieldPath: spec.template.spec.containers.0.image}}]',
    'tsconfig.json': '{"strict": true // no manifest\n}',
  });
  expect((await repo.pin('--write')).findings.map(({ message }) => message)).toEqual(
    ['a/tag.yaml:5 changes', 'b/kustomization.yaml:4 changes', 'Only a render'].map((words) =>
      expect.stringContaining(words),
    ),
  );
  expect(repo.now()).toEqual(repo.before);
});

describe('the gate', () => {
  test('accounts for all that it does not read or cannot judge', async () => {
    const bare = deployment('HOST/web:1');
    const repo = await repository({
      '.gitignore': 'out/\n*.tmp.yaml\n',
      'k8s/.gitignore': '!kept.tmp.yaml\n',
      'k8s/kept.tmp.yaml': deployment('HOST/web:1@#web:1#'),
      'k8s/lost.tmp.yaml': bare,
      'k8s/out/web.yaml': bare,
      'k8s/examples/broken.yaml': 'image: [',
      'k8s/beside.yaml': deployment('HOST/web:1 # kubetender: ignore'),
      'k8s/above.yaml': bare.replace(/ *image:/, '# kubetender: ignore\n$&'),
      'k8s/map.yaml': object(
        'v1',
        'ConfigMap',
        'data: {run: "start --with registry.example.com/secret:1"}',
      ),
      'k8s/chart/Chart.yaml': 'name: web\ndependencies: [{name: redis}]',
      'k8s/chart/templates/job.yaml': 'name: {{ .Release.Name }}\nimage: busybox:1\n',
      'k8s/README.md': '',
      'elsewhere/web.yaml': bare,
    });
    await run('git', ['init'], { cwd: repo.folder });
    symlinkSync('../elsewhere', join(repo.folder, 'k8s/link'));
    const flags = ['-f', 'k8s', '--exclude', 'examples/**'];
    const check = await repo.pin(...flags, '--check');
    expect(check).toMatchObject({
      code: 0,
      stderr: '',
      ignored: 2,
      coverage: { pinned: 1, unpinned: 0 },
    });
    expect(check.unknown.map(({ file, line }) => `${file}:${line}`)).toEqual([
      'k8s/chart/Chart.yaml:2',
      'k8s/map.yaml:4',
      'k8s/chart/Chart.yaml:1',
      'k8s/link:1',
    ]);
    expect(check.skipped.map(({ path, why }) => `${path.slice(4)}: ${why}`)).toEqual([
      '.gitignore: hidden',
      'README.md: neither YAML nor JSON',
      "chart/templates/job.yaml: a chart's template",
      'examples: excluded',
      'lost.tmp.yaml: ignored by Git',
      'out: ignored by Git',
      'link: a link to a folder elsewhere',
    ]);
    expect(await repo.pin(...flags, '--check', '--strict')).toMatchObject({ code: 1 });
    const { skipped, unknown } = check;
    expect(await repo.scan(...flags, '--strict')).toMatchObject({
      code: 1,
      findings: [],
      skipped,
      unknown,
    });
  });

  test('a bumped tag in front of the old digest fails with --update, which mends it', async () => {
    const files = (version) => ({
      'web.yaml': deployment(`HOST/web:2@#web:${version}#`),
      'kustomization.yaml': `images:\n- name: HOST/api\n  newTag: "2"\n  digest: '#api:${version}#'\n`,
    });
    const repo = await repository(files(1));
    expect(await repo.pin('--check')).toMatchObject({ code: 0 });
    expect(await repo.pin('--check', '--update')).toMatchObject({
      code: 1,
      coverage: { unpinned: 2 },
      findings: [{ reason: 'StaleDigest' }, { reason: 'StaleDigest' }],
    });
    expect(repo.now()).toEqual(repo.before);
    expect(await repo.pin('--write', '--update')).toMatchObject({
      code: 0,
      actions: { length: 2 },
    });
    expect(await repo.pin('--check', '--update')).toMatchObject({
      code: 0,
      coverage: { pinned: 2 },
    });
  });

  test('SARIF and JSON give the line of the image, in a large file too', async () => {
    const filler = object('v1', 'Service', `# ${'x'.repeat(2000)}`);
    const repo = await repository({
      'my app.yaml': `${filler}---\n${deployment('HOST/web:1')}---\n${deployment('${IMAGE}', 'two')}`,
      'web.json': JSON.stringify(parse(deployment('HOST/web:1')), null, 2),
    });
    expect((await repo.pin('--check')).places).toEqual(['my app.yaml:14', 'web.json:13']);
    const { version, runs } = JSON.parse((await repo.text('--check', '-o', 'sarif')).stdout);
    const at = (uri, startLine) => [
      { physicalLocation: { artifactLocation: { uri }, region: { startLine } } },
    ];
    expect({ version, ...runs[0] }).toMatchObject({
      version: '2.1.0',
      tool: { driver: { rules: [{ id: 'UnpinnedImage' }, { id: 'UnknownImage' }] } },
      results: [
        { level: 'warning', locations: at('my%20app.yaml', 14) },
        { level: 'warning', locations: at('web.json', 13) },
        { level: 'note', locations: at('my%20app.yaml', 24) },
      ],
    });
  });

  test("the pre-commit hook's command fails until the repository is pinned", async () => {
    const [hook] = parse(
      readFileSync(new URL('../../.pre-commit-hooks.yaml', import.meta.url), 'utf8'),
    );
    const repo = await repository({ 'web.yaml': deployment('HOST/web:1') });
    const [program, ...args] = hook.entry.split(' ');
    expect(await run(program, args, repo.options)).toMatchObject({ code: 1 });
    await repo.pin('--write');
    expect(await run(program, args, repo.options)).toMatchObject({ code: 0 });
  });
});
