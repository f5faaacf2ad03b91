import { readFileSync } from 'node:fs';
import { parseConfig } from '../../events/config/config.ts';
import { choreNames } from '../../events/routing.ts';
import { holdName, installedBindingName } from '../../functions/shared/storage/hold/policy.ts';
import { generatedChartFiles } from '../../infra/build/chart.ts';
import { withoutAws } from '../../infra/cluster/in-cluster.ts';
import { clusterManifests } from '../../infra/cluster/manifests.ts';
import { permissionsOf } from '../../infra/cluster/rbac.ts';
import { chartImage, renderChart } from '../support/helm.ts';

test("the chart's generated files are the code's (npm run docs makes them so)", () => {
  for (const [path, text] of Object.entries(generatedChartFiles()))
    expect([path, readFileSync(`infra/chart/${path}`, 'utf8')]).toEqual([path, text]);
});

/** By kind and name, without what may differ: the grouping of rules, defaults, and a checksum. */
function comparable(objects) {
  return Object.fromEntries(
    JSON.parse(JSON.stringify(objects))
      .filter(
        ({ kind, metadata }) =>
          !['Namespace', 'Service'].includes(kind) && !metadata.annotations?.['helm.sh/hook'],
      )
      .map((object) => {
        if (object.rules) object.rules = permissionsOf(object);
        if (object.data) {
          const installation = JSON.parse(object.data['installation.json']);
          object.data = { ...installation, config: parseConfig(installation.config) };
        }
        delete object.spec?.template?.metadata.annotations['state.kubetender.io/config'];
        return [`${object.kind} ${object.metadata.name}`, object];
      }),
  );
}

const everything = {
  name: 'other',
  chores: choreNames,
  claims: { customUsers: ['notebooks.kubeflow.org', 'things.example.com'] },
  teardown: { namespaces: ['pr-*', 'test-?'], deleteNamespaces: true },
};

test.concurrent.each([
  {},
  { chores: [] },
  ...choreNames.map((chore) => ({ chores: [chore] })),
  { chores: ['teardown'], teardown: { deleteNamespaces: true } },
  everything,
])('the chart installs what manifests prints, for %j', async (config) => {
  const notifications = {
    slackSecret: { name: 'slack' },
    webhookSecret: { name: 'hook', key: 'address' },
    severity: 'critical',
    actions: true,
  };
  const pod = {
    image: `${chartImage.repository}:${chartImage.tag}`,
    ...(config === everything && {
      secrets: [
        { receiver: 'slack', name: 'slack', key: 'url' },
        { receiver: 'webhook', name: 'hook', key: 'address' },
      ],
      args: ['--notify-severity', 'critical', '--notify-actions'],
    }),
  };
  const rendered = await renderChart({ config, ...(config === everything && { notifications }) });
  const printed = clusterManifests({
    cluster: 'default',
    config: withoutAws(parseConfig(config)),
    pod,
  });
  const named = (name) => rendered.filter(({ metadata }) => metadata.name === name);
  expect(named(holdName)).toEqual([]);
  expect(named(installedBindingName)).toMatchObject([
    { metadata: { annotations: { 'helm.sh/resource-policy': 'keep' } } },
  ]);
  expect(comparable(rendered)).toEqual(comparable(printed));
});

test.concurrent('it stores the default chores, which the command of 0.2 refuses', async () => {
  const { data } = (await renderChart({})).find(({ metadata }) => metadata.name === 'installation');
  expect(JSON.parse(data['installation.json']).config.chores).toContain('protect-claims');
});

test.concurrent('its values reach the pods', async () => {
  const digest = `sha256:${'a'.repeat(64)}`;
  const placement = { tolerations: [{ operator: 'Exists' }], nodeSelector: { pool: 'system' } };
  const resources = { limits: { memory: '1Gi' } };
  const image = { repository: 'a/b', tag: 20260101, digest, pullSecrets: ['pull'] };
  const rendered = await renderChart({
    image,
    resources,
    ...placement,
    serviceMonitor: { enabled: true },
  });
  const pods = rendered.flatMap(({ spec }) => spec?.template?.spec ?? []);
  expect(pods).not.toEqual([]);
  for (const pod of pods) {
    expect(pod).toMatchObject({
      ...placement,
      imagePullSecrets: [{ name: 'pull' }],
      containers: [{ image: `a/b:20260101@${digest}`, resources }],
    });
  }
  const [service, monitor] = ['Service', 'ServiceMonitor'].map((kind) =>
    rendered.find((one) => one.kind === kind),
  );
  expect(service.metadata.labels).toEqual(monitor.spec.selector.matchLabels);
  expect(service.spec.ports[0].name).toBe(monitor.spec.endpoints[0].port);
});

test.concurrent.each(
  [
    [{ image: {} }, 'No image is published'],
    [{ image: { ...chartImage, digest: 'abc' } }, 'digest'],
    [{ toleration: [] }, 'toleration'],
    [{ config: { chores: ['protect'] } }, 'chores'],
    [{ config: { claims: { quarantinePerHour: 1 } } }, 'quarantinePerHour'],
    [{ config: { aws: { region: 'us-east-1' } } }, 'aws'],
    [{ notifications: { actions: true } }, 'no one to notify'],
    [{}, '--namespace kubetender', { namespace: 'tools' }],
  ].map(([values, message, options]) => [values, message, options]),
)('it refuses %j: %s', (values, message, options) =>
  expect(renderChart(values, options)).rejects.toThrow(message),
);
