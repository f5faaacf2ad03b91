// One pod in place of the Lambda functions. Its service account may only read, and act as the
// functions' users, so their RBAC and the admission policies hold for it as they do on AWS.
import { parseConfig, type Config } from '../../events/config/config.ts';
import type { Kind } from '../../events/kinds.ts';
import { installNamespace, statePrefix, userOf } from '../../events/names.ts';
import { protectClaims } from '../../functions/protect-claims/index.ts';
import type { Manifest, PolicyRule } from '../../functions/shared/kubernetes/objects.ts';
import { shortHash } from '../../functions/shared/kubernetes/records.ts';
import { allow } from '../../functions/shared/kubernetes/rules.ts';
import { accessOf } from '../../functions/shared/runtime/rules.ts';
import { bindingNames, holdName } from '../../functions/shared/storage/hold/policy.ts';
import { accessByFunction } from './access.ts';
import { installationName } from './installation.ts';
import { grants } from './rbac.ts';
import { watchedBy } from './watched.ts';

export interface PodOptions {
  image: string;
  /** In cron's syntax. With it, a CronJob sweeps and nothing watches. */
  schedule?: string;
  /** The Secrets that hold the receivers' URLs. */
  secrets?: { receiver: 'slack' | 'webhook'; name: string; key: string }[];
  /** More arguments for `serve`. */
  args?: string[];
}

export type PodKind = 'Deployment' | 'CronJob';

/** In the order of removal. */
export const podKinds = ['Deployment', 'CronJob', 'ServiceAccount'] as const;

export const podName = 'kubetender';

const metadata = { name: podName, namespace: installNamespace };
const labels = { 'app.kubernetes.io/name': 'kubetender' };
const metricsPort = 9464;

/** The pod answers no admission request, and `doctor` must not look for a stack behind it. */
export function withoutAws(config: Config): Config {
  return { ...config, clusters: [], aws: { ...parseConfig({}).aws, admission: false } };
}

export function podRights(config: Config, kind: PodKind): Manifest[] {
  const watched = kind === 'Deployment' ? watchedBy(config) : [];
  const watching = (isHome: boolean): ReturnType<typeof allow> =>
    allow(
      ['list', 'watch'],
      watched.filter(({ namespace }) => Boolean(namespace) === isHome).map((one) => one.kind),
    );
  const users = [...accessByFunction(config).keys()].map(userOf);
  return grants(userOf('serve'), [{ kind: 'ServiceAccount', ...metadata }], {
    cluster: [
      { apiGroups: [''], resources: ['users'], verbs: ['impersonate'], resourceNames: users },
      ...watching(false),
    ],
    installNamespace: [
      ...allow(['get'], ['ConfigMap']).map((rule) => ({
        ...rule,
        resourceNames: [installationName],
      })),
      ...watching(true),
    ],
  });
}

function podSpec(
  { image, secrets = [], args = [] }: PodOptions,
  mode: string[],
  more: object = {},
): object {
  const folderOf = (receiver: string): string => `/etc/kubetender/${receiver}`;
  const urlFiles = secrets.flatMap(({ receiver }) => [
    `--${receiver}-url-file`,
    `${folderOf(receiver)}/url`,
  ]);
  const volumeMounts = secrets.map(({ receiver }) => ({
    name: receiver,
    mountPath: folderOf(receiver),
    readOnly: true,
  }));
  const volumes = secrets.map(({ receiver, name, key }) => ({
    name: receiver,
    secret: { secretName: name, items: [{ key, path: 'url' }] },
  }));
  const container = {
    name: 'kubetender',
    image,
    args: ['serve', '--impersonate', ...mode, ...urlFiles, ...args],
    ...(secrets.length > 0 && { volumeMounts }),
    resources: { requests: { cpu: '50m', memory: '192Mi' }, limits: { memory: '512Mi' } },
    securityContext: {
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      capabilities: { drop: ['ALL'] },
    },
    ...more,
  };
  return {
    serviceAccountName: metadata.name,
    securityContext: {
      runAsNonRoot: true,
      runAsUser: 65532,
      runAsGroup: 65532,
      seccompProfile: { type: 'RuntimeDefault' },
    },
    containers: [container],
    ...(secrets.length > 0 && { volumes }),
  };
}

function deployment(options: PodOptions, config: Config): Manifest {
  const annotations = {
    'prometheus.io/scrape': 'true',
    'prometheus.io/port': String(metricsPort),
    // The configuration is read at the start, so another one must bring another pod.
    [`${statePrefix}config`]: shortHash(JSON.stringify(config)),
  };
  const pod = podSpec(options, ['--watch', '--metrics', `0.0.0.0:${metricsPort}`], {
    ports: [{ name: 'metrics', containerPort: metricsPort }],
    livenessProbe: {
      httpGet: { path: '/healthz', port: 'metrics' },
      timeoutSeconds: 5,
      periodSeconds: 30,
    },
    readinessProbe: {
      httpGet: { path: '/readyz', port: 'metrics' },
      timeoutSeconds: 5,
      periodSeconds: 5,
    },
  });
  const template = { metadata: { labels, annotations }, spec: pod };
  // The old pod must not go on purging by the old configuration while the new one cannot start.
  const strategy = { type: 'RollingUpdate', rollingUpdate: { maxSurge: 0, maxUnavailable: 1 } };
  const spec = { replicas: 1, strategy, selector: { matchLabels: labels }, template };
  return { apiVersion: 'apps/v1', kind: 'Deployment', metadata, spec };
}

function cronJob(options: PodOptions, schedule: string): Manifest {
  const pod = { ...podSpec(options, ['--once']), restartPolicy: 'Never' };
  const job = { backoffLimit: 1, template: { metadata: { labels }, spec: pod } };
  const spec = { schedule, concurrencyPolicy: 'Forbid', jobTemplate: { spec: job } };
  return { apiVersion: 'batch/v1', kind: 'CronJob', metadata, spec };
}

export function podManifests(config: Config, options: PodOptions): Manifest[] {
  const { schedule } = options;
  return [
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata },
    ...podRights(config, schedule === undefined ? 'Deployment' : 'CronJob'),
    schedule === undefined ? deployment(options, config) : cronJob(options, schedule),
  ];
}

/** Of the ConfigMap that the chart makes when an install or an upgrade has succeeded. */
export const successName = 'chart-installed';

/** Of the account of the chart's two uninstall Jobs, and the start of their names. */
export const hookName = 'kubetender-end-holds';

/** The service account of those Jobs, with the rights of `uninstall --holds-only`. */
export function endHoldsManifests(): Manifest[] {
  const account = { name: hookName, namespace: installNamespace };
  const { cluster, installNamespace: own } = accessOf(protectClaims, parseConfig({}));
  const removing = (kind: Kind, resourceNames: string[]): PolicyRule[] =>
    allow(['get', 'delete'], [kind]).map((rule) => ({ ...rule, resourceNames }));
  return [
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata: account },
    ...grants(account.name, [{ kind: 'ServiceAccount', ...account }], {
      cluster: [
        ...cluster,
        ...allow(['create'], ['PersistentVolume']),
        ...removing('ValidatingAdmissionPolicy', [holdName]),
        ...removing('ValidatingAdmissionPolicyBinding', bindingNames),
        // A pod that still serves would make the policy again.
        ...removing('ClusterRoleBinding', [userOf(protectClaims.name)]),
      ],
      installNamespace: own,
    }),
  ];
}
