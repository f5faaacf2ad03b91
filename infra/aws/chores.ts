import { SqsQueue } from 'aws-cdk-lib/aws-events-targets';
import type { IConstruct } from 'constructs';
import { eventSource } from '../../events/bus.ts';
import { patternsFor } from '../../events/routing.ts';
import { isFleet } from '../../functions/shared/aws/membership.ts';
import type { Chore } from '../../functions/shared/chores/chore.ts';
import { grantClusters, grantRegistries } from './access.ts';
import { addRule, type Backbone } from './bus.ts';
import { allow, resourceOf } from './function.ts';
import type { Site } from './site.ts';
import { addWorker, type Worker } from './worker.ts';

/**
 * The events of one batch share their reads: deleting 100 claims lists the volumes once. SQS gives
 * more than ten only with a window, which on a quiet queue can add 20 seconds.
 */
const batching = { batchSize: 100, windowSeconds: 2 };

function feed({ scope, queue }: Worker, id: string, backbone: Backbone, pattern: object): void {
  const target = new SqsQueue(queue, { deadLetterQueue: backbone.undelivered });
  addRule(scope, id, backbone, pattern, target);
}

/** A chore's queue and function, and for a single cluster its rules. */
export function addChore(site: Site, backbone: Backbone, chore: Chore): Worker {
  const worker = addWorker(site, backbone, chore.name, batching);
  allow(worker, ['sqs:SendMessage'], [worker.queue.queueArn]);
  allow(worker, ['events:PutEvents'], [backbone.bus.eventBusArn]);
  grantClusters(site, worker);
  if (chore.resolve) grantRegistries(site, worker);
  if (!isFleet(site.config)) {
    for (const [id, pattern] of Object.entries(patternsFor(chore.name)))
      feed(worker, id, backbone, pattern);
  }
  return worker;
}

/**
 * Up to release 0.2 `collect-claims` protected volumes, by keeping them Retain. So an upgrade replaces
 * it only once `enrolments` have put the hold in force, and starts `protect-claims`, which gives
 * volumes their own policy back, only after that.
 */
export function orderUpgrade(chores: Worker[], enrolments: IConstruct[]): void {
  const [collect, protect] = ['collect-claims', 'protect-claims'].map((wanted) => {
    const worker = chores.find(({ name }) => name === wanted);
    return worker && resourceOf(worker.lambda);
  });
  collect?.node.addDependency(...enrolments);
  if (collect) protect?.addResourceDependency(collect);
}

/** `dispatch`, which stands between the bus and the chores' queues where clusters share them. */
export function addDispatcher(site: Site, backbone: Backbone, chores: Worker[]): Worker {
  const worker = addWorker(site, backbone, 'dispatch', { timeoutSeconds: 30 });
  allow(
    worker,
    ['sqs:SendMessage'],
    chores.map(({ queue }) => queue.queueArn),
  );
  feed(worker, 'Work', backbone, {
    source: [eventSource],
    'detail-type': ['Object Changed', 'Sweep Requested'],
  });
  return worker;
}
