import { minute } from '../../../events/duration.ts';
import type { AuditPlatform } from '../audit/forward.ts';
import { remember } from '../images/remember.ts';
import { tuneHeapFor } from '../runtime/heap.ts';
import { isSameSecret } from '../runtime/http.ts';
import type { Platform } from '../runtime/platform.ts';
import type { Outgoing } from './clients/queue.ts';
import { installedConfig, variable } from './environment.ts';
import { createFleet, reachAs } from './fleet.ts';
import { listedAs } from './membership.ts';
import { prefixOf, resourceName, tokenSecret } from './names.ts';
import { count, createLog } from './telemetry.ts';
import { admissionToken } from './tokens.ts';

/** How soon a rotated token is noticed. */
const tokenLifetime = 5 * minute;

/** The URL of one of the installation's queues, such as `pin-images`. */
export function queueUrl(queue: string): string {
  return `${variable('KUBETENDER_QUEUES')}/${resourceName(installedConfig().name, queue)}`;
}

export async function enqueue(queue: string, messages: Outgoing[]): Promise<void> {
  if (messages.length === 0) return;
  await (await import('./clients/queue.ts')).sendTo(queueUrl(queue), messages);
}

/** What a function gets from AWS. It reads and loads nothing until it is used. */
export function lambdaPlatform(functionName: string): Platform & AuditPlatform {
  tuneHeapFor('function');
  const log = createLog(functionName);
  const tokenIn = remember(tokenLifetime, async (secret: string) =>
    (await import('./clients/secrets.ts')).readSecret(secret),
  );
  return {
    log,
    count,
    connect: createFleet(reachAs(functionName), log),

    choresOf(cluster) {
      const config = installedConfig();
      // A discovered cluster's log arrives only while `install` has it subscribed.
      const isServed = listedAs(config, cluster) ?? config.aws.discover;
      return Promise.resolve(isServed ? config.chores : undefined);
    },

    async publish(events) {
      if (events.length === 0) return;
      const { putEvents } = await import('./clients/bus.ts');
      await putEvents(prefixOf(installedConfig().name), events);
      for (const { detail } of events) {
        if (!('reason' in detail) || detail.dryRun) continue;
        if (detail.reason === 'ProtectionMissing') count('ProtectionMissing', detail.cluster, 1);
        if (detail.reason === 'VolumePurged')
          count('ReclaimedGib', detail.cluster, Number(detail.details?.gib) || 0);
      }
    },

    later: (event, delaySeconds) =>
      enqueue(functionName, [
        { body: JSON.stringify(event), group: event.detail.cluster, delaySeconds },
      ]),

    async verify(purpose, cluster, secret) {
      const config = installedConfig();
      if (purpose === 'admission')
        return isSameSecret(secret, await admissionToken(config, cluster, tokenIn));
      if (!listedAs(config, cluster)?.external) return false;
      return isSameSecret(secret, await tokenIn(tokenSecret(config.name, cluster, purpose)));
    },
  };
}
