import { randomInt } from 'node:crypto';
import { paginateListClusters } from '@aws-sdk/client-eks';
import pMap from 'p-map';
import { readFolder } from '../shared/aws/clients/enrolments.ts';
import { installedConfig } from '../shared/aws/environment.ts';
import { listedAs } from '../shared/aws/membership.ts';
import { count } from '../shared/aws/telemetry.ts';
import { messageOf } from '../shared/kubernetes/errors.ts';
import { eks } from './access-entries.ts';
import { log } from './outcomes.ts';
import { reconcile, type Occasion, type Result } from './reconcile.ts';
import { silentClusters } from './silence.ts';
import type { Reading } from './steps.ts';
import { unsubscribe } from './subscription.ts';

const clustersAtOnce = 16;

/** One cluster's failure costs no other. Each run starts elsewhere, so that none is always last. */
async function reconcileEach(
  names: string[],
  occasionFor: (name: string) => Occasion,
): Promise<Map<string, Result>> {
  const start = randomInt(names.length + 1);
  const results = await pMap(
    [...names.slice(start), ...names.slice(0, start)],
    async (name): Promise<[string, Result]> => {
      const occasion = occasionFor(name);
      try {
        occasion.signal.throwIfAborted();
        return [name, await reconcile(name, occasion)];
      } catch (error) {
        log.error('A cluster is left to the next run', { cluster: name, error: messageOf(error) });
        return [name, { error }];
      }
    },
    { concurrency: clustersAtOnce },
  );
  return new Map(results);
}

/** The scheduled run. EKS sends no event when a cluster is made or tagged, so listing is the truth. */
export async function reconcileFleet(reading: Reading): Promise<{ clusters: number }> {
  const config = installedConfig();
  const locks = await readFolder('locks');
  const names = new Set([...locks.keys(), ...(await readFolder('clusters')).keys()]);
  for (const { name, external } of config.clusters) if (!external) names.add(name);
  if (config.aws.discover) {
    for await (const { clusters = [] } of paginateListClusters({ client: eks }, {}))
      for (const name of clusters) names.add(name);
  }
  const silent = await silentClusters();
  const results = await reconcileEach([...names], (name) => ({
    ...reading,
    waits: false,
    isLocked: locks.has(name),
    silence: silent.get(name),
  }));

  const unsettled = [...results].filter(([, { error, problem }]) => error && !problem);
  for (const [name, { problem }] of results) {
    if (problem)
      count(problem.reason === 'AuditSilent' ? 'ClustersSilent' : 'ClustersNotReady', name, 1);
  }
  if (unsettled.length > 0)
    throw new Error(`${unsettled.length} of ${results.size} clusters are left to the next run`);
  return { clusters: results.size };
}

/** Every cluster that `install` has worked on, or is working on. */
async function knownClusters(): Promise<string[]> {
  const known = [...(await readFolder('locks')).keys(), ...(await readFolder('clusters')).keys()];
  return [...new Set(known)];
}

/** Brings up to date, or takes out, every cluster that was enrolled by its tags. */
export async function reconcileDiscovered(
  reading: Reading,
  isRemoval: boolean,
): Promise<Map<string, Result>> {
  const names = (await knownClusters()).filter((name) => !listedAs(installedConfig(), name));
  return reconcileEach(names, () => ({ ...reading, waits: true, isRemoval }));
}

/** `listed` were in the configuration that had audit events. They may have been taken out since. */
export async function unsubscribeAll(listed: string[]): Promise<void> {
  const names = new Set([...listed, ...(await knownClusters())]);
  await pMap(names, unsubscribe, { concurrency: 2, stopOnError: false });
}
