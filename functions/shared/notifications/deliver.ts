import { setTimeout as sleep } from 'node:timers/promises';
import pRetry from 'p-retry';
import { groupBy } from '../kubernetes/group-by.ts';
import { groupKey, messageFor, type Message, type Outcome } from './message.ts';
import { RetryLater, type Send } from './post.ts';

export interface Delivery<Item> {
  /** What the receiver will not take, with the cause. */
  refused: { items: Item[]; error: unknown }[];
  /** What it may take later, and not before `at`. That is undefined if only the time ran out. */
  deferred?: { items: Item[]; at?: number; error: unknown };
}

export interface DeliveryOptions<Item> {
  /** No message is begun, and no pause is waited out, after this time. */
  until: number;
  onSent?: (items: Item[]) => Promise<void> | void;
}

function sendPatiently(send: Send, message: Message, until: number): Promise<void> {
  return pRetry(() => send(message), {
    retries: 3,
    minTimeout: 500,
    maxRetryTime: Math.max(0, until - Date.now()),
    async shouldRetry({ error }) {
      if (!(error instanceof RetryLater) || Date.now() + error.after > until) return false;
      await sleep(error.after);
      return true;
    },
  });
}

/** Sends one message for each group, one at a time, and waits as long as the receiver asks. */
export async function deliver<Item extends { outcome: Outcome }>(
  all: Item[],
  send: Send,
  { until, onSent }: DeliveryOptions<Item>,
): Promise<Delivery<Item>> {
  const groups = [...groupBy(all, ({ outcome }) => groupKey(outcome)).values()];
  const refused: Delivery<Item>['refused'] = [];
  for (const [index, items] of groups.entries()) {
    const defer = (error: unknown, at?: number): Delivery<Item> => ({
      refused,
      deferred: { items: groups.slice(index).flat(), at, error },
    });
    if (Date.now() > until) return defer('There was no time left');
    const [first, ...others] = items.map(({ outcome }) => outcome);
    try {
      if (first) await sendPatiently(send, messageFor([first, ...others]), until);
      await onSent?.(items);
    } catch (error) {
      if (error instanceof RetryLater) return defer(error, Date.now() + error.after);
      refused.push({ items, error });
    }
  }
  return { refused };
}
