import * as z from 'zod';
import { actionTakenSchema, findingRaisedSchema } from '../../events/bus.ts';
import { hour, second } from '../../events/duration.ts';
import type { Incoming } from '../shared/aws/clients/queue.ts';
import { probePrefix } from '../shared/aws/names.ts';
import { messageOf } from '../shared/kubernetes/errors.ts';
import { tryJson } from '../shared/kubernetes/json.ts';
import { namespaceOf } from '../shared/kubernetes/objects.ts';
import { deliver } from '../shared/notifications/deliver.ts';
import type { Send } from '../shared/notifications/post.ts';
import type { Handler, Log } from '../shared/runtime/platform.ts';
import { withStack } from '../shared/runtime/stack.ts';

/** One receiver. Each has its own queue, so that one's failure repeats nothing to another. */
export interface Channel {
  name: string;
  open(): Promise<Send>;
  receive(waitSeconds: number): Promise<Incoming[]>;
  remove(receipts: string[]): Promise<void>;
  postpone(receipts: string[], seconds: number): Promise<void>;
}

const envelopeSchema = z.object({
  account: z.string().optional(),
  region: z.string().optional(),
  detail: z.union([findingRaisedSchema, actionTakenSchema]),
});

/** A burst counts as over after this long without an outcome. */
const quietSeconds = 5;

/** Together short of the minute between runs, so that two never share a burst. */
const collectFor = 30 * second;
const sendFor = 20 * second;

async function collect(channel: Channel): Promise<Incoming[]> {
  const until = Date.now() + collectFor;
  const all: Incoming[] = [];
  for (let some = await channel.receive(1); some.length > 0;) {
    all.push(...some);
    some = Date.now() < until ? await channel.receive(quietSeconds) : [];
  }
  return all;
}

const receiptsOf = (items: { receipt: string }[]): string[] => items.map(({ receipt }) => receipt);

/**
 * Empties the queues on a schedule. An event source mapping would deal a burst out among its pollers,
 * and each would send a message of its own. What is not removed comes back, and ends in `dead-events`.
 */
export function notifyHandler(
  channels: () => Channel[],
  log: Log,
  onFailure: (channel: string) => void = () => undefined,
): Handler<void> {
  const notBefore = new Map<string, number>();

  async function drain(channel: Channel): Promise<void> {
    if (Date.now() < (notBefore.get(channel.name) ?? 0)) return;
    const items = (await collect(channel)).flatMap(({ body, receipt }) => {
      const { detail, ...origin } = envelopeSchema.safeParse(tryJson(body)).data ?? {};
      if (detail) return [{ receipt, outcome: { ...detail, ...origin } }];
      log.error('A message is neither a finding nor an action', { channel: channel.name });
      return [];
    });
    const probes = items.filter(({ outcome }) =>
      namespaceOf(outcome.object).startsWith(probePrefix),
    );
    await channel.remove(receiptsOf(probes));
    const real = items.filter((item) => !probes.includes(item));
    if (real.length === 0) return;

    const { refused, deferred } = await deliver(real, await channel.open(), {
      until: Date.now() + sendFor,
      onSent: (sent) => channel.remove(receiptsOf(sent)),
    });
    if (deferred) {
      // SQS hides a message for at most twelve hours from its receipt.
      const wait = Math.min(Math.max(0, (deferred.at ?? 0) - Date.now()), 11 * hour);
      notBefore.set(channel.name, Date.now() + wait);
      if (deferred.at !== undefined) onFailure(channel.name);
      log.warn('Notifications must wait', {
        channel: channel.name,
        error: messageOf(deferred.error),
      });
      await channel.postpone(receiptsOf(deferred.items), wait / second);
    }
    if (refused[0]) throw refused[0].error;
  }

  return withStack(z.unknown(), log, async () => {
    const failures = await Promise.all(
      channels().map((channel) =>
        drain(channel).then(
          () => [],
          (error: unknown) => {
            onFailure(channel.name);
            return [`${channel.name}: ${messageOf(error)}`];
          },
        ),
      ),
    );
    if (failures.flat().length > 0) throw new Error(failures.flat().join('; '));
  });
}
