// A pin never makes the wrong build run. These need the real kubectl and Helm, and no cluster.
import fc from 'fast-check';
import { parse } from 'yaml';
import { findTools } from '../../infra/sandbox/tools/find-tools.ts';
import { run } from '../support/command.ts';
import { chart, deployment, digestOf, object, useRepositories } from '../support/repositories.ts';

const repository = useRepositories();
const isExhaustive = process.env.KUBETENDER_EXHAUSTIVE === '1';

const name = '{{ .Values.image.repository }}';
const tag = '{{ .Values.image.tag | default .Chart.AppVersion }}';
const digest = '{{ with .Values.image.digest }}@{{ . }}{{ end }}';
const templates = {
  tag: deployment(`"${name}:${tag}"`),
  both: deployment(`"${name}:${tag}${digest}"`),
  either: deployment(`"${name}{{ if .Values.image.digest }}${digest}{{ else }}:${tag}{{ end }}"`),
  label: deployment(`"${name}:${tag}${digest}"`).replace(
    '{name: web}',
    `{name: web, labels: {v: "${tag}"}}`,
  ),
};

const change = fc.constantFrom('tag', 'tag', 'repository', 'both', 'nothing');
const plans = fc.record({
  template: fc.constantFrom(...Object.keys(templates)),
  defaults: fc.constantFrom('tag', 'appVersion', 'as 0.2 wrote it'),
  releases: fc.array(
    fc.record({
      change,
      by: fc.constantFrom('beside', 'valueFiles', 'parameters', 'set', 'values', 'valuesFrom'),
    }),
    { minLength: 1, maxLength: 3 },
  ),
  overlays: fc.array(fc.record({ change, on: fc.nat(), isOld: fc.boolean() }), {
    minLength: 1,
    maxLength: 3,
  }),
  choice: fc.nat(),
});

const source = (helm) => `{path: web, helm: ${JSON.stringify(helm)}}`;
const application = (id, helm) =>
  object('argoproj.io/v1alpha1', 'Application', `spec: {source: ${source(helm)}}`, id);
const helmRelease = (id, rest) =>
  object(
    'helm.toolkit.fluxcd.io/v2',
    'HelmRelease',
    `spec:\n  chart: {spec: {chart: web, sourceRef: {kind: GitRepository}}}\n  ${rest}`,
    id,
  );
const parametersOf = (image) =>
  Object.entries(image).map(([key, value]) => ({ name: `image.${key}`, value }));
const asValues = (image) => JSON.stringify({ image });

/** Each way to deploy the chart. The values are in the first file. */
const deployers = {
  beside: (id, image) => ({ [`web/values-${id}.yaml`]: asValues(image) }),
  valueFiles: (id, image) => ({
    [`envs/${id}.yaml`]: asValues(image),
    [`${id}.yaml`]: application(id, { valueFiles: [`../envs/${id}.yaml`] }),
  }),
  parameters: (id, image) => ({
    [`${id}.yaml`]: application(id, { parameters: parametersOf(image) }),
  }),
  set: (id, { tag, ...rest }) => ({
    [`${id}.yaml`]: object(
      'argoproj.io/v1alpha1',
      'ApplicationSet',
      `spec:
  generators: [{list: {elements: [${JSON.stringify({ version: tag })}]}}]
  template: {spec: {source: ${source({ parameters: parametersOf({ ...rest, ...(tag && { tag: '{{version}}' }) }) })}}}`,
      id,
    ),
  }),
  values: (id, image) => ({ [`${id}.yaml`]: helmRelease(id, `values: ${asValues(image)}`) }),
  valuesFrom: (id, image) => ({
    [`${id}-map.yaml`]: object(
      'v1',
      'ConfigMap',
      `data:\n  values.yaml: |\n    ${asValues(image)}`,
      id,
    ),
    [`${id}.yaml`]: helmRelease(id, `valuesFrom: [{kind: ConfigMap, name: ${id}}]`),
  }),
};

/** Helm's flags for a release, read from its file as Argo CD or Flux would. */
function flagsFor(by, text) {
  const document = parse(text);
  const fromList = (list, version) =>
    list.map((one) => `--set=${one.name}=${one.value.replace('{{version}}', version)}`);
  if (by === 'parameters') return fromList(document.spec.source.helm.parameters);
  if (by === 'set')
    return fromList(
      document.spec.template.spec.source.helm.parameters,
      document.spec.generators[0].list.elements[0].version,
    );
  const { image } =
    by === 'valuesFrom' ? parse(document.data['values.yaml']) : (document.spec?.values ?? document);
  return fromList(parametersOf(image));
}

function changed(kind, id) {
  return {
    ...(['repository', 'both'].includes(kind) && { repository: `HOST/${id}` }),
    ...(['tag', 'both'].includes(kind) && { tag: `tag.${id}` }),
  };
}

/**
 * The files of a plan, its environments, and the file of each tag. An environment's `name` and `tag`
 * are what it is meant to run. One that `renames` is given a copy of the tag along with its digest.
 */
function generate({ template, defaults, releases, overlays }) {
  const own = defaults === 'appVersion' ? '' : 'tag.web';
  const old =
    defaults === 'as 0.2 wrote it' && template !== 'tag' && template !== 'label'
      ? '#web:tag.web#'
      : '';
  const files = {
    ...chart(
      'web',
      `image:\n  repository: HOST/web\n  tag: "${own}"\n  digest: "${old}"\n`,
      templates[template],
    ),
    'web/Chart.yaml': 'apiVersion: v2\nname: web\nversion: 1.0.0\nappVersion: tag.app\n',
    'base/api.yaml': deployment('HOST/base:tag.base'),
    'base/kustomization.yaml': 'resources: [api.yaml]',
    'plain/kustomization.yaml': 'resources: [../base]',
  };
  const tags = {
    'tag.app': 'web/Chart.yaml',
    'tag.base': 'base/api.yaml',
    ...(own && { [own]: 'web/values.yaml' }),
  };
  const isPinnable = (value) => template !== 'label' && value !== 'tag.app';
  const inChart = { name: 'web', tag: own || 'tag.app', args: () => ['template', 'web'] };
  const environments = [{ ...inChart, isPinnable: isPinnable(inChart.tag) }];
  for (const [index, { by, change }] of releases.entries()) {
    const [id, image] = [`r${index}`, changed(change, `r${index}`)];
    const added = deployers[by](id, image);
    const [file] = Object.keys(added);
    Object.assign(files, added);
    if (image.tag) tags[image.tag] = file;
    environments.push({
      name: image.repository ? id : 'web',
      tag: image.tag ?? inChart.tag,
      isPinnable: isPinnable(image.tag ?? inChart.tag),
      renames: change === 'repository',
      args: (now) => ['template', 'web', ...flagsFor(by, now[file])],
    });
  }
  const layers = [{ folder: 'plain', name: 'base', tag: 'tag.base' }];
  for (const [index, { change, on, isOld }] of overlays.entries()) {
    const [id, under] = [`o${index}`, layers[on % layers.length]];
    const { repository: newName, tag: newTag } = changed(change, id);
    const name = newName ? id : under.name;
    const entry = {
      name: `HOST/${under.name}`,
      newName,
      newTag,
      digest: isOld && newTag ? `#${name}:${newTag}#` : undefined,
    };
    files[`${id}/kustomization.yaml`] =
      `resources: [../${under.folder}]\nimages: [${JSON.stringify(entry)}]`;
    if (newTag) tags[newTag] = `${id}/kustomization.yaml`;
    under.isBase = true;
    layers.push({
      folder: id,
      name,
      tag: newTag ?? under.tag,
      renames: !newTag && (change === 'repository' || under.renames),
    });
  }
  for (const { folder, ...rest } of layers.filter(({ isBase }) => !isBase))
    environments.push({ ...rest, isPinnable: true, args: () => ['kustomize', folder] });
  return { files, tags, environments };
}

async function holds(plan, tools) {
  const { files, tags, environments } = generate(plan);
  const repo = await repository(files, tools);
  async function imageIn({ args }, now) {
    const words = args(now);
    const { stdout, stderr } = await run(
      words[0] === 'template' ? tools.helm : tools.kubectl,
      words,
      repo.options,
    );
    const [, name, tag, digest] = /image: "?[^/]+\/(\w+)(?::([\w.]+))?(?:@(sha256:\w+))?"?$/m.exec(
      stdout,
    ) ?? [stderr];
    return { name, tag, digest };
  }

  expect((await repo.pin('--write')).code).toBeLessThan(2);
  const written = repo.now();
  for (const environment of environments) {
    const { name, tag, isPinnable } = environment;
    const digest = isPinnable ? digestOf(`${name}:${tag}`) : undefined;
    expect(await imageIn(environment, written)).toEqual({ name, tag, digest });
  }

  const all = Object.entries(tags);
  for (const [old, file] of isExhaustive ? all : [all[plan.choice % all.length]]) {
    // As a person, a pipeline or an image updater does it: the whole scalar is replaced.
    const now = {
      ...written,
      [file]: written[file].replace(new RegExp(`${old}(?:@sha256:\\w+)?`), 'tag.new'),
    };
    repo.write(file, now[file]);
    for (const environment of environments) {
      const { name, tag, digest } = await imageIn(environment, now);
      const follows = environment.tag === old && !(environment.renames && environment.isPinnable);
      expect([name, tag]).toEqual([environment.name, follows ? 'tag.new' : environment.tag]);
      expect([undefined, digestOf(`${name}:${tag}`)]).toContain(digest);
    }
    repo.write(file, written[file]);
  }
}

test("each environment runs its own tag and no other tag's digest, also after a tag is replaced", async () => {
  const tools = await findTools(['kubectl', 'helm']);
  await fc.assert(
    fc.asyncProperty(plans, (plan) => holds(plan, tools)),
    { seed: 20261230, numRuns: isExhaustive ? 40 : 4, endOnFailure: true },
  );
}, 1_800_000);
