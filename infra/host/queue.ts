import { randomUUID } from 'node:crypto';
import pRetry from 'p-retry';
import { second } from '../../events/duration.ts';
import type { QueueResponse } from '../../events/invocations.ts';

export type Consumer = (event: {
  Records: { messageId: string; body: string }[];
}) => Promise<QueueResponse>;

/** Each lane has its own workers, so that a change does not wait behind a sweep. */
export type Lane = 'changes' | 'sweeps';

export interface SendOptions {
  /** A batch holds one namespace's messages, and a namespace is in one batch at a time. */
  namespace?: string;
  lane?: Lane;
  delaySeconds?: number;
}

export interface QueueOptions {
  /** How long a message that fails is tried again. Without it, it is tried five times. */
  retryFor?: number;
  onDeadLetter?: (body: string) => void;
}

export interface Queue {
  send(body: string, options?: SendOptions): void;
  /** How many messages are ready, and not yet being handled. */
  waiting(): number;
  /** When each message that has failed, and is still being tried, first did so. */
  failingSince(): number[];
  /** Whether a message is being handled, is ready, or waits for another try. Delayed ones do not count. */
  isBusy(): boolean;
  /** Drops what waits, and resolves when the batches under way are done. */
  stop(): Promise<void>;
}

interface Delivery {
  messageId: string;
  body: string;
  settle: (isHandled: boolean) => void;
}

/** The runner shares its reads within a batch, and hands back what it does not get to. */
const batchSize = 2000;
const workersPerLane = 4;
const longestPause = 30 * second;

/** What SQS and Lambda do for a chore, in memory. Namespaces take turns. */
export function createQueue(
  consume: Consumer,
  { retryFor, onDeadLetter }: QueueOptions = {},
): Queue {
  // A Map keeps the order of insertion, which is the order of the turns.
  const lanes: Record<Lane, { ready: Map<string, Delivery[]>; workers: number }> = {
    changes: { ready: new Map(), workers: workersPerLane },
    sweeps: { ready: new Map(), workers: workersPerLane },
  };
  const batches = new Map<string, Promise<void>>();
  const failing = new Map<string, number>();
  const delays = new Set<NodeJS.Timeout>();
  let pumping: NodeJS.Immediate | undefined;
  let unfinished = 0;
  let isStopped = false;

  async function handle(batch: Delivery[]): Promise<void> {
    const Records = batch.map(({ messageId, body }) => ({ messageId, body }));
    const failed = await consume({ Records }).then(
      ({ batchItemFailures }) => new Set(batchItemFailures.map((one) => one.itemIdentifier)),
      () => new Set(batch.map(({ messageId }) => messageId)),
    );
    for (const { messageId, settle } of batch) settle(!failed.has(messageId));
  }

  function startBatch(name: Lane, namespace: string, deliveries: Delivery[]): void {
    const lane = lanes[name];
    const batch = deliveries.splice(0, batchSize);
    if (deliveries.length === 0) lane.ready.delete(namespace);
    lane.workers--;
    const handling = handle(batch).finally(() => {
      batches.delete(namespace);
      lane.workers++;
      const rest = lane.ready.get(namespace);
      if (rest && lane.ready.delete(namespace)) lane.ready.set(namespace, rest);
      // The other lane goes first, or one that is never empty would keep the namespace for good.
      pump(name === 'changes' ? 'sweeps' : 'changes');
      pump(name);
    });
    batches.set(namespace, handling);
  }

  function pump(name: Lane): void {
    for (const [namespace, deliveries] of lanes[name].ready) {
      if (isStopped || lanes[name].workers === 0) return;
      if (!batches.has(namespace)) startBatch(name, namespace, deliveries);
    }
  }

  function enqueue(delivery: Delivery, { namespace = '', lane = 'changes' }: SendOptions): void {
    const deliveries = lanes[lane].ready.get(namespace) ?? [];
    deliveries.push(delivery);
    lanes[lane].ready.set(namespace, deliveries);
    // Deferred, so that the events which arrive together share a batch.
    pumping ??= setImmediate(() => {
      pumping = undefined;
      pump('changes');
      pump('sweeps');
    });
  }

  async function deliver(body: string, options: SendOptions): Promise<void> {
    const messageId = randomUUID();
    async function attempt(): Promise<void> {
      if (isStopped) return;
      if (await new Promise<boolean>((settle) => enqueue({ messageId, body, settle }, options)))
        return;
      failing.set(messageId, failing.get(messageId) ?? Date.now());
      throw new Error('The message was not handled');
    }
    const patience = retryFor ? { retries: Infinity, maxRetryTime: retryFor } : { retries: 4 };
    unfinished++;
    try {
      await pRetry(attempt, { ...patience, maxTimeout: longestPause, unref: true });
    } catch {
      onDeadLetter?.(body);
    } finally {
      failing.delete(messageId);
      unfinished--;
    }
  }

  return {
    send(body, options = {}) {
      if (isStopped) return;
      if (!options.delaySeconds) return void deliver(body, options);
      const delay = setTimeout(() => {
        delays.delete(delay);
        void deliver(body, options);
      }, options.delaySeconds * second);
      delays.add(delay);
    },
    waiting: () =>
      Object.values(lanes)
        .flatMap(({ ready }) => [...ready.values()])
        .reduce((total, { length }) => total + length, 0),
    failingSince: () => [...failing.values()],
    isBusy: () => !isStopped && unfinished > 0,
    async stop() {
      isStopped = true;
      delays.forEach(clearTimeout);
      await Promise.all(batches.values());
    },
  };
}
