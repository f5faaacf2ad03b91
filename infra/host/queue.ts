import { randomUUID } from 'node:crypto';
import type { QueueResponse } from '../../events/invocations.ts';

export type Consumer = (event: {
  Records: { messageId: string; body: string }[];
}) => Promise<QueueResponse>;

/** Each lane has its own workers, so that a change does not wait behind a sweep. */
export type Lane = 'changes' | 'sweeps';

export interface Queue {
  send(body: string, delaySeconds?: number, lane?: Lane): void;
  /** How many messages are ready, and not yet being handled. */
  waiting(): number;
  /** Whether a message is being handled, is ready, or waits for another try. Delayed ones do not count. */
  isBusy(): boolean;
  /** Drops what waits, and resolves when the batches under way are done. */
  stop(): Promise<void>;
}

interface Message {
  messageId: string;
  body: string;
  receives: number;
  lane: Lane;
}

const batchSize = 100;
const receivesAllowed = 5;

/** What SQS and Lambda do for a chore, in memory: batches, delays, redelivery and dead letters. */
export function createQueue(consume: Consumer, onDeadLetter: (body: string) => void): Queue {
  const lanes: Record<Lane, { ready: Message[]; workers: number }> = {
    changes: { ready: [], workers: 2 },
    sweeps: { ready: [], workers: 1 },
  };
  const waiting = (): number => lanes.changes.ready.length + lanes.sweeps.ready.length;
  const timers = new Set<NodeJS.Timeout>();
  const batches = new Set<Promise<void>>();
  let retrying = 0;
  let stopped = false;

  function after(seconds: number, then: () => void): void {
    if (stopped) return;
    const timer = setTimeout(() => {
      timers.delete(timer);
      then();
    }, seconds * 1000);
    timers.add(timer);
  }

  function enqueue(message: Message): void {
    if (stopped) return;
    lanes[message.lane].ready.push(message);
    // Deferred, so that the events of one publish share a batch.
    queueMicrotask(() => pump(message.lane));
  }

  async function deliver(batch: Message[]): Promise<void> {
    const failed = await consume({ Records: batch }).then(
      ({ batchItemFailures }) => batchItemFailures.map(({ itemIdentifier }) => itemIdentifier),
      () => batch.map(({ messageId }) => messageId),
    );
    for (const message of batch.filter(({ messageId }) => failed.includes(messageId))) {
      if (++message.receives >= receivesAllowed) {
        onDeadLetter(message.body);
        continue;
      }
      retrying++;
      after(2 ** (message.receives - 1), () => {
        retrying--;
        enqueue(message);
      });
    }
  }

  function pump(name: Lane): void {
    const lane = lanes[name];
    while (!stopped && lane.ready.length > 0 && lane.workers > 0) {
      lane.workers--;
      const batch = deliver(lane.ready.splice(0, batchSize)).finally(() => {
        batches.delete(batch);
        lane.workers++;
        pump(name);
      });
      batches.add(batch);
    }
  }

  return {
    send(body, delaySeconds = 0, lane = 'changes') {
      const message = { messageId: randomUUID(), body, receives: 0, lane };
      if (delaySeconds > 0) after(delaySeconds, () => enqueue(message));
      else enqueue(message);
    },
    waiting,
    isBusy: () => !stopped && waiting() + batches.size + retrying > 0,
    async stop() {
      stopped = true;
      timers.forEach(clearTimeout);
      await Promise.all(batches);
    },
  };
}
