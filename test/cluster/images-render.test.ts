// These need the real kubectl and Helm, and no cluster.
import { join } from 'node:path';
import { condaEnvironment } from '../../infra/sandbox/tools/conda.ts';
import { findTools } from '../../infra/sandbox/tools/find-tools.ts';
import { run } from '../support/command.ts';
import {
  byTag,
  chart,
  deployment,
  digestOf,
  messagesOf,
  sample,
  useRepositories,
} from '../support/repositories.ts';

const repositoryWith = useRepositories();
let tools;
beforeAll(async () => {
  tools = await findTools(['kubectl', 'helm']);
});
const repository = (files) => repositoryWith(files, tools);

describe('kustomize', () => {
  test.concurrent('every overlay renders the digest of its own image', async () => {
    const repo = await repository({
      ...sample('kustomize-overlay'),
      'same/kustomization.yaml': 'resources: [../base]',
    });
    expect(await repo.pin('--write')).toMatchObject({
      code: 0,
      notes: [expect.stringContaining('Rendered 2 of 2')],
    });
    for (const [overlay, image] of [
      ['name', 'shop/web-admin:1.0'],
      ['same', 'shop/web:1.0'],
    ]) {
      const { stdout } = await run(tools.kubectl, ['kustomize', overlay], repo.options);
      expect(stdout).toContain(`${image}@${digestOf(image)}`);
    }
    expect(await repo.pin('--check', '--update')).toMatchObject({ code: 0 });
  });

  test.concurrent(
    'an edit that changes anything else is not made, and the others are',
    async () => {
      const repo = await repository({
        'web.yaml': deployment('HOST/web:1').replace(
          '{name: web}',
          '{name: web, labels: {version: x}}',
        ),
        'api.yaml': deployment('HOST/api:1«@#api:1#»', 'api'),
        'kustomization.yaml': `resources: [web.yaml, api.yaml]
replacements:
- source: {name: web, fieldPath: spec.template.spec.containers.0.image, options: {delimiter: ':', index: 2}}
  targets: [{select: {name: web}, fieldPaths: [metadata.labels.version]}]`,
      });
      expect(messagesOf(await repo.pin('--write'))).toEqual([
        expect.stringContaining('the label version'),
      ]);
      expect(repo.now()).toEqual(repo.after);
    },
  );

  test.concurrent(
    'a digest goes into the scalar that has the tag, and one beside it moves there',
    async () => {
      const repo = await repository({
        'all.yaml': ['a', 'b', 'c', 'd'].map((name) => deployment(name, name)).join('---\n'),
        'kustomization.yaml': `resources: [all.yaml]
images:
- {name: a, newName: HOST/a:1«@#a:1#»}
- name: b
  newName: HOST/b
  newTag: "1«@#b:0#»" # as 0.2 wrote it‹
  digest: #b:0#›
- {name: c, newName: HOST/c, newTag: v1«@#c:0#»‹, digest: "#c:0#"›}
- ‹digest: #d:0#
  ›name: d
  newName: HOST/d
  newTag: v1«@#d:0#»
`,
      });
      expect(await repo.pin('--write', '--strict')).toMatchObject({ code: 0 });
      expect(repo.now()).toEqual(repo.after);
    },
  );

  test.concurrent('the advice for an entry that renames two tags keeps both', async () => {
    const repo = await repository(sample('two-tags'));
    const [advice] = messagesOf(await repo.pin('--write'));
    repo.write(
      'prod/kustomization.yaml',
      `resources: [../base]\nimages: [${/\{name.*\}/.exec(advice)}]`,
    );
    expect(await repo.pin('--write', '--strict')).toMatchObject({ code: 0 });
    const { stdout } = await run(tools.kubectl, ['kustomize', 'prod'], repo.options);
    for (const image of ['mirror/agent:server-1', 'mirror/agent:cli-1'])
      expect(stdout).toContain(`${image}@${digestOf(image)}`);
  });

  test.concurrent('nothing is fetched and no plugin runs', async () => {
    const repo = await repository({
      'a/web.yaml': deployment('HOST/web:1«@#web:1#»'),
      'a/kustomization.yaml': 'resources: [web.yaml, "http://HOST/v2/remote/manifests/1"]',
      'b/web.yaml': deployment('HOST/web:1«@#web:1#»'),
      'b/kustomization.yaml': 'resources: [web.yaml]\ntransformers: [plugin.yaml]',
    });
    expect((await repo.pin('--write')).notes).toEqual([
      expect.stringContaining('something remote'),
      expect.stringContaining('has transformers'),
    ]);
    expect(repo.registry.requests.filter(({ url }) => url.includes('remote'))).toEqual([]);
    expect(repo.now()).toEqual(repo.after);
  });
});

test.concurrent(
  'the post-renderer pins what Helm renders, and stops Helm if it cannot',
  async () => {
    const repo = await repository(
      chart('web', 'image: {repository: HOST/web, tag: v1}', deployment(byTag)),
    );
    const home = join(repo.folder, '.helm');
    const env = {
      ...repo.options.env,
      HELM_DATA_HOME: home,
      HELM_CACHE_HOME: home,
      HELM_PLUGINS: join(home, 'plugins'),
    };
    const helm = (...args) => run(tools.helm, args, { ...repo.options, env });
    const plugin = new URL('../../infra/cli/pin/helm-plugin', import.meta.url).pathname;
    expect(await helm('plugin', 'install', plugin)).toMatchObject({ code: 0 });
    const args = [
      'template',
      'web',
      '--post-renderer',
      'kubetender',
      `--post-renderer-args=--insecure-registry=${repo.registry.host}`,
    ];
    expect(await helm(...args)).toMatchObject({
      code: 0,
      stdout: expect.stringContaining(`web:v1@${digestOf('web:v1')}`),
    });
    expect(
      await helm(...args, '--set', `image.repository=${repo.registry.host}/absent`),
    ).toMatchObject({
      code: 1,
      stdout: '',
      stderr: expect.stringContaining('"kubetender" exited with error'),
    });
  },
);

test('Helm 3 before 3.16 renders a chart whose schema would be fetched, and runs the post-renderer', async () => {
  const helm = join(await condaEnvironment(['kubernetes-helm=3.14.4']), 'helm');
  const repo = await repositoryWith(
    {
      ...chart('db', 'image: {repository: HOST/db, tag: v1«@#db:v1#»}'),
      'db/values.schema.json': '{"$ref": "http://HOST/v2/schema/manifests/1"}',
      ...chart('web', 'image: {repository: HOST/web, tag: v1}'),
    },
    { helm },
  );
  expect(await repo.pin('-f', 'db', '--write')).toMatchObject({ code: 0 });
  expect(repo.now()).toEqual(repo.after);
  expect(repo.registry.requests.filter(({ url }) => url.includes('schema'))).toEqual([]);
  const program = new URL('../../infra/cli/pin/helm-plugin/post-render', import.meta.url).pathname;
  const flag = `--post-renderer-args=--insecure-registry=${repo.registry.host}`;
  expect(
    await run(helm, ['template', 'web', '--post-renderer', program, flag], repo.options),
  ).toMatchObject({
    code: 0,
    stdout: expect.stringContaining(`web:v1@${digestOf('web:v1')}`),
  });
});
