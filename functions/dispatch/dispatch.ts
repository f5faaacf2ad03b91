import * as z from 'zod';
import { queueEventSchema, type QueueResponse } from '../../events/invocations.ts';
import type { ChoreName } from '../../events/routing.ts';
import type { Outgoing } from '../shared/aws/clients/queue.ts';
import { messageOf } from '../shared/kubernetes/errors.ts';
import { tryJson } from '../shared/kubernetes/json.ts';
import type { Handler, Log } from '../shared/runtime/platform.ts';
import { isRoutedTo } from '../shared/runtime/routing.ts';
import { withStack } from '../shared/runtime/stack.ts';

export interface DispatchPlatform {
  log: Log;
  chores(): readonly ChoreName[];
  /** The clusters that do not answer. Each is swept once it does. */
  unreachable(): Promise<Set<string>>;
  enqueue(queue: ChoreName, messages: Outgoing[]): Promise<void>;
}

const envelopeSchema = z.looseObject({
  'detail-type': z.unknown(),
  detail: z.looseObject({ cluster: z.string().regex(/^[\w-]{1,100}$/) }),
});

/**
 * Hands a fleet's events to the chores' queues with the cluster as their message group, which makes
 * the queues fair between clusters. An EventBridge rule can set only a constant group. This calls
 * no cluster, so neither a slow one nor a flood holds it up for long. The changes of a cluster that
 * does not answer are dropped: a chore could only wait for it, while the other clusters wait too.
 */
export function dispatchHandler(platform: DispatchPlatform): Handler<QueueResponse> {
  return withStack(queueEventSchema, platform.log, async ({ Records }) => {
    const failures = new Set<string>();
    const unreachable = await platform.unreachable().catch((error: unknown) => {
      platform.log.warn('Every cluster is taken to answer', { error: messageOf(error) });
      return new Set<string>();
    });
    const isInVain = (envelope: z.infer<typeof envelopeSchema>): boolean =>
      envelope['detail-type'] === 'Object Changed' && unreachable.has(envelope.detail.cluster);
    const events = Records.flatMap(({ messageId, body }) => {
      const envelope = envelopeSchema.safeParse(tryJson(body)).data;
      if (envelope) return isInVain(envelope) ? [] : [{ messageId, body, envelope }];
      platform.log.error('An event names no cluster', { messageId });
      failures.add(messageId);
      return [];
    });
    await Promise.all(
      platform.chores().map(async (chore) => {
        const own = events.filter(({ envelope }) => isRoutedTo(chore, envelope));
        const messages = own.map(({ body, envelope }) => ({
          body,
          group: envelope.detail.cluster,
        }));
        try {
          await platform.enqueue(chore, messages);
        } catch (error) {
          platform.log.error('Events will be delivered again', { chore, error: messageOf(error) });
          for (const { messageId } of own) failures.add(messageId);
        }
      }),
    );
    return { batchItemFailures: [...failures].map((itemIdentifier) => ({ itemIdentifier })) };
  });
}
