import { Duration } from 'aws-cdk-lib/core';
import { RecursiveLoop } from 'aws-cdk-lib/aws-lambda';
import { SqsEventSource } from 'aws-cdk-lib/aws-lambda-event-sources';
import type { Queue } from 'aws-cdk-lib/aws-sqs';
import { addQueue, type Backbone } from './bus.ts';
import { addFunction, type Deployed } from './function.ts';
import type { Site } from './site.ts';

export type Worker = Deployed & { queue: Queue };

/** A function that works off a queue of its own name. */
export function addWorker(
  site: Site,
  { deadLetters }: Backbone,
  name: string,
  { timeoutSeconds = 60, batchSize = 10, windowSeconds = 0, maxReceiveCount = 5 } = {},
): Worker {
  const queue = addQueue(site, name, {
    visibilityTimeout: Duration.seconds(6 * timeoutSeconds + windowSeconds),
    deadLetterQueue: { queue: deadLetters['dead-work'], maxReceiveCount },
  });
  const deployed = addFunction(site, name, {
    timeout: Duration.seconds(timeoutSeconds),
    // Work comes back to a function through its queue, which Lambda would stop after 16 rounds.
    recursiveLoop: RecursiveLoop.ALLOW,
  });
  deployed.lambda.addEventSource(
    new SqsEventSource(queue, {
      batchSize,
      maxBatchingWindow: windowSeconds > 0 ? Duration.seconds(windowSeconds) : undefined,
      maxConcurrency: site.config.aws.concurrency,
      reportBatchItemFailures: batchSize > 1,
    }),
  );
  return { ...deployed, queue };
}
