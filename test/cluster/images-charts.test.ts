// These need the real kubectl and Helm, and no cluster.
import { findTools } from '../../infra/sandbox/tools/find-tools.ts';
import { run } from '../support/command.ts';
import {
  byDigest,
  byTag,
  chart,
  containing,
  deployment,
  digestOf,
  messagesOf,
  object,
  sample,
  useRepositories,
} from '../support/repositories.ts';

const repositoryWith = useRepositories();
let tools;
beforeAll(async () => {
  tools = await findTools(['kubectl', 'helm']);
});
const repository = (files) => repositoryWith(files, tools);

describe('Helm', () => {
  const labelled = (image) =>
    deployment(image).replace(
      '{name: web}',
      '{name: web, labels: {version: "{{ .Values.image.tag }}"}}',
    );
  const inPlaceOfTag = deployment(
    '"{{ .Values.image.repository }}{{ with .Values.image.digest }}@{{ . }}{{ else }}:{{ $.Values.image.tag }}{{ end }}"',
  );
  const application = (helm, path = 'web') =>
    object(
      'argoproj.io/v1alpha1',
      'Application',
      `spec:\n  source:\n    path: ${path}\n    helm:\n${helm.replace(/^/gm, '      ')}`,
    );
  const helmRelease = (rest, files = '[]', name = 'one') =>
    object(
      'helm.toolkit.fluxcd.io/v2',
      'HelmRelease',
      `spec:\n  chart: {spec: {chart: ./web, valuesFiles: ${files}, sourceRef: {kind: GitRepository}}}\n${rest}`,
      name,
    );
  const web = chart(
    'web',
    'image: {repository: HOST/web, tag: v1«@#web:v1#», digest: ""}\nreplicas: 1',
  );

  async function expectPinned(files, builds, ...flags) {
    const repo = await repository(files);
    expect(await repo.pin('--write', '--strict', ...flags)).toMatchObject({
      findings: [],
      unknown: [],
      notes: [`Rendered ${builds} of ${builds} builds before and after.`],
    });
    expect(repo.now()).toEqual(repo.after);
    expect(await repo.pin('--check', '--update', '--strict')).toMatchObject({ code: 0 });
    return repo;
  }

  test.concurrent.each([
    ['value-files', 'web/envs/prod.yaml'],
    ['helm-parameters', 'app.yaml'],
  ])('the Application of %s runs its own tag with its own digest', async (name, file) => {
    const repo = await repository(sample(name));
    expect(await repo.pin('--write', '--strict')).toMatchObject({ code: 0 });
    expect(repo.now()[file]).toContain(`"2.0@${digestOf('shop/web:2.0')}"`);
    expect(repo.now()['web/values.yaml']).toContain('digest: ""');
  });

  test.concurrent.each([
    ['v-prefix', ['shop/web:v1.4.0 by tag alone. The chart derives']],
    [
      'shared-tag',
      ['shop/server:1.0 by tag alone. One tag', 'shop/worker:1.0 by tag alone. One tag'],
    ],
    ['top-level-values', ['release.yaml:13: spec.values.tag names']],
    ['repository-prefix', []],
  ])('the render says what the images of %s are', async (name, messages) => {
    const repo = await repository(sample(name));
    const { findings, actions } = await repo.pin('--write');
    expect(messagesOf({ findings })).toEqual(containing(...messages));
    const written = {
      'top-level-values': ['Pinned tag to'],
      'repository-prefix': ['shop/web:1.0@'],
    };
    expect(actions.map(({ message }) => message)).toEqual(containing(...(written[name] ?? [])));
  });

  test.concurrent("Argo CD's environments", () =>
    expectPinned(
      {
        ...web,
        'envs/a.yaml': 'image:\n  tag: v2«@#web:v2#»\n',
        'a.yaml': object(
          'argoproj.io/v1alpha1',
          'Application',
          'spec:\n  sources:\n  - {ref: values}\n  - {path: web, helm: {valueFiles: [$values/envs/a.yaml]}}',
          'a',
        ),
        'b.yaml': application(
          'values: |\n  image:\n    repository: HOST/b«\n    tag: "v1@#b:v1#"»',
        ),
        'c.yaml': application(
          'parameters:\n«- {name: image.tag, value: "v1@#c:v1#"}\n»- name: image.repository\n  value: HOST/c',
        ),
        'web/.argocd-source-other.yaml':
          'helm: {parameters: [{name: image.tag, value: v3«@#web:v3#»}]}',
      },
      5,
    ),
  );

  test.concurrent(
    'a registry that is overridden for several images, and values in a quoted string',
    () => {
      const image = (name) =>
        deployment(`"{{ .Values.registry }}/${name}:{{ .Values.images.${name}.tag }}"`, name);
      return expectPinned(
        {
          ...chart(
            'web',
            'registry: HOST\nimages: {a: {tag: v1«@#a:v1#»}, b: {tag: v2«@#b:v2#»}}',
            `${image('a')}---\n${image('b')}`,
          ),
          'web/values-copy.yaml':
            'registry: HOST/copy«\nimages: {a: {tag: "v1@#copy/a:v1#"}, b: {tag: "v2@#copy/b:v2#"}}»',
          'app.yaml': application('values: "images:\\n  a:\\n    tag: v3«@#a:v3#»"'),
        },
        3,
      );
    },
  );

  test.concurrent('a word in a flag is looked up only if the values call it an image', async () => {
    const flags =
      '          args: ["--run={{ .Values.agentImage }}", "--db={{ .Values.database }}"]';
    const values =
      'image: {repository: HOST/web, tag: v1«@#web:v1#»}\nagentImage: HOST/agent:1«@#agent:1#»\ndatabase: HOST/secret:1';
    const repo = await repository(chart('web', values, deployment(byTag) + flags));
    expect(await repo.pin('--write')).toMatchObject({ code: 0 });
    expect(repo.now()).toEqual(repo.after);
    expect(repo.registry.requests.filter(({ url }) => url.includes('secret'))).toEqual([]);
  });

  test.concurrent('one digest that serves two tags is reported with no registry', async () => {
    const repo = await repository({
      ...chart(
        'web',
        'prefix: ""\ntag: v1@#web:v1#',
        deployment('HOST/web:{{ .Values.prefix }}{{ .Values.tag }}'),
      ),
      'web/values-debug.yaml': 'prefix: debug-',
    });
    expect(messagesOf(await repo.pin('--check'))).toEqual(
      containing('web:debug-v1 runs with the same', 'web:v1 runs with the same'),
    );
  });

  test.concurrent(
    '--since does not blame a change for a fetched subchart that Git ignores',
    async () => {
      const repo = await repository({
        ...chart('db', 'image: {repository: HOST/db, tag: v1}'),
        'shop/Chart.yaml':
          'apiVersion: v2\nname: shop\nversion: 1.0.0\ndependencies: [{name: db, version: 1.0.0}]',
        '.gitignore': '*.tgz',
      });
      await repo.commit();
      await run(tools.helm, ['package', 'db', '--destination', 'shop/charts'], repo.options);
      expect(await repo.pin('-f', 'shop', '--check')).toMatchObject({
        code: 1,
        notes: ['Rendered 1 of 1 builds.'],
      });
      expect(await repo.pin('-f', 'shop', '--check', '--since', 'HEAD')).toMatchObject({ code: 0 });
    },
  );

  test.concurrent('ApplicationSets', () => {
    const set = (generator, helm) =>
      object(
        'argoproj.io/v1alpha1',
        'ApplicationSet',
        `spec:\n  generators: [${generator}]\n  template:\n    spec: {source: {path: web, helm: ${helm}}}`,
      );
    return expectPinned(
      {
        ...web,
        'envs/a/config.yaml': 'image: {tag: v2«@#web:v2#»}',
        'envs/b/config.yaml': 'image: {tag: 3«@#web:3#»}',
        'envs/old/README': '',
        'folders.yaml': set(
          '{git: {directories: [{path: envs/*}, {path: envs/old, exclude: true}]}}',
          '{valueFiles: ["/{{ .path.path }}/config.yaml"]}',
        ),
        'list.yaml': set(
          '{list: {elements: [{tag: v4«@#web:v4#»}, {tag: v5«@#web:v5#»}]}}',
          '{parameters: [{name: image.tag, value: "{{tag}}"}]}',
        ),
      },
      5,
    );
  });

  test.concurrent("Flux's environments", () =>
    expectPinned(
      {
        ...web,
        'web/stage.yaml': 'image: {tag: v2«@#web:v2#»}',
        'stage.yaml': helmRelease('', '[web/values.yaml, web/stage.yaml]', 'stage'),
        'base/release.yaml': helmRelease('  valuesFrom: [{kind: ConfigMap, name: own}]'),
        'base/kustomization.yaml': 'resources: [release.yaml]',
        'a/kustomization.yaml': 'resources: [../base, map.yaml]',
        'a/map.yaml': object(
          'v1',
          'ConfigMap',
          'data:\n  values.yaml: |\n    image:\n      tag: v3«@#web:v3#»',
          'own',
        ),
        'b/kustomization.yaml': `resources: [../base]
configMapGenerator: [{name: own, files: [values.yaml=own.yaml]}]
patches:
- target: {kind: HelmRelease}
  patch: |
    - {op: add, path: /spec/values, value: {image: {repository: HOST/b}}}`,
        'b/own.yaml': 'image: {tag: v4«@#b:v4#»}',
      },
      4,
    ),
  );

  test.concurrent('a subchart that is named by its path', () =>
    expectPinned(
      {
        ...chart('db', 'image: {repository: HOST/db, tag: v1«@#db:v1#»}'),
        'shop/Chart.yaml':
          'apiVersion: v2\nname: shop\nversion: 1.0.0\ndependencies: [{name: db, alias: store, version: 1.0.0, repository: "file://../db"}]',
        'shop/values.yaml': 'store:\n  image: {repository: HOST/copy«, tag: "v1@#copy:v1#"»}',
      },
      2,
    ),
  );

  test.concurrent('what cannot be followed or rendered is unknown, once, and counted', async () => {
    const repo = await repository({
      ...web,
      'a.yaml': application('valueFiles: [missing.yaml]'),
      'b.yaml': helmRelease('  valuesFrom: [{kind: Secret, name: own}]'),
      ...chart('broken', 'a: 1', '{{ fail "no" }}\nimage: busybox'),
      'broken/values-a.yaml': 'a: 2',
      'broken/values-b.yaml': 'a: 3',
    });
    const { unknown, ...rest } = await repo.pin('--write');
    expect(rest).toMatchObject({ code: 0, notes: containing('Rendered 1 of 6') });
    expect(unknown.map(({ file }) => file)).toEqual(['a.yaml', 'b.yaml', 'broken/Chart.yaml']);
  });

  test.concurrent(
    'a digest that 0.2 put in a field of its own is reported if defeated, and moves',
    async () => {
      const old = (name) =>
        `image: {repository: HOST/${name}, tag: v1«@#${name}:v0#», digest: "‹#${name}:v0#›"}`;
      const files = {
        ...chart('web', old('web')),
        'web/values-prod.yaml': 'image: {tag: v2«@#web:v2#»}',
        'web/values-copy.yaml':
          'image: {repository: HOST/copy, digest: "‹#copy:v1#›"«, tag: "v1@#copy:v1#"»}',
        ...chart('bit', old('bit'), inPlaceOfTag),
        'bit/values-prod.yaml': 'image: {tag: v2«@#bit:v2#»}',
        ...chart('piped', old('piped')),
        'deploy.sh': 'helm upgrade piped piped/ --set image.tag=$TAG',
      };
      const repo = await repository(files);
      const check = await repo.pin('--check');
      expect(check.findings.map(({ reason }) => reason)).toEqual(Array(3).fill('StaleDigest'));
      expect(check.places.toSorted()).toEqual([
        'bit/values-prod.yaml:1',
        'piped/values.yaml:1',
        'web/values-prod.yaml:1',
      ]);
      expect(await repo.pin('--write')).toMatchObject({ findings: [], code: 0 });
      expect(repo.now()).toEqual(repo.after);
    },
  );

  test.concurrent(
    'a field of its own takes --digest-field, and a tag that nothing overrides',
    async () => {
      const withSha = (prefix) =>
        labelled(byTag.replace(/"$/, `{{ with .Values.image.sha }}@${prefix}{{ . }}{{ end }}"`));
      const repo = await repository({
        ...chart(
          'hex',
          'image: {repository: HOST/c, tag: v1, sha: "«%c:v1%»"}',
          withSha('sha256:'),
        ),
        ...chart('sha', 'image:\n  repository: HOST/b\n  tag: v1\n  sha:« #b:v1#»\n', withSha('')),
        ...chart('web', 'image: {repository: HOST/e, tag: v1, digest: ""}', labelled(byDigest)),
        'web/values-prod.yaml': 'image:\n  tag: v2«\n  digest: "#e:v2#"»\n',
      });
      expect(messagesOf(await repo.pin('--write'))).toEqual(
        containing(
          'with --digest-field',
          'with --digest-field',
          'post-renderer',
          'with --digest-field',
        ),
      );
      expect(repo.now()).toEqual(repo.before);
      expect(messagesOf(await repo.pin('--write', '--digest-field'))).toEqual(
        containing('values-prod.yaml:2 may replace that tag'),
      );
      expect(repo.now()).toEqual(repo.after);
    },
  );

  test.concurrent('--since sees a new appVersion over an old digest', async () => {
    const files = sample('v-prefix');
    const repo = await repository({
      ...files,
      'web/values.yaml': files['web/values.yaml'].replace(
        'digest: ""',
        'digest: "#shop/web:v1.4.0#"',
      ),
    });
    await repo.commit();
    repo.write('web/Chart.yaml', files['web/Chart.yaml'].replace('1.4.0', '1.5.0'));
    expect(messagesOf(await repo.pin('--check', '--since', 'HEAD'))).toEqual(
      containing('web:v1.4.0 had'),
    );
  });

  test.concurrent(
    'an edit is withheld, with the reason, where the chart would not bear it',
    async () => {
      const values = 'image: {repository: HOST/web, tag: v1}';
      const repo = await repository({
        ...chart(
          'a',
          values,
          deployment(byTag).replace(
            '{name: web}',
            '{name: web, labels: {version: "{{ .Values.image.tag }}"}}',
          ),
        ),
        ...chart('b', values, deployment('HOST/web:fixed')),
        ...chart(
          'c',
          values.replace('v1', '1.0.0'),
          `{{ semver .Values.image.tag | and "" }}${deployment(byTag)}`,
        ),
        ...chart('d', values.replace('}', ', digest: ""}'), deployment(byDigest)),
        'd/values-prod.yaml': 'image: {repository: HOST/absent}',
      });
      expect(messagesOf(await repo.pin('--write'))).toEqual(
        containing(
          'the label version',
          'No value sets it',
          'no longer render',
          'not its own',
          'does not have absent',
        ),
      );
      expect(repo.now()).toEqual(repo.before);
    },
  );
});
