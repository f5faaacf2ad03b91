// These need the real kubectl and Helm, and no cluster.
import { join } from 'node:path';
import { findTools } from '../../infra/sandbox/tools/find-tools.ts';
import { run } from '../support/command.ts';
import { deployment, digestOf, sample, useRepositories } from '../support/repositories.ts';

const repositoryWith = useRepositories();
let tools;
beforeAll(async () => {
  tools = await findTools(['kubectl', 'helm']);
});
const repository = (files) => repositoryWith(files, tools);
const messagesOf = ({ findings }) => findings.map(({ message }) => message);

const byTag = '"{{ .Values.image.repository }}:{{ .Values.image.tag }}"';
const byDigest = byTag.replace(/"$/, '{{ with .Values.image.digest }}@{{ . }}{{ end }}"');
const chart = (name, values, template) => ({
  [`${name}/Chart.yaml`]: `apiVersion: v2\nname: ${name}\nversion: 1.0.0\nappVersion: "9"\n`,
  [`${name}/values.yaml`]: values,
  [`${name}/templates/web.yaml`]: template,
});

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

describe('Helm', () => {
  test.concurrent('each chart gets its digest in the way that it takes one', async () => {
    const withSha = (prefix) =>
      deployment(byTag.replace(/"$/, `{{ with .Values.image.sha }}@${prefix}{{ . }}{{ end }}"`));
    const repo = await repository({
      ...chart(
        'tag',
        'image: {repository: HOST/a, tag: "1«@#a:1#»"}',
        `${deployment(byTag)}random: {{ randAlphaNum 9 }}`,
      ),
      ...chart('sha', 'image:\n  repository: HOST/b\n  tag: v1\n  sha:« #b:v1#»\n', withSha('')),
      ...chart('hex', 'image: {repository: HOST/c, tag: v1, sha: "«%c:v1%»"}', withSha('sha256:')),
      ...chart(
        'app',
        'image: {repository: HOST/d, tag: "«9@#d:9#»"}',
        deployment(byTag.replace('.tag', '.tag | default .Chart.AppVersion')),
      ),
      ...chart(
        'field',
        'image: {repository: HOST/e, tag: v1, digest: "«#e:v1#»"}',
        deployment(byDigest),
      ),
      'field/values-prod.yaml': 'image:\n  tag: v2«\n  digest: #e:v2#»\n',
      'values-field.yaml': 'image: {tag: v3«, digest: "#e:v3#"»}\n',
      'release.yaml': `${deployment('HOST/f:1«@#f:1#»')}---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: web}
spec:
  chart: {spec: {chart: ./field, sourceRef: {kind: GitRepository}}}
  values: {image: {tag: v4«, digest: "#e:v4#"»}}
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: web}
spec:
  source:
    path: field
    helm:
      values: |
        image:
          tag: v5«
          digest: #e:v5#»
`,
    });
    expect(await repo.pin('--write', '--strict')).toMatchObject({
      findings: [],
      unknown: [],
      code: 0,
    });
    expect(repo.now()).toEqual(repo.after);
    expect(await repo.pin('--check', '--update')).toMatchObject({
      code: 0,
      coverage: { pinned: 10 },
    });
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
        ...chart('b', values, deployment('{{ .Values.other | default "x" }}')),
        ...chart(
          'c',
          values.replace('v1', '1.0.0'),
          `{{ semver .Values.image.tag | and "" }}${deployment(byTag)}`,
        ),
        ...chart('d', values.replace('}', ', digest: ""}'), deployment(byDigest)),
        'd/values-prod.yaml': 'image: {repository: HOST/absent}',
      });
      expect(messagesOf(await repo.pin('--write'))).toEqual(
        [
          'the label version',
          'No render shows',
          'no longer render',
          'does not have absent',
          'not its own',
        ].map((words) => expect.stringContaining(words)),
      );
      expect(repo.now()).toEqual(repo.before);
    },
  );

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
});
