import pRetry from 'p-retry';
import * as z from 'zod';
import { second } from '../../events/duration.ts';
import { accessTo, describeCluster } from '../shared/aws/clients/eks.ts';
import { readParameter, writeParameter } from '../shared/aws/clients/enrolments.ts';
import { installedConfig } from '../shared/aws/environment.ts';
import { listedAs } from '../shared/aws/membership.ts';
import {
  discoveredPlaceholder,
  installerUser,
  subscriptionsPlaceholder,
} from '../shared/aws/names.ts';
import { count } from '../shared/aws/telemetry.ts';
import { UnreachableError } from '../shared/kubernetes/errors.ts';
import { createEntry, eks, onceKnown } from './access-entries.ts';
import { reconcileDiscovered, unsubscribeAll } from './fleet.ts';
import { lackOf, log, wordsFor } from './outcomes.ts';
import { reconcile, type Result } from './reconcile.ts';
import { settings } from './settings.ts';
import { isRollback } from './stack-status.ts';
import type { Reading } from './steps.ts';

/** What CloudFormation asks of a custom resource. */
export const requestSchema = z.object({
  RequestType: z.enum(['Create', 'Update', 'Delete']),
  ResponseURL: z.url(),
  StackId: z.string(),
  RequestId: z.string(),
  LogicalResourceId: z.string(),
  PhysicalResourceId: z.string().optional(),
  ResourceProperties: z.object({
    Installation: z.string(),
    Cluster: z.string(),
    /** The listed clusters, for the resource that removes the subscriptions. */
    Clusters: z.array(z.string()).default([]),
    /** Absent from the resources that release 0.1 made, which kept no record. */
    Recorded: z.string().optional(),
  }),
});

type Request = z.infer<typeof requestSchema>;

/** Lets a cluster go that is taken out by the very deployment that upgrades from release 0.1. */
async function adopt(name: string): Promise<void> {
  if (await readParameter('clusters', name)) return;
  const described = await describeCluster(name, eks);
  if (!described) return;
  const record = JSON.stringify({ version: 1, access: accessTo(described) });
  await writeParameter('clusters', name, record, false);
  await createEntry(name, settings().roleArn, installerUser);
}

async function carryOutForListed(request: Request, reading: Reading): Promise<Result> {
  const { Cluster: name, Recorded } = request.ResourceProperties;
  // Its first call shows that the role's new policy works.
  await onceKnown(reading.signal, () => readParameter('clusters', name));
  const isMissing =
    request.RequestType === 'Create' &&
    !(await onceKnown(reading.signal, () => describeCluster(name, eks)));
  if (isMissing) throw new Error('EKS has no such cluster here');
  const isDelete = request.RequestType === 'Delete';
  if (isDelete && !Recorded) await adopt(name);
  // A function that still lists the cluster is about to be deleted itself. Otherwise the cluster stays
  // if it has the tags, and a later run finishes taking it out.
  const listed = listedAs(installedConfig(), name);
  const isRemoval = isDelete && listed !== undefined && !listed.external;
  return reconcile(name, { ...reading, waits: true, isRemoval });
}

/** A request says only which cluster to look at. The physical id plays no part. */
async function carryOut(request: Request, reading: Reading): Promise<Map<string, Result>> {
  const { Cluster: name, Clusters } = request.ResourceProperties;
  const isDelete = request.RequestType === 'Delete';
  if (name === subscriptionsPlaceholder) {
    if (isDelete) await unsubscribeAll(Clusters);
    return new Map();
  }
  if (name !== discoveredPlaceholder)
    return new Map([[name, await carryOutForListed(request, reading)]]);
  // The schedule enrols discovered clusters, for a fleet may take longer than CloudFormation waits.
  if (request.RequestType === 'Create') return new Map();
  return reconcileDiscovered(reading, isDelete && installedConfig().aws.discover !== undefined);
}

/**
 * What fails an Update would fail the Update that rolls it back, and a rollback that fails leaves the
 * stack stuck for every cluster. So neither ever fails.
 */
async function mayFail({ RequestType }: Request): Promise<boolean> {
  return RequestType !== 'Update' && !(await isRollback().catch(() => false));
}

/** A cluster that is skipped raises an alarm, is left to the schedule, and holds up no other. */
async function failuresIn(results: Map<string, Result>, request: Request): Promise<string[]> {
  const isFatal = [...results.values()].some(({ error }) => error) && (await mayFail(request));
  return [...results].flatMap(([cluster, { error, problem }]) => {
    if (error && isFatal && !(error instanceof UnreachableError))
      return [`Cluster ${cluster}: ${lackOf(error).problem}`];
    if (error ?? problem) {
      const cause = problem ? wordsFor(problem) : lackOf(error).problem;
      log.error('Skipped a cluster', { cluster, error: cause });
      count('InstallSkipped', cluster, 1);
    }
    return [];
  });
}

/** Without an answer the stack waits for its timeout, so this tries hard. */
function respond(url: string, body: object): Promise<void> {
  async function put(): Promise<void> {
    // Bytes, so that fetch adds no content type: the URL is signed for none.
    const { ok, status } = await fetch(url, {
      method: 'PUT',
      body: Buffer.from(JSON.stringify(body)),
      signal: AbortSignal.timeout(10 * second),
    });
    if (!ok) throw new Error(`CloudFormation's response URL answered ${status}`);
  }
  return pRetry(put, { retries: 3, minTimeout: second, maxTimeout: 3 * second });
}

/** The custom resource that enrols a listed cluster at once, and takes clusters out with the stack. */
export async function answerRequest(request: Request, reading: Reading): Promise<void> {
  const { RequestType, StackId, RequestId, LogicalResourceId, ResourceProperties } = request;
  const { Installation, Cluster } = ResourceProperties;
  const failures = await failuresIn(
    await carryOut(request, reading).catch((error: unknown) => new Map([[Cluster, { error }]])),
    request,
  );
  const Reason = failures.join(' ').slice(0, 1000);
  if (Reason) log.error(`${RequestType} failed`, { cluster: Cluster, error: Reason });
  await respond(request.ResponseURL, {
    StackId,
    RequestId,
    LogicalResourceId,
    // Another id in answer to an Update would bring a Delete for the old one.
    PhysicalResourceId: request.PhysicalResourceId ?? `${Installation}/${Cluster}`,
    ...(Reason ? { Status: 'FAILED', Reason } : { Status: 'SUCCESS' }),
  });
}
