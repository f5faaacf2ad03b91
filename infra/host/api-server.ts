import { writeFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { stringify } from 'yaml';
import { groupOf, kinds } from '../../events/kinds.ts';
import { installNamespace } from '../../events/names.ts';
import { routes } from '../../events/routing.ts';
import { shellWord } from '../../functions/shared/chores/words.ts';
import { groupBy } from '../../functions/shared/kubernetes/group-by.ts';
import { webhookManifest } from '../cluster/webhook.ts';
import type { Addresses } from './address.ts';
import { identityIn, type Identity, type TlsFlags } from './state.ts';

/** Stands where the cluster's name goes in a path. The host serves one cluster, and may not know its name yet. */
const pathName = 'cluster';

const verbs = ['create', 'update', 'patch', 'delete', 'deletecollection'];

/** Only the writes that wake a chore, installed or not, so that adding a chore needs no new policy. */
function auditPolicy(): object {
  const woken = [...new Set(Object.values(routes).flatMap((route) => route.kinds))]
    .filter((kind) => kind !== 'ConfigMap')
    .map((kind) => kinds[kind]);
  const resources = [...groupBy(woken, ({ apiVersion }) => groupOf(apiVersion))].map(
    ([group, some]) => ({
      group,
      resources: some.flatMap(({ resource }) => [
        resource,
        ...(/^(deployments|statefulsets|replica)/.test(resource) ? [`${resource}/scale`] : []),
        ...(resource === 'pods' ? ['pods/eviction'] : []),
      ]),
    }),
  );
  const journals = [{ group: '', resources: ['configmaps'] }];
  return {
    apiVersion: 'audit.k8s.io/v1',
    kind: 'Policy',
    omitStages: ['RequestReceived'],
    omitManagedFields: true,
    rules: [
      // A generated name is only in the response, and a delete's dry run only in the request.
      { level: 'RequestResponse', verbs, resources },
      { level: 'Metadata', verbs, namespaces: [installNamespace], resources: journals },
      { level: 'None' },
    ],
  };
}

function auditWebhook(url: string, { ca, secrets }: Identity): object {
  const name = 'kubetender';
  const cluster = {
    server: `${url}/audit/${pathName}`,
    'certificate-authority-data': Buffer.from(ca).toString('base64'),
  };
  return {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name, cluster }],
    users: [{ name, user: { token: secrets.audit } }],
    contexts: [{ name, context: { cluster: name, user: name } }],
    'current-context': name,
  };
}

interface ApiServerFile {
  path: string;
  text: string;
}

export interface Webhooks {
  addresses: Addresses;
  identity: Identity;
  files: ApiServerFile[];
  /** Says what to do with the files, and holds no secret. */
  help: string[];
}

/** Writes what the API server needs into the state folder. */
export function prepareWebhooks(
  addresses: Addresses,
  flags: TlsFlags & { stateDir: string },
  note: (message: string) => void,
): Webhooks {
  const { url, host } = addresses;
  const folder = flags.stateDir;
  const identity = identityIn(folder, host, flags, note);

  function write(name: string, content: object): ApiServerFile {
    const path = resolve(folder, name);
    const text = stringify(content, { version: '1.1', aliasDuplicateObjects: false, lineWidth: 0 });
    writeFileSync(path, text, { mode: 0o600 });
    return { path, text };
  }
  const policy = write('audit-policy.yaml', auditPolicy());
  const webhook = write('audit-webhook.yaml', auditWebhook(url, identity));
  const endpoint = {
    url: `${url}/admit/${pathName}/${identity.secrets.admission}`,
    ca: identity.ca,
  };
  const admission = write('admission-webhook.yaml', webhookManifest(endpoint));
  return {
    addresses,
    identity,
    files: [policy, webhook, admission],
    help: [
      'Start the API server with:',
      `  --audit-policy-file=${policy.path}`,
      `  --audit-webhook-config-file=${webhook.path}`,
      '  --audit-webhook-batch-max-wait=1s',
      'To pin and place at admission too:',
      `  kubectl apply -f ${shellWord(admission.path)}`,
    ],
  };
}
