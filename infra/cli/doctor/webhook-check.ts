import { randomBytes } from 'node:crypto';
import { admissionLabel, isSystemNamespace } from '../../../events/names.ts';
import { installationLabel } from '../../../functions/install/index.ts';
import { probeAnswer, probePrefix } from '../../../functions/shared/aws/names.ts';
import type { Cluster } from '../../../functions/shared/kubernetes/cluster.ts';
import { isTerminating } from '../../../functions/shared/kubernetes/objects.ts';
import type { Target } from '../../../functions/shared/runtime/platform.ts';
import { failed, ok, skipped, type Check } from './check.ts';

const mend =
  "If admit's log is silent, give the API server a route to that address. Else apply the webhook with the present endpoint and secret: kubetender manifests --admission-url ENDPOINT/admit/CLUSTER/SECRET | kubectl apply -f -";

const optedIn = { [admissionLabel]: 'enabled' };

/** A cold start may miss the API server's time limit. */
const attempts = 3;

/** Has the API server admit, but not store, a Deployment. Only `admit` answers it with a mark. */
async function isReached(cluster: Cluster, namespace: string): Promise<boolean> {
  const labels = { app: 'probe' };
  const containers = [{ name: 'probe', image: 'localhost/never-pulled:1' }];
  const template = { metadata: { labels }, spec: { containers } };
  const object = {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name: `${probePrefix}webhook`, namespace },
    spec: { replicas: 0, selector: { matchLabels: labels }, template },
  };
  for (let attempt = 0; attempt < attempts; attempt++) {
    const { metadata } = await cluster.write({ verb: 'create', object }, { dryRun: true });
    if (metadata.annotations?.[probeAnswer]) return true;
  }
  return false;
}

async function isReachedInOwnNamespace(cluster: Cluster): Promise<boolean> {
  const metadata = { name: probePrefix + randomBytes(4).toString('hex'), labels: optedIn };
  await cluster.write({
    verb: 'create',
    object: { apiVersion: 'v1', kind: 'Namespace', metadata },
  });
  try {
    return await isReached(cluster, metadata.name);
  } finally {
    const object = await cluster.get('Namespace', '', metadata.name);
    if (object) await cluster.write({ verb: 'delete', object });
  }
}

/** Undefined if no namespace has opted in. */
async function isReachedInAnyNamespace(cluster: Cluster): Promise<boolean | undefined> {
  const found = (
    await cluster.listMetadata('Namespace', { labels: { matchLabels: optedIn } })
  ).find((one) => !isTerminating(one) && !isSystemNamespace(one.metadata.name));
  return found && isReached(cluster, found.metadata.name);
}

export function webhookCheck(
  { cluster, config }: Target,
  { isExpected, mayWrite }: { isExpected: boolean; mayWrite: boolean },
): Check {
  return {
    name: 'webhook',
    needs:
      'Use a context that may list mutatingwebhookconfigurations, and create and delete a namespace with a Deployment.',
    async run() {
      const labels = { matchLabels: { [installationLabel]: config.name } };
      const [found] = await cluster.list('MutatingWebhookConfiguration', { labels });
      const url = found?.webhooks?.[0]?.clientConfig.url;
      if (!url) {
        return isExpected
          ? failed('The cluster has no webhook configuration for admit.', mend)
          : ok('None is installed, and this installation needs none.');
      }
      // The path holds the secret.
      const { origin } = new URL(url);
      const reached = await (mayWrite ? isReachedInOwnNamespace : isReachedInAnyNamespace)(cluster);
      if (reached === undefined)
        return skipped('No namespace has the admission label, and --dry-run creates none.');
      return reached
        ? ok(`The API server reaches ${origin}, which accepts its secret and reads the cluster.`)
        : failed(
            `The API server's call to ${origin} failed, so writes go through unchanged.`,
            mend,
          );
    },
  };
}
