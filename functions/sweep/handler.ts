import * as z from 'zod';
import type { Config } from '../../events/config/config.ts';
import { queueEventSchema } from '../../events/invocations.ts';
import type { Outgoing } from '../shared/aws/clients/queue.ts';
import { installedConfig } from '../shared/aws/environment.ts';
import { isFleet } from '../shared/aws/membership.ts';
import { enqueue, lambdaPlatform } from '../shared/aws/platform.ts';
import { count } from '../shared/aws/telemetry.ts';
import { messageOf } from '../shared/kubernetes/errors.ts';
import { tryJson } from '../shared/kubernetes/json.ts';
import type { Handler } from '../shared/runtime/platform.ts';
import { withStack } from '../shared/runtime/stack.ts';
import { callClusters, sweepMessages } from './fan-out.ts';
import { lookForHeld } from './held.ts';
import { sweepHandler } from './sweep.ts';

const platform = lambdaPlatform('sweep');
const sweepOne = sweepHandler({
  ...platform,
  count(metric, cluster, value) {
    // A metric is billed for each hour in which it has a value.
    if (value > 0) platform.count(metric, cluster, value);
  },
});
const fleetSchema = z.object({ fleet: z.literal(true), only: z.literal('held').optional() });
const lookSchema = z.object({ cluster: z.string(), only: z.literal('held') });

async function servedClusters(config: Config): Promise<string[]> {
  const listed = config.clusters.map(({ name }) => name);
  if (!config.aws.discover) return listed;
  const { enrolledClusters } = await import('../shared/aws/clients/enrolments.ts');
  return [...new Set([...listed, ...(await enrolledClusters()).keys()])];
}

const fanOut = withStack(fleetSchema, platform.log, async ({ only }) => {
  const config = installedConfig();
  const clusters = await servedClusters(config);
  // A cluster that is alone holds up no other.
  const list = isFleet(config) ? await import('../shared/aws/clients/unreachable.ts') : undefined;
  const before = (await list?.readUnreachable()) ?? new Set<string>();
  const send = (messages: Outgoing[]): Promise<void> => enqueue('sweep', messages);
  if (only) {
    const now = await callClusters(config, clusters, before, {
      connect: (name) => platform.connect(name),
      send,
    });
    for (const name of now) count('ClustersUnreachable', name, 1);
    if (now.length + before.size > 0) await list?.writeUnreachable(now);
    return { clusters: clusters.length - now.length };
  }
  const answering = clusters.filter((name) => !before.has(name));
  await send(sweepMessages(config, answering));
  return { clusters: answering.length };
});

/** The next look is the retry, so a failure is counted and leaves no dead letter. */
const lookAtOne = withStack(lookSchema, platform.log, async ({ cluster: name }, { signal }) => {
  try {
    const target = await platform.connect(name);
    if (!target) return {};
    const cluster = target.cluster.with({ signal });
    const { held, exposed, requests } = await lookForHeld({ ...target, cluster });
    await platform.publish(requests);
    if (held > 0) count('HeldVolumes', name, held);
    if (exposed > 0) count('ProtectionMissing', name, exposed);
    return { held, exposed };
  } catch (cause) {
    const error = messageOf(cause);
    platform.log.error('The look for held volumes failed', { cluster: name, error });
    count('ClustersUnreachable', name, 1);
    return { error };
  }
});

/** A schedule asks for the fleet, the queue for one cluster at a time, and a person for either. */
export const handler: Handler<object> = (event, invocation) => {
  if (fleetSchema.safeParse(event).success) return fanOut(event, invocation);
  const [queued] = queueEventSchema.safeParse(event).data?.Records ?? [];
  const request = queued ? tryJson(queued.body) : event;
  return (lookSchema.safeParse(request).success ? lookAtOne : sweepOne)(request, invocation);
};
