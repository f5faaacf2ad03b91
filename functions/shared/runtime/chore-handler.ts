import * as z from 'zod';
import { workEventSchema } from '../../../events/bus.ts';
import { queueEventSchema, type QueueResponse } from '../../../events/invocations.ts';
import type { Chore, Key } from '../chores/chore.ts';
import { messageOf } from '../kubernetes/errors.ts';
import { groupBy } from '../kubernetes/group-by.ts';
import { tryJson } from '../kubernetes/json.ts';
import { namespaceOf } from '../kubernetes/objects.ts';
import { planJobs, runJobs, type Job, type Message, type Result } from './batch.ts';
import { chunksOf } from './discover.ts';
import type { ChorePlatform, Handler } from './platform.ts';
import { openSession, type Session } from './session.ts';
import { withStack, type Deadline } from './stack.ts';
import { delayUntil } from './waiting.ts';

const bodySchema = z.intersection(workEventSchema, z.object({ time: z.iso.datetime().optional() }));

type Fail = (messages: Pick<Message, 'id'>[], error: unknown, key?: Key) => void;

/** About 200 requests, with their Events. */
const writesPerTurn = 100;

function sinceOf({ messages }: Job, now: Date): Date {
  const times = messages.map(({ event: { detail } }) =>
    'since' in detail && detail.since ? Date.parse(detail.since) : now.getTime(),
  );
  return new Date(Math.max(...times));
}

/** Sends what is unfinished or due soon to the chore's own queue, in as few messages as may be. */
async function lookAgain(
  chore: Chore,
  { name: cluster, now: clock }: Session,
  results: Result[],
  platform: ChorePlatform,
  fail: Fail,
): Promise<void> {
  const now = clock();
  const due = results.flatMap((result) => {
    if (!('outcome' in result)) return [];
    const { job, outcome } = result;
    const since = sinceOf(job, now);
    const delay = outcome.unfinished
      ? 0
      : outcome.againAt && delayUntil(outcome.againAt, since, now);
    return delay === undefined
      ? []
      : (job.key.parts ?? [job.key]).map((key) => ({ key, job, since, delay }));
  });
  const groups = groupBy(
    due,
    ({ key, delay, since }) => `${namespaceOf(key)} ${delay} ${since.getTime()}`,
  );
  async function send([first, ...others]: typeof due): Promise<void> {
    if (!first) return;
    const some = [first, ...others];
    const objects = some.map(({ key }) => key);
    const detail = {
      version: 1 as const,
      cluster,
      chore: chore.name,
      objects,
      since: first.since.toISOString(),
    };
    await platform
      .later({ 'detail-type': 'Sweep Requested', detail }, first.delay)
      .catch((error: unknown) => {
        fail(
          [...new Set(some.map(({ job }) => job))].flatMap(({ messages }) => messages),
          error,
        );
      });
  }
  await Promise.all([...groups.values()].flatMap((group) => chunksOf(group, 200)).map(send));
}

async function workOn(
  chore: Chore,
  name: string,
  messages: Message[],
  platform: ChorePlatform,
  deadline: Deadline,
  fail: Fail,
): Promise<void> {
  const target = await platform.connect(name);
  if (!target) {
    platform.log.warn('Dropped events for a cluster that is not configured', { cluster: name });
    return;
  }
  const session = openSession({
    ...target,
    cluster: target.cluster.with({ signal: deadline.signal }),
    log: platform.log,
    images: platform.images?.(target.config),
    mustStop: () => deadline.isNear(),
    turn: writesPerTurn,
    async publish(events) {
      await platform.publish(events);
      const capped = events.some(
        ({ detail }) => 'reason' in detail && detail.reason === 'QuarantineCapReached',
      );
      if (capped) platform.count('QuarantineCapReached', name, 1);
    },
  });
  const { jobs, failed } = await planJobs(chore, messages, session);
  for (const [message, error] of failed) fail([message], error);
  const results = await runJobs(chore, jobs, session);
  for (const result of results) {
    if ('error' in result)
      fail(result.job.messages, result.error, { ...result.job.key, parts: undefined });
  }
  await lookAgain(chore, session, results, platform, fail);
}

/**
 * A chore as a queue's handler. Only the messages that failed are delivered again. One that cannot
 * be read fails too, so that it ends in the dead-letter queue, where an alarm sees it.
 */
export function choreHandler(chore: Chore, platform: ChorePlatform): Handler<QueueResponse> {
  return withStack(queueEventSchema, platform.log, async ({ Records }, deadline) => {
    const failures = new Set<string>();
    const fail: Fail = (messages, error, object) => {
      for (const { id } of messages) failures.add(id);
      platform.log.error('Work failed and will be delivered again', {
        chore: chore.name,
        object,
        error: messageOf(error),
      });
    };

    const byCluster = new Map<string, Message[]>();
    for (const { messageId: id, body } of Records) {
      const parsed = bodySchema.safeParse(tryJson(body));
      if (!parsed.success) {
        fail([{ id }], `Unreadable message ${id}: ${z.prettifyError(parsed.error)}`);
        continue;
      }
      const { time, detail } = parsed.data;
      const messages = byCluster.get(detail.cluster) ?? [];
      byCluster.set(detail.cluster, messages);
      // EventBridge cuts times to the second. Rounding up keeps an older answer from counting as fresh.
      messages.push({ id, event: parsed.data, time: time ? roundUp(time) : undefined });
    }
    await Promise.all(
      [...byCluster].map(([name, messages]) =>
        workOn(chore, name, messages, platform, deadline, fail).catch((error: unknown) =>
          fail(messages, error),
        ),
      ),
    );
    return { batchItemFailures: [...failures].map((itemIdentifier) => ({ itemIdentifier })) };
  });
}

function roundUp(time: string): Date {
  return new Date(Math.min(Date.now(), Date.parse(time) + (time.includes('.') ? 0 : 1000)));
}
