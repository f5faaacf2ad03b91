import { workloadKinds } from '../../events/kinds.ts';
import { admissionLabel, userOf } from '../../events/names.ts';
import { webhookTimeoutSeconds } from '../../functions/admit/index.ts';
import type { Manifest } from '../../functions/shared/kubernetes/objects.ts';
import { allow } from '../../functions/shared/kubernetes/rules.ts';

export interface WebhookEndpoint {
  /** Whole, ending in `/admit/<cluster>/<secret>`. */
  url: string;
  /** In PEM. Left out where a public authority has signed the certificate. */
  ca?: string;
  /** Must be what `admit` was started with. */
  timeoutSeconds?: number;
}

/** `admit` checks these too. Having the API server do so keeps it off the path of nearly every pod. */
const matchConditions = [
  {
    name: 'has-no-controller',
    expression:
      '!has(object.metadata.ownerReferences) || !object.metadata.ownerReferences.exists(owner, has(owner.controller) && owner.controller)',
  },
  {
    name: 'is-not-written-by-kubetender',
    expression: `!request.userInfo.username.startsWith('${userOf('')}')`,
  },
];

export function webhookManifest({
  url,
  ca,
  timeoutSeconds = webhookTimeoutSeconds,
}: WebhookEndpoint): Manifest {
  const webhook = {
    name: 'admit.kubetender.io',
    admissionReviewVersions: ['v1'],
    clientConfig: { url, ...(ca && { caBundle: Buffer.from(ca).toString('base64') }) },
    rules: allow([], [...workloadKinds, 'Pod']).map(({ apiGroups, resources }) => ({
      apiGroups,
      apiVersions: ['v1'],
      resources,
      operations: ['CREATE', 'UPDATE'],
      scope: 'Namespaced',
    })),
    namespaceSelector: { matchLabels: { [admissionLabel]: 'enabled' } },
    matchConditions,
    failurePolicy: 'Ignore',
    sideEffects: 'None',
    // Another webhook may add a sidecar after this one has run.
    reinvocationPolicy: 'IfNeeded',
    timeoutSeconds,
  };
  return {
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'MutatingWebhookConfiguration',
    metadata: { name: 'kubetender' },
    webhooks: [webhook],
  };
}
