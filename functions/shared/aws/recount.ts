// On AWS nothing runs between events, so a chore that has changed storage sends itself a reminder
// to count it again. That keeps the gauges within minutes of a change, at one count for a whole burst.
import * as z from 'zod';
import { minute, second } from '../../../events/duration.ts';
import { queueEventSchema, type QueueResponse } from '../../../events/invocations.ts';
import type { Chore } from '../chores/chore.ts';
import { messageOf } from '../kubernetes/errors.ts';
import { tryJson } from '../kubernetes/json.ts';
import { choreHandler } from '../runtime/chore-handler.ts';
import { reportStorage } from '../runtime/gauges.ts';
import type { ChorePlatform, Handler } from '../runtime/platform.ts';

const recountAfter = 2 * minute;

/** A piece of a sweep that names nothing. To the chore itself it is no work. */
const reminderSchema = z.object({
  detail: z.object({ cluster: z.string(), objects: z.tuple([]) }),
});

/** The chore's handler. A count that fails costs no work, and the next sweep makes up for it. */
export function recountingHandler(chore: Chore, platform: ChorePlatform): Handler<QueueResponse> {
  const dueAt = new Map<string, number>();
  const warn = (error: unknown): void =>
    platform.log.warn('The storage could not be counted', { error: messageOf(error) });

  async function remind(cluster: string): Promise<void> {
    if (Date.now() < (dueAt.get(cluster) ?? 0)) return;
    dueAt.set(cluster, Date.now() + recountAfter);
    const detail = { version: 1 as const, cluster, chore: chore.name, objects: [] };
    await platform.later({ 'detail-type': 'Sweep Requested', detail }, recountAfter / second);
  }

  async function recount(name: string, signal: AbortSignal): Promise<void> {
    const target = await platform.connect(name);
    if (target)
      await reportStorage({ ...target, cluster: target.cluster.with({ signal }) }, platform.count);
  }

  const handler = choreHandler(chore, {
    ...platform,
    async publish(events) {
      await platform.publish(events);
      const [outcome] = events.filter(({ detail }) => 'reason' in detail && !detail.dryRun);
      if (outcome) await remind(outcome.detail.cluster).catch(warn);
    },
  });

  return async (event, invocation) => {
    const response = await handler(event, invocation);
    const reminded = queueEventSchema
      .parse(event)
      .Records.flatMap(
        ({ body }) => reminderSchema.safeParse(tryJson(body)).data?.detail.cluster ?? [],
      );
    const signal = AbortSignal.timeout(
      Math.max(0, invocation.getRemainingTimeInMillis() - 5 * second),
    );
    for (const name of new Set(reminded)) await recount(name, signal).catch(warn);
    return response;
  };
}
