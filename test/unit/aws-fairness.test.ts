// 200 simulated clusters in simulated time. The dispatcher, the chore's handler and the connections'
// rests are the real ones. SQS is a model of its documented fair queues, and a cluster is a delay.
import { jest } from '@jest/globals';
import { parseConfig } from '../../events/config/config.ts';
import { dispatchHandler } from '../../functions/dispatch/dispatch.ts';
import { pinImages } from '../../functions/pin-images/chore.ts';
import { createFleet } from '../../functions/shared/aws/fleet.ts';
import { UnreachableError } from '../../functions/shared/kubernetes/errors.ts';
import { choreHandler } from '../../functions/shared/runtime/chore-handler.ts';
import { silentLog } from '../../functions/shared/runtime/platform.ts';
import { callClusters, sweepMessages } from '../../functions/sweep/fan-out.ts';

const errors = new Set();
const log = { ...silentLog, error: (_, { error }) => errors.add(error) };
const config = parseConfig({});
const names = Array.from({ length: 200 }, (_, index) => `c${index}`);
const [flooder, silent, healthy] = [names[0], names.slice(1, 11), names.slice(11)];
const wait = (time) => new Promise((resolve) => setTimeout(resolve, time));

/** A silent one takes the connection, and then the whole timeout. */
function clusterNamed(name, { timeout = 30_000 } = {}) {
  const answering = (value) => async () => {
    await wait(silent.includes(name) ? timeout : 1000);
    if (silent.includes(name)) throw new UnreachableError('timed out');
    return value;
  };
  const [one, many] = [answering(undefined), answering([])];
  const reads = { get: one, request: one, list: many, listMetadata: many, select: many };
  const clock = { now: () => new Date(), syncClock: async () => undefined };
  return { ...reads, ...clock, with: (options) => clusterNamed(name, options) };
}

/** A group with 30 messages in flight and a tenth of all is served last. A failed one stays in flight. */
function createQueue(size, onDone) {
  const [waiting, inFlight] = [[], new Map()];
  const move = (group, by) => inFlight.set(group, (inFlight.get(group) ?? 0) + by);
  return {
    waiting,
    async work(handler, state) {
      while (state.isRunning) {
        const total = [...inFlight.values()].reduce((sum, one) => sum + one, 0);
        const isNoisy = ({ group }) => group && inFlight.get(group) >= Math.max(30, total / 10);
        const batch = [...waiting.filter((one) => !isNoisy(one)), ...waiting.filter(isNoisy)].slice(
          0,
          size,
        );
        for (const one of batch) move(waiting.splice(waiting.indexOf(one), 1)[0].group, 1);
        const Records = batch.map(({ body }, index) => ({ messageId: String(index), body }));
        await wait(batch.length > 0 ? 50 : 500);
        if (batch.length === 0) continue;
        const { batchItemFailures } = await handler(
          { Records },
          { getRemainingTimeInMillis: () => 60_000 },
        );
        for (const [index, one] of batch.entries()) {
          if (batchItemFailures.some(({ itemIdentifier }) => itemIdentifier === String(index)))
            continue;
          move(one.group, -1);
          onDone?.(JSON.parse(one.body));
        }
      }
    },
  };
}

/** How many seconds each change in a healthy cluster waited, over five minutes. */
async function simulate({ hasGroups = true, flood = 0, hasSilent = false, isKnown = false }) {
  errors.clear();
  jest.useFakeTimers({ doNotFake: ['nextTick', 'queueMicrotask'] });
  const [waits, state] = [new Map(), { isRunning: true }];
  let unreachable = [];
  if (isKnown) {
    const calls = {
      connect: async (name) => ({ cluster: clusterNamed(name) }),
      send: async () => undefined,
    };
    void callClusters(config, names, new Set(), calls).then((found) => (unreachable = found));
    await jest.advanceTimersByTimeAsync(60_000);
  }
  const intake = createQueue(10);
  const queue = createQueue(100, ({ id, time }) => {
    if (waits.has(id)) waits.set(id, (Date.now() - Date.parse(time)) / 1000);
  });
  const enqueue = async (_, messages) =>
    void queue.waiting.push(
      ...messages.map(({ body, group }) => ({ body, group: hasGroups && group })),
    );
  for (let copy = 0; copy < config.aws.concurrency; copy++) {
    void intake.work(
      dispatchHandler({
        log,
        chores: () => ['pin-images'],
        unreachable: async () => new Set(unreachable),
        enqueue,
      }),
      state,
    );
    const connect = createFleet(
      async (name) => ({ name, config, cluster: clusterNamed(name) }),
      log,
    );
    const nothing = async () => undefined;
    const platform = {
      log,
      connect,
      publish: nothing,
      later: nothing,
      count: nothing,
      images: () => ({}),
    };
    void queue.work(choreHandler(pinImages, platform), state);
  }
  let id = 0;
  function change(cluster) {
    // In many namespaces, for the changes in one share their reads.
    const object = { kind: 'Deployment', namespace: `team-${++id % 100}`, name: `web-${id}` };
    const detail = { version: 1, cluster, object, verb: 'update', writer: 'external' };
    const event = {
      id,
      source: 'kubetender',
      'detail-type': 'Object Changed',
      time: new Date(),
      detail,
    };
    intake.waiting.push({ body: JSON.stringify(event) });
    if (healthy.includes(cluster)) waits.set(id, Infinity);
  }
  for (let count = 0; count < flood; count++) change(flooder);
  for (let second = 0; second < 300; second++) {
    if (second < healthy.length) change(healthy[second]);
    if (hasSilent && second % 3 === 0) change(silent[(second / 3) % 10]);
    await jest.advanceTimersByTimeAsync(1000);
  }
  state.isRunning = false;
  jest.useRealTimers();
  expect([...errors]).toEqual(hasSilent && !isKnown ? ['timed out'] : []);
  return [...waits.values()].sort((one, other) => one - other);
}

test('ten clusters that are known not to answer cost the other 189 nothing', async () => {
  expect(await simulate({ hasSilent: true, isKnown: true })).toEqual(await simulate({}));
});

test('until that is known, they delay the others by seconds', async () => {
  const waits = await simulate({ hasSilent: true });
  expect(waits).toHaveLength(189);
  expect(waits.at(-1)).toBeLessThan(8);
});

test('a flood starves no other cluster, as it does without message groups', async () => {
  const flood = 6000;
  const [fair, unfair] = [await simulate({ flood }), await simulate({ flood, hasGroups: false })];
  expect(fair.at(-1)).toBeLessThan(120);
  expect(unfair[94]).toBeGreaterThan(120);
});

test("each cluster's sweep is a message of its own, and all are spread over a quarter of the interval", () => {
  const messages = sweepMessages(config, names);
  expect(messages.map(({ group }) => group)).toEqual(names);
  expect([messages[0].delaySeconds, messages.at(-1).delaySeconds]).toEqual([0, 895]);
});
