import { configForCluster } from '../../../events/config/config.ts';
import { minute, second } from '../../../events/duration.ts';
import { createCluster, type Cluster } from '../kubernetes/cluster.ts';
import { ApiError, CredentialsError, UnreachableError } from '../kubernetes/errors.ts';
import type { Log, Platform, Target } from '../runtime/platform.ts';
import { ignoring } from './clients/options.ts';
import { installedConfig } from './environment.ts';
import { externalConnection } from './external.ts';
import { hasTags, listedAs } from './membership.ts';
import { credentialsSecret } from './names.ts';

/** How soon a new endpoint or certificate authority is noticed, if nothing fails before. */
const connectionLifetime = 60 * minute;

/** Clusters share queues, so waiting out a dead one in every batch would hold up the others. */
const firstRest = 30 * second;
const longestRest = 4 * minute;

/** A cluster must answer this fast before it is given work, whose requests may wait for 30 s. */
const probeTimeouts = { atFirst: 5 * second, afterSilence: 2 * second };

/** Throws an UnreachableError unless the API server answers in time. A refusal is an answer. */
export async function probe(cluster: Cluster, timeout: number, attempts = 1): Promise<void> {
  try {
    await cluster.with({ timeout, attempts }).request({ method: 'GET', path: '/version' });
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
  }
}

/** Reaches the installation's clusters as one function's user. */
export function reachAs(functionName: string): Platform['connect'] {
  return async (name) => {
    const config = configForCluster(installedConfig(), name);
    const listed = listedAs(config, name);
    if (listed?.external) {
      const secret = credentialsSecret(config.name, name, functionName);
      return { name, config, cluster: createCluster(await externalConnection(secret)) };
    }
    if (!listed && !config.aws.discover) return undefined;
    const { accessTo, describeCluster, eksConnection } = await import('./clients/eks.ts');
    // IAM lets a function describe an unlisted cluster only while that has the tags.
    const described = await describeCluster(name).catch(
      ignoring(...(listed ? [] : ['AccessDeniedException'])),
    );
    if (described && (listed || hasTags(config, described.tags)))
      return { name, config, cluster: createCluster(eksConnection(name, accessTo(described))) };
    if (!listed) return undefined;
    throw new CredentialsError(
      `The EKS cluster ${name} is gone. Take it out of the configuration.`,
    );
  };
}

type Guard = <Result>(call: () => Promise<Result>) => Promise<Result>;

function guarded(cluster: Cluster, guard: Guard): Cluster {
  return {
    ...cluster,
    get: (kind, namespace, name) => guard(() => cluster.get(kind, namespace, name)),
    list: (kind, query) => guard(() => cluster.list(kind, query)),
    listMetadata: (kind, query) => guard(() => cluster.listMetadata(kind, query)),
    select: (kind, query, pick) => guard(() => cluster.select(kind, query, pick)),
    request: (request) => guard(() => cluster.request(request)),
    write: (write, options) => guard(() => cluster.write(write, options)),
    with: (options) => guarded(cluster.with(options), guard),
  };
}

/** Keeps the connections that `reach` opens, and leaves a silent cluster alone for ever longer. */
export function createFleet(reach: Platform['connect'], log: Log): Platform['connect'] {
  const targets = new Map<string, { target: Promise<Target | undefined>; until: number }>();
  const rests = new Map<string, { length: number; until: number; error: UnreachableError }>();

  function onError(name: string, error: unknown): void {
    // The credentials may have been rotated, or the cluster taken out.
    if (error instanceof ApiError && error.status === 401) targets.delete(name);
    const last = rests.get(name);
    if (!(error instanceof UnreachableError) || (last && Date.now() < last.until)) return;
    log.warn('The cluster does not answer', { cluster: name });
    const isAgain = last && Date.now() < last.until + 2 * longestRest;
    const length = isAgain ? Math.min(2 * last.length, longestRest) : firstRest;
    rests.set(name, { length, until: Date.now() + length, error });
    targets.delete(name);
  }

  function refuseIfResting(name: string): void {
    const rest = rests.get(name);
    if (rest && Date.now() < rest.until) throw rest.error;
  }

  async function open(name: string): Promise<Target | undefined> {
    const target = await reach(name);
    if (!target) return undefined;
    await probe(target.cluster, probeTimeouts[rests.has(name) ? 'afterSilence' : 'atFirst']);
    const guard: Guard = async (call) => {
      // Also within a batch, which would otherwise wait out one timeout after another.
      refuseIfResting(name);
      try {
        return await call();
      } catch (error) {
        onError(name, error);
        throw error;
      }
    };
    return { ...target, cluster: guarded(target.cluster, guard) };
  }

  return async (name) => {
    refuseIfResting(name);
    const known = targets.get(name);
    if (known && Date.now() < known.until) return known.target;
    const target = open(name);
    targets.set(name, { target, until: Date.now() + connectionLifetime });
    try {
      // A cluster that is not served now may be tagged at any time.
      if (!(await target)) targets.delete(name);
    } catch (error) {
      targets.delete(name);
      onError(name, error);
    }
    return target;
  };
}
