import {
  containing,
  deployment,
  digestOf,
  messagesOf,
  object,
  sample,
  useRepositories,
} from '../support/repositories.ts';

const repository = useRepositories();

describe('the gate does not pass blind', () => {
  test.concurrent.each([
    ['argocd-source', 'web/.argocd-source-web.yaml:3'],
    ['tracked-but-ignored', 'prod/kustomization.yaml:4'],
    ['step-action', 'a.yaml:8'],
  ])('on %s', async (name, place) => {
    const { gitignore = '', ...files } = sample(name);
    const repo = await repository({ ...files, '.gitignore': gitignore });
    await repo.commit();
    const { code, places, unknown } = await repo.pin('--check', '--strict');
    expect([code, ...places, ...unknown.map(({ file, line }) => `${file}:${line}`)]).toEqual([
      1,
      place,
    ]);
  });

  test.concurrent("on any image of Tekton's", async () => {
    const repo = await repository({
      'a.yaml': object('tekton.dev/v1beta1', 'StepAction', 'spec: {image: HOST/a:1«@#a:1#»}'),
      'b.yaml': object(
        'tekton.dev/v1',
        'PipelineRun',
        `spec:
  pipelineSpec:
    finally:
    - taskSpec: {stepTemplate: {image: HOST/b:1«@#b:1#»}, sidecars: [{image: HOST/c:1«@#c:1#»}]}
    - taskRef: {resolver: bundles, params: [{name: bundle, value: HOST/d:1«@#d:1#»}]}`,
      ),
    });
    expect(await repo.pin('--write', '--strict')).toMatchObject({ code: 0 });
    expect(repo.now()).toEqual(repo.after);
  });
});

describe('a digest goes with its tag', () => {
  test.concurrent("and so not where Flux's automation sets the tag, or a copy of it", async () => {
    const marked = deployment('HOST/api:1 # {"$imagepolicy": "flux-system:api"}');
    const repo = await repository({
      ...sample('flux-marker'),
      'api/api.yaml': marked,
      'mirror/kustomization.yaml':
        'resources: [../api/api.yaml]\nimages: [{name: HOST/api, newName: HOST/copy}]',
    });
    expect(messagesOf(await repo.pin('--write'))).toEqual(
      containing('flux-system:web:digest', 'flux-system:api:digest'),
    );
    expect(repo.now()).toEqual(repo.before);
  });

  test.concurrent(
    'and one that an override leaves behind is reported with no registry',
    async () => {
      const release = (rest) =>
        object('helm.toolkit.fluxcd.io/v2', 'HelmRelease', `spec:\n${rest}`);
      const repo = await repository({
        'kustomization.yaml': `resources: [release.yaml]
patches: [{path: tag.yaml}]
images:
- name: HOST/web
  newTag: v2 # {"$imagepolicy": "flux-system:web:tag"}
  digest: '#web:v1#'
- name: HOST/api
  newTag: v2 # {"$imagepolicy": "flux-system:api:tag"}
  digest: '#api:v2#' # {"$imagepolicy": "flux-system:api:digest"}`,
        'release.yaml': release(
          '  chartRef: {name: db}\n  values: {image: {repository: HOST/db, tag: v1, digest: "#db:v1#"}}',
        ),
        'tag.yaml': release('  values: {image: {tag: v2}}'),
      });
      const check = await repo.pin('--check');
      expect(check).toMatchObject({
        code: 1,
        findings: [{ reason: 'StaleDigest' }, { reason: 'StaleDigest' }],
      });
      expect(messagesOf(check)).toEqual(
        containing('automation replaces the tag', 'tag.yaml:5 replaces the tag'),
      );
      expect(repo.registry.requests).toEqual([]);
    },
  );

  test.concurrent('in each Application of a set that deploys a kustomization', async () => {
    const repo = await repository({
      'web/web.yaml': deployment('HOST/web'),
      'set.yaml': object(
        'argoproj.io/v1alpha1',
        'ApplicationSet',
        `spec:
  generators: [{list: {elements: [{env: a, tag: v1«@#web:v1#»}, {env: b, tag: v2«@#web:v2#»}]}}]
  template:
    metadata: {name: '{{env}}'}
    spec: {source: {path: web, kustomize: {images: ['HOST/web:{{tag}}']}}}`,
      ),
    });
    expect(await repo.pin('--write', '--strict')).toMatchObject({ code: 0, placeholders: 1 });
    expect(repo.now()).toEqual(repo.after);
  });
});

describe('a gate for pull requests', () => {
  const files = {
    'web.yaml': deployment('HOST/web:1@#web:1#'),
    'moved.yaml': deployment('HOST/moved:1@#moved:0#', 'moved'),
    'bare.yaml': deployment('HOST/bare:1', 'bare'),
  };

  test.concurrent(
    '--since fails on a new tag over an old digest, and on nothing that was there before',
    async () => {
      const repo = await repository(files);
      await repo.commit();
      const gate = (...more) => repo.pin('--check', '--strict', '--since', 'HEAD', ...more);
      expect(await gate()).toMatchObject({ code: 0, stderr: 'No image changed since HEAD.\n' });
      repo.write('web.yaml', deployment('HOST/web:2@#web:1#'));
      repo.write('new.yaml', deployment('HOST/new:1', 'new'));
      expect(await gate()).toMatchObject({
        code: 1,
        findings: [
          { reason: 'UnpinnedImage' },
          { reason: 'StaleDigest', details: { oldDigest: digestOf('web:1') } },
        ],
      });
      expect(repo.registry.requests).toEqual([]);
      expect(await repo.pin('--write', '--since', 'HEAD')).toMatchObject({
        code: 0,
        actions: { length: 2 },
      });
      expect(await gate('--update')).toMatchObject({ code: 0, coverage: { pinned: 2 } });
      expect(await repo.pin('--check', '--since', 'nowhere')).toMatchObject({
        code: 2,
        stderr: expect.stringContaining('does not know that commit'),
      });
    },
  );

  test.concurrent('--only moves one image, and names both digests', async () => {
    const repo = await repository({ ...files, 'web.yaml': deployment('HOST/web:1@#web:0#') });
    const only = (name) =>
      repo.pin('--update', '--write', '--only', `${repo.registry.host}/${name}`);
    expect(await only('web')).toMatchObject({
      code: 0,
      actions: [{ details: { oldDigest: digestOf('web:0'), newDigest: digestOf('web:1') } }],
    });
    expect(repo.now()).toEqual({
      ...repo.before,
      'web.yaml': expect.stringContaining(digestOf('web:1')),
    });
    expect(await only('web:7')).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('none of the files'),
    });
  });
});

describe("what is in nobody's way", () => {
  test.concurrent("a test's assertion, and a name that a build tool fills in", async () => {
    const repo = await repository({
      ...sample('nameless-assert'),
      'tests/01-assert.yaml': object('apps/v1', 'Deployment', 'spec: {replicas: ($count)}'),
      'tests/02-assert.yaml': 'apiVersion: v1\nkind: PodList\nitems: {count: 2}',
      'tests/03-error.yaml': object('v1', 'Deployment', ''),
      'skaffold.yaml':
        'apiVersion: skaffold/v4beta6\nkind: Config\nbuild: {artifacts: [{image: frontend}]}',
      'k8s/frontend.yaml': deployment('frontend'),
      'operator/PROJECT': '',
      'operator/manager.yaml': deployment('controller:latest'),
    });
    expect(await repo.pin('--write', '--strict')).toMatchObject({
      code: 0,
      placeholders: 2,
      actions: [{ details: { file: 'web.yaml' } }],
    });
  });

  test.concurrent('a large file of small documents', async () => {
    const filler = `---\n${object('v1', 'ConfigMap', `data: {text: ${'x'.repeat(60_000)}}`)}`;
    const repo = await repository({ 'all.yaml': deployment('HOST/web:1') + filler.repeat(310) });
    expect(await repo.pin('--check')).toMatchObject({ code: 1, places: ['all.yaml:9'] });
  });

  test.concurrent.each(['resources', 'components'])(
    'forty levels of diamonds among %s',
    async (list) => {
      const head = list === 'components' ? 'kind: Component\n' : '';
      const levels = Array.from({ length: 40 }, (_, level) => [
        [`n${level + 1}/kustomization.yaml`, `${head}${list}: [../a${level}, ../b${level}]`],
        ...['a', 'b'].map((side) => [
          `${side}${level}/kustomization.yaml`,
          `${head}${list}: [../n${level}]\nnamePrefix: ${side}`,
        ]),
      ]);
      const repo = await repository({
        ...Object.fromEntries(levels.flat()),
        'top/kustomization.yaml': `${list}: [../n40]`,
        'n0/kustomization.yaml': `${head}resources: [web.yaml]`,
        'n0/web.yaml': deployment('HOST/web:1«@#web:1#»'),
      });
      expect(await repo.pin('--write')).toMatchObject({
        code: 0,
        notes: containing('more than 2000 times'),
      });
      expect(repo.now()).toEqual(repo.after);
    },
  );

  test.concurrent(
    'a file that cannot be read is a result in SARIF, which GitHub then takes',
    async () => {
      const repo = await repository(sample('broken-neighbour'));
      const [{ invocations, results }] = JSON.parse(
        (await repo.text('--check', '-o', 'sarif')).stdout,
      ).runs;
      expect(invocations).toEqual([{ executionSuccessful: true }]);
      expect(results.at(-1)).toMatchObject({
        level: 'error',
        locations: [{ physicalLocation: { artifactLocation: { uri: 'example-config.yaml' } } }],
      });
    },
  );
});
