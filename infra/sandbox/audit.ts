import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { writeKubeconfig } from './kubeconfig.ts';

export interface AuditWebhook {
  url: string;
  token: string;
  /** The receiver's certificate authority in PEM. The API server sends the token only over TLS. */
  ca?: string;
}

const builtInGroups = [
  '',
  'admissionregistration.k8s.io',
  'apiextensions.k8s.io',
  'apps',
  'autoscaling',
  'batch',
  'networking.k8s.io',
  'policy',
  'rbac.authorization.k8s.io',
  'storage.k8s.io',
];

/** Writes are logged as EKS logs them. Reads and the bodies of status updates wake no chore. */
const policy = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  omitStages: ['RequestReceived'],
  rules: [
    { level: 'None', verbs: ['get', 'list', 'watch'] },
    { level: 'None', users: ['system:apiserver'] },
    { level: 'None', resources: [{ group: '', resources: ['events'] }] },
    {
      level: 'Metadata',
      resources: [{ group: '', resources: ['secrets', 'configmaps', 'serviceaccounts/token'] }],
    },
    {
      level: 'Metadata',
      resources: builtInGroups.map((group) => ({ group, resources: ['*/status'] })),
    },
    { level: 'RequestResponse', resources: builtInGroups.map((group) => ({ group })) },
    { level: 'Metadata' },
  ],
};

/** Writes the audit configuration, and returns the API server's flags for it. */
export function configureAudit(directory: string, log: string, webhook?: AuditWebhook): string[] {
  const policyFile = join(directory, 'audit-policy.json');
  writeFileSync(policyFile, JSON.stringify(policy));
  const flags = [
    `--audit-policy-file=${policyFile}`,
    `--audit-log-path=${log}`,
    '--audit-log-maxsize=1000',
    '--audit-log-maxbackup=1',
  ];
  if (!webhook) return flags;

  const { url: server, ca, token } = webhook;
  if (!server.startsWith('https://')) {
    throw new Error(`The audit webhook ${server} must use https, or its token is not sent`);
  }
  const kubeconfig = writeKubeconfig(join(directory, 'audit-webhook.json'), { server, ca, token });
  return [
    ...flags,
    `--audit-webhook-config-file=${kubeconfig}`,
    '--audit-webhook-mode=batch',
    '--audit-webhook-batch-max-wait=50ms',
    '--audit-webhook-batch-max-size=100',
    '--audit-webhook-batch-throttle-enable=false',
    '--audit-webhook-initial-backoff=250ms',
  ];
}
