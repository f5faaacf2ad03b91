import pMap from 'p-map';
import { kinds } from '../../../events/kinds.ts';
import { createResolver } from '../../../functions/shared/images/resolver.ts';
import { pathOf } from '../../../functions/shared/kubernetes/paths.ts';
import { choresOf } from '../../../functions/sweep/chores.ts';
import { pushImage } from '../../../infra/sandbox/registry.ts';
import { sweepHere } from '../../../infra/host/sweep-here.ts';
import { eventually } from '../../support/eventually.ts';
import { claim, podSpec, settings, statefulSet, workload } from '../../support/manifests.ts';
import { range } from '../measure.ts';

/** All are equally long, so that one can replace another in stored bytes. */
export const namespaceName = (index) => `team-${String(index).padStart(4, '0')}`;

const model = namespaceName(0);

function podOf(registry, name, more = {}) {
  const container = {
    name: 'main',
    image: `${registry}/${name}:1`,
    ports: [{ name: 'http', containerPort: 8080 }],
    env: range(4).map((index) => ({ name: `OPTION_${index}`, value: `value-${index}` })),
    resources: { requests: { cpu: '10m', memory: '16Mi' } },
  };
  return { containers: [container], ...more };
}

function manifestsOf(registry) {
  const sets = range(11).map((index) =>
    statefulSet(model, `db-${index}`, {
      replicas: 0,
      templates: ['data', 'log'],
      whenDeleted: index % 2 ? 'Delete' : 'Retain',
      pod: podOf(registry, `db-${index}`),
    }),
  );
  const deployments = range(8).map((index) =>
    workload('Deployment', model, `web-${index}`, {
      replicas: 0,
      pod: podOf(registry, `web-${index}`, { claims: index < 4 ? [`files-${index}`] : [] }),
    }),
  );
  const cronJobs = range(2).map((index) => {
    const spec = podSpec(podOf(registry, `job-${index}`, { restartPolicy: 'Never' }));
    return {
      apiVersion: 'batch/v1',
      kind: 'CronJob',
      metadata: { name: `job-${index}`, namespace: model },
      spec: { schedule: '0 3 * * *', suspend: true, jobTemplate: { spec: { template: { spec } } } },
    };
  });
  const claims = range(10).map((index) => claim(model, `files-${index}`));
  return { workloads: [...sets, ...deployments, ...cronJobs], claims };
}

/**
 * One opted-in namespace, brought to rest by the real controllers and chores. It has 20 workloads,
 * 56 pods, 2 quarantined volumes and 100 claims: 80 of running sets, 4 of Deployments, 12 orphans
 * within their grace, and 4 that nothing uses.
 */
export async function buildModel({ admin, registry }, config) {
  const create = (object) => admin.write({ verb: 'create', object });
  const request = (method, kind, name, more = {}) =>
    admin.request({ method, path: pathOf(kinds[kind], model, name), ...more });
  const patch = (kind, name, body) =>
    request('PATCH', kind, name, { contentType: 'application/merge-patch+json', body });
  const count = (kind, expected, phase?) =>
    eventually(async () => {
      const all = await admin.list(kind, { namespace: model });
      const found = all.filter(({ status }) => !phase || status.phase === phase).length;
      if (found !== expected) throw new Error(`The model has ${found} of ${expected} ${kind}s`);
    });
  const images = createResolver({ registries: config.registries });
  async function sweep() {
    const chores = choresOf(config);
    const report = await sweepHere({ name: 'bench', cluster: admin, config, images, chores });
    if (report.failures.length > 0) throw report.failures[0].error;
    return report;
  }

  const annotations = settings({
    'pin-images': 'hold',
    'protect-claims': 'enabled',
    'collect-claims': 'when-deleted,when-scaled',
  });
  await create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: model, annotations } });
  const { workloads, claims } = manifestsOf(registry);
  await pMap(workloads, ({ metadata }) => pushImage(registry, `${metadata.name}:1`));
  await pMap([...claims, ...workloads], create, { concurrency: 4 });
  await sweep();

  for (const { kind, metadata } of workloads.filter(({ kind }) => kind !== 'CronJob')) {
    const replicas = kind === 'Deployment' ? 2 : metadata.name === 'db-0' ? 6 : 4;
    await patch(kind, metadata.name, { spec: { replicas } });
  }
  await count('Pod', 62, 'Running');
  await sweep();

  await patch('StatefulSet', 'db-0', { spec: { replicas: 4 } });
  await request('DELETE', 'StatefulSet', 'db-10');
  for (const name of ['files-8', 'files-9']) {
    const annotations = settings({ 'collect-claims': 'when-unused', grace: '1s' });
    await patch('PersistentVolumeClaim', name, { metadata: { annotations } });
  }
  await count('Pod', 56);
  await eventually(async () => {
    const { actions, waiting } = await sweep();
    const isDue = waiting.some(({ againAt }) => againAt < Date.now() + 3_600_000);
    if (actions.length > 0 || isDue) throw new Error('The model is not at rest');
  });
  await count('PersistentVolumeClaim', 100);
}
